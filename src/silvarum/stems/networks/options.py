"""The grid of plain networks to search, and how to train them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

from silvarum.errors import InputError, require_choice
from silvarum.learn.learners.dense import Activation

Optimiser = Literal["descent", "adaptive", "levenberg-marquardt"]

ROUND_STEPS = 125  # the batches between checks, when stopping early or enforcing the rules
MOST_MARQUARDT_WEIGHTS = 1200  # its cost grows with the cube of the number of weights
LAYERS = tuple(range(1, 11))
NEURONS = (10, 30, 50, 70, 100)
RATES = (1e-6, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, *(step / 100 for step in range(1, 11)))


@dataclass(frozen=True)
class Architecture:
    layers: int
    neurons: int
    rate: float  # NaN where the optimiser sets its own


@dataclass(frozen=True)
class NetworkOptions:
    layers: Sequence[float] = LAYERS
    neurons: Sequence[float] = NEURONS
    rates: Sequence[float] = RATES
    activation: Activation = "tanh"
    optimiser: Optimiser = "descent"
    momentum: float = 0.0
    early_stopping: bool = False
    steps: int = 8000
    full_grid: bool = False

    def __post_init__(self) -> None:
        require_choice("--activation", self.activation, get_args(Activation))
        require_choice("--optimiser", self.optimiser, get_args(Optimiser))
        for option, sizes, most in (("--layers", self.layers, 20), ("--neurons", self.neurons, 1000)):
            if not all(1 <= size <= most and size == int(size) for size in sizes):
                raise InputError(f"{option} takes whole numbers from 1 to {most}, not {list(sizes)}.")
        if not all(0 < rate <= 1 for rate in self.rates):
            raise InputError(f"--rates must lie above 0 and at most 1, not {list(self.rates)}.")
        if not 0 <= self.momentum < 1:
            raise InputError(f"--momentum must be at least 0 and under 1, not {self.momentum}.")
        if self.steps < 1:
            raise InputError(f"--steps must be 1 or more, not {self.steps}.")

    def designs(self) -> list[Architecture]:
        shapes = list(product(map(int, self.layers), map(int, self.neurons)))
        if self.optimiser == "descent":
            return [Architecture(*shape, float(rate)) for shape in shapes for rate in self.rates]
        if self.optimiser == "levenberg-marquardt":
            shapes = [
                (layers, n) for layers, n in shapes if n * (n * (layers - 1) + 6) <= MOST_MARQUARDT_WEIGHTS
            ]
        if not shapes:
            raise InputError(
                f"Levenberg-Marquardt suits networks of up to {MOST_MARQUARDT_WEIGHTS} weights. "
                "Use fewer --layers or --neurons."
            )
        return [Architecture(*shape, float("nan")) for shape in shapes]

    def budgets(self) -> list[int]:
        """The steps after which candidates are compared."""
        shares = (1,) if self.full_grid else (1 / 160, 1 / 40, 1 / 10, 3 / 8, 1)
        return sorted({max(round(share * self.steps), 1) for share in shares})
