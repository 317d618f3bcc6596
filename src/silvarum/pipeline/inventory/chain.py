"""The options that take an inventory from crowns to species, DBH and logs, and what it reports of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from silvarum.errors import InputError, listing, require_choice
from silvarum.estimation.saved import SavedInventory
from silvarum.estimation.tree_models import DBH_VARIABLES, TreeModels
from silvarum.estimation.yields import Yields
from silvarum.learn.formulas import Formula
from silvarum.pipeline.trees.detected import DescribedCrownProduct
from silvarum.pipeline.trees.products import METHODS, CrownProduct, Segment, choose_segmenter
from silvarum.points.survey import Survey
from silvarum.trees.dbh import DbhModel
from silvarum.trees.segmentation.classic import CrownRule
from silvarum.trees.segmentation.detector import Segmenter3D
from silvarum.trees.species.model import SpeciesModel
from silvarum.trees.tops import LocalMaxima
from silvarum.trees.variables.colour import RGB
from silvarum.trees.variables.describe import QUICK_VARIABLES

if TYPE_CHECKING:
    from silvarum.arguments import ModelSource

NO_CROWNS = "none"
CHAIN_HELP = """
models
    Instead of field plots: the folder of an earlier inventory, or its inventory.model.
crowns
    How trees are segmented; by default dalponte. With none, there are no tree metrics and no trees.gpkg.
species_model
    A model from `species fit`. Without it, species are learned from a stem map.
dbh_model
    A model from `trees dbh`. Without it, DBH is learned from the tree list.
dbh_equation
    Instead of --dbh-model: DBH in cm, as in "0.9 * height_m^1.1 * crown_diameter_m^0.2".
log_products
    The products to cut stems into, as for `taper logs`. Needs --stems.
"""


@dataclass(frozen=True, eq=False)
class TreeChain:
    """The way from crowns to species, DBH and wood.

    `trees` has the models that the user gave. Field plots, where there are any, supply the others.
    """

    crowns: str | CrownRule | Segmenter3D
    trees: TreeModels
    yields: Yields

    def __post_init__(self) -> None:
        if self.yields.wood is not None:
            self.yields.wood.check_species(self.trees.species_names)

    @classmethod
    def fresh(
        cls, crowns: str | CrownRule | Segmenter3D | None, trees: TreeModels, yields: Yields, has_plots: bool
    ) -> TreeChain:
        if not isinstance(crowns, CrownRule | Segmenter3D):
            require_choice("--crowns", crowns := crowns or "dalponte", [*METHODS, NO_CROWNS])
        if crowns == NO_CROWNS and (trees.species or trees.dbh):
            raise InputError("Models of species and DBH need crowns. Leave out --crowns none.")
        if not has_plots and yields.gives_amounts and trees.dbh is None:
            raise InputError(
                "Without field plots, volume needs each tree's DBH. Add --dbh-model or --dbh-equation."
            )
        if not has_plots and yields.wood is not None and not yields.gives_amounts:
            raise InputError("--wood needs tree volumes. Add --equations, --stems or --volume-equation.")
        return cls(crowns, trees, yields)

    @classmethod
    def transferred(cls, saved: SavedInventory, yields: Yields) -> TreeChain:
        return cls(saved.conditions.segmenter, saved.trees, saved.completing(yields))

    @property
    def crowns_name(self) -> str:
        if isinstance(self.crowns, Segmenter3D):
            return "3d"
        return self.crowns if isinstance(self.crowns, str) else type(self.crowns).__name__

    def product(self, survey: Survey, may_learn_species: bool) -> CrownProduct | None:
        """What the engine is to make of the trees. They are described only where species need it."""
        if self.crowns == NO_CROWNS:
            return None
        stages = (Segment(choose_segmenter("--crowns", self.crowns, LocalMaxima(), None)),)
        if self.trees.species is None and not may_learn_species:
            return CrownProduct(stages)
        has_colour = all(
            {*RGB} <= {*file.point_format().dimension_names} for file in survey.files if file.count
        )
        variables = self.trees.species.needed_variables if self.trees.species else QUICK_VARIABLES
        return DescribedCrownProduct(stages, has_colour, variables)


def refuse_with_saved_models(**settled: object) -> None:
    """Stop if one is given of the options that saved models leave no choice in."""
    if given := [f"--{name.replace('_', '-')}" for name, value in settled.items() if value is not None]:
        raise InputError(
            f"--models maps with an earlier inventory's models and settings. Leave out {listing(given)}."
        )


def given_tree_models(
    species: ModelSource | None, dbh: ModelSource | None, dbh_equation: str | None
) -> TreeModels:
    if dbh is not None and dbh_equation is not None:
        raise InputError("--dbh-model and --dbh-equation both give DBH. Leave one out.")
    equation = None if dbh_equation is None else Formula("--dbh-equation", dbh_equation, DBH_VARIABLES)
    return TreeModels(
        None if species is None else SpeciesModel.load(species),
        equation if dbh is None else DbhModel.load(dbh),
    )
