"""The commands as plain data, from which the QGIS plugin makes its forms.

It all comes from the workflows' signatures and help, but for which options a form shows at first.
"""

import inspect
import re
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import silvarum
from silvarum.geo.vectors import SUFFIXES
from silvarum.pipeline.maps import PRODUCTS
from silvarum.tables.cells import WORKBOOKS
from silvarum.workflows import COMMANDS, GROUPS
from silvarum.workflows.options.groups import PARAMETERS, help_of

FORMAT_VERSION = 1

# A form shows these, and what is required. The other options are under Advanced.
EVERYDAY = {
    "inventory": "plots trees stands stems equations ecodivision units title",
    "delineate": "size min_size within mask",
    "design": "count error radius spares mask roads",
    "measure": "products resolution cell",
    "plots": "trees equations ecodivision radius",
    "model fit": "predictors group report",
    "model assess": "trees target",
    "model select": "predictors",
    "model compare": "predictors by",
    "climate": "plots dem",
    "stands": "stands plots target",
    "trees segment": "method model copies",
    "trees train": "tree_field stem_map boxes",
    "trees score": "tree_field stem_map boxes",
    "trees describe": "tree_field",
    "trees sample": "size",
    "trees gallery": "tree_field",
    "trees dbh": "allometry stem_map model",
    "trees volume": "equations ecodivision",
    "species fit": "tree_field labels group report",
    "species predict": "tree_field report",
    "taper predict": "top_diameter",
    "dem correct": "control control_datum geoid covariate",
    "dem assess": "dem_datum reference_datum",
    "dem compare": "control_datum geoid covariate reference",
}

# For the names in `silvarum.arguments` that stand for files: the ways to pick them.
_PICKERS = {
    "PointSource": ["folder", "files"],
    "PlanningSource": ["folder", "files"],
    "FileSources": ["files"],
    "TableSource": ["table"],
    "EquationSource": ["table"],
    "VectorSource": ["vector"],
    "RasterSource": ["raster"],
    "RasterSources": ["rasters"],
    "PredictorSources": ["layers"],
    "ModelSource": ["file"],
}
_KINDS = {
    "bool": "switch",
    "int": "integer",
    "float": "number",
    "CrsSource": "crs",
    "Renames": "pairs",
    "OutputPath": "output",
    "Path": "output",
}
_FILE_WORDS = {"CSV": "csv", "GeoPackage": "gpkg", "GeoTIFF": "tif", "HTML": "html", "model": "model"}
_FILE_TYPE = re.compile(rf"\b({'|'.join(_FILE_WORDS)})\b|\.(csv|xlsx|gpkg)\b")
# Help such as "How to find the ground: default, smrf or ptd." lists all that a text may be.
_LISTED = re.compile(r": ((?:[\w`-]+, )+(?:[\w`-]+ )?or (?:a table|[\w`-]+))\.")


def describe() -> dict[str, Any]:
    """Every command with its options, and the types of file that Silvarum reads as they are."""
    return {
        "format": FORMAT_VERSION,
        "version": silvarum.__version__,
        "vector_types": sorted(SUFFIXES),
        "table_types": sorted({".csv", ".tsv", ".txt", *WORKBOOKS}),
        "commands": [_command(name) for name in COMMANDS],
    }


def _command(name: str) -> dict[str, Any]:
    workflow = getattr(silvarum, name.replace(" ", "_"))
    helps, everyday = help_of(workflow), EVERYDAY.get(name, "").split()
    options = []
    for parameter in inspect.signature(workflow).parameters.values():
        is_positional = parameter.kind != parameter.KEYWORD_ONLY
        is_required = parameter.default is parameter.empty or parameter.name == "output"
        option = {
            "name": parameter.name,
            "help": helps[parameter.name],
            "default": _default(parameter),
            "positional": is_positional,
            "required": is_required,
            "advanced": not (is_required or is_positional or parameter.name in everyday),
        }
        options.append(option | _form(parameter, helps[parameter.name], workflow))
    return {
        "name": name,
        "group": GROUPS.get(name.split()[0], "").partition(":")[0],
        "summary": COMMANDS[name],
        "help": (inspect.getdoc(workflow) or "").partition(PARAMETERS)[0].strip(),
        "options": options,
    }


def _default(parameter: inspect.Parameter) -> Any:
    """As it would be typed."""
    default = parameter.default
    if isinstance(default, tuple | list):
        return ",".join(map(str, default)) or None
    if isinstance(default, Path):
        return str(default)
    return None if default is parameter.empty else default


def _form(parameter: inspect.Parameter, help_line: str, workflow: Callable[..., Any]) -> dict[str, Any]:
    """An option's `kind`, with its `choices`, its `pickers`, or an output's `types` of file."""
    annotation = inspect.formatannotation(parameter.annotation).strip("'\"")
    types = annotation.split(" | ")
    if choices := _literals(types[0], workflow):
        return {"kind": "choice", "choices": choices}
    if parameter.name == "products" and workflow.__name__ in ("measure", "inventory"):
        return {"kind": "choices", "choices": PRODUCTS}
    listed = _LISTED.search(help_line)
    names = re.findall(r"[\w-]+", re.sub(r"\bor (a table)?", "", listed[1])) if listed else []
    if pickers := _pickers(types, help_line):
        is_named = types[0] == "EquationSource" or bool(listed and "or a table" in listed[1])
        return {"kind": "input", "pickers": pickers, "choices": names if is_named else []}
    if types[0] == "str" and names:
        return {"kind": "choice", "choices": names}
    kind = _KINDS.get(types[0], "text")
    if kind == "output":
        return {"kind": kind, "types": _file_types(parameter, help_line)}
    if kind == "switch" and parameter.default is None:
        return {"kind": "choice", "choices": ["true", "false"]}
    return {"kind": kind}


def _literals(annotation: str, workflow: Callable[..., Any]) -> list[str]:
    if annotation.startswith("Literal["):
        return re.findall(r"['\"]([^'\"]+)['\"]", annotation)
    alias = inspect.unwrap(workflow).__globals__.get(annotation)
    return list(typing.get_args(alias)) if typing.get_origin(alias) is Literal else []


def _pickers(types: list[str], help_line: str) -> list[str]:
    pickers = [picker for name in types for picker in _PICKERS.get(name, [])]
    if "file" in pickers:
        return ["file"]
    if {"raster", "table"} <= set(pickers) or (pickers == ["vector"] and "a raster" in help_line):
        return ["layer"]
    if pickers in (["raster"], ["rasters"]) and "tiles" in help_line:
        return [*pickers, "folder"]
    return pickers


def _file_types(parameter: inspect.Parameter, help_line: str) -> list[str]:
    """The extensions that an output may have, the usual one first. A folder has none."""
    if re.match(r"(The|A) folder", help_line):
        return []
    named = [_FILE_WORDS.get(word, extension) for word, extension in _FILE_TYPE.findall(help_line)]
    return list(dict.fromkeys(named)) or [str(parameter.default).rpartition(".")[2]]
