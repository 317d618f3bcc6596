"""Virtual point clouds, files that are not LAS, and records that other readers stumble over."""

import json
import zipfile

import laspy
import numpy as np
import pytest

import silvarum
from silvarum.engine.resources import Resources
from silvarum.errors import InputError
from silvarum.pipeline.survey.clips import read_clips
from silvarum.points.las import LasFile
from silvarum.points.survey import Survey, find_sources


def write_vpc(path, *links):
    overview = {"href": "./overview.copc.laz", "roles": ["overview"]}
    items = [{"assets": {"overview": overview, "data": {"href": link, "roles": ["data"]}}} for link in links]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return path


def test_a_virtual_point_cloud_gives_its_data_files_once(tmp_path, forest, write):
    tiles = [write(tmp_path / f"my tiles/{name}.laz", forest(5)) for name in "abcd"]
    links = "./my tiles/a.laz", "my tiles\\b.laz", str(tiles[2]), tiles[3].as_uri()
    vpc = write_vpc(tmp_path / "all.VPC", *links)
    assert find_sources([vpc, tiles[0]]) == find_sources(tmp_path / "*.VPC") == [*map(str, tiles)]


def test_a_tile_that_a_virtual_point_cloud_has_lost_is_named(tmp_path, forest, write):
    write(tmp_path / "a.laz", forest(20))
    vpc = write_vpc(tmp_path / "all.vpc", "a.laz", "gone.laz")
    with pytest.raises(InputError, match=r"gone\.laz cannot be read"):
        silvarum.measure(vpc)


@pytest.mark.parametrize("content", ["", "[]", '{"features": []}', '{"features": [{"assets": {}}]}'])
def test_a_broken_virtual_point_cloud_is_refused(tmp_path, content):
    (tmp_path / "a.vpc").write_text(content)
    with pytest.raises(InputError, match=r"a\.vpc .*Build it again"):
        find_sources(tmp_path / "a.vpc")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("a.zip", "Unpack"),
        ("zipped.laz", "Unpack"),
        ("a.xyz", "readers.text a.xyz"),
        ("ept.json", "readers.ept"),
    ],
)
def test_what_cannot_be_read_gets_true_advice(tmp_path, cli, name, advice):
    if "zip" in name:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("a.laz", "LASF")
    else:
        (tmp_path / name).write_text("1 2 3\n")
    for given in tmp_path / name, tmp_path:
        result = cli("measure", given, "-o", tmp_path / "out")
        assert result.status == 2
        assert advice in result.err
        assert "new copy" not in result.err


def test_an_object_store_gets_its_web_address():
    with pytest.raises(InputError, match=r"https://tiles\.s3\.amazonaws\.com/2020/a\.laz"):
        find_sources("s3://tiles/2020/a.laz")


@pytest.mark.parametrize(
    ("stored", "names"),
    [
        ((b"same__", b"same__"), ["same__", "same___2"]),
        ((b"h\xf6he__", b"user_data"), ["höhe__", "user_data_2"]),
    ],
)
def test_repeated_and_latin1_names_are_read_and_copied(tmp_path, forest, write, stored, names):
    las = laspy.read(write(tmp_path / "in/a.las", forest(20)))
    placeholders = [letter * len(name) for letter, name in zip("PQ", stored, strict=True)]
    for value, name in enumerate(placeholders, 1):
        las.add_extra_dim(laspy.ExtraBytesParams(name, np.uint16, description="RRRR"))
        las[name][:] = value
    las.vlrs.append(laspy.VLR("SSSS", 1, "", b""))
    las.write(tmp_path / "in/a.las")
    content = (tmp_path / "in/a.las").read_bytes()
    for old, new in zip(
        [*placeholders, "RRRR", "SSSS"], [*stored, b"\xe9t\xe9s", b"\xe9t\xe9s"], strict=True
    ):
        content = content.replace(old.encode(), new, 1)
    (tmp_path / "in/a.las").write_bytes(content)
    result = silvarum.trees_segment(tmp_path / "in", output=tmp_path / "out")
    copy = LasFile.open(str(tmp_path / "out/a.las"))
    assert [set(copy.values(name)) for name in names] == [{1}, {2}]
    assert len(np.unique(copy.values("tree_id"))) == len(result.trees) + 1


@pytest.mark.parametrize(
    "name", ["extra_latin1", "extra_named_intensity", "extra_repeated", "vlr_latin1_user"]
)
def test_the_awkward_records_are_measured(faults, name):
    path = faults / f"records/{name}.las"
    summary = silvarum.measure(path, products="chm").summary
    assert summary["points"]["read"] == LasFile.open(str(path)).count > 0


def test_las_15_counts_time_from_its_own_offset(faults):
    path = faults / "records/las15.las"
    row = silvarum.plots(path, plots=faults / "records/plots2026.csv").plots.iloc[0]
    assert (row["status"], row["acquisition"][:4]) == ("ok", "2026")
    survey = Survey.open([str(path)])
    (clip,) = read_clips(survey, np.array([survey.files[0].bounds]), Resources.given(workers=1))
    start = np.datetime64("1980-01-06") + np.timedelta64(int(clip.gps_time[0] + 1e9), "s")
    assert str(start).startswith("2026")


def test_the_copy_that_qgis_makes_to_show_a_tile_is_passed_over(tmp_path):
    for name in ("a.1.LAS", "a.1.copc.laz", "b.copc.laz"):
        (tmp_path / name).touch()
    expected = [str(tmp_path / "a.1.LAS"), str(tmp_path / "b.copc.laz")]
    assert find_sources(tmp_path) == find_sources(tmp_path / "*") == expected
    assert find_sources(tmp_path / "a.1.copc.laz") == [str(tmp_path / "a.1.copc.laz")]
