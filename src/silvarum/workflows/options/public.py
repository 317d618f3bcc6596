"""A workflow as the package offers it: taking other commands' results, and speaking of parameters."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from silvarum.errors import already_said
from silvarum.lists import name_list, number_list
from silvarum.run_warnings import keeping_warnings
from silvarum.workflows.options.results import stand_in
from silvarum.workflows.options.spelling import naming_parameters

EXAMPLES = Path(__file__).parents[1] / "examples.txt"


def public(workflow: Callable[..., Any]) -> Callable[..., Any]:
    """The function that `silvarum.NAME` is."""
    signature = inspect.signature(workflow)

    @functools.wraps(workflow)
    def function(*positional: Any, **named: Any) -> Any:
        try:
            call = signature.bind(*positional, **named)
        except TypeError as error:
            raise TypeError(f"{workflow.__name__}(): {error}") from None
        for name, value in call.arguments.items():
            call.arguments[name] = stand_in(value, signature.parameters[name])
        already_said.clear()
        with naming_parameters(workflow), keeping_warnings():
            for name, value in call.arguments.items():
                call.arguments[name] = _in_one_form(value, signature.parameters[name])
            return workflow(*call.args, **call.kwargs)

    function.__module__ = "silvarum"  # where pickle will look for it
    function.__doc__ = f"{inspect.getdoc(workflow)}{_example(workflow.__name__)}"
    return function


def _example(name: str) -> str:
    """A command's own docstring is also its help at the prompt, so its Python example is kept apart."""
    found = EXAMPLES.read_text(encoding="utf-8").partition(f"\n\n{name}\n")[2].partition("\n\n")[0]
    return found and f"\n\nExamples\n--------\n>>> import silvarum as sv\n{found.rstrip()}"


def _in_one_form(value: Any, parameter: inspect.Parameter) -> Any:
    """Names and numbers become lists, and bare shapes a layer, which is all that workflows need handle."""
    kind = str(parameter.annotation)
    if value is None:
        return None
    if kind.startswith(("Names", "MetricNames")):
        return name_list(value)
    if kind.startswith("Numbers"):
        return number_list(value, f"--{parameter.name.replace('_', '-')}")
    if kind.startswith("VectorSource") and not isinstance(value, str | os.PathLike):
        from silvarum.geo.vectors import as_layer

        return as_layer(value)
    return value
