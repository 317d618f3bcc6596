"""A small simulated plot, under the name that docstrings use."""

import shutil

import pytest

from silvarum.simulate import Forest, Scanner, write_scan


@pytest.fixture(scope="session")
def scan():
    return Scanner(density=6).scan(Forest.grow(40))


@pytest.fixture(scope="session")
def plot(scan, tmp_path_factory):
    return write_scan(tmp_path_factory.mktemp("plot") / "plot.laz", scan)


@pytest.fixture
def beside_plot(plot, tmp_path, monkeypatch):
    shutil.copy(plot, tmp_path)
    monkeypatch.chdir(tmp_path)
