import numpy as np
import pytest
from scipy.spatial import KDTree

from silvarum.trees.stem_maps import _squared_distances


@pytest.mark.parametrize("count", [3, 400])
def test_distances_to_the_nearest_top_are_those_of_a_kd_tree(count):
    random = np.random.default_rng(count)
    stems, tops = random.uniform(-40, 40, (20, 2)), random.uniform(-50, 50, (count, 2))
    shifts = random.uniform(-7, 7, (200, 2))
    expected = KDTree(tops).query(shifts[:, None] + stems)[0]
    np.testing.assert_allclose(_squared_distances(stems, shifts.T.copy(), tops).T, expected**2, rtol=1e-6)
