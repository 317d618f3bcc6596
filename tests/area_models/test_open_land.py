"""Simulated plots in closed forest, whose volume is 0.15 x cover x height."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import silvarum
from silvarum.area.stocking import is_stocking

STORED = Path(__file__).parents[1] / "inventory" / "stored"
QUICK = {"budget": 2, "folds": 3, "importance": False, "workers": 1}


def canopy(cover, height):
    cover, height = np.broadcast_arrays(np.array(cover, float, ndmin=1), height)
    zq95 = np.where(cover > 5, 0.9 * height, 0.2)
    return pd.DataFrame({"cover": cover, "zmax": height, "zq95": zq95, "zmean": cover * height / 150})


@pytest.fixture(scope="module")
def plots():
    random = np.random.default_rng(0)
    plots = canopy(random.uniform(55, 95, 40), random.uniform(14, 30, 40))
    volume = 0.15 * plots["cover"] * plots["zmax"] * random.lognormal(0, 0.15, 40)
    return plots.assign(volume_m3_ha=volume, top_height_m=plots["zmax"] + random.normal(0, 1, 40))


@pytest.fixture(scope="module")
def model(plots):
    return silvarum.model_fit(plots, target="volume_m3_ha", **QUICK).model


def test_stocking_falls_smoothly_to_zero_with_cover(model):
    cover = np.arange(0, 70, 0.25)
    found = model.predict(canopy(cover, 22))
    assert (found.loc[cover <= 1, ["predicted", "upper"]] == 0).all(axis=None)
    assert found["predicted"][cover >= 2].to_numpy() == pytest.approx(3.3 * cover[cover >= 2], rel=0.4)
    assert found["predicted"].diff().abs().max() < 4
    assert found["upper"][cover == 3].item() < 50


def test_a_young_stand_holds_less_than_the_thinnest_plot(model):
    found = model.predict(canopy(40, 4)).iloc[0]
    assert found["lower"] < 24 < found["upper"] < 150
    assert found["predicted"] == pytest.approx(24, abs=12)
    assert found["extrapolated"]


def test_no_height_over_a_thin_canopy_gives_far_more_than_the_fullest_plot(model, plots):
    found = model.predict(canopy(10, [800, 1e9]))
    assert (found["predicted"] <= 1.5 * plots["volume_m3_ha"].max()).all()
    assert found["extrapolated"].all()


def test_bare_land_is_known_but_cover_in_another_unit_is_not(model):
    assert model.predict(canopy([0, 0.8], [1.2, 25]))["extrapolated"].tolist() == [False, True]


@pytest.mark.parametrize("predictors", ["zq95", "zmean", "zmax,zmean", "cover"])
@pytest.mark.parametrize("form", ["auto", "logarithmic"])
def test_any_canopy_metric_and_any_form_know_bare_land(plots, predictors, form, tmp_path):
    path = tmp_path / "v.model"
    silvarum.model_fit(plots, target="volume_m3_ha", predictors=predictors, form=form, output=path, **QUICK)
    found = silvarum.model_predict(path, canopy([0, 75], [1.9, 22])).table
    assert found["predicted"].tolist() == [0, pytest.approx(250, rel=0.15)]


def test_cover_may_be_a_fraction(plots):
    fraction = plots.assign(cover=plots["cover"] / 100)
    model = silvarum.model_fit(fraction, target="volume_m3_ha", predictors="cover,zmax", **QUICK).model
    assert model.predict(canopy([0, 0.1, 0.75], 22))["predicted"].tolist() == pytest.approx([0, 33, 250], 0.2)


def test_a_class_code_named_cover_is_no_percentage(plots):
    coded = plots.assign(cover=1 + (plots["cover"] - 55) // 10)
    fit = silvarum.model_fit(coded, target="volume_m3_ha", predictors="cover,zmax", **QUICK)
    assert fit.model.predict(canopy(1, 22))["predicted"].item() == pytest.approx(200, rel=0.2)


def test_seed_trees_keep_their_height_and_an_unknown_name_can_be_declared(plots):
    height = silvarum.model_fit(plots, target="top_height_m", predictors="cover,zmax", **QUICK).model
    assert height.predict(canopy(3, 22))["predicted"].item() == pytest.approx(22, abs=2)
    named = plots.rename(columns={"volume_m3_ha": "vorrat"})
    declared = silvarum.model_fit(named, target="vorrat", stocking=True, **QUICK).model
    assert declared.predict(canopy(0, 1))["predicted"].item() == 0


def test_names_tell_stocking_from_sizes_and_from_what_open_land_has():
    assert all(map(is_stocking, ["ba", "N_ha", "volume_ft3_ac", "biomass.ha", "BasalArea", "Vol (m³/ha)"]))
    assert not any(map(is_stocking, ["qmd_cm", "D_mean_cm", "soil_carbon_t_ha", "seedlings_ha", "ba_share"]))


def test_a_stored_model_of_format_1_learns_of_bare_land():
    found = silvarum.model_predict(STORED / "area_1.model", canopy([0, 3, 15], [1, 22, 22])).table
    assert found.loc[0, ["predicted", "upper"]].tolist() == [0, 0]
    assert 0 < found["predicted"][1] < 3 < found["predicted"][2]


def test_a_learner_that_is_worse_than_the_mean_has_no_weight():
    metrics = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (80, 12))).add_prefix("m")
    wave = metrics.assign(height_m=20 + np.cos(4 * metrics["m0"]))  # which no line fits
    board = silvarum.model_fit(wave, target="height_m", predictors="m*", **QUICK).leaderboard
    assert board.set_index("learner").loc["ridge", "r2"] < 0
    assert board["weight"].tolist() == [1, 0]


def test_importance_stays_on_the_scale_of_the_error_among_near_copies(data):
    fit = silvarum.model_fit(data / "plots" / "quatre_montagnes" / "plots.csv", target="G_m2_ha", budget=2)
    assert fit.importance["rmse_rise"].max() < 2
    assert (fit.leaderboard["r2"] > 0).all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, True) for name in ("mean_volume_m3_ha", "stems_dbh_over_10_ha", "harvestable_m3_ha")),
        *((name, False) for name in ("mean_volume_m3", "harvested_m3_ha", "site_productivity_m3_ha")),
        *((name, True) for name in ("NetCuFtAc", "BAPA", "MBF", "Vorrat")),
    ],
)
def test_stocking_is_known_by_the_names_that_analysts_give_it(name, expected):
    assert is_stocking(name) == expected
