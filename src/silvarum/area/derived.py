"""Attributes that follow from the modelled ones, so that all agree in every cell and cost little.

Merchantable volume, board feet, biomass and carbon are each a ratio to another amount, and the heights are
ratios to the canopy's. Each ratio is a ridge regression, held to the range that the plots show. Species share
out the volume, and the quadratic mean diameter follows from basal area and stems.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from silvarum.area.composition import SpeciesShares
from silvarum.area.field.attributes import (
    BIOMASS,
    BOARD_FEET,
    BY_SPECIES,
    CARBON,
    CHOSEN,
    LOREY_HEIGHT,
    MERCHANTABLE,
    QMD,
    SIZES,
    TOP_HEIGHT,
)
from silvarum.area.field.totals import BASAL_AREA, STEMS, VOLUME, Attribute, quadratic_mean_cm
from silvarum.learn.learners.ridge import Linear, fit_ridge
from silvarum.learn.learners.stack import Scaling
from silvarum.learn.variables import Variables

HIGHEST = "zmax"
# What each attribute is a ratio to: the first of these that is known. With none, it has a model of its own.
_BASES = {
    LOREY_HEIGHT.column: (HIGHEST,),
    TOP_HEIGHT.column: (HIGHEST,),
    MERCHANTABLE.column: (VOLUME.column,),
    BIOMASS.column: (VOLUME.column,),
    CARBON.column: (BIOMASS.column,),
    BOARD_FEET.column: (MERCHANTABLE.column, VOLUME.column),
}
_CANOPY_HEIGHTS = ("dominant_height_m", "zq95", "zq80", "zq50", "zmean")
_SMALL_BASE = 0.05  # of the plots' mean: a ratio to less than that says nothing
_LEAST_GROUPS = 3
_RAKING_ROUNDS = 20
_FACTOR_LIMITS = (0.1, 10.0)


def base_of(attribute: Attribute, known: Collection[str]) -> str | None:
    """The column among `known` that an attribute follows from; None if it needs a model of its own."""
    if attribute.group == CHOSEN:
        return None
    if attribute == QMD:
        return STEMS.column if {BASAL_AREA.column, STEMS.column} <= set(known) else None
    bases = _BASES.get(attribute.column, ())
    if attribute.group == BY_SPECIES:
        bases = ((MERCHANTABLE if attribute.map_name.startswith(MERCHANTABLE.map_name) else VOLUME).column,)
    return next((name for name in bases if name in known), None)


def can_be_modelled(attribute: Attribute) -> bool:
    """Whether an attribute with nothing to follow from may have a model of its own."""
    return attribute.group not in (SIZES, BY_SPECIES)


@dataclass(frozen=True, eq=False)
class Ratio:
    """One attribute as a multiple of `base`, which is another attribute or a LiDAR metric."""

    column: str
    base: str
    line: Linear
    low: float
    high: float

    @classmethod
    def fit(
        cls, column: str, base: str, plots: pd.DataFrame, features: np.ndarray, groups: np.ndarray
    ) -> Ratio:
        observed, whole = plots[column].to_numpy(), plots[base].to_numpy()
        known = np.isfinite(observed + whole)
        rows = known & (whole > _SMALL_BASE * np.mean(whole[known])) if known.any() else known
        ratios = observed[rows] / whole[rows]
        if len(np.unique(groups[rows])) < _LEAST_GROUPS:
            mean = float(ratios.mean()) if rows.any() else 0.0
            return cls(column, base, Linear(np.zeros(features.shape[1]), mean), mean, mean)
        line = fit_ridge(features[rows], ratios, groups[rows]).model
        # The plots with most weigh most in a total, so it is theirs that must come out right.
        shortfall = np.average(ratios - line.predict(features[rows]), weights=whole[rows])
        line = Linear(line.slopes, float(line.intercept + shortfall))
        return cls(column, base, line, float(ratios.min()), float(ratios.max()))

    def predict(self, features: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return self.line.predict(features).clip(self.low, self.high) * whole


@dataclass(frozen=True, eq=False)
class SpeciesVolumes:
    """Each species' share of the volume `base`. The shares are named by their attributes' columns."""

    base: str
    shares: SpeciesShares
    factors: np.ndarray  # on the shares, so that each species' total over the plots comes out right

    @classmethod
    def fit(
        cls, base: str, volumes: pd.DataFrame, predictors: pd.DataFrame, groups: np.ndarray
    ) -> SpeciesVolumes | None:
        """None if too few plots have any volume."""
        whole = volumes.sum(axis=1, skipna=False)
        rows = (whole > 0).to_numpy()
        if len(np.unique(groups[rows])) < _LEAST_GROUPS:
            return None
        shares = SpeciesShares.fit(volumes.div(whole, axis=0)[rows], predictors[rows], groups[rows])
        fitted, weights = shares.predict(predictors[rows]), whole[rows].to_numpy()
        observed = volumes[rows].sum().to_numpy()
        factors = np.ones(len(observed))
        for _ in range(_RAKING_ROUNDS):
            factors = (factors * observed / (weights @ _rescaled(fitted, factors))).clip(*_FACTOR_LIMITS)
        return cls(base, shares, factors)

    def predict(self, predictors: pd.DataFrame, whole: np.ndarray) -> dict[str, np.ndarray]:
        volumes = _rescaled(self.shares.predict(predictors), self.factors) * whole[:, None]
        return dict(zip(self.shares.names, volumes.T, strict=True))


def _rescaled(shares: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return shares * factors / (shares @ factors)[:, None]


@dataclass(frozen=True, eq=False)
class Derivations:
    """All that turns the modelled attributes of a plot or a cell into the others."""

    variables: Variables
    scaling: Scaling
    ratios: Sequence[Ratio]  # each after the one that it is a ratio to
    has_qmd: bool
    species: SpeciesVolumes | None

    @classmethod
    def fit(
        cls, bases: dict[Attribute, str], totals: pd.DataFrame, predictors: pd.DataFrame, groups: np.ndarray
    ) -> Derivations:
        """From plots. `bases` has each attribute's `base_of`."""
        described = _with_shape(predictors)
        variables = Variables.fit(described)
        encoded = variables.encode(described)
        scaling = Scaling.fit(encoded)
        features = scaling.apply(encoded)
        plots = totals.assign(**{HIGHEST: predictors[HIGHEST]})
        ratios = [
            Ratio.fit(attribute.column, base, plots, features, groups)
            for attribute, base in bases.items()
            if attribute.column in _BASES
        ]
        by_species = [attribute for attribute in bases if attribute.group == BY_SPECIES]
        species = None
        if by_species:
            volumes = totals[[attribute.column for attribute in by_species]]
            species = SpeciesVolumes.fit(bases[by_species[0]], volumes, predictors, groups)
        return cls(variables, scaling, ratios, QMD in bases, species)

    def predict(self, totals: pd.DataFrame, predictors: pd.DataFrame) -> pd.DataFrame:
        """`totals` has the predictions of the modelled attributes. Land with no trees has no sizes."""
        known = {str(name): column.to_numpy(float) for name, column in totals.items()}
        has_trees = known[BASAL_AREA.column] > 0 if BASAL_AREA.column in known else True
        known[HIGHEST] = np.where(has_trees, predictors[HIGHEST].to_numpy(float), np.nan)
        features = self.scaling.apply(self.variables.encode(_with_shape(predictors)))
        derived = {}
        if self.has_qmd:
            qmd = quadratic_mean_cm(known[BASAL_AREA.column], known[STEMS.column])
            derived[QMD.column] = np.where(has_trees, qmd, np.nan)
        for ratio in self.ratios:
            derived[ratio.column] = ratio.predict(features, (known | derived)[ratio.base])
        if self.species is not None:
            derived |= self.species.predict(predictors, (known | derived)[self.species.base])
        return pd.DataFrame(derived, totals.index)


def _with_shape(predictors: pd.DataFrame) -> pd.DataFrame:
    """The predictors, with heights as shares of the highest: no line can make those of the heights."""
    highest = predictors[HIGHEST].clip(lower=1)
    shares = {
        f"share of highest:{name}": predictors[name] / highest
        for name in _CANOPY_HEIGHTS
        if name in predictors
    }
    return pd.concat(
        [predictors, pd.DataFrame(shares | {"1 / highest": 1 / highest}, predictors.index)], axis=1
    )
