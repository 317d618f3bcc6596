"""Accuracy of tree segmentation.

    python benchmarks/trees.py real | shapes | drone

The real plots and their matching rules are described in the data folder's `trees/README.md`.
"""

import logging
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import pandas as pd
import shapely
from threadpoolctl import threadpool_limits
from timing import DATA

import silvarum
from silvarum.canopy.models import Filled
from silvarum.pipeline.trees.references import References
from silvarum.simulate import Forest, Scanner
from silvarum.trees.crowns import Crowns, Segments
from silvarum.trees.scoring import LabelledPoints, ScoredTrees
from silvarum.trees.segmentation.classic import CanopySegmenter, Dalponte
from silvarum.trees.segmentation.detector import Segmenter3D
from silvarum.trees.segmentation.tuning import tune
from silvarum.trees.tops import LocalMaxima

TREES = DATA / "trees"
BOREAL = ("black spruce", "larch", "boreal mixed", "treeline")


def show(name: str, scores: dict) -> None:
    figures = (f"{key} {scores[key]:.3f}" for key in ("precision", "recall", "f1", "understorey_recall"))
    print(f"{name:32}", *figures, flush=True)


def stem_map(name: str) -> dict:
    return {"stem_map": TREES / name / "stems.csv", "scored_area": TREES / name / "scored_area.gpkg"}


def tiles_as_areas(folder: Path) -> gpd.GeoDataFrame:
    headers = [laspy.read(path).header for path in sorted(folder.glob("*.laz"))]
    return gpd.GeoDataFrame(geometry=[shapely.box(*header.mins[:2], *header.maxs[:2]) for header in headers])


def real() -> None:
    sets = {
        "canada": {"tree_field": "itc_ref", "crs": "local"},
        "alps": {**stem_map("alps"), "crs": "EPSG:2154"},
        "lysva": {**stem_map("lysva"), "rule": "nearest", "crs": "EPSG:32640"},
        "idtrees": {
            "boxes": TREES / "idtrees" / "crowns.csv",
            "scored_area": tiles_as_areas(TREES / "idtrees"),
            "crs": "EPSG:32617",
        },
    }
    for name, reference in sets.items():
        for method in ("dalponte", "silva", "watershed", "3d"):
            segmented = silvarum.trees_segment(TREES / name, method=method, crs=reference["crs"])
            summary = silvarum.trees_score(segmented.copies, **reference).summary
            show(f"{name}, {method}", summary)
        if "blind_grid" in summary:
            show(f"{name}, blind grid", summary["blind_grid"])
        if name == "lysva":
            show(f"{name}, trained", each_from_the_other(TREES / name, reference).scores())
        else:
            for seed in range(3):
                model = silvarum.trees_train(TREES / name, seed=seed, **reference)
                show(f"{name}, trained, seed {seed}", model.summary["trained"])
    within_plots(TREES / "canada", sets["canada"])


def within_plots(folder: Path, reference: dict) -> None:
    """Each Canadian plot is another forest. Blocks of them show what training gains in its own."""
    plots = References(tree_field=reference["tree_field"]).plots(folder, (), {"crs": reference["crs"]})
    with threadpool_limits(1):
        tuned = tune([replace(plot, group=0) for plot in plots], Segmenter3D().model)
    show(f"{folder.name}, trained in blocks", tuned.trained.scores())


def each_from_the_other(folder: Path, reference: dict) -> ScoredTrees:
    """Two plots are too few for folds of whole plots, so train on one and score the other."""
    compared, plots = [], sorted(folder.glob("*.laz"))
    for train, test in (plots, plots[::-1]):
        model = silvarum.trees_train(train, **reference)
        segmented = silvarum.trees_segment(test, model=model, crs=reference["crs"])
        compared.append(silvarum.trees_score(segmented.copies, **reference).comparison)
    return ScoredTrees.join(compared)


def shapes() -> None:
    """Wide and smooth crowns, and how much of a real broadleaf canopy is in a tree."""
    for name, count in {"wide": 25, "smooth": 64}.items():
        found = silvarum.trees_segment(DATA.parent / "faults" / "crowns" / f"{name}.laz", copies=False)
        print(f"{name}: {len(found.trees)} trees of {count}")
    scan = silvarum.read(DATA / "points" / "forest" / "new_zealand.laz")
    cloud = silvarum.segment_trees(silvarum.normalise(scan))
    points = pd.DataFrame({name: cloud[name] for name in ("height", "tree_id")})
    surface = points.loc[points.groupby([cloud.x // 0.5, cloud.y // 0.5])["height"].idxmax()]
    canopy = surface["tree_id"][surface["height"] > 10]
    tops = points["tree_id"].iloc[LocalMaxima(window=10, min_height=10)(cloud)]
    print(
        f"new_zealand: in a tree are {(tops > 0).mean():.1%} of {len(tops)} dominant tops and",
        f"{(canopy > 0).mean():.1%} of the canopy over 10 m;",
        f"{(tops.duplicated(keep=False) & (tops > 0)).mean():.1%} of the tops share one",
    )


def drone() -> None:
    """Simulated scans. Every tree with a point counts, and so does every segment, on shrubs too."""
    forests = [Forest.grow(30, types=[kind], seed=900_000 + seed) for seed, kind in enumerate(BOREAL * 3)]
    clouds = [Scanner(density=350, angle_deg=18).scan(forest) for forest in forests]
    references = [LabelledPoints(Segments.from_ids(cloud, cloud["true_tree"]), True) for cloud in clouds]
    print(f"{np.mean([len(cloud) / 900 for cloud in clouds]):.0f} points/m²")

    def compare(segmenter) -> list[ScoredTrees]:
        return [
            truth.compare(cloud, segmenter(cloud)) for truth, cloud in zip(references, clouds, strict=True)
        ]

    ours = compare(Segmenter3D())
    show("3d", ScoredTrees.join(ours).scores())
    for number, kind in enumerate(BOREAL):
        show(f"  {kind}", ScoredTrees.join(ours[number :: len(BOREAL)]).scores())
    print(ScoredTrees.join(ours).by_height().round(2).to_string(index=False))
    trials = {
        (window, growth, lowest): ScoredTrees.join(
            compare(
                CanopySegmenter(
                    Dalponte(0.2, 0.3), LocalMaxima(window, growth, lowest), Filled(reach=0.5), 0.2
                )
            )
        )
        for window, growth, lowest in product((0.5, 0.8, 1.2), (0.02, 0.05, 0.1), (0.8, 1.2, 1.6))
    }
    best = max(trials, key=lambda setting: trials[setting].f1)
    show(f"dalponte, tuned {best}", trials[best].scores())
    errors = pd.concat(map(crown_errors, forests, clouds))
    print("crowns of trees over 5 m:", errors.agg(["mean", "std"]).round(2).to_dict())


def crown_errors(forest: Forest, cloud) -> pd.DataFrame:
    segments = Segmenter3D()(cloud)
    crowns, true_tree = Crowns.of(cloud, segments), cloud["true_tree"][segments.apex]
    true = forest.trees.iloc[true_tree.astype(int) - 1]
    errors = {
        "height_m": cloud["height"][segments.apex] - true["height_m"],
        "crown_base_m": crowns.base_m - true["crown_base_m"],
        "crown_diameter_m": np.sqrt(4 * crowns.area_m2 / np.pi) - 2 * true["crown_radius_m"],
    }
    return pd.DataFrame(errors)[(true_tree > 0) & (true["height_m"] > 5)]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"real": real, "shapes": shapes, "drone": drone}[sys.argv[1]]()
