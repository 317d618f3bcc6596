"""Each detected tree's species and DBH: from the user's models, or learned from the field plots."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from silvarum.area.composition import OTHER, species_groups
from silvarum.area.field.tree_lists import LARGEST_DBH_CM, TreeList, basal_area_m2
from silvarum.area.tree_metrics import TREE_BASAL_AREA, members, tree_metrics, tree_sums
from silvarum.engine.resources import Resources
from silvarum.learn.class_scores import ClassScores
from silvarum.learn.formulas import Formula
from silvarum.learn.scores import score
from silvarum.trees import dbh
from silvarum.trees.dbh import DbhModel
from silvarum.trees.matching import match_stems
from silvarum.trees.species.learning import SpeciesLearner
from silvarum.trees.species.lists import UNKNOWN, tidy_species
from silvarum.trees.species.model import SpeciesModel

log = logging.getLogger(__name__)

TREE_DBH = "predicted_dbh_cm"
DBH_VARIABLES = ("height_m", "crown_diameter_m", "crown_area_m2")
_LEAST_PAIRS = 30
_LEAST_OF_A_SPECIES = 10
_MOST_OF_A_SPECIES = 500


@dataclass(frozen=True, eq=False)
class TreeModels:
    species: SpeciesModel | None = None
    dbh: DbhModel | Formula | None = None

    @property
    def species_names(self) -> Sequence[str]:
        return self.species.species if self.species else []

    def predict(self, trees: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """`trees`, with what the models can tell of them. Each has its likeliest species."""
        return self.with_dbh(self.with_species(trees), level)

    def known_species(self, trees: pd.DataFrame, is_other_forest: bool) -> pd.Series:
        """The species of `predict`'s trees, but `unknown` for those that are unlike any in training."""
        assert self.species is not None
        return trees["species"].mask(self.species.unlike(trees, as_forest=False) | is_other_forest, UNKNOWN)

    def with_species(self, trees: pd.DataFrame) -> pd.DataFrame:
        if self.species is None:
            return trees
        answers = self.species.predict(trees)
        return pd.concat([trees, answers[["species", "probability"]], answers.filter(regex="^p_")], axis=1)

    def with_dbh(self, trees: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        if isinstance(self.dbh, DbhModel):
            return pd.concat([trees, self.dbh.predict(trees, level)], axis=1)
        if self.dbh is None:
            return trees
        dbh_cm = self.dbh({name: trees[name].to_numpy() for name in DBH_VARIABLES}).clip(0)
        dbh_cm[dbh_cm > LARGEST_DBH_CM] = np.nan
        return trees.assign(**{TREE_DBH: dbh_cm, TREE_BASAL_AREA: basal_area_m2(dbh_cm)})


@dataclass(frozen=True, eq=False)
class PlotTrees:
    """The detected trees on and around the plots, and the measured stems that they can learn from."""

    trees: pd.DataFrame
    shapes: np.ndarray  # in metres
    stems: pd.DataFrame  # plot, species, dbh_cm, height_m, and `tree`: its row in `trees`, or -1

    @classmethod
    def paired(
        cls, trees: pd.DataFrame, shapes: np.ndarray, listed: TreeList | None, places: np.ndarray | None
    ) -> PlotTrees:
        """`places` are the stems' positions in metres, NaN where they are in doubt."""
        stems = pd.DataFrame({"plot": [], "species": [], "dbh_cm": [], "height_m": [], "tree": []}, dtype=int)
        if listed is not None:
            species = species_groups(tidy_species(listed.species), listed.basal_area_m2_ha)
            sizes = {"dbh_cm": listed.dbh_cm, "height_m": listed.height_m}
            stems = pd.DataFrame({"plot": listed.plot, "species": species, **sizes, "tree": -1})
        if places is not None:
            mapped = stems.assign(x=places[:, 0], y=places[:, 1])
            # Without its height, a sapling would take the top of the large tree beside it.
            tops = np.bincount(members(shapes, trees)[0], minlength=len(shapes))[stems["plot"]]
            is_large = stems.groupby("plot")["dbh_cm"].rank(ascending=False) <= tops
            mapped = mapped[mapped["x"].notna() & (is_large | stems["height_m"].notna())]
            pairs = match_stems(mapped, trees)
            stems.loc[mapped.index[pairs.reference], "tree"] = pairs.detected
        return cls(trees, shapes, stems)

    def metrics(self, trees: pd.DataFrame, species: Sequence[str]) -> pd.DataFrame:
        plot, tree = members(self.shapes, trees)
        return tree_metrics(
            tree_sums(trees.iloc[tree], plot, len(self.shapes), species), shapely.area(self.shapes)
        )


@dataclass(frozen=True, eq=False)
class FoldModels:
    """Models learned without one fold: every plot's tree metrics, and that fold's pairs as predicted."""

    models: TreeModels
    metrics: pd.DataFrame
    tested: pd.DataFrame


@dataclass(frozen=True, eq=False)
class LearnedTrees:
    models: TreeModels
    metrics: pd.DataFrame  # of every plot
    by_fold: Sequence[pd.DataFrame]  # the same, from models that never saw that fold
    summary: dict[str, Any]


def learn_trees(
    plots: PlotTrees, folds: np.ndarray, given: TreeModels, seed: int, resources: Resources
) -> LearnedTrees:
    """Learn whatever is not `given`, from all plots and without each fold. Fold -1 is never used."""
    stems = plots.stems.assign(fold=folds[plots.stems["plot"]])
    stems = stems[(stems["fold"] >= 0) & (stems["dbh_cm"] > 0)]
    pairs, count = stems[stems["tree"] >= 0], int(folds.max()) + 1
    heights = stems[stems["height_m"] > dbh.BREAST_HEIGHT_M]
    for_dbh = next((each for each in (pairs, heights) if _least_without_a_fold(each) >= _LEAST_PAIRS), None)
    fitter = _TreeModelFitter(
        plots,
        given,
        pairs,
        None if given.species else _labelled(pairs),
        None if given.dbh else for_dbh,
        for_dbh is pairs,
        seed,
    )
    final, *by_fold = resources.map(fitter, [-1, *range(count)], label="Learning from the trees")
    summary = {"pairs": len(pairs), **_validation(pd.concat([each.tested for each in by_fold]))}
    if fitter.for_dbh is not None:
        summary["dbh_from"] = "pairs of stems and crowns" if fitter.dbh_from_pairs else "field heights"
    models = final.models
    if models.species and not given.species:
        models = replace(models, species=replace(models.species, validation=summary.get("species", {})))
    if isinstance(models.dbh, DbhModel) and not given.dbh:
        models = replace(models, dbh=replace(models.dbh, validation=summary.get("dbh", {})))
    return LearnedTrees(models, final.metrics, [each.metrics for each in by_fold], summary)


@dataclass(frozen=True, eq=False)
class _TreeModelFitter:
    plots: PlotTrees
    given: TreeModels
    pairs: pd.DataFrame
    for_species: pd.DataFrame | None
    for_dbh: pd.DataFrame | None
    dbh_from_pairs: bool
    seed: int

    def __call__(self, fold: int) -> FoldModels:
        models, trees = self._species(fold)
        if self.for_dbh is not None:
            stems = self.for_dbh[self.for_dbh["fold"] != fold]
            sizes = trees.iloc[stems["tree"]] if self.dbh_from_pairs else stems[["height_m"]]
            models = replace(
                models, dbh=DbhModel.fit(sizes, *(stems[name].to_numpy() for name in ("dbh_cm", "plot")))
            )
        trees = models.with_dbh(trees)
        held = self.pairs[self.pairs["fold"] == fold]
        tested = trees.filter(["species", TREE_DBH]).iloc[held["tree"]].set_axis(held.index)
        return FoldModels(
            models,
            self.plots.metrics(trees, models.species_names),
            tested.assign(true_species=held["species"], true_dbh_cm=held["dbh_cm"]),
        )

    def _species(self, fold: int) -> tuple[TreeModels, pd.DataFrame]:
        trees = self.plots.trees
        if self.for_species is None:
            return self.given, self.given.with_species(trees)
        stems = self.for_species[self.for_species["fold"] != fold]
        learner = SpeciesLearner(
            cap=_MOST_OF_A_SPECIES,
            folds=2,
            seed=self.seed,
            light=True,
            fallbacks=False,
            leading_only=fold >= 0,
        )
        fit = learner.fit(trees.iloc[stems["tree"]], stems["species"].to_numpy(), stems["plot"].to_numpy())
        models = replace(self.given, species=fit.model)
        named = models.with_species(trees)
        # What is learned next must meet the classifier's mistakes, which its own trees would hide.
        unseen = fit.tiers[0].held_out.filter(regex="^p_")
        named.loc[unseen.index, unseen.columns] = unseen
        named.loc[unseen.index, "species"] = unseen.idxmax(axis=1).str.removeprefix("p_")
        return models, named


def _labelled(pairs: pd.DataFrame) -> pd.DataFrame | None:
    """The pairs of the species that every fold can learn; None unless there are two."""
    named = pairs[pairs["species"] != ""]

    def common(stems: pd.DataFrame) -> pd.Series:
        groups = stems.groupby("species")
        enough = [name for name, rows in groups if _least_without_a_fold(rows) >= _LEAST_OF_A_SPECIES]
        return stems["species"].isin(enough)

    named = named.assign(species=named["species"].where(common(named), OTHER))
    named = named[common(named)]
    is_enough = named["species"].nunique() > 1 and named["fold"].nunique() > 2
    return named if is_enough else None


def _least_without_a_fold(stems: pd.DataFrame) -> int:
    return len(stems) - stems["fold"].value_counts().to_numpy().max(initial=0)


def _validation(tested: pd.DataFrame) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    if TREE_DBH in tested and len(sized := tested.dropna(subset=TREE_DBH)):
        scores["dbh"] = asdict(score(sized["true_dbh_cm"].to_numpy(), sized[TREE_DBH].to_numpy()))
    if "species" in tested and len(named := tested[tested["true_species"] != ""]):
        both = tidy_species(named[["true_species", "species"]].to_numpy(object).ravel()).reshape(-1, 2)
        commonest = named["true_species"].value_counts(normalize=True).max()
        scores["species"] = ClassScores.of(*both.T).summary | {"share_of_commonest": commonest}
    return scores
