"""The trees that the scan shows: stored by the engine, and read back one block at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import pandas as pd
import shapely

from silvarum.engine.lattice import bins_of, blocks_meeting, blocks_under, distinct
from silvarum.engine.run import Stored
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.geo.grid import Bounds, bounds_of, padded, within
from silvarum.pipeline.trees.products import CrownProduct
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.variables.colour import RGB
from silvarum.trees.variables.describe import VARIABLES, needed_fields, tree_variables
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.neighbours import REACH_M, RELATIVE, compared_variables, relative_variables

OUTLINES = ("wkb", "wkb_sizes")
DESCRIPTIONS = "descriptions"  # trees x variables: one array opens far quicker than a hundred
NOT_COLUMNS = (*OUTLINES, DESCRIPTIONS)
_SAMPLED_BLOCKS = 4


@dataclass(frozen=True)
class DescribedCrownProduct(CrownProduct):
    """`CrownProduct`, with the variables that tell species apart."""

    has_colour: bool
    variables: tuple[str, ...]
    bytes_per_m2: ClassVar = 60.0
    bytes_per_point: ClassVar = 120

    @property
    def fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return *CrownProduct.fields, *self._described_fields

    @property
    def _described_fields(self) -> tuple[str, ...]:
        return *needed_fields(self.variables), *(RGB if self.has_colour else ())

    def _table(self, cloud: Cloud, view: View, ids: np.ndarray, segments: Segments) -> Arrays:
        trees = super()._table(cloud, view, ids, segments)
        own = Cloud({name: cloud[name] for name in ("x", "y", *self._described_fields)})
        names = _stored_variables(self.variables)
        columns = tree_variables(TreePoints.by_rows(own, ids, segments.tree), names)
        return trees | {DESCRIPTIONS: np.array([columns[name] for name in names], np.float32).T.copy()}


@lru_cache(maxsize=8)
def _stored_variables(wanted: tuple[str, ...]) -> list[str]:
    """The columns of `DESCRIPTIONS`: what a tree's points tell, and its crown's columns do not."""
    needed = {*wanted, *compared_variables(wanted)} - {*RELATIVE, *CrownProduct.columns}
    return ["n_points", *(name for name in VARIABLES if name in needed)]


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
        """The trees within `bounds`, a chunk at a time, without their variables."""
        for chunk in self._chunks(bounds):
            rows = within(bounds, chunk["x"], chunk["y"])
            yield pd.DataFrame({name: each[rows] for name, each in chunk.items() if name not in NOT_COLUMNS})

    def in_block(self, block: int, shapes: np.ndarray | None = None) -> pd.DataFrame:
        """The block's trees, or those in `shapes`, by id; compared with their neighbours if that is asked."""
        own = self.arrays(block)
        rows = np.argsort(own["tree_id"])
        if shapes is not None:
            rows = rows[_are_in(shapes, own["x"][rows], own["y"][rows])]
        trees = {name: each[rows] for name, each in own.items() if name not in NOT_COLUMNS}
        if DESCRIPTIONS not in own:
            return pd.DataFrame(trees)
        described = self._described(own[DESCRIPTIONS], rows)
        if compared := compared_variables(self.variables):
            around = self._around(block, compared)
            described |= relative_variables(trees | described, around, self.variables)
        variables = pd.DataFrame(np.array([*described.values()], float).T, columns=[*described], copy=False)
        return pd.concat([pd.DataFrame(trees), variables], axis=1)

    def _chunks(self, bounds: Bounds) -> list[Arrays]:
        return [chunk for block in blocks_meeting(bounds).tolist() for chunk in self.stored.in_block(block)]

    def _around(self, block: int, names: Sequence[str]) -> Arrays:
        """Some columns of the trees that can be neighbours of the block's, by id."""
        bounds = padded(bins_of(block).bounds, REACH_M)
        parts = [(each, within(bounds, each["x"], each["y"])) for each in self._chunks(bounds)]
        columns = {
            name: np.concatenate([chunk[name][is_near] for chunk, is_near in parts])
            for name in {"tree_id", "x", "y", DESCRIPTIONS, *CrownProduct.columns.keys() & set(names)}
        }
        rows = np.argsort(columns["tree_id"])
        described = self._described(columns.pop(DESCRIPTIONS), rows)
        return described | {name: each[rows] for name, each in columns.items()}

    def _described(self, descriptions: np.ndarray, rows: np.ndarray) -> Arrays:
        """Some rows of `DESCRIPTIONS`, by variable. Intensities are NaN unless they are trusted."""
        names, columns = _stored_variables(self.variables), descriptions[rows].T
        if not self.has_intensity:
            columns[[name.startswith("intensity_") for name in names]] = np.nan
        return dict(zip(names, columns, strict=True))

    def sample(self) -> pd.DataFrame:
        """The trees of a few blocks from all over the survey."""
        blocks = list(self.stored.chunks)
        return pd.concat(map(self.in_block, blocks[:: len(blocks) // _SAMPLED_BLOCKS + 1]))

    def blocks_under(self, shapes: np.ndarray) -> Sequence[int]:
        blocks = distinct(blocks_under(shapely.bounds(shapes))[1]).tolist()
        return [block for block in blocks if block in self.stored.chunks]

    def in_shapes(self, shapes: np.ndarray, block: int) -> pd.DataFrame:
        return self.in_block(block, shapes)


def _are_in(shapes: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Flag the places in any of the shapes. Few of a survey's shapes lie in one block."""
    near = shapes[shapely.intersects(shapes, shapely.box(*bounds_of(x, y)).buffer(1, quad_segs=1))]
    return shapely.intersects_xy(near[:, None], x, y).any(axis=0)
