"""The engine's stages between decoding and the products: noise, ground, heights and thinning."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from silvarum.canopy.pulses import PulseThinning
from silvarum.engine.assemble import tallied
from silvarum.engine.job import Workload
from silvarum.engine.lattice import BIN, bins_of
from silvarum.engine.store import Arrays
from silvarum.engine.view import Entry, View
from silvarum.geo.grid import STEPS_PER_METRE, Grid, bounds_of, padded
from silvarum.geo.rasters import overlap
from silvarum.kernels import lean_kernel, unsigned
from silvarum.pipeline.survey.structures import overview_entry
from silvarum.points.cloud import GROUND, LOW_NOISE, UNCLASSIFIED, WATER, Cloud
from silvarum.terrain.floor import CELL
from silvarum.terrain.ground import GroundFilter
from silvarum.terrain.noise import NoiseFilter
from silvarum.terrain.raster_terrain import RasterTerrain
from silvarum.terrain.scatter import SQUARE
from silvarum.terrain.sunken import find_sunken
from silvarum.terrain.surface import BinnedGround, GroundTin

POINT_REACH = 50.0  # metres beyond the ground's hull within which a point still gets a height
CELL_REACH = 10.0  # and a cell of the terrain model, a value
NO_HEIGHT = np.iinfo(np.int32).min
_XYZ = ("x", "y", "z")


@dataclass(frozen=True)
class Denoise:
    """Labels unlabelled noise and stops keeping it. In raw files, flags the `candidate` ground points."""

    noise: NoiseFilter | None
    ground: GroundFilter | None
    name: ClassVar = "noise"

    @property
    def workload(self) -> Workload:
        return Workload(self.noise.buffer + CELL, 55, 0.025) if self.noise else Workload(CELL, 55, 0.005)

    def __call__(self, view: View) -> Arrays:
        own, entry = view.own, {}
        kept, raw = own["kept"], self.ground is not None and own["raw"].any()
        if not kept.any() or not (self.noise or raw):
            return {"candidate": np.zeros(len(kept), bool)}
        buffer = (self.noise.buffer if self.noise else 0) + (CELL if raw else 0)
        cloud = view.buffered(buffer, [*_XYZ, "classification", "raw"])
        verdicts = self.noise(cloud) if self.noise else np.zeros(len(cloud), np.uint8)
        if verdicts.any():  # the vendor's ground is no unlabelled noise, however sparse it is
            verdicts[np.isin(cloud["classification"], [GROUND, WATER]) & ~cloud["raw"]] = 0
        if self.noise:
            theirs = np.flatnonzero(cloud["classification"] == np.uint8(GROUND))
            theirs = theirs[~cloud["raw"][theirs]]
            ground = Cloud({name: cloud[name].take(theirs) for name in _XYZ})
            verdicts[theirs[find_sunken(ground)]] = LOW_NOISE
        ours = verdicts[: np.count_nonzero(kept)]
        if ours.any():
            noisy = np.flatnonzero(kept)[ours > 0]
            entry = {"kept": kept.copy(), "classification": own["classification"].copy()}
            entry["kept"][noisy], entry["classification"][noisy] = False, ours[ours > 0]
            entry |= tallied(found_noise=len(noisy))
        entry["candidate"] = np.zeros(len(kept), bool)
        if raw and self.ground:
            eligible = cloud["raw"] & (verdicts == 0)
            eligible[eligible.copy()] = self.ground.candidates(
                cloud if eligible.all() else cloud.take(eligible)
            )
            entry["candidate"][kept] = eligible[: len(ours)]
        return entry


@dataclass(frozen=True)
class Classify:
    """Finds the ground of raw files, on fixed blocks. Flags every `ground` point, water included."""

    ground: GroundFilter | None
    name: ClassVar = "ground"

    def __call__(self, view: View) -> Arrays:
        own = view.own
        entry, classes, kept = {}, own["classification"], own["kept"]
        if self.ground and (judged := own["raw"] & kept & (classes != WATER)).any():
            around = padded(bins_of(view.chunk.block).bounds, self.ground.buffer)
            view.depend_on(around)
            fit = self.ground.fit
            surface = view.once_a_block("ground", lambda: fit(view.points(around, _XYZ, where="candidate")))
            found = np.zeros(len(kept), bool)
            found[kept] = surface.is_ground(view.buffered(SQUARE, _XYZ))[: np.count_nonzero(kept)]
            others = np.where(classes > GROUND, classes, UNCLASSIFIED)
            entry["classification"] = classes = np.where(
                judged, np.where(found, GROUND, others), classes
            ).astype(np.uint8)
            entry |= tallied(classified=np.count_nonzero(judged))
        ground = kept & ((classes == GROUND) | (classes == WATER))
        counts = tallied(
            ground=np.count_nonzero(ground), no_return_number=np.count_nonzero(own["return_number"] == 0)
        )
        return entry | counts | {"ground": ground, "ground_bins": view.own_bins(ground)}


@dataclass(frozen=True)
class Heights:
    """Gives each point its `height`, and stops keeping those with none. With a resolution, makes `dtm`."""

    resolution: float | None
    normalised: bool
    raster: RasterTerrain | None
    overview: bool = False  # for the search for structures
    name: ClassVar = "heights"
    workload: ClassVar = Workload(BIN, 40, 0.05)

    def __call__(self, view: View) -> Arrays:
        terrain = _FromRaster(view, self.raster) if self.raster else _FromGround(view)
        entry = {"height": view.own["z"]}
        if not self.normalised and len(view.own["z"]):
            # The TIN passes through the ground points, so their height is 0 with no search.
            asked = np.arange(len(view.own["z"])) if self.raster else np.flatnonzero(~view.own["ground"])
            entry = _heights(view.own, asked, *terrain.at(view.own_cloud(("x", "y"), asked), POINT_REACH))
        if self.resolution:
            grid = Grid.centred_in(view.bounds, self.resolution)
            entry["dtm"] = terrain.model(grid).astype(np.float32)
        return entry | overview_entry(view, entry) if self.overview else entry


@dataclass(frozen=True)
class Thin:
    thinning: PulseThinning
    name: ClassVar = "thinned"

    @property
    def workload(self) -> Workload:
        return Workload(self.thinning.buffer, 70, 0.1)

    def __call__(self, view: View) -> Arrays:
        kept = view.own["kept"].copy()
        before = np.count_nonzero(kept)
        if before:
            kept[kept.copy()] = self.thinning(view.buffered(self.thinning.buffer, self.thinning.fields))[
                :before
            ]
        return {"kept": kept} | tallied(thinned=before - np.count_nonzero(kept))


class _FromGround:
    """The TIN of the ground in a chunk's block and the eight around it."""

    def __init__(self, view: View) -> None:
        self._view, self._occupied = view, view.flagged_bins("ground_bins")

    @cached_property
    def _terrain(self) -> GroundTin:
        load = partial(self._view.points_in_bins, fields=_XYZ, where="ground")
        return GroundTin(BinnedGround(self._view.bins, self._occupied, load), self._view.bounds)

    def at(self, places: Cloud, reach: float) -> tuple[np.ndarray, np.ndarray]:
        found = self._terrain.at(places.x, places.y, reach)
        self._view.depend_on(self._terrain.looked)
        return found

    def model(self, grid: Grid) -> np.ndarray:
        """Cells outside the box around the ground need no search, which keeps scattered plots cheap."""
        values, near = np.full(grid.shape, np.nan), grid.window(0, 0, 0, 0)
        if self._occupied.any():
            (x, y), (rows, columns) = self._view.bins.centres(), np.nonzero(self._occupied)
            box = padded(bounds_of(x[columns], y[rows]), self._view.bins.width / 2 + CELL_REACH)
            near = Grid.covering(box, grid.width)
        part = overlap(grid, near)[0]
        if values[part].size < values.size:
            self._view.depend_on(self._view.bins.bounds)
        if values[part].size:
            places = _centres(grid.window(part[0].start, part[1].start, *values[part].shape), self._view)
            values[part] = self.at(places, CELL_REACH)[0].reshape(values[part].shape)
        return values


@dataclass(frozen=True)
class _FromRaster:
    view: View
    raster: RasterTerrain

    def at(self, places: Cloud, reach: float) -> tuple[np.ndarray, np.ndarray]:
        elevations = self.raster.at(places)
        return elevations, np.flatnonzero(np.isnan(elevations))

    def model(self, grid: Grid) -> np.ndarray:
        """The raster, resampled, in the bins that have points."""
        places, view = _centres(grid, self.view), self.view
        own = Grid.centred_in(view.bounds, view.bins.width)
        occupied = view.own_bins(view.own["kept"])[own.locate(places.x, places.y)]
        values = np.full(len(places), np.nan)
        values[occupied] = self.raster.at(places.take(occupied))
        return values.reshape(grid.shape)


def _centres(grid: Grid, view: View) -> Cloud:
    x, y = np.meshgrid(*grid.centres())
    return Cloud({"x": x.ravel(), "y": y.ravel()}, view.frame)


def _heights(own: Entry, asked: np.ndarray, ground: np.ndarray, outside: np.ndarray) -> Arrays:
    """`ground` is under the points at `asked`. Those `outside` lie beyond its hull, and some have NaN."""
    unknown = np.isnan(ground[outside])
    ground[outside[unknown]] = 0
    height, kept = np.zeros_like(own["z"]), own["kept"]
    _subtract_ground(own["z"], asked, ground, height)
    lost = asked[outside[unknown]]
    entry = {"height": height} | tallied(
        extrapolated=kept[asked[outside[~unknown]]].sum(), no_terrain=kept[lost].sum()
    )
    if len(lost):
        entry["kept"] = kept.copy()
        entry["kept"][lost], height[lost] = False, NO_HEIGHT
    return entry


@lean_kernel
def _subtract_ground(z: np.ndarray, asked: np.ndarray, ground: np.ndarray, height: np.ndarray) -> None:
    for place in range(len(asked)):
        point = unsigned(asked[place])
        height[point] = z[point] - np.int32(np.rint(ground[place] * STEPS_PER_METRE))
