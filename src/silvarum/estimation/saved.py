"""An inventory's models, as they map cells and as they are saved to map another area."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from silvarum.area.composition import Composition, SpeciesShares
from silvarum.area.derived import Derivations, Ratio, SpeciesVolumes
from silvarum.area.donor_trees import DonorTrees
from silvarum.area.field.totals import ATTRIBUTES, Attribute
from silvarum.area.models import AreaModel
from silvarum.area.stands.map_errors import MapErrors
from silvarum.area.stands.variogram import Correlogram
from silvarum.errors import InputError, listing
from silvarum.estimation.derived_maps import DerivedMaps
from silvarum.estimation.tree_models import TreeModels
from silvarum.estimation.yields import Yields
from silvarum.learn.formulas import Formula
from silvarum.learn.modelfile import ModelFile
from silvarum.learn.stored import StoredModel, Tags
from silvarum.outputs import same_file
from silvarum.stems.equations.apply import Equations
from silvarum.stems.equations.own import OwnEquation
from silvarum.stems.model import TaperModel
from silvarum.trees.dbh import DbhModel
from silvarum.trees.segmentation.classic import CrownRule, Dalponte, Silva, Watershed
from silvarum.trees.segmentation.detector import Segmenter3D
from silvarum.trees.segmentation.first.model import FIRST_SHIPPED, FirstModel
from silvarum.trees.segmentation.model import GrowthModel
from silvarum.trees.species.model import SpeciesModel

if TYPE_CHECKING:
    from silvarum.arguments import ModelSource, OutputPath

FILE = "inventory.model"


@dataclass(frozen=True, eq=False)
class MapModel:
    column: str
    model: AreaModel
    errors: MapErrors
    described: Attribute | None = None  # format 1 has only the three main attributes, by column

    @property
    def attribute(self) -> Attribute:
        return self.described or next(each for each in ATTRIBUTES if each.column == self.column)


@dataclass(frozen=True, eq=False)
class Components:
    """The main directions in which the plots' predictors varied, for the intervals of 0.1.0's models."""

    centre: np.ndarray
    axes: np.ndarray  # (predictors, components)

    @property
    def names(self) -> list[str]:
        return [f"component:{number}" for number in range(self.axes.shape[1])]

    def of(self, predictors: pd.DataFrame) -> np.ndarray:
        return np.nan_to_num(predictors.to_numpy(float) - self.centre) @ self.axes


@dataclass(frozen=True, eq=False)
class MapModels:
    each: Sequence[MapModel]
    numeric: Sequence[str]  # the numeric predictors that a new area must have
    components: Components | None
    composition: Composition | None
    derived: DerivedMaps | None = None

    @property
    def errors(self) -> dict[Attribute, MapErrors]:
        """Of every attribute that is mapped."""
        modelled = {model.attribute: model.errors for model in self.each}
        return modelled | (
            dict(zip(self.derived.attributes, self.derived.errors, strict=True)) if self.derived else {}
        )

    @property
    def cored(self) -> list[str]:
        """The sums that are also needed over the cells that a stand has to itself."""
        return [model.column for model in self.each] + (self.derived.cored if self.derived else [])

    def predict(
        self, predictors: pd.DataFrame, level: float
    ) -> tuple[dict[Attribute, pd.DataFrame], pd.DataFrame]:
        """For cells of forest: each map's bands, and the values to sum by stand."""
        bands = {model.attribute: model.model.predict(predictors, level).astype(float) for model in self.each}
        totals = pd.DataFrame({attribute.column: each["predicted"] for attribute, each in bands.items()})
        unlike = pd.concat([each["extrapolated"] for each in bands.values()], axis=1).max(axis=1)
        summed = [totals.assign(extrapolated=unlike), self.error_terms(bands, predictors, level)]
        if self.composition is not None and len(known := totals.dropna()):
            summed.append(self.composition.predict(known, predictors.loc[known.index]))
        if self.derived is not None:
            bands |= self.derived.bands(totals, predictors, unlike, level)
            summed.append(self.derived.to_sum(bands, level))
        return bands, pd.concat(summed, axis=1)

    def error_terms(
        self, maps: Mapping[Attribute, pd.DataFrame], predictors: pd.DataFrame, level: float
    ) -> pd.DataFrame:
        """What the stands' intervals need summed, from each model's predictions for the same cells."""
        terms: dict[str, np.ndarray] = {}
        for model in self.each:
            predicted, upper, unlike = (
                maps[model.attribute][["predicted", "upper", "extrapolated"]].to_numpy().T
            )
            terms |= model.errors.cell_terms(model.column, predicted, unlike, upper, level)
        if self.components is not None:
            scores = self.components.of(predictors[list(self.numeric)])
            if open_land := self.each[0].model.estimator.open_land:
                scores[open_land.fade(predictors) < 1] = 0  # there, some are hundreds of deviations out
            terms |= dict(zip(self.components.names, scores.T, strict=True))
        return pd.DataFrame(terms, predictors.index)


@dataclass(frozen=True)
class Conditions:
    """What the predictors were measured with. The models hold only if a new area is measured alike."""

    cell_m: float
    metrics: Sequence[str]
    covariates: Sequence[str]
    crowns: str | CrownRule | Segmenter3D
    acquisitions: Sequence[str]  # whose intensity the models know; none if they use no intensity
    min_dbh_cm: float | None

    @property
    def segmenter(self) -> str | CrownRule | Segmenter3D:
        """The crowns to draw. Files that name the 3-D method without holding it used the first one."""
        return Segmenter3D(FirstModel.load(FIRST_SHIPPED)) if self.crowns == "3d" else self.crowns

    def check_covariates(self, has_any: bool) -> None:
        if self.covariates and not has_any:
            raise InputError(
                f"The saved models need {listing(self.covariates)}. Give the options that made them."
            )

    def check_intensity(self, acquisitions: Sequence[str]) -> None:
        if self.acquisitions and (others := [name for name in acquisitions if name not in self.acquisitions]):
            raise InputError(
                f"The saved models use the intensity of {listing(self.acquisitions)}, but this survey has "
                f"{listing(others)}, whose scale may differ. Fit them again with --intensity never; or, if "
                "the scale is the same, add --intensity always."
            )


@dataclass(frozen=True, eq=False)
class SavedInventory(StoredModel):
    """All of an inventory's models, and the conditions under which they can map another area."""

    KIND: ClassVar = "inventory"

    maps: MapModels
    conditions: Conditions
    trees: TreeModels
    taper: TaperModel | None
    volume_equation: Formula | None
    validation: Mapping[str, Any]
    equations: Equations | None = None

    def save_into(self, folder: Path) -> None:
        """Write one file with everything, and the tree models singly for the commands that take them."""
        self.save(folder / FILE)
        for model in (self.trees.species, self.trees.dbh, self.taper):
            if isinstance(model, StoredModel):
                model.save(folder / f"{model.KIND}.model")

    @classmethod
    def load(cls, source: ModelSource) -> SavedInventory:
        """From the file, the folder that it is in, the result of `inventory`, or the models themselves."""
        return source if isinstance(source, SavedInventory) else super().load(path_of(source))

    @classmethod
    def tags(cls) -> Tags:
        return _TAGS

    @property
    def variable_names(self) -> Sequence[str]:
        return self.conditions.metrics

    @classmethod
    def upgraded(cls, file: ModelFile) -> Any:
        state = file.state
        if file.version > 1:
            return state
        maps, conditions, volume_equation, dbh_equation = state["parts"]
        trees = {
            "$type": "TreeModels",
            "species": state.get("species"),
            "dbh": state.get("dbh", dbh_equation),
        }
        return {
            "$type": "SavedInventory",
            "maps": maps,
            "conditions": conditions,
            "trees": trees,
            "taper": TaperModel.upgraded(replace(file, state=state["taper"])) if "taper" in state else None,
            "volume_equation": volume_equation,
        }

    def completing(self, yields: Yields) -> Yields:
        """What gives single trees their wood: `yields`, or else what the models were fitted with."""
        if yields.equations is not None and not yields.equations.is_same_as(self.equations):
            raise InputError(
                "Saved models map the volumes that they were fitted to, and those did not come from these "
                "--equations. Leave the option out, or fit the models again with the field plots."
            )
        return (
            yields
            if yields.gives_amounts
            else replace(yields, taper=self.taper, equation=self.volume_equation, equations=self.equations)
        )


def path_of(source: ModelSource) -> Path:
    path = Path(source) if isinstance(source, str | os.PathLike) else source.folder.path
    if path.is_dir() and not (path / FILE).exists():
        raise InputError(f"{path} has no {FILE}. Give the output folder of an inventory with field plots.")
    return path / FILE if path.is_dir() else path


def check_kept(source: ModelSource, output: OutputPath | None) -> None:
    """A run into the models' own inventory would remove its plots and settings."""
    if isinstance(source, SavedInventory):
        return
    folder = path_of(source).parent
    if output is not None and same_file(output, folder) and (folder / "plots.csv").exists():
        raise InputError(
            f"The run would replace {folder}, whose models it uses. Give another folder with -o."
        )


_TAGS: Tags = {
    "Dalponte": Dalponte,
    "Silva": Silva,
    "Watershed": Watershed,
    "Segmenter3D": Segmenter3D,
    "SegmenterModel": FirstModel,
    "GrowthModel": GrowthModel,
    **AreaModel.tags(),  # the composition is built of the same learners
    "SavedInventory": SavedInventory,
    "MapModels": MapModels,
    "MapModel": MapModel,
    "MapErrors": MapErrors,
    "Correlogram": Correlogram,
    "Components": Components,
    "Composition": Composition,
    "SpeciesShares": SpeciesShares,
    "Conditions": Conditions,
    "Formula": Formula,
    "TreeModels": TreeModels,
    "SpeciesModel": SpeciesModel,
    "DbhModel": DbhModel,
    "Equations": Equations,
    "Attribute": Attribute,
    "DerivedMaps": DerivedMaps,
    "Derivations": Derivations,
    "Ratio": Ratio,
    "SpeciesVolumes": SpeciesVolumes,
    "DonorTrees": DonorTrees,
    "OwnEquation": OwnEquation,
    "model": TaperModel,
}
