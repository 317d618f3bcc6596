"""Crowns' outlines against Shapely's, and tops that are taken from crowns."""

import numpy as np
import pandas as pd
import pytest
import shapely

import silvarum
from silvarum.engine.features import polygons_result
from silvarum.geo.crs import Frame
from silvarum.geo.vectors import read_layer
from silvarum.points.cloud import Cloud
from silvarum.simulate import Forest, Scanner, write_scan
from silvarum.trees.crowns import MARGIN_M, Crowns, Segments


@pytest.mark.parametrize("seed", range(5))
def test_an_outline_is_convex_and_hugs_its_tree(seed):
    random = np.random.default_rng(seed)
    ids = np.repeat(np.arange(1, 201), random.choice([1, 2, 3, 5, 40], 200))
    # On a coarse lattice, many points repeat or lie in a line.
    x, y = (random.integers(-4, 5, len(ids)) / 2 + origin for origin in (500_000, 6_700_000))
    height = np.full(len(ids), 10.0)
    cloud = Cloud({"x": x, "y": y, "z": height, "height": height})
    crowns = Crowns.of(cloud, Segments.from_ids(cloud, ids))
    result = polygons_result(crowns.outline, crowns.corners, Frame(None))
    parts = np.split(result["wkb"], np.cumsum(result["wkb_sizes"])[:-1])
    outlines = shapely.from_wkb([part.tobytes() for part in parts])
    hulls = shapely.convex_hull(shapely.multipoints(np.c_[x, y], indices=ids - 1))
    assert shapely.is_valid(outlines).all()
    assert crowns.area_m2 == pytest.approx(shapely.area(shapely.convex_hull(outlines)), abs=1e-6)
    assert shapely.covers(shapely.buffer(hulls, 1.01 * MARGIN_M), outlines).all()
    assert shapely.covers(shapely.buffer(outlines, 0.2), hulls).all()


def test_tops_are_the_same_with_and_without_crowns(tmp_path):
    write_scan(tmp_path / "scan.laz", Scanner(density=4).scan(Forest.grow(120, seed=3)))
    alone, shared = (
        read_layer(
            silvarum.measure(tmp_path / "scan.laz", products=names, output=tmp_path / names[-1]).paths["tops"]
        )
        for names in (["tops"], ["tops", "trees"])
    )
    assert len(alone) > 300
    pd.testing.assert_frame_equal(alone, shared)
