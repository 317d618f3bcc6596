"""What a stand's totals are made of: species, diameter classes, log products and carbon.

Species' shares of basal area are regressed on the predictors. The rest is imputed from the most similar
plots, which hold the suppressed trees that a scan does not show.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from silvarum.area.donor_trees import DonorTrees
from silvarum.area.field.totals import BASAL_AREA, STEMS, VOLUME
from silvarum.area.field.tree_lists import TreeList
from silvarum.area.tree_metrics import share_columns
from silvarum.learn.learners.ridge import Linear, RidgeDesign, fit_ridge
from silvarum.learn.learners.stack import Scaling
from silvarum.learn.variables import Variables, numbers_of
from silvarum.tables.names import name_keys

OTHER = "other"
MOST_SPECIES = 12
# The parts of a makeup, each with the attribute that it is scaled to.
SPECIES, CLASS_STEMS, CLASS_BASAL_AREA, PRODUCT, WOOD = "species", "stems", "basal area", "product", "wood"
WHOLES = {
    SPECIES: BASAL_AREA,
    CLASS_STEMS: STEMS,
    CLASS_BASAL_AREA: STEMS,  # so that a class keeps its mean tree; see `balanced_classes`
    PRODUCT: VOLUME,
    WOOD: VOLUME,
}
_SPECIES_WEIGHT = 2.0  # pure stands of two species are then about three deviations apart


@dataclass(frozen=True)
class DiameterClasses:
    """Classes of one width, but for the first, which is `shortfall_cm` narrower."""

    width_cm: float
    shortfall_cm: float = 0.0

    def numbers(self, dbh_cm: np.ndarray) -> np.ndarray:
        return ((np.nan_to_num(dbh_cm) + self.shortfall_cm) / self.width_cm + 1e-9).astype(int)

    def name(self, number: int) -> str:
        """Its limits in cm, which `class_limits` reads back."""
        lowest = number * self.width_cm - self.shortfall_cm
        return f"{max(lowest, 0):g} to {lowest + self.width_cm:g}"


# American stand tables have classes of 2 in, centred on the even inches.
DIAMETER_CLASSES = {"metric": DiameterClasses(5), "imperial": DiameterClasses(2 * 2.54, 2.54)}


def class_limits(names: pd.Series) -> np.ndarray:
    """The lowest DBH of each named class, and the DBH that its trees are under."""
    return np.array([name.split(" to ") for name in names], float).reshape(-1, 2)


def species_groups(names: np.ndarray, basal_area: np.ndarray) -> np.ndarray:
    """The species with the most basal area keep their names, and the rest are `other`. Blanks stay blank."""
    names = np.where(name_keys(names) == OTHER, OTHER, names)
    totals = pd.Series(basal_area).groupby(names).sum().drop(["", OTHER], errors="ignore")
    return np.where(np.isin(names, [*totals.nlargest(MOST_SPECIES).index, ""]), names, OTHER).astype(object)


def part_of(amounts: pd.DataFrame, part: str) -> pd.DataFrame:
    """The columns named `<part>:<name>`, by name."""
    prefix = f"{part}:"
    own = amounts[[name for name in amounts if str(name).startswith(prefix)]]
    return own.rename(columns=lambda name: name.removeprefix(prefix))


def plot_makeup(
    trees: TreeList,
    species: np.ndarray,
    classes: DiameterClasses,
    by_product: pd.DataFrame,
    wood: pd.DataFrame,
    plots: int,
) -> pd.DataFrame:
    """Each plot's amounts a hectare. `by_product` and `wood` have a row a tree, and may have no columns."""

    def by(labels: np.ndarray, amounts: np.ndarray) -> pd.DataFrame:
        return pd.Series(amounts).groupby([trees.plot, labels]).sum().unstack()

    def expanded(amounts: pd.DataFrame) -> pd.DataFrame:
        return amounts.mul(trees.stems_ha, axis=0).groupby(trees.plot).sum()

    sizes = classes.numbers(trees.dbh_cm)
    parts = {
        CLASS_STEMS: by(sizes, trees.stems_ha).rename(columns=classes.name),
        CLASS_BASAL_AREA: by(sizes, trees.basal_area_m2_ha).rename(columns=classes.name),
        PRODUCT: expanded(by_product),
        WOOD: expanded(wood),
    }
    if (species != "").any():
        parts[SPECIES] = by(np.where(species == "", OTHER, species), trees.basal_area_m2_ha)
    joined = pd.concat([each.add_prefix(f"{part}:") for part, each in parts.items()], axis=1)
    return joined.reindex(range(plots)).fillna(0.0)


@dataclass(frozen=True, eq=False)
class SpeciesShares:
    """For each species, a ridge regression; then another, on that and the detected trees' shares."""

    names: Sequence[str]
    variables: Variables
    scaling: Scaling
    lines: Sequence[Linear]
    detected: Sequence[str]
    blends: Sequence[Linear]

    @classmethod
    def fit(cls, shares: pd.DataFrame, predictors: pd.DataFrame, groups: np.ndarray) -> SpeciesShares:
        detected = share_columns(predictors)
        variables = Variables.fit(
            predictors, [name for name in predictors.columns.tolist() if name not in detected]
        )
        scaling = Scaling.fit(features := variables.encode(predictors))
        design = RidgeDesign(scaling.apply(features), groups)
        seen = numbers_of(predictors, detected)
        lines, blends = [], []
        for observed in shares.to_numpy().T:
            line, held_out = design.fit(observed)
            lines.append(line)
            blends.append(_blend(held_out, seen, observed, groups))
        return cls(list(shares), variables, scaling, lines, detected, blends)

    def predict(self, predictors: pd.DataFrame) -> np.ndarray:
        features = self.scaling.apply(self.variables.encode(predictors))
        detected = numbers_of(predictors, self.detected)
        shares = [
            blend.predict(np.column_stack([line.predict(features), detected]))
            for line, blend in zip(self.lines, self.blends, strict=True)
        ]
        positive = np.column_stack(shares).clip(1e-9)
        return positive / positive.sum(axis=1, keepdims=True)


def _blend(held_out: np.ndarray, detected: np.ndarray, observed: np.ndarray, groups: np.ndarray) -> Linear:
    """Weights of the first line's answers, and of the detected shares if there are any."""
    if not detected.shape[1]:
        return Linear(np.ones(1), 0.0)
    both = fit_ridge(np.column_stack([held_out, detected]), observed, groups).model
    if both.slopes[0] >= 0:
        return both
    # A useless line's held-out answers lean against the truth, which must not be learned.
    line = fit_ridge(detected, observed, groups).model
    return Linear(np.append(0, line.slopes), line.intercept)


@dataclass(frozen=True, eq=False)
class Composition:
    """Rows are plots or cells: `predictors`, and `totals` with each attribute that is mapped."""

    shares: SpeciesShares | None
    keys: np.ndarray  # of the plots
    spread: np.ndarray
    attributes: Sequence[str]
    totals: np.ndarray
    names: Sequence[str]
    amounts: np.ndarray
    trees: DonorTrees | None = None  # of the same plots

    @classmethod
    def fit(
        cls, makeup: pd.DataFrame, totals: pd.DataFrame, predictors: pd.DataFrame, groups: np.ndarray
    ) -> Composition:
        """From plots that have trees, and all their totals."""
        species = part_of(makeup, SPECIES)
        observed = species.div(species.sum(axis=1), axis=0)
        shares = SpeciesShares.fit(observed, predictors, groups) if len(species.columns) else None
        sizes = _sizes(totals, predictors)
        spread = np.append(sizes.std(axis=0) + 1e-9, np.full(observed.shape[1], 1 / _SPECIES_WEIGHT))
        imputed = makeup.drop(columns=species.add_prefix(f"{SPECIES}:").columns)
        keys = np.column_stack([sizes, observed]) / spread
        return cls(shares, keys, spread, list(totals), totals.to_numpy(), list(imputed), imputed.to_numpy())

    def predict(self, totals: pd.DataFrame, predictors: pd.DataFrame) -> pd.DataFrame:
        """Amounts a hectare, scaled to each row's `totals`."""
        shares = self.shares.predict(predictors) if self.shares else np.empty((len(totals), 0))
        weights = self.donors(totals, predictors, shares)
        scales = totals[list(self.attributes)] / np.maximum(weights @ self.totals, 1e-12)
        wholes = [WHOLES[name.partition(":")[0]].column for name in self.names]
        amounts = pd.DataFrame((weights @ self.amounts) * scales[wholes].to_numpy(), totals.index, self.names)
        names = [f"{SPECIES}:{name}" for name in (self.shares.names if self.shares else [])]
        return amounts.join(
            pd.DataFrame(shares * totals[[BASAL_AREA.column]].to_numpy(), totals.index, names)
        )

    def donors(self, totals: pd.DataFrame, predictors: pd.DataFrame, shares: np.ndarray) -> sparse.csr_array:
        """Each row's weights of the plots that are most like it in mean tree, height and species `shares`."""
        keys = np.column_stack([_sizes(totals, predictors), shares]) / self.spread
        plots = len(self.keys)
        count = min(int(np.clip(round(plots**0.5), 3, 15)), plots)
        distance, near = KDTree(self.keys).query(keys, range(1, count + 1))
        weights = 1 / (distance + 0.25)
        weights /= weights.sum(axis=1, keepdims=True)
        starts = np.arange(len(keys) + 1) * count
        return sparse.csr_array((weights.ravel(), near.ravel(), starts), (len(keys), plots))


def _sizes(totals: pd.DataFrame, predictors: pd.DataFrame) -> np.ndarray:
    """Mean tree size and height, on which plots are compared."""
    basal_area, stems = totals[[BASAL_AREA.column, STEMS.column]].to_numpy().T
    height = np.nan_to_num(predictors["dominant_height_m"].to_numpy(float))
    return np.column_stack([np.log((basal_area + 0.01) / (stems + 10)), height])


def balanced_classes(
    stems: np.ndarray, basal_area: np.ndarray, all_stems: np.ndarray, all_basal_area: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Stands x classes of stems and of basal area that add up to both of a stand's totals.

    The distribution is tilted as little as will give it the stand's mean tree (Deville and Särndal 1992).
    """
    with np.errstate(all="ignore"):
        tree = np.nan_to_num(basal_area / stems, posinf=0)
        wanted = all_basal_area / all_stems
        size = np.sqrt(tree / tree.max(axis=1, keepdims=True))
        low, high = np.full(len(stems), -60.0), np.full(len(stems), 60.0)
        for _ in range(40):
            tilt = (low + high) / 2
            shares = stems * np.exp(tilt[:, None] * size)
            shares /= shares.sum(axis=1, keepdims=True)
            is_small = (shares * tree).sum(axis=1) < wanted
            low, high = np.where(is_small, tilt, low), np.where(is_small, high, tilt)
        areas = shares * tree / (shares * tree).sum(axis=1, keepdims=True)
    return np.nan_to_num(shares) * all_stems[:, None], np.nan_to_num(areas) * all_basal_area[:, None]
