"""The working front: turns a plan's nodes into tasks, and tracks the blocks that are in the store."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from silvarum.engine.assemble import POINTS, Assemble
from silvarum.engine.budget import Budget
from silvarum.engine.decode import Decode, Decoded, Piece
from silvarum.engine.job import ChunkTask, Done, Job, Product
from silvarum.engine.lattice import AROUND, BINS, bins_of, chunks_of
from silvarum.engine.record import Finished, Record
from silvarum.engine.schedule.plan import ASSEMBLE, DECODE, Begun, Node, Plan
from silvarum.engine.store import Store
from silvarum.geo.grid import Bounds, common, enclosing, padded, scaled

_FEW_POINTS = 1_000_000  # in a survey that is decoded sooner than processes would pay
_LEAST_RANGE_POINTS = 100_000


class Task(NamedTuple):
    run: Callable[[], Any]
    bytes: int = 0  # of memory, if that may be more than a worker's share


@dataclass(frozen=True)
class Influence:
    """What a block's result depends on: points in `bounds`, and for any one place, within `radius`."""

    bounds: Bounds
    radius: float


@dataclass
class HeldBlock:
    """A block in the store."""

    split: int
    bytes: list[int]  # of each chunk's tasks; empty if none takes more than a worker's share
    influences: dict[int, Influence] = field(default_factory=dict)  # of the phases that have run


@dataclass
class FrontState:
    """All that the client knows of the work in the store."""

    decoded_files: set[int] = field(default_factory=set)
    raw_files: set[int] = field(default_factory=set)
    pieces: dict[int, list[Piece]] = field(default_factory=lambda: defaultdict(list))  # by block
    held: dict[int, HeldBlock] = field(default_factory=dict)
    # Of the nodes that are part done, by phase and place: each finished task's result, by its number.
    results: dict[tuple[int, int], dict[int, Any]] = field(default_factory=lambda: defaultdict(dict))

    def begun(self) -> Begun:
        return Begun(self.decoded_files, {block: len(held.influences) for block, held in self.held.items()})


@dataclass
class Front:
    job: Job
    plan: Plan
    budget: Budget
    store: Store
    record: Record
    wanted: Callable[[int], Mapping[str, Product]]  # a block's unfinished products, by key
    state: FrontState = field(default_factory=FrontState)
    unfinished: int = field(init=False)  # blocks

    def __post_init__(self) -> None:
        self.unfinished = self.plan.counts[self.plan.last_phase]

    @cached_property
    def _points(self) -> int:
        return self.plan.footprints.survey.count

    @cached_property
    def _stage_names(self) -> tuple[str, ...]:
        return POINTS, *(stage.name for stage in self.job.stages)

    def needs(self, node: Node) -> list[tuple[int, int]]:
        """The phases and places of the nodes that must finish first."""
        if node.phase == DECODE:
            return []
        if node.phase == ASSEMBLE:
            return [(DECODE, file) for file in self.plan.footprints.files_in(node.place)]
        return [(node.phase - 1, node.place + offset) for offset in AROUND]

    def share(self, node: Node) -> float:
        """A rough share of the whole work: decoding is half of it."""
        return 0.5 / self.plan.counts[node.phase] / (self.plan.last_phase if node.phase != DECODE else 1)

    def tasks(self, node: Node) -> list[Task]:
        if node.phase == DECODE:
            return [*map(Task, self._decodes(node.place))]
        calls = self._assemblies(node.place) if node.phase == ASSEMBLE else self._chunk_calls(node)
        return list(map(Task, calls, self.state.held[node.place].bytes or repeat(0)))

    def _chunk_calls(self, node: Node) -> Sequence[Callable[[], Done]]:
        around = {node.place + offset for offset in AROUND} & self.state.held.keys()
        splits = {block: self.state.held[block].split for block in sorted(around)}
        earlier = self._stage_names[: node.phase - ASSEMBLE]
        frame = self.plan.footprints.survey.frame
        chunks = chunks_of(node.place, splits[node.place])
        tasks = [ChunkTask(self.store, frame, earlier, chunk, splits) for chunk in chunks]
        if node.phase < self.plan.last_phase:
            return [partial(task.run_stage, self.job.stages[len(earlier) - 1]) for task in tasks]
        return [
            partial(task.make_products, dict(self.wanted(node.place)), self.record.results) for task in tasks
        ]

    def results(self, node: Node) -> dict[int, Any]:
        """Those of a node's tasks that have finished, by number; the caller adds to them."""
        return self.state.results[node.phase, node.place]

    def finish(self, node: Node) -> None:
        results = [result for _, result in sorted(self.state.results.pop((node.phase, node.place)).items())]
        if node.phase == DECODE:
            self._decoded(node.place, results)
        elif node.phase == ASSEMBLE:
            for piece in self.state.pieces.pop(node.place, []):
                self.store.drop(piece.key)
            self.state.held[node.place].influences[ASSEMBLE] = Influence(bins_of(node.place).bounds, 0)
        else:
            influence = self.state.held[node.place].influences[node.phase] = self._influence(node, results)
            if node.phase == self.plan.last_phase:
                self._finished(node.place, results, influence.bounds)

    def release(self, block: int) -> None:
        for key in self._keys_of(block):
            self.store.drop(key)
        del self.state.held[block]

    def trim(self) -> None:
        """Let go of what a checkpoint holds for blocks that were finished after it."""
        state, plan, before = self.state, self.plan, set(self.keys())
        for phase, place in [node for node in state.results if not plan.has(*node)]:
            del state.results[phase, place]
        for block in [block for block in state.pieces if not plan.has(ASSEMBLE, block)]:
            del state.pieces[block]
        for block in [block for block in state.held if not plan.reads(block)]:
            del state.held[block]
        for key in before.difference(self.keys()):
            self.store.drop(key)

    def keys(self) -> list[str]:
        """Of the entries that finished tasks have left in the store, and that are still needed."""
        keys = [piece.key for pieces in self.state.pieces.values() for piece in pieces]
        keys += [key for block in self.state.held for key in self._keys_of(block)]
        for (phase, place), results in self.state.results.items():
            if phase == DECODE:
                keys += [piece.key for result in results.values() for piece in result.pieces]
            elif phase < self.plan.last_phase:
                chunks = list(chunks_of(place, self.state.held[place].split))
                keys += [f"{self._stage_names[phase - ASSEMBLE]}-{chunks[number].name}" for number in results]
        return keys

    def _keys_of(self, block: int) -> list[str]:
        held = self.state.held[block]
        stages = self._stage_names[: len(held.influences)]
        return [f"{stage}-{chunk.name}" for stage in stages for chunk in chunks_of(block, held.split)]

    def _decodes(self, number: int) -> list[Decode]:
        footprints, clip = self.plan.footprints, self.job.clip
        file, frame = footprints.survey.files[number], footprints.survey.frame
        blocks = frozenset(self.plan.needed(footprints.blocks_of(number)).tolist())
        area = scaled(clip, 1 / frame.xy_unit) if clip else None
        bounds, points, workers = footprints.bounds(number), self._points, self.budget.workers
        parallel = workers > 1 and points < _FEW_POINTS
        most = self.budget.range_points
        if not parallel:  # every worker gets a range
            most = min(most, max(points // workers, _LEAST_RANGE_POINTS))
        return [
            Decode(self.store, file, number, part, frame, bounds, blocks, self.job.extra, parallel)
            for part in file.ranges(most, area)
        ]

    def _decoded(self, number: int, results: Sequence[Decoded]) -> None:
        self.state.decoded_files.add(number)
        for result in results:
            for piece in result.pieces:
                self.state.pieces[piece.block].append(piece)
        footprints = self.plan.footprints
        bounds = footprints.bounds(number)
        classes = sum((result.classes for result in results), np.zeros(256, np.int64))
        if self.job.is_raw(
            self.job.roles.plain_counts(classes), bounds, len(footprints.files_meeting(bounds)) > 1
        ):
            self.state.raw_files.add(number)

    def _held_block(self, block: int, own: np.ndarray) -> HeldBlock:
        """Cut a block with these counts by bin. The blocks around it are known only from their headers."""
        expected = self.plan.footprints.expected_counts(block)
        known = expected.copy()
        known[BINS:-BINS, BINS:-BINS] = own
        # A file may be far denser than its box suggests, and then it is so across the block's edge too.
        counts = np.maximum(known, np.pad(own, BINS, "edge") * (expected > 0))
        split = self.budget.split(counts)
        sizes = self.budget.bytes_by_chunk(counts, split)
        if sizes.max() <= self.budget.task_bytes:
            return HeldBlock(split, [])
        self.budget.require_room(known, is_foreseen=False)
        return HeldBlock(split, sizes.astype(int).ravel().tolist())

    def _assemblies(self, block: int) -> list[Assemble]:
        pieces = sorted(self.state.pieces.get(block, []), key=lambda piece: (piece.file, piece.key))
        counts = [piece.counts.reshape(BINS, BINS) for piece in pieces]
        self.state.held[block] = self._held_block(block, sum(counts, np.zeros((BINS, BINS), np.int64)))
        split, tasks = self.state.held[block].split, []
        for chunk in chunks_of(block, split):
            ours = [piece for piece, bins in zip(pieces, counts, strict=True) if bins[chunk.window].any()]
            sources = tuple((piece.key, piece.file, piece.file in self.state.raw_files) for piece in ours)
            moves = (self.plan.footprints.survey.files[piece.file].reprojection for piece in ours)
            crss = tuple(move.source.srs if move else "" for move in moves)
            tasks.append(Assemble(self.store, chunk, sources, self.job.roles, self.job.drop_repeats, crss))
        return tasks

    def _influence(self, node: Node, results: Sequence[Done]) -> Influence:
        """Buffers add up: what the tasks looked at, widened by what the stage before had looked at."""
        looked = enclosing([result.looked for result in results])
        boxes, radius = [looked], 0.0
        for block in {node.place + offset for offset in AROUND} & self.state.held.keys():
            seen = common(looked, bins_of(block).bounds)
            if seen[0] < seen[2] and seen[1] < seen[3]:
                earlier = self.state.held[block].influences[node.phase - 1]
                boxes.append(common(padded(seen, earlier.radius), earlier.bounds))
                radius = max(radius, earlier.radius)
        return Influence(enclosing(boxes), radius + max(result.radius for result in results))

    def _finished(self, block: int, results: Sequence[Done], influence: Bounds) -> None:
        signature = self.plan.footprints.signature(influence)
        tally = dict(sum((Counter(result.tally) for result in results), Counter()))
        extents = [result.extent for result in results if result.extent]
        extent = enclosing(extents) if extents else None
        finished = {key: Finished([], influence, signature, tally, extent) for key in self.wanted(block)}
        for result in results:
            for key, chunk in result.written:
                finished[key].chunks.append(chunk)
        self.record.finish(block, finished)
        self.unfinished -= 1
