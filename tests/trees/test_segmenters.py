import numpy as np
import pytest
import shapely

import silvarum
from silvarum.errors import InputError
from silvarum.pipeline.trees.products import METHODS, choose_segmenter
from silvarum.points.cloud import Cloud
from silvarum.simulate import Forest, Scanner
from silvarum.simulate.variety import varied_scan
from silvarum.trees.crowns import Crowns, Segments
from silvarum.trees.scoring import LabelledPoints
from silvarum.trees.segmentation.detector import Segmenter3D, shipped_model
from silvarum.trees.segmentation.learning import LabelledGrowth, pretrain
from silvarum.trees.segmentation.thinning import thin
from silvarum.trees.tops import LocalMaxima


def cones(*trees, density=25):
    """Solid cones (x, y, height, radius, base) over flat ground."""
    random = np.random.default_rng(0)
    parts = [(*random.uniform(0, 30, (2, 3000)), np.zeros(3000), np.zeros(3000))]
    for number, (x, y, height, radius, base) in enumerate(trees):
        depth, outward, turn = random.random((3, int(density * np.pi * radius**2))) ** [[0.5], [0.15], [1]]
        depth[0] = 0
        offset = radius * depth * outward * np.exp(2j * np.pi * turn)
        parts.append(
            (x + offset.real, y + offset.imag, height - depth * (height - base), depth * 0 + number + 1)
        )
    x, y, z, tree = np.concatenate(parts, axis=1)
    return Cloud({"x": x, "y": y, "z": z, "height": z, "true_tree": tree})


def score(cloud, segmenter):
    truth = LabelledPoints(Segments.from_ids(cloud, cloud["true_tree"]), complete=True)
    return truth.compare(cloud, segmenter(cloud))


@pytest.fixture(params=METHODS)
def segmenter(request):
    return choose_segmenter("--method", request.param, LocalMaxima(), None)


def test_touching_cones_are_told_apart(segmenter):
    cloud = cones((10, 10, 22, 2.6, 9), (15, 10, 19, 2.4, 8), (22, 22, 12, 1.8, 4))
    assert score(cloud, segmenter).f1 == 1
    assert (segmenter(cloud).tree[cloud.z == 0] == -1).all()


def test_point_order_does_not_matter(segmenter):
    cloud = Scanner(12).scan(Forest.grow(35, types=["mountain"], seed=5))
    cloud = cloud.having(**{name: cloud[name].round(1) for name in ("x", "y", "z", "height")})  # many ties
    order = np.random.default_rng(0).permutation(len(cloud))
    assert np.array_equal(segmenter(cloud).tree[order], segmenter(cloud.take(order)).tree)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_bare_ground_has_no_trees(segmenter, count):
    segments = segmenter(cones().take(slice(count)))
    assert len(segments.apex) == 0
    assert segments.tree.tolist() == [-1] * count


def test_a_tree_under_another_is_found_only_in_three_dimensions():
    cloud = cones((15, 15, 26, 3.5, 14), (16.5, 15, 8, 1.3, 2), density=60)
    assert score(cloud, Segmenter3D()).f1 == 1
    assert len(choose_segmenter("--method", "dalponte", LocalMaxima(), None)(cloud).apex) == 1


@pytest.mark.parametrize("density", [5, 50])
@pytest.mark.parametrize("pitch", [0, 0.5, 1])
def test_a_house_without_a_class_is_no_tree_but_its_neighbour_is(pitch, density):
    random = np.random.default_rng(0)
    along, across = random.uniform(-1, 1, (2, 126 * density)) * [[7], [4.5]]
    place = (along + 1j * across) * np.exp(0.6j) + 12 + 12j
    z = 4 + pitch * (4.5 - np.abs(across)) + random.normal(0, 0.03, len(along))
    tree = cones((20, 8, 12, 2, 3))
    tree = tree.take(tree["true_tree"] == 1)
    ground = np.array([1, 1j]) @ random.uniform(-5, 35, (2, 1600 * min(density, 10)))
    turned = (ground - 12 - 12j) * np.exp(-0.6j)
    ground = ground[(np.abs(turned.real) > 7) | (np.abs(turned.imag) > 4.5)]
    columns = {
        "x": np.concatenate([tree.x, place.real, ground.real]),
        "y": np.concatenate([tree.y, place.imag, ground.imag]),
        "z": np.concatenate([tree.z, z, np.zeros(len(ground))]) + 100,
        "classification": np.repeat(np.uint8([1, 2]), [len(tree) + len(z), len(ground)]),
    }
    found = silvarum.trees_segment(Cloud(columns), crs="local").trees
    assert found[["x", "y"]].to_numpy().tolist() == [pytest.approx([20, 8], abs=1)]


def test_a_drone_scan_of_an_unseen_stand_type_gives_saplings_too():
    cloud = Scanner(350).scan(Forest.grow(20, types=["black spruce"], seed=700_000))
    compared = score(cloud, Segmenter3D())
    assert compared.f1 > 0.8
    assert compared.detected["height_m"][compared.detected["matched"]].min() < 1
    assert cloud["height"][Segmenter3D(min_height=3)(cloud).apex].min() >= 2.99


def test_a_crown_has_the_cone_s_area_and_base_despite_shrubs_under_it():
    cloud = cones((15, 15, 20, 3, 8), (15, 15, 1, 2.5, 0.3), density=400)
    crowns = Crowns.of(cloud, Segments.from_ids(cloud, cloud["true_tree"] > 0))
    assert crowns.area_m2[0] == pytest.approx(np.pi * 9, rel=0.05)
    assert crowns.base_m[0] == pytest.approx(8, abs=0.1)


def test_a_crown_of_one_point_is_a_valid_polygon():
    cloud = cones((5, 5, 3, 0.12, 2))
    crowns = Crowns.of(cloud, Segments.from_ids(cloud, cloud["true_tree"]))
    outline = shapely.Polygon(crowns.outline[0, : crowns.corners[0]])
    assert outline.is_valid
    assert outline.area > 0


def test_a_vast_cloud_is_refused():
    far = np.array([0, 9000.0])
    with pytest.raises(InputError, match="trees_segment"):
        Segmenter3D()(Cloud({"x": far, "y": far, "z": far, "height": far}))


def test_pretraining_gives_networks_of_the_shipped_shapes_that_find_trees():
    model = pretrain(
        [LabelledGrowth(thin(cloud), cloud["true_tree"]) for cloud in map(varied_scan, range(8))]
    )
    sizes = [
        [each.apex.size, *((step.link.size, step.top.size) for step in [*each.early, *each.late])]
        for each in (model, shipped_model())
    ]
    assert sizes[0] == sizes[1]
    assert score(Scanner(20).scan(Forest.grow(40, types=["spruce"], seed=99)), Segmenter3D(model)).f1 > 0.3
