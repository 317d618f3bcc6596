"""Any number of point files as one survey."""

from __future__ import annotations

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import laspy
import pyproj

from silvarum.errors import InputError
from silvarum.geo.crs import Frame
from silvarum.outputs import PathLike, same_file
from silvarum.paths import matching
from silvarum.points.cloud import Cloud
from silvarum.points.containers import advice_for, is_virtual, listed_in, refuse_other_addresses
from silvarum.points.crs.declared import CrsRecords
from silvarum.points.crs.placing import CrsGroup, Placing
from silvarum.points.frames import SurveyProblem, crs_doubts, frames_of, is_declared
from silvarum.points.header import BadFile
from silvarum.points.las import LasFile
from silvarum.points.remote import IN_MEMORY, is_url
from silvarum.points.write import write_parts

log = logging.getLogger(__name__)

SUFFIXES = {".las", ".laz"}
MOST_FILES = 1_000_000


@dataclass(frozen=True)
class Survey:
    """Files in one frame, in an order that does not depend on how they were given."""

    files: tuple[LasFile, ...]
    frame: Frame
    skipped: tuple[BadFile, ...] = ()
    notes: tuple[SurveyProblem, ...] = ()
    shift_error_m: float = 0.0  # the stated accuracy of a datum shift that moved the points

    @property
    def count(self) -> int:
        return sum(file.count for file in self.files)

    @classmethod
    def open(
        cls,
        sources: Sequence[str],
        *,
        crs: Any = None,
        z_unit: str | None = None,
        skip_bad: bool = False,
        to_crs: Any = None,
    ) -> Survey:
        """Read every header. All bad files are reported together, unless they are to be skipped."""
        files, bad = open_files(sources)
        if bad and not (skip_bad and files):
            if len(sources) == 1:
                raise bad[0]
            problems = "".join(f"\n  {error}" for error in bad[:200])
            hint = "\nTo go on without them, add --skip-bad." if files else ""
            raise InputError(f"{len(bad)} of {len(sources)} point files cannot be read:{problems}{hint}")
        survey = cls.of(files, crs, z_unit, bad, to_crs=to_crs)
        for note in survey.notes:
            log.warning("%s", note)
        return survey

    @classmethod
    def of(
        cls,
        files: Sequence[LasFile],
        crs: Any = None,
        z_unit: str | None = None,
        skipped: Sequence[BadFile] = (),
        *,
        to_crs: Any = None,
    ) -> Survey:
        """Settle the one frame of files that have been opened. Read the survey's `files`, which are in it."""
        files = [file.stored or file for file in files]
        filled = [file for file in files if file.count]  # an empty file's CRS places nothing
        if not filled:
            raise SurveyProblem(
                f"{files[0] if len(files) == 1 else 'The survey'} holds no points", "Give files that do."
            )
        by_records: dict[CrsRecords, list[LasFile]] = defaultdict(list)
        for file in filled:
            by_records[file.crs_records].append(file)
        names = {records: [str(file) for file in group] for records, group in by_records.items()}
        frames = frames_of(names, crs, z_unit)
        groups = [CrsGroup(own, [file for each in kind for file in by_records[each]]) for own, kind in frames]
        placing = Placing.of(groups, to_crs)
        frame = placing.frame
        placed: dict[LasFile, LasFile] = {}
        is_told = crs is not None or z_unit is not None
        for (_, kind), reprojection in zip(frames, placing.reprojections, strict=True):
            for records in kind:
                if reprojection:
                    placed |= {file: file.reprojected(reprojection, frame) for file in by_records[records]}
                elif is_told and not is_declared(frame, records):
                    placed |= {file: replace(file, corrected=frame) for file in by_records[records]}
        notes = (*(crs_doubts(names) if crs is None else ()), *placing.notes)
        files = [placed.get(file, file) for file in files] if placed else files
        return cls(tuple(files), frame, tuple(skipped), notes, placing.shift_error_m)

    @property
    def reprojected_from(self) -> list[pyproj.CRS]:
        """The CRSs of the files whose points are moved to the survey's."""
        moves = {id(file.reprojection): file.reprojection for file in self.files}
        return [move.source for move in moves.values() if move]


def open_files(sources: Iterable[str]) -> tuple[list[LasFile], list[BadFile]]:
    files, bad = [], []
    for source in sources:
        try:
            files.append(LasFile.open(source))
        except BadFile as error:
            bad.append(error)
    return files, bad


def point_sources(points: Any, stack: ExitStack, outside: Path | None = None) -> list[str]:
    """`find_sources`, with clouds in memory written to files that last as long as `stack`."""
    is_one = isinstance(points, str | os.PathLike | Cloud | laspy.LasData)
    if not is_one and not isinstance(points, Iterable):
        raise InputError(f"The points must be files, folders, globs or clouds, not {points!r}.")
    given: list[Any] = []
    for number, each in enumerate([points] if is_one else points):
        if isinstance(each, Cloud | laspy.LasData):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=IN_MEMORY)))
            path = folder / f"cloud_{number + 1}.las"
            if isinstance(each, Cloud):
                given += write_parts(each, path)
            else:
                each.write(path)
                given.append(path)
        else:
            given.append(each)
    return find_sources(given, outside)


def find_sources(points: PathLike | Iterable[PathLike], outside: Path | None = None) -> list[str]:
    """Expand files, folders, globs, URLs and virtual point clouds into a sorted list with no repeats.

    A folder gives its own LAS and LAZ files; if it has none, those of its subfolders, but for `outside`.
    """
    given = [points] if isinstance(points, str | os.PathLike) else list(points)
    found = {source for each in given for source in _expand(os.fspath(each), outside)}
    found = {file for source in found for file in (listed_in(source) if is_virtual(source) else [source])}
    if not 0 < len(found) <= MOST_FILES:
        raise InputError(f"A survey needs from 1 to {MOST_FILES:,} point files, not {len(found):,}.")
    return sorted(found)


def _expand(given: str, outside: Path | None) -> Iterator[str]:
    if is_url(given):
        yield given
        return
    refuse_other_addresses(given)
    path = Path(given).expanduser()
    files: list[Path] = []
    for match in matching(path):
        if match.is_dir():
            files += _point_files(match.resolve().iterdir()) or _below(match.resolve(), outside)
        else:
            files += (
                [match.resolve()]
                if match == path or _is_sought(match, path)
                else _point_files([match.resolve()])
            )
    if not files:
        problem = "holds no LAS or LAZ files" if path.exists() else "matches no LAS or LAZ file"
        raise InputError(f"{given} {problem}. {_advice(path)}")
    yield from map(str, _without_indexes(files))


def _without_indexes(files: list[Path]) -> list[Path]:
    """To show `a.laz`, QGIS writes `a.copc.laz` beside it, with the same points."""
    indexes = {file.with_suffix(".copc.laz") for file in files}
    return [file for file in files if file not in indexes]


def _is_sought(match: Path, pattern: Path) -> bool:
    """A glob gives virtual point clouds only if it asks for them: they may list other folders."""
    return is_virtual(str(pattern)) and not match.name.startswith("._")


def _advice(path: Path) -> str:
    """What to do with the files that a folder or glob has instead of LAS files."""
    others = sorted(path.iterdir()) if path.is_dir() else matching(path)
    if virtual := next((other for other in others if is_virtual(str(other))), None):
        return f"To read the files that {virtual.name} lists, name it."
    for other in others:
        if advice := advice_for(str(other), b""):
            return f"{other.name} {advice[0]}. {advice[1]}"
    return "Check the name and the folder."


def _below(folder: Path, outside: Path | None) -> list[Path]:
    inner = (path for path in folder.glob("**/") if path != folder)
    skipped = next((path for path in inner if same_file(path, outside)), None) if outside else None
    return [
        path
        for path in _point_files(folder.rglob("*"))
        if skipped not in path.parents and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]


def _point_files(paths: Iterable[Path]) -> list[Path]:
    # macOS leaves "._name.laz" beside each file on shared drives.
    return [path for path in paths if path.suffix.lower() in SUFFIXES and not path.name.startswith("._")]
