"""Maps summed by stand, block by block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from silvarum.geo.coverage import coverage
from silvarum.geo.grid import Grid

PARTS = 5  # a stand's box is cut into PARTS x PARTS parts, to record where its forest lies
_CORE = "core:"
_CORE_POWER = 5  # of a zone's share of a cell: a half-shared cell keeps 3% of its weight in the core


@dataclass(frozen=True, eq=False)
class Cells:
    """The mapped cells of one block. `index` numbers them row by row, and `values` has a row for each.

    `covered_share` is under 1 where the survey's edge cuts a cell. The columns in `cored` also get the sums
    that `core_means` needs.
    """

    grid: Grid
    index: np.ndarray
    covered_share: np.ndarray
    forest_share: np.ndarray
    values: pd.DataFrame
    cored: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class StandSums:
    """Sums for the zones in the index of `values`, which are weighted by forest area in square metres.

    `parts` is (zones, PARTS², 3): each part's forest area, and that area times its x and its y in metres.
    """

    covered_m2: np.ndarray
    values: pd.DataFrame
    parts: np.ndarray

    @classmethod
    def total(cls, blocks: Iterable[StandSums], zones: int) -> StandSums:
        """Add up the blocks as they come."""
        totals = RunningSums(zones)
        for block in blocks:
            totals.add(block)
        return totals.sums()

    @property
    def forest_m2(self) -> np.ndarray:
        return self.parts[:, :, 0].sum(axis=1)

    def means(self) -> pd.DataFrame:
        """The mean of each column over each zone's forest; NaN where it has none."""
        forest = self.forest_m2
        return self.values.div(np.where(forest > 0, forest, np.nan), axis=0)


class RunningSums:
    """Every zone's sums over the blocks so far."""

    def __init__(self, zones: int) -> None:
        self._covered = np.zeros(zones)
        self._parts = np.zeros((zones, PARTS**2, 3))
        self._values: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(zones))

    def add(self, block: StandSums) -> None:
        rows = block.values.index.to_numpy()
        self._covered[rows] += block.covered_m2
        self._parts[rows] += block.parts
        for name, column in block.values.items():
            self._values[str(name)][rows] += column.to_numpy()

    def sums(self) -> StandSums:
        return StandSums(self._covered, pd.DataFrame(self._values, range(len(self._covered))), self._parts)


@dataclass(frozen=True, eq=False)
class Zones:
    """The stands, and after them one more zone: all of them together, with overlaps counted once."""

    shapes: np.ndarray
    xy_unit: float

    def __len__(self) -> int:
        return len(self.shapes) + 1

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @cached_property
    def _boxes(self) -> np.ndarray:
        return np.vstack([shapely.bounds(self.shapes), shapely.total_bounds(self.shapes)])

    def touching(self, grid: Grid) -> np.ndarray:
        return np.sort(self._tree.query(shapely.box(*grid.bounds)))

    def sum(self, cells: Cells) -> StandSums:
        """One block's contribution. Each cell counts by the exact share of it that lies in the zone."""
        grid, stands = cells.grid, self.touching(cells.grid)
        shares = coverage(self.shapes[stands], grid)[:, cells.index]
        # Stands that take up part of a cut cell are taken to lie in its covered part.
        taken = np.minimum(shares.sum(axis=0), 1)
        shares = shares.multiply(np.minimum(cells.covered_share / np.maximum(taken, 1e-12), 1)[None]).tocsr()
        together = sparse.csr_array(np.minimum(taken, cells.covered_share)[None])
        cell_m2 = grid.width * grid.height * self.xy_unit**2
        area = sparse.vstack([shares, together], format="csr") * cell_m2
        forest = area.multiply(cells.forest_share[None]).tocsr()
        zones = np.append(stands, len(self.shapes))
        sums = pd.DataFrame(forest @ cells.values.to_numpy(float, na_value=0), zones, cells.values.columns)
        if cells.cored:
            is_own = area.multiply(1 / np.maximum(cell_m2 * cells.covered_share, 1e-12)[None]).tocsr()
            cored = cells.values[list(cells.cored)].add_prefix(_CORE).assign(**{_CORE: 1.0})
            weights = forest.multiply(is_own.power(_CORE_POWER))
            sums[cored.columns] = weights @ cored.to_numpy(float, na_value=0)
        return StandSums(area.sum(axis=1), sums, self._parts(zones, forest, cells))

    def count(self, x: np.ndarray, y: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Sum the (points, columns) values of the points in each zone."""
        zone, point = self.members(shapely.points(x, y))
        return sparse.coo_array((np.ones(len(zone)), (zone, point)), shape=(len(self), len(x))) @ values

    def members(self, points: np.ndarray) -> np.ndarray:
        """Pairs, as (2, pairs), of a zone and a point that lies in it."""
        if not len(points):
            return np.empty((2, 0), int)
        near = self._tree.query(shapely.box(*shapely.total_bounds(points)))
        stand, point = shapely.STRtree(points).query(self.shapes[near], predicate="intersects")
        anywhere = np.unique(point)
        return np.array(
            [np.append(near[stand], np.full(len(anywhere), len(self.shapes))), np.append(point, anywhere)]
        )

    def _parts(self, zones: np.ndarray, forest: sparse.csr_array, cells: Cells) -> np.ndarray:
        entries = forest.tocoo()
        row, column = np.divmod(cells.index[entries.col], cells.grid.columns)
        columns_x, rows_y = cells.grid.centres()
        x, y = columns_x[column], rows_y[row]
        west, south, east, north = self._boxes[zones[entries.row]].T
        across = np.clip((x - west) / (east - west) * PARTS, 0, PARTS - 1).astype(int)
        up = np.clip((y - south) / (north - south) * PARTS, 0, PARTS - 1).astype(int)
        part = (entries.row * PARTS + up) * PARTS + across
        moments = (entries.data, entries.data * x * self.xy_unit, entries.data * y * self.xy_unit)
        sums = [np.bincount(part, moment, len(zones) * PARTS**2) for moment in moments]
        return np.stack(sums, axis=1).reshape(len(zones), PARTS**2, 3)


def core_means(means: pd.DataFrame, name: str) -> np.ndarray:
    """From `StandSums.means`: a column's mean over the cells that each zone has mostly to itself."""
    return (means[_CORE + name] / means[_CORE]).fillna(means[name]).to_numpy()
