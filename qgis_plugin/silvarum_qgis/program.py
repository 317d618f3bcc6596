"""Finding and running the installed `silvarum`. Its `cli/driven.py` has the other side."""

from __future__ import annotations

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

MARK = "@silvarum {"
FORMAT_VERSION = 1
IS_WINDOWS = sys.platform == "win32"

# QGIS points these at its own Python, PROJ, GDAL and Qt, whose versions are not Silvarum's.
_OF_QGIS = ("PYTHON", "PROJ_", "GDAL_", "OGR_", "GEOTIFF_", "QT_", "QGIS_", "LD_LIBRARY_PATH", "DYLD_", "MPL")
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_SECONDS_TO_TIDY = 5


class RunError(Exception):
    """Why a run gave no result, in words for the user."""


class Cancelled(RunError):
    """The user stopped the run."""


def find_program(place: str = "") -> Path | None:
    """The program at `place`, which may be its Python environment; or else where it is usually put."""
    given = Path(place.strip().strip('"')).expanduser()  # Explorer's "Copy as path" adds quotes
    if given.is_file():
        return given.absolute()
    roots = [given] if place.strip() else [Path.home() / "silvarum-env", Path.home() / ".local"]
    folders = [root / part for root in roots for part in ("", "Scripts", "bin", ".venv/Scripts", ".venv/bin")]
    if not place.strip():
        folders += map(Path, os.get_exec_path())
    found = (folder / ("silvarum.exe" if IS_WINDOWS else "silvarum") for folder in folders)
    return next((path.absolute() for path in found if shutil.which(str(path))), None)


def clean_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """QGIS's environment, without what would lead Silvarum to QGIS's libraries."""
    kept = {name: value for name, value in environment.items() if not name.upper().startswith(_OF_QGIS)}
    if root := kept.pop("OSGEO4W_ROOT", ""):
        folders = kept.get("PATH", "").split(os.pathsep)
        kept["PATH"] = os.pathsep.join(each for each in folders if Path(root) not in Path(each).parents)
    return {**kept, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1", "COLUMNS": "1000"}


def describe(program: Sequence[str], is_cancelled: Callable[[], bool] = bool) -> dict[str, Any]:
    """The program's commands and their options."""
    advice = f"{program[0]} is not Silvarum, or is of another version than this plugin."
    try:
        found = [
            each for each in _events([*program, "--describe"], "", is_cancelled) if "description" in each
        ]
    except Cancelled:
        raise
    except RunError as error:
        raise RunError(f"{advice} {error}") from error
    if not found or found[0]["description"]["format"] != FORMAT_VERSION:
        raise RunError(advice)
    return found[0]["description"]


def run(
    program: Sequence[str], arguments: Sequence[str], is_cancelled: Callable[[], bool] = bool
) -> Iterator[dict[str, Any]]:
    """Run a command, and yield its events and each `{"line": ...}` that it prints. Raise if it fails.

    After a `{"files": ...}`, the program waits until the next event is asked for.
    """
    return _events([*program, "--driven"], json.dumps(list(arguments)), is_cancelled)


def _events(command: list[str], request: str, is_cancelled: Callable[[], bool]) -> Iterator[dict[str, Any]]:
    said: deque[str] = deque(maxlen=30)
    error: list[str] = []
    with _start(command) as process:
        try:
            _tell(process, request)
            for line in _lines(process, is_cancelled):
                if line.startswith(MARK):
                    event = json.loads(line[len(MARK) - 1 :])
                    yield event
                    if "files" in event:
                        _tell(process, "")
                elif error or line.startswith(("Error: ", "Traceback (", "╭─ Error", "┌─ Error")):
                    error.append(line)
                else:
                    said.append(line)
                    yield {"line": line}
            process.wait()
        finally:
            _stop(process)
    if process.returncode:
        raise RunError(_why(process.returncode, error, list(said)))
    yield from ({"line": line} for line in error)


def _start(command: list[str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=clean_environment(os.environ),
            encoding="utf-8",
            errors="replace",
            creationflags=_NO_WINDOW,
            start_new_session=True,  # so that its own children can be stopped with it
        )
    except OSError as error:
        raise RunError(f"Cannot start {command[0]}: {error.strerror}.") from error


def _tell(process: subprocess.Popen[str], line: str) -> None:
    with suppress(OSError), open(process.stdin.fileno(), "wb", closefd=False) as pipe:  # it may have ended
        pipe.write(f"{line}\n".encode())


def _lines(process: subprocess.Popen[str], is_cancelled: Callable[[], bool]) -> Iterator[str]:
    """A thread reads them, so that a silent run can be cancelled too."""
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        with suppress(ValueError):  # closed, after a cancel
            for line in process.stdout:
                text, mark, event = line.rstrip().partition(MARK)  # another thread's note may precede it
                for part in filter(None, (text, mark + event)):
                    lines.put(part)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while not is_cancelled():
        with suppress(queue.Empty):
            if (line := lines.get(timeout=0.1)) is None:
                return
            yield line
    raise Cancelled("Cancelled.")


def _stop(process: subprocess.Popen[str]) -> None:
    """End a process that is still running, with all that it started."""
    if process.poll() is not None:
        return
    if IS_WINDOWS:  # silvarum.exe is only a launcher, so it always has children
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        command = [str(taskkill), "/F", "/T", "/PID", str(process.pid)]
        with suppress(OSError):  # an office's policy may forbid it
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, creationflags=_NO_WINDOW)
        process.kill()
        return
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group that has ended
        os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_TIDY)
        os.killpg(process.pid, signal.SIGKILL)


def _why(status: int, error: list[str], said: list[str]) -> str:
    if error and error[0].startswith("Error: "):
        return "\n".join(error)[len("Error: ") :]
    if error and error[0].startswith("Traceback"):
        return "\n".join(["Silvarum failed, through a fault of its own or of its installation:", *error])
    if error:  # a wrong option, in a box
        return " ".join(line.strip("│ ") for line in error if line.startswith("│"))
    if status == 2 and said:  # `check` has listed the problems
        return "Silvarum found problems. They are listed above."
    return f"Silvarum was ended (status {status}). If the computer ran out of memory, lower “Memory”."
