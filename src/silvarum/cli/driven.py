"""Silvarum under another program, such as the QGIS plugin.

`silvarum --describe` sends every command's options. `silvarum --driven` reads a command's arguments from
standard input, as a JSON list on one line: Windows' limit on a command line is only a few hundred tiles.
Besides its usual messages, it prints events, each a line of `MARK` and a JSON object:

- `{"step": "Measuring", "percent": 40}`
- `{"files": [...]}`, before it writes or removes those. It then waits for a line, or the end of its input.
"""

import json
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from silvarum.engine import progress
from silvarum.outputs.staging import before_publishing

MARK = "@silvarum "
_asking = threading.Lock()


def answer(request: str, run: Callable[[Sequence[str]], int]) -> int:
    """Serve `--describe` or `--driven`, and return the exit status."""
    if request == "--describe":
        from silvarum.cli.description import describe

        _send(description=describe())
        return 0
    arguments = json.loads(sys.stdin.readline())
    before_publishing.append(_announce)
    try:
        with progress.told_to(lambda step, percent: _send(step=step, percent=percent)):
            return run(arguments)
    finally:
        before_publishing.remove(_announce)


def _announce(files: list[Path]) -> None:
    results = [file for file in files if not any(part.startswith(".silvarum") for part in file.parts)]
    if results:
        with _asking:
            _send(files=[str(file.absolute()) for file in results])
            sys.stdin.readline()


def _send(**event: Any) -> None:
    sys.stdout.write(f"{MARK}{json.dumps(event)}\n")  # one write, so that threads cannot mix their lines
    sys.stdout.flush()
