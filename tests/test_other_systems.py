"""What differs on macOS and Windows, as far as Linux can show it."""

import builtins
import subprocess
import sys

import numpy as np
import psutil
import pytest

from silvarum.engine.store import map_arrays, write_arrays
from silvarum.errors import InputError
from silvarum.learn.learners.members import require_learners


@pytest.mark.skipif(not hasattr(psutil.Process, "num_fds"), reason="counts open files")
def test_stored_results_keep_fewer_files_open_than_macos_allows(tmp_path, monkeypatch):
    monkeypatch.setattr("silvarum.engine.store._MOST_MAPS", 128)  # half of its limit
    for number in range(300):
        write_arrays({"values": np.full(3, number)}, tmp_path / str(number))
    before = psutil.Process().num_fds()
    held = [map_arrays(tmp_path / str(number))["values"] for number in range(300)]
    assert psutil.Process().num_fds() - before <= 128
    assert [values[2] for values in held] == list(range(300))
    assert all(values.flags.writeable and values.flags.aligned for values in held)


def test_a_missing_openmp_library_is_explained_only_if_it_is_needed(monkeypatch):
    real = builtins.__import__

    def without_libomp(name, *rest, **options):
        if name == "lightgbm":
            raise OSError("dlopen(lib_lightgbm.dylib): Library not loaded: @rpath/libomp.dylib")
        return real(name, *rest, **options)

    monkeypatch.setattr(builtins, "__import__", without_libomp)
    monkeypatch.setattr("sys.platform", "darwin")
    require_learners(100, None)
    with pytest.raises(InputError, match="brew install libomp"):
        require_learners(300, None)


def test_the_us_equations_do_not_depend_on_the_systems_encoding():
    program = "from silvarum.stems.equations.usa import tables; print(*tables.CROWN_RATIO_DEFAULTS)"
    strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning:nsvb.tables"]
    run = subprocess.run([sys.executable, *strict, "-c", program], capture_output=True, text=True)
    assert "M240" in run.stdout or "M242" in run.stdout, run.stderr
