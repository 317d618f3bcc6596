"""Training of plain networks: gradient descent, an adaptive rate, or Levenberg-Marquardt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from silvarum.learn.learners.dense import DenseNetwork
from silvarum.stems.networks import descent
from silvarum.stems.networks.options import ROUND_STEPS, Architecture, NetworkOptions
from silvarum.stems.networks.plain import ScaledNetwork
from silvarum.stems.networks.rules import NOTHING, RealismRules

BATCH_ROWS = 32
BATCH_RULES = 8
MARQUARDT_ITERATIONS = 3  # in one round
_MOST_DAMPING = 1e10
_ACTIVATIONS = {"tanh": descent.TANH, "rectifier": descent.RECTIFIER, "maxout": descent.MAXOUT}


@dataclass(frozen=True, eq=False)
class Learner:
    """A network in training, with its weights laid out as in `descent`."""

    design: Architecture
    weights: np.ndarray
    average: np.ndarray  # of the weights, over the last steps
    memory: np.ndarray | None = None  # the optimiser's, once it has any
    damping: float = 1.0  # of Levenberg-Marquardt


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains networks on standardised rows. All networks see the same batches."""

    inputs: np.ndarray
    target: np.ndarray
    centre: np.ndarray  # of the inputs, then of the target
    spread: np.ndarray
    options: NetworkOptions
    seed: int

    @classmethod
    def of(cls, inputs: np.ndarray, target: np.ndarray, options: NetworkOptions, seed: int) -> Trainer:
        rows = np.column_stack([inputs, target])
        centre, spread = rows.mean(axis=0), rows.std(axis=0)
        spread[spread < 1e-9] = 1
        standard = ((rows - centre) / spread).astype(np.float32)
        return cls(standard[:, :-1].copy(), standard[:, -1].copy(), centre, spread, options, seed)

    def start(self, design: Architecture) -> Learner:
        """Glorot's uniform weights."""
        random = np.random.default_rng([self.seed, design.layers, design.neurons])
        parts = []
        for before, after, sums in self._layer_sizes(design):
            parts += [random.uniform(-1, 1, before * sums) * np.sqrt(6 / (before + after)), np.zeros(sums)]
        weights = np.concatenate(parts, dtype=np.float32)
        return Learner(design, weights, weights)

    def network(self, learner: Learner) -> ScaledNetwork:
        return ScaledNetwork(self._dense(learner.design, learner.average), self.centre, self.spread)

    def train(self, learner: Learner, done: int, steps: int) -> Learner:
        """Carry on for some `steps`, after those `done`."""
        if self.options.optimiser == "levenberg-marquardt":
            for _ in range(-(-steps * MARQUARDT_ITERATIONS // ROUND_STEPS)):
                learner = self._marquardt_step(learner)
            return learner
        batches = np.random.default_rng([self.seed, done]).integers(
            len(self.target), size=(steps, BATCH_ROWS)
        )
        signs = np.zeros_like(self.target)
        return self._descend(learner, self.inputs, self.target, signs, batches, 0.0, learner.design.rate)

    def enforce(
        self, learner: Learner, rules: RealismRules, penalty: float, done: int, steps: int
    ) -> Learner:
        """Carry on at an adaptive rate, with some of the `rules` in every batch."""
        probes = np.column_stack([rules.larger, rules.smaller])
        signs = np.where(probes == NOTHING, 0, [1, -1])
        aims = (rules.aim - signs.sum(axis=1) * self.centre[-1]) / self.spread[-1]
        order = np.argsort(signs == 0, axis=1, kind="stable")  # the kernel knows a pair by its first sign
        probes, signs = (np.take_along_axis(each, order, axis=1).ravel() for each in (probes, signs))
        inputs = (rules.probes[probes] - self.centre[:-1]) / self.spread[:-1]

        random = np.random.default_rng([self.seed, done])
        rows = random.integers(len(self.target), size=(steps, BATCH_ROWS))
        pairs = len(self.target) + 2 * random.integers(len(aims), size=(steps, BATCH_RULES, 1)) + [0, 1]
        return self._descend(
            learner,
            inputs=np.concatenate([self.inputs, inputs], dtype=np.float32),
            target=np.concatenate([self.target, aims.repeat(2)], dtype=np.float32),
            signs=np.concatenate([np.zeros_like(self.target), signs], dtype=np.float32),
            batches=np.hstack([rows, pairs.reshape(steps, -1)]),
            penalty=penalty,
            rate=np.nan,
        )

    def _descend(
        self,
        learner: Learner,
        inputs: np.ndarray,
        target: np.ndarray,
        signs: np.ndarray,
        batches: np.ndarray,
        penalty: float,
        rate: float,
    ) -> Learner:
        weights, momentum = learner.weights.copy(), float(self.options.momentum)
        if learner.memory is None:
            has_memory = np.isnan(rate) or momentum > 0
            memory = np.zeros((2, len(weights) if has_memory else 0), np.float32)
        else:
            memory = learner.memory.copy()
        widths, activation = self._widths(learner.design), _ACTIVATIONS[self.options.activation]
        average = descent.descend(
            weights, memory, widths, activation, inputs, target, batches, signs, penalty, rate, momentum
        )
        return Learner(learner.design, weights, average, memory)

    def _marquardt_step(self, learner: Learner) -> Learner:
        """A Gauss-Newton step, damped until it lowers the error."""
        design, weights, damping = learner.design, learner.weights, learner.damping
        if damping >= _MOST_DAMPING:
            return learner
        activation = _ACTIVATIONS[self.options.activation]
        slopes = descent.jacobian(weights, self._widths(design), activation, self.inputs).astype(float)
        errors = self._errors(design, weights)
        normal, gradient = slopes.T @ slopes, slopes.T @ errors
        while damping < _MOST_DAMPING:
            step = np.linalg.solve(normal + damping * np.eye(len(normal)), gradient)
            moved = weights - step.astype(np.float32)
            if np.sum(self._errors(design, moved) ** 2) < np.sum(errors**2):
                return Learner(design, moved, moved, damping=max(damping / 10, 1e-6))
            damping *= 10
        return replace(learner, damping=damping)

    def _errors(self, design: Architecture, weights: np.ndarray) -> np.ndarray:
        return self._dense(design, weights).predict(self.inputs) - self.target

    def _dense(self, design: Architecture, weights: np.ndarray) -> DenseNetwork:
        layers, start = [], 0
        for before, _, sums in self._layer_sizes(design):
            block = weights[start : start + (before + 1) * sums].reshape(before + 1, sums)
            layers.append([block[:-1], block[-1]])
            start += block.size
        return DenseNetwork(layers, self.options.activation)

    def _widths(self, design: Architecture) -> np.ndarray:
        return np.array([self.inputs.shape[1], *[design.neurons] * design.layers, 1], np.int64)

    def _layer_sizes(self, design: Architecture) -> list[tuple[int, int, int]]:
        """Each layer's numbers of inputs, units and sums."""
        pieces = [2 if self.options.activation == "maxout" else 1] * design.layers + [1]
        widths = pairwise(self._widths(design).tolist())
        return [(before, after, after * each) for (before, after), each in zip(widths, pieces, strict=True)]
