"""The canopy's surface far around a top, which shows crowns that are wider than its close surroundings."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import lean_kernel
from silvarum.trees.segmentation.surroundings import SECTORS, describe_candidates
from silvarum.trees.segmentation.voxels import PATCH_CM, Thinned, Voxels

_CELL_CM = 100
_DISTANCES_CM = np.array([200, 320, 470, 660, 900, 1200])
_BEARINGS = (np.arange(SECTORS) + 0.5) * 2 * np.pi / SECTORS
_EAST, _SOUTH = (np.outer(axis(_BEARINGS), _DISTANCES_CM).astype(np.int32) for axis in (np.cos, np.sin))
_MARGIN = int(_DISTANCES_CM[-1]) // _CELL_CM + 2  # cells
_OPEN, _UNSCANNED = -(10**8), -(10**9)


class Skyline:
    """The elevation of the highest voxel in each square of 2 m, at steps of 1 m.

    Open ground around a crown shows that it is one tree. The edge of the scan shows nothing.
    """

    def __init__(self, thinned: Thinned) -> None:
        self.thinned, voxels = thinned, thinned.voxels
        shape = [count * voxels.side // _CELL_CM + 2 * _MARGIN + 1 for count in (voxels.rows, voxels.columns)]
        cells = np.full(shape, _UNSCANNED, np.int32)
        scanned = thinned.patch_is_scanned.repeat(PATCH_CM // _CELL_CM, 0).repeat(PATCH_CM // _CELL_CM, 1)
        cells[_MARGIN:, _MARGIN:][: len(scanned), : scanned.shape[1]][scanned] = _OPEN
        _raise_cells(voxels, cells)
        cells = np.maximum(cells[1:], cells[:-1])
        self.surface = np.maximum(cells[:, 1:], cells[:, :-1])

    def describe(self, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `describe_candidates` gives, and the rise of the surface by sector and distance.

        Last come the share of each sector that is not scanned, and of each distance that is open ground.
        """
        close, bearing = describe_candidates(self.thinned, tops)
        far = np.zeros((len(tops), _EAST.size + SECTORS + len(_DISTANCES_CM)), np.float32)
        start = np.rint(bearing * SECTORS / (2 * np.pi)).astype(np.int64)
        _look(self.thinned.voxels, self.surface, tops, start, far)
        return np.hstack([close, far]), bearing


@lean_kernel
def _raise_cells(voxels: Voxels, cells: np.ndarray) -> None:
    for voxel in range(len(voxels.x)):
        cell = voxels.y[voxel] // _CELL_CM + _MARGIN, voxels.x[voxel] // _CELL_CM + _MARGIN
        cells[cell] = max(cells[cell], voxels.z[voxel])


@lean_kernel
def _look(voxels: Voxels, surface: np.ndarray, tops: np.ndarray, start: np.ndarray, far: np.ndarray) -> None:
    for row, top in enumerate(tops):
        x, y = voxels.x[top] - _CELL_CM // 2, voxels.y[top] - _CELL_CM // 2
        for turn in range(SECTORS):
            sector = (start[row] + turn) % SECTORS
            for ring, distance in enumerate(_DISTANCES_CM):
                cell_x, cell_y = (x + _EAST[sector, ring]) // _CELL_CM, (y + _SOUTH[sector, ring]) // _CELL_CM
                level = surface[cell_y + _MARGIN, cell_x + _MARGIN]
                rise = 0 if level == _UNSCANNED else level - voxels.z[top]
                far[row, turn * len(_DISTANCES_CM) + ring] = rise / (abs(rise) + 100 + 0.4 * distance)
                far[row, _EAST.size + turn] += (level == _UNSCANNED) / len(_DISTANCES_CM)
                far[row, _EAST.size + SECTORS + ring] += (level == _OPEN) / SECTORS
