"""The grid's metrics, from the same code, over field plots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import shapely

from silvarum.canopy.metrics import MetricSet
from silvarum.engine.job import Product
from silvarum.engine.lattice import BLOCK
from silvarum.engine.run import Stored
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.errors import InputError
from silvarum.geo.cells import cell_numbers
from silvarum.geo.crs import Frame
from silvarum.geo.grid import Bounds, Grid, bounds_of, padded, within
from silvarum.points.cloud import Cloud

_COVERAGE_PIXELS = (4.0, 5.0, 6.5, 8.0, 10.0)  # metres
_POINTS_A_PIXEL = 12  # with so many, hardly any pixel is empty by chance, even where a pulse gives several
_MOST_AT_ONCE = 32  # each plot searches the points of all that are measured with it


@dataclass(frozen=True, eq=False)
class PlotMetrics(Product):
    """An engine product. The chunk that holds a plot's centre measures it."""

    metrics: MetricSet
    shapes: np.ndarray  # polygons in metres, as well-known binary
    boxes: np.ndarray
    leading: ClassVar[tuple[str, ...]] = ("points", "coverage")  # the columns before the metrics

    @classmethod
    def of(cls, shapes: np.ndarray, frame: Frame, metrics: MetricSet) -> PlotMetrics:
        """From polygons in the survey's CRS."""
        metric = shapely.transform(np.asarray(shapes), lambda points: points * frame.xy_unit)
        product = cls(metrics, shapely.to_wkb(metric), shapely.bounds(metric))
        if not product.buffer <= BLOCK:
            raise InputError(f"A plot is {2 * product.buffer:.0f} m across; the limit is {2 * BLOCK} m.")
        return product

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        return self.boxes[:, ::2].mean(axis=1), self.boxes[:, 1::2].mean(axis=1)

    @property
    def buffer(self) -> float:
        return float(np.max(self.boxes[:, 2:] - self.boxes[:, :2])) / 2 + 0.01

    def area_in(self, view: View) -> Bounds:
        x, y = self.places
        inside = within(view.bounds, x, y)
        return padded(bounds_of(x[inside], y[inside]), self.buffer) if inside.any() else view.bounds

    @property
    def fields(self) -> tuple[str, ...]:
        return self.metrics.fields

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        plots = np.flatnonzero(within(view.bounds, *self.places))
        return {"plots": plots, "values": self._rows(cloud, plots)} if len(plots) else {}

    def table(self, stored: Stored) -> pd.DataFrame:
        """A row for each plot: `points`, `coverage` (the share of it that has points), and the metrics."""
        values = np.full((len(self.shapes), len(self.leading) + len(self.metrics.names)), np.nan)
        values[:, :2] = 0
        for result in stored.arrays():
            values[result["plots"]] = result["values"]
        return pd.DataFrame(values, columns=[*self.leading, *self.metrics.names]).astype({"points": int})

    def _rows(self, cloud: Cloud, plots: np.ndarray) -> np.ndarray:
        shapes = shapely.from_wkb(self.shapes[plots])
        return self._measure([points_in(cloud, shape) for shape in shapes], shapes)

    def _measure(self, clouds: Sequence[Cloud], shapes: np.ndarray) -> np.ndarray:
        """From each shape's own points. A call costs as much for many plots as for one, if they lie apart."""
        values = np.empty((len(shapes), len(self.metrics.names)))
        for apart in _sets_apart(shapes):
            together = Cloud.join([clouds[plot] for plot in apart])
            values[apart] = self.metrics(together, partial(_group_at, shapes[apart]), len(apart)).T
        return np.column_stack([[*map(len, clouds)], [*map(covered_share, clouds, shapes)], values])


def points_in(cloud: Cloud, shape: shapely.Geometry) -> Cloud:
    return cloud.take(_inside(shape, cloud.x, cloud.y))


def covered_share(points: Cloud, shape: shapely.Geometry) -> float:
    """The share of a shape that its `points` cover, in the finest pixels that their density can fill."""
    for width in _COVERAGE_PIXELS:
        grid = Grid.covering(shape.bounds, width).padded(1)
        pixels = np.flatnonzero(shapely.intersects_xy(shape, *np.meshgrid(*grid.centres())))
        seen = np.isin(pixels, cell_numbers(grid, points.x, points.y))
        if seen.all() or len(points) >= _POINTS_A_PIXEL * seen.sum():
            break
    return seen.mean() if len(pixels) else float(len(points) > 0)


def _inside(shape: shapely.Geometry, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    shapely.prepare(shape)
    near = np.flatnonzero(within(padded(shape.bounds, 0.001), x, y))
    return near[shapely.intersects_xy(shape, x[near], y[near])]


def _group_at(shapes: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    groups = np.full(len(x), -1, np.int32)
    for group, shape in enumerate(shapes):
        groups[_inside(shape, x, y)] = group
    return groups


def _sets_apart(shapes: np.ndarray) -> Iterator[np.ndarray]:
    """The shapes' positions, in sets within which no two shapes meet."""
    tree, waiting = shapely.STRtree(shapes), np.ones(len(shapes), bool)
    while waiting.any():
        chosen: list[int] = []
        free = waiting.copy()
        while free.any() and len(chosen) < _MOST_AT_ONCE:
            chosen.append(int(free.argmax()))
            free[chosen[-1]] = free[tree.query(shapes[chosen[-1]])] = False
        waiting[chosen] = False
        yield np.array(chosen)
