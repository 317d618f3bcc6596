"""Text files and workbooks as sheets of text cells."""

import csv
import datetime
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from silvarum.errors import InputError, listing

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
MOST_BYTES = 2_000_000_000
HEAD_ROWS = 50  # a header is looked for this far down


@dataclass(frozen=True, eq=False)
class Sheet:
    """Cells as text, indexed by line number. `decimal` is the mark that the format implies, if any."""

    name: str
    cells: pd.DataFrame
    decimal: str | None


def read_sheets(path: Path, sheet: str | None) -> list[Sheet]:
    """A text file's one sheet, or a workbook's sheets (only `sheet`, if it is given)."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the name and the folder.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**9} GB, the limit for a table. Split it.")
    return _workbook(path, sheet) if path.suffix.lower() in WORKBOOKS else [_delimited(path)]


def as_text(value: object) -> str:
    """A typed cell as the text that a person would have typed: 7.0 is `7`, and a blank is empty."""
    if pd.isna(value):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _workbook(path: Path, sheet: str | None) -> list[Sheet]:
    from python_calamine import CalamineError

    try:
        book = pd.read_excel(path, None, engine="calamine", header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise InputError(
            f"Cannot read the workbook {path}: {error}. Save it again as .xlsx or CSV."
        ) from error
    chosen = [name for name in book if sheet is None or name.strip().casefold() == sheet.strip().casefold()]
    if not chosen:
        raise InputError(f"{path} has no sheet '{sheet}'. It has {listing(book)}.")
    return [Sheet(name, book[name].map(as_text).rename(index=lambda row: row + 1), ".") for name in chosen]


def _delimited(path: Path) -> Sheet:
    readings = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf")
    )
    # Bytes are hardly ever valid UTF-8 by chance, however odd its characters may look to the detector.
    decoded = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if decoded is None:
        raise InputError(f"{path} is not a text table in a known encoding. Save it as CSV UTF-8.")
    text = unicodedata.normalize("NFC", str(decoded))
    separator, width = _separator(text[:200_000])
    try:
        cells = pd.read_csv(
            io.StringIO(text, newline=None), sep=separator, header=None, names=range(width + 1), dtype=object,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True, index_col=False,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"{path}: {cause}. Look there for a stray separator or quote.") from error
    cells.index += 1
    return Sheet("", cells, None if separator == ";" else ".")


def _separator(head: str) -> tuple[str, int]:
    """The separator that splits the most lines alike, and the widest of those lines."""
    best = (0, ",", 1)
    declared = re.match(r'"?sep=(.)', head)
    for separator in declared[1] if declared else "\t;|, ":  # on a tie, commas are decimal marks
        if separator == " " and best[0]:
            break
        lines = csv.reader(io.StringIO(head, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            widths = [len(row) for row in islice(lines, 4 * HEAD_ROWS)]
        except csv.Error:
            continue
        if separator == " " and next(filter(None, widths), 0) < 2:
            continue  # one column, of names such as Picea abies
        alike = max(Counter(width for width in widths if width > 1).values(), default=0)
        if alike > best[0] and 2 * alike >= sum(width > 0 for width in widths[10:]):
            best = (alike, separator, max(widths))
    return best[1], best[2]
