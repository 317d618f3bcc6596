from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import silvarum
from silvarum.stems.measurements.read import read_stems
from silvarum.stems.validation import Predictions


@pytest.fixture(scope="module")
def exact(simulated):
    stems = read_stems(simulated(30)).stems
    return Predictions(stems, stems.d, stems.volume, stems.trees.dbh)


def test_intervals_hold_the_true_difference_though_a_trees_sections_err_together(exact):
    random, tree = np.random.default_rng(0), exact.stems.tree
    truth = np.sqrt(1 + 0.5**2 + 0.8**2) - np.sqrt(1 + 0.5**2)
    held = []
    for _ in range(600):
        shared = exact.d + random.normal(0, 1, 30)[tree] + random.normal(0, 0.5, len(tree))
        worse = replace(exact, d=shared + random.normal(0, 0.8, 30)[tree])
        _, lower, upper = worse.rmse_above(replace(exact, d=shared), "diameter", 0.9)
        held.append(lower <= truth <= upper)
    assert np.mean(held) == pytest.approx(0.9, abs=0.035)


def test_a_small_difference_has_the_interval_of_a_paired_t_test(exact):
    errors = 1 + np.random.default_rng(0).normal(0, 0.002, (2, 30))
    first, second = (replace(exact, volume=exact.volume + each) for each in errors)
    wanted = stats.ttest_rel(*errors).confidence_interval(0.95)
    assert first.rmse_above(second, "volume", 0.95)[1:] == pytest.approx(wanted, rel=0.01)


def test_the_study_gives_every_pairs_difference(simulated):
    study = silvarum.taper_compare(simulated(20), forms=["max-burkhart", "monotone", "kozak"], folds=3)
    rmse = study.scores.query("set == 'validation'").set_index(["form", "target"]).rmse
    assert len(study.differences) == 12
    for row in study.differences.itertuples():
        assert row.rmse_difference == pytest.approx(
            rmse[row.form, row.target] - rmse[row.against, row.target]
        )
        assert row.lower < row.rmse_difference < row.upper
    assert len(study.summary["rmse_above_best"]) == 2


def test_one_validation_tree_gives_no_interval_and_no_verdict(simulated):
    study = silvarum.taper_compare(simulated(6), forms=["max-burkhart", "monotone"])
    assert study.differences.lower.isna().all()
    assert set(study.differences.verdict) == {"unclear"}
    assert "no interval" in str(study.summary["rmse_above_best"])
