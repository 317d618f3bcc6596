"""A probability sample: its clusters, strata and weights, and the variances that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from silvarum.area.field import visits
from silvarum.area.field.plots import read_clusters
from silvarum.errors import listing
from silvarum.tables.table import Table

_MOST_OF_THE_FOREST = 0.9


@dataclass(frozen=True)
class Estimate:
    """A mean, its variance, and the degrees of freedom of that variance.

    `external_variance` treats the regression as known, not as fitted to the same plots.
    """

    mean: float = np.nan
    variance: float = np.nan
    freedom: float = np.nan
    external_variance: float = np.nan


def half_width(variance: np.ndarray, freedom: np.ndarray, level: float) -> np.ndarray:
    """Half of a Student's t interval."""
    return stdtrit(np.where(freedom >= 1, freedom, np.nan), (1 + level) / 2) * np.sqrt(variance)


@dataclass(frozen=True, eq=False)
class PlannedStrata:
    """The strata that `design` drew from, in an order in which neighbours are alike, and each plot's role."""

    names: np.ndarray
    areas: np.ndarray
    roles: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """Each plot's cluster and stratum, as numbers, and its weight: the area that it stands for.

    A plot of weight 0 is no part of the sample. `plan` is there if `design` drew it.
    """

    clusters: np.ndarray
    strata: np.ndarray
    weights: np.ndarray
    plan: PlannedStrata | None = None

    def take(self, rows: np.ndarray) -> Design:
        """A subsample, in which each stratum keeps its weight."""
        strata, weights = self.strata[rows], self.weights[rows]
        areas = np.bincount(self.strata, self.weights) if self.plan is None else self.plan.areas
        kept = np.bincount(strata, weights, len(areas))
        gain = areas / np.where(kept > 0, kept, np.inf)
        weights = weights * gain[strata]
        if self.plan is not None:
            joined = self._joined(rows, len(areas))
            stood_for = np.bincount(joined, areas, len(areas))
            own = np.bincount(joined, np.where(kept > 0, areas, 0), len(areas))
            strata = joined[strata]
            weights = weights * (stood_for / np.where(own > 0, own, np.inf))[strata]
        return Design(np.unique(self.clusters[rows], return_inverse=True)[1], strata, weights)

    def _counts(self, rows: np.ndarray, strata: int) -> np.ndarray:
        """How many clusters of each stratum are among `rows`."""
        clusters = np.unique(self.clusters[rows][self.weights[rows] > 0])
        return np.bincount(self._cluster_strata()[clusters], minlength=strata)

    def _joined(self, rows: np.ndarray, strata: int) -> np.ndarray:
        """Each stratum's number, once those left with under two clusters have joined the next ones."""
        joined, held = np.arange(strata), 0
        first = last_full = 0
        for stratum, count in enumerate(self._counts(rows, strata)):
            joined[stratum], held = first, held + count
            if held >= 2:
                last_full, first, held = first, stratum + 1, 0
        joined[first:] = last_full
        return joined

    def shortfall(self, rows: np.ndarray) -> dict[str, Any] | None:
        """What became of a planned sample, of which `rows` can be used; None for any other."""
        if self.plan is None:
            return None
        names, roles = self.plan.names, self.plan.roles
        is_drawn = (self.weights > 0) & (roles != visits.SPARE)
        used, planned = self._counts(rows, len(names)), self._counts(is_drawn, len(names))
        return {
            "sampled_ha": float(self.plan.areas.sum()),
            "planned": int(is_drawn.sum()),
            "used": int((rows & is_drawn).sum()),
            "spares_used": int((rows & (roles == visits.SPARE)).sum()),
            "without_weight": int((rows & (self.weights == 0)).sum()),
            "short_strata": names[(used > 0) & (used < np.maximum(planned, 2))].tolist(),
            "empty_strata": names[used == 0].tolist(),
            "empty_share": float(self.plan.areas[used == 0].sum() / self.plan.areas.sum()),
        }

    def count(self, inside: np.ndarray) -> int:
        """How many clusters have a plot among `inside`."""
        return len(np.unique(self.clusters[inside & (self.weights > 0)]))

    def cluster_sums(self, values: np.ndarray) -> np.ndarray:
        """The weighted sum of each column of (plots, k) values, by cluster."""
        return sparse.csr_array((self.weights, (self.clusters, np.arange(len(self.clusters))))) @ values

    def mean(self, values: np.ndarray, inside: np.ndarray) -> Estimate:
        """The weighted mean of the plots `inside`, with its variance between clusters within strata."""
        if not (sampled := self.weights > 0).all():
            return self.take(sampled).mean(values[sampled], inside[sampled]) if sampled.any() else Estimate()
        if not inside.any():
            return Estimate()
        total, count = self.weights[inside].sum(), self.count(inside)
        mean = self.weights[inside] @ values[inside] / total
        if count < 2:
            return Estimate(mean)
        influence = self.cluster_sums(np.where(inside, values - mean, 0)[:, None]) / total
        variance = self.spread(influence).item() * count / (count - 1)
        return Estimate(mean, variance, self._freedom(influence.ravel(), inside), variance)

    def spread(self, influence: np.ndarray) -> np.ndarray:
        """The sum of squares and products of (clusters, k) influences, less what the strata explain.

        A stratum of one cluster cannot show its own spread, so it is measured from the overall mean.
        """
        stratum = self._cluster_strata()
        size = np.bincount(stratum)[stratum][:, None]
        means = pd.DataFrame(influence).groupby(stratum).transform("mean").to_numpy()
        correction = size / np.maximum(size - 1, 1) * (1 - 1 / len(influence))
        centred = np.where(size > 1, (influence - means) * np.sqrt(correction), influence)
        return centred.T @ centred

    def _cluster_strata(self) -> np.ndarray:
        stratum = np.empty(self.clusters.max() + 1, int)
        stratum[self.clusters] = self.strata
        return stratum

    def _freedom(self, influence: np.ndarray, inside: np.ndarray) -> float:
        """Satterthwaite's degrees of freedom: fewer, where one stratum holds most of the variance."""
        clusters = np.unique(self.clusters[inside])
        by_stratum = pd.Series(influence[clusters]).groupby(self._cluster_strata()[clusters])
        freedom = by_stratum.size() - 1
        variance = by_stratum.var() * (freedom + 1)
        if not variance.sum():
            return len(clusters) - 1
        return round(variance.sum() ** 2 / (variance**2 / freedom).sum(), 6)


def read_design(table: Table, equal_probability: bool = False) -> Design | None:
    """The design that a plots table declares with `stratum` and `weight`, or None if it declares none."""
    clusters = read_clusters(table)
    if not (table.has("stratum") and table.has("weight")):
        return Design(clusters, np.zeros(len(table), int), np.ones(len(table))) if equal_probability else None
    if visits.is_planned(table):
        design = _planned_design(table, clusters)
    else:
        strata = pd.factorize(table.classes("stratum", blank=False), sort=True)[0]
        design = Design(clusters, strata, _read_weights(table, blank=False))
    first = pd.Series(design.strata).groupby(clusters).transform("first").to_numpy()
    table.refuse(design.strata != first, "stratum", "differs within a cluster; give a cluster one stratum")
    return design


def _read_weights(table: Table, blank: bool) -> np.ndarray:
    weights = table.numbers("weight", blank=blank)
    table.refuse(weights <= 0, "weight", "must be above 0: it is the area that the plot stands for")
    return weights


def _planned_design(table: Table, clusters: np.ndarray) -> Design:
    """A spare weighs as much as its stratum's plots. A plot with no stratum and no weight was not drawn."""
    roles = visits.roles(table)
    weights = _read_weights(table, blank=True)
    numbers = table.numbers("stratum")
    is_spare, is_drawn = roles == visits.SPARE, np.isfinite(numbers)
    table.refuse(~is_drawn & (np.isfinite(weights) | is_spare), "stratum", "is empty; restore it")
    table.refuse(is_drawn & np.isnan(weights) & ~is_spare, "weight", "is empty; restore it")
    table.refuse(np.full(len(table), not is_drawn.any()), "stratum", "is empty; restore it")
    table.refuse(is_drawn & ((numbers < 1) | (numbers % 1 > 0) | (numbers > 1e5)), "stratum", "was not drawn")
    strata = np.where(is_drawn, numbers - 1, 0).astype(int)
    planned = pd.Series(np.where(is_spare, np.nan, weights)).groupby(strata)
    areas = planned.sum()
    if table.has(visits.STRATUM_AREA):  # which still holds when unvisited plots' rows are deleted
        areas = pd.Series(table.numbers(visits.STRATUM_AREA)).groupby(strata).max().fillna(areas)
    # Of a stratum whose rows are all gone, only the gap in the numbers is left.
    areas = areas.where(areas > 0).reindex(range(strata.max() + 1)).fillna(areas.mean())
    weights = np.where(is_spare, planned.transform("mean").fillna(1), np.nan_to_num(weights))
    return Design(
        clusters, strata, weights, PlannedStrata(areas.index.to_numpy() + 1, areas.to_numpy(), roles)
    )


def shortfall_notes(shortfall: dict[str, Any] | None, forest_ha: float = 0.0) -> list[str]:
    """`Design.shortfall` in words, where the sample falls short of its plan, or of the whole forest."""
    if not shortfall:
        return []
    notes = []
    if shortfall["sampled_ha"] < _MOST_OF_THE_FOREST * forest_ha:
        notes.append(
            f"The plots were drawn from {shortfall['sampled_ha'] / forest_ha:.0%} of the forest. "
            "The figures assume that the model errs alike on the rest."
        )
    if shortfall["used"] < shortfall["planned"] or shortfall["spares_used"]:
        spares = shortfall["spares_used"]
        notes.append(
            f"Of {shortfall['planned']} planned plots, {shortfall['used']} were used, and {spares or 'no'} "
            f"spare{'s' * (spares != 1)}. The figures assume that missed plots are like their stratum."
        )
    if short := shortfall["short_strata"]:
        notes.append(
            f"These strata are short of plots: {listing(short, 20)}. Their other plots stand for their area, "
            "and one left alone is pooled with a like stratum for the interval."
        )
    if empty := shortfall["empty_strata"]:
        notes.append(
            f"These strata, {shortfall['empty_share']:.0%} of the sampled area, have no plot left: "
            f"{listing(empty, 20)}. Plots of a like stratum stand for them, which may bias the totals."
        )
    return notes
