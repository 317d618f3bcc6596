"""Every example in a docstring runs, in a folder that holds `plot.laz`."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

import silvarum

SOURCE = Path(silvarum.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if re.search("^ *>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
]


@pytest.mark.usefixtures("beside_plot")
@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name):
    if name == "silvarum.dem.downloads":
        pytest.importorskip("requests")
    results = doctest.testmod(import_module(name), optionflags=doctest.ELLIPSIS)
    assert results.attempted and not results.failed
