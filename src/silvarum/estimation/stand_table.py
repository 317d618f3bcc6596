"""The stand table, from sums by stand. Shared by `stands` and `inventory`."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from silvarum.area.field.totals import ATTRIBUTES
from silvarum.area.stands.estimates import StandFigures
from silvarum.area.stands.stand_map import StandMap
from silvarum.area.stands.sums import StandSums
from silvarum.canopy.metrics import METRICS
from silvarum.errors import InputError, listing
from silvarum.estimation.field_data import span
from silvarum.geo.grid import Bounds
from silvarum.geo.ramps import Ramp
from silvarum.geo.styles import style_layer
from silvarum.geo.vectors import write_layer
from silvarum.tables.amounts import AmountUnit
from silvarum.tables.extend import with_input_columns
from silvarum.tables.units import imperial_form
from silvarum.tables.write import write_table

log = logging.getLogger(__name__)

EXTRAPOLATED = "extrapolated"
FOREST_SHARE = "forest_share"
COVERED_SHARE = "covered_share"
WELL_COVERED = 0.9


@dataclass(frozen=True, eq=False)
class StandTable:
    """A row a stand, and in `overall` the same figures for all stands together."""

    stands: gpd.GeoDataFrame
    overall: dict[str, Any]
    own: Sequence[str] = ()  # the columns that came with the stand map


def area_columns(sums: StandSums) -> pd.DataFrame:
    """What each zone's figures rest on."""
    columns = pd.DataFrame({"forest_area_ha": sums.forest_m2 / 10_000})
    if EXTRAPOLATED in sums.values:
        columns["extrapolated_share"] = sums.means()[EXTRAPOLATED].round(6)
    return columns


def attribute_columns(
    name: str,
    figures: StandFigures,
    sums: StandSums,
    level: float,
    lowest: float,
    unit: AmountUnit | None = None,
    total: str | None = None,
) -> pd.DataFrame:
    """The mean over the forest and the total, with intervals. The `unit` is by default the one in `name`.

    Only an amount for each hectare, acre or square metre has a total. `total` names its column, or is empty
    for none.
    """
    means, unit = figures.columns(name, level, lowest), unit or AmountUnit.in_name(name)
    total = total_name(name, unit) if total is None else total
    if not total:
        return means
    totals = means.mul(sums.forest_m2 / unit.land_m2, axis=0).set_axis(
        [total, f"{total}_lower", f"{total}_upper"], axis=1
    )
    totals[(sums.forest_m2 == 0) & (sums.covered_m2 > 0)] = 0.0
    return pd.concat([means, totals], axis=1)


def total_name(name: str, unit: AmountUnit) -> str | None:
    """The column of an attribute's total; None if it has none."""
    if name in METRICS or not unit.land:
        return None
    for each in ATTRIBUTES:
        if name == each.column:
            return each.total
        if name == imperial_form(each.column)[0]:
            return imperial_form(each.total)[0]
    return f"{name}_total"


def estimator_column(figures: Mapping[str, StandFigures]) -> np.ndarray:
    """Each zone's estimator; several, where its attributes differ in that."""
    by_zone = zip(*(each.estimator for each in figures.values()), strict=True)
    return np.array([", ".join(dict.fromkeys(filter(None, names))) for names in by_zone], object)


def stand_table(
    stand_map: StandMap, sums: StandSums, columns: pd.DataFrame, source: str = "map"
) -> StandTable:
    """Join each zone's `columns` to the stands' ids, areas, attributes and shapes. Warnings name `source`."""
    area = stand_map.area_ha()
    area = np.append(area, area.sum() - _counted_twice_m2(sums) / 10_000)
    covered = np.minimum(sums.covered_m2 / 10_000 / np.where(area > 0, area, np.nan), 1).round(6)
    zones = pd.DataFrame({"area_ha": area, "covered_share": np.nan_to_num(covered)}).join(columns)
    results = pd.DataFrame({"stand_id": stand_map.ids}).join(zones)
    table = with_input_columns(results, stand_map.attributes, as_layer=True)
    _report_coverage(stand_map, sums, results["covered_share"].to_numpy(), source)
    return StandTable(
        gpd.GeoDataFrame(table, geometry=stand_map.shapes),
        zones.iloc[-1].dropna().to_dict(),
        list(table.columns[results.shape[1] :]),
    )


def check_stands_overlap(stand_map: StandMap, boxes: list[Bounds], what: str) -> None:
    tree = shapely.STRtree(shapely.box(*np.array(boxes).T))
    if not tree.query(stand_map.shapes.to_numpy()).size:
        in_degrees = np.abs(stand_map.shapes.total_bounds).max() <= 180
        fix = (
            "They look like longitude and latitude: give the layer its CRS (a shapefile's is its .prj)."
            if in_degrees
            else "Check the CRS of both."
        )
        raise InputError(
            f"No stand of {stand_map.features.name} lies in {what}. The stands span "
            f"{span(stand_map.shapes.total_bounds)}, and {what} "
            f"{span(shapely.total_bounds(tree.geometries))}. {fix}"
        )


def write_stands(stands: pd.DataFrame, path: Path) -> None:
    """Write CSV or a workbook without the shapes, or a GeoPackage with them."""
    if path.suffix.lower() == ".gpkg":
        write_layer(stands, path)
        _style(stands, path)
    else:
        write_table(pd.DataFrame(stands.drop(columns="geometry", errors="ignore")), path)


def _style(stands: pd.DataFrame, path: Path) -> None:
    """Colour the stands by the first of these figures that they have."""
    for name in (*(each.column for each in ATTRIBUTES), "dominant_height_m"):
        if name in stands and pd.api.types.is_float_dtype(values := stands[name]):
            style_layer(path, name, Ramp.of(name, values.min(), values.max()), points=False, label="stand_id")
            return


def _counted_twice_m2(sums: StandSums) -> float:
    return float(sums.covered_m2[:-1].sum() - sums.covered_m2[-1])


def coverage_cautions(ids: np.ndarray, covered: np.ndarray, source: str) -> Iterator[str]:
    """Name the stands that the `source`, a map or a scan, misses in whole or in part."""
    if (outside := covered == 0).any():
        yield f"These stands lie outside the {source}, and have no figures: {listing(ids[outside], 20)}."
    if (partly := ~outside & (covered < WELL_COVERED)).any():
        yield (
            f"The {source} covers under {WELL_COVERED:.0%} of these stands, whose figures are for that part "
            f"only: {listing(ids[partly], 20)}."
        )


def _report_coverage(stand_map: StandMap, sums: StandSums, covered: np.ndarray, source: str) -> None:
    if stand_map.is_given:
        for caution in coverage_cautions(stand_map.ids, covered, source):
            log.warning("%s", caution)
    twice = _counted_twice_m2(sums)
    if twice > max(100, 1e-4 * sums.covered_m2[-1]):
        log.warning(
            "Stands overlap by about %.2f ha. Each counts its whole area; the overall figures count it once.",
            twice / 10_000,
        )
