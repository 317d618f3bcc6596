"""The scanner's scatter about the ground. A floor follows its underside, so the rest has to be taken back.

Points come as their `cells` of a square metre and their `rises` above the floor's planes. Those are whole
millimetres, so that they add up the same in any order.
"""

from __future__ import annotations

import numpy as np

from silvarum.geo.grid import Grid
from silvarum.kernels import lean_kernel

SQUARE = 10.0  # metres; a sheet is judged on all the points of such a square
NO_RISE = np.iinfo(np.int16).max  # of a point that is far from every plane

_CROWDED = 20  # ground points in a square metre, from which its lowest lies well under their middle
_THIN = 200  # millimetres of ground that are taken for scatter even among herbs
_LEAST_POINTS = 60  # in a square, to tell the shape of their spread
_LEAST_MIDDLE = 80  # millimetres; under this, a filter's own tolerance keeps most of a sheet
_MOST_ABOVE = 0.05  # of the points; more in the air over a layer make it the foot of the undergrowth
_MOST_SKEW = 0.3
_DEVIATIONS = 2.5  # from a sheet's middle to its top


def in_thin_sheet(cells: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """The positions of the points in a very dense scan's sheet of ground, judged a cell at a time.

    Scatter is symmetric, so a cell's sheet reaches twice its mean rise. Herbs, which thin out upwards or
    are even, do not thicken it.
    """
    points = np.flatnonzero(rises <= _THIN)
    points = points[np.bincount(cells[points])[cells[points]] >= _CROWDED]
    cells, rises = cells[points], rises[points].clip(0)
    inside = rises <= _THIN // 2
    for _ in range(3):
        means = np.bincount(cells, rises * inside) / np.bincount(cells, inside).clip(1)
        inside |= rises <= 2 * means[cells]
    return points[inside]


def sheet_tops(
    grid: Grid, cells: np.ndarray, rises: np.ndarray, roughness: np.ndarray, thickest: int
) -> np.ndarray:
    """For each cell, the rise up to which points are a thick sheet of scatter; far below 0 where none is.

    The layer up to `thickest` is scatter where the air over it is nearly clear, it does not trail off upwards
    as grass does, and the floor is as rough as the lowest points of such scatter are. Under a sward the floor
    is smoother than that, and on broken ground rougher. `roughness` is the floor's in each cell. All lengths
    are millimetres.
    """
    sums = np.zeros((grid.rows * grid.columns, 5), np.int64)
    _sum_powers(cells, rises, thickest, sums)
    # Cells with points enough to show a shrub say nothing of the sheet around it.
    shrubby = (sums[:, 0] + sums[:, 4] >= _CROWDED) & (sums[:, 4] >= 3)
    used = np.flatnonzero((sums[:, 0] > 0) & ~shrubby)
    count, total, squares, cubes, above = sums[used].T.astype(float)
    square_of_cell = _squares_of(grid)

    def in_square(values: np.ndarray) -> np.ndarray:
        return np.bincount(square_of_cell[used], values, square_of_cell[-1] + 1)

    # Moments are taken about each cell's own mean, which leaves out the errors of the planes.
    mean = total / count
    second = in_square(squares - mean * total)
    third = in_square(cubes - 3 * mean * squares + 2 * mean**2 * total)
    points = in_square(count).clip(1)
    filled = in_square(np.ones(len(used))).clip(1)
    middle = in_square(total) / points
    deviation = np.sqrt(second.clip(0) / (points - filled).clip(1))
    # The lowest of many points varies less than the lowest of few. The factor is from simulated scatter.
    floor_deviation = in_square(roughness[used] * count) / points * (2 + 0.4 * np.log(points / filled))
    is_sheet = (
        (points >= np.maximum(_LEAST_POINTS, 2 * filled))
        & (middle > _LEAST_MIDDLE)
        & (in_square(above) <= _MOST_ABOVE * points)
        & (third / points < _MOST_SKEW * (second.clip(0) / points) ** 1.5)
        & (0.65 * floor_deviation < deviation)
        & (deviation < 1.3 * floor_deviation)
    )
    tops = np.where(is_sheet, np.minimum(middle + _DEVIATIONS * deviation, thickest), -NO_RISE)
    return tops.astype(np.int16)[square_of_cell]


def _squares_of(grid: Grid) -> np.ndarray:
    """A number for the square that each cell lies in. Squares are aligned with the world, not the grid."""
    side = round(SQUARE / grid.width)
    rows = (np.arange(grid.rows) + round(-grid.north / grid.width) % side) // side
    columns = (np.arange(grid.columns) + round(grid.west / grid.width) % side) // side
    return (rows[:, None] * (columns[-1] + 1) + columns).ravel()


@lean_kernel
def _sum_powers(cells: np.ndarray, rises: np.ndarray, thickest: int, sums: np.ndarray) -> None:
    """For each cell: the rises within `thickest` to the powers 0 to 3, and the count in as much air above."""
    for point in range(len(cells)):
        cell, rise = cells[point], np.int64(rises[point])
        if rise <= thickest:
            sums[cell, 0] += 1
            sums[cell, 1] += rise
            sums[cell, 2] += rise * rise
            sums[cell, 3] += rise * rise * rise
        elif rise <= 2 * thickest:
            sums[cell, 4] += 1
