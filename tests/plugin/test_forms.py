"""The plugin's forms, as far as they need no QGIS. The real command line parses what they send."""

import configparser
import inspect
import runpy
import zipfile
from pathlib import Path

import pytest
from silvarum_qgis.fields import NOT_SET, arguments_of, fields_of, in_form_words
from silvarum_qgis.program import RunError

import silvarum
from silvarum.cli.description import EVERYDAY
from silvarum.cli.main import _app
from silvarum.workflows import COMMANDS

FILE = str(Path("-a folder, é", "it.gpkg").absolute())
# For each kind of field: what is filled in, and what the workflow may get.
SAMPLES = {
    "integer": (77, [77]),
    "number": (-7.25, [-7.25]),
    "text": ("-7", ["-7", ["-7"], [-7.0], -7]),
    "crs": ("EPSG:3067", ["EPSG:3067"]),
    "pairs": ("a=Ø, cm\n\n b=c ", [{"a": "Ø, cm", "b": "c"}]),
    "choices": (["dtm", "chm"], [["dtm", "chm"]]),
}


def sample(field):
    if field.kind == "switch":
        return not field.option["default"], [not field.option["default"]]
    if field.kind == "choice":
        choice = next(each for each in field.option["choices"] if each != field.option["default"])
        return choice, [choice, Path(choice), choice == "true"]
    return SAMPLES.get(field.kind, ([FILE], [FILE, Path(FILE), [FILE], [Path(FILE)]]))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_field_reaches_its_parameter(commands, name):
    fields = [field for field in fields_of(commands[name]) if field.name == field.option["name"]]
    workflow = getattr(silvarum, name.replace(" ", "_"))
    assert [field.name for field in fields] == list(inspect.signature(workflow).parameters)
    arguments = arguments_of(commands[name], {field.name: sample(field)[0] for field in fields})
    parsed = _app(arguments).parse_args(arguments, exit_on_error=False)[1].arguments
    assert [field.name for field in fields if parsed[field.name] not in sample(field)[1]] == []


def test_no_form_has_two_fields_of_one_name_or_an_output_of_no_type(commands):
    for command in commands.values():
        names = [field.name for field in fields_of(command)]
        assert len(set(names)) == len(names)
        types = {each for option in command["options"] for each in option.get("types", [])}
        assert types <= {"csv", "xlsx", "gpkg", "tif", "html", "model", "toml"}, command["name"]


def test_everyday_options_exist(commands):
    for name, everyday in EVERYDAY.items():
        assert set(everyday.split()) <= {option["name"] for option in commands[name]["options"]}


def test_the_inventory_form_suits_its_inputs(commands):
    fields = {field.name: field for field in fields_of(commands["inventory"])}
    kinds = {
        "points": "folder",
        "points_files": "files",
        "plots": "table",
        "stands": "vector",
        "mask": "layer",
    }
    kinds |= {"equations": "choice", "equations_table": "table", "z_unit": "choice", "dtm_folder": "folder"}
    assert {name: fields[name].kind for name in kinds} == kinds
    assert {"nsvb", "finland", "tropics"} <= set(fields["equations"].option["choices"])
    assert fields["z_unit"].option["choices"] == ["m", "ft", "us-ft"]
    assert fields["output"].option["types"] == []
    assert fields["seed"].option["advanced"] and not fields["plots"].option["advanced"]


def test_defaults_and_empty_boxes_are_not_sent(commands):
    values = {"points": ["/a"], "points_files": ["/b"], "output": ["/o"], "level": 0.95, "denoise": True}
    values |= {"equations": NOT_SET, "title": "", "seed": 0, "stump": 0.0}
    arguments = arguments_of(commands["inventory"], values, r'--crs local --stems "C:\my stems.csv"')
    assert arguments == [
        *("inventory", "/a", "/b", "--output=/o", "--stump=0.0"),
        *("--crs", "local", "--stems", r"C:\my stems.csv"),
    ]


def test_a_form_that_lacks_points_or_has_two_sets_of_equations_is_refused(commands):
    with pytest.raises(RunError, match="Fill in “Points”"):
        arguments_of(commands["inventory"], {"output": ["/o"]})
    both = {"points": ["/a"], "output": ["/o"], "equations": "nsvb", "equations_table": ["/e.csv"]}
    with pytest.raises(RunError, match="“Equations” is given in both"):
        arguments_of(commands["inventory"], both)


def test_a_shortened_label_keeps_its_unit():
    help_line = (
        "In place of a count: the error to allow in the whole area's volume, in percent, as half of it."
    )
    option = {"name": "error", "kind": "number", "help": help_line, "required": False}
    assert fields_of({"options": [option]})[0].label == "Error: in place of a count, in percent"


def test_on_windows_an_apostrophe_is_text(commands, monkeypatch):
    monkeypatch.setattr("silvarum_qgis.fields.IS_WINDOWS", True)
    arguments = arguments_of(commands["check"], {"points": ["/a"]}, r"--dtm C:\O'Neil\dtm.tif")
    assert arguments[-1] == r"C:\O'Neil\dtm.tif"


def test_messages_name_boxes_not_flags(commands):
    message = "Add --min-dbh 5, --no-examine or --strange to a--crs."
    expected = "Add “Min DBH” 5, “Examine” unticked or --strange to a--crs."
    assert in_form_words(message, commands["inventory"]) == expected


def test_the_zip_is_one_package_with_our_version(tmp_path):
    build = runpy.run_path(str(Path(__file__).parents[2] / "qgis_plugin/build.py"))["build"]
    with zipfile.ZipFile(build(tmp_path)) as archive:
        assert {name.partition("/")[0] for name in archive.namelist()} == {"silvarum_qgis"}
        metadata = configparser.ConfigParser()
        metadata.read_string(archive.read("silvarum_qgis/metadata.txt").decode())
        assert metadata["general"]["version"] == silvarum.__version__
        assert f"silvarum_qgis/{metadata['general']['icon']}" in archive.namelist()
