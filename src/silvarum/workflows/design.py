"""`silvarum design`."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import pandas as pd

from silvarum.area.field import plots as field_plots
from silvarum.area.field.visits import EXISTING, PLANNED, SPARE
from silvarum.area.planning.existing import ExistingPlots
from silvarum.area.planning.plot_lattice import PlotSpacing
from silvarum.area.planning.plot_sample import SampleSize
from silvarum.area.planning.precision import Precision
from silvarum.errors import InputError
from silvarum.geo.crs import named_unit
from silvarum.geo.elevations import open_elevations
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.geo.styles import style_plots
from silvarum.geo.vectors import read_layer, write_layer
from silvarum.outputs import write_json
from silvarum.pipeline.planning.candidates import BACKDROP, CHANCE
from silvarum.pipeline.planning.field_plan import FieldPlan, PlanRequest, plan_sample
from silvarum.pipeline.planning.forest_grid import ForestGrid
from silvarum.pipeline.planning.source import PLANNING_HELP, PlanningInput, is_raster, planning_run
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.report.field_plan import FieldMap, plan_lines
from silvarum.report.gpx import write_waypoints
from silvarum.tables.read import read_table
from silvarum.tables.renames import check_renames
from silvarum.tables.write import write_csv
from silvarum.workflows.options.groups import with_help
from silvarum.workflows.options.survey import survey_command

if TYPE_CHECKING:
    from silvarum.arguments import (
        CrsSource,
        Names,
        OutputPath,
        PlanningSource,
        Renames,
        TableSource,
        VectorSource,
    )

log = logging.getLogger(__name__)

BANDS = ("zmean", "zq50", "zq90", "pzabove2", "zsd")
FILES = ("plots.csv", "plots.gpkg", "plots.gpx", "trees.csv", "map.pdf", "summary.json")
TREE_COLUMNS = ("plot_id", "tree_id", "species", "dbh_cm", "height_m", "status")
_USUAL_WALK_M = 500.0
_COLOURS = {PLANNED: "#c1121f", SPARE: "#ffffff", EXISTING: "#1d4e89"}
_SYMBOLS = {PLANNED: "Flag, Red", SPARE: "Flag, Green", EXISTING: "Flag, Blue"}  # as Garmin names them


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """The plots as points, with the columns of plots.csv. `paths` has any files by name."""

    plots: gpd.GeoDataFrame
    paths: dict[str, Path]
    summary: dict[str, Any]
    text: str


@survey_command()
@with_help(PLANNING_HELP)
def design(
    source: PlanningSource,
    *,
    count: int | None = None,
    error: float | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    radius: float = 11.28,
    min_distance: float | None = None,
    cluster: int = 1,
    cluster_spacing: float = PlotSpacing.cluster_spacing,
    spares: int = 0,
    roads: VectorSource | None = None,
    max_walk: float | None = None,
    max_slope: float | None = None,
    existing: TableSource | None = None,
    plots_crs: CrsSource | None = None,
    column: Renames | None = None,
    model_error: float = Precision.model_error,
    level: float = 0.95,
    mask: VectorSource | None = None,
    forest: VectorSource | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    seed: int = 0,
    **options: Any,
) -> SampleDesign:
    """Draw a probability sample of field plots, spread over the forest's structure and over the ground.

    Filled in, its plots.csv and trees.csv go into `inventory`, which then uses design-based estimators.

    Parameters
    ----------
    count
        How many plots to draw.
    error
        In place of a count: the error to allow in the whole area's volume, in percent, as half its interval.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    radius
        The plots' radius in metres. The default gives 400 m².
    min_distance
        The least distance between plots' centres, or between clusters, in metres. By default, two radii.
    cluster
        How many plots make a cluster. They stand in a square.
    cluster_spacing
        The metres between neighbouring plots of a cluster.
    spares
        How many spare plots to add, for those that cannot be reached.
    roads
        A layer of the roads that the crew can drive.
    max_walk
        The longest way from those roads to a plot, in metres as the crow flies. By default 500.
    max_slope
        The steepest ground for a plot, in degrees. With a raster of metrics, it needs --dtm.
    existing
        Plots that are already measured. The new ones go mostly where the forest is least like them.
    plots_crs
        The CRS of those plots, if it is not the forest's.
    column
        Their columns' names, where they are not ours, as in plot_id=Name.
    model_error
        The RMSE to assume for a volume model on one plot, in percent of the mean.
    level
        The share of intervals that should hold the true value.
    seed
        Seeds the draw. Drawing again until the plots suit you spoils the sample.
    """
    survey_options = SurveyOptions(**options)
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    request = PlanRequest(
        size=SampleSize(count, error, spares),
        layout=PlotSpacing(
            radius, 2 * radius if min_distance is None else min_distance, cluster, cluster_spacing
        ),
        precision=Precision(model_error, level, cluster),
        roads=_read_roads(roads, max_walk),
        max_walk=_USUAL_WALK_M if max_walk is None else max_walk,
        max_slope=max_slope,
        elevations=_read_terrain(source, max_slope, survey_options),
        existing=_read_existing(existing, plots_crs, column),
        seed=seed,
    )
    request.size.first_count(request.precision)  # refused now, and not after the pass
    given = PlanningInput(
        source=source,
        options=survey_options,
        mask=mask,
        forest=forest,
        bands=bands,
        cell=cell,
        default_bands=BANDS,
        products=["chm"] if max_slope is None else ["chm", "dtm"],
    )
    inputs = [roads, existing]
    with planning_run(
        given, output, command="design", names=FILES, inputs=inputs, overwrite=overwrite
    ) as run:
        plan = plan_sample(run, request)
        summary = {**plan.summary(), "bands": list(run.forest.bands), "survey": run.summary or None}
        names = []
        if output is not None:
            _write(plan, run.forest, run.stage)
            names = summary["outputs"] = sorted(
                [*(path.name for path in run.stage.iterdir() if path.suffix != ".qml"), "summary.json"]
            )
            write_json(summary, run.stage / "summary.json")
    paths = {name: run.folder.path / name for name in names}
    lines = [*run.summary.get("notes", []), *plan_lines(summary)]
    if paths:
        lines.append(f"In the field, fill in trees.csv, and `visited` in plots.csv. Map: {paths['map.pdf']}")
    return SampleDesign(plan.plots, paths, summary, "\n".join(lines))


def _read_roads(roads: VectorSource | None, max_walk: float | None) -> gpd.GeoSeries | None:
    if max_walk is not None and not 0 < max_walk <= 100_000:
        raise InputError(f"--max-walk {max_walk:g} is not above 0 and at most 100,000 metres.")
    if roads is None:
        if max_walk is not None:
            raise InputError("--max-walk is measured from roads. Give them with --roads.")
        return None
    shapes = read_layer(roads).geometry
    shapes = shapes[~(shapes.isna() | shapes.is_empty)]
    if shapes.empty:
        raise InputError("The layer of --roads has no features. Check the file.")
    return shapes.force_2d().make_valid().explode(ignore_index=True)


def _read_terrain(
    source: PlanningSource, max_slope: float | None, options: SurveyOptions
) -> Raster | RasterFile | None:
    """Points bring their own terrain."""
    if max_slope is not None and not 0 < max_slope < 90:
        raise InputError(f"--max-slope {max_slope:g} is not between 0 and 90 degrees. 100% is 45°.")
    if max_slope is None or not is_raster(source):
        return None
    if options.dtm is None:
        raise InputError("--max-slope needs the terrain. Give it with --dtm, or start from points.")
    unit = None if options.dtm_unit is None else named_unit(options.dtm_unit)
    if unit is None and options.dtm_unit is not None:
        raise InputError(f"--dtm-unit must be m, ft, us-ft, dm, cm or mm, not '{options.dtm_unit}'.")
    return open_elevations(options.dtm, unit)


def _read_existing(
    existing: TableSource | None, crs: CrsSource | None, renames: Renames | None
) -> ExistingPlots | None:
    if existing is None:
        if crs is not None or renames:
            raise InputError("--plots-crs and --column describe the plots of --existing, but there are none.")
        return None
    table = read_table(existing, field_plots.COLUMNS, renames=renames)
    plots = ExistingPlots.read(table, crs)
    check_renames(renames, [table])
    return plots


def _write(plan: FieldPlan, forest: ForestGrid, folder: Path) -> None:
    plots, overviews = plan.plots, plan.candidates.overviews
    write_csv(pd.DataFrame(plots.drop(columns="geometry")), folder / "plots.csv")
    write_layer(plots.drop(columns=["fid", "geom"], errors="ignore"), folder / "plots.gpkg")
    style_plots(folder / "plots.gpkg", _COLOURS)
    write_csv(pd.DataFrame(columns=list(TREE_COLUMNS)), folder / "trees.csv")
    if plots["lon"].notna().all():
        strata = (", stratum " + plots["stratum"].astype("string")).fillna("")
        about = {"name": plots["plot_id"], "desc": plots["role"] + strata, "sym": plots["role"].map(_SYMBOLS)}
        write_waypoints(plots[["lon", "lat"]].assign(**about), folder / "plots.gpx")
    else:
        log.warning("With no CRS there is no latitude or longitude, and so no plots.gpx.")
    backdrop_name = f"Canopy height, m ({forest.height_band})" if forest.height_band else forest.bands[0]
    backdrop, chance = overviews.values[BACKDROP], overviews.values[CHANCE]
    FieldMap(plots, plan.roads, overviews.grid, backdrop, backdrop_name, chance).write(folder / "map.pdf")
