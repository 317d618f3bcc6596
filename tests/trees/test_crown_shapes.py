"""Crowns that are no cones: wide, smooth or interlocking ones."""

import numpy as np
import pytest

import silvarum
from silvarum.simulate import Forest, Scanner, StandType
from silvarum.trees.crowns import Segments
from silvarum.trees.scoring import LabelledPoints
from silvarum.trees.segmentation.detector import Segmenter3D
from silvarum.trees.segmentation.thinning import WEIGHT, stand_ins, thin
from silvarum.trees.tops import LocalMaxima

WIDE = StandType({"oak": 1.0}, 20, 14, 0.1, 0, spacing=1.2, crown_width=3, mantled=1, flatness=1.2)


def test_open_grown_crowns_stay_whole_across_the_engine_s_blocks():
    forest = Forest.grow(130, types=[WIDE], origin=(500_185, 6_700_185), seed=810_000)
    cloud = silvarum.segment_trees(Scanner(4).scan(forest))
    found = Segments.from_ids(cloud, cloud["tree_id"])
    compared = LabelledPoints(Segments.from_ids(cloud, cloud["true_tree"])).compare(cloud, found)
    assert compared.f1 > 0.7
    apex = found.apex[found.tree]
    reach = np.hypot(cloud.x - cloud.x[apex], cloud.y - cloud.y[apex])[found.tree >= 0]
    assert np.mean(reach > 9) > 0.15


def test_the_canopy_of_a_rainforest_is_in_trees():
    cloud = Scanner(6).scan(Forest.grow(80, types=["rainforest"], seed=810_001))
    tree = Segmenter3D()(cloud).tree
    assert np.mean(tree[(cloud["return_number"] == 1) & (cloud["height"] > 10)] >= 0) > 0.97
    assert (tree[LocalMaxima(window=10, min_height=10)(cloud)] >= 0).all()


def test_a_thinned_cloud_gives_the_trees_of_the_whole():
    cloud = Scanner(150).scan(Forest.grow(18, types=["mixed"], seed=810_002))
    samples, sample, weight = np.unique(stand_ins(cloud), return_inverse=True, return_counts=True)
    assert len(samples) < len(cloud) / 2
    thinned = Segmenter3D()(cloud.take(samples).having(**{WEIGHT: weight}))
    assert len(thinned.apex) > 10
    assert np.array_equal(thinned.tree[sample], Segmenter3D()(cloud).tree)


def test_a_dense_scan_gives_the_same_trees_in_any_chunks(monkeypatch):
    """Small chunks are thinned and large ones are not, and each block is grown as four squares."""
    monkeypatch.setattr("silvarum.pipeline.trees.growing._MOST_IN_SQUARE", 1000)
    cloud = Scanner(30).scan(Forest.grow(40, types=["mixed"], origin=(500_105, 6_700_105), seed=810_003))
    whole, cut = (silvarum.trees_segment(cloud, copies=False, chunk_size=size).trees for size in (250, 16))
    assert whole.equals(cut)
    assert len(whole) == pytest.approx(len(Segmenter3D()(cloud).apex), rel=0.05)


def test_a_square_sees_the_same_voxels_in_any_chunks(monkeypatch):
    seen, segment = [], Segmenter3D.__call__

    def record(self, cloud, wanted):
        thinned = thin(cloud)
        seen[-1][wanted] = thinned.voxels.z.tolist(), thinned.count.tolist()
        return segment(self, cloud, wanted)

    monkeypatch.setattr(Segmenter3D, "__call__", record)
    cloud = Scanner(40).scan(Forest.grow(45, types=["mixed"], origin=(500_225, 6_700_105), seed=810_008))
    for size in (250, 16):
        seen.append({})
        silvarum.trees_segment(cloud, copies=False, chunk_size=size, workers=1)
    assert len(seen[0]) == 2
    assert seen[0] == seen[1]


def test_a_least_height_leaves_out_low_trees_and_changes_no_other():
    cloud = Scanner(8).scan(Forest.grow(50, types=["mixed"], seed=810_009))
    every = silvarum.trees_segment(cloud, copies=False).trees
    limit = round(every["height_m"].median(), 1)
    tall = silvarum.trees_segment(cloud, copies=False, min_height=limit).trees
    assert tall.equals(every[every["height_m"] >= limit].reset_index(drop=True))


def test_training_learns_how_a_crew_shares_out_points():
    """This crew counts each tree as part of the tallest one within 4 m."""
    plots = []
    for seed in range(4):
        forest = Forest.grow(
            40, types=["pine"], origin=(500_000 + 900 * seed, 6_700_000), seed=810_004 + seed
        )
        trees, cloud = forest.trees, Scanner(8).scan(forest)
        place = (trees["x"] + 1j * trees["y"]).to_numpy()
        tallest = np.argmax((abs(place - place[:, None]) < 4) * trees["height_m"].to_numpy(), axis=1)
        plots.append(cloud.having(crew=np.r_[0, tallest + 1][cloud["true_tree"]]))
    trained = silvarum.trees_train(plots, tree_field="crew", folds=2)
    assert trained.trained.f1 > trained.default.f1 + 0.1
    ours, shipped = (model.late[0].link.layers[0][0] for model in (trained.model, Segmenter3D().model))
    assert not np.allclose(ours, shipped)


def test_training_takes_one_small_plot():
    cloud = Scanner(15).scan(Forest.grow(19, types=["young"], origin=(500_000, 6_700_000), seed=810_010))
    trained = silvarum.trees_train(cloud, tree_field="true_tree", folds=2)
    assert trained.summary["validation"] == "2 folds of whole 10 m blocks"


@pytest.mark.parametrize(("name", "count"), [("wide", 25), ("smooth", 64)])
def test_wide_and_smooth_crowns_are_counted(data, name, count):
    found = silvarum.trees_segment(data.parent / "faults" / "crowns" / f"{name}.laz", copies=False)
    assert len(found.trees) == pytest.approx(count, rel=0.1)


def test_a_real_broadleaf_canopy_is_in_trees(data):
    scan = silvarum.read(data / "points" / "forest" / "new_zealand.laz")
    cloud = silvarum.segment_trees(silvarum.normalise(scan))
    tops = cloud["tree_id"][LocalMaxima(window=10, min_height=10)(cloud)]
    assert np.mean(tops > 0) >= 0.99
    assert np.mean(np.unique(tops, return_counts=True)[1] > 1) < 0.05
    assert np.mean(cloud["tree_id"][cloud["height"] > 10] > 0) > 0.97
