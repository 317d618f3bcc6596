"""What the pages say."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import silvarum as sv
from silvarum.geo.ramps import Ramp
from silvarum.report.gallery import Portrait, gallery_page
from silvarum.report.inventory.contents import Column
from silvarum.report.inventory.map import Legend, ReportMap
from silvarum.report.inventory.methods import methods
from silvarum.report.inventory.sections import inventory_page


@pytest.fixture
def read(tmp_path):
    def text_of(page):
        page.write(tmp_path / "page.html")
        body = (tmp_path / "page.html").read_text("utf-8").partition("<body>")[2].partition("<footer>")[0]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())

    return text_of


def with_columns(contents, **columns):
    contents.summary["overall"].update(columns)
    return replace(contents, stands=contents.stands.assign(**columns))


def test_the_top_has_the_totals_interval_the_dates_and_what_is_unknown(made_up, read):
    contents = with_columns(made_up(["A"]), basal_area_total_m2_lower=6.4, basal_area_total_m2_upper=10.4)
    assert "Flown: date not recorded · Field work: date not recorded" in read(inventory_page(contents))
    contents.summary["dates"] = {"flight": ["2023", "2023"], "field_work": ["2023-11", "2024-02"]}
    top = read(inventory_page(contents)).partition("Click a stand")[0]
    assert "Flown: 2023 · Field work: November 2023 to February 2024" in top
    assert "8.0 m² in all 95% interval 6.4–10.4" in top
    assert "Volume is not known" in top and "--equations" in top and "Basal area is not known" not in top


def test_detected_trees_do_not_pass_for_stocking(made_up, read):
    contents = with_columns(replace(made_up(["A"]), modelled=None), detected_trees_ha=533.0)
    del contents.summary["cross_validation"], contents.summary["field"]
    text = read(inventory_page(contents))
    assert "533 per ha not the stocking" in text and "stem density and volume are not known" in text


def test_every_species_is_in_the_table(made_up, read):
    shares = {f"basal_area_share_kind_{number}": 0.05 for number in range(20)}
    assert f"All stands {'5 ' * 20}" in read(inventory_page(with_columns(made_up(["A"]), **shares)))


def test_thick_trees_share_the_last_diameter_class(made_up, read):
    low = np.arange(0, 200, 5)
    table = pd.DataFrame({"stand_id": "A", "from_dbh_cm": low, "to_dbh_cm": low + 5, "stems_ha": 1.0})
    text = read(inventory_page(replace(made_up(["A"]), tables={"stand_diameters": table})))
    assert "90–95 cm 1.0 95+ cm 21.0" in text


def test_money_and_tonnes_are_named(made_up, read):
    contents = with_columns(replace(made_up(["A"]), units="imperial"), log_value_ha=1000.0, carbon_t_ha=50.0)
    contents.summary["field"]["smallest_dbh_cm"] = 0.1
    text = read(inventory_page(contents))
    assert "currency was not stated" in text and "metric t/ac" in text and "1.102 US short tons" in text
    assert "is under 0.1 in" in text
    text = read(inventory_page(replace(contents, currency="USD")))
    assert "Value of logs USD/ac" in text and "A 405" in text and "not stated" not in text


@pytest.mark.parametrize(
    ("stand", "overall", "kinds"),
    [
        ("calibrated model-based", "model-based", {"model-based"}),
        ("GREG", "GREG", {"design-based"}),
        ("model-based", "GREG", {"design-based", "model-based"}),
        ("EBLUP", "model-based", {"EBLUP", "model-based"}),
    ],
)
def test_the_intervals_described_are_those_given(made_up, stand, overall, kinds):
    contents = with_columns(made_up(["A"]), estimator=stand)
    contents.summary["overall"]["estimator"] = overall
    steps = dict(methods(contents))
    assert set(re.findall("(?:model|design)-based|EBLUP", steps["The intervals"])) == kinds
    assert ("also correct it" in steps["From maps to stands"]) == (kinds != {"model-based"})


@pytest.mark.parametrize(
    ("unit", "low", "high", "ticks"),
    [
        ("%", 0, 100, "0 25 50 75 100"),
        ("%", 85, 100, "84 88 92 96 100"),
        ("m³", 1000, 13000, "1,000 7,000 13,000"),
    ],
)
def test_a_legend_has_room_for_its_ticks_and_shares_end_at_100(made_up, unit, low, high, ticks):
    legend = Legend.of(made_up(["A"]), Column("x", "X", unit), Ramp.of("x", low, high))
    assert legend.ticks == ticks.split()


def test_a_stand_that_reaches_far_beyond_the_scan_does_not_shrink_the_map(made_up):
    contents = made_up(["A", "B"])
    contents.stands.loc[1, "geometry"] = contents.stands.geometry[1].buffer(50_000)
    west, _, east, _ = ReportMap.of(contents).sheet.bounds
    assert 200 <= east - west <= 330


@pytest.mark.parametrize(
    ("signal", "verdict"), [(0, "Do not use this model"), (0.7, "is weak"), (5, "explains most")]
)
def test_a_models_page_gives_a_verdict(signal, verdict, tmp_path):
    x, noise = np.random.default_rng(1).normal(size=(2, 80))
    table = pd.DataFrame({"a": x, "b": signal * x + noise})
    sv.model_fit(
        table, target="b", predictors="a", form="linear", importance=False, report=tmp_path / "r.html"
    )
    assert verdict in (tmp_path / "r.html").read_text("utf-8")


def test_the_gallery_counts_the_trees_that_it_does_not_draw(read):
    points = np.array([[0, 0, 0], [0, 0, 5.0]])
    trees = [Portrait(f"Tree {number}", points, np.array([number > 1, False])) for number in range(5)]
    text = read(gallery_page("plot", trees, shapes=0, most=2))
    assert "3 of 5 trees have stray points" in text and "2 of the 5 trees are drawn" in text
    assert re.findall(r"Tree \d", text) == ["Tree 2", "Tree 3"]
