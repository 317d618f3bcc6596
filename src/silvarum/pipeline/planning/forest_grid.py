"""A forest as a grid of metrics, with what of each cell is scanned and what is forest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyproj

from silvarum.area.non_forest import Mask
from silvarum.geo.crs import metres_per_unit
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import TILE, Raster, RasterFile
from silvarum.pipeline.land import Land

# Bands that are known by name, best first. Covers are percentages.
HEIGHT_BANDS = ("dominant_height_m", "zq95", "zq90", "canopy_zq95", "canopy_zq90", "height_m", "zmax")
COVER_BANDS = ("cover", "pzabove2", "cover_percent")


@dataclass(frozen=True, eq=False)
class ForestBlock:
    """A window of a `ForestGrid`. Each array is (rows, columns), but for `values`, which has bands first."""

    metrics: Raster  # every band
    values: np.ndarray  # the chosen bands; NaN where one has no value
    covered: np.ndarray  # the share of each cell that is scanned and inside --area; 0 with no values
    forest: np.ndarray  # the share that no mask, water or building takes; 0 where nothing is covered
    is_water_or_built: np.ndarray  # by the points' classes

    @property
    def grid(self) -> Grid:
        return self.metrics.grid


@dataclass(frozen=True, eq=False)
class ForestGrid:
    """Metrics in a CRS that is fit to measure in, read by window. Threads and workers may share it.

    `bands` are those that describe the forest. `scanned`, `dtm` and `chm` come only from points.
    """

    metrics: Raster | RasterFile
    bands: Sequence[str]
    land: Land
    area: Mask | None = None
    scanned: Raster | RasterFile | None = None
    dtm: Raster | RasterFile | None = None
    chm: Raster | RasterFile | None = None
    boxes: np.ndarray | None = None  # around the data, in the CRS's units

    @property
    def grid(self) -> Grid:
        return self.metrics.grid

    @property
    def crs(self) -> pyproj.CRS | None:
        return self.metrics.crs

    @property
    def xy_unit(self) -> float:
        """The metres in a unit of the grid."""
        return metres_per_unit(self.crs)

    @property
    def cell_area_m2(self) -> float:
        return self.grid.width * self.grid.height * self.xy_unit**2

    @property
    def height_band(self) -> str | None:
        return self.band_among(HEIGHT_BANDS)

    @property
    def cover_band(self) -> str | None:
        return self.band_among(COVER_BANDS)

    def band_among(self, wanted: Sequence[str]) -> str | None:
        """The first of these that the metrics have, in any letter case."""
        names = {name.lower(): name for name in self.metrics.names}
        return next((names[name] for name in wanted if name in names), None)

    def blocks(self, size: int = TILE) -> list[Grid]:
        """The windows, of `size` cells a side, that may hold data."""
        return self.grid.blocks(size) if self.boxes is None else self.grid.blocks_meeting(size, self.boxes)

    def read(self, window: Grid) -> ForestBlock:
        """An aligned window, which may reach beyond the grid."""
        metrics = self.metrics.read(window)
        values = metrics.values[[list(metrics.names).index(name) for name in self.bands]]
        covered = np.isfinite(values).any(axis=0).astype(np.float32)
        if self.scanned is not None:
            covered *= np.nan_to_num(self.scanned.read(window).values[0])
        forest, index = np.zeros_like(covered), np.flatnonzero(covered)
        if len(index):
            forest.flat[index] = self.land.forest_share(metrics, index)
            if self.area is not None:
                covered.flat[index] *= self.area.share(window, index, self.crs)
        forest[covered == 0] = 0
        classed = np.zeros(window.shape, bool)
        if self.land.classed is not None:
            classed = self.land.classed.read(window).values[0] > 0
        return ForestBlock(metrics, values, covered, forest, classed)
