"""Tree tops as local maxima of the points' heights (Popescu and Wynne 2004), and tree ids."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from silvarum.errors import InputError
from silvarum.geo.cells import cell_numbers, chain_by_cell, highest_by_cell, outranks
from silvarum.geo.grid import Grid, bounds_of
from silvarum.kernels import inline_kernel, lean_kernel, unsigned
from silvarum.points.cloud import Cloud

ID_COLUMNS, ID_STEPS_A_METRE = 2**26, 20  # the lattice that `tree_ids` numbers
LEAST_WINDOW, MOST_WINDOW = 0.5, 50.0
_TALLEST = 120.0  # metres: the window grows no further


@dataclass(frozen=True, init=False)
class LocalMaxima:
    """A top is a point that no other within a circular window is higher than.

    The window's diameter is `window` + `growth` x the point's height, in metres. Of equally high points,
    the westernmost wins. A `window` that is given stays fixed, unless `growth` is given too. Points under
    `min_height` metres are no tops.

    >>> LocalMaxima()
    LocalMaxima(window=2.5, growth=0.07, min_height=2.0)
    >>> LocalMaxima(window=4)
    LocalMaxima(window=4, growth=0.0, min_height=2.0)
    """

    window: float = 2.5
    growth: float = 0.07
    min_height: float = 2.0

    def __init__(
        self, window: float | None = None, growth: float | None = None, min_height: float | None = None
    ) -> None:
        if growth is None and window is not None:
            growth = 0.0
        for name, value in {"window": window, "growth": growth, "min_height": min_height}.items():
            object.__setattr__(self, name, getattr(LocalMaxima, name) if value is None else value)
        if not (self.window >= LEAST_WINDOW and self.growth >= 0 and 2 * self.buffer <= MOST_WINDOW):
            raise InputError(
                f"A window of {self.window} m, growing by {self.growth} a metre of height, is not between "
                f"{LEAST_WINDOW} and {MOST_WINDOW:g} m wide for trees up to {_TALLEST:g} m. Change --window."
            )
        if not self.min_height <= _TALLEST:
            raise InputError(f"--min-height {self.min_height} is not a height of up to {_TALLEST:g} metres.")

    @property
    def buffer(self) -> float:
        return (self.window + self.growth * _TALLEST) / 2

    def __call__(self, cloud: Cloud) -> np.ndarray:
        """The positions of the tops among points with `height`."""
        if not len(cloud):
            return np.empty(0, np.int32)
        x, y, height = cloud.x, cloud.y, cloud["height"]
        # A cell lies wholly in the window of each of its points, so only its highest can be a top.
        size = 0.22 * self.window
        reach = math.ceil(self.buffer / size)
        grid = Grid.covering(bounds_of(x, y), size).padded(reach + 1)
        cells, count = cell_numbers(grid, x, y), grid.rows * grid.columns
        highest = highest_by_cell(cells, height, count)
        steps, nearest, furthest = _cells_outwards(reach)
        around = (steps @ np.array([grid.columns, 1]), nearest * size, furthest * size)
        window = float(self.window), float(self.growth)
        tops = np.empty(count, np.int32)
        tops = tops[: _find_hopeful(highest, grid.columns, float(self.min_height), tops)]
        _find_tops((x, y, height), highest, *chain_by_cell(cells, count), around, window, tops)
        return tops[tops >= 0]


@lru_cache(maxsize=8)
def _cells_outwards(reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps to the cells around one, nearest first; and how near and how far their points can be."""
    steps = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    nearest, furthest = (np.hypot(*(np.abs(steps) + more).clip(0).T) for more in (-1.001, 1.001))
    order = np.lexsort([furthest, nearest])[1:]
    return steps[order], nearest[order], furthest[order]


def tree_ids(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Ids from apex positions in metres: above 0, below 2^53, and distinct for apexes 5 cm apart.

    They repeat only after 3,355 km, and owe nothing to tiles, chunks or other trees.
    """
    column, row = (
        np.floor(values * ID_STEPS_A_METRE + 1e-4).astype(np.int64) % ID_COLUMNS for values in (x, y)
    )
    return row * ID_COLUMNS + column + 1


@lean_kernel
def _find_hopeful(highest: np.ndarray, columns: int, min_height: float, cells: np.ndarray) -> int:
    """List and count the cells no lower than the four beside them, which lie wholly in the window."""
    count = 0
    for cell in range(columns, len(highest) - columns):
        own = highest[unsigned(cell)]
        is_lower = False
        for step in (-columns, -1, 1, columns):
            is_lower |= highest[unsigned(cell + step)] > own
        cells[unsigned(count)] = cell
        count += (own >= min_height) & (not is_lower)
    return count


@lean_kernel
def _find_tops(
    points: tuple[np.ndarray, np.ndarray, np.ndarray],
    highest: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    around: tuple[np.ndarray, np.ndarray, np.ndarray],
    window: tuple[float, float],
    tops: np.ndarray,
) -> None:
    """Replace each cell in `tops` by its highest point, or by -1 if another in its window outranks that."""
    (x, y, height), (steps, nearest, _) = points, around
    for place in range(len(tops)):
        cell, tops[place] = tops[place], -1
        own = highest[unsigned(cell)]
        radius = (window[0] + window[1] * min(max(own, 0), _TALLEST)) / 2
        if _has_higher_cell_inside(highest, cell, around, radius):
            continue
        point: Any = np.int64(first[cell])
        other = point
        while other >= 0:
            point, other = other if outranks(x, y, height, other, point) else point, following[other]
        beaten = False
        for near in range(len(steps)):
            if beaten or nearest[near] > radius:
                break
            other = first[cell + steps[near]] if highest[unsigned(cell + steps[near])] >= own else -1
            while other >= 0 and not beaten:
                is_near = (x[other] - x[point]) ** 2 + (y[other] - y[point]) ** 2 <= radius * radius + 1e-7
                beaten, other = is_near and outranks(x, y, height, other, point), following[other]
        tops[place] = -1 if beaten else point


@inline_kernel
def _has_higher_cell_inside(
    highest: np.ndarray, cell: int, around: tuple[np.ndarray, np.ndarray, np.ndarray], radius: float
) -> bool:
    """Most cells lose to one that lies wholly in the window, which needs no look at any point."""
    steps, _, furthest = around
    for near in range(len(steps)):
        if furthest[near] >= radius:
            break
        if highest[unsigned(cell + steps[near])] > highest[unsigned(cell)]:
            return True
    return False
