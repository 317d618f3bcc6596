"""A forest as the cells that stands are drawn on: their values, weights, kinds and compartments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage

from silvarum.area.delineation import kinds
from silvarum.area.delineation.borders import BEYOND_LINES, NO_DATA
from silvarum.area.delineation.limits import StandLimits
from silvarum.area.scanned import PIXEL_M
from silvarum.geo.crs import named_unit
from silvarum.geo.grid import Grid
from silvarum.pipeline.land import Land
from silvarum.pipeline.planning.forest_grid import ForestGrid
from silvarum.points import cloud

_LARGEST_HOLE = 4  # cells with no data, which the stands around them take in
_MARGIN = _LARGEST_HOLE + 1
_READ_CELLS = 512  # a side
_WEIGHT_STEPS = 64  # weights are whole steps, so that their sums are exact in any order


@dataclass(frozen=True, eq=False)
class StandCells:
    """One window. `values` is (rows, columns, bands): the forest's bands, then height and cover."""

    values: np.ndarray
    weights: np.ndarray  # the share of each cell that is scanned and may be in a stand
    classes: np.ndarray  # the class of water or buildings, where the points show one
    compartments: np.ndarray  # negative where a cell is in no stand


@dataclass(frozen=True, eq=False)
class StandCellReader:
    """Reads a forest on cells that are `step` of its own wide. `compartments` are polygons in its CRS."""

    forest: ForestGrid
    step: int
    compartments: np.ndarray | None
    height_band: str | None
    cover_band: str | None

    @cached_property
    def grid(self) -> Grid:
        """With a row and a column to spare, whose north-west corners are the last cells' south-east."""
        fine = self.forest.grid
        rows, columns = (-(-length // self.step) + 1 for length in fine.shape)
        return Grid(fine.west, fine.north, fine.width * self.step, fine.height * self.step, rows, columns)

    @cached_property
    def limits(self) -> StandLimits:
        land = self.forest.land
        inside, outside = (
            [mask.source for mask in masks if mask and isinstance(mask.source, np.ndarray)]
            for masks in ([land.forest, self.forest.area], [land.mask])
        )
        if self.forest.boxes is not None:  # the last cells reach beyond the points
            seam = 2 * PIXEL_M / self.forest.xy_unit
            grown = shapely.union_all(shapely.box(*(self.forest.boxes + np.array([-1, -1, 1, 1]) * seam).T))
            inside.append(shapely.get_parts(shapely.buffer(grown, -seam, join_style="mitre")))
        if any(length % self.step for length in self.forest.grid.shape):  # or beyond the raster
            inside.append(np.array([shapely.box(*self.forest.grid.bounds)]))
        return StandLimits(self.compartments, inside, outside)

    def blocks(self, side: int) -> list[Grid]:
        """The windows that may hold a cell of a stand, or a corner of one."""
        if self.forest.boxes is None:
            return self.grid.blocks(side)
        margin = (_MARGIN + 1) * max(self.grid.width, self.grid.height)
        return self.grid.blocks_meeting(side, self.forest.boxes + np.array([-1, -1, 1, 1]) * margin)

    def __call__(self, block: Grid) -> StandCells:
        window = block.padded(_MARGIN)
        values, scanned, classes = self._read(window)
        compartments, share = self.limits.on_cells(window)
        is_masked = self._masked_by_rasters(window)
        has_data = scanned > 0
        scanned[classes == kinds.WATER] = 1  # a pond is as large as it is, though it swallows most pulses
        holes, _ = ndimage.label(~has_data, np.ones((3, 3)))
        is_hole = np.bincount(holes.ravel())[holes] <= _LARGEST_HOLE
        # A raster that was clipped to the same lines lacks some of the cells that they run through.
        is_fringe = (share < 1) & ndimage.binary_dilation(has_data, np.ones((3, 3)))
        is_absent = ~(has_data | is_hole | is_fringe) | is_masked
        compartments[is_absent & (compartments != BEYOND_LINES)] = NO_DATA
        weights = np.maximum(np.round(np.minimum(scanned, share) * _WEIGHT_STEPS), 1) / _WEIGHT_STEPS
        weights[compartments < 0] = 0
        core = (slice(_MARGIN, -_MARGIN),) * 2
        return StandCells(values[core], weights[core].astype(np.float32), classes[core], compartments[core])

    def _masked_by_rasters(self, window: Grid) -> np.ndarray:
        land, index = self.forest.land, np.arange(window.rows * window.columns)
        is_masked = np.zeros(len(index), bool)
        for mask, keeps in ((land.forest, True), (self.forest.area, True), (land.mask, False)):
            if mask and not isinstance(mask.source, np.ndarray):
                is_masked |= (mask.share(window, index, self.forest.crs) >= 0.5) != keeps
        return is_masked.reshape(window.shape)

    def _read(self, window: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, the scanned share and the class of each cell."""
        layers = np.empty((len(self.forest.bands) + 5, *window.shape), np.float32)
        for part in window.blocks(max(1, _READ_CELLS // self.step) + 2 * _MARGIN):
            row, column = part.offset_in(window)
            layers[:, row : row + part.rows, column : column + part.columns] = self._layers(part)
        water, built, scanned = layers[-3:]
        classes = np.select([built > scanned / 2, water > scanned / 2], [kinds.BUILT, kinds.WATER], 0)
        return np.moveaxis(layers[:-3], 0, -1), scanned, classes.astype(np.int8)

    def _layers(self, part: Grid) -> np.ndarray:
        """The values, and then the shares of water, of buildings and of scanned ground."""
        forest, step = self.forest, self.step
        row, column = part.offset_in(self.grid)
        fine = forest.grid.window(row * step, column * step, part.rows * step, part.columns * step)
        block = replace(forest, land=Land(None, None, None), area=None).read(fine)
        blank = np.full(fine.shape, np.nan, np.float32)
        height = block.metrics[self.height_band] * self._height_unit if self.height_band else blank
        cover = block.metrics[self.cover_band] if self.cover_band else blank
        classed = forest.land.classed.read(fine).values[0] if forest.land.classed else blank
        shares = [(classed == cloud.WATER), (classed == cloud.BUILDING), 1]
        layers = np.stack([*block.values, height, cover, *(share * block.covered for share in shares)])
        is_known = np.isfinite(layers)
        if step == 1:
            return np.where(is_known, layers, np.nan)
        shape = (-1, part.rows, step, part.columns, step)
        sums = np.where(is_known, layers, 0).reshape(shape).sum(axis=(2, 4), dtype=float)
        counts = is_known.reshape(shape).sum(axis=(2, 4))
        return sums / np.where(counts > 0, counts, np.nan)

    @property
    def _height_unit(self) -> float:
        units = dict(zip(self.forest.metrics.names, self.forest.metrics.units, strict=False))
        return named_unit(units.get(self.height_band or "", "")) or 1.0
