"""Lays field plots on a survey, screens them, and joins their totals to their LiDAR metrics."""

from __future__ import annotations

import logging
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from shapely.affinity import translate

from silvarum.area.field.screens import NOT_COVERED, OK, Screens
from silvarum.area.field.visits import NOT_VISITED, UNUSED_SPARE
from silvarum.engine.footprints import doubtful
from silvarum.errors import InputError
from silvarum.estimation.field_data import FieldData, check_overlap
from silvarum.estimation.plot_table import CONFIDENCE, MOVED, SHIFT, PlotTable
from silvarum.estimation.stocking import check_heights, field_stocking
from silvarum.geo.grid import Bounds
from silvarum.geo.moves import differs
from silvarum.learn.groups import CLUSTER_COLUMNS
from silvarum.pipeline.survey.flights import ONE_FLIGHT, FlightChoice
from silvarum.pipeline.survey.layers import implied_crs
from silvarum.pipeline.survey.run import SurveyRun
from silvarum.points.acquisitions import Acquisition
from silvarum.points.las import LasFile
from silvarum.points.survey import Survey
from silvarum.run_warnings import PlotNames
from silvarum.tables.units import first_column

log = logging.getLogger(__name__)

NO_POINTS = "no points"
PLOT_METRICS = ("default", "model")


def check_plot_columns(field: FieldData, screens: Screens) -> np.ndarray:
    """Read the columns that are used after the pass, so that a bad cell stops the run before it.

    Returns the status that each plot will have if the scan covers it.
    """
    table = field.plots.table
    for name in (*CLUSTER_COLUMNS, "acquisition", "stand_type", "fold"):
        if table.has(name):
            table.text(name)
    return screens.apply(table, np.ones(len(table))).status


def claimed_boxes(survey: Survey) -> list[Bounds] | None:
    """The files' bounds before any is decoded; None if a header's cannot be trusted."""
    files = [file for file in survey.files if file.count]
    return None if any(doubtful(file, survey.frame) for file in files) else [file.bounds for file in files]


def scanned_boxes(run: SurveyRun) -> tuple[list[LasFile], np.ndarray]:
    """After the pass: the files with points, and a box around each, in the CRS's units."""
    numbers = [number for number, file in enumerate(run.survey.files) if file.count]
    bounds = np.array([run.outcome.footprints.bounds(number) for number in numbers]) / run.frame.xy_unit
    return [run.survey.files[number] for number in numbers], shapely.box(*bounds.T)


def place_plots(field: FieldData, survey: Survey) -> gpd.GeoSeries:
    """The plots' outlines in the survey's CRS. Stops before the pass if they all miss the survey."""
    shapes = _with_crs(field, survey).shapes(survey.frame.crs)
    if boxes := claimed_boxes(survey):
        check_overlap(field, shapes, boxes, "the survey")
    return shapes


def _with_crs(field: FieldData, survey: Survey) -> FieldData:
    """Plots that name no CRS may be in that of the files, though the points are reprojected."""
    plots = field.plots
    crs = implied_crs(plots.geometry, survey, plots.table.name, "Say which with --plots-crs.")
    if plots.geometry.crs is not None or not differs(crs, survey.frame.crs):
        return field
    if plots.is_outline.any():  # their areas, and so their totals, were taken without it
        raise InputError(f"{plots.table.name} names no CRS. Give it with --plots-crs.")
    return replace(field, plots=replace(plots, geometry=plots.geometry.set_crs(crs)))


def plot_table(
    field: FieldData, shapes: gpd.GeoSeries, measured: pd.DataFrame, run: SurveyRun, screens: Screens
) -> PlotTable:
    """`measured` is the engine's table of each plot's points, coverage and metrics."""
    shifts = measured.filter([*SHIFT, CONFIDENCE, MOVED])
    if MOVED in shifts:
        shifts = shifts.fillna({MOVED: 0}).astype({MOVED: bool})
        shapes = _moved(shapes, shifts.loc[shifts[MOVED], SHIFT] / run.frame.xy_unit)
    table, centres = field.plots.table, shapes.centroid
    files, boxes = scanned_boxes(run)
    check_overlap(field, shapes, shapely.bounds(boxes).tolist(), "the survey")
    flights = _flights(centres.to_numpy(), files, boxes, run.examination.flights)
    dates = np.array([flight.date if flight else "NaT" for flight in flights], "datetime64[D]")
    shift_error_m = max(field.plots.shift_error_m(run.frame.crs), run.survey.shift_error_m)
    if not screens.keep_impossible:
        check_heights(field, measured["zmax"])
    impossible = field_stocking(field).failures(measured)
    screening = screens.apply(table, measured["coverage"].to_numpy(), dates, shift_error_m, impossible)
    status = np.where(screening.status == OK, field.status, screening.status)
    status = np.where(np.isin(field.status, [NOT_VISITED, UNUSED_SPARE]), field.status, status)
    status[(status == NOT_COVERED) & (measured["points"] == 0)] = NO_POINTS
    cluster = first_column(table, *CLUSTER_COLUMNS)
    names = [flight.name if flight else "" for flight in flights]
    about = pd.DataFrame(
        {
            "x": centres.x,
            "y": centres.y,
            "plot_area_m2": np.where(
                field.plots.is_prism, shapes.area * run.frame.xy_unit**2, field.plots.area_m2()
            ),
            **({"cluster": table.classes(cluster)} if cluster else {}),
            "acquisition": table.classes("acquisition") if table.has("acquisition") else names,
            "covered_share": measured["coverage"],
            **({"datum_shift_error_m": shift_error_m} if shift_error_m else {}),
        }
    ).join(shifts)
    for reason in dict.fromkeys(status[(status != OK) & (status != UNUSED_SPARE)]):
        log.warning(
            "These plots have the status '%s': %s.", reason, PlotNames(field.plots.ids[status == reason])
        )
    return PlotTable(
        field, shapes, status, about, measured.drop(columns=["points", "coverage", *shifts]), screening
    )


def _moved(shapes: gpd.GeoSeries, shifts: pd.DataFrame) -> gpd.GeoSeries:
    moved = shapes.copy()
    for plot, east, north in shifts.itertuples():
        moved.iloc[plot] = translate(shapes.iloc[plot], east, north)
    return moved


def _flights(
    centres: np.ndarray, files: list[LasFile], boxes: np.ndarray, choice: FlightChoice | None
) -> list[Acquisition | None]:
    """The acquisition of the first file whose box holds each plot's centre, and that is used there."""
    plot, file = shapely.STRtree(boxes).query(centres)
    if choice is not None:
        days = np.array([each.flown for each in files])[file]
        newest = pd.Series(np.where(choice.excludes(days), np.nan, days)).groupby(plot).transform("max")
        unused = choice.excludes(days) | (days < newest.to_numpy() - ONE_FLIGHT)
        plot, file = plot[~unused], file[~unused]
    first = pd.Series(file).groupby(plot).min()
    flights = {number: Acquisition.of(files[number]) for number in first.unique()}
    return [flights.get(first.get(number)) for number in range(len(centres))]
