"""What the benchmarks share: the data folder, and timing of calls and whole processes."""

import compileall
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil

SHARED = Path(os.environ.get("SILVARUM_DATA", Path(__file__).parents[2] / "shared" / "data")).parent
DATA = SHARED / "data"
SILVARUM = (sys.executable, "-m", "silvarum")

# As pip does. Where Python may not write bytecode, each start would otherwise compile the source again.
compileall.compile_dir(Path(find_spec("silvarum").origin).parent, quiet=2)


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    peak_gb: float  # resident memory, summed over the process and its children
    cpu_seconds: float = math.nan  # likewise; 0 on Windows


def time_process(*command: object, repeats: int = 1) -> Timing:
    """The quickest of several runs of a whole process."""
    return min(time_together([command]) for _ in range(repeats))


def time_call(call: Callable[[], object], repeats: int = 1) -> float:
    """The seconds that the quickest of several calls takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def time_together(commands: Sequence[Sequence[object]]) -> Timing:
    """One run of processes that are started side by side, until the last has ended."""
    start, cpu_before = time.perf_counter(), _cpu_seconds()
    started = [psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL) for command in commands]
    peak, polls, family = 0, 0, []
    while running := [process for process in started if process.poll() is None]:
        if polls % 10 == 0:  # listing children is slow enough to disturb the timing
            family = [member for process in running for member in _family(process)]
        peak = max(peak, sum(map(_resident_bytes, family)))
        polls += 1
        time.sleep(0.02)
    for process, command in zip(started, commands, strict=True):
        if process.returncode:
            raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - start, peak / 1e9, _cpu_seconds() - cpu_before)


def _family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):  # a child may end at any moment
        return process.memory_info().rss
    return 0


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system
