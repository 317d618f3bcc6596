"""Picking a chunk's points gives what NumPy's indexing does, whichever way it is done."""

import numpy as np
import pytest

from silvarum.engine.picks import Picks, flagged_extent


@pytest.mark.parametrize("left_out", [0, 0.01, 0.5])
@pytest.mark.parametrize("limits", [None, np.array([100, 700, 0, 900])])
def test_picked_values_are_those_of_a_mask(left_out, limits):
    random = np.random.default_rng(0)
    x, y = random.integers(0, 1000, (2, 3000), np.int32)
    kept = random.random(3000) >= left_out
    kept[[0, 1, -1]] = not left_out
    entry = {"x": x, "y": y, "kept": kept, "run_bins": np.arange(3), "run_counts": np.full(3, 1000, np.int32)}
    picks = Picks.flagged(entry, "kept", np.ones((16, 16), bool), limits)
    mask = kept if limits is None else kept & (x >= 100) & (x < 700) & (y < 900)
    assert picks.count == mask.sum() and picks.inverse == (limits is None and left_out < 0.5)
    for values, kind in [(kept, bool), (x, np.int32), (x, float), (random.random((3000, 3)), float)]:
        into = np.empty((picks.count, *values.shape[1:]), kind)
        picks.copy(values, into)
        np.testing.assert_array_equal(into, values[mask])
    picks.copy_metres(y, 250, -1, metres := np.empty(picks.count))
    np.testing.assert_allclose(metres, 250 - y[mask] / 20_000, rtol=1e-15)
    assert flagged_extent(entry, "kept") == (x[kept].min(), x[kept].max(), y[kept].min(), y[kept].max())
