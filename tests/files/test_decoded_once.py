import laspy
import numpy as np
import pytest

from silvarum.points.cloud import Cloud
from silvarum.points.las import LasFile, decoded_once
from silvarum.points.write import write_cloud


@pytest.mark.parametrize("name", ["plot.las", "plot.laz"])
def test_held_ranges_are_the_files_own_and_edits_do_not_reach_the_next_read(name, tmp_path):
    xyz = np.random.default_rng(0).uniform(0, 30, (3, 120_000))
    write_cloud(Cloud(dict(zip("xyz", xyz, strict=True))), tmp_path / name)
    file, expected = LasFile.open(str(tmp_path / name)), laspy.read(tmp_path / name).points.array
    parts = file.ranges(50_000)
    with decoded_once([file], parallel=False):
        file.read(parts[1], ()).array["Z"] = 0
        found = [file.read(part).array for part in parts]
    assert len(found) == 3
    assert np.array_equal(np.concatenate(found), expected)
