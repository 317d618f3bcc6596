"""Segmentation on the engine: a stage gives each point its tree, and products gather the trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from silvarum.canopy.models import Filled
from silvarum.engine.copies import labels_result
from silvarum.engine.features import polygons_result
from silvarum.engine.job import Product, Stage, Workload
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.errors import InputError, choose, require_choice
from silvarum.geo.grid import within
from silvarum.pipeline.trees.growing import CROWN_REACH, SIGNED_TREE, Grow, Label, PickSamples, signed_ids
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Crowns, Segmenter, Segments
from silvarum.trees.id_rows import id_rows
from silvarum.trees.segmentation.classic import CROWN_RULES, CanopySegmenter, CrownRule
from silvarum.trees.tops import LocalMaxima, tree_ids

if TYPE_CHECKING:
    from silvarum.arguments import ModelSource

METHODS = ("3d", *CROWN_RULES)


def canopy_segmenter(rule: str | CrownRule, tops: LocalMaxima) -> CanopySegmenter:
    return CanopySegmenter(choose("--crowns", rule, CROWN_RULES), tops, Filled(reach=1.5))


def choose_segmenter(
    option: str,
    method: str | CrownRule | Segmenter,
    tops: LocalMaxima,
    min_height: float | None,
    model: ModelSource | None = None,
) -> Segmenter:
    """The segmenter that the value `method` of a command's `option` names, or is."""
    if hasattr(method, "reach") and not isinstance(method, type):
        if model is not None or min_height is not None or tops != LocalMaxima():
            raise InputError(
                f"A {type(method).__name__} has its own model and lowest height, and uses no window. Set "
                "them on it, and leave out those options."
            )
        return cast(Segmenter, method)
    if isinstance(method, str) or not callable(method):
        require_choice(option, method, METHODS)
    if method != "3d":
        if model is not None:
            raise InputError(f"--model is for {option} 3d, and {method} takes none. Leave one out.")
        return canopy_segmenter(choose(option, method, CROWN_RULES), tops)
    from silvarum.trees.segmentation.detector import Segmenter3D, SegmenterModel, shipped_model

    return Segmenter3D(shipped_model() if model is None else SegmenterModel.load(model), min_height)


@dataclass(frozen=True)
class Segment:
    """Gives each point its tree's id, or 0. An apex has the id's negative, to mark it for the products."""

    segmenter: Segmenter
    name: ClassVar = SIGNED_TREE

    @property
    def workload(self) -> Workload:
        bytes_a_point = 75 if isinstance(self.segmenter, CanopySegmenter) else 150
        return Workload(self.segmenter.buffer, bytes_a_point, 0.15)

    @property
    def steps(self) -> Sequence[Stage]:
        """The stages that do its work."""
        if getattr(self.segmenter, "grows_crowns", False):
            return PickSamples(), Grow(self.segmenter), Label(self.segmenter.buffer)
        return (self,)

    def __call__(self, view: View) -> Arrays:
        kept = view.own["kept"]
        signed = np.zeros(len(kept), np.int64)
        if kept.any():
            cloud = view.buffered(self.segmenter.buffer, ("x", "y", "z", "height", "classification"))
            segments = self.segmenter(cloud, view.bounds)
            ids = signed_ids(segments, tree_ids(cloud.x[segments.apex], cloud.y[segments.apex]))
            signed[kept] = ids[: np.count_nonzero(kept)]
        return {self.name: signed}


@dataclass(frozen=True)
class CrownProduct(Product):
    """The trees whose apex is in the chunk, with their whole crowns."""

    stages: tuple[Segment]
    fields: ClassVar = ("height", Segment.name)
    columns: ClassVar = {
        "tree_id": np.int64,
        "x": float,
        "y": float,
        "height_m": float,
        "crown_area_m2": float,
        "crown_diameter_m": float,
        "crown_base_m": float,
        "points": np.int64,
    }
    bytes_per_m2: ClassVar = 40.0

    @property
    def buffer(self) -> float:
        return self.stages[0].segmenter.reach

    def buffer_in(self, view: View) -> float:
        return float(view.own[CROWN_REACH][0]) if CROWN_REACH in view.own else self.buffer

    @property
    def more_stages(self) -> Sequence[Stage]:
        return self.stages[0].steps

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        apex = np.flatnonzero(cloud[Segment.name] < 0)
        apex = apex[within(view.bounds, cloud.x[apex], cloud.y[apex])]
        if not len(apex):
            return {}
        ids = np.abs(cloud[Segment.name])
        apex = apex[np.argsort(ids[apex])]
        return self._table(cloud, view, ids[apex], Segments(apex, id_rows(ids, ids[apex])))

    def _table(self, cloud: Cloud, view: View, ids: np.ndarray, segments: Segments) -> Arrays:
        crowns = Crowns.of(cloud, segments)
        apex = segments.apex
        area = crowns.area_m2
        return {
            "tree_id": ids,
            "x": cloud.x[apex],
            "y": cloud.y[apex],
            "height_m": cloud["height"][apex],
            "crown_area_m2": area.round(3),
            "crown_diameter_m": np.sqrt(4 * area / np.pi).round(3),
            "crown_base_m": crowns.base_m,
            "points": crowns.points,
        } | polygons_result(crowns.outline, crowns.corners, view.frame)


@dataclass(frozen=True)
class TreeLabels(Product):
    stages: tuple[Segment]
    buffer: ClassVar = 0.0
    fields: ClassVar = ("record", "height", Segment.name)

    @property
    def more_stages(self) -> Sequence[Stage]:
        return self.stages[0].steps

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        return labels_result(view, tree_id=np.abs(view.own[Segment.name]))
