"""Sharing out the memory: between the store and the tasks, and into chunks that fit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from silvarum.engine.job import WORKING_BYTES_PER_POINT, Job
from silvarum.engine.lattice import BIN, BINS, BLOCK
from silvarum.engine.resources import LIBRARIES_BYTES, Resources

STORED_BYTES_PER_POINT = 28  # and 8 for each extra field
_MOST_CHUNK_POINTS = 2_500_000  # larger chunks are no quicker
_LEAST_CHUNK_POINTS = 400_000  # rather than go below this, use fewer workers
_MOST_RANGE_POINTS = 500_000  # a sixth of a second of LAZ
_LEAST_BUFFER = 10.0
_WORK_PER_RESULT_BYTE = 25  # a raster's float32 cell passes through about a dozen float64 arrays


@dataclass(frozen=True)
class Budget:
    workers: int
    store_bytes: int
    chunk_points: int  # with the buffer
    range_points: int
    buffer: float
    largest_side: float

    @classmethod
    def of(cls, job: Job, resources: Resources) -> Budget:
        per_point = max(WORKING_BYTES_PER_POINT, *(product.bytes_per_point for product in job.products))
        per_point += 16 * len(job.extra)
        # The rest allows for the allocator, and for pages of scratch files that tasks have mapped.
        spare = resources.memory - LIBRARIES_BYTES
        store, working, workers = 0, int(0.5 * spare), resources.workers
        if resources.scheduler is None:
            store = int(0.35 * spare)
            workers = min(workers, max(1, working // (per_point * _LEAST_CHUNK_POINTS)))
        each = working // workers
        chunk_points = min(_MOST_CHUNK_POINTS, each // per_point)
        range_points = min(_MOST_RANGE_POINTS, each // WORKING_BYTES_PER_POINT)
        buffer = max(_LEAST_BUFFER, *(product.buffer for product in job.products))
        # Fine cells take memory however few the points are.
        per_m2 = _WORK_PER_RESULT_BYTE * max(1, *(product.bytes_per_m2 for product in job.products))
        side = min(job.chunk_size or BLOCK, max(math.sqrt(each / per_m2), 2 * buffer))
        return cls(workers, store, chunk_points, range_points, buffer, side)

    def split(self, counts: np.ndarray) -> int:
        """Into how many chunks a side to cut a block with these counts by bin."""
        split = 1
        while split < BINS and (BLOCK / split > self.largest_side or self._too_full(counts, split)):
            split *= 2
        return split

    def _too_full(self, counts: np.ndarray, split: int) -> bool:
        bins = BINS // split
        fullest = counts.reshape(split, bins, split, bins).sum(axis=(1, 3)).max()
        side = bins * BIN
        # Once the buffer is most of what is loaded, a smaller chunk saves little.
        return side > self.buffer and fullest * (1 + 2 * self.buffer / side) ** 2 > self.chunk_points
