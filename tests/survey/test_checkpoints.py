"""A run that is stopped keeps its half-done blocks and finished copies, and ends as an undisturbed one."""

import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import silvarum
from silvarum.engine import copies, features
from silvarum.engine.schedule import checkpoint, front
from silvarum.pipeline.survey.tree_layers import TreeLayers
from silvarum.points.write import write_cloud

OPTIONS = {"products": "dtm,chm,tops", "resolution": 5, "canopy": "highest", "chunk_size": 125, "workers": 1}


@pytest.fixture(scope="module")
def strip(landscape):
    """Eight blocks in a row. The eastern end has no ground class."""
    cloud = landscape(1980, 20, density=0.6, west=500_010, south=6_700_100)
    return cloud.having(classification=np.where(cloud.x > 501_800, 1, cloud["classification"]))


@pytest.fixture(scope="module")
def tiles(strip, save, tmp_path_factory):
    return save(strip, tmp_path_factory.mktemp("tiles"), tile=600, suffix="las")


@pytest.fixture(scope="module")
def undisturbed(tiles):
    return silvarum.measure(tiles, **OPTIONS)


@pytest.fixture
def tasks(monkeypatch):
    """Counts the tasks that are `done`. There is a checkpoint `every` so many, and Ctrl-C at `stop_at`."""
    log = SimpleNamespace(done=0, stop_at=None, every=23)

    def offer(checkpointer):
        log.done += 1
        if log.done == log.stop_at:
            raise KeyboardInterrupt
        if log.done % log.every == 0:
            checkpointer._start()
            checkpointer._writer.join()

    monkeypatch.setattr(checkpoint.Checkpointer, "offer", offer)
    monkeypatch.setattr(front, "_LEAST_RANGE_POINTS", 1)
    monkeypatch.setattr("silvarum.engine.budget._MOST_RANGE_POINTS", 2000)
    return log


def stop(tasks, after, points, output, **options):
    tasks.done, tasks.stop_at = 0, after
    with pytest.raises(KeyboardInterrupt):
        silvarum.measure(points, output=output, **OPTIONS | options)
    tasks.done, tasks.stop_at = 0, None


def test_a_run_that_is_stopped_again_and_again_repeats_only_what_no_checkpoint_held(
    tiles, undisturbed, tasks, tmp_path, assert_same
):
    silvarum.measure(tiles, **OPTIONS)
    whole, kept, random = tasks.done, 0, np.random.default_rng(0)
    while whole - kept > 200:
        after = int(random.integers(24, 200) if kept else 24)
        stop(tasks, after, tiles, tmp_path)
        kept += (after - 1) // tasks.every * tasks.every
    resumed = silvarum.measure(tiles, output=tmp_path, **OPTIONS)
    assert 0 < tasks.done <= whole - kept < whole / 2
    assert_same(undisturbed, resumed)
    assert resumed.summary["points"] == undisturbed.summary["points"]
    assert not (tmp_path / ".silvarum/scratch").exists()


def test_blocks_that_were_finished_after_the_checkpoint_count_too(
    tiles, undisturbed, tasks, tmp_path, assert_same
):
    tasks.every = 400
    stop(tasks, 690, tiles, tmp_path)
    resumed = silvarum.measure(tiles, output=tmp_path, **OPTIONS)
    assert resumed.summary["blocks"]["reused"] > 1
    assert_same(undisturbed, resumed)


@pytest.mark.parametrize("damaged", ["scratch/*/points-*", "results/*/*/*"])
def test_a_damaged_checkpoint_is_thrown_away(tiles, undisturbed, tasks, tmp_path, assert_same, damaged):
    stop(tasks, 650, tiles, tmp_path)
    path = max((tmp_path / ".silvarum").glob(damaged), key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes()[:-40])
    assert_same(undisturbed, silvarum.measure(tiles, output=tmp_path, **OPTIONS))


def test_a_checkpoint_of_other_points_is_not_used(strip, tiles, tasks, tmp_path, assert_same):
    tiles = shutil.copytree(tiles, tmp_path / "tiles")
    stop(tasks, 60, tiles, tmp_path / "out")
    first = strip.take(strip.x < 500_600)
    write_cloud(first.having(z=first.z + 3), tiles / "tile_0_0.las", scale=0.01)
    assert_same(
        silvarum.measure(tiles, **OPTIONS), silvarum.measure(tiles, output=tmp_path / "out", **OPTIONS)
    )


def test_a_dry_run_counts_on_the_checkpoint_and_leaves_it(tiles, tasks, tmp_path):
    stop(tasks, 650, tiles, tmp_path)
    assert silvarum.measure(tiles, output=tmp_path, dry_run=True, **OPTIONS).points == 0
    assert list(tmp_path.glob(".silvarum/scratch/*/checkpoint.json"))


def test_finished_copies_are_not_written_again(tiles, tmp_path, monkeypatch):
    written, write = [], copies.write_copy

    def stop_at_the_third(file, *rest):
        written.append(file.name)
        write(file, *rest)
        if len(written) == 3:
            raise KeyboardInterrupt

    expected = silvarum.ground(tiles)
    monkeypatch.setattr(copies, "write_copy", stop_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        silvarum.ground(tiles, output=tmp_path, workers=1)
    assert [path.name for path in tmp_path.iterdir()] == [".silvarum"]
    (cut_short,) = tmp_path.glob(".silvarum/**/tile_1_0.las")
    cut_short.write_bytes(cut_short.read_bytes()[:-100])
    resumed = silvarum.ground(tiles, output=tmp_path, workers=1)
    assert [written.count(f"tile_{number}_0.las") for number in range(3)] == [1, 2, 2]
    assert [path.read_bytes() for path in resumed.paths] == [path.read_bytes() for path in expected.paths]
    assert not list(tmp_path.glob(".silvarum/**/*.las"))


def test_a_stopped_run_does_not_wait_for_the_rest_of_a_layer(tiles, tmp_path, monkeypatch):
    appended, has_begun, stops = [], threading.Event(), []
    write = features.Features.write

    def append(*batch):
        appended.append(batch)
        has_begun.set()
        stops[0].wait(30)

    def interrupt(_):
        assert has_begun.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(features, "_BATCH", 1)
    monkeypatch.setattr(features, "append_apart", append)
    monkeypatch.setattr(features.Features, "write", lambda *given: stops.append(given[-1]) or write(*given))
    monkeypatch.setattr(TreeLayers, "wait", interrupt)
    with pytest.raises(KeyboardInterrupt):
        silvarum.measure(tiles, output=tmp_path, **OPTIONS)
    assert len(appended) == 1
    assert [path.name for path in tmp_path.iterdir()] == [".silvarum"]
