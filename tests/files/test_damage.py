import tracemalloc

import laspy
import numpy as np
import pytest

import silvarum
from silvarum.errors import InputError
from silvarum.points.header import BadFile
from silvarum.points.las import LasFile

VLRS, COUNT, SCALES, BOUNDS, EVLRS, LONG_COUNT = 100, 107, 131, 179, 243, 247  # places in a header


def read_all(path, **options):
    file = LasFile.open(str(path))
    return np.concatenate([file.read(part, **options).array for part in file.ranges(10**6)])


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    ("form", "change", "cause"),
    [
        (1, (COUNT, "I", 4_000_000_000), "claims 4,000,000,000 points"),
        (6, (LONG_COUNT, "Q", 2**60), "claims 1,152,921"),
        (1, (COUNT, "I", 0), "claims 0 points"),
        (1, (VLRS, "I", 2**31), "records do not fit"),
        (6, (EVLRS, "I", 2**31), "extended records"),
        (1, (BOUNDS, "d", 1e15), "wider than the Earth"),
        (1, (SCALES, "d", 0), "scales"),
        (1, (105, "H", 3), "3 bytes"),
        (1, (0, "4s", b"PK"), "not a LAS"),
    ],
)
def test_absurd_headers_are_refused_on_opening(tmp_path, forest, write, patch, suffix, form, change, cause):
    path = patch(write(tmp_path / f"a.{suffix}", forest(10), form=form), *change)
    with pytest.raises(BadFile, match=cause):
        LasFile.open(str(path))


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize("kept", [100, 300, 2000, -30])
def test_truncated_files_are_named(tmp_path, forest, write, cli, suffix, kept):
    path = write(tmp_path / f"a.{suffix}", forest(20))
    path.write_bytes(path.read_bytes()[:kept])
    result = cli("measure", path, "-o", tmp_path / "out")
    assert result.status == 2
    assert f"a.{suffix} is truncated" in result.err


def test_a_count_that_would_lose_points_is_refused_but_padding_is_not(tmp_path, forest, write, patch):
    path = write(tmp_path / "a.las", forest(10))
    path.write_bytes(path.read_bytes() + bytes(28 * 4))
    assert LasFile.open(str(path)).count == 300
    with pytest.raises(BadFile, match="claims 200 points of its 300"):
        LasFile.open(str(patch(write(path, forest(10)), COUNT, "I", 200)))


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    "bounds",
    [
        (0, 0, 0, 0),
        (500_000, 500_060, 4_500_000, 4_500_060),
        (500_010, 500_000, 4_500_010, 4_500_000),
        (5_000_600, 5_000_000, 45_000_600, 45_000_000),
        (9e6, 0, 9e6, 0),
        (np.nan,) * 4,
    ],
    ids=["zero", "inverted", "small", "unscaled", "vast", "nan"],
)
def test_wrong_bounds_change_nothing(tmp_path, forest, write, patch, suffix, bounds):
    path = write(tmp_path / f"a.{suffix}", forest())
    right = silvarum.measure(path, products="chm")
    wrong = silvarum.measure(patch(path, BOUNDS, "4d", *bounds), products="chm")
    assert wrong.summary["points"]["used"] == 10_800
    assert wrong.chm.grid == right.chm.grid
    np.testing.assert_array_equal(wrong.chm.values, right.chm.values)


def damaged_copies(path, count):
    """Yield after each change to the compressed points: a flipped bit, random bytes, zeros, ones."""
    random, good = np.random.default_rng(0), path.read_bytes()
    start = LasFile.open(str(path)).header().points_at + 40
    for trial in range(count):
        place = int(random.integers(start, start + 80 if trial % 5 == 0 else len(good) - 2000))
        bit = bytes([good[place] ^ 1 << int(random.integers(8))])
        new = [bit, random.bytes(16), bytes(512), b"\xff" * 512][trial % 4]
        path.write_bytes(good[:place] + new + good[place + len(new) :])
        yield


@pytest.mark.parametrize("form", [1, 6])
def test_a_decoding_process_reports_damage_in_the_same_words(
    tmp_path, forest, write, capfd, monkeypatch, form
):
    def outcome(parallel):
        try:
            return read_all(path, parallel=parallel).tobytes()
        except BadFile as error:
            return str(error)

    monkeypatch.setattr("silvarum.points.decoding.processes._FEWEST_POINTS", 0)
    path = write(tmp_path / "a.laz", forest(), form=form)
    outcomes = [(outcome(True), outcome(False)) for _ in damaged_copies(path, 12)]
    assert all(here == apart for here, apart in outcomes)
    assert sum(isinstance(here, str) for here, _ in outcomes) > 6
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", [1, 6])
def test_damaged_laz_never_gives_wrong_coordinates_or_a_panic(tmp_path, forest, write, capfd, form):
    path = write(tmp_path / "a.laz", forest(), form=form)
    good, refused = read_all(path), 0
    for _ in damaged_copies(path, 100):
        try:
            points = read_all(path, fields=())
        except BadFile as error:
            assert "a.laz is corrupt" in str(error)
            refused += 1
        else:
            assert all((points[axis] == good[axis]).all() for axis in "XYZ")
    assert refused > 70
    assert capfd.readouterr().err == ""


def test_verifying_also_finds_damaged_attributes(tmp_path, forest, write):
    path = write(tmp_path / "a.laz", forest(), form=6)
    good, missed = read_all(path), 0
    for _ in damaged_copies(path, 60):
        try:
            missed += (read_all(path, verify=True) != good).sum() > 1
        except BadFile:
            continue
    assert missed <= 2  # a stream can end in the right place by chance


@pytest.mark.parametrize("length", [300, 30_000])
@pytest.mark.parametrize("fill", ["random", "zeros"])
def test_damaged_las_is_refused(tmp_path, forest, write, patch, length, fill):
    path = write(tmp_path / "a.las", forest())
    new = np.random.default_rng(0).bytes(length) if fill == "random" else bytes(length)
    patch(path, 100_000, f"{length}s", new)
    with pytest.raises(InputError, match=r"a\.las is corrupt"):
        silvarum.measure(path)
    assert silvarum.check(path).exit_status == 2


def test_skip_bad_reports_files_and_leaves_holes(tmp_path, forest, write, patch, cli):
    tiles = [write(tmp_path / f"in/{n}.laz", forest(west=500_000 + 60 * n)) for n in range(4)]
    tiles[0].write_bytes(tiles[0].read_bytes()[:5000])
    patch(tiles[2], 9000, "2000s", b"")
    refused = cli("measure", tmp_path / "in", "-o", tmp_path / "out")
    assert (refused.status, "0.laz is truncated" in refused.err, "--skip-bad" in refused.err) == (
        2,
        True,
        True,
    )
    assert not (tmp_path / "out/chm.tif").exists()
    result = silvarum.measure(tmp_path / "in", skip_bad=True)
    assert [each["file"] for each in result.summary["skipped_files"]] == [str(tiles[0]), str(tiles[2])]
    assert result.summary["points"]["used"] == len(laspy.read(tiles[1])) * 2
    assert np.isnan(result.chm.values[0][:, 65:115]).all()
    assert [path.name for path in silvarum.ground(tiles, skip_bad=True).paths] == ["1.laz", "3.laz"]


@pytest.mark.parametrize("in_header", [True, False])
def test_one_point_at_the_origin_costs_no_memory_for_the_space_between(
    tmp_path, forest, write, patch, in_header
):
    points = forest()
    points["x"][-1] = points["y"][-1] = 1
    path = write(tmp_path / "a.las", points, scale=0.01)
    if not in_header:
        patch(path, BOUNDS, "4d", 500_060, 500_000, 4_500_060, 4_500_000)
    silvarum.measure(write(tmp_path / "warm.las", forest(10)), products="tops")
    tracemalloc.start()
    result = silvarum.measure(path, products="tops")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ((result.tops.height_m > 17).sum(), result.summary["points"]["read"]) == (36, 10_800)
    assert peak < 100e6


def test_a_header_that_covers_one_corner_of_a_wide_tile_is_not_damage(tmp_path, forest, write, patch):
    path = write(tmp_path / "a.las", forest(1600, density=0.002))
    patch(path, BOUNDS, "4d", 500_010, 500_000, 4_500_010, 4_500_000)
    assert silvarum.check(path).exit_status == 0


@pytest.mark.parametrize("place", [3000, 7000, 10_000])
def test_damaged_early_laz_is_refused(data, tmp_path, patch, place):
    path = tmp_path / "early.laz"
    path.write_bytes((data / "points/formats/simple-laszip-compressor-version-1.2r0.laz").read_bytes())
    with pytest.raises(BadFile, match="damaged"):
        read_all(patch(path, place, "B", 0))


def test_layered_points_that_claim_early_compression_are_refused(tmp_path, forest, write, patch):
    path = write(tmp_path / "a.laz", forest(10), form=6)
    patch(path, LasFile.open(str(path)).header().vlrs[-1].data, "H", 1)
    with pytest.raises(BadFile, match="compression record"):
        read_all(path)


def test_a_run_finds_damage_to_the_intensity_layer_alone(tmp_path, forest, write, patch):
    path = write(tmp_path / "a.laz", forest(), form=6)
    good = path.read_bytes()
    for place in range(len(good) - 12_000, len(good) - 6000, 1000):  # intensity is the last layer that varies
        path.write_bytes(good)
        with pytest.raises(BadFile):
            read_all(patch(path, place, "8s", b"damaged!"), fields=())
