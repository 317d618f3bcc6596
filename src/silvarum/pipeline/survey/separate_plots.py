"""Point files that are plots of their own, rather than parts of one survey."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from silvarum.engine.resources import Resources
from silvarum.errors import listing
from silvarum.geo.crs import Frame
from silvarum.pipeline.survey.examination import require_metres
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.side_by_side import OwnRun, Result, side_by_side
from silvarum.points.crs.declared import declared_by
from silvarum.points.frames import SurveyProblem
from silvarum.points.las import LasFile

log = logging.getLogger(__name__)

_WIDEST_PLOT, _TOUCHING, _NEAR_ORIGIN = 150.0, 1.0, 500.0  # in the files' own units
_DEGREE_M = 111_000.0


def are_separate_plots(files: Iterable[LasFile], options: SurveyOptions) -> bool:
    """Whether these are small clouds that cannot share one map.

    They are if they lie on top of each other in coordinates of their own; or if their CRSs disagree, unless
    two that disagree touch, as tiles of two zones or with a faulty header would.
    """
    plots = []
    for file in filter(lambda file: file.count, files):
        west, south, east, north = file.bounds
        if max(east - west, north - south) * _size_of_unit(file) > _WIDEST_PLOT:
            return False
        plots.append(file)
    if len(plots) < 2:
        return False
    boxes = shapely.box(*np.transpose([file.bounds for file in plots]))
    if np.abs(shapely.total_bounds(boxes)).max() < _NEAR_ORIGIN and _are_stacked(boxes):
        return True
    try:
        survey = options.survey_of(plots)
    except SurveyProblem:
        return not _unlike_files_touch(plots)
    is_mixed = len(survey.reprojected_from) + any(not file.reprojection for file in survey.files) > 1
    return is_mixed and options.to_crs is None and not _unlike_files_touch(survey.files)


def _unlike_files_touch(files: Sequence[LasFile]) -> bool:
    boxes = shapely.box(*np.transpose([file.bounds for file in files]))
    touching = shapely.STRtree(boxes).query(boxes, "dwithin", _TOUCHING).T
    return any(files[one].crs_records != files[other].crs_records for one, other in touching)


def _size_of_unit(file: LasFile) -> float:
    """A degree counts as the metres in it."""
    crs = declared_by(file.crs_records).crs
    return _DEGREE_M if crs is not None and crs.is_geographic and abs(file.first[1]) <= 90 else 1.0


def _are_stacked(boxes: np.ndarray) -> bool:
    """All of them share over half of the smallest, which buffered tiles never do."""
    return bool(shapely.intersection_all(boxes).area > shapely.area(boxes).min() / 2)


def with_local_crs(options: SurveyOptions, frame: Frame) -> SurveyOptions:
    """Options under which a plot with no CRS brings no warning of its own: `note_no_crs` gives one."""
    return replace(options, crs=options.crs or (None if frame.crs or frame.xy_unit != 1 else "local"))


def note_no_crs(names: Sequence[str], frames: Sequence[Frame], options: SurveyOptions) -> None:
    bare = [name for name, frame in zip(names, frames, strict=True) if frame.crs is None]
    if bare and options.crs is None:
        log.warning(
            "No CRS in %s, so coordinates are taken as metres. If they are not, add --crs.", listing(bare, 3)
        )


def map_plots(
    function: Callable[[OwnRun], Result], files: Sequence[LasFile], options: SurveyOptions
) -> Iterator[Result]:
    """Call `function` with each file as a run of its own."""
    frames = [options.survey_of([file]).frame for file in files]
    for file, frame in zip(files, frames, strict=True):
        if frame.crs is None and options.crs is None:
            require_metres(options.survey_of([file]), options)
    note_no_crs([file.name for file in files], frames, options)
    runs = [
        OwnRun((file,), with_local_crs(options, frame)) for file, frame in zip(files, frames, strict=True)
    ]
    return side_by_side(function, runs, Resources.given(options.workers, options.memory), "Plots")
