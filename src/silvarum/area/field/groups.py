"""The groups of field plots that folds keep whole, and that model error is judged between."""

from __future__ import annotations

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd
import shapely

from silvarum.errors import InputError
from silvarum.learn.groups import FOUND, Grouping, groups_of_plots, linked, named_groups, named_plots
from silvarum.learn.variables import level_names
from silvarum.tables.table import Table

log = logging.getLogger(__name__)


def table_groups(
    table: Table,
    places_m: np.ndarray | None,
    column: str | None = None,
    never: Collection[str] = (),
    *,
    own_folds: bool = True,
) -> Grouping:
    """The groups of a table of plots. `column` and `never` are as in `named_groups`.

    With `own_folds`, a `fold` column is the user's word against clusters that were only found.
    """
    plots = named_plots(table)
    plots = np.arange(len(table)) if plots is None else plots
    grouping = groups_of_plots(named_groups(table, column, never), plots, places_m)
    if grouping.by != FOUND or not own_folds or not table.has("fold"):
        return grouping
    folds = pd.Series(level_names(table.classes("fold")).codes).groupby(plots).transform("max")
    return Grouping(folds.groupby([grouping.codes, folds]).ngroup().to_numpy(), FOUND)


def plot_groups(table: Table, shapes: np.ndarray, xy_unit: float) -> Grouping:
    """The same for plots with outlines, in units of `xy_unit` metres. Those that overlap are joined too."""
    grouping = table_groups(table, shapely.get_coordinates(shapely.centroid(shapes)) * xy_unit)
    groups = joined_clusters(grouping.codes, shapes)
    if len(groups) > 1 and not groups.any():
        raise InputError(
            f"The plots of {table.name} overlap, or share a cluster, in one unbroken chain, so none is left "
            "to test a model on. Check their positions and their sizes."
        )
    return Grouping(groups, grouping.by)


def joined_clusters(clusters: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Clusters, joined wherever their plots overlap: two visits to one place must share a fold."""
    pairs = shapely.STRtree(shapes).query(shapes)
    first, second = pairs[:, pairs[0] != pairs[1]]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    overlap = shared > 0.01 * shapely.area(shapes[first])
    return linked(clusters.max() + 1, clusters[first[overlap]], clusters[second[overlap]])[clusters]


def note_groups(grouping: Grouping) -> None:
    """Say what validation keeps whole, unless that is single plots."""
    if grouping.count < len(grouping.codes):
        log.info(
            "The %d plots are validated in %d groups, by %s.",
            len(grouping.codes),
            grouping.count,
            grouping.by,
        )
