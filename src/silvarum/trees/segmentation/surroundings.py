"""What surrounds a point that may be a tree's apex. Stored networks rely on each feature's meaning."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.segmentation.voxels import Thinned, Voxels, rows_near, run_near

# The surroundings are a cylinder, in units that grow with the candidate's height.
_RING_EDGES = np.array([0.3, 0.6, 1.0, 1.45, 2.0, 2.8, 3.8])
_BAND_EDGES = np.array([-12, -8, -5.5, -3.5, -2.2, -1.2, -0.5, 0, 0.8, 2.2, 5])
SECTORS, RINGS, BANDS = 8, len(_RING_EDGES), len(_BAND_EDGES) + 1
_TABLE_STEPS = 50  # entries a unit, in the tables that stand in for searching the edges
_RING_OF = np.searchsorted(_RING_EDGES**2 * _TABLE_STEPS, np.arange(1024), "right").astype(np.uint8)
_BAND_OF = np.searchsorted((_BAND_EDGES + 13) * _TABLE_STEPS, np.arange(1024)).astype(np.uint8)
_SECTOR_OF = np.array([0, 1, 3, 2, 7, 6, 4, 5], np.uint8)  # by: south, west, nearer north-south
# Each sector's counts are pooled more coarsely.
_ZONE_OF = np.array([0, 0, 0, 1, 1, 2, 2])
_LAYER_OF = np.array([0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 4])
_ZONES, _LAYERS = 3, 5
LOG_COUNT = np.log1p(np.arange(4096)).astype(np.float32)
_BY_SECTOR = RINGS + _ZONES * _LAYERS
GENERAL = 4
_ROUND = GENERAL + RINGS * BANDS
FEATURES = _ROUND + SECTORS * _BY_SECTOR
_LARGEST_UNIT_CM = 190
REACH_M = _RING_EDGES[-1] * _LARGEST_UNIT_CM / 100


def unit_cm(height_cm: np.ndarray) -> np.ndarray:
    """The length by which a tree of this height is measured: about half of a usual crown radius."""
    return np.minimum(28 + 0.046 * height_cm, _LARGEST_UNIT_CM).astype(np.float32)


def describe_candidates(thinned: Thinned, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's features, and the bearing in radians from which its sectors are counted.

    The features are counts by ring, band and sector, and the canopy surface by ring and sector. Sectors
    start at the side with most points at the candidate's level or above, so the compass hardly matters.
    """
    features, unit = blank_features(thinned, candidates, FEATURES)
    sector = np.empty(len(candidates), np.int64)
    _describe(thinned.voxels, candidates, unit, features, sector)
    return features, sector * (2 * np.pi / SECTORS)


def blank_features(thinned: Thinned, candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    height = thinned.voxels.height[candidates]
    features = np.zeros((len(candidates), count), np.float32)
    unit, density = unit_cm(height), thinned.density(candidates)
    features[:, :GENERAL] = np.c_[np.log(height), height / 1000, np.log(density), np.log(density * unit**2)]
    return features, unit


@kernel
def _describe(
    voxels: Voxels, candidates: np.ndarray, unit: np.ndarray, features: np.ndarray, sector: np.ndarray
) -> None:
    counts = np.empty((SECTORS, RINGS + 1, BANDS), np.int32)  # the last ring takes what lies outside
    surface = np.empty((SECTORS, RINGS + 1), np.int32)
    for place, voxel in enumerate(candidates):
        counts[:] = 0
        surface[:] = -voxels.height[voxel]
        tally(voxels, voxel, unit[place], RINGS, counts, surface)
        sector[place] = _fullest_sector(counts)
        _pool(counts, surface, sector[place], unit[place], features[place])


@kernel
def tally(
    voxels: Voxels, voxel: int, unit: float, rings: int, counts: np.ndarray, surface: np.ndarray
) -> None:
    """Count the first `rings` in full. The others get an arbitrary part of their points."""
    x, y, z = voxels.x, voxels.y, voxels.z
    x0, y0, z0 = x[voxel], y[voxel], z[voxel]
    reach = int(1.01 * unit * _RING_EDGES[rings - 1]) + 1
    per_area = int(_TABLE_STEPS / unit**2 * 2**20)
    per_rise = int(_TABLE_STEPS / unit * 2**20)
    south, north = rows_near(voxels, y0, reach)
    for row in range(south, north):
        away = max(row * voxels.side - y0, y0 - (row + 1) * voxels.side, 0)
        start, stop = run_near(voxels, row, x0, int(np.sqrt(max(reach**2 - away**2, 0))))
        for other in range(start, stop):
            dx, dy, dz = x[other] - x0, y[other] - y0, z[other] - z0
            ring = _RING_OF[np.uint64(min((dx * dx + dy * dy) * per_area >> 20, 1023))]
            band = _BAND_OF[np.uint64(min(max((dz * per_rise >> 20) + 13 * _TABLE_STEPS, 0), 1023))]
            sector = _SECTOR_OF[np.uint64(4 * (dy < 0) + 2 * (dx < 0) + (dy * dy > dx * dx))]
            counts[sector, ring, band] += 1
            surface[sector, ring] = max(surface[sector, ring], dz)


@kernel
def _fullest_sector(counts: np.ndarray) -> int:
    fullest, most = 0, -1.0
    for sector in range(SECTORS):
        weight = 0.0
        for ring in range(5):
            for band in range(5, 11):
                weight += counts[sector, ring, band] * (band - 4) / (ring + 1) ** 2
        if weight > most:
            fullest, most = sector, weight
    return fullest


@kernel
def _pool(counts: np.ndarray, surface: np.ndarray, start: int, unit: float, features: np.ndarray) -> None:
    for turn in range(SECTORS):
        sector, offset = (start + turn) % SECTORS, _ROUND + turn * _BY_SECTOR
        for ring in range(RINGS):
            for band in range(BANDS):
                count = counts[sector, ring, band]
                features[GENERAL + ring * BANDS + band] += count
                features[offset + RINGS + _ZONE_OF[ring] * _LAYERS + _LAYER_OF[band]] += count
    for feature in range(GENERAL, FEATURES):
        features[feature] = LOG_COUNT[min(int(features[feature]), 4095)]
    for turn in range(SECTORS):
        for ring in range(RINGS):
            rise = surface[(start + turn) % SECTORS, ring] / unit
            features[_ROUND + turn * _BY_SECTOR + ring] = rise / (2 + abs(rise))
