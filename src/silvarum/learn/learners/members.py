"""The learners of the automatic stack. Each gives a model and its held-out predictions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, islice
from typing import Protocol

import numpy as np

from silvarum.learn.folds import make_folds, splits
from silvarum.learn.learners.boosting import BoostingLearner, load_lightgbm
from silvarum.learn.learners.dense_training import fit_perceptron
from silvarum.learn.learners.forests import ForestLearner
from silvarum.learn.learners.kernel_ridge import fit_kernel
from silvarum.learn.learners.power_law import Logarithms, fit_power_law
from silvarum.learn.learners.ridge import HeldOutFit, RidgeDesign
from silvarum.learn.learners.short_lines import fit_short_lines

MANY_ROWS = 300  # with fewer, short lines predict better than boosting and networks do
ROWS_A_TREE = 10_000
# In standard deviations of the target. Near copies of a feature can get huge opposite slopes, which pass
# validation by luck and fail on the first row where the copies differ.
STEEPEST = 2.0
MAIN_LAW = "canopy law"


class Regressor(Protocol):
    def predict(self, features: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Rows:
    """What a learner is given. The features are standardised, and have no gaps."""

    features: np.ndarray
    target: np.ndarray
    groups: np.ndarray
    seed: int
    zeros: np.ndarray  # what each feature is where it was 0 before it was standardised
    main: Sequence[int] = ()  # the few features that are known to matter
    steepest: float = STEEPEST  # of the ridge's slopes


Learner = Callable[[Rows], HeldOutFit[Regressor]]


@dataclass(frozen=True, eq=False)
class Squared:
    """A model of the target's square root. `ratio` removes the bias of squaring it."""

    root: Regressor
    ratio: float

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.ratio * self.root.predict(features).clip(0) ** 2


@dataclass(frozen=True, eq=False)
class Guided:
    """A model that takes another's prediction as one more feature."""

    guide: Regressor
    model: Regressor

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.model.predict(np.column_stack([features, self.guide.predict(features)]))


@dataclass(frozen=True, eq=False)
class Averaged:
    models: Sequence[Regressor]

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.mean([model.predict(features) for model in self.models], axis=0)


@dataclass(frozen=True, eq=False)
class Softened:
    """A smooth model, shielded from the long tails of features."""

    model: Regressor

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.model.predict(_soften(features))


def learners(rows: int, budget: int | None = None, seed: int = 0) -> dict[str, Learner]:
    """By name, those that suit so many rows. A `budget` takes the first of them, or adds others."""
    always: dict[str, Learner] = {
        "ridge": _ridge,
        "extra trees": _forest,
        "kernel": partial(_on_root, _kernel),
    }
    simple: dict[str, Learner] = {
        "power law": _power_law,
        "root line": partial(_on_root, partial(_softened, _line)),
        "line": _line,
        MAIN_LAW: _main_law,
    }
    flexible: dict[str, Learner] = {
        "boosting": _boosting,
        "network": partial(_on_root, _network),
        "guided trees": _guided_forest,
    }
    suited, others = (flexible, simple) if rows >= MANY_ROWS else (simple, flexible)
    if budget is None:
        return always | suited
    return dict(islice(chain((always | suited | others).items(), _variants(seed)), max(budget, 0)))


def smooth_learners(budget: int | None = None) -> dict[str, Learner]:
    """Those for features that are already about in proportion to the target, such as sums over trees."""
    smooth: dict[str, Learner] = {"ridge": _ridge, "line": _line, "power law": _power_law}
    return dict(islice(smooth.items(), budget))


def _variants(seed: int) -> Iterator[tuple[str, Learner]]:
    """Learners with random settings, without end."""
    random = np.random.default_rng(seed)
    for number in count(2):
        share, leaves = random.uniform(0.15, 0.8), int(random.integers(4, 40))
        yield f"boosting {number}", partial(_boosting, share=share, leaves=leaves, rounds=150)
        network = partial(_network, units=int(random.integers(16, 65)), decay=10 ** random.uniform(-0.5, 1.2))
        yield f"network {number}", network
        yield f"forest {number}", partial(_forest, share=random.uniform(0.15, 0.6), extra=False)
        yield f"kernel {number}", partial(_kernel, centres=800)


def require_learners(rows: int, budget: int | None) -> None:
    """Stop now, and not after a long scan, if one of the learners cannot be loaded."""
    if "boosting" in learners(rows, budget):
        load_lightgbm()


def _ridge(rows: Rows) -> HeldOutFit[Regressor]:
    """The best of four: on the features or the softened ones, and on the target or its root."""

    def fit(design: RidgeDesign, rows: Rows) -> HeldOutFit[Regressor]:
        return design.fit(rows.target, rows.steepest * rows.target.std())

    def best(rows: Rows) -> HeldOutFit[Regressor]:
        learner = partial(fit, RidgeDesign(rows.features, rows.groups))
        return min(learner(rows), _on_root(learner, rows), key=lambda fit: fit.squared_error(rows.target))

    return min(best(rows), _softened(best, rows), key=lambda fit: fit.squared_error(rows.target))


def _line(rows: Rows) -> HeldOutFit[Regressor]:
    return fit_short_lines(rows.features, rows.target, rows.groups, rows.seed)


def _power_law(rows: Rows, columns: Sequence[int] = ()) -> HeldOutFit[Regressor]:
    if rows.target.min() < 0:
        return _line(rows)
    logarithms = Logarithms.fit(rows.features, rows.zeros, np.array(columns or range(len(rows.zeros))))
    return fit_power_law(rows.features, rows.target, rows.groups, logarithms, rows.seed)


def _main_law(rows: Rows) -> HeldOutFit[Regressor]:
    return _power_law(rows, rows.main)


def _softened(learner: Learner, rows: Rows) -> HeldOutFit[Regressor]:
    model, held_out = learner(replace(rows, features=_soften(rows.features)))
    return HeldOutFit(Softened(model), held_out)


def _on_root(learner: Learner, rows: Rows) -> HeldOutFit[Regressor]:
    """Stocking is near a product of height and cover, with errors that grow; its root is more additive."""
    if rows.target.min() < 0:
        return learner(rows)
    root, held_out = learner(replace(rows, target=np.sqrt(rows.target)))
    ratio = float(rows.target.sum() / np.sum(root.predict(rows.features).clip(0) ** 2))
    return HeldOutFit(Squared(root, ratio), ratio * held_out.clip(0) ** 2)


def _kernel(rows: Rows, centres: int = 400) -> HeldOutFit[Regressor]:
    fit = fit_kernel(_soften(rows.features), rows.target, rows.groups, centres=centres, seed=rows.seed)
    return HeldOutFit(Softened(fit.model), fit.held_out)


def _forest(rows: Rows, share: float = 0.5, extra: bool = True) -> HeldOutFit[Regressor]:
    size = len(rows.target)
    seen = min(0.8 if extra else 0.6, ROWS_A_TREE / size)
    learner = ForestLearner(
        trees=120,
        extra=extra,
        max_features=share,
        min_leaf=2 if size > 20 else 1,
        subsample=seen,
        seed=rows.seed,
    )
    forest = learner.fit(rows.features, rows.target, groups=rows.groups)
    return HeldOutFit(replace(forest, in_bag=None), forest.out_of_bag(rows.features))


def _guided_forest(rows: Rows) -> HeldOutFit[Regressor]:
    """Trees cut along one feature at a time; the ridge prediction lets them cut along the main trend."""
    guide, trend = _ridge(rows)
    forest, held_out = _forest(replace(rows, features=np.column_stack([rows.features, trend])))
    return HeldOutFit(Guided(guide, forest), held_out)


def _boosting(rows: Rows, share: float = 0.3, leaves: int = 15, rounds: int = 90) -> HeldOutFit[Regressor]:
    size, width = rows.features.shape
    learner = BoostingLearner(
        rounds=rounds,
        learning_rate=0.05 if size < 500 else 0.07 if size < 5000 else 0.12,
        leaves=leaves,
        min_leaf=int(np.clip(size // 20, 2, 10)),
        feature_share=max(share, min(1.0, 3 / width)),
        options={"max_bin": 63},
    )

    def fit(features: np.ndarray, target: np.ndarray, seed: int) -> Regressor:
        return replace(learner, seed=seed).fit(features, target)

    return _in_folds(rows, 4, fit)


def _network(rows: Rows, units: int = 32, decay: float = 3.0) -> HeldOutFit[Regressor]:
    def fit(features: np.ndarray, target: np.ndarray, seed: int) -> Regressor:
        return fit_perceptron(features, target, units=units, decay=decay, seed=seed)

    networks, held_out = _in_folds(replace(rows, features=_soften(rows.features)), 4, fit)
    return HeldOutFit(Softened(networks), held_out)


def _in_folds(
    rows: Rows, k: int, fit: Callable[[np.ndarray, np.ndarray, int], Regressor]
) -> HeldOutFit[Regressor]:
    models: list[Regressor] = []
    held_out = np.empty(len(rows.target))
    for train, test in splits(make_folds(rows.groups, k, seed=rows.seed)):
        models.append(fit(rows.features[train], rows.target[train], rows.seed * k + len(models)))
        held_out[test] = models[-1].predict(rows.features[test])
    return HeldOutFit(Averaged(models), held_out)


def _soften(features: np.ndarray) -> np.ndarray:
    return features / np.sqrt(1 + (features / 4) ** 2)
