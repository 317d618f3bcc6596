"""Sharing out the memory: between the store and the tasks, and into chunks that fit.

All of it is worked out from `counts`: the points in each bin of a block and of the eight around it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from silvarum.engine.job import Job, Workload
from silvarum.engine.lattice import BIN, BINS, BLOCK
from silvarum.engine.resources import LIBRARIES_BYTES, Resources
from silvarum.errors import InputError
from silvarum.points.decoding.processes import PROCESS_BYTES

STORED_BYTES_PER_POINT = 28  # and 8 for each extra field
_MOST_CHUNK_POINTS = 2_500_000  # larger chunks are no quicker
_MOST_RANGE_POINTS = 500_000  # a sixth of a second of LAZ
DECODING_BYTES_PER_POINT = 100
_LEAST_TASK_BYTES = 64_000_000  # rather than go below this, use fewer workers
_USABLE, _STORE_SHARE = 0.85, 0.35  # of what the libraries leave; the allocator needs the rest
_WORK_PER_RESULT_BYTE = 25  # a raster's float32 cell passes through about a dozen float64 arrays
_UNEVEN = 1.3  # how much fuller than its file's mean a chunk usually is


@dataclass(frozen=True)
class Budget:
    workers: int
    store_bytes: int
    task_bytes: int  # a worker's share
    most_bytes: float  # that one task may take, while the others wait
    largest_side: float
    workloads: tuple[Workload, ...]
    most_store_bytes: int  # that any amount of memory would give the store

    @classmethod
    def of(cls, job: Job, resources: Resources, densest: np.ndarray, points: int) -> Budget:
        """For a survey of `points`, with the counts of its `densest` block. Raises if no chunk could fit."""
        usable = int(_USABLE * (resources.memory - LIBRARIES_BYTES))
        workers, workloads = resources.workers, job.workloads
        most_store = 2 * points * (STORED_BYTES_PER_POINT + 8 * len(job.extra))
        if resources.scheduler is None:
            most = _USABLE * (max(resources.memory, resources.most_memory) - LIBRARIES_BYTES) - PROCESS_BYTES
            fixed = _fixed_bytes(workloads, densest)
            least = max(_LEAST_TASK_BYTES, fixed, _task_bytes(workloads, densest, BINS).max()) + PROCESS_BYTES
            workers = min(workers, max(1, int(usable // least)))
            # A chunk that is mostly buffer costs far more time than a scratch file does, so tasks come first.
            split = _split(workloads, densest, usable // workers - PROCESS_BYTES, BLOCK)
            roomy = max(fixed, _UNEVEN * _task_bytes(workloads, densest, split).max()) + PROCESS_BYTES
            store = int(max(0, min(most_store, _STORE_SHARE / _USABLE * usable, usable - workers * roomy)))
            each = (usable - store) // workers - PROCESS_BYTES
        else:
            store, each, most = 0, int(0.7 * usable) // workers, math.inf
        # Fine cells take memory however few the points are.
        per_m2 = _WORK_PER_RESULT_BYTE * max(1, *(product.bytes_per_m2 for product in job.products))
        widest = max(workload.buffer for workload in workloads)
        side = min(job.chunk_size or BLOCK, max(math.sqrt(each / per_m2), 2 * widest))
        budget = cls(workers, store, each, most - store, side, workloads, most_store)
        budget.require_room(densest, is_foreseen=True)
        return budget

    @property
    def range_points(self) -> int:
        return min(_MOST_RANGE_POINTS, self.task_bytes // DECODING_BYTES_PER_POINT)

    @property
    def working_bytes(self) -> int:
        """For all the tasks that run at once."""
        return self.workers * self.task_bytes

    def split(self, counts: np.ndarray) -> int:
        """Into how many chunks a side to cut a block."""
        return _split(self.workloads, counts, self.task_bytes, self.largest_side)

    def bytes_by_chunk(self, counts: np.ndarray, split: int) -> np.ndarray:
        """The most that a task on each chunk takes, by row and column."""
        return _task_bytes(self.workloads, counts, split)

    def require_room(self, counts: np.ndarray, is_foreseen: bool) -> None:
        """Stop if even the smallest chunks of a block, one at a time, would overrun the memory.

        The store makes way for a block that `is_foreseen`. Beside any other, it keeps its share.
        """
        needed = max(_fixed_bytes(self.workloads, counts), self.bytes_by_chunk(counts, BINS).max())
        if needed > self.most_bytes:
            tasks = needed + PROCESS_BYTES
            share = tasks * _STORE_SHARE / (_USABLE - _STORE_SHARE)
            store = 0 if is_foreseen else min(self.most_store_bytes, share)
            memory = LIBRARIES_BYTES + (tasks + store) / _USABLE
            raise InputError(
                f"The survey has up to {counts.max() / BIN**2:,.0f} points per m², and this job needs about "
                f"{math.ceil(memory / 1e8) / 10:g}GB of memory for those. Allow that much with --memory."
            )


def loaded_points(counts: np.ndarray, split: int, buffer: float) -> np.ndarray:
    """How many points lie within `buffer` metres of each of the middle block's chunks."""
    starts = BINS + np.arange(split)[:, None] * (BINS / split) - buffer / BIN
    stops = starts + BINS / split + 2 * buffer / BIN
    bins = np.arange(3 * BINS)
    shares = (np.minimum(stops, bins + 1) - np.maximum(starts, bins)).clip(0)
    return shares @ counts @ shares.T


def _task_bytes(workloads: tuple[Workload, ...], counts: np.ndarray, split: int) -> np.ndarray:
    divisible = [each for each in workloads if not each.fixed_points]
    return np.max(
        [loaded_points(counts, split, each.buffer) * each.bytes_per_point for each in divisible], axis=0
    )


def _fixed_bytes(workloads: tuple[Workload, ...], counts: np.ndarray) -> float:
    points = loaded_points(counts, 1, BIN).item()
    return max(min(points, each.fixed_points) * each.bytes_per_point for each in workloads)


def _split(workloads: tuple[Workload, ...], counts: np.ndarray, most_bytes: int, largest_side: float) -> int:
    split = 1
    while split < BINS and (
        BLOCK / split > largest_side
        or loaded_points(counts, split, 0).max() > _MOST_CHUNK_POINTS
        or _task_bytes(workloads, counts, split).max() > most_bytes
    ):
        split *= 2
    return split
