"""The one set of scores."""

from dataclasses import dataclass

import numpy as np

_ROUNDING = 1e-6  # of a value's size: maps hold 32-bit floats

LEAST_R2 = 0.05  # a model that scores less is hardly better than the mean


@dataclass(frozen=True)
class Scores:
    """Errors of predictions, in the target's unit. Bias is predicted minus observed."""

    n: int
    bias: float
    mae: float
    rmse: float
    rmse_percent: float  # of the observed mean
    r2: float  # 1 - SSE/SST, about the 1:1 line
    squared_correlation: float  # never below r2: it forgives bias and a wrong slope


def score(observed: np.ndarray, predicted: np.ndarray) -> Scores:
    """Score the rows where both are known. What cannot be computed is NaN.

    >>> score(np.array([1.0, 3.0]), np.array([2.0, 4.0])).bias
    1.0
    """
    pairs = np.array([observed, predicted], dtype=float)
    observed, predicted = pairs[:, np.isfinite(pairs).all(axis=0)]
    if not len(observed):
        return Scores(0, *[np.nan] * 6)
    error = predicted - observed
    mse = float(np.mean(error**2))
    covariance = np.mean((observed - observed.mean()) * (predicted - predicted.mean()))
    spread, predicted_spread = (each.var() if varies(each) else 0.0 for each in (observed, predicted))
    return Scores(
        n=len(error),
        bias=float(error.mean()),
        mae=float(np.abs(error).mean()),
        rmse=mse**0.5,
        rmse_percent=100 * _ratio(mse**0.5, observed.mean()),
        r2=1 - _ratio(mse, spread),
        squared_correlation=_ratio(covariance**2, spread * predicted_spread),
    )


def varies(values: np.ndarray) -> bool:
    """Whether values differ by more than their rounding.

    >>> varies(np.array([0.1 + 0.2, 0.3])), varies(np.array([0.1, 0.3]))
    (False, True)
    """
    return len(values) > 1 and bool(np.ptp(values) > _ROUNDING * np.abs(values).max())


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else np.nan
