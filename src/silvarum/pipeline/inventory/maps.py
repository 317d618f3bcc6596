"""The inventory's maps, predicted and summed by stand one block at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from silvarum.area.covariates import Covariate, Sites, covariates_at
from silvarum.area.field.totals import Attribute
from silvarum.area.stands.sums import Cells, RunningSums, StandSums, Zones
from silvarum.engine.block_maps import BlockMap, fill_maps
from silvarum.engine.resources import Resources
from silvarum.errors import InputError, listing
from silvarum.estimation.saved import MapModels
from silvarum.estimation.stand_table import COVERED_SHARE, EXTRAPOLATED, FOREST_SHARE
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import TILE, Raster, RasterFile
from silvarum.pipeline.inventory.checkpoints import Checkpoints
from silvarum.pipeline.inventory.trees import TreeTable
from silvarum.pipeline.land import Land
from silvarum.pipeline.overviews import Overviews
from silvarum.tables.units import imperial_form

FOREST_MAP = "forest"
TREE_MAP = "tree_metrics"
CANOPY_COLUMNS = {"dominant_height_m": "dominant_height_m", "cover": "cover_percent"}
_LEAST_SCANNED, _ENOUGH_M2 = 0.02, 8.0  # of a cell, or in all: a few points describe no forest
_BLOCK_BYTES = 250_000_000


@dataclass(frozen=True, eq=False)
class MappedBlock:
    grid: Grid
    maps: dict[str, np.ndarray]  # (bands, rows, columns), by file name
    canopy_height: np.ndarray
    sums: StandSums


@dataclass(frozen=True, eq=False)
class BlockMapper:
    metrics: Raster | RasterFile
    scanned: Raster | RasterFile
    dtm: Raster | RasterFile
    cell_m: float
    land: Land
    covariates: Sequence[Covariate]
    models: MapModels | None
    trees: TreeTable | None
    zones: Zones
    level: float
    is_imperial: bool  # the maps then end with their estimate and its interval in acres and feet

    def bands(self) -> dict[str, dict[str, str]]:
        """Each map's band names, with their units."""
        shares = {FOREST_SHARE: "1", COVERED_SHARE: "1"}
        maps = {FOREST_MAP: shares}
        if self.trees is not None:
            maps[TREE_MAP] = dict.fromkeys(self.trees.metric_names, "")
        for attribute in self.models.errors if self.models else []:
            name, unit = attribute.column, attribute.unit
            maps[attribute.map_name] = {
                name: unit,
                "lower": unit,
                "upper": unit,
                EXTRAPOLATED: "1",
                **shares,
            }
            if self._is_converted(attribute):
                names = (imperial_form(name)[0] + end for end in ("", "_lower", "_upper"))
                maps[attribute.map_name] |= dict.fromkeys(names, attribute.imperial_unit)
        return maps

    def __call__(self, block: Grid) -> MappedBlock | None:
        metrics = self.metrics.read(block)
        scanned = self.scanned.read(block).values.ravel().astype(float)
        least = min(_LEAST_SCANNED, _ENOUGH_M2 / self.cell_m**2)
        index = np.flatnonzero((scanned >= least) & (metrics["n"].ravel() > 0))
        if not len(index):
            return None
        cells = pd.DataFrame(
            metrics.values.reshape(len(metrics.names), -1)[:, index].T, columns=metrics.names
        )
        forest, covered = self.land.forest_share(metrics, index), scanned[index]
        shares = np.column_stack([forest, covered])
        layers = {FOREST_MAP: shares}
        values = cells[list(CANOPY_COLUMNS)].rename(columns=CANOPY_COLUMNS)
        if self.trees is not None:
            of_trees = self.trees.cell_metrics(self._in_metres(block), index, covered)
            layers[TREE_MAP], cells = of_trees.to_numpy(), cells.join(of_trees)
        if self.models is not None:
            sites = Sites.of_cells(block, index, metrics.crs, self.dtm)
            predicted, summed = self._predict(
                self.models, cells.join(covariates_at(self.covariates, sites)), forest > 0
            )
            for attribute, bands in predicted.items():
                converted = (
                    [bands.iloc[:, :3] / imperial_form(attribute.column)[1]]
                    if self._is_converted(attribute)
                    else []
                )
                layers[attribute.map_name] = np.column_stack([bands, shares, *converted])
            values = values.join(summed)
        maps = {name: _gridded(layer, index, block) for name, layer in layers.items()}
        cored = self.models.cored if self.models else []
        sums = self.zones.sum(Cells(block, index, covered, forest, values, cored))
        return MappedBlock(
            block, maps, _gridded(cells[["dominant_height_m"]].to_numpy(), index, block)[0], sums
        )

    def _predict(
        self, models: MapModels, predictors: pd.DataFrame, is_forest: np.ndarray
    ) -> tuple[dict[Attribute, pd.DataFrame], pd.DataFrame]:
        """Each map's bands, and the values to sum by stand."""
        if absent := [name for name in models.numeric if name not in predictors]:
            raise InputError(
                f"The saved models need {listing(absent)}. Give the options that they were fitted with."
            )
        bands, summed = models.predict(predictors[is_forest], self.level)
        maps = {attribute: each.reindex(predictors.index) for attribute, each in bands.items()}
        return maps, summed

    def _is_converted(self, attribute: Attribute) -> bool:
        return self.is_imperial and imperial_form(attribute.column)[0] != attribute.column

    def _in_metres(self, block: Grid) -> Grid:
        west, north = (round(edge / block.width) * self.cell_m for edge in (block.west, block.north))
        return Grid(west, north, self.cell_m, self.cell_m, *block.shape)


def make_maps(
    mapper: BlockMapper,
    boxes: np.ndarray,
    checkpoints: Checkpoints,
    folder: Path,
    tags: dict[str, str],
    resources: Resources,
) -> tuple[StandSums, Overviews]:
    """Write the maps into `folder`, over the blocks that meet the `boxes` of scanned ground."""
    grid, crs = mapper.metrics.grid, mapper.metrics.crs
    overviews = Overviews(grid)
    bands = mapper.bands()
    maps = [
        BlockMap(grid, crs, [*each], [*each.values()], tags, folder / f"{name}.tif")
        for name, each in bands.items()
    ]
    totals = RunningSums(len(mapper.zones))

    def summed() -> Iterator[tuple[Grid, list[np.ndarray]]]:
        windows = grid.blocks_meeting(TILE, boxes)
        work = partial(_mapped_once, mapper, checkpoints)
        for block in filter(None, resources.map(work, windows, label="Mapping", bytes_each=_BLOCK_BYTES)):
            totals.add(block.sums)
            overviews.add("canopy", block.canopy_height, block.grid)
            for name in bands.keys() - {TREE_MAP}:
                overviews.add(name, block.maps[name][0], block.grid)
            yield block.grid, [block.maps[name] for name in bands]

    fill_maps(maps, summed())
    return totals.sums(), overviews


def _mapped_once(mapper: BlockMapper, checkpoints: Checkpoints, block: Grid) -> MappedBlock | None:
    tags = {kind.__name__: kind for kind in (MappedBlock, Grid, StandSums)}
    return checkpoints.kept(block, partial(mapper, block), tags)


def _gridded(values: np.ndarray, index: np.ndarray, grid: Grid) -> np.ndarray:
    bands = np.full((values.shape[1], grid.rows * grid.columns), np.nan, np.float32)
    bands[:, index] = values.T
    return bands.reshape(-1, *grid.shape)
