"""Points that may be a tree's apex, under the canopy too."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.segmentation.surroundings import (
    BANDS,
    GENERAL,
    LOG_COUNT,
    RINGS,
    SECTORS,
    blank_features,
    tally,
)
from silvarum.trees.segmentation.voxels import Thinned, Voxels, rows_near, run_near

_INNER_RINGS = 3


def find_candidates(voxels: Voxels) -> np.ndarray:
    """The voxels with a clear space above them."""
    clear = np.ones(len(voxels.x), bool)
    _keep_clear(voxels, clear)
    return np.flatnonzero(clear)


def glance_at(thinned: Thinned, candidates: np.ndarray) -> np.ndarray:
    """Counts by band in the inner rings alone: cheap, and enough to rule out most candidates."""
    features, unit = blank_features(thinned, candidates, GENERAL + _INNER_RINGS * BANDS)
    _glance(thinned.voxels, candidates, unit, features)
    return features


@kernel
def _keep_clear(voxels: Voxels, clear: np.ndarray) -> None:
    x, y, z = voxels.x, voxels.y, voxels.z
    for voxel in range(len(x)):
        x0, y0, z0 = x[voxel], y[voxel], z[voxel]
        reach = min(28 + voxels.height[voxel] // 48, 100)
        headroom = 70 + voxels.height[voxel] // 8
        south, north = rows_near(voxels, y0, reach)
        row = (south + north) // 2
        for step in range(north - south):  # outwards from the middle row, where cover is likeliest
            row += -step if step % 2 else step
            start, stop = run_near(voxels, row, x0, reach)
            covered = False
            for other in range(start, stop):
                dx, dy, dz = x[other] - x0, y[other] - y0, z[other] - z0
                higher = (dz > 0) | ((dz == 0) & ((dx < 0) | ((dx == 0) & (dy < 0))))
                covered |= higher & (dz <= headroom) & (dx * dx + dy * dy <= reach * reach)
            if covered:
                clear[voxel] = False
                break


@kernel
def _glance(voxels: Voxels, candidates: np.ndarray, unit: np.ndarray, features: np.ndarray) -> None:
    counts = np.empty((SECTORS, RINGS + 1, BANDS), np.int32)
    surface = np.zeros((SECTORS, RINGS + 1), np.int32)
    for place, voxel in enumerate(candidates):
        counts[:] = 0
        tally(voxels, voxel, unit[place], _INNER_RINGS, counts, surface)
        for ring in range(_INNER_RINGS):
            for band in range(BANDS):
                count = 0
                for sector in range(SECTORS):
                    count += counts[sector, ring, band]
                features[place, GENERAL + ring * BANDS + band] = LOG_COUNT[min(count, 4095)]
