"""The plots' stocking, from field data or any table, for the screens that hold it against the canopy."""

from __future__ import annotations

import logging

import geopandas as gpd
import numpy as np
import pandas as pd

from silvarum.area.field.attributes import TOP_HEIGHT
from silvarum.area.field.canopy_limits import METRICS, NOT_IN_FIELD, NOT_IN_SCAN, Stocking
from silvarum.area.field.screens import LEAST_COVERED, OK
from silvarum.area.field.totals import ATTRIBUTES
from silvarum.area.stocking import COVERS, TOP_HEIGHTS, matching
from silvarum.errors import InputError
from silvarum.estimation.field_data import FieldData
from silvarum.geo.footprints import means_over
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.geo.vectors import reproject_shapes
from silvarum.learn.groups import PLOT_COLUMNS
from silvarum.run_warnings import PlotNames
from silvarum.tables.amounts import AmountUnit, column_unit, quantity_of
from silvarum.tables.table import Table
from silvarum.tables.units import first_column

log = logging.getLogger(__name__)

# Names for all of a plot's trees. One species' or one product's part can be zero under any canopy.
_WHOLES = {"basal_area", "basal", "ba", "g", "volume", "vol", "v", "stems", "trees", "n", "stem_density"}
_PARTS_TOO = {NOT_IN_SCAN: True, NOT_IN_FIELD: False}
_MOST_FAILING = 0.4
_GROWN_M, _FEWEST_GROWN = 8.0, 5  # a canopy this tall does not double between a flight and a visit
_MOST_TIMES_THE_CANOPY = 2.2  # heights in feet come to about 2.8


def field_stocking(field: FieldData) -> Stocking:
    totals = field.totals.reindex(columns=[each.column for each in ATTRIBUTES])
    smallest = np.nan if field.trees is None else np.fmin.reduce(field.trees.dbh_cm, initial=np.nan)
    return _stocking(totals, field.plots.area_m2(), field.plots.baf, np.full(len(totals), smallest))


def check_heights(field: FieldData, zmax: pd.Series) -> None:
    """Stop if the measured trees stand far above each plot's highest return, as heights in feet would."""
    if field.trees is None or TOP_HEIGHT.column not in field.totals:
        return
    times = (field.totals[TOP_HEIGHT.column] / zmax.where(zmax > _GROWN_M).to_numpy()).dropna()
    if len(times) >= _FEWEST_GROWN and times.median() > _MOST_TIMES_THE_CANOPY:
        raise InputError(
            f"{field.trees.table.name}: the trees are {times.median():.1f} times as tall as the scan's "
            "canopy. If their heights are in feet, name the column height_ft. --keep-impossible goes on."
        )


def canopy_status(table: Table, target: str) -> np.ndarray:
    """`ok`, or the limit that a row breaks, for a table that has both field totals and LiDAR metrics."""
    about = [_optional(table, name) for name in ("plot_area_m2", "baf_m2_ha", "min_dbh_cm")]
    about[0] = np.where(np.isnan(about[0]), np.pi * _optional(table, "radius_m") ** 2, about[0])
    metrics = _metrics(table)
    return status_of(
        {
            reason: _believed(_stocking(_totals(table, target, parts_too), *about).failures(metrics)[reason])
            for reason, parts_too in _PARTS_TOO.items()
        }
    )


def canopy_failures(
    field: FieldData, target: str, shapes: gpd.GeoSeries, metrics: Raster | RasterFile | None
) -> dict[str, np.ndarray]:
    """`Stocking.failures` where there are no points: by a raster of `metrics`, or else by the plots' columns.

    The map that is being judged is never asked, since leaving out its worst errors would flatter it.
    """
    table, stocking = field.plots.table, field_stocking(field)
    known = _metrics(table)
    if metrics is not None:
        shapes = shapes if metrics.crs is None else reproject_shapes(shapes, metrics.crs)
        means, covered = means_over(metrics, shapes.to_numpy())
        bands = pd.DataFrame(np.where(covered >= LEAST_COVERED, means, np.nan).T, columns=list(metrics.names))
        read = _metrics(Table("--metrics", bands, table.lines, {}))
        # A plot's own metrics are surer than the mean of the cells that it touches.
        known = known.where(known.notna().any(axis=1), read, axis=0)
    failures = {}
    for reason, parts_too in _PARTS_TOO.items():
        if field.trees is None:
            totals = _totals(table, target, parts_too)
            stocking = _stocking(totals, stocking.area_m2, stocking.baf, _optional(table, "min_dbh_cm"))
        failures[reason] = _believed(stocking.failures(known)[reason])
    return failures


def status_of(failures: dict[str, np.ndarray]) -> np.ndarray:
    """`ok`, or the first limit that each plot breaks."""
    return np.select([fails == 1 for fails in failures.values()], list(failures), OK).astype(object)


def warn_of_impossible(table: Table, status: np.ndarray) -> None:
    """Name the plots that are left out for their `status`."""
    key = first_column(table, *PLOT_COLUMNS)
    for reason in dict.fromkeys(status[status != OK]):
        names = table.text(key) if key else np.char.add("row ", table.lines.astype(str))
        log.warning(
            "%s: left out these plots, which have %s: %s. Were they felled between the visit and the flight, "
            "or are they misplaced? --keep-impossible keeps them.",
            *(table.name, reason, PlotNames(names[status == reason], 20)),
        )


def _believed(fails: np.ndarray) -> np.ndarray:
    """Where many rows fail, the columns are not what their names say, and so nothing is known."""
    return fails if (fails == 1).mean() <= _MOST_FAILING else np.full(len(fails), np.nan)


def _metrics(table: Table) -> pd.DataFrame:
    """The canopy's `METRICS`, under any tool's names; NaN for those that the table lacks."""
    headers = [*table.renames, *map(str, table.frame.columns)]
    others = {"zmax": matching(TOP_HEIGHTS, headers), "cover": matching(COVERS[:1], headers)}
    metrics = pd.DataFrame({name: _optional(table, [*others.get(name, []), name][0]) for name in METRICS})
    for name in ("cover", "pzabove2"):
        metrics[name] *= 100 if metrics[name].max() <= 1 else 1
    # Metrics that were centred or scaled keep their names, but no longer their meaning.
    return metrics.loc[:, ~(metrics.quantile(0.25) < 0)].reindex(columns=list(METRICS))


def _stocking(totals: pd.DataFrame, area_m2: np.ndarray, baf: np.ndarray, min_dbh_cm: np.ndarray) -> Stocking:
    amounts = {name: totals[name].to_numpy(float) for name in totals}
    return Stocking(**amounts, area_m2=area_m2, baf=baf, min_dbh_cm=min_dbh_cm)


def _totals(table: Table, target: str, parts_too: bool) -> pd.DataFrame:
    """The largest value of each attribute among the columns that state a unit of it, in metric units."""
    totals = pd.DataFrame(np.nan, range(len(table)), [each.column for each in ATTRIBUTES])
    for name in [target, *table.renames, *map(str, table.frame.columns)]:
        if not (quantity_of(name) in _WHOLES or (parts_too and name == target)) or not table.has(name):
            continue
        unit = column_unit(table, name)
        for column in totals:
            if unit.amount and (factor := unit.factor_to(AmountUnit.in_name(column))):
                totals[column] = np.fmax(totals[column], _optional(table, name) * factor)
    return totals


def _optional(table: Table, name: str) -> np.ndarray:
    """A column that the command may not need, so one that is absent or unreadable is unknown."""
    try:
        return table.numbers(name)
    except InputError:
        return np.full(len(table), np.nan)
