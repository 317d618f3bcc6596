"""Small copies of maps, gathered as their blocks are made."""

import numpy as np

from silvarum.geo.grid import Grid

_OVERVIEW_CELLS = 1000  # a side


class Overviews:
    """Each map's first band, thinned to a size that a report can show."""

    def __init__(self, grid: Grid) -> None:
        self._full, self._step = grid, max(grid.shape) // _OVERVIEW_CELLS + 1
        rows, columns = (-(-length // self._step) for length in grid.shape)
        self.grid = Grid(
            grid.west, grid.north, grid.width * self._step, grid.height * self._step, rows, columns
        )
        self.values: dict[str, np.ndarray] = {}

    def add(self, name: str, values: np.ndarray, block: Grid) -> None:
        row, column = np.nonzero(np.isfinite(values))
        top, left = block.offset_in(self._full)
        small = self.values.setdefault(name, np.full(self.grid.shape, np.nan, np.float32))
        small[(row + top) // self._step, (column + left) // self._step] = values[row, column]
