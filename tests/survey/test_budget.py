"""Too little memory is refused with the need, and that much is then enough."""

import re

import numpy as np
import pytest

import silvarum
from silvarum.engine.job import Job, Workload
from silvarum.points.cloud import Cloud

OPTIONS = {"products": "dtm", "resolution": 5}


@pytest.fixture
def heavy_points(monkeypatch):
    """Each point counts as a few thousand, so that a small cloud stands for a drone's."""
    monkeypatch.setattr(Job, "workloads", (Workload(10, 300_000, 0),))
    monkeypatch.setattr("silvarum.engine.budget.STORED_BYTES_PER_POINT", 100_000)


def stated_need(points):
    with pytest.raises(silvarum.InputError, match="Allow that much") as refusal:
        silvarum.measure(points, memory="500MB", **OPTIONS)
    return float(re.search(r"([\d.]+)GB", str(refusal.value))[1])


def test_a_dense_file_is_refused_before_it_is_decoded(landscape, heavy_points, monkeypatch):
    cloud = landscape(40)
    with monkeypatch.context() as patch:
        patch.setattr("silvarum.engine.decode.Decode.__call__", lambda _: pytest.fail("decoded"))
        need = stated_need(cloud)
        with pytest.raises(silvarum.InputError, match=f"{need:g}GB"):
            silvarum.measure(cloud, memory=f"{need - 0.1:g}GB", **OPTIONS)
    assert np.isfinite(silvarum.measure(cloud, memory=f"{need}GB", **OPTIONS).raster("dtm").values).any()


def test_the_need_of_a_patch_that_the_header_hides_is_right_the_first_time(landscape, heavy_points):
    cloud = Cloud.join([landscape(240, density=0.05), landscape(30, density=4, seed=1)])
    result = silvarum.measure(cloud, memory=f"{stated_need(cloud)}GB", **OPTIONS)
    assert np.isfinite(result.raster("dtm").values).any()


@pytest.mark.parametrize("megabytes", [512, 768])
def test_a_small_container_runs_with_the_default_memory(landscape, monkeypatch, assert_same, megabytes):
    cloud = landscape(30)
    roomy = silvarum.measure(cloud, **OPTIONS)
    monkeypatch.setattr("silvarum.engine.resources._machine_memory", lambda: megabytes * 10**6)
    assert_same(roomy, silvarum.measure(cloud, **OPTIONS))
