"""One run of the engine on a user's survey, from options to published outputs."""

from __future__ import annotations

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from silvarum.engine.decode import COLUMNS
from silvarum.engine.estimate import estimate
from silvarum.engine.fingerprint import fingerprint
from silvarum.engine.job import Job, Product
from silvarum.engine.lattice import BLOCK, bins_of, blocks_meeting
from silvarum.engine.record import Record, open_record
from silvarum.engine.resources import Resources
from silvarum.engine.run import Outcome, Run, Stored
from silvarum.errors import InputError
from silvarum.geo.crs import Frame
from silvarum.geo.grid import Bounds, common, enclosing, padded, scaled
from silvarum.outputs import OutputFolder, PathLike, new_folder
from silvarum.pipeline.products import Points, TerrainModel
from silvarum.pipeline.survey.dry_run import DryRun, OnlyPlanned
from silvarum.pipeline.survey.examination import Examination
from silvarum.pipeline.survey.ground_choices import GroundChoices
from silvarum.pipeline.survey.missed_classes import with_missed_classes
from silvarum.pipeline.survey.nature import require_natural_heights
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.summary import survey_summary
from silvarum.pipeline.survey.tree_layers import TreeLayers, tree_layers
from silvarum.points.classes import ClassRoles
from silvarum.points.cloud import Cloud
from silvarum.points.gps_time import FLOWN
from silvarum.points.survey import Survey, point_sources
from silvarum.terrain.surface import GAP_REACH

if TYPE_CHECKING:
    from silvarum.arguments import PointSource

log = logging.getLogger(__name__)

_STAGES_REACH = (
    BLOCK + 230.0
)  # beyond a block: its terrain's neighbours, their filters and their ground's gaps


class Folder:
    """Where a run's outputs end up. A temporary one lasts as long as something refers to it."""

    def __init__(self, output: PathLike | None, near: PathLike | None = None) -> None:
        self.is_temporary = output is None
        if output is None:
            output = new_folder(near, ".silvarum-") if near else tempfile.mkdtemp(prefix="silvarum-")
        self.path = Path(output).absolute()
        if self.is_temporary:
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def outputs(self, command: str, overwrite: bool, inputs: Iterable[object]) -> OutputFolder:
        return OutputFolder(self.path, command, overwrite, inputs, is_temporary=self.is_temporary)


@dataclass
class SurveyRun:
    """Call `reserve` and `compute` once, then write outputs into `stage`."""

    survey: Survey
    options: SurveyOptions
    resources: Resources
    folder: Folder
    output: OutputFolder
    stage: Path
    record: Record
    area: Any  # a shapely geometry in metres, or None
    layers: TreeLayers
    outcome: Outcome = field(init=False)
    summary: dict[str, Any] = field(default_factory=dict)  # of the survey and its points, once computed
    signature: str = ""
    roles: ClassRoles = field(init=False)
    amend: Callable[[Job], Job] = replace  # edits the job before it runs; by default only copies it

    @property
    def frame(self) -> Frame:
        return self.survey.frame

    @cached_property
    def examination(self) -> Examination:
        """Raises if the points contradict their files in a way that only the user can settle."""
        within = None if self.area is None else scaled(self.area.bounds, 1 / self.frame.xy_unit)
        return Examination.of(self.survey, self.options, within)

    def reserve(self, names: Iterable[str]) -> None:
        """Stop, before any work, if a file is in the way of the outputs with these names."""
        if not self.options.dry_run:
            self.output.reserve(names)

    def compute(self, products: Sequence[Product]) -> list[Stored]:
        """Make the products in one pass, reusing what an earlier run left of them."""
        choices = GroundChoices.of(self.survey, self.options, self.examination)
        self.roles = choices.roles
        run = Run(
            self.amend(self._job(products, choices)),
            self.survey,
            self.record,
            self.resources,
            self.options.skip_bad,
        )
        if self.options.dry_run:
            raise OnlyPlanned(DryRun(**estimate(run)))
        self.outcome = run.complete()
        blocks = self.record.finished(self.outcome.stored[0].key)
        roles = with_missed_classes(self.examination, self.outcome, blocks)
        if roles != self.roles:
            self.examination = replace(self.examination, roles=roles, sampled_classes=frozenset(range(256)))
            return self.compute(products)
        require_natural_heights(self.outcome.stored[0].tally, self.options)
        self.survey = self.outcome.footprints.survey
        self.signature = fingerprint(
            [self.frame, choices, self.area, [str(file.fingerprint) for file in self.survey.files]]
        )
        self.summary = survey_summary(self.outcome, choices, self.examination)
        return self.outcome.stored

    def extent(self, stored: Stored) -> Bounds:
        """The box, in metres, around the points that a product used, within the area asked for."""
        bounds = stored.extent
        if bounds and self.area is not None:
            bounds = common(bounds, self.area.bounds)
        if bounds and bounds[0] <= bounds[2] and bounds[1] <= bounds[3]:
            return bounds
        if stored.tally.get("no_terrain"):
            cause = (
                "the raster given with --dtm covers none of them"
                if self.options.dtm is not None
                else ("none lies near a ground point; add --reclassify")
            )
            raise InputError(f"No point has a height: {cause}.")
        if self.area is not None:
            raise InputError("No point lies inside --area. Check the layer and its CRS.")
        raise InputError(
            "No point is left: all are noise or withheld, or of excluded classes (see --classes)."
        )

    def _job(self, products: Sequence[Product], choices: GroundChoices) -> Job:
        fields = {name for product in products for name in product.fields} | (
            {"gps_time"} if choices.thinning else set()
        )
        if choices.flights:
            fields.add(FLOWN)
        resolution = next((each.resolution for each in products if isinstance(each, TerrainModel)), None)
        buffer = max(product.buffer for product in products)
        if buffer > BLOCK:
            raise InputError(f"These options need a buffer of {buffer:.0f} m, but the limit is {BLOCK} m.")
        added = {stage.name: stage for product in products for stage in product.more_stages}
        blocks, clip = self._area_blocks(buffer)
        return Job(
            [*choices.stages("height" in fields, resolution), *added.values()],
            products,
            settings=(choices, "height" in fields or bool(resolution)),  # heights leave some points out
            is_raw=choices.is_raw,
            extra=tuple(sorted(fields - {*COLUMNS, "height", *added})),
            gap_reach=GAP_REACH if resolution else 0.0,
            area=blocks,
            clip=clip,
            chunk_size=self.options.chunk_size,
            roles=choices.roles,
            drop_repeats=choices.noise is not None,
        )

    def _area_blocks(self, buffer: float) -> tuple[np.ndarray | None, Bounds | None]:
        if self.area is None:
            return None, None
        import shapely

        blocks = blocks_meeting(self.area.bounds)
        boxes = np.array([bins_of(block).bounds for block in blocks.tolist()])
        inside = shapely.intersects(self.area, shapely.box(*boxes.T))
        # The products of a block read the heights of those around it.
        return blocks[inside], padded(enclosing(boxes[inside].tolist()), BLOCK + _STAGES_REACH)


@contextmanager
def survey_run(
    points: PointSource,
    output: PathLike | None,
    options: SurveyOptions,
    *,
    command: str = "",
    needs_crs: bool = True,
    inputs: Iterable[object] = (),
    overwrite: bool = False,
    near: PathLike | None = None,
) -> Iterator[SurveyRun]:
    """Open a survey and take the output folder. What is in `run.stage` is published if the block succeeds.

    With no `output`, the folder is a temporary one, inside `near` if given. `command`, `inputs` and
    `overwrite` are as for `OutputFolder`.
    """
    folder = Folder(output, near)
    with ExitStack() as stack:
        sources = point_sources(points, stack, outside=folder.path)
        survey = Survey.open(
            sources, crs=options.crs, to_crs=options.to_crs, z_unit=options.z_unit, skip_bad=options.skip_bad
        )
        _require_crs(survey, options, needs_crs)
        area = None if options.area is None else _area(options, survey)
        resources = stack.enter_context(
            Resources.given(options.workers, options.memory, options.scheduler).connected()
        )
        outputs = folder.outputs(command, overwrite, [*sources, options.dtm, options.area, *inputs])
        record = stack.enter_context(open_record(folder.path, resumable=not folder.is_temporary))
        with outputs.staged() as stage, tree_layers() as layers:
            run = SurveyRun(survey, options, resources, folder, outputs, stage, record, area, layers)
            yield run
        # Values for every point would outweigh the copies that they are now in.
        record.keep_only([stored.key for stored in run.outcome.stored if not stored.by_record])


def load_cloud(points: PointSource, fields: Sequence[str] = (), **options: Any) -> Cloud:
    """A small survey's kept points in memory, in the order of its files and records, with `height`.

    `fields` adds others of the files' own, such as `red` or an extra-bytes name. `record` is each point's
    position in its file, if there is one file. `options` are those of `SurveyOptions`.
    """
    names = (
        "x",
        "y",
        "z",
        "height",
        "intensity",
        "classification",
        "return_number",
        "number_of_returns",
        "record",
    )
    with survey_run(points, None, SurveyOptions(**options), needs_crs=False) as run:
        (stored,) = run.compute([Points((*names, *fields))])
        run.extent(stored)
        cloud = Cloud.join(
            [Cloud(arrays, run.frame).take(np.arange(len(arrays["x"]))) for arrays in stored.arrays()]
        )
    return cloud.take(np.argsort(cloud["record"]))


def _require_crs(survey: Survey, options: SurveyOptions, needed: bool) -> None:
    if survey.frame.crs is None and options.crs is None:
        problem = f"{survey.files[0]} does not say what CRS it is in"
        if needed:
            raise InputError(
                f"{problem}. Add --crs, as in --crs EPSG:26917; or --crs local for metres with no CRS."
            )
        if survey.frame.xy_unit == 1:
            log.warning("%s, so its coordinates are taken as metres. If they are not, add --crs.", problem)


def _area(options: SurveyOptions, survey: Survey) -> Any:
    import shapely

    from silvarum.geo.vectors import in_crs, read_layer
    from silvarum.pipeline.survey.layers import implied_crs

    layer, frame = read_layer(options.area), survey.frame
    layer = in_crs(layer, frame.crs, implied_crs(layer.geometry, survey, "The layer of --area"))
    shapes = shapely.make_valid(layer.geometry.to_numpy())
    area = shapely.transform(shapely.union_all(shapes), lambda points: points * frame.xy_unit)
    if not 0 < shapely.envelope(area).area < 1e13 or not area.area:
        raise InputError("--area holds no polygon that can be placed in the survey's CRS. Check the layer.")
    shapely.prepare(area)
    return area
