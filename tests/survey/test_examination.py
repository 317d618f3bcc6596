"""Deliveries whose labels, units or dates mislead; and ordinary ones, which must pass."""

import re
from dataclasses import replace

import geopandas as gpd
import laspy
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import CRS

import silvarum
from silvarum.area.ceilings import require_natural_stocking
from silvarum.errors import InputError
from silvarum.geo.crs import Frame
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster
from silvarum.pipeline.survey.examination import Examination
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.points.cloud import Cloud
from silvarum.points.survey import Survey
from silvarum.simulate import Forest, Scanner, StandType, measure_plots, write_scan, write_tiles

WEST, SOUTH, FOOT = 500_000, 6_700_000, 0.3048
FEET = Frame(CRS(2992), FOOT, FOOT)


def examine(path, **options):
    paths = sorted(map(str, path.iterdir())) if path.is_dir() else [str(path)]
    options = SurveyOptions(**options)
    return Examination.of(Survey.open(paths, crs=options.crs, z_unit=options.z_unit), options)


def heights(points, **options):
    return silvarum.measure(points, products="tops", window=5, **options).tops["height_m"]


def altered(source, path, keep=slice(None), **fields):
    las = laspy.read(source)
    for name, change in fields.items():
        las[name] = change(las)
    las.points = las.points[keep(las) if callable(keep) else keep]
    las.write(path)
    return path


def dated(source, path, year):
    las = laspy.read(source)
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    start = (np.datetime64(f"{year}-07-01") - np.datetime64("1980-01-06")) / np.timedelta64(1, "s") - 1e9
    las.gps_time = np.asarray(las.gps_time) + start
    las.write(path)
    return path


@pytest.fixture(scope="module")
def forest():
    return Forest.grow(150, 100, types=[StandType(height_m=26, stems_ha=700)], seed=3)


@pytest.fixture(scope="module")
def scan(forest):
    return Scanner(density=3).scan(forest)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ground_swapped/in.laz", "ground class in the canopy.*--reclassify"),
        ("ground_unseen/surface.laz", "no ground.*top of a canopy.*--dtm"),
        ("ground_unseen/vegetation.laz", "no ground.*--dtm"),
        ("ground_unseen/heights_above_3m.laz", "no ground.*--normalised"),
        ("z_in_feet/real.laz", "z in feet.*--z-unit"),
        ("z_in_feet/tall.laz", "z in feet.*--z-unit"),
    ],
)
def test_a_run_stops_on_what_check_finds(faults, cli, tmp_path, name, message):

    run, checked = cli("measure", faults / name, "-o", tmp_path / "out"), cli("check", faults / name)
    assert run.status == checked.status == 2
    assert re.search(message, " ".join(run.err.split()))
    assert re.search(message, " ".join(checked.out.split()))


@pytest.mark.parametrize(
    ("name", "option", "tallest"),
    [
        ("ground_swapped/in.laz", {"reclassify": True}, 29),
        ("ground_unseen/heights_above_3m.laz", {"normalised": True}, 30),
        ("z_in_feet/real.laz", {"z_unit": "ft"}, 29),
    ],
)
def test_the_option_that_is_named_mends_it(faults, name, option, tallest):
    assert heights(faults / name, **option).max() == pytest.approx(tallest, abs=1.5)
    assert silvarum.check(faults / name, **option).exit_status == 0


def test_the_ground_may_be_in_another_file(faults, assert_same):
    folder = faults / "ground_in_another_file"
    assert_same(*(silvarum.measure(folder / name, products="dtm,tops") for name in ("tiles", "whole.laz")))


def test_ground_that_is_labelled_in_part_is_found_in_the_rest(faults):
    tops = heights(faults / "ground_in_part/in.laz")
    assert len(tops) == 441
    assert tops.max() == pytest.approx(heights(faults / "ground_in_another_file/whole.laz").max(), abs=0.05)


@pytest.mark.parametrize("unlabelled", [0, 1])
def test_gaps_in_the_ground_class_do_not_depend_on_tiles_or_chunks(
    tmp_path, forest, scan, save, assert_same, unlabelled
):
    cloud = scan.having(classification=np.where(scan.x < WEST + 55, scan["classification"], unlabelled))
    whole = silvarum.measure(save(cloud, tmp_path / "one"), products="dtm")
    tiled = silvarum.measure(save(cloud, tmp_path / "many", tile=70), products="dtm", chunk_size=70)
    assert_same(whole, tiled)
    truth = forest.terrain.elevation(*np.meshgrid(*whole.dtm.grid.centres()))
    assert np.nanpercentile(np.abs(whole.dtm.values[0] - truth), 99) < 0.4


def test_a_small_plot_that_is_labelled_in_part_gets_the_rest_of_its_ground(data, tmp_path):
    def in_part(las):
        return np.where(las.x > las.x.min() + 10, 1, las.classification)

    source = data / "trees/alps/Verc-01-1.laz"
    paths = source, altered(source, tmp_path / "a.las", classification=in_part)
    right, found = (silvarum.measure(path, products="dtm", crs="local").dtm.values for path in paths)
    assert np.nanpercentile(np.abs(found - right), 95) < 0.5


@pytest.mark.parametrize(("flight", "tops"), [("newest", 98), ("2018", 98), ("2007", 204)])
def test_a_place_flown_twice_has_one_flight(faults, flight, tops):
    result = silvarum.measure(faults / "two_flights/tiles", products="tops", flight=flight)
    assert len(result.tops) == tops
    assert "2007, 2018" in " ".join(result.summary["notes"])


@pytest.fixture
def felled(tmp_path, forest, scan):
    """Undated files: the whole forest, and its west two thirds after the west third was felled."""
    left = replace(forest, trees=forest.trees[forest.trees["x"] > WEST + 50])
    later = Scanner(density=2).scan(left, (WEST, SOUTH, WEST + 100, SOUTH + 100), seed=1)
    (tmp_path / "dated").mkdir()
    return write_scan(tmp_path / "old.laz", scan), write_scan(tmp_path / "new.laz", later)


def test_an_older_flight_stays_where_no_newer_one_covers_it(tmp_path, felled, assert_same):
    old, new = (
        dated(path, tmp_path / "dated" / path.name, year)
        for path, year in zip(felled, (2010, 2020), strict=True)
    )
    result = silvarum.measure([old, new], products="tops,density")
    tops, before = result.tops, silvarum.measure(old, products="tops").tops
    assert not (tops["x"] < WEST + 45).any()
    assert (tops["x"] > WEST + 105).sum() == (before["x"] > WEST + 105).sum() > 50
    merged = laspy.read(old)
    with laspy.open(tmp_path / "merged.laz", "w", header=merged.header) as writer:
        for path in (old, new):
            writer.write_points(laspy.read(path).points)
    again = silvarum.measure(tmp_path / "merged.laz", products="tops,density", chunk_size=40)
    np.testing.assert_array_equal(again.density.values, result.density.values)
    with pytest.raises(InputError, match="flown in 2010, 2020"):
        silvarum.measure([old, new], flight=2015)


def test_lines_of_successive_summers_are_one_flight(tmp_path, felled):
    for path, year in zip(felled, (2019, 2020), strict=True):
        dated(path, tmp_path / "dated" / path.name, year)
    assert examine(tmp_path / "dated").flights is None


def test_a_point_that_two_flights_share_is_the_newer_ones(tmp_path, felled):
    old, new = (dated(felled[0], tmp_path / f"dated/{year}.laz", year) for year in (2010, 2020))
    assert len(heights([old, new])) == len(heights(new))


def test_undated_files_must_show_one_forest(tmp_path, forest, felled):
    with pytest.raises(InputError, match=r"different canopies.*flight"):
        silvarum.measure(felled)
    assert len(heights(felled, flight="all"))
    other_line = write_scan(tmp_path / "line.laz", Scanner(density=1, angle_deg=20).scan(forest, seed=5))
    assert len(heights([felled[0], other_line]))


def test_a_forest_in_feet_needs_its_crs(tmp_path, scan):
    in_feet = Cloud({**scan.fields, **{axis: scan[axis] / FOOT for axis in "xyz"}}, Frame())
    path = write_scan(tmp_path / "feet.laz", in_feet)
    for layout in ("survey", "plots"):
        with pytest.raises(InputError, match=r"seems to be in feet.*crs"):
            silvarum.trees_segment(path, layout=layout)
    assert examine(write_scan(tmp_path / "metres.laz", Cloud(scan.fields, Frame()))).too_sparse is None


@pytest.mark.parametrize(("height", "stems"), [(2, 4000), (30, 1400), (100, 250)])
@pytest.mark.parametrize(("relief", "density"), [(0, 0.7), (40, 0.7), (0, 8), (40, 8)])
def test_simulated_forests_pass_with_or_without_classes(tmp_path, height, stems, relief, density):
    forest = Forest.grow(60, types=[StandType(height_m=height, stems_ha=stems)], relief_m=relief)
    path = write_scan(tmp_path / "a.las", Scanner(density=density).scan(forest))
    assert examine(path).too_sparse is None
    assert examine(path, reclassify=True).too_sparse is None


@pytest.mark.parametrize("name", ["points/forest/Megaplot.laz", "trees/alps/Verc-01-1.laz"])
def test_real_scans_pass_until_they_are_spoilt(data, tmp_path, name):
    def spoilt(**changes):
        return examine(altered(data / name, tmp_path / "a.las", **changes), crs="local")

    assert spoilt().has_ground
    with pytest.raises(InputError, match="ground class in the canopy"):
        spoilt(classification=lambda las: np.where(las.classification == 2, 1, 2))
    with pytest.raises(InputError, match="z in feet"):
        spoilt(z=lambda las: las.z / FOOT)
    copy = silvarum.measure(data / name, output=tmp_path / "out", products="normalised", crs="local")
    with pytest.raises(InputError, match="no ground"):
        examine(altered(*copy.paths["normalised"].iterdir(), tmp_path / "a.las", lambda las: las.z > 2))


def test_a_file_sorted_by_class_is_judged_on_all_of_a_place(tmp_path, forest):
    cloud = Scanner(density=26).scan(forest)
    ground = np.flatnonzero(cloud["classification"] == 2)[::8]
    others = np.flatnonzero(cloud["classification"] != 2)
    order = np.concatenate([others[:100_000], ground, others[100_000:]])
    assert len(ground) < 50_000 < len(order) - 200_000
    examined = examine(write_scan(tmp_path / "a.las", cloud.take(order[:250_000])))
    assert not examined.has_ground  # so the sample missed it, and yet nothing stops the run


def in_state_plane_feet(source, path, z_unit):
    """With z in `z_unit`, though the CRS is in feet."""
    cloud = silvarum.read(source)
    moved = {"x": cloud.x - cloud.x.min() + 3e5, "y": cloud.y - cloud.y.min() + 3e5}
    Cloud({**cloud.fields, **moved, "z": cloud.z * FOOT / z_unit}, FEET).write(path)
    return path


@pytest.mark.parametrize("name", ["points/forest/Megaplot.laz", "points/formats/append-bug.laz"])
def test_z_in_metres_under_a_crs_in_feet_stops(data, tmp_path, name):
    examine(in_state_plane_feet(data / name, tmp_path / "feet.las", FOOT))
    path = in_state_plane_feet(data / name, tmp_path / "metres.las", 1)
    with pytest.raises(InputError, match=r"seems to have z in metres.*--z-unit m"):
        examine(path)
    examine(path, z_unit="m")


def test_a_low_cloud_is_no_canopy_in_feet(tmp_path, scan):
    under = np.hypot(scan.x - WEST - 70, scan.y - SOUTH - 50) < 30
    cloud = scan.take(np.flatnonzero(under & (scan["classification"] != 2))[::2])
    cloud = cloud.having(z=np.random.default_rng(0).normal(scan.z.min() + 300, 8, len(cloud)))
    both = Cloud.join([scan, cloud])
    examine(write_scan(tmp_path / "a.las", both.having(number_of_returns=np.ones(len(both), np.uint8))))


def test_a_sparse_scan_gives_no_tree_figures_and_keeps_its_plots(tmp_path):
    forest = Forest.grow(260, 200, stands=4, seed=2)
    field = measure_plots(forest, 16, seed=2)
    write_tiles(tmp_path / "points", forest, Scanner(density=0.2))
    result = silvarum.inventory(
        tmp_path / "points", plots=field.plots, trees=field.trees, output=tmp_path / "out"
    )
    assert (result.plots["status"] == "ok").all()
    assert result.stands["detected_trees_ha"].isna().all()
    assert not list((tmp_path / "out").glob("t*s.gpkg"))
    assert "single trees need 0.5" in result.text
    assert "Mean canopy height" in result.text
    assert "moved" not in result.plots
    assert "tops" not in silvarum.measure(tmp_path / "points").paths
    with pytest.raises(InputError, match="single trees need"):
        silvarum.trees_segment(tmp_path / "points")


def test_a_scan_so_sparse_that_no_place_has_a_dozen_points_shows_no_trees_either(tmp_path, scan):
    few = scan.take(np.random.default_rng(0).choice(len(scan), 600, replace=False))
    scattered = few.having(x=WEST + 50 * (few.x - WEST), y=SOUTH + 50 * (few.y - SOUTH))
    assert examine(write_scan(tmp_path / "a.las", scattered)).too_sparse


def test_a_header_with_bounds_too_small_hides_nothing_from_area(tmp_path, landscape, save):
    folder = save(landscape(3000, 30, density=1), tmp_path / "tiles", tile=1500, suffix="las")
    area = gpd.GeoDataFrame(geometry=[shapely.box(WEST + 1400, SOUTH, WEST + 1600, SOUTH + 30)], crs=32633)
    right = heights(folder, area=area)
    las = laspy.read(folder / "tile_0_0.las")
    las.points = las.points[np.argsort(las.x)]
    las.write(folder / "tile_0_0.las")
    with (folder / "tile_0_0.las").open("r+b") as file:
        file.seek(179)  # the greatest x
        file.write(np.float64(WEST + 100).tobytes())
    assert heights(folder, area=area).equals(right)


def test_heights_that_no_forest_has_stop_the_run_and_strays_are_left_out(tmp_path, scan):
    with pytest.raises(InputError, match=r"no tree is so tall.*normalised"):
        silvarum.measure(write_scan(tmp_path / "a.laz", scan), normalised=True)
    assert silvarum.check(tmp_path / "a.laz", normalised=True).exit_status == 2
    flock = np.hypot(scan.x - WEST - 50, scan.y - SOUTH - 50) < 4
    lifted = scan.having(z=scan.z + 400 * (flock & (scan["classification"] != 2)))
    assert heights(write_scan(tmp_path / "b.laz", lifted)).max() < 40


@pytest.mark.parametrize(("column", "redwoods"), [("basal_area_m2_ha", 380), ("volume_m3_ha", 11_000)])
def test_redwoods_pass_but_twice_as_much_does_not(column, redwoods):
    require_natural_stocking(column, redwoods, "a stand", area_m2=1e4)
    require_natural_stocking(column, 3 * redwoods, "a cell", area_m2=400)
    with pytest.raises(InputError, match="no forest has"):
        require_natural_stocking(column, 2 * redwoods, "a stand", area_m2=1e4)


def test_a_map_that_no_forest_has_is_not_written(tmp_path):
    heights = np.linspace(5, 30, 40)
    metrics = Raster(heights.reshape(1, 5, 8), Grid(WEST, SOUTH, 20, 20, 5, 8), CRS(32633), ["zmean"], ["m"])
    plots = pd.DataFrame({"zmean": heights, "volume_m3_ha": 2000 * heights + 100 * np.sin(heights)})
    silvarum.model_fit(plots, target="volume_m3_ha", predictors="zmean", output=tmp_path / "a.model")
    with pytest.raises(InputError, match="no forest has"):
        silvarum.model_predict(tmp_path / "a.model", metrics, output=tmp_path / "a.tif")
    assert not (tmp_path / "a.tif").exists()
