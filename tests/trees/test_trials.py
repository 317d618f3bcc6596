"""Training leaves the default only for a gain that the folds agree on."""

import numpy as np
import pandas as pd
import pytest

from silvarum.trees.scoring import ScoredTrees
from silvarum.trees.segmentation.trials import chosen_on_other_folds, surest

FOLDS = [0, 1, 2, 3]


def trial(*matched):
    """Each fold has 100 trees on both sides, so its F1 is its matches in per cent."""
    side = pd.DataFrame(
        {
            "fold": np.repeat(range(len(matched)), 100),
            "matched": np.concatenate([np.arange(100) < count for count in matched]),
        }
    )
    return ScoredTrees(side, side)


DEFAULT, STEADY, ERRATIC = trial(70, 50, 80, 60), trial(72, 52, 82, 62), trial(90, 10, 100, 80)


def test_a_steady_gain_beats_a_larger_one_that_ruins_a_plot():
    assert ERRATIC.f1 > STEADY.f1 > DEFAULT.f1
    assert surest([DEFAULT, ERRATIC], FOLDS) == 0
    assert surest([DEFAULT, ERRATIC, STEADY], FOLDS) == 2


def test_no_fold_chooses_the_trial_that_it_is_scored_by():
    """Without the second fold the erratic trial looks sure, and so that fold gets it."""
    scored = chosen_on_other_folds([DEFAULT, ERRATIC, STEADY], FOLDS)
    assert scored.f1 == pytest.approx((72 + 10 + 82 + 62) / 400)


def test_two_folds_are_enough():
    assert chosen_on_other_folds([trial(50, 60), trial(55, 70)], [0, 1]).f1 == pytest.approx(0.625)
