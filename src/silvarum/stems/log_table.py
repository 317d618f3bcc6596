"""A table of logs by species, DBH and height, for more trees than are worth cutting one by one."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from silvarum.stems.bucking import buck, tree_totals
from silvarum.stems.data import Trees
from silvarum.stems.model import TaperModel
from silvarum.stems.products import Products

STEP = 0.03  # between the table's sizes, in ln DBH and ln height
_PAGE = 16  # sizes along each side of a page
_LEAST_DBH_CM = 1.0
_FILLING = threading.Lock()  # so that threads do not all cut the same page


@dataclass(frozen=True, eq=False)
class LogTable:
    """Each tree is cut like the table's stem of the nearest size, and the logs are scaled to its volume.

    The table is filled a page at a time, as sizes are met. A page is always the same stems, so a tree's
    result does not depend on the trees before it or beside it.
    """

    taper: TaperModel
    products: Products
    stump: float
    _pages: dict[tuple[str, int, int], np.ndarray] = field(default_factory=dict)

    def totals(self, trees: Trees, volume: np.ndarray) -> dict[str, np.ndarray]:
        """As `bucking.tree_totals`, for trees of these stem volumes (m³)."""
        known = np.flatnonzero(np.isfinite(trees.dbh + trees.height))
        found = np.zeros((len(self._columns), len(trees)))
        found[:, known] = self._nearest(trees.take(known))
        found[1:] *= volume
        return dict(zip(self._columns, [found[0].astype(np.int64), *found[1:]], strict=True))

    @property
    def _columns(self) -> list[str]:
        board_feet = ["log_board_feet"] if self.products.in_board_feet.any() else []
        return ["logs", "log_volume_m3", *board_feet, "log_value"]

    def _nearest(self, trees: Trees) -> np.ndarray:
        """The table's entry for each tree: columns x trees."""
        species = sorted({*self.taper.distinct_species, *self.products.species} - {""})
        dbh_page, dbh_place = np.divmod(_steps(np.maximum(trees.dbh, _LEAST_DBH_CM)), _PAGE)
        height_page, height_place = np.divmod(_steps(np.maximum(trees.height, 1)), _PAGE)
        keys = np.array([trees.species_codes(species) % (len(species) + 1), dbh_page, height_page])
        shape = keys.max(axis=1, initial=0) + 1
        page_of_tree, used = pd.factorize(np.ravel_multi_index(tuple(keys), shape))
        pages = np.empty((len(self._columns), len(used), _PAGE, _PAGE))
        for page, (code, *place) in enumerate(zip(*np.unravel_index(used, shape), strict=True)):
            pages[:, page] = self._page([*species, ""][code], *place)
        return pages[:, page_of_tree, dbh_place, height_place]

    def _page(self, species: str, dbh_page: int, height_page: int) -> np.ndarray:
        key = (species, dbh_page, height_page)
        if key not in self._pages:
            with _FILLING:
                if key not in self._pages:
                    self._pages[key] = self._cut_page(*key)
        return self._pages[key]

    def _cut_page(self, species: str, dbh_page: int, height_page: int) -> np.ndarray:
        """Columns x DBHs x heights: the number of logs, then each total for a m³ of stem."""
        dbh_place, height_place = np.indices((_PAGE, _PAGE)).reshape(2, -1)
        dbh = np.exp(STEP * (dbh_page * _PAGE + dbh_place))
        height = np.exp(STEP * (height_page * _PAGE + height_place))
        stems = self.taper.profiles(dbh, height, species)
        totals = tree_totals(buck(stems, self.products, self.stump), stems)
        # Where volumes come from quadrature, the logs of a whole stem can add up to a trace more than it.
        volume = np.maximum(np.maximum(stems.volume(), totals["log_volume_m3"]), 1e-12)
        columns = [totals["logs"], *(totals[name] / volume for name in self._columns[1:])]
        return np.reshape(columns, (-1, _PAGE, _PAGE))


def _steps(sizes: np.ndarray) -> np.ndarray:
    return np.rint(np.log(sizes) / STEP).astype(np.int64)
