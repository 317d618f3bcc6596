"""The three things that an inventory can be mapped with: the scan alone, saved models, or fitted ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from silvarum.area.field.design import Design
from silvarum.area.stands.sums import StandSums, Zones
from silvarum.estimation.models import CheckedAttribute, Models
from silvarum.estimation.plot_table import PlotTable
from silvarum.estimation.saved import Conditions, MapModels, SavedInventory
from silvarum.estimation.tree_models import LearnedTrees, TreeModels
from silvarum.learn.formulas import Formula
from silvarum.learn.scores import score
from silvarum.pipeline.inventory.job import InventoryJob
from silvarum.pipeline.inventory.stands import estimate_columns, transferred_columns
from silvarum.trees.segmentation.detector import Segmenter3D

_VALIDATION = ("attributes", "cross_validation", "tree_models", "tree_metrics", "composition")


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanOnly:
    """An inventory with no area model: heights, cover, and what given models tell of the detected trees."""

    job: InventoryJob
    acquisitions: Sequence[str]
    trees: TreeModels
    maps: MapModels | None = None

    @property
    def stated(self) -> dict[str, float]:
        """What every result must state, such as the minimum DBH."""
        return {}

    def figures(self, sums: StandSums, zones: Zones) -> pd.DataFrame:
        """Each zone's estimates and intervals."""
        return pd.DataFrame(index=range(len(zones)))

    def summary(self) -> dict[str, Any]:
        """The model's part of `summary.json`."""
        if self.trees.dbh is None:
            return {}
        dbh = {"equation": self.trees.dbh.text} if isinstance(self.trees.dbh, Formula) else {}
        return {"given": {"dbh": dbh, "volumes": self.job.inputs.chain.yields.summary()}}


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedModels(ScanOnly):
    """An earlier inventory's models. Their scores are those on their own plots."""

    saved: SavedInventory

    @property
    def stated(self) -> dict[str, float]:
        min_dbh_cm = self.saved.conditions.min_dbh_cm
        return {} if min_dbh_cm is None else {"min_dbh_cm": min_dbh_cm}

    def figures(self, sums: StandSums, zones: Zones) -> pd.DataFrame:
        return transferred_columns(self.saved.maps, sums, self.job.settings.level)

    def summary(self) -> dict[str, Any]:
        return {"saved_models": True, "level": self.job.settings.level, **self.saved.validation}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModels(ScanOnly):
    """Models fitted to this survey's field plots, with their validation."""

    plots: PlotTable  # its metrics include the trees'
    covariates: pd.DataFrame  # of every plot
    models: Models
    learned: LearnedTrees | None  # None where no tree was detected on a plot
    design: Design | None
    uses_intensity: bool

    @property
    def stated(self) -> dict[str, float]:
        return self.plots.field.stated

    def figures(self, sums: StandSums, zones: Zones) -> pd.DataFrame:
        settings = self.job.settings
        return estimate_columns(self.models, sums, zones, self.design, settings.estimator, settings.level)

    def summary(self) -> dict[str, Any]:
        summary = {
            "field": self.plots.summary(),
            "uses_intensity": self.uses_intensity,
            "covariates": list(self.covariates),
            "seed": self.job.settings.recipe.seed,
            "level": self.job.settings.level,
            "cross_validation": {model.attribute.column: _validation(model) for model in self.models.checked},
            "attributes": [asdict(each.attribute) for each in self.models.checked],
        }
        if self.design is not None and (shortfall := self.design.shortfall(self.plots.usable)):
            summary["sample"] = shortfall
        if self.learned is not None:
            summary["tree_models"] = self.learned.summary
            summary["tree_metrics"] = {
                model.attribute.column: model.tree_gain() for model in self.models.each
            }
        return summary | {"composition": self.models.composition_scores}

    def plot_rows(self) -> pd.DataFrame:
        """The rows of `plots.csv`."""
        return self.plots.frame(self.models.validated(), self.covariates)

    def to_keep(self, cell_m: float) -> SavedInventory:
        """All that mapping another area takes."""
        chain = self.job.inputs.chain
        conditions = Conditions(
            cell_m=cell_m,
            metrics=list(self.job.settings.maps.metrics.names),
            covariates=list(self.covariates),
            crowns=Segmenter3D() if chain.crowns == "3d" else chain.crowns,  # with today's networks
            acquisitions=list(self.acquisitions) if self.uses_intensity else [],
            min_dbh_cm=self.stated.get("min_dbh_cm"),
        )
        return SavedInventory(
            maps=self.models.maps,
            conditions=conditions,
            trees=self.trees,
            taper=chain.yields.taper,
            volume_equation=chain.yields.equation,
            equations=chain.yields.equations,
            validation={name: part for name, part in self.summary().items() if name in _VALIDATION}
            | {"volumes": self.plots.field.volumes or {}},
        )


def _validation(model: CheckedAttribute) -> dict[str, Any]:
    correlogram = model.errors.correlogram
    return {
        **asdict(score(model.checks.observed, model.checks.predicted)),
        "residual_correlation_at_100_m": correlogram.at(100.0),
        "near_plot_pairs": correlogram.near_pairs,
    }
