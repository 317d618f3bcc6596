"""A species classifier, and its answers for a table of tree variables."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from silvarum.errors import InputError, listing
from silvarum.learn.learners.classifier import Blend, Calibration, ClippedScores, Softmax
from silvarum.learn.learners.forests import DecisionForest
from silvarum.learn.stored import StoredModel, Tags
from silvarum.trees.species.forest import TunedForest, large_enough
from silvarum.trees.species.likeness import RETURNS, SHAPE, Likeness, TrainingSample
from silvarum.trees.species.lists import UNKNOWN, SpeciesList, genus_of

log = logging.getLogger(__name__)

# The variable that shows whether a tree has each kind of field.
MARKER_VARIABLES = {"colour": "NGRDI", "intensity": "intensity_mean", "returns": "returns_first_share"}
_INTENSITY_SLACK = 2.0
_DENSITY_SLACK = 3.0


@dataclass(frozen=True)
class Rules:
    """How probabilities become an answer.

    `balance` 0 picks the likeliest species; 1 treats rare and common species alike.
    """

    region: SpeciesList | None = None
    threshold: float = 0.0
    balance: float = 0.0

    def __post_init__(self) -> None:
        for option, value in (("--threshold", self.threshold), ("--balance", self.balance)):
            if not 0 <= value <= 1:
                raise InputError(f"{option} must be from 0 to 1, not {value}.")


@dataclass(frozen=True, eq=False)
class Tier:
    """A classifier for the trees that have the fields in `needs`."""

    needs: Sequence[str]
    variables: Sequence[str]
    learner: Blend | TunedForest
    calibration: Calibration

    @property
    def name(self) -> str:
        return "+".join(["shape", *self.needs])

    def probabilities(self, trees: pd.DataFrame) -> np.ndarray:
        columns = set(trees.columns.tolist())
        if unknown := [name for name in self.variables if name not in columns]:
            raise InputError(
                f"The species model needs the variables {listing(unknown, 3)}, which the trees lack. "
                "If it is from a newer Silvarum, upgrade to use it."
            )
        return self.calibration.probabilities(
            self.learner.scores(trees[list(self.variables)].to_numpy(float))
        )


def has_fields(trees: pd.DataFrame, needs: Sequence[str]) -> np.ndarray:
    has_all = np.ones(len(trees), bool)
    for need in needs:
        has_all &= ~np.isnan(trees[MARKER_VARIABLES[need]].to_numpy(float))
    return has_all


def crown_density(trees: pd.DataFrame) -> float:
    """The median tree's points per m² of its crown."""
    return float((trees["n_points"] / (np.pi / 4 * trees["crown_diameter_m"] ** 2)).median())


def _some(trees: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return trees if rows.all() else trees[rows]


@dataclass(frozen=True, eq=False)
class SpeciesModel(StoredModel):
    """A classifier of single trees by their shape, intensity and colour."""

    KIND: ClassVar = "species"

    method: str
    species: Sequence[str]
    genera: Sequence[str]
    tiers: Sequence[Tier]  # a tree gets the first that it has the fields for; the last needs none
    intensity_range: Sequence[float]  # of the training trees' means
    codes: Sequence[int] = ()  # from the species list that it was fitted with
    validation: Mapping[str, Any] = field(default_factory=dict)
    sample: TrainingSample | None = None  # of the paper's forests; a blend keeps its own
    density: float | None = None  # the training trees' `crown_density`; earlier models kept none

    @property
    def needed_variables(self) -> tuple[str, ...]:
        """What `describe_trees` and `with_neighbours` must give, for all that this model does."""
        used = [name for each in (*self.tiers, self.sample) if each for name in each.variables]
        limited = [] if self.method == "default" else ["Zmax"]
        return tuple(dict.fromkeys([*used, *limited, *MARKER_VARIABLES.values()]))

    def predict(self, trees: pd.DataFrame, rules: Rules | None = None) -> pd.DataFrame:
        """For each row of `with_neighbours(describe_trees(...))`, with its index: `species`, `probability`,
        `genus`, `genus_probability`, the `variables` used, and `p_<species>` for each species."""
        rules = rules or Rules()
        if rules.region and not any(map(rules.region.find, self.species)):
            raise InputError(f"{rules.region.title} lists none of the model's {listing(self.species)}.")
        chances, commonness = np.full((2, len(trees), len(self.species)), np.nan)
        used = np.full(len(trees), len(self.tiers))
        waiting = np.ones(len(trees), bool) if self.method == "default" else large_enough(trees).copy()
        for place, tier in enumerate(self.tiers):
            if waiting.any() and (rows := waiting & has_fields(trees, tier.needs)).any():
                chances[rows], commonness[rows] = (
                    tier.probabilities(_some(trees, rows)),
                    tier.calibration.commonness,
                )
                used[rows] = place
                waiting &= ~rows
        answers = answer(chances, commonness, self.species, self.genera, rules).set_axis(trees.index)
        answers.insert(4, "variables", pd.Series([*(tier.name for tier in self.tiers), ""]).array.take(used))
        return answers

    def unlike(self, trees: pd.DataFrame, *, as_forest: bool = True) -> np.ndarray:
        """Flag the trees that are unlike any in training: each by itself and, `as_forest`, all together.

        A forest of the paper's from release 0.1.0 kept no trees to compare with, and flags none.
        """
        unlike = np.zeros(len(trees), bool)
        for likeness, rows in self._comparisons(trees):
            unlike[rows] = likeness.odd_trees(_some(trees, rows))
        return unlike | (as_forest and self.is_other_forest(trees))

    def is_other_forest(self, trees: pd.DataFrame) -> bool:
        """Whether the trees as a whole are of another forest, or another kind of scan, than in training."""
        comparisons = list(self._comparisons(trees))
        if not comparisons:
            return False
        likeness, rows = max(comparisons, key=lambda each: each[1].sum())
        return likeness.is_other_forest(trees[rows])

    def _comparisons(self, trees: pd.DataFrame) -> Iterator[tuple[Likeness, np.ndarray]]:
        """Each way to compare trees, with the rows that it is for: with their returns, or by shape alone."""
        waiting = np.ones(len(trees), bool)
        for likeness in self._likenesses:
            rows = waiting & has_fields(trees, ["returns"] if RETURNS in likeness.prefixes else [])
            if rows.any():
                yield likeness, rows
            waiting &= ~rows

    @cached_property
    def _likenesses(self) -> list[Likeness]:
        samples = [self.sample] if self.sample else []
        # The last tiers need the fewest fields, so they learned from the most trees.
        for tier in reversed(self.tiers):
            if isinstance(tier.learner, Blend):
                samples.append(TrainingSample(tier.variables, tier.learner.scaling, tier.learner.centres))
        with_returns = [each for each in samples if MARKER_VARIABLES["returns"] in each.variables]
        return [
            *(Likeness(each, (*SHAPE, RETURNS)) for each in with_returns[:1]),
            *(Likeness(each, SHAPE) for each in samples[:1]),
        ]

    def knows_intensity(self, trees: pd.DataFrame) -> bool:
        """False where a cloud's intensities are on another scale than those that the model learned from."""
        usual, (low, high) = trees[MARKER_VARIABLES["intensity"]].dropna().median(), self.intensity_range
        return not (usual < low / _INTENSITY_SLACK or usual > high * _INTENSITY_SLACK)

    def warn_of_density(self, trees: pd.DataFrame) -> None:
        """A sparser scan misses a tree's highest twigs, which shifts all that is measured from its apex."""
        density = crown_density(trees)
        if self.density and max(density / self.density, self.density / density) > _DENSITY_SLACK:
            log.warning(
                "These crowns have %.0f points per m², and those that the species model learned from had "
                "%.0f. It will be right less often than its probabilities say. Fit it to a scan like this.",
                *(density, self.density),
            )

    @property
    def species_list(self) -> SpeciesList:
        numbered = SpeciesList.of(self.species)
        codes = self.codes or [taxon.code for taxon in numbered.taxa]
        taxa = zip(numbered.taxa, codes, self.genera, strict=True)
        return replace(numbered, taxa=[replace(taxon, code=code, genus=genus) for taxon, code, genus in taxa])

    @classmethod
    def tags(cls) -> Tags:
        return {
            "SpeciesModel": cls,
            "Tier": Tier,
            "TrainingSample": TrainingSample,
            "Blend": Blend,
            "TunedForest": TunedForest,
            "Calibration": Calibration,
            "Scaling": ClippedScores,
            "Softmax": Softmax,
            "Forest": DecisionForest,
        }

    @property
    def variable_names(self) -> Sequence[str]:
        return self.tiers[0].variables

    def check(self) -> None:
        for tier in self.tiers:
            chances = tier.probabilities(pd.DataFrame(1.0, [0], list(tier.variables)))
            if not chances.shape[1] == len(self.species) == len(self.genera):
                raise ValueError("its classifiers do not fit its species")


def answer(
    chances: np.ndarray, commonness: np.ndarray, species: Sequence[str], genera: Sequence[str], rules: Rules
) -> pd.DataFrame:
    """Apply the rules to trees x species of probabilities. A row of NaN gets no species."""
    values, favour = chances, np.exp(-rules.balance * np.broadcast_to(commonness, chances.shape))
    genus = dict(zip(species, genera, strict=True))
    if rules.region:
        listed, favoured = (pd.DataFrame(each, columns=list(species)) for each in (values, favour))
        listed, favoured, genus = _in_region(listed, favoured, genus, rules.region)
        values, favour = listed.to_numpy(copy=True), favoured.to_numpy()
    names, rows = list(genus), np.arange(len(values))
    chosen = np.fmax(values * favour, 0).argmax(axis=1)
    if rules.region:
        _reassign(values, chosen, names, rules.region)
    kin, genus_names = pd.factorize(np.array(list(genus.values()), object))
    by_genus = values @ np.eye(len(genus_names))[kin]
    likeliest = np.fmax(values * favour @ np.eye(len(genus_names))[kin], 0).argmax(axis=1)
    sure = values[rows, chosen] >= rules.threshold
    chosen_genus = np.where(sure, kin[chosen], likeliest)
    answers = {
        "species": _named(names, chosen, sure),
        "probability": values[rows, chosen],
        "genus": _named(list(genus_names), chosen_genus, by_genus[rows, chosen_genus] >= rules.threshold),
        "genus_probability": by_genus[rows, chosen_genus],
    }
    return pd.DataFrame(answers | {f"p_{name}": column for name, column in zip(names, values.T, strict=True)})


def _named(names: Sequence[str], chosen: np.ndarray, is_sure: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.Series([*names, UNKNOWN]).array.take(np.where(is_sure, chosen, len(names)))


def _in_region(
    table: pd.DataFrame, favour: pd.DataFrame, genus: dict[str, str], region: SpeciesList
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """Columns for the region's species alone, in its spelling. The others have a prior of zero."""
    listed = {name: taxon.species for name in table.columns if (taxon := region.find(name))}
    heirs = {heir for name in listed for heir in region.spelling(np.array(region[name].becomes, object))}
    names = [taxon.species for taxon in region.taxa if taxon.species in {*listed.values(), *heirs}]
    # A forest can give all its votes to absent species; the rest are then equally likely.
    kept = (
        (table[list(listed)] + 1e-12)
        .T.groupby(listed)
        .sum(min_count=1)
        .T.reindex(columns=names, fill_value=0)
    )
    favour = favour[list(listed)].T.groupby(listed).min().T.reindex(columns=names, fill_value=1)
    learned = {ours: genus[theirs] for theirs, ours in listed.items()}
    genera = {
        name: region[name].genus or genus_of(region[name].name) or learned.get(name, name) for name in names
    }
    return kept.div(kept.sum(axis=1), axis=0), favour, genera


def _reassign(values: np.ndarray, chosen: np.ndarray, names: list[str], region: SpeciesList) -> None:
    """The paper's rule: the likeliest heir becomes the answer, with the sum of both probabilities."""
    for column, name in enumerate(names):
        if heirs := [names.index(region[heir].species) for heir in region[name].becomes]:
            rows = np.flatnonzero(chosen == column)
            chosen[rows] = np.array(heirs)[values[rows][:, heirs].argmax(axis=1)]
            values[rows, chosen[rows]] += values[rows, column]
            values[rows, column] *= 0
