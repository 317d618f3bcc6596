import numpy as np
import pandas as pd
import pytest

from silvarum.area.composition import balanced_classes, species_groups
from silvarum.area.estimators import Recipe
from silvarum.area.field.cruise import Cruise
from silvarum.area.field.stem_positions import stem_offsets_m
from silvarum.area.models import fit_area_model
from silvarum.area.sample import Sample
from silvarum.estimation.field_data import load_field_data
from silvarum.trees.stem_maps import SURE, best_shift


def test_a_stem_map_is_found_among_its_own_tops_and_seldom_among_others():
    random, found, fooled = np.random.default_rng(0), 0, 0
    for _ in range(30):
        tops, others = random.uniform(-25, 25, (2, 100, 2))
        shift, stems = random.normal(0, 3, 2), tops[np.hypot(*tops.T) < 12]
        stems, dbh = stems - shift + random.normal(0, 0.5, stems.shape), random.uniform(10, 50, len(stems))
        best = best_shift(stems, dbh, tops, 0.04)
        found += best.confidence >= SURE and np.hypot(best.east_m - shift[0], best.north_m - shift[1]) < 1
        fooled += best_shift(stems, dbh, others, 0.04).confidence >= SURE
    assert found >= 27
    assert fooled <= 1


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1003, 1000], "y": [2000, 1996]},
        {"east_m": [3, 0], "north_m": [0, -4]},
        {"Azimuth (deg)": [90, 180], "distance_m": [3, 4]},
        {"azimuth_gon": [100, 200], "distance_ft": [3 / 0.3048, 4 / 0.3048]},
    ],
)
def test_every_way_to_write_a_stem_map_gives_the_same_places(columns):
    plots = pd.DataFrame({"plot_id": ["a"], "x": 1000, "y": 2000, "radius_m": 10})
    field = load_field_data(plots, pd.DataFrame({"plot_id": "a", "dbh_cm": 20, **columns}), Cruise())
    np.testing.assert_allclose(stem_offsets_m(field.trees, field.plots, 1.0), [[3, 0], [0, -4]], atol=1e-9)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": 1000, "y": 2000}, "share a position"),
        ({"azimuth_deg": 120, "distance_m": 7}, "share a position"),
        ({"east_m": [2, 9, 15, 18, 12], "north_m": [9, 3, 14, 10, 19]}, "60% of its trees lie outside"),
    ],
    ids=["the plot's centre", "a subplot's bearing", "from a corner"],
)
def test_positions_that_are_not_the_stems_make_no_stem_map(columns, message, caplog):
    plots = pd.DataFrame({"plot_id": ["a"], "x": 1000, "y": 2000, "radius_m": 10})
    field = load_field_data(
        plots, pd.DataFrame({"plot_id": "a", "dbh_cm": range(20, 25), **columns}), Cruise()
    )
    assert stem_offsets_m(field.trees, field.plots, 1.0) is None
    assert message in caplog.text


def test_one_misplaced_plot_leaves_the_others_their_stem_map(caplog):
    ids = list("abcdefgh")
    plots = pd.DataFrame({"plot_id": ids, "x": 1000 + 100 * np.arange(8), "y": 2000, "radius_m": 10})
    trees = plots[["plot_id", "x"]].assign(y=2004, dbh_cm=20)
    plots.loc[2, "y"] += 5000
    field = load_field_data(plots, trees, Cruise())
    north = stem_offsets_m(field.trees, field.plots, 1.0)[:, 1]
    np.testing.assert_array_equal(north, [4, 4, np.nan, 4, 4, 4, 4, 4])
    assert "Check these plots: c." in caplog.text


def test_stems_on_one_spot_are_not_sure_to_stand_under_the_nearest_top():
    tops = np.array([[3.0, 2], [-9, 8], [12, -7]])
    assert best_shift(np.zeros((20, 2)), np.arange(20.0, 40), tops, 0.04).confidence == 0
    stems = np.vstack([np.zeros((20, 2)), [[5, 5], [-4, 2], [1, -6]]])
    assert best_shift(stems, np.arange(20.0, 43), tops, 0.04).confidence < SURE


def test_two_diameter_classes_are_balanced_as_their_two_equations_demand():
    stems, areas = balanced_classes(
        np.array([[50.0, 50]]), np.array([[0.5, 2.5]]), np.array([400.0]), np.array([8.0])
    )
    np.testing.assert_allclose(stems, [[300, 100]])
    np.testing.assert_allclose(areas, [[3, 5]])


@pytest.mark.parametrize("informative", [True, False])
def test_predictors_on_trial_are_kept_only_if_they_help(informative):
    first, second, noise = np.random.default_rng(1).normal(size=(3, 150))
    observed = 20 + 3 * first + 3 * second * informative + noise
    sample = Sample("y", observed, pd.DataFrame({"first": first, "second": second}), np.arange(150))
    fit = fit_area_model(sample, Recipe(on_trial=["second"], budget=1))
    assert ("second" in fit.model.inputs) == informative
    assert (fit.scores.rmse < 0.9 * np.std(fit.without_trial - observed)) == informative


def test_a_crews_other_is_our_other():
    names = np.array(["pine", "Other", "OTHER"], object)
    assert species_groups(names, np.ones(3)).tolist() == ["pine", "other", "other"]
