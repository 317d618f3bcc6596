"""Where the ground has yet to be found: wherever no file labels it, over a stretch too wide to bridge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from silvarum.engine.job import Stage, Workload, workload_of
from silvarum.engine.lattice import BIN, Chunk
from silvarum.engine.store import Arrays
from silvarum.engine.view import Entry, View
from silvarum.points.cloud import GROUND, UNCLASSIFIED, WATER
from silvarum.terrain.floor import box_sums

# How many bins of 15.6 m, on every side of one, must lack ground for a gap. Class 1 gets more, since
# vendors also give it to closed canopy and to roofs, under which they looked for ground and found none.
_IN_RAW_FILES = _NEVER_CLASSIFIED = 1
_UNCLASSIFIED_FOLIAGE, _UNCLASSIFIED = 2, 3
_REACH = (2 * _UNCLASSIFIED + 2) * BIN


@dataclass(frozen=True)
class WithGroundGaps:
    """Runs the first stage that reads `raw`, having set that flag place by place instead of file by file.

    So a file needs no ground of its own if another holds it, and one that is classified only in part has
    the rest found. As a stage of its own, this would cost every run another ring of blocks.
    """

    stage: Stage
    narrow: bool  # whether one bin without ground is a gap, as in plots that are known to be labelled in part

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def workload(self) -> Workload | None:
        return workload_of(self.stage)

    def __call__(self, view: View) -> Arrays:
        view.depend_within(_REACH)
        in_raw_files, unlabelled = _gaps(view, self.narrow)
        raw = _raw(view, in_raw_files, unlabelled, view.chunk, view.own)
        view.derive(partial(_with_rim, view, in_raw_files, unlabelled))
        return self.stage(view) | {"raw": raw}


def _gaps(view: View, narrow: bool) -> tuple[np.ndarray, np.ndarray]:
    """Flag `view.bins` in which raw files' points, and any unclassified points, are to be judged."""
    ground = view.bins_holding("ground", lambda entry: entry["classification"] == GROUND)
    none = np.zeros_like(ground)
    if not (view.bins_occupied() & ~_near(ground, 0 if narrow else 1)).any():
        return none, none
    surface = ground | view.bins_holding("water", lambda entry: entry["classification"] == WATER)
    raw = view.bins_holding("raw", lambda entry: entry["raw"])
    never = view.bins_holding("class 0", lambda entry: entry["classification"] == 0)
    unclassified = view.bins_holding("class 1", lambda entry: entry["classification"] == UNCLASSIFIED)
    foliage = view.bins_holding("passed", lambda entry: entry["return_number"] < entry["number_of_returns"])
    unlabelled = _gap(never, surface, _NEVER_CLASSIFIED) | _gap(unclassified, surface, _UNCLASSIFIED)
    unlabelled |= _gap(unclassified & foliage, surface, _UNCLASSIFIED_FOLIAGE)
    if narrow:
        unlabelled |= _gap(never | unclassified, surface, 0)
    # Water hides the ground, so it makes no gap; but a raw file's narrow islands still need theirs.
    return _gap(raw, surface, _IN_RAW_FILES) | _gap(raw, ground, _UNCLASSIFIED), unlabelled


def _gap(points: np.ndarray, ground: np.ndarray, reach: int) -> np.ndarray:
    """The bins of `points` with no `ground` within `reach`, and those around them as far as the ground."""
    return _near(points & ~_near(ground, reach), reach + 1)


def _near(flags: np.ndarray, reach: int) -> np.ndarray:
    return box_sums(flags.astype(np.uint8), reach) > 0


def _raw(
    view: View, in_raw_files: np.ndarray, unlabelled: np.ndarray, chunk: Chunk, entry: Entry
) -> np.ndarray:
    raw = _in_bins(view, in_raw_files, chunk, entry) & entry["raw"]
    if unlabelled.any():
        raw |= _in_bins(view, unlabelled, chunk, entry) & (entry["classification"] <= UNCLASSIFIED)
    return raw


def _with_rim(
    view: View, in_raw_files: np.ndarray, unlabelled: np.ndarray, chunk: Chunk, entry: Entry
) -> Arrays:
    """The labelled ground on a gap's rim guides the filter, so that a wide roof is not taken for ground."""
    raw = _raw(view, in_raw_files, unlabelled, chunk, entry)
    if unlabelled.any():
        raw |= _in_bins(view, unlabelled, chunk, entry) & (entry["classification"] == GROUND)
    return {"raw": raw}


def _in_bins(view: View, flags: np.ndarray, chunk: Chunk, entry: Entry) -> np.ndarray:
    """Flag a chunk's points that lie in flagged `view.bins`."""
    in_block = flags[view.bins_in(chunk.block)]
    if not in_block.any():
        return np.zeros(len(entry["raw"]), bool)
    return np.repeat(in_block.ravel()[entry["run_bins"]], entry["run_counts"])
