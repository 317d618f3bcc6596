"""Progress, shown only inside `bars()` or `told_to()`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shown = ContextVar("shown", default=False)
_listener: ContextVar[Callable[[str, int], None] | None] = ContextVar("listener", default=None)


@contextmanager
def bars() -> Iterator[None]:
    """Show progress on standard error for the work done in this block."""
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def told_to(listener: Callable[[str, int], None]) -> Iterator[None]:
    """In place of bars, call `listener` with a step's label and each new whole percent of it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def track(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by an amount. Any thread may call it."""
    if listener := _listener.get():
        yield _in_percent(listener, label, total)
        return
    if not _shown.get():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


def _in_percent(listener: Callable[[str, int], None], label: str, total: float) -> Callable[[float], None]:
    done, lock = 0.0, threading.Lock()

    def percent() -> int:
        return round(100 * done / (total or 1))

    def advance(amount: float) -> None:
        nonlocal done
        with lock:
            before = percent()
            done += amount
            if percent() > before:
                listener(label, percent())

    listener(label, 0)
    return advance
