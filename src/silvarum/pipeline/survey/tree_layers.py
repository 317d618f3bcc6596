"""A run's layers of trees, which are written while it goes on."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from silvarum.engine.features import Features
from silvarum.geo.geopackage_process import started_ahead
from silvarum.geo.styles import style_heights


@dataclass(frozen=True, eq=False)
class TreeLayers:
    _pool: Executor
    _stack: ExitStack
    _stopped: Event
    features: dict[str, Features] = field(default_factory=dict)  # by the layer's name
    _writing: list[Future[None]] = field(default_factory=list)

    def prepare(self) -> None:
        """Get ready for a layer that the run will end with."""
        self._stack.enter_context(started_ahead())

    def start(self, features: Features, stem: Path) -> Path:
        """Start to write a layer. Returns the path that it will have."""
        self.features[stem.name] = features
        self._writing.append(self._pool.submit(_write, features, stem, self._stopped))
        return features.path(stem)

    def wait(self) -> None:
        """Until all are written. Raises the error of any that failed."""
        for writing in self._writing:
            writing.result()


@contextmanager
def tree_layers() -> Iterator[TreeLayers]:
    """Nothing is still being written once the block has ended, however it ends."""
    stopped = Event()
    with ExitStack() as stack, ThreadPoolExecutor(1, "silvarum-layers") as pool:
        try:
            yield (layers := TreeLayers(pool, stack, stopped))
            layers.wait()
        finally:  # a failure or Ctrl-C must not wait for a province's trees
            stopped.set()


def _write(features: Features, stem: Path, stopped: Event) -> None:
    features.write(stem, stopped)
    style_heights(features.path(stem), points=features.geometry_type == "Point")
