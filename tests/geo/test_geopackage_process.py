"""Layers that another process writes."""

import sys

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from silvarum.geo import geopackage_process
from silvarum.geo.vectors import read_layer

POINTS = shapely.points([[500_000.5, 6_700_000], [500_010, 6_700_020.25]])
COLUMNS = {"tree_id": np.array([2**52 + 1, 7]), "species": np.array(["épicéa", "=1+1"], object)}


@pytest.fixture
def append(monkeypatch):
    monkeypatch.setattr(geopackage_process, "_FEW", 0)
    monkeypatch.delattr(pyogrio.raw, "write")  # so that this process cannot do it
    wkt = pyproj.CRS(3067).to_wkt()
    return lambda path: geopackage_process.append_apart(
        path, "trees", shapely.to_wkb(POINTS), "Point", COLUMNS, wkt
    )


def test_batches_are_added_whole(append, tmp_path):
    for _ in range(2):
        append(path := tmp_path / "forêt de Kärkölä.gpkg")
    layer = read_layer(path)
    assert layer.crs.to_epsg() == 3067
    assert layer["tree_id"].tolist() == [2**52 + 1, 7] * 2
    assert layer["species"].tolist() == ["épicéa", "=1+1"] * 2
    assert layer.geometry.tolist() == [*POINTS, *POINTS]


def test_its_failure_is_this_process_s_error(append, tmp_path):
    with pytest.raises(OSError, match=r"^Cannot write forêt\.gpkg"):
        append(tmp_path / "absent" / "forêt.gpkg")


def test_a_process_that_ends_before_it_has_read_its_batch_says_why(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit('No NumPy here.')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    many = shapely.to_wkb(shapely.points(np.arange(100_000), 0))  # more than a pipe holds
    with pytest.raises(OSError, match="No NumPy here"):
        geopackage_process.append_apart(tmp_path / "trees.gpkg", "trees", many, "Point", {}, None)


def test_a_process_that_was_started_ahead_is_used_or_ended(append, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "pyogrio")
    with geopackage_process.started_ahead():
        (used,) = geopackage_process._waiting
        append(tmp_path / "trees.gpkg")
    with geopackage_process.started_ahead():
        (unused,) = geopackage_process._waiting
    assert used.returncode == 0 and unused.returncode and not geopackage_process._waiting


def test_it_imports_nothing_from_the_working_folder(append, tmp_path, monkeypatch):
    for name in ("sitecustomize", "numpy", "pickle"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])  # as in a notebook, and under -m
    append(tmp_path / "trees.gpkg")
    assert len(read_layer(tmp_path / "trees.gpkg")) == 2
