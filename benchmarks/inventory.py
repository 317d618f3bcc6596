"""The inventory on real plots, its stand intervals on simulated forests, and its speed.

Run: python benchmarks/inventory.py [real] [intervals] [speed]
"""

import logging
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, SILVARUM, time_call, time_process

import silvarum
from silvarum.simulate import Forest, InputFiles, Scanner, analyse_stems, measure_plots, write_inputs

ATTRIBUTES = ("basal_area_m2_ha", "stems_ha", "volume_m3_ha")
FORESTS = range(100, 120)


def real() -> None:
    """One folder serves all seeds, so the points are measured once."""
    data, rows = DATA / "plots" / "quatre_montagnes", []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(5):
            summary = silvarum.inventory(
                data / "clouds", plots=data / "plots.csv", trees=data / "trees.csv", crs="EPSG:2154",
                radius=15, alive=["1", "2"], min_dbh=7.5, seed=seed, output=folder,
            ).summary  # fmt: skip
            scores = {name: summary[name] for name in ("tree_metrics", "tree_models", "composition")}
            rows.append(scores | {"positions": summary["field"]["positions"]})
    print(
        pd.json_normalize(rows)
        .select_dtypes(["number", "bool"])
        .astype(float)
        .agg(["mean", "min", "max"])
        .T.round(3)
    )


def simulate(folder: Path, seed: int, side_m: float, stands: int = 20) -> InputFiles:
    """A forest whose plots vary in number, size, clustering and position error with the seed.

    The tree list has a third of the heights and no volumes, so those come from the felled stems.
    """
    random = np.random.default_rng(seed)
    forest = Forest.grow(side_m, stands=stands, seed=seed)
    field = measure_plots(
        forest, int(random.choice([40, 60, 100])), radius_m=random.choice([8, 9, 11.28]), height_share=1 / 3,
        per_cluster=4 if seed % 4 == 0 else 1, position_error_m=random.choice([0, 1.5]), seed=seed,
    )  # fmt: skip
    field = replace(field, trees=field.trees.drop(columns="volume_m3"))
    folder.mkdir(parents=True, exist_ok=True)
    return write_inputs(folder, forest, Scanner(density=1.5), field, analyse_stems(forest), seed=seed)


def tables(files: InputFiles) -> dict[str, Path]:
    return {name: getattr(files, name) for name in ("plots", "trees", "stands", "stems")}


def intervals() -> None:
    """Each forest from its own plots; and again, with no plots, from the models of the forest before it."""
    own, transferred, gains = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in FORESTS:
            folder, earlier = Path(scratch, str(seed)), Path(scratch, str(seed - 1), "inventory")
            files = simulate(folder / "input", seed, side_m=400 + 50 * (seed % 3))
            found = silvarum.inventory(files.points, **tables(files), output=folder / "inventory")
            own.append(with_truth(found.stands, files))
            gains.append({name: each["gain_percent"] for name, each in found.summary["tree_metrics"].items()})
            if earlier.exists():
                mapped = silvarum.inventory(files.points, stands=files.stands, models=earlier)
                transferred.append(with_truth(mapped.stands, files))
    for title, stands in (("From their own plots", own), ("From another forest's models", transferred)):
        print(title)
        print_coverage(pd.concat(stands, ignore_index=True))
    print("Gain in plot RMSE from tree metrics, %:")
    print(pd.DataFrame(gains).agg(["mean", "min", "max"]).round(1))


def with_truth(stands: pd.DataFrame, files: InputFiles) -> pd.DataFrame:
    return stands.merge(pd.read_csv(files.truth), on="stand_id", suffixes=("", "_true"))


def print_coverage(stands: pd.DataFrame) -> None:
    for name in ATTRIBUTES:
        truth, lower, upper = (stands[f"{name}_{part}"] for part in ("true", "lower", "upper"))
        print(
            f"{name}: {truth.between(lower, upper).mean():.1%} of {len(stands)} stands covered; mean width "
            f"{(upper - lower).mean():.1f}; RMSE {((stands[name] - truth) ** 2).mean() ** 0.5:.1f}; "
            f"mean truth {truth.mean():.1f}"
        )


def speed() -> None:
    """The demo; then `inventory` and `plots` beside `measure`, the pass that they build on."""
    with tempfile.TemporaryDirectory() as folder:
        print("demo:", time_process(*SILVARUM, "demo", "-o", folder))
    for side_m, stands in ((500, 20), (1580, 200)):
        with tempfile.TemporaryDirectory() as folder:
            print(f"{side_m**2 / 10_000:.0f} ha")
            time_commands(simulate(Path(folder) / "input", 1, side_m, stands), Path(folder))


def time_commands(files: InputFiles, folder: Path) -> None:
    field = ("--plots", files.plots, "--trees", files.trees, "--stems", files.stems)
    commands = {
        "measure": ("-o", folder / "measured"),
        "plots": (*field, "-o", folder / "plots.csv"),
        "inventory": (*field, "--stands", files.stands, "-o", folder / "inventory"),
        "inventory --crowns none": (*field, "--stands", files.stands, "-o", folder / "plain"),
    }
    for name, options in commands.items():
        print(f"  {name}:", time_process(*SILVARUM, *name.split(), files.points, *options))
    print(f"  from Python: {time_call(lambda: silvarum.inventory(files.points, **tables(files))):.1f} s")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {"real": real, "intervals": intervals, "speed": speed}
    for part in sys.argv[1:] or parts:
        parts[part]()
