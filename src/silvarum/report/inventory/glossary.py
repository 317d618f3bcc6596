"""What each column of the inventory's workbook means."""

from __future__ import annotations

import re

from silvarum.report.inventory.attributes import meanings, title
from silvarum.report.inventory.contents import Column, Contents
from silvarum.tables.amounts import AmountUnit
from silvarum.tables.units import imperial_form

_SHARE = "0 to 1"
_AS_ATTRIBUTE = "the attribute's"
# Each column's meaning, and its unit where its name does not end in one.
_PLAIN = {
    "stand_id": ("The stand's id in the stand map", ""),
    "area_ha": ("The area inside the stand's boundary", ""),
    "covered_share": ("The share of the stand that was scanned", _SHARE),
    "forest_area_ha": ("The scanned area, less water, buildings and masked land. Figures are for this", ""),
    "extrapolated_share": ("The share of the forest that is unlike any field plot", _SHARE),
    "estimator": ("How the stand's figures were estimated", ""),
    "main_species": ("The species with the most basal area", ""),
    "log_value_ha": ("The value of the logs, in the money of the price list", ""),
    "log_value_total": ("The value of all the stand's logs, in the money of the price list", ""),
    "dominant_height_m": ("Mean canopy height in the scan, gaps included. It is under top height", ""),
    "cover_percent": ("Canopy cover: the laser's first returns that hit trees", "%"),
    "detected_trees_ha": ("Trees seen from above, of any diameter. It is not the stem density", ""),
    "detected_mean_height_m": ("The mean height of the trees seen from above", ""),
    "min_dbh_cm": ("Thinner trees are not counted", ""),
    "species": ("As in the tree list. The rarest are together as other", ""),
    "share": ("The species' share of the stand's basal area", _SHARE),
    "from_dbh_cm": ("The diameter class's lowest DBH", ""),
    "to_dbh_cm": ("The DBH that the class's trees are under", ""),
    "dbh_cm": ("The DBH of the class's tree of mean basal area", ""),
    "height_m": ("The height of the class's mean tree", ""),
    "qmd_cm": ("Quadratic mean diameter: the DBH of the tree of mean basal area", ""),
    "lorey_height_m": ("Mean height, with each tree weighted by its basal area", ""),
    "plot": ("A running number, in order of basal area. Plots' names and places are withheld", ""),
    "plot_id": ("The field plot's id", ""),
    "x": ("The plot's centre, east, in the survey's CRS", ""),
    "y": ("The plot's centre, north, in the survey's CRS", ""),
    "status": ("ok, or why the plot was not used", ""),
    "attribute": ("What is scored", ""),
    "unit": ("The unit of the row's bias and rmse", ""),
    "among": ("The plots that are scored", ""),
    "n": ("How many plots are scored", ""),
    "bias": ("The mean of predicted minus measured, cross-validated", _AS_ATTRIBUTE),
    "rmse": ("The typical error on one plot, cross-validated. A stand's is smaller", _AS_ATTRIBUTE),
    "rmse_percent": ("The same, over the plots' mean", "%"),
    "r2": ("The share of the differences between plots that the model explains", ""),
}
_BY_START = {
    "basal_area_share_": "Share of the basal area: {}",
    "detected_share_": "Share of the trees seen from above: {}",
}


class Glossary:
    """Looks up columns by their metric names."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._known = dict(_PLAIN)
        if money := contents.currency:
            self._known["log_value_ha"] = (
                "The value of the logs",
                f"{money}/{'ac' if contents.is_imperial else 'ha'}",
            )
            self._known["log_value_total"] = ("The value of all the stand's logs", money)
        exactly = meanings(contents)
        for each in contents.all_attributes:
            meaning = ": ".join(filter(None, [title(each), exactly.get(each.column)]))
            self._known[each.column] = (meaning, contents.unit(Column.mean_of(each)))
            if each.total:
                total = Column.total_of(each)
                label = title(each).replace("Stem density", "Stems")
                self._known[each.total] = (f"{label}, in all the stand's forest", contents.unit(total))

    def explain(self, name: str) -> tuple[str, str]:
        """A column's meaning, and the unit that it is shown in."""
        unit = str(AmountUnit.in_name(self.shown(name))).replace("2", "²").replace("3", "³")
        if name in self._known:
            meaning, own_unit = self._known[name]
            if "area_ha" in name:
                return meaning, "ac" if self._contents.is_imperial else "ha"
            return meaning, own_unit or unit
        if (part := re.fullmatch(r"(.+)_(lower|upper|cv)", name)) and part[1] in self._known:
            whole, unit = self.shown(part[1]), self.explain(part[1])[1]
            if part[2] == "cv":
                return f"The plot's {whole}, as predicted by a model that had not seen the plot", unit
            return f"The {part[2]} end of the {self._contents.summary['level']:.0%} interval of {whole}", unit
        for start, meaning in _BY_START.items():
            if name.startswith(start):
                return meaning.format(name.removeprefix(start).replace("_", " ")), _SHARE
        if name.startswith("detected_"):
            return "The sum over the trees seen from above. It leaves out those beneath them", unit
        return "", unit

    def shown(self, name: str) -> str:
        return imperial_form(name)[0] if self._contents.is_imperial else name
