"""Grid search that stops training hopeless candidates early (successive halving)."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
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
    keep: float = 1 / 4,
    fewest: int = 8,
    family: Callable[[Candidate], Hashable] | None = None,
    mapper: Mapper = map,
) -> list[Trial[Candidate]]:
    """Train every candidate to the first budget, the best share `keep` of them to the next, and so on.

    `train(trial, budget)` carries a trial on to a budget. One budget gives the full grid. At the first,
    candidates compete only within their `family`, since some kinds are slow starters. Every trial is
    returned, `ranked`; those that were eliminated have lost their state.
    """
    running = [Trial(candidate) for candidate in candidates]
    eliminated: list[Trial[Candidate]] = []
    for budget in budgets:
        running = list(mapper(partial(_carry_on, train, budget), running))
        if budget == budgets[-1] or len(running) <= fewest:
            continue
        heats: dict[Hashable, list[Trial[Candidate]]] = {}
        for trial in running:
            heats.setdefault(family(trial.candidate) if family and budget == budgets[0] else "", []).append(
                trial
            )
        survivors: set[Trial[Candidate]] = set()
        for heat in heats.values():
            survivors |= _survivors(heat, math.ceil(max(fewest / len(heats), keep * len(heat))))
        eliminated += [replace(trial, state=None) for trial in running if trial not in survivors]
        running = [trial for trial in running if trial in survivors]
    return ranked(running + eliminated)


def ranked(trials: Iterable[Trial[Candidate]]) -> list[Trial[Candidate]]:
    """Those that went furthest first, and among them the admissible ones by error."""
    return sorted(trials, key=lambda trial: (-trial.budget, *_merit(trial)))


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
