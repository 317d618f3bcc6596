"""Copies of a survey's files, with values that products gave their points."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import laspy
import numpy as np

from silvarum.engine.decode import RECORD_BITS
from silvarum.engine.fingerprint import fingerprint
from silvarum.engine.footprints import Footprints
from silvarum.engine.resources import LIBRARIES_BYTES, Resources
from silvarum.engine.run import Stored
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.errors import InputError, listing
from silvarum.outputs import new_folder
from silvarum.points.copies import RECORDS_AT_ONCE, write_copy
from silvarum.points.header import BadFile
from silvarum.points.las import LasFile, Range

_PARTIAL = "partial"
_WINDOW = 10_000_000  # records whose values are in memory at once
_BYTES_PER_RECORD = 200  # while it is decoded, edited and compressed


def labels_result(view: View, **labels: np.ndarray) -> Arrays:
    """What a product returns for `Copies`: values for every point of `view.own`.

    Such a product lists `record` among its fields. A duplicate gets the values of the point it repeats.
    """
    if not len(view.own["x"]):
        return {}
    duplicates, originals = view.own["twins"]
    labels = {name: values.copy() for name, values in labels.items()}
    for values in labels.values():
        values[duplicates] = values[originals]
    return {"record": view.own["record"], **labels}


@dataclass(frozen=True)
class Copies:
    """`edit` changes a batch of points, given their `labels`; a point with none has the default."""

    labels: Mapping[str, np.generic]  # name and default
    edit: Callable[[laspy.ScaleAwarePointRecord, Arrays], None]
    extra: Mapping[str, np.dtype] = field(default_factory=dict)

    def write(self, stored: Stored, footprints: Footprints, folder: Path, resources: Resources) -> list[str]:
        """Copy every file into `folder` under its own name, and return the names.

        Finished copies wait beside the stored results until all are done, so a stopped run keeps them.
        """
        folder.mkdir(exist_ok=True)
        files = footprints.survey.files
        waiting = self._waiting_folder(stored, files)
        items = [
            (number, file, stored.only(footprints.blocks_of(number)))
            for number, file in enumerate(files)
            if not _is_copied(file, waiting)
        ]
        # The run before this has left some of its memory with the allocator.
        batch = min(RECORDS_AT_ONCE, (resources.memory - LIBRARIES_BYTES) // (4 * _BYTES_PER_RECORD))
        label_bytes = sum(default.itemsize for default in self.labels.values())
        bytes_each = batch * _BYTES_PER_RECORD + _WINDOW * label_bytes
        copy = partial(self._copy, waiting, batch)
        list(resources.map(copy, items, label="Writing copies", bytes_each=bytes_each))
        for file in files:
            (waiting / file.name).replace(folder / file.name)
        return [file.name for file in files]

    def _waiting_folder(self, stored: Stored, files: Sequence[LasFile]) -> Path:
        """Made for these very files, and cleared of half-written copies."""
        survey = [(str(file.fingerprint), file.corrected) for file in files]
        waiting = (
            stored.folder
            / stored.key
            / f"copies-{fingerprint([list(self.labels), list(self.extra), survey])}"
        )
        for folder in [*waiting.parent.glob("copies-*"), waiting / _PARTIAL]:
            if folder != waiting:
                shutil.rmtree(folder, ignore_errors=True)
        (waiting / _PARTIAL).mkdir(parents=True, exist_ok=True)
        return waiting

    def _copy(self, folder: Path, batch: int, item: tuple[int, LasFile, Stored]) -> None:
        number, file, stored = item
        first, window = 0, self._window(stored, 0, 0)

        def edit(points: laspy.ScaleAwarePointRecord, part: Range) -> None:
            nonlocal first, window
            if part.first + part.count > first + len(next(iter(window.values()))):
                first = part.first
                count = max(part.count, min(_WINDOW, file.count - part.first))
                window = self._window(stored, (number << RECORD_BITS) + first, count)
            self.edit(
                points, {name: values[part.first - first :][: part.count] for name, values in window.items()}
            )

        path = new_folder(folder / _PARTIAL, "") / file.name  # a cluster may run a task twice at once
        try:
            write_copy(file, path, edit, self.extra, batch)
            path.replace(folder / file.name)
        finally:
            shutil.rmtree(path.parent, ignore_errors=True)

    def _window(self, stored: Stored, first: int, count: int) -> Arrays:
        window = {name: np.full(count, default) for name, default in self.labels.items()}
        for result in stored.arrays() if count else ():
            places = result["record"] - first
            inside = np.flatnonzero((places >= 0) & (places < count))
            for name, values in window.items():
                values[places[inside]] = result[name][inside]
        return window


def _is_copied(file: LasFile, folder: Path) -> bool:
    """False too for a copy that a power failure cut short."""
    with suppress(BadFile):
        return (folder / file.name).exists() and LasFile.open(str(folder / file.name)).count == file.count
    return False


def copy_names(files: Iterable[LasFile]) -> list[str]:
    """The names of the files' copies. Refuses copies that would overwrite each other."""
    names = [file.name for file in files]
    repeated = [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]
    if repeated:
        raise InputError(
            f"Several files are named {listing(repeated)}, and so would their copies be. Rename them."
        )
    return names
