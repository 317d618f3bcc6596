import numpy as np
import pytest

from silvarum.geo.cells import cell_numbers
from silvarum.geo.grid import Grid
from silvarum.geo.tin import Tin
from silvarum.points.cloud import Cloud
from silvarum.terrain.surface import MAX_EDGE, MAX_SLOPE, BinnedGround, GroundTin


@pytest.mark.parametrize("density", [0.05, 4])
def test_a_block_has_the_terrain_of_all_the_ground_even_across_a_lake(density):
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 140, (2, round(density * 140**2)))
    is_dry = (np.hypot(x - 85, y - 70) > 22) & (np.hypot(x - 58, y - 80) > 5)
    ground = Cloud({"x": x, "y": y, "z": random.uniform(0, 1, len(x))}).take(is_dry)
    bins = Grid(0, 140, 20, 20, 7, 7)
    cells = cell_numbers(bins, ground.x, ground.y)
    loaded = np.zeros(bins.shape, bool)

    def load(wanted):
        loaded[wanted] = True
        return ground.take(wanted.ravel()[cells])

    occupied = np.bincount(cells, minlength=49).reshape(bins.shape) > 0
    at_x, at_y = random.uniform(60, 80, (2, 3000))
    found, _ = GroundTin(BinnedGround(bins, occupied, load), (60, 60, 80, 80)).at(at_x, at_y, 10)
    whole = Tin(ground.x, ground.y, ground.z, bins.bounds)
    np.testing.assert_array_equal(found, whole.locate(at_x, at_y, MAX_EDGE, max_slope=MAX_SLOPE)[1])
    assert loaded[:, 5].any() and not loaded[:, 0].any()
