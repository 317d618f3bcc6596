"""What the networks see of clumps and their links. Stored networks rely on each feature's meaning.

Most features are ratios, so that a crown looks the same at any size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from silvarum.kernels import inline_kernel, lean_kernel, unsigned
from silvarum.trees.segmentation import clumps as c
from silvarum.trees.segmentation.clumps import Clumps
from silvarum.trees.segmentation.surroundings import unit_cm
from silvarum.trees.segmentation.voxels import Thinned, Voxels

# What is believed of each clump's top: its log-odds in the last round and by its surroundings, and the
# offset to the centre and the radius of the crown that those suggest, in metres. All are 0 until known.
LAST_ODDS, APEX_ODDS, CROWN_X, CROWN_Y, CROWN_RADIUS = range(5)
BELIEFS = 5
USUAL_RADIUS = 4  # of a top's setting: the mean logarithm of the believed radii around it
# Where a clump is and how large, in metres.
_TOP_X, _TOP_Y, _TOP_Z, _X, _Y, _Z, _RADIUS, _DEPTH, _LIT_X, _LIT_Y, _LIT_Z, _LIT_RADIUS = range(12)
_CONTACT, _CONTACT_ABOVE, _LEAST_GAP, _HIGHEST_SADDLE = range(12, 16)
_OWN, _SETTING, _PAIR, _CHOICE = 20, 5, 20, 7
LINK_FEATURES = 2 * _OWN + _SETTING + _PAIR
TOP_FEATURES = LINK_FEATURES + _CHOICE
NO_LINK_ODDS = -8.0
# A clump in brief: the way from its top to its centre, its size, and the share of its voxels that are lit.
OUTLINE = np.dtype([(name, float) for name in ("east_m", "south_m", "radius_m", "depth_m", "voxels", "lit")])
_LEAST_SPREAD_M2 = 0.03


class Shapes(NamedTuple):
    """Clumps with their measures, from which features are made a batch at a time."""

    clumps: Clumps
    beliefs: np.ndarray
    measures: np.ndarray
    own: np.ndarray  # each clump's features
    setting: np.ndarray  # those of its place in the forest

    @classmethod
    def of(cls, voxels: Voxels, clumps: Clumps, beliefs: np.ndarray, setting: np.ndarray) -> Shapes:
        measures = np.zeros((len(clumps.top), _HIGHEST_SADDLE + 1), np.float32)
        shapes = cls(clumps, beliefs, measures, np.empty((len(measures), _OWN), np.float32), setting)
        _measure(voxels, shapes)
        return shapes

    def outlines(self, clumps: np.ndarray) -> np.ndarray:
        """The `OUTLINE` of each of these clumps."""
        measures, sums = self.measures.take(clumps, axis=0), self.clumps.sums.take(clumps, axis=0)
        offset = measures[:, [_X, _Y]] - measures[:, [_TOP_X, _TOP_Y]]
        counts = sums[:, c.VOXELS], sums[:, c.LIT] / sums[:, c.VOXELS]
        return np.ascontiguousarray(np.c_[offset, measures[:, [_RADIUS, _DEPTH]], *counts]).view(OUTLINE)[
            :, 0
        ]

    def of_links(self, links: np.ndarray) -> np.ndarray:
        """One row for each of these links."""
        features = np.zeros((len(links), LINK_FEATURES), np.float32)
        _describe(self, self.clumps.lower[links], links, features)
        return features

    def of_tops(self, clumps: np.ndarray, best: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """One row for each of these clumps: that of its `best` link, and its row of `choice`."""
        features = np.zeros((len(clumps), TOP_FEATURES), np.float32)
        _describe(self, clumps, best[clumps], features)
        features[:, LINK_FEATURES:] = choice[clumps]
        return features


def settings(thinned: Thinned, tops: np.ndarray) -> np.ndarray:
    """The features of each top's place in the forest."""
    height = thinned.voxels.height[tops]
    columns = (
        np.log(height / 1000),
        unit_cm(height) / 100,
        np.log(thinned.density(tops) / 10),
        thinned.dominance(tops),
        0 * height,
    )
    return np.stack(columns, axis=1, dtype=np.float32)


def best_links(shapes: Shapes, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each clump's likeliest link, or -1; and a row about that choice, which starts with its log-odds."""
    best = np.full(len(shapes.own), -1, np.int32)
    choice = np.zeros((len(best), _CHOICE), np.float32)
    choice[:, :2] = NO_LINK_ODDS
    _choose(shapes, odds, best, choice)
    return best, choice


@lean_kernel
def _choose(shapes: Shapes, odds: np.ndarray, best: np.ndarray, choice: np.ndarray) -> None:
    clumps, measures, beliefs = shapes.clumps, shapes.measures, shapes.beliefs
    for link in range(len(odds)):
        own, value = clumps.lower[link], max(odds[link], NO_LINK_ODDS)
        choice[own, 1] = max(choice[own, 1], min(value, choice[own, 0]))
        if best[own] < 0 or value > choice[own, 0]:
            best[own], choice[own, 0] = link, value
        chance = 0.5 + 0.5 * _share(value, 1.5)
        choice[own, 2] += chance
        # What may yet join it from below: how much, and how surely.
        high = clumps.higher[link]
        choice[high, 3] += (3 - choice[high, 3]) * chance**2 / 4
        part = _share(clumps.sums[own, c.VOXELS], clumps.sums[high, c.VOXELS])
        choice[high, 4] += (3 - choice[high, 4]) * chance * part / 3
        # Tops that point to the same centre are of one crown.
        if beliefs[own, CROWN_RADIUS] > 0 and beliefs[high, CROWN_RADIUS] > 0:
            east = (
                measures[own, _TOP_X]
                + beliefs[own, CROWN_X]
                - measures[high, _TOP_X]
                - beliefs[high, CROWN_X]
            )
            south = (
                measures[own, _TOP_Y]
                + beliefs[own, CROWN_Y]
                - measures[high, _TOP_Y]
                - beliefs[high, CROWN_Y]
            )
            agreement = 1 - _share(
                east**2 + south**2, beliefs[own, CROWN_RADIUS] * beliefs[high, CROWN_RADIUS]
            )
            choice[own, 5], choice[high, 6] = max(choice[own, 5], agreement), max(choice[high, 6], agreement)


@inline_kernel
def _share(length: float, scale: float) -> float:
    """A ratio, squeezed to between -1 and 1."""
    return length / (abs(length) + scale)


@inline_kernel
def _log(value: float) -> np.float32:
    """Within 0.06 of the logarithm to base 2, at a fraction of its cost."""
    return np.float32(np.float32(value).view(np.int32) - (127 << 23)) * np.float32(2.0**-23)


@inline_kernel
def _length(x: float, y: float) -> float:
    return np.sqrt(x * x + y * y)


@lean_kernel
def _measure(voxels: Voxels, shapes: Shapes) -> None:
    clumps, beliefs, measures, own, setting = shapes
    for clump in range(len(measures)):
        measures[clump, _LEAST_GAP], measures[clump, _HIGHEST_SADDLE] = np.inf, -np.inf
    for link in range(len(clumps.lower)):
        low, high = unsigned(clumps.lower[link]), unsigned(clumps.higher[link])
        contact = clumps.links[link, c.TOUCHING] + clumps.links[link, c.REACHING]
        measures[low, _CONTACT] += contact
        measures[high, _CONTACT] += contact
        measures[low, _CONTACT_ABOVE] += contact
        measures[low, _LEAST_GAP] = min(measures[low, _LEAST_GAP], clumps.links[link, c.GAP])
        measures[low, _HIGHEST_SADDLE] = max(measures[low, _HIGHEST_SADDLE], clumps.links[link, c.SADDLE])
    for clump in range(len(measures)):
        sums, top, row, belief = clumps.sums[clump], clumps.top[clump], own[clump], beliefs[clump]
        top_x, top_y, top_z = 0.01 * voxels.x[top], 0.01 * voxels.y[top], 0.01 * voxels.z[top]
        each = 1 / sums[c.VOXELS]
        x, y, z = sums[c.X] * each, sums[c.Y] * each, sums[c.Z] * each
        xx, xy, yy = sums[c.XX] * each - x * x, sums[c.XY] * each - x * y, sums[c.YY] * each - y * y
        spread = xx + yy + _LEAST_SPREAD_M2
        radius, depth = np.sqrt(2 * spread), np.sqrt(sums[c.ZZ] * each - z * z + _LEAST_SPREAD_M2)
        # The top counts as lit, so that every clump has a lit part.
        each_lit = 1 / (sums[c.LIT] + 1)
        lit_x, lit_y = (sums[c.LIT_X] + top_x) * each_lit, (sums[c.LIT_Y] + top_y) * each_lit
        lit_z = (sums[c.LIT_Z] + top_z) * each_lit
        lit_spread = (sums[c.LIT_RR] + top_x**2 + top_y**2) * each_lit - lit_x**2 - lit_y**2
        lit_radius = np.sqrt(2 * (lit_spread + _LEAST_SPREAD_M2))
        place = (top_x, top_y, top_z, x, y, z, radius, depth, lit_x, lit_y, lit_z, lit_radius)
        for measure in range(len(place)):
            measures[clump, measure] = place[measure]
        row[0] = _log(sums[c.VOXELS])
        row[1] = _log(radius)
        row[2] = _share(radius, 2 * setting[clump, 1])
        row[3] = _share(top_z - z, radius)
        row[4] = _share(depth, radius)
        row[5] = _share(_length(top_x - x, top_y - y), radius)
        row[6] = _length(xx - yy, 2 * xy) / spread
        row[7] = sums[c.LIT] * each
        row[8] = _share(top_z - lit_z, lit_radius)
        row[9] = _log(sums[c.POINTS] / spread) - 1.44 * setting[clump, 2]
        row[10] = _log(sums[c.PARTS])
        row[11] = _share(top_z - z, 0.003 * voxels.height[top])
        row[12] = _share(measures[clump, _CONTACT], sums[c.VOXELS])
        row[13] = measures[clump, _CONTACT_ABOVE] / (measures[clump, _CONTACT] + 1)
        row[14] = _share(_length(top_x - lit_x, top_y - lit_y), lit_radius)
        row[15] = _share(sums[c.LIT], 4 * lit_radius**2)
        row[16] = _share(belief[LAST_ODDS], 3)
        row[17] = _share(belief[APEX_ODDS], 3)
        row[18] = _share(belief[CROWN_RADIUS], radius)
        row[19] = _share(_length(top_x + belief[CROWN_X] - x, top_y + belief[CROWN_Y] - y), radius)


@lean_kernel
def _describe(shapes: Shapes, lower: np.ndarray, links: np.ndarray, features: np.ndarray) -> None:
    clumps, own, setting = shapes.clumps, shapes.own, shapes.setting
    for row in range(len(links)):
        low, link = unsigned(lower[row]), links[row]
        for feature in range(_OWN):
            features[row, feature] = own[low, feature]
        for feature in range(_SETTING):
            features[row, _OWN + feature] = setting[low, feature]
        if link >= 0:
            high = unsigned(clumps.higher[link])
            for feature in range(_OWN):
                features[row, _OWN + _SETTING + feature] = own[high, feature]
            _describe_pair(shapes, low, high, clumps.links[link], features[row, 2 * _OWN + _SETTING :])


@inline_kernel
def _describe_pair(shapes: Shapes, lower: int, higher: int, link: np.ndarray, row: np.ndarray) -> None:
    low, high = shapes.measures[lower], shapes.measures[higher]
    low_belief, high_belief = shapes.beliefs[lower], shapes.beliefs[higher]
    unit, contact = shapes.setting[lower, 1], link[c.TOUCHING] + link[c.REACHING]
    east, north = high[_X] - low[_X], high[_Y] - low[_Y]
    apart = _length(east, north)
    low_count, high_count = shapes.clumps.sums[lower, c.VOXELS], shapes.clumps.sums[higher, c.VOXELS]
    part = np.float32(low_count / (low_count + high_count))
    joint_radius = np.sqrt(part * low[_RADIUS] ** 2 + (1 - part) * (high[_RADIUS] ** 2 + 2 * part * apart**2))
    crown_x, crown_y = high[_TOP_X] + high_belief[CROWN_X], high[_TOP_Y] + high_belief[CROWN_Y]
    crown_radius = high_belief[CROWN_RADIUS] if high_belief[CROWN_RADIUS] > 0 else unit
    tops_apart = _length(high[_TOP_X] - low[_TOP_X], high[_TOP_Y] - low[_TOP_Y])
    row[0] = _share(link[c.GAP], unit)
    row[1] = _share(link[c.GAP] - low[_LEAST_GAP], 0.3)
    row[2] = _log(1 + link[c.TOUCHING])
    row[3] = contact / low[_CONTACT]
    row[4] = contact / high[_CONTACT]
    row[5] = contact / low[_CONTACT_ABOVE]
    row[6] = _share(low[_TOP_Z] - link[c.SADDLE], low[_RADIUS])
    row[7] = _share(low[_HIGHEST_SADDLE] - link[c.SADDLE], unit)
    row[8] = _share(high[_TOP_Z] - low[_TOP_Z], 3 * unit)
    row[9] = _share(high[_TOP_Z] - low[_TOP_Z], tops_apart + 0.1)
    row[10] = _share(tops_apart, 2 * unit)
    row[11] = _share(apart, high[_RADIUS])
    row[12] = _share(apart, low[_RADIUS] + high[_RADIUS])
    row[13] = _share(_length(high[_X] - low[_TOP_X], high[_Y] - low[_TOP_Y]), high[_RADIUS])
    row[14] = _share(_length(high[_LIT_X] - low[_LIT_X], high[_LIT_Y] - low[_LIT_Y]), high[_LIT_RADIUS])
    row[15] = _share(high[_Z] - low[_TOP_Z], 2 * high[_DEPTH])
    # A bough's top leans towards the middle of its crown.
    row[16] = _share(
        (low[_TOP_X] - low[_X]) * east + (low[_TOP_Y] - low[_Y]) * north, (apart + 0.1) * low[_RADIUS]
    )
    row[17] = _share(
        _length(high[_X] - part * east - high[_TOP_X], high[_Y] - part * north - high[_TOP_Y]), joint_radius
    )
    row[18] = _share(_length(crown_x - low[_X], crown_y - low[_Y]), crown_radius)
    own_x, own_y = low[_TOP_X] + low_belief[CROWN_X], low[_TOP_Y] + low_belief[CROWN_Y]
    row[19] = _share(_length(crown_x - own_x, crown_y - own_y), crown_radius)
