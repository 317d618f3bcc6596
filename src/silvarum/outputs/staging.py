"""Files are written in a hidden folder beside their place, and get their names only when all are complete."""

from __future__ import annotations

import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from silvarum.errors import InputError
from silvarum.outputs.identity import PathLike, protect_inputs

PARTIAL = ".silvarum-partial-"
STYLE_MARK = " Made by Silvarum, which replaces this style only while it has this comment. "

# Each is told the files that are about to be written or removed, so that a GIS can close them first.
before_publishing: list[Callable[[list[Path]], None]] = []


@contextmanager
def staged_file(path: PathLike, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block succeeds. It replaces no input."""
    path, inputs = Path(path), list(inputs)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the output a file name.")
    protect_inputs([path], inputs)
    with stage_in(path.parent, path.name) as stage:
        yield stage / path.name
        protect_inputs([path.parent / name for name in files_in(stage)], inputs)
        publish(stage, path.parent)
    clear_leftovers(path.parent, path.name)


@contextmanager
def stage_in(folder: Path, file: str = "") -> Iterator[Path]:
    """Yield an empty hidden folder in `folder`, for all of its outputs or for the one called `file`."""
    created = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stage = new_folder(folder, _stage_prefix(file))
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another output.") from error
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if created:
            with suppress(OSError):  # removes it only if nothing was written
                folder.rmdir()


def new_folder(parent: PathLike, prefix: str) -> Path:
    """Make a folder with a name of its own, and the access that `parent` hands down.

    On Windows, files that were made in one from `tempfile` stay closed to colleagues after they are moved.
    """
    folder = Path(parent, prefix + secrets.token_hex(4))
    folder.mkdir()
    return folder


def clear_leftovers(folder: Path, file: str = "") -> None:
    """Remove what killed runs had staged for a folder, or for one file in it."""
    for leftover in folder.glob(f"{_stage_prefix(file)}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def files_in(folder: Path) -> list[str]:
    """The files under a folder, by their relative names."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def require_room(folder: Path) -> None:
    """Raise if the disk is full. GDAL does not, when that happens as it closes a file."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(bytes(8192))
        probe.write(bytes(8192))


def publish(stage: Path, folder: Path, stale: Sequence[str] = ()) -> None:
    """Move the staged files into `folder`, and remove those named in `stale`, with their styles.

    It goes file by file, so that a user's own files in a subfolder of the same name are safe.
    """
    names = [name for name in files_in(stage) if not _is_users_style(folder / name)]
    if folders := [name for name in names if (folder / name).is_dir()]:
        raise InputError(f"The output {folder / folders[0]} is a folder. Move it, or choose another output.")
    for listener in before_publishing:
        listener([folder / name for name in (*names, *stale)])
    styles = [style_of(folder / name) for name in stale if name.endswith((".tif", ".vrt", ".gpkg"))]
    # GDAL and SQLite would read an old side file as part of the new result.
    ends = ("", ".aux.xml", ".ovr", "-wal", "-shm")
    earlier = [folder / (name + end) for name in (*names, *stale) for end in ends]
    _set_aside([*earlier, *filter(is_our_style, styles)], stage / PARTIAL)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    for emptied in {(folder / name).parent for name in stale} - {folder}:
        with suppress(OSError):
            emptied.rmdir()


def style_of(path: Path) -> Path:
    return path.with_suffix(".qml")


def is_our_style(path: Path) -> bool:
    return path.is_file() and STYLE_MARK.encode() in path.read_bytes()


def _is_users_style(path: Path) -> bool:
    """QGIS saves a user's default style under the name that ours has."""
    return path.suffix == ".qml" and path.is_file() and not is_our_style(path)


def _stage_prefix(file: str) -> str:
    return f"{PARTIAL}{zlib.crc32(os.fsencode(file)):08x}-"


def _set_aside(paths: list[Path], aside: Path) -> None:
    """Move earlier results away: all of them, or none if one is locked."""
    aside.mkdir()
    try:
        for number, path in enumerate(paths):
            with suppress(FileNotFoundError):
                path.replace(aside / str(number))
    except PermissionError as error:
        for moved in aside.iterdir():
            moved.replace(paths[int(moved.name)])
        raise InputError(
            f"Cannot replace {path}: it is read-only, or open in a program such as Excel or QGIS. "
            "Close it and run again."
        ) from error
