"""How single stems stray from the curve, learnt from validation errors: for calibration and intervals.

Let s be the curve's diameter over its diameter at breast height. A real stem has s + basis(s) · shifts,
plus noise, with shifts of its own. Above breast height that is a Bernstein polynomial in s, which rises
with s as long as its coefficients do. So a calibrated stem can be kept from ever thickening upwards.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import comb

import numpy as np

from silvarum.learn.intervals import check_level
from silvarum.stems.effects import Evidence, Spread

DEGREE = 5
_ORDERS = np.arange(1, DEGREE)
_BINOMIALS = np.array([comb(DEGREE, order) for order in _ORDERS])


def basis(relative: np.ndarray) -> np.ndarray:
    """On a new last axis: the inner Bernstein polynomials, then the swell of the butt."""
    above = np.minimum(relative, 1)[..., None]
    bumps = _BINOMIALS * above**_ORDERS * (1 - above) ** (DEGREE - _ORDERS)
    return np.concatenate([bumps, relative[..., None] - above], axis=-1)


def realistic(shifts: np.ndarray) -> np.ndarray:
    """Each tree's (row's) shifts, limited so that its stem still thins upwards."""
    straight = _ORDERS / DEGREE
    rising = np.sort(np.clip(straight + shifts[:, :-1], 0, 1), axis=1)
    return np.column_stack([rising - straight, np.maximum(shifts[:, -1], -1)])


@dataclass(frozen=True, eq=False)
class Deviations:
    spread: Spread
    volume_sd: float  # of ln(measured / predicted)
    trees: int

    @classmethod
    def of(
        cls, relative: np.ndarray, errors: np.ndarray, tree: np.ndarray, volume_ratios: np.ndarray
    ) -> Deviations:
        """From sections' s and their errors in s, and each tree's measured over its predicted volume."""
        variance = max(float(errors @ errors) / max(len(errors), 1), 1e-8)
        likeness = np.eye(DEGREE)
        likeness[:-1, :-1] = 0.6 ** np.abs(_ORDERS[:, None] - _ORDERS)
        likeness[-1, -1] = 0.1 / variance
        evidence = Evidence.of(basis(relative), errors, tree, len(volume_ratios))
        logs = np.log(volume_ratios[np.isfinite(volume_ratios) & (volume_ratios > 0)])
        spread = Spread(variance * likeness, variance / 2).refined(evidence)
        return cls(spread, float(np.sqrt(np.mean(logs**2))), len(logs))

    def multiple(self, level: float) -> float:
        """The standard deviations on either side of an interval, by Student's t."""
        from scipy.special import stdtrit

        check_level(level)
        return float(stdtrit(max(self.trees - 1, 1), (1 + level) / 2))

    def diameter_sd(self, relative: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """In s. `covariance` is that of the shifts: one matrix, or one for each row of `relative`."""
        design = basis(relative)
        return np.sqrt((design @ covariance * design).sum(axis=-1) + self.spread.noise)

    def calibrated_volume_sd(self, covariance: np.ndarray) -> np.ndarray:
        """What is left of `volume_sd`, given how much the shifts move a typical stem's volume."""
        typical = np.linspace(0, 1, 50) ** 0.7
        leverage = typical @ basis(typical)
        return self.volume_sd * np.sqrt(
            leverage @ covariance @ leverage / (leverage @ self.spread.covariance @ leverage)
        )
