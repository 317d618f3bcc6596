import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator

from silvarum.geo.tin import Tin

# Few distinct coordinates, so that repeated, collinear and co-circular points are the rule.
lattice_points = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 9)), max_size=40)


def corners(tin):
    x, y, _ = tin.vertices()
    return {frozenset(zip(x[row], y[row], strict=True)) for row in tin.triangles if row[2] >= 0}


def test_interpolation_equals_qhull():
    random = np.random.default_rng(0)
    x, y, z = random.uniform(0, 100, (3, 2000)).round(3)
    at_x, at_y = random.uniform(-5, 105, (2, 5000)).round(3)
    ours = Tin(x + 5e5, y + 6e6, z).interpolate(at_x + 5e5, at_y + 6e6)
    np.testing.assert_allclose(ours, LinearNDInterpolator((x, y), z)(at_x, at_y), atol=5e-5)


@given(
    lattice_points, st.sampled_from([0.01, 1.0, 500.0, 1e6]), st.sampled_from([0.0, -3e7, 9e6]), st.randoms()
)
def test_degenerate_points_give_one_triangulation_in_any_order(points, scale, origin, random):
    def build(points, split):
        x, y, z = np.array(points, float).reshape(-1, 3).T
        x, y = x * scale + origin, y * scale + origin
        tin = Tin(x[:split], y[:split], z[:split], (origin, origin, origin + 6 * scale, origin + 6 * scale))
        tin.add(x[split:], y[split:], z[split:])
        return tin

    whole, shuffled = build(points, len(points)), build(random.sample(points, len(points)), len(points) // 2)
    assert corners(whole) == corners(shuffled)
    at_x, at_y = np.mgrid[0:6.1:0.5, 0:6.1:0.5].reshape(2, -1) * scale + origin
    for max_edge in (np.inf, 2.1 * scale):
        np.testing.assert_allclose(
            whole.interpolate(at_x, at_y, max_edge), shuffled.interpolate(at_x, at_y, max_edge), atol=1e-4
        )


@given(lattice_points)
def test_no_circumcircle_holds_a_point_and_the_lowest_of_repeats_counts(points):
    x, y, z = np.array(points, float).reshape(-1, 3).T
    tin = Tin(x, y, z)
    for a, b, c in (row for row in tin.triangles if row[2] >= 0):
        corner_x, corner_y, _ = tin.vertices(np.array([a, b, c]))
        east, north = corner_x - x[:, None], corner_y - y[:, None]
        assert (np.linalg.det(np.stack([east, north, east**2 + north**2], axis=-1)) < 1e-6).all()
    lowest = [z[(x == at_x) & (y == at_y)].min() for at_x, at_y in zip(x, y, strict=True)]
    expected = lowest if len(tin.triangles) else np.full(len(x), np.nan)
    np.testing.assert_array_equal(tin.interpolate(x, y), expected)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ({"max_edge": 4.9}, np.nan),
        ({"max_edge": 5}, 1),
        ({"max_radius": 2.4}, np.nan),
        ({"max_radius": 2.5}, 1),
    ],
)
def test_large_triangles_count_as_outside(limit, expected):
    tin = Tin(np.array([0.0, 3, 0]), np.array([0.0, 0, 4]), np.ones(3))
    np.testing.assert_equal(tin.interpolate(np.ones(1), np.ones(1), **limit), [expected])


def spread_of(kind, random):
    along, across = random.uniform(0, 100, (2, 3000))
    return {
        "even": (along, across),
        "coarse": (along.round(), across.round()),
        "ring": (along**0.1 * np.cos(across) * 30 + 50, along**0.1 * np.sin(across) * 30 + 50),
        "clumps": (along // 20 * 20 + along % 1, across // 20 * 20 + across % 1),
        "scan lines": (along, along / 3 + across // 30 * 20),
        "one upright line": (np.where(across > 0.1, 5, along), along),
    }[kind]


@pytest.mark.parametrize("kind", ["even", "coarse", "ring", "clumps", "scan lines", "one upright line"])
def test_points_all_at_once_give_the_triangles_of_a_few_at_a_time(kind):
    random = np.random.default_rng(1)
    x, y = spread_of(kind, random)
    z, box = random.uniform(0, 9, len(x)), (0, 0, 100, 100)
    whole, grown = Tin(x, y, z, box), Tin(x[:9], y[:9], z[:9], box)
    done = 9
    while done < len(x):
        more = slice(done, done := done + done // 3)
        grown.add(x[more], y[more], z[more])
    assert corners(whole) == corners(grown)
    at_x, at_y = random.uniform(-5, 105, (2, 2000))
    np.testing.assert_array_equal(whole.interpolate(at_x, at_y), grown.interpolate(at_x, at_y))


def test_points_added_outside_a_box_change_only_the_places_that_it_exposes():
    random = np.random.default_rng(2)
    x, y, z, at_x, at_y = random.uniform(0, 100, (5, 4000))
    inside, limits = (np.abs(x - 50) < 30) & (np.abs(y - 50) < 20), [np.inf] * 3
    part = Tin(x[inside], y[inside], z[inside], (0, 0, 100, 100))
    _, found, exposed = part.locate_within(at_x, at_y, (20, 30, 80, 70), *limits)
    settled = np.setdiff1d(np.arange(len(x)), exposed)
    assert len(settled) > 0.15 * len(x)
    np.testing.assert_array_equal(found[settled], Tin(x, y, z).interpolate(at_x, at_y)[settled])


def test_points_a_little_outside_the_bounds_are_triangulated_too():
    x, y, z = np.random.default_rng(3).uniform(-2, 12, (3, 200))
    np.testing.assert_allclose(Tin(x, y, z, (0, 0, 10, 10)).interpolate(x, y), z, atol=5e-5)
