"""Crowns made of boughs or of a mantle of leaves, and random positions on their foliage and stems."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

# Each plant takes a run of these rows from its `pattern` on, so that it keeps its shape in every scan.
PATTERNS = 8192
_BOUGHS = np.random.default_rng(0).random((4, PATTERNS + 1024))
_BILLOW_STEPS = 24
_NEIGHBOURS = 7
_WAVES = np.array(
    [[3.1, -1.2, -2.0, 1.5, 0.4], [0.5, 2.9, -1.9, -2.4, 0.9], [0.8, -1.0, 1.3, 1.9, 2.8]], np.float32
)


@dataclass(frozen=True, eq=False)
class Hits:
    """Places where a pulse would meet a plant."""

    plant: np.ndarray  # row in the table of plants
    x: np.ndarray
    y: np.ndarray
    height: np.ndarray  # above the plant's foot

    def take(self, rows: np.ndarray) -> Hits:
        return Hits(self.plant[rows], self.x[rows], self.y[rows], self.height[rows])


def outline(depth: np.ndarray, widest: np.ndarray, roundness: np.ndarray) -> np.ndarray:
    """The crown's radius over its greatest, at a `depth` from 0 at the apex to 1 at the crown base."""
    upper = (1 - np.clip(1 - depth / widest, 0, 1) ** roundness) ** (1 / roundness)
    return upper * (1 - 0.6 * np.clip((depth - widest) / (1 - widest), 0, 1) ** 2)


def foliage_hits(plants: pd.DataFrame, pulses_m2: float, random: np.random.Generator) -> Hits:
    """A Poisson process over the boughs. Shaded hits are included: the scanner decides what it sees."""
    top = plants["height_m"].to_numpy()
    # A mantle leaves the boughs inside it bare, but for the light that its holes let in.
    leafy = np.where(plants["mantle_m"] == 0, 1, 0.7 * plants["patchiness"])
    plant = _hit_plants(plants, pulses_m2 * leafy, random)
    boughs = _Boughs.of(plants)
    bough = boughs.first[plant] + random.integers(0, plants["boughs"].to_numpy()[plant])
    inward = random.random(len(plant), np.float32) ** 2.5  # most foliage is near the tip
    scatter = random.standard_normal((3, len(plant)), np.float32).clip(-2, 2) * boughs.tuft[bough]
    height = boughs.height[bough] + inward * boughs.fall[bough] + 0.8 * scatter[2]
    height = top[plant] - np.abs(top[plant] - height)
    east, north = boughs.east[bough] * (1 - inward), boughs.north[bough] * (1 - inward)
    return _on_leaning_axis(plants, plant, east + scatter[0], north + scatter[1], height)


def mantle_hits(plants: pd.DataFrame, pulses_m2: float, random: np.random.Generator) -> Hits:
    """A Poisson process under the billowing surface of the crowns that have a mantle."""
    plant = _hit_plants(plants, pulses_m2 * (plants["mantle_m"].to_numpy() > 0), random)

    def each(name: str) -> np.ndarray:
        return plants[name].to_numpy(np.float32)[plant]

    radius, lobes, top = each("crown_radius_m"), each("lobes"), each("height_m")
    traits = _BOUGHS.astype(np.float32)[:, plants["pattern"].to_numpy()[plant]]
    turn, share = random.random((2, len(plant)), np.float32)
    bearing, outward = 2 * np.pi * turn, np.sqrt(share)
    rim = 1 + each("lopsidedness") * np.cos(bearing + 40 * traits[0])
    for waves in (2, 3, 5):
        rim += 0.45 * lobes / waves * np.cos(waves * (bearing + 40 * traits[1]) + waves**2 * traits[2])
    east, north = radius * rim * outward * np.sin(bearing), radius * rim * outward * np.cos(bearing)
    length = top - each("crown_base_m")
    dome = np.minimum(length * each("widest"), radius * (0.3 + 1.7 * traits[3] ** 1.5))
    power = each("roundness")
    depth = dome * (1 - (1 - (0.98 * outward) ** power) ** (1 / power))
    # Large limbs, and the boughs on them, each bulge out of the surface.
    limb_m = radius * (0.5 + 0.5 * traits[2])
    limb = _billows(east / limb_m + 99 * traits[0], north / limb_m + 99 * traits[1])
    bough_m = np.sqrt(radius) * (0.5 + 0.5 * traits[0])
    bough = _billows(east / bough_m + 99 * traits[2], north / bough_m + 99 * traits[3])
    depth += lobes * (1.3 * limb_m * limb * np.minimum(3 * outward, 1) + 1.2 * bough_m * bough)
    inside = (
        each("mantle_m") * np.minimum(radius / 2, 1) * random.standard_exponential(len(plant), np.float32)
    )
    height = top - depth - inside * (0.6 + 0.8 * outward)
    leafy = (height > top - 1.2 * length) & (random.random(len(plant)) > lobes * (limb + bough - 0.2))
    return _on_leaning_axis(plants, plant[leafy], east[leafy], north[leafy], height[leafy])


def yielding(hits: Hits, plants: pd.DataFrame, random: np.random.Generator) -> Hits:
    """Without the foliage that shy crowns give up to their neighbours, so that crowns tile the canopy."""
    if not plants["shyness"].any() or len(plants) <= _NEIGHBOURS:
        return hits
    x, y, top, radius, base, shyness = (
        plants[name].to_numpy()
        for name in ("apex_x", "apex_y", "height_m", "crown_radius_m", "crown_base_m", "shyness")
    )
    places, plant = np.c_[x, y, top / 2], hits.plant
    east, north = (hits.x - x[plant]).astype(np.float32), (hits.y - y[plant]).astype(np.float32)
    ragged = (
        radius[plant] * 0.4 * (_billows(east / radius[plant] * 2 + plant, north / radius[plant] * 2) - 0.2)
    )
    is_lost = np.zeros(len(plant), bool)
    for other in KDTree(places).query(places, _NEIGHBOURS + 1)[1].T[1:]:
        dx, dy = x[other] - x, y[other] - y
        apart = np.hypot(dx, dy) + 0.01
        border = apart * radius / (radius + radius[other]) + 0.25 * (top - top[other])
        border = np.where(top > base[other], np.maximum(border, 0.3 * apart), np.inf)
        is_lost |= east * (dx / apart)[plant] + north * (dy / apart)[plant] > border[plant] + ragged
    return hits.take(~is_lost | (random.random(len(plant)) > shyness[plant]))


def patchy(hits: Hits, plants: pd.DataFrame) -> Hits:
    """Without the foliage in the crowns' holes, which are the troughs of five waves. The apex has none."""
    if not plants["patchiness"].any():
        return hits

    def each(name: str) -> np.ndarray:
        return plants[name].to_numpy()[hits.plant]

    offsets = np.c_[hits.x - each("apex_x"), hits.y - each("apex_y"), hits.height - each("height_m")]
    offsets = (offsets / each("crown_radius_m")[:, None] ** 0.75).astype(np.float32)
    phases = _BOUGHS[:, each("pattern")].T.astype(np.float32)
    waves = np.cos(offsets @ _WAVES * (0.7 + phases[:, :1]) + 40 * phases[:, [0, 1, 2, 3, 1]]).sum(axis=1)
    return hits.take(waves + 3 * np.exp(-3 * (offsets**2).sum(axis=1)) > 3.6 * each("patchiness") ** 0.5 - 3)


def _hit_plants(plants: pd.DataFrame, pulses_m2: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The plant of each hit on foliage."""
    radius = plants["crown_radius_m"].to_numpy()
    counts = random.poisson(plants["opacity"].to_numpy() * np.pi * radius**2 * pulses_m2)
    return np.repeat(np.arange(len(plants)), counts)


def _billows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The squared distance to the nearest of fixed, scattered centres, which are about 1 apart."""
    table = _billow_table()
    return table[(y * _BILLOW_STEPS).astype(int) % len(table), (x * _BILLOW_STEPS).astype(int) % len(table)]


@cache
def _billow_table(side: int = 12) -> np.ndarray:
    centres = np.indices((side, side)).reshape(2, -1).T + 0.9 * _BOUGHS[:2, : side**2].T
    places = np.moveaxis(np.indices((side * _BILLOW_STEPS,) * 2), 0, -1) / _BILLOW_STEPS
    return KDTree(centres, boxsize=side).query(places)[0].astype(np.float32) ** 2


def stem_hits(plants: pd.DataFrame, pulses_m2: float, random: np.random.Generator) -> Hits:
    """Hits on the stems and their dead twigs, which slanting pulses see from the side."""
    top = plants["height_m"].to_numpy()
    radius = plants["dbh_cm"].to_numpy() / 200
    twigs = plants["twigs"].to_numpy()
    hits = 0.5 * radius * top * (1 + twigs) * pulses_m2 * plants["stem_echo"].to_numpy()
    plant = np.repeat(np.arange(len(plants)), random.poisson(hits))
    share, bearing, outward = random.random((3, len(plant)))
    on_twig = random.random(len(plant)) * (1 + twigs[plant]) > 1
    reach = radius[plant] * (1 - share) + on_twig * outward * 0.5 * plants["crown_radius_m"].to_numpy()[plant]
    east, north = reach * np.sin(2 * np.pi * bearing), reach * np.cos(2 * np.pi * bearing)
    return _on_leaning_axis(plants, plant, east, north, 0.75 * share * top[plant])


def _on_leaning_axis(
    plants: pd.DataFrame, plant: np.ndarray, east: np.ndarray, north: np.ndarray, height: np.ndarray
) -> Hits:
    x, y, top = (plants[name].to_numpy() for name in ("x", "y", "height_m"))
    lean_x, lean_y = (plants["apex_x"].to_numpy() - x) / top, (plants["apex_y"].to_numpy() - y) / top
    return Hits(
        plant, x[plant] + east + lean_x[plant] * height, y[plant] + north + lean_y[plant] * height, height
    )


@dataclass(frozen=True, eq=False)
class _Boughs:
    """The tip of every bough, from the stem's axis; a plant's boughs start at its `first`."""

    first: np.ndarray
    east: np.ndarray
    north: np.ndarray
    height: np.ndarray
    fall: np.ndarray
    tuft: np.ndarray

    @classmethod
    def of(cls, plants: pd.DataFrame) -> _Boughs:
        counts = plants["boughs"].to_numpy()
        first = np.cumsum(counts) - counts
        rank = np.arange(counts.sum()) - np.repeat(first, counts)

        def each(name: str) -> np.ndarray:
            return np.repeat(plants[name].to_numpy(), counts)

        jitter, turn, vigour, size = _BOUGHS[:, each("pattern") + rank]
        # Cones carry most foliage low down, and domes high up. The first bough is the leader.
        depth = ((rank + jitter) * (rank > 0) / each("boughs")) ** (0.65 * each("roundness"))
        bearing = 2.4 * rank + 2 * turn + each("pattern")
        width = outline(depth, each("widest"), each("roundness"))
        lopsided = 1 + each("lopsidedness") * np.cos(bearing - each("pattern") * 0.7)
        reach = each("crown_radius_m") * width * lopsided * (0.65 + 0.45 * vigour)
        tuft = each("crown_radius_m") * each("tuft") * (0.4 + 0.6 * width) * (0.7 + 0.6 * size)
        height = each("height_m") - tuft - depth * (each("height_m") - each("crown_base_m") - tuft)
        # A vigorous limb of a rugged crown climbs towards the height of the leader.
        height += each("ruggedness") * (each("roundness") - 1).clip(0, 1) * size * reach * 0.5
        height = np.minimum(height, each("height_m") - tuft * (1 + (rank > 0) * turn))
        fall = each("droop") * reach
        return cls(first, reach * np.sin(bearing), reach * np.cos(bearing), height, fall, tuft)
