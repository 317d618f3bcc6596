"""A product of powers of features, as in allometry, that takes zeros and cannot explode."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from silvarum.learn.learners.ridge import HeldOutFit, Linear
from silvarum.learn.learners.short_lines import fit_short_lines

_SHIFT = 0.1  # of an amount's mean, added to it so that zero has a logarithm


@dataclass(frozen=True, eq=False)
class Logarithms:
    """Standardised logarithms of the `columns` that are amounts. Signed ones and levels stay as they are.

    Each is held within a standard deviation of the training rows'.
    """

    columns: np.ndarray
    is_amount: np.ndarray
    origin: np.ndarray  # each amount is counted from here, a little under its zero
    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, zeros: np.ndarray, columns: np.ndarray) -> Logarithms:
        """`zeros` has what each of the standardised `features` is where it was 0."""
        values, zeros = features[:, columns], zeros[columns]
        least, origin = values.min(axis=0), (1 + _SHIFT) * zeros
        has_two_values = np.all((values == least) | (values == values.max(axis=0)), axis=0)
        # Heights on the ground may be a little under zero.
        is_amount = (least > (zeros + origin) / 2) & ~has_two_values
        logs = _logs(values, is_amount, origin)
        mean, spread = logs.mean(axis=0), np.where(is_amount, logs.std(axis=0), 1)
        low, high = logs.min(axis=0) - spread, logs.max(axis=0) + spread
        return cls(columns, is_amount, origin, mean, spread, low, high)

    def apply(self, features: np.ndarray) -> np.ndarray:
        logs = _logs(features[:, self.columns], self.is_amount, self.origin)
        return (logs.clip(self.low, self.high) - self.mean) / self.spread


def _logs(values: np.ndarray, is_amount: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return np.where(is_amount, np.log(np.maximum(values - origin, 1e-300)), values)


@dataclass(frozen=True, eq=False)
class ShiftedPowerLaw:
    """A line in logarithms, of the target plus `shift`. `ratio` removes the bias of transforming back."""

    logarithms: Logarithms
    line: Linear
    shift: float
    most: float  # the largest logarithm that it predicts
    ratio: float = 1.0

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.from_logarithm(self.line.predict(self.logarithms.apply(features)))

    def from_logarithm(self, logarithm: np.ndarray) -> np.ndarray:
        return self.ratio * np.maximum(np.exp(np.minimum(logarithm, self.most)) - self.shift, 0)


def fit_power_law(
    features: np.ndarray, target: np.ndarray, groups: np.ndarray, logarithms: Logarithms, seed: int = 0
) -> HeldOutFit[ShiftedPowerLaw]:
    """The geometric mean of many laws in a few features each. The target must not be negative."""
    logs, shift = logarithms.apply(features), float(_SHIFT * target.mean())
    line, held_out = fit_short_lines(logs, np.log(target + shift), groups, seed)
    law = ShiftedPowerLaw(logarithms, line, shift, float(np.log(2 * target.max() + shift)))
    law = replace(law, ratio=float(target.sum() / law.from_logarithm(line.predict(logs)).sum()))
    return HeldOutFit(law, law.from_logarithm(held_out))
