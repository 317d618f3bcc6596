"""Candidates with the crown that each would have, and how they stand to their rivals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.segmentation.surroundings import unit_cm
from silvarum.trees.segmentation.voxels import Thinned

WIDEST_CM = 700  # crown radius
FURTHEST_CENTRE_CM = 200  # from the apex, along each axis
RIVAL_REACH_CM = 500
_RIVALS, _BY_RIVAL, _OWN = 4, 7, 9
FEATURES = _OWN + _RIVALS * _BY_RIVAL


class Proposals(NamedTuple):
    """Possible trees, in order of x. Lengths are centimetres, and `odds` is a natural logarithm."""

    voxel: np.ndarray
    odds: np.ndarray
    density: np.ndarray
    radius: np.ndarray
    length: np.ndarray  # from the apex down to the bottom of the crown
    east: np.ndarray  # from the apex to the crown's centre
    north: np.ndarray

    def take(self, rows: np.ndarray) -> Proposals:
        return Proposals(*(values[rows] for values in self))


def decode_crowns(height_cm: np.ndarray, bearing: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Radius, length, east and north, as four arrays of whole centimetres."""
    unit = unit_cm(height_cm)
    centre = (codes[:, 2] + 1j * codes[:, 3]) * np.exp(1j * bearing) * unit
    radius = np.clip(np.exp(codes[:, 0].clip(-9, 9) / 2.0) * unit, 20, WIDEST_CM)
    length = np.clip(codes[:, 1] / 3, 0.1, 1) * height_cm
    shift = np.clip([centre.real, centre.imag], -FURTHEST_CENTRE_CM, FURTHEST_CENTRE_CM)
    return np.rint([radius, length, *shift]).astype(np.int32)


def describe_rivalry(thinned: Thinned, proposals: Proposals) -> np.ndarray:
    """Each proposal's own values, then those of the likely proposals that overlap it most."""
    voxels = thinned.voxels
    x, y, z, height = (values[proposals.voxel] for values in (voxels.x, voxels.y, voxels.z, voxels.height))
    features = np.zeros((len(x), FEATURES), np.float32)
    radius = proposals.radius
    features[:, :_OWN] = np.column_stack(
        [
            proposals.odds,
            np.tanh(proposals.odds / 2),
            np.log(height),
            np.log(proposals.density),
            np.log(radius),
            np.log(radius / unit_cm(height)),
            proposals.length / height,
            np.hypot(proposals.east, proposals.north) / radius,
            thinned.dominance(proposals.voxel),
        ]
    )
    strip = x // RIVAL_REACH_CM
    order = np.lexsort((y, strip))
    keys = strip[order].astype(np.int64) << 32 | y[order]
    _add_rivals(x, y, z, proposals, order, keys, features)
    return features


@kernel
def _add_rivals(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    proposals: Proposals,
    order: np.ndarray,
    keys: np.ndarray,
    features: np.ndarray,
) -> None:
    radius, length, east, north = proposals.radius, proposals.length, proposals.east, proposals.north
    rivals, threats = np.empty(_RIVALS, np.int64), np.empty(_RIVALS)
    for own in range(len(x)):
        rivals[:], threats[:] = -1, 0
        for strip in range(x[own] // RIVAL_REACH_CM - 1, x[own] // RIVAL_REACH_CM + 2):
            start = np.searchsorted(keys, (strip << 32) + y[own] - RIVAL_REACH_CM)
            stop = np.searchsorted(keys, (strip << 32) + y[own] + RIVAL_REACH_CM + 1)
            for other in order[start:stop]:
                dx, dy = x[other] - x[own], y[other] - y[own]
                if other == own or dx * dx + dy * dy > RIVAL_REACH_CM**2:
                    continue
                apart = (dx + east[other] - east[own]) ** 2 + (dy + north[other] - north[own]) ** 2
                apart = apart / (radius[own] * radius[other])
                apart += ((z[other] - z[own]) / max(length[own], length[other])) ** 2
                rank_among(rivals, threats, other, (1.2 + features[other, 1]) / (0.15 + apart))
        for place, other in enumerate(rivals):
            if other < 0:
                break
            dx, dy, dz = x[other] - x[own], y[other] - y[own], z[other] - z[own]
            centres = np.hypot(dx + east[other] - east[own], dy + north[other] - north[own])
            row = features[own, _OWN + place * _BY_RIVAL :]
            row[0], row[1] = 1 + features[other, 1], np.log1p(threats[place])
            row[2], row[3] = radius[own] / (radius[own] + centres), radius[other] / (radius[other] + centres)
            row[4], row[5] = dz / (abs(dz) + length[own]), dz / (abs(dz) + 20)
            row[6] = radius[other] / (radius[other] + np.hypot(dx, dy))


@kernel
def rank_among(leaders: np.ndarray, scores: np.ndarray, entrant: int, score: float) -> None:
    """Put an entrant in its place in a short list of the highest scores. The lower number wins a tie."""
    for place in range(len(leaders)):
        if score > scores[place] or (score == scores[place] and entrant < leaders[place]):
            leaders[place], entrant = entrant, leaders[place]
            scores[place], score = score, scores[place]
