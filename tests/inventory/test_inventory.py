import json
import shutil
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import pandas as pd
import pytest
import shapely

import silvarum
from silvarum import InputError
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, open_raster
from silvarum.points.acquisitions import Acquisition
from silvarum.points.las import LasFile

NAME = "basal_area_m2_ha"
QUICK = {"budget": 1, "workers": 1, "crowns": "none"}


@pytest.fixture(scope="module")
def result(site, tmp_path_factory):
    return silvarum.inventory(site.points, **site.files, **QUICK, output=tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def stands(result):
    return result.stands.set_index("stand_id")


def test_every_promised_file_is_written(result):
    rasters = ("dtm", "chm", "metrics", "density", "basal_area", "stem_density", "volume")
    others = ("tops.gpkg", "plots.csv", "stands.csv", "stands.gpkg", "summary.json", "report.html")
    assert {*(f"{name}.tif" for name in rasters), *others} <= {
        path.name for path in result.folder.path.iterdir()
    }
    assert json.loads(result.paths["summary"].read_text(encoding="utf-8"))["field"]["min_dbh_cm"] == 0
    assert result.raster("basal_area").names[0] == NAME
    assert result.summary["cell_m"] == 16  # about a plot of 9 m radius


def test_stands_are_near_the_simulated_truth(site, stands):
    truth = site.forest.truth().set_index("stand_id")
    for name in (NAME, "volume_m3_ha"):
        np.testing.assert_allclose(stands.loc[truth.index, name], truth[name], rtol=0.2)
    forest = stands.loc[truth.index]
    assert truth[NAME].between(forest[f"{NAME}_lower"], forest[f"{NAME}_upper"]).sum() >= 3
    np.testing.assert_allclose(forest["covered_share"], 1, atol=0.01)


def test_stand_totals_add_up_to_the_overall_total(result, stands):
    assert stands["volume_total_m3"].sum() == pytest.approx(result.summary["overall"]["volume_total_m3"])


def test_all_stands_together_have_an_area_that_counts_overlaps_once(site):
    west, south, _, _ = site.forest.bounds
    boxes = shapely.box(*(np.array([[0, 0, 100, 100], [50, -100, 150, 100]]) + [west, south] * 2).T)
    stands = gpd.GeoDataFrame(geometry=boxes, crs=site.forest.stands.crs)
    overall = silvarum.inventory(site.points, stands=stands, crowns="none").summary["overall"]
    assert (overall["area_ha"], overall["covered_share"]) == pytest.approx((2.5, 0.6), abs=0.01)


def test_water_and_roofs_are_not_forest_and_a_clearing_is_zero(stands):
    columns = ["covered_share", "forest_area_ha", NAME, "basal_area_total_m2"]
    for name in ("lake", "<script>"):
        np.testing.assert_allclose(stands.loc[name, columns].astype(float), [1, 0, np.nan, 0])
    np.testing.assert_allclose(stands.loc["clearing", columns].astype(float), [1, 0.1536, 0, 0])


def test_a_clearing_is_surely_near_zero_by_new_and_by_stored_models(site, stands):
    stored = Path(__file__).with_name("stored") / "inventory_1.model"
    old = silvarum.inventory(site.points / "strip.laz", stands=site.files["stands"], models=stored).stands
    for clearing in (stands.loc["clearing"], old.set_index("stand_id").loc["clearing"]):
        assert clearing["volume_m3_ha"] == 0
        assert 0 < clearing["volume_m3_ha_upper"] < 100


def test_the_report_is_self_contained_and_keeps_names_as_text(result):
    page = result.paths["report"].read_text(encoding="utf-8")
    assert "<th>&lt;script&gt;<td>" in page
    assert 'src="http' not in page
    assert "simulated" in page


def test_the_stands_command_repeats_the_inventorys_means(site, result):
    again = silvarum.stands(
        result.paths["basal_area"], stands=site.files["stands"], plots=result.folder.path / "plots.csv"
    ).stands
    for name in (NAME, "forest_area_ha", "covered_share"):
        np.testing.assert_allclose(again[name], result.stands[name], rtol=1e-5)
    np.testing.assert_allclose(again[f"{NAME}_upper"], result.stands[f"{NAME}_upper"], rtol=0.02)


def test_a_saved_model_repeats_the_map(result, tmp_path):
    silvarum.model_predict(
        result.folder.path / "volume.model", result.paths["metrics"], output=tmp_path / "v.tif"
    )
    again, mapped = open_raster(tmp_path / "v.tif").read().values, result.raster("volume").values[:4]
    forest = np.isfinite(mapped[0])
    assert (mapped[0] == 0).sum() > 6  # the clearing
    np.testing.assert_allclose(again[:, forest], mapped[:, forest], rtol=1e-4)


def test_without_plots_it_counts_detected_trees_outside_the_mask(site):
    west, south, east, north = site.forest.bounds
    mask = gpd.GeoDataFrame(
        geometry=[shapely.box(west, south, east, south + 100)] * 2, crs=site.forest.stands.crs
    )
    result = silvarum.inventory(site.points / "forest.laz", mask=mask.to_crs(4326))
    stand, tops = result.stands.iloc[0], result.tops
    assert result.plots is None
    assert not {NAME, "stems_ha"} & set(result.stands)
    assert (stand["stand_id"], stand["forest_area_ha"]) == ("all", pytest.approx(2.4, rel=0.01))
    assert stand["detected_trees_ha"] == pytest.approx(
        tops["y"].between(south + 100, north).sum() / 2.4, rel=0.01
    )


def test_a_run_without_plots_removes_only_its_own_stale_results(site, result, tmp_path):
    (tmp_path / "plots.csv").write_text("mine")
    silvarum.inventory(site.points / "strip.laz", output=tmp_path)
    assert (tmp_path / "plots.csv").read_text() == "mine"
    for name in ("summary.json", "plots.csv", "volume.tif"):
        shutil.copy(result.folder.path / name, tmp_path)
    silvarum.inventory(site.points / "strip.laz", output=tmp_path)
    assert not {"plots.csv", "volume.tif"} & {path.name for path in tmp_path.iterdir()}


def rerun(site, result, folder, **tables):
    """Run again into a copy of `result`. Also counts the products whose point work was done again."""

    def stored():
        return {(path, path.stat().st_mtime_ns) for path in folder.glob(".silvarum/results/*/*/*")}

    shutil.copytree(result.folder.path, folder, dirs_exist_ok=True)
    before = stored()
    again = silvarum.inventory(site.points, **site.files | tables, **QUICK, output=folder)
    return again, len({path.parents[1] for path, _ in stored() - before})


def test_a_run_without_crowns_removes_a_tree_layer_that_was_in_parts(site, tmp_path, monkeypatch):
    monkeypatch.setattr("silvarum.engine.features.MOST_FEATURES", 2000)
    silvarum.inventory(site.points, output=tmp_path)
    assert list(tmp_path.glob("trees/*.gpkg"))
    silvarum.inventory(site.points, output=tmp_path, crowns="none")
    assert not (tmp_path / "trees").exists()


def test_new_plots_and_stands_redo_only_the_plots_metrics(site, result, tmp_path):
    plots, trees = site.field.plots[:20], site.field.trees
    trees = trees[trees["plot_id"].isin(plots["plot_id"])]
    again, redone = rerun(site, result, tmp_path, plots=plots, trees=trees, stands=site.forest.stands[:2])
    assert (len(again.plots), len(again.stands), redone) == (20, 2, 1)


@pytest.mark.parametrize("is_one_fold", [False, True])
def test_volumes_on_few_plots_cost_the_other_figures_nothing(site, result, tmp_path, is_one_fold):
    plots, trees = result.plots, site.field.trees
    few = plots["plot_id"][plots["cv_fold"] == 0] if is_one_fold else plots["plot_id"][:8]
    trees = trees.assign(volume_m3=trees["volume_m3"].where(trees["plot_id"].isin(few)))
    again, redone = rerun(site, result, tmp_path, trees=trees)
    assert ((tmp_path / "volume.tif").exists(), redone) == (not is_one_fold, 0)
    for table in ("stand_species", "stand_diameters"):
        pd.testing.assert_frame_equal(again.tables[table], result.tables[table])


def test_covariates_reach_the_plots_and_the_map(site):
    """Only the covariate explains this target, so the map must follow it."""
    west, south, _, north = site.forest.bounds
    soil = Raster(
        np.array([[[1.0], [2.0]]]), Grid(west, north, 300, 100, 2, 1), site.forest.frame.crs, ["soil"]
    )
    plots = site.field.plots.assign(
        stems_ha=np.where(site.field.plots["y"] > south + 100, 500, 1500), acquisition=["2019", "2021"] * 15
    )
    result = silvarum.inventory(
        site.points / "forest.laz", plots=plots, stands=site.files["stands"], covariate=soil,
        categorical=["soil"], stand_type="kind", terrain=True, coordinates=True, units="imperial", budget=3,
    )  # fmt: skip
    assert set(result.plots["soil"]) == {"1", "2"}
    assert set(result.plots["kind"]) == {"a", "b"}
    stems = result.raster("stem_density").values[0]
    assert np.nanmean(stems[-5:]) - np.nanmean(stems[:5]) > 600
    assert not result.summary["uses_intensity"]
    assert "basal_area" not in result.paths
    assert "Acquisition: 2021" in result.paths["report"].read_text(encoding="utf-8")
    np.testing.assert_allclose(result.stands["stems_ac"] * 2.47105, result.stands["stems_ha"], rtol=1e-5)
    bands, trees = result.raster("stem_density"), gpd.read_file(result.paths["trees"])
    np.testing.assert_allclose(bands["stems_ac"] * 2.47105, stems, rtol=1e-5)
    np.testing.assert_allclose(bands["stems_ac_upper"] * 2.47105, bands["upper"], rtol=1e-5)
    np.testing.assert_allclose(trees["height_ft"] * 0.3048, trees["height_m"])
    np.testing.assert_allclose(trees["crown_area_ft2"] / 10.7639, trees["crown_area_m2"], rtol=1e-5)


def test_plots_keeps_every_row_and_measures_as_the_inventory_does(site, result, cli, tmp_path):
    far = pd.DataFrame(
        {"plot_id": ["007", "edge"], "x": [0, site.forest.bounds[0]], "y": 6_700_100, "radius_m": 9}
    )
    pd.concat([far, site.field.plots]).to_csv(tmp_path / "in.csv", index=False)
    run = cli(
        "plots",
        site.points,
        "--plots",
        tmp_path / "in.csv",
        "--trees",
        site.files["trees"],
        "-o",
        tmp_path / "p.csv",
    )
    assert run.status == 0, run.err
    plots = pd.read_csv(tmp_path / "p.csv", dtype={"plot_id": str})
    assert plots[["plot_id", "status"]][:2].to_numpy().tolist() == [
        ["007", "no points"],
        ["edge", "not covered"],
    ]
    assert f"{len(plots) - 2} of {len(plots)} plots can be used" in run.out
    assert "no points (1)" in run.out and "not covered (1)" in run.out
    assert f"Basal area: {plots[NAME][2:].min():.1f} to {plots[NAME][2:].max():.1f} m²/ha" in run.out
    np.testing.assert_allclose(plots[[NAME, "zq95"]][2:], result.plots[[NAME, "zq95"]])
    plot, cloud = plots.iloc[2], site.cloud
    inside = np.hypot(cloud.x - plot["x"], cloud.y - plot["y"]) <= 9
    assert plot["zmax"] == pytest.approx(cloud["height"][inside].max(), abs=0.5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "p.csv"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plots: {"plots": plots.assign(x=plots["x"] + 5000)}, "No plot .* lies in the survey"),
        (lambda plots: {"plots": plots.assign(date="someday")}, "is not a date"),
        (lambda plots: {"plots": plots.assign(position_error_m=9)}, "only 0 of the 30"),
        (lambda plots: {"plots": plots.assign(cluster="north")}, "all in one cluster"),
        (lambda plots: {"plots": plots.assign(radius_m=50)}, "one unbroken chain"),
        (lambda plots: {"column": {"cluster": "nowhere"}}, "no table has a column 'nowhere'"),
        (lambda plots: {"stand_attributes": ["age"]}, "has no column 'age'"),
        (lambda plots: {"estimator": "greg"}, "probability sample"),
        (lambda plots: {"plots": None}, "need the field plots"),
    ],
)
def test_bad_input_stops_before_the_pass_over_the_points(site, tmp_path, monkeypatch, change, message):
    monkeypatch.delattr("silvarum.engine.run.Run.complete")
    with pytest.raises(InputError, match=message):
        silvarum.inventory(site.points, **site.files | change(site.field.plots), output=tmp_path / "out")
    assert not list(tmp_path.glob("out/[!.]*"))


def test_the_inputs_own_folder_is_refused_as_the_output(site):
    with pytest.raises(InputError, match="would overwrite an input"):
        silvarum.inventory(site.points, **site.files, output=site.points.parent)


def test_the_demo_writes_its_inputs_and_their_truth(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("silvarum.workflows.demo._SIZE_M", (250, 200))
    monkeypatch.setattr("silvarum.workflows.demo._PLOTS", 20)
    run = cli("demo", "-o", tmp_path)
    assert run.status == 0, run.err
    both = pd.read_csv(tmp_path / "stands.csv").merge(
        pd.read_csv(tmp_path / "input" / "truth.csv"), on="stand_id"
    )
    assert len(both) == 20
    assert both["volume_m3_ha_x"].corr(both["volume_m3_ha_y"]) > 0.7
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(word in report for word in ("Laasasenaho", "Carbon", "Main species", "stem maps"))
    assert all((tmp_path / name).is_file() for name in ("inventory.xlsx", "FVS_Data.db", "stand_trees.csv"))
    # The truth that intervals are held against is by the same equations, and not the simulator's own.
    stems_own = both["simulated_volume_m3_ha"].sum()
    assert 0.005 < abs(both["volume_m3_ha_y"].sum() / stems_own - 1) < 0.3


def test_the_demo_does_not_replace_real_work(tmp_path):
    (tmp_path / "plots.csv").write_text("mine")
    with pytest.raises(InputError, match=r"plots\.csv.*overwrite=True"):
        silvarum.demo(output=tmp_path)


@pytest.mark.parametrize(("seconds", "date"), [(3e8, "2021-03-17"), (3e5, "NaT"), (1.7e9, "NaT")])
def test_the_flight_date_comes_from_believable_gps_time(tmp_path, seconds, date):
    points = laspy.create(point_format=6)
    points.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    points.x, points.y, points.z, points.gps_time = [0.0], [0.0], [0.0], [seconds]
    points.write(tmp_path / "one.laz")
    assert str(Acquisition.of(LasFile.open(str(tmp_path / "one.laz"))).date) == date


def test_a_mask_beside_the_forest_takes_nothing_from_it(site):
    def strip(west, east):
        shape = shapely.box(500_000 + west, 6_700_000, 500_000 + east, 6_700_200)
        return gpd.GeoDataFrame(geometry=[shape], crs=site.forest.stands.crs)

    result = silvarum.inventory(
        site.points / "forest.laz", forest=strip(0, 110), mask=strip(105, 120), crowns="none"
    )
    assert result.summary["overall"]["forest_area_ha"] == pytest.approx(105 * 200 / 10_000, rel=0.002)
    with pytest.raises(InputError, match="No scanned forest is left"):
        silvarum.inventory(site.points / "forest.laz", forest=strip(0, 50), mask=strip(0, 60), crowns="none")
