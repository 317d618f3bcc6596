import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.distance import pdist

from silvarum.points.cloud import Cloud
from silvarum.trees.id_rows import id_rows
from silvarum.trees.labelled import IdField, floor_of
from silvarum.trees.variables.alpha_shape import AlphaShape
from silvarum.trees.variables.colour import RGB
from silvarum.trees.variables.describe import QUICK_VARIABLES, describe_trees
from silvarum.trees.variables.neighbours import with_neighbours
from silvarum.trees.variables.statistics import deviation, mean, quantile, summarise

CUBE = np.mgrid[:7, :7, :7].reshape(3, -1).T * 0.5


def one_tree(points, **fields):
    cloud = Cloud(dict(zip("xyz", np.array(points, float).T, strict=True)) | fields)
    return describe_trees(cloud, np.ones(len(cloud), int)).iloc[0]


@given(st.integers(0, 10**6), st.integers(8, 400), st.floats(0.2, 2))
def test_alpha_volume_agrees_with_qhull(seed, count, spread):
    points = np.random.default_rng(seed).normal(size=(count, 3)) * [spread, spread, 2]
    corners = points[Delaunay(points).simplices]
    edges = corners[:, 1:] - corners[:, :1]
    radius = np.linalg.norm(np.linalg.solve(2 * edges, (edges**2).sum(axis=2)[..., None]), axis=(1, 2))
    expected = np.abs(np.linalg.det(edges))[radius <= 1].sum() / 6
    assert AlphaShape.of(points).volume == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("points", "volume"),
    [(CUBE, 27), (np.r_[CUBE, CUBE], 27), (CUBE * 3, 0), (CUBE * [1, 1, 0], 0), (CUBE * 0, 0), (CUBE[:1], 0)],
)
def test_lattices_repeats_and_flat_trees_have_their_true_volume(points, volume):
    assert one_tree(points)["vol_concave"] == pytest.approx(volume, abs=2e-3)


def test_a_large_alpha_gives_the_convex_hull():
    points = np.random.default_rng(0).normal(size=(30, 3))
    assert len(AlphaShape.of(points, alpha=1e4).surface) == len(ConvexHull(points).simplices)


def test_a_cone_has_its_closed_form_variables():
    turn, z = (each.ravel() for each in np.meshgrid(np.arange(40) * np.pi / 20, np.linspace(0, 10, 51)))
    radius = 2 * (1 - z / 10)
    tree = one_tree(np.c_[radius * np.cos(turn), radius * np.sin(turn), z + 300])
    expected = {
        "Zq99": np.quantile(z, 0.99),
        "Zq999": np.quantile(z, 0.999),
        "CRR": 0.5,
        "pointedness": 0.5,
        "vertical_variability": z.std(ddof=1),
        "CV_Z": z.std(ddof=1) / 5,
        "widest_distance": 4,
        "relative_height_widest": 0,
        "top_angle": 2 * np.degrees(np.arctan(0.2)),
        "height_m": 10,
    }
    assert tree[list(expected)].to_dict() == pytest.approx(expected)
    assert tree["crown_diameter_m"] == pytest.approx(4.2, rel=0.01)


@given(st.integers(0, 10**6))
def test_the_crown_width_is_that_of_the_widest_slice(seed):
    points = np.random.default_rng(seed).normal(size=(190, 3))
    z = points[:, 2] - points[:, 2].min()
    slices = z // (40 * z.max() / 190)
    widest = max(pdist(points[slices == each, :2]).max(initial=0) for each in set(slices))
    assert one_tree(points)["widest_distance"] == pytest.approx(widest)


def test_colour_indices_follow_the_literature_and_skip_black():
    colours = np.array([[50, 100, 30], [10, 10, 20], [0, 0, 0]], np.uint16)
    tree = one_tree(CUBE[:3], **dict(zip(RGB, colours.T, strict=True)))
    assert tree[["NGRDI", "VARI"]].tolist() == pytest.approx([(1 / 3 + 0) / 2, 50 / 120])


def test_variables_ignore_order_compass_and_colour_depth(plots):
    plot = plots[0]
    x, y = plot.cloud.x.round(2), plot.cloud.y.round(2)
    shallow = {band: plot.cloud[band] // 256 for band in RGB}
    cloud = plot.cloud.having(x=x, y=y, height=plot.height.round(2), **shallow)
    turned = (x - 500_000 + 1j * (y - 6_700_000)) * np.exp(0.7j)
    other = cloud.having(x=turned.real, y=turned.imag, **{band: shallow[band] * 257 for band in RGB})
    order = np.random.default_rng(0).permutation(len(cloud))
    before, after = (
        with_neighbours(describe_trees(*each)).drop(columns=["x", "y"])
        for each in ((cloud, plot.ids), (other.take(order), plot.ids[order]))
    )
    pd.testing.assert_frame_equal(before, after, rtol=1e-3, atol=1e-3)


def test_no_trees_give_the_same_columns():
    cloud = Cloud(dict(zip("xyz", CUBE.T, strict=True)))
    assert list(describe_trees(cloud, np.zeros(len(cloud), int)).columns) == list(one_tree(CUBE).index)


def test_missing_ids_of_other_tools_are_no_tree():
    values = np.array([np.nan, -1, 0, 7, 2**31 - 1, np.finfo(float).max])
    assert IdField("treeID").ids(values).tolist() == [0, 0, 0, 7, 0, 0]


def test_what_heights_count_from(plots):
    plot = plots[0]
    raw = plot.cloud.having(classification=np.ones(len(plot.ids), np.uint8))
    trees, some = plot.ids > 0, np.where(plot.ids % 2, plot.ids, 0)
    heights, high = raw.having(z=plot.height), plot.height > 2
    assert floor_of(raw, plot.ids) == "terrain"
    assert floor_of(raw.having(z=plot.height + 3), plot.ids) == "terrain"
    assert floor_of(raw.take(trees).having(z=raw.z[trees] + 500), plot.ids[trees]) == "own"
    assert floor_of(heights.take(trees), plot.ids[trees]) == "zero"
    assert floor_of(heights.take(high), some[high]) == "zero"


@pytest.mark.parametrize(
    "wanted", [QUICK_VARIABLES, ["top_angle"], ["intensity_tip_cv", "height_m_relative"]]
)
def test_some_variables_have_the_values_that_they_have_among_all(plots, wanted):
    cloud = plots[0].cloud.having(height=plots[0].height)
    whole = with_neighbours(describe_trees(cloud, plots[0].ids))
    some = with_neighbours(describe_trees(cloud, plots[0].ids, wanted), wanted)
    assert len(some.columns) <= len(wanted) + 5
    pd.testing.assert_frame_equal(some[list(wanted)], whole[list(wanted)])


@given(st.integers(0, 10**6), st.sampled_from([3, 1000]), st.floats(0, 100))
def test_statistics_agree_with_numpy(seed, distinct, percent):
    random, percent = np.random.default_rng(seed), round(percent, 1)
    counts = random.integers(1, 60, 5)
    values = random.integers(0, distinct, counts.sum()).astype(float)
    kinds = random.integers(0, 2, counts.sum()).astype(np.int32)
    kinds[np.cumsum(counts) - 1] = 1
    wanted = {
        "mean": mean(0, 1),
        "sd": deviation(0, 1),
        "q": quantile(0, percent, 1),
        "median": quantile(0, 50, 1),
    }
    found = summarise(counts, values[None], kinds, wanted)
    for tree in range(len(counts)):
        own = values[(np.repeat(np.arange(len(counts)), counts) == tree) & (kinds == 1)]
        expected = [own.mean(), own.std(), *np.percentile(own, [percent, 50])]
        assert [found[name][tree] for name in wanted] == pytest.approx(expected, abs=1e-6)


@given(st.lists(st.integers(0, 2**53), unique=True, max_size=300), st.integers(0, 300))
def test_ids_find_their_rows(ids, known):
    expected = [row if row < known else -1 for row in range(len(ids))]
    assert id_rows(np.array(ids, np.int64), np.array(ids[:known], np.int64)).tolist() == expected
