"""The average of many lines in a few features each (after the random GLM of Song et al. 2013).

A few dozen plots support a line in four or five metrics, but cannot say which. So each line sees a random
part of the groups and of the features, and picks its terms by forward selection.
"""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel, lean_kernel
from silvarum.learn.folds import draw_groups
from silvarum.learn.learners.ridge import HeldOutFit, Linear

_LINES = 100
_SEEN = 0.8  # the share of the groups that a line sees
_MOST_ROWS = 2000  # that it sees
_LEAST_TRIED = 6  # features; of more, it tries half
_MOST_TERMS = 16
_PENALTY = 0.002  # for each row. It keeps near copies of a feature from getting huge opposite slopes


def fit_short_lines(
    features: np.ndarray, target: np.ndarray, groups: np.ndarray, seed: int = 0
) -> HeldOutFit[Linear]:
    """Fit standardised features. A row's held-out prediction is by the lines that did not see its group."""
    size, width = features.shape
    random = np.random.default_rng(seed)
    seen = draw_groups(groups, _LINES, min(_SEEN, _MOST_ROWS / size), random) > 0
    tried = np.argsort(random.random((_LINES, width)))[:, : max(_LEAST_TRIED, width // 2)].copy()
    terms = min(round(0.75 * size**0.5), _MOST_TERMS, tried.shape[1])
    table = np.ascontiguousarray(np.column_stack([features, target]), float)
    slopes, intercepts = _fit_lines(table, np.ascontiguousarray(seen), tried, terms)
    each = slopes @ features.T + intercepts[:, None]
    held_out = np.sum(each * ~seen, axis=0) / np.sum(~seen, axis=0)
    return HeldOutFit(Linear(slopes.mean(axis=0), float(intercepts.mean())), held_out)


@kernel
def _fit_lines(
    table: np.ndarray, seen: np.ndarray, tried: np.ndarray, terms: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lines x features of slopes, and the intercepts. The table's last column is the target."""
    lines, width = tried.shape
    slopes, intercepts = np.zeros((lines, table.shape[1] - 1)), np.empty(lines)
    room = np.empty((len(table), width + 1))
    for line in range(lines):
        rows = 0
        for row in range(len(table)):
            if seen[line, row]:
                for place in range(width):
                    room[rows, place] = table[row, tried[line, place]]
                room[rows, width] = table[row, -1]
                rows += 1
        means = _centre(room[:rows])
        found = _select_forward(room[:rows], terms)
        intercepts[line] = means[width]
        for place in range(width):
            slopes[line, tried[line, place]] = found[place]
            intercepts[line] -= found[place] * means[place]
    return slopes, intercepts


@kernel
def _centre(table: np.ndarray) -> np.ndarray:
    """Take each column's mean from it, and return the means."""
    rows, columns = table.shape
    means = np.zeros(columns)
    for row in range(rows):
        for column in range(columns):
            means[column] += table[row, column] * (1 / rows)
    for row in range(rows):
        for column in range(columns):
            table[row, column] -= means[column]
    return means


@kernel
def _select_forward(table: np.ndarray, terms: int) -> np.ndarray:
    """The slopes of a centred table's last column on the best `terms` others, by a Cholesky factor."""
    rows, columns = table.shape
    width, penalty = columns - 1, _PENALTY * rows
    # Of what the terms so far leave of each column: its sum of squares, and its product with the target.
    squares, products = np.full(columns, penalty), np.zeros(columns)
    for row in range(rows):
        target = table[row, width]
        for column in range(columns):
            squares[column] += table[row, column] ** 2
            products[column] += table[row, column] * target
    factor, chosen = np.zeros((terms, columns)), np.empty(terms, np.int64)
    is_free = np.ones(width, np.bool_)
    for term in range(terms):
        best, most = 0, -1.0
        for column in range(width):
            if is_free[column] and products[column] ** 2 / squares[column] > most:
                best, most = column, products[column] ** 2 / squares[column]
        chosen[term], is_free[best] = best, False
        new = factor[term]
        new[best] = penalty
        for row in range(rows):
            _add_multiple(new, table[row], table[row, best])
        for earlier in range(term):
            _add_multiple(new, factor[earlier], -factor[earlier, best])
        scale = 1 / np.sqrt(new[best])
        for column in range(columns):
            new[column] *= scale
            squares[column] -= new[column] ** 2
        _add_multiple(products, new, -new[width])
    slopes = np.zeros(width)
    for term in range(terms - 1, -1, -1):
        rest = factor[term, width]
        for later in range(term + 1, terms):
            rest -= factor[term, chosen[later]] * slopes[chosen[later]]
        slopes[chosen[term]] = rest / factor[term, chosen[term]]
    return slopes


@lean_kernel
def _add_multiple(total: np.ndarray, values: np.ndarray, multiple: float) -> None:
    for place in range(len(total)):
        total[place] += multiple * values[place]
