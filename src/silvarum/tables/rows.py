"""The rows below a header that hold no data: blanks, units, totals, footnotes."""

from __future__ import annotations

import logging
import math
import re
import unicodedata

import numpy as np
import pandas as pd

from silvarum.errors import InputError
from silvarum.tables.numbers import is_number, parse_number
from silvarum.tables.table import header_key

log = logging.getLogger(__name__)

_TOTAL = r"(grand |sub-?)?total[es]?( g[eé]n[eé]rale?| geral)?"
_TOTAL += r"|totaal|totalt|gesamt(ergebnis)?|summe|summa|yhteensä"
_CLOSING = re.compile(rf"({_TOTAL}|sum|somme|suma|soma|mean|average|moyenne|mittelwert|promedio)\W*", re.I)
# Alone, these could be codes.
_STATISTIC = re.compile(r"(min(imum)?|max(imum)?|median|count|n|avg|sd|std?\.? ?dev|cv)\W*", re.I)
_SUBTOTAL = re.compile(rf"({_TOTAL}|sum of|mean of)\b.*|.* ({_TOTAL}|ergebnis)\W*", re.I)
_UNIT = re.compile(r"([cdkm]?m|in|ft|ha|ac|kg|g|t|n|deg|°c?|[%$€£])[23]?(/([cd]?m|ft|ha|ac)[23]?)?")
_NOTE = re.compile(r"[*#].*\s.*|\w+ ?: .*|(\S+\s+){4}.*", re.S)  # marked, labelled, or five words long
_FEWEST_SUMMED = 3


def data_rows(name: str, header: np.ndarray, body: pd.DataFrame) -> np.ndarray:
    """The positions of the rows of `body` that are data. Totals and notes are reported."""
    cells = body.to_numpy()
    filled = cells != ""
    counts = filled.sum(axis=1)
    blank = counts == 0
    for row in np.flatnonzero(counts == 1):
        blank[row] = "".join(cells[row]).strip() in ("", "```")
    rows = np.flatnonzero(~blank & ~(cells == header).all(axis=1))
    if len(rows) > 1 and _is_units(cells[rows[0]], cells[rows[1]]):
        _check_units(f"{name}, row {body.index[rows[0]]}", header, cells[rows[0]])
        rows = rows[1:]
    if not len(rows):
        return rows
    labels = cells[rows, filled[rows].argmax(axis=1)]
    left_out = _labelled_summaries(labels, counts[rows])
    left_out[-1] |= not left_out.any() and _ends_in_sums(cells, rows)
    if left_out.any():
        first, more = left_out.argmax(), left_out.sum() - 1
        log.warning(
            "%s, row %d: left out the '%s' row%s, as a total or a note.",
            *(name, body.index[rows[first]], labels[first], f" and {more} more" if more else ""),
        )
    return rows[~left_out]


def _unit(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold().strip(" ()[]-–")


def _is_units(row: np.ndarray, below: np.ndarray) -> bool:
    """Whether a row has only dashes, and units that stand above numbers."""
    units = [(unit, under) for unit, under in zip(map(_unit, row), below, strict=True) if unit]
    return all(_UNIT.fullmatch(unit) and (is_number(under) or not under) for unit, under in units)


def _check_units(where: str, header: np.ndarray, row: np.ndarray) -> None:
    """Units are read from the column names, so a unit that only this row gives must not be lost."""
    for name, unit in zip(header, map(_unit, row), strict=True):
        key = header_key(name)
        has_unit = key.endswith(header_key(unit)) and not (unit == "m" and key.endswith(("cm", "mm", "dm")))
        if not has_unit and (key, unit) not in (("x", "m"), ("y", "m"), ("lon", "deg"), ("lat", "deg")):
            raise InputError(
                f"{where} holds units, and the name '{name}' does not end in its unit, '{unit}'. "
                "Remove the row; sizes need their unit in the column's name, as in dbh_cm."
            )


def _labelled_summaries(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Flag the closing rows, and rows such as `Plot 3 total` that have fewer cells filled than most."""
    has_gaps = counts < np.quantile(counts, 0.75)
    summary = np.zeros(len(labels), bool)
    summary[has_gaps] = [bool(_SUBTOTAL.fullmatch(label.strip())) for label in labels[has_gaps]]
    start = len(labels)
    for row in reversed(range(len(labels))):
        label = labels[row].strip()
        is_note = counts[row] == 1 and has_gaps[row] and _NOTE.fullmatch(label)
        if summary[row] or is_note or _CLOSING.fullmatch(label):
            start = row
        elif not _STATISTIC.fullmatch(label):
            break
        elif has_gaps[row] and start < len(labels):
            start = row
    summary[start:] = True
    return summary


def _ends_in_sums(cells: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the last row has a column's sum, and no id or one such as `Total of 12 plots`."""
    ids = cells[rows, np.argmax(cells[rows[0]] != "")]
    if (ids[-1] and not _SUBTOTAL.fullmatch(ids[-1])) or not all(ids[:-1]):
        return False
    last = cells[rows[-1]]
    return any(_is_sum(cell, cells[rows[:-1], place]) for place, cell in enumerate(last) if is_number(cell))


def _is_sum(cell: str, above: np.ndarray) -> bool:
    numbers = [each for each in above if is_number(each)]
    if len(numbers) < _FEWEST_SUMMED:
        return False
    for mark in ".,":
        total = sum(parse_number(each, mark) for each in numbers)
        if total and math.isclose(total, parse_number(cell, mark), rel_tol=1e-3):  # cells are rounded
            return True
    return False
