"""Species accuracy, DBH accuracy and the speed of `trees describe`.

Run `python benchmarks/species.py accuracy [SEEDS]`, `paper`, `robust`, `unlike`, `dbh` or `speed [TREES]`.
"""

import logging
import sys
import tempfile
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


def accuracy(method: str = "default") -> None:
    """Species with 20 trees or more, in ten folds of groups."""
    for name in ("idtrees", "alps", "lysva"):
        stem = DATA / "trees" / "species" / name
        fit = silvarum.species_fit(
            f"{stem}.laz", labels=f"{stem}.csv", group="group", min_trees=20, folds=10, method=method
        )
        print(name, fit.summary["trees"], "trees", fit.classes["f1"].round(2).to_dict())
        for scores in (fit.summary["cross_validation"], *fit.summary["with_fewer_fields"]):
            print(
                "  ",
                *(f"{key} {value:.3f}" if key != "variables" else value for key, value in scores.items()),
            )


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
            "accuracy": accuracy,
            "paper": lambda: accuracy("borfit"),
            "unlike": unlike,
            "dbh": dbh,
            "speed": lambda: speed(Path(scratch), int(sys.argv[2]) if sys.argv[2:] else TREES),
        }
        parts[sys.argv[1]]()
