"""The table of a labelled cloud's trees, made chunk by chunk."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from silvarum.engine.decode import RECORD_BITS
from silvarum.engine.job import Product
from silvarum.engine.lattice import Chunk
from silvarum.engine.store import Arrays
from silvarum.engine.view import Entry, View
from silvarum.errors import InputError, listing
from silvarum.geo.rasters import Raster, RasterFile, open_raster
from silvarum.geo.resample import sample
from silvarum.kernels import kernel
from silvarum.paths import expanded
from silvarum.pipeline.survey.run import survey_run
from silvarum.pipeline.trees.clouds import TreeCloud, TreeClouds
from silvarum.points.cloud import Cloud
from silvarum.trees import borfit
from silvarum.trees.id_rows import id_rows
from silvarum.trees.labelled import IdField
from silvarum.trees.variables.colour import RGB
from silvarum.trees.variables.describe import VARIABLES, describe_trees, needed_fields, tree_variables
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.neighbours import with_neighbours

if TYPE_CHECKING:
    from silvarum.arguments import RasterSources

log = logging.getLogger(__name__)

Rasters = tuple[Raster | RasterFile, ...]

CLOUD, FILE, ID = "cloud", "file", "tree_id"
CODE, CODE_SHARE = "species_code", "species_code_share"
REACH_M = 25.0  # from a tree's top to its furthest point
_MEMBER = "of_own_tree"


def open_rasters(sources: RasterSources | None) -> Rasters:
    """Rasters, files and globs."""
    return tuple(map(open_raster, expanded(sources)))


@dataclass(frozen=True)
class Description:
    """What to find out about each tree."""

    variables: tuple[str, ...] = VARIABLES
    photos: Rasters = ()
    label_field: str | None = None

    def __post_init__(self) -> None:
        for photo in self.photos:
            if len(photo.names) < len(RGB):
                name = getattr(photo, "path", "--orthophoto")
                raise InputError(f"{name} has {len(photo.names)} bands, but needs red, green and blue first.")

    def table(self, clouds: TreeClouds) -> pd.DataFrame:
        """A row a tree: the number of its `cloud`, its apex's `file`, `tree_id`, and variables, in metres."""
        tables = clouds.map(self._cloud_table, "Describing trees")
        trees = pd.concat(dict(enumerate(tables)), names=[CLOUD]).reset_index(CLOUD).reset_index(drop=True)
        if trees.empty:
            first = clouds.clouds[0]
            raise InputError(
                f"There is no tree in the field '{clouds.field}' of {listing(first.names, 3)}. "
                f"Trees have ids from {first.field.first}; check --tree-field and --first-tree."
            )
        if self.photos and (missed := trees["NGRDI"].isna()).any():
            if missed.all():
                raise InputError(
                    "--orthophoto covers no tree. Check that it and the points have the right CRS."
                )
            log.warning("%d trees lie outside --orthophoto, and have no colour.", missed.sum())
        return trees

    def _cloud_table(self, cloud: TreeCloud) -> pd.DataFrame:
        label = self.label_field if self.label_field and cloud.has(self.label_field) else None
        labels = () if label is None else (label, *filter(cloud.has, [borfit.PROBABILITY]))
        colour = () if self.photos else cloud.colour
        product = _Described(cloud.field, cloud.floor == "own", self.variables, self.photos, colour, labels)
        with survey_run(cloud.sources, None, cloud.options, needs_crs=False) as run:
            (stored,) = run.compute([product])
            parts = [pd.DataFrame(dict(arrays), copy=True) for arrays in stored.arrays()]
        if lost := stored.tally.get("no_terrain"):
            log.warning("%s: %d points have no terrain under them, and were left out.", cloud.names[0], lost)
        trees = _one_row_each(pd.concat(parts), cloud) if parts else _no_trees(self.variables)
        trees.insert(0, FILE, np.array(cloud.names, object)[trees.pop("record").to_numpy(int) >> RECORD_BITS])
        return with_neighbours(trees, self.variables)


def _no_trees(variables: Sequence[str]) -> pd.DataFrame:
    nothing = Cloud(dict.fromkeys("xyz", np.empty(0)))
    return describe_trees(nothing, np.empty(0, int), variables).reset_index().assign(record=0)


def _one_row_each(trees: pd.DataFrame, cloud: TreeCloud) -> pd.DataFrame:
    if len(scattered := np.unique(trees[ID][trees[ID].duplicated()])):
        log.warning(
            "%s: ids %s have parts over %g m apart. Only the largest part of each is described.",
            *(cloud.names[0], listing(scattered), REACH_M),
        )
    ranked = trees.sort_values([ID, "n_points", "x"], ascending=[True, False, True])
    return ranked.drop_duplicates(ID, ignore_index=True)


def for_users(trees: pd.DataFrame, clouds: TreeClouds, columns: Sequence[str]) -> pd.DataFrame:
    """The file, the id under the field's own name, the apex in each cloud's CRS, and `columns`."""
    units = np.array([cloud.frame.xy_unit for cloud in clouds.clouds])[trees[CLOUD]]
    keys = {FILE: trees[FILE], clouds.field: trees[ID], "x": trees["x"] / units, "y": trees["y"] / units}
    return pd.concat([pd.DataFrame(keys), trees[list(columns)]], axis=1)


@dataclass(frozen=True)
class _Described(Product):
    """The engine's product: the variables of the trees whose highest point is in the chunk.

    It asks for no buffer, which on a drone cloud would hold 17 times the chunk's points. Of the points
    around, it fetches only those of the chunk's own trees.
    """

    field: IdField
    afloat: bool
    variables: tuple[str, ...]
    photos: Rasters
    colour: tuple[str, ...]
    labels: tuple[str, ...]  # the fields of species codes, and of their probability
    buffer: ClassVar = 0.0

    @property
    def fields(self) -> tuple[str, ...]:
        return *needed_fields(self.variables), "z", "record", self.field.name, *self.colour, *self.labels

    @property
    def bytes_per_point(self) -> int:
        """Allows for crowns 20 m wide, which lie mostly outside a dense cloud's chunks."""
        return 700 if "vol_concave" in self.variables else 550

    @property
    def seconds_per_million(self) -> float:
        return 3.0 if "vol_concave" in self.variables else 0.4

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        ids = np.unique(self.field.ids(pd.unique(cloud[self.field.name])))
        tables = [*map(self._columns, self._topped_here(ids[ids > 0], view))] if ids.any() else []
        return {name: np.concatenate([each[name] for each in tables]) for name in tables[0]} if tables else {}

    def _topped_here(self, ids: np.ndarray, view: View) -> list[TreePoints]:
        """Those of the trees whose highest point is in the chunk; and then any far parts of them."""
        members = self._points_of(ids, view)
        rows = self._rows(members[self.field.name], ids)
        own = int(np.count_nonzero(view.own[_MEMBER]))
        rounds = []
        while (rows[:own] >= 0).any():
            taken = _take_crowns(rows, len(ids), own, members.x, members.y, members["height"])
            rounds.append(TreePoints.by_rows(members, ids, taken))
        return [trees for trees in rounds if len(trees)]

    def _rows(self, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return id_rows(values if values.dtype.kind in "iu" else self.field.ids(values), ids)

    def _points_of(self, ids: np.ndarray, view: View) -> Cloud:
        """Within `REACH_M` of the chunk, whose own come first."""
        flags: dict[Chunk, Arrays] = {}

        def members(chunk: Chunk, entry: Entry) -> Arrays:
            if chunk not in flags:
                values = entry.get(self.field.name, ids[:0])  # a chunk with no points has no such field
                flags[chunk] = {_MEMBER: entry["kept"] & (self._rows(values, ids) >= 0)}
            return flags[chunk]

        view.derive(members)
        return view.buffered(REACH_M, ("x", "y", *self.fields), where=_MEMBER)

    def _columns(self, trees: TreePoints) -> Arrays:
        fields = dict(trees.cloud.fields) | (_photo_colour(self.photos, trees.cloud) if self.photos else {})
        if self.afloat:
            del fields["height"]
        coloured = TreePoints(trees.ids, trees.counts, Cloud(fields))
        columns = {ID: trees.ids} | tree_variables(coloured, self.variables)
        if self.labels:
            codes = IdField(self.labels[0]).ids(fields[self.labels[0]])
            columns[CODE], columns[CODE_SHARE] = trees.commonest(codes)
        if self.labels[1:]:
            columns["probability"] = trees.mean(fields[self.labels[1]])
        return columns | {"record": fields["record"][trees.apex]}


@kernel
def _take_crowns(
    rows: np.ndarray, trees: int, own: int, x: np.ndarray, y: np.ndarray, height: np.ndarray
) -> np.ndarray:
    """The `rows`, with -1 but for the trees whose highest point is among the first `own`.

    Each tree's points within reach of its top become -1 in `rows`. The rest wait for another round, as a
    tree of their own.
    """
    tops = np.full(trees, -1)
    for point, row in enumerate(rows):
        if row >= 0:
            top = tops[row]
            if top < 0 or (-height[point], x[point], y[point]) < (-height[top], x[top], y[top]):
                tops[row] = point
    taken = np.full(len(rows), -1)
    for point, row in enumerate(rows):
        if row >= 0 and (x[point] - x[tops[row]]) ** 2 + (y[point] - y[tops[row]]) ** 2 < REACH_M**2:
            taken[point] = row if tops[row] < own else -1
            rows[point] = -1
    return taken


def _photo_colour(photos: Rasters, cloud: Cloud) -> dict[str, np.ndarray]:
    """Each point's colour in the first photo that covers it."""
    colour = np.full((len(RGB), len(cloud)), np.nan)
    x, y = cloud.x / cloud.frame.xy_unit, cloud.y / cloud.frame.xy_unit
    for photo in photos:
        if len(missing := np.flatnonzero(~(colour.sum(axis=0) > 0))):
            colour[:, missing] = sample(photo, x[missing], y[missing], cloud.frame.crs)[: len(RGB)]
    return dict(zip(RGB, colour, strict=True))
