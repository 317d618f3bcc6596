"""DBH from height and crown diameter: a power law (as in Jucker et al. 2017) with an effect of species."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from silvarum.errors import InputError
from silvarum.learn.folds import make_folds, splits
from silvarum.learn.intervals import ErrorSize, Intervals
from silvarum.learn.learners.forests import DecisionForest
from silvarum.learn.learners.ridge import Linear
from silvarum.learn.scores import score
from silvarum.learn.stored import StoredModel, Tags
from silvarum.tables.names import name_key
from silvarum.trees.species.lists import tidy_species

HEIGHT, CROWN = "height_m", "crown_diameter_m"
LEAST_TREES = 10
BREAST_HEIGHT_M = 1.3
_FOLDS = 10
_SHRINKAGE_TREES = 5  # a species with this many trees keeps half of its own effect
_LEAST_CROWN_M = 0.2


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """log DBH = a + b log height [+ c log crown diameter] [+ the species' effect]."""

    sizes: Sequence[str]
    species: Sequence[str]
    line: Linear

    def logs(self, trees: pd.DataFrame) -> np.ndarray:
        powers, effects = np.split(self.line.slopes, [len(self.sizes)])
        own = np.append(effects, 0)[_places(trees, self.species)]
        return _log_sizes(trees, self.sizes) @ powers + self.line.intercept + own

    def applies(self, trees: pd.DataFrame) -> np.ndarray:
        measured = ~np.isnan(_log_sizes(trees, self.sizes)).any(axis=1)
        return measured & (_places(trees, self.species) >= 0) if self.species else measured


@dataclass(frozen=True, eq=False)
class DbhEquation:
    """A power law, with what its errors are."""

    law: PowerLaw
    smearing: Sequence[float]  # from the median to the mean of DBH, and of its square (Duan 1983)
    intervals: Intervals  # of log DBH
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(
        cls, trees: pd.DataFrame, dbh: np.ndarray, groups: np.ndarray, sizes: Sequence[str], by_species: bool
    ) -> DbhEquation:
        species = sorted(set(trees["species"].unique()) - {""}) if by_species else []
        terms = _log_sizes(trees, sizes)
        logs = np.log(dbh)
        held_out = np.empty(len(trees))
        design = np.column_stack([terms, _places(trees, species)[:, None] == np.arange(len(species))])
        divisible = len(dbh) - pd.Series(groups).value_counts().max() >= LEAST_TREES
        for train, test in splits(make_folds(groups if divisible else np.arange(len(dbh)), _FOLDS)):
            held_out[test] = _line(design[train], logs[train], len(sizes)).predict(design[test])
        law = PowerLaw(sizes, species, _line(design, logs, len(sizes)))
        median = np.exp(law.line.predict(design))
        smearing = [float(np.sum(dbh**power) / np.sum(median**power)) for power in (1, 2)]
        intervals = Intervals.fit(terms, held_out, logs, groups)
        return cls(law, smearing, intervals, terms.min(axis=0), terms.max(axis=0))

    def predict(self, trees: pd.DataFrame, level: float) -> np.ndarray:
        """Columns of DBH, its limits, basal area, and whether the tree is of a size not seen."""
        logs, terms = self.law.logs(trees), _log_sizes(trees, self.law.sizes)
        median, (lower, upper) = np.exp(logs), np.exp(self.intervals.bounds(terms, logs, level))
        mean = median * self.smearing[0]
        basal_area = np.pi / 40_000 * median**2 * self.smearing[1]
        outside = ((terms < self.low) | (terms > self.high)).any(axis=1)
        return np.column_stack([mean, np.minimum(lower, mean), np.maximum(upper, mean), basal_area, outside])

    @property
    def written(self) -> str:
        line, sizes = self.law.line, self.law.sizes
        powers = " * ".join(f"{name}^{slope:.3f}" for name, slope in zip(sizes, line.slopes, strict=False))
        factor = f" * a factor for each of {len(self.law.species)} species" if self.law.species else ""
        return f"dbh_cm = {np.exp(line.intercept) * self.smearing[0]:.4g} * {powers}{factor}"


@dataclass(frozen=True, eq=False)
class DbhModel(StoredModel):
    """DBH from what a scan sees of a tree.

    Trees are tables with `height_m`, and `crown_diameter_m` and `species` where they are known.
    """

    KIND: ClassVar = "dbh"

    equations: Sequence[DbhEquation]  # a tree gets the first that applies to it
    validation: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(cls, trees: pd.DataFrame, dbh_cm: np.ndarray, groups: np.ndarray) -> DbhModel:
        """Learn from the trees that have a DBH and are above breast height. `groups` are their plots."""
        trees, rows = _tidy(trees), usable(trees, dbh_cm)
        if rows.sum() < LEAST_TREES:
            raise InputError(
                f"A DBH model needs {LEAST_TREES} trees with DBH and height, but has {rows.sum()}."
            )
        equations = []
        for sizes in ([HEIGHT, CROWN], [HEIGHT]):
            have = rows & trees[sizes].notna().all(axis=1).to_numpy()
            if have.sum() < LEAST_TREES:
                continue
            has_several_species = len(set(trees["species"][have].unique()) - {""}) > 1
            for by_species in [True, False] if has_several_species else [False]:
                equations.append(DbhEquation.fit(trees[have], dbh_cm[have], groups[have], sizes, by_species))
        return cls(equations)

    def predict(self, trees: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """The mean DBH with a prediction interval, and the mean basal area, which exceeds that DBH's.

        A tree under breast height has 0, and one with no height has NaN.
        """
        trees, values = _tidy(trees), np.full((len(trees), 5), np.nan)
        values[trees[HEIGHT] <= BREAST_HEIGHT_M] = 0
        waiting = (trees[HEIGHT] > BREAST_HEIGHT_M).to_numpy(copy=True)
        for equation in self.equations:
            if waiting.any() and (rows := waiting & equation.law.applies(trees)).any():
                values[rows] = equation.predict(trees[rows], level)
                waiting &= ~rows
        names = ["dbh_cm", "dbh_lower_cm", "dbh_upper_cm", "basal_area_m2"]
        columns = {f"predicted_{name}": values[:, place] for place, name in enumerate(names)}
        return pd.DataFrame(columns | {"extrapolated": values[:, 4] == 1}, trees.index)

    @classmethod
    def tags(cls) -> Tags:
        return {
            "DbhModel": cls,
            "Equation": DbhEquation,
            "PowerLaw": PowerLaw,
            "Linear": Linear,
            "Intervals": Intervals,
            "ErrorSize": ErrorSize,
            "Forest": DecisionForest,
        }

    @property
    def variable_names(self) -> Sequence[str]:
        return self.equations[0].law.sizes

    def check(self) -> None:
        for equation in self.equations:
            equation.predict(pd.DataFrame({HEIGHT: [20.0], CROWN: [4.0], "species": [""]}), 0.95)


def usable(trees: pd.DataFrame, dbh_cm: np.ndarray) -> np.ndarray:
    return (trees[HEIGHT].to_numpy() > BREAST_HEIGHT_M) & (dbh_cm > 0)


def validate(trees: pd.DataFrame, dbh_cm: np.ndarray, groups: np.ndarray, level: float) -> dict[str, Any]:
    """Scores, and the intervals' coverage, of whole models fitted without each fold of groups."""
    folds = list(splits(make_folds(groups, 5)))
    parts = {
        place: DbhModel.fit(trees.iloc[train], dbh_cm[train], groups[train]).predict(trees.iloc[test], level)
        for place, (train, test) in enumerate(folds)
        if len(train) >= LEAST_TREES
    }
    if not parts:
        return {}
    observed = np.concatenate([dbh_cm[folds[place][1]] for place in parts])
    predicted, lower, upper = pd.concat(parts).to_numpy(float).T[:3]
    inside = (observed >= lower) & (observed <= upper)
    return asdict(score(observed, predicted)) | {"level": level, "coverage": inside.mean()}


def _tidy(trees: pd.DataFrame) -> pd.DataFrame:
    """Just the two sizes, and the species as they are compared; empty where a tree has none."""
    blank = np.full(len(trees), np.nan)
    height, crown = (
        trees[name].astype(float).to_numpy() if name in trees else blank for name in (HEIGHT, CROWN)
    )
    codes, names = pd.factorize(trees.get("species", blank))
    keys, places = np.unique([*(_species_key(str(name)) for name in names), ""], return_inverse=True)
    columns = {
        HEIGHT: height,
        CROWN: np.where(crown > 0, np.maximum(crown, _LEAST_CROWN_M), np.nan),
        "species": pd.Categorical.from_codes(places[codes], pd.Index(keys, object)),
    }
    return pd.DataFrame(columns, trees.index)


@lru_cache(maxsize=1024)
def _species_key(name: str) -> str:
    return name_key(tidy_species(np.array([name], object))[0])


def _log_sizes(trees: pd.DataFrame, sizes: Sequence[str]) -> np.ndarray:
    return np.log(np.column_stack([trees[name].to_numpy() for name in sizes]))


def _places(trees: pd.DataFrame, species: Sequence[str]) -> np.ndarray:
    """Each tree's position among the species, or -1."""
    codes, names = pd.factorize(trees["species"])
    places = {name: place for place, name in enumerate(species)}
    return np.array([places.get(name, -1) for name in names], int)[codes]


def _line(design: np.ndarray, logs: np.ndarray, size_count: int) -> Linear:
    """Least squares, with shrinkage of the species' effects, whose columns follow those of the sizes."""
    centre = design.mean(axis=0)
    centred = design - centre
    penalties = np.where(np.arange(len(centre)) < size_count, 1e-6, _SHRINKAGE_TREES)
    slopes = np.linalg.solve(centred.T @ centred + np.diag(penalties), centred.T @ logs)
    return Linear(slopes, float(logs.mean() - centre @ slopes))
