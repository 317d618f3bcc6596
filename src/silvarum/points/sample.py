"""A few records from across a survey, for the choices that are made once for all of it."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

import laspy
import numpy as np

from silvarum.geo.crs import Frame
from silvarum.geo.grid import Bounds, common, padded, scaled, within
from silvarum.points.cloud import HIGH_NOISE, LOW_NOISE, Cloud
from silvarum.points.gps_time import FLOWN, days_of
from silvarum.points.header import BadFile
from silvarum.points.las import LasFile, Range
from silvarum.points.survey import Survey

Item = TypeVar("Item")
Result = TypeVar("Result")

_RECORDS = 50_000  # one LAZ chunk
_FEWEST_RUNS, _MOST_RUNS, _SHARE = 4, 48, 0.01
_FEWEST_FILES = 16
_PLACE_POINTS, _MOST_PLACE_POINTS, _MOST_PLACE_RUNS = 150_000, 1_500_000, 600
_NARROWEST_PLACE, _WIDEST_PLACE = 60.0, 500.0  # metres
_MOST_THREADS = 8
_ANGLE_STEP = 0.006  # degrees, in point formats 6 to 10


def runs_to_sample(survey: Survey) -> int:
    """Enough for 1% of the points, within limits. Small files make short runs, so more of them are taken."""
    in_a_run = min(_RECORDS, survey.count / len(survey.files))
    points = max(_SHARE * survey.count, _FEWEST_RUNS * _RECORDS)
    return min(max(round(points / in_a_run), min(len(survey.files), _FEWEST_FILES)), _MOST_RUNS)


def sample_survey(survey: Survey, count: int, within: Bounds | None = None) -> dict[LasFile, Cloud]:
    """About `count` runs of records, by file, with no noise or withheld points.

    They have x, y, z, class, returns, `gps_time`, `scan_angle` in degrees, and the day `flown`.
    The files with the lowest and highest floors are always among them. Damaged ones are passed over:
    the run reports those. So are files that lie outside `within`, in the CRS's units.
    """
    files = [file for file in survey.files if file.count and (within is None or _meets(file, within))]
    files.sort(key=lambda file: (file.lowest, file.bounds))
    chosen = [files[place] for place in _spread(len(files), count) if files]
    samples = side_by_side(lambda file: _sample_file(file, count // len(chosen), survey.frame), chosen)
    return {file: sample for file, sample in zip(chosen, samples, strict=True) if sample is not None}


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, in a few threads. Nothing else can run until a survey has been sampled."""
    if len(items) < 2:
        return [*map(work, items)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(work, items))


def _sample_file(file: LasFile, runs: int, frame: Frame) -> Cloud | None:
    with suppress(BadFile):
        return Cloud.join(
            [_cloud(file, file.read(run, parallel=False), frame) for run in spread_runs(file, runs)]
        )
    return None


def spread_runs(file: LasFile, count: int) -> list[Range]:
    """Up to `count` runs of a file's records, evenly from its first to its last."""
    runs = file.ranges(_RECORDS)
    return [runs[place] for place in _spread(len(runs), count)]


def sample_place(files: Sequence[LasFile], frame: Frame, x: float, y: float) -> Cloud:
    """The points of all the files in a square around a place, which is in metres; with a sample's fields.

    The square is as wide as suits the first file's density. Of over 30 million records, a part is read.
    """
    west, south, east, north = scaled(files[0].bounds, frame.xy_unit)
    width = math.sqrt(abs((east - west) * (north - south)) * _PLACE_POINTS / files[0].count)
    square = padded((x, y, x, y), min(max(_NARROWEST_PLACE, width), _WIDEST_PLACE) / 2)
    area = scaled(square, 1 / frame.xy_unit)
    runs: list[tuple[LasFile, Range]] = []
    for file in files:
        if file.count and (file is files[0] or _meets(file, area)) and len(runs) < 100 * _MOST_PLACE_RUNS:
            with suppress(BadFile):
                runs += [(file, run) for run in file.ranges(_RECORDS, area)]
    parts = [_cloud(files[0], laspy.ScaleAwarePointRecord.zeros(0, header=laspy.LasHeader()), frame)]
    chosen = [runs[place] for place in _spread(len(runs), _MOST_PLACE_RUNS) if runs]
    parts += [part for part in side_by_side(partial(_part_in, square, frame), chosen) if part is not None]
    cloud = Cloud.join(parts)
    if len(cloud) > _MOST_PLACE_POINTS:
        away = np.maximum(np.abs(cloud.x - x), np.abs(cloud.y - y))
        cloud = cloud.take(away <= np.quantile(away, _MOST_PLACE_POINTS / len(cloud)))
    return cloud


def _part_in(square: Bounds, frame: Frame, run: tuple[LasFile, Range]) -> Cloud | None:
    file, part = run
    with suppress(BadFile):
        points = file.read(part, parallel=False)
        inside = within(square, np.asarray(points.x) * frame.xy_unit, np.asarray(points.y) * frame.xy_unit)
        return _cloud(file, points[inside], frame) if inside.any() else None
    return None


def _meets(file: LasFile, bounds: Bounds) -> bool:
    west, south, east, north = common(file.bounds, bounds)
    return file.is_misplaced or (west <= east and south <= north)


def _spread(length: int, count: int) -> list[int]:
    places = np.linspace(0, length - 1, count) if count > 1 else [length // 2]
    return sorted({round(place) for place in places})


def _cloud(file: LasFile, points: laspy.ScaleAwarePointRecord, frame: Frame) -> Cloud:
    x, y, z, classes = (np.asarray(points[name]) for name in ("x", "y", "z", "classification"))
    stored = points.array
    times = stored["gps_time"] if "gps_time" in stored.dtype.names else np.zeros(len(x))
    angles = stored["scan_angle_rank"] if points.point_format.id < 6 else stored["scan_angle"] * _ANGLE_STEP
    fields = {
        "x": x * frame.xy_unit,
        "y": y * frame.xy_unit,
        "z": z * frame.z_unit,
        "classification": classes,
        "return_number": np.asarray(points.return_number),
        "number_of_returns": np.asarray(points.number_of_returns),
        "gps_time": times,
        "scan_angle": angles.astype(np.float32),
        FLOWN: days_of(times, file.time_zero),
    }
    cloud = Cloud(fields, frame)
    is_sound = (classes != LOW_NOISE) & (classes != HIGH_NOISE) & (points.withheld == 0)
    return cloud.take(np.flatnonzero(is_sound))
