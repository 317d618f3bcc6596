"""Turned, scaled and thinned copies of a labelled plot, so that a few hundred trees teach like thousands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from silvarum.points.cloud import Cloud
from silvarum.trees.segmentation.thinning import thin
from silvarum.trees.segmentation.voxels import Thinned

_MOST_VARIANTS, _ENOUGH_VOXELS = 24, 1_200_000
_MOST_STRETCH, _LEAST_KEPT = 1.5, 0.7


@dataclass(frozen=True, eq=False)
class Variant:
    """One copy, in voxels."""

    thinned: Thinned
    kept: np.ndarray  # flags the plot's points that it has

    @classmethod
    def of(cls, cloud: Cloud, random: np.random.Generator) -> Variant:
        scale = _MOST_STRETCH ** random.uniform(-1, 1)
        turn = np.exp(2j * np.pi * random.random())
        place = (cloud.x - cloud.x.mean() + 1j * (cloud.y - cloud.y.mean())) * turn * scale
        kept = random.random(len(cloud)) < random.uniform(_LEAST_KEPT, 1)
        moved = cloud.having(x=place.real, y=place.imag, z=cloud.z * scale, height=cloud["height"] * scale)
        return cls(thin(moved.take(kept)), kept)


def variants_wanted(voxels: int) -> int:
    """How many copies to make of plots with this many voxels in all."""
    return int(np.clip(_ENOUGH_VOXELS // voxels, 1, _MOST_VARIANTS))
