"""Crowns grow from clumps in rounds. In each, the clumps that are surely no tree's top join a higher one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from silvarum.learn.learners.dense import DenseNetwork
from silvarum.trees.segmentation import features
from silvarum.trees.segmentation.clumps import VOXELS, Clumps, find_clumps
from silvarum.trees.segmentation.features import Shapes
from silvarum.trees.segmentation.skyline import Skyline
from silvarum.trees.segmentation.surroundings import unit_cm
from silvarum.trees.segmentation.voxels import Thinned

_ROWS_AT_ONCE = 8192
_HOPELESS_ODDS = -3.5, -1.5  # of a top and of its best link; under both, a clump drops out as undergrowth
_PLAUSIBLE_ODDS = -3.5  # a top that is less likely than this is not worth a look at its surroundings


@dataclass(frozen=True, eq=False)
class Round:
    """A clump joins along its likeliest link, if their log-odds pass these two limits."""

    link: DenseNetwork  # whether two linked clumps are of one tree
    top: DenseNetwork  # whether a clump is the top of a tree
    least_link_odds: float
    most_top_odds: float


class Growth:
    """The state of one cloud's crowns between rounds.

    The clumps that it began with are its *seeds*. For each it keeps the seed that it last chose to join, or
    itself, and the log-odds of that link and of being a tree's top when it did.
    """

    def __init__(self, thinned: Thinned, min_height_m: float | None = None) -> None:
        self.thinned = thinned
        clumps, self.seed_of_voxel = find_clumps(thinned, min_height_m)
        self.seed_top = clumps.top
        self.seed = np.arange(len(clumps.top), dtype=np.int32)  # each clump's highest
        self.clump_of_seed = self.seed.copy()
        self.parent = self.seed.copy()
        self.link_odds, self.top_odds = np.zeros((2, len(self.seed)), np.float32)
        beliefs = np.zeros((len(self.seed), features.BELIEFS), np.float32)
        self.shapes = Shapes.of(thinned.voxels, clumps, beliefs, features.settings(thinned, clumps.top))

    @property
    def clumps(self) -> Clumps:
        return self.shapes.clumps

    def choose_links(self, network: DenseNetwork) -> tuple[np.ndarray, np.ndarray]:
        """What `features.best_links` gives."""
        odds = _in_batches(network, self.shapes.of_links, len(self.clumps.lower))
        return features.best_links(self.shapes, odds)

    def advance(self, step: Round, links: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """Play one round. `links` are those that it chooses, if they are known already."""
        shapes, clumps, seed = self.shapes, self.clumps, self.seed
        best, choice = links or self.choose_links(step.link)
        top_odds = _in_batches(step.top, lambda rows: shapes.of_tops(rows, best, choice), len(best))
        own = np.arange(len(best), dtype=np.int32)
        higher = np.where(best < 0, own, np.append(clumps.higher, np.int32(0))[best])
        self.parent[seed], self.link_odds[seed], self.top_odds[seed] = seed[higher], choice[:, 0], top_odds
        into = np.where((choice[:, 0] > step.least_link_odds) & (top_odds < step.most_top_odds), higher, own)
        stays = (top_odds > _HOPELESS_ODDS[0]) | (choice[:, 0] > _HOPELESS_ODDS[1])
        joined, number = clumps.joined(self.thinned.voxels, into, stays)
        kept = np.flatnonzero((into == own) & stays)
        self.seed, self.clump_of_seed = seed[kept], np.append(number, np.int32(-1))[self.clump_of_seed]
        beliefs = shapes.beliefs.take(kept, axis=0)
        beliefs[:, features.LAST_ODDS] = top_odds[kept]
        self.shapes = Shapes.of(self.thinned.voxels, joined, beliefs, shapes.setting.take(kept, axis=0))

    def plausible(self, leniency: float = 0.0) -> np.ndarray:
        """The clumps that may well be the top of a tree."""
        return np.flatnonzero(self.top_odds[self.seed] > _PLAUSIBLE_ODDS - leniency).astype(np.int32)

    def look_around(self, network: DenseNetwork) -> None:
        """Judge each plausible top by its surroundings, whichever clumps those are in."""
        rows, beliefs = self.plausible(), self.shapes.beliefs
        beliefs[:, features.APEX_ODDS] = 2 * _PLAUSIBLE_ODDS
        skyline = Skyline(self.thinned)
        for batch in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            tops = self.clumps.top[batch]
            surroundings, bearing = skyline.describe(tops)
            odds, radius, along, across = network.outputs(surroundings).T
            unit_m = unit_cm(self.thinned.voxels.height[tops]) / 100
            centre = (along + 1j * across) * np.exp(1j * bearing) * unit_m
            beliefs[batch, features.APEX_ODDS :] = np.c_[
                odds, centre.real, centre.imag, np.exp(radius.clip(-3, 3)) * unit_m
            ]
        setting = self.shapes.setting
        weight = self.clumps.sums[rows, VOXELS] ** 0.5
        usual = self.thinned.mean_around(
            self.clumps.top, rows, np.log(beliefs[rows, features.CROWN_RADIUS]), weight
        )
        setting[:, features.USUAL_RADIUS] = usual
        self.shapes = Shapes.of(self.thinned.voxels, self.clumps, beliefs, setting)


def _in_batches(
    network: DenseNetwork, describe: Callable[[np.ndarray], np.ndarray], count: int
) -> np.ndarray:
    batches = np.array_split(np.arange(count, dtype=np.int32), count // _ROWS_AT_ONCE + 1)
    return np.concatenate([network.outputs(describe(batch))[:, 0] for batch in batches])
