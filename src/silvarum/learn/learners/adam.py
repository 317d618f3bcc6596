"""Training a rectifier network by Adam, on up to millions of rows, afresh or from one that is trained."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from silvarum.learn.learners.dense import DenseNetwork, Layers

_FORGETTING = 0.1, 0.005  # of the running means of the gradient and of its square


@dataclass(frozen=True)
class NetworkLearner:
    """The first output is a log-odds, and any others are numbers. The step falls to zero as it learns."""

    hidden: tuple[int, ...] = (32, 16)
    epochs: float = 8
    step: float = 4e-3
    decay: float = 0.02  # pulls the weights to zero, or to those that it starts from
    jitter: float = 0.0  # noise on the features, in their standard deviations
    batch: int = 512
    seed: int = 0

    def fit(
        self, features: np.ndarray, target: np.ndarray, start: DenseNetwork | None = None
    ) -> DenseNetwork:
        """`target` is rows x outputs, with NaN where it is not known. The first is from 0 to 1."""
        if start is not None and len(target) < self.batch:
            return start
        random = np.random.default_rng(self.seed)
        mean = features.mean(axis=0, dtype=float).astype(np.float32)
        standard = features - mean
        spread = np.sqrt(np.einsum("ij,ij->j", standard, standard) / len(standard)) + np.float32(0.02)
        standard /= spread
        if start is None:
            sizes = pairwise([features.shape[1], *self.hidden, target.shape[1]])
            layers: Layers = [(random.normal(0, size[0] ** -0.5, size), np.zeros(size[1])) for size in sizes]
        else:
            layers = _taking(start.layers, spread, mean)
        weights = np.concatenate([array.ravel() for layer in layers for array in layer], dtype=np.float32)
        anchor = weights * (start is not None)
        gradient, momentum, variance = np.zeros((3, len(weights)), np.float32)
        layers, gradients = _laid_out(weights, layers), _laid_out(gradient, layers)
        noise = self.jitter * random.standard_normal((8 * self.batch, features.shape[1]), np.float32)
        steps = int(np.ceil(self.epochs * len(target) / self.batch))
        order = np.concatenate([random.permutation(len(target)) for _ in range(int(self.epochs) + 1)])
        for count, rows in enumerate(np.resize(order, (steps, self.batch)), 1):
            inputs = standard.take(rows, axis=0)
            inputs += noise[random.integers(7 * self.batch) :][: self.batch]
            _backpropagate(layers, inputs, target.take(rows, axis=0), gradients)
            momentum += _FORGETTING[0] * (gradient - momentum)
            variance += max(_FORGETTING[1], 1 / count) * (gradient**2 - variance)
            step = self.step * min(1, 2 - 2 * count / steps)
            weights -= step * (momentum / (np.sqrt(variance) + 1e-6) + self.decay * (weights - anchor))
            if count % 200 == 0:  # the momentum of a dead unit decays to subnormal numbers, which are slow
                momentum[np.abs(momentum) < 1e-15] = 0
        return DenseNetwork(_taking(layers, 1 / spread, -mean / spread))


def _taking(layers: Layers, scale: np.ndarray, shift: np.ndarray) -> Layers:
    """Layers that give for `inputs` what these give for `scale * inputs + shift`."""
    (weights, biases), *later = layers
    return [(weights * scale[:, None], biases + shift @ weights), *later]


def _laid_out(flat: np.ndarray, like: Layers) -> Layers:
    arrays = [array for layer in like for array in layer]
    parts = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
    views = [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
    return list(zip(views[::2], views[1::2], strict=True))


def _backpropagate(layers: Layers, inputs: np.ndarray, target: np.ndarray, gradients: Layers) -> None:
    """Fill `gradients`: of the log loss of the first output, and of Huber's loss of the others."""
    seen = [inputs]
    for weights, biases in layers[:-1]:
        seen.append(np.maximum(seen[-1] @ weights + biases, 0))
    outputs = seen[-1] @ layers[-1][0] + layers[-1][1]
    outputs[:, 0] = 0.5 + 0.5 * np.tanh(outputs[:, 0] / 2)
    error = np.where(np.isnan(target), 0, outputs - target).clip(-1, 1).astype(np.float32)
    ones = np.ones(len(error), np.float32)
    for layer in reversed(range(len(layers))):
        np.matmul(seen[layer].T, error, out=gradients[layer][0])
        np.matmul(ones, error, out=gradients[layer][1])
        if layer:
            error = error @ layers[layer][0].T * (seen[layer] > 0)
