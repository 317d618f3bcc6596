"""The plugin in a real QGIS: one sitting at its window, on a simulated forest, and then qgis_process."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from trial import TrialProfile, why_not

from silvarum.geo.rasters import open_raster
from silvarum.geo.vectors import read_layer
from silvarum.simulate import Forest, Scanner, write_tiles
from silvarum.tables.read import read_table
from silvarum.workflows import COMMANDS

pytestmark = pytest.mark.skipif(bool(why_not()), reason=why_not())


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return TrialProfile(tmp_path_factory.mktemp("profile"))


@pytest.fixture(scope="module")
def seen(profile, tmp_path_factory):
    work = tmp_path_factory.mktemp("work") / "-Mäntylä wood"
    forest = Forest.grow(200, 150, stands=4)
    write_tiles(work / "tiles", forest, Scanner(density=2))
    forest.tallied(7.0).to_csv(work / "forest.csv")
    done = profile.desktop(Path(__file__).with_name("in_desktop.py"), work=str(work))
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(work=work, **json.loads((work / "seen.json").read_text()))


def test_every_command_has_a_form_that_sends_nothing_unasked(seen):
    assert seen.untouched == {name.replace(" ", "_"): [] for name in COMMANDS}
    assert seen.errors == []


def test_the_tutorial_ends_in_a_report(seen):
    assert "Nothing would stop a run" in seen.logs["check"]
    assert set(pd.read_csv(seen.work / "plot_table.csv")["status"]) == {"ok"}
    assert "-Mäntylä" in (seen.work / "inventory/report.html").read_text(encoding="utf-8")
    assert seen.buttons == ["Open the report", "Open the folder"]
    assert seen.shown == ["stands", "volume"]
    assert not [name for name, log in seen.logs.items() if "@silvarum" in log or "Traceback" in log]


@pytest.mark.parametrize(("name", "file"), [("drawn", "drawn.gpkg"), ("stands", "inventory/stands.gpkg")])
def test_each_stand_is_drawn_in_the_class_of_its_value(seen, name, file):
    stands = read_layer(seen.work / file)
    for place, (label,) in enumerate(getattr(seen, name)):
        low, high, *_ = [*map(float, re.findall(r"[\d.]+", label)), float("inf")]
        assert low <= stands[seen.headings[name]][place] < high
    assert len(getattr(seen, name)) == len(stands)


def test_every_map_has_its_style(seen):
    assert set(seen.renderers.values()) == {"RuleRenderer", "singlebandpseudocolor"}


def test_a_model_puts_its_temporary_map_on_the_canvas(seen):
    assert seen.modelled == [["singlebandpseudocolor", True]], seen.logs["model"]


def test_plots_keep_their_place_and_their_names_over_stands(seen):
    assert seen.order.index("plots") < seen.order.index("stands") < seen.order.index("drawn")
    names = {*seen.waypoints, *map(str, read_layer(seen.work / "drawn.gpkg")["stand_id"])}
    assert set(seen.labels["field"]) == set(seen.labels["inventory"]) == names


def test_plots_and_waypoints_are_where_and_what_the_sheet_says(seen):
    plots = read_layer(seen.work / "field/plots.gpkg").to_crs(4326)
    assert seen.plots == seen.waypoints_drawn == [[role.capitalize()] for role in plots["role"]]
    for name, point in zip(plots["plot_id"], plots.geometry, strict=True):
        assert seen.waypoints[name] == pytest.approx([point.x, point.y], abs=1e-6)


def test_a_refusal_names_the_box_and_a_cancelled_run_leaves_no_result(seen):
    assert "“Min size” 5" in seen.logs["refused"]
    assert "Cancelled" in seen.logs["cancelled"]
    assert not (seen.work / "cancelled/report.html").exists()


def test_a_rerun_renews_open_layers_in_place(seen):
    assert seen.after == seen.before | {"cell": 2, "tops": len(read_layer(seen.work / "maps/tops.gpkg"))}
    assert (seen.before["cell"], seen.before["opacity"], seen.before["held"]) == (1, 0.5, [])
    assert seen.before["tops"] > seen.after["tops"]


def test_a_rerun_loses_no_unsaved_edit(seen):
    assert "tops has unsaved edits" in seen.logs["edited"] and seen.edits_kept


def test_silvarum_gets_a_layer_as_qgis_shows_it(seen):
    count = len(read_layer(seen.work / "drawn.gpkg"))
    expected = {"named": count, "filtered": 2, "edited": count - 1, "selected": 1, "scratch": count}
    assert {name: len(read_layer(seen.sent[name])) for name in expected} == expected
    assert seen.sent["named"].endswith("both.gpkg:a b") and seen.sent["sheet"].endswith("field/trees.csv")
    assert set(read_layer(seen.sent["virtual"])["owner"]) == {"x"}
    sheet, table = (read_table(seen.sent[name]).text("dbh_cm") for name in ("sheet", "table"))
    assert list(sheet) == list(table)
    assert read_layer(seen.sent["points"]).crs.to_epsg() == 4326
    assert open_raster(seen.sent["raster"]).crs.to_epsg() == 32635


def test_without_silvarum_one_tool_explains_and_finds_it(seen):
    (only,) = seen.without
    assert "was not found" in only and "pip install" in only
    assert seen.found_again == len(COMMANDS) + 1


def test_qgis_process_runs_a_command_and_fails_with_our_message(profile, seen):
    measure = ["run", "silvarum:measure", "--", "products=chm", "products=dtm", "resolution=5"]
    done = profile.process(*measure, f"points={seen.work / 'tiles'}", "output=-batch é")
    if "--noversioncheck not known" in done.stderr:
        pytest.skip("Debian 12's qgis_process gives itself an option that it does not know")
    assert done.returncode == 0, done.stderr
    assert sorted(file.name for file in (profile.folder / "-batch é").glob("*.tif")) == ["chm.tif", "dtm.tif"]
    failed = profile.process(*measure, "points=nowhere", "output=out")
    assert failed.returncode and "matches no LAS or LAZ file" in failed.stderr
