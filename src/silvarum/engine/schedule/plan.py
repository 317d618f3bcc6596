"""The order of a run's work, and what it needs, worked out from footprints alone.

Phase 0 decodes a file. Phase 1 assembles a block; each later phase is a stage, which reads the earlier
ones in the block and the eight around it. A step is all the work that finishing one more block needs.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from silvarum.engine.footprints import Footprints
from silvarum.engine.lattice import AROUND, BLOCK, ROW, blocks_under, distinct

NEVER = np.iinfo(np.int32).max
DECODE, ASSEMBLE = 0, 1


class Node(NamedTuple):
    step: int
    phase: int
    place: int  # a file's number, or a block


class Begun(NamedTuple):
    """The work that a checkpoint holds."""

    files: Collection[int] = ()  # that are decoded
    phases: Mapping[int, int] = {}  # the last that each block has been through


def blocks_near(footprints: Footprints, reach: float) -> np.ndarray:
    """The blocks within `reach` metres of any file, sorted."""
    return distinct(blocks_under(footprints.boxes + np.array([-1, -1, 1, 1]) * reach)[1])


class Plan:
    def __init__(
        self, footprints: Footprints, blocks: np.ndarray, unfinished: np.ndarray, stages: int, begun: Begun
    ) -> None:
        """Plan `stages` stages so that the last runs on the `unfinished` of `blocks`, both sorted."""
        self.footprints, self.blocks, self.unfinished = footprints, blocks, unfinished
        self.last_phase = ASSEMBLE + stages
        neighbours = [self._positions(blocks + offset).astype(np.int32) for offset in AROUND]
        # One more element stands for every block outside the plan.
        steps = np.full(len(blocks) + 1, NEVER, np.int32)
        steps[self._positions(_sweep(unfinished))] = np.arange(len(unfinished))
        self._steps = {self.last_phase: steps}
        self.last_use = np.full(len(blocks), -1, np.int32)
        reached = np.zeros_like(steps)
        reached[self._positions(np.array(list(begun.phases), np.int64))] = list(begun.phases.values())
        for phase in range(self.last_phase - 1, DECODE, -1):
            earlier = np.full_like(steps, NEVER)
            for positions in neighbours:
                reader = steps[positions]
                np.minimum(earlier[:-1], reader, out=earlier[:-1])
                np.maximum(self.last_use, np.where(reader == NEVER, -1, reader), out=self.last_use)
            earlier[reached >= phase] = NEVER
            self._steps[phase] = steps = earlier
        self._pair_positions = self._positions(footprints.pair_blocks)
        self.file_steps = np.full(len(footprints.survey.files), NEVER, np.int32)
        np.minimum.at(self.file_steps, footprints.files[footprints.pair_boxes], steps[self._pair_positions])
        self.file_steps[list(begun.files)] = NEVER
        self._steps = {DECODE: self.file_steps, **self._steps}
        self.counts = {phase: int(np.count_nonzero(steps != NEVER)) for phase, steps in self._steps.items()}

    def nodes(self) -> Iterator[Node]:
        """Every node, after all that it depends on."""
        files = np.arange(len(self.file_steps))
        phases = self._steps.items()
        return heapq.merge(
            *(_in_order(phase, steps, files if phase == DECODE else self.blocks) for phase, steps in phases)
        )

    def releases(self) -> Iterator[Node]:
        """Each block, with the step after which nothing reads it."""
        return _in_order(ASSEMBLE, np.where(self.last_use < 0, NEVER, self.last_use), self.blocks)

    def has(self, phase: int, place: int) -> bool:
        position = place if phase == DECODE else self._positions(np.array([place]))[0]
        return bool(self._steps[phase][position] != NEVER)

    def reads(self, block: int) -> bool:
        return bool(self.last_use[self._positions(np.array([block]))[0]] >= 0)

    def needed(self, blocks: np.ndarray) -> np.ndarray:
        return blocks[self._steps[ASSEMBLE][self._positions(blocks)] != NEVER]

    def points_to_decode(self) -> int:
        return int(self._file_counts()[self.file_steps != NEVER].sum())

    def filled_blocks(self) -> float:
        """The area of the files' boxes, in blocks."""
        boxes = self.footprints.boxes
        return float(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).sum()) / BLOCK**2

    def pair_points(self) -> np.ndarray:
        """The points to expect of each pair of a file and a block, if each file fills its blocks evenly."""
        files = self.footprints.files[self.footprints.pair_boxes]
        return self._file_counts()[files] / np.bincount(files)[files]

    def most_points_held(self) -> int:
        """About how many points are in the store at once, at most."""
        start = self.file_steps[self.footprints.files[self.footprints.pair_boxes]]
        end = self.last_use[self._pair_positions]
        held = (start != NEVER) & (end >= 0)
        points = self.pair_points()[held]
        length = self.last_use.max(initial=0) + 2
        changes = np.bincount(start[held], points, length) - np.bincount(end[held] + 1, points, length)
        return int(np.cumsum(changes).max())

    def _file_counts(self) -> np.ndarray:
        return np.array([file.count for file in self.footprints.survey.files])

    def _positions(self, blocks: np.ndarray) -> np.ndarray:
        """Places in `self.blocks`, or its length for a block that is not there."""
        positions = np.searchsorted(self.blocks, blocks)
        found = self.blocks.take(positions, mode="clip") == blocks
        return np.where(found, positions, len(self.blocks))


def _sweep(blocks: np.ndarray) -> np.ndarray:
    """Order blocks along the survey's longer side, which keeps the working front short."""
    rows, columns = np.divmod(blocks, ROW)
    wide = len(blocks) and np.ptp(columns) > np.ptp(rows)
    return blocks[np.argsort(columns, kind="stable")] if wide else blocks


def _in_order(phase: int, steps: np.ndarray, places: np.ndarray) -> Iterator[Node]:
    for position in np.argsort(steps, kind="stable")[: np.count_nonzero(steps != NEVER)]:
        yield Node(int(steps[position]), phase, int(places[position]))
