import json
from dataclasses import replace

import geopandas as gpd
import laspy
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

import silvarum
from silvarum.geo.crs import Frame
from silvarum.pipeline.survey.run import load_cloud
from silvarum.simulate import Forest, Scanner, write_scan
from silvarum.trees.segmentation.detector import Segmenter3D, SegmenterModel


@pytest.fixture(scope="module")
def forest():
    """It lies across the corner of four of the engine's blocks."""
    return Forest.grow(90, stands=2, types=["mountain", "mixed"], origin=(500_210, 6_700_210), seed=800_001)


@pytest.fixture(scope="module")
def cloud(forest):
    return Scanner(7).scan(forest)


@pytest.fixture(scope="module")
def scan(cloud, tmp_path_factory):
    return write_scan(tmp_path_factory.mktemp("scan") / "plot.laz", cloud, truth=True)


@pytest.fixture(scope="module")
def segmented(scan):
    return silvarum.trees_segment(scan)


@pytest.fixture(scope="module")
def tall_stems(forest):
    return forest.trees.loc[
        forest.trees["height_m"] > 0.75 * forest.trees["height_m"].quantile(0.9), ["x", "y", "height_m"]
    ]


def test_copies_and_layer_hold_the_same_trees(scan, segmented):
    copy, trees = laspy.read(segmented.copies[0]), segmented.trees.set_index("tree_id")
    assert np.array_equal(copy.X, laspy.read(scan).X)
    ids = segmented.tree_ids["plot.laz"]
    assert not ids[copy.classification == 2].any()
    assert pd.Series(ids[ids > 0]).value_counts().to_dict() == trees["points"].to_dict()
    assert trees.is_valid.all()
    assert shapely.contains_xy(trees.geometry.to_numpy(), trees["x"], trees["y"]).all()
    assert np.allclose(trees.area, trees["crown_area_m2"], atol=0.001)
    assert (trees["crown_base_m"] <= trees["height_m"]).all()


def test_the_engine_gives_what_the_whole_cloud_in_memory_does(scan, segmented):
    whole = load_cloud(scan)
    ids = segmented.tree_ids["plot.laz"][whole["record"]]
    tree = Segmenter3D()(whole).tree
    assert np.array_equal(tree < 0, ids == 0)
    assert len(np.unique(np.c_[tree, ids], axis=0)) == len(np.unique(ids)) == len(np.unique(tree))


@pytest.mark.parametrize("method", ["3d", "dalponte", "silva", "watershed"])
def test_tiles_chunks_and_workers_change_nothing(cloud, scan, tmp_path, method):
    west = cloud.x < 500_237
    write_scan(tmp_path / "b.laz", cloud.take(west))
    write_scan(tmp_path / "a.laz", cloud.take(~west))
    whole = silvarum.trees_segment(scan, method=method, workers=1)
    cut = silvarum.trees_segment(tmp_path, method=method, workers=2, chunk_size=32)
    assert whole.trees.equals(cut.trees)
    assert np.array_equal(whole.tree_ids["plot.laz"][west], cut.tree_ids["b.laz"])


def test_measure_gives_every_top_a_crown(scan):
    measured = silvarum.measure(scan, products=["tops", "trees"], window=3)
    columns = ["tree_id", "x", "y", "height_m"]
    assert measured.trees[columns].equals(measured.tops[columns])


def test_a_survey_in_feet_gives_metric_crowns(cloud, segmented):
    foot = 0.3048
    trees = silvarum.trees_segment(
        replace(cloud, frame=Frame(pyproj.CRS("+proj=utm +zone=33 +datum=WGS84 +units=ft"), foot, foot))
    ).trees
    assert len(trees) == pytest.approx(len(segmented.trees), rel=0.05)
    assert np.allclose(trees.area * foot**2, trees["crown_area_m2"], atol=0.001)


def test_three_dimensions_beat_the_canopy_methods(scan, segmented):
    ours = silvarum.trees_score(segmented.copies, tree_field="true_tree").summary
    classic = silvarum.trees_segment(scan, method="dalponte")
    assert ours["f1"] > silvarum.trees_score(classic.copies, tree_field="true_tree").summary["f1"] + 0.1


def test_the_truth_scores_one_against_itself(scan, cli, tmp_path):
    arguments = "--tree-field", "true_tree", "--field", "true_tree", "--table", tmp_path / "scores.csv"
    assert json.loads(cli("trees", "score", scan, *arguments, "--json").out)["f1"] == 1
    assert (pd.read_csv(tmp_path / "scores.csv")["f1"] == 1).all()


def test_borfit_s_first_two_codes_are_not_trees(cloud):
    code = np.where(cloud["true_tree"] > 0, cloud["true_tree"] + 2, cloud["classification"])
    scored = silvarum.trees_score(
        cloud.having(Tree=code), tree_field="Tree", field="true_tree", complete=True
    )
    assert scored.summary["f1"] == 1


def test_a_stem_map_scores_alike_however_it_is_saved(segmented, tall_stems, tmp_path):
    layer = segmented.paths["trees"]
    clean = silvarum.trees_score(layer, stem_map=tall_stems).summary
    assert clean["recall"] > 0.6
    tall_stems.rename(columns={"x": "Easting", "y": "Northing", "height_m": "H"}).to_csv(
        tmp_path / "stems.csv", sep=";", decimal=",", index=False
    )
    typed = silvarum.trees_score(layer, stem_map=tmp_path / "stems.csv", column={"height_m": "H"})
    points = gpd.GeoDataFrame(
        tall_stems[["height_m"]], geometry=shapely.points(tall_stems[["x", "y"]]), crs=32633
    )
    degrees = silvarum.trees_score(layer, stem_map=points.to_crs(4326))
    assert typed.summary["f1"] == degrees.summary["f1"] == clean["f1"]
    from_points = silvarum.trees_score(segmented.copies, stem_map=tall_stems).summary
    assert from_points["f1"] == pytest.approx(clean["f1"], abs=0.01)
    assert from_points["blind_grid"]["f1"] < clean["f1"]


def test_crowns_score_one_against_their_own_boxes(segmented):
    boxes = segmented.trees.bounds.set_axis(["xmin", "ymin", "xmax", "ymax"], axis=1)
    assert silvarum.trees_score(segmented.trees, boxes=boxes).summary["f1"] == 1


def test_training_learns_that_a_crew_mapped_only_tall_trees(scan, tall_stems, tmp_path):
    trained = silvarum.trees_train(scan, stem_map=tall_stems, folds=3, output=tmp_path / "tall.model")
    assert trained.summary["kept"] == "trained"
    assert trained.trained.f1 > trained.default.f1 + 0.03
    assert SegmenterModel.load(tmp_path / "tall.model").validation["plots"] == 1
    trees = silvarum.trees_segment(scan, model=tmp_path / "tall.model", copies=False, chunk_size=32).trees
    assert trees.equals(silvarum.trees_segment(scan, model=trained, copies=False).trees)
    assert silvarum.trees_score(trees, stem_map=tall_stems).summary["f1"] > trained.default.f1 + 0.03


def test_training_keeps_a_default_that_is_already_right(segmented):
    trained = silvarum.trees_train(segmented.copies, tree_field="tree_id", folds=2)
    assert trained.default.f1 == 1
    assert trained.summary["kept"] == "default"
    assert trained.model.correction is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["segment", "--window", "3"], "--method dalponte"),
        (["segment", "--min-height", "0.1"], "from 0.5"),
        (["segment", "--model", "{scan}"], "not a readable Silvarum model"),
        (["segment", "--model", "{scan}", "--method", "silva"], "takes none"),
        (["train"], "one of --tree-field"),
        (["train", "--tree-field", "treeID"], "has no field 'treeID'"),
        (["train", "--stem-map", "{far}"], "lies in the survey"),
        (["train", "--stem-map", "{few}"], "training needs 20"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(scan, tall_stems, cli, tmp_path, arguments, message):
    files = {"scan": scan, "far": tmp_path / "far.csv", "few": tmp_path / "few.csv"}
    tall_stems.assign(x=tall_stems["x"] + 5000).to_csv(files["far"], index=False)
    tall_stems.head(6).to_csv(files["few"], index=False)
    command, *options = (word.format(**files) for word in arguments)
    result = cli("trees", command, scan, *options, "-o", tmp_path / "out")
    assert result.status == 2
    assert message in " ".join(result.err.split())
    assert not (tmp_path / "out").exists()


def test_copies_never_replace_the_input(scan, cli):
    assert "overwrite an input" in cli("trees", "segment", scan, "-o", scan.parent).err


def test_real_labelled_plots_reach_the_target(data):
    segmented = silvarum.trees_segment(data / "trees" / "canada", crs="local")
    assert silvarum.trees_score(segmented.copies, tree_field="itc_ref", crs="local").summary["f1"] > 0.7
