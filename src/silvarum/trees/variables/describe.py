"""Each tree's variables: a pure function of its own points, whatever their order or the compass.

Stored classifiers rely on what each name means. Give a changed variable a new name, and keep the old one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from silvarum.points.cloud import Cloud
from silvarum.trees.variables.colour import COLOUR, colour_variables
from silvarum.trees.variables.foliage import FOLIAGE, INTENSITY_QUANTILES, foliage_variables
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.leader import LEADER, LEADER_DETAILS, leader_variables
from silvarum.trees.variables.neighbours import RELATIVE, compared_variables
from silvarum.trees.variables.outline import OUTLINE, outline_variables
from silvarum.trees.variables.statistics import Columns
from silvarum.trees.variables.structure import BORFIT, structural_variables
from silvarum.trees.variables.texture import TEXTURE, texture_variables

_FIELDS = ("height", "intensity", "return_number", "number_of_returns")
_GROUPS = (
    (OUTLINE, outline_variables),
    (BORFIT, structural_variables),
    (COLOUR, colour_variables),
    (FOLIAGE, foliage_variables),
    (TEXTURE, texture_variables),
    (LEADER, leader_variables),
)
VARIABLES = (*(name for names, _ in _GROUPS for name in names), *RELATIVE)
# For surveys of many trees: these are several times quicker, and tell species apart about as well.
_SLOW = (*BORFIT, *TEXTURE, *INTENSITY_QUANTILES, *LEADER_DETAILS)
QUICK_VARIABLES = tuple(name for name in VARIABLES if RELATIVE.get(name, name) not in _SLOW)
_POINTS_AT_ONCE = 100_000  # so that a batch's arrays stay in the cache


def describe_trees(cloud: Cloud, ids: np.ndarray, wanted: Collection[str] = VARIABLES) -> pd.DataFrame:
    """One row for each id above 0, indexed and ordered by id. `x` and `y` are the apex's, in metres.

    Beside those, `n_points` and `height_m`, only the `wanted` variables are computed, and those that
    `with_neighbours` needs for them. Without `height` in the cloud, each tree stands on its own lowest
    point. Variables whose fields are absent or empty are NaN.
    """
    trees = TreePoints.of(cloud, ids)
    return pd.DataFrame(tree_variables(trees, wanted), pd.Index(trees.ids, name="tree_id"))


def needed_fields(wanted: Collection[str]) -> tuple[str, ...]:
    """The points' fields that the `wanted` variables are made from, besides x, y and any colour."""
    return _FIELDS if set(wanted).isdisjoint(BORFIT) else ("z", *_FIELDS)


def tree_variables(trees: TreePoints, wanted: Collection[str] = VARIABLES) -> Columns:
    """The columns of `describe_trees`, for points that are already grouped."""
    needed = {*wanted, *compared_variables(wanted)}
    if not len(trees):
        lone = TreePoints.of(Cloud(dict.fromkeys("xyz", np.zeros(1))), np.ones(1, int))
        return {name: values[:0] for name, values in _describe(lone, needed).items()}
    batches = [_describe(batch, needed) for batch in _batches(trees)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _batches(trees: TreePoints) -> Iterator[TreePoints]:
    firsts = np.flatnonzero(np.diff(trees.starts // _POINTS_AT_ONCE, prepend=-1))
    for first, end in pairwise([*firsts, len(trees)]):
        points = trees.cloud.take(slice(trees.starts[first], trees.apex[end - 1] + 1))
        yield TreePoints(trees.ids[first:end], trees.counts[first:end], points)


def _describe(trees: TreePoints, needed: Collection[str]) -> Columns:
    cloud = trees.cloud
    absent = {name: np.zeros(len(cloud)) for name in _FIELDS if name not in cloud}
    if "height" in absent:
        absent["height"] = cloud.z - trees.spread(trees.lowest(cloud.z))
    trees = TreePoints(trees.ids, trees.counts, cloud.having(**absent))
    columns = {
        "x": cloud.x[trees.apex],
        "y": cloud.y[trees.apex],
        "n_points": trees.counts,
        "height_m": trees.cloud["height"][trees.apex],
    }
    for names, measure in _GROUPS:
        if chosen := [name for name in names if name in needed]:
            columns |= measure(trees, chosen)
    # A scanner that does not number returns, or records no intensity, leaves zeros.
    for prefix, field in (("returns_", "number_of_returns"), ("intensity_", "intensity")):
        if (is_blank := trees.highest(trees.cloud[field]) <= 0).any():
            columns |= {n: np.where(is_blank, np.nan, columns[n]) for n in columns if n.startswith(prefix)}
    return columns
