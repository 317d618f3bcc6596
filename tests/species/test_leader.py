"""The leader's variables, on cones whose points are spread evenly as seen from above."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silvarum.points.cloud import Cloud
from silvarum.trees.variables.describe import describe_trees
from silvarum.trees.variables.leader import LEADER

RADIUS, SLOPE, TOP = 2.5, 3.0, 25.0


def cone(density, seed=0, top=TOP, east=0.0):
    """Rows of x, y and z. The first is the apex."""
    random = np.random.default_rng(seed)
    count = round(density * np.pi * RADIUS**2)
    radius = np.r_[0, RADIUS * np.sqrt(random.random(count))]
    turn = random.uniform(0, 2 * np.pi, count + 1)
    return np.c_[east + radius * np.cos(turn), radius * np.sin(turn), top - SLOPE * radius]


def neighbour(density, east, higher):
    """The part of a taller cone that stands over the tree's own, inside its outline."""
    points = cone(density, seed=1, top=TOP + higher, east=east)
    radius = np.hypot(points[:, 0], points[:, 1])
    return points[(radius < RADIUS) & (points[:, 2] > TOP - SLOPE * radius)]


def leader(points, **fields):
    cloud = Cloud(dict(zip(("x", "y", "z", "height"), points.T[[0, 1, 2, 2]], strict=True)) | fields)
    return describe_trees(cloud, np.ones(len(cloud), int), LEADER).iloc[0]


@pytest.mark.parametrize("density", [30, 300, 3000])
def test_a_cone_has_its_closed_forms_at_any_density(density):
    """The share of a disc within a radius grows as its square, and depth follows the radius."""
    trees = [leader(cone(density, seed)) for seed in range(3000 // density + 4)]
    expected = {
        "leader_overtopped_m": 0,
        "leader_top_radius_m": 2 / 3,
        "leader_top_depth_mean_m": 2,
        "leader_top_depth_sd_m": SLOPE / np.sqrt(18),
        "leader_top_depth_q25_m": SLOPE * np.sqrt(0.25),
        "leader_tip_depth_q75_m": 1.5 * np.sqrt(0.75),
        "leader_crown_depth_q50_m": 6 * np.sqrt(0.5),
        "leader_300cm_log_share": np.log10((3**2 - 2**2) / 6**2),
        "leader_300cm_radius_m": np.sqrt((1**2 + (2 / 3) ** 2) / 2),
    }
    means = {name: np.mean([tree[name] for tree in trees]) for name in expected}
    assert means == pytest.approx(expected, rel=0.04)


def test_a_leaning_leader_has_its_lean():
    points = cone(3000)
    points[:, 0] += 0.1 * (TOP - points[:, 2])
    mean_depth = 2 / 3 * (3**3 - 2**3) / (3**2 - 2**2)  # of the slice from 2 to 3 m
    assert leader(points)["leader_300cm_lean_m"] == pytest.approx(0.1 * mean_depth, abs=0.02)


def test_returns_and_intensity_are_those_of_each_cylinder():
    points = cone(3000)
    is_inner = np.hypot(points[:, 0], points[:, 1]) < 0.5
    number = np.where(is_inner, 1, 2)
    tree = leader(points, intensity=100 * number, return_number=number, number_of_returns=number)
    expected = {
        "returns_leader_tip_first_share": 1,
        "returns_leader_top_first_share": 1 / 4,
        "intensity_leader_top_mean": 175,
        "intensity_leader_top_sd": 100 * np.sqrt(3 / 16),
        "intensity_leader_crown_single_mean": 100,
        "intensity_leader_crown_later_mean": 200,
    }
    assert tree[list(expected)].to_dict() == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("density", [50, 300, 3000])
@pytest.mark.parametrize(("east", "higher"), [(2.4, 1.5), (2.4, 4), (3.5, 6)])
def test_a_taller_neighbour_in_the_segment_hardly_changes_the_leader(density, east, higher):
    own, other = cone(density), neighbour(density, east, higher)
    alone, crowded = leader(own), leader(np.r_[own, other])
    assert crowded["leader_overtopped_m"] == pytest.approx(other[:, 2].max() - TOP)
    names = ["leader_tip_depth_mean_m", "leader_top_depth_q50_m", "leader_top_radius_m"]
    assert crowded[names].tolist() == pytest.approx(alone[names].tolist(), rel=0.1)


def test_a_twig_over_the_top_is_passed_over():
    twig = np.array([[0.1, 0, TOP + 2], [0.1, 0.05, TOP + 2.1]])
    assert leader(np.r_[cone(1000), twig])["leader_overtopped_m"] == pytest.approx(2.1)


@pytest.mark.parametrize("density", [50, 3000])
def test_an_apex_at_the_edge_of_its_segment_is_found(density):
    points = cone(density)
    assert leader(points[points[:, 0] > -0.1])["leader_overtopped_m"] == 0


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_any_few_points_have_an_apex_among_them(seed, count):
    points = np.random.default_rng(seed).integers(0, 4, (count, 3)) * [0.5, 0.5, 2.0]
    tree = leader(points)
    assert points[:, 2].max() - tree["leader_overtopped_m"] in points[:, 2]
    assert 0 <= tree["leader_tip_depth_mean_m"] <= 1.5
