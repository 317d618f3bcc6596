"""`inventory.xlsx`: an inventory's figures for a client. Like the report, it keeps the plots' places back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from silvarum.area.assessment import ALL
from silvarum.area.field.totals import BASAL_AREA
from silvarum.estimation.stock import of_all_stands, summed
from silvarum.report.inventory import attributes, text, top
from silvarum.report.inventory.contents import CANOPY, FOREST, LEAST_SCORED, Column, Contents, Modelled
from silvarum.report.inventory.glossary import Glossary
from silvarum.report.inventory.methods import methods
from silvarum.tables.rounding import is_share, rounded, shown_decimals
from silvarum.tables.units import imperial_form
from silvarum.tables.workbooks import MOST_CHARACTERS, Workbook, write_cell

MOST_CELLS = 5_000_000  # in a sheet: more take minutes to write, and to open
_MOST_LONG_CELLS = 1_000_000  # in a sheet with many rows a stand
_ENDS = ("", "_lower", "_upper")
_WIDTHS = [34, 12, 12, 12, 11, 14, 14, 14, 8]  # of the summary's columns, in characters


@dataclass(frozen=True, eq=False)
class _Tab:
    """A sheet's table, in metric units. `file` has its rows, should they be too many."""

    name: str
    table: pd.DataFrame
    file: str
    own: Sequence[str] = ()  # the user's columns, which stay as they are
    most_cells: int = MOST_CELLS


def write_workbook(path: Path, contents: Contents, own: Sequence[str], stock: pd.DataFrame | None) -> None:
    """`own` names the stand map's columns, and `stock` is the stand-and-stock table, if there is one."""
    glossary, notes, meanings = Glossary(contents), [], []
    tables: dict[str, tuple[pd.DataFrame, dict[str, int]]] = {}
    for tab in _tabs(contents, own, stock):
        table = tab.table
        if table.size > tab.most_cells:
            table = _first_rows(table, tab.most_cells // table.shape[1])
            notes.append(
                f"The sheet {tab.name} has only the first {len(table):,} of {len(tab.table):,} rows. "
                f"See {tab.file} for the rest."
            )
        tables[tab.name] = _shown(table, tab.own, contents.is_imperial)
        for name, header in zip(table, tables[tab.name][0], strict=True):
            meaning, unit = ("From the stand map", "") if name in tab.own else glossary.explain(name)
            meanings.append({"sheet": tab.name, "column": header, "unit": unit, "meaning": meaning})
    with Workbook.create(path) as book:
        _summary(book, contents, notes)
        for name, (table, decimals) in tables.items():
            book.table(name, table, decimals)
        book.table("Columns", pd.DataFrame(meanings))


def _tabs(contents: Contents, own: Sequence[str], stock: pd.DataFrame | None) -> Iterator[_Tab]:
    # The estimator tells which stands hold plots.
    hidden = ["geometry", *([] if contents.shows_plots else ["estimator"])]
    stands = pd.DataFrame(contents.stands.drop(columns=hidden, errors="ignore"))
    yield _Tab("Stands", stands, "stands.csv", own)
    if stock is not None:
        yield _Tab("Stand and stock", stock, "stand_trees.csv", most_cells=_MOST_LONG_CELLS)
        yield _Tab("Stock of all stands", of_all_stands(stock, stands), "stand_trees.csv")
    species = contents.tables.get("stand_species")
    if species is not None and stock is not None:
        shares = species[["stand_id", "species", "share"]]
        species = shares.merge(summed(stock, ["stand_id", "species"]))
    if species is not None:
        yield _Tab("Species", species, "stand_species.csv", most_cells=_MOST_LONG_CELLS)
    if (modelled := contents.modelled) is not None:
        yield _Tab("Plots", _plots(modelled, contents.shows_plots), "plots.csv")
        yield _Tab("Accuracy", _accuracy(contents, modelled), "report.html")


def _first_rows(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, which hold no stand in part."""
    first = table.iloc[:count]
    return first[first["stand_id"] != table["stand_id"].iloc[count]] if "stand_id" in table else first


def _shown(table: pd.DataFrame, own: Sequence[str], is_imperial: bool) -> tuple[pd.DataFrame, dict[str, int]]:
    """In the user's units, and rounded; with the decimals that each column of figures shows."""
    figures = {}
    for name in table.select_dtypes("float").columns.drop([*own, "x", "y"], errors="ignore"):
        figures[name] = imperial_form(name) if is_imperial else (name, 1.0)
    headers = {name: header for name, (header, _) in figures.items()}
    theirs = {name: f"{name}_input" for name in own if name in headers.values()}
    table = table.assign(**{name: table[name] / size for name, (_, size) in figures.items()})
    table = rounded(table.rename(columns=headers | theirs), headers.values())
    for name, column in table.items():
        if name == "stand_id" or pd.api.types.infer_dtype(column) == "string":
            table[name] = column.astype(str).str.slice(stop=MOST_CHARACTERS)
    decimals = {}
    for name in headers.values():
        estimate = name.removesuffix("_lower").removesuffix("_upper").removesuffix("_cv")
        is_fraction = is_share(name) or name == "r2"
        decimals[name] = 2 if is_fraction else shown_decimals(table.get(estimate, table[name]))
    return table, decimals


def _plots(modelled: Modelled, shows_plots: bool) -> pd.DataFrame:
    """Measured and predicted. Even the order of the rows could tell where the plots are."""
    plots = modelled.plots
    figures = [name for each in modelled.attributes for name in (each.column, f"{each.column}_cv")]
    if shows_plots:
        return plots.filter(["plot_id", "status", "x", "y", *figures])
    table = plots.filter(["status", *figures])
    order = table.filter([BASAL_AREA.column, *figures]).columns.unique().tolist()
    table = table.sort_values(order, ignore_index=True)
    table.insert(0, "plot", table.index + 1)
    return table


def _accuracy(contents: Contents, modelled: Modelled) -> pd.DataFrame:
    accuracy, parts = modelled.accuracy, []
    for each in modelled.attributes:
        is_scored = (accuracy["n"] >= LEAST_SCORED) | (accuracy["by"] == ALL)
        rows = accuracy[(accuracy["attribute"] == each.column) & is_scored]
        among = rows["by"].str.capitalize() + ": " + rows["group"].astype(str)
        part = {
            "attribute": attributes.title(each),
            "unit": contents.unit(Column.mean_of(each)),
            "among": among.mask(rows["by"] == ALL, "All plots"),
            "n": rows["n"],
            **{name: rows[name] / _size(contents, each.column) for name in ("bias", "rmse")},
        }
        parts.append(pd.DataFrame(part).join(rows[["rmse_percent", "r2"]]))
    table = pd.concat(parts, ignore_index=True)
    return table.sort_values("among", key=lambda among: among != "All plots", kind="stable")


def _size(contents: Contents, name: str) -> float:
    return imperial_form(name)[1] if contents.is_imperial else 1.0


def _summary(book: Workbook, contents: Contents, notes: list[str]) -> None:
    """The figures of all stands together, and then what a reader should know of them."""
    sheet, summary = book.sheet("Summary"), contents.summary
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)
    for place, width in enumerate(_WIDTHS):
        sheet.set_column(place, place, width)
    write_cell(sheet, 0, 0, contents.title, book.style(bold=True, font_size=16))
    forest = contents.amount(FOREST, summary["overall"][FOREST.name])
    lead = [f"{forest} of forest, in {summary['stands']:,} stand{'s' * (summary['stands'] != 1)}."]
    lead += [f"Lower and upper are {summary['level']:.0%} intervals."] if contents.attributes else []
    write_cell(sheet, 1, 0, " ".join([*lead, *text.simulated(contents)]))
    write_cell(sheet, 2, 0, top.dates(contents))
    headers = ["All stands", "Estimate", "Lower", "Upper", "Unit", "Total", "Lower", "Upper", "Unit"]
    for place, header in enumerate(headers):
        align = {"All stands": "left", "Unit": "center"}.get(header, "right")
        write_cell(sheet, 3, place, header, book.header_style(align))
    sheet.freeze_panes(4, 0)
    row, centred = 3, book.style(align="center")
    for label, columns in _overall_rows(contents):
        row += 1
        write_cell(sheet, row, 0, label)
        for first, column in zip((1, 5), columns, strict=False):
            names = [column.name + end for end in _ENDS]
            values = rounded(contents.overall.reindex(columns=names) / _size(contents, column.name), names)
            style = book.number_style(shown_decimals(values[column.name]))
            for place, value in enumerate(values.iloc[0].tolist(), first):
                write_cell(sheet, row, place, value, style)
            write_cell(sheet, row, first + 3, contents.unit(column), centred)
    sections = {
        "Take care": [*notes, *text.cautions(contents)],
        "What the figures are": [
            *text.scope(contents),
            *top.unknowns(contents),
            *attributes.explanations(contents),
        ],
        "Data": list(text.findings(contents)),
        "Methods": [f"{title}. {paragraph}" for title, paragraph in methods(contents)],
    }
    heading, wrapped = book.style(bold=True, font_size=12), book.style(text_wrap=True, valign="top")
    for title, paragraphs in sections.items():
        if paragraphs:
            row += 2
            write_cell(sheet, row, 0, title, heading)
        for paragraph in paragraphs:
            row += 1
            # Excel does not fit a row's height to merged cells.
            sheet.set_row(row, min(15 * np.ceil(len(paragraph) / sum(_WIDTHS)) + 2, 400))
            sheet.merge_range(row, 0, row, len(_WIDTHS) - 1, "", wrapped)
            write_cell(sheet, row, 0, paragraph, wrapped)


def _overall_rows(contents: Contents) -> Iterator[tuple[str, list[Column]]]:
    for each in contents.all_attributes:
        yield attributes.title(each), [Column.mean_of(each), *([Column.total_of(each)] if each.total else [])]
    for column in CANOPY:
        if column.name in contents.summary["overall"]:
            yield column.label, [column]
