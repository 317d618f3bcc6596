"""Running many small clouds at once, each on one core."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from silvarum.engine.resources import LIBRARIES_BYTES, Resources
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.points.las import LasFile, decoded_once

_SMALL_CLOUD, _BYTES_A_POINT = 3_000_000, 300


@dataclass(frozen=True)
class OwnRun:
    """Files that are run on their own, and the options to run them with."""

    files: tuple[LasFile, ...]
    options: SurveyOptions

    @property
    def count(self) -> int:
        return sum(file.count for file in self.files)


Each = TypeVar("Each", bound=OwnRun)
Result = TypeVar("Result")


def side_by_side(
    function: Callable[[Each], Result], runs: Sequence[Each], resources: Resources, label: str
) -> Iterator[Result]:
    """Many small clouds get a core each; a large one gets them all."""
    largest = max((run.count for run in runs), default=0)
    if len(runs) <= 1 or largest > _SMALL_CLOUD or runs[0].options.scheduler is not None:
        return map(function, runs)
    single = [replace(run, options=replace(run.options, workers=1)) for run in runs]
    work = partial(_in_memory, function, parallel=resources.workers > 1)
    return resources.map(work, single, label=label, bytes_each=largest * _BYTES_A_POINT)


def are_small(files: Sequence[LasFile], resources: Resources) -> bool:
    """Whether all these can be held in memory."""
    room = (resources.memory - LIBRARIES_BYTES) // _BYTES_A_POINT
    return sum(file.count for file in files) <= min(_SMALL_CLOUD, room)


def _in_memory(function: Callable[[Each], Result], run: Each, parallel: bool) -> Result:
    with decoded_once(run.files, parallel):
        return function(run)
