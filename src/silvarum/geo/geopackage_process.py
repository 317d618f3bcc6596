"""Adding features to a GeoPackage in another process.

pyogrio holds the GIL through a whole write, which stops every other thread, and importing it loads pandas.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

_FEW = 20_000  # features, which take less time than a process takes to start
_NOT_NEEDED = ("geopandas", "pandas", "pyarrow", "pyproj", "shapely")  # pyogrio imports those that it finds


def append_apart(
    path: Path, layer: str, wkb: np.ndarray, kind: str, columns: Mapping[str, np.ndarray], crs: str | None
) -> None:
    """As `geopackage.append_features`, but in another process wherever that is quicker."""
    arguments = path, layer, wkb, kind, columns, crs
    has_python = Path(sys.executable or "").name.lower().startswith("python")  # unlike QGIS's own console
    if not has_python or ("pyogrio" in sys.modules and len(wkb) < _FEW):
        from silvarum.geo.geopackage import append_features

        append_features(*arguments)
        return
    ended = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if ended.returncode:
        last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(last_words or f"The process that wrote {path.name} was stopped.")


def _serve() -> None:
    sys.modules.update(dict.fromkeys(_NOT_NEEDED))  # type: ignore[arg-type]
    from silvarum.geo.geopackage import append_features

    try:
        append_features(*pickle.load(sys.stdin.buffer))
    except OSError as error:
        sys.exit(str(error).replace("\n", " "))


if __name__ == "__main__":
    _serve()
