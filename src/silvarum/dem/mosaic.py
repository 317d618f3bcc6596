"""Raster tiles read as one raster, and the set of rasters that describes a site."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyproj
import shapely

from silvarum.errors import InputError
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.geo.relief import Spacing
from silvarum.geo.resample import Method, aligned, differs, reproject_points, resample, window_over

log = logging.getLogger(__name__)

LONLAT = pyproj.CRS(4326)
BLOCK = 512
LOWEST, HIGHEST = -500.0, 9000.0  # metres; beyond them a height is an undeclared nodata value
USUAL_NODATA = (-9999, -32768)  # exports often fail to declare them
MOST_CELLS_A_SIDE = 2_000_000
_UNITS = {"m": 1.0, "metre": 1.0, "ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937}

Tile = Raster | RasterFile


def name_of(tile: Tile) -> str:
    return str(tile.path) if isinstance(tile, RasterFile) else f"the raster '{tile.names[0]}'"


@dataclass(frozen=True, eq=False)
class Mosaic:
    """Tiles of one product, in any CRS. Where they overlap, the first with data counts."""

    tiles: Sequence[Tile]
    names: Sequence[str]
    limits: tuple[float, float] = (-1e30, 1e30)  # beyond them a value is undeclared nodata

    def read(self, grid: Grid, crs: pyproj.CRS | None, method: Method = "smooth") -> np.ndarray:
        values = np.full((len(self.names), *grid.shape), np.nan, np.float32)
        for tile in self.tiles:
            if differs(tile.crs, crs) or window_over(tile.grid, grid.bounds):
                part = resample(tile, grid, crs, method, self._is_data).values[: len(values)]
                np.copyto(values, part, where=np.isnan(values))
        return values

    def _is_data(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.limits[0]) & (values <= self.limits[1]) & ~np.isin(values, USUAL_NODATA)


@dataclass(frozen=True, eq=False)
class Dem:
    """Elevation tiles in one CRS, on the grid of the finest of them."""

    mosaic: Mosaic
    grid: Grid
    crs: pyproj.CRS

    @classmethod
    def of(cls, tiles: Sequence[Tile]) -> Dem:
        tiles = sorted(tiles, key=lambda tile: (tile.grid.width, -tile.grid.north, tile.grid.west))
        first = tiles[0]
        for tile in tiles:
            if tile.crs is None:
                raise InputError(f"{name_of(tile)} has no CRS. Give it one with --crs.")
            if differs(tile.crs, first.crs):
                raise InputError(
                    f"{name_of(tile)} and {name_of(first)} differ in CRS. Warp the tiles of a DEM to one."
                )
        _refuse_layers(tiles)
        if strays := sum(not aligned(first.grid, tile.grid) for tile in tiles):
            log.warning("%d DEM tiles are resampled to the cells of %s.", strays, name_of(first))
        assert first.crs is not None
        unit = _metres_in_unit(first)
        return cls(
            Mosaic(tiles, ["elevation"], (LOWEST / unit, HIGHEST / unit)), _covering(tiles), first.crs.to_2d()
        )

    @property
    def name(self) -> str:
        others = len(self.mosaic.tiles) - 1
        return name_of(self.mosaic.tiles[0]) + (f" and {others} more tiles" if others else "")

    @cached_property
    def spacing(self) -> Spacing:
        """The metres between cells, in the middle of the grid."""
        return Spacing.at(self.grid.north - self.grid.rows * self.grid.height / 2, self.grid, self.crs)

    def covers(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return self.grid.holds(*self.grid.locate(*np.nan_to_num(self.place(lon, lat), nan=1e12, posinf=1e12)))

    def place(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """WGS 84 positions in the DEM's CRS."""
        return reproject_points(lon, lat, LONLAT, self.crs)

    def heights(self, grid: Grid, crs: pyproj.CRS | None = None) -> np.ndarray:
        values = self.mosaic.read(grid, crs or self.crs)[0]
        values *= _metres_in_unit(self.mosaic.tiles[0])
        return values

    def blocks(self) -> list[Grid]:
        """The blocks that some tile reaches, so that the gaps between sites cost nothing."""
        corners = set()
        for tile in self.mosaic.tiles:
            window = window_over(self.grid, tile.grid.bounds) or self.grid
            top, left = window.offset_in(self.grid)
            rows = range(top // BLOCK * BLOCK, top + window.rows, BLOCK)
            columns = range(left // BLOCK * BLOCK, left + window.columns, BLOCK)
            corners |= {(row, column) for row in rows for column in columns}
        return [
            self.grid.window(
                row, column, min(BLOCK, self.grid.rows - row), min(BLOCK, self.grid.columns - column)
            )
            for row, column in sorted(corners)
        ]


def _metres_in_unit(tile: Tile) -> float:
    """Heights are in metres, unless the band or the CRS's vertical axis says otherwise."""
    unit = tile.units[0].lower() if tile.units else ""
    if unit in _UNITS:
        return _UNITS[unit]
    axes = tile.crs.axis_info if tile.crs else []
    return axes[2].unit_conversion_factor if len(axes) > 2 else 1.0


def _refuse_layers(tiles: Sequence[Tile]) -> None:
    """Two rasters of one place are not tiles: most often a covariate has strayed among them."""
    boxes = shapely.box(*np.transpose([tile.grid.bounds for tile in tiles]))
    for first, second in shapely.STRtree(boxes).query(boxes).T:
        if first != second and boxes[first].intersection(boxes[second]).area > 0.9 * boxes[first].area:
            raise InputError(
                f"{name_of(tiles[first])} and {name_of(tiles[second])} cover the same ground, so they are "
                "not tiles of one DEM. Give one of them; each covariate needs its own --covariate."
            )


def _covering(tiles: Sequence[Tile]) -> Grid:
    cells = tiles[0].grid
    if len(tiles) == 1:
        return cells
    west, south, east, north = np.transpose([tile.grid.bounds for tile in tiles])
    top, bottom = (round((cells.north - y) / cells.height) for y in (north.max(), south.min()))
    left, right = (round((x - cells.west) / cells.width) for x in (west.min(), east.max()))
    if (side := max(bottom - top, right - left)) > MOST_CELLS_A_SIDE:
        raise InputError(
            f"The DEM tiles span {side:,} cells, and the limit is {MOST_CELLS_A_SIDE:,}. Run them apart."
        )
    return cells.window(top, left, bottom - top, right - left)


@dataclass(frozen=True, eq=False)
class Site:
    """A DEM with the rasters that explain its error, and what marks water."""

    dem: Dem
    covariates: Sequence[Mosaic] = ()
    land_cover: Mosaic | None = None
    water_classes: Sequence[float] = ()
    flat_water: bool = True

    @property
    def bands(self) -> list[str]:
        return [name for covariate in self.covariates for name in covariate.names]

    def layers(self, grid: Grid) -> np.ndarray:
        """Every covariate band on a window of the DEM's grid."""
        parts = [covariate.read(grid, self.dem.crs) for covariate in self.covariates]
        return np.concatenate([np.empty((0, *grid.shape), np.float32), *parts])

    def mapped_water(self, grid: Grid) -> np.ndarray:
        if self.land_cover is None:
            return np.zeros(grid.shape, bool)
        return np.isin(self.land_cover.read(grid, self.dem.crs, "mode")[0], self.water_classes)
