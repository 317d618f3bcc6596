"""The sorted heights of each group of points (a cell or a plot), and the statistics that they give.

Sorting makes percentiles and counts a matter of looking up, and every sum independent of point order.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from silvarum.geo.grid import STEPS_PER_METRE
from silvarum.kernels import inline_kernel, lean_kernel, unsigned

# A point is sorted as one 64-bit key: group, height in steps above the lowest possible, intensity.
_INTENSITY_BITS, _HEIGHT_BITS = 16, 27
_GROUP_SHIFT = _INTENSITY_BITS + _HEIGHT_BITS  # which leaves room for a million groups
_INTENSITY_MASK, _HEIGHT_MASK = (1 << _INTENSITY_BITS) - 1, (1 << _HEIGHT_BITS) - 1
_ZERO = 1 << (_HEIGHT_BITS - 1)  # 3,355 m


class HeightProfiles:
    """Heights are metres. Each result has one value for each of `count` groups; group -1 is left out."""

    def __init__(self, groups: np.ndarray, count: int, height: np.ndarray, intensity: np.ndarray) -> None:
        keys = np.empty(len(groups), np.int64)
        self._keys = keys[: _pack(groups, height, intensity, keys)]
        self._keys.sort()
        self._edges = np.searchsorted(
            self._keys.view(np.uint64), np.arange(count + 1, dtype=np.uint64) << _GROUP_SHIFT
        )
        self.n = np.diff(self._edges)

    def up_to(self, height: float | np.ndarray) -> np.ndarray:
        """How many points are at or below `height`: one value, or an array whose last axis is the groups."""
        limits = np.empty((*np.shape(height)[:-1], len(self.n)))
        limits[...] = height
        counts = np.empty(limits.shape, np.int64)
        _count_up_to(self._keys, self._edges, limits.reshape(-1), counts.reshape(-1))
        return counts

    def below(self, height: float | np.ndarray) -> np.ndarray:
        return self.up_to((np.ceil(height * STEPS_PER_METRE - 1e-6) - 1) / STEPS_PER_METRE)

    def percent_above(self, height: float | np.ndarray) -> np.ndarray:
        return 100 * (self.n - self.up_to(height)) / self.n

    def percentile(self, percent: float, above: float | None = None) -> np.ndarray:
        """Interpolated linearly, over all points or those above a height; NaN where there are none."""
        starts = self._edges[:-1] if above is None else self._edges[:-1] + self.up_to(above)
        heights = np.empty(len(self.n))
        _find_percentiles(self._keys, starts, self._edges[1:], float(percent), heights)
        return heights

    def intensity_up_to(self, height: float | np.ndarray) -> np.ndarray:
        """The summed intensity of the points at or below `height`."""
        starts = self._edges[:-1]
        return self._running_intensity[starts + self.up_to(height)] - self._running_intensity[starts]

    @cached_property
    def heights(self) -> Moments:
        moments = self._moments(_INTENSITY_BITS, _HEIGHT_BITS)
        moments[:2] -= _ZERO
        return Moments(self.n, moments / (float(STEPS_PER_METRE) ** np.array([1, 1, 2, 3, 4]))[:, None])

    @cached_property
    def intensities(self) -> Moments:
        return Moments(self.n, self._moments(0, _INTENSITY_BITS))

    @cached_property
    def _running_intensity(self) -> np.ndarray:
        running = np.empty(len(self._keys) + 1, np.int64)
        _run_intensity(self._keys, running)
        return running

    def _moments(self, shift: int, bits: int) -> np.ndarray:
        moments = np.empty((5, len(self.n)))
        _find_moments(self._keys, self._edges, shift, (1 << bits) - 1, moments)
        return moments


class Moments:
    """As lidR defines them: `sd` divides by n - 1, and `kurtosis` is 3 for a normal distribution."""

    def __init__(self, n: np.ndarray, moments: np.ndarray) -> None:
        self.max, self.mean, second, third, fourth = moments
        self.sd = np.sqrt(second * n / (n - 1))
        self.skewness, self.kurtosis = third / second**1.5, fourth / second**2
        self.mean_square = second + self.mean**2


@lean_kernel
def _pack(groups: np.ndarray, height: np.ndarray, intensity: np.ndarray, keys: np.ndarray) -> int:
    kept = 0
    for point in range(len(groups)):
        steps = np.int64(min(max(height[point] * STEPS_PER_METRE + _ZERO + 0.5, 0), 2 * _ZERO - 1))
        keys[kept] = np.int64(groups[point]) << _GROUP_SHIFT | steps << _INTENSITY_BITS | intensity[point]
        kept += groups[point] >= 0
    return kept


@inline_kernel
def _steps_of(key: int) -> int:
    return (key >> _INTENSITY_BITS & _HEIGHT_MASK) - _ZERO


@lean_kernel
def _count_up_to(keys: np.ndarray, edges: np.ndarray, limits: np.ndarray, counts: np.ndarray) -> None:
    """A binary search for each limit. `limits` runs through the groups, once or more."""
    groups = len(edges) - 1
    for group in range(groups):
        for place in range(group, len(limits), groups):
            limit = 0.0 if np.isnan(limits[place]) else np.floor(limits[place] * STEPS_PER_METRE + 1e-6)
            low, size = edges[group], edges[group + 1] - edges[group]
            while size > 0:
                half = size >> 1
                is_under = _steps_of(keys[unsigned(low + half)]) <= max(limit, -_ZERO)
                low, size = low + is_under * (size - half), half
            counts[place] = low - edges[group]


@lean_kernel
def _find_percentiles(
    keys: np.ndarray, starts: np.ndarray, ends: np.ndarray, percent: float, heights: np.ndarray
) -> None:
    for group in range(len(starts)):
        heights[group] = np.nan
        if ends[group] > starts[group]:
            whole, part = divmod((ends[group] - starts[group] - 1) * percent, 100)
            place = starts[group] + int(whole)
            low, high = _steps_of(keys[place]), _steps_of(keys[place + (part > 0)])
            heights[group] = (low + (high - low) * part / 100) / STEPS_PER_METRE


@lean_kernel
def _run_intensity(keys: np.ndarray, running: np.ndarray) -> None:
    running[0] = total = 0
    for point in range(len(keys)):
        total += keys[point] & _INTENSITY_MASK
        running[point + 1] = total


@lean_kernel
def _find_moments(keys: np.ndarray, edges: np.ndarray, shift: int, mask: int, moments: np.ndarray) -> None:
    """The greatest value, the mean, and the second to fourth central moments, of some bits of the keys."""
    for group in range(len(edges) - 1):
        members = keys[edges[group] : edges[group + 1]]
        greatest = total = 0
        for key in members:
            greatest, total = max(greatest, key >> shift & mask), total + (key >> shift & mask)
        n = float(len(members))
        mean, second, third, fourth = total / n, 0.0, 0.0, 0.0
        for key in members:
            off = (key >> shift & mask) - mean
            second, third, fourth = second + off * off, third + off * off * off, fourth + (off * off) ** 2
        moments[0, group], moments[1, group] = greatest if n else np.nan, mean
        moments[2, group], moments[3, group], moments[4, group] = second / n, third / n, fourth / n
