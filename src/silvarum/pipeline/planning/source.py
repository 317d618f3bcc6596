"""Points, or a raster of metrics, opened as a `ForestGrid` with a folder to write in."""

from __future__ import annotations

import dataclasses
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pyproj

from silvarum.area.non_forest import Mask
from silvarum.area.stands.stand_map import polygons_in
from silvarum.canopy.metrics import MetricSet
from silvarum.engine.resources import Resources
from silvarum.errors import InputError, listing
from silvarum.geo import rasters
from silvarum.geo.crs import metres_per_unit, parse_crs
from silvarum.geo.fit import is_fit, utm_zone_at
from silvarum.geo.grid import Grid
from silvarum.geo.moves import differs, reproject_bounds
from silvarum.geo.rasters import TILE, Raster, RasterFile, RasterWriter, name_of, open_raster, paths_of
from silvarum.geo.resample import resample
from silvarum.outputs import PathLike
from silvarum.paths import matching
from silvarum.pipeline.land import Land, MaskSource, ScannedShare, WaterAndBuildings
from silvarum.pipeline.maps import Maps, RasterOutput
from silvarum.pipeline.planning.forest_grid import ForestGrid
from silvarum.pipeline.survey.layers import implied_crs
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.run import Folder, survey_run
from silvarum.points import survey as surveys

log = logging.getLogger(__name__)

CELL_M = 20.0
# What describes a forest, where the input is points or a `metrics.tif` of ours.
STRUCTURE_BANDS = ("zq90", "pzabove2", "zsd")
_KNOWN_BANDS = ("dominant_height_m", "cover", "zmean")  # measured too, to describe stands and plots by
_OF_RASTERS_TOO = {"crs", "to_crs", "area", "workers", "memory", "chunk_size", "scheduler"}

PLANNING_HELP = """
source
    LAS, LAZ or COPC files, folders and globs: together, one survey. Or a raster of metrics, with any bands.
mask
    Land that is not forest: polygons, or a raster that is not 0 there.
forest
    The only land that is forest: polygons, or a raster that is not 0 there.
bands
    The metrics or bands that describe the forest, with commas between. By default, heights and cover from
    points or from the metrics.tif of `measure`, and every band of any other raster.
cell
    The cell size of the metrics made from points, in metres. By default 20.
"""


@dataclass(frozen=True, kw_only=True)
class PlanningInput:
    """What the user gave; see `PLANNING_HELP`. The last three fields are the command's own choices."""

    source: Any
    options: SurveyOptions
    mask: Any = None
    forest: Any = None
    bands: Sequence[str] | None = None
    cell: float | None = None
    default_bands: Sequence[str] = STRUCTURE_BANDS
    products: Sequence[str] = ()  # dtm and chm, if it has a use for them
    resolution: float = 2.0  # of those, in metres


@dataclass(frozen=True, eq=False)
class PlanningRun:
    """A forest, whose files last until the run ends. What is written in `stage` is then published."""

    forest: ForestGrid
    resources: Resources
    folder: Folder
    stage: Path
    scratch: Path
    summary: dict[str, Any]  # of the survey; empty for a raster
    survey: surveys.Survey | None

    def placed(self, shapes: gpd.GeoSeries, name: str) -> gpd.GeoSeries:
        """A user's shapes with their CRS: their own, or else the one that the input implies."""
        crs = shapes.crs or self.forest.crs
        if self.survey is not None:
            crs = implied_crs(shapes, self.survey, name)
        return shapes.set_crs(crs, allow_override=True)


@contextmanager
def planning_run(
    given: PlanningInput,
    output: PathLike | None = None,
    *,
    command: str = "",
    names: Sequence[str] = (),
    inputs: Sequence[object] = (),
    overwrite: bool = False,
) -> Iterator[PlanningRun]:
    """Open the input, and reserve `names` in the output folder, which is temporary if there is none."""
    opener = _from_raster if is_raster(given.source) else _from_points
    inputs = [*inputs, given.mask, given.forest]
    with (
        tempfile.TemporaryDirectory(prefix="silvarum-", ignore_cleanup_errors=True) as scratch,
        opener(given, output, command, names, inputs, overwrite, Path(scratch)) as run,
    ):
        yield run


def is_raster(source: Any) -> bool:
    """Whether the input is a raster, or a folder or glob of raster tiles with no point files among them."""
    sources = _as_list(source)
    if all(isinstance(each, Raster | RasterFile) for each in sources):
        return bool(sources)
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        return False
    paths = [path for each in sources for path in matching(each) or [Path(each)]]
    suffixes = {
        file.suffix.lower() for path in paths for file in (path.iterdir() if path.is_dir() else [path])
    }
    return bool(suffixes & {*rasters.SUFFIXES}) and not suffixes & surveys.SUFFIXES


def _as_list(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


@contextmanager
def _from_points(
    given: PlanningInput,
    output: PathLike | None,
    command: str,
    names: Sequence[str],
    inputs: Sequence[object],
    overwrite: bool,
    scratch: Path,
) -> Iterator[PlanningRun]:
    cell = CELL_M if given.cell is None else given.cell
    chosen = MetricSet.of(given.bands or given.default_bands).names
    maps = Maps(["metrics", *given.products], given.resolution, cell, MetricSet.of([*chosen, *_KNOWN_BANDS]))
    sources = [MaskSource.read(each) for each in (given.mask, given.forest)]
    with survey_run(
        given.source, output, given.options, command=command, inputs=inputs, overwrite=overwrite
    ) as run:
        run.reserve(names)
        mask, forest = (each.on(run.survey) if each else None for each in sources)
        classes = RasterOutput(WaterAndBuildings(cell), cell, ["non_forest"], ["1"])
        shares = RasterOutput(ScannedShare(cell), cell, ["scanned"], ["1"])
        paths, (classed, covered) = maps.make(run, [classes.product, shares.product], into=scratch)
        made = {name: open_raster(path) for name, path in paths.items()}
        non_forest = open_raster(classes.write(classed, run, scratch / "classed")) if classed.chunks else None
        grid = ForestGrid(
            made["metrics"],
            chosen,
            Land(non_forest, mask, forest),
            scanned=open_raster(shares.write(covered, run, scratch / "scanned")),
            dtm=made.get("dtm"),
            chm=made.get("chm"),
            boxes=covered.boxes / run.frame.xy_unit,
        )
        yield PlanningRun(grid, run.resources, run.folder, run.stage, scratch, run.summary, run.survey)


@contextmanager
def _from_raster(
    given: PlanningInput,
    output: PathLike | None,
    command: str,
    names: Sequence[str],
    inputs: Sequence[object],
    overwrite: bool,
    scratch: Path,
) -> Iterator[PlanningRun]:
    options = given.options
    _refuse_options_of_points(given)
    raster = _one_raster(_as_list(given.source))
    bands = _chosen_bands(raster, given)
    folder = Folder(output)
    outputs = folder.outputs(command, overwrite, [*paths_of([raster]), options.dtm, options.area, *inputs])
    outputs.reserve(names)
    raster = _with_crs(raster, options)
    metrics = _in_fit_crs(raster, options, scratch)

    def laid(source: Any) -> Mask | None:
        if (mask := MaskSource.read(source)) is None:
            return None
        if isinstance(mask.source, Raster | RasterFile):
            return Mask(mask.source)
        shapes = mask.source.set_crs(mask.source.crs or raster.crs)
        return Mask.of_polygons(polygons_in(shapes, metrics.crs, mask.name).to_numpy())

    grid = ForestGrid(metrics, bands, Land(None, laid(given.mask), laid(given.forest)), laid(options.area))
    resources = Resources.given(options.workers, options.memory, options.scheduler)
    with resources.connected() as connected, outputs.staged() as stage:
        yield PlanningRun(grid, connected, folder, stage, scratch, {}, None)


def _refuse_options_of_points(given: PlanningInput) -> None:
    """But for --dtm, where the command has a use for terrain."""
    allowed = _OF_RASTERS_TOO | ({"dtm", "dtm_unit"} if "dtm" in given.products else set())
    changed = [
        field.name
        for field in dataclasses.fields(SurveyOptions)
        if field.name not in allowed and _differs(getattr(given.options, field.name), field.default)
    ]
    if given.cell is not None:
        changed.append("cell")
    if changed:
        flags = listing([f"--{name.replace('_', '-')}" for name in changed])
        raise InputError(f"{flags}: only for points, but the input is a raster. Leave that out.")


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else value != default


def _one_raster(sources: list[Any]) -> Raster | RasterFile:
    if len(sources) == 1:
        only = sources[0]
        is_measured = isinstance(only, str | os.PathLike) and (Path(only) / "metrics.tif").is_file()
        return open_raster(Path(only) / "metrics.tif" if is_measured else only)
    from silvarum.geo.tiles import RasterTiles

    if not all(isinstance(each, str | os.PathLike) for each in sources):
        raise InputError("Give one raster of metrics, with all the bands, or the files of its tiles.")
    return RasterTiles.of(
        [rasters.open_file(path) for each in sources for path in rasters.raster_files(each)]
    )


def _chosen_bands(raster: Raster | RasterFile, given: PlanningInput) -> list[str]:
    """Our own metrics include counts of points and intensities, which follow flight lines, not forest."""
    names = {name.lower(): name for name in raster.names}
    if given.bands:
        if absent := [name for name in given.bands if name.lower() not in names]:
            raise InputError(
                f"--bands {listing(absent)}: {name_of(raster)} has only {listing(raster.names, 40)}."
            )
        return list(dict.fromkeys(names[name.lower()] for name in given.bands))
    is_ours = {"n", "area", *given.default_bands} <= set(raster.names)
    return list(given.default_bands if is_ours else raster.names)


def _with_crs(raster: Raster | RasterFile, options: SurveyOptions) -> Raster | RasterFile:
    if options.crs is None:
        if raster.crs is None:
            raise InputError(
                f"{name_of(raster)} does not say what CRS it is in. Add --crs, as in --crs EPSG:26917; "
                "or --crs local for metres with no CRS."
            )
        return raster
    is_local = str(options.crs).strip().lower() == "local"
    return replace(raster, crs=None if is_local else parse_crs(options.crs))


def _in_fit_crs(raster: Raster | RasterFile, options: SurveyOptions, scratch: Path) -> Raster | RasterFile:
    """Degrees and Web Mercator go to UTM, as points do, on square cells of about the same area."""
    if raster.crs is None:
        return raster
    west, south, east, north = raster.grid.bounds
    middle = (west + east) / 2, (south + north) / 2
    crs: pyproj.CRS = raster.crs if options.to_crs is None else parse_crs(options.to_crs)
    if options.to_crs is None and not is_fit(crs, *middle):
        crs = utm_zone_at(crs, *middle)
    if not differs(raster.crs, crs):
        return raster
    if not crs.is_projected:
        raise InputError(f"--to-crs {options.to_crs} is not a projected CRS.")
    cell = raster.grid.window(raster.grid.rows // 2, raster.grid.columns // 2, 1, 1)
    left, bottom, right, top = reproject_bounds(cell.bounds, raster.crs, crs)
    size = float(f"{np.sqrt((right - left) * (top - bottom)):.2g}")
    grid = Grid.covering(reproject_bounds(raster.grid.bounds, raster.crs, crs), size)
    log.info("The metrics are moved to %s, on cells of %.3g m.", crs.name, size * metres_per_unit(crs))
    path = scratch / "reprojected.tif"
    with RasterWriter(path, grid, crs, raster.names, raster.units, styled=False) as writer:
        for block in grid.blocks(TILE):
            writer.write(resample(raster, block, crs, "nearest").values, block)
    return open_raster(path)
