"""A tree list's stem map: where each stem stands, from its plot's centre."""

from __future__ import annotations

import logging

import numpy as np

from silvarum.area.field.plots import LARGEST_RADIUS_M, PlotLayout
from silvarum.area.field.tree_lists import TreeList
from silvarum.geo.crs import metres_per_unit
from silvarum.run_warnings import PlotNames
from silvarum.tables import units
from silvarum.tables.table import Table

log = logging.getLogger(__name__)

_DEGREES = {"azimuth_deg": 1.0, "bearing_deg": 1.0, "azimuth_gr": 0.9, "azimuth_gon": 0.9}
COLUMNS = (*_DEGREES, "azimuth", "bearing", "east_m", "north_m", "x", "y")
_MARGIN_M = 1.0
_MOST_OUTSIDE = 0.2  # of the stems


def stem_offsets_m(trees: TreeList, plots: PlotLayout, xy_unit: float) -> np.ndarray | None:
    """(trees, 2) metres east and north, NaN where unknown; None without a stem map.

    `xy_unit` is the survey's, which plots with no CRS share.
    """
    offsets = _from_bearings(trees.table)
    if offsets is None:
        offsets = _from_coordinates(trees, plots, xy_unit)
    if offsets is None or not (placed := np.isfinite(offsets).all(axis=1)).any():
        return None
    if objection := _objection(offsets[placed], trees.plot[placed], plots):
        log.warning("%s is not used as a stem map: %s.", trees.table.name, objection)
        return None
    return offsets


def _objection(offsets: np.ndarray, plot: np.ndarray, plots: PlotLayout) -> str:
    """Why these cannot be where the stems stand. Taken for that, they would move plots wrongly."""
    if 2 * len(np.unique(np.column_stack([plot, offsets]), axis=0)) < len(plot):
        return "most of its trees share a position, which may be their plot's or subplot's"
    reach_m = np.where(plots.is_prism, np.nan, np.fmax(plots.radius_m, plots.side_m / np.sqrt(2)))
    if (outside := np.mean(np.hypot(*offsets.T) > reach_m[plot] + _MARGIN_M)) > _MOST_OUTSIDE:
        return f"{outside:.0%} of its trees lie outside their plots. Check the positions' origin and unit"
    return ""


def _from_bearings(table: Table) -> np.ndarray | None:
    column = units.first_column(table, *_DEGREES)
    if column is None:
        if bare := units.first_column(table, "azimuth", "bearing"):
            theirs = table.header(bare)
            log.info(
                "To use %s as a stem map, add --column azimuth_deg=%s (or azimuth_gon).", table.name, theirs
            )
        return None
    distance = units.measured(table, units.LENGTH, "distance", "horizontal_distance")
    if distance is None:
        return None
    bearing = np.radians(table.numbers(column) * _DEGREES[column])
    return distance.values[:, None] * np.column_stack([np.sin(bearing), np.cos(bearing)])


def _from_coordinates(trees: TreeList, plots: PlotLayout, xy_unit: float) -> np.ndarray | None:
    table, crs = trees.table, plots.geometry.crs
    if table.has("east_m") and table.has("north_m"):
        return np.column_stack([table.numbers("east_m"), table.numbers("north_m")])
    if not (table.has("x") and table.has("y")) or (crs is not None and crs.is_geographic):
        return None
    centres = plots.geometry.centroid.get_coordinates().to_numpy()[trees.plot]
    offsets = np.column_stack([table.numbers("x"), table.numbers("y")]) - centres
    offsets *= xy_unit if crs is None else metres_per_unit(crs)
    is_far = np.hypot(*offsets.T) > LARGEST_RADIUS_M
    if is_far.sum() > _MOST_OUTSIDE * np.isfinite(offsets).all(axis=1).sum():
        log.warning(
            "%s: x and y lie far from the plots, so they are not used as a stem map. If they are metres from "
            "the plot's centre, add --column east_m=x --column north_m=y.",
            table.name,
        )
        return None
    if is_far.any():
        log.warning(
            "%s: the x and y of trees that lie far from their plot are not used. Check these plots: %s.",
            table.name,
            PlotNames(plots.ids[np.unique(trees.plot[is_far])]),
        )
        offsets[is_far] = np.nan
    return offsets
