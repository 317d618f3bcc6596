import base64
import io
import re

import laspy
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

import silvarum
from silvarum.pipeline.survey import side_by_side
from silvarum.points import chunks
from silvarum.report.gallery import Portrait, gallery_page
from silvarum.report.sketch import RED
from silvarum.simulate import Forest, Scanner
from silvarum.trees.strays import stray_points


@pytest.fixture(scope="module", params=[(10, 45), (30, 35), (120, 25)], ids=str)
def scanned_trees(request):
    """The points of each tree in a simulated scan, at some pulses a square metre and plot size."""
    density, size = request.param
    scan = Scanner(density=density).scan(Forest.grow(size, types=["mixed"], seed=77), seed=77)
    points, ids = np.column_stack([scan.x, scan.y, scan.z]), scan["true_tree"]
    return [points[ids == each] for each in np.unique(ids[ids > 0])]


def test_rightly_labelled_trees_seldom_have_strays(scanned_trees):
    assert np.mean([stray_points(tree).any() for tree in scanned_trees]) < 0.03


def test_points_taken_from_another_crown_are_stray(scanned_trees):
    everything, found = np.concatenate(scanned_trees), []
    for tree in (each for each in scanned_trees if len(each) >= 50):
        away = KDTree(tree[:, :2]).query(everything[:, :2], distance_upper_bound=4)[0]
        foreign = everything[(away > 2.5) & (away < 4)][:3]
        found += stray_points(np.r_[tree, foreign])[len(tree) :].tolist()
    assert len(found) > 30
    assert np.mean(found) > 0.9


def test_a_clump_beside_or_over_a_crown_is_stray_but_none_beneath_it():
    crown = np.random.default_rng(0).uniform(-1, 1, (600, 3)) + np.array([0, 0, 10])
    own, foreign = [[0, 0, 2], [0.9, 0.9, 5], [0, 0, 12.5]], [[4, 0, 10], [4.1, 0, 10], [0, 0, 15], [3, 0, 2]]
    assert np.flatnonzero(stray_points(np.r_[crown, own, foreign])).tolist() == [603, 604, 605, 606]


def written(portrait, path):
    gallery_page("plot", [portrait], shapes=1).write(path)
    text = path.read_text(encoding="utf-8")
    pngs = re.findall(r'base64,([^"]+)', text)
    return text, [np.array(Image.open(io.BytesIO(base64.b64decode(png)))) for png in pngs]


def test_a_stray_to_the_north_east_is_red_and_right_of_the_stem_in_both_views(tmp_path):
    points = np.array([*([0, 0, z] for z in range(21)), [2, 4, 10]], float)
    text, (picture, _) = written(Portrait("<b>Tree", points, points[:, 0] > 0), tmp_path / "page.html")
    rows, columns = np.nonzero(picture == RED)
    stem_rows, stem_columns = np.nonzero((picture > 4) & (picture < RED))
    metre = (np.ptp(stem_rows) - 4) / 20
    left, stem_left = columns < columns.mean(), stem_columns < stem_columns.mean()
    assert rows.mean() == pytest.approx(stem_rows.mean(), abs=1)
    assert columns[left].mean() - stem_columns[stem_left].mean() == pytest.approx(2 * metre, abs=1.5)
    assert columns[~left].mean() - stem_columns[~stem_left].mean() == pytest.approx(4 * metre, abs=1.5)
    assert "<b>" not in text


@pytest.mark.parametrize("far", [[], [[0, 0, 0]], [[900, 0, 0]], [[0, 0, 9000]]])
def test_trees_of_any_size_are_drawn(far, tmp_path):
    points = np.array([[0, 0, 0], *far], float)
    _, pictures = written(Portrait("Tree", points, np.zeros(len(points), bool)), tmp_path / "page.html")
    assert [(picture > 4).any() for picture in pictures] == [True, True]


def test_a_small_plot_is_decoded_once_and_gives_the_same_copy(plots, saved, tmp_path, monkeypatch):
    paths, decoded, decode = (
        [saved(plots[place].borfit, f"{place}.laz") for place in (0, 1)],
        [],
        chunks.decode,
    )
    monkeypatch.setattr(chunks, "decode", lambda *given: decoded.append(decode(*given)))
    silvarum.trees_gallery(paths, output=tmp_path / "held", layout="plots", workers=1)
    assert len(decoded) == 2
    monkeypatch.setattr(side_by_side, "_SMALL_CLOUD", 0)
    silvarum.trees_gallery(paths, output=tmp_path / "streamed", layout="plots", workers=1)
    assert len(decoded) > 4
    for name in ("0.laz", "1.laz.html", "gallery.csv"):
        assert (tmp_path / "held" / name).read_bytes() == (tmp_path / "streamed" / name).read_bytes()


@pytest.mark.parametrize(("ground_class", "caption"), [(2, ", 24 m tall"), (1, "")])
def test_a_crown_seen_only_at_its_top_does_not_pass_for_a_short_tree(ground_class, caption, tmp_path):
    x, y = np.mgrid[0:10, 0:10].reshape(2, -1)
    is_tree = np.arange(200) >= 100
    points = laspy.create(point_format=6)
    points.add_extra_dim(laspy.ExtraBytesParams("tree_id", "u4"))
    points.x = np.r_[x, 4 + x / 5]
    points.y = np.r_[y, 4 + y / 5]
    points.z = np.r_[np.full(100, 300), np.linspace(320.8, 324, 100)]
    points.classification = np.where(is_tree, 5, ground_class)
    points.tree_id = 7 * is_tree
    points.write(tmp_path / "plot.las")
    (page,) = silvarum.trees_gallery(tmp_path / "plot.las", output=tmp_path / "out", shapes=0).pages
    assert f"Tree 7{caption}\nPoints span 3.2 m</figcaption>" in page.read_text("utf-8")
