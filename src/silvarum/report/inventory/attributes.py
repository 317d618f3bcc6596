"""The report's parts on every attribute: one table for the whole area, and stand tables by group."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from silvarum.area.field.attributes import BY_SPECIES, CHOSEN, SIZES, WOOD
from silvarum.area.field.totals import Attribute
from silvarum.report.inventory.contents import Column, Contents
from silvarum.report.inventory.page import InventoryPage

# The key of each attribute among the meanings of what a tree holds.
_OF_A_TREE = {
    "volume_m3_ha": "volume_m3",
    "merchantable_volume_m3_ha": "merchantable_volume_m3",
    "volume_bf_ha": "board_feet",
    "biomass_t_ha": "biomass_kg",
    "carbon_t_ha": "carbon_kg",
}
_SIZE_MEANINGS = {
    "qmd_cm": "the DBH of the tree of mean basal area",
    "lorey_height_m": "mean height, with each tree weighted by its basal area",
    "top_height_m": "mean height of the thickest 100 trees a hectare (40 an acre), plot by plot",
}


def overall(page: InventoryPage, contents: Contents) -> None:
    """Each attribute's figure, interval, total and accuracy, and then what each means or why it is absent."""
    if len(contents.all_attributes) <= len(contents.attributes):
        return
    page.heading("All attributes")
    page.table(pd.DataFrame([_row(contents, attribute) for attribute in contents.all_attributes]))
    page.text("For the whole forest. RMSE is the typical error on one field plot, cross-validated.")
    page.items(explanations(contents))


def stand_tables(page: InventoryPage, contents: Contents) -> None:
    tonnes = f"{contents.tonne_note} " if _has_tonnes(contents) else ""
    captions = {
        SIZES: ("Tree sizes", "A stand with no trees has none."),
        WOOD: ("Wood and carbon", f"{tonnes}Intervals leave out the error of the equations."),
        BY_SPECIES: ("Volume by species", "The species add up to the stand's volume."),
        CHOSEN: ("Other attributes", "From the columns of the field data that were asked for."),
    }
    for group, (heading, caption) in captions.items():
        if attributes := contents.attributes_in(group):
            with_totals = [each for each in attributes if each.total and group != BY_SPECIES]
            totals = [Column.total_of(each, "total") for each in with_totals]
            page.stand_table(heading, [*map(Column.mean_of, attributes), *totals], caption)


def _has_tonnes(contents: Contents) -> bool:
    return any(each.unit == "t/ha" for each in contents.all_attributes)


def _row(contents: Contents, attribute: Attribute) -> dict[str, str]:
    mean = Column.mean_of(attribute)
    value, interval = contents.cells(mean, contents.overall)[0]
    total = ""
    if attribute.total:
        column = Column.total_of(attribute)
        amount, limits = contents.cells(column, contents.overall)[0]
        total = f"{amount} {contents.unit(column)} ({limits})" if amount else ""
    rmse = contents.summary["cross_validation"][attribute.column]["rmse"]
    return {
        "Attribute": contents.heading(replace(mean, label=title(attribute))),
        "Estimate": value,
        f"{contents.summary['level']:.0%} interval": interval,
        "Total": total,
        "RMSE": contents.cells(mean, pd.DataFrame({mean.name: [rmse]}))[0][0],
    }


def title(attribute: Attribute) -> str:
    """Its label, for where it stands among other kinds of attribute."""
    if attribute.group != BY_SPECIES:
        return attribute.label
    is_merchantable = attribute.column.startswith("merchantable")
    return f"{'Merchantable volume' if is_merchantable else 'Volume'} of {attribute.label}"


def meanings(contents: Contents) -> dict[str, str]:
    """By column, exactly what an attribute is."""
    volumes = _volumes(contents)
    return _SIZE_MEANINGS | {
        column: contents.with_lengths_shown(volumes["meanings"][name])
        for column, name in _OF_A_TREE.items()
        if name in volumes.get("meanings", ())
    }


def explanations(contents: Contents) -> list[str]:
    """What the attributes are, why any is absent, and how species were matched to equations."""
    volumes = _volumes(contents)
    known = meanings(contents)
    lines = [
        f"{each.label}: {known[each.column]}." for each in contents.all_attributes if each.column in known
    ]
    if contents.is_imperial and _has_tonnes(contents):
        lines.append(contents.tonne_note)
    if equations := volumes.get("equations"):
        shown = {each.label.lower() for each in contents.all_attributes}
        shown |= {"stem volume"} if "volume" in shown else set()
        lines += [f"No {name}: {why}." for name, why in equations["lacks"].items() if name not in shown]
        sizes = contents.with_both_units(equations["sizes"])
        lines.append(f"Equations: {equations['source']}. Their sizes, as published: {sizes}.")
        lines += _matches(equations)
    return lines


def _volumes(contents: Contents) -> dict:
    """How the plots' trees got their amounts: in this run, or in the one whose models it uses."""
    return contents.summary.get("field", contents.summary).get("volumes", {})


def _matches(equations: dict) -> list[str]:
    named = (f"{each['name'] or 'no species'} as {each['matched_to']}" for each in equations["species"])
    lines = [f"Species in the equations: {'; '.join(named)}."]
    if share := equations["basal_area_share_not_matched"]:
        lines.append(f"{share:.1%} of the plots' basal area is in species with no equation of their own.")
    if trees := equations["trees_outside_range"]:
        share = equations["basal_area_share_outside_range"]
        lines.append(
            f"Trees beyond the equations' sizes: {trees:,}, with {share:.1%} of the plots' basal area."
        )
    return lines
