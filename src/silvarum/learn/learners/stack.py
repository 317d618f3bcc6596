"""The default regressor: several kinds of learner, weighed by their held-out errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from silvarum.learn.learners.members import MAIN_LAW, MANY_ROWS, STEEPEST, Learner, Regressor, Rows, learners
from silvarum.learn.learners.ridge import HeldOutFit

# Freely fitted weights validate worse than fixed ones, so they are pulled towards these proportions.
# The ridge and the kernel choose their settings by the very errors that weigh them, which flatters them.
# A law in a few named metrics has not had to pick them by chance, which a few noisy plots cannot show.
_PRIOR = {"ridge": 0.5, "kernel": 0.5, MAIN_LAW: 2.0}
_PRIOR_OF_FEW_FEATURES = {"ridge": 2.0, "line": 2.0, "extra trees": 0.2, "kernel": 0.2}
_FEW_FEATURES = 6  # of which a line can take all
_PULLS_OF_FEW_ROWS = (4, 100)  # the least and the most
_LEAST_PULL, _MOST_PULL = 20, 600
_REACH = 0.5  # how far a member may predict beyond the training targets, as a share of their range


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardises features, and holds them within a standard deviation of the training range."""

    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Scaling:
        low, high = features.min(axis=0), features.max(axis=0)
        # A rare level would otherwise stand many deviations from the rest.
        indicator = (low == 0) & (high == 1) & (np.isin(features, (0, 1)).mean(axis=0) > 0.5)
        spread = np.where(indicator | (low == high), 0.5, features.std(axis=0))
        return cls(features.mean(axis=0), spread, low - spread, high + spread)

    def apply(self, features: np.ndarray) -> np.ndarray:
        return (features.clip(self.low, self.high) - self.mean) / self.spread


@dataclass(frozen=True, eq=False)
class Stack:
    scaling: Scaling
    names: Sequence[str]
    members: Sequence[Regressor]
    weights: np.ndarray
    limits: Sequence[float] | None = None  # the least and the most that a member may predict

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.predict_each(features) @ self.weights

    def predict_each(self, features: np.ndarray) -> np.ndarray:
        """Rows x members."""
        scaled = self.scaling.apply(features)
        each = np.column_stack([member.predict(scaled) for member in self.members])
        return each if self.limits is None else each.clip(self.limits[0], self.limits[1])

    def without(self, names: Sequence[str]) -> Stack:
        """The stack with no weight on these members, unless that would leave it none."""
        weights = np.where(np.isin(self.names, names), 0, self.weights)
        return replace(self, weights=weights / weights.sum()) if weights.any() else self


def fit_stack(
    features: np.ndarray,
    target: np.ndarray,
    groups: np.ndarray,
    chosen: Mapping[str, Learner] | None = None,
    *,
    seed: int = 0,
    main: Sequence[int] = (),
    steepest: float = STEEPEST,
) -> HeldOutFit[Stack]:
    """Fit the `chosen` learners, by default those that suit so many rows, and weigh them.

    It needs features without gaps, a target that varies, and at least three groups. `main` has the places
    of a few features that are known to matter, which get a power law of their own.
    """
    scaling = Scaling.fit(features)
    scaled = scaling.apply(features)
    zeros = -scaling.mean / scaling.spread
    chosen = chosen or learners(len(target))
    chosen = {name: learner for name, learner in chosen.items() if main or name != MAIN_LAW}
    fits = [
        learner(Rows(scaled, target, groups, seed * 1000 + place, zeros, main, steepest))
        for place, learner in enumerate(chosen.values())
    ]
    reach = _REACH * np.ptp(target)
    limits = [float(target.min() - reach), float(target.max() + reach)]
    held_out = np.column_stack([fit.held_out for fit in fits]).clip(limits[0], limits[1])
    errors = held_out - target[:, None]
    weights = _weights(errors, list(chosen), features.shape[1])
    stack = Stack(scaling, list(chosen), [fit.model for fit in fits], weights, limits)
    worse_than_mean = np.mean(errors**2, axis=0) > target.var()
    stack = stack.without(np.array(stack.names)[worse_than_mean].tolist())
    return HeldOutFit(stack, held_out @ stack.weights)


def _weights(errors: np.ndarray, names: Sequence[str], width: int) -> np.ndarray:
    # Held-out errors rank learners more truly on few features, where tuning has little chance to flatter.
    if len(errors) < MANY_ROWS:
        pull = np.clip(width**2 / 4, *_PULLS_OF_FEW_ROWS)
        priors = _PRIOR_OF_FEW_FEATURES if width <= _FEW_FEATURES else _PRIOR
    else:
        pull, priors = min(_LEAST_PULL + width**2, _MOST_PULL), _PRIOR
    prior = np.array([priors.get(name, 1.0) for name in names])
    return blend_weights(errors, pull * prior.mean() / prior)


def blend_weights(errors: np.ndarray, pull: float | np.ndarray = _MOST_PULL) -> np.ndarray:
    """Non-negative weights that sum to 1, from rows x members of held-out errors.

    Among members that are equally good, each weight is inversely as its `pull`.
    """
    count = errors.shape[1]
    least = np.sqrt(np.mean(errors**2, axis=0)).clip(1e-6 * np.abs(errors).max() + 1e-300).min()
    system = np.vstack([errors / least, np.sqrt(pull) * np.eye(count), np.ones(count)])
    # The last row only sets the weights' scale: their proportions minimise the penalised error.
    weights = nnls(system, np.append(np.zeros(len(system) - 1), 1.0))[0]
    return weights / weights.sum()
