"""Repairs after an opening, which cuts off crests and terrace edges, and keeps wide roofs and low plants."""

from __future__ import annotations

import numpy as np

from silvarum.terrain.floor import Floor
from silvarum.terrain.neighbours import Neighbours, RiseLimit

ON_ONE_SLOPE = RiseLimit(0.3, 1.2)  # neighbours further apart in elevation are on two sides of a wall
_CONTINUES = RiseLimit(0.05, 0.05)
# The low wall finds platforms and decks. Alone, it would cut a pitched roof into strips and miss it.
_WALLS = (RiseLimit(1.5, 0.5), RiseLimit(0.75, 0.3))
_ROUNDS = 8


def leniency(floor: Floor, low: np.ndarray) -> np.ndarray:
    """From 0 to 1: how readily a bump at each point is taken for terrain.

    It is 0 in a dense scan, which has points to spare, and among tall vegetation, where shrubs are likely.
    """
    tall, present = (
        floor.count_around(cells, 4).take(floor.cells) for cells in (floor.cells[~low], floor.cells)
    )
    return floor.sparseness * np.maximum(1 - tall / (0.3 * present), 0)


def regrow(low: Neighbours, ground: np.ndarray, among: np.ndarray, lenient: np.ndarray) -> np.ndarray:
    """The ground, with the flagged points that carry on its smooth planes, one ring of neighbours a round."""
    ground = ground.copy()
    front = np.flatnonzero(ground)
    for _ in range(_ROUNDS):
        planes = low.planes(front, ground, ON_ONE_SLOPE)
        # A rough plane is already in the shrubs. Steep and open land are rougher by nature.
        smooth = planes.roughness < 0.05 + 0.2 * planes.steepness + 0.3 * lenient[front]
        front = low.continuing(front[smooth], planes.take(smooth), among & ~ground, _CONTINUES)
        ground[front] = True
    return ground


def roofs(ground: Neighbours) -> np.ndarray:
    """Flag the surfaces that end in a wall downwards along most of their border, however wide they are."""
    walled = []
    for wall in _WALLS:
        segments = ground.segments(wall, wall)
        walled.append((segments.above > 0.6 * segments.border).take(segments.labels))
    return np.logical_or.reduce(walled)


def without_spikes(neighbours: Neighbours, ground: np.ndarray, lenient: np.ndarray) -> np.ndarray:
    """The ground, less the points that stand out from their neighbours by more than those scatter."""
    ground = ground.copy()
    for _ in range(2):  # the second round finds those that a higher one hid
        points = np.flatnonzero(ground)
        planes = neighbours.planes(points, ground)
        spikes = planes.excess > 0.05 + planes.roughness + 0.5 * lenient[points]
        holes = -planes.excess > 1.0 + planes.roughness + 2 * planes.steepness  # the foot of a cliff is none
        ground[points[spikes | holes]] = False
    return ground
