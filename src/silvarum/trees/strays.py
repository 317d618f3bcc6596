"""Points that lie apart from the rest of their tree, and so may belong to another or to none."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_VOXEL_M = 0.2
_LEAST_GAP_M = 1.0
_GAP_IN_SPACINGS = 4
_STRAY_SHARE = 0.1
_BESIDE_GAPS, _ABOVE_GAPS = 0.5, 2  # a crown's rim and its leader have few returns


def stray_points(points: np.ndarray, gap: float | None = None) -> np.ndarray:
    """Flag the small clumps that are over `gap` metres from the tree, and beside or well above it.

    Those beneath the crown are left: shade cuts off the returns from a tree's own stem and low boughs.
    By default the gap is 1 m, or more in a sparse cloud.
    """
    cells = np.floor((points - points.min(axis=0)) / _VOXEL_M).astype(np.int64)
    _, first, voxel = np.unique(cells @ [2**40, 2**20, 1], return_index=True, return_inverse=True)
    if len(first) < 5:
        return np.zeros(len(points), bool)
    index = KDTree(points[first])
    if gap is None:
        gap = max(_LEAST_GAP_M, _GAP_IN_SPACINGS * float(np.median(index.query(index.data, [3])[0])))
    clump = _clumps(index, gap)
    sizes = np.bincount(clump[voxel])
    small = sizes[clump] < _STRAY_SHARE * sizes.max()
    own = ~small
    own[small] = _in_column(index.data[small], index.data[~small], gap)
    return ~np.isin(clump, clump[own])[voxel]


def _clumps(index: KDTree, gap: float) -> np.ndarray:
    """Number the sets of points that steps of up to `gap` connect."""
    pairs = index.query_pairs(gap, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(index.n, index.n))
    return connected_components(links, directed=False)[1]


def _in_column(points: np.ndarray, body: np.ndarray, gap: float) -> np.ndarray:
    """Whether each point is within the body's outline as seen from above, and not far over its top."""
    beside = KDTree(body[:, :2]).query(points[:, :2])[0]
    return (beside <= _BESIDE_GAPS * gap) & (points[:, 2] <= body[:, 2].max() + _ABOVE_GAPS * gap)
