"""Species accuracy, DBH accuracy and the speed and memory of describing trees.

Run `python benchmarks/species.py accuracy [SEEDS]`, `paper`, `robust`, `unlike`, `dbh`, `memory` or
`speed [TREES]`.
"""

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay
from timing import DATA, SILVARUM, time_call, time_process

import silvarum
from silvarum.points.cloud import Cloud
from silvarum.points.write import write_cloud
from silvarum.simulate import Forest, Scanner
from silvarum.trees.species.learning import SpeciesLearner
from silvarum.trees.variables.alpha_shape import AlphaShape
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.structure import local_points

TREES, POINTS_A_TREE = 16_530, 2_000
TREES_A_PLOT = 57
SETS = {
    "olympic/trees": "plot",
    "species/alps": "group",
    "species/idtrees": "group",
    "species/lysva": "group",
}
DENSE = 3_000  # points per m²


def scores(points: Path | Cloud, stem: str, seeds: int = 1, method: str = "default") -> pd.DataFrame:
    """Means over seeds, for each set of variables. Species of 20 trees or more, in ten folds of groups."""
    rows = []
    for seed in range(seeds):
        labels = DATA / "trees" / f"{stem}.csv"
        summary = silvarum.species_fit(
            points, labels=labels, group=SETS[stem], min_trees=20, folds=10, method=method, seed=seed
        ).summary
        rows += [summary["cross_validation"], *summary["with_fewer_fields"]]
    by_variables = pd.DataFrame(rows).groupby("variables", sort=False)
    return by_variables.mean().assign(least_accuracy=by_variables["accuracy"].min()).round(3)


def accuracy(seeds: int = 1, method: str = "default") -> None:
    for stem in SETS:
        print(stem, scores(DATA / "trees" / f"{stem}.laz", stem, seeds, method).to_string(), flush=True)


def robust() -> None:
    """The drone trees, thinned, with part of a neighbour, and cut off on one side. Each is fitted anew."""
    cloud = silvarum.read(DATA / "trees" / "olympic" / "trees.laz")
    changes = {f"{share:.1%} of the points": partial(thinned, share=share) for share in (0.1, 0.02, 0.005)}
    for name, change in (changes | {"with a neighbour": with_boughs, "lopsided": lopsided}).items():
        print(name, scores(change(cloud), "olympic/trees").to_string(), flush=True)


def thinned(cloud: Cloud, share: float) -> Cloud:
    return cloud.take(np.random.default_rng(0).random(len(cloud)) < share)


def with_boughs(cloud: Cloud) -> Cloud:
    """Each tree gains a side of another tree's top. It reaches in from the rim, and ends 1.5 m higher."""
    trees, random = TreePoints.of(cloud, cloud["Tree"]), np.random.default_rng(0)
    crowns = [trees.cloud.take(slice(a, b + 1)) for a, b in zip(trees.starts, trees.apex, strict=True)]
    boughs = []
    for own, other in zip(crowns, random.permutation(len(crowns)), strict=True):
        top = crowns[other].take(crowns[other].z > crowns[other].z[-1] - 4)
        places, middle = top.x + 1j * top.y, own.x.mean() + 1j * own.y.mean()
        radius = np.abs(own.x + 1j * own.y - middle).max()
        moved = (places - places[-1] + radius) * np.exp(2j * np.pi * random.random())
        z = top.z - top.z[-1] + own.z[-1] + 1.5
        ids = np.full(len(top), own["Tree"][0])
        bough = top.having(x=(middle + moved).real, y=(middle + moved).imag, z=z, Tree=ids)
        boughs.append(bough.take(np.abs(moved) < radius))
    return Cloud.join([cloud, *boughs])


def lopsided(cloud: Cloud) -> Cloud:
    """Each tree loses what lies over 0.7 m to one side of its middle."""
    trees = TreePoints.of(cloud, cloud["Tree"])
    east, north = (each - trees.spread(trees.mean(each)) for each in (trees.cloud.x, trees.cloud.y))
    side = trees.spread(np.random.default_rng(0).uniform(0, 2 * np.pi, len(trees)))
    return trees.cloud.take(east * np.cos(side) + north * np.sin(side) < 0.7)


def unlike() -> None:
    """The share of trees flagged: in the other half of a model's own forest, and in other forests."""
    forests = {}
    for stem in ("species/alps", "species/idtrees", "olympic/trees"):
        labels = pd.read_csv(DATA / "trees" / f"{stem}.csv")[["Tree", "plot", "species"]]
        trees = silvarum.trees_describe(DATA / "trees" / f"{stem}.laz").trees.merge(labels)
        sites = trees["plot"].str[:4] if "idtrees" in stem else np.full(len(trees), stem)
        forests |= dict(list(trees.groupby(sites)))

    def fit(trees: pd.DataFrame):
        learner = SpeciesLearner(folds=2)
        return learner.fit(trees, trees["species"].to_numpy(), trees["plot"].to_numpy()).model

    for name, trees in forests.items():
        middles = trees.groupby("plot")[["x", "y"]].transform("mean")
        halves = [middles[axis] < middles[axis].median() for axis in "xy"]
        alike = [fit(trees[half]).unlike(trees[~half]).mean() for half in [*halves, *(~h for h in halves)]]
        model = fit(trees)
        others = {other: float(model.unlike(forests[other]).mean()) for other in forests if other != name}
        print(name, "own other halves", np.round(alike, 3), "other forests", others, flush=True)


def dbh() -> None:
    folder = DATA / "trees" / "allometry"
    scanned = {"height_m": "als_height_m", "crown_diameter_m": "als_crown_diameter_m"}
    for name, column in (("germany", scanned), ("neon", None)):
        summary = silvarum.trees_dbh(allometry=folder / f"{name}.csv", column=column).summary
        print(
            name,
            summary["groups"],
            "groups",
            {k: round(v, 3) for k, v in summary["cross_validation"].items()},
        )


def drone_plot() -> Cloud:
    """A simulated scan whose trees are thinned to `POINTS_A_TREE` on average, with some ground."""
    cloud = Scanner(density=320, colour=True).scan(Forest.grow(36, types=["mixed"], seed=1))
    ids, sizes = np.unique(cloud["true_tree"][cloud["true_tree"] > 0], return_counts=True)
    largest = np.argsort(-sizes)[:TREES_A_PLOT]
    in_tree, ground = np.isin(cloud["true_tree"], ids[largest]), cloud["classification"] == 2
    random = np.random.default_rng(0)
    kept = np.r_[
        random.choice(np.flatnonzero(in_tree), TREES_A_PLOT * POINTS_A_TREE, replace=False),
        random.permutation(np.flatnonzero(ground))[:30_000],
    ]
    return cloud.having(Tree=np.where(in_tree, cloud["true_tree"] + 2, 2).astype(np.uint64)).take(
        np.sort(kept)
    )


def dense_survey(folder: Path, side: int = 3) -> None:
    """Tiles of a real drone clip, laid over itself until it has `DENSE` points per m², and random labels."""
    clip = silvarum.segment_trees(silvarum.normalise(silvarum.read(DATA / "points/forest/drone_clip.laz")))
    numbers = np.unique(np.r_[0, clip["tree_id"]], return_inverse=True)[1][1:]
    clip = clip.without("tree_id", "height").having(number=numbers.astype(np.uint32))
    width, depth, random = np.ptp(clip.x), np.ptp(clip.y), np.random.default_rng(0)
    tile = Cloud.join([clip] * int(np.ceil(DENSE * width * depth / len(clip))))
    tile = tile.having(**{axis: tile[axis] + random.normal(0, 0.02, len(tile)) for axis in "xyz"})
    (folder / "tiles").mkdir()
    for place, (column, row) in enumerate(np.ndindex(side, side)):
        ids = np.where(tile["number"] > 0, tile["number"] + place * numbers.max(), 0).astype(np.uint32)
        moved = tile.having(x=tile.x + column * width, y=tile.y + row * depth, number=ids)
        moved.write(folder / "tiles" / f"{place}.laz")
    trees = np.arange(side**2 * numbers.max()) + 1
    labels = {"number": trees, "species": random.choice(["A", "B"], len(trees)), "group": trees % 5}
    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    print(f"{side**2 * len(tile):,} points, {len(tile) / width / depth:,.0f} per m², {len(trees)} trees")


def memory(folder: Path) -> None:
    dense_survey(folder)
    given = (folder / "tiles", "--tree-field", "number", "--layout", "survey", "--memory", "2GB")
    model = folder / "species.model"
    for command in (
        ("trees", "describe", *given, "-o", folder / "trees.csv"),
        ("species", "fit", *given, "--labels", folder / "labels.csv", "-o", model),
        ("species", "predict", model, *given, "-o", folder / "species"),
    ):
        print(*command[:2], time_process(*SILVARUM, *command), flush=True)


def speed(folder: Path, count: int) -> None:
    """Describe `count` trees, in copies of one plot."""
    plot = drone_plot()
    write_cloud(
        Cloud({k: v for k, v in plot.fields.items() if k not in ("true_tree", "height")}, plot.frame),
        folder / "plot_000.laz",
    )
    for number in range(1, count // TREES_A_PLOT):
        (folder / f"plot_{number:03}.laz").write_bytes((folder / "plot_000.laz").read_bytes())
    trees = local_points(TreePoints.of(plot, np.where(plot["Tree"] > 2, plot["Tree"], 0)))
    small = time_call(lambda: silvarum.trees_describe(folder / "plot_000.laz"), 2)
    print(f"One plot from Python: {small:.2f} s")
    for name, build in (("Alpha shape", AlphaShape.of), ("Qhull's tetrahedra alone", Delaunay)):
        seconds = time_call(lambda build=build: [build(points) for points in trees])
        print(f"{name}: {1000 * seconds / len(trees):.1f} ms a tree", flush=True)
    print(
        f"{count:,} trees:", time_process(*SILVARUM, "trees", "describe", folder, "-o", folder / "trees.csv")
    )


if __name__ == "__main__":
    logging.getLogger("silvarum").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "accuracy": lambda: accuracy(int(sys.argv[2]) if sys.argv[2:] else 1),
            "paper": lambda: accuracy(method="borfit"),
            "robust": robust,
            "memory": lambda: memory(Path(scratch)),
            "unlike": unlike,
            "dbh": dbh,
            "speed": lambda: speed(Path(scratch), int(sys.argv[2]) if sys.argv[2:] else TREES),
        }
        parts[sys.argv[1]]()
