"""Ground filters. Each picks the ground among a cloud's lowest points, whose planes then judge the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from silvarum.errors import require_range
from silvarum.geo.cells import cell_numbers
from silvarum.geo.grid import Grid
from silvarum.kernels import kernel
from silvarum.points.cloud import Cloud
from silvarum.terrain import regrowth
from silvarum.terrain.densify import Densification
from silvarum.terrain.floor import Floor, on_floor, patches
from silvarum.terrain.morphology import objects_by_opening
from silvarum.terrain.neighbours import Neighbours
from silvarum.terrain.pits import find_pits, find_swarms, low_points
from silvarum.terrain.scatter import NO_RISE, in_thin_sheet, sheet_tops

_REACH = 3.0  # metres from its point, beyond which a plane says nothing
_SLACK_BELOW = 0.5  # metres; what is a little under the ground cannot be a plant


@dataclass(frozen=True, eq=False)
class _Facets:
    """Each cell's nearest ground point, and a row for each: x, y, z, two slopes, tolerance and roughness."""

    grid: Grid
    owners: np.ndarray
    planes: np.ndarray


@dataclass(frozen=True)
class GroundSurface:
    """The terrain that a filter found. `scatter` is the filter's."""

    patches: tuple[_Facets, ...]
    scatter: float

    def is_ground(self, cloud: Cloud) -> np.ndarray:
        """Flag the points on the plane of the nearest ground point. Give whole 10 m squares of them."""
        flags = np.zeros(len(cloud), bool)
        for facets in self.patches:
            cells = cell_numbers(facets.grid, cloud.x, cloud.y)
            rises = np.full(len(cloud), NO_RISE, np.int16)
            _flag_on_planes(cloud.x, cloud.y, cloud.z, cells, facets.owners, facets.planes, flags, rises)
            flags[in_thin_sheet(cells, rises)] = True
            if self.scatter:
                roughness = 1000 * facets.planes[facets.owners, 6]
                tops = sheet_tops(facets.grid, cells, rises, roughness, round(1000 * self.scatter))
                flags |= rises <= tops.take(cells)
        return flags


@dataclass(frozen=True)
class GroundFilter(ABC):
    """A way to find ground. `buffer` is how many metres of its surroundings a block needs.

    `scatter` is the thickest sheet of points, in metres, that is all ground if it has the shape of a
    scanner's scatter.

    >>> x, y = np.mgrid[:20.0, :20].reshape(2, -1)
    >>> cloud = Cloud({"x": x, "y": y, "z": 0.1 * x + 5 * (np.hypot(x - 9, y - 9) < 1.5)})
    >>> method = GROUND_FILTERS["default"]
    >>> int((~method.fit(cloud.take(method.candidates(cloud))).is_ground(cloud)).sum())
    9
    """

    buffer: float = field(default=40.0, kw_only=True)
    scatter: float = field(default=0.6, kw_only=True)

    def __post_init__(self) -> None:
        require_range(self, buffer=(0, 100), scatter=(0, 2))

    def candidates(self, cloud: Cloud) -> np.ndarray:
        """Flag all that `fit` needs: the lowest points of each square metre."""
        return on_floor(cloud)

    def fit(self, candidates: Cloud) -> GroundSurface:
        """Find the terrain. The order of the points does not matter."""
        facets = tuple(self._fit_patch(Floor.of(patch)) for patch in patches(candidates))
        return GroundSurface(facets, self.scatter)

    def _fit_patch(self, floor: Floor) -> _Facets:
        low = low_points(floor)
        neighbours = Neighbours.among(floor, low)
        if (swarms := find_swarms(floor, low, neighbours)).any():
            return self._fit_patch(floor.take(~swarms))
        ground = self._choose(floor, ~find_pits(floor, neighbours), low, neighbours)
        points = np.flatnonzero(ground)
        neighbours = Neighbours.among(floor, ground)
        planes = neighbours.planes(points, ground, regrowth.ON_ONE_SLOPE)
        table = np.zeros((len(floor), 7))
        table[points] = np.column_stack(
            [
                floor.grid.west + floor.x[points],
                floor.grid.north - floor.y[points],
                floor.z[points],
                planes.slope_x,
                -planes.slope_y,
                self._tolerance(planes.steepness, floor.sparseness[points]),
                planes.roughness,
            ]
        )
        return _Facets(floor.grid, neighbours.owners.ravel(), table)

    @abstractmethod
    def _choose(self, floor: Floor, sound: np.ndarray, low: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        """Flag the ground among the `sound` points, which are not pits. `neighbours` links the `low` ones."""

    def _tolerance(self, steepness: np.ndarray, sparseness: np.ndarray) -> np.ndarray:
        """Metres above a plane that are still ground: few in a dense scan, to keep out the herbs."""
        return 0.1 + sparseness * (0.2 + 0.6 * steepness)


@dataclass(frozen=True)
class _Opening(GroundFilter):
    """Windows grow to a `radius` in metres, and may lower the terrain by `slope` times their radius."""

    slope: float = 0.15
    radius: int = 18

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range(self, slope=(0, 5), radius=(1, 100))

    def _choose(self, floor: Floor, sound: np.ndarray, low: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        return sound & ~objects_by_opening(floor, sound, self.slope * np.arange(1, self.radius + 1))


@dataclass(frozen=True)
class Smrf(_Opening):
    """The simple morphological filter of Pingel et al. (2013), with their settings for all terrain.

    Windows grow to a `radius` in metres. `slope` is the steepest terrain that they keep, as rise over run. A
    point is ground within `threshold` metres of the surface, plus `scalar` times its slope.

    >>> import silvarum as sv
    >>> cloud = sv.classify_ground(sv.read("plot.laz"), sv.Smrf(slope=0.2, radius=12))
    """

    threshold: float = 0.5
    scalar: float = 1.25
    scatter: float = field(default=0.0, kw_only=True)  # the paper has only its threshold

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range(self, threshold=(0, 10), scalar=(0, 10))

    def _tolerance(self, steepness: np.ndarray, sparseness: np.ndarray) -> np.ndarray:
        return self.threshold + self.scalar * steepness


@dataclass(frozen=True)
class OpenAndRegrow(_Opening):
    """SMRF's opening; then crests and terrace edges grow back, and wide roofs and low plants go.

    It is the default. `radius`, in metres, and `slope`, as rise over run, are those of `Smrf`.

    >>> import silvarum as sv
    >>> cloud = sv.classify_ground(sv.read("plot.laz"), sv.OpenAndRegrow(radius=25))
    """

    def _choose(self, floor: Floor, sound: np.ndarray, low: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        lenient = regrowth.leniency(floor, low)
        ground = low & super()._choose(floor, sound, low, neighbours)
        ground = regrowth.regrow(neighbours, ground, low & sound, lenient)
        neighbours = Neighbours.among(floor, ground)
        return regrowth.without_spikes(neighbours, ground & ~regrowth.roofs(neighbours), lenient)


@dataclass(frozen=True)
class Ptd(GroundFilter):
    """Progressive TIN densification (Axelsson 2000).

    Its limits are those of `densify`.

    >>> import silvarum as sv
    >>> cloud = sv.classify_ground(sv.read("plot.laz"), sv.Ptd())
    """

    densify: Densification = field(default_factory=Densification)

    def _choose(self, floor: Floor, sound: np.ndarray, low: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        return self.densify(floor, sound & low)


GROUND_FILTERS: dict[str, GroundFilter] = {"default": OpenAndRegrow(), "smrf": Smrf(), "ptd": Ptd()}


@kernel
def _flag_on_planes(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    cells: np.ndarray,
    owners: np.ndarray,
    planes: np.ndarray,
    flags: np.ndarray,
    rises: np.ndarray,
) -> None:
    """Also notes `rises` above the planes, in whole millimetres so that they add up in any order."""
    for point in range(len(x)):
        owner = owners[cells[point]] if cells[point] >= 0 else -1
        if owner >= 0:
            dx = x[point] - planes[owner, 0]
            dy = y[point] - planes[owner, 1]
            tolerance = planes[owner, 5]
            rise = z[point] - planes[owner, 2] - dx * planes[owner, 3] - dy * planes[owner, 4]
            near = (dx * dx + dy * dy <= _REACH**2) & (rise >= -tolerance - _SLACK_BELOW)
            flags[point] = near & (rise <= tolerance)
            rises[point] = np.rint(min(max(rise * 1000, 1 - NO_RISE), NO_RISE)) if near else NO_RISE
