"""A taper model: a curve, with what is known of its bark and its errors; and its file."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from silvarum.errors import InputError
from silvarum.learn.folds import holdout
from silvarum.learn.learners.dense import Activation, DenseNetwork, Layers
from silvarum.learn.modelfile import ModelFile
from silvarum.learn.stored import StoredModel, Tags
from silvarum.stems.bark import Bark
from silvarum.stems.curves import Curve
from silvarum.stems.data import BREAST_HEIGHT, Stems, Trees
from silvarum.stems.deviations import Deviations
from silvarum.stems.effects import Spread
from silvarum.stems.forms import FEWEST_TO_VALIDATE, NETWORKS, Fit, FitOptions, fit_form
from silvarum.stems.networks.monotone import MonotoneNetwork
from silvarum.stems.networks.plain import NetworkPair, ScaledNetwork
from silvarum.stems.networks.search import TUNING_SHARE
from silvarum.stems.parametric.anchored import Anchored
from silvarum.stems.parametric.kozak import Kozak
from silvarum.stems.parametric.max_burkhart import MaxBurkhart
from silvarum.stems.profiles import Profiles
from silvarum.stems.validation import Predictions, cross_validate, own_folds

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TaperModel(StoredModel):
    """The diameter of a stem at any height, and so its volume, from its DBH, height and species."""

    KIND: ClassVar = "taper"

    form: str
    curve: Curve
    breast_height: float = BREAST_HEIGHT
    is_under_bark: bool = False  # as the stems were measured, and so as it predicts
    has_profiles: bool = True  # False if only whole volumes were measured
    bark: Bark | None = None
    deviations: Deviations | None = None
    sample: Trees | None = None  # the measured trees
    validation: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, fit: Fit, stems: Stems, validation: Predictions | None, bark: Bark | None = None
    ) -> TaperModel:
        scores = {
            target: asdict(validation.scores(target)) for target in ("diameter", "volume") if validation
        }
        return cls(
            fit.form,
            fit.curve,
            stems.breast_height,
            stems.under_bark,
            stems.has_profiles,
            bark or Bark.measured(stems),
            validation.deviations() if validation and len(validation.stems) >= FEWEST_TO_VALIDATE else None,
            stems.trees,
            {target: each for target, each in scores.items() if each["n"]},
        )

    @property
    def is_always_realistic(self) -> bool:
        return isinstance(self.curve, MonotoneNetwork | Anchored)

    @property
    def distinct_species(self) -> list[str]:
        """The species with a shape or a bark of their own. All others share one."""
        shapes = self.curve.species if isinstance(self.curve, MonotoneNetwork) else []
        return sorted({*shapes, *(self.bark.species if self.bark else [])})

    def profiles(self, dbh: ArrayLike, height: ArrayLike, species: ArrayLike = "") -> Profiles:
        """The stems of trees with these DBHs (cm, over bark) and heights (m).

        A tree with a DBH reaches breast height: one given as shorter is taken to end just above it.
        """
        trees = Trees.of(dbh, np.maximum(np.asarray(height, float), self.breast_height + 0.01), species)
        if (trees.dbh < 0).any():
            raise InputError(
                f"A DBH of {trees.dbh[trees.dbh < 0][0]} cm is negative. Correct it, or use NaN."
            )
        return Profiles(
            self.curve,
            trees,
            self.breast_height,
            np.ones(len(trees)),
            self.is_under_bark,
            self.bark,
            self.deviations,
        )

    def require_profiles(self) -> None:
        if not self.has_profiles:
            raise InputError(
                "This model was fitted to whole volumes, so it gives only those. For diameters and logs, "
                "fit stems with three or more sections each."
            )

    @classmethod
    def tags(cls) -> Tags:
        return _TAGS

    @property
    def variable_names(self) -> Sequence[str]:
        return ["dbh_cm", "height_m", "species"]

    def check(self) -> None:
        self.profiles([30.0], [25.0]).volume()

    @classmethod
    def upgraded(cls, file: ModelFile) -> Any:
        return file.state if file.version > 1 else _from_format_1(file.state)


def validate(fit: Fit, stems: Stems, options: FitOptions) -> Predictions | None:
    """Predictions for unseen trees, from five folds. Networks cost too much, and use their tuning trees."""
    if fit.validation:
        return fit.validation
    if len(stems) < FEWEST_TO_VALIDATE:
        log.warning(
            "With fewer than %d trees the model is not validated, and gives no intervals.", FEWEST_TO_VALIDATE
        )
        return None
    if fit.form in NETWORKS:
        return Predictions.of(fit.curve, stems.take(holdout(stems.ids, TUNING_SHARE, seed=options.seed)))
    try:
        return cross_validate(
            stems, own_folds(stems, options.seed), lambda part: fit_form(part, fit.form, options).curve
        )
    except InputError as error:
        log.warning("The model is not validated, since a fold is too small. %s", error)
        return None


def _perceptron(
    layers: Layers, activation: Activation, centre: np.ndarray, spread: np.ndarray
) -> ScaledNetwork:
    return ScaledNetwork(DenseNetwork(layers, activation), centre, spread)


_TAGS: Tags = {
    "model": TaperModel,
    "monotone": MonotoneNetwork,
    "max-burkhart": MaxBurkhart,
    "kozak": Kozak,
    "anchored": Anchored,
    "network-pair": NetworkPair,
    "scaled-network": ScaledNetwork,
    "dense-network": DenseNetwork,
    "perceptron": _perceptron,  # format 1
    "bark": Bark,
    "deviations": Deviations,
    "spread": Spread,
    "trees": Trees,
}


def _from_format_1(value: Any) -> Any:
    """Format 1 named a part's tag `type`, and held its fields one level down."""
    if not isinstance(value, dict) or "type" not in value:
        return value
    parts = {"texts": value["texts"]} if value["type"] == "texts" else value["fields"]
    return {"$type": value["type"], **{name: _from_format_1(part) for name, part in parts.items()}}
