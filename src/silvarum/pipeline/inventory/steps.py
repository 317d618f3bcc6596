"""An inventory's two steps: get a model, then apply it to the survey."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import shapely

from silvarum.area.ceilings import require_natural_stocking
from silvarum.area.models import fitting
from silvarum.area.scanned import PIXEL_M
from silvarum.area.stands.stand_map import whole_area
from silvarum.area.stands.sums import StandSums, Zones
from silvarum.engine.footprints import TOLERANCE
from silvarum.errors import InputError
from silvarum.estimation.composition import StandMakeup
from silvarum.estimation.stand_table import StandTable, area_columns, stand_table
from silvarum.geo.moves import reproject_points
from silvarum.geo.rasters import open_raster
from silvarum.pipeline.inventory.chain import NO_CROWNS
from silvarum.pipeline.inventory.drawn import drawn_stand_map
from silvarum.pipeline.inventory.get_model import get_model
from silvarum.pipeline.inventory.job import InventoryJob
from silvarum.pipeline.inventory.maps import FOREST_MAP, BlockMapper, make_maps
from silvarum.pipeline.inventory.models import ScanOnly
from silvarum.pipeline.inventory.scan import InventoryScan
from silvarum.pipeline.inventory.settings import Inputs, Settings
from silvarum.pipeline.inventory.stands import canopy_columns
from silvarum.pipeline.inventory.trees import TreeTable
from silvarum.pipeline.land import Land
from silvarum.pipeline.overviews import Overviews
from silvarum.pipeline.plots.table import scanned_boxes
from silvarum.pipeline.survey.run import SurveyRun
from silvarum.points.las import LasFile

_HEAVIEST = 20  # stands: of which some may be slivers, and those are allowed more


@dataclass(frozen=True, eq=False)
class Findings:
    """An inventory's results, but for its rasters, and the layers that `run.layers` is writing."""

    cell_m: float
    model: ScanOnly
    stands: StandTable
    overviews: Overviews
    makeup: dict[str, pd.DataFrame]  # the stands' species, diameters and products, by file name


def run_inventory(run: SurveyRun, inputs: Inputs, settings: Settings) -> Findings:
    """Measure, model, map and sum by stand. Rasters and layers are written on the way."""
    if too_sparse := run.examination.too_sparse:
        chain = inputs.chain
        if chain.trees.species or chain.trees.dbh:
            raise InputError(f"The models that were given need single trees. {too_sparse}")
        inputs = replace(inputs, chain=replace(chain, crowns=NO_CROWNS))
        settings = replace(settings, maps=settings.maps.without_trees())
    with TemporaryDirectory(dir=run.stage) as scratch, fitting():
        job = InventoryJob.placed(run, inputs, settings, Path(scratch))
        model, scan = get_model(job)
        return apply_model(model, scan, job)


def apply_model(model: ScanOnly, scan: InventoryScan, job: InventoryJob) -> Findings:
    """Describe the detected trees, map the cells, and sum both by stand."""
    run, settings = job.run, job.settings
    trees = None
    if scan.trees is not None:
        yields = job.inputs.chain.yields
        trees = TreeTable.predict(
            scan.trees,
            model.trees,
            yields,
            settings.level,
            run,
            scan.checkpoints.folder,
            species_from_elsewhere=job.inputs.chain.trees.species is not None,
        )
        trees.write(run, settings.is_imperial)
    if settings.delineator is not None:
        stand_map = drawn_stand_map(settings.delineator, scan, job)
    else:
        stand_map = job.stand_map or whole_area(_outline(run, scan), run.frame.crs)
    zones = Zones(stand_map.shapes.to_numpy(), run.frame.xy_unit)
    mapper = BlockMapper(
        metrics=open_raster(scan.paths["metrics"]),
        scanned=scan.scanned,
        dtm=open_raster(scan.paths["dtm"]),
        cell_m=scan.cell_m,
        land=Land(scan.water_and_buildings, job.mask, job.forest),
        covariates=job.covariates,
        models=model.maps,
        trees=trees,
        zones=zones,
        level=settings.level,
        is_imperial=settings.is_imperial,
    )
    tags = {name: f"{value:g}" for name, value in {"level": settings.level, **model.stated}.items()}
    sums, overviews = make_maps(mapper, scan.boxes, scan.checkpoints, run.stage, tags, run.resources)
    if not sums.forest_m2[-1]:
        raise InputError(
            "No scanned forest is left to report on. Check --stands, --mask and --forest, and their CRS."
        )
    _require_natural_stands(sums, [*(f"stand {name}" for name in stand_map.ids), "the whole area"])

    figures = model.figures(sums, zones)
    columns = [area_columns(sums), figures]
    tables = {}
    if model.maps is not None and model.maps.composition is not None:
        makeup = StandMakeup(sums.means(), figures, model.maps.composition)
        columns.append(makeup.columns())
        tables = makeup.tables(stand_map.ids)
    forest_map = open_raster(run.stage / f"{FOREST_MAP}.tif")
    layer = run.layers.features.get("trees" if trees else "tops")
    columns.append(canopy_columns(sums, zones, layer, forest_map, with_predictions=model.maps is None))
    stands = stand_table(stand_map, sums, pd.concat(columns, axis=1).assign(**model.stated), "scan")
    return Findings(scan.cell_m, model, stands, overviews, tables)


def _require_natural_stands(sums: StandSums, names: list[str]) -> None:
    for column, means in sums.means().items():
        for zone in means.nlargest(_HEAVIEST).index.union([len(names) - 1]):
            require_natural_stocking(str(column), means[zone], names[zone], sums.forest_m2[zone])


def _outline(run: SurveyRun, scan: InventoryScan) -> shapely.Geometry:
    """The area that stands in for a stand map: `--area`, or the files' boxes."""
    if run.area is not None:
        return shapely.transform(run.area, lambda points: points / run.frame.xy_unit)
    margin = TOLERANCE / run.frame.xy_unit
    tiles = [_tile(file, box, margin) for file, box in zip(*scanned_boxes(run), strict=True)]
    outline = shapely.buffer(shapely.union_all(tiles), -margin, join_style="mitre")
    parts = shapely.box(*scan.boxes.T)
    if 0 < shapely.area(parts).sum() < outline.area / 2:  # a file holds places that lie far apart
        seam = PIXEL_M / run.frame.xy_unit  # between the points of two blocks
        return shapely.union_all(shapely.buffer(parts, seam, join_style="mitre")).buffer(
            -seam, join_style="mitre"
        )
    return outline


def _tile(file: LasFile, box: shapely.Geometry, margin: float) -> shapely.Geometry:
    """A file's `box`. Reprojection turns a tile, which then leaves that box's corners empty."""
    if file.reprojection is None or file.stored is None:
        return box
    if not np.allclose(box.bounds, file.bounds, rtol=0, atol=2 * margin):  # its header's bounds were false
        return box
    own = shapely.box(*file.stored.bounds)
    corners = shapely.get_coordinates(shapely.segmentize(own, own.length / 32 or 1))
    moved = reproject_points(corners[:, 0], corners[:, 1], file.reprojection.source, file.reprojection.target)
    return shapely.buffer(shapely.polygons(np.column_stack(moved)), margin, join_style="mitre")
