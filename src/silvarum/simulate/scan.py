"""A discrete-return laser scanner over a simulated forest.

Foliage is a Poisson process of hits, which gives Beer-Lambert shading. Each hit joins the pulse that passes
nearest to it, and a pulse records its first few hits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from silvarum.errors import InputError
from silvarum.geo.grid import Bounds, Grid
from silvarum.points.cloud import GROUND, UNCLASSIFIED, Cloud
from silvarum.simulate.crowns import foliage_hits, mantle_hits, patchy, stem_hits, yielding
from silvarum.simulate.forest import Forest
from silvarum.simulate.species import SPECIES

_PULSES_AT_ONCE = 600_000
_OVERSHOOT_M = 100  # how far outside the forest a slanting pulse may land
_GROUND_REFLECTANCE, _GROUND_COLOUR = 0.55, (0.45, 0.40, 0.28)
_SECONDS_A_PULSE, _SECONDS_A_PASS = 2e-6, 1e5


@dataclass(frozen=True)
class Scanner:
    density: float = 5.0  # pulses a square metre, over all passes
    passes: int = 2  # overlapping flight lines, which look from different sides
    angle_deg: float = 10.0  # from the vertical
    max_returns: int = 5
    penetration: float = 0.6  # the chance that a pulse goes on after a hit
    dead_zone_m: float = 1.2  # a hit this close below another gives no return
    noise_m: float = 0.03
    colour: bool = False

    def __post_init__(self) -> None:
        if not (self.density > 0 and self.passes >= 1 and 0 <= self.penetration < 1):
            raise InputError(f"{self} needs a density above 0, a pass, and a penetration from 0 to below 1.")

    def scan(self, forest: Forest, bounds: Bounds | None = None, *, seed: int = 0) -> Cloud:
        """Scan the forest, or the part of it in `bounds`.

        Beside the LAS fields, the cloud has the truth: `height`, and `true_tree` (0 for ground and shrubs).
        The same arguments give the same points; other bounds sample the same trees afresh.
        """
        west, south, east, north = bounds or forest.bounds
        pieces = math.ceil(math.sqrt((east - west) * (north - south) * self.density / _PULSES_AT_ONCE))
        xs, ys = np.linspace(west, east, pieces + 1), np.linspace(south, north, pieces + 1)
        plants = pd.concat([forest.trees, forest.shrubs], ignore_index=True)
        return Cloud.join(
            [
                self._scan_piece(forest, plants, (xs[i], ys[j], xs[i + 1], ys[j + 1]), seed)
                for j in range(pieces)
                for i in range(pieces)
            ]
        )

    def _scan_piece(self, forest: Forest, plants: pd.DataFrame, bounds: Bounds, seed: int) -> Cloud:
        random = np.random.default_rng([seed, *(round(abs(edge) * 100) for edge in bounds)])
        shadow = plants["height_m"] * math.tan(math.radians(self.angle_deg))
        plants = plants[_within(plants["x"], plants["y"], bounds, shadow + 2 * plants["crown_radius_m"])]
        cloud = Cloud.join([self._fly(forest, plants, bounds, line, random) for line in range(self.passes)])
        return cloud.take(_within(cloud.x, cloud.y, bounds, 0))

    def _fly(
        self, forest: Forest, plants: pd.DataFrame, bounds: Bounds, line: int, random: np.random.Generator
    ) -> Cloud:
        """One pass: its returns in the order that they were recorded."""
        spacing = math.sqrt(self.passes / self.density)
        pulses = Grid.covering(bounds, spacing)
        hits = Cloud.join([*self._plant_hits(plants, line, random), _ground_hits(forest, pulses, random)])
        lattice = Grid.covering(forest.bounds, spacing).padded(math.ceil(_OVERSHOOT_M / spacing))
        row, column = lattice.locate(hits["landing_x"], hits["landing_y"])
        hits = hits.having(pulse=row * lattice.columns + column)
        # Sorts by pulse, then downwards, with the ground last.
        descent = np.where(hits["plant"] < 0, 0.999, 0.5 - (hits.z - forest.terrain.mean_m) / 1e4)
        hits = hits.take(np.argsort(hits["pulse"] + descent))
        returns = self._returns(hits, random)
        x, y, z = (returns[axis] + random.normal(0, self.noise_m, len(returns)) for axis in "xyz")
        ground = forest.terrain.elevation(x, y)
        z = np.where(returns["plant"] < 0, z, np.maximum(z, ground + 0.1))  # a bough may droop into a slope
        fields = {
            "x": x,
            "y": y,
            "z": z,
            "height": z - ground,
            "classification": np.where(returns["plant"] < 0, GROUND, UNCLASSIFIED).astype(np.uint8),
            "return_number": returns["return_number"],
            "number_of_returns": returns["number_of_returns"],
            "gps_time": returns["pulse"] * _SECONDS_A_PULSE + _SECONDS_A_PASS * (line + 1),
            "point_source_id": np.full(len(x), line + 1, np.uint16),
            "true_tree": np.append(plants["tree_id"], 0).astype(np.uint32)[returns["plant"]],
        }
        return Cloud(fields | self._radiometry(returns, plants, random), forest.frame)

    def _plant_hits(self, plants: pd.DataFrame, line: int, random: np.random.Generator) -> Iterator[Cloud]:
        """Hits, each with the place where its pulse would land."""
        slant = math.tan(math.radians(self.angle_deg))
        bearing = 2 * math.pi * line / self.passes
        for source in (foliage_hits, mantle_hits, stem_hits):
            hits = source(plants, self.density / self.passes, random)
            if source is not stem_hits:
                hits = patchy(yielding(hits, plants, random), plants)
            z = plants["ground_m"].to_numpy()[hits.plant] + hits.height
            yield Cloud({"x": hits.x, "y": hits.y, "z": z, "plant": hits.plant}).having(
                landing_x=hits.x + slant * math.cos(bearing) * hits.height,
                landing_y=hits.y + slant * math.sin(bearing) * hits.height,
            )

    def _returns(self, hits: Cloud, random: np.random.Generator) -> Cloud:
        """The hits, sorted along their pulses, that the receiver records."""
        pulse, rank = _runs(hits["pulse"])
        reached = rank < random.geometric(1 - self.penetration, pulse[-1] + 1)[pulse]
        distinct = (rank == 0) | (np.diff(hits.z, prepend=0) < -self.dead_zone_m)
        recorded = np.flatnonzero(reached & distinct)
        number = _runs(pulse[recorded])[1] + 1
        recorded, number = recorded[number <= self.max_returns], number[number <= self.max_returns]
        total = np.bincount(pulse[recorded])[pulse[recorded]]
        return hits.take(recorded).having(
            return_number=number.astype(np.uint8), number_of_returns=total.astype(np.uint8)
        )

    def _radiometry(
        self, returns: Cloud, plants: pd.DataFrame, random: np.random.Generator
    ) -> dict[str, np.ndarray]:
        plant = returns["plant"]  # -1, the ground, picks the value appended last
        reflectance = np.append(plants["reflectance"], _GROUND_REFLECTANCE)[plant]
        energy = reflectance / returns["number_of_returns"] * random.uniform(0.6, 1.4, len(plant))
        fields = {"intensity": (1000 * energy).astype(np.uint16)}
        if self.colour:
            colours = np.array([*(SPECIES[name].colour for name in plants["species"]), _GROUND_COLOUR])
            tint = 1 + 0.06 * np.sin(np.outer(np.append(plants["pattern"], 0), (1, 2, 3)))
            lit = (colours * tint)[plant] * random.uniform(0.7, 1.3, (len(plant), 1))
            fields |= dict(zip(("red", "green", "blue"), (lit.T * 65535).astype(np.uint16), strict=True))
        return fields


def _ground_hits(forest: Forest, pulses: Grid, random: np.random.Generator) -> Cloud:
    row, column = np.divmod(np.arange(pulses.rows * pulses.columns), pulses.columns)
    x = pulses.west + (column + random.random(len(row))) * pulses.width
    y = pulses.north - (row + random.random(len(row))) * pulses.height
    fields = {"x": x, "y": y, "z": forest.terrain.elevation(x, y), "plant": np.full(len(x), -1)}
    return Cloud(fields).having(landing_x=x, landing_y=y)


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sorted values: which run of equal values each is in, and its place there."""
    starts = np.r_[True, values[1:] != values[:-1]]
    run = np.cumsum(starts) - 1
    return run, np.arange(len(values)) - np.flatnonzero(starts)[run]


def _within(x: np.ndarray, y: np.ndarray, bounds: Bounds, margin: np.ndarray | float) -> np.ndarray:
    west, south, east, north = bounds
    return (x >= west - margin) & (x < east + margin) & (y >= south - margin) & (y < north + margin)
