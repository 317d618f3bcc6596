"""The taper study's plain networks, as they predict."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from silvarum.learn.learners.dense import DenseNetwork
from silvarum.stems.curves import integrate
from silvarum.stems.data import Trees


@dataclass(frozen=True, eq=False)
class ScaledNetwork:
    """A network on standardised values. `centre` and `spread` hold the inputs', then the output's."""

    network: DenseNetwork
    centre: np.ndarray
    spread: np.ndarray

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        standard = ((inputs - self.centre[:-1]) / self.spread[:-1]).astype(np.float32)
        outputs = self.network.predict(standard.reshape(-1, standard.shape[-1]))
        return self.centre[-1] + self.spread[-1] * outputs.astype(float).reshape(standard.shape[:-1])


def diameter_inputs(trees: Trees, heights: np.ndarray) -> np.ndarray:
    """DBH, tree height, relative height and its fourth root (which spreads out the butt), on a last axis."""
    dbh, top = trees.dbh[:, None], trees.height[:, None]
    return np.stack(np.broadcast_arrays(dbh, top, heights / top, np.sqrt(np.sqrt(heights / top))), axis=-1)


def volume_inputs(trees: Trees) -> np.ndarray:
    return np.column_stack([trees.dbh, trees.height])


@dataclass(frozen=True, eq=False)
class NetworkPair:
    """One network for diameter and another for total volume, fitted apart."""

    diameter_network: ScaledNetwork
    volume_network: ScaledNetwork

    def diameter(self, trees: Trees, heights: np.ndarray) -> np.ndarray:
        return np.maximum(self.diameter_network.predict(diameter_inputs(trees, heights)), 0)

    def volume(self, trees: Trees, heights: np.ndarray) -> np.ndarray:
        """The volume network's total, shared out along the stem by the diameter network."""
        total = np.maximum(self.volume_network.predict(volume_inputs(trees)), 0)[:, None]
        below, whole = (
            integrate(partial(self.diameter, trees), tops) for tops in (heights, trees.height[:, None])
        )
        return total * below / np.maximum(whole, 1e-12)
