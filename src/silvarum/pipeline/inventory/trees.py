"""The inventory's tree table: every detected tree, with all that the models can tell of it."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from silvarum.area.field.stem_positions import stem_offsets_m
from silvarum.area.tree_metrics import TREE_BASAL_AREA, tree_metrics, tree_sums
from silvarum.engine.features import Features
from silvarum.engine.job import result_path
from silvarum.engine.lattice import Chunk
from silvarum.engine.store import Arrays, is_whole, write_arrays
from silvarum.estimation.plot_table import CONFIDENCE, MOVED, SHIFT, PlotTable
from silvarum.estimation.tree_models import TREE_DBH, PlotTrees, TreeModels
from silvarum.estimation.yields import Yields
from silvarum.geo.cells import cell_numbers
from silvarum.geo.grid import Grid
from silvarum.pipeline.survey.run import SurveyRun
from silvarum.pipeline.trees.detected import NOT_COLUMNS, OUTLINES, Detected
from silvarum.pipeline.trees.products import CrownProduct
from silvarum.stems.data import Trees
from silvarum.tables.units import imperial_sizes
from silvarum.trees.stem_maps import SURE

log = logging.getLogger(__name__)

TREE_VOLUME = "predicted_volume_m3"
_PREDICTED = (
    *("species", "probability", TREE_DBH, "predicted_dbh_lower_cm", "predicted_dbh_upper_cm"),
    *(TREE_BASAL_AREA, "extrapolated"),
)
_PAIRING_M = 5.0  # a stem on the plot may have its top this far outside
_LEAST_SCANNED = 0.75
_BLOCK_BYTES = 100_000_000


def trees_on_plots(detected: Detected, plots: PlotTable, run: SurveyRun) -> PlotTrees | None:
    """None if no tree was found on any plot."""
    unit, listed = run.frame.xy_unit, plots.field.trees
    shapes = shapely.transform(plots.shapes.to_numpy(), lambda points: points * unit)
    around = shapely.buffer(shapes[plots.usable], _PAIRING_M, quad_segs=2)
    found = [
        *run.resources.map(partial(detected.in_shapes, around), detected.blocks_under(around), label="Trees")
    ]
    if not sum(map(len, found)):
        return None
    places = None
    if listed is not None and CONFIDENCE in plots.about:
        about = plots.about
        still_to_move = about[SHIFT].to_numpy() * ~about[[MOVED]].to_numpy()
        centres = about[["x", "y"]].to_numpy() * unit + still_to_move
        centres[about[CONFIDENCE] < SURE] = np.nan
        places = centres[listed.plot] + stem_offsets_m(listed, plots.field.plots, unit)
    return PlotTrees.paired(pd.concat(found, ignore_index=True), shapes, listed, places)


@dataclass(frozen=True, eq=False)
class TreeTable:
    """The trees with their predictions, stored by block."""

    trees: Detected
    models: TreeModels

    @classmethod
    def predict(
        cls,
        detected: Detected,
        models: TreeModels,
        yields: Yields,
        level: float,
        run: SurveyRun,
        folder: Path,
        *,
        species_from_elsewhere: bool,
    ) -> TreeTable:
        if models.species is None and models.dbh is None:
            return cls(detected, models)
        blocks = list(detected.stored.chunks)
        is_foreign = species_from_elsewhere and _is_other_forest(detected, models)
        yields = yields.for_species(models.species_names or [""]).with_log_table()
        job = _TreePredictor(detected, models, yields, level, folder, is_foreign)
        names = run.resources.map(job, blocks, label="Describing trees", bytes_each=_BLOCK_BYTES)
        chunks = {block: [name] for block, name in zip(blocks, names, strict=True)}
        return cls(Detected(replace(detected.stored, folder=folder, chunks=chunks)), models)

    def write(self, run: SurveyRun, is_imperial: bool) -> None:
        stored = self.trees.stored
        first = next(stored.arrays(), {})
        predicted = {
            name: object if values.dtype.kind == "U" else values.dtype.type
            for name, values in first.items()
            if name not in (*CrownProduct.columns, *NOT_COLUMNS) and not name.startswith("p_")
        }
        columns = CrownProduct.columns | predicted
        converted = imperial_sizes(columns) if is_imperial else {}
        features = Features(stored, run.frame, columns, "Polygon", run.area, converted)
        run.summary["trees"] = features.count
        run.layers.start(features, run.stage / "trees")

    @property
    def metric_names(self) -> list[str]:
        return list(tree_metrics(self._no_sums(), np.empty(0)))

    def _no_sums(self) -> pd.DataFrame:
        species = self.models.species_names
        names = [
            *CrownProduct.columns,
            *(f"p_{name}" for name in species),
            *([TREE_BASAL_AREA] if self.models.dbh else []),
        ]
        return tree_sums(pd.DataFrame(columns=names), np.empty(0, int), 0, species)

    def cell_metrics(self, grid: Grid, index: np.ndarray, scanned: np.ndarray) -> pd.DataFrame:
        """For the cells that `index` numbers, of a `grid` in metres. `scanned` is a share of each."""
        species, names = self.models.species_names, self._no_sums().columns
        sums = np.zeros((grid.rows * grid.columns, len(names)))
        for trees in self.trees.tables(grid.bounds):
            cells = cell_numbers(grid, trees["x"].to_numpy(copy=True), trees["y"].to_numpy(copy=True))
            used, place = np.unique(cells[cells >= 0], return_inverse=True)
            sums[used] += tree_sums(trees[cells >= 0], place, len(used), species).to_numpy()
        # In a sliver at the survey's edge, one top more or less would swamp an amount a hectare.
        area = np.where(scanned >= _LEAST_SCANNED, scanned * grid.width * grid.height, np.nan)
        return tree_metrics(pd.DataFrame(sums[index], columns=names), area)


def _is_other_forest(detected: Detected, models: TreeModels) -> bool:
    """Judged once for the survey, so that no block's edge shows in the species."""
    if models.species is None or not detected.stored.chunks:
        return False
    sample = detected.sample()
    models.species.warn_of_density(sample)
    if is_other := models.species.is_other_forest(sample):
        log.warning(
            "These trees are unlike those that the species model learned from, so their species is unknown: "
            "this is another forest, or another kind of scan. Fit a model to labelled trees from here."
        )
    return is_other


@dataclass(frozen=True, eq=False)
class _TreePredictor:
    detected: Detected
    models: TreeModels
    yields: Yields
    level: float
    folder: Path
    is_other_forest: bool

    def __call__(self, block: int) -> str:
        """Store a block's trees again, with their predictions. Returns the name of the chunk."""
        path = result_path(self.folder, self.detected.stored.key, Chunk(block).name)
        if not is_whole(path):  # unless a stopped run did
            path.parent.mkdir(parents=True, exist_ok=True)
            write_arrays(self._predicted(block), path)
        return path.name

    def _predicted(self, block: int) -> Arrays:
        arrays = self.detected.arrays(block)
        trees = self.models.predict(self.detected.in_block(block), self.level)
        trees = trees.iloc[np.searchsorted(trees["tree_id"], arrays["tree_id"])].reset_index(drop=True)
        predicted = trees.filter(_PREDICTED).join(trees.filter(regex="^p_"))
        if TREE_DBH in trees and self.yields.gives_amounts:
            sizes = Trees.of(trees[TREE_DBH], trees["height_m"], trees.get("species", ""))
            amounts = self.yields.of(sizes).trees.drop(
                columns=[] if self.yields.gives_volume else ["volume_m3"]
            )
            predicted = predicted.join(amounts.rename(columns={"volume_m3": TREE_VOLUME}))
        if self.models.species is not None:
            predicted["species"] = self.models.known_species(trees, self.is_other_forest)
        columns = {
            str(name): column.to_numpy(None if pd.api.types.is_numeric_dtype(column) else object)
            for name, column in predicted.items()
        }
        columns = {name: each.astype(str) if each.dtype == object else each for name, each in columns.items()}
        return {name: arrays[name] for name in (*CrownProduct.columns, *OUTLINES)} | columns
