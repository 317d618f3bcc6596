"""Pulse density, and thinning to an even density by whole pulses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from silvarum.errors import InputError
from silvarum.geo.cells import cell_numbers, count_by_cell
from silvarum.geo.grid import Grid, bounds_of
from silvarum.points.cloud import Cloud

_FEWEST_PULSES = 20  # in a thinning cell, so that rounding changes the density little


def densities(cloud: Cloud, grid: Grid) -> np.ndarray:
    """Pulses (first returns) and points per m², as two bands; NaN where there are no points."""
    cells, count = cell_numbers(grid, cloud.x, cloud.y), grid.rows * grid.columns
    points = count_by_cell(cells, count)
    pulses = count_by_cell(cells, count, cloud["return_number"] <= 1)
    counts = np.where(points > 0, [pulses, points], np.nan)
    return counts.reshape(2, *grid.shape) / (grid.width * grid.height)


@dataclass(frozen=True)
class PulseThinning:
    """Keeps at most `density` whole pulses per m², so that flight-line overlap does not stripe a map.

    A pulse is the returns with one GPS time, and lies where the earliest does. The choice is
    pseudo-random, from the GPS time alone.
    """

    density: float
    fields: ClassVar = ("x", "y", "gps_time", "return_number")
    pulse_reach: ClassVar = 25.0  # metres between the returns of one oblique pulse

    def __post_init__(self) -> None:
        if not 0.05 <= self.density <= 10_000:
            raise InputError(f"--thin {self.density} is not from 0.05 to 10,000 pulses per m².")

    @property
    def cell(self) -> float:
        return max(2.0, float(np.ceil(np.sqrt(_FEWEST_PULSES / self.density))))

    @property
    def buffer(self) -> float:
        return self.cell + 2 * self.pulse_reach

    def __call__(self, cloud: Cloud) -> np.ndarray:
        """Flag the points to keep."""
        if not len(cloud):
            return np.zeros(0, bool)
        order = np.lexsort([cloud.y, cloud.x, cloud["return_number"], cloud["gps_time"]])
        times = cloud["gps_time"][order]
        starts = np.append(True, times[1:] != times[:-1])
        if len(cloud) > 1000 and len(cloud) > 30 * starts.sum():
            raise InputError(
                "--thin needs each pulse to have a GPS time of its own, but these points share theirs."
            )
        leads = order[starts]
        grid = Grid.covering(bounds_of(cloud.x, cloud.y), self.cell).padded(1)
        cells = cell_numbers(grid, cloud.x[leads], cloud.y[leads])
        drawn = np.lexsort([_scrambled(times[starts]), cells])
        rank = np.empty(len(leads), np.int64)
        rank[drawn] = np.arange(len(leads)) - np.searchsorted(cells[drawn], cells[drawn])
        keep = np.empty(len(cloud), bool)
        keep[order] = (rank < round(self.density * self.cell**2))[np.cumsum(starts) - 1]
        return keep


def _scrambled(times: np.ndarray) -> np.ndarray:
    bits = times.astype(np.float64).view(np.uint64)
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits
