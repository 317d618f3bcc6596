"""Forest inventory from LiDAR and field plots."""

# `python scripts/write_stub.py` writes this file, from the functions' own signatures and docstrings.

import os
from typing import Any, Literal, overload

import geopandas as gpd
import numpy as np
import pandas as pd

from pathlib import Path
from silvarum.arguments import AreaSource
from silvarum.arguments import Cloud
from silvarum.arguments import CrsSource
from silvarum.arguments import FileSources
from silvarum.arguments import FrameLike
from silvarum.arguments import MetricNames
from silvarum.arguments import ModelSource
from silvarum.arguments import Names
from silvarum.arguments import Numbers
from silvarum.arguments import OutputPath
from silvarum.arguments import PlanningSource
from silvarum.arguments import PointSource
from silvarum.arguments import PredictorSources
from silvarum.arguments import Raster
from silvarum.arguments import RasterSource
from silvarum.arguments import RasterSources
from silvarum.arguments import Renames
from silvarum.arguments import Result
from silvarum.arguments import SchedulerSource
from silvarum.arguments import ShapesLike
from silvarum.arguments import SklearnRegressor
from silvarum.arguments import TableSource
from silvarum.canopy.models import Filled
from silvarum.canopy.models import Highest
from silvarum.canopy.models import PitFree
from silvarum.errors import InputError
from silvarum.geo.rasters import Raster
from silvarum.pipeline.survey.dry_run import DryRun
from silvarum.points.cloud import Cloud
from silvarum.stems.fitting import TaperFit
from silvarum.terrain.densify import Densification
from silvarum.terrain.ground import GroundFilter
from silvarum.terrain.ground import OpenAndRegrow
from silvarum.terrain.ground import Ptd
from silvarum.terrain.ground import Smrf
from silvarum.trees.crowns import Segmenter
from silvarum.trees.segmentation.classic import Dalponte
from silvarum.trees.segmentation.classic import Silva
from silvarum.trees.segmentation.classic import Watershed
from silvarum.trees.segmentation.detector import Segmenter3D
from silvarum.trees.tops import LocalMaxima
from silvarum.workflows.check import Checked
from silvarum.workflows.climate import ClimateResult
from silvarum.workflows.delineate import Delineation
from silvarum.workflows.dem.assess import DemAssessment
from silvarum.workflows.dem.compare import DemComparison
from silvarum.workflows.dem.correct import CorrectedDem
from silvarum.workflows.dem.fetch import Fetched
from silvarum.workflows.design import SampleDesign
from silvarum.workflows.ground import Classified
from silvarum.workflows.init import Started
from silvarum.workflows.inventory.command import Inventory
from silvarum.workflows.measure import Measured
from silvarum.workflows.model.assess import Assessment
from silvarum.workflows.model.compare import Comparison
from silvarum.workflows.model.fit import FittedModel
from silvarum.workflows.model.predict import Prediction
from silvarum.workflows.model.select import SelectedVariables
from silvarum.workflows.plots import PlotsResult
from silvarum.workflows.species.fit import FittedSpecies
from silvarum.workflows.species.predict import PredictedSpecies
from silvarum.workflows.stands import StandsResult
from silvarum.workflows.taper.compare import TaperComparison
from silvarum.workflows.taper.logs import TaperLogs
from silvarum.workflows.taper.predict import TaperPrediction
from silvarum.workflows.trees.dbh import Diameters
from silvarum.workflows.trees.describe import DescribedTrees
from silvarum.workflows.trees.gallery import Gallery
from silvarum.workflows.trees.sample import ReferencePlots
from silvarum.workflows.trees.score import Scored
from silvarum.workflows.trees.segment import Segmented
from silvarum.workflows.trees.train import TrainedSegmenter
from silvarum.workflows.trees.volume import TreeVolumes

__version__: str
__all__ = [
    'InputError',
    'demo',
    'init',
    'inventory',
    'check',
    'delineate',
    'design',
    'measure',
    'ground',
    'plots',
    'model_fit',
    'model_predict',
    'model_assess',
    'model_select',
    'model_compare',
    'climate',
    'stands',
    'trees_segment',
    'trees_train',
    'trees_score',
    'trees_describe',
    'trees_sample',
    'trees_gallery',
    'trees_dbh',
    'trees_volume',
    'species_fit',
    'species_predict',
    'taper_fit',
    'taper_predict',
    'taper_compare',
    'taper_logs',
    'dem_correct',
    'dem_assess',
    'dem_compare',
    'dem_fetch',
    'read',
    'clip',
    'classify_ground',
    'normalise',
    'terrain_model',
    'canopy_model',
    'tree_tops',
    'segment_trees',
    'grid_metrics',
    'cloud_metrics',
    'polygon_metrics',
    'load_model',
    'Cloud',
    'Raster',
    'OpenAndRegrow',
    'Smrf',
    'Ptd',
    'Densification',
    'Filled',
    'Highest',
    'PitFree',
    'LocalMaxima',
    'Dalponte',
    'Silva',
    'Watershed',
    'Segmenter3D',
    'DryRun',
]

def demo(
    *,
    output: OutputPath = ...,
    overwrite: bool = False,
    seed: int = 0,
    workers: int | None = None,
) -> Inventory:
    """Simulate a forest, its laser scan and its field plots, and run the whole inventory on them.

    Parameters
    ----------
    output
        The folder to write to. The simulated files, and the stands' true figures, go in its folder input.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    seed
        Another number gives another forest.
    workers
        How many cores to use. By default, all.

    Examples
    --------
    >>> import silvarum as sv
    >>> stands = sv.demo(output="demo").stands  # doctest: +SKIP
    """

def init(
    *,
    output: OutputPath = ...,
) -> Started:
    """Write a project file that lists and explains every option of `inventory`, which then runs it.

    Parameters
    ----------
    output
        The file to write. An existing one is never replaced.

    Examples
    --------
    >>> import silvarum as sv
    >>> started = sv.init(output="spruce.toml")
    """

@overload
def inventory(
    points: PointSource | Result,
    *,
    plots: OutputPath | FrameLike | Result | None = None,
    trees: OutputPath | FrameLike | Result | None = None,
    stands: OutputPath | FrameLike | ShapesLike | Result | None = None,
    stems: OutputPath | FrameLike | Result | ModelSource | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    models: ModelSource | None = None,
    crowns: Literal['dalponte', 'silva', 'watershed', '3d', 'none'] | Dalponte | Silva | Watershed | Segmenter3D | None = None,
    species_model: ModelSource | None = None,
    dbh_model: ModelSource | None = None,
    dbh_equation: str | None = None,
    volume_equation: str | None = None,
    log_products: OutputPath | FrameLike | Result | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    attributes: Names | None = None,
    fvs: str | None = None,
    fvs_year: int | None = None,
    stand_id: str | None = None,
    delineate: bool = False,
    stand_size: float | None = None,
    keep_positions: bool = False,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    covariate: RasterSources | Result | None = None,
    stand_attributes: Names | None = None,
    stand_type: str | None = None,
    categorical: Names | None = None,
    weather: OutputPath | FrameLike | Result | None = None,
    stations: OutputPath | FrameLike | Result | None = None,
    terrain: bool = False,
    coordinates: bool = False,
    intensity: Literal['auto', 'always', 'never'] = 'auto',
    metrics: MetricNames | None = None,
    products: Names | None = None,
    cell: float | None = None,
    resolution: float = 1.0,
    estimator: Literal['auto', 'model', 'greg', 'eblup'] = 'auto',
    equal_probability: bool = False,
    level: float = 0.95,
    units: Literal['metric', 'imperial'] = 'metric',
    title: str = 'Forest inventory',
    currency: str | None = None,
    show_plots: bool = False,
    budget: int | None = None,
    seed: int = 0,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    min_stand_height: float = 0.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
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
    plots
        Field plots, as CSV, Excel or a layer: plot_id, x, y (or lon, lat) and radius_m.
    trees
        The tree list: plot_id, dbh_cm, and any of species, height_m, status, distance_m, tally, volume_m3,
        expansion_factor_ha. Or FIA's TREE table, with its PLOT table as the plots.
        Without it, the plots' own basal_area_m2_ha, stems_ha and volume_m3_ha are used.
    stems
        Felled stems or a saved taper model. It gives a volume to each tree that has none.
    volume_equation
        Instead of --stems: a tree's volume in m³, as in "0.00004 * dbh_cm^2 * height_m".
    wood
        Wood densities and expansion factors by species, for biomass and carbon.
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
    keep_positions
        Leave plots where they were recorded, even where a stem map shows them to be elsewhere.
    equations
        Published equations of volume, biomass and carbon: nsvb, canada, quebec, finland, sweden, emerge or tropics. Or your own table of species, quantity, equation and units.
    ecodivision
        For nsvb, the ecodivision or province, such as M240; or national. For sweden, north or south.
    species_code
        What one of your species codes means, as in 1="Pinus sylvestris". Repeat it for several.
    stump
        The height in metres at which merchantable volume starts. By default the equations' own.
    top_diameter
        The diameter in cm at which merchantable volume ends. By default the equations' own.
    column
        Another name for a column, as OURS=THEIRS. Repeat it for several.
    plots_crs
        The CRS of the plots' coordinates, where it is not that of the other input.
    plots_sheet
        The sheet or layer that holds the plots.
    trees_sheet
        The sheet that holds the trees.
    radius
        The radius in metres of plots that have no size in their table.
    side
        The side in metres of square plots.
    baf
        The basal-area factor of prism plots, in m²/ha.
    nested
        An inner circle, as DBH=RADIUS: 10=4 means that trees under 10 cm were measured within 4 m.
    along_slope
        Sizes and distances were measured along the slope, which is in slope_deg or slope_percent.
    min_dbh
        Leave out trees thinner than this, in cm.
    alive
        The status codes that count as alive, with commas between. An empty cell is called blank.
    missing_dbh
        For a live tree with no DBH: leave its plot's totals blank, or skip the tree.
    flight_date
        The date or year of the flight, for plots that have no flight_date column.
    max_years
        Leave out plots whose date is more years than this from the flight.
    min_stand_height
        Leave out plots whose stand_height_m is under this.
    max_position_error
        Leave out plots whose position_error_m is over this.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    area
        A polygon layer to limit the results to. Points around it still serve as a buffer.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> result = sv.inventory("tiles", plots="plots.csv", trees="trees.csv", stands="stands.gpkg", budget=1)
    >>> result.stands.filter(regex="^basal_area_m2_ha(_lower|_upper)?$").columns.tolist()
    ['basal_area_m2_ha', 'basal_area_m2_ha_lower', 'basal_area_m2_ha_upper']
    """

@overload
def inventory(
    points: PointSource | Result,
    *,
    plots: OutputPath | FrameLike | Result | None = None,
    trees: OutputPath | FrameLike | Result | None = None,
    stands: OutputPath | FrameLike | ShapesLike | Result | None = None,
    stems: OutputPath | FrameLike | Result | ModelSource | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    models: ModelSource | None = None,
    crowns: Literal['dalponte', 'silva', 'watershed', '3d', 'none'] | Dalponte | Silva | Watershed | Segmenter3D | None = None,
    species_model: ModelSource | None = None,
    dbh_model: ModelSource | None = None,
    dbh_equation: str | None = None,
    volume_equation: str | None = None,
    log_products: OutputPath | FrameLike | Result | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    attributes: Names | None = None,
    fvs: str | None = None,
    fvs_year: int | None = None,
    stand_id: str | None = None,
    delineate: bool = False,
    stand_size: float | None = None,
    keep_positions: bool = False,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    covariate: RasterSources | Result | None = None,
    stand_attributes: Names | None = None,
    stand_type: str | None = None,
    categorical: Names | None = None,
    weather: OutputPath | FrameLike | Result | None = None,
    stations: OutputPath | FrameLike | Result | None = None,
    terrain: bool = False,
    coordinates: bool = False,
    intensity: Literal['auto', 'always', 'never'] = 'auto',
    metrics: MetricNames | None = None,
    products: Names | None = None,
    cell: float | None = None,
    resolution: float = 1.0,
    estimator: Literal['auto', 'model', 'greg', 'eblup'] = 'auto',
    equal_probability: bool = False,
    level: float = 0.95,
    units: Literal['metric', 'imperial'] = 'metric',
    title: str = 'Forest inventory',
    currency: str | None = None,
    show_plots: bool = False,
    budget: int | None = None,
    seed: int = 0,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    min_stand_height: float = 0.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def inventory(
    points: PointSource | Result,
    *,
    plots: OutputPath | FrameLike | Result | None = None,
    trees: OutputPath | FrameLike | Result | None = None,
    stands: OutputPath | FrameLike | ShapesLike | Result | None = None,
    stems: OutputPath | FrameLike | Result | ModelSource | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    models: ModelSource | None = None,
    crowns: Literal['dalponte', 'silva', 'watershed', '3d', 'none'] | Dalponte | Silva | Watershed | Segmenter3D | None = None,
    species_model: ModelSource | None = None,
    dbh_model: ModelSource | None = None,
    dbh_equation: str | None = None,
    volume_equation: str | None = None,
    log_products: OutputPath | FrameLike | Result | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    attributes: Names | None = None,
    fvs: str | None = None,
    fvs_year: int | None = None,
    stand_id: str | None = None,
    delineate: bool = False,
    stand_size: float | None = None,
    keep_positions: bool = False,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    covariate: RasterSources | Result | None = None,
    stand_attributes: Names | None = None,
    stand_type: str | None = None,
    categorical: Names | None = None,
    weather: OutputPath | FrameLike | Result | None = None,
    stations: OutputPath | FrameLike | Result | None = None,
    terrain: bool = False,
    coordinates: bool = False,
    intensity: Literal['auto', 'always', 'never'] = 'auto',
    metrics: MetricNames | None = None,
    products: Names | None = None,
    cell: float | None = None,
    resolution: float = 1.0,
    estimator: Literal['auto', 'model', 'greg', 'eblup'] = 'auto',
    equal_probability: bool = False,
    level: float = 0.95,
    units: Literal['metric', 'imperial'] = 'metric',
    title: str = 'Forest inventory',
    currency: str | None = None,
    show_plots: bool = False,
    budget: int | None = None,
    seed: int = 0,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    min_stand_height: float = 0.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> Inventory | DryRun:
    ...

def check(
    points: PointSource | Result,
    *,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: SchedulerSource | None = None,
) -> Checked:
    """Read every point, list every problem with its fix, and summarise density, classes and coverage.

    The exit status is 2 if a problem would stop a run, and otherwise 0.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one survey.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres
        with no CRS.
    to_crs
        A projected CRS to reproject the points to, as in a run.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation.
    reclassify
        Find the ground even in files that have a ground class.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> sv.check("tiles").exit_status
    0
    """

@overload
def delineate(
    source: PlanningSource | Result,
    *,
    output: OutputPath | None = None,
    size: float = 5.0,
    min_size: float | None = None,
    within: OutputPath | FrameLike | ShapesLike | Result | None = None,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    smoothness: float = 1.0,
    keep_small: bool = False,
    height_band: str | None = None,
    cover_band: str | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
) -> Delineation:
    """Draw stands: pieces of like forest, each with its area, height, cover and a description.

    Water and open land are stands of their own kind. Neighbours share their borders exactly.

    Parameters
    ----------
    output
        The GeoPackage to write. A QGIS style and a picture go beside it, as .qml and .png.
    size
        The mean area of the forest's stands, in hectares.
    min_size
        The least area of a stand, in hectares. By default 1, or a fifth of the mean if that is less.
    within
        Polygons, such as properties or compartments. Each stand lies inside one, and takes its columns.
    smoothness
        Above 1, borders are shorter and stands rounder; below 1, they follow the forest more closely.
    keep_small
        Make stands of isolated pieces that are under the least area, such as islets. They are left out.
    height_band
        The band that holds the canopy's height, if its name is not one of the usual ones.
    cover_band
        The band that holds the canopy's cover, likewise.
    seed
        Seeds the order in which borders are moved.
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
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    area
        A polygon layer to limit the results to. Points around it still serve as a buffer.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> stands = sv.delineate("tiles", size=1, min_size=0.3).stands
    >>> stands.columns[:4].tolist()
    ['stand_id', 'kind', 'description', 'area_ha']
    """

@overload
def delineate(
    source: PlanningSource | Result,
    *,
    output: OutputPath | None = None,
    size: float = 5.0,
    min_size: float | None = None,
    within: OutputPath | FrameLike | ShapesLike | Result | None = None,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    smoothness: float = 1.0,
    keep_small: bool = False,
    height_band: str | None = None,
    cover_band: str | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def delineate(
    source: PlanningSource | Result,
    *,
    output: OutputPath | None = None,
    size: float = 5.0,
    min_size: float | None = None,
    within: OutputPath | FrameLike | ShapesLike | Result | None = None,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    smoothness: float = 1.0,
    keep_small: bool = False,
    height_band: str | None = None,
    cover_band: str | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> Delineation | DryRun:
    ...

@overload
def design(
    source: PlanningSource | Result,
    *,
    count: int | None = None,
    error: float | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    radius: float = 11.28,
    min_distance: float | None = None,
    cluster: int = 1,
    cluster_spacing: float = 50.0,
    spares: int = 0,
    roads: OutputPath | FrameLike | ShapesLike | Result | None = None,
    max_walk: float | None = None,
    max_slope: float | None = None,
    existing: OutputPath | FrameLike | Result | None = None,
    plots_crs: CrsSource | None = None,
    column: Renames | None = None,
    model_error: float = 30.0,
    level: float = 0.95,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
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
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    area
        A polygon layer to limit the results to. Points around it still serve as a buffer.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> plots = sv.design("metrics.tif", count=12, radius=8).plots
    >>> len(plots), plots["stratum"].nunique()
    (12, 6)
    """

@overload
def design(
    source: PlanningSource | Result,
    *,
    count: int | None = None,
    error: float | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    radius: float = 11.28,
    min_distance: float | None = None,
    cluster: int = 1,
    cluster_spacing: float = 50.0,
    spares: int = 0,
    roads: OutputPath | FrameLike | ShapesLike | Result | None = None,
    max_walk: float | None = None,
    max_slope: float | None = None,
    existing: OutputPath | FrameLike | Result | None = None,
    plots_crs: CrsSource | None = None,
    column: Renames | None = None,
    model_error: float = 30.0,
    level: float = 0.95,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def design(
    source: PlanningSource | Result,
    *,
    count: int | None = None,
    error: float | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    radius: float = 11.28,
    min_distance: float | None = None,
    cluster: int = 1,
    cluster_spacing: float = 50.0,
    spares: int = 0,
    roads: OutputPath | FrameLike | ShapesLike | Result | None = None,
    max_walk: float | None = None,
    max_slope: float | None = None,
    existing: OutputPath | FrameLike | Result | None = None,
    plots_crs: CrsSource | None = None,
    column: Renames | None = None,
    model_error: float = 30.0,
    level: float = 0.95,
    mask: OutputPath | FrameLike | ShapesLike | Result | None = None,
    forest: OutputPath | FrameLike | ShapesLike | Result | None = None,
    bands: Names | None = None,
    cell: float | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> SampleDesign | DryRun:
    ...

@overload
def measure(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    products: Names | None = None,
    resolution: float = 1.0,
    cell: float = 20.0,
    metrics: MetricNames | None = None,
    canopy: Literal['filled', 'highest', 'pitfree'] | Highest | Filled | PitFree = 'filled',
    window: float | None = None,
    window_growth: float | None = None,
    min_height: float = 2.0,
    crowns: Literal['dalponte', 'silva', 'watershed', '3d'] | Dalponte | Silva | Watershed | Segmenter = 'dalponte',
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
) -> Measured:
    """Make terrain, canopy, metrics, tree tops and density from a survey, in one pass.

    Repeating the command into the same folder does only what is unfinished or has changed.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one survey.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    products
        Any of dtm, chm, metrics, tops and density (the default), trees, hillshade, slope, aspect, and
        normalised (copies of the files whose z is height).
    resolution
        The cell size of the terrain and canopy models, in metres.
    cell
        The cell size of the metrics and density, in metres.
    metrics
        Metrics such as zmax,zq95,cover, or sets: default, stdmetrics, stand, model, structure, lad, all.
    canopy
        The canopy model: the highest point of each cell, that with pits and holes filled, or pit-free.
    window
        The diameter, in metres, within which a tree top is the highest point. By default it is 2.5 m plus
        0.07 of the top's height.
    window_growth
        Metres that the window widens for each metre of height; 0 if --window is given.
    min_height
        The height, in metres, of the lowest tree top.
    crowns
        How the product trees draws crowns: around the tops on a canopy model, or as `trees segment` does.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    area
        A polygon layer to limit the results to. Points around it still serve as a buffer.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> result = sv.measure("tiles", products=["chm", "tops"], resolution=2, canopy=sv.PitFree())
    >>> result.chm.transform.a, "height_m" in result.tops
    (2.0, True)
    """

@overload
def measure(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    products: Names | None = None,
    resolution: float = 1.0,
    cell: float = 20.0,
    metrics: MetricNames | None = None,
    canopy: Literal['filled', 'highest', 'pitfree'] | Highest | Filled | PitFree = 'filled',
    window: float | None = None,
    window_growth: float | None = None,
    min_height: float = 2.0,
    crowns: Literal['dalponte', 'silva', 'watershed', '3d'] | Dalponte | Silva | Watershed | Segmenter = 'dalponte',
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def measure(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    products: Names | None = None,
    resolution: float = 1.0,
    cell: float = 20.0,
    metrics: MetricNames | None = None,
    canopy: Literal['filled', 'highest', 'pitfree'] | Highest | Filled | PitFree = 'filled',
    window: float | None = None,
    window_growth: float | None = None,
    min_height: float = 2.0,
    crowns: Literal['dalponte', 'silva', 'watershed', '3d'] | Dalponte | Silva | Watershed | Segmenter = 'dalponte',
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> Measured | DryRun:
    ...

@overload
def ground(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
) -> Classified:
    """Classify ground and noise, and write copies of the files: same names, same point order.

    Ground becomes class 2, and noise 7 or 18. What was ground or unclassified and is neither becomes 1.
    Water, withheld points and all other classes stay as they are, unless they turn out to be ground.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one survey.
    output
        The folder to write the copies to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> classes = sv.ground("test.laz", ground_filter=sv.Smrf(slope=0.2)).classes
    >>> 2 in classes["test.laz"]
    True
    """

@overload
def ground(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def ground(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> Classified | DryRun:
    ...

@overload
def plots(
    points: PointSource | Result,
    *,
    plots: OutputPath | FrameLike | Result,
    trees: OutputPath | FrameLike | Result | None = None,
    stems: OutputPath | FrameLike | Result | ModelSource | None = None,
    output: OutputPath | None = None,
    volume_equation: str | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    metrics: MetricNames | None = None,
    units: Literal['metric', 'imperial'] = 'metric',
    keep_positions: bool = False,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    min_stand_height: float = 0.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
) -> PlotsResult:
    """Make a table with a row for each field plot: its totals per hectare, and its LiDAR metrics.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one survey.
    output
        The CSV or .xlsx file to write.
    metrics
        Metrics such as zmax,zq95,cover, or sets of them. By default, the sets default and model.
    units
        With imperial, the table also has acres and feet.
    plots
        Field plots, as CSV, Excel or a layer: plot_id, x, y (or lon, lat) and radius_m.
    trees
        The tree list: plot_id, dbh_cm, and any of species, height_m, status, distance_m, tally, volume_m3,
        expansion_factor_ha. Or FIA's TREE table, with its PLOT table as the plots.
        Without it, the plots' own basal_area_m2_ha, stems_ha and volume_m3_ha are used.
    stems
        Felled stems or a saved taper model. It gives a volume to each tree that has none.
    volume_equation
        Instead of --stems: a tree's volume in m³, as in "0.00004 * dbh_cm^2 * height_m".
    wood
        Wood densities and expansion factors by species, for biomass and carbon.
    keep_positions
        Leave plots where they were recorded, even where a stem map shows them to be elsewhere.
    equations
        Published equations of volume, biomass and carbon: nsvb, canada, quebec, finland, sweden, emerge or tropics. Or your own table of species, quantity, equation and units.
    ecodivision
        For nsvb, the ecodivision or province, such as M240; or national. For sweden, north or south.
    species_code
        What one of your species codes means, as in 1="Pinus sylvestris". Repeat it for several.
    stump
        The height in metres at which merchantable volume starts. By default the equations' own.
    top_diameter
        The diameter in cm at which merchantable volume ends. By default the equations' own.
    column
        Another name for a column, as OURS=THEIRS. Repeat it for several.
    plots_crs
        The CRS of the plots' coordinates, where it is not that of the other input.
    plots_sheet
        The sheet or layer that holds the plots.
    trees_sheet
        The sheet that holds the trees.
    radius
        The radius in metres of plots that have no size in their table.
    side
        The side in metres of square plots.
    baf
        The basal-area factor of prism plots, in m²/ha.
    nested
        An inner circle, as DBH=RADIUS: 10=4 means that trees under 10 cm were measured within 4 m.
    along_slope
        Sizes and distances were measured along the slope, which is in slope_deg or slope_percent.
    min_dbh
        Leave out trees thinner than this, in cm.
    alive
        The status codes that count as alive, with commas between. An empty cell is called blank.
    missing_dbh
        For a live tree with no DBH: leave its plot's totals blank, or skip the tree.
    flight_date
        The date or year of the flight, for plots that have no flight_date column.
    max_years
        Leave out plots whose date is more years than this from the flight.
    min_stand_height
        Leave out plots whose stand_height_m is under this.
    max_position_error
        Leave out plots whose position_error_m is over this.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> table = sv.plots("tiles", plots="plots.csv", trees="trees.csv", min_dbh=7.5).plots
    >>> table[["basal_area_m2_ha", "zq95"]].shape
    (20, 2)
    """

@overload
def plots(
    points: PointSource | Result,
    *,
    plots: OutputPath | FrameLike | Result,
    trees: OutputPath | FrameLike | Result | None = None,
    stems: OutputPath | FrameLike | Result | ModelSource | None = None,
    output: OutputPath | None = None,
    volume_equation: str | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    metrics: MetricNames | None = None,
    units: Literal['metric', 'imperial'] = 'metric',
    keep_positions: bool = False,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    min_stand_height: float = 0.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def plots(
    points: PointSource | Result,
    *,
    plots: OutputPath | FrameLike | Result,
    trees: OutputPath | FrameLike | Result | None = None,
    stems: OutputPath | FrameLike | Result | ModelSource | None = None,
    output: OutputPath | None = None,
    volume_equation: str | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    metrics: MetricNames | None = None,
    units: Literal['metric', 'imperial'] = 'metric',
    keep_positions: bool = False,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    min_stand_height: float = 0.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> PlotsResult | DryRun:
    ...

def model_fit(
    table: OutputPath | FrameLike | Result,
    *,
    target: str,
    form: Literal['auto', 'linear', 'quadratic', 'logarithmic', 'square-root', 'reciprocal', 'chain'] | SklearnRegressor = 'auto',
    budget: int | None = None,
    by: str | None = None,
    correct: str | None = None,
    roe: bool = False,
    stocking: bool | None = None,
    select: Literal['all', 'stepwise', 'boruta-few', 'boruta-top', 'boruta', 'lasso-1se', 'lasso-top', 'lasso-min'] = 'all',
    importance: bool = True,
    workers: int | None = None,
    report: OutputPath | None = None,
    predictions: OutputPath | None = None,
    output: OutputPath | None = None,
    predictors: Names | None = None,
    categorical: Names | None = None,
    group: str | None = None,
    folds: int | None = None,
    block_size: float | None = None,
    crs: CrsSource | None = None,
    derived: bool = False,
    thinning_quantile: float = 0.95,
    predictor_group: Renames | None = None,
    start: Literal['empty', 'full'] = 'empty',
    top: int | None = None,
    keep_impossible: bool = False,
    column: Renames | None = None,
    seed: int = 0,
) -> FittedModel:
    """Fit an area model to a table of plots, with cross-validated scores and prediction intervals.

    Parameters
    ----------
    form
        The automatic stack, an equation, or the chain from the density index. From Python, also any
        scikit-learn regressor, whose model cannot be saved.
    budget
        How many learners the stack fits. By default, the six or seven that suit the number of plots.
    by
        A column of stand types. Each type with 20 plots or more gets a model of its own.
    correct
        A column with an existing map's value on each plot. It becomes a predictor, and is scored too.
    roe
        Apply the regression of observed on estimated values.
    stocking
        Whether the target is an amount of live trees, which falls to zero with the canopy. By default its
        name decides.
    select
        Fit on a subset of the predictors, chosen anew inside each fold.
    importance
        Measure how much shuffling each predictor raises the cross-validated RMSE.
    workers
        How many folds to fit at once. By default, one for each core.
    report
        Also write this HTML report.
    predictions
        Also write this CSV or .xlsx: each plot with its cross-validated prediction, for `stands --plots`.
    output
        The model file.
    table
        One row a plot, with the target and the predictors.
    target
        The column to predict.
    predictors
        Columns, or patterns such as "zq*". By default, the LiDAR height and cover metrics.
    categorical
        Predictors whose numbers are codes. Text columns are categories anyway.
    group
        A column of plots that must share a fold. By default cluster, group or site; or else the clusters that the plots' positions show.
    folds
        The number of folds. By default the table's fold column, or else 5.
    block_size
        Keep squares of this many metres in one fold. Needs x and y, or lon and lat.
    crs
        The CRS of x and y, if they are not in metres.
    derived
        Add the density index, form factor and other derived variables. Needs the field columns basal_area_m2_ha and stems_ha, and the predictor dominant_height_m.
    thinning_quantile
        The share of plots under the self-thinning line.
    predictor_group
        NAME=A,B: a group of similar predictors. Stepwise selection then runs within each, and on the survivors.
    start
        Whether stepwise selection starts from no predictor or from all.
    top
        The size of the stepwise and "top" subsets. By default, what stepwise selection keeps.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.
    column
        OURS=THEIRS, where a column has another name.
    seed
        The same seed gives the same result.

    Examples
    --------
    >>> import silvarum as sv
    >>> from sklearn.linear_model import Ridge
    >>> fit = sv.model_fit("plot_table.csv", target="stems_ha", predictors=["zq95", "cover"], form=Ridge())
    >>> fit.plots.columns.tolist()
    ['fold', 'observed', 'predicted']
    """

def model_predict(
    model: ModelSource,
    source: PredictorSources | Result,
    *,
    stands: OutputPath | FrameLike | ShapesLike | Result | None = None,
    level: float = 0.95,
    constant: Renames | None = None,
    column: Renames | None = None,
    crs: CrsSource | None = None,
    output: OutputPath | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: SchedulerSource | None = None,
) -> Prediction:
    """Apply an area model, with prediction intervals and a flag where the input is unlike any plot.

    Parameters
    ----------
    model
        A file from `model fit`.
    source
        A table; or rasters whose bands are named as the predictors. The first raster sets the grid.
    stands
        For a map: polygons whose attributes are predictors, such as the stand type.
    level
        The share of true values that the intervals should hold.
    constant
        NAME=VALUE: a predictor that is the same everywhere, such as a stand type.
    column
        OURS=THEIRS, where a predictor's column or band has another name.
    crs
        The first raster's CRS, if it lacks one or has it wrong.
    output
        A CSV, .xlsx or GeoPackage file for a table; a GeoTIFF for rasters.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> fit = sv.model_fit("plot_table.csv", target="stems_ha", predictors=["zq95", "cover"], form="linear")
    >>> sv.model_predict(fit, "metrics.tif").map.names[0]
    'stems_ha'
    """

def model_assess(
    map: RasterSource | Result,
    *,
    plots: OutputPath | FrameLike | Result,
    trees: OutputPath | FrameLike | Result | None = None,
    target: str | None = None,
    band: str | None = None,
    map_unit: str | None = None,
    reading: Literal['area', 'centres'] = 'area',
    by: Names | None = None,
    stands: OutputPath | FrameLike | ShapesLike | Result | None = None,
    metrics: RasterSource | Result | None = None,
    min_stand_height: float = 7.0,
    crs: CrsSource | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    column: Renames | None = None,
    plots_crs: CrsSource | None = None,
    plots_sheet: str | None = None,
    trees_sheet: str | None = None,
    radius: float | None = None,
    side: float | None = None,
    baf: float | None = None,
    nested: Renames | None = None,
    along_slope: bool = False,
    min_dbh: float = 0.0,
    alive: Names | None = None,
    missing_dbh: Literal['blank', 'skip'] = 'blank',
    flight_date: str | None = None,
    max_years: float = 5.0,
    max_position_error: float = 3.57,
    keep_impossible: bool = False,
) -> Assessment:
    """Check a map against field plots that it was not fitted to, overall and by stand type and species.

    Parameters
    ----------
    map
        The map to check, in any CRS.
    target
        What the map shows: basal_area_m2_ha, stems_ha, volume_m3_ha, or a column of the plots. By default it
        goes by the band's name or unit, and else is basal area.
    band
        The band to check. By default, the first.
    map_unit
        The map's unit, such as m3/ha or ft2/ac, where its band states none or a wrong one.
    reading
        Weigh the cells on a plot by exact area, or take those whose centres lie in it.
    by
        Columns of the plots or the stands to score by. By default stand_type and dominant_species.
    stands
        A stand map, to take those columns from.
    metrics
        A raster of canopy metrics, as from `measure`. It shows the plots that were felled, where their table
        has no metrics.
    crs
        The map's CRS, where it has none or a wrong one.
    output
        A folder for scores.csv, assessed_plots.csv, screens.csv, summary.json and report.html.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    plots
        Field plots, as CSV, Excel or a layer: plot_id, x, y (or lon, lat) and radius_m.
    trees
        The tree list: plot_id, dbh_cm, and any of species, height_m, status, distance_m, tally, volume_m3,
        expansion_factor_ha. Or FIA's TREE table, with its PLOT table as the plots.
        Without it, the plots' own basal_area_m2_ha, stems_ha and volume_m3_ha are used.
    column
        Another name for a column, as OURS=THEIRS. Repeat it for several.
    plots_crs
        The CRS of the plots' coordinates, where it is not that of the other input.
    plots_sheet
        The sheet or layer that holds the plots.
    trees_sheet
        The sheet that holds the trees.
    radius
        The radius in metres of plots that have no size in their table.
    side
        The side in metres of square plots.
    baf
        The basal-area factor of prism plots, in m²/ha.
    nested
        An inner circle, as DBH=RADIUS: 10=4 means that trees under 10 cm were measured within 4 m.
    along_slope
        Sizes and distances were measured along the slope, which is in slope_deg or slope_percent.
    min_dbh
        Leave out trees thinner than this, in cm.
    alive
        The status codes that count as alive, with commas between. An empty cell is called blank.
    missing_dbh
        For a live tree with no DBH: leave its plot's totals blank, or skip the tree.
    flight_date
        The date or year of the flight, for plots that have no flight_date column.
    max_years
        Leave out plots whose date is more years than this from the flight.
    min_stand_height
        Leave out plots whose stand_height_m is under this.
    max_position_error
        Leave out plots whose position_error_m is over this.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.

    Examples
    --------
    >>> import silvarum as sv
    >>> scores = sv.model_assess("basal_area.tif", plots="plot_table.csv").scores
    """

def model_select(
    table: OutputPath | FrameLike | Result,
    *,
    target: str,
    methods: Names | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    predictors: Names | None = None,
    categorical: Names | None = None,
    group: str | None = None,
    folds: int | None = None,
    block_size: float | None = None,
    crs: CrsSource | None = None,
    derived: bool = False,
    thinning_quantile: float = 0.95,
    predictor_group: Renames | None = None,
    start: Literal['empty', 'full'] = 'empty',
    top: int | None = None,
    keep_impossible: bool = False,
    column: Renames | None = None,
    seed: int = 0,
) -> SelectedVariables:
    """Choose predictors by stepwise AIC, Boruta and the Lasso, on all plots.

    A model that is then validated on the same plots looks better than it is. For an honest score, use
    `model fit --select` or `model compare`, which select inside each fold.

    Parameters
    ----------
    methods
        Any of stepwise, boruta and lasso. By default, all three.
    output
        A folder for the tables and report.html.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    table
        One row a plot, with the target and the predictors.
    target
        The column to predict.
    predictors
        Columns, or patterns such as "zq*". By default, the LiDAR height and cover metrics.
    categorical
        Predictors whose numbers are codes. Text columns are categories anyway.
    group
        A column of plots that must share a fold. By default cluster, group or site; or else the clusters that the plots' positions show.
    folds
        The number of folds. By default the table's fold column, or else 5.
    block_size
        Keep squares of this many metres in one fold. Needs x and y, or lon and lat.
    crs
        The CRS of x and y, if they are not in metres.
    derived
        Add the density index, form factor and other derived variables. Needs the field columns basal_area_m2_ha and stems_ha, and the predictor dominant_height_m.
    thinning_quantile
        The share of plots under the self-thinning line.
    predictor_group
        NAME=A,B: a group of similar predictors. Stepwise selection then runs within each, and on the survivors.
    start
        Whether stepwise selection starts from no predictor or from all.
    top
        The size of the stepwise and "top" subsets. By default, what stepwise selection keeps.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.
    column
        OURS=THEIRS, where a column has another name.
    seed
        The same seed gives the same result.

    Examples
    --------
    >>> import silvarum as sv
    >>> subsets = sv.model_select("plot_table.csv", target="basal_area_m2_ha", methods=["lasso"]).subsets
    """

def model_compare(
    table: OutputPath | FrameLike | Result,
    *,
    target: str,
    forms: Names | None = None,
    subsets: Names | None = None,
    by: str | None = None,
    species: str | None = None,
    correct: str | None = None,
    test_share: float | None = None,
    budget: int | None = None,
    level: float = 0.95,
    workers: int | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    show_plots: bool = False,
    predictors: Names | None = None,
    categorical: Names | None = None,
    group: str | None = None,
    folds: int | None = None,
    block_size: float | None = None,
    crs: CrsSource | None = None,
    derived: bool = False,
    thinning_quantile: float = 0.95,
    predictor_group: Renames | None = None,
    start: Literal['empty', 'full'] = 'empty',
    top: int | None = None,
    keep_impossible: bool = False,
    column: Renames | None = None,
    seed: int = 0,
) -> Comparison:
    """Compare approaches, subsets of predictors and stand types, selecting inside each fold.

    Parameters
    ----------
    forms
        Any of auto, linear, quadratic, logarithmic, square-root, reciprocal and chain.
        By default, all but chain.
    subsets
        Any of all, stepwise, boruta, boruta-top, boruta-few, lasso-min, lasso-top and lasso-1se.
        By default, each of them.
    by
        A column of stand types. Scores are given for each, from a pooled model and from a model of its own.
    species
        A column of dominant species, to score the existing map by.
    correct
        A column with an existing map's value on each plot. It is the baseline, and a predictor.
    test_share
        Hold out this share of the groups once, in place of folds. The paper used 0.2.
    budget
        How many learners the stack fits. By default, the six or seven that suit the number of plots.
    level
        Of the intervals on differences.
    workers
        How many folds to run at once. By default, one for each core.
    output
        A folder for the tables and report.html.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    show_plots
        Put a map of the plots in the report. Their places are often confidential.
    table
        One row a plot, with the target and the predictors.
    target
        The column to predict.
    predictors
        Columns, or patterns such as "zq*". By default, the LiDAR height and cover metrics.
    categorical
        Predictors whose numbers are codes. Text columns are categories anyway.
    group
        A column of plots that must share a fold. By default cluster, group or site; or else the clusters that the plots' positions show.
    folds
        The number of folds. By default the table's fold column, or else 5.
    block_size
        Keep squares of this many metres in one fold. Needs x and y, or lon and lat.
    crs
        The CRS of x and y, if they are not in metres.
    derived
        Add the density index, form factor and other derived variables. Needs the field columns basal_area_m2_ha and stems_ha, and the predictor dominant_height_m.
    thinning_quantile
        The share of plots under the self-thinning line.
    predictor_group
        NAME=A,B: a group of similar predictors. Stepwise selection then runs within each, and on the survivors.
    start
        Whether stepwise selection starts from no predictor or from all.
    top
        The size of the stepwise and "top" subsets. By default, what stepwise selection keeps.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.
    column
        OURS=THEIRS, where a column has another name.
    seed
        The same seed gives the same result.

    Examples
    --------
    >>> import silvarum as sv
    >>> study = sv.model_compare("plot_table.csv", target="stems_ha", forms=["linear"], subsets=["all"])
    """

def climate(
    weather: OutputPath | FrameLike | Result,
    *,
    stations: OutputPath | FrameLike | Result,
    plots: OutputPath | FrameLike | Result | None = None,
    dem: RasterSource | Result | None = None,
    rules: Literal['default', 'current', 'old'] = 'default',
    lapse: float = 6.5,
    crs: CrsSource | None = None,
    column: Renames | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: SchedulerSource | None = None,
) -> ClimateResult:
    """Seventeen climate indices at weather stations, and interpolated to plots and to a grid.

    Parameters
    ----------
    weather
        Daily weather: station_id, date, tmin_c, tmax_c, prcp_mm and, if measured, radiation_mj_m2.
    stations
        The stations: station_id, lon, lat and elevation_m.
    plots
        Places to interpolate to: lon and lat (or x and y), and elevation_m unless there is a DEM.
    dem
        Elevations: a raster, or its tiles. The indices are mapped on its grid.
    rules
        How the season, the frost-free period and summer's vapour-pressure deficit are defined. The
        default season starts after spring's last three days of frost; a thaw can start that of current.
    lapse
        How much colder it is 1 km higher, in °C.
    crs
        The CRS of inputs that have none. Plots with none are otherwise taken to be in the DEM's.
    column
        Another name for a column, as OURS=THEIRS. Repeat it for several.
    output
        A folder for station_years.csv, climate_plots.csv, climate.tif and summary.json.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> by_plot = sv.climate("weather.csv", stations="stations.csv", plots="plots.csv", dem="dem.tif").plots
    """

def stands(
    source: RasterSource | Result | TableSource,
    *,
    stands: OutputPath | FrameLike | ShapesLike | Result | None = None,
    stand_id: str | None = None,
    bands: Names | None = None,
    plots: OutputPath | FrameLike | Result | None = None,
    target: str | None = None,
    map_unit: str | None = None,
    metrics: RasterSource | Result | None = None,
    predictors: Names | None = None,
    categorical: Names | None = None,
    means: OutputPath | FrameLike | Result | None = None,
    estimator: Literal['auto', 'model', 'greg', 'eblup', 'direct', 'synthetic', 'extended'] = 'auto',
    equal_probability: bool = False,
    keep_impossible: bool = False,
    level: float = 0.95,
    units: Literal['metric', 'imperial'] = 'metric',
    radius: float | None = None,
    crs: CrsSource | None = None,
    plots_crs: CrsSource | None = None,
    column: Renames | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: SchedulerSource | None = None,
) -> StandsResult:
    """Stand means and totals with intervals, from a map or from a table of sample plots.

    Parameters
    ----------
    source
        A map; or a table of plots with predictors, in which plots with no target are the first phase.
    stands
        With a map: the stand polygons. Without them, the whole map is one stand.
    stand_id
        The column that names the stand.
    bands
        With a map: the bands to average. By default, the first.
    plots
        With a map: field plots, such as an inventory's plots.csv. They give the intervals.
    target
        The column of field values. With a map, by default the column named as the band.
    map_unit
        The map's unit, such as m3/ha or ft2/ac, where its band states none or a wrong one.
    metrics
        With a map and plots: the raster that the map was predicted from. It shows which cells are unlike any
        plot, where the map has no band extrapolated; and the plots that were felled.
    predictors
        With a table: the predictors' columns, with commas between.
    categorical
        With a table: predictors whose numbers are classes.
    means
        With a table: each stand's true mean of the predictors. Without it, the sample has two phases.
    estimator
        A map takes model, greg or eblup; a table direct, synthetic, greg, extended or eblup.
    equal_probability
        The plots are a simple random or systematic sample, of single plots or of clusters.
    keep_impossible
        Keep plots whose totals cannot stand under their canopy, as when one was felled after the visit.
    level
        The share of intervals that should hold the true value.
    units
        With imperial, the table also has acres and feet.
    radius
        The radius in metres of plots that have no size in their table.
    crs
        The map's CRS, where it has none or a wrong one.
    plots_crs
        The CRS of the plots' coordinates, where it is not the map's.
    column
        Another name for a column, as OURS=THEIRS. Repeat it for several.
    output
        A folder for stands.csv, stands.gpkg and summary.json; or one .csv, .xlsx or .gpkg file.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> table = sv.stands("basal_area.tif", stands="stands.gpkg", plots="cv.csv").stands
    >>> "basal_area_m2_ha_lower" in table
    True
    """

@overload
def trees_segment(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    method: Literal['3d', 'dalponte', 'silva', 'watershed'] | Dalponte | Silva | Watershed | Segmenter = '3d',
    model: ModelSource | None = None,
    min_height: float | None = None,
    window: float | None = None,
    window_growth: float | None = None,
    copies: bool = True,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
) -> Segmented:
    """Find single trees. Writes trees.gpkg, and copies of the files with `tree_id`, 0 for no tree.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: one survey, or separate plots.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    method
        `3d` also finds trees under the canopy. The others draw crowns on a canopy model.
    model
        A segmenter from `trees train`, in place of the one that learned from simulated forests.
    min_height
        The height, in metres, of the lowest tree. By default 2, which `3d` lowers to 0.5 in dense clouds.
    window
        For the canopy methods: the diameter, in metres, within which a top is the highest point. By
        default it is 2.5 m plus 0.07 of the top's height.
    window_growth
        Metres that the window widens for each metre of height; 0 if --window is given.
    copies
        Write the labelled copies, with the same names and point order.
    layout
        With `plots`, each file is segmented on its own. By default the files are one survey, unless they
        are small and in different CRSs, or lie on top of each other in coordinates of their own.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> crowns = sv.trees_segment("test.laz", method=sv.Silva(width_share=0.5)).trees
    >>> "crown_area_m2" in crowns
    True
    """

@overload
def trees_segment(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    method: Literal['3d', 'dalponte', 'silva', 'watershed'] | Dalponte | Silva | Watershed | Segmenter = '3d',
    model: ModelSource | None = None,
    min_height: float | None = None,
    window: float | None = None,
    window_growth: float | None = None,
    copies: bool = True,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def trees_segment(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    method: Literal['3d', 'dalponte', 'silva', 'watershed'] | Dalponte | Silva | Watershed | Segmenter = '3d',
    model: ModelSource | None = None,
    min_height: float | None = None,
    window: float | None = None,
    window_growth: float | None = None,
    copies: bool = True,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> Segmented | DryRun:
    ...

def trees_train(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    folds: int = 5,
    seed: int = 0,
    tree_field: str | None = None,
    stem_map: OutputPath | FrameLike | Result | None = None,
    boxes: OutputPath | FrameLike | Result | None = None,
    scored_area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    rule: Literal['3d', 'nearest'] = '3d',
    complete: bool = False,
    reference_crs: CrsSource | None = None,
    column: Renames | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
) -> TrainedSegmenter:
    """Fit the segmenter to labelled plots, a stem map or crown boxes; or keep the default, if that is better.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs. With --tree-field, each file is one plot.
    output
        The model file to write, for `trees segment --model`.
    folds
        The number of cross-validation folds.
    seed
        The seed of the folds and of the learner.
    tree_field
        The points' field that holds each one's reference tree, 0 for none. Each file is one plot.
    stem_map
        A table or layer of stems: x, y, and if known height_m, plot_id and cluster.
    boxes
        A layer of crowns, or a table with xmin, ymin, xmax, ymax, and if known plot_id and cluster.
    scored_area
        Polygons, one a plot, in which every tree was mapped. By default, the hull of each plot's trees.
    rule
        How stems match: within a 3-D distance that grows with height, or to the nearest top within 5 m.
    complete
        With --tree-field: unlabelled points are known not to be trees. Otherwise they are not scored.
    reference_crs
        The CRS of the stems or boxes, if it is not that of the other input.
    column
        Other names for the reference's columns, as OURS=THEIRS.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> trained = sv.trees_train("labelled", tree_field="Tree", folds=2)
    >>> segmented = sv.trees_segment("test.laz", model=trained)
    """

def trees_score(
    detected: PointSource | Result,
    *,
    field: str = 'tree_id',
    table: Path | None = None,
    tree_field: str | None = None,
    stem_map: OutputPath | FrameLike | Result | None = None,
    boxes: OutputPath | FrameLike | Result | None = None,
    scored_area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    rule: Literal['3d', 'nearest'] = '3d',
    complete: bool = False,
    reference_crs: CrsSource | None = None,
    column: Renames | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
) -> Scored:
    """Precision, recall and F1 of a segmentation, in all and by height class.

    Parameters
    ----------
    detected
        Segmented clouds, such as the folder that `trees segment` wrote; or, for stems and boxes, a layer
        such as trees.gpkg or tops.gpkg.
    field
        The clouds' field that holds each point's detected tree.
    table
        A CSV or .xlsx file to write the scores to: in all, by height class and by plot.
    tree_field
        The points' field that holds each one's reference tree, 0 for none. Each file is one plot.
    stem_map
        A table or layer of stems: x, y, and if known height_m, plot_id and cluster.
    boxes
        A layer of crowns, or a table with xmin, ymin, xmax, ymax, and if known plot_id and cluster.
    scored_area
        Polygons, one a plot, in which every tree was mapped. By default, the hull of each plot's trees.
    rule
        How stems match: within a 3-D distance that grows with height, or to the nearest top within 5 m.
    complete
        With --tree-field: unlabelled points are known not to be trees. Otherwise they are not scored.
    reference_crs
        The CRS of the stems or boxes, if it is not that of the other input.
    column
        Other names for the reference's columns, as OURS=THEIRS.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> by_height = sv.trees_score(sv.trees_segment("test.laz"), tree_field="Tree").by_height
    """

def trees_describe(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    orthophoto: RasterSources | Result | None = None,
    region: OutputPath | FrameLike | Result | None = None,
    tree_field: str | None = None,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    first_tree: int | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
) -> DescribedTrees:
    """One row a tree: its size, BorFIT's 13 variables, and crown, return, intensity and colour variables.

    Parameters
    ----------
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The CSV or .xlsx file to write.
    orthophoto
        RGB rasters or globs to take colour from, in place of the points' own.
    region
        A species list that names the codes in a `Species` field: northwest-america, yakutia, or a table.
    tree_field
        The field with the tree id, 0 for no tree. By default tree_id, Tree or treeID.
    layout
        With `plots`, each file numbers its own trees. With `survey`, an id is one tree in all files. By default, copies from `trees segment` are a survey, and other files are plots.
    first_tree
        The lowest id that is a tree. By default 1; but 3 in a field `Tree` whose 1 and 2 are, as in BorFIT, the unclassified points and the ground.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> variables = sv.trees_describe("test.laz", tree_field="Tree").trees
    """

@overload
def trees_sample(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    groups: Numbers | None = None,
    field_plot: Numbers | None = None,
    field_crs: CrsSource | None = None,
    site: str | None = None,
    size: float = 20.0,
    min_height: float = 2.0,
    window: float | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[False] = False,
) -> ReferencePlots:
    """Cut reference plots to label: one around a random tree from each of ten height groups.

    Each plot gets the field Tree: 2 for ground and 1 for the rest, or from 3 where the points have a tree_id.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one site.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    groups
        The height groups to draw from, such as 1,5,10, where 1 is the shortest tenth. By default all ten.
    field_plot
        The centre of plot 00, as X,Y: where the field inventory was.
    field_crs
        The CRS of that centre, such as EPSG:4326 for longitude,latitude. By default the points' own.
    site
        What the files' names start with. By default the name of the first file.
    size
        The side of a plot, in metres.
    min_height
        The height, in metres, of the lowest tree top.
    window
        The diameter, in metres, within which a top is the highest point. By default it is 2.5 m plus
        0.07 of the top's height.
    seed
        The seed of the draw.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    area
        A polygon layer to limit the results to. Points around it still serve as a buffer.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    skip_bad
        Go on without files that cannot be read, and report them.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.
    dry_run
        Only print the chunks, memory, disk and time that the run would take.

    Examples
    --------
    >>> import silvarum as sv
    >>> reference_plots = sv.trees_sample("tiles", groups=[1, 5]).plots
    """

@overload
def trees_sample(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    groups: Numbers | None = None,
    field_plot: Numbers | None = None,
    field_crs: CrsSource | None = None,
    site: str | None = None,
    size: float = 20.0,
    min_height: float = 2.0,
    window: float | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: Literal[True],
) -> DryRun:
    ...

@overload
def trees_sample(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    groups: Numbers | None = None,
    field_plot: Numbers | None = None,
    field_crs: CrsSource | None = None,
    site: str | None = None,
    size: float = 20.0,
    min_height: float = 2.0,
    window: float | None = None,
    seed: int = 0,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    skip_bad: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
    dry_run: bool,
) -> ReferencePlots | DryRun:
    ...

def trees_gallery(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    region: OutputPath | FrameLike | Result | None = None,
    gap: float | None = None,
    shapes: int = 2,
    most: int = 400,
    copies: bool = True,
    tree_field: str | None = None,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    first_tree: int | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    workers: int | None = None,
    memory: str | None = None,
) -> Gallery:
    """Draw each tree from two sides, and flag stray points. Writes a page for each plot, and gallery.csv.

    Parameters
    ----------
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    region
        A species list that names the codes in a `Species` field: northwest-america, yakutia, or a table.
    gap
        Small clumps over this many metres from their tree are stray, unless beneath its crown. By default 1,
        or more in sparse clouds.
    shapes
        How many trees of each plot to draw with their alpha shape and crown triangle.
    most
        The most trees to draw on one page; those with stray points come first. The table has them all.
    copies
        Write copies to correct in CloudCompare, with the fields Tree (from 3) and Stray.
    tree_field
        The field with the tree id, 0 for no tree. By default tree_id, Tree or treeID.
    layout
        With `plots`, each file numbers its own trees. With `survey`, an id is one tree in all files. By default, copies from `trees segment` are a survey, and other files are plots.
    first_tree
        The lowest id that is a tree. By default 1; but 3 in a field `Tree` whose 1 and 2 are, as in BorFIT, the unclassified points and the ground.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.

    Examples
    --------
    >>> import silvarum as sv
    >>> pages = sv.trees_gallery("test.laz", tree_field="Tree", output="gallery").pages
    """

def trees_dbh(
    trees: OutputPath | FrameLike | Result | None = None,
    *,
    output: OutputPath | None = None,
    allometry: OutputPath | FrameLike | Result | None = None,
    stem_map: OutputPath | FrameLike | Result | None = None,
    model: ModelSource | None = None,
    save_model: OutputPath | None = None,
    group: str | None = None,
    level: float = 0.95,
    crs: CrsSource | None = None,
    column: Renames | None = None,
) -> Diameters:
    """Estimate each tree's DBH and basal area from its height, crown and species, with intervals.

    Parameters
    ----------
    trees
        trees.gpkg, or a table with height_m and optionally crown_diameter_m (or crown_area_m2) and species.
        Without it, the model is only fitted.
    output
        The trees with the new columns, as .csv, .xlsx or .gpkg. Without trees, the model file.
    allometry
        Fit to this table of dbh_cm, height_m and optionally crown_diameter_m and species.
    stem_map
        Fit to the trees that match these field stems: x, y, dbh_cm and optionally height_m and species.
    model
        Use a model that was saved before.
    save_model
        Also save the fitted model to this file.
    group
        The column of plots or sites that validation keeps whole. By default cluster, group or site; or else
        plots, and the clusters that they stand in.
    level
        The level of the prediction intervals.
    crs
        The stem map's CRS, if it is not that of the trees.
    column
        Your name for a column, as in height_m=als_height_m.

    Examples
    --------
    >>> import silvarum as sv
    >>> crowns = sv.trees_segment("test.laz")
    >>> trees = sv.trees_dbh(crowns, allometry="allometry.csv").trees
    """

def trees_volume(
    table: OutputPath | FrameLike | Result,
    *,
    output: OutputPath | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    parts: bool = False,
    column: Renames | None = None,
    equations: OutputPath | FrameLike | None = None,
    ecodivision: str | None = None,
    species_code: Renames | None = None,
    stump: float | None = None,
    top_diameter: float | None = None,
) -> TreeVolumes:
    """Add each tree's stem volume, merchantable volume, biomass and carbon, from published equations.

    Parameters
    ----------
    table
        Trees, with dbh_cm, height_m and species, and optionally plot_id. Blank heights are filled in.
    output
        The CSV or .xlsx file to write, with the new columns.
    wood
        Wood densities by species: for tropics, or to get biomass and carbon from the stem volume instead.
    parts
        Also add the parts that the equations give, such as branches, foliage and roots.
    column
        Your name for a column, as in dbh_cm=DAP.
    equations
        Published equations of volume, biomass and carbon: nsvb, canada, quebec, finland, sweden, emerge or tropics. Or your own table of species, quantity, equation and units.
    ecodivision
        For nsvb, the ecodivision or province, such as M240; or national. For sweden, north or south.
    species_code
        What one of your species codes means, as in 1="Pinus sylvestris". Repeat it for several.
    stump
        The height in metres at which merchantable volume starts. By default the equations' own.
    top_diameter
        The diameter in cm at which merchantable volume ends. By default the equations' own.

    Examples
    --------
    >>> import silvarum as sv
    >>> "predicted_volume_m3" in sv.trees_volume("trees.csv", equations="finland").table
    True
    """

def species_fit(
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    labels: OutputPath | FrameLike | Result | None = None,
    group: str | None = None,
    method: Literal['default', 'borfit', 'rf1', 'rf2', 'rf3', 'rf4'] = 'default',
    report: OutputPath | None = None,
    region: OutputPath | FrameLike | Result | None = None,
    label_field: str = 'Species',
    plots: Names | None = None,
    orthophoto: RasterSources | Result | None = None,
    min_trees: int = 1,
    cap: int | None = None,
    folds: int = 5,
    seed: int = 0,
    column: Renames | None = None,
    tree_field: str | None = None,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    first_tree: int | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
) -> FittedSpecies:
    """Fit a species classifier to labelled trees, and validate it on plots that it has not seen.

    Parameters
    ----------
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The model file.
    labels
        A table with the tree field's column, species, optionally genus and, for several plots, file. Without
        it, species come from the points' --label-field.
    group
        The labels' column of plots or sites, which folds keep whole. By default cluster, group or site; or
        else plots or files, and the clusters that they stand in.
    method
        `borfit` is the paper's random forest. `rf1` and `rf2` insist on its 13 variables, with colour;
        `rf3` and `rf4` use its 11 structural ones.
    report
        An HTML report to write, with the confusion matrix and importances.
    region
        A species list that names the codes: northwest-america, canada, alaska, yakutia, or a table.
    label_field
        The points' field of species codes, used without --labels.
    plots
        Without --labels: the reference plots to learn from, such as 00,05 or all. By default 00.
    orthophoto
        RGB rasters or globs to take colour from, in place of the points' own.
    min_trees
        Leave out species with fewer labelled trees than this.
    cap
        The most trees of one species to learn from. By default 5000, and 50 in the paper's method.
    folds
        The number of validation folds.
    seed
        The seed of the folds and learners.
    column
        Your name for a column of the labels, as in species=Art.
    tree_field
        The field with the tree id, 0 for no tree. By default tree_id, Tree or treeID.
    layout
        With `plots`, each file numbers its own trees. With `survey`, an id is one tree in all files. By default, copies from `trees segment` are a survey, and other files are plots.
    first_tree
        The lowest id that is a tree. By default 1; but 3 in a field `Tree` whose 1 and 2 are, as in BorFIT, the unclassified points and the ground.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> fit = sv.species_fit("labelled", tree_field="Tree", labels="labels.csv", group="site")
    >>> fit.model.save("species.model")
    """

def species_predict(
    model: ModelSource,
    points: PointSource | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    region: OutputPath | FrameLike | Result | None = None,
    threshold: float = 0.0,
    balance: float = 0.0,
    name_unlike: bool = False,
    orthophoto: RasterSources | Result | None = None,
    copies: Literal['same', 'borfit', 'none'] = 'same',
    report: bool = False,
    above: float = 0.8,
    against: RasterSources | Result | None = None,
    dem: RasterSource | Result | None = None,
    tree_field: str | None = None,
    layout: Literal['auto', 'plots', 'survey'] = 'auto',
    first_tree: int | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
    chunk_size: float | None = None,
    scheduler: SchedulerSource | None = None,
) -> PredictedSpecies:
    """Give each tree a species, a genus and their probabilities. Writes species.csv and labelled copies.

    Parameters
    ----------
    model
        A model from `species fit`.
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    region
        The species that grow here, their codes and reassignment rules: northwest-america, canada, alaska,
        yakutia, or a table.
    threshold
        The probability under which a tree's species or genus is `unknown`.
    balance
        From 0, the likeliest species, to 1, which finds rare species as readily as common ones.
    name_unlike
        Give a species even to trees that are unlike any in training. They stay flagged.
    orthophoto
        RGB rasters or globs to take colour from, in place of the points' own.
    copies
        `same` keeps each file's name and adds Species and Probability. `borfit` writes *_predicted.laz, with
        Tree too, and a table beside each.
    report
        Also write report.html, with the figures of the BorFIT paper.
    above
        The report's abundance, map and comparisons use the trees with a probability above this.
    against
        Rasters, such as temperature, to compare the species with in the report and the table.
    dem
        A terrain raster, to show the sites by elevation, slope and aspect in the report.
    tree_field
        The field with the tree id, 0 for no tree. By default tree_id, Tree or treeID.
    layout
        With `plots`, each file numbers its own trees. With `survey`, an id is one tree in all files. By default, copies from `trees segment` are a survey, and other files are plots.
    first_tree
        The lowest id that is a tree. By default 1; but 3 in a field `Tree` whose 1 and 2 are, as in BorFIT, the unclassified points and the ground.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs; Web Mercator, degrees and mixed zones go to one that is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    chunk_size
        The widest chunk of work, in metres. It never changes the results.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> trees = sv.species_predict("species.model", "test.laz", tree_field="Tree").trees
    >>> "probability" in trees
    True
    """

def taper_fit(
    stems: OutputPath | FrameLike | Result | None = None,
    *,
    output: OutputPath | None = None,
    form: str = 'auto',
    coefficient: Renames | None = None,
    bark_ratio: float | None = None,
    volumes: OutputPath | None = None,
    response: Literal['ratio', 'diameter'] = 'ratio',
    car_cuts: Numbers | None = None,
    layers: Numbers | None = None,
    neurons: Numbers | None = None,
    rates: Numbers | None = None,
    activation: Literal['tanh', 'rectifier', 'maxout'] = 'tanh',
    optimiser: Literal['descent', 'adaptive', 'levenberg-marquardt'] = 'descent',
    momentum: float = 0.0,
    early_stopping: bool = False,
    steps: int = 8000,
    full_grid: bool = False,
    breast_height: float | None = None,
    mid_sections: bool = False,
    column: Renames | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> TaperFit:
    """Fit a taper model to measured stems, and validate it by tree.

    Parameters
    ----------
    stems
        A table with tree, dbh_cm, height_m, h_m and d_cm, and optionally species and dib_cm or bark_mm.
    output
        The model file to write.
    form
        auto (the monotone network, or a realistic equation that clearly beats it), monotone, network,
        network-paper, network-adaptive, max-burkhart or kozak. An equation's name may end in -car1,
        -car1-dummies, -itsur, -itsur-car1 or -mixed.
    coefficient
        A published coefficient, as in b1=-3.03; give each one. Stems are then optional, and only validate it.
    bark_ratio
        Diameter under bark over that with bark, where bark was not measured.
    volumes
        A CSV or .xlsx file for each tree's measured volume.
    response
        What Max-Burkhart is fitted to: the squared ratio d²/D², as published, or diameter.
    car_cuts
        The relative heights at which rho changes in CAR(1) with dummies; by default 0.2,0.6.
    layers
        Plain networks: the numbers of hidden layers to try; by default 1 to 10.
    neurons
        Plain networks: the widths to try; by default 10,30,50,70,100.
    rates
        Plain networks: the learning rates to try; by default 19, from 1e-6 to 0.1.
    activation
        Plain networks: the activation function.
    optimiser
        Plain networks: gradient descent at each rate, an adaptive rate, or Levenberg-Marquardt.
    momentum
        Plain networks: the momentum of gradient descent.
    early_stopping
        Plain networks: stop when the tuning error no longer falls, and keep the best weights.
    steps
        Plain networks: the length of training, in batches of 32 rows.
    full_grid
        Plain networks: train every candidate to the end, with no early elimination.
    breast_height
        In metres; by default 1.3, or 4.5 ft where heights are in feet.
    mid_sections
        Diameters are from the middle of each section (Huber), not its ends (Smalian).
    column
        Your name for a column, as in dbh_cm=DAP.
    workers
        The number of threads; by default every core.
    seed
        Seeds the folds and the starting weights.

    Examples
    --------
    >>> import silvarum as sv
    >>> sv.taper_fit("stems.csv", form="kozak").model.save("taper.model")
    """

def taper_predict(
    model: ModelSource,
    table: OutputPath | FrameLike | Result,
    *,
    output: OutputPath | None = None,
    from_height: float | None = None,
    to_height: float | None = None,
    top_diameter: float | None = None,
    bark: Literal['over', 'under'] | None = None,
    upper: OutputPath | FrameLike | Result | None = None,
    level: float | None = None,
    wood: OutputPath | FrameLike | Result | None = None,
    column: Renames | None = None,
) -> TaperPrediction:
    """Add each tree's volume from ground to tip, and its diameter at h_m where the table has that.

    Parameters
    ----------
    model
        A model from `taper fit`.
    table
        Trees, with dbh_cm and height_m, and optionally species, plot_id and h_m. Blank heights are filled in.
    output
        The CSV or .xlsx file to write: the table, with the new columns.
    from_height
        Add merchantable_volume_m3, from this height in metres, such as the stump's.
    to_height
        Add merchantable_volume_m3, up to this height in metres.
    top_diameter
        Add merchantable_volume_m3, up to this diameter in cm, and the height there.
    bark
        Give results over or under bark; by default, as the stems were measured.
    upper
        Upper diameters to calibrate the stems with: a table with tree, h_m and d_cm.
    level
        Add intervals at this level, such as 0.95.
    wood
        Add biomass and carbon, from a table with species, density_kg_m3 and optionally expansion_factor,
        root_ratio and carbon_fraction.
    column
        Your name for a column, as in dbh_cm=DAP.

    Examples
    --------
    >>> import silvarum as sv
    >>> "predicted_volume_m3" in sv.taper_predict("taper.model", "trees.csv").table
    True
    """

def taper_compare(
    stems: OutputPath | FrameLike | Result,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    forms: Names | None = None,
    networks: bool = True,
    validation_share: float = 0.15,
    folds: int | None = None,
    fold_column: str | None = None,
    level: float = 0.95,
    response: Literal['ratio', 'diameter'] = 'ratio',
    car_cuts: Numbers | None = None,
    layers: Numbers | None = None,
    neurons: Numbers | None = None,
    rates: Numbers | None = None,
    activation: Literal['tanh', 'rectifier', 'maxout'] = 'tanh',
    optimiser: Literal['descent', 'adaptive', 'levenberg-marquardt'] = 'descent',
    momentum: float = 0.0,
    early_stopping: bool = False,
    steps: int = 8000,
    full_grid: bool = False,
    breast_height: float | None = None,
    mid_sections: bool = False,
    column: Renames | None = None,
    workers: int | None = None,
    seed: int = 0,
) -> TaperComparison:
    """Compare taper equations and networks on trees that they have not seen.

    Parameters
    ----------
    stems
        A table of measured stems, as for `taper fit`.
    output
        The folder for report.html and the tables.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    forms
        The forms of `taper fit` to compare; by default the default one, the equations and the plain networks.
    networks
        Include the plain networks among the default forms. They take most of the time.
    validation_share
        The share of the trees that is held out.
    folds
        Cross-validate with this many folds, in place of one split.
    fold_column
        Cross-validate with the folds in this column.
    level
        The confidence level of the intervals of differences between forms.
    response
        What Max-Burkhart is fitted to: the squared ratio d²/D², as published, or diameter.
    car_cuts
        The relative heights at which rho changes in CAR(1) with dummies; by default 0.2,0.6.
    layers
        Plain networks: the numbers of hidden layers to try; by default 1 to 10.
    neurons
        Plain networks: the widths to try; by default 10,30,50,70,100.
    rates
        Plain networks: the learning rates to try; by default 19, from 1e-6 to 0.1.
    activation
        Plain networks: the activation function.
    optimiser
        Plain networks: gradient descent at each rate, an adaptive rate, or Levenberg-Marquardt.
    momentum
        Plain networks: the momentum of gradient descent.
    early_stopping
        Plain networks: stop when the tuning error no longer falls, and keep the best weights.
    steps
        Plain networks: the length of training, in batches of 32 rows.
    full_grid
        Plain networks: train every candidate to the end, with no early elimination.
    breast_height
        In metres; by default 1.3, or 4.5 ft where heights are in feet.
    mid_sections
        Diameters are from the middle of each section (Huber), not its ends (Smalian).
    column
        Your name for a column, as in dbh_cm=DAP.
    workers
        The number of threads; by default every core.
    seed
        Seeds the folds and the starting weights.

    Examples
    --------
    >>> import silvarum as sv
    >>> scores = sv.taper_compare("stems.csv", forms=["kozak", "max-burkhart"], networks=False).scores
    """

def taper_logs(
    model: ModelSource,
    table: OutputPath | FrameLike | Result,
    *,
    products: OutputPath | FrameLike | Result,
    output: OutputPath | None = None,
    by_tree: bool = False,
    stump: float = 0.3,
    bark: Literal['over', 'under'] | None = None,
    upper: OutputPath | FrameLike | Result | None = None,
    column: Renames | None = None,
    workers: int | None = None,
) -> TaperLogs:
    """Cut each stem into the logs of greatest total value.

    Parameters
    ----------
    model
        A model from `taper fit`.
    table
        Trees, as for `taper predict`.
    products
        A table with product, length_m, min_top_cm and price, and optionally max_length_m, length_step_m,
        max_butt_cm, trim_m, species and rule (m3, scribner, international or doyle).
    output
        The CSV or .xlsx file to write, with a row for each log.
    by_tree
        Write the table with each tree's totals, in place of the logs.
    stump
        The height of the first cut, in metres.
    bark
        Whether limits and volumes are over or under bark; by default, as the stems were measured.
    upper
        Upper diameters to calibrate the stems with: a table with tree, h_m and d_cm.
    column
        Your name for a column, as in dbh_cm=DAP.
    workers
        The number of threads; by default every core.

    Examples
    --------
    >>> import silvarum as sv
    >>> logs = sv.taper_logs("taper.model", "trees.csv", products="products.csv").logs
    """

def dem_correct(
    dem: RasterSources | Result,
    *,
    dem_datum: str,
    output: OutputPath | None = None,
    control: FileSources | Result | None = None,
    method: str = 'auto',
    tune: str = 'none',
    budget: int = 30,
    model: ModelSource | None = None,
    save_model: OutputPath | None = None,
    seed: int = 0,
    control_datum: str | None = None,
    geoid: RasterSources | Result | None = None,
    segment: int = 100,
    keep: Names = ...,
    column: Renames | None = None,
    covariate: RasterSources | Result | None = None,
    band: Renames | None = None,
    land_cover: RasterSource | Result | None = None,
    water_classes: Numbers | None = None,
    flat_water: bool = True,
    matching: Literal['interpolated', 'nearest'] = 'interpolated',
    window: Numbers | None = None,
    attention: bool = True,
    crs: CrsSource | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: SchedulerSource | None = None,
) -> CorrectedDem:
    """Bare earth from a global DEM and control points.

    Parameters
    ----------
    dem
        The surface model: one raster, or its tiles as files, folders or globs.
    dem_datum
        The DEM's vertical datum, and so the output's. GLO-30 is egm2008; SRTM, NASADEM and AW3D30 are egm96.
    output
        The GeoTIFF to write: ground height and its standard error, in metres, and a flag on the cells
        that are unlike any control point.
    control
        ATL08 or GEDI L2A granules, or tables with lon, lat, h and optionally overpass. May be repeated.
    method
        auto takes whichever validates best of constant, shift, linear, kriging, process, boosted, bagged and
        blend. The paper's are lightgbm, svr, cnn-lightgbm and cnn-svr.
    tune
        The search that tunes one of the paper's methods: none, random, firefly, sparrow or fa-ssa.
    budget
        The fits that a search may try.
    model
        A saved model to apply. Control points then only test it; without them, no error is stated.
    save_model
        Where to save the fitted model.
    seed
        Seeds the folds and the learners.
    control_datum
        The vertical datum of control tables: ellipsoid, egm96 or egm2008. Granules are on the ellipsoid.
    geoid
        The geoid grid, where the datums differ. Repeat it to go between egm96 and egm2008.
    segment
        The ATL08 segments to use: 100 or 20 m.
    keep
        Control points to keep despite a flaw: any of weak, cloud, snow, water, quality.
    column
        OURS=THEIRS names a column of the control table, as in h=h_ellipsoid.
    covariate
        A raster in any CRS, such as canopy height, tree cover or Landsat; or a folder of its tiles. May be repeated.
    band
        OURS=THEIRS renames a covariate's band: to match a saved model, or as red and nir, which add NDVI.
    land_cover
        A land cover raster, or a folder of its tiles, that marks water.
    water_classes
        The land cover classes that are water: 1 for Esri, 80 for WorldCover, 11 for NLCD.
    flat_water
        Also take exactly level patches of the DEM as water.
    matching
        Interpolate the DEM to each control point, or take the nearest cell as the paper does.
    window
        Keep only control where DEM minus ground is within LOW,HIGH metres. The paper's is --window=-10,50.
    attention
        Give the network its spatial attention.
    crs
        The DEM's CRS, where it lacks one or has it wrong.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> corrected = sv.dem_correct(
    ...     "site_a.tif", dem_datum="egm2008", control="data/atl08", geoid="data/geoid", method="constant"
    ... )
    >>> path = corrected.raster.write("bare_earth.tif")
    """

def dem_assess(
    dems: RasterSources | Result,
    *,
    reference: FileSources | Result,
    output: OutputPath | None = None,
    overwrite: bool = False,
    control: FileSources | Result | None = None,
    cover: RasterSource | Result | None = None,
    dem_datum: Names = ...,
    reference_datum: str | None = None,
    exclude: float = 150,
    block: float = 1000,
    crs: CrsSource | None = None,
    reference_column: Renames | None = None,
    control_datum: str | None = None,
    geoid: RasterSources | Result | None = None,
    segment: int = 100,
    keep: Names = ...,
    column: Renames | None = None,
) -> DemAssessment:
    """Compare DEMs with a LiDAR terrain model or reference points.

    Parameters
    ----------
    dems
        The DEMs, each a raster or a folder of its tiles. They are compared on the first one's grid and datum.
    reference
        A terrain model in any CRS and resolution; or points, as granules or a table of lon, lat and h.
    output
        The folder for report.html, summary.json and the tables.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    control
        Control points to check against the reference, map, and draw profiles along.
    cover
        Tree cover in percent, for the table of slope by cover.
    dem_datum
        The DEMs' vertical datum, or one for each: ellipsoid, egm96 or egm2008. By default, their tags.
    reference_datum
        The reference's vertical datum. Without it or a tag, a terrain model is compared as it is.
    exclude
        Leave out places within this many metres of a control point, which a correction has seen.
    block
        The side, in metres, of the squares in the t-tests by block.
    crs
        The DEMs' CRS, where they lack one or have it wrong.
    reference_column
        OURS=THEIRS names a column of the reference table.
    control_datum
        The vertical datum of control tables: ellipsoid, egm96 or egm2008. Granules are on the ellipsoid.
    geoid
        The geoid grid, where the datums differ. Repeat it to go between egm96 and egm2008.
    segment
        The ATL08 segments to use: 100 or 20 m.
    keep
        Control points to keep despite a flaw: any of weak, cloud, snow, water, quality.
    column
        OURS=THEIRS names a column of the control table, as in h=h_ellipsoid.

    Examples
    --------
    >>> import silvarum as sv
    >>> accuracy = sv.dem_assess("site_a.tif", dem_datum=["egm2008"], reference="lidar_dtm.tif").accuracy
    """

def dem_compare(
    dem: RasterSources | Result,
    *,
    dem_datum: str,
    control: FileSources | Result,
    output: OutputPath | None = None,
    overwrite: bool = False,
    reference: FileSources | Result | None = None,
    reference_datum: str | None = None,
    models: Names | None = None,
    optimisers: Names = ...,
    splits: Names = ...,
    budget: int = 20,
    repeats: int = 1,
    seed: int = 0,
    control_datum: str | None = None,
    geoid: RasterSources | Result | None = None,
    segment: int = 100,
    keep: Names = ...,
    column: Renames | None = None,
    covariate: RasterSources | Result | None = None,
    band: Renames | None = None,
    land_cover: RasterSource | Result | None = None,
    water_classes: Numbers | None = None,
    flat_water: bool = True,
    matching: Literal['interpolated', 'nearest'] = 'interpolated',
    window: Numbers | None = None,
    attention: bool = True,
    crs: CrsSource | None = None,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: SchedulerSource | None = None,
) -> DemComparison:
    """Compare DEM correction models and optimisers, as Li et al. (2024) do.

    Parameters
    ----------
    dem
        The surface model: one raster, or its tiles.
    dem_datum
        The DEM's vertical datum: ellipsoid, egm96 or egm2008.
    control
        ATL08 or GEDI L2A granules, or tables with lon, lat, h and optionally overpass and date.
    output
        The folder for report.html, results.csv and summary.json.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    reference
        A LiDAR terrain model, or points, to score every model against as well.
    reference_datum
        The reference's vertical datum.
    models
        Methods of 'dem correct'. By default constant, auto, lightgbm, svr, cnn-lightgbm and cnn-svr.
    optimisers
        Any of none, random, firefly, sparrow, fa-ssa.
    splits
        Ways to hold out 30% of the control: any of random, overpass, date.
    budget
        The fits that each search may try.
    repeats
        The seeds to run everything with.
    seed
        The first seed.
    control_datum
        The vertical datum of control tables: ellipsoid, egm96 or egm2008. Granules are on the ellipsoid.
    geoid
        The geoid grid, where the datums differ. Repeat it to go between egm96 and egm2008.
    segment
        The ATL08 segments to use: 100 or 20 m.
    keep
        Control points to keep despite a flaw: any of weak, cloud, snow, water, quality.
    column
        OURS=THEIRS names a column of the control table, as in h=h_ellipsoid.
    covariate
        A raster in any CRS, such as canopy height, tree cover or Landsat; or a folder of its tiles. May be repeated.
    band
        OURS=THEIRS renames a covariate's band: to match a saved model, or as red and nir, which add NDVI.
    land_cover
        A land cover raster, or a folder of its tiles, that marks water.
    water_classes
        The land cover classes that are water: 1 for Esri, 80 for WorldCover, 11 for NLCD.
    flat_water
        Also take exactly level patches of the DEM as water.
    matching
        Interpolate the DEM to each control point, or take the nearest cell as the paper does.
    window
        Keep only control where DEM minus ground is within LOW,HIGH metres. The paper's is --window=-10,50.
    attention
        Give the network its spatial attention.
    crs
        The DEM's CRS, where it lacks one or has it wrong.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    scheduler
        The address of a Dask scheduler whose workers see the same folders.

    Examples
    --------
    >>> import silvarum as sv
    >>> study = sv.dem_compare(
    ...     "data/glo30", dem_datum="egm2008", control="data/atl08", geoid="data/geoid",
    ...     models=["constant"], optimisers=["none"],
    ... )
    """

def dem_fetch(
    area: OutputPath | FrameLike | ShapesLike | Result | None = None,
    *,
    output: OutputPath,
    bounds: Numbers | None = None,
    products: Names = ...,
    start: str = '2018-10-14',
    end: str | None = None,
    release: str = '007',
    retries: int = 4,
    dem_url: str = 'https://copernicus-dem-30m.s3.amazonaws.com',
    geoid_url: str = 'https://cdn.proj.org',
    catalogue_url: str = 'https://cmr.earthdata.nasa.gov/search',
) -> Fetched:
    """Download GLO-30 tiles, ATL08 granules and the geoid for an area.

    Parameters
    ----------
    area
        A vector layer, such as your stands, whose extent is the area.
    output
        The folder to fill: glo30/, atl08/ and geoid/. Files already there are not fetched again.
    bounds
        The area in degrees, in place of a layer: --bounds=WEST,SOUTH,EAST,NORTH.
    products
        Any of glo30, atl08, egm2008, egm96.
    start
        The first day of ATL08 granules, as 2021-06-01.
    end
        The last day. By default, the latest.
    release
        The ATL08 release.
    retries
        How often to try a failed download again.
    dem_url
        Where the GLO-30 tiles are, for a mirror.
    geoid_url
        Where the geoid grids are.
    catalogue_url
        NASA's granule search.

    Examples
    --------
    >>> import silvarum as sv
    >>> files = sv.dem_fetch(bounds=[26.5, 57.8, 26.9, 58.1], output="data").files  # doctest: +SKIP
    """

def read(
    points: PointSource | Result,
    *,
    area: AreaSource | Result | None = None,
    crs: CrsSource | None = None,
    to_crs: CrsSource | None = None,
    z_unit: str | None = None,
) -> Cloud:
    """Read point files into one `Cloud`, with every point and attribute, and with x, y and z in metres.

    >>> import silvarum as sv
    >>> cloud = sv.read("plot.laz")
    >>> cloud.crs.to_epsg(), "intensity" in cloud
    (32633, True)

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs, or a `laspy.LasData`. With several files, each point has
        a `file_number`.
    area
        Keep only the points in it, as `clip` does. A plot can so be read from a survey of any size.
    crs
        The points' CRS, such as EPSG:26917, where the files lack one or have it wrong. `local` is metres
        with no CRS.
    to_crs
        A projected CRS to reproject the points to. By default they keep theirs, if it is fit to measure in.
    z_unit
        The unit of z, where the files have it wrong: `m`, `ft` or `us-ft`.
    """

def clip(
    cloud: Cloud,
    area: AreaSource | Result,
) -> Cloud:
    """The points inside an area or on its edge, in their order and with all their fields.

    >>> import shapely, silvarum as sv
    >>> cloud = sv.read("plot.laz")
    >>> plot = sv.clip(cloud, shapely.Point(500_020, 6_700_020).buffer(10))
    >>> round(plot.bounds[2] - plot.bounds[0])
    20

    Parameters
    ----------
    cloud
        The points.
    area
        Shapely polygons or (west, south, east, north), in the cloud's CRS and its unit; or a layer, as a
        file or a GeoPandas object, in any CRS.
    """

def classify_ground(
    cloud: Cloud,
    ground_filter: str | GroundFilter = 'default',
    *,
    classes: Renames | None = None,
    denoise: bool = True,
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> Cloud:
    """Find ground and noise anew, as `ground` does. Ground becomes class 2, and noise 7 or 18.

    The result has the same points, and no `height`: that was above the old ground.

    >>> import silvarum as sv
    >>> cloud = sv.classify_ground(sv.read("plot.laz"), sv.Smrf(slope=0.2))
    >>> bool(0.1 < (cloud["classification"] == 2).mean() < 0.7)
    True

    Parameters
    ----------
    cloud
        The points.
    ground_filter
        `OpenAndRegrow()`, `Smrf()` or `Ptd()`; or their names, default, smrf and ptd.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def normalise(
    cloud: Cloud,
    dtm: RasterSource | Result | None = None,
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> Cloud:
    """Add `height`, in metres above the ground. `z` stays the elevation.

    As in `measure`, noise and structures are labelled, and so is the ground of a cloud that has none. A point
    too far from any ground has the height NaN. Later verbs use these heights, even after a `clip` or with no
    ground left.

    >>> import silvarum as sv
    >>> cloud = sv.normalise(sv.read("plot.laz"))
    >>> float(cloud["height"][cloud["classification"] == 2].max())
    0.0

    Parameters
    ----------
    cloud
        The points.
    dtm
        A terrain raster, or its file, to take heights from. By default, the TIN of the ground points.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def terrain_model(
    cloud: Cloud,
    resolution: float = 1.0,
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> Raster:
    """The ground's elevation in metres, from the TIN of the ground points: `measure`'s dtm.

    >>> import silvarum as sv
    >>> sv.terrain_model(sv.read("plot.laz"), 2).names
    ['elevation_m']

    Parameters
    ----------
    cloud
        The points. If they have no ground class, it is found.
    resolution
        The cell size, in metres.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def canopy_model(
    cloud: Cloud,
    resolution: float = 1.0,
    canopy: Literal['filled', 'highest', 'pitfree'] | Highest | Filled | PitFree = 'filled',
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> Raster:
    """The canopy's height above the ground, in metres: `measure`'s chm.

    >>> import numpy as np, silvarum as sv
    >>> chm = sv.canopy_model(sv.read("plot.laz"), 0.5, sv.PitFree())
    >>> chm.transform.a, bool(10 < np.nanmax(chm) < 40)
    (0.5, True)

    Parameters
    ----------
    cloud
        The points. If they have no `height`, it is worked out as by `normalise`.
    resolution
        The cell size, in metres.
    canopy
        `Filled()`, `Highest()` or `PitFree()`, or the name of one.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def tree_tops(
    cloud: Cloud,
    finder: LocalMaxima | None = None,
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> gpd.GeoDataFrame:
    """The tree tops as points, with `tree_id`, `x` and `y` in the CRS, and `height_m`: `measure`'s tops.

    >>> import silvarum as sv
    >>> tops = sv.tree_tops(sv.read("plot.laz"), sv.LocalMaxima(window=4, min_height=5))
    >>> bool(tops["height_m"].min() >= 5)
    True

    Parameters
    ----------
    cloud
        The points. If they have no `height`, it is worked out as by `normalise`.
    finder
        The window, and the height of the lowest top. By default `LocalMaxima()`.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def segment_trees(
    cloud: Cloud,
    method: Literal['3d', 'dalponte', 'silva', 'watershed'] | Dalponte | Silva | Watershed | Segmenter = '3d',
    *,
    finder: LocalMaxima | None = None,
    model: ModelSource | None = None,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> Cloud:
    """Add each point's `tree_id`, 0 for no tree, as `trees segment` does.

    >>> import silvarum as sv
    >>> cloud = sv.segment_trees(sv.read("plot.laz"), sv.Dalponte())
    >>> set(cloud["tree_id"].tolist()) == {0, *sv.tree_tops(cloud)["tree_id"]}
    True

    Parameters
    ----------
    cloud
        The points. If they have no `height`, it is worked out as by `normalise`.
    method
        `Segmenter3D()`, which also finds trees under the canopy; or `Dalponte()`, `Silva()` or
        `Watershed()`, which draw crowns on a canopy model; or the name of one.
    finder
        For the canopy methods: how to find the tops. By default `LocalMaxima()`.
    model
        For `3d`: a segmenter from `trees_train`, or its file.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def grid_metrics(
    cloud: Cloud,
    cell: float = 20.0,
    metrics: MetricNames | None = None,
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> Raster:
    """Metrics of each cell, as a raster with a named band for each: `measure`'s metrics.

    >>> import silvarum as sv
    >>> def layers(points):
    ...     return {"low": (points["height"] < 5).mean(), "high": (points["height"] > 15).mean()}
    >>> sv.grid_metrics(sv.read("plot.laz"), 10, ["zq95", layers]).names
    ['zq95', 'low', 'high']

    Parameters
    ----------
    cloud
        The points. If they have no `height`, it is worked out as by `normalise`.
    cell
        The cell size, in metres.
    metrics
        Names of metrics or of their sets, and functions of a cell's points that return a number or a dict.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def cloud_metrics(
    cloud: Cloud,
    metrics: MetricNames | None = None,
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> pd.Series:
    """Metrics of the whole cloud, by name. Heights are in metres, and shares in percent.

    >>> import silvarum as sv
    >>> found = sv.cloud_metrics(sv.read("plot.laz"), ["zmax", "zmean"])
    >>> bool(found["zmax"] > found["zmean"] > 0)
    True

    Parameters
    ----------
    cloud
        The points. If they have no `height`, it is worked out as by `normalise`.
    metrics
        Names of metrics or of their sets, and functions of the points that return a number or a dict.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def polygon_metrics(
    cloud: Cloud,
    polygons: AreaSource | Result,
    metrics: MetricNames | None = None,
    *,
    classes: Renames | None = None,
    reclassify: bool = False,
    ground_filter: str | GroundFilter = 'default',
    denoise: bool = True,
    normalised: bool = False,
    dtm: RasterSource | Result | None = None,
    dtm_offset: float | None = None,
    dtm_unit: str | None = None,
    thin: float | None = None,
    flight: str | int = 'newest',
    examine: bool = True,
    workers: int | None = None,
    memory: str | None = None,
) -> pd.DataFrame:
    """A row for each polygon, under its index: `points`, `coverage` from 0 to 1, and the metrics of `plots`.

    >>> import shapely, silvarum as sv
    >>> circles = [shapely.Point(500_010 + east, 6_700_020).buffer(8) for east in (0, 20)]
    >>> sv.polygon_metrics(sv.read("plot.laz"), circles, ["zq95"])["coverage"].tolist()
    [1.0, 1.0]

    Parameters
    ----------
    cloud
        The points. If they have no `height`, it is worked out as by `normalise`.
    polygons
        Shapely polygons in the cloud's CRS, or a layer in any CRS. Each may be up to 500 m across.
    metrics
        Names of metrics or of their sets, and functions of the points that return a number or a dict.
    classes
        A class's role, where it is not the usual one, as in 15=vegetation. The roles are ground, water, vegetation, structure and excluded.
    reclassify
        Find the ground even in files that have a ground class.
    ground_filter
        How to find the ground: default, smrf or ptd.
    denoise
        Leave out unlabelled birds, haze and low outliers, power lines, roofs and bare cliffs, and the points that a file repeats.
    normalised
        Take z as height above ground. Most such clouds are recognised without this.
    dtm
        A terrain raster, or a folder or glob of its tiles, to take heights from in place of ground points.
    dtm_offset
        Metres to add to that raster. Giving one, even 0, turns off the check of its datum.
    dtm_unit
        The unit of that raster's values, if it lacks one or has it wrong: `m`, `ft`, `us-ft`, `dm`, `cm` or `mm`.
    thin
        Thin to this many pulses per m², by whole pulses, once the terrain is made.
    flight
        Where a place was flown in several years: newest, all, or the years to use, as in 2018 or 2017-2018.
    examine
        Test the ground class, units, density and heights against the points, and stop if they cannot be.
    workers
        How many cores to use. By default, all.
    memory
        The most memory to use, such as 2GB. By default, half of what there is.
    """

def load_model(
    path: str | os.PathLike[str],
) -> Any:
    """Open a saved area, DBH, DEM, inventory, segmenter, species or taper model. It runs no code.

    Every model has its `KIND`, the scores of its `validation`, and `save(path)`. The commands take it
    wherever they take its file.

    >>> import silvarum, tempfile, pathlib
    >>> published = dict(b1=-3.0257, b2=1.4586, b3=-1.4464, b4=39.1081, a1=0.7431, a2=0.1125)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pine.model")
    ...     silvarum.taper_fit(form="max-burkhart", coefficient=published).model.save(path)
    ...     load_model(path).KIND
    'taper'
    """
