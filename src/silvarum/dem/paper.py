"""The models of Li et al. (2024): LightGBM and SVR, alone or on a DenseNet's features, and their tuning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from silvarum.dem.predictors import (
    BoostedExcess,
    Constant,
    ControlSample,
    LinearExcess,
    Predictor,
    Radial,
    StandardisedInputs,
    Sum,
)
from silvarum.dem.robust import MOST_TREE_POINTS, spread
from silvarum.dem.variables import Samples
from silvarum.errors import require_extra
from silvarum.learn.folds import holdout
from silvarum.learn.learners.boosting import BoostingLearner
from silvarum.learn.scores import score
from silvarum.learn.search import Setting, search

METHODS = ("lightgbm", "svr", "cnn-lightgbm", "cnn-svr")
VARIABLES = (
    "elevation", "near_", "far_", "slope", "roughness", "relief", "incision",
    "gauss_", "sobel", "band:", "network_",
)  # fmt: skip
MOST_SVR_POINTS = 5000  # its fit is quadratic, and every cell meets every support vector
MOST_TUNING_POINTS = 20_000

_SPACES = {
    "cnn": [Setting("network_rate", 1e-4, 1e-2, log=True), Setting("layers", 1, 4, whole=True)],
    "lightgbm": [
        Setting("rate", 0.003, 0.2, log=True),
        Setting("depth", 2, 12, whole=True),
        Setting("min_leaf", 5, 100, log=True, whole=True),
        Setting("feature_share", 0.2, 1),
    ],
    "svr": [
        Setting("cost", 0.03, 30, log=True),
        Setting("gamma", 0.02, 5, log=True),
        Setting("epsilon", 0.02, 1, log=True),
    ],
}


@dataclass(frozen=True)
class PaperSettings:
    """The first three are the paper's. SVR's are for a standardised target and the mean squared distance."""

    network_rate: float = 1e-4
    layers: int = 3
    depth: int = 10
    rate: float = 0.03
    min_leaf: int = 20
    feature_share: float = 0.8
    cost: float = 1.0
    gamma: float = 1.0
    epsilon: float = 0.1

    @classmethod
    def tried(cls, settings: dict[str, Any]) -> PaperSettings:
        """What a search asks for. The network's rate goes by half decades, so that few are trained."""
        asked = cls(**settings)
        return replace(asked, network_rate=10 ** (round(2 * math.log10(asked.network_rate)) / 2))


@dataclass(frozen=True, eq=False)
class PatchNetwork:
    """A trained DenseNet, which adds its features to the variables."""

    filters: Sequence[np.ndarray]
    mean: np.ndarray
    scale: np.ndarray
    attention: bool

    @classmethod
    def fit(
        cls, training: ControlSample, settings: PaperSettings, attention: bool, seed: int
    ) -> PatchNetwork:
        patches = training.samples.patches
        assert patches is not None
        known = np.ma.masked_invalid(patches.reshape(-1, patches.shape[-1]))
        untrained = cls([], known.mean(axis=0).filled(0), known.std(axis=0).filled(0) + 1e-6, attention)
        centred = training.excess - np.median(training.excess)
        filters = _densenet().train(
            untrained._standardised(patches),
            (centred / spread(centred)).astype(np.float32),
            layers=settings.layers,
            rate=settings.network_rate,
            attention=attention,
            seed=seed,
        )
        return replace(untrained, filters=filters)

    def describe(self, samples: Samples) -> Samples:
        assert samples.patches is not None
        learned = _densenet().features(self.filters, self._standardised(samples.patches), self.attention)
        names = [*samples.names, *(f"network_{place}" for place in range(learned.shape[1]))]
        return replace(samples, values=np.hstack([samples.values, learned]), names=names)

    def _standardised(self, patches: np.ndarray) -> np.ndarray:
        return np.nan_to_num((patches - self.mean) / self.scale).clip(-6, 6).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Hybrid:
    network: PatchNetwork
    head: Predictor

    def predict(self, samples: Samples) -> np.ndarray:
        return self.head.predict(self.network.describe(samples))


@dataclass(frozen=True)
class PaperLearner:
    """One of `METHODS`. `tune` names a search, which sees only the points that `fit` is given."""

    method: str
    tune: str = "none"
    budget: int = 30
    attention: bool = True
    seed: int = 0

    def fit(self, training: ControlSample) -> Predictor:
        return self.fit_with(training, self.settings_for(training))

    def settings_for(self, training: ControlSample) -> PaperSettings:
        if self.tune == "none":
            return PaperSettings()
        training = training.at_most(MOST_TUNING_POINTS, self.seed)
        kept, held = _split(training, 0.3, self.seed)

        def held_out_rmse(tried: dict[str, Any]) -> float:
            fitted = self.fit_with(kept, PaperSettings.tried(tried))
            return score(held.excess, fitted.predict(held.samples)).rmse

        found = search(held_out_rmse, self.space, self.tune, budget=self.budget, seed=self.seed)
        # A short search may meet nothing as good as the untuned settings.
        return PaperSettings.tried(found.settings) if found.loss < held_out_rmse({}) else PaperSettings()

    @property
    def space(self) -> list[Setting]:
        return [setting for part in self.method.split("-") for setting in _SPACES[part]]

    def fit_with(self, training: ControlSample, settings: PaperSettings) -> Predictor:
        if not self.method.startswith("cnn"):
            return self._head(training, settings)
        # A network's features look too good on the points that it was trained on, so the head gets others.
        halves = _split(training.at_most(MOST_TREE_POINTS, self.seed), 0.5, self.seed)
        hybrids = []
        for for_network, for_head in (halves, halves[::-1]):
            network = PatchNetwork.fit(for_network, settings, self.attention, self.seed)
            described = replace(for_head, samples=network.describe(for_head.samples))
            hybrids.append(Hybrid(network, self._head(described, settings)))
        return Sum(hybrids, 0.5)

    def _head(self, training: ControlSample, settings: PaperSettings) -> Predictor:
        if self.method.endswith("svr"):
            return _svr(training.at_most(MOST_SVR_POINTS, self.seed), settings)
        return _lightgbm(training.at_most(MOST_TREE_POINTS, self.seed), settings, self.seed)


def _split(training: ControlSample, share: float, seed: int) -> tuple[ControlSample, ControlSample]:
    """By group; or into south and north where the groups are too few or too uneven for that."""
    held = np.zeros(len(training), bool)
    if len(np.unique(training.groups)) > 1:
        held = holdout(training.groups, share, seed=seed)
    if not 0.1 < held.mean() < 0.9:
        held = np.argsort(np.argsort(training.samples.y)) < share * len(training)
    return training.take(~held), training.take(held)


def _lightgbm(training: ControlSample, settings: PaperSettings, seed: int) -> BoostedExcess:
    names = training.samples.named(*VARIABLES)
    learner = BoostingLearner(
        learning_rate=settings.rate,
        leaves=31,
        min_leaf=settings.min_leaf,
        feature_share=settings.feature_share,
        seed=seed,
        options={"max_depth": settings.depth},
    )
    return BoostedExcess(names, learner.fit(training.samples.columns(names), training.excess))


def _svr(training: ControlSample, settings: PaperSettings) -> Predictor:
    from sklearn.svm import SVR

    inputs = StandardisedInputs.fit(training.samples, training.samples.named(*VARIABLES))
    relevance = np.full(len(inputs.names), np.sqrt(settings.gamma / len(inputs.names)))
    middle = float(np.median(training.excess))
    scale = spread(training.excess - middle)
    svr = SVR(C=settings.cost, gamma=1.0, epsilon=settings.epsilon)
    svr.fit(inputs.of(training.samples) * relevance, (training.excess - middle) / scale)
    intercept = middle + scale * float(svr.intercept_[0])
    if not len(svr.support_):
        return Constant(intercept)
    level = LinearExcess(inputs, np.zeros(len(relevance)), intercept)
    return Radial(level, relevance, svr.support_vectors_, scale * svr.dual_coef_[0])


def _densenet() -> Any:
    require_extra("neural", "jax", "optax")
    from silvarum.dem import densenet

    return densenet
