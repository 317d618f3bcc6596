"""A segmenter's model file, which holds either of two methods."""

from __future__ import annotations

from typing import Any, ClassVar

from silvarum.errors import InputError
from silvarum.geo.grid import Bounds
from silvarum.learn.learners.boosting import Boosted
from silvarum.learn.learners.dense import DenseNetwork
from silvarum.learn.modelfile import ModelFile
from silvarum.learn.stored import StoredModel, Tags
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.segmentation.choosing import Cutoff

_FIRST_NETWORKS = ("screen", "apex", "shape", "rivalry", "member")


class SegmenterModel(StoredModel):
    """The networks that a `Segmenter3D` works with, as shipped or from `trees train`.

    They rely on the meaning of the features that they read. To change that, add a model with a higher
    `FEATURES_VERSION`, and keep the earlier features for the files that name them.
    """

    KIND: ClassVar = "segmenter"
    FEATURES_VERSION: ClassVar[int]
    features_version: int

    @property
    def reach(self) -> float:
        """The metres from an apex to its furthest point."""
        raise NotImplementedError

    @property
    def buffer(self) -> float:
        """The metres of points that it needs around those that it is to label."""
        raise NotImplementedError

    def segment(self, cloud: Cloud, min_height_m: float | None, wanted: Bounds | None) -> Segments:
        raise NotImplementedError

    @classmethod
    def tags(cls) -> Tags:
        from silvarum.trees.segmentation.first.model import FirstModel
        from silvarum.trees.segmentation.growth import Round
        from silvarum.trees.segmentation.model import GrowthModel

        parts = {"Round": Round, "DenseNetwork": DenseNetwork, "Cutoff": Cutoff, "Boosted": Boosted}
        return {"SegmenterModel": FirstModel, "GrowthModel": GrowthModel, **parts}

    def check(self) -> None:
        if self.features_version != self.FEATURES_VERSION:
            raise InputError("This segmenter is from a newer Silvarum. Upgrade to use it.")

    @classmethod
    def upgraded(cls, file: ModelFile) -> Any:
        if file.version > 1:
            return file.state
        state = {**file.state, "$type": "SegmenterModel", "cutoff": Cutoff(**file.state["cutoff"])}
        for name in _FIRST_NETWORKS:
            transposed = [weights.T for weights in state[name]["weights"]]
            state[name] = DenseNetwork(list(zip(transposed, state[name]["biases"], strict=True)))
        return state | {"correction": state["correction"] and Boosted(**state["correction"])}
