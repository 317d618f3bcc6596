"""The one splitter. Every split keeps a group (a plot, cluster, tree or overpass) whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from silvarum.errors import InputError

# What runs the folds' fits, or other independent work: the built-in `map`, or one that uses every core.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def make_folds(
    groups: np.ndarray, k: int = 5, *, seed: int = 0, strata: np.ndarray | None = None
) -> np.ndarray:
    """Each row's fold, from 0 to at most k - 1. Pass `np.arange(n)` for ungrouped rows.

    Folds are about equally large, within each of `strata` if given. They do not depend on row order.
    """
    codes, names = pd.factorize(np.asarray(groups), sort=True, use_na_sentinel=False)
    if k < 2 or len(names) < 2:
        raise InputError(f"Validation needs at least 2 folds and 2 groups, but has {k} and {len(names)}.")
    classes = np.zeros(len(codes), int) if strata is None else pd.factorize(strata, True, False)[0]
    members = np.zeros((len(names), classes.max() + 1))
    np.add.at(members, (codes, classes), 1)
    shuffled = np.random.default_rng(seed).permutation(len(names))
    # Groups too large to be evened out later go first.
    bulk = members.sum(axis=1)[shuffled] * k * 2 // len(codes)
    held = np.zeros((min(k, len(names)), members.shape[1]))
    fold = np.empty(len(names), int)
    for group in shuffled[np.argsort(-bulk, kind="stable")]:
        fold[group] = np.argmin(held @ members[group] + 1e-9 * held.sum(axis=1))
        held[fold[group]] += members[group]
    return fold[codes]


def holdout(groups: np.ndarray, share: float, *, seed: int = 0) -> np.ndarray:
    """Flag the rows of a random `share` of the groups, as a test set."""
    codes, names = pd.factorize(np.asarray(groups), sort=True, use_na_sentinel=False)
    if len(names) < 2 or not 0 < share < 1:
        raise InputError(
            f"A test set needs 2 groups and a share between 0 and 1, not {len(names)} and {share}."
        )
    count = min(max(round(share * len(names)), 1), len(names) - 1)
    return (np.random.default_rng(seed).permutation(len(names)) < count)[codes]


def spatial_blocks(x: np.ndarray, y: np.ndarray, size: float) -> np.ndarray:
    """Group rows by the world-aligned square of side `size` that they lie in."""
    return np.unique(np.floor(np.column_stack([x, y]) / size), axis=0, return_inverse=True)[1].ravel()


def draw_groups(
    groups: np.ndarray, times: int, share: float | None, random: np.random.Generator
) -> np.ndarray:
    """`times` x rows of how often each row is drawn: with a `share` of the groups, or else a bootstrap."""
    codes, names = pd.factorize(np.asarray(groups), sort=True, use_na_sentinel=False)
    count = len(names)
    if share is None:
        draws = random.multinomial(count, np.full(count, 1 / count), times)
    else:
        is_seen = np.arange(count) < max(1, round(share * count))
        draws = random.permuted(np.tile(is_seen, (times, 1)), axis=1)
    return draws.astype(np.uint8)[:, codes]


def splits(folds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The training and test row positions of each fold."""
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
