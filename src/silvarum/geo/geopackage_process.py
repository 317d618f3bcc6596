"""Adding features to a GeoPackage in another process.

pyogrio holds the GIL through a whole write, which stops every other thread, and importing it loads pandas.
"""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import numpy as np

from silvarum.child_python import has_python, library_path, start_python

_FEW = 20_000  # features, which take less time than a process takes to start
_NOT_NEEDED = ("geopandas", "pandas", "pyarrow", "pyproj", "shapely")  # pyogrio imports those that it finds
_waiting: list[subprocess.Popen[bytes]] = []  # see `started_ahead`


def append_apart(
    path: Path, layer: str, wkb: np.ndarray, kind: str, columns: Mapping[str, np.ndarray], crs: str | None
) -> None:
    """As `geopackage.append_features`, but in another process wherever that is quicker."""
    arguments = path, layer, wkb, kind, columns, crs
    if not has_python() or ("pyogrio" in sys.modules and len(wkb) < _FEW):
        from silvarum.geo.geopackage import append_features

        append_features(*arguments)
        return
    with _waiting_process() or _started() as process:
        # In one write: `communicate` would send 4 kB at a time, and wait for the GIL after each.
        with suppress(OSError):  # the process has ended, and says why below
            cast(IO[bytes], process.stdin).write(pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL))
        _, errors = process.communicate()
    if process.returncode:
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(last_words or f"The process that wrote {path.name} was stopped.")


@contextmanager
def started_ahead() -> Iterator[None]:
    """Let a process load its libraries now, so that a layer at the end of the block need not wait."""
    if has_python() and "pyogrio" not in sys.modules:
        _waiting.append(_started())
    try:
        yield
    finally:
        if unused := _waiting_process():
            with unused:
                unused.kill()


def _waiting_process() -> subprocess.Popen[bytes] | None:
    with suppress(IndexError):
        if (process := _waiting.pop()).poll() is None:
            return process
        process.communicate()  # closes its pipes
    return None


def _started() -> subprocess.Popen[bytes]:
    variables = {"PYTHONPATH": library_path(), "PYTHONIOENCODING": "utf-8"}
    return start_python(["-m", __name__], variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def _serve() -> None:
    sys.modules.update(dict.fromkeys(_NOT_NEEDED))  # type: ignore[arg-type]
    from silvarum.geo.geopackage import append_features

    try:
        append_features(*pickle.load(sys.stdin.buffer))
    except OSError as error:
        sys.exit(str(error).replace("\n", " "))


if __name__ == "__main__":
    _serve()
