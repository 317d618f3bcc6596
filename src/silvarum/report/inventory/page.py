"""The parts that the inventory's page adds to a plain one: headline figures, a map and stand tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from silvarum.geo.ramps import Ramp
from silvarum.report.inventory.contents import Column, Contents
from silvarum.report.inventory.map import Legend, ReportMap
from silvarum.report.inventory.text import cautions
from silvarum.report.page import Page
from silvarum.run_warnings import warnings_so_far

_PAPER_CHARACTERS = 112  # across a printed table
_NAME_CHARACTERS = 18  # a longer name may wrap


@dataclass(frozen=True)
class Headline:
    """A figure at the top of the page, and its total if it has one. Each has a note, such as its interval."""

    label: str
    value: str
    unit: str
    note: str
    total: str = ""
    total_note: str = ""


@dataclass(frozen=True)
class ShownColumn:
    """Cells are a value and its interval. A column of numbers has a `legend`, to colour the map by."""

    label: str
    unit: str
    cells: list[tuple[str, str]]
    overall: tuple[str, str]
    legend: Legend | None

    @property
    def interval_width(self) -> int:
        return max(len(interval) for _, interval in [*self.cells, self.overall])

    @property
    def printed_width(self) -> float:
        """In characters, with its margins. On paper a small interval stands under its value."""
        values = [value for value, _ in [*self.cells, self.overall]] if self.legend else []
        return 2 + max(0.8 * self.interval_width, *map(len, [*values, *self.label.split(), self.unit]))


@dataclass(frozen=True)
class ShownTable:
    """A stand table. With `as_bars`, its numbers are parts of one whole, which a stand's sheet draws."""

    title: str
    names: list[str]
    columns: list[ShownColumn]
    caption: str
    as_bars: bool

    @property
    def rows(self) -> Iterable[tuple[str, tuple[tuple[str, str], ...]]]:
        """Each stand's name and cells."""
        return zip(self.names, zip(*(column.cells for column in self.columns), strict=True), strict=True)

    @property
    def name_width(self) -> int:
        return min(_NAME_CHARACTERS, max(map(len, [*self.names, "All stands"])))

    @property
    def printed_scale(self) -> float:
        """How far its type must shrink for every column to fit the paper."""
        width = 1.2 * self.name_width + 2 + sum(column.printed_width for column in self.columns)
        return round(min(1, _PAPER_CHARACTERS / width), 2)


class InventoryPage(Page):
    template = "inventory/page.html"

    def __init__(self, contents: Contents, dates: str) -> None:
        super().__init__(contents.title)
        self.contents = contents
        self.dates = dates
        self.stand_map = ReportMap.of(contents)

    def headlines(self, headlines: Iterable[Headline]) -> None:
        self.parts.append({"kind": "headlines", "headlines": list(headlines)})

    def run_warnings(self) -> None:
        self.parts.append({"kind": "warnings"})

    def warnings(self) -> list[str]:
        """Less those that the cautions above them have given."""
        contents, said = self.contents, set(cautions(self.contents))
        texts = warnings_so_far(contents.shows_plots)
        return [contents.with_both_units(text) for text in texts if text not in said]

    def steps(self, steps: Iterable[tuple[str, str]]) -> None:
        self.parts.append({"kind": "steps", "steps": list(steps)})

    def map(self, caption: str) -> None:
        self.parts.append({"kind": "map", "caption": caption})

    def bars(
        self, kind: str, heading: str, amounts: pd.Series, decimals: int, with_shares: bool = False
    ) -> None:
        """Add a bar for each amount. It is a table and no picture, so that it reads at any width."""
        rows = []
        for label, amount in amounts.items():
            share = f"{amount / amounts.sum():.0%}" if with_shares else ""
            rows.append((label, f"{amount:,.{decimals}f}", share, f"{amount / amounts.max():.1%}"))
        self.parts.append({"kind": "bars", "headers": (kind, heading), "rows": rows})

    def stand_table(
        self,
        title: str,
        columns: Iterable[Column],
        caption: str,
        as_bars: bool = False,
        rows: pd.DataFrame | None = None,
    ) -> None:
        """Add a sortable table of those of the `columns` that the stands have.

        On screen, the stand tables are tabs. They also fill each stand's sheet, and can colour the map.
        `rows` has figures that are not the stands' own columns: a row a stand, and the last for all.
        """
        stands, overall = self.contents.shown_stands, self.contents.overall
        if rows is not None:
            stands, overall = rows.iloc[: len(stands)], rows.iloc[-1:]
        if shown := [self._shown(column, stands, overall) for column in columns if column.name in stands]:
            names = self.contents.shown_stands["stand_id"].astype(str).tolist()
            self.parts.append({"kind": "stands", "table": ShownTable(title, names, shown, caption, as_bars)})

    def stand_sheets(self, cautions: Mapping[str, Sequence[int]], notes: Sequence[str]) -> None:
        """Give each stand a sheet. A caution lists its stands' places; `notes` are on every sheet."""
        self.parts.append({"kind": "sheets", "cautions": list(cautions.items()), "notes": notes})

    @staticmethod
    def leaflet(name: str) -> str:
        return (files("silvarum.report") / "vendor" / "leaflet" / name).read_text(encoding="utf-8")

    def _shown(self, column: Column, stands: pd.DataFrame, overall: pd.DataFrame) -> ShownColumn:
        contents, legend = self.contents, None
        if pd.api.types.is_numeric_dtype(stands[column.name]):
            values = stands[column.name].astype(float) / contents.size(column.name)
            legend = Legend.of(contents, column, Ramp.of(column.name, values.min(), values.max()))
        unit = contents.unit(column) if column.needs_unit else ""
        (of_all,) = contents.cells(column, overall)
        return ShownColumn(column.label, unit, contents.cells(column, stands), of_all, legend)
