"""A user's table, with typed access to its columns and errors that name the cell."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from silvarum.errors import InputError, listing
from silvarum.tables.cells import as_text
from silvarum.tables.dates import parse_dates
from silvarum.tables.names import commonest_spellings, name_keys, tidy_text
from silvarum.tables.numbers import MISSING, decimal_marks, is_number, parse_number

if TYPE_CHECKING:
    import geopandas as gpd

_COMMA_LINES = re.compile(r"(?:(?:-?\d++(?:,\d++)?)?\n)*+", re.ASCII)
_SPELLED_UNITS = {
    "in": "inch inches",
    "ft": "foot feet",
    "ac": "acre acres",
    "m": "metres meters",
    "ha": "hectares",
    "deg": "° degrees",
    "percent": "% pct",
}
_UNITS = {word: unit for unit, words in _SPELLED_UNITS.items() for word in words.split()}


def header_key(name: object) -> str:
    """What two spellings of a column name share: `DBH (cm)` and `dbh_cm` both give `dbhcm`."""
    return re.sub(r"[\W_]", "", str(name).casefold().replace("²", "2").replace("³", "3"))


def header_keys(header: object) -> set[str]:
    """The same, and also with its unit as our names have it.

    >>> sorted(header_keys("Slope (%)")), sorted(header_keys("DBH, inches"))
    (['slope', 'slopepercent'], ['dbhin', 'dbhinches'])
    """
    words = re.findall(r"[^\W_]+|[%°]", str(header).casefold())
    return {
        header_key(header),
        header_key("".join(words[:1] + [_UNITS.get(word, word) for word in words[1:]])),
    }


def _unguarded(cell: str) -> str:
    """Trim a cell, and drop the apostrophe that keeps a spreadsheet from running it."""
    cell = cell.strip()
    return cell[1:] if cell.startswith(("'=", "'@", "'+", "'-")) else cell


@dataclass(frozen=True, eq=False)
class Table:
    """The user's rows and columns, unchanged, in `frame`. Cells from text files and workbooks are text.

    Ask for a column by our name for it, or by any header: `renames` and spelling are allowed for.
    """

    name: str
    frame: pd.DataFrame
    lines: np.ndarray  # where each row stands in its source
    renames: Mapping[str, str]
    decimal: str | None = "."
    geometry: gpd.GeoSeries | None = None
    asked: set[str] = field(default_factory=set)  # the names looked up so far, to tell an idle rename
    numeric: set[str] = field(default_factory=set)  # the headers read as numbers so far

    def __len__(self) -> int:
        return len(self.frame)

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def header(self, name: str) -> str:
        """The user's own header for a column."""
        matches = self._matches(name)
        if not matches:
            raise self.lacking(name)
        if len(matches) > 1:
            raise InputError(f"{self.name} has several columns for '{name}': {listing(matches)}. Rename one.")
        return matches[0]

    def unasked(self, later: Sequence[str] = ()) -> list[str]:
        """The headers that no look-up has matched so far, and that none of the names `later` will."""
        asked = {
            header_key(each)
            for name in (*self.asked, *later)
            for each in (name, self.renames.get(name, name))
        }
        return [header for header, keys in self._keys if asked.isdisjoint(keys)]

    def lacking(self, name: str) -> InputError:
        return InputError(
            f"{self.name} has no column '{self.renames.get(name, name)}'. It has "
            f"{listing(self.frame.columns, 20)}. To use one of those, add --column {name}=THEIRS."
        )

    def text(self, name: str, *, blank: bool = True) -> np.ndarray:
        """A column as an object array of trimmed text. `blank=False` refuses empty cells."""
        codes, cells = self._distinct(name)
        values = np.array([*map(tidy_text, cells)], dtype=object)[codes]
        if not blank:
            self.refuse(values == "", name, "is empty; fill it in, or remove the row")
        return values

    def classes(self, name: str, *, blank: bool = True) -> np.ndarray:
        """A column of species, strata or the like, with one spelling of each: `Fir` and `fir` are one.

        Where cells may be `blank`, so is one such as `NA`.
        """
        names = commonest_spellings(self.text(name, blank=blank))
        return np.where(name_keys(names) == "", "", names) if blank else names

    def numbers(self, name: str, *, blank: bool = True) -> np.ndarray:
        """A column as floats, with NaN for missing values. `blank=False` refuses those."""
        column = self.frame[self.header(name)]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        else:
            values = self._parsed(name)
            self.numeric.add(self.header(name))
        self.refuse(np.isinf(values), name, "is not a finite number; correct it")
        if not blank:
            self.refuse(np.isnan(values), name, "needs a number; fill it in, or remove the row")
        return values

    def dates(self, name: str) -> np.ndarray:
        """A column as datetime64[D], with NaT for missing values."""
        codes, cells = self._distinct(name)
        try:
            dates = parse_dates(cells)
        except ValueError as error:
            raise InputError(f"{self.name}, column '{self.header(name)}': {error}.") from error
        given = np.array([cell.lower() not in MISSING for cell in cells])
        self.refuse((np.isnat(dates) & given)[codes], name, "is not a date; write it as 2024-01-31")
        return dates[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether most filled cells are numbers: a stray word is then an error, not a new category."""
        kind = self.frame[self.header(name)].dtype
        if pd.api.types.is_numeric_dtype(kind) or isinstance(kind, pd.CategoricalDtype):
            return pd.api.types.is_numeric_dtype(kind)
        sample = self.take(np.arange(0, len(self), len(self) // 1000 + 1))
        filled = [cell for cell in sample.text(name) if cell.lower() not in MISSING]
        return 2 * sum(map(is_number, filled)) >= len(filled)

    def decimal_mark(self, cells: Sequence[str]) -> str | None:
        """The decimal mark of a column's cells: by themselves, else by the other columns or the format."""
        marks = decimal_marks(cells) or self.proven_marks
        if len(marks) == 1:
            return min(marks)
        return None if marks or any("," in cell for cell in cells) else self.decimal

    def has_plain_commas(self, cells: Sequence[str]) -> bool:
        """Whether these are numbers that need only their decimal commas replaced, which is quick."""
        lines = "\n".join(cells) + "\n"
        return "," in lines and bool(_COMMA_LINES.fullmatch(lines)) and set(self.proven_marks) == {","}

    @cached_property
    def proven_marks(self) -> Counter[str]:
        """The decimal marks in a sample of the rows, and how many distinct cells prove each."""
        sample = self.frame.iloc[:: len(self) // 500 + 1].to_numpy().ravel()
        return decimal_marks({cell for cell in sample if isinstance(cell, str)})

    def refuse(self, bad: np.ndarray, name: str, rule: str) -> None:
        """Stop at the first row flagged in `bad`, quoting its cell followed by `rule`."""
        if bad.any():
            row, header = int(np.argmax(bad)), self.header(name)
            others = f" ({bad.sum() - 1} more rows are like it)" if bad.sum() > 1 else ""
            cell = as_text(self.frame[header].iloc[row])
            raise InputError(
                f"{self.name}, row {self.lines[row]}, column '{header}': '{cell}' {rule}{others}."
            )

    def take(self, rows: np.ndarray) -> Table:
        """The rows picked by a mask or by positions."""
        geometry = None if self.geometry is None else self.geometry.iloc[rows]
        return replace(self, frame=self.frame.iloc[rows], lines=self.lines[rows], geometry=geometry)

    def _matches(self, name: str) -> list[str]:
        self.asked.add(name)
        for wanted in (self.renames.get(name, name), name):
            exact = [header for header in self.frame.columns if header == wanted]
            key = header_key(wanted)
            found = exact or [header for header in self.frame.columns if header_key(header) == key]
            if found := found or [header for header, keys in self._keys if key in keys]:
                return found
        return []

    @cached_property
    def _keys(self) -> list[tuple[str, set[str]]]:
        return [(header, header_keys(header)) for header in self.frame.columns]

    def _distinct(self, name: str) -> tuple[np.ndarray, list[str]]:
        codes, cells = pd.factorize(self.frame[self.header(name)], use_na_sentinel=False)
        return codes, [_unguarded(cell if type(cell) is str else as_text(cell)) for cell in cells]

    def _parsed(self, name: str) -> np.ndarray:
        codes, cells = self._distinct(name)
        has_points = self.decimal == "." and re.fullmatch(r"[-\d.]*", "".join(cells), re.ASCII)
        if has_points or self.has_plain_commas(cells):
            try:
                return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])[codes]
            except ValueError:
                pass  # the careful path below names the cell
        decimal = self.decimal_mark(cells)
        values = np.empty(len(cells))
        for code, cell in enumerate(cells):
            try:
                values[code] = parse_number(cell, decimal)
            except ValueError as error:
                self.refuse(codes == code, name, str(error))
        return values[codes]
