"""The run record: which blocks are finished and from what, so that a repeated command does only the rest.

It lives in a hidden folder beside the outputs: an SQLite file, the stored results, and scratch space.
"""

from __future__ import annotations

import json
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import filelock
import numpy as np

from silvarum.errors import InputError
from silvarum.geo.grid import Bounds
from silvarum.outputs import clear_leftovers

FORMAT_VERSION = 1
FOLDER = ".silvarum"
CHECKPOINT = "checkpoint.json"  # marks a scratch folder that is worth keeping
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS finished (product, block, facts, PRIMARY KEY (product, block)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS footprints (file PRIMARY KEY, boxes);
    -- Only release 0.1.0 adds rows to this one. `outputs.unlisted` reads them.
    CREATE TABLE IF NOT EXISTS written (name, stamp, command, signature, PRIMARY KEY (name, stamp));
    PRAGMA user_version = {FORMAT_VERSION};
"""


@dataclass(frozen=True)
class Finished:
    """One product in one block."""

    chunks: list[str]  # that have a result file
    influence: Bounds  # every point that it depends on lies in here
    signature: str  # of the files that meet `influence`
    tally: dict[str, int]
    extent: Bounds | None  # of the block's kept points


class Record:
    def __init__(self, folder: Path, database: sqlite3.Connection, is_resumable: bool) -> None:
        self.results, self.scratch = folder / "results", folder / "scratch"
        self.is_resumable = is_resumable
        self._database = database

    def finished(self, product: str) -> Iterator[tuple[int, Finished]]:
        rows = self._database.execute(
            "SELECT block, facts FROM finished WHERE product = ? ORDER BY block", [product]
        )
        return ((block, Finished(*json.loads(facts))) for block, facts in rows)

    def count(self, product: str) -> int:
        """Of its finished blocks."""
        return self._database.execute(
            "SELECT COUNT(*) FROM finished WHERE product = ?", [product]
        ).fetchone()[0]

    def finish(self, block: int, products: dict[str, Finished]) -> None:
        rows = [(product, block, json.dumps(astuple(facts))) for product, facts in products.items()]
        with self._database:
            self._database.executemany("REPLACE INTO finished VALUES (?, ?, ?)", rows)

    def forget(self, product: str, blocks: Iterable[int]) -> None:
        with self._database:
            rows = ((product, block) for block in blocks)
            self._database.executemany("DELETE FROM finished WHERE product = ? AND block = ?", rows)

    def keep_only(self, products: Collection[str]) -> None:
        """Free the results of all other products and settings."""
        with self._database:
            marks = ", ".join("?" * len(products))
            self._database.execute(f"DELETE FROM finished WHERE product NOT IN ({marks})", list(products))
        for folder in self.results.glob("*"):
            if folder.name not in products:
                shutil.rmtree(folder, ignore_errors=True)

    def footprints(self, unit: float) -> dict[int, np.ndarray]:
        """The boxes that scans found, by file fingerprint, given the metres in a CRS unit."""
        rows = self._database.execute("SELECT file, boxes FROM footprints")
        return {file: np.array(json.loads(boxes)) * unit for file, boxes in rows}

    def add_footprint(self, file: int, boxes: np.ndarray, unit: float) -> None:
        with self._database:
            self._database.execute(
                "REPLACE INTO footprints VALUES (?, ?)", [file, json.dumps((boxes / unit).tolist())]
            )

    def clear_scratch(self) -> None:
        """Remove all of it but a checkpoint."""
        for folder in self.scratch.glob("*"):
            if not (folder / CHECKPOINT).exists():
                shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.scratch.rmdir()

    def is_empty(self) -> bool:
        tables = ("finished", "written")
        has_rows = any(self._database.execute(f"SELECT 1 FROM {table}").fetchone() for table in tables)
        return not has_rows and not any(self.scratch.glob(f"*/{CHECKPOINT}"))


@contextmanager
def open_record(output: Path, resumable: bool = True) -> Iterator[Record]:
    """Take an output folder for one run, and clear what a killed run left half done."""
    folder, created, empty = output / FOLDER, not output.exists(), False
    place = folder / "run.sqlite" if resumable else ":memory:"  # which spares waits for the disk
    try:
        with taking(folder, output), closing(sqlite3.connect(place)) as database:
            record = _prepared(folder, database, resumable)
            try:
                yield record
                shutil.rmtree(record.scratch, ignore_errors=True)
            finally:
                record.clear_scratch()
                empty = record.is_empty()
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"Cannot use the run record in {folder}: {error}. If the disk is full, free some space and "
            "repeat the command; otherwise delete that folder."
        ) from error
    finally:
        if empty:
            unused = created and list(output.iterdir()) == [folder]
            shutil.rmtree(output if unused else folder, ignore_errors=True)


@contextmanager
def taking(folder: Path, output: Path) -> Iterator[None]:
    """Lock the hidden folder of an output. The system frees the lock if the process is killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder.parent}: {error.strerror}. Choose another output."
        ) from error
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing to {output}. Wait for it, or choose another output."
        ) from None
    with lock:
        yield


def _prepared(folder: Path, database: sqlite3.Connection, resumable: bool) -> Record:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")  # lets the log work on network drives
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise InputError(
            f"The run in {folder.parent} has format {version}, from a newer Silvarum. Upgrade to resume it."
        )
    database.executescript(_SCHEMA)
    record = Record(folder, database, resumable)
    record.clear_scratch()
    clear_leftovers(folder.parent)
    return record
