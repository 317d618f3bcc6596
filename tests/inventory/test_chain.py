import logging
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial import KDTree

import silvarum
from silvarum import InputError
from silvarum.area.field.groups import joined_clusters
from silvarum.estimation.models import fit_models
from silvarum.geo.rasters import open_raster
from silvarum.learn.modelfile import ModelFile
from silvarum.points.las import LasFile
from silvarum.simulate import analyse_stems

NAME = "basal_area_m2_ha"
PRODUCTS = pd.DataFrame(
    {"product": ["saw", "=1+1"], "length_m": [4, 3], "min_top_cm": [16, 7], "price": [7, 3]}
)
WOOD = pd.DataFrame({"species": ["other"], "density_kg_m3": [400], "carbon_fraction": [0.5]})
ERROR_M = np.array([3.0, -2.0])


@pytest.fixture(scope="module")
def inputs(site):
    """Every third plot is recorded in the wrong place, with its stems."""
    plots, trees = site.field.plots.copy(), site.field.trees.drop(columns="volume_m3")
    wrong = plots["plot_id"][::3]
    plots.loc[wrong.index, ["x", "y"]] += ERROR_M
    trees.loc[trees["plot_id"].isin(wrong), ["x", "y"]] += ERROR_M
    around = shapely.buffer(shapely.points(site.field.plots[["x", "y"]].to_numpy()), 11)
    return {
        "plots": plots.assign(fold=joined_clusters(np.arange(len(plots)), around) % 3),
        "trees": trees,
        "stands": site.files["stands"],
        "budget": 2,
    }


@pytest.fixture(scope="module")
def whole_chain(site, inputs):
    return inputs | {"stems": analyse_stems(site.forest, 30), "log_products": PRODUCTS, "wood": WOOD}


@pytest.fixture(scope="module")
def result(site, whole_chain, tmp_path_factory):
    return silvarum.inventory(site.points, **whole_chain, output=tmp_path_factory.mktemp("chain"))


@pytest.fixture(scope="module")
def stopped(site, whole_chain, tmp_path_factory):
    """The folder of a run that was interrupted as it began its tables, and had warned while fitting."""

    def warning_first(*arguments):
        logging.getLogger("silvarum.estimation").warning("The fit is in doubt.")
        return fit_models(*arguments)

    folder = tmp_path_factory.mktemp("stopped")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("silvarum.pipeline.inventory.get_model.fit_models", warning_first)
        patch.setattr("silvarum.workflows.inventory.outputs.write_tables", interrupt)
        silvarum.inventory(site.points, **whole_chain, output=folder)
    return folder


def interrupt(*_):
    raise KeyboardInterrupt


def by_stand(table, column):
    return table.groupby("stand_id")[column].sum()


def test_stem_maps_move_misplaced_plots_back_and_leave_the_others(site, result):
    plots = result.plots
    misses = np.hypot(*(plots[["x", "y"]] - site.field.plots[["x", "y"]]).to_numpy().T)
    assert plots["moved"][::3].sum() >= 5
    assert misses[plots["moved"]].max() < 1.5
    assert (plots["shift_confidence"][plots["moved"]] >= 0.9).all()


def test_a_plot_stays_on_a_cloud_that_ends_at_its_edge_and_on_request(site, inputs):
    tables = {"plots": inputs["plots"], "trees": inputs["trees"], "metrics": ["zmax"]}
    centres = KDTree(inputs["plots"][["x", "y"]])
    is_alone = centres.query(centres.data, 2)[0][:, 1] > 22
    distance = centres.query(np.column_stack([site.cloud.x, site.cloud.y]))[0]
    clipped = silvarum.plots(site.cloud.take(distance <= 9), **tables).plots
    kept = silvarum.plots(site.points, **tables, keep_positions=True).plots
    assert (clipped["shift_confidence"][::3][is_alone[::3]] >= 0.9).any()
    assert not clipped["moved"][is_alone].any()
    assert not kept["moved"].any()
    np.testing.assert_allclose(kept[["shift_east_m", "shift_north_m"]][::3].median(), -ERROR_M, atol=0.5)


def test_the_parts_of_a_stand_add_up_to_its_figures(result):
    stands, tables = result.stands.set_index("stand_id").filter(like="S0", axis=0), result.tables
    for table, column in (
        ("stand_species", NAME),
        ("stand_diameters", NAME),
        ("stand_diameters", "stems_ha"),
        ("stand_products", "volume_total_m3"),
    ):
        np.testing.assert_allclose(by_stand(tables[table], column)[stands.index], stands[column])
    np.testing.assert_allclose(stands.filter(like="basal_area_share_").sum(axis=1), 1)
    np.testing.assert_allclose(stands["carbon_total_t"], 0.2 * stands["volume_total_m3"])
    classes = tables["stand_diameters"]
    mean_dbh = 200 * np.sqrt(classes[NAME] / classes["stems_ha"] / np.pi)
    assert mean_dbh.between(classes["from_dbh_cm"] - 0.01, classes["to_dbh_cm"] + 0.01).all()
    assert ",'=1+1," in (result.folder.path / "stand_products.csv").read_text()


def test_species_and_diameters_are_near_the_simulated_truth(site, result):
    true = site.forest.tallied(0).assign(area=lambda trees: trees["dbh_cm"] ** 2)
    true = true.assign(from_dbh_cm=(true["dbh_cm"] // 5 * 5).astype(int))
    for table, key in (("stand_species", "species"), ("stand_diameters", "from_dbh_cm")):
        found = result.tables[table].set_index(["stand_id", key])[NAME].unstack().filter(like="S0", axis=0)
        wanted = true.groupby(["stand_id", key])["area"].sum().unstack()
        found, wanted = (each.div(each.sum(axis=1), axis=0) for each in (found, wanted))
        assert found.sub(wanted, fill_value=0).abs().sum(axis=1).mean() / 2 < 0.25


def test_each_tree_has_a_species_a_dbh_a_volume_and_logs(site, result):
    trees, true = result.trees, site.forest.trees
    distance, nearest = KDTree(true[["apex_x", "apex_y"]]).query(trees[["x", "y"]])
    trees, true = trees[distance < 0.7], true.iloc[nearest[distance < 0.7]]
    assert (trees["species"].to_numpy() == true["species"].to_numpy()).mean() > 0.65
    assert trees["predicted_volume_m3"].sum() == pytest.approx(true["volume_m3"].sum(), rel=0.15)
    assert np.corrcoef(trees["predicted_dbh_cm"], true["dbh_cm"])[0, 1] > 0.75
    assert 0.7 < trees["log_volume_m3"].sum() / trees["predicted_volume_m3"].sum() < 1


def test_a_folds_predictions_owe_nothing_to_its_own_field_data_or_to_chunks(site, inputs, result):
    plots, trees = inputs["plots"], inputs["trees"].copy()
    held = plots["fold"] == 0
    theirs = trees["plot_id"].isin(plots["plot_id"][held])
    trees.loc[theirs, "dbh_cm"] *= 1.5
    trees.loc[theirs, "species"] = trees["species"].replace({"pine": "spruce", "spruce": "pine"})
    again = silvarum.inventory(site.points, **inputs | {"trees": trees}, chunk_size=125, workers=1).plots
    assert result.summary["tree_metrics"][NAME]["gain_percent"] != 0
    np.testing.assert_allclose(again[f"{NAME}_cv"][held], result.plots[f"{NAME}_cv"][held], rtol=1e-6)
    assert not np.allclose(again[f"{NAME}_cv"][~held], result.plots[f"{NAME}_cv"][~held], rtol=0.02)


def test_saved_models_repeat_the_inventory_without_its_plots(site, result, cli, tmp_path):
    run = cli(
        "inventory",
        site.points,
        "--models",
        result.folder.path,
        "--stands",
        site.files["stands"],
        "-o",
        tmp_path,
    )
    assert run.status == 0, run.err
    again = pd.read_csv(tmp_path / "stands.csv")
    names = [NAME, "volume_m3_ha", "carbon_t_ha", "basal_area_share_pine"]
    np.testing.assert_allclose(
        again[names], result.stands[names], rtol=5e-4, atol=5e-5
    )  # the file is rounded
    wider = (again[f"{NAME}_upper"] - again[NAME]) / (result.stands[f"{NAME}_upper"] - result.stands[NAME])
    assert wider[:4].between(1.02, 2.5).all()
    assert "fitted in another inventory" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_one_maps_model_repeats_it_from_the_two_rasters(result, tmp_path):
    folder = result.folder.path
    rasters = [folder / "metrics.tif", folder / "tree_metrics.tif"]
    silvarum.model_predict(folder / "basal_area.model", rasters, output=tmp_path / "m.tif")
    ours, again = result.raster("basal_area").values[0], open_raster(tmp_path / "m.tif").read().values[0]
    np.testing.assert_allclose(again[ours > 0], ours[ours > 0], rtol=1e-3)


def test_saved_models_refuse_the_intensity_of_another_flight(site, result, tmp_path):
    file = ModelFile.load(result.folder.path / "inventory.model", "inventory")
    file.state["conditions"]["acquisitions"] = ["2011 Another scanner"]
    file.save(tmp_path / "other.model")
    with pytest.raises(InputError, match="intensity='never'"):
        silvarum.inventory(site.points, models=tmp_path / "other.model")


def test_saved_models_pass_over_a_damaged_tile_on_request(site, result, tmp_path):
    shutil.copytree(site.points, tmp_path / "points")
    strip = tmp_path / "points" / "strip.laz"
    data, start = bytearray(strip.read_bytes()), LasFile.open(str(strip)).header().points_at + 8
    data[start + 30 : start + 2000] = b"\xff" * 1970
    data[6] |= 1  # its GPS time now claims to give a date, so its first point is read before the pass
    strip.write_bytes(data)
    mapped = silvarum.inventory(tmp_path / "points", models=result.folder.path, skip_bad=True)
    assert mapped.summary["overall"]["forest_area_ha"] == pytest.approx(4.8, abs=0.05)


def test_without_plots_equations_give_each_tree_a_dbh_and_a_volume(site):
    result = silvarum.inventory(
        site.points / "forest.laz",
        dbh_equation="1.2 * height_m",
        volume_equation="0.00004 * dbh_cm^2 * height_m",
    )
    trees, stand = result.trees, result.stands.iloc[0]
    volume = 0.00004 * 1.44 * trees["height_m"] ** 3
    np.testing.assert_allclose(trees["predicted_volume_m3"], volume)
    assert stand["detected_volume_m3_ha"] == pytest.approx(volume.sum() / 4.8, rel=0.01)
    assert f"volume {stand['detected_volume_m3_ha']:.1f} m³/ha" in result.text
    assert "DBH comes from the equation 1.2 * height_m" in result.paths["report"].read_text("utf-8")
    assert not {NAME, "stems_ha", "volume_m3_ha"} & set(result.stands)


def test_without_plots_saved_tree_models_give_the_same_trees(site, result):
    models = {name: result.folder.path / f"{name}.model" for name in ("species", "dbh", "taper")}
    again = silvarum.inventory(
        site.points, species_model=models["species"], dbh_model=models["dbh"], stems=models["taper"]
    )
    names = ["tree_id", "species", "predicted_dbh_cm", "predicted_volume_m3"]
    pd.testing.assert_frame_equal(again.trees[names], result.trees[names])
    assert again.stands.filter(like="detected_share_").sum(axis=1)[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"volume_equation": "dbh_cm"}, "needs each tree's DBH"),
        ({"dbh_equation": "2 * age"}, "'age' is not allowed"),
        ({"dbh_equation": "height_m", "crowns": "none"}, "need crowns"),
        ({"log_products": PRODUCTS}, "Add `stems`"),
        ({"wood": WOOD}, "needs tree volumes"),
        ({"models": "anything", "cell": 10}, "Leave out `cell`"),
        ({"models": "absent.model"}, "no model file absent.model"),
    ],
)
def test_options_that_cannot_work_stop_before_the_points_are_read(site, monkeypatch, options, message):
    monkeypatch.delattr(LasFile, "read")
    with pytest.raises(InputError, match=message):
        silvarum.inventory(site.points, **options)


def test_saved_models_do_not_replace_their_own_inventory(site, result):
    with pytest.raises(InputError, match="whose models it uses"):
        silvarum.inventory(site.points, models=result.folder.path, output=result.folder.path)
    assert (result.folder.path / "plots.csv").exists()


def test_a_prism_cruise_in_inches_gives_an_american_stand_table(site):
    true, rows = site.forest.tallied(12.7), []
    for plot in site.field.plots.itertuples():
        feet, inches = np.hypot(true["x"] - plot.x, true["y"] - plot.y) / 0.3048, true["dbh_cm"] / 2.54
        counted = inches[feet <= 1.944 * inches]  # the plot radius factor of a prism of 20 ft²/ac
        rows.append(pd.DataFrame({"Plot": plot.plot_id, "DBH (in)": counted.round(1)}))
    plots, trees = site.field.plots[["plot_id", "x", "y"]].assign(baf_ft2_ac=20), pd.concat(rows)
    result = silvarum.inventory(
        site.points,
        plots=plots,
        trees=trees,
        stands=site.forest.stands,
        units="imperial",
        crowns="none",
        budget=1,
    )
    np.testing.assert_allclose(result.plots["basal_area_ft2_ac"], [20 * len(each) for each in rows])
    classes = result.tables["stand_diameters"]
    assert sorted(set(classes["from_dbh_in"].round(6)))[:3] == [5, 7, 9]
    np.testing.assert_allclose(classes["to_dbh_in"] - classes["from_dbh_in"], 2)
    np.testing.assert_allclose(by_stand(classes, "stems_ac"), result.stands["stems_ac"])
    mean_dbh = np.sqrt(classes["basal_area_ft2_ac"] / classes["stems_ac"] / 0.005454154)
    assert mean_dbh.between(classes["from_dbh_in"] - 0.01, classes["to_dbh_in"] + 0.01).all()


def test_a_stopped_run_repeats_no_fit_tree_or_cell_and_ends_the_same(
    site, whole_chain, result, stopped, tmp_path, monkeypatch, caplog
):
    for step in (
        "get_model.learn_trees",
        "get_model.fit_models",
        "trees.TreeModels.predict",
        "maps.BlockMapper.__call__",
    ):
        monkeypatch.setattr(f"silvarum.pipeline.inventory.{step}", lambda *_, step=step: pytest.fail(step))
    folder = shutil.copytree(stopped, tmp_path / "again")
    again = silvarum.inventory(site.points, **whole_chain, output=folder)
    assert "The fit is in doubt." in caplog.text
    files = [path.name for path in folder.iterdir() if path.suffix in (".csv", ".tif", ".model")]
    assert {"stands.csv", "plots.csv", "volume.tif", "inventory.model"} <= set(files)
    for name in files:
        assert (folder / name).read_bytes() == (result.folder.path / name).read_bytes(), name
    pd.testing.assert_frame_equal(*(gpd.read_file(run.paths["trees"]) for run in (again, result)))
    assert again.summary["cross_validation"] == result.summary["cross_validation"]
    kept = [
        {path.name for path in (run.folder.path / ".silvarum/results").iterdir()} for run in (again, result)
    ]
    assert kept[0] == kept[1]


@pytest.mark.parametrize("changed", ["trees", "seed", "mask"])
def test_a_stopped_run_is_not_resumed_with_other_inputs(
    site, whole_chain, stopped, changed, tmp_path, monkeypatch
):
    trees = whole_chain["trees"]
    others = {
        "trees": trees.assign(species=trees["species"].replace("birch", "aspen")),
        "seed": 1,
        "mask": gpd.read_file(site.files["stands"])[:1],
    }
    monkeypatch.setattr("silvarum.pipeline.inventory.get_model.learn_trees", interrupt)
    with pytest.raises(KeyboardInterrupt):
        silvarum.inventory(
            site.points,
            **whole_chain | {changed: others[changed]},
            output=shutil.copytree(stopped, tmp_path / "again"),
        )
