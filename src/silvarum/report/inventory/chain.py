"""The report's parts on single trees, wood and value, and the checks of their models."""

from __future__ import annotations

from collections.abc import Iterator

from silvarum.report.inventory.contents import DBH, Column, Contents
from silvarum.report.inventory.makeup import share_columns
from silvarum.report.inventory.page import InventoryPage

_WOOD = (
    Column("biomass_t_ha", "Dry biomass", "t/ha", "t/ac"),
    Column("carbon_t_ha", "Carbon", "t/ha", "t/ac"),
    Column("carbon_total_t", "Carbon in all", "t"),
)
DETECTED = (
    Column("detected_basal_area_m2_ha", "Basal area", "m²/ha", "ft²/ac"),
    Column("detected_volume_m3_ha", "Volume", "m³/ha", "ft³/ac"),
    Column("detected_log_volume_m3_ha", "Logs", "m³/ha", "ft³/ac"),
    Column("detected_carbon_t_ha", "Carbon", "t/ha", "t/ac"),
)
_PARTS = {
    "species": "Basal area by species",
    "diameters": "Stems by diameter class",
    "products": "Volume by product",
}


def stand_tables(page: InventoryPage, contents: Contents) -> None:
    mapped = {name for each in contents.all_attributes for name in (each.column, each.total)}
    page.stand_table(
        "Wood",
        [each for each in _WOOD if each.name not in mapped],
        f"{contents.tonne_note} Intervals are those of volume: they leave out errors in densities and "
        "expansion factors.",
    )
    money = contents.currency
    page.stand_table(
        "Value",
        [
            Column(
                "log_value_ha",
                "Value of logs",
                f"{money}/ha" if money else "per ha",
                f"{money}/ac" if money else "per ac",
            ),
            Column("log_value_total", "Value of all logs", money),
        ],
        f"At the prices of the list that was given{'' if money else ', whose currency was not stated'}. "
        "Intervals are those of volume: they leave out errors in grades and prices.",
    )
    page.stand_table(
        "Detected trees",
        [*DETECTED, *share_columns(contents, "detected_share_")],
        "Sums over the trees seen from above, by models that no field plot here has checked. Hidden trees "
        "are missing, so the stands hold more. Shares are of the number of trees.",
    )


def accuracy(page: InventoryPage, contents: Contents) -> None:
    if checks := list(_checks(contents)):
        page.text("Whatever else was learned from the plots was checked in the same way.")
        page.items(checks)


def _checks(contents: Contents) -> Iterator[str]:
    summary = contents.summary
    for attribute in contents.attributes:
        if gain := summary.get("tree_metrics", {}).get(attribute.column):
            without, rmse = (
                gain[name] / contents.size(attribute.column) for name in ("rmse_without", "rmse")
            )
            unit = contents.unit(Column.mean_of(attribute))
            yield (
                f"{attribute.label}: the RMSE that applies is {rmse:,.1f} {unit}, as above. Its map "
                f"{'uses' if gain['used'] else 'does not use'} single trees as predictors. For comparison "
                f"only, a model that was never offered them has {without:,.1f}."
            )
    trees = summary.get("tree_models", {})
    if species := trees.get("species"):
        yield (
            f"Species is right for {species['accuracy']:.0%} of the detected trees that pair with a measured "
            f"stem. Always naming the commonest would be right for {species['share_of_commonest']:.0%}."
        )
    if dbh := trees.get("dbh"):
        yield f"A detected tree's DBH has an RMSE of {contents.amount(DBH, dbh['rmse'])}."
    for name, scores in summary.get("composition", {}).items():
        yield (
            f"{_PARTS[name]}: {scores['misplaced_share']:.0%} of a plot's is put in the wrong class, against "
            f"{scores['with_the_plots_average']:.0%} if every plot were given the average."
        )
