"""A tree against the trees around it, which share its flight line, range, light and site."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from silvarum.kernels import kernel
from silvarum.trees.variables.statistics import Columns

_INTENSITY_LEVELS = tuple(
    f"intensity_{name}"
    for name in (
        *("mean", "first_mean", "single_mean", "first_of_many_mean", "later_mean", "upper_mean", "tip_mean"),
        *("first_q10", "first_q50", "first_q90", "single_q10", "single_q50", "single_q90", "exposed_mean"),
    )
)
_WEIGHT = "crown_width_m"
_OTHERS = ("height_m", _WEIGHT, "returns_single_share", "returns_upper_single_share", "returns_per_pulse")
RELATIVE = {f"{name}_relative": name for name in (*_INTENSITY_LEVELS, *_OTHERS)}
_NEIGHBOURS = 30
REACH_M = 60.0
_TREES_AT_ONCE = 20_000


def compared_variables(wanted: Collection[str]) -> list[str]:
    """What `with_neighbours` needs for the relative ones among the `wanted` variables."""
    names = [name for relative, name in RELATIVE.items() if relative in wanted]
    return [*names, _WEIGHT] if names else []


def with_neighbours(trees: pd.DataFrame, wanted: Collection[str] = RELATIVE) -> pd.DataFrame:
    """Add `relative_variables` to the trees of one cloud or survey, from `describe_trees`."""
    columns = {name: trees[name].to_numpy() for name in ("x", "y", *compared_variables(wanted))}
    return pd.concat([trees, pd.DataFrame(relative_variables(columns, columns, wanted), trees.index)], axis=1)


def relative_variables(trees: Columns, around: Columns, wanted: Collection[str]) -> Columns:
    """Each `wanted` `<name>_relative`: a variable less its mean over the nearest trees, by crown width.

    Intensities are compared as logarithms. The trees `around` include the `trees` themselves.
    """
    if not (names := [name for name in RELATIVE if name in wanted]):
        return {}
    differences, values = (_compared(each, [RELATIVE[name] for name in names]) for each in (trees, around))
    weights = (around[_WEIGHT] + 0.01).astype(float)
    places, index = np.column_stack([trees["x"], trees["y"]]), KDTree(np.c_[around["x"], around["y"]])
    for start in range(0, len(places), _TREES_AT_ONCE):
        rows = slice(start, start + _TREES_AT_ONCE)
        near = index.query(places[rows], _NEIGHBOURS, distance_upper_bound=REACH_M)[1]
        differences[rows] -= _local_means(values, weights, near)
    return dict(zip(names, differences.round(9).T, strict=True))


def _compared(trees: Columns, names: list[str]) -> np.ndarray:
    columns = [np.log1p(trees[name]) if name in _INTENSITY_LEVELS else trees[name] for name in names]
    return np.stack(columns, axis=1, dtype=float)


@kernel
def _local_means(values: np.ndarray, weights: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Of the known values. The search pads `near` with one row past the last."""
    width = values.shape[1]
    means, totals = np.zeros((len(near), width)), np.empty(width)
    for row in range(len(near)):
        totals[:] = 0
        for other in near[row]:
            for column in range(width if other < len(values) else 0):
                is_known = np.isfinite(values[other, column])
                means[row, column] += weights[other] * values[other, column] if is_known else 0.0
                totals[column] += weights[other] if is_known else 0.0
        for column in range(width):
            means[row, column] /= totals[column]
    return means
