"""Places that were flown more than once: which flight counts."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from silvarum.engine.assemble import tallied
from silvarum.engine.job import Workload
from silvarum.engine.lattice import Chunk
from silvarum.engine.store import Arrays
from silvarum.engine.view import Entry, View
from silvarum.errors import InputError
from silvarum.geo.cells import cell_numbers
from silvarum.geo.grid import Grid, bounds_of
from silvarum.points.cloud import Cloud
from silvarum.points.gps_time import FLOWN
from silvarum.points.stacks import Stacks, width_holding

ONE_FLIGHT = 500  # days: a survey that weather interrupts is often finished in the next season
_CELL, _BRIDGED = 1.0, 21  # metres, and cells: a flight covers the spaces between its pulses up to so wide
_FEWEST_CELLS = 30


@dataclass(frozen=True)
class FlightChoice:
    """Keeps, in each place, the newest flight of the years from `first` to `last`. Undated points all stay.

    It is also the engine's stage that does so.
    """

    first: int = 1980
    last: int = 9998
    name: ClassVar = "flights"
    workload: ClassVar = Workload((_BRIDGED + 1) * _CELL, 60, 0.03)

    @classmethod
    def of(cls, flight: str | int) -> FlightChoice | None:
        """From `--flight`; None for `all`."""
        text = str(flight).strip().casefold()
        if text in ("newest", "all"):
            return cls() if text == "newest" else None
        years = re.fullmatch(r"([12]\d{3})(?:\s*-\s*([12]\d{3}))?", text)
        if not years or (years[2] or years[1]) < years[1]:
            raise InputError(
                f"--flight must be newest, all, a year or years, as in 2018 or 2017-2018; not '{flight}'."
            )
        return cls(int(years[1]), int(years[2] or years[1]))

    @property
    def names_years(self) -> bool:
        return self != FlightChoice()

    def excludes(self, days: np.ndarray) -> np.ndarray:
        """Flag the days, counted from 1970, of other years."""
        start, end = (np.datetime64(f"{year}-01-01").astype(float) for year in (self.first, self.last + 1))
        return (days < start) | (days >= end)

    def passes_over(self, cloud: Cloud) -> np.ndarray:
        """Flag the points of other years, and those that lie among the points of a later flight."""
        excluded = self.excludes(cloud[FLOWN])
        return excluded | _superseded(cloud, np.where(excluded, np.nan, cloud[FLOWN]))

    def __call__(self, view: View) -> Arrays:
        view.derive(self._days)
        kept, buffer = view.own["kept"].copy(), (_BRIDGED + 1) * _CELL
        before = np.count_nonzero(kept)
        if before:
            kept[kept.copy()] = ~self.passes_over(view.buffered(buffer, ["x", "y", FLOWN]))[:before]
        return {"kept": kept} | tallied(other_flights=before - np.count_nonzero(kept))

    def _days(self, chunk: Chunk, entry: Entry) -> Arrays:
        """Minus infinity for other years. A point that two flights share belongs to the better of them."""
        if FLOWN not in entry:  # a chunk with no points
            return {}
        days = np.where(self.excludes(entry[FLOWN]), -np.inf, entry[FLOWN])
        repeats, firsts = entry["twins"]
        np.fmax.at(days, firsts, days[repeats])
        return {FLOWN: days}


def show_different_forests(one: Cloud, other: Cloud) -> bool:
    """Whether two samples have the same floor where they overlap, but a canopy that was cut or has grown."""
    if not _is_whole(one) or not _is_whole(other):
        return False
    if not np.intersect1d(one["classification"], other["classification"]).size:  # one flight, split by class
        return False
    width = max(width_holding(cloud, 30, least=6.0) for cloud in (one, other))
    (cells, floors, tops), (other_cells, other_floors, other_tops) = (_levels(c, width) for c in (one, other))
    _, ours, theirs = np.intersect1d(cells, other_cells, return_indices=True)
    if len(ours) < _FEWEST_CELLS or np.median(np.abs(floors[ours] - other_floors[theirs])) > 1:
        return False
    change = tops[ours] - other_tops[theirs]
    # Lines that look from different sides disagree at the edges of crowns, but as often one way as the other.
    higher = np.count_nonzero(change > 5)
    lower = np.count_nonzero(change < -5)
    is_cut = abs(higher - lower) > max(0.15 * len(change), 4 * (higher + lower) ** 0.5)
    return bool(is_cut or abs(np.median(change)) > 2.5)


def _superseded(cloud: Cloud, days: np.ndarray) -> np.ndarray:
    """Flag the points that lie among those of a later flight."""
    from scipy.ndimage import maximum_filter, minimum_filter

    dated = ~np.isnan(days)
    if not dated.any() or np.ptp(days[dated]) <= ONE_FLIGHT:
        return np.zeros(len(cloud), bool)
    grid = Grid.covering(bounds_of(cloud.x, cloud.y), _CELL).padded(_BRIDGED)
    cells = cell_numbers(grid, cloud.x, cloud.y)
    newest = np.zeros(grid.shape, days.dtype)
    np.maximum.at(newest.ravel(), cells[dated], days[dated])
    # A closing, in which cells with no point have no say: so no old rim stays where both flights end.
    spread = np.where(newest > 0, maximum_filter(newest, _BRIDGED), np.inf)
    return days < minimum_filter(spread, _BRIDGED).ravel()[cells] - ONE_FLIGHT


def _is_whole(cloud: Cloud) -> bool:
    """False for a file of last returns alone, whose canopy is lower than its own flight's."""
    several = cloud["number_of_returns"] > 1
    return len(cloud) > 0 and (not several.any() or bool((cloud["return_number"][several] == 1).any()))


def _levels(cloud: Cloud, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells that lie well inside a sample, with the z of their floor and of their canopy."""
    stacks = Stacks.of(cloud, width)
    inside = np.all([stacks.beside(*step) >= 0 for step in ((0, 1), (1, 0), (0, -1), (-1, 0))], axis=0)
    floors = cloud.z[stacks.from_bottom(0)]
    tops = cloud.z[stacks.from_top(stacks.counts // 10)]
    return stacks.cells[inside], floors[inside], tops[inside]
