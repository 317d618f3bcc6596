"""Scans of stands and scanners drawn from wide ranges, so that what learns from them fits no one forest."""

from __future__ import annotations

import math

import numpy as np

from silvarum.points.cloud import Cloud
from silvarum.simulate.forest import Forest
from silvarum.simulate.scan import Scanner
from silvarum.simulate.species import SPECIES
from silvarum.simulate.stands import StandType

# Black spruce and larch are kept back, like the named stand types, for testing.
_CONIFERS = ("spruce", "fir", "pine", "lodgepole")
_BROADLEAVES = ("birch", "aspen", "beech", "oak")
_MOST_PULSES = 30_000


def varied_scan(seed: int) -> Cloud:
    """One plot, from 1 to 400 pulses a square metre, of trees from 3 to 45 m with crowns up to 30 m wide."""
    random = np.random.default_rng([seed, 1])
    dense = random.random() < 0.18
    density = _between(random, 50, 400) if dense else _between(random, 1.2, 50)
    height_m = _between(random, 3, 30) if dense else random.triangular(4, 18, 45)
    stand, radius_m = _stand_type(random, height_m, widest_m=5 if dense else 14)
    side = max(min(14 + 11 * radius_m, math.sqrt(_MOST_PULSES / density)), 6 * radius_m)
    forest = Forest.grow(side + 8, types=[stand], relief_m=_between(random, 2, 60), crs=None, seed=seed)
    from_images = random.random() < 0.06  # which show only the surface
    scanner = Scanner(
        density,
        passes=int(random.integers(1, 4)),
        angle_deg=random.uniform(2, 25 if dense else 16),
        max_returns=1 if from_images else int(random.choice([2, 3, 4, 5, 5, 7])),
        penetration=random.uniform(0.3, 0.85),
        dead_zone_m=_between(random, 0.5, 3),
        noise_m=_between(random, 0.02, 0.06 if dense else 0.18),
    )
    west, south, east, north = forest.bounds
    cloud = scanner.scan(forest, (west + 4, south + 4, east - 4, north - 4), seed=seed)
    cloud = _bent(cloud, radius_m, random)
    return _striped(cloud, random) if not dense and random.random() < 0.5 else cloud


def _stand_type(random: np.random.Generator, height_m: float, widest_m: float) -> tuple[StandType, float]:
    """A stand, and the radius of its dominant crowns."""
    pool = (_CONIFERS, _BROADLEAVES, _CONIFERS + _BROADLEAVES)[random.choice(3, p=(0.38, 0.38, 0.24))]
    names = random.choice(pool, random.integers(1, 4), replace=False)
    mix = dict(zip(names.tolist(), random.dirichlet(np.ones(len(names))), strict=True))
    usual_m = sum(SPECIES[name].spread * share for name, share in mix.items())
    usual_m *= 0.1 + 0.9 * (height_m / 20) ** 0.8
    is_broadleaf = pool == _BROADLEAVES
    is_bare = random.random() < 0.15  # scanned without leaves, or dead
    is_open = random.random() < (0.33 if is_broadleaf and not is_bare else 0.12)
    is_closed = not (is_open or is_bare) and random.random() < (0.65 if is_broadleaf else 0.25)
    if is_open:
        width = _between(random, 1.4, 7) if is_broadleaf else _between(random, 0.8, 2.4)
        layers, spacing = _between(random, 0.15, 0.8), random.uniform(0.6, 1.1)
    elif is_closed:
        width = _between(random, 0.9, 2.4) if is_broadleaf else _between(random, 0.8, 1.6)
        layers, spacing = _between(random, 3, 10), random.uniform(0.36, 0.62)
    else:
        width = _between(random, 0.6, 2.2) if is_broadleaf else _between(random, 0.55, 1.45)
        layers, spacing = _between(random, 0.8, 7), _between(random, 0.42, 1.25)
    radius_m = min(width * usual_m, widest_m, 1.1 * height_m)
    stems_ha = min(layers * 1e4 / (math.pi * radius_m**2), 9000)
    stand = StandType(
        mix,
        height_m,
        stems_ha,
        unevenness=_between(random, 0.03 if is_closed else 0.05, 0.5),
        understorey_ha=min(_between(random, 20, 1000), stems_ha * (0.5 if is_open else 1.5)),
        shrubs_ha=_between(random, 30, 3000) * min(usual_m / radius_m, 1) ** 3,
        gaps=random.uniform(0, 0.3 if is_closed else 0.5) ** 2,
        clumping=random.uniform(0, 0.4 if is_closed or is_open else 0.75) ** 2,
        spacing=spacing,
        crown_width=radius_m / usual_m,
        crown_length=_between(random, 0.5, 1.35),
        foliage=_between(random, 0.05, 0.5) if is_bare else _between(random, 0.7 if is_closed else 0.45, 2.2),
        ruggedness=max(random.uniform(-0.3, 1), 0),
        shrub_height_m=_between(random, 0.6, 1 + 0.25 * height_m),
        mantled=np.clip(random.uniform(-0.6, 1.8), 0, 1),
        lobes=max(random.uniform(-0.2, 1), 0),
        mantle_m=_between(random, 0.25, 2.5),
        flatness=_between(random, 0.85, 1.35),
        shyness=random.uniform(0.8, 1) if is_closed else max(random.uniform(-1, 1), 0),
        patchiness=0 if is_bare else max(random.uniform(-0.4, 1), 0) * min(height_m / 25, 1) ** 2,
        twigs=_between(random, 0.5, 8),
        stem_echo=_between(random, 0.02, 1.5),
        width_spread=random.uniform(0.1, 0.3),
    )
    return stand, radius_m


def _bent(cloud: Cloud, radius_m: float, random: np.random.Generator) -> Cloud:
    """Bend the trees, as light, wind and slope do, and set the flight lines slightly apart."""
    places = np.c_[cloud.x, cloud.y, cloud.z]
    waves = random.normal(0, 0.7 / radius_m, (3, 6)) * np.array([[1], [1], [0.5]])
    sway = np.sin(places @ waves) @ random.normal(0, random.uniform(0, 0.13) * radius_m, (6, 3))
    sway[:, :2] += np.outer(cloud["height"], random.normal(0, 0.025, 2))
    sway += random.normal(0, _between(random, 0.01, 0.12) * radius_m**0.5, (4, 3))[cloud["point_source_id"]]
    east, north, up = sway.T * np.clip(cloud["height"] / (2 * radius_m), 0, 1)
    return cloud.having(x=cloud.x + east, y=cloud.y + north, z=cloud.z + up, height=cloud["height"] + up)


def _striped(cloud: Cloud, random: np.random.Generator) -> Cloud:
    """Thin in bands, as scan lines and the edges of flight strips do."""
    bearing = random.uniform(0, np.pi)
    period = _between(random, 0.5, 2) * random.choice([1, 1, 20])
    across = (cloud.x * np.cos(bearing) + cloud.y * np.sin(bearing)) / period
    return cloud.take((across % 1 < 0.5) | (random.random(len(cloud)) < 0.4))


def _between(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))
