"""The parts that the inventory's page adds to a plain one: headline figures, a map and stand tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from silvarum.geo.ramps import Ramp
from silvarum.report.inventory.contents import Column, Contents
from silvarum.report.inventory.map import Legend, ReportMap
from silvarum.report.page import Page


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    unit: str
    notes: Sequence[str]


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


class InventoryPage(Page):
    template = "inventory.html"

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents.title)
        self.contents = contents
        self.names_plots = contents.shows_plots
        self.stand_map = ReportMap.of(contents)

    def headlines(self, headlines: Iterable[Headline]) -> None:
        self.parts.append({"kind": "headlines", "headlines": list(headlines)})

    def notice(self, texts: Sequence[str]) -> None:
        """Add what a reader must not miss."""
        if texts:
            self.parts.append({"kind": "notice", "texts": texts})

    def run_warnings(self) -> None:
        self.parts.append({"kind": "warnings"})

    def steps(self, steps: Iterable[tuple[str, str]]) -> None:
        self.parts.append({"kind": "steps", "steps": list(steps)})

    def map(self, caption: str) -> None:
        self.parts.append({"kind": "map", "caption": caption})

    def stand_table(self, title: str, columns: Iterable[Column], caption: str) -> None:
        """Add a sortable table of those of the `columns` that the stands have.

        On screen, the stand tables are tabs. Their columns also fill the map's pop-ups, and can colour it.
        """
        stands = self.contents.shown_stands
        if shown := [self._shown(column, stands) for column in columns if column.name in stands]:
            self.parts.append({"kind": "stands", "title": title, "columns": shown, "caption": caption})

    @staticmethod
    def leaflet(name: str) -> str:
        return (files("silvarum.report") / "vendor" / "leaflet" / name).read_text(encoding="utf-8")

    def _shown(self, column: Column, stands: pd.DataFrame) -> ShownColumn:
        contents, legend = self.contents, None
        if pd.api.types.is_numeric_dtype(stands[column.name]):
            values = stands[column.name].astype(float) / contents.size(column.name)
            legend = Legend(contents.heading(column), Ramp.of(column.name, values.min(), values.max()))
        unit = "" if column.unit == column.label.lower() else contents.unit(column)
        (overall,) = contents.cells(column, contents.overall)
        return ShownColumn(column.label, unit, contents.cells(column, stands), overall, legend)
