"""Clusters, large outputs, scattered surveys and dry runs."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import silvarum
from silvarum.engine import features, mosaic
from silvarum.engine.resources import Resources
from silvarum.engine.store import Store
from silvarum.geo.crs import parse_crs
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, write_raster
from silvarum.points.write import write_cloud
from silvarum.simulate import Forest, Scanner, measure_plots, write_scan


@pytest.fixture(scope="module")
def tiles(landscape, save, tmp_path_factory):
    return save(landscape(540, 60, density=1), tmp_path_factory.mktemp("tiles"), tile=200)


@pytest.fixture(scope="module")
def local(tiles):
    return silvarum.measure(tiles)


def test_a_cluster_gives_the_same_outputs(cluster, tiles, local, tmp_path, assert_same):
    assert_same(local, silvarum.measure(tiles, output=tmp_path, scheduler=cluster.scheduler_address))


def test_a_survey_is_checked_on_a_cluster(cluster, tiles):
    assert silvarum.check(tiles, scheduler=cluster.scheduler_address).summary == silvarum.check(tiles).summary


def test_a_killed_worker_costs_only_its_task(cluster, tiles, tmp_path):
    marker, client_pid = tmp_path / "killed", os.getpid()

    def count_but_die_once(points):
        if os.getpid() != client_pid and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return len(points)

    with cluster.get_client() as client:
        options = {"products": "metrics", "metrics": ["n", count_but_die_once], "scheduler": client}
        metrics = silvarum.measure(tiles, output=tmp_path / "out", **options).metrics
    assert marker.exists()
    np.testing.assert_array_equal(*metrics.values)
    assert np.nansum(metrics["n"]) == 540 * 60


def test_blocks_are_mapped_in_order_on_a_cluster(cluster):
    resources = Resources.given(scheduler=cluster.scheduler_address)
    assert list(resources.map(np.square, range(9), label="Squares")) == [n * n for n in range(9)]


def test_a_model_is_mapped_and_summed_by_stand_on_a_cluster(cluster, tmp_path):
    random, grid = np.random.default_rng(0), Grid(0, 100, 20, 20, rows=5, columns=600)  # two blocks
    heights = Raster(random.uniform(2, 30, (1, *grid.shape)), grid, parse_crs(32633), ["zq95"])
    write_raster(heights, tmp_path / "metrics.tif")
    plots = pd.DataFrame({"zq95": np.arange(2.0, 32), "ba": np.arange(4.0, 64, 2)})
    fit = silvarum.model_fit(plots, target="ba", form="linear")
    options = {"scheduler": cluster.scheduler_address}
    mapped = silvarum.model_predict(fit, tmp_path / "metrics.tif", output=tmp_path / "ba.tif", **options).map
    np.testing.assert_allclose(mapped.read()["ba"], 2 * heights["zq95"], rtol=1e-5)
    mean = silvarum.stands(tmp_path / "ba.tif", **options).stands["ba"].item()
    assert mean == pytest.approx(2 * heights["zq95"].mean(), rel=1e-5)


def test_an_inventory_on_a_cluster_is_the_same_as_here(cluster, tmp_path):
    forest = Forest.grow(120, 100, stands=2, seed=1)
    field, points = measure_plots(forest, 12, seed=1), tmp_path / "forest.laz"
    write_scan(points, Scanner(density=1.5).scan(forest))
    inputs = {"plots": field.plots, "trees": field.trees, "stands": forest.stands, "budget": 1}
    here = silvarum.inventory(points, **inputs)
    there = silvarum.inventory(points, **inputs, output=tmp_path / "out", scheduler=cluster.scheduler_address)
    assert "predicted_dbh_cm" in there.trees
    for table in ("plots", "stands", "trees"):
        pd.testing.assert_frame_equal(getattr(there, table), getattr(here, table))


def test_a_workers_error_reaches_the_user(cluster, tiles, tmp_path, cli):
    damaged = tmp_path / "damaged.laz"
    content = bytearray((tiles / "tile_0_0.laz").read_bytes())
    content[-3000:-100] = bytes(2900)
    content[len(content) // 3 : len(content) // 2] = b"\xff" * (len(content) // 2 - len(content) // 3)
    damaged.write_bytes(content)
    result = cli("measure", damaged, "-o", tmp_path / "out", "--scheduler", cluster.scheduler_address)
    assert result.status == 2 and "damaged.laz is corrupt" in result.err


def test_large_outputs_become_tiles_and_parts_with_the_same_content(tiles, local, tmp_path, monkeypatch):
    silvarum.measure(tiles, output=tmp_path)
    with monkeypatch.context() as limits:
        limits.setattr(mosaic, "MOST_CELLS", 10_000)
        limits.setattr(mosaic, "PART", 256)
        limits.setattr(features, "MOST_FEATURES", len(local.tops) * 2 // 3)
        large = silvarum.measure(tiles, output=tmp_path)
    assert large.paths["chm"].name == "chm.vrt" and len(list((tmp_path / "chm").iterdir())) == 3
    assert (large.chm.grid, large.chm.names, large.chm.crs) == (
        local.chm.grid,
        local.chm.names,
        local.chm.crs,
    )
    np.testing.assert_array_equal(large.chm.values, local.chm.values)
    assert len(list((tmp_path / "tops").glob("*.gpkg"))) == 2 and large.tops.equals(local.tops)
    assert not (tmp_path / "chm.tif").exists() and not (tmp_path / "tops.gpkg").exists()

    silvarum.measure(tiles, output=tmp_path)
    assert not {"chm.vrt", "chm", "tops"} & {path.name for path in tmp_path.iterdir()}


def test_plots_scattered_over_20_km_make_small_files(landscape, tmp_path):
    for number, (east, north) in enumerate(np.random.default_rng(0).uniform(0, 20_000, (8, 2)).round()):
        write_cloud(landscape(30, west=5e5 + east, south=67e5 + north), tmp_path / f"{number}.laz")
    result = silvarum.measure(tmp_path, output=tmp_path / "out")
    assert np.nansum(result.metrics["n"]) == 8 * 1800
    assert sum(path.stat().st_size for path in (tmp_path / "out").rglob("*")) < 4e6


def test_a_dry_run_plans_and_writes_nothing(tiles, tmp_path, cli):
    plan = json.loads(
        cli("measure", tiles, "-o", tmp_path / "out", "--dry-run", "--chunk-size", 100, "--json").out
    )
    assert (plan["files"], plan["points"], plan["chunk_size_m"]) == (3, 540 * 60, 62.5)
    assert plan["memory_gb"] > 0 and plan["results_disk_gb"] > 0 and plan["estimated_seconds"] > 0
    assert not (tmp_path / "out").exists()


def test_the_store_spills_past_its_budget_and_frees_what_is_dropped(tmp_path):
    store = Store(tmp_path, budget=1000)
    arrays = {"count": np.array(7), "none": np.empty((2, 0), np.int64), "z": np.arange(200, dtype=np.int32)}
    for key in ("held", "spilled"):
        store.put(key, arrays)
        np.testing.assert_equal(store.get(key), arrays)
    assert list(tmp_path.iterdir()) == [Path(tmp_path, "spilled")]
    for key in ("held", "spilled"):
        store.drop(key)
    store.put("next", arrays)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("text", "size"), [("2GB", 2e9), ("1,5 gb", 1.5e9), ("800M", 8e8), ("1GiB", 2**30)])
def test_memory_sizes(text, size):
    assert Resources.given(memory=text).memory == size
