"""What one inventory is given, and how it is to run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from silvarum.area.estimators import Recipe
from silvarum.area.stands.estimates import Estimator
from silvarum.area.stands.stand_map import StandMap
from silvarum.errors import require_choice
from silvarum.estimation.fvs import FvsExport
from silvarum.estimation.saved import SavedInventory
from silvarum.learn.intervals import check_level
from silvarum.pipeline.inventory.chain import TreeChain
from silvarum.pipeline.inventory.inputs import Extras, Fieldwork
from silvarum.pipeline.land import MaskSource
from silvarum.pipeline.maps import Maps
from silvarum.pipeline.planning.delineation import Delineator
from silvarum.tables.units import SYSTEMS, with_imperial

Intensity = Literal["auto", "always", "never"]


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that an inventory is given besides the points, read and checked."""

    origin: Fieldwork | SavedInventory | None  # what its models come from
    stand_map: StandMap | None
    extras: Extras
    mask: MaskSource | None
    forest: MaskSource | None
    chain: TreeChain
    fvs: FvsExport | None = None


@dataclass(frozen=True)
class Settings:
    """See `inventory` for each field. `maps.cell` gives way to the plots' size unless `cell_is_given`."""

    maps: Maps
    cell_is_given: bool
    recipe: Recipe
    intensity: Intensity
    estimator: Estimator
    level: float
    units: str
    may_move_plots: bool
    title: str
    shows_plots: bool
    delineator: Delineator | None  # draws the stands, in place of a stand map
    flight_date: str | None = None
    currency: str = ""

    def __post_init__(self) -> None:
        check_level(self.level)
        require_choice("--intensity", self.intensity, ["auto", "always", "never"])
        require_choice("--units", self.units, SYSTEMS)

    @property
    def is_imperial(self) -> bool:
        return self.units == "imperial"

    def in_units(self, table: pd.DataFrame) -> pd.DataFrame:
        return with_imperial(table) if self.is_imperial else table
