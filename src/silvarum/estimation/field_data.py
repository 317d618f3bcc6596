"""Field plots and their tree list, read and totalled. Shared by the commands that take them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from silvarum.area.composition import OTHER, species_groups
from silvarum.area.field import fia, stem_positions, tree_lists, visits
from silvarum.area.field import plots as field_plots
from silvarum.area.field.attributes import (
    MERCHANTABLE,
    QMD,
    STANDARD,
    chosen_attributes,
    plot_heights,
    volumes_by_species,
    wood_totals,
)
from silvarum.area.field.cruise import Cruise
from silvarum.area.field.cut_names import with_whole_names
from silvarum.area.field.densest import check_given_totals, check_tree_totals
from silvarum.area.field.plots import NOT_SAMPLED, PlotLayout
from silvarum.area.field.screens import OK
from silvarum.area.field.totals import (
    ATTRIBUTES,
    BASAL_AREA,
    STEMS,
    VOLUME,
    Attribute,
    given_totals,
    plot_totals,
    quadratic_mean_cm,
)
from silvarum.area.field.tree_lists import TreeList
from silvarum.errors import InputError, listing
from silvarum.geo.grid import Bounds
from silvarum.run_warnings import PlotNames
from silvarum.stems.data import BREAST_HEIGHT, Trees
from silvarum.stems.heights import corrected_by_rank
from silvarum.stems.standing import FEWEST_HEIGHTS, with_filled_heights
from silvarum.tables.read import read_table
from silvarum.tables.table import Table
from silvarum.trees.species.lists import tidy_species

if TYPE_CHECKING:
    from silvarum.arguments import CrsSource, Renames, TableSource
    from silvarum.estimation.yields import TreeYield, Yields

log = logging.getLogger(__name__)

MISSING_DBH = "missing DBH"
_PRISM_RADIUS_M = (8.0, 20.0)


@dataclass(frozen=True, eq=False)
class FieldData:
    """`totals` has a row a plot. `trees` is None where the totals came with the plots."""

    plots: PlotLayout
    trees: TreeList | None
    totals: pd.DataFrame
    cruise: Cruise
    tables: tuple[Table, ...]
    yields: TreeYield | None = None  # of `trees`
    volumes: dict[str, Any] | None = None  # how they got them
    height_m: np.ndarray | None = None  # of `trees`, with the blanks filled in; None if too few were measured
    more: Sequence[Attribute] = ()  # in `totals`, besides the standard ones

    @property
    def attributes(self) -> list[Attribute]:
        """All that the plots have a value of, the standard ones first."""
        taken = {each.column for each in self.more}
        return [
            *(each for each in STANDARD if each.column in self.totals and each.column not in taken),
            *self.more,
        ]

    def with_attributes(self, names: Sequence[str]) -> FieldData:
        """With the user's `--attributes` too."""
        chosen = chosen_attributes(names, self.plots.table, self.trees, self.attributes)
        totals = self.totals.assign(**{attribute.column: values for attribute, values in chosen.items()})
        return replace(self, totals=totals, more=[*self.more, *chosen])

    @property
    def status(self) -> np.ndarray:
        """`ok`, unless the plot was not measured in full, or a tree with no DBH leaves its totals unknown."""
        status = self.plots.status
        if self.trees is None:
            return status.copy()
        return np.where((status == OK) & self.totals[BASAL_AREA.column].isna(), MISSING_DBH, status)

    @property
    def stated(self) -> dict[str, float]:
        """What every result must state: the minimum DBH, where the totals come from a tree list."""
        return {} if self.trees is None else {"min_dbh_cm": self.cruise.min_dbh}

    def shapes(self, crs: pyproj.CRS | None) -> gpd.GeoSeries:
        return self.plots.shapes(crs, self._prism_radius_m())

    def summary(self) -> dict[str, Any]:
        if self.trees is None:
            return {"plots": len(self.plots)}
        return {
            "plots": len(self.plots),
            "trees": int(self.trees.tally.sum()),
            **self.stated,
            "smallest_dbh_cm": np.fmin.reduce(self.trees.dbh_cm, initial=np.nan),
            **({} if self.height_m is None else {"heights_filled": self._heights_filled()}),
            "trees_left_out": self.trees.left_out,
            "plots_with_no_trees": self.plots.ids[self.totals["trees"] == 0].tolist(),
            **({"volumes": self.volumes} if self.volumes else {}),
        }

    def _heights_filled(self) -> int:
        assert self.trees is not None
        assert self.height_m is not None
        return int((np.isnan(self.trees.height_m) & np.isfinite(self.height_m)).sum())

    def _prism_radius_m(self) -> float:
        """A prism plot has no edge, so it is read over the circle in which its typical tree is counted."""
        if self.trees is None:
            return float(np.mean(_PRISM_RADIUS_M))
        reach = tree_lists.limiting_distance_m(self.trees.dbh_cm, self.plots.baf[self.trees.plot])
        reach = reach[np.isfinite(reach)]
        return float(np.clip(np.median(reach) if len(reach) else 0, *_PRISM_RADIUS_M))


def load_field_data(
    plots: TableSource,
    trees: TableSource | None,
    cruise: Cruise,
    *,
    crs: CrsSource = None,
    renames: Renames | None = None,
    sheets: tuple[str | None, str | None] = (None, None),
    yields: Yields | None = None,
) -> FieldData:
    """Read and check both tables, and total the trees by plot. `yields` gives trees their volumes."""
    plot_table = with_whole_names(
        read_table(
            plots, field_plots.COLUMNS, renames=renames, sheet=sheets[0], unlike=tree_lists.DBH_COLUMNS
        )
    )
    if trees is None:
        field = field_plots.read_plots(plot_table, cruise, crs)
        if cruise.min_dbh or cruise.alive or cruise.nested:
            raise InputError("--min-dbh, --alive and --nested apply to a tree list. Give one with --trees.")
        if yields is not None and yields.gives_amounts:
            log.warning(
                "Without --trees, the plots get no volume from --equations, --stems or --volume-equation."
            )
        totals = given_totals(plot_table)
        if len(totals.columns):
            field = _with_visits(field, totals.notna().any(axis=1).to_numpy(), may_be_empty=False)
        check_given_totals(totals, field)
        if BASAL_AREA.column in totals and STEMS.column in totals:
            totals[QMD.column] = quadratic_mean_cm(*totals[[BASAL_AREA.column, STEMS.column]].to_numpy().T)
        return FieldData(field, None, totals, cruise, (plot_table,))
    expected = (*tree_lists.COLUMNS, *fia.COLUMNS)
    tree_table = with_whole_names(read_table(trees, expected, renames=renames, sheet=sheets[1]))
    if fia.is_tree_table(tree_table):
        with_volumes = yields is None or not yields.gives_volume
        field, tree_list = fia.read_fia(plot_table, tree_table, cruise, crs, with_volumes)
    else:
        field = field_plots.read_plots(plot_table, cruise, crs)
        tree_list = tree_lists.read_trees(tree_table, field, cruise)
        if visits.is_planned(plot_table):
            field = _with_visits(field, tree_lists.listed_plots(tree_table, field), may_be_empty=True)
    found, volumes = None, None
    if yields is not None and (yields.gives_amounts or yields.wood is not None):
        found, volumes = yields.of_list(tree_list)
        if yields.gives_volume:
            tree_list = replace(tree_list, volume_m3=found.trees["volume_m3"].to_numpy())
    totals = plot_totals(tree_list, len(field))
    height_m = _heights(tree_list)
    if height_m is not None:
        totals = totals.join(plot_heights(tree_list, len(field), height_m))
    if found is not None:
        totals = totals.join(wood_totals(tree_list, len(field), found.trees))
    by_species = _volumes_by_species(tree_list, len(field), found)
    totals = totals.assign(**{attribute.column: values for attribute, values in by_species.items()})
    totals.loc[np.isin(field.status, [NOT_SAMPLED, visits.NOT_VISITED, visits.UNUSED_SPARE])] = np.nan
    check_tree_totals(totals, tree_list, field)
    data = FieldData(
        field, tree_list, totals, cruise, (plot_table, tree_table), found, volumes, height_m, list(by_species)
    )
    _report(data, tree_list, tree_table.name)
    return data


def _heights(trees: TreeList) -> np.ndarray | None:
    """For the plots' mean heights. Those that come from felled trees alone would say nothing of them."""
    if np.count_nonzero((trees.height_m > BREAST_HEIGHT) & (trees.dbh_cm > 0)) < FEWEST_HEIGHTS:
        return None
    listed = Trees.of(trees.dbh_cm, trees.height_m, trees.species)
    filled = with_filled_heights(listed, trees.plot, trees.table.name, BREAST_HEIGHT).height
    return corrected_by_rank(listed, filled, trees.plot, BREAST_HEIGHT)


def _volumes_by_species(trees: TreeList, plots: int, found: TreeYield | None) -> dict[Attribute, np.ndarray]:
    """Of the stem volume; or of the merchantable, where the equations give only that."""
    species = species_groups(tidy_species(trees.species), trees.basal_area_m2_ha)
    species[species == ""] = OTHER
    if trees.volume_m3 is not None:
        return volumes_by_species(trees, plots, species, VOLUME, trees.volume_m3)
    if found is not None and "merchantable_volume_m3" in found.trees:
        volume = found.trees["merchantable_volume_m3"].to_numpy()
        return volumes_by_species(trees, plots, species, MERCHANTABLE, volume)
    return {}


def _with_visits(plots: PlotLayout, has_data: np.ndarray, may_be_empty: bool) -> PlotLayout:
    status = visits.with_visits(plots.status, plots.table, has_data, may_be_empty)
    if may_be_empty and (missed := (status == visits.NOT_VISITED) & ~visits.marks(plots.table)[1]).any():
        log.warning(
            "These plots have no trees listed and no yes under `visited`, so they count as not visited: %s. "
            "If one was visited and is treeless, write yes.",
            PlotNames(plots.ids[missed]),
        )
    return replace(plots, status=status)


def require_totals(field: FieldData) -> None:
    if not any(each.column in field.totals for each in ATTRIBUTES):
        raise InputError(
            f"{field.plots.table.name} has no basal_area_m2_ha, stems_ha or volume_m3_ha. Give the tree list "
            "with --trees, or name a column of totals, as in --column basal_area_m2_ha=THEIRS."
        )


def check_overlap(field: FieldData, shapes: gpd.GeoSeries, boxes: list[Bounds], what: str) -> None:
    """Stop if no plot touches any of `boxes`, and name the likely cause."""
    tree = shapely.STRtree(shapely.box(*np.array(boxes).T))
    if tree.query(shapes.to_numpy()).size:
        return
    centres = shapes.centroid
    if tree.query(shapely.points(centres.y, centres.x)).size:
        fix = "Their x and y look swapped: add --column x=y --column y=x."
    elif centres.x.abs().max() <= 180 and centres.y.abs().max() <= 90:
        fix = "They look like longitude and latitude: add --plots-crs EPSG:4326."
    else:
        fix = "Give their CRS with --plots-crs."
    raise InputError(
        f"No plot of {field.plots.table.name} lies in {what}. The plots span {span(shapes.total_bounds)}, "
        f"and {what} {span(shapely.total_bounds(tree.geometries))}. {fix}"
    )


def span(bounds: Iterable[float]) -> str:
    west, south, east, north = bounds
    return f"x {west:.0f} to {east:.0f}, y {south:.0f} to {north:.0f}"


def _report(field: FieldData, trees: TreeList, name: str) -> None:
    if trees.left_out:
        counts = ", ".join(f"{count} ({reason})" for reason, count in trees.left_out.items())
        log.warning("%s: rows left out: %s.", name, counts)
    # A crew's own name for the status or the tally would change every total.
    if (unused := trees.table.unasked(stem_positions.COLUMNS)) and not fia.is_tree_table(trees.table):
        log.info(
            "%s: these columns are not used: %s. If one is the species, height_m, status, tally or "
            "expansion factor (stems_ha or stems_ac), name it, as in --column status=THEIRS.",
            name, listing(unused),
        )  # fmt: skip
    ids = field.plots.ids
    if (empty := field.totals["trees"] == 0).any():
        log.warning("These plots have no trees, and count as zero: %s.", PlotNames(ids[empty]))
    unmeasured = np.bincount(trees.plot, np.isnan(trees.dbh_cm), len(ids)) > 0
    if (counted := unmeasured & field.plots.is_prism).any():
        log.warning(
            "These prism plots have a tree with no DBH, so give only basal area: %s.", PlotNames(ids[counted])
        )
    if (unknown := unmeasured & ~counted).any():
        log.warning(
            "These plots have a live tree with no DBH, so their totals are blank: %s. "
            "Fill it in, or leave such trees out with --missing-dbh skip.",
            PlotNames(ids[unknown]),
        )
    known = field.totals[BASAL_AREA.column].notna() & ~unmeasured
    if trees.volume_m3 is not None and (blank := field.totals[VOLUME.column].isna() & known).any():
        log.warning(
            "These plots have a tree with no volume, so their volume is blank: %s.", PlotNames(ids[blank])
        )
