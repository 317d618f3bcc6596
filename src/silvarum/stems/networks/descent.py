"""Back-propagation and gradient descent for dense networks of any shape, compiled once.

The study trains 50 shapes of network. A framework compiles each anew, which takes longer than training it.

A network is one flat array: each layer's weights (inputs x sums), then its biases. `widths` counts the
inputs, each hidden layer's units and the one output. A maxout unit has two sums.
"""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel

TANH, RECTIFIER, MAXOUT = range(3)
AVERAGED_STEPS = 125  # the last of a run, over which weights are averaged to even out single batches

_ZERO, _ONE = np.float32(0), np.float32(1)
# Lambert's continued fraction for tanh, which is within 1e-4 and several times faster.
_TANH_LIMIT = np.float32(4.97)
_TANH_ABOVE = tuple(np.array([135135, 17325, 378], np.float32))
_TANH_BELOW = tuple(np.array([135135, 62370, 3150, 28], np.float32))
_DECAY, _EPSILON = np.float32(0.99), np.float32(1e-8)  # of ADADELTA, as in H2O


@kernel
def descend(
    weights: np.ndarray,
    memory: np.ndarray,
    widths: np.ndarray,
    activation: int,
    inputs: np.ndarray,
    target: np.ndarray,
    batches: np.ndarray,
    signs: np.ndarray,
    penalty: float,
    rate: float,
    momentum: float,
) -> np.ndarray:
    """Take a step for each row of `batches`, changing `weights` and `memory`. Returns the average weights.

    A batch lists rows to fit by least squares, and ends with pairs of rows, the first of which has a sign.
    Such a pair is a rule: its signed outputs should add up to at least the first one's target, and a
    shortfall costs `penalty` a unit. A `rate` of NaN means ADADELTA.
    """
    size = batches.shape[1]
    values, sums = _work_arrays(widths, size)
    gradient, average = np.zeros_like(weights), np.zeros_like(weights)
    averaged = min(AVERAGED_STEPS, (len(batches) + 1) // 2)
    for step in range(len(batches)):
        rows = batches[step]
        for place in range(size):
            for column in range(widths[0]):
                values[0, place * widths[0] + column] = inputs[rows[place], column]
        _forward(weights, widths, activation, size, values, sums)
        _output_slopes(sums[len(widths) - 2], rows, target, signs, penalty)
        _backward(weights, widths, activation, size, values, sums, gradient)
        if np.isnan(rate):
            _adadelta(weights, gradient, memory[0], memory[1])
        else:
            _nesterov(weights, gradient, memory[0], np.float32(rate), np.float32(momentum))
        if step >= len(batches) - averaged:
            for place in range(len(weights)):
                average[place] += weights[place] / np.float32(averaged)
    return average


@kernel
def jacobian(weights: np.ndarray, widths: np.ndarray, activation: int, inputs: np.ndarray) -> np.ndarray:
    """The slope of each row's output in each weight."""
    size = len(inputs[:1])  # a literal 1 would compile the passes again
    values, sums = _work_arrays(widths, size)
    slopes = np.zeros((len(inputs), len(weights)), np.float32)
    for row in range(len(inputs)):
        for column in range(widths[0]):
            values[0, column] = inputs[row, column]
        _forward(weights, widths, activation, size, values, sums)
        sums[len(widths) - 2, 0] = 1
        _backward(weights, widths, activation, size, values, sums, slopes[row])
    return slopes


@kernel
def _work_arrays(widths: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each layer's inputs, and for its sums, with room for a batch of `size`."""
    room = 2 * size * max(widths[0], widths[1])
    return np.zeros((len(widths), room), np.float32), np.zeros((len(widths), room), np.float32)


@kernel
def _sum_count(widths: np.ndarray, layer: int, activation: int) -> int:
    is_paired = activation == MAXOUT and layer < len(widths) - 2
    return widths[layer + 1] * (2 if is_paired else 1)


@kernel
def _matrix(flat: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return flat[: rows * columns].reshape(rows, columns)


@kernel
def _forward(
    weights: np.ndarray, widths: np.ndarray, activation: int, size: int, values: np.ndarray, sums: np.ndarray
) -> None:
    start = 0
    for layer in range(len(widths) - 1):
        before, after = widths[layer], _sum_count(widths, layer, activation)
        summed = _matrix(sums[layer], size, after)
        np.dot(_matrix(values[layer], size, before), _matrix(weights[start:], before, after), summed)
        biases = weights[start + before * after :]
        for row in range(size):
            for unit in range(after):
                summed[row, unit] += biases[unit]
        if layer < len(widths) - 2:
            _activate(sums[layer], values[layer + 1], size, widths[layer + 1], activation)
        start += (before + 1) * after


@kernel
def _activate(sums: np.ndarray, values: np.ndarray, size: int, units: int, activation: int) -> None:
    if activation == TANH:
        a0, a1, a2 = _TANH_ABOVE
        b0, b1, b2, b3 = _TANH_BELOW
        for place in range(size * units):
            x = min(max(sums[place], -_TANH_LIMIT), _TANH_LIMIT)
            s = x * x
            values[place] = x * (a0 + s * (a1 + s * (a2 + s))) / (b0 + s * (b1 + s * (b2 + s * b3)))
    elif activation == RECTIFIER:
        for place in range(size * units):
            values[place] = max(sums[place], _ZERO)
    else:
        for place in range(size * units):
            first = place + place // units * units
            values[place] = max(sums[first], sums[first + units])


@kernel
def _output_slopes(
    outputs: np.ndarray, rows: np.ndarray, target: np.ndarray, signs: np.ndarray, penalty: float
) -> None:
    """Replace each output by the slope of the batch's loss in it."""
    place = 0
    while place < len(rows):
        row = rows[place]
        if signs[row] == 0:
            outputs[place] = (outputs[place] - target[row]) / len(rows)
            place += 1
        else:
            other = rows[place + 1]
            is_short = signs[row] * outputs[place] + signs[other] * outputs[place + 1] < target[row]
            push = -penalty / len(rows) if is_short else 0.0
            outputs[place], outputs[place + 1] = push * signs[row], push * signs[other]
            place += 2


@kernel
def _backward(
    weights: np.ndarray,
    widths: np.ndarray,
    activation: int,
    size: int,
    values: np.ndarray,
    sums: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The last layer's `sums` hold the slope in each output. Going down, each layer's become their slopes."""
    end = len(weights)
    by_value = sums[len(widths) - 1]  # a spare row
    for layer in range(len(widths) - 2, -1, -1):
        before, after = widths[layer], _sum_count(widths, layer, activation)
        start = end - (before + 1) * after
        by_sum = _matrix(sums[layer], size, after)
        np.dot(_matrix(values[layer], size, before).T, by_sum, _matrix(gradient[start:], before, after))
        by_bias = gradient[end - after : end]
        by_bias.fill(0)
        for row in range(size):
            for unit in range(after):
                by_bias[unit] += by_sum[row, unit]
        if layer > 0:
            np.dot(by_sum, _matrix(weights[start:], before, after).T, _matrix(by_value, size, before))
            _through_activation(by_value, values[layer], sums[layer - 1], size, before, activation)
        end = start


@kernel
def _through_activation(
    by_value: np.ndarray, values: np.ndarray, sums: np.ndarray, size: int, units: int, activation: int
) -> None:
    if activation == TANH:
        for place in range(size * units):
            sums[place] = by_value[place] * (_ONE - values[place] * values[place])
    elif activation == RECTIFIER:
        for place in range(size * units):
            sums[place] = by_value[place] if values[place] > 0 else _ZERO
    else:
        for place in range(size * units):
            first = place + place // units * units
            is_first = sums[first] >= sums[first + units]
            sums[first] = by_value[place] if is_first else _ZERO
            sums[first + units] = _ZERO if is_first else by_value[place]


@kernel
def _nesterov(
    weights: np.ndarray, gradient: np.ndarray, velocity: np.ndarray, rate: np.float32, momentum: np.float32
) -> None:
    if momentum > 0:
        for place in range(len(weights)):
            velocity[place] = gradient[place] + momentum * velocity[place]
            gradient[place] += momentum * velocity[place]
    for place in range(len(weights)):
        weights[place] -= rate * gradient[place]


@kernel
def _adadelta(weights: np.ndarray, gradient: np.ndarray, slopes: np.ndarray, moves: np.ndarray) -> None:
    """Zeiler (2012). `slopes` and `moves` are running means of squares."""
    for place in range(len(weights)):
        slope = gradient[place]
        slopes[place] = _DECAY * slopes[place] + (_ONE - _DECAY) * slope * slope
        move = np.sqrt((moves[place] + _EPSILON) / (slopes[place] + _EPSILON)) * slope
        moves[place] = _DECAY * moves[place] + (_ONE - _DECAY) * move * move
        weights[place] -= move
