"""The inventory report's prose: what to know about the data, and how the figures were made."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from silvarum.area.field.design import shortfall_notes
from silvarum.area.field.screens import OK
from silvarum.errors import listing
from silvarum.estimation.stand_table import WELL_COVERED, coverage_cautions
from silvarum.points.remote import file_name
from silvarum.report.inventory.contents import DBH, FOREST, MOST_STANDS, Contents

_FEW_PLOTS = 30
_MOST_FILES = 50


def simulated(contents: Contents) -> Iterator[str]:
    if any(name.endswith("Simulated") for name in contents.summary["acquisitions"]):
        yield "This survey is simulated: it describes no real forest."


def scope(contents: Contents) -> Iterator[str]:
    """Which trees the figures are for."""
    summary = contents.summary
    unit, size = contents.unit(DBH), contents.size("dbh_cm")
    field = summary.get("field", summary["overall"])
    least = f" of {field['min_dbh_cm'] / size:.3g} {unit} DBH or more" if field.get("min_dbh_cm") else ""
    if "smallest_dbh_cm" in field:
        thinnest = field["smallest_dbh_cm"] / size
        yield (
            f"Figures are for living trees{least}, as measured on the field plots. The thinnest tree counted "
            f"there is {'under 0.1' if thinnest < 0.1 else f'{thinnest:.1f}'} {unit} at breast height."
        )
    elif summary.get("saved_models"):
        yield f"Figures are for living trees{least}, from the models of an earlier inventory."
    elif contents.modelled is None:
        yield "No field plots were given, so these figures come from the laser scan alone."


def cautions(contents: Contents) -> Iterator[str]:
    """What could change a reader's use of the figures."""
    summary, stands = contents.summary, contents.stands
    yield from _skipped(summary["survey"]["skipped_files"])
    if contents.has_boundaries:
        yield from coverage_cautions(
            stands["stand_id"].to_numpy(), stands["covered_share"].to_numpy(), "scan"
        )
    yield from shortfall_notes(summary.get("sample"), summary["overall"][FOREST.name])
    species = summary.get("tree_models", {}).get("species")
    if species and species["accuracy"] <= species["share_of_commonest"]:
        yield "The species of single trees are no better than naming the commonest. Do not rely on them."
    if not contents.attributes:
        return
    if contents.modelled is None:
        yield (
            "The models were fitted in another inventory, and no field plot has checked them here. The "
            "figures and their intervals hold only if this forest and its scan are like those."
        )
    elif (used := summary["field"]["status"][OK]) < _FEW_PLOTS:
        yield f"Only {used} plots were used, so scores and intervals are unsteady."
    for each in contents.attributes:
        scores = summary["cross_validation"][each.column]
        if contents.modelled is not None and scores["n"] < min(_FEW_PLOTS, summary["field"]["status"][OK]):
            yield f"{each.label}: only {scores['n']} plots have it, so its scores and intervals are unsteady."
        if scores["r2"] <= 0:
            yield f"{each.label}: the model does no better than the plots' mean. Do not rely on its map."
    if (unlike := _are_unlike_the_plots(contents)).any():
        yield (
            "Over a quarter of each of these stands is unlike any field plot, so their intervals may be too "
            f"narrow: {listing(stands['stand_id'][unlike], 20)}."
        )


def stand_cautions(contents: Contents) -> dict[str, list[int]]:
    """What to say on a stand's own sheet, and the places of the stands that it is said of."""
    flags = {
        "This stand lies outside the scan, so it has no figures.": _are_outside(contents),
        "The scan covers under 90% of this stand. Its figures are for the scanned part only.": (
            _are_partly_scanned(contents)
        ),
        "Over a quarter of this stand is unlike any field plot, so its intervals may be too narrow.": (
            _are_unlike_the_plots(contents)
        ),
    }
    return {text: np.flatnonzero(flagged[:MOST_STANDS]).tolist() for text, flagged in flags.items()}


def _are_outside(contents: Contents) -> np.ndarray:
    return contents.stands["covered_share"].to_numpy() == 0


def _are_partly_scanned(contents: Contents) -> np.ndarray:
    share = contents.stands["covered_share"].to_numpy()
    return (share > 0) & (share < WELL_COVERED) & contents.has_boundaries


def _are_unlike_the_plots(contents: Contents) -> np.ndarray:
    return contents.stands.reindex(columns=["extrapolated_share"]).to_numpy(float)[:, 0] > 0.25


def findings(contents: Contents) -> Iterator[str]:
    """What was used, and what was left out."""
    survey = contents.summary["survey"]
    files = f"{survey['files']:,} file{'s' * (survey['files'] != 1)}"
    yield f"{survey['points']['used']:,} laser points from {files} were used. Ground: {survey['ground']}."
    if left_out := _counted(survey["left_out"]):
        yield f"Points left out: {left_out}."
    yield from map(contents.with_lengths_shown, survey["notes"])
    if contents.modelled is not None:
        yield from _field_findings(contents, contents.modelled.plots)


def _skipped(files: list[Mapping[str, Any]]) -> Iterator[str]:
    """Files go by their names alone: their folders are no business of the reader's."""
    for each in files[:_MOST_FILES]:
        name, source = file_name(each["file"]), each["file"]
        problem = re.sub(r"""['"].*[/\\].*['"]""", name, each["problem"].replace(source, name))
        yield f"The file {name} was skipped, which leaves a hole in the maps: it {problem.rstrip('.')}."
    if len(files) > _MOST_FILES:
        yield f"{len(files) - _MOST_FILES:,} more files were skipped. summary.json lists them."


def _field_findings(contents: Contents, plots: pd.DataFrame) -> Iterator[str]:
    summary, field = contents.summary, contents.summary["field"]

    def named(ids: Sequence[object]) -> str:  # an id often spells out a plot's stand or its coordinates
        return listing(ids, 20) if contents.shows_plots else f"{len(ids):,}"

    yield f"{field['status'][OK]} of {field['plots']} field plots were used."
    for status, rows in plots[plots["status"] != OK].groupby("status"):
        yield f"Plots left out, {status}: {named(rows['plot_id'].tolist())}."
    if left_out := _counted(field.get("trees_left_out", {})):
        yield f"Rows of the tree list left out: {left_out}."
    if empty := field.get("plots_with_no_trees"):
        yield f"Plots with no trees, which count as zero: {named(empty)}."
    if (positions := field.get("positions")) and positions["sure"]:
        moved = (
            f" Plots moved: {named(plots['plot_id'][plots['moved']].tolist())}." if positions["moved"] else ""
        )
        yield (
            f"The stem maps of {positions['sure']} plots fit the canopy with 90% confidence or more, "
            f"typically {contents.length(round(positions['median_shift_m'], 1))} from where they were "
            f"recorded.{moved}"
        )
    if len(summary["acquisitions"]) > 1:
        use = "is a predictor all the same" if summary["uses_intensity"] else "is therefore not a predictor"
        yield f"There are several acquisitions: {listing(summary['acquisitions'])}. Intensity {use}."


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} ({reason.replace('_', ' ')})" for reason, count in counts.items() if count)
