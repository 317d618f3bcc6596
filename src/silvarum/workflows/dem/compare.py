"""`silvarum dem compare`."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from silvarum.dem import assessment, paper, study
from silvarum.dem.assessment import DemSurface
from silvarum.dem.control import Control
from silvarum.dem.matching import Matched, Matcher
from silvarum.dem.mosaic import LONLAT
from silvarum.dem.validation import OPTIMISERS, CorrectionRecipe
from silvarum.dem.variables import Samples
from silvarum.errors import InputError
from silvarum.geo.moves import reproject_points
from silvarum.learn.learners.boosting import load_lightgbm
from silvarum.outputs import claim_folder, write_json
from silvarum.paths import listed
from silvarum.tables.write import write_csv
from silvarum.workflows.dem.assess import open_reference
from silvarum.workflows.dem.inputs import Opener, declared_datum, in_parallel
from silvarum.workflows.dem.options import ControlOptions, CorrectionOptions
from silvarum.workflows.options.groups import split_off, with_options
from silvarum.workflows.options.work import WorkOptions

if TYPE_CHECKING:
    from silvarum.arguments import (
        FileSources,
        Names,
        OutputPath,
        RasterSources,
    )

log = logging.getLogger(__name__)

MOST_REFERENCE_PLACES = 20_000
CLEAR_OF_CONTROL = 150.0  # metres


@dataclass(frozen=True, eq=False)
class DemComparison:
    """`results` has one row for each model, optimiser, split and seed."""

    results: pd.DataFrame
    summary: dict[str, Any]


@with_options(ControlOptions, CorrectionOptions, WorkOptions)
def dem_compare(
    dem: RasterSources,
    *,
    dem_datum: str,
    control: FileSources,
    output: OutputPath | None = None,
    overwrite: bool = False,
    reference: FileSources | None = None,
    reference_datum: str | None = None,
    models: Names | None = None,
    optimisers: Names = OPTIMISERS,
    splits: Names = study.SPLITS,
    budget: int = 20,
    repeats: int = 1,
    seed: int = 0,
    **options: Any,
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
    """
    outputs = claim_folder(output, "dem compare", ["results.csv", "summary.json", "report.html"], overwrite)
    reading, shared = split_off(ControlOptions, options), split_off(CorrectionOptions, options)
    resources, opener = WorkOptions(**options).resources(), Opener(shared.crs)
    base = CorrectionRecipe(budget=budget, attention=shared.attention, seed=seed)
    trials = study.plan_trials(
        listed(models) or _default_models(), listed(optimisers), listed(splits), base, repeats
    )
    if tuned := sum(trial.recipe.tune != "none" for trial in trials):
        log.info("%d trials are searches, which are slow. --optimisers none leaves them out.", tuned)
    if any(trial.recipe.needs_lightgbm for trial in trials):
        load_lightgbm()
    matcher = shared.matcher(any(trial.recipe.needs_patches for trial in trials))
    site = shared.site(opener, dem)
    opener.crs = None
    surface = DemSurface(site.dem, declared_datum(site.dem, dem_datum))
    reader = reading.reader(opener)
    points = opener.control(control, reader, site.dem, str(surface.datum))
    with threadpool_limits(1):
        matched = matcher.match(site, points, in_parallel(resources, "Reading control", site))
        places = None
        if reference is not None:
            truth, _ = open_reference(
                opener, reference, surface, replace(reader, datum=reference_datum, renames=None)
            )
            places = _reference_places(matched, truth, matcher.with_patches)
        run = in_parallel(resources, "Trials", site)
        outcomes = list(run(partial(study.run_trial, matched, places), study.possible(trials, matched)))
    results = pd.DataFrame(outcome.scores for outcome in outcomes)
    means = results.pivot_table("rmse_m", ["model", "optimiser"], "split", sort=False).reset_index()
    summary = {"output": output, "control": matched.control.counts, "rmse_m": means.to_dict("records")}
    if outputs is not None:
        with outputs.staged(opener.paths) as folder:
            write_csv(results, folder / "results.csv")
            write_json(summary, folder / "summary.json")
            _write_report(results, outcomes, matched, budget, folder / "report.html")
    return DemComparison(results, summary)


def _default_models() -> list[str]:
    if find_spec("jax") and find_spec("optax"):
        return ["constant", "auto", *paper.METHODS]
    log.warning("The networks are left out: they need the 'neural' extra.")
    return ["constant", "auto", "lightgbm", "svr"]


def _reference_places(
    matched: Matched, truth: DemSurface | pd.DataFrame, with_patches: bool
) -> tuple[Samples, np.ndarray]:
    """The variables and true ground height at a sample of dry places clear of the control."""
    dem = matched.site.dem
    surfaces = {"dem": DemSurface(dem)}
    if isinstance(truth, DemSurface):
        pairs = assessment.pair_cells(surfaces, truth)
    else:
        pairs = assessment.pair_points(surfaces, truth, None)
    pairs = assessment.away_from(pairs, dem.crs, matched.control.points, CLEAR_OF_CONTROL)
    if pairs.empty:
        raise InputError(
            f"The reference has no data on the DEM that is {CLEAR_OF_CONTROL:g} m clear of the control."
        )
    pairs = pairs.sample(min(len(pairs), MOST_REFERENCE_PLACES), random_state=0)
    lon, lat = reproject_points(pairs.x, pairs.y, dem.crs, LONLAT)
    places = Control(pd.DataFrame({"lon": lon, "lat": lat}), {})
    samples, on_water, on_level = Matcher(with_patches=with_patches).read(matched.site, places)
    dry = ~(on_water | (on_level & matched.site.flat_water))
    return samples.take(dry), pairs.reference.to_numpy()[dry]


def _write_report(
    results: pd.DataFrame, outcomes: list[study.TrialResult], matched: Matched, budget: int, path: Path
) -> None:
    from silvarum.report.dem import study_page

    notes = [
        f"{len(matched.training):,} control points on {matched.site.dem.name}; about 30% are held out.",
        f"Each search tries {budget} settings, and judges them within the training part.",
        f"The split named 'overpass' keeps each {matched.grouped_by} whole.",
    ]
    study_page(results, outcomes, notes).write(path)
