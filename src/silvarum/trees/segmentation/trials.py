"""Choosing among trials: segmentations that were scored on the same trees, each of which has a `fold`.

The first trial is the default's.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from silvarum.trees.scoring import ScoredTrees


def surest(trials: Sequence[ScoredTrees], folds: Sequence[int]) -> int:
    """The trial whose F1 is highest, less the jackknife's standard error of its gain over the default.

    What helps on some plots can ruin others, so the best F1 alone often picks a trial that fails elsewhere.
    """
    without = np.array([[_outside_fold(trial, fold).f1 for fold in folds] for trial in trials])
    error = np.sqrt((len(folds) - 1) * (without - without[0]).var(axis=1))
    return int(np.argmax([trial.f1 for trial in trials] - error))


def chosen_on_other_folds(trials: Sequence[ScoredTrees], folds: Sequence[int]) -> ScoredTrees:
    """Each fold's part of the trial that is surest on the others."""
    parts = []
    for held in folds:
        others = [fold for fold in folds if fold != held]
        best = surest([_outside_fold(trial, held) for trial in trials], others)
        parts.append(in_fold(trials[best], held))
    return ScoredTrees.join(parts)


def in_fold(trial: ScoredTrees, fold: int) -> ScoredTrees:
    return ScoredTrees(*(side[side["fold"] == fold] for side in (trial.reference, trial.detected)))


def _outside_fold(trial: ScoredTrees, fold: int) -> ScoredTrees:
    return ScoredTrees(*(side[side["fold"] != fold] for side in (trial.reference, trial.detected)))
