"""`silvarum inventory`: LiDAR and field plots to maps, stand figures and a report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import geopandas as gpd
import pandas as pd

from silvarum.area.climate.rules import check_rules
from silvarum.area.estimators import Recipe
from silvarum.canopy.metrics import METRICS, MetricSet
from silvarum.errors import InputError
from silvarum.estimation.saved import SavedInventory, check_kept, path_of
from silvarum.estimation.yields import VOLUME_HELP
from silvarum.geo.rasters import paths_of
from silvarum.geo.tiles import open_layers
from silvarum.learn.learners.members import require_learners
from silvarum.lists import name_list
from silvarum.outputs import write_json
from silvarum.pipeline.inventory import inputs as given
from silvarum.pipeline.inventory.chain import (
    CHAIN_HELP,
    TreeChain,
    given_tree_models,
    refuse_with_saved_models,
)
from silvarum.pipeline.inventory.settings import Inputs, Intensity, Settings
from silvarum.pipeline.inventory.steps import run_inventory
from silvarum.pipeline.land import MaskSource
from silvarum.pipeline.maps import DEFAULT_PRODUCTS, Maps, product_names
from silvarum.pipeline.planning.delineation import Delineator
from silvarum.pipeline.plots.table import PLOT_METRICS
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.run import survey_run
from silvarum.tables.renames import check_renames
from silvarum.tables.table import Table
from silvarum.trees.segmentation.classic import CrownRule
from silvarum.trees.segmentation.detector import Segmenter3D
from silvarum.workflows.inventory import fvs_database, outputs
from silvarum.workflows.inventory.project_runs import runs_projects
from silvarum.workflows.measure import Measured
from silvarum.workflows.options.equations import EquationOptions, read_yields
from silvarum.workflows.options.field import FIELD_HELP, POSITION_HELP, FieldOptions
from silvarum.workflows.options.groups import split_off, with_help
from silvarum.workflows.options.survey import survey_command

if TYPE_CHECKING:
    from silvarum.arguments import (
        MetricNames,
        ModelSource,
        Names,
        OutputPath,
        PointSource,
        RasterSources,
        TableSource,
        VectorSource,
    )


@dataclass(frozen=True, eq=False)
class Inventory(Measured):
    """The tables in memory. `paths` has every map by name, and `raster("basal_area")` loads one."""

    plots: pd.DataFrame | None
    stands: gpd.GeoDataFrame
    text: str
    tables: dict[str, pd.DataFrame]  # stand_trees, stand_species and the like, where there are any


@runs_projects
@survey_command(groups=[EquationOptions, FieldOptions])
@with_help(FIELD_HELP, VOLUME_HELP, CHAIN_HELP, POSITION_HELP)
def inventory(
    points: PointSource,
    *,
    plots: TableSource | None = None,
    trees: TableSource | None = None,
    stands: VectorSource | None = None,
    stems: TableSource | ModelSource | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    models: ModelSource | None = None,
    crowns: Literal["dalponte", "silva", "watershed", "3d", "none"] | CrownRule | Segmenter3D | None = None,
    species_model: ModelSource | None = None,
    dbh_model: ModelSource | None = None,
    dbh_equation: str | None = None,
    volume_equation: str | None = None,
    log_products: TableSource | None = None,
    wood: TableSource | None = None,
    attributes: Names | None = None,
    fvs: str | None = None,
    fvs_year: int | None = None,
    stand_id: str | None = None,
    delineate: bool = False,
    stand_size: float | None = None,
    keep_positions: bool = False,
    mask: VectorSource | None = None,
    forest: VectorSource | None = None,
    covariate: RasterSources | None = None,
    stand_attributes: Names | None = None,
    stand_type: str | None = None,
    categorical: Names | None = None,
    weather: TableSource | None = None,
    stations: TableSource | None = None,
    terrain: bool = False,
    coordinates: bool = False,
    intensity: Intensity = "auto",
    metrics: MetricNames | None = None,
    products: Names | None = None,
    cell: float | None = None,
    resolution: float = 1.0,
    estimator: Literal["auto", "model", "greg", "eblup"] = "auto",
    equal_probability: bool = False,
    level: float = 0.95,
    units: Literal["metric", "imperial"] = "metric",
    title: str = "Forest inventory",
    currency: str | None = None,
    show_plots: bool = False,
    budget: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Inventory:
    """Make basal-area, stem and volume maps, stand figures with intervals, and a report.

    Without field plots, it gives heights, cover and detected trees by stand.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one survey. Or a project file.
    stands
        The stand polygons. Without them or --delineate, the whole survey is one stand.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    attributes
        More to map and estimate, with commas between: columns of the plots, or columns of the tree list to
        sum a hectare. Each name ends in its unit, or is followed by it, as in cwd=m3/ha.
    fvs
        Also write FVS_Data.db, the stands' tree lists for this variant of the Forest Vegetation Simulator,
        such as PN.
    fvs_year
        The year that FVS starts from. By default that of the plots' dates, or else of the flight.
    stand_id
        The column that names the stand. By default stand_id, stand, id or name.
    delineate
        Draw the stands from the points, as `delineate` does, where there is no stand map.
    stand_size
        The mean area of those stands, in hectares. By default 5.
    mask
        Land that is not forest: polygons, or a raster that is not 0 there.
    forest
        The only land that is forest: polygons, or a raster that is not 0 there.
    covariate
        A raster whose bands are predictors too. Repeat it for several.
    stand_attributes
        Columns of the stand map to use as predictors, with commas between.
    stand_type
        A column of the stand map. Each type with enough plots gets a model of its own.
    categorical
        Covariate bands and stand attributes whose numbers are classes.
    weather
        Daily station weather, for climate indices as predictors.
    stations
        The weather stations.
    terrain
        Use slope and aspect as predictors. Elevation always is one.
    coordinates
        Use x and y as predictors.
    intensity
        Whether intensity is a predictor. By default it is, unless the survey has several acquisitions.
    metrics
        More LiDAR metrics to use as predictors, or sets of them.
    products
        More of the products of `measure` to write, such as hillshade.
    cell
        The maps' cell size in metres. By default, about a plot's area; 20 without plots.
    resolution
        The cell size of the terrain and canopy models, in metres.
    estimator
        How to estimate stands. By default model-based, or GREG where a probability sample allows.
    equal_probability
        The plots are a simple random or systematic sample, of single plots or of clusters.
    level
        The share of intervals that should hold the true value.
    units
        With imperial, the report is in acres and feet, and the tables have them too.
    title
        The report's title.
    currency
        The money that the prices of --log-products are in, such as EUR, for the report and the workbook.
    show_plots
        Put the field plots on the report's map, and name them. Their places are often confidential.
    budget
        How many learners each stack fits. By default, the six or seven that suit the number of plots.
    seed
        Seeds the folds and the learners.
    """
    cruise = split_off(FieldOptions, options)
    export = fvs_database.chosen(fvs, fvs_year, options)
    chosen = split_off(EquationOptions, options)
    survey_options = SurveyOptions(**options)
    screens = cruise.screens()
    column = cruise.column
    yields = read_yields(chosen, stems, volume_equation, wood, column, log_products, seed)
    names = [*PLOT_METRICS, *name_list(metrics)]
    origin: given.Fieldwork | SavedInventory | None = None
    if models is None:
        tree_models = given_tree_models(species_model, dbh_model, dbh_equation)
        chain = TreeChain.fresh(crowns, tree_models, yields, has_plots=plots is not None)
    else:
        check_kept(models, output)
        refuse_with_saved_models(
            plots=plots, cell=cell, crowns=crowns, species_model=species_model, dbh_model=dbh_model,
            dbh_equation=dbh_equation,
        )  # fmt: skip
        origin = SavedInventory.load(models)
        chain = TreeChain.transferred(origin, yields)
        names += [name for name in origin.conditions.metrics if name in METRICS]
    wanted = MetricSet.of(names)
    maps = Maps(
        [*DEFAULT_PRODUCTS, *product_names(products)], resolution, Maps.cell if cell is None else cell, wanted
    )
    settings = Settings(
        maps=maps,
        cell_is_given=cell is not None,
        recipe=Recipe(by=stand_type, budget=budget, seed=seed),
        intensity=intensity,
        estimator=estimator,
        level=level,
        units=units,
        may_move_plots=not keep_positions,
        title=title,
        shows_plots=show_plots,
        flight_date=screens.flight_date,
        currency=currency or "",
        delineator=_delineator(delineate, stand_size, stands, seed),
    )

    field_tables: Sequence[Table] = ()
    if plots is not None:
        field = cruise.load(plots, trees, yields).with_attributes(name_list(attributes))
        field_tables = field.tables
        origin = given.Fieldwork.checked(field, screens, estimator, equal_probability)
        require_learners(len(field.plots), budget)
    elif trees is not None or attributes:
        raise InputError("--trees and --attributes need the field plots. Add --plots.")
    if export is not None:
        export = fvs_database.checked(export, origin, screens.flight_date)
    stand_map = given.read_stands(stands, stand_id, column)
    rules = origin.maps.each[0].model.climate_rules if isinstance(origin, SavedInventory) else ()
    climate, tables = given.read_climate(weather, stations, survey_options.crs, column, rules)
    rasters = open_layers(covariate)
    extras = given.Extras(
        rasters, stand_attributes or [], stand_type, categorical or [], climate, terrain, coordinates
    )
    extras.check(stand_map, has_model=origin is not None)
    if isinstance(origin, SavedInventory):
        origin.conditions.check_covariates(extras.has_any)
        check_rules(origin.conditions.covariates, rules, extras.climate_rules)
    tables += [*field_tables, *([stand_map.features] if stand_map else [])]
    check_renames(yields.other_renames(column), tables)
    inputs = Inputs(origin, stand_map, extras, MaskSource.read(mask), MaskSource.read(forest), chain, export)

    files = [
        plots,
        trees,
        stands,
        stems,
        None if models is None or isinstance(models, SavedInventory) else path_of(models),
        *(species_model, dbh_model, log_products, wood, chosen.equations),
        mask,
        forest,
        weather,
        stations,
        *paths_of(rasters),
    ]
    return _run(points, output, survey_options, inputs, settings, files, overwrite)


def _delineator(delineate: bool, size: float | None, stands: object, seed: int) -> Delineator | None:
    if not delineate:
        if size is not None:
            raise InputError("--stand-size is for stands that are drawn. Add --delineate.")
        return None
    if stands is not None:
        raise InputError(
            "--delineate draws stands where there is no map, so leave out --stands. To divide that map's "
            "polygons, first run `silvarum delineate` within them."
        )
    size = Delineator.size if size is None else size
    # Islets are kept, so that the totals are those of all the forest.
    return Delineator(size=size, keep_small=True, seed=seed, size_option="--stand-size")


def _run(
    points: PointSource,
    output: OutputPath | None,
    options: SurveyOptions,
    inputs: Inputs,
    settings: Settings,
    files: list[object],
    overwrite: bool,
) -> Inventory:
    with survey_run(points, output, options, command="inventory", inputs=files, overwrite=overwrite) as run:
        run.reserve([*settings.maps.file_names(run), *outputs.file_names(inputs)])
        findings = run_inventory(run, inputs, settings)
        run.output.signatures.clear()  # the report describes one run, so nothing of another stays beside it
        summary = outputs.summarise(findings, run.summary)
        stands = settings.in_units(findings.stands.stands)
        tables = {name: settings.in_units(table) for name, table in findings.makeup.items()}
        outputs.write_tables(run.stage, stands, findings.stands.own, tables)
        if inputs.fvs is not None:
            summary["fvs"] = fvs_database.write(run.stage, inputs.fvs, findings)
        plots = outputs.write_fit(run.stage, findings, settings)
        gist = outputs.write_report(run.stage, findings, settings, summary)
        run.layers.wait()
        summary["outputs"] = sorted(path.name for path in run.stage.iterdir())
        write_json(summary, run.stage / "summary.json")
        published = {path.name: run.folder.path / path.name for path in sorted(run.stage.iterdir())}
    paths = {path.stem: path for path in published.values() if path.suffix not in (".model", ".csv", ".qml")}
    if "fvs" in summary:
        gist += [fvs_database.described(summary["fvs"]), f"For FVS: {paths['FVS_Data']}"]
    text = "\n".join([*gist, f"Workbook: {paths['inventory']}", f"Report: {paths['report']}"])
    return Inventory(paths, summary, run.folder, plots, stands, text, tables)
