"""Repeating a command redoes only what is unfinished or changed, and ends as an undisturbed run does."""

import errno
import shutil
import sqlite3
import sys
import zipfile
from contextlib import chdir, closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio.shutil

import silvarum
from silvarum.engine import job
from silvarum.engine.fingerprint import fingerprint
from silvarum.engine.record import open_record
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, open_raster, write_raster
from silvarum.points.write import write_cloud

OPTIONS = {"products": "dtm,chm,tops", "resolution": 5, "canopy": "highest"}


@pytest.fixture(scope="module")
def strip(landscape):
    """Ten blocks in a row, with ragged edges well inside them."""
    return landscape(2480, 40, density=0.3, west=500_010, south=6_700_100)


@pytest.fixture
def tiles(strip, save, tmp_path):
    return save(strip, tmp_path / "tiles", tile=250)


@pytest.fixture
def results_written(monkeypatch):
    """Lists the result files that tasks write; set `fail_after` to have the disk fill up."""
    log, write = SimpleNamespace(paths=[], fail_after=None), job.write_arrays

    def logged(arrays, path):
        if log.fail_after is not None and len(log.paths) >= log.fail_after:
            raise OSError(errno.ENOSPC, "No space left on device")
        log.paths.append(path)
        write(arrays, path)

    monkeypatch.setattr(job, "write_arrays", logged)
    return log


def test_a_full_disk_leaves_no_output_and_the_rerun_does_only_the_rest(
    tiles, tmp_path, cli, results_written, assert_same
):
    undisturbed = silvarum.measure(tiles, **OPTIONS)
    total = len(results_written.paths)
    results_written.paths, results_written.fail_after = [], 20
    options = [word for name, value in OPTIONS.items() for word in (f"--{name}", value)]
    stopped = cli("measure", tiles, "-o", tmp_path / "out", "--workers", 1, *options)
    assert stopped.status == 2 and "Free some space" in stopped.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".silvarum"]

    results_written.fail_after = None
    resumed = silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    assert len(results_written.paths) <= total + 3  # one block was half done
    assert_same(undisturbed, resumed)
    assert resumed.summary["points"] == undisturbed.summary["points"]
    assert not (tmp_path / "out/.silvarum/scratch").exists()


@pytest.mark.parametrize("change", ["replace", "remove", "add"])
def test_a_changed_tile_redoes_itself_and_its_neighbours(strip, tiles, tmp_path, assert_same, change):
    last = strip.take(strip.x >= 502_250)
    silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    if change == "remove":
        (tiles / "tile_9_0.laz").unlink()
    elif change == "add":
        write_cloud(last.having(y=last.y + 60), tiles / "new.laz")
    else:
        write_cloud(last.having(z=last.z + 3), tiles / "tile_9_0.laz")
    again = silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    assert 0.5 <= again.summary["blocks"]["reused"] / again.summary["blocks"]["all"] < 1
    assert_same(silvarum.measure(tiles, **OPTIONS), again)


def test_a_changed_setting_redoes_only_its_product(tiles, tmp_path, results_written, assert_same):
    silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    results_written.paths = []
    wider = silvarum.measure(tiles, output=tmp_path / "out", window=9, **OPTIONS)
    assert len({path.parents[1] for path in results_written.paths}) == 1
    assert_same(silvarum.measure(tiles, window=9, **OPTIONS), wider)


def test_deleted_and_damaged_results_are_made_again(tiles, tmp_path, assert_same):
    silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    first, *_, last = sorted((tmp_path / "out/.silvarum/results").glob("*/*/*"))
    first.unlink()
    last.write_bytes(last.read_bytes()[:-8])
    assert_same(
        silvarum.measure(tiles, **OPTIONS), silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    )


def test_a_users_metric_is_never_reused(tiles, tmp_path):
    for factor in (1, 2):

        def scaled(points, factor=factor):
            return factor * len(points)

        metrics = silvarum.measure(
            tiles / "tile_0_0.laz", output=tmp_path / "out", products="metrics", metrics=["n", scaled]
        ).metrics
        assert metrics["scaled"][0, 0] == factor * metrics["n"][0, 0]


def test_outputs_of_other_points_go_but_those_of_the_same_points_stay(tiles, tmp_path):
    def names(points, products):
        silvarum.measure(points, output=tmp_path / "out", products=products)
        return sorted(path.name for path in (tmp_path / "out").glob("[!.]*"))

    names(tiles / "tile_0_0.laz", "dtm")
    (tmp_path / "out/notes.txt").write_text("mine")
    assert names(tiles / "tile_0_0.laz", "chm") == ["chm.qml", "chm.tif", "dtm.qml", "dtm.tif", "notes.txt"]
    assert names(tiles / "tile_1_0.laz", "density") == ["density.qml", "density.tif", "notes.txt"]


def test_copies_from_earlier_batches_stay(tiles, tmp_path):
    for name in ("tile_0_0.laz", "tile_1_0.laz"):
        silvarum.ground(tiles / name, output=tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["tile_0_0.laz", "tile_1_0.laz"]


def test_two_runs_into_one_folder_are_refused(tiles, tmp_path, cli):
    with open_record(tmp_path / "out"):
        second = cli("measure", tiles, "-o", tmp_path / "out")
    assert second.status == 2 and "Another run is writing" in second.err


def test_a_record_from_a_newer_release_is_refused_and_kept(tiles, tmp_path):
    silvarum.measure(tiles / "tile_0_0.laz", output=tmp_path / "out", products="density")
    with closing(sqlite3.connect(tmp_path / "out/.silvarum/run.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(silvarum.InputError, match="format 2, from a newer"):
        silvarum.measure(tiles, output=tmp_path / "out")
    assert (tmp_path / "out/.silvarum/run.sqlite").exists()


def test_too_little_scratch_space_is_refused_before_the_work(tiles, tmp_path, monkeypatch, results_written):
    monkeypatch.setattr("silvarum.engine.run.STORED_BYTES_PER_POINT", 10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(silvarum.InputError, match="GB of scratch space"):
        silvarum.measure(tiles, output=tmp_path / "out", memory="1GB")
    assert not results_written.paths


def test_outputs_of_another_command_and_edited_ones_stay(tiles, tmp_path):
    out = tmp_path / "out"
    silvarum.measure(tiles / "tile_0_0.laz", output=out, products="dtm,tops")
    silvarum.ground(tiles / "tile_1_0.laz", output=out)
    assert (out / "dtm.tif").exists()
    with closing(sqlite3.connect(out / "tops.gpkg")) as layer:
        layer.execute("ALTER TABLE tops ADD COLUMN checked_in_the_field")
    silvarum.measure(tiles / "tile_1_0.laz", output=out, products="density")
    assert (out / "tops.gpkg").exists() and not (out / "dtm.tif").exists()


def test_a_dry_run_of_other_tiles_costs_no_stored_result(tiles, tmp_path):
    silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    silvarum.measure(tiles / "tile_0_0.laz", output=tmp_path / "out", dry_run=True, **OPTIONS)
    blocks = silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS).summary["blocks"]
    assert blocks["reused"] == blocks["all"]


def test_results_with_and_without_heights_are_not_confused(landscape, save, tmp_path, assert_same):
    cloud = landscape(200, 20, density=1)
    tiles = save(cloud.take((cloud["classification"] != 2) | (cloud.x < 500_060)), tmp_path / "tiles")
    silvarum.measure(tiles, output=tmp_path / "out", products="density")
    again = silvarum.measure(tiles, output=tmp_path / "out", products="chm,density")
    assert_same(silvarum.measure(tiles, products="chm,density"), again)


@pytest.fixture
def level_terrain(tmp_path):
    """Write a terrain raster at some elevation, under the name `tile.tif`."""

    def write(elevation):
        grid = Grid(499_990, 6_700_050, 5, 5, 12, 12)
        raster = Raster(np.full((1, 12, 12), elevation), grid, pyproj.CRS(32633), ["dtm"], ["m"])
        write_raster(raster, tmp_path / "tile.tif")
        return tmp_path / "tile.tif"

    return write


@pytest.mark.parametrize("depth", [1, 2])
def test_a_new_tile_under_an_unchanged_vrt_is_noticed(landscape, save, level_terrain, tmp_path, depth):
    tiles, dtm = save(landscape(30), tmp_path / "tiles"), level_terrain(300.0)
    for level in range(depth):
        rasterio.shutil.copy(tmp_path / "tile.tif", index := tmp_path / f"{level}.vrt", driver="VRT")
        index.write_text(index.read_text().replace("tile.tif", dtm.name))
        dtm = index
    options = {"dtm": dtm, "dtm_offset": 0, "products": "metrics", "output": tmp_path / "out"}
    before = silvarum.measure(tiles, **options).raster("metrics")["zmax"]
    assert silvarum.measure(tiles, **options).summary["blocks"]["reused"]
    level_terrain(298.0)
    np.testing.assert_allclose(
        silvarum.measure(tiles, **options).raster("metrics")["zmax"], before + 2, atol=1e-3
    )


def test_a_table_is_told_by_its_labels_too():
    table = pd.DataFrame({"density": [400, 500]}, ["pine", "birch"])
    others = [table.set_axis(["birch", "pine"]), table.set_axis(["price"], axis=1), table + 1]
    assert fingerprint(table) == fingerprint(table.copy())
    assert fingerprint(table) not in map(fingerprint, others)


@pytest.mark.skipif(sys.platform == "win32", reason="a Windows path turns the slashes of GDAL's names")
def test_a_raster_inside_a_zip_is_read_and_never_taken_as_unchanged(level_terrain, tmp_path):
    with zipfile.ZipFile(tmp_path / "tiles.zip", "w") as archive:
        archive.write(level_terrain(300.0), "tile.tif")
    with chdir(tmp_path):
        raster = open_raster("/vsizip/tiles.zip/tile.tif")
        assert fingerprint(raster) != fingerprint(raster)
