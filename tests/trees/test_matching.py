import numpy as np
import pandas as pd
import pytest
import shapely

from silvarum.points.cloud import Cloud
from silvarum.trees.matching import match_boxes, match_nearest, match_points, match_stems
from silvarum.trees.scoring import BOX, CrownBoxes, StemMap


def trees(*rows):
    return pd.DataFrame(list(rows), columns=["x", "y", "height_m"], dtype=float)


def pairs(matches):
    return sorted(zip(matches.reference.tolist(), matches.detected.tolist(), strict=True))


@pytest.mark.parametrize(("top", "matched"), [((4.8, 0, 20), 1), ((5, 0, 20), 0), ((3, 0, 16), 0)])
def test_a_20_m_stem_matches_within_4_9_m_in_three_dimensions(top, matched):
    assert len(match_stems(trees((0, 0, 20)), trees(top)).reference) == matched


def test_a_stem_without_a_height_matches_by_position():
    assert pairs(match_stems(trees((0, 0, np.nan)), trees((9, 0, 30), (1, 0, 12)))) == [(0, 1)]


def test_the_nearest_rule_uses_up_a_tree_whose_nearest_is_taken():
    stems, tops = trees((0, 0, 20), (4.5, 0, 20)), trees((0.5, 0, 20), (1, 0, 20))
    assert pairs(match_stems(stems, tops)) == [(0, 0), (1, 1)]
    assert pairs(match_nearest(stems, tops)) == [(0, 0)]


def test_points_match_only_above_half_overlap():
    assert pairs(match_points(np.array([0, 0, 0, 1, 1, -1]), np.array([4, 4, 2, 3, -1, -1]))) == [(0, 4)]


def test_boxes_are_paired_for_the_greatest_total_overlap():
    reference = np.array([[0, 0, 10, 10], [3, 0, 13, 10], [50, 0, 60, 10.0]])
    detected = np.array([[1, 0, 11, 10], [-2, 0, 8, 10], [57, 0, 67, 10.0]])
    assert pairs(match_boxes(reference, detected)) == [(0, 1), (1, 0)]


def test_trees_outside_the_area_can_match_but_are_not_counted():
    plot = StemMap(trees((9, 5, 20), (2, 2, 8), (30, 5, 20)), shapely.box(0, 0, 10, 10))
    compared = plot.compare_table(trees((11, 5, 20), (5, 9, 3)))
    assert compared.scores() == {
        "reference_trees": 2,
        "detected_trees": 1,
        "precision": 0,
        "recall": 0.5,
        "f1": 0,
        "understorey_recall": 0,
    }
    assert compared.by_height()["height_m"].tolist() == ["2 to 5", "5 to 10", "20 to 30"]


def test_finding_nothing_scores_zero():
    assert StemMap(trees((1, 1, 9)), shapely.box(0, 0, 5, 5)).compare_table(trees()).f1 == 0


def test_a_point_is_of_the_box_that_it_is_most_central_in():
    boxes = pd.DataFrame([(0, 0, 10, 10), (7, 3, 11, 7)], columns=BOX)
    x = np.array([1.0, 7.1, 9, 10.5, 12, 30])
    cloud = Cloud({"x": x, "y": np.full(6, 5.0), "z": np.arange(6.0)})
    segments, is_known = CrownBoxes(boxes, shapely.box(0, 0, 20, 20)).labels(cloud)
    assert segments.tree.tolist() == [0, 0, 1, 1, -1, -1]
    assert is_known.tolist() == [True] * 5 + [False]
