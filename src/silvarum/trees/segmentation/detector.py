"""Silvarum's own segmentation in three dimensions, which also finds trees under the canopy."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from silvarum.errors import InputError
from silvarum.geo.grid import Bounds
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.segmentation.stored import SegmenterModel
from silvarum.trees.segmentation.voxels import HIGHEST_M

SHIPPED = Path(__file__).with_name("segmenter.zip")


@cache
def shipped_model() -> SegmenterModel:
    return SegmenterModel.load(SHIPPED)


@dataclass(frozen=True)
class Segmenter3D:
    """Grows crowns of any shape along the foliage, at every level of the canopy.

    Without `min_height`, trees start at 2 m up to 25 points a square metre, falling to 0.5 m at 200.

    `model` is by default the one that learned from simulated forests; `load_model` opens one of your own.

    >>> import silvarum as sv
    >>> cloud = sv.segment_trees(sv.read("plot.laz"), sv.Segmenter3D(min_height=5))
    """

    model: SegmenterModel = field(default_factory=shipped_model)
    min_height: float | None = None

    def __post_init__(self) -> None:
        if self.min_height is not None and not 0.5 <= self.min_height <= HIGHEST_M:
            raise InputError(f"--min-height {self.min_height:g} is not from 0.5 to {HIGHEST_M:g} metres.")

    @property
    def reach(self) -> float:
        return self.model.reach

    @property
    def buffer(self) -> float:
        return self.model.buffer

    @property
    def grows_crowns(self) -> bool:
        """If so, `reach` and `buffer` only nearly always suffice, and it takes thinned clouds too."""
        return self.model.features_version > 1

    def __call__(self, cloud: Cloud, wanted: Bounds | None = None) -> Segments:
        return self.model.segment(cloud, self.min_height, wanted)
