"""The trees that the scan shows: stored by the engine, and read back one block at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import shapely

from silvarum.area.tree_metrics import members
from silvarum.engine.lattice import bins_of, blocks_meeting, blocks_under, distinct
from silvarum.engine.run import Stored
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.geo.grid import Bounds, padded, within
from silvarum.pipeline.trees.products import CrownProduct
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.species.model import MARKER_VARIABLES
from silvarum.trees.variables.colour import COLOUR, RGB
from silvarum.trees.variables.describe import needed_fields, tree_variables
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.neighbours import REACH_M, compared_variables, relative_variables

OUTLINES = ("wkb", "wkb_sizes")
_SAMPLED_BLOCKS = 4


@dataclass(frozen=True)
class DescribedCrownProduct(CrownProduct):
    """`CrownProduct`, with the variables that tell species apart."""

    has_colour: bool
    variables: tuple[str, ...]
    bytes_per_m2: ClassVar = 120.0
    bytes_per_point: ClassVar = 340

    @property
    def fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return *CrownProduct.fields, *self._described_fields

    @property
    def _described_fields(self) -> tuple[str, ...]:
        return *needed_fields(self.variables), *(RGB if self.has_colour else ())

    def _table(self, cloud: Cloud, view: View, ids: np.ndarray, segments: Segments) -> Arrays:
        trees = super()._table(cloud, view, ids, segments)
        own = Cloud({name: cloud[name] for name in ("x", "y", *self._described_fields)})
        # One empty column is enough to show that there is no colour.
        skipped = {*trees, *(() if self.has_colour else set(COLOUR) - {MARKER_VARIABLES["colour"]})}
        wanted = [name for name in self.variables if name not in skipped]
        columns = tree_variables(TreePoints.by_rows(own, ids, segments.tree), wanted)
        return {name: values.astype(np.float32) for name, values in columns.items()} | trees


@dataclass(frozen=True)
class Detected:
    """Tables of trees, with `x` and `y` in metres."""

    stored: Stored
    variables: tuple[str, ...] = ()  # those that a `DescribedCrownProduct` was asked for
    has_intensity: bool = True

    def arrays(self, block: int) -> Arrays:
        """A block's trees as they are stored, outlines and all."""
        chunks = self.stored.in_block(block)
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def tables(self, bounds: Bounds) -> Iterator[pd.DataFrame]:
        """The trees within `bounds`, a chunk at a time."""
        for chunk in self._chunks(bounds):
            rows = within(bounds, chunk["x"], chunk["y"])
            yield pd.DataFrame({name: each[rows] for name, each in chunk.items() if name not in OUTLINES})

    def in_block(self, block: int, shapes: np.ndarray | None = None) -> pd.DataFrame:
        """The block's trees, or those in `shapes`, by id; compared with their neighbours if that is asked."""
        own = {name: each for name, each in self.arrays(block).items() if name not in OUTLINES}
        rows = np.argsort(own["tree_id"])
        if shapes is not None:
            rows = rows[np.unique(members(shapes, pd.DataFrame({xy: own[xy][rows] for xy in "xy"}))[1])]
        trees = self._trusted({name: each[rows] for name, each in own.items()})
        if compared := compared_variables(self.variables):
            trees |= relative_variables(trees, self._around(block, compared), self.variables)
        return pd.DataFrame(trees)

    def _chunks(self, bounds: Bounds) -> list[Arrays]:
        return [chunk for block in blocks_meeting(bounds).tolist() for chunk in self.stored.in_block(block)]

    def _around(self, block: int, names: Sequence[str]) -> Arrays:
        """Some columns of the trees that can be neighbours of the block's, by id."""
        bounds = padded(bins_of(block).bounds, REACH_M)
        chunks = self._chunks(bounds)
        columns = {n: np.concatenate([chunk[n] for chunk in chunks]) for n in {"tree_id", "x", "y", *names}}
        rows = np.flatnonzero(within(bounds, columns["x"], columns["y"]))
        rows = rows[np.argsort(columns["tree_id"][rows])]
        return self._trusted({name: each[rows] for name, each in columns.items()})

    def _trusted(self, trees: Arrays) -> Arrays:
        hidden = [] if self.has_intensity else [name for name in trees if name.startswith("intensity_")]
        return trees | {name: np.full_like(trees[name], np.nan) for name in hidden}

    def sample(self) -> pd.DataFrame:
        """The trees of a few blocks from all over the survey."""
        blocks = list(self.stored.chunks)
        return pd.concat(map(self.in_block, blocks[:: len(blocks) // _SAMPLED_BLOCKS + 1]))

    def blocks_under(self, shapes: np.ndarray) -> Sequence[int]:
        blocks = distinct(blocks_under(shapely.bounds(shapes))[1]).tolist()
        return [block for block in blocks if block in self.stored.chunks]

    def in_shapes(self, shapes: np.ndarray, block: int) -> pd.DataFrame:
        return self.in_block(block, shapes)
