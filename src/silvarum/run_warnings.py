"""The warnings that one run has logged, kept for its pages.

Pages are sent on, so their warnings name no folder, and can leave out the names of field plots.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from silvarum.errors import listing

_ROOT = r"(?:\w+:|\.\.?|~)?[\\/]+(?:[\w.-]+:\d+/)?"  # a drive, a share, a server or a way up
_FIRST_FOLDER = r"[^\s\\/:'\"(]+[\\/](?=\S*\.[A-Za-z])"  # of a relative path, and not the m² of m²/ha
_FOLDER = r"(?:(?!\.\w+[,;]? )[^\\/:])*(?<![ '\"(])[\\/]"  # it may hold spaces, but no end of a file's name
_FILE = r"[^\\/:,]+\.[A-Za-z]"
_FOLDERS = re.compile(rf"(?<![^\s'\"(])(?:{_ROOT}|{_FIRST_FOLDER})(?:{_FOLDER})*(?={_FILE})")


@dataclass(frozen=True)
class PlotNames:
    """Plots' names, as an argument of a warning. A name often spells out a plot's stand or its position."""

    names: Collection[object]
    most: int = 8

    def __str__(self) -> str:
        return listing(self.names, self.most)


class WarningKeeper(logging.Handler):
    """One run's warnings: each as it names the plots, and as it only counts them."""

    def __init__(self, earlier: dict[str, str]) -> None:
        super().__init__(logging.WARNING)
        self.texts = dict(earlier)

    def emit(self, record: logging.LogRecord) -> None:
        if _KEEPER.get() is self:  # the logger is shared with any other run in this process
            self.texts[_worded(record, names_plots=True)] = _worded(record, names_plots=False)


_KEEPER: ContextVar[WarningKeeper | None] = ContextVar("warning_keeper", default=None)


@contextmanager
def keeping_warnings() -> Iterator[None]:
    """Keep the block's warnings. An inner block starts with the outer one's, and keeps its own to itself."""
    outer = _KEEPER.get()
    log, keeper = logging.getLogger("silvarum"), WarningKeeper(outer.texts if outer else {})
    token = _KEEPER.set(keeper)
    log.handlers = [keeper, *log.handlers]  # first, since another handler may rewrite the record
    try:
        yield
    finally:
        log.handlers = [handler for handler in log.handlers if handler is not keeper]
        _KEEPER.reset(token)


def joining_run() -> Callable[[], object]:
    """The `initializer` of a pool of threads, whose warnings then count as this run's."""
    return partial(_KEEPER.set, _KEEPER.get())


def warnings_so_far(names_plots: bool = True) -> list[str]:
    """This run's warnings, each once."""
    texts = keeper.texts if (keeper := _KEEPER.get()) else {}
    return list(texts if names_plots else dict.fromkeys(texts.values()))


def without_folders(text: str) -> str:
    """A message whose files go by their names alone.

    >>> without_folders("No CRS in /home/Jo Doe/a.laz, tiles/b.laz: 3 m²/ha.")
    'No CRS in a.laz, b.laz: 3 m²/ha.'
    """
    return _FOLDERS.sub("", text)


def _is_relative_file(path: Path) -> bool:
    with suppress(OSError):  # a sentence may be too long for a name
        return not path.anchor and path.is_file()
    return False


def _worded(record: logging.LogRecord, names_plots: bool) -> str:
    def shown(part: object) -> object:
        if isinstance(part, PlotNames) and not names_plots:
            return f"{len(part.names):,} in all, not named here"
        if isinstance(part, str | Path) and _is_relative_file(Path(part)):
            return Path(part).name  # a sentence does not show where a relative path starts
        return part

    if not record.args or not isinstance(record.args, tuple):
        return without_folders(record.getMessage())
    return without_folders(str(record.msg) % tuple(map(shown, record.args)))
