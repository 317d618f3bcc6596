"""Nested frozen dataclasses to a model file's state, and back.

Class and field names are part of the file format: renaming one needs a migration.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from silvarum.errors import InputError
from silvarum.learn.modelfile import ModelFile

Model = TypeVar("Model")


def given_model(source: Any, model: type[Model], kind: str, rebuild: Callable[[Any], Model]) -> Model:
    """From a model, a command's result that holds one, or a model file of this `kind`."""
    if isinstance(found := getattr(source, "model", source), model):
        return found
    state = ModelFile.load(source, kind).state
    try:
        return rebuild(state)
    except (KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged ({error}). Fit it again.") from error


def pack(value: Any) -> Any:
    if hasattr(value, "to_state"):
        return {"$type": type(value).__name__, **value.to_state()}
    if is_dataclass(value):
        return {
            "$type": type(value).__name__,
            **{f.name: pack(getattr(value, f.name)) for f in fields(value)},
        }
    if isinstance(value, list | tuple):
        return [pack(item) for item in value]
    return value


def unpack(state: Any, classes: Iterable[type]) -> Any:
    """Rebuild what `pack` took apart. Nothing but `classes` can be built."""
    known: dict[str, Any] = {kind.__name__: kind for kind in classes}

    def rebuild(value: Any) -> Any:
        if isinstance(value, list):
            return [rebuild(item) for item in value]
        if not isinstance(value, dict):
            return value
        kind = known[value["$type"]]
        parts = {name: rebuild(item) for name, item in value.items() if name != "$type"}
        return kind.from_state(parts) if hasattr(kind, "from_state") else kind(**parts)

    return rebuild(state)
