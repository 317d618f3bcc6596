import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pandas as pd
import pytest

import silvarum as sv
from silvarum.cli.main import run
from silvarum.engine.resources import Resources
from silvarum.estimation.stand_table import coverage_cautions
from silvarum.report.inventory.sections import inventory_page
from silvarum.run_warnings import PlotNames, keeping_warnings, warnings_so_far

log = logging.getLogger("silvarum.test")


def test_a_useless_model_is_warned_of_on_its_page_and_not_on_the_next(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    pd.DataFrame({"a": x, "bad": noise, "good": 3 * x + noise}).to_csv(tmp_path / "t.csv", index=False)

    def from_python(target):
        page = tmp_path / f"{target}.html"
        sv.model_fit(tmp_path / "t.csv", target=target, predictors="a", form="linear", report=page)
        return page.read_text("utf-8")

    bad, good = from_python("bad"), from_python("good")
    assert "hardly better than the mean" in bad and 'id="warnings"' not in good
    command = f"model fit {tmp_path / 't.csv'} --target bad --predictors a --form linear".split()
    assert run([*command, "-o", str(tmp_path / "m"), "--report", str(tmp_path / "cli.html")]) == 0
    assert (tmp_path / "cli.html").read_text("utf-8") == bad


def test_runs_side_by_side_keep_their_own_warnings_and_their_workers():
    both = Barrier(2, timeout=60)

    def one_run(name):
        with keeping_warnings():
            both.wait()
            log.info("Only a note.")
            log.warning("%s itself", name)
            list(Resources.given(2).map(log.warning, [f"{name}'s worker"] * 2, label="Working"))
            both.wait()
            return warnings_so_far()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(one_run, "AB")) == [["A itself", "A's worker"], ["B itself", "B's worker"]]
    assert warnings_so_far() == [] and not logging.getLogger("silvarum").handlers


@pytest.mark.parametrize(
    "path",
    [
        "/home/Jo Doe/v1.2/a b.csv",
        r"C:\Users\Jo Doe\Smith, J (2024)\a b.csv",
        r"\\server\Smith's sale\a b.csv",
        "../Smith sale/a b.csv",
        "https://example.org:8080/sale/a b.csv",
    ],
)
def test_folders_are_left_out(path):
    with keeping_warnings():
        log.warning("%s: 3 m²/ha and/or %s. It is not in %s.", path, "N/A", path)
        assert warnings_so_far() == ["a b.csv: 3 m²/ha and/or N/A. It is not in a b.csv."]


def test_a_relative_folder_with_spaces_is_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Smith sale").mkdir()
    (tmp_path / "Smith sale" / "a b.csv").touch()
    with keeping_warnings():
        log.warning("%s is odd. %s", "Smith sale/a b.csv", "So is tiles/c.laz")
        assert warnings_so_far() == ["a b.csv is odd. So is c.laz"]


def test_the_inventory_names_plots_in_its_warnings_only_if_asked(made_up, tmp_path):
    def page(shows_plots):
        with keeping_warnings():
            log.warning("These plots are <odd>: %s.", PlotNames(["E500_1", "E500_2"]))
            inventory_page(replace(made_up(["A"]), shows_plots=shows_plots)).write(tmp_path / "r.html")
        return (tmp_path / "r.html").read_text("utf-8")

    assert "are &lt;odd&gt;: 2 in all, not named here." in page(False) and "E500" not in page(False)
    assert "are &lt;odd&gt;: E500_1, E500_2." in page(True)


def test_an_imperial_report_gives_its_warnings_in_both_units(made_up, tmp_path):
    with keeping_warnings():
        log.warning("-3.048 m, 5 to 10 m, 10-51 cm, 1,000 ha, 10 m²/ha; 9 m², 2 months.")
        inventory_page(replace(made_up(["A"]), units="imperial")).write(tmp_path / "report.html")
    assert (
        "-3.048 m (-10 ft), 5 to 10 m (16.4 to 32.8 ft), 10-51 cm (3.94-20.1 in), 1,000 ha (2,471 ac), "
        "10 m²/ha (43.6 ft²/ac); 9 m², 2 months."
    ) in (tmp_path / "report.html").read_text("utf-8")


def test_a_stand_off_the_scan_is_named_once_and_not_as_partly_scanned(made_up, tmp_path):
    contents, covered = made_up(["Whole", "Half", "Far"]), np.array([1, 0.5, 0])
    contents.stands["covered_share"] = covered
    with keeping_warnings():
        for caution in coverage_cautions(contents.stands["stand_id"].to_numpy(), covered, "scan"):
            log.warning("%s", caution)
        inventory_page(contents).write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("have no figures: Far.") == page.count("that part only: Half.") == 1
