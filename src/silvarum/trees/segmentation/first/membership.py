"""Which tree a voxel belongs to: a crown model shortlists three, and a network settles doubtful cases."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel
from silvarum.learn.learners.dense import DenseNetwork
from silvarum.trees.segmentation.first.proposals import Proposals
from silvarum.trees.segmentation.voxels import Voxels, rows_near, run_near

REACH_CM = 900  # from an apex to its furthest point
FEATURES = 16
_SHORTLIST = 3
_NO_FIT, _GOOD_FIT = -1e3, -2.0
_CLEAR_LEAD, _HOPELESS_LAG = 2.4, 3.5
_SHRUB_LAYER_CM = 150
_LEAST_ODDS = -1.0
_VOXELS_AT_ONCE = 50_000


def assign_voxels(voxels: Voxels, trees: Proposals, network: DenseNetwork, wanted: np.ndarray) -> np.ndarray:
    """Each `wanted` voxel's row in `trees`, or -1."""
    choices, fits = shortlist(voxels, trees)
    owner = choices[:, 0].copy()
    doubtful = np.flatnonzero(wanted & in_doubt(voxels, choices, fits))
    for start in range(0, len(doubtful), _VOXELS_AT_ONCE):
        batch = doubtful[start : start + _VOXELS_AT_ONCE]
        features, open_choice = describe_choices(voxels, trees, batch, choices, fits)
        odds = np.full(open_choice.shape, -np.inf, np.float32)
        odds[open_choice] = network.outputs(features)[:, 0]
        best = odds.argmax(axis=1)
        owner[batch] = np.where(odds[np.arange(len(batch)), best] > _LEAST_ODDS, choices[batch, best], -1)
    owner[trees.voxel] = np.arange(len(trees.voxel))
    return owner


def shortlist(voxels: Voxels, trees: Proposals) -> tuple[np.ndarray, np.ndarray]:
    """For each voxel, the trees whose crowns fit it best (-1 for none), and those fits as log densities."""
    choices = np.full((len(voxels.x), _SHORTLIST), -1, np.int32)
    fits = np.full(choices.shape, _NO_FIT, np.float32)
    _offer_crowns(voxels, trees, choices, fits)
    return choices, fits


def in_doubt(voxels: Voxels, choices: np.ndarray, fits: np.ndarray) -> np.ndarray:
    clear = (fits[:, 0] - fits[:, 1] > _CLEAR_LEAD) & (fits[:, 0] > _GOOD_FIT)
    return (choices[:, 0] >= 0) & ~(clear & (voxels.height > _SHRUB_LAYER_CM))


def describe_choices(
    voxels: Voxels, trees: Proposals, batch: np.ndarray, choices: np.ndarray, fits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One row of features for each open choice of these voxels, and flags for which choices are open."""
    open_choice = (choices[batch] >= 0) & (fits[batch] > fits[batch, :1] - _HOPELESS_LAG)
    features = np.empty((open_choice.sum(), FEATURES), np.float32)
    _describe(voxels, trees, batch, choices, fits, open_choice, features)
    return features, open_choice


@kernel
def _offer_crowns(voxels: Voxels, trees: Proposals, choices: np.ndarray, fits: np.ndarray) -> None:
    x, y, z = voxels.x, voxels.y, voxels.z
    for tree, apex in enumerate(trees.voxel):
        radius = trees.radius[tree]
        reach = min(2 * radius + 40, REACH_CM)
        per_area, per_length = 1 / (radius + 15) ** 2, 1 / trees.length[tree]
        crowding = np.log(radius / 150)  # a wide crown spreads its points more thinly
        south, north = rows_near(voxels, y[apex], reach)
        for row in range(south, north):
            start, stop = run_near(voxels, row, x[apex], reach)
            for voxel in range(start, stop):
                dx, dy, dz = x[voxel] - x[apex], y[voxel] - y[apex], z[apex] - z[voxel]
                if dz < 0 or dx * dx + dy * dy > reach * reach:
                    continue
                depth = dz * per_length
                outward = ((dx - trees.east[tree]) ** 2 + (dy - trees.north[tree]) ** 2) * per_area
                misfit = 1.6 * outward * max(1.0, 2 - 3 * depth) + min(max(3 * depth - 2.7, 0.0), 2.5)
                fit, entrant = np.float32(-misfit - crowding), np.int32(tree)
                for place in range(_SHORTLIST):
                    if fit > fits[voxel, place]:
                        fits[voxel, place], fit = fit, fits[voxel, place]
                        choices[voxel, place], entrant = entrant, choices[voxel, place]


@kernel
def _describe(
    voxels: Voxels,
    trees: Proposals,
    batch: np.ndarray,
    choices: np.ndarray,
    fits: np.ndarray,
    open_choice: np.ndarray,
    features: np.ndarray,
) -> None:
    x, y, z, height = voxels.x, voxels.y, voxels.z, voxels.height
    pair = 0
    for place, voxel in enumerate(batch):
        count, pull_x, pull_y, pull_z, over = _neighbourhood(voxels, voxel)
        for choice in range(_SHORTLIST):
            if not open_choice[place, choice]:
                continue
            tree, rival = choices[voxel, choice], 1 if choice == 0 else 0
            apex, radius = trees.voxel[tree], trees.radius[tree]
            dx, dy = x[apex] + trees.east[tree] - x[voxel], y[apex] + trees.north[tree] - y[voxel]
            distance, drop = np.sqrt(dx * dx + dy * dy + 1), z[apex] - z[voxel]
            rival_drop = z[trees.voxel[max(choices[voxel, rival], 0)]] - z[voxel]
            lead = min(fits[voxel, choice] - fits[voxel, rival], 8)
            features[pair, 0] = max(fits[voxel, choice], -12)
            features[pair, 1] = lead
            features[pair, 2] = distance / radius
            features[pair, 3] = min(drop / trees.length[tree], 3)
            features[pair, 4] = drop / (drop + distance)
            features[pair, 5] = height[voxel] / height[apex]
            features[pair, 6] = 150 / (150 + height[voxel])
            features[pair, 7] = 150 / (150 + radius)
            features[pair, 8] = radius / height[apex]
            features[pair, 9] = min(trees.odds[tree], 5)
            features[pair, 10] = 20 / (20 + trees.density[tree])
            features[pair, 11] = (pull_x * dx + pull_y * dy) / distance
            features[pair, 12] = pull_z
            features[pair, 13] = count / (count + 0.3 * trees.density[tree] + 2)
            features[pair, 14] = over
            features[pair, 15] = (rival_drop + 1) / (rival_drop + drop + 2) if lead < 8 else 0.5
            pair += 1


@kernel
def _neighbourhood(voxels: Voxels, voxel: int) -> tuple[int, float, float, float, float]:
    """The number of voxels close by, the way to their centre, and the share of the column that is overhead.

    Foliage thickens towards its own stem, so that way points to the voxel's tree.
    """
    x, y, z = voxels.x, voxels.y, voxels.z
    x0, y0, z0 = x[voxel], y[voxel], z[voxel]
    reach = min(35 + voxels.height[voxel] // 30, 80)
    count = east = north = up = over = column = 0
    south_row, north_row = rows_near(voxels, y0, reach)
    for row in range(south_row, north_row):
        start, stop = run_near(voxels, row, x0, reach)
        for other in range(start, stop):
            dx, dy, dz = x[other] - x0, y[other] - y0, z[other] - z0
            beside = dx * dx + dy * dy <= reach * reach
            close = beside & (abs(dz) <= 1.5 * reach)
            count, east, north, up = count + close, east + close * dx, north + close * dy, up + close * dz
            column, over = column + beside, over + (beside & (dz > 1.5 * reach))
    scale = 1 / ((count + 1) * reach)
    return count, east * scale, north * scale, up * scale, over / column
