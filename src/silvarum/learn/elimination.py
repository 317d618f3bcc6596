"""Grid search that stops training hopeless candidates early (successive halving)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from silvarum.learn.folds import Mapper

Candidate = TypeVar("Candidate")


@dataclass(frozen=True, eq=False)
class Trial(Generic[Candidate]):
    """A candidate as far as it has been trained. Only an `admissible` one can win."""

    candidate: Candidate
    budget: int = 0
    error: float = math.inf
    admissible: bool = True
    state: Any = None  # whatever training needs in order to go on


def grid_search(
    candidates: Sequence[Candidate],
    train: Callable[[Trial[Candidate], int], Trial[Candidate]],
    budgets: Sequence[int],
    *,
    keep: float = 1 / 3,
    fewest: int = 8,
    mapper: Mapper = map,
) -> list[Trial[Candidate]]:
    """Train every candidate to the first budget, the best share `keep` of them to the next, and so on.

    `train(trial, budget)` carries a trial on to a budget. One budget gives the full grid. Every trial is
    returned: those that went furthest first, and among them the admissible ones by error.
    """
    running = [Trial(candidate) for candidate in candidates]
    eliminated: list[Trial[Candidate]] = []
    for budget in budgets:
        running = list(mapper(partial(_carry_on, train, budget), running))
        if budget != budgets[-1]:
            survivors = _survivors(running, max(fewest, math.ceil(keep * len(running))))
            eliminated += [trial for trial in running if trial not in survivors]
            running = [trial for trial in running if trial in survivors]
    return sorted(running + eliminated, key=lambda trial: (-trial.budget, *_merit(trial)))


def _carry_on(train: Callable[[Trial, int], Trial], budget: int, trial: Trial) -> Trial:
    return train(trial, budget)


def _error(trial: Trial) -> float:
    return math.inf if math.isnan(trial.error) else trial.error


def _merit(trial: Trial) -> tuple[bool, float]:
    return not trial.admissible, _error(trial)


def _survivors(trials: list[Trial], count: int) -> set[Trial]:
    """Half of the places go to admissible trials. The rest go by error alone, as they may yet become so."""
    survivors = set(sorted(trials, key=_merit)[: count // 2])
    others = sorted((trial for trial in trials if trial not in survivors), key=_error)
    return survivors | set(others[: count - len(survivors)])
