"""What a run would take, from its plan alone."""

from __future__ import annotations

import math
from typing import Any

from silvarum.engine.budget import DECODING_BYTES_PER_POINT, loaded_points
from silvarum.engine.lattice import BIN, BLOCK
from silvarum.engine.resources import LIBRARIES_BYTES
from silvarum.engine.run import Run
from silvarum.engine.schedule.plan import DECODE, NEVER
from silvarum.points.decoding.processes import PROCESS_BYTES

# Core seconds for a million points on the machine of docs/benchmarks.md. Stages and products add their own.
_LAZ_SECONDS, _BINNING_SECONDS = 0.33, 0.07
_START_SECONDS = 2
_SAMPLED_BLOCKS = 64
_LEAST_RECORD_BYTES = 20  # of uncompressed LAS


def estimate(run: Run) -> dict[str, Any]:
    plan = run.plan()
    budget, footprints, unfinished = run.budget, plan.footprints, plan.unfinished
    chunks, finest = 0, 1
    seconds = largest = 0.0
    sample = unfinished[:: len(unfinished) // _SAMPLED_BLOCKS + 1]
    for block in sample.tolist():
        counts = footprints.expected_counts(block)
        split = budget.split(counts)
        chunks, finest = chunks + split**2, max(finest, split)
        largest = max(largest, budget.bytes_by_chunk(counts, split).max())
        is_filled = loaded_points(counts, split, 0) > 0
        for workload in budget.workloads:
            loaded = loaded_points(counts, split, workload.buffer)[is_filled].sum()
            if workload.fixed_points:
                loaded = min(loaded_points(counts, 1, BIN).item(), 4 * workload.fixed_points)
                largest = max(largest, min(loaded, workload.fixed_points) * workload.bytes_per_point)
            seconds += loaded / 1e6 * workload.seconds_per_million
    scale = len(unfinished) / max(len(sample), 1)
    files = [
        file for file, step in zip(footprints.survey.files, plan.file_steps, strict=True) if step != NEVER
    ]
    compressed = sum(file.count for file in files if file.size < _LEAST_RECORD_BYTES * file.count)
    points = plan.points_to_decode()
    seconds = seconds * scale + (points * _BINNING_SECONDS + compressed * _LAZ_SECONDS) / 1e6
    at_once = min(budget.workers, max(1, round(chunks * scale)))
    tasks = at_once * (
        max(largest, min(points, budget.range_points) * DECODING_BYTES_PER_POINT) + PROCESS_BYTES
    )
    memory = LIBRARIES_BYTES + min(run.held_bytes(plan), budget.store_bytes) + tasks
    area = min(len(unfinished), plan.filled_blocks()) * BLOCK**2
    output = area * sum(product.bytes_per_m2 for product in run.job.products)
    return {
        "files": plan.counts[DECODE],
        "points": points,
        "chunks": round(chunks * scale),
        "chunk_size_m": BLOCK / finest,
        "workers": budget.workers,
        "memory_gb": float(min(max(run.resources.memory, LIBRARIES_BYTES + largest), memory)) / 1e9,
        "scratch_disk_gb": run.scratch_bytes(plan) / 1e9,
        "results_disk_gb": 2 * output / 1e9,  # the outputs, and the results kept for resuming
        "estimated_seconds": math.ceil(_START_SECONDS + seconds / budget.workers),
    }
