"""The one model file: a zip of JSON and plain arrays. Loading it runs no code."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from silvarum.errors import InputError
from silvarum.outputs import PathLike, plain

# In format 1, taper, segmenter, DEM and inventory models each laid out their state in a way of their own.
FORMAT_VERSION = 2
MOST_BYTES = 4_000_000_000
# Real models unpack to a few times their file's size. Past both of these, a file is made to fill memory.
_SMALL_BYTES = 30_000_000
_MOST_EXPANSION = 50
_UNREADABLE = (
    *(OSError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(AttributeError, KeyError, TypeError, ValueError),
)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A saved model.

    `kind` says which commands use it (`area`, `taper`, ...). `state` nests dicts with text keys, lists,
    numbers, text and numeric arrays; tuples come back as lists.
    """

    kind: str
    state: Mapping[str, Any]
    variables: Sequence[str] = ()
    validation: Mapping[str, Any] = field(default_factory=dict)
    version: int = FORMAT_VERSION

    def save(self, path: Path, method: int = zipfile.ZIP_DEFLATED) -> None:
        """Write the file. The same model gives the same bytes."""
        members: dict[str, bytes] = {}

        def set_apart(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value.item()
            name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            members[name] = buffer.getvalue()
            return {"$array": name}

        record = {
            "format_version": self.version,
            "kind": self.kind,
            "variables": list(self.variables),
            "validation": plain(dict(self.validation)),
            "state": dict(self.state),
        }
        members["model.json"] = json.dumps(record, default=set_apart, indent=1).encode()
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)

    @classmethod
    def load(cls, path: PathLike, kind: str | None = None) -> "ModelFile":
        """Read a file, which must be of `kind` if that is given."""
        try:
            record = _read(Path(path))
            version = int(record["format_version"])
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a newer Silvarum. Upgrade to use it.")
            file = cls(
                kind=str(record["kind"]),
                state=dict(record["state"]),
                variables=list(record["variables"]),
                validation=dict(record["validation"]),
                version=version,
            )
        except InputError:
            raise
        except FileNotFoundError as error:
            raise InputError(f"There is no model file {path}. Check its name.") from error
        except _UNREADABLE as error:
            raise InputError(f"{path} is not a readable Silvarum model ({error}). Fit it again.") from error
        if kind not in (None, file.kind):
            raise InputError(f"{path} holds a model of kind '{file.kind}', but this command needs '{kind}'.")
        return file


def _read(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        unread = {member.filename: member for member in archive.infolist()}
        unpacked = sum(member.file_size for member in unread.values())
        if unpacked > MOST_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_BYTES // 10**9} GB, the limit for a model.")
        if unpacked > max(_SMALL_BYTES, _MOST_EXPANSION * path.stat().st_size):
            raise ValueError(f"it would unpack to over {_MOST_EXPANSION} times its size")

        def read_once(name: str) -> bytes:
            if (member := unread.pop(name, None)) is None:
                raise ValueError(f"{name} is missing, or is named twice")
            with archive.open(member) as stream:
                return stream.read(member.file_size)  # never more than was counted above

        def restore(value: dict[str, Any]) -> Any:
            if set(value) != {"$array"}:
                return value
            return np.lib.format.read_array(io.BytesIO(read_once(value["$array"])), allow_pickle=False)

        return json.loads(read_once("model.json"), object_hook=restore)
