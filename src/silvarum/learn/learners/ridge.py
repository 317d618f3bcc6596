"""Ridge regression, with its penalty chosen by exact leave-one-group-out prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

Model = TypeVar("Model", covariant=True)

PENALTIES = np.logspace(-6, 1, 22)  # as shares of the features' total sum of squares
_NUMBERS_AT_ONCE = 250_000


class HeldOutFit(NamedTuple, Generic[Model]):
    """A model, and the prediction of each training row made without that row's group."""

    model: Model
    held_out: np.ndarray

    def squared_error(self, target: np.ndarray) -> float:
        return float(np.mean((self.held_out - target) ** 2))


@dataclass(frozen=True, eq=False)
class Linear:
    slopes: np.ndarray
    intercept: float

    def predict(self, features: np.ndarray) -> np.ndarray:
        return features @ self.slopes + self.intercept

    def written(self, names: Sequence[str]) -> str:
        terms = zip(self.slopes, names, strict=True)
        parts = [f"{'-' if slope < 0 else '+'} {abs(slope):.8g} * {name}" for slope, name in terms if slope]
        return " ".join([f"{self.intercept:.8g}", *parts])


def fit_ridge(
    features: np.ndarray,
    target: np.ndarray,
    groups: np.ndarray,
    penalties: np.ndarray = PENALTIES,
    steepest: float = np.inf,
) -> HeldOutFit[Linear]:
    """Fit with the best of `penalties`, among those that leave no slope over `steepest`, if any do.

    The features should share a scale; the intercept is free.
    """
    return RidgeDesign(features, groups, penalties).fit(target, steepest)


class RidgeDesign:
    """Features and groups, decomposed once for any number of targets."""

    def __init__(self, features: np.ndarray, groups: np.ndarray, penalties: np.ndarray = PENALTIES) -> None:
        self.centre = features.mean(axis=0)
        centred = features - self.centre
        strengths, directions = np.linalg.eigh(centred.T @ centred)
        real = strengths > 1e-13 * strengths.max(initial=0)
        strengths, self.directions = strengths[real], directions[:, real]
        self.components = centred @ self.directions
        self.damping = 1 / (strengths[:, None] + penalties * strengths.sum())
        self.groups = pd.factorize(groups)[0]

    def fit(self, target: np.ndarray, steepest: float = np.inf) -> HeldOutFit[Linear]:
        """As `fit_ridge`."""
        level = target.mean()
        coefficients = self.damping * (self.components.T @ (target - level))[:, None]
        errors = self._left_out((target - level)[:, None] - self.components @ coefficients)
        slopes = self.directions @ coefficients
        is_too_steep = np.abs(slopes).max(axis=0, initial=0) > steepest
        best = np.lexsort([np.mean(errors**2, axis=0), is_too_steep])[0]
        line = Linear(slopes[:, best].copy(), float(level - self.centre @ slopes[:, best]))
        return HeldOutFit(line, target - errors[:, best])

    def _left_out(self, residuals: np.ndarray) -> np.ndarray:
        """Rows x penalties of the residuals had each group been left out: (I - H)⁻¹ r over its block of H."""
        rows, penalties = residuals.shape
        components = np.column_stack([self.components, np.ones(rows)])
        damping = np.vstack([self.damping, np.full(penalties, 1 / rows)]) * (1 - 1e-12)
        errors = residuals / (1 - components**2 @ damping)
        sizes, order = np.bincount(self.groups)[self.groups], np.argsort(self.groups, kind="stable")
        for size in np.unique(sizes[sizes > 1]):
            members = order[sizes[order] == size].reshape(-1, size)
            blocks = components[members]
            step = max(1, _NUMBERS_AT_ONCE // blocks.size)
            for first in range(0, penalties, step):
                part = slice(first, first + step)
                root = blocks[:, None] * np.sqrt(damping.T[part, None])
                solved = _solve_block(root, residuals[members, part].mT[..., None])
                errors[members, part] = solved[..., 0].mT
        return errors


def _solve_block(root: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Solve (I - root rootᵀ) x = residual for each block, on the shorter side of `root`."""
    size, width = root.shape[-2:]
    if size <= width:
        return np.linalg.solve(np.eye(size) - root @ root.mT, residual)
    return residual + root @ np.linalg.solve(np.eye(width) - root.mT @ root, root.mT @ residual)
