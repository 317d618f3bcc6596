"""Which land is forest: what the scan covers, what its classes rule out, and the user's masks."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import geopandas as gpd
import numpy as np

from silvarum.area.non_forest import Mask, non_forest_cells
from silvarum.area.scanned import REACH_M, scanned_share
from silvarum.area.stands.stand_map import polygons_in, read_polygons
from silvarum.engine.job import Product
from silvarum.engine.mosaic import cells_result
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.geo import vectors
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, RasterFile, open_raster
from silvarum.pipeline.survey.layers import implied_crs
from silvarum.points.cloud import BUILDING, WATER, Cloud
from silvarum.points.survey import Survey
from silvarum.tables.read import read_table

if TYPE_CHECKING:
    from silvarum.arguments import RasterSource, VectorSource


@dataclass(frozen=True)
class WaterAndBuildings(Product):
    """An engine product: the class of the cells that the points' classes show not to be forest."""

    cell: float
    fields: ClassVar = ("height", "classification")

    @property
    def buffer(self) -> float:
        return self.cell / 2 + 0.001

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        classes = cloud["classification"]
        if not ((classes == WATER) | (classes == BUILDING)).any():
            return {}
        grid = Grid.centred_in(view.bounds, self.cell)
        return cells_result(non_forest_cells(cloud, grid), grid)


@dataclass(frozen=True)
class ScannedShare(Product):
    """An engine product: the share of each cell that the scan covers."""

    cell: float
    fields: ClassVar = ("height",)  # points with no height are in no metric either

    @property
    def buffer(self) -> float:
        return self.cell / 2 + REACH_M + 0.001

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        grid = Grid.centred_in(view.bounds, self.cell)
        if not len(cloud) or not all(grid.shape):
            return {}
        share = scanned_share(cloud.x, cloud.y, grid)
        return cells_result(np.where(share > 0, share, np.nan), grid)


@dataclass(frozen=True, eq=False)
class Land:
    """Where the forest is: everywhere scanned, less `classed` cells and `mask`, and within `forest`."""

    classed: Raster | RasterFile | None
    mask: Mask | None
    forest: Mask | None

    def forest_share(self, metrics: Raster, index: np.ndarray) -> np.ndarray:
        share = (
            np.ones(len(index))
            if self.forest is None
            else self.forest.share(metrics.grid, index, metrics.crs)
        )
        if self.mask is not None:
            share = np.maximum(share - self.mask.share(metrics.grid, index, metrics.crs), 0)
        if self.classed is not None:
            share[self.classed.read(metrics.grid).values.ravel()[index] > 0] = 0
        return share


@dataclass(frozen=True, eq=False)
class MaskSource:
    """A mask as it was given: polygons in their own CRS, or a raster."""

    name: str
    source: gpd.GeoSeries | Raster | RasterFile

    @classmethod
    def read(cls, source: VectorSource | RasterSource | None) -> MaskSource | None:
        if source is None:
            return None
        if isinstance(source, gpd.GeoDataFrame) or (
            not isinstance(source, Raster | RasterFile)
            and vectors.split_layer(Path(source))[0].suffix.lower() in vectors.SUFFIXES
        ):
            table = read_table(source)
            return cls(table.name, read_polygons(table))
        return cls("The mask", open_raster(source))

    def on(self, survey: Survey) -> Mask:
        if isinstance(self.source, Raster | RasterFile):
            return Mask(self.source)
        shapes = self.source.set_crs(implied_crs(self.source, survey, self.name), allow_override=True)
        return Mask.of_polygons(polygons_in(shapes, survey.frame.crs, self.name).to_numpy())
