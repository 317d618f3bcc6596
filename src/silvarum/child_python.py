"""Starting a plain Python process. Unlike one of `multiprocessing`, it never imports the user's script."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def has_python() -> bool:
    """False in QGIS's console or a frozen program, where the executable is that program."""
    return Path(sys.executable or "").name.lower().startswith("python")


def start_python(
    arguments: Sequence[str | Path], variables: dict[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """A process that reads from a pipe, and searches no folder of the user's unless `variables` name it."""
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": "", **variables},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        **options,
    )


def library_path() -> str:
    """This process's search path for modules, less the working folder, which holds the user's own files."""
    ours = Path(__file__).resolve().parents[1]
    folders = (Path(entry).resolve() for entry in sys.path)
    working = Path.cwd().resolve()
    return os.pathsep.join(str(folder) for folder in folders if folder != working or folder == ours)
