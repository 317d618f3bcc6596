"""A tree's colour. Black and NaN are no colour."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.statistics import Columns, deviation, mean, quantile, summarise

RGB = ("red", "green", "blue")
SPECTRAL = ("NGRDI", "VARI")
_LEAST_VARI_DIVISOR = 1 / 16  # of the point's red + green + blue
_TIP_M = 2

_NGRDI, _VARI, _BRIGHTNESS, _SHARES = range(4)  # a point's values; each band has a share
_COLOURED, _HAS_NGRDI, _HAS_VARI, _TIP, _SUNLIT = (1 << bit for bit in range(5))

_STATISTICS = {
    "NGRDI": mean(_NGRDI, _HAS_NGRDI),
    "VARI": mean(_VARI, _HAS_VARI),
    "colour_ngrdi_sd": deviation(_NGRDI, _HAS_NGRDI),
    "colour_brightness_sd": deviation(_BRIGHTNESS, _COLOURED),
    "colour_tip_brightness": mean(_BRIGHTNESS, _COLOURED | _TIP),
    **{f"colour_brightness_q{each}": quantile(_BRIGHTNESS, each, _COLOURED) for each in (10, 50, 90)},
}
for _row, _band in enumerate(RGB, _SHARES):
    _STATISTICS[f"colour_{_band}_share"] = mean(_row, _COLOURED)
    _STATISTICS[f"colour_{_band}_share_sd"] = deviation(_row, _COLOURED)
    _STATISTICS[f"colour_sunlit_{_band}_share"] = mean(_row, _COLOURED | _SUNLIT)
COLOUR = tuple(_STATISTICS)


def colour_variables(trees: TreePoints, wanted: Collection[str]) -> Columns:
    """Those `wanted` of `COLOUR`. The sunlit points are the brighter half."""
    if not all(band in trees.cloud for band in RGB):
        return {name: np.full(len(trees), np.nan) for name in wanted}
    bands = np.array([trees.cloud[band] for band in RGB], float)
    bands[np.isnan(bands)] = 0
    values, kinds = _read_colours(trees.counts, bands, trees.cloud["height"])
    halfway = summarise(trees.counts, values, kinds, {"median": quantile(_BRIGHTNESS, 50, _COLOURED)})
    kinds |= np.int32(_SUNLIT) * (values[_BRIGHTNESS] >= trees.spread(halfway["median"]))
    return summarise(trees.counts, values, kinds, {name: _STATISTICS[name] for name in wanted})


@kernel
def _read_colours(counts: np.ndarray, bands: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's values and flags. Only brightness needs the depth: 16 bits if a value exceeds 255."""
    values, kinds = np.empty((_SHARES + 3, len(height))), np.empty(len(height), np.int32)
    end = 0
    for count in counts:
        start, end = end, end + count
        is_deep = False
        for point in range(start, end):
            is_deep |= max(bands[0, point], bands[1, point], bands[2, point]) > 255
        for point in range(start, end):
            red, green, blue = bands[0, point], bands[1, point], bands[2, point]
            total, divisor = red + green + blue, green + red - blue
            values[_NGRDI, point] = (green - red) / (green + red)
            values[_VARI, point] = (green - red) / divisor
            values[_BRIGHTNESS, point] = (np.floor(green / 256) if is_deep else green) / 255
            for band in range(3):
                values[_SHARES + band, point] = bands[band, point] / total
            kinds[point] = (
                _COLOURED * (total > 0)
                | _HAS_NGRDI * (green + red > 0)
                | _HAS_VARI * (divisor / _LEAST_VARI_DIVISOR > total)
                | _TIP * (np.rint((height[end - 1] - height[point]) * 1e5) <= _TIP_M * 1e5)
            )
    return values, kinds
