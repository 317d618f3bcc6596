"""Dates as people type them."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

_YEAR_LAST = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})\b")
_YEAR_FIRST = re.compile(r"(\d{4})([./-])(\d{1,2})\2(\d{1,2})")
_EARLIEST_YEAR = 1800


def parse_dates(cells: Sequence[str]) -> np.ndarray:
    """Read one column's cells as datetime64[D]; what is not a date is NaT.

    A bare year is its 1 July, and five digits are a spreadsheet's day number. Raises ValueError where
    day and month cannot be told apart.
    """
    day_first = _day_first(cells)
    return np.array([_date(cell, day_first) for cell in cells], dtype="datetime64[D]")


def _day_first(cells: Sequence[str]) -> bool:
    found = [match for cell in cells if (match := _YEAR_LAST.match(cell))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    unclear = [match[0] for match in found if int(match[1]) != int(match[3])]
    if unclear and day_first == month_first:
        raise ValueError(f"'{unclear[0]}' could have the day or the month first; write dates as 2024-01-31")
    return day_first


def _date(cell: str, day_first: bool) -> np.datetime64:
    if re.fullmatch(r"\d{4}", cell):
        return np.datetime64(f"{cell}-07-01")
    if re.fullmatch(r"\d{5}(\.\d*)?", cell):
        return np.datetime64("1899-12-30") + np.timedelta64(int(float(cell)), "D")
    if plain := _plain_date(cell, day_first):
        return np.datetime64(plain)
    date = pd.to_datetime(cell, errors="coerce", dayfirst=day_first and bool(_YEAR_LAST.match(cell)))
    is_date = not pd.isna(date) and date.year >= _EARLIEST_YEAR
    return np.datetime64(date.date() if is_date else "NaT", "D")


def _plain_date(cell: str, day_first: bool) -> datetime.date | None:
    """A date of three numbers, read directly: pandas takes seconds to guess each day of a weather series."""
    if match := _YEAR_FIRST.fullmatch(cell):
        year, month, day = match.group(1, 3, 4)
    elif match := _YEAR_LAST.fullmatch(cell):
        year, month, day = match.group(4, 3, 1) if day_first else match.group(4, 1, 3)
    else:
        return None
    with suppress(ValueError):
        return datetime.date(int(year), int(month), int(day)) if int(year) >= _EARLIEST_YEAR else None
    return None
