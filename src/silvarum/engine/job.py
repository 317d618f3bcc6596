"""What a workflow asks of the engine: stages that add to the points, and products made from them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from silvarum.engine.lattice import Chunk
from silvarum.engine.store import Arrays, Store, write_arrays
from silvarum.engine.view import View
from silvarum.geo.crs import Frame
from silvarum.geo.grid import Bounds, enclosing, padded
from silvarum.points.classes import ClassRoles
from silvarum.points.cloud import Cloud

WORKING_BYTES_PER_POINT = 70


@dataclass(frozen=True)
class Workload:
    """What a task takes for each point within `buffer` metres of its chunk: memory, and core seconds."""

    buffer: float
    bytes_per_point: float
    seconds_per_million: float
    fixed_points: int = 0  # if some tasks take up to this many of the block's points, however it is cut


class Stage(Protocol):
    """Leaves arrays for later stages and products; most have a value for each point of `view.own`.

    One that takes much time or memory also has a `workload`.
    """

    @property
    def name(self) -> str: ...

    def __call__(self, view: View) -> Arrays: ...


def workload_of(stage: Stage) -> Workload | None:
    return getattr(stage, "workload", None)


class Product(ABC):
    """What a run makes from the points: a frozen dataclass whose fields are all else that it depends on.

    It gets the kept points within at least `buffer` metres of the chunk, with `fields` besides x and y,
    and returns its result for the chunk alone; an empty dict stores nothing.
    """

    @property
    @abstractmethod
    def buffer(self) -> float: ...

    @property
    @abstractmethod
    def fields(self) -> tuple[str, ...]: ...

    @abstractmethod
    def __call__(self, cloud: Cloud, view: View) -> Arrays: ...

    def buffer_in(self, view: View) -> float:
        """The buffer of one chunk, where a stage has found it. `buffer` is then only the usual one."""
        return self.buffer

    def area_in(self, view: View) -> Bounds:
        """The box whose points it needs for one chunk, besides the chunk's own."""
        return padded(view.bounds, self.buffer_in(view))

    @property
    def more_stages(self) -> Sequence[Stage]:
        """Stages that it needs. Each one's name is also a field that it gives the points."""
        return ()

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Arrays x and y, if it is to run only in the blocks that hold one of those places."""
        return None

    @property
    def bytes_per_point(self) -> int:
        """The memory that making it takes."""
        return WORKING_BYTES_PER_POINT

    @property
    def bytes_per_m2(self) -> float:
        """The size of its result."""
        return 0.0

    @property
    def seconds_per_million(self) -> float:
        """Core seconds for a million points, for a dry run's estimate."""
        return 0.03


@dataclass(frozen=True)
class Job:
    stages: Sequence[Stage]
    products: Sequence[Product]
    settings: object  # all that the stages' results depend on, besides the points
    is_raw: Callable[[np.ndarray, Bounds, bool], bool]  # of a file's classes, bounds, and having neighbours
    extra: tuple[str, ...] = ()  # fields to decode besides the usual ones
    gap_reach: float = 0.0  # how far from the nearest point a product can have a value
    area: np.ndarray | None = None  # the only blocks to make products for
    clip: Bounds | None = None  # all the points that those can depend on
    chunk_size: float | None = None
    roles: ClassRoles = field(default_factory=ClassRoles)
    drop_repeats: bool = False  # of a point inside one file; those between files always go

    @property
    def workloads(self) -> tuple[Workload, ...]:
        """Those of the stages, and that of the products, which share one cloud."""
        products = Workload(
            max(product.buffer for product in self.products),
            max(product.bytes_per_point for product in self.products) + 16 * len(self.extra),
            sum(product.seconds_per_million for product in self.products),
        )
        return *filter(None, map(workload_of, self.stages)), products


@dataclass(frozen=True)
class Done:
    """What a task tells the client; the points stay in the store."""

    looked: Bounds
    radius: float
    written: list[tuple[str, str]] = field(default_factory=list)  # product key and chunk name
    tally: dict[str, int] = field(default_factory=dict)
    extent: Bounds | None = None  # of the kept points


@dataclass(frozen=True)
class ChunkTask:
    store: Store
    frame: Frame
    earlier: tuple[str, ...]  # stages
    chunk: Chunk
    splits: dict[int, int]  # of the blocks around, that have entries

    def run_stage(self, stage: Stage) -> Done:
        view = self._view()
        with closing(view):
            self.store.put(f"{stage.name}-{self.chunk.name}", stage(view))
        return Done(view.looked, view.radius)

    def make_products(self, products: dict[str, Product], folder: Path) -> Done:
        view, written = self._view(), []
        fields = ["x", "y", *(name for product in products.values() for name in product.fields)]
        area = enclosing([view.bounds, *(product.area_in(view) for product in products.values())])
        cloud = view.points(area, fields)
        for key, product in products.items():
            if result := product(cloud, view):
                path = result_path(folder, key, self.chunk.name)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_arrays(result, path)
                written.append((key, self.chunk.name))
        used = int(np.count_nonzero(view.own["kept"]))
        extent = view.own_extent() if used else None
        return Done(view.looked, view.radius, written, view.tally() | {"used": used}, extent)

    def _view(self) -> View:
        return View(self.store, self.frame, self.earlier, self.chunk, self.splits)


def result_path(folder: Path, key: str, chunk_name: str) -> Path:
    """Subfolders, by row of blocks, keep a province's results at a few thousand a folder."""
    return folder.joinpath(key, str(int(chunk_name.partition("-")[0]) >> 24), chunk_name)
