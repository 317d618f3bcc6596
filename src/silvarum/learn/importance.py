"""Permutation importance, for any model of a frame."""

from collections.abc import Callable

import numpy as np
import pandas as pd

_ROWS = 200  # predictions for each variable: small test sets are repeated, large ones sampled
_VARIABLES_AT_ONCE = 32


def permutation_rises(
    predict: Callable[[pd.DataFrame], np.ndarray],
    held_out: pd.DataFrame,
    observed: np.ndarray,
    donors: pd.DataFrame,
    seed: int = 0,
) -> np.ndarray:
    """The rise in mean squared error when each column in turn takes random values from `donors`.

    The values come from all rows, not only the held-out ones, so that a fold of one cluster still varies.
    """
    random = np.random.default_rng(seed)
    rows = random.permutation(len(held_out))[:_ROWS]
    rows = np.tile(rows, max(1, _ROWS // 2 // len(rows)))
    drawn = random.integers(len(donors), size=len(rows))

    def errors(swaps: np.ndarray) -> np.ndarray:
        """For each row of flags, which say what columns are the donors'."""
        intact = held_out.iloc[np.tile(rows, len(swaps))].reset_index(drop=True)
        donated = donors.iloc[np.tile(drawn, len(swaps))].reset_index(drop=True)
        predicted = predict(intact.mask(np.repeat(swaps, len(rows), axis=0), donated))
        return np.mean((predicted.reshape(len(swaps), -1) - observed[rows]) ** 2, axis=1)

    width = held_out.shape[1]
    swaps = np.eye(width + 1, width, dtype=bool)  # the last row swaps nothing
    batches = np.split(swaps, range(_VARIABLES_AT_ONCE, width, _VARIABLES_AT_ONCE))
    *shuffled, usual = np.concatenate([errors(batch) for batch in batches])
    return np.array(shuffled) - usual
