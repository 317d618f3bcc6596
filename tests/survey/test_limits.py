"""Fine cells in little memory, and a disk that fills up."""

import errno
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import silvarum
from silvarum.engine.store import write_arrays
from silvarum.geo import geopackage


@pytest.fixture
def fill_disk(monkeypatch):
    """Make writes, anywhere under a folder of that `name`, fail after `room` bytes."""

    def fill(name, room, usual=Path.open):
        class Full(io.FileIO):
            def write(self, data):
                if self.tell() + len(data) > room:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return super().write(data)

        def opened(path, mode="r", *arguments, **options):
            if "w" in mode and name in path.parent.parts:
                return Full(path, mode)
            return usual(path, mode, *arguments, **options)

        monkeypatch.setattr(Path, "open", opened)

    return fill


def test_fine_cells_are_made_in_chunks_that_fit_the_memory(landscape, assert_same):
    cloud = landscape(30, density=1, west=500_110, south=6_700_110)
    options = {"products": "chm,metrics", "resolution": 0.125, "cell": 1, "canopy": "highest"}
    roomy = silvarum.measure(cloud, memory="3GB", workers=1, **options)
    tracemalloc.start()
    tight = silvarum.measure(cloud, memory="500MB", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert_same(roomy, tight)


def test_a_full_disk_is_explained_while_a_copy_is_compressed(landscape, save, tmp_path, cli, fill_disk):
    tiles = save(landscape(30), tmp_path / "tiles")
    fill_disk("partial", room=3000)
    stopped = cli("ground", tiles, "-o", tmp_path / "out")
    assert stopped.status == 2 and "is the disk full?" in stopped.err
    assert not list((tmp_path / "out").glob("*.laz"))


def test_a_result_that_does_not_fit_leaves_nothing(tmp_path, fill_disk):
    fill_disk(tmp_path.name, room=100)
    with pytest.raises(OSError, match="No space"):
        write_arrays({"x": np.zeros(500)}, tmp_path / "result")
    assert not list(tmp_path.iterdir())


def test_a_layer_that_lost_its_index_is_not_published(landscape, tmp_path, monkeypatch):
    write = geopackage.pyogrio.raw.write
    monkeypatch.setattr(
        geopackage.pyogrio.raw, "write", lambda *given, **named: write(*given, **named, SPATIAL_INDEX="NO")
    )
    with pytest.raises(OSError, match="index of tops"):
        silvarum.measure(landscape(30), output=tmp_path, products="tops")
    assert not (tmp_path / "tops.gpkg").exists()


def test_a_raster_that_a_far_clump_makes_vast_is_not_loaded_whole(landscape, monkeypatch):
    cloud = landscape(20)
    stray = cloud.take(np.flatnonzero(cloud["classification"] == 2)[:50])  # too many to be strays
    result = silvarum.measure([cloud, stray.having(x=stray.x + 20_000, y=stray.y + 20_000)], products="dtm")
    assert result.paths["dtm"].stat().st_size < 200_000
    monkeypatch.setattr("silvarum.engine.resources._machine_memory", lambda: 10**9)
    with pytest.raises(silvarum.InputError, match="too many to load"):
        result.raster("dtm")
