"""The engine's products: each joins one algorithm to a chunk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from silvarum.canopy.metrics import MetricSet
from silvarum.canopy.models import CanopyModel
from silvarum.canopy.pulses import densities
from silvarum.engine.copies import labels_result
from silvarum.engine.job import Product, Stage
from silvarum.engine.mosaic import cells_result
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.geo import relief
from silvarum.geo.cells import cell_numbers
from silvarum.geo.grid import Bounds, Grid, padded, within
from silvarum.pipeline.survey.structures import TRUE_HEIGHT
from silvarum.points.cloud import Cloud
from silvarum.trees.tops import LocalMaxima, tree_ids

RELIEF = {"hillshade": relief.hillshade, "slope": relief.slope, "aspect": relief.aspect}


@dataclass(frozen=True)
class TerrainModel(Product):
    """The terrain, or one of its `RELIEF` maps."""

    resolution: float
    relief: str | None = None
    buffer: ClassVar = 0.0
    fields: ClassVar = ()

    @property
    def bytes_per_m2(self) -> float:
        return 4 / self.resolution**2

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        grid = Grid.centred_in(view.bounds, self.resolution)
        if self.relief is None:
            return cells_result(view.own["dtm"], grid)
        spacing = relief.Spacing(self.resolution, self.resolution)
        return cells_result(
            RELIEF[self.relief](view.raster("dtm", grid.padded(1)), spacing)[1:-1, 1:-1], grid
        )


@dataclass(frozen=True)
class Canopy(Product):
    model: CanopyModel
    resolution: float

    @property
    def buffer(self) -> float:
        return self.model.buffer(self.resolution)

    @property
    def fields(self) -> tuple[str, ...]:
        return self.model.fields

    @property
    def bytes_per_m2(self) -> float:
        return 4 / self.resolution**2

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        grid = Grid.centred_in(view.bounds, self.resolution)
        return cells_result(self.model(cloud, grid), grid) if len(cloud) else {}


class CellProduct(Product):
    """A product of the points in each cell whose centre is in the chunk."""

    cell: float

    @property
    def buffer(self) -> float:
        return self.cell / 2 + 0.001

    def area_in(self, view: View) -> Bounds:
        grid = Grid.centred_in(view.bounds, self.cell)
        return padded(grid.bounds, 0.001) if all(grid.shape) else view.bounds


@dataclass(frozen=True)
class GridMetrics(CellProduct):
    metrics: MetricSet
    cell: float

    @property
    def fields(self) -> tuple[str, ...]:
        return self.metrics.fields

    @property
    def bytes_per_m2(self) -> float:
        return 4 * len(self.metrics.names) / self.cell**2

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        grid = Grid.centred_in(view.bounds, self.cell)
        return cells_result(self.metrics(cloud, partial(cell_numbers, grid), grid.rows * grid.columns), grid)


@dataclass(frozen=True)
class Density(CellProduct):
    cell: float
    fields: ClassVar = ("return_number",)

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        grid = Grid.centred_in(view.bounds, self.cell)
        return cells_result(densities(cloud, grid), grid)


@dataclass(frozen=True)
class Tops(Product):
    finder: LocalMaxima
    fields: ClassVar = ("height",)
    columns: ClassVar = {"tree_id": np.int64, "x": float, "y": float, "height_m": float}
    bytes_per_m2: ClassVar = 4.0

    @property
    def buffer(self) -> float:
        return self.finder.buffer + 0.001

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        tops = cloud.take(self.finder(cloud))
        tops = tops.take(within(view.bounds, tops.x, tops.y))
        found = {"tree_id": tree_ids(tops.x, tops.y), "x": tops.x, "y": tops.y, "height_m": tops["height"]}
        return found if len(tops) else {}


@dataclass(frozen=True)
class StageArray(Product):
    """One of the stages' arrays, as it is stored, for copies of the files. A roof keeps its height."""

    name: str
    stages: tuple[Stage, ...] = ()
    buffer: ClassVar = 0.0

    @property
    def fields(self) -> tuple[str, ...]:
        return "record", self.name, *(["height"] if self.stages else [])

    @property
    def more_stages(self) -> Sequence[Stage]:
        return self.stages

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        name = TRUE_HEIGHT if self.name == "height" and TRUE_HEIGHT in view.own else self.name
        return labels_result(view, **{self.name: view.own[name]})


@dataclass(frozen=True)
class Points(Product):
    """The kept points themselves."""

    names: tuple[str, ...]
    buffer: ClassVar = 0.0

    @property
    def fields(self) -> tuple[str, ...]:
        return self.names

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        own = cloud.take(slice(np.count_nonzero(view.own["kept"])))
        return dict(own.fields) if len(own) else {}
