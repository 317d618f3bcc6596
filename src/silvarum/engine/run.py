"""Running a job on a survey: only what the run record lacks, and again if the files hold a surprise."""

from __future__ import annotations

import logging
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvarum.engine.budget import STORED_BYTES_PER_POINT, Budget
from silvarum.engine.decode import WrongBounds
from silvarum.engine.fingerprint import fingerprint
from silvarum.engine.footprints import Footprints, doubtful, overflowing, scan
from silvarum.engine.job import Job, Product, result_path
from silvarum.engine.lattice import bins_of, block_at, distinct
from silvarum.engine.progress import track
from silvarum.engine.record import Record
from silvarum.engine.resources import Resources
from silvarum.engine.schedule.checkpoint import Checkpoint, Checkpointer
from silvarum.engine.schedule.execute import Execution
from silvarum.engine.schedule.front import Front, FrontState
from silvarum.engine.schedule.plan import NEVER, Plan, blocks_near
from silvarum.engine.store import Arrays, Store, is_whole, map_arrays
from silvarum.errors import InputError
from silvarum.geo.grid import Bounds, enclosing
from silvarum.geo.strays import are_strays
from silvarum.points.decoding import head_start
from silvarum.points.header import BadFile
from silvarum.points.las import LasFile
from silvarum.points.survey import Survey
from silvarum.version import VERSION

log = logging.getLogger(__name__)

_WRONG_HEADERS_BEFORE_SCANNING_ALL = 3
_FRONTS_ON_DISK = 5  # that checkpoints need room for: two of their own, the run's, and some to spare


@dataclass(frozen=True)
class Stored:
    """A product's results on disk, and the counts and extent of the points in its blocks."""

    folder: Path
    key: str
    chunks: Mapping[int, list[str]]  # by block, in order
    tally: Mapping[str, int]
    boxes: np.ndarray  # (n, 4): around the points of each block, strays left out
    by_record: bool  # whether it has values for single points

    @property
    def extent(self) -> Bounds | None:
        return enclosing(self.boxes.tolist()) if len(self.boxes) else None

    def arrays(self) -> Iterator[Arrays]:
        """Each chunk's result."""
        return (arrays for block in self.chunks for arrays in self.in_block(block))

    def in_block(self, block: int) -> list[Arrays]:
        return [map_arrays(result_path(self.folder, self.key, chunk)) for chunk in self.chunks.get(block, [])]

    def only(self, blocks: np.ndarray) -> Stored:
        """The results of some blocks, which is all that a worker need be sent."""
        chunks = {block: self.chunks[block] for block in blocks.tolist() if block in self.chunks}
        return replace(self, chunks=chunks, boxes=np.empty((0, 4)))


@dataclass(frozen=True)
class Outcome:
    stored: list[Stored]  # for each of the job's products
    footprints: Footprints  # its survey lacks the files that were skipped
    holes: dict[str, Bounds]  # the header bounds, in CRS units, of files skipped for damaged points
    blocks: int
    blocks_reused: int


class Run:
    def __init__(
        self, job: Job, survey: Survey, record: Record, resources: Resources, skip_bad: bool = False
    ) -> None:
        self.job, self.survey, self.record, self.resources, self.skip_bad = (
            job,
            survey,
            record,
            resources,
            skip_bad,
        )
        self.budget: Budget  # once it is planned
        self._settings = fingerprint([VERSION, survey.frame, job.settings, job.clip])
        self._name_products()
        self._scanned = record.footprints(survey.frame.xy_unit)
        self._valid: dict[str, np.ndarray] = {}  # each product's blocks that are finished, and still hold
        self._unfinished: dict[str, np.ndarray] = {}
        self._holes: dict[str, Bounds] = {}
        self._distrusted: set[int] = set()
        self._blocks = 0
        self._identity = ""  # of all that the store's entries depend on
        self._checkpoint: Checkpoint | None = None

    def complete(self) -> Outcome:
        reused = None
        while True:
            try:
                plan = self.plan()
                if self._distrust_passed_over(plan):
                    continue
                if reused is None:
                    reused = self._blocks - plan.counts[plan.last_phase]
                self._drop_outdated()
                self._execute(plan)
                return Outcome(
                    [*map(self._stored, self._products)], plan.footprints, self._holes, self._blocks, reused
                )
            except WrongBounds as wrong:
                self._distrust(self.survey.files[wrong.args[0]])
            except BadFile as bad:
                self._skip(bad)

    def plan(self) -> Plan:
        """What is left to do. No stored result is touched, so a dry run costs nothing."""
        survey, job = self.survey, self.job
        for file in survey.files:
            if file.fingerprint not in self._scanned and (
                file.fingerprint in self._distrusted or doubtful(file, survey.frame)
            ):
                self._scanned[file.fingerprint] = boxes = scan(file, survey.frame, self.resources)
                self.record.add_footprint(file.fingerprint, boxes, survey.frame.xy_unit)
        footprints = Footprints(survey, self._scanned, job.clip)
        blocks = blocks_near(footprints, max(job.gap_reach, *(product.buffer for product in job.products)))
        wanted = {key: _wanted(product, blocks, job.area) for key, product in self._products.items()}
        self._valid = {key: self._still_valid(key, wanted[key], footprints) for key in wanted}
        self._unfinished = {key: np.setdiff1d(wanted[key], self._valid[key], True) for key in wanted}
        self._blocks = len(distinct(np.concatenate(list(wanted.values()))))
        unfinished = distinct(np.concatenate(list(self._unfinished.values())))
        densest = footprints.densest_counts(distinct(np.concatenate(list(wanted.values()))))
        self.budget = Budget.of(job, self.resources, densest, survey.count)
        files = [str(file.fingerprint) for file in survey.files]
        stages = [stage.name for stage in job.stages]
        self._identity = fingerprint([list(wanted), stages, job.area, self.budget, files, footprints.boxes])
        is_sound = all(self.record.count(key) == len(valid) for key, valid in self._valid.items())
        self._checkpoint = Checkpoint.find(self.record, self._identity, len(unfinished)) if is_sound else None
        state = self._checkpoint.state if self._checkpoint else FrontState()
        return Plan(footprints, blocks, unfinished, len(job.stages) + 1, state.begun())

    def held_bytes(self, plan: Plan) -> int:
        return plan.most_points_held() * (STORED_BYTES_PER_POINT + 8 * len(self.job.extra))

    def scratch_bytes(self, plan: Plan) -> int:
        return max(0, self.held_bytes(plan) - self.budget.store_bytes)

    def _name_products(self) -> None:
        # Record numbers count the files, so results that hold them are of this very list.
        numbering = [file.name for file in self.survey.files]
        self._products = {
            fingerprint([self._settings, product, numbering if "record" in product.fields else None]): product
            for product in self.job.products
        }

    def _distrust_passed_over(self, plan: Plan) -> bool:
        """Whether a file whose header puts it far from `--area` or the plots turns out to reach further."""
        places = [product.places for product in self.job.products if product.places is not None]
        if self.job.area is None and len(places) < len(self.job.products):
            return False
        blocks = self.job.area if self.job.area is not None else block_at(*np.hstack(places))
        unread = [
            file
            for file, step in zip(self.survey.files, plan.file_steps, strict=True)
            if step == NEVER and file.count and file.fingerprint not in self._scanned
        ]
        if not unread or not len(blocks):
            return False
        wanted = enclosing([bins_of(block).bounds for block in distinct(blocks).tolist()])
        wrong = overflowing(unread, self.survey.frame, wanted)
        for file in wrong:
            self._distrust(file)
        return bool(wrong)

    def _distrust(self, file: LasFile) -> None:
        log.info("%s has points outside its header's bounds; scanning it for the true ones.", file)
        self._scanned.pop(file.fingerprint, None)
        self._distrusted.add(file.fingerprint)
        if len(self._distrusted) >= _WRONG_HEADERS_BEFORE_SCANNING_ALL:
            self._distrusted.update(each.fingerprint for each in self.survey.files if each.count)

    def _skip(self, bad: BadFile) -> None:
        files = tuple(file for file in self.survey.files if file.source != bad.source)
        if not self.skip_bad or not any(file.count for file in files):
            raise InputError(f"{bad} To go on without it, add --skip-bad." if files else str(bad)) from bad
        self._holes |= {file.source: file.bounds for file in self.survey.files if file.source == bad.source}
        self.survey = replace(self.survey, files=files, skipped=(*self.survey.skipped, bad))
        self._name_products()

    def _still_valid(self, key: str, wanted: np.ndarray, footprints: Footprints) -> np.ndarray:
        valid = [
            block
            for block, finished in self.record.finished(key)
            if _holds(wanted, block)
            and footprints.signature(finished.influence) == finished.signature
            and all(is_whole(result_path(self.record.results, key, chunk)) for chunk in finished.chunks)
        ]
        return np.array(valid, np.int64)

    def _drop_outdated(self) -> None:
        for key, valid in self._valid.items():
            outdated = []
            for block, finished in self.record.finished(key):
                if not _holds(valid, block):
                    outdated.append(block)
                    for chunk in finished.chunks:
                        result_path(self.record.results, key, chunk).unlink(missing_ok=True)
            self.record.forget(key, outdated)

    def _execute(self, plan: Plan) -> None:
        if not plan.counts[plan.last_phase]:
            return
        scratch, resumed = self._scratch_folder(), self._checkpoint
        if cluster := self.resources.scheduler:
            cluster.require_shared(scratch)
        needed, free = self.scratch_bytes(plan), shutil.disk_usage(scratch).free
        if needed > free:
            shutil.rmtree(scratch, ignore_errors=True)
            raise InputError(
                f"The run needs about {needed / 1e9:.2f} GB of scratch space in {self.record.scratch}, which "
                f"has {free / 1e9:.2f} GB free. Free some space, choose another output, or raise --memory."
            )
        store, state = Store(scratch, self.budget.store_bytes), resumed.state if resumed else FrontState()
        front = Front(self.job, plan, self.budget, store, self.record, self._unfinished_in, state)
        checkpointer = Checkpointer(front, self._identity, resumed)
        front.trim()
        if not self.record.is_resumable or free < _FRONTS_ON_DISK * self.held_bytes(plan):
            checkpointer.stop()
        try:
            self._work(front, checkpointer)
        except (InputError, OSError, WrongBounds):  # the files must change, or the space is needed
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        shutil.rmtree(scratch, ignore_errors=True)

    def _scratch_folder(self) -> Path:
        if self._checkpoint:
            self._checkpoint.clear_the_rest()
            return self._checkpoint.folder
        shutil.rmtree(self.record.scratch, ignore_errors=True)
        # A cluster's tasks may outlive a killed run, so each job has a folder of its own.
        scratch = self.record.scratch / uuid.uuid4().hex
        scratch.mkdir(parents=True)
        return scratch

    def _work(self, front: Front, checkpointer: Checkpointer) -> None:
        resources = replace(self.resources, workers=self.budget.workers)

        def advance(share: float) -> None:
            show(share)
            checkpointer.offer()

        head_start.end()
        try:
            with resources.executor() as pool, track("Measuring", 1) as show:
                Execution(front, pool, advance).run()
        finally:
            checkpointer.stop()

    def _unfinished_in(self, block: int) -> dict[str, Product]:
        return {key: self._products[key] for key, blocks in self._unfinished.items() if _holds(blocks, block)}

    def _stored(self, key: str) -> Stored:
        chunks: dict[int, list[str]] = {}
        tally: Counter[str] = Counter()
        extents, counts = [], []
        for block, finished in self.record.finished(key):
            if finished.chunks:
                chunks[block] = sorted(finished.chunks)
            tally.update(finished.tally)
            if finished.extent:
                extents.append(finished.extent)
                counts.append(finished.tally.get("used", 0))
        # One stray point would stretch every raster across a continent.
        boxes = np.reshape(extents, (-1, 4))
        strays = are_strays(boxes, np.array(counts))
        if strays.any():
            tally["strays"] = int(np.array(counts)[strays].sum())
        return Stored(
            self.record.results, key, chunks, tally, boxes[~strays], "record" in self._products[key].fields
        )


def _wanted(product: Product, blocks: np.ndarray, area: np.ndarray | None) -> np.ndarray:
    if (places := product.places) is not None:
        return np.intersect1d(blocks, block_at(*places))
    return blocks if area is None else np.intersect1d(blocks, area)


def _holds(blocks: np.ndarray, block: int) -> bool:
    place = np.searchsorted(blocks, block)
    return bool(place < len(blocks) and blocks[place] == block)
