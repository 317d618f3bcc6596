"""The one table reader: CSV, workbooks, vector layers and data frames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from silvarum.errors import InputError, listing
from silvarum.geo import vectors
from silvarum.outputs import PathLike
from silvarum.tables.cells import HEAD_ROWS, Sheet, read_sheets
from silvarum.tables.rows import data_rows
from silvarum.tables.table import Table, header_key, header_keys


def read_table(
    source: PathLike | pd.DataFrame,
    expected: Sequence[str] = (),
    *,
    renames: Mapping[str, str] | None = None,
    sheet: str | None = None,
    unlike: Sequence[str] = (),
) -> Table:
    """Read a table as people save it.

    `expected` names the columns that the caller will ask for; they help to find the header row and the
    sheet. Between sheets that have as many, those with a column in `unlike` give way. `renames` maps our
    names to the user's. `sheet`, or `file.xlsx:name`, picks a sheet or layer.
    """
    renames = dict(renames or {})
    if isinstance(source, pd.DataFrame):
        return _from_frame("The table", source, renames)
    path, sheet = vectors.split_layer(Path(source), sheet)
    if path.suffix.lower() in vectors.SUFFIXES:
        return _from_frame(str(path), vectors.read_layer(path, sheet), renames)
    keys, others = _keys(expected, renames), _keys(unlike, renames)
    found = [(*_header_line(each, keys), each) for each in read_sheets(path, sheet)]
    most = max(matched for matched, _, _ in found)
    best = [(line, each) for matched, line, each in found if matched == most and line]
    if not best:
        raise InputError(f"{path} is empty.")
    likely = [(line, each) for line, each in best if not _matched(others, each.cells.loc[line])]
    best = likely or best
    if len(best) > 1:
        names = [each.name for _, each in best]
        raise InputError(
            f"{path} has several sheets that could be the table: {listing(names)}. "
            f"Name one, as in {path.name}:{names[0]}"
        )
    line, chosen = best[0]
    return _from_sheet(f"{path}:{chosen.name}" if chosen.name else str(path), chosen, line, renames)


def _keys(names: Sequence[str], renames: Mapping[str, str]) -> set[str]:
    return {header_key(name) for ours in names for name in (ours, renames.get(ours, ours))}


def _matched(keys: set[str], cells: Iterable[str]) -> int:
    return len(keys.intersection(key for cell in cells for key in header_keys(cell)))


def _from_frame(name: str, frame: pd.DataFrame, renames: Mapping[str, str]) -> Table:
    shapes = getattr(frame, "active_geometry_name", None)
    columns = pd.DataFrame(frame.drop(columns=shapes or [])).rename(columns=str)
    return Table(name, columns, np.arange(1, len(frame) + 1), renames, ".", shapes and frame[shapes])


def _header_line(sheet: Sheet, keys: set[str]) -> tuple[int, int]:
    """How many expected names the header has, and its line (0 for an empty sheet)."""
    head = sheet.cells.iloc[:HEAD_ROWS]
    rows = {
        line: [cell for cell in row if cell.strip()]
        for line, row in zip(head.index, head.to_numpy(), strict=True)
    }
    widest = max(map(len, rows.values()), default=0)
    if not widest:
        return 0, 0

    def merit(line: int) -> tuple[int, bool, int]:
        return _matched(keys, rows[line]), len(rows[line]) > 0.75 * widest - 0.5, -line

    line = max(rows, key=merit)
    return merit(line)[0], line


def _from_sheet(name: str, sheet: Sheet, line: int, renames: Mapping[str, str]) -> Table:
    headers = [cell.strip() for cell in sheet.cells.loc[line]]
    body = sheet.cells.loc[line + 1 :]
    rows = data_rows(name, sheet.cells.loc[line].to_numpy(), body)
    if not len(rows):
        raise InputError(f"{name} has no rows below its header ({listing(filter(None, headers))}).")
    cells = body.to_numpy()[rows]
    used = [place for place, header in enumerate(headers) if header or any(cells[:, place])]
    last_named = max(place for place, header in enumerate(headers) if header)
    if not sheet.name and used[-1] > last_named:
        row = rows[np.argmax(cells[:, used[-1]] != "")]
        raise InputError(
            f"{name}, row {body.index[row]}: there are more cells than column names. Name every column, "
            "and put quotes around cells that hold the separator."
        )
    frame = pd.DataFrame(cells[:, used], dtype=object)
    frame.columns = [headers[place] or f"column_{place + 1}" for place in used]
    return Table(name, frame, body.index.to_numpy()[rows], renames, sheet.decimal)
