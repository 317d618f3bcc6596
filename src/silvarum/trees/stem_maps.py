"""Where a stem map really lies: the shift that puts its large stems under the tree tops."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from silvarum.kernels import kernel

REACH_M = 10.0
SURE = 0.9
_STEP_M = 0.5
_GNSS_ERROR_M = 4.0  # under a canopy, along each axis
_LEANS_M = (0.5, 0.8, 1.3)  # from a stem's foot to its top, along each axis: a plot may have any of these
_NEAR_M = 1.5
_UNRELATED = 0.2  # the prior odds that no shift within reach is right
_FEWEST_STEMS, _MOST_STEMS = 3, 60


@dataclass(frozen=True)
class Shift:
    """`confidence` is the probability that the true shift is within 1.5 m of this one."""

    east_m: float
    north_m: float
    confidence: float


def best_shift(stems: np.ndarray, dbh_cm: np.ndarray, tops: np.ndarray, tops_m2: float) -> Shift:
    """From (n, 2) positions in metres, and the number of tops a square metre.

    A stem has a top above it with a chance that grows with its rank by size; other tops lie at random.
    """
    by_size = np.argsort(-dbh_cm, kind="stable")
    # Stems on one spot (a stool, or zeros typed for blanks) have one top, and are one piece of evidence.
    largest = by_size[~pd.DataFrame(stems[by_size]).duplicated().to_numpy()][:_MOST_STEMS]
    if min(len(largest), len(tops)) < _FEWEST_STEMS:
        return Shift(np.nan, np.nan, 0.0)
    seen = 0.1 + 0.7 * pd.Series(dbh_cm).rank(pct=True).to_numpy()[largest] ** 2
    steps = np.arange(-REACH_M, REACH_M + _STEP_M, _STEP_M)
    shifts = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    shifts = shifts[np.hypot(*shifts.T) <= REACH_M]
    places = (np.ascontiguousarray(each, float) for each in (stems[largest], shifts.T, tops))
    squares, evidence = _squared_distances(*places), 0.0
    for lean in _LEANS_M:
        peak = seen / (2 * np.pi * lean**2 * tops_m2)
        nearness = np.exp((squares * np.float32(-0.5 / lean**2)).clip(-50))
        evidence += np.prod(1 - seen[:, None] + peak[:, None] * nearness, axis=0) / len(_LEANS_M)
    prior = softmax(-0.5 * (shifts**2).sum(axis=1) / _GNSS_ERROR_M**2)
    belief = softmax(np.append(np.log(evidence * prior), np.log(_UNRELATED)))[:-1]
    near = np.hypot(*(shifts - shifts[belief.argmax()]).T) <= _NEAR_M
    east, north = np.average(shifts[near], axis=0, weights=belief[near]).round(2)
    return Shift(east, north, round(belief[near].sum(), 3))


@kernel
def _squared_distances(stems: np.ndarray, shifts: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """Stems x shifts, to the nearest top; `shifts` is (2, n). With so few tops, a k-d tree is slower."""
    found = np.full((len(stems), shifts.shape[1]), np.inf, np.float32)
    for stem in range(len(stems)):
        x, y = stems[stem, 0], stems[stem, 1]
        unshifted = np.hypot(tops[:, 0] - x, tops[:, 1] - y)
        squared = found[stem]
        for top in np.flatnonzero(unshifted <= unshifted.min() + 2 * REACH_M):
            top_x, top_y = tops[top, 0], tops[top, 1]
            for shift in range(len(squared)):
                east, north = shifts[0, shift] + x - top_x, shifts[1, shift] + y - top_y
                squared[shift] = min(squared[shift], np.float32(east * east + north * north))
    return found
