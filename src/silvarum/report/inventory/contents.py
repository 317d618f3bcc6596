"""What the inventory's report is made from, and the units that it is shown in."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from silvarum.area.field.attributes import WOOD
from silvarum.area.field.totals import ATTRIBUTES, VOLUME, Attribute
from silvarum.geo.grid import Grid
from silvarum.outputs import PathLike
from silvarum.tables.rounding import shown_decimals
from silvarum.tables.units import FOOT, imperial_form

MOST_STANDS = 5000  # in the page; the files hold them all
_NUMBER = r"\d(?:[\d,]*\d)?(?:\.\d+)?"
_METRIC_LENGTH = re.compile(rf"(?<![\w.,])({_NUMBER}) (c?m)(?![\w²³/])")
# Each unit of a message: its imperial one, and a column that is measured in it.
_IN_MESSAGES = {
    "m": ("ft", "height_m"),
    "cm": ("in", "dbh_cm"),
    "ha": ("ac", "area_ha"),
    "m²/ha": ("ft²/ac", "basal_area_m2_ha"),
    "m³/ha": ("ft³/ac", "volume_m3_ha"),
    "stems/ha": ("stems/ac", "stems_ha"),
}
_METRIC_AMOUNT = re.compile(
    rf"(?<![\w.,])(?P<numbers>[-+±]?{_NUMBER}(?:(?:[-–]| to -?){_NUMBER})?) "
    rf"(?P<unit>{'|'.join(_IN_MESSAGES)})(?![\w²³/])"
)
_TONNES = {"t": "metric t", "t/ac": "metric t/ac"}  # beside acres, a bare t would be read as short tons
LEAST_SCORED = 5  # plots, in a group that is scored


@dataclass(frozen=True)
class Column:
    """A column of the stand table. `<name>_lower` and `<name>_upper`, where it has them, are its interval."""

    name: str
    label: str
    unit: str = ""
    imperial_unit: str = ""  # where it differs
    decimals: int | None = None  # by default, what suits its values

    @property
    def needs_unit(self) -> bool:
        """A label such as Stems is its own unit."""
        return self.unit not in ("", self.label.lower())

    @classmethod
    def mean_of(cls, attribute: Attribute) -> Column:
        return cls(attribute.column, attribute.label, attribute.unit, attribute.imperial_unit)

    @classmethod
    def total_of(cls, attribute: Attribute, suffix: str = "") -> Column:
        metric, imperial = (
            unit.removesuffix("per ha").partition("/")[0]
            for unit in (attribute.unit, attribute.imperial_unit)
        )
        label = f"{attribute.label.replace('Stem density', 'Stems')} {suffix}".strip()
        return cls(attribute.total, label, metric, imperial)


FOREST = Column("forest_area_ha", "Forest", "ha", "ac")
# To a forester, dominant height is that of the thickest trees, which is some metres more.
MEAN_CANOPY_HEIGHT = Column("dominant_height_m", "Mean canopy height", "m", "ft")
CANOPY = (
    MEAN_CANOPY_HEIGHT,
    Column("cover_percent", "Cover", "%", decimals=0),
    Column("detected_trees_ha", "Detected trees", "per ha", "per ac", decimals=0),
    Column("detected_mean_height_m", "Mean height of detected trees", "m", "ft"),
)
DBH = Column("dbh_cm", "DBH", "cm", "in")


@dataclass(frozen=True, eq=False)
class Modelled:
    attributes: Sequence[Attribute]
    plots: pd.DataFrame
    accuracy: pd.DataFrame
    screens: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Contents:
    """All in metric units. `maps` has `canopy` and each attribute's map, on `grid`.

    `rasters` has the files `chm` and `dtm`, whose finer cells show single crowns and the terrain.
    """

    summary: Mapping[str, Any]
    stands: gpd.GeoDataFrame
    maps: Mapping[str, np.ndarray]
    grid: Grid
    modelled: Modelled | None
    units: str
    rasters: Mapping[str, PathLike] = field(default_factory=dict)
    title: str = "Forest inventory"
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # of the stands' makeup, by file name
    shows_plots: bool = False  # their places and names, which are often confidential
    currency: str = ""  # of the logs' prices
    has_boundaries: bool = True  # False where the files' outline stands in for a stand map

    @property
    def all_attributes(self) -> Sequence[Attribute]:
        if self.modelled is not None:
            return self.modelled.attributes
        if "attributes" in self.summary:
            return [Attribute(**each) for each in self.summary["attributes"]]
        return [each for each in ATTRIBUTES if each.column in self.summary.get("cross_validation", ())]

    @property
    def attributes(self) -> Sequence[Attribute]:
        """Those that lead the report: basal area, stems, and the volume or whatever stands in for it."""
        main = [each for each in self.all_attributes if each in ATTRIBUTES]
        return main if VOLUME in main else [*main, *self.attributes_in(WOOD)[:1]]

    def attributes_in(self, *groups: str) -> list[Attribute]:
        return [each for each in self.all_attributes if each.group in groups]

    @property
    def is_imperial(self) -> bool:
        return self.units == "imperial"

    @property
    def shown_stands(self) -> gpd.GeoDataFrame:
        return self.stands.iloc[:MOST_STANDS]

    @property
    def overall(self) -> pd.DataFrame:
        """All stands together, as one row of the stand table."""
        return pd.DataFrame([self.summary["overall"]])

    def size(self, name: str) -> float:
        """What to divide a column's metric values by, to show them. Shares are shown as percentages."""
        if "share" in name.split("_"):
            return 0.01
        return imperial_form(name)[1] if self.is_imperial else 1.0

    def unit(self, column: Column) -> str:
        if not self.is_imperial:
            return column.unit
        unit = column.imperial_unit or column.unit
        return _TONNES.get(unit, unit)

    @property
    def tonne_note(self) -> str:
        return "A metric tonne (t) is 1.102 US short tons." if self.is_imperial else "Tonnes (t) are metric."

    def amount(self, column: Column, value: float) -> str:
        """One of a column's metric values, with its unit, for a sentence."""
        return f"{value / self.size(column.name):,.1f} {self.unit(column)}"

    def length(self, metres: float) -> str:
        return f"{round(metres / FOOT, 1):g} ft" if self.is_imperial else f"{metres:g} m"

    def with_lengths_shown(self, sentence: str) -> str:
        """A sentence from another part of Silvarum, with its metres and centimetres in the report's units."""

        def converted(found: re.Match[str]) -> str:
            number = float(found[1].replace(",", ""))
            return self.length(number) if found[2] == "m" else self.amount(DBH, number)

        return _METRIC_LENGTH.sub(converted, sentence) if self.is_imperial else sentence

    def with_both_units(self, sentence: str) -> str:
        """A sentence that must keep its metric amounts, since options and publications use those."""

        def both(found: re.Match[str]) -> str:
            unit, column = _IN_MESSAGES[found["unit"]]

            def converted(number: re.Match[str]) -> str:
                value = float(number[0].replace(",", "")) / self.size(column)
                return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

            return f"{found[0]} ({re.sub(_NUMBER, converted, found['numbers'])} {unit})"

        return _METRIC_AMOUNT.sub(both, sentence) if self.is_imperial else sentence

    def heading(self, column: Column) -> str:
        return f"{column.label} ({self.unit(column)})" if column.needs_unit else column.label

    def cells(self, column: Column, rows: pd.DataFrame) -> list[tuple[str, str]]:
        """Each row's value and interval, as text. Either is empty where it is not known."""
        name = column.name
        if name in rows and not pd.api.types.is_numeric_dtype(rows[name]):
            return [(text, "") for text in rows[name].fillna("").astype(str)]
        values = rows.reindex(columns=[name, f"{name}_lower", f"{name}_upper"]).astype(float) / self.size(
            name
        )
        form = f"z,.{shown_decimals(values[name]) if column.decimals is None else column.decimals}f"
        return [
            (
                "" if math.isnan(mean) else f"{mean:{form}}",
                "" if math.isnan(low) else f"{low:{form}}–{high:{form}}",
            )
            for mean, low, high in values.to_numpy().tolist()
        ]
