"""Where each file's points lie: what its header says or, where that is wrong, what a scan finds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from silvarum.engine.decode import Records
from silvarum.engine.lattice import BIN, BINS, BLOCK, bins_of, blocks_meeting, blocks_under, meeting
from silvarum.engine.resources import Resources
from silvarum.geo.crs import Frame
from silvarum.geo.grid import Bounds, common, padded, scaled
from silvarum.points.damage import has_strewn_points
from silvarum.points.header import BadFile
from silvarum.points.las import LasFile, Range
from silvarum.points.sample import spread_runs
from silvarum.points.survey import Survey

TOLERANCE = 1.0  # metres, for rounded header bounds
MOST_COORDINATE = 1e9  # metres
_INSET = 0.99 * TOLERANCE
_LIKELIEST = 16  # blocks
_SCAN_RECORDS = 500_000
_SUSPECTS, _SUSPECTS_WITHIN = 4, 5_000.0  # files of each kind, and metres


class Footprints:
    """Boxes in metres, (n, 4), with the number of the file that each belongs to, indexed by block."""

    def __init__(self, survey: Survey, scanned: Mapping[int, np.ndarray], clip: Bounds | None = None) -> None:
        """`scanned` maps a file's fingerprint to its true boxes. Boxes are cut to `clip`."""
        self.survey = survey
        claimed = np.array([file.bounds for file in survey.files]) * survey.frame.xy_unit
        parts = [
            scanned.get(file.fingerprint, box[None]) if file.count else np.empty((0, 4))
            for file, box in zip(survey.files, claimed, strict=True)
        ]
        self.files = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        self.boxes = np.concatenate(parts) + np.array([-1, -1, 1, 1]) * TOLERANCE
        self._uncut = self.files, self.boxes
        if clip:
            inside = meeting(self.boxes, clip)
            self.files, self.boxes = self.files[inside], self.boxes[inside].clip(clip[:2] * 2, clip[2:] * 2)
        box, blocks = blocks_under(self.boxes)
        order = np.argsort(blocks, kind="stable")
        self.pair_boxes, self.pair_blocks = box[order], blocks[order]
        self._fingerprints = np.array([file.fingerprint for file in survey.files], np.uint64)

    def bounds(self, file: int) -> Bounds:
        """The box around all of a file's points."""
        files, boxes = self._uncut
        boxes = boxes[slice(*np.searchsorted(files, [file, file + 1]))]
        return (*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())

    def blocks_of(self, file: int) -> np.ndarray:
        return np.unique(blocks_under(self.boxes[slice(*np.searchsorted(self.files, [file, file + 1]))])[1])

    def files_in(self, block: int) -> list[int]:
        pairs = slice(*np.searchsorted(self.pair_blocks, [block, block + 1]))
        return self.files[self.pair_boxes[pairs]].tolist()

    def files_meeting(self, bounds: Bounds) -> np.ndarray:
        return np.unique(self.files[self._boxes_meeting(bounds)])

    def _boxes_meeting(self, bounds: Bounds) -> np.ndarray:
        west, south, east, north = bounds
        if (east - west) * (north - south) > len(self.pair_blocks) * BLOCK**2:  # mostly empty space
            return np.flatnonzero(meeting(self.boxes, bounds))
        blocks = blocks_meeting(bounds)
        starts, stops = np.searchsorted(self.pair_blocks, [blocks, blocks + 1]).tolist()
        near = np.concatenate(
            [self.pair_boxes[start:stop] for start, stop in zip(starts, stops, strict=True)]
        )
        return np.unique(near[meeting(self.boxes[near], bounds)])

    def expected_counts(self, block: int) -> np.ndarray:
        """The points in each bin of a block and the eight around it, if each file fills its boxes evenly."""
        bins = bins_of(block).padded(BINS)
        near = self._boxes_meeting(padded(bins_of(block).bounds, BLOCK / 2))
        west, south, east, north = self.boxes[near].T[:, :, None]
        # The boxes' tolerance would make neighbouring tiles overlap.
        west, south, east, north = west + _INSET, south + _INSET, east - _INSET, north - _INSET
        x, y = bins.centres()
        widths = (np.minimum(east, x + BIN / 2) - np.maximum(west, x - BIN / 2)).clip(0)
        lengths = (np.minimum(north, y + BIN / 2) - np.maximum(south, y - BIN / 2)).clip(0)
        return (lengths.T * self._densities[self.files[near]]) @ widths

    def densest_counts(self, among: np.ndarray | None = None) -> np.ndarray:
        """The `expected_counts` of the block that seems hardest to fit in memory, `among` some or all."""
        wanted = slice(None) if among is None else np.isin(self.pair_blocks, among)
        blocks, pair_block = np.unique(self.pair_blocks[wanted], return_inverse=True)
        sums = np.bincount(pair_block, self._densities[self.files[self.pair_boxes[wanted]]])
        likeliest = [self.expected_counts(block) for block in blocks[np.argsort(-sums)[:_LIKELIEST]].tolist()]
        own = np.s_[BINS:-BINS, BINS:-BINS]
        return max(
            likeliest,
            key=lambda counts: counts[own].max() * counts[own].sum() ** 0.5,
            default=np.zeros((3 * BINS, 3 * BINS)),
        )

    @cached_property
    def _densities(self) -> np.ndarray:
        """Each file's points per m²."""
        files, boxes = self._uncut
        counts = np.array([file.count for file in self.survey.files])
        areas = np.bincount(files, np.prod(boxes[:, 2:] - boxes[:, :2] - 2 * _INSET, axis=1), len(counts))
        return counts / areas.clip(1e-9)

    def signature(self, bounds: Bounds) -> str:
        """Changes when a file that meets `bounds` is added, removed or replaced."""
        return f"{self._fingerprints[self.files_meeting(bounds)].sum():x}"


def doubtful(file: LasFile, frame: Frame) -> bool:
    """Whether to scan before planning: the header's bounds are wrong, or hold mostly empty space."""
    west, south, east, north = scaled(file.bounds, frame.xy_unit)
    if not (west <= east and south <= north and max(-west, -south, east, north) < MOST_COORDINATE):
        return file.count > 0
    blocks = ((east - west) / BLOCK + 1) * ((north - south) / BLOCK + 1)
    return file.count > 0 and (file.is_misplaced or blocks > max(400, file.count / 3000))


def overflowing(files: Sequence[LasFile], frame: Frame, wanted: Bounds) -> list[LasFile]:
    """Which of some files that a run would pass over have points beyond their headers' bounds.

    Only the likeliest are tried, by their first, middle and last records: those nearest to `wanted`, and
    those that claim to be the densest, as a file does whose bounds are too small.
    """
    boxes = np.reshape([file.bounds for file in files], (-1, 4)) * frame.xy_unit
    away = np.maximum(boxes[:, :2] - wanted[2:], wanted[:2] - boxes[:, 2:]).max(axis=1, initial=0)
    room = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1) / [file.count for file in files]
    near = np.flatnonzero(away <= _SUSPECTS_WITHIN)
    nearest, densest = (
        near[np.lexsort(keys)[:_SUSPECTS]] for keys in ((room[near], away[near]), (room[near],))
    )
    return [files[number] for number in np.union1d(nearest, densest) if _overflows(files[number], frame)]


def _overflows(file: LasFile, frame: Frame) -> bool:
    claimed = padded(scaled(file.bounds, frame.xy_unit), TOLERANCE)
    with suppress(BadFile):  # damage matters only in a file that the run needs
        found = (Records(file.read(run, ()), frame).bounds for run in spread_runs(file, 3))
        return any(common(bounds, claimed) != bounds for bounds in found)
    return False


def scan(file: LasFile, frame: Frame, resources: Resources) -> np.ndarray:
    """Decode a file to find boxes around its points: one in each block that has any."""
    ranges = file.ranges(_SCAN_RECORDS)
    found = list(resources.map(partial(_scan_range, file, frame), ranges, label=f"Scanning {file.name}"))
    extents = np.array([bounds for _, bounds in found])
    low, high = extents[:, :2].min(axis=0), extents[:, 2:].max(axis=0)
    if np.abs(extents).max() > MOST_COORDINATE:
        raise BadFile(file.source, "is corrupt: its points lie far beyond the Earth")
    blocks = np.unique(np.concatenate([blocks for blocks, _ in found]))
    boxes = np.array([bins_of(block).bounds for block in blocks.tolist()])
    return boxes.clip(np.tile(low, 2), np.tile(high, 2))


def _scan_range(file: LasFile, frame: Frame, part: Range) -> tuple[np.ndarray, Bounds]:
    points = file.read(part, (), parallel=False)
    if has_strewn_points(points, file.bounds):
        raise BadFile(file.source, "is corrupt: some of its points lie alone, far outside its bounds")
    records = Records(points, frame)
    return records.blocks, records.bounds
