"""One pass over a forest, block by block, for the places where a plot may stand."""

from __future__ import annotations

import logging
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from silvarum.area.planning import plot_land
from silvarum.area.planning.calibration import calibrated
from silvarum.area.planning.plot_land import PlotLand
from silvarum.area.planning.plot_lattice import PlotLattice, PlotSpacing, finer, pixels_a_cell
from silvarum.engine.resources import Resources
from silvarum.errors import InputError
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.geo.resample import resample
from silvarum.pipeline.overviews import Overviews
from silvarum.pipeline.planning.forest_grid import ForestBlock, ForestGrid

log = logging.getLogger(__name__)

MOST_CLUSTERS = 20_000  # kept at random, to make strata of
BACKDROP, CHANCE = "backdrop", "chance"
_FOREST, _EDGE_STRIP, _NO_SLOPE = "forest", "edge strip", "no slope"
_WHOLE = 0.999
_SPANNED = 0.85  # of a cell: where its points' box is smaller, the scan ends inside it
_BLOCK_BYTES = 150_000_000


@dataclass(frozen=True, eq=False)
class Access:
    """What keeps plots off some forest. Shapes are in the forest's CRS; lengths are in metres."""

    roads: np.ndarray | None = None
    max_walk: float = math.inf
    elevations: Raster | RasterFile | None = None
    max_slope: float | None = None
    existing: np.ndarray | None = None  # plots' centres
    keep_off: float = 0.0  # from those


@dataclass(frozen=True, eq=False)
class Candidates:
    """The places that plots are drawn from, and the land behind them.

    `places` has `x`, `y`, `cluster`, `member` and the `area_ha` that each stands for. `values` has their
    bands, and `existing_values` those of the existing plots that lie on the metrics.
    """

    places: pd.DataFrame
    values: np.ndarray
    existing_values: np.ndarray
    forest_ha: float
    no_chance_ha: dict[str, float]
    edge_strip_ha: float
    overviews: Overviews

    @property
    def sampled_ha(self) -> float:
        return self.forest_ha - sum(self.no_chance_ha.values())


@dataclass(frozen=True, eq=False)
class SearchedBlock:
    grid: Grid
    places: pd.DataFrame  # with a numbered column for each band
    existing_values: np.ndarray
    pixels: dict[str, float]  # how many, by kind of land
    sums: np.ndarray  # (2, bands): each band's sum over the land with a chance, and the pixels in it
    maps: dict[str, np.ndarray]


def find_candidates(
    forest: ForestGrid, layout: PlotSpacing, access: Access, resources: Resources, random: np.random.Generator
) -> Candidates:
    """Memory does not grow with the forest: only `MOST_CLUSTERS` are kept, by lot."""
    side = pixels_a_cell(max(forest.grid.width, forest.grid.height) * forest.xy_unit)
    pixel_m = np.array([forest.grid.height, forest.grid.width]) * forest.xy_unit / side
    search = BlockSearch(forest, layout, access, PlotLattice.laid(layout, pixel_m, random), side)
    overviews, pixels = Overviews(forest.grid), Counter[str]()
    places, existing = pd.DataFrame(), []
    sums = np.zeros((2, len(forest.bands)))
    blocks = resources.map(search, forest.blocks(), label="Finding places", bytes_each=_BLOCK_BYTES)
    for block in filter(None, blocks):
        places = _lowest_lots(pd.concat([places, block.places], ignore_index=True))
        existing.append(block.existing_values)
        pixels.update(block.pixels)
        sums += block.sums
        for name, values in block.maps.items():
            overviews.add(name, values, block.grid)
    hectares = {kind: count * pixel_m.prod() / 10_000 for kind, count in pixels.items()}
    if not (forest_ha := hectares.pop(_FOREST, 0.0)):
        raise InputError("No forest is left to sample. Check --mask, --forest and --area, and their CRS.")
    _check_slopes(hectares.pop(_NO_SLOPE, 0.0), forest_ha)
    edge_strip_ha = hectares.pop(_EDGE_STRIP)
    places = places.sort_values(["cluster", "member"], ignore_index=True)
    found = Candidates(
        places=places[["x", "y", "cluster", "member", "area_ha"]],
        values=places[list(range(len(forest.bands)))].to_numpy(float),
        existing_values=np.concatenate(existing),
        forest_ha=forest_ha,
        no_chance_ha={reason: area for reason, area in hectares.items() if area > 1e-9},
        edge_strip_ha=edge_strip_ha,
        overviews=overviews,
    )
    if found.sampled_ha < 1e-6:
        reasons = "; ".join(f"{area:,.2f} ha {reason}" for reason, area in found.no_chance_ha.items())
        raise InputError(
            f"No land is left for a plot of --radius {layout.radius:g}. Of {forest_ha:,.2f} ha of forest: "
            f"{reasons}. Ease that restriction, or check the CRS of its file."
        )
    areas = calibrated(places["area_ha"].to_numpy(), found.values, sums[0] / np.maximum(sums[1], 1))
    return replace(found, places=found.places.assign(area_ha=areas * found.sampled_ha / (areas.sum() or 1)))


def _lowest_lots(places: pd.DataFrame) -> pd.DataFrame:
    lots = np.unique(places["lot"])
    return places if len(lots) <= MOST_CLUSTERS else places[places["lot"] < lots[MOST_CLUSTERS]]


def _check_slopes(unknown_ha: float, forest_ha: float) -> None:
    if unknown_ha >= forest_ha:
        raise InputError("The terrain covers none of the forest, so no slope is known. Check --dtm.")
    if unknown_ha > 0.01 * forest_ha:
        log.warning(
            "The terrain does not cover %.1f ha of the forest, which counts as not steep.", unknown_ha
        )


@dataclass(frozen=True, eq=False)
class BlockSearch:
    """Finds one block's candidates. Each cell is `side` x `side` pixels."""

    forest: ForestGrid
    layout: PlotSpacing
    access: Access
    lattice: PlotLattice
    side: int

    def __call__(self, window: Grid) -> SearchedBlock | None:
        unit, radius = self.forest.xy_unit, self.layout.radius
        halo = math.ceil(radius / (min(window.width, window.height) * unit)) + 2
        block = self.forest.read(window.padded(halo))
        cells = np.s_[halo:-halo, halo:-halo]
        inner = (np.s_[halo * self.side : -halo * self.side],) * 2
        if not block.covered[cells].any():
            return None
        pixels = finer(block.grid, self.side)
        is_forest, is_outside = self._forest_pixels(block, pixels)
        clear = plot_land.clear_of(is_outside, radius / unit, pixels.width, pixels.height)
        slopes = self._slopes(pixels)
        barred = {reason: flags[inner] for reason, flags in self._barred(pixels, slopes).items()}
        land = PlotLand.of(is_forest[inner], clear[inner], barred, self.side)
        counts = {_FOREST: is_forest[inner].sum(), _EDGE_STRIP: land.edge_strip, **land.no_chance}
        if slopes is not None:
            counts[_NO_SLOPE] = (is_forest & np.isnan(slopes))[inner].sum()
        values = plot_land.plot_means(block.values, window.width * unit, radius)[:, *cells]
        backdrop = block.metrics[self.forest.height_band or self.forest.bands[0]][cells]
        return SearchedBlock(
            window,
            self._places(window, land, values),
            self._at_existing(window, values),
            counts,
            np.nansum([values * land.stood_for, np.isfinite(values) * land.stood_for], axis=(2, 3)),
            {BACKDROP: np.where(np.isnan(land.chance), np.nan, backdrop), CHANCE: land.chance},
        )

    def _by_pixel(self, cells: np.ndarray) -> np.ndarray:
        return cells.repeat(self.side, axis=1).repeat(self.side, axis=0)

    def _forest_pixels(self, block: ForestBlock, pixels: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The pixels that are mostly forest, and those that a plot must not touch."""
        forest, share = self.forest, block.covered * block.forest
        is_forest = self._by_pixel(share > 0)
        is_outside = ~is_forest | self._by_pixel(self._is_partly_scanned(block))
        index = np.flatnonzero(self._by_pixel((share > 0) & (share < _WHOLE)))
        if len(index):
            place = Raster(np.empty((0, *pixels.shape)), pixels, forest.crs, [])
            shares = replace(forest.land, classed=None).forest_share(place, index)
            if forest.area is not None:
                shares = shares * forest.area.share(pixels, index, forest.crs)
            if forest.chm is not None:
                shares = shares * np.isfinite(
                    resample(forest.chm, pixels, forest.crs, "nearest").values.flat[index]
                )
            is_forest.flat[index] = shares >= 0.5
            is_outside.flat[index] |= shares < _WHOLE
        return is_forest, is_outside

    def _is_partly_scanned(self, block: ForestBlock) -> np.ndarray:
        """In a raster of lidR's metrics, only the box of a cell's points shows where the scan ends."""
        if self.forest.scanned is not None or not {"n", "area"} <= set(block.metrics.names):
            return np.zeros(block.grid.shape, bool)
        boxes = block.metrics["area"]
        is_at_end = ndimage.maximum_filter(np.isnan(boxes), 3)
        return is_at_end & (boxes < _SPANNED * self.forest.cell_area_m2)

    def _slopes(self, pixels: Grid) -> np.ndarray | None:
        if self.access.elevations is None:
            return None
        heights = resample(self.access.elevations, pixels, self.forest.crs).values[0]
        unit = self.forest.xy_unit
        return plot_land.plot_slopes(heights, pixels.width * unit, pixels.height * unit, self.layout.radius)

    def _barred(self, pixels: Grid, slopes: np.ndarray | None) -> dict[str, np.ndarray]:
        access, unit, barred = self.access, self.forest.xy_unit, {}
        if access.roads is not None:
            is_near = plot_land.near(self._roads, access.max_walk / unit, pixels)
            barred[f"over {access.max_walk:g} m from a road"] = ~is_near
        if slopes is not None:
            barred[f"steeper than {access.max_slope:g}°"] = slopes > access.max_slope
        if access.existing is not None:
            reach = access.keep_off * plot_land.AROUND / unit
            is_near = plot_land.near(shapely.STRtree(access.existing), reach, pixels)
            barred[f"within {access.keep_off:g} m of an existing plot"] = is_near
        return barred

    @cached_property
    def _roads(self) -> shapely.STRtree:
        return shapely.STRtree(self.access.roads)

    def _places(self, window: Grid, land: PlotLand, values: np.ndarray) -> pd.DataFrame:
        pixels = finer(window, self.side)
        top, left = window.offset_in(self.forest.grid)
        places = self.lattice.within(top * self.side, left * self.side, pixels.shape)
        places = _lowest_lots(places[land.allowed[places["row"], places["column"]]]).reset_index(drop=True)
        row, column = places["row"].to_numpy(), places["column"].to_numpy()
        (x, y), cells = pixels.centres(), (row // self.side, column // self.side)
        places = places[["cluster", "member", "lot"]].assign(x=x[column], y=y[row], area_ha=land.gain[cells])
        return places.join(pd.DataFrame(values[:, *cells].T))

    def _at_existing(self, window: Grid, values: np.ndarray) -> np.ndarray:
        if self.access.existing is None:
            return np.empty((0, len(values)))
        row, column = window.locate(*shapely.get_coordinates(self.access.existing).T)
        inside = window.holds(row, column)
        found = values[:, row[inside], column[inside]].T
        return found[np.isfinite(found).any(axis=1)]
