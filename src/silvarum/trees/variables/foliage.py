"""How a tree's points lie below and around its highest one, and their returns and intensity."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.statistics import (
    ALL,
    Columns,
    Statistic,
    deviation,
    mean,
    quantile,
    ratio,
    share,
    summarise,
)

_LAYERS = (0.0, 0.4, 0.6, 0.7, 0.8, 0.9, 1.01)  # of the tree's height
_RINGS_M = (0.0, 0.75, 1.5, 2.5)  # from the apex
_DEPTHS_M = (1, 2, 4)  # below the apex

# A point's values: its height over the tree's, its distance below the apex, from the apex and from the
# middle of the crown, its intensity, and the number of its pulse's returns.
_LEVEL, _DEPTH, _RADIUS, _OUTWARDS, _INTENSITY, _RETURNS = range(6)
# Its flags. Each layer, ring and depth has one, from that of the first.
_FIRST, _LATER, _SINGLE, _OF_MANY, _LAST, _UPPER, _INNER, _OUTER, _IN_LAYER = (1 << bit for bit in range(9))
_IN_RING = _IN_LAYER << len(_LAYERS)
_IN_DEPTH = _IN_RING << len(_RINGS_M)
_TIP = _IN_DEPTH << _DEPTHS_M.index(2)


def _profile_statistics() -> dict[str, Statistic]:
    named = {
        "level_mean": mean(_LEVEL),
        "level_sd": deviation(_LEVEL),
        "level_first_mean": mean(_LEVEL, _FIRST),
    }
    named |= {f"level_q{percent}": quantile(_LEVEL, percent) for percent in (10, 25, 50, 75, 90)}
    named |= {f"depth_q{percent}_m": quantile(_DEPTH, percent) for percent in (10, 25, 50)}
    for layer, low in enumerate(_LAYERS[:-1]):
        named[f"layer_{low * 100:.0f}_share"] = share(_IN_LAYER << layer)
        named[f"layer_{low * 100:.0f}_radius_m"] = mean(_RADIUS, _IN_LAYER << layer)
    for place, depth in enumerate(_DEPTHS_M):
        named[f"tip_{depth}m_radius_m"] = mean(_RADIUS, _IN_DEPTH << place)
    for ring, (_, outer) in enumerate(pairwise(_RINGS_M)):
        named[f"ring_{outer * 100:.0f}cm_drop_m"] = quantile(_DEPTH, 10, _FIRST | _IN_RING << ring)
        named[f"ring_{outer * 100:.0f}cm_depth_m"] = quantile(_DEPTH, 50, _FIRST | _IN_RING << ring)
    return named


_PROFILE = _profile_statistics()
_PULSES = {
    "returns_first_share": share(_FIRST),
    "returns_single_share": share(_SINGLE),
    "returns_last_share": share(_LAST),
    "returns_per_pulse": mean(_RETURNS, _FIRST),
    "returns_upper_single_share": share(_SINGLE, _UPPER | _FIRST),
    "returns_upper_first_share": share(_FIRST, _UPPER),
    "returns_upper_last_share": share(_LAST, _UPPER),
    "returns_tip_single_share": share(_SINGLE, _FIRST | _TIP),
    "returns_single_level": mean(_LEVEL, _SINGLE),
    "returns_later_level": mean(_LEVEL, _LATER),
}
_LIT = {
    "intensity": ALL,
    "intensity_first": _FIRST,
    "intensity_single": _SINGLE,
    "intensity_first_of_many": _FIRST | _OF_MANY,
    "intensity_later": _LATER,
    "intensity_upper": _FIRST | _UPPER,
    "intensity_tip": _FIRST | _TIP,
    "intensity_inner": _FIRST | _UPPER | _INNER,
    "intensity_outer": _FIRST | _UPPER | _OUTER,
}
INTENSITY_QUANTILES = {
    f"{name}_q{percent}": quantile(_INTENSITY, percent, _LIT[name])
    for name in ("intensity_first", "intensity_single")
    for percent in (10, 50, 90)
}
_STATISTICS = (
    _PROFILE
    | _PULSES
    | INTENSITY_QUANTILES
    | {f"{name}_mean": mean(_INTENSITY, kind) for name, kind in _LIT.items()}
    | {f"{name}_sd": deviation(_INTENSITY, kind) for name, kind in _LIT.items()}
)
_RATIOS = {f"{name}_cv": (f"{name}_sd", f"{name}_mean") for name in _LIT} | {
    "intensity_later_ratio": ("intensity_later_mean", "intensity_first_mean"),
    "intensity_tip_ratio": ("intensity_tip_mean", "intensity_first_mean"),
}
FOLIAGE = (
    *("crown_width_m", "crown_slenderness", "crown_elongation", "crown_apex_offset"),
    *_PROFILE,
    *_PULSES,
    *(f"{name}_{statistic}" for name in _LIT for statistic in ("mean", "cv")),
    *INTENSITY_QUANTILES,
    *("intensity_later_ratio", "intensity_tip_ratio"),
)


def foliage_variables(trees: TreePoints, wanted: Collection[str]) -> Columns:
    """Those `wanted` of `FOLIAGE`."""
    cloud = trees.cloud
    number, count, intensity = cloud["return_number"], cloud["number_of_returns"], cloud["intensity"]
    values, kinds, (elongation, offset) = _place_points(
        trees.counts, cloud.x, cloud.y, cloud["height"], number.astype(np.uint8), count.astype(np.uint8)
    )
    values[_INTENSITY] = intensity
    needed = {part for name in wanted for part in _RATIOS.get(name, [name])} & _STATISTICS.keys()
    statistics = {name: _STATISTICS[name] for name in needed} | {"reach": quantile(_OUTWARDS, 95)}
    found = summarise(trees.counts, values, kinds, statistics)
    width = 2 * found["reach"]
    found["crown_width_m"] = width
    found["crown_slenderness"] = ratio(width, cloud["height"][trees.apex])
    found["crown_elongation"] = elongation
    found["crown_apex_offset"] = ratio(offset, width)
    for name in _RATIOS.keys() & set(wanted):
        found[name] = ratio(*(found[part] for part in _RATIOS[name]))
    return {name: found[name] for name in wanted}


@kernel
def _place_points(
    counts: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    height: np.ndarray,
    number: np.ndarray,
    returns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's values and flags; and each crown's elongation, and its middle's distance from the apex."""
    values, kinds = np.empty((6, len(x))), np.empty(len(x), np.int32)
    crowns = np.empty((2, len(counts)))
    end = 0
    for tree in range(len(counts)):
        start, end = end, end + counts[tree]
        run = slice(start, end)
        _place_by_apex(
            x[run], y[run], height[run], values[_LEVEL, run], values[_DEPTH, run], values[_RADIUS, run]
        )
        crowns[0, tree], crowns[1, tree] = _place_by_middle(x[run], y[run], values[_OUTWARDS, run])
    for point in range(len(x)):
        values[_RETURNS, point] = returns[point]
        kinds[point] = _flags(
            values[_LEVEL, point],
            values[_DEPTH, point],
            values[_RADIUS, point],
            number[point],
            returns[point],
        )
    return values, kinds, crowns


@kernel
def _place_by_apex(
    x: np.ndarray, y: np.ndarray, height: np.ndarray, level: np.ndarray, depth: np.ndarray, radius: np.ndarray
) -> None:
    """Lengths are rounded, so that noise moves no point across a limit."""
    top, top_x, top_y = height[-1], x[-1], y[-1]
    for point in range(len(x)):
        below = np.rint((top - height[point]) * 1e5) / 1e5
        depth[point] = below
        level[point] = max(np.rint((1 - below / max(top, 0.01)) * 1e7) / 1e7, 0.0)
    for point in range(len(x)):
        east, north = x[point] - top_x, y[point] - top_y
        radius[point] = np.rint(np.sqrt(east * east + north * north) * 1e5) / 1e5


@kernel
def _place_by_middle(x: np.ndarray, y: np.ndarray, outwards: np.ndarray) -> tuple[float, float]:
    top_x, top_y = x[-1], y[-1]
    middle_east = middle_north = 0.0
    for point in range(len(x)):
        middle_east += x[point] - top_x
        middle_north += y[point] - top_y
    middle_east /= len(x)
    middle_north /= len(x)
    spread = along = across = 0.0
    for point in range(len(x)):
        east, north = x[point] - top_x - middle_east, y[point] - top_y - middle_north
        outwards[point] = np.sqrt(east * east + north * north)
        spread += east * east + north * north
        along += east * east - north * north
        across += 2 * east * north
    return np.hypot(along, across) / spread, np.hypot(middle_east, middle_north)


@kernel
def _flags(level: float, depth: float, radius: float, number: int, returns: int) -> int:
    flags = (_FIRST if number <= 1 else _LATER) | (_SINGLE if returns <= 1 else _OF_MANY)
    flags |= _LAST * ((number >= returns) & (returns > 1))
    flags |= _UPPER * (level >= 2 / 3) | _INNER * (radius < 1) | _OUTER * (radius >= 2)
    layer = ring = 0
    for limit in _LAYERS[1:]:
        layer += level >= limit
    for limit in _RINGS_M[1:]:
        ring += radius >= limit
    for place in range(len(_DEPTHS_M)):
        flags |= (_IN_DEPTH << place) * (depth <= _DEPTHS_M[place])
    return flags | _IN_LAYER << layer | _IN_RING << ring
