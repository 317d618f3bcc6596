"""A rectifier network applied to millions of rows, a tile of them at a time."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import lean_kernel
from silvarum.learn.learners.dense import Layers

_TILE = 128  # rows computed side by side
_STEP = 4  # inputs added, to as many units, in one sweep of a tile


def rectified_outputs(layers: Layers, features: np.ndarray) -> np.ndarray:
    """Rows x outputs, in single precision."""
    if features.shape[1] != len(layers[0][0]):
        raise ValueError(f"The network takes {len(layers[0][0])} features, not {features.shape[1]}.")
    sizes = np.array([features.shape[1], *(len(biases) for _, biases in layers)])
    results = np.empty((len(features), sizes[-1]), np.float32)
    sizes += -sizes % _STEP
    weights = np.zeros((len(layers), sizes.max() + 1, sizes[1:].max()), np.float32)  # the last row has biases
    for padded, (given, biases) in zip(weights, layers, strict=True):
        padded[: len(given), : len(biases)] = given
        padded[-1, : len(biases)] = biases
    tiles = np.zeros((2, sizes.max() * _TILE), np.float32)
    _forward(np.ascontiguousarray(features, np.float32), sizes, weights, tiles, results)
    return results


@lean_kernel
def _forward(
    features: np.ndarray, sizes: np.ndarray, weights: np.ndarray, tiles: np.ndarray, results: np.ndarray
) -> None:
    for start in range(0, len(features), _TILE):
        rows = min(_TILE, len(features) - start)
        for feature in range(features.shape[1]):
            column, given = tiles[0, feature * _TILE :], features[start:]
            for row in range(rows):
                column[row] = given[row, feature]
        for place in range(features.shape[1] * _TILE, sizes[0] * _TILE):
            tiles[0, place] = 0  # padding, where the last tile may have left a NaN
        for layer in range(len(weights)):
            inputs, sums = tiles[layer % 2], tiles[1 - layer % 2, : sizes[layer + 1] * _TILE]
            for unit in range(0, sizes[layer + 1], _STEP):
                _add_up(inputs, sizes[layer], weights[layer], unit, sums[unit * _TILE :])
            if layer < len(weights) - 1:
                for place in range(len(sums)):
                    sums[place] = max(sums[place], np.float32(0))
        for row in range(rows):
            for unit in range(results.shape[1]):
                results[start + row, unit] = tiles[len(weights) % 2, unit * _TILE + row]


@lean_kernel
def _add_up(inputs: np.ndarray, count: int, weights: np.ndarray, unit: int, sums: np.ndarray) -> None:
    """The sums of four units from `unit` on. Each input that is loaded serves them all."""
    for place in range(_STEP):
        bias = weights[-1, unit + place]
        for row in range(_TILE):
            sums[place * _TILE + row] = bias
    for first in range(0, count, _STEP):
        four = inputs[first * _TILE :]
        one, two = _four(weights, first, unit), _four(weights, first, unit + 1)
        three, last = _four(weights, first, unit + 2), _four(weights, first, unit + 3)
        for row in range(_TILE):
            values = four[row], four[_TILE + row], four[2 * _TILE + row], four[3 * _TILE + row]
            sums[row] += _dot(one, values)
            sums[_TILE + row] += _dot(two, values)
            sums[2 * _TILE + row] += _dot(three, values)
            sums[3 * _TILE + row] += _dot(last, values)


@lean_kernel
def _four(weights: np.ndarray, first: int, unit: int) -> tuple[float, ...]:
    return weights[first, unit], weights[first + 1, unit], weights[first + 2, unit], weights[first + 3, unit]


@lean_kernel
def _dot(weights: tuple[float, ...], values: tuple[float, ...]) -> float:
    return (weights[0] * values[0] + weights[1] * values[1]) + (
        weights[2] * values[2] + weights[3] * values[3]
    )
