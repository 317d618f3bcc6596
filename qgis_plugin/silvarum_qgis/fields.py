"""From a command's description to the fields of its form, and from their values to its arguments."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Any, Callable, Mapping

from .program import IS_WINDOWS, RunError

NOT_SET = "(not set)"
_LONGEST_LABEL = 80  # a label does not wrap, and would widen the form
_CAPITALS = re.compile(r"\b(crs|dbh|dem|dtm|fvs|baf|url|id)(?=s?\b)")
_UNIT = re.compile(r"\bin (metres|m|cm|hectares|percent|degrees)\b")
_PICKED = {"folder": "a folder of tiles", "files": "single files", "table": "your own table"}


@dataclass(frozen=True)
class FormField:
    """One box of a form. An option that can be picked in several ways has a field for each."""

    name: str
    label: str
    kind: str  # the option's, or for an input the way that it is picked
    option: Mapping[str, Any]
    is_required: bool


def fields_of(command: Mapping[str, Any]) -> list[FormField]:
    return [field for option in command["options"] for field in _fields(option)]


def _fields(option: Mapping[str, Any]) -> list[FormField]:
    name, kinds = option["name"], [option["kind"]]
    if kinds == ["input"]:
        kinds = (["choice"] if option["choices"] else []) + option["pickers"]
    if len(kinds) == 1:
        return [FormField(name, _label(option), kinds[0], option, option["required"])]
    first, second = kinds
    label = f"{title(name)}: {_PICKED[first]}" if first in _PICKED else _label(option)
    other = _PICKED[second] + (", or a raster of metrics" if "raster of metrics" in option["help"] else "")
    return [
        FormField(name, label, first, option, is_required=False),
        FormField(f"{name}_{second}", f"… or {other}", second, option, is_required=False),
    ]


def title(name: str) -> str:
    """An option's or a command's name as the form writes it: `min_dbh` is "Min DBH"."""
    words = _CAPITALS.sub(lambda found: found[0].upper(), name.replace("_", " "))
    return words[0].upper() + words[1:]


def _label(option: Mapping[str, Any]) -> str:
    """The name, and as much of the help's first sentence as fits. Its unit always does."""
    name, is_number = option["name"], option["kind"] == "number"
    sentence = re.split(r"\.(?: |$)|;", option["help"])[0]
    sentence = re.sub(r"^[A-Z](?=[a-z ])", lambda found: found[0].lower(), sentence)
    parts = (sentence, re.split(r": |, (?:such as|as|which|if|where) ", sentence)[0])
    labels = (f"{title(name)}: {part}" for part in parts)
    label = next((each for each in labels if len(each) <= _LONGEST_LABEL), title(name))
    if is_number and (unit := _UNIT.search(sentence)) and not _UNIT.search(label):
        label += f", {unit[0]}"
    return _flags_as_titles(label, lambda flag: True)


def in_form_words(message: str, command: Mapping[str, Any]) -> str:
    """A message with the command's flags written as the form names them."""
    options = {option["name"]: option for option in command["options"]}
    for name, option in options.items():
        if option["default"] is True:
            message = re.sub(rf"--no-{name.replace('_', '-')}\b(?!-)", f"“{title(name)}” unticked", message)
    return _flags_as_titles(message, options.__contains__)


def _flags_as_titles(text: str, is_known: Callable[[str], bool]) -> str:
    def written(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return f"“{title(name)}”" if is_known(name) else found[0]

    return re.sub(r"(?<![^\s(])--([a-z][a-z0-9-]*)", written, text)


def arguments_of(command: Mapping[str, Any], values: Mapping[str, Any], typed: str = "") -> list[str]:
    """The command line for a form's `values`, by field, in which files are lists of absolute paths.

    Defaults are left out, so that those of a project file hold. `typed` is more of it, as at a prompt.
    """
    positional, named = [], []
    for option in command["options"]:
        given = [values.get(field.name) for field in _fields(option)]
        given = [value for value in given if value not in (None, "", [], NOT_SET)]
        name = title(option["name"])
        if not given and option["required"]:
            raise RunError(f"Fill in “{name}”. {option['help']}")
        if len(given) > 1 and not option["positional"] and "rasters" not in option["pickers"]:
            raise RunError(f"“{name}” is given in both of its boxes. Clear one.")
        for value in given:
            if option["positional"]:
                positional += value
            elif value != option["default"]:
                named += _flags(option, value)
    return [*command["name"].split(), *positional, *named, *_split(typed)]


def _flags(option: Mapping[str, Any], value: Any) -> list[str]:
    """With `=`, so that a value may begin with a dash."""
    flag = option["name"].replace("_", "-")
    if option["kind"] == "switch":
        return [f"--{flag}" if value else f"--no-{flag}"]
    if option["kind"] == "pairs":
        value = [line.strip() for line in value.splitlines() if line.strip()]
    elif option["kind"] == "choices":
        value = ",".join(value)
    return [f"--{flag}={each}" for each in (value if isinstance(value, list) else [value])]


def _split(typed: str) -> list[str]:
    words = shlex.shlex(typed, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # backslashes are Windows paths
    if IS_WINDOWS:
        words.quotes = '"'  # its prompt leaves apostrophes alone
    try:
        return list(words)
    except ValueError as error:
        raise RunError(f"“More options” has a quote that is not closed: {typed}") from error
