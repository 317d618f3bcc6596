import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from silvarum.learn.intervals import Intervals
from silvarum.learn.learners.members import learners
from silvarum.learn.learners.ridge import fit_ridge
from silvarum.learn.learners.short_lines import fit_short_lines
from silvarum.learn.learners.stack import blend_weights, fit_stack
from silvarum.learn.variables import Variables


@given(st.integers(0, 1000), st.integers(1, 25), st.integers(3, 20))
def test_held_out_ridge_predictions_equal_refitting_without_each_group(seed, width, count):
    random = np.random.default_rng(seed)
    features, target, groups = random.normal(size=(20, width)), random.normal(size=20), np.arange(20) % count
    held_out = fit_ridge(features, target, groups, np.array([0.05])).held_out
    penalty = 0.05 * np.sum((features - features.mean(axis=0)) ** 2)
    refit = Ridge(penalty).fit(features[groups != 1], target[groups != 1])
    assert held_out[groups == 1] == pytest.approx(refit.predict(features[groups == 1]))


def test_weights_are_even_among_equals_and_shun_a_far_worse_learner():
    errors = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1, 20]
    assert blend_weights(errors) == pytest.approx([0.5, 0.5, 0], abs=0.04)


def test_a_small_linear_table_is_left_mostly_to_the_smooth_learners():
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 4))
    target = 50 + features @ [5, 3, -2, 1] + random.normal(0, 3, 60)
    stack = fit_stack(features, target, np.arange(60)).model
    weights = dict(zip(stack.names, stack.weights, strict=True))
    assert weights["extra trees"] < 0.05  # equal weights give them a sixth


def test_short_lines_find_the_two_features_that_matter_among_more_than_there_are_rows():
    random = np.random.default_rng(0)
    features = random.normal(size=(40, 50))
    target = features[:, :2] @ [3, -2] + random.normal(0, 0.5, 40)
    slopes = fit_short_lines(features, target, np.arange(40)).model.slopes
    assert (slopes.argmax(), slopes.argmin()) == (0, 1)
    assert np.abs(slopes[2:]).max() < 0.3 * np.abs(slopes[:2]).min()


@given(st.integers(0, 1000), st.integers(1, 5))
def test_short_lines_through_an_exact_plane_are_that_plane(seed, width):
    random = np.random.default_rng(seed)
    features, slopes = random.normal(size=(60, width)) + 2, random.normal(size=width)
    line, held_out = fit_short_lines(features, features @ slopes + 7, np.arange(60))
    assert line.slopes == pytest.approx(slopes, abs=0.03)
    assert held_out == pytest.approx(features @ slopes + 7, abs=0.1)


def test_held_out_short_lines_learn_nothing_from_a_row_s_own_group():
    random = np.random.default_rng(0)
    features, target = random.normal(size=(12, 30)).repeat(5, axis=0), random.normal(size=12).repeat(5)
    groups = np.arange(12).repeat(5)
    before = fit_short_lines(features, target, groups).held_out
    after = fit_short_lines(features, target + 9 * (groups == 3), groups).held_out
    assert after[groups == 3] == pytest.approx(before[groups == 3])
    assert after[groups == 4] != pytest.approx(before[groups == 4])


def allometry(random, count):
    """Volume from height and cover, with bare plots, beside a signed feature and a level."""
    height, cover = random.uniform(3, 40, count), random.uniform(-15, 100, count).clip(0)
    features = np.column_stack([height, cover, random.normal(size=count), random.integers(0, 2, count)])
    return features, 0.02 * height**1.6 * cover


def test_the_power_law_fits_an_allometry_with_zeros_far_better_than_a_line():
    random = np.random.default_rng(0)
    (features, volume), (others, truth) = allometry(random, 40), allometry(random, 500)
    assert (volume == 0).any()
    stack = fit_stack(features, volume, np.arange(40)).model
    errors = np.sqrt(np.mean((stack.predict_each(others).T - truth) ** 2, axis=1))
    rmse = dict(zip(stack.names, errors, strict=True))
    assert rmse["power law"] < 0.6 * rmse["line"]


@given(st.integers(0, 1000), st.sampled_from([-3, -1, 1, 3]))
def test_a_power_law_stays_bounded_however_far_it_extrapolates(seed, power):
    random = np.random.default_rng(seed)
    features = random.uniform(1, 30, (20, 3))
    target = features[:, 0] ** power * features[:, 1]
    stack = fit_stack(features, target, np.arange(20), {"law": learners(20)["power law"]}).model
    wild = random.choice([-1e9, -1, 0, 1e-9, 5, 1e9], (200, 3))
    law = stack.members[0]
    predicted = law.predict((wild - stack.scaling.mean) / stack.scaling.spread)
    assert np.all((predicted >= 0) & (predicted < 2.001 * law.ratio * target.max()))
    assert stack.predict(wild).max() <= 1.5 * target.max()


def test_boosting_and_networks_wait_for_many_rows_or_a_larger_budget():
    assert {"power law", "line"} <= set(learners(100)) - set(learners(1000))
    assert {"boosting", "network"} <= set(learners(1000)) - set(learners(100))
    assert set(learners(100, 10)) == set(learners(1000, 10)) < set(learners(100, 11))


def test_a_gap_is_filled_from_the_correlated_variable():
    height = np.linspace(0, 30, 500)
    variables = Variables.fit(pd.DataFrame({"a": height, "b": 2 * height, "flat": 1.0, "none": np.nan}))
    filled = variables.encode(pd.DataFrame({"a": [25, np.nan], "b": np.nan}))
    assert filled == pytest.approx(np.array([[25, 50], [15, 30]]), rel=0.02)


def test_levels_match_however_they_are_typed():
    variables = Variables.fit(pd.DataFrame({"kind": ["03", "3", "3", "Fir"]}))
    encoded = variables.encode(pd.DataFrame({"kind": [3.0, " FIR", "oak", None]}))
    assert encoded.tolist() == [[1, 0], [0, 1], [0.75, 0.25], [0.75, 0.25]]


def test_intervals_widen_with_a_feature_that_leaves_the_mean_alone():
    random = np.random.default_rng(0)
    features = random.uniform(size=(6000, 3))
    noisy, predicted = features[:, 1] > 0.5, 50 + 10 * features[:, 0]
    observed = predicted + random.normal(size=6000) * np.where(noisy, 5, 1)
    intervals = Intervals.fit(features[:1000], predicted[:1000], observed[:1000], np.arange(1000))
    lower, upper = intervals.bounds(features, predicted, 0.9)
    covered = (lower < observed) & (observed < upper)
    assert (covered[noisy].mean(), covered[~noisy].mean()) == pytest.approx((0.9, 0.9), abs=0.06)


def test_intervals_from_ten_plots_still_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        predicted, none = random.uniform(10, 50, 110), np.zeros((110, 0))
        observed = predicted + random.normal(0, 4, 110)
        lower, upper = Intervals.fit(none[:10], predicted[:10], observed[:10], np.arange(10)).bounds(
            none, predicted, 0.95
        )
        covered.append(((lower < observed) & (observed < upper))[10:].mean())
    assert 0.93 < np.mean(covered) < 0.98
