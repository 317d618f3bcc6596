"""The leader: the shape, returns and intensity of the few metres under a tree's own apex.

Species differ most here (McGaughey et al. 2024, doi:10.3390/rs16040603), as a fir's upright shoot does from
a hemlock's nodding one. A segment's highest point is often a neighbour's bough, so the apex is sought first.
All variables are lengths, shares or means, which do not grow with the number of points.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.statistics import (
    Columns,
    Statistic,
    deviation,
    mean,
    quantile,
    ratio,
    share,
    summarise,
)

_MIDDLES = (0.6, 0.4, 0.2)  # of the points' root mean square distance from their centre
_GAP_M, _GAP_SPACINGS = 0.4, 12  # a gap is at least this long, in metres and in point spacings
_STEPS_M, _STEP_SPACINGS = (0.5, 0.3, 0.3), 2.5  # likewise, a step sideways while climbing from each middle
_STEEPEST = 3.0  # a more central top may be this much lower for each metre that it is further in
_LOOSE_SHARE, _BENEATH_M = 0.1, 3.0  # a clump over a gap is loose if it is this small beside what is beneath
# A top that is this much higher than the apex, and this far aside, is a neighbour's. The tree's own side
# reaches `_OWN_SHARE` of the way to it.
_OVER_M, _ASIDE_M, _OWN_SHARE = 0.3, 0.7, 0.35

_CYLINDERS = ("tip", "top", "crown")
_RADII_M, _DEPTHS_M = (0.5, 1.0, 2.0), (1.5, 3.0, 6.0)
_SLICES_M = (0.25, 0.5, 1.0, 2.0, 3.0, 4.5, 6.0)  # the depths at which they end
_CONE_M, _CONE_SLOPE = 0.5, 0.5  # a slice's radius at the apex, and its growth with depth

# A point's values, and its flags. Each cylinder has a flag, from that of the first.
_DEPTH, _RADIUS, _INTENSITY = range(3)
_FIRST, _LATER, _SINGLE, _IN_CYLINDER = (1 << bit for bit in range(4))


def _cylinder_statistics(name: str, inside: int) -> dict[str, Statistic]:
    return {
        **{f"leader_{name}_depth_q{q}_m": quantile(_DEPTH, q, inside) for q in (1, 5, 10, 25, 50, 75)},
        f"leader_{name}_depth_mean_m": mean(_DEPTH, inside),
        f"leader_{name}_depth_sd_m": deviation(_DEPTH, inside),
        f"leader_{name}_radius_m": mean(_RADIUS, inside),
        f"returns_leader_{name}_first_share": share(_FIRST, inside),
        f"returns_leader_{name}_single_share": share(_SINGLE, inside | _FIRST),
        f"intensity_leader_{name}_mean": mean(_INTENSITY, inside),
        f"intensity_leader_{name}_sd": deviation(_INTENSITY, inside),
        f"intensity_leader_{name}_first_mean": mean(_INTENSITY, inside | _FIRST),
        f"intensity_leader_{name}_single_mean": mean(_INTENSITY, inside | _SINGLE),
        f"intensity_leader_{name}_later_mean": mean(_INTENSITY, inside | _LATER),
    }


_STATISTICS = {
    name: statistic
    for place, cylinder in enumerate(_CYLINDERS)
    for name, statistic in _cylinder_statistics(cylinder, _IN_CYLINDER << place).items()
}
_OF_SLICES = tuple(
    f"leader_{depth * 100:.0f}cm_{part}"
    for depth in _SLICES_M
    for part in ("log_share", "radius_m", "lean_m")
)
LEADER = ("leader_overtopped_m", *_STATISTICS, *_OF_SLICES)
# The narrowest cylinder, every other slice, and the statistics that say least beside the rest.
_DETAILS = ("_tip_", "_50cm_", "_200cm_", "_450cm_", "_q1_", "_q25_", "_q75_", "_sd", "_later_")
LEADER_DETAILS = tuple(name for name in LEADER if any(part in name for part in _DETAILS))


def leader_variables(trees: TreePoints, wanted: Collection[str]) -> Columns:
    """Those `wanted` of `LEADER`. A part that holds no point gives NaN."""
    cloud = trees.cloud
    points = cloud.x, cloud.y, cloud["height"]
    apexes = own_apexes(trees.counts, *points)
    is_first, is_single = cloud["return_number"] <= 1, cloud["number_of_returns"] <= 1
    counts, values, kinds, moments = _under_apexes(
        trees.counts, apexes, *points, cloud["intensity"].astype(float), is_first, is_single
    )
    found = summarise(counts, values, kinds, {n: _STATISTICS[n] for n in wanted if n in _STATISTICS})
    found |= dict(zip(_OF_SLICES, _slice_shapes(moments), strict=True))
    found["leader_overtopped_m"] = cloud["height"][trees.apex] - cloud["height"][apexes]
    return {name: found[name] for name in wanted}


def _slice_shapes(moments: np.ndarray) -> np.ndarray:
    """`_OF_SLICES` x trees: each slice's share of the points, its spread, and its middle's offset."""
    count, east, north, squares = moments.T
    lean = ratio(np.sqrt(east**2 + north**2), count)
    radius = np.sqrt(np.maximum(ratio(squares, count) - lean**2, 0))
    shares = np.log10(count / count.sum(axis=0) + 1e-4)
    return np.stack([shares, radius, lean], axis=1).reshape(len(_OF_SLICES), -1)


@kernel
def own_apexes(counts: np.ndarray, x: np.ndarray, y: np.ndarray, height: np.ndarray) -> np.ndarray:
    """The position of each tree's apex among points in the order of `TreePoints`.

    It is reached by climbing from the top of the crown's middle, where no neighbour's bough reaches as a
    rule. What hangs loose over that top, as a bird or a twig, is passed over. A climb that leads out of the
    middle may have gone up a neighbour, so it is tried again from further in.
    """
    apexes, central, outwards = np.empty(len(counts), np.int64), np.empty(len(x), np.int64), np.empty(len(x))
    end = 0
    for tree in range(len(counts)):
        start, end = end, end + counts[tree]
        run = slice(start, end)
        apexes[tree] = start + _own_apex(x[run], y[run], height[run], outwards[run], central)
    return apexes


@kernel
def _own_apex(
    x: np.ndarray, y: np.ndarray, height: np.ndarray, outwards: np.ndarray, central: np.ndarray
) -> int:
    spread = _from_centre(x, y, outwards)
    spacing = spread * np.sqrt(2 * np.pi / len(x))  # as if the points filled a disc
    gap, first = max(_GAP_M, _GAP_SPACINGS * spacing), -1
    for attempt, middle in enumerate(_MIDDLES):
        count = 0
        for point in range(len(x) - 1, -1, -1):
            central[count] = point
            count += outwards[point] <= middle * spread
        step = max(_STEPS_M[attempt], _STEP_SPACINGS * spacing)
        top = _climb(x, y, height, _attached_top(height, central[:count], gap), step, gap)
        first = top if first < 0 else first
        is_high = height[first] - height[top] <= _STEEPEST * (outwards[first] - outwards[top])
        if is_high and outwards[top] <= _MIDDLES[0] * spread:
            return top
    return first


@kernel
def _from_centre(x: np.ndarray, y: np.ndarray, outwards: np.ndarray) -> float:
    """Fill in each point's distance from the centre of all, and return its root mean square."""
    east = north = squares = 0.0
    for point in range(len(x)):
        east += x[point] - x[-1]
        north += y[point] - y[-1]
    centre_x, centre_y = x[-1] + east / len(x), y[-1] + north / len(x)
    for point in range(len(x)):
        square = (x[point] - centre_x) ** 2 + (y[point] - centre_y) ** 2
        outwards[point] = np.sqrt(square)
        squares += square
    return np.sqrt(squares / len(x))


@kernel
def _attached_top(height: np.ndarray, central: np.ndarray, gap: float) -> int:
    """The highest of the `central` points that is not in a loose clump; with none, the highest point."""
    if not len(central):
        return len(height) - 1
    top = 0
    for place in range(1, len(central)):
        if place - top > _LOOSE_SHARE * len(central):
            break
        level = height[central[place]]
        if height[central[place - 1]] - level > gap + 1e-6:
            beneath = place
            while beneath < len(central) and level - height[central[beneath]] < _BENEATH_M:
                beneath += 1
            if place - top <= _LOOSE_SHARE * (beneath - place):
                top = place
    return central[top]


@kernel
def _climb(x: np.ndarray, y: np.ndarray, height: np.ndarray, top: int, step: float, gap: float) -> int:
    """Go on to the highest point within a `step` sideways and a `gap` up, for as long as there is one."""
    while True:
        start = top
        for point in range(start + 1, len(x)):
            if height[point] - height[start] > gap + 1e-6:
                break
            if (x[point] - x[start]) ** 2 + (y[point] - y[start]) ** 2 < step**2 + 1e-6:
                top = point
        if top == start:
            return top


@kernel
def _under_apexes(
    sizes: np.ndarray,
    apexes: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    height: np.ndarray,
    intensity: np.ndarray,
    is_first: np.ndarray,
    is_single: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each tree's number of points in its cylinders, and their values and flags; less a neighbour's side.

    Last come each slice's count, and its sums of the offsets east and north and of their squares.
    """
    counts, moments = np.zeros(len(sizes), np.int64), np.zeros((len(sizes), len(_SLICES_M), 4))
    values, kinds = np.empty((3, len(x))), np.empty(len(x), np.int32)
    size = end = 0
    for tree, apex in enumerate(apexes):
        start, end = end, end + sizes[tree]
        over_east, over_north = x[end - 1] - x[apex], y[end - 1] - y[apex]
        aside = over_east**2 + over_north**2
        is_overtopped = height[end - 1] - height[apex] > _OVER_M + 1e-6 and aside > _ASIDE_M**2 + 1e-6
        own_side = _OWN_SHARE * aside + 1e-6 if is_overtopped else np.inf
        layer, before = 0, size
        for point in range(apex, start - 1, -1):
            depth = np.rint((height[apex] - height[point]) * 1e5) / 1e5
            if not depth <= _SLICES_M[-1]:
                break
            while depth > _SLICES_M[layer]:
                layer += 1
            east, north = x[point] - x[apex], y[point] - y[apex]
            if east * over_east + north * over_north > own_side:
                continue
            radius = np.rint(np.sqrt(east * east + north * north) * 1e5) / 1e5
            if radius <= _CONE_M + _CONE_SLOPE * _SLICES_M[layer]:
                for term, value in enumerate((1.0, east, north, east * east + north * north)):
                    moments[tree, layer, term] += value
            inside = 0
            for place in range(len(_RADII_M)):
                inside |= (_IN_CYLINDER << place) * (
                    (radius <= _RADII_M[place]) & (depth <= _DEPTHS_M[place])
                )
            values[_DEPTH, size], values[_RADIUS, size] = depth, radius
            values[_INTENSITY, size] = intensity[point]
            kinds[size] = inside | (_FIRST if is_first[point] else _LATER) | _SINGLE * is_single[point]
            size += inside > 0
        counts[tree] = size - before
    return counts, values, kinds, moments
