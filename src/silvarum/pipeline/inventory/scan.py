"""The inventory's one pass over the points: `measure`'s products, the plots' metrics and the trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvarum.engine.job import Product
from silvarum.engine.run import Stored
from silvarum.geo.rasters import Raster, RasterFile, open_raster
from silvarum.pipeline.inventory.checkpoints import Checkpoints
from silvarum.pipeline.inventory.job import InventoryJob
from silvarum.pipeline.land import ScannedShare, WaterAndBuildings
from silvarum.pipeline.maps import RasterOutput
from silvarum.pipeline.survey.run import SurveyRun
from silvarum.pipeline.trees.detected import DescribedCrownProduct, Detected
from silvarum.points.acquisitions import Acquisition


@dataclass(frozen=True, eq=False)
class InventoryScan:
    """What the pass measured. `paths` has `measure`'s files by name."""

    cell_m: float
    paths: dict[str, Path]
    scanned: Raster | RasterFile  # the share of each cell
    boxes: np.ndarray  # around each block's points, in the CRS's units
    water_and_buildings: Raster | RasterFile | None
    trees: Detected | None
    more: Sequence[Stored]  # the results of `scan_survey`'s `more`
    checkpoints: Checkpoints


def scan_survey(
    job: InventoryJob, cell_m: float, more: Sequence[Product] = (), may_learn_species: bool = False
) -> InventoryScan:
    """Measure the survey on cells of `cell_m`, and make `more` products in the same pass."""
    run = job.run
    maps = replace(job.settings.maps, cell=cell_m)
    crowns = job.inputs.chain.product(run.survey, may_learn_species)
    if crowns is not None:
        maps = replace(maps, products=[name for name in maps.products if name != "trees"])
    classes = RasterOutput(WaterAndBuildings(cell_m), cell_m, ["non_forest"], ["1"])
    shares = RasterOutput(ScannedShare(cell_m), cell_m, ["scanned"], ["1"])
    paths, (classed, covered, *results) = maps.make(
        run, [classes.product, shares.product, *more, *filter(None, [crowns])]
    )
    variables = crowns.variables if isinstance(crowns, DescribedCrownProduct) else ()
    trees = Detected(results.pop(), variables) if crowns else None
    non_forest = None
    if classed.chunks:
        non_forest = open_raster(classes.write(classed, run, job.scratch / "non_forest"))
    scanned = open_raster(shares.write(covered, run, job.scratch / "scanned"))
    boxes = covered.boxes / run.frame.xy_unit
    return InventoryScan(
        cell_m, paths, scanned, boxes, non_forest, trees, results, Checkpoints.after_scan(job)
    )


def flight_names(run: SurveyRun) -> list[str]:
    files = [file for file in run.survey.files if file.count]
    return sorted(
        {each.name for each in run.resources.map(Acquisition.of, files, label="Reading flight dates")}
    )
