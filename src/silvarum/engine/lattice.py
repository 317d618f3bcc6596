"""The world-aligned squares that a survey is cut into: blocks, their bins, and chunks of whole bins.

Blocks are fixed, so whatever is defined on them does not depend on files, chunks or memory. A block is
one integer, which sorts by row (southwards) and then by column. All lengths are metres.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from silvarum.geo.grid import STEPS_PER_METRE, Bounds, Grid

BLOCK = 250
BINS = 16  # along a block's side
BIN = BLOCK / BINS
BLOCK_STEPS = BLOCK * STEPS_PER_METRE
BIN_STEPS = BLOCK_STEPS // BINS
ROW = 1 << 24  # from a block to the one south of it
MIDDLE = 1 << 23  # the row and column at the origin
AROUND = tuple(rows * ROW + columns for rows in (0, -1, 1) for columns in (0, -1, 1))  # itself first


def block_at(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    row = np.floor(-y / BLOCK).astype(np.int64)
    column = np.floor(x / BLOCK).astype(np.int64)
    return (row + MIDDLE) * ROW + column + MIDDLE


@lru_cache(maxsize=1024)
def bins_of(block: int) -> Grid:
    row, column = divmod(block, ROW)
    return Grid((column - MIDDLE) * BLOCK, (MIDDLE - row) * BLOCK, BIN, BIN, BINS, BINS)


def blocks_under(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a box, (n, 4), and a block that it meets: the boxes' numbers, and the blocks."""
    west, south, east, north = boxes.T
    first = block_at(west, north)
    rows, columns = np.divmod(block_at(east, south) - first + ROW + 1, ROW)
    counts = rows * columns
    box = np.repeat(np.arange(len(boxes), dtype=np.int32), counts)
    row, column = np.divmod(np.arange(len(box)) - (np.cumsum(counts) - counts)[box], columns[box])
    return box, first[box] + row * ROW + column


def blocks_meeting(bounds: Bounds) -> np.ndarray:
    return blocks_under(np.array([bounds]))[1]


def distinct(blocks: np.ndarray) -> np.ndarray:
    blocks = np.sort(blocks)  # several times quicker than np.unique's hashing
    return blocks[np.diff(blocks, prepend=-1) != 0]


def meeting(boxes: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Flag the boxes, (n, 4), that meet or touch `bounds`."""
    return np.logical_and((boxes[:, :2] <= bounds[2:]).all(axis=1), (boxes[:, 2:] >= bounds[:2]).all(axis=1))


class Chunk(NamedTuple):
    """One of the `split` x `split` squares of a block: what one task works on."""

    block: int
    split: int = 1
    row: int = 0
    column: int = 0

    @property
    def name(self) -> str:
        return f"{self.block}-{self.split}-{self.row}-{self.column}"

    @property
    def window(self) -> tuple[slice, slice]:
        """Its rows and columns among the block's bins."""
        side = BINS // self.split
        return np.s_[self.row * side : (self.row + 1) * side, self.column * side : (self.column + 1) * side]

    @property
    def bounds(self) -> Bounds:
        corner, side = bins_of(self.block), BLOCK / self.split
        west, north = corner.west + self.column * side, corner.north - self.row * side
        return west, north - side, west + side, north


def chunks_of(block: int, split: int) -> Iterator[Chunk]:
    return (Chunk(block, split, row, column) for row in range(split) for column in range(split))
