"""Which of the possible apexes count as trees."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from silvarum.points.cloud import Cloud
from silvarum.trees.segmentation.voxels import Voxels
from silvarum.trees.tops import tree_ids

VOTE_REACH_CM = 400


@dataclass(frozen=True)
class Cutoff:
    """The least score and crown of a tree."""

    score: float = 0.28
    radius_m: float = 0.0
    leniency: float = 0.0  # lets candidates through that are less likely by this much, in log-odds

    def passed(self, scores: np.ndarray, radius_cm: np.ndarray) -> np.ndarray:
        return (scores > self.score) & (radius_cm > 100 * self.radius_m)


def probability(odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(odds / 2)


def distinct(cloud: Cloud, apex: np.ndarray) -> np.ndarray:
    """Of apexes straight above each other, which would share an id, only the highest: their rows."""
    downwards = np.argsort(-cloud.z[apex], kind="stable")
    ids = tree_ids(cloud.x[apex], cloud.y[apex])
    return np.sort(downwards[np.unique(ids[downwards], return_index=True)[1]])


def gather_votes(voxels: Voxels, apex: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Each possible apex passes half of its chance to the likeliest one close by, which may be itself.

    Field positions are rough, so what is learned from them spreads one tree's chance over several.
    """
    from scipy.spatial import KDTree

    places = np.column_stack([values[apex] for values in (voxels.x, voxels.y, voxels.z)])
    pairs = KDTree(places).query_pairs(VOTE_REACH_CM + 1, output_type="ndarray")
    own = np.arange(len(places))
    voter, choice = np.r_[pairs[:, 0], pairs[:, 1], own], np.r_[pairs[:, 1], pairs[:, 0], own]
    reach = np.minimum(125 + 0.085 * voxels.height[apex], VOTE_REACH_CM)
    close = np.linalg.norm(places[voter] - places[choice], axis=1) < reach[voter]
    voter, choice = voter[close], choice[close]
    ballots = np.lexsort((choice, -chances[choice], voter))
    favourite = choice[ballots[np.unique(voter[ballots], return_index=True)[1]]]
    return (chances + np.bincount(favourite, chances, len(chances))) / 2
