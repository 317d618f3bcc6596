"""Rasters in memory, and GeoTIFFs in and out."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
from rasterio.enums import Resampling
from rasterio.windows import Window

from silvarum.errors import InputError, listing
from silvarum.geo.grid import Grid
from silvarum.geo.ramps import Ramp
from silvarum.geo.raster_methods import RasterMethods
from silvarum.geo.styles import style_raster
from silvarum.geo.voids import certain_voids, likely_voids, spot_windows
from silvarum.outputs import PathLike, require_room
from silvarum.paths import matching

log = logging.getLogger(__name__)

SUFFIXES = (".tif", ".tiff", ".vrt", ".hgt", ".img", ".asc", ".jp2", ".bil", ".flt", ".dem")
TILE = 256
_CACHE_BYTES = 64_000_000  # GDAL's default is a twentieth of the machine, whatever --memory says


@dataclass(frozen=True, eq=False, repr=False)
class Raster(RasterMethods):
    """Bands of shape (bands, rows, columns) on a grid in the CRS's units. NaN is nodata.

    It is array-like, has a `transform`, and can `write` and `plot` itself. `raster[name]` is a band.

    >>> raster = Raster(np.array([[[1.0, 30.0]]]), Grid(100, 200, 5, 5, 1, 2), None, ["height_m"])
    >>> raster > 2, raster.transform.c
    (array([[False,  True]]), 100.0)
    """

    values: np.ndarray
    grid: Grid
    crs: pyproj.CRS | None
    names: Sequence[str]
    units: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)

    def read(self, window: Grid | None = None) -> Raster:
        """The part under an aligned `window`, with NaN beyond the edges."""
        if window is None:
            return self
        values = np.full((len(self.values), *window.shape), np.nan, np.result_type(self.values, np.float32))
        ours, theirs = overlap(self.grid, window)
        values[:, *theirs] = self.values[:, *ours]
        return Raster(values, window, self.crs, self.names, self.units, self.tags)


@dataclass(frozen=True, eq=False, repr=False)
class RasterFile(RasterMethods):
    """A raster on disk, which `read` loads whole or by window. Threads and workers may share it."""

    path: Path
    grid: Grid
    crs: pyproj.CRS | None
    names: Sequence[str]
    units: Sequence[str]
    tags: Mapping[str, str]
    # The other files that hold its cells, such as a VRT's tiles. Stored results depend on these too.
    parts: Sequence[Path] = field(default=(), kw_only=True)

    @property
    def paths(self) -> list[Path]:
        """The files that it is read from."""
        return [self.path]

    def read(self, window: Grid | None = None) -> Raster:
        """The part under an aligned `window`, scaled as the file says, with NaN for nodata and beyond it."""
        window = window or self.grid
        values = np.full((len(self.names), *window.shape), np.nan, np.float32)
        ours, theirs = overlap(self.grid, window)
        if values[:, *theirs].size:
            with _opened(self.path) as file:
                part = file.read(window=Window.from_slices(*ours), masked=True, out_dtype=np.float32)
                scales, offsets = np.reshape([file.scales, file.offsets], (2, -1, 1, 1))
                values[:, *theirs] = self._without_voids(part.filled(np.nan), file) * scales + offsets
        return Raster(values, window, self.crs, self.names, self.units, self.tags)

    def _without_voids(self, stored: np.ndarray, file: Any) -> np.ndarray:
        void, is_byte = certain_voids(stored), file.dtypes[0] == "uint8"
        is_photo = is_byte and file.count >= 3  # in which 255 is white
        if file.nodata is None and not is_photo:
            for band, values in enumerate(stored):
                void[band] |= likely_voids(values, is_byte, partial(self._usual_values, band))
        if void.any():
            note_voids(str(self.path), float(stored[void][0]))
            stored[void] = np.nan
        return stored

    def _usual_values(self, band: int) -> np.ndarray:
        return self._spots[:, band]

    @cached_property
    def _spots(self) -> np.ndarray:
        windows = [Window.from_slices(*overlap(self.grid, spot)[0]) for spot in spot_windows(self.grid)]
        with _opened(self.path) as file:
            return np.array([file.read(window=window, out_dtype=np.float32) for window in windows])


def open_raster(source: PathLike | Raster | RasterFile) -> Raster | RasterFile:
    """Describe a raster, or a folder or glob of its tiles, without loading it.

    The usual nodata values are nodata even where they are not declared. Bands with no description are named
    after the file, or the tiles' folder.
    """
    if isinstance(source, RasterFile):
        return source
    if isinstance(source, Raster):
        void = certain_voids(source.values.astype(np.float32, copy=False))
        return replace(source, values=np.where(void, np.nan, source.values)) if void.any() else source
    tiles = [open_file(path) for path in raster_files(source)]
    if len(tiles) == 1:
        return tiles[0]
    from silvarum.geo.tiles import RasterTiles

    return RasterTiles.of(tiles)


def raster_files(source: PathLike) -> list[Path]:
    """The rasters that a name, a folder or a glob stands for, without the side files of GIS programs."""

    def rasters_among(paths: Iterable[Path]) -> list[Path]:
        return sorted(path for path in paths if path.suffix.lower() in SUFFIXES and path.name[0] != ".")

    matches = matching(source)
    found = rasters_among(matches)
    found += rasters_among(path for match in matches if match.is_dir() for path in match.iterdir())
    for index in [path for path in found if path.suffix.lower() == ".vrt" and len(found) > 1]:
        with _opened(index) as file:  # deliveries put one beside the tiles that it joins
            joined = {Path(name).resolve() for name in file.files}
        found = [path for path in found if path == index or path.resolve() not in joined]
    # A cluster's workers have working folders of their own. What is no file may still be a name to GDAL.
    return [path.absolute() for path in found or matches] or [Path(source)]


def paths_of(rasters: Iterable[Raster | RasterFile]) -> list[Path]:
    """The files that rasters are read from, which no output may replace."""
    return [path for raster in rasters if isinstance(raster, RasterFile) for path in raster.paths]


def name_of(raster: Raster | RasterFile) -> str:
    """What messages call a raster."""
    if isinstance(raster, Raster):
        return f"the raster '{raster.names[0]}'"
    others = len(raster.paths) - 1
    return f"{raster.path} and {others} more tiles" if others else str(raster.path)


@lru_cache(maxsize=1024)
def note_voids(name: str, value: float) -> None:
    """Say, once, that an undeclared value is taken as nodata."""
    log.warning("%s has voids filled with %g, which it does not declare. They are nodata.", name, value)


def open_file(path: Path) -> RasterFile:
    """Describe one file of a raster."""
    if path.is_dir() and not (path / "hdr.adf").exists():  # an Esri grid is a folder
        raise InputError(f"The folder {path} has no rasters ({listing(SUFFIXES, 20)}).")
    with _opened(path) as file:
        place = file.transform
        if place.b or place.d or place.a <= 0 or place.e >= 0:
            raise InputError(f"{path} is not a georeferenced north-up raster. Warp it with gdalwarp or QGIS.")
        default = [path.stem] if file.count == 1 else [f"{path.stem}_{band}" for band in file.indexes]
        return RasterFile(
            path,
            Grid(place.c, place.f, place.a, -place.e, file.height, file.width),
            pyproj.CRS.from_wkt(file.crs.to_wkt()) if file.crs else None,
            [name or fallback for name, fallback in zip(file.descriptions, default, strict=True)],
            [unit or "" for unit in file.units],
            file.tags(),
            parts=_parts_of(file, {path}),
        )


def _parts_of(file: Any, seen: set[Path]) -> list[Path]:
    """Leaves out statistics and pyramids, which a GIS adds on opening a file."""
    named = (Path(name) for name in file.files if not name.lower().endswith((".aux.xml", ".ovr")))
    parts = [path for path in named if path not in seen]
    seen.update(parts)
    for index in [path for path in parts if path.suffix.lower() == ".vrt" and path.is_file()]:
        with _opened(index) as inner:
            parts += _parts_of(inner, seen)
    return parts


def read_thinned(path: PathLike, step: int) -> tuple[np.ndarray, Grid]:
    """The first band of one of our own rasters at about every `step`th cell, and the grid of those."""
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), _opened(Path(path)) as file:
        rows, columns = (math.ceil(length / step) for length in file.shape)
        west, south, east, north = file.bounds
        grid = Grid(west, north, (east - west) / columns, (north - south) / rows, rows, columns)
        return file.read(1, out_shape=grid.shape), grid


def overlap(first: Grid, second: Grid) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """The slices of two aligned grids that hold the cells they share."""
    row, column = second.offset_in(first)
    first_rows, second_rows = _shared(row, first.rows, second.rows)
    first_columns, second_columns = _shared(column, first.columns, second.columns)
    return (first_rows, first_columns), (second_rows, second_columns)


def _shared(offset: int, first: int, second: int) -> tuple[slice, slice]:
    """Along one axis, of these lengths, where the second starts at `offset` in the first."""
    if offset >= first or offset <= -second:
        return slice(0, 0), slice(0, 0)
    start, stop = max(offset, 0), min(offset + second, first)
    return slice(start, stop), slice(start - offset, stop - offset)


class RasterWriter:
    """Writes a tiled, compressed, sparse float32 GeoTIFF, window by window, from one thread.

    If `styled`, it leaves a QGIS style beside it. `limits` are the least and greatest values of band 1.
    """

    def __init__(
        self,
        path: Path,
        grid: Grid,
        crs: pyproj.CRS | None,
        names: Sequence[str],
        units: Sequence[str] = (),
        tags: Mapping[str, str] | None = None,
        styled: bool = True,
    ) -> None:
        self.grid, self._path, self._open = grid, path, ExitStack()
        self.limits, self._name, self._styled = (math.inf, -math.inf), names[0], styled
        self._open.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
        self._file = rasterio.open(
            path, "w", driver="GTiff", dtype="float32", nodata=np.nan, count=len(names),
            width=grid.columns, height=grid.rows, crs=crs and crs.to_wkt(), transform=transform_of(grid),
            tiled=True, blockxsize=TILE, blockysize=TILE, interleave="band", sparse_ok=True,
            compress="deflate", zlevel=1, predictor=3, bigtiff="if_safer",
        )  # fmt: skip
        self._open.enter_context(self._file)
        self._file.descriptions = tuple(names)
        if units:
            self._file.units = tuple(units)
        self._file.update_tags(**(tags or {}))

    def write(self, values: np.ndarray, window: Grid) -> None:
        """Write (bands, rows, columns) under an aligned window, leaving out what lies beyond the edges."""
        ours, theirs = overlap(self.grid, window)
        if (part := values[:, *theirs].astype(np.float32, copy=False)).size:
            self._file.write(part, window=Window.from_slices(*ours))
            low, high = self.limits
            self.limits = (
                np.fmin.reduce(part[0], None, initial=low),
                np.fmax.reduce(part[0], None, initial=high),
            )

    def add_overviews(self) -> None:
        levels = math.ceil(math.log2(max(self.grid.shape) / TILE))
        self._file.build_overviews([2**level for level in range(2, levels + 1)], Resampling.average)

    def __enter__(self) -> RasterWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()
        require_room(self._path.parent)
        if self._styled:
            style_raster(self._path, Ramp.of(self._name, *self.limits))


def write_raster(raster: Raster, path: Path) -> None:
    with RasterWriter(
        path, raster.grid, raster.crs, raster.names, raster.units, raster.tags, styled=False
    ) as writer:
        writer.write(raster.values, raster.grid)


def transform_of(grid: Grid) -> rasterio.Affine:
    return rasterio.Affine(grid.width, 0, grid.west, 0, -grid.height, grid.north)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with rasterio.open(path) as file:
            yield file
    except rasterio.errors.RasterioIOError as error:
        raise InputError(f"Cannot read the raster {path}: {error.__cause__ or error}") from error
