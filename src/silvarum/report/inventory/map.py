"""The inventory's map: pictures and outlines, stored once for both the screen and paper.

Their size is bounded, whatever the survey's. Positions count from the map's north-west corner.
"""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from matplotlib.colors import LightSource
from PIL import Image

from silvarum.area.field.attributes import CHOSEN, SIZES, WOOD
from silvarum.area.field.screens import OK
from silvarum.geo.crs import metres_per_unit
from silvarum.geo.grid import Bounds, Grid, enclosing
from silvarum.geo.ramps import Ramp
from silvarum.geo.rasters import open_raster, read_thinned
from silvarum.outputs import PathLike
from silvarum.report.inventory.contents import MEAN_CANOPY_HEIGHT, Column, Contents
from silvarum.tables.units import FOOT

_COLOURS = 32
_STEPS = 50_000  # along the map's longer side
_MOST_VERTICES = 200_000
_FINE_CELLS = 1500  # a side
_MOST_THINNING = 12  # past this, a sample of canopy cells is only speckle, and slow to read
_LONGEST_LABEL = 17  # characters
_MOST_PRINTED_LABELS = 200
_CANOPY_HEIGHT = Column("height_m", "Canopy height", "m", "ft")
_ELEVATION = Column("ground_height_m", "Terrain elevation", "m", "ft")


@dataclass(frozen=True)
class Legend:
    label: str
    ramp: Ramp

    @classmethod
    def of(cls, contents: Contents, column: Column, ramp: Ramp) -> Legend:
        """A column's legend. A ramp's round numbers may pass 100, which a share's must not."""
        if column.unit == "%" and ramp.high > 100:
            ramp = Ramp(ramp.colours, max(0, 100 - (ramp.high - ramp.low)), 100)
        return cls(contents.heading(column), ramp)

    @property
    def colours(self) -> list[str]:
        return [f"#{colour.tobytes().hex()}" for colour in self.ramp.palette(_COLOURS)]

    @property
    def ticks(self) -> list[str]:
        """Five, or as many as the bar has room for."""
        ticks = [f"{value:,.10g}" for value in self.ramp.values(5)]
        longest = max(map(len, ticks))
        return ticks if longest <= 4 else ticks[::2] if longest <= 10 else ticks[::4]


@dataclass(frozen=True)
class MapLayer:
    """A picture, as a data URL, and its left, top, width and height."""

    label: str
    picture: str
    box: list[int]
    legend: Legend


@dataclass(frozen=True)
class MapSheet:
    """The map's extent, in the CRS's units, cut into whole steps: those are short to write."""

    bounds: Bounds
    xy_unit: float

    @property
    def step(self) -> float:
        west, south, east, north = self.bounds
        return max(east - west, north - south) / _STEPS

    @property
    def size(self) -> list[int]:
        return self.box(self.bounds)[2:]

    def place(self, xy: np.ndarray) -> np.ndarray:
        return np.round((xy - [self.bounds[0], self.bounds[3]]) * [1, -1] / self.step).astype(int)

    def box(self, bounds: Bounds) -> list[int]:
        west, south, east, north = bounds
        corner, opposite = self.place(np.array([[west, north], [east, south]]))
        return [*corner.tolist(), *(opposite - corner).tolist()]

    def scale_bar(self, imperial: bool) -> tuple[str, float]:
        """A round length of up to a quarter of the width, and its steps."""
        unit, step = ("ft", self.step * self.xy_unit / FOOT) if imperial else ("m", self.step * self.xy_unit)
        most = self.size[0] * step / 4
        power = 10 ** math.floor(math.log10(most))
        length = max(each * power for each in (1, 2, 5) if each * power <= most)
        return f"{length:,.10g} {unit}", round(length / step)


@dataclass(frozen=True, eq=False)
class ReportMap:
    sheet: MapSheet
    layers: list[MapLayer]
    outlines: str  # SVG path data, a line a stand
    labels: list[tuple[str, int, int]]  # each stand's name, cut short, and its place
    plots: list[dict[str, Any]]
    is_imperial: bool

    @classmethod
    def of(cls, contents: Contents) -> ReportMap:
        stands = contents.shown_stands
        shapes = stands.geometry.to_numpy()
        sheet = MapSheet(_extent(contents), metres_per_unit(stands.crs))
        centres = shapely.point_on_surface(shapes)
        centres[shapely.is_missing(centres) | shapely.is_empty(centres)] = shapely.Point(sheet.bounds[:2])
        places = sheet.place(shapely.get_coordinates(centres)).tolist()
        labels = [(_short(str(name)), x, y) for name, (x, y) in zip(stands["stand_id"], places, strict=True)]
        layers, plots = list(_layers(contents, sheet)), list(_plots(contents, sheet))
        return cls(sheet, layers, _outlines(shapes, sheet), labels, plots, contents.is_imperial)

    def printed_labels(self, type_size: float) -> list[tuple[str, int, int]]:
        """The labels that lie on the map and overlap no earlier one, in type of so many steps."""
        kept: dict[tuple[str, int, int], float] = {}  # with half its width
        width, height = self.sheet.size
        for name, x, y in self.labels if len(self.labels) <= _MOST_PRINTED_LABELS else []:
            half = 0.33 * type_size * len(name)
            if not (0 < x < width and 0 < y < height):
                continue
            x = round(min(max(x, half), width - half))  # so that the map's edge does not cut it
            is_clear = all(
                abs(x - at[1]) > half + its or abs(y - at[2]) > type_size for at, its in kept.items()
            )
            if is_clear:
                kept[name, x, y] = half
        return list(kept)

    @property
    def settings(self) -> dict[str, Any]:
        """What the page's script needs, besides what it reads from the page."""
        return {
            "size": self.sheet.size,
            "stepMetres": self.sheet.step * self.sheet.xy_unit,
            "imperial": self.is_imperial,
            "labels": self.labels,
            "plots": self.plots,
        }


def _extent(contents: Contents) -> Bounds:
    """The survey, and the stands that reach into it: but one that reaches far beyond must not shrink it."""
    west, south, east, north = survey = contents.grid.bounds
    scanned = contents.shown_stands[contents.shown_stands["covered_share"] > 0]
    if scanned.empty:
        return survey
    reach = max(east - west, north - south) / 4
    near = np.clip(scanned.total_bounds, [west - reach, south - reach] * 2, [east + reach, north + reach] * 2)
    return enclosing([survey, tuple(near)])


def _short(name: str) -> str:
    """A name cut to fit the map. Like names tend to differ at their ends.

    >>> _short("Northern Ridge Compartment 12b")
    'Northern…ment 12b'
    """
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half].rstrip()}…{name[-half:].lstrip()}"


def _layers(contents: Contents, sheet: MapSheet) -> Iterator[MapLayer]:
    def coloured(
        column: Column, values: np.ndarray, grid: Grid, lossless: bool, light: np.ndarray | None = None
    ) -> MapLayer:
        values = values / contents.size(column.name)
        legend = Legend.of(contents, column, Ramp.over(column.name, values))
        ramp = legend.ramp
        palette = np.vstack([np.column_stack([ramp.palette(_COLOURS), [255] * _COLOURS]), [255, 255, 255, 0]])
        pixels = palette.astype(np.uint8)[ramp.steps(values, _COLOURS)]
        if light is not None:
            pixels[..., :3] = np.clip(pixels[..., :3] * light[..., None], 0, 255)
        return MapLayer(column.label, _picture(pixels, lossless), sheet.box(grid.bounds), legend)

    if canopy := _fine(contents.rasters.get("chm")):
        yield coloured(_CANOPY_HEIGHT, *canopy, lossless=False)
    else:
        yield coloured(MEAN_CANOPY_HEIGHT, contents.maps["canopy"], contents.grid, lossless=True)
    for each in dict.fromkeys([*contents.attributes, *contents.attributes_in(SIZES, WOOD, CHOSEN)]):
        if each.map_name in contents.maps:
            yield coloured(Column.mean_of(each), contents.maps[each.map_name], contents.grid, lossless=True)
    if terrain := _fine(contents.rasters.get("dtm")):
        elevations, grid = terrain
        light = _light(elevations, grid.width * sheet.xy_unit)
        yield coloured(_ELEVATION, elevations, grid, lossless=False, light=light)


def _fine(path: PathLike | None) -> tuple[np.ndarray, Grid] | None:
    if path is None:
        return None
    grid = open_raster(path).grid
    step = math.ceil(max(grid.shape) / _FINE_CELLS)
    if step > _MOST_THINNING or min(grid.shape) < 2 * step:
        return None
    return read_thinned(path, step)


def _light(elevations: np.ndarray, cell_m: float) -> np.ndarray:
    """How much a sun in the north-west brightens each cell: 1 on level ground."""
    south, east = np.gradient(elevations, cell_m)
    towards_sun = LightSource().direction
    light = (towards_sun[2] - east * towards_sun[0] + south * towards_sun[1]) / np.sqrt(
        1 + east**2 + south**2
    )
    return 0.35 + 0.65 * np.nan_to_num(light / towards_sun[2], nan=1).clip(0)


def _picture(pixels: np.ndarray, lossless: bool) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "WEBP", lossless=lossless, quality=30 if lossless else 80, method=1)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _outlines(shapes: np.ndarray, sheet: MapSheet) -> str:
    tolerance = sheet.step
    shapes = shapely.simplify(shapes, tolerance)
    while (
        shapely.get_num_coordinates(shapes).sum() > _MOST_VERTICES and tolerance < sheet.step * _STEPS / 100
    ):
        tolerance *= 2
        shapes = shapely.simplify(shapes, tolerance)
    parts, owners = shapely.get_parts(shapes, return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    lines = [""] * len(shapes)
    for ring, stand in zip(rings, owners[of_part], strict=True):
        corners = sheet.place(shapely.get_coordinates(ring)[:-1])
        moves = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist()))
        lines[stand] += f"M{corners[0, 0]} {corners[0, 1]}l{moves}z"
    return "\n".join(lines)


def _plots(contents: Contents, sheet: MapSheet) -> Iterator[dict[str, Any]]:
    if contents.modelled is None or not contents.shows_plots:
        return
    plots = contents.modelled.plots.dropna(subset=["x", "y"])
    columns = [Column.mean_of(each) for each in contents.attributes]
    facts = [
        [
            f"{each.label}: {value} {contents.unit(each)}" if value else ""
            for value, _ in contents.cells(each, plots)
        ]
        for each in columns
    ]
    places = sheet.place(plots[["x", "y"]].to_numpy(float)).tolist()
    for name, status, place, *lines in zip(plots["plot_id"], plots["status"], places, *facts, strict=True):
        note = "Measured in the field" if status == OK else f"Left out: {status}"
        yield {"at": place, "used": status == OK, "lines": [f"Plot {name}", note, *filter(None, lines)]}
