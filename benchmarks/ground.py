"""Ground filters against reference labels and PDAL's SMRF.

python benchmarks/ground.py isprs forest noise

Every filter gets copies with the classes cleared. PDAL is used if `pdal` is on the PATH.
"""

import argparse
import math
import shutil
import subprocess
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import laspy
import numpy as np
from timing import DATA

from silvarum.cli.main import run
from silvarum.geo.grid import Grid, bounds_of
from silvarum.geo.tin import Tin
from silvarum.points.cloud import GROUND, UNCLASSIFIED, WATER, Cloud
from silvarum.terrain.noise import NoiseFilter

PDAL = "PDAL SMRF"
# Each inner list is one survey.
FORESTS = {
    "bcts": [sorted(DATA.glob("points/bcts/*.laz"))],
    "Topography": [[DATA / "points/forest/Topography.laz"]],
    "Lysva": [[path] for path in sorted(DATA.glob("trees/lysva/*.laz"))],
    "Quatre Montagnes": [[path] for path in sorted(DATA.glob("plots/quatre_montagnes/clouds/*.laz"))[1::6]],
    "IDTReeS": [[path] for path in sorted(DATA.glob("trees/idtrees/*.laz"))[::4]],
    "IDTReeS, all": [[path] for path in sorted(DATA.glob("trees/idtrees/*.laz"))],
}
NOISE = {  # groups a hectare, points in each, their spread, and their height above the ground
    "Birds": (20, 1, 0, (45, 120)),
    "Flocks": (2, 40, 3, (55, 100)),
    "Haze": (1000, 1, 0, (45, 200)),
    "Low points": (20, 1, 0, (-40, -6)),
    "Low clusters": (5, 12, 0.7, (-30, -8)),
}


def classes_of(paths):
    return np.concatenate([laspy.read(path).classification for path in paths])


def find_ground(paths, method):
    """Flag the points of a survey that a method calls ground."""
    with TemporaryDirectory() as scratch:
        cleared, output = [Path(scratch, f"{path.stem}.las") for path in paths], Path(scratch, "out")
        for path, copy in zip(paths, cleared, strict=True):
            points = laspy.read(path)
            points.classification[:] = UNCLASSIFIED
            points.vlrs = [vlr for vlr in points.vlrs if vlr.user_id != "copc"]  # laspy cannot write them
            points.evlrs = None
            points.write(copy)
        if method != PDAL:
            with redirect_stdout(StringIO()):  # the command line, without a new process for each plot
                if run(["ground", *map(str, cleared), "-o", str(output), "--ground-filter", method]):
                    raise SystemExit(f"Failed on {paths[0]}")
            return classes_of([output / copy.name for copy in cleared]) == GROUND
        merged, result = Path(scratch, "merged.las"), Path(scratch, "result.las")  # so that it has no seams
        for command in (["merge", *cleared, merged], ["translate", merged, result, "smrf"]):
            subprocess.run(["pdal", *command], check=True, capture_output=True)
        return classes_of([result]) == GROUND


def isprs(methods):
    samples = sorted(DATA.glob("points/isprs/*.laz"))
    print("| Filter | Total error, % | Type I | Type II | Kappa | Worst sample |")
    for method in methods:
        scores = np.array(
            [label_scores(find_ground([s], method), classes_of([s]) == GROUND) for s in samples]
        )
        means = " | ".join(f"{mean:.2f}" for mean in scores.mean(axis=0))
        print(f"| {method} | {means} | {scores[:, 0].max():.2f} |", flush=True)


def label_scores(found, true):
    """Total error, ground missed, objects taken for ground, and kappa, in percent."""
    wrong = found != true
    by_chance = found.mean() * (1 - true.mean()) + true.mean() * (1 - found.mean())
    return 100 * np.array(
        [wrong.mean(), wrong[true].mean(), wrong[~true].mean(), 1 - wrong.mean() / by_chance]
    )


def forest(methods):
    print(f"| RMSE (bias), m | {' | '.join(methods)} |")
    for name, surveys in FORESTS.items():
        errors = np.concatenate([terrain_errors(paths, methods) for paths in surveys], axis=1)
        cells = [f"{np.sqrt(np.mean(row**2)):.3f} ({row.mean():+.3f})" for row in errors]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def terrain_errors(paths, methods):
    """Each method's 1 m TIN terrain less the vendor's, in the cells that all of them cover."""
    x, y, z = np.concatenate([laspy.read(path).xyz for path in paths]).T
    centres = [axis.ravel() for axis in np.meshgrid(*Grid.covering(bounds_of(x, y), 1.0).centres())]
    flags = [np.isin(classes_of(paths), (GROUND, WATER)), *(find_ground(paths, method) for method in methods)]
    vendor, *models = (Tin(x[ground], y[ground], z[ground]).interpolate(*centres) for ground in flags)
    errors = np.array(models) - vendor
    return errors[:, np.isfinite(errors).all(axis=0)]


def noise():
    """Add simulated noise to clean real scans, and count what the filter finds."""
    random = np.random.default_rng(0)
    print(f"| Found | {' | '.join(NOISE)} | Real points flagged |")
    for name in ("bcts", "Topography", "Lysva"):
        path = FORESTS[name][0][0]
        points = laspy.read(path).xyz
        ground, hectares = points[classes_of([path]) == GROUND], np.ptp(points, axis=0)[:2].prod() / 1e4
        shares, wrong = [], 0
        for groups_ha, each, spread, heights in NOISE.values():
            centres = random.choice(ground, math.ceil(groups_ha * hectares))
            centres[:, 2] += random.uniform(*heights, len(centres))
            noisy = np.concatenate([points, random.normal(np.repeat(centres, each, axis=0), spread)])
            flagged = NoiseFilter()(Cloud(dict(zip("xyz", noisy.T.copy(), strict=True)))) > 0
            shares.append(f"{flagged[len(points) :].mean():.0%}")
            wrong += flagged[: len(points)].sum()
        print(f"| {name} | {' | '.join(shares)} | {wrong} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["isprs", "forest", "noise"])
    parser.add_argument("--methods", nargs="+", default=["default", "smrf", "ptd", PDAL])
    arguments = parser.parse_args()
    methods = [method for method in arguments.methods if method != PDAL or shutil.which("pdal")]
    if "isprs" in arguments.parts:
        isprs(methods)
    if "forest" in arguments.parts:
        forest(methods)
    if "noise" in arguments.parts:
        noise()


if __name__ == "__main__":
    main()
