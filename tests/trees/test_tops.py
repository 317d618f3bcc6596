import numpy as np
import pytest

from silvarum.points.cloud import Cloud
from silvarum.trees.tops import LocalMaxima


@pytest.mark.parametrize("finder", [LocalMaxima(), LocalMaxima(window=5), LocalMaxima(0.5, 0.2, 0)])
@pytest.mark.parametrize("side", [8, 40])
def test_tops_are_those_of_comparing_every_pair(finder, side):
    random = np.random.default_rng(side)
    x, y = random.uniform(0, side, (2, 1500))
    height = (12 + 9 * np.sin(x) * np.cos(y / 2) + random.normal(0, 1, len(x))).round().clip(0)
    is_near = np.hypot(x - x[:, None], y - y[:, None]) <= (finder.window + finder.growth * height) / 2
    is_higher = (height[:, None] > height) | ((height[:, None] == height) & (x[:, None] < x))
    expected = np.flatnonzero(~(is_near & is_higher).any(axis=0) & (height >= finder.min_height))
    assert sorted(finder(Cloud({"x": x, "y": y, "height": height}))) == expected.tolist()
