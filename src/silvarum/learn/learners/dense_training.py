"""Training a rectifier network by L-BFGS, for a table of plots."""

from __future__ import annotations

import numpy as np

from silvarum.learn.learners.dense import DenseNetwork


def one_hidden_layer(
    inward: np.ndarray, biases: np.ndarray, outward: np.ndarray, intercept: float
) -> DenseNetwork:
    """A network with one output. `inward` is features x units."""
    return DenseNetwork([(inward, biases), (outward[:, None], np.array([intercept]))])


def fit_perceptron(
    features: np.ndarray,
    target: np.ndarray,
    *,
    units: int = 32,
    decay: float = 3.0,
    steps: int = 60,
    seed: int = 0,
) -> DenseNetwork:
    """One hidden layer. Minimises the standardised target's squared error plus `decay` x squared weights."""
    from scipy.optimize import minimize

    level = target.mean()
    spread = target.std() or 1.0
    goal = (target - level) / spread
    width = features.shape[1]

    def parts(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        rows = flat[:-1].reshape(width + 2, units)
        return rows[:width], rows[width], rows[width + 1], flat[-1]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        inward, biases, outward, intercept = parts(flat)
        hidden = np.maximum(features @ inward + biases, 0)
        error = hidden @ outward + intercept - goal
        loss = error @ error + decay * (np.sum(inward**2) + outward @ outward)
        by_hidden = (hidden > 0) * error[:, None] * outward
        by_inward = features.T @ by_hidden + decay * inward
        by_outward = error @ hidden + decay * outward
        gradient = np.concatenate([by_inward.ravel(), by_hidden.sum(axis=0), by_outward, [error.sum()]])
        return loss / (2 * len(goal)), gradient / len(goal)

    start = np.random.default_rng(seed).normal(0, np.sqrt(2 / (width + units)), (width + 2) * units + 1)
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": steps})
    inward, biases, outward, intercept = parts(found.x)
    return one_hidden_layer(inward, biases, outward * spread, intercept * spread + level)
