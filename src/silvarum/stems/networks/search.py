"""The taper study's search over plain networks, and the training that makes its finalists realistic."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from silvarum.errors import InputError
from silvarum.learn.elimination import Trial, grid_search, ranked
from silvarum.learn.folds import Mapper, holdout
from silvarum.stems.data import Stems
from silvarum.stems.networks.options import ROUND_STEPS, Architecture, NetworkOptions
from silvarum.stems.networks.plain import ScaledNetwork, diameter_inputs, volume_inputs
from silvarum.stems.networks.rules import RealismRules, diameter_rules, volume_rules
from silvarum.stems.realism import SizeGrid

if TYPE_CHECKING:
    from silvarum.stems.networks.training import Learner, Trainer

TUNING_SHARE = 0.2
PATIENCE = 5  # rounds without gain before early stopping ends training
CORRECTING_ROUNDS = 40
FIRST_PENALTY, LAST_PENALTY = 0.03, 30.0  # of a broken rule, beside errors in standard deviations
_DRAWN_RULES = 500


@dataclass(frozen=True, eq=False)
class NetworkTask:
    """Rows to learn, of which those flagged `tuning` only rank the candidates."""

    name: str
    inputs: np.ndarray
    target: np.ndarray
    tuning: np.ndarray
    tested: RealismRules  # among the trees' sizes
    enforced: (
        RealismRules  # over their whole ranges of DBH and height: passing only the test would leave gaps
    )


def diameter_task(stems: Stems, seed: int) -> NetworkTask:
    inputs = diameter_inputs(stems.section_trees, stems.h[:, None])[:, 0]
    tuning = holdout(stems.ids[stems.tree], TUNING_SHARE, seed=seed)
    tested = diameter_rules(SizeGrid.among(stems.trees), stems)
    enforced = diameter_rules(SizeGrid.around(stems.trees), stems)
    return NetworkTask("diameter", inputs, stems.d, tuning, tested, enforced)


def volume_task(stems: Stems, seed: int) -> NetworkTask:
    known = stems.take(np.isfinite(stems.volume))
    tuning = holdout(known.ids, TUNING_SHARE, seed=seed)
    tested = volume_rules(SizeGrid.among(stems.trees))
    enforced = volume_rules(SizeGrid.around(stems.trees, 43))  # every third size is one of the test's
    return NetworkTask("volume", volume_inputs(known.trees), known.volume, tuning, tested, enforced)


@dataclass(frozen=True, eq=False)
class Progress:
    learner: Learner
    best: Learner  # the latest, or with early stopping the best so far
    error: float = np.inf
    idle_rounds: int = 0
    correcting_steps: int = 0


@dataclass(frozen=True, eq=False)
class NetworkSearch:
    """Every candidate's trial, the winner first. Only the fully trained finalists keep a state."""

    runner: TrialRunner
    trials: list[Trial[Architecture]]

    @classmethod
    def run(
        cls, task: NetworkTask, options: NetworkOptions, seed: int, mapper: Mapper = map
    ) -> NetworkSearch:
        """As in the paper: the most accurate finalist of those that pass the realism test, if any does."""
        from silvarum.stems.networks.training import Trainer  # loads numba

        trainer = Trainer.of(task.inputs[~task.tuning], task.target[~task.tuning], options, seed)
        runner = TrialRunner(task, trainer)
        trials = grid_search(
            options.designs(),
            runner.train,
            options.budgets(),
            family=lambda design: (design.layers, design.neurons),
            mapper=mapper,
        )
        if not np.isfinite(trials[0].error):
            raise InputError(f"Training overflowed in every {task.name} network. Use lower --rates.")
        return cls(runner, trials)

    def corrected(self, mapper: Mapper = map) -> NetworkSearch:
        """With each finalist trained on until it keeps the rules of realism."""
        finalists = [trial for trial in self.trials if trial.state]
        others = self.trials[len(finalists) :]
        return replace(self, trials=ranked([*mapper(self.runner.correct, finalists), *others]))

    @property
    def winner(self) -> ScaledNetwork:
        return self.runner.trainer.network(self.trials[0].state.best)

    def table(self) -> pd.DataFrame:
        """A row for every candidate. `realistic` is blank where it was eliminated before the end."""
        rows = pd.DataFrame(
            {
                "target": self.runner.task.name,
                **asdict(trial.candidate),
                "steps": trial.budget,
                "correcting_steps": trial.state.correcting_steps if trial.state else 0,
                "tuning_rmse": trial.error,
                "realistic": self.runner.is_realistic(trial.state.best) if trial.state else None,
            }
            for trial in self.trials
        )
        return rows.astype({"realistic": "boolean"})


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Carries trials on, and judges them on the tuning rows."""

    task: NetworkTask
    trainer: Trainer

    def train(self, trial: Trial[Architecture], budget: int) -> Trial[Architecture]:
        options, progress = self.trainer.options, trial.state
        if progress is None:
            untrained = self.trainer.start(trial.candidate)
            progress = Progress(untrained, untrained)
        stretch = ROUND_STEPS if options.early_stopping else budget
        for done in range(trial.budget, budget, stretch):
            if progress.idle_rounds < PATIENCE:
                learner = self.trainer.train(progress.learner, done, min(stretch, budget - done))
                progress = self._judged(progress, learner)
        # The adaptive rate is the study's baseline, and a network that has hardly begun shows no shape yet.
        is_tested = options.optimiser != "adaptive" and budget >= options.steps / 16
        admissible = np.isfinite(progress.error) and (not is_tested or self.is_realistic(progress.best))
        return Trial(trial.candidate, budget, progress.error, bool(admissible), progress)

    def correct(self, trial: Trial[Architecture]) -> Trial[Architecture]:
        """Train on with a growing penalty on every rule that was ever broken, until none is.

        If some are left, the network is taken as it was when it last passed the test, or else unchanged.
        """
        if not np.isfinite(trial.error):
            return trial
        rules, best = self.task.enforced, trial.state.best
        learner = replace(best, weights=best.average, memory=None)
        broken = ever_broken = self._broken(rules, learner)
        random = np.random.default_rng(self.trainer.seed)
        for number, penalty in enumerate(np.geomspace(FIRST_PENALTY, LAST_PENALTY, CORRECTING_ROUNDS)):
            if not broken.any():
                break
            done = trial.budget + number * ROUND_STEPS
            # Half are those broken now, or the last few would hardly ever be drawn.
            drawn = [random.choice(np.flatnonzero(each), _DRAWN_RULES) for each in (broken, ever_broken)]
            learner = self.trainer.enforce(learner, rules.take(np.hstack(drawn)), penalty, done, ROUND_STEPS)
            broken = self._broken(rules, learner)
            ever_broken = ever_broken | broken
            if self.is_realistic(learner):
                steps = (number + 1) * ROUND_STEPS
                progress = Progress(learner, learner, self._error(learner), correcting_steps=steps)
                trial = replace(trial, error=progress.error, state=progress)
        return replace(trial, admissible=self.is_realistic(trial.state.best))

    def is_realistic(self, learner: Learner) -> bool:
        return not self._broken(self.task.tested, learner).any()

    def _broken(self, rules: RealismRules, learner: Learner) -> np.ndarray:
        with np.errstate(all="ignore"):
            return rules.broken_by(self.trainer.network(learner))

    def _error(self, learner: Learner) -> float:
        task = self.task
        with np.errstate(all="ignore"):  # too high a rate overflows
            errors = (
                self.trainer.network(learner).predict(task.inputs[task.tuning]) - task.target[task.tuning]
            )
            rmse = np.sqrt(np.mean(errors**2))
        return float(rmse) if np.isfinite(rmse) else np.inf

    def _judged(self, before: Progress, learner: Learner) -> Progress:
        error = self._error(learner)
        if not np.isfinite(error):
            return replace(before, error=np.inf, idle_rounds=PATIENCE)
        if self.trainer.options.early_stopping and error >= before.error:
            return replace(before, learner=learner, idle_rounds=before.idle_rounds + 1)
        return Progress(learner, learner, error)
