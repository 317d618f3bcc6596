"""A user's labelled point files, as the clouds within which an id is one tree."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import laspy
import numpy as np

from silvarum.engine.resources import Resources
from silvarum.errors import InputError, listing, require_choice
from silvarum.geo.crs import Frame
from silvarum.outputs import PathLike
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.separate_plots import are_separate_plots, note_no_crs, with_local_crs
from silvarum.pipeline.survey.side_by_side import OwnRun, are_small, side_by_side
from silvarum.points.cloud import HIGH_NOISE, LOW_NOISE, Cloud
from silvarum.points.las import LasFile, decoded_once
from silvarum.points.survey import point_sources
from silvarum.trees import borfit
from silvarum.trees.labelled import Floor, IdField, floor_of, made_from_positions
from silvarum.trees.variables.colour import RGB

if TYPE_CHECKING:
    from silvarum.arguments import PointSource

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_USUAL_FIELDS = ("tree_id", borfit.TREE, "treeID")
_SAMPLE_RECORDS = 50_000
_FLOORS = {"terrain": "the terrain", "zero": "z itself", "own": "each tree's lowest point"}


@dataclass(frozen=True)
class TreeCloud(OwnRun):
    """A plot's file, or all the files of a survey."""

    names: tuple[str, ...]  # of the files, in tables and for copies
    frame: Frame
    field: IdField
    floor: Floor
    fields: frozenset[str]  # those that all its files have, in lower case

    def has(self, *fields: str) -> bool:
        return all(name.casefold() in self.fields for name in fields)

    @property
    def sources(self) -> list[str]:
        return [file.source for file in self.files]

    @property
    def colour(self) -> tuple[str, ...]:
        return RGB if self.has(*RGB) else ()


@dataclass(frozen=True)
class TreeClouds:
    clouds: Sequence[TreeCloud]
    field: str
    is_survey: bool
    given: Sequence[str]  # every file, even those left out
    resources: Resources

    @property
    def sources(self) -> list[str]:
        return [source for cloud in self.clouds for source in cloud.sources]

    def map(self, function: Callable[[TreeCloud], Result], label: str) -> Iterator[Result]:
        return side_by_side(function, self.clouds, self.resources, label)

    @property
    def summary(self) -> dict[str, Any]:
        reserved = any(cloud.field.first == borfit.FIRST_CODE for cloud in self.clouds)
        return {
            "files": len(self.sources),
            "taken_as": "one survey" if self.is_survey else "independent clouds",
            "tree_field": self.field + (" (1 and 2 are not trees)" if reserved else ""),
            "heights_from": sorted({_FLOORS[cloud.floor] for cloud in self.clouds}),
        }


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """How the points name their trees.

    Parameters
    ----------
    tree_field
        The field with the tree id, 0 for no tree. By default tree_id, Tree or treeID.
    layout
        With `plots`, each file numbers its own trees. With `survey`, an id is one tree in all files.
        By default, copies from `trees segment` are a survey, and other files are plots.
    first_tree
        The lowest id that is a tree. By default 1; but 3 in a field `Tree` whose 1 and 2 are, as in
        BorFIT, the unclassified points and the ground.
    """

    tree_field: str | None = None
    layout: Literal["auto", "plots", "survey"] = "auto"
    first_tree: int | None = None

    def __post_init__(self) -> None:
        require_choice("--layout", self.layout, ("auto", "plots", "survey"))
        if self.first_tree is not None and self.first_tree < 1:
            raise InputError(f"--first-tree must be 1 or more, not {self.first_tree}.")

    @contextmanager
    def open(
        self,
        points: PointSource,
        options: SurveyOptions,
        outside: PathLike | None = None,
        wanted: Callable[[list[str]], list[bool]] = lambda names: [True] * len(names),
    ) -> Iterator[TreeClouds]:
        """The clouds in `points`. `wanted` flags the files to keep, by name, unless they are one survey."""
        resources = Resources.given(options.workers, options.memory)
        with ExitStack() as stack:
            sources = point_sources(points, stack, Path(outside) if outside else None)
            files = [LasFile.open(source) for source in sources]
            names = dict(zip(files, _names(files), strict=True))
            filled = [file for file in files if file.count]
            if not filled:
                raise InputError(f"{files[0]} holds no points.")
            field = self.tree_field or _usual_field(filled[0])
            is_survey = self.layout == "survey" or (
                self.layout == "auto" and _is_survey(filled, field, options)
            )
            if is_survey:
                parts = [files]
            else:
                plots = list(compress(filled, wanted([names[file] for file in filled])))
                if options.scheduler is None and are_small(plots, resources):
                    stack.enter_context(decoded_once(plots, parallel=resources.workers > 1))
                parts = [[file] for file in plots]
            clouds = list(
                resources.map(lambda part: self._cloud(part, names, field, options), parts, label="Opening")
            )
            _note_choices(clouds, options)
            yield TreeClouds(clouds, field, is_survey, sources, resources)

    def _cloud(
        self, files: list[LasFile], names: dict[LasFile, str], name: str, options: SurveyOptions
    ) -> TreeCloud:
        survey = options.survey_of(files)
        frame = survey.frame
        filled = [file for file in survey.files if file.count]
        sample = Cloud.join([sample_of(file, name, frame) for file in filled[:: -(-len(filled) // 4)]])
        field = IdField.of(name, sample["id"], sample, str(filled[0]), self.first_tree)
        told = options.dtm is not None or options.reclassify
        floor = (
            "zero" if options.normalised else "terrain" if told else floor_of(sample, field.ids(sample["id"]))
        )
        # Noise matters to a ground filter; otherwise a labelled point is the user's word.
        settled = replace(
            with_local_crs(options, frame),
            normalised=floor != "terrain",
            examine=options.examine and floor == "terrain",  # trees alone have no ground, and need none
            denoise=floor == "terrain" and not (sample["classification"] == borfit.GROUND).any(),
        )
        shared = frozenset.intersection(*(frozenset(fields_of(file)) for file in filled))
        return TreeCloud(
            survey.files, settled, tuple(names[file] for file in files), frame, field, floor, shared
        )


def fields_of(file: LasFile) -> dict[str, str]:
    """A file's fields, by their names in lower case."""
    return {name.casefold(): name for name in file.point_format().dimension_names}


def sample_of(file: LasFile, name: str, frame: Frame) -> Cloud:
    """Records from a file's start, middle and end, until ground and trees are seen. `name` becomes `id`."""
    fields = fields_of(file)
    if name.casefold() not in fields:
        raise _no_field(file, f"no field '{name}'")
    ranges, parts = file.ranges(_SAMPLE_RECORDS), []
    for place in sorted({0, len(ranges) // 2, len(ranges) - 1}):
        parts.append(_part(file.read(ranges[place]), fields[name.casefold()], frame))
        sample = Cloud.join(parts)
        if (sample["classification"] == borfit.GROUND).any() and (sample["id"] >= borfit.FIRST_CODE).any():
            break
    return sample


def _part(points: laspy.ScaleAwarePointRecord, field: str, frame: Frame) -> Cloud:
    x, y, z, classes, ids = (np.asarray(points[name]) for name in ("x", "y", "z", "classification", field))
    metres = {"x": x * frame.xy_unit, "y": y * frame.xy_unit, "z": z * frame.z_unit}
    cloud = Cloud(metres | {"classification": classes, "id": ids}, frame)
    return cloud.take(~np.isin(classes, [LOW_NOISE, HIGH_NOISE]))


def _is_survey(files: list[LasFile], name: str, options: SurveyOptions) -> bool:
    """Whether ids were made from positions, judged by the largest file with trees, on one map."""
    if are_separate_plots(files, options):
        return False
    try:
        survey = options.survey_of(files)
    except InputError:
        return False
    for file in sorted(survey.files, key=lambda file: -file.count) if len(files) > 1 else []:
        sample = sample_of(file, name, survey.frame)
        if (ids := IdField(name).ids(sample["id"])).any():
            return made_from_positions(sample, ids)
    return False


def _usual_field(file: LasFile) -> str:
    """The only usual field; or of several, the only one with trees in it."""
    fields = fields_of(file)
    found = [fields[name.casefold()] for name in _USUAL_FIELDS if name.casefold() in fields]
    if len(found) > 1:
        found = [name for name in found if _has_trees(file, name)] or found
    if len(found) != 1:
        raise _no_field(
            file, f"{'more than one' if found else 'none'} of the fields {listing(_USUAL_FIELDS)}"
        )
    return found[0]


def _has_trees(file: LasFile, name: str) -> bool:
    """Not the blank `Tree` of a reference plot, nor a `tree_id` that CloudCompare has rounded."""
    sample = sample_of(file, name, Frame())
    values = sample["id"]
    return not IdField(name).were_rounded(values) and bool(
        IdField.of(name, values, sample, str(file)).ids(values).any()
    )


def _no_field(file: LasFile, problem: str) -> InputError:
    extra = list(file.point_format().extra_dimension_names)
    fix = f"Give --tree-field one of {listing(extra)}." if extra else "Run `silvarum trees segment` first."
    return InputError(f"{file} has {problem}. {fix}")


def _names(files: list[LasFile]) -> list[str]:
    """File names; with their folders, if that is all that tells some apart."""
    if len({file.name.casefold() for file in files}) == len(files):
        return [file.name for file in files]
    root = os.path.commonpath([file.source for file in files])
    return [Path(file.source).relative_to(root).as_posix() for file in files]


def _note_choices(clouds: list[TreeCloud], options: SurveyOptions) -> None:
    note_no_crs([cloud.names[0] for cloud in clouds], [cloud.frame for cloud in clouds], options)
    if afloat := [cloud.names[0] for cloud in clouds if cloud.floor == "own"]:
        log.warning(
            "No ground in %s, so each tree's height counts from its lowest point. Add --dtm, or "
            "--normalised if z is height.",
            listing(afloat, 3),
        )
