"""Ground filters, on made-up scenes whose terrain is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silvarum.geo.tin import Tin
from silvarum.points.cloud import GROUND, Cloud
from silvarum.simulate import Forest, Scanner
from silvarum.terrain.floor import Floor, patches
from silvarum.terrain.ground import GROUND_FILTERS
from silvarum.terrain.morphology import objects_by_opening

EAST, NORTH = 500_000.0, 6_700_000.0
every_filter = pytest.mark.parametrize("name", GROUND_FILTERS)


def cloud_of(x, y, z):
    return Cloud({"x": EAST + x, "y": NORTH + y, "z": np.asarray(z, float)})


def scatter(width, density, seed=0):
    random = np.random.default_rng(seed)
    return random, *random.uniform(0, width, (2, int(width * width * density)))


def classify(cloud, name="default"):
    method = GROUND_FILTERS[name]
    return method.fit(cloud.take(method.candidates(cloud))).is_ground(cloud)


def terrain_error(cloud, ground, terrain):
    """The RMSE of the terrain model at the points, which must nearly all be inside it."""
    errors = Tin(cloud.x[ground], cloud.y[ground], cloud.z[ground]).interpolate(cloud.x, cloud.y) - terrain
    assert np.isnan(errors).mean() < 0.08
    return np.sqrt(np.nanmean(errors**2))


@every_filter
@pytest.mark.parametrize(("density", "width"), [(1, 100), (10, 60), (750, 16)])
def test_finds_the_terrain_of_a_simulated_forest(name, density, width):
    cloud = Scanner(density=density).scan(Forest.grow(width, relief_m=4, seed=1))
    ground = classify(cloud, name)
    assert terrain_error(cloud, ground, cloud.z - cloud["height"]) < (0.1 if name == "default" else 0.3)
    assert ground[cloud["classification"] == GROUND].mean() > 0.85
    assert cloud["height"][ground].max() < 1.5


@pytest.mark.parametrize("density", [2, 15])
def test_keeps_the_crest_and_edges_of_a_steep_wooded_ridge(density):
    random, x, y = scatter(80, density)
    terrain = -0.8 * np.hypot(0.8 * x + 0.6 * y - 56, 3)
    height = np.where(
        random.random(len(x)) < 0.3, random.normal(0, 0.03, len(x)), random.uniform(3, 25, len(x))
    )
    cloud = cloud_of(x, y, terrain + height)
    assert terrain_error(cloud, classify(cloud), terrain) < 0.2


@pytest.mark.parametrize(("name", "side"), [("smrf", 30), ("ptd", 20), ("default", 30), ("default", 110)])
def test_removes_a_building(name, side):
    random, x, y = scatter(160, 2)
    roof = (np.abs(x - 80) < side / 2) & (np.abs(y - 80) < side / 2)
    ground = classify(cloud_of(x, y, np.where(roof, 9, 0.03 * x) + random.normal(0, 0.03, len(x))), name)
    assert not ground[roof].any()
    assert ground[~roof].mean() > 0.97


def test_keeps_both_sides_of_a_cliff():
    _, x, y = scatter(60, 4)
    assert classify(cloud_of(x, y, 20.0 * (x + y > 85))).mean() > 0.97


@every_filter
def test_low_outliers_are_not_ground_and_do_not_drag_it_down(name):
    random, x, y = scatter(80, 3)
    depth = np.zeros(len(x))
    depth[:25] = random.uniform(4, 30, 25)
    ground = classify(cloud_of(x, y, 0.1 * x - depth), name)
    assert not ground[:25].any()
    assert ground[25:].mean() > 0.97


@every_filter
def test_a_swarm_of_low_outliers_does_not_take_the_grounds_place(name):
    random, x, y = scatter(60, 20)
    depth = np.where(random.random(len(x)) < 0.01, random.uniform(4, 80, len(x)), 0)
    ground = classify(cloud_of(x, y, 0.05 * x - depth + random.normal(0, 0.02, len(x))), name)
    assert not ground[depth > 0].any()
    assert ground[depth == 0].mean() > 0.95


def test_a_dense_scans_scatter_is_ground_but_its_herbs_are_not():
    random, x, y = scatter(12, 1000)
    herbs = random.random(len(x)) < 0.3
    height = np.where(herbs, random.uniform(0, 0.6, len(x)), random.normal(0, 0.03, len(x)))
    ground = classify(cloud_of(x, y, height))
    assert ground[~herbs].mean() > 0.95
    assert abs(height[ground].mean()) < 0.01


@pytest.mark.parametrize(("density", "deviation"), [(5, 0.1), (30, 0.05), (30, 0.1), (300, 0.08)])
def test_open_ground_lies_in_the_middle_of_a_wide_scatter(density, deviation):
    random, x, y = scatter(30, density)
    height = random.normal(0, deviation, len(x))
    ground = classify(cloud_of(x, y, 0.03 * x + height))
    assert ground.mean() > 0.85
    assert abs(height[ground].mean()) < 0.25 * deviation


@pytest.mark.parametrize("density", [8, 100])
@pytest.mark.parametrize("plants", ["grass", "herbs", "sward"])
def test_low_plants_are_not_taken_for_scatter(plants, density):
    random, x, y = scatter(30, density)
    tops = {
        "grass": random.uniform(0, 0.4, len(x)),
        "herbs": random.exponential(0.25, len(x)),
        "sward": random.normal(0.3, 0.07, len(x)),
    }
    height = np.where(random.random(len(x)) < 0.5, tops[plants], 0) + random.normal(0, 0.02, len(x))
    assert classify(cloud_of(x, y, height))[height > 0.2].mean() < 0.03


def test_scatter_is_kept_between_shrubs():
    random, x, y = scatter(30, 40)
    shrubs = (x % 5 < 2) & (y % 5 < 2) & (random.random(len(x)) < 0.7)
    height = np.where(shrubs, random.uniform(0.5, 1.5, len(x)), random.normal(0, 0.08, len(x)))
    ground = classify(cloud_of(x, y, height))
    assert ground[~shrubs].mean() > 0.85
    assert not ground[shrubs].any()


def test_scatter_is_kept_under_thin_undergrowth():
    random, x, y = scatter(30, 25)
    stalks = random.random(len(x)) < 0.035
    height = np.where(stalks, random.uniform(0.4, 0.9, len(x)), random.normal(0, 0.1, len(x)))
    ground = classify(cloud_of(x, y, height))
    assert abs(height[ground].mean()) < 0.025
    assert not ground[stalks].any()


def test_a_square_of_scatter_is_judged_by_itself_and_in_any_order():
    random, x, y = scatter(37, 8)
    cloud = cloud_of(x + 3, y + 4, random.normal(0, 0.06 + 0.002 * x))
    surface = GROUND_FILTERS["default"].fit(cloud)
    part = random.permutation(np.flatnonzero((cloud.x >= EAST + 20) & (cloud.y <= NORTH + 30)))
    assert (surface.is_ground(cloud.take(part)) == surface.is_ground(cloud)[part]).all()


def test_removes_a_low_platform():
    random, x, y = scatter(80, 2)
    deck = (np.abs(x - 40) < 12) & (np.abs(y - 40) < 12)
    assert not classify(cloud_of(x, y, 1.7 * deck + random.normal(0, 0.02, len(x))))[deck].any()


def test_sparse_ground_under_an_even_canopy_is_not_taken_for_outliers():
    random, x, y = scatter(80, 5)
    hits = random.random(len(x)) < 0.005
    ground = classify(cloud_of(x, y, np.where(hits, 0, random.uniform(12, 13, len(x)))))
    assert ground[hits].mean() > 0.9
    assert not ground[~hits].any()


@every_filter
def test_point_order_and_the_rest_of_the_query_do_not_matter(name):
    cloud = Scanner(density=3).scan(Forest.grow(40, seed=2))
    cloud = cloud.having(**{axis: cloud[axis].round(1) for axis in "xyz"})  # many ties
    order, method = np.random.default_rng(0).permutation(len(cloud)), GROUND_FILTERS[name]
    shuffled, expected = cloud.take(order), classify(cloud, name)
    assert (method.candidates(shuffled) == method.candidates(cloud)[order]).all()
    assert (method.fit(shuffled).is_ground(cloud.take(order[:99])) == expected[order[:99]]).all()
    assert (classify(shuffled, name) == expected[order]).all()


def test_far_apart_plots_are_filtered_each_by_itself():
    plot = Scanner(density=3).scan(Forest.grow(20, seed=3))
    moves = [(0, 0, 0), (200, 0, 90), (100, 200, -40)]
    plots = Cloud.join([plot.having(x=plot.x + x, y=plot.y + y, z=plot.z + z) for x, y, z in moves])
    assert [len(patch) for patch in patches(plots)] == [len(plot)] * 3
    assert (classify(plots) == np.tile(classify(plot), 3)).all()


def test_opening_flags_what_is_narrower_than_its_window():
    x, y = np.mgrid[0.5:40, 0.5:40].reshape(2, -1)
    floor = Floor.of(cloud_of(x, y, 5.0 * ((x > 10) & (x < 16))))  # six cells wide
    everything = np.ones(len(floor), bool)
    assert not objects_by_opening(floor, everything, np.ones(2)).any()
    assert (objects_by_opening(floor, everything, np.ones(3)) == (floor.z > 0)).all()


SHAPES = {
    "scattered": lambda a, b: (a, b),
    "duplicate": lambda a, b: (0 * a, 0 * b),
    "collinear": lambda a, b: (a, 2 * a),
    "co-circular": lambda a, b: (9 * np.cos(a), 9 * np.sin(a)),
}
whole = st.integers(-40, 40)


@every_filter
@given(
    st.lists(st.tuples(whole, whole), max_size=30), st.sampled_from(list(SHAPES)), st.sampled_from([0, -1e9])
)
def test_level_points_in_any_arrangement_are_all_ground(name, pairs, shape, shift):
    x, y = SHAPES[shape](*np.array(pairs, float).reshape(-1, 2).T)
    assert classify(cloud_of(x + shift, y + shift, np.full(len(x), 123.4)), name).all()


@every_filter
@given(st.lists(st.tuples(whole, whole, st.sampled_from([0, 0.2, 3, 40, -1e7])), min_size=1, max_size=40))
def test_any_points_give_some_ground(name, points):
    x, y, z = np.array(points, float).T
    assert classify(cloud_of(x / 8, y / 8, z), name).any()


@every_filter
def test_nothing_is_ground_without_candidates(name):
    cloud = cloud_of(*np.ones((3, 4)))
    assert not GROUND_FILTERS[name].fit(cloud.take(slice(0))).is_ground(cloud).any()
