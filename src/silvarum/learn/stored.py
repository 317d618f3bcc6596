"""The one serialiser: nested frozen dataclasses to a model file's state, and back.

A model lists its classes under tags. Those tags, and the classes' field names, are the file format: a class
may be renamed freely, but a renamed field needs a migration, and a new one a default.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, Self

import numpy as np

from silvarum.errors import InputError
from silvarum.learn.modelfile import ModelFile
from silvarum.outputs import PathLike, plain, staged_file

# A tag's class; or, where that class is no more, a function that builds its successor from its fields.
Tags = Mapping[str, Callable[..., Any]]
NOT_STORED = {"stored": False}  # the metadata of a field that files leave out
_TEXTS, _MAPPING, _TABLE = "texts", "$mapping", "$table"
_SIMPLE_FIELDS: dict[str, Any] = {
    "np.ndarray": np.ndarray,
    "str": str,
    "bool": bool,
    "int": int,
    "float": int | float,
}


class StoredModel:
    """What every kind of model offers: `save`, `load`, and the scores of its `validation`."""

    KIND: ClassVar[str]
    validation: Mapping[str, Any]

    @classmethod
    def tags(cls) -> Tags:
        """Every class that a model of this kind can hold. Nothing else can be built from its file."""
        raise NotImplementedError

    @property
    def variable_names(self) -> Sequence[str]:
        """What it predicts from, for the file's header."""
        return ()

    def check(self) -> None:
        """Raise if the parts that a file gave do not fit each other, as a trial prediction shows."""

    @classmethod
    def upgraded(cls, file: ModelFile) -> Any:
        """A file's state, as the current format lays it out."""
        return file.state

    def save(self, path: PathLike) -> None:
        """Write the model's file, which `silvarum.load_model` opens. The same model gives the same bytes."""
        file = self.to_file()
        with staged_file(path) as staged:
            file.save(staged)

    def to_file(self) -> ModelFile:
        state = pack(self, self.tags())
        return ModelFile(self.KIND, state, self.variable_names, state.pop("validation"))

    @classmethod
    def load(cls, source: Any) -> Self:
        """From a model file; or from a model, or a command's result that holds one."""
        if isinstance(source, str | os.PathLike):
            return cls.from_file(ModelFile.load(source, cls.KIND), source)
        if not isinstance(model := getattr(source, "model", source), cls):
            raise InputError(
                f"A model of kind '{cls.KIND}' is needed: its file, or the result of the command that fitted "
                f"it. This is a {type(source).__name__}."
            )
        return model

    @classmethod
    def from_file(cls, file: ModelFile, name: object) -> Self:
        """`name` is the file's, for messages."""
        try:
            model = unpack({**cls.upgraded(file), "validation": file.validation}, cls.tags())
            if not isinstance(model, cls):
                raise TypeError("it holds only a part of a model")
            model.check()
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            if isinstance(error, InputError):
                raise InputError(f"{name}: {error}") from error
            raise InputError(f"{name} is a damaged {cls.KIND} model ({error}). Fit it again.") from error
        return model


def pack(value: Any, tags: Tags, exact: bool = False) -> Any:
    """Take a value apart into dicts, lists, numbers, text and numeric arrays.

    A mapping is a summary, in which NaN becomes None and an array a list, unless it is to be `exact`.
    """
    if is_dataclass(value):
        tag = next((tag for tag, kind in tags.items() if kind is type(value)), None)
        if tag is None and hasattr(value, "WHY_NOT_STORED"):
            raise InputError(value.WHY_NOT_STORED)
        if tag is None:
            raise TypeError(f"{type(value).__name__} has no tag in its model's `tags`, so cannot be stored.")
        inner = value.tags() if isinstance(value, StoredModel) else tags
        stored = (part.name for part in fields(value) if part.metadata != NOT_STORED)
        return {"$type": tag, **{name: pack(getattr(value, name), inner, exact) for name in stored}}
    if isinstance(value, list | tuple):
        return [pack(item, tags, exact) for item in value]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"$type": _TEXTS, _TEXTS: value.tolist()}
    if exact and isinstance(value, Mapping):
        return {"$type": _MAPPING, "pairs": pack(list(value.items()), tags, exact)}
    if exact and hasattr(value, "columns"):  # of pandas, which most models never import
        columns = {name: column.to_numpy() for name, column in value.items()}
        return {"$type": _TABLE, "parts": pack([columns, value.index.to_numpy()], tags, exact)}
    return plain(dict(value)) if isinstance(value, Mapping) else value


def unpack(state: Any, tags: Tags) -> Any:
    """Rebuild what `pack` took apart."""
    if isinstance(state, list):
        return [unpack(item, tags) for item in state]
    if not isinstance(state, dict) or "$type" not in state:
        return state
    if state["$type"] == _TEXTS:
        return np.array(state[_TEXTS], object)
    if state["$type"] == _MAPPING:
        return dict(unpack(state["pairs"], tags))
    if state["$type"] == _TABLE:
        import pandas as pd

        return pd.DataFrame(*unpack(state["parts"], tags))
    build = tags[state["$type"]]
    inner = build.tags() if isinstance(build, type) and issubclass(build, StoredModel) else tags
    parts = {name: unpack(item, inner) for name, item in state.items() if name != "$type"}
    for part in fields(build) if is_dataclass(build) else ():
        expected = _SIMPLE_FIELDS.get(str(part.type), object)
        if part.name in parts and not isinstance(parts[part.name], expected):
            raise TypeError(f"its {part.name} is not of type {part.type}")
    return build(**parts)
