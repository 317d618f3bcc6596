"""Everything that `inventory` takes besides the points, read and checked before any tile is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pyproj

from silvarum.area.climate.load import load_climate
from silvarum.area.climate.rules import Rules, rules_of_rasters
from silvarum.area.climate.stations import Climate
from silvarum.area.covariates import (
    ClimateIndices,
    Coordinates,
    Covariate,
    RasterBands,
    Relief,
    StandAttributes,
)
from silvarum.area.field.design import Design, read_design
from silvarum.area.field.plots import read_clusters
from silvarum.area.field.screens import OK, Screens
from silvarum.area.sample import LEAST_PLOTS
from silvarum.area.stands.estimates import check_map_estimator
from silvarum.area.stands.stand_map import StandMap, read_stand_map
from silvarum.errors import InputError, listing
from silvarum.estimation.field_data import FieldData, require_totals
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.pipeline.plots.table import check_plot_columns
from silvarum.tables.read import read_table
from silvarum.tables.table import Table

if TYPE_CHECKING:
    from silvarum.arguments import (
        CrsSource,
        Renames,
        TableSource,
        VectorSource,
    )

_CELL_LIMITS_M = (10, 50)


@dataclass(frozen=True, eq=False)
class Fieldwork:
    """The plots, with how they are to be screened, validated and weighed."""

    field: FieldData
    screens: Screens
    design: Design | None
    folds: np.ndarray  # the user's own, as text; empty where there is none

    @classmethod
    def checked(
        cls, field: FieldData, screens: Screens, estimator: str, equal_probability: bool
    ) -> Fieldwork:
        table = field.plots.table
        require_totals(field)
        passing = (check_plot_columns(field, screens) == OK) & (field.status == OK)
        if passing.sum() < LEAST_PLOTS:
            raise InputError(
                f"A model needs {LEAST_PLOTS} plots, but only {passing.sum()} of the {len(table)} in "
                f"{table.name} have totals and pass the screens. `silvarum plots` gives each plot's status."
            )
        if len(np.unique(read_clusters(table)[passing])) < 2:
            raise InputError(
                f"The plots of {table.name} are all in one cluster, so none can be held out to check the "
                "models. If that column names the site, and not a group of nearby plots, rename it."
            )
        design = read_design(table, equal_probability)
        check_map_estimator(estimator, design)
        return cls(
            field,
            screens,
            design,
            table.text("fold") if table.has("fold") else np.full(len(table), "", object),
        )


@dataclass(frozen=True, eq=False)
class Extras:
    """The predictors that the user asked for, besides the LiDAR metrics."""

    rasters: Sequence[Raster | RasterFile]
    stand_attributes: Sequence[str]
    stand_type: str | None
    categorical: Sequence[str]
    climate: Climate | None
    terrain: bool
    coordinates: bool

    @property
    def from_stands(self) -> list[str]:
        return list(dict.fromkeys([*self.stand_attributes, *filter(None, [self.stand_type])]))

    @property
    def climate_rules(self) -> list[str]:
        return [self.climate.rules] if self.climate else rules_of_rasters(self.rasters)

    @property
    def has_any(self) -> bool:
        return bool(self.rasters or self.from_stands or self.climate or self.terrain or self.coordinates)

    def check(self, stand_map: StandMap | None, has_model: bool) -> None:
        if self.has_any and not has_model:
            raise InputError("Covariates are predictors for a model, which needs field plots. Add --plots.")
        if self.from_stands and stand_map is None:
            raise InputError("--stand-attributes and --stand-type name columns of a stand map. Add --stands.")
        if self.from_stands and stand_map is not None:
            self._attributes(stand_map)
        known = [*self.from_stands, *(name for raster in self.rasters for name in raster.names)]
        if unknown := [name for name in self.categorical if name not in known]:
            raise InputError(
                f"--categorical {listing(unknown)} is no covariate's band and no stand attribute. "
                f"Those are: {listing(known) or 'none'}."
            )

    def covariates(self, stand_map: StandMap | None, crs: pyproj.CRS | None) -> list[Covariate]:
        """Each of them, for a stand map that is already in the survey's `crs`."""
        found: list[Covariate] = [RasterBands(raster, self.categorical) for raster in self.rasters]
        if self.from_stands and stand_map is not None:
            found.append(self._attributes(stand_map))
        if self.climate is not None:
            if crs is None:
                raise InputError("--weather needs the survey's place on the Earth. Give its CRS with --crs.")
            found.append(ClimateIndices(self.climate))
        return found + ([Relief()] if self.terrain else []) + ([Coordinates()] if self.coordinates else [])

    def _attributes(self, stand_map: StandMap) -> StandAttributes:
        classes = [*self.categorical, *filter(None, [self.stand_type])]
        return StandAttributes.read(stand_map.features, self.from_stands, classes)


def read_stands(
    source: VectorSource | None, stand_id: str | None, renames: Renames | None
) -> StandMap | None:
    return None if source is None else read_stand_map(read_table(source, renames=renames), stand_id)


def read_climate(
    weather: TableSource | None,
    stations: TableSource | None,
    crs: CrsSource,
    renames: Renames | None,
    fitted: Sequence[str],
) -> tuple[Climate | None, list[Table]]:
    """By the rules that saved models were `fitted` with, if there are any."""
    if weather is None and stations is None:
        return None, []
    if weather is None or stations is None:
        raise InputError("--weather and --stations go together. Give both.")
    return load_climate(
        weather, stations, crs=crs, renames=renames, rules=cast("Rules", fitted[0]) if fitted else "default"
    )


def cell_size_m(plot_areas_m2: np.ndarray) -> float:
    """Whole metres, for cells of about a plot's area: a model holds only at the scale it was fitted at."""
    return float(np.clip(round(np.sqrt(np.median(plot_areas_m2))), *_CELL_LIMITS_M))
