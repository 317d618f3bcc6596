"""A table of field plots in words, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from silvarum.area.field.screens import OK
from silvarum.area.field.totals import ATTRIBUTES
from silvarum.errors import listing
from silvarum.tables.units import imperial_form


def plots_left_out(field: dict[str, Any]) -> Iterator[str]:
    """`field` is the summary of a plot table."""
    if reasons := [f"{status} ({count})" for status, count in field["status"].items() if status != OK]:
        yield f"Plots left out: {', '.join(reasons)}."


def plots_moved(field: dict[str, Any]) -> Iterator[str]:
    if positions := field.get("positions"):
        yield f"Stem maps fixed the position of {positions['sure']} plots; {positions['moved']} were moved."


def plot_table_lines(plots: pd.DataFrame, summary: dict[str, Any], is_imperial: bool) -> Iterator[str]:
    """What `plots` prints: enough to see whether the field data was read as it was meant."""
    field = summary["field"]
    usable = plots[plots["status"] == OK]
    yield f"{len(usable)} of {len(plots)} plots can be used."
    yield from plots_left_out(field)
    yield from plots_moved(field)
    for each in ATTRIBUTES:
        column = imperial_form(each.column)[0] if is_imperial else each.column
        if column in usable and len(values := usable[column].dropna()):
            yield (
                f"{each.label}: {values.min():,.1f} to {values.max():,.1f} "
                f"{each.imperial_unit if is_imperial else each.unit}, on {len(values)} plots."
            )
    if filled := field.get("heights_filled"):
        yield f"{filled:,} blank heights were filled in from a height-diameter curve."
    if matches := field.get("volumes", {}).get("equations", {}).get("species"):
        taken = (f"{match['name'] or '(blank)'} as {match['matched_to']}" for match in matches)
        yield f"The equations take {listing(taken, len(matches))}."
    yield from summary["survey"]["notes"]
