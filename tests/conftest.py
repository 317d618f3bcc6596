import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from silvarum.cli.main import run

os.environ["MPLBACKEND"] = "agg"  # no test opens a window
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of outside data, which is not part of the project."""
    folder = Path(os.environ.get("SILVARUM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared/data, or in SILVARUM_DATA")
    return folder


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; the result has `status`, `out` and `err`."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return call


@pytest.fixture(scope="session")
def faults(data):
    """The outside folder of small, awkward deliveries, beside `data`."""
    if not (folder := data.parent / "faults").is_dir():
        pytest.skip("needs the outside data in ../shared/faults")
    return folder


@pytest.fixture(autouse=True)
def no_windows():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
