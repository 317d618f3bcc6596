"""Means, deviations, quantiles and shares of many trees' points, all in one call that frees the GIL."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from silvarum.kernels import kernel, lean_kernel, unsigned

Columns = dict[str, np.ndarray]

ALL = 0  # the kind that every point is of
_SHARE, _MEAN, _DEVIATION, _QUANTILE = range(4)


class Statistic(NamedTuple):
    """One number for each tree, from its points that have every flag in `among`; NaN if there are none."""

    among: int
    row: int  # of the values; for a share, the flags to count
    how: int
    per_mille: int = 0


def share(flags: int, among: int = ALL) -> Statistic:
    return Statistic(among, flags, _SHARE)


def mean(row: int, among: int = ALL) -> Statistic:
    return Statistic(among, row, _MEAN)


def deviation(row: int, among: int = ALL) -> Statistic:
    """The standard deviation, with divisor n."""
    return Statistic(among, row, _DEVIATION)


def quantile(row: int, percent: float, among: int = ALL) -> Statistic:
    """Interpolated as by NumPy and R."""
    return Statistic(among, row, _QUANTILE, round(10 * percent))


def summarise(
    counts: np.ndarray, values: np.ndarray, kinds: np.ndarray, statistics: Mapping[str, Statistic]
) -> Columns:
    """The named statistics of trees whose points lie in runs of `counts`.

    `values` has a row for each quantity and a column for each point. `kinds` has each point's flags.

    >>> heights, is_leaf = np.array([[1.0, 2, 6, 5]]), np.array([0, 1, 1, 0], np.int32)
    >>> summarise(np.array([3, 1]), heights, is_leaf, {"leaf_height": mean(0, among=1), "leafy": share(1)})
    {'leaf_height': array([ 4., nan]), 'leafy': array([0.66666667, 0.        ])}
    """
    # Statistics of the same points follow each other, so that those are picked out once.
    plan = sorted(set(statistics.values()))
    found = _summarise(counts, values, kinds, np.array(plan, np.int64).reshape(-1, 4))
    places = {statistic: place for place, statistic in enumerate(plan)}
    return {name: found[places[statistic]] for name, statistic in statistics.items()}


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A quotient that is NaN where the divisor is 0."""
    return above / np.where(below == 0, np.nan, below)


@kernel
def _summarise(counts: np.ndarray, values: np.ndarray, kinds: np.ndarray, plan: np.ndarray) -> np.ndarray:
    found = np.empty((len(plan), len(counts)))
    most = 0
    for count in counts:
        most = max(most, count)
    _follow_plan(counts, values, kinds, plan, np.empty(most + 1), found)
    return found


@lean_kernel
def _follow_plan(
    counts: np.ndarray,
    values: np.ndarray,
    kinds: np.ndarray,
    plan: np.ndarray,
    picked: np.ndarray,
    found: np.ndarray,
) -> None:
    end = 0
    for tree in range(len(counts)):
        start, end = end, end + counts[tree]
        held, count, settled, is_sorted = (-1, -1), 0, -1, False
        for step in range(len(plan)):
            among, row, how, per_mille = plan[step, 0], plan[step, 1], plan[step, 2], plan[step, 3]
            if how == _SHARE:
                found[step, tree] = _count(kinds[start:end], among | row) / _count(kinds[start:end], among)
                continue
            if held != (among, row):
                held, settled = (among, row), -1
                count = _pick(values[row, start:end], kinds[start:end], among, picked)
            if count == 0:
                found[step, tree] = np.nan
            elif how == _MEAN:
                found[step, tree] = _mean(picked[:count])
            elif how == _DEVIATION:
                found[step, tree] = _deviation(picked[:count])
            else:
                if settled < 0:
                    settled, is_sorted = 0, _put_in_order(picked[:count])
                place = per_mille / 1000 * (count - 1)
                rank = int(place)
                if is_sorted:
                    below, above = picked[rank], picked[min(rank + 1, count - 1)]
                else:
                    below, above = _select(picked[settled:count], rank - settled)
                found[step, tree], settled = below + (place - rank) * (above - below), rank


@lean_kernel
def _count(kinds: np.ndarray, flags: int) -> int:
    count = 0
    for point in range(len(kinds)):
        count += kinds[point] & flags == flags
    return count


@lean_kernel
def _pick(values: np.ndarray, kinds: np.ndarray, flags: int, picked: np.ndarray) -> int:
    count = unsigned(0)
    for point in range(len(values)):
        picked[count] = values[point]
        count += unsigned(kinds[point] & flags == flags)
    return np.int64(count)  # type: ignore[return-value]


@lean_kernel
def _mean(values: np.ndarray) -> float:
    total = 0.0
    for point in range(len(values)):
        total += values[point]
    return total / len(values)


@lean_kernel
def _deviation(values: np.ndarray) -> float:
    total = squares = 0.0
    for point in range(len(values)):
        offset = values[point] - values[0]  # from a value of its own, so that no digits are lost
        total += offset
        squares += offset * offset
    return np.sqrt(max(squares - total * total / len(values), 0.0) / len(values))


@lean_kernel
def _select(values: np.ndarray, rank: int) -> tuple[float, float]:
    """The value of a `rank` in rising order, and the next if there is one. Lower values move before it."""
    low, high, above = 0, len(values), np.nan
    while high - low > 1:
        first, middle, last = values[low], values[(low + high) // 2], values[high - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        split = low + _partition(values[low:high], pivot)
        if split == low:  # the pivot is the least value, and may have many equals
            split += _partition(values[low:high], np.nextafter(pivot, np.inf))
            if rank + 1 < split or split == low:
                return pivot, pivot
            if rank < split:
                for other in range(split, high):
                    above = np.fmin(above, values[other])
                break
        if rank < split:
            high, above = split, pivot
        else:
            low = split
    return values[rank], values[rank] if np.isnan(above) else above


@lean_kernel
def _put_in_order(values: np.ndarray) -> bool:
    """Whether the values rise, or fell and were turned round. Those that follow from height do."""
    rises = falls = False
    for point in range(len(values) - 1):
        rises |= values[point + 1] > values[point]
        falls |= values[point + 1] < values[point]
    if falls and not rises:
        for point in range(len(values) // 2):
            values[point], values[-1 - point] = values[-1 - point], values[point]
    return not (rises and falls)


@lean_kernel
def _partition(values: np.ndarray, pivot: float) -> int:
    """Move the values under `pivot` to the front, and count them. It has no branch to guess wrongly."""
    count = unsigned(0)
    for point in range(len(values)):
        value = values[point]
        values[point] = values[count]
        values[count] = value
        count += unsigned(value < pivot)
    return np.int64(count)  # type: ignore[return-value]
