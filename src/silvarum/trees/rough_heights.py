"""Trees' heights without a terrain model, for captions."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from silvarum.points.cloud import GROUND, Cloud

_REACH_M = 6.0
_MOST_GROUND = 2_000_000  # points


def rough_heights(tops: Cloud, cloud: Cloud) -> np.ndarray:
    """Each top's metres above the nearest ground point of `cloud`; NaN where none is near."""
    ground = np.flatnonzero(cloud["classification"] == GROUND)
    ground = ground[:: len(ground) // _MOST_GROUND + 1]
    search = KDTree(np.column_stack([cloud.x[ground], cloud.y[ground]]), balanced_tree=False)
    _, nearest = search.query(np.column_stack([tops.x, tops.y]), distance_upper_bound=_REACH_M)
    return tops.z - np.append(cloud.z[ground], np.nan)[nearest]
