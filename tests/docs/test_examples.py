"""Every `silvarum` command line and Python block of the docs runs: each page in a fresh folder, in order."""

import functools
import re
import shlex
import shutil
from pathlib import Path

import pytest

import silvarum
from silvarum.cli.main import _app

EXAMPLE = re.compile(
    r"^```python\n(?P<program>(?s:.*?))^```|^ *silvarum (?P<line>(?:.*\\\n)*.*)", re.MULTILINE
)
SCHEDULER = re.compile(r"tcp://[^\s\"']+")
ONLY_PARSED = {"dem fetch": "It needs the network. tests/dem/test_fetch.py runs it against a local server."}
LONG_SEARCHES = ("inventory", "model_compare", "dem_correct")


@pytest.fixture
def text(page, request):
    """The page, with a local cluster's address in place of any other."""
    written = page.read_text(encoding="utf-8")
    return SCHEDULER.sub(lambda _: request.getfixturevalue("cluster").scheduler_address, written)


@pytest.fixture
def quick_searches(page, monkeypatch):
    """The default budget is one fit, and the DEM's network trains briefly. Every step still runs."""
    if page.stem == "dem":
        monkeypatch.setattr(pytest.importorskip("silvarum.dem.densenet"), "MOST_STEPS", 10)
    for name in LONG_SEARCHES:
        workflow = getattr(silvarum, name)
        quick = functools.wraps(workflow)(functools.partial(workflow, budget=1))
        monkeypatch.setitem(vars(silvarum), name, quick)


@pytest.mark.usefixtures("quick_searches")
def test_examples_run(page, text, inputs, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    names = {}  # a page's blocks are one program
    for example in EXAMPLE.finditer(text):
        if example["program"]:
            lines_above = "\n" * text.count("\n", 0, example.start("program"))  # for tracebacks
            exec(compile(lines_above + example["program"], page, "exec"), names)
        else:
            run_command(example["line"], cli)


def run_command(line, cli):
    arguments = shlex.split(line.replace("\\\n", " "), comments=True)
    if line.startswith(tuple(ONLY_PARSED)):
        _app(arguments).parse_args(arguments, exit_on_error=False)
        return
    result = cli(*arguments)
    assert result.status == 0, f"silvarum {line}\n{result.err}"
    if "-o" in arguments and "--dry-run" not in arguments:
        assert Path(arguments[arguments.index("-o") + 1]).exists(), line


def test_examples_are_found_in_every_form():
    page = "  silvarum a  # b\n```sh\nsilvarum c \\\n  -o d\n```\n`silvarum e`\n```python\nf\n\ng\n```\n"
    found = [example["line"] or example["program"] for example in EXAMPLE.finditer(page)]
    assert found == ["a  # b", "c \\\n  -o d", "f\n\ng\n"]
