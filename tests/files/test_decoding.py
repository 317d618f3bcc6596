"""Decoding processes give laspy's records, need nothing of their caller, and leave nothing running."""

import subprocess
import sys
import threading
import time
from contextlib import suppress

import laspy
import lazrs
import numpy as np
import psutil
import pytest

from silvarum.points.decoding import head_start, processes
from silvarum.points.las import LasFile


@pytest.fixture(scope="module", params=[1, 6])
def path(request, tmp_path_factory, forest, write):
    """Three chunks, the last of them short."""
    return write(tmp_path_factory.mktemp("laz") / "a.laz", forest(200), form=request.param)


@pytest.fixture
def decoded_here(monkeypatch):
    """Starts with no process, and lists the chunks that this one decodes."""
    processes.decoding_pool().stop_idle()
    monkeypatch.setattr(processes, "_pools", {})
    chunks, real = [], lazrs.decompress_points_with_chunk_table
    monkeypatch.setattr(
        lazrs, "decompress_points_with_chunk_table", lambda *given: (chunks.extend(given[3]), real(*given))
    )
    yield chunks
    processes.decoding_pool().stop_idle()


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(processes, "_FEWEST_POINTS", 0)


def assert_read_rightly(path):
    file = LasFile.open(str(path))
    (whole,) = file.ranges(10**6)
    np.testing.assert_array_equal(file.read(whole, parallel=False).array, laspy.read(path).points.array)


def decoders(parent=None):
    family = psutil.Process(parent).children(recursive=True)
    return [child for child in family if "child.py" in command_of(child)]


def command_of(process):
    """Nothing for one that has ended, which it may do at any moment."""
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def test_a_large_job_is_decoded_apart_in_batches(path, decoded_here, large, monkeypatch):
    monkeypatch.setattr("silvarum.points.chunks.SHARED_BYTES", 2_500_000)
    assert_read_rightly(path)
    assert not decoded_here and decoders()


def test_a_small_job_starts_no_process(path, decoded_here):
    assert_read_rightly(path)
    assert len(decoded_here) == 3 and not decoders()


def test_a_program_that_embeds_python_is_not_started_again(path, decoded_here, large, monkeypatch):
    monkeypatch.setattr(sys, "executable", "qgis-bin.exe")
    monkeypatch.setattr(subprocess, "Popen", None)
    assert_read_rightly(path)
    assert len(decoded_here) == 3


def test_a_process_that_was_killed_costs_nothing(path, decoded_here, large):
    assert_read_rightly(path)
    for child in decoders():
        child.kill()
    assert_read_rightly(path)
    assert_read_rightly(path)
    assert len(decoded_here) == 3 and decoders()


def test_processes_that_never_work_are_given_up(path, decoded_here, large, monkeypatch):
    attempts, start = [], subprocess.Popen

    def broken(command, **options):
        attempts.append(command)
        return start([sys.executable, "-S", "-c", "pass"], **options)

    monkeypatch.setattr(subprocess, "Popen", broken)
    monkeypatch.setattr(processes, "_IDLE_SECONDS", 600)
    for _ in range(5):
        assert_read_rightly(path)
    assert len(attempts) == 3


def test_a_process_neither_imports_from_the_working_folder_nor_holds_it(
    path, decoded_here, large, tmp_path, monkeypatch
):
    for name in ("signal", "lazrs"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert_read_rightly(path)
    assert not decoded_here and not tmp_path.samefile(decoders()[0].cwd())


def test_idle_processes_end(path, decoded_here, large, monkeypatch):
    monkeypatch.setattr(processes, "_IDLE_SECONDS", 0.1)
    assert_read_rightly(path)
    assert not decoded_here and eventually(lambda: not decoders())


def test_a_script_needs_no_guard_and_its_death_ends_its_processes(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from silvarum.points.decoding.processes import DecodingProcess\n"
        "process = DecodingProcess()\n"
        "print('started', flush=True)\n"
        "input()\n"
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline().strip() == b"started"
        children = decoders(parent.pid)
        parent.kill()
        assert children and eventually(lambda: not any(map(is_running, children)))
        assert parent.stdout.read() == b""


def test_chunks_that_were_decoded_during_the_imports_are_used_once(path, decoded_here, monkeypatch):
    monkeypatch.setattr(head_start, "_LEAST_BYTES", 0)
    monkeypatch.setattr(head_start, "_is_late", threading.Event())
    monkeypatch.setattr(head_start, "_decoded", {})
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    head_start.begin([str(path.parent), "no such folder"])
    assert eventually(lambda: len(head_start._decoded) == 2)
    monkeypatch.setattr(processes.DecodingPool, "is_worthwhile", lambda *_: False)
    assert_read_rightly(path)  # as a sample
    head_start.end()
    assert_read_rightly(path)
    assert [points for points, _ in decoded_here] == [20_000] * 2 and not head_start._decoded
