"""When an inventory's scan was flown and its plots were measured, as far as the inputs say."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from silvarum.pipeline.inventory.models import FittedModels, ScanOnly
from silvarum.pipeline.survey.run import SurveyRun
from silvarum.tables.dates import parse_dates
from silvarum.tables.units import first_column


def inventory_dates(model: ScanOnly) -> dict[str, list[str]]:
    """The first and last month of the `flight` and the `field_work`, as in 2024-07.

    Each is a year where only that is known, and there are none where the inputs give no date.
    """
    flight_date = model.job.settings.flight_date
    given = _months([flight_date]) if flight_date else []
    flight = _of_plots(model, "flight_date", "flight_year") or given or _of_points(model.job.run)
    return {"flight": _ends(flight), "field_work": _ends(_of_plots(model, "date", "year"))}


def _of_plots(model: ScanOnly, *columns: str) -> list[str]:
    if not isinstance(model, FittedModels):
        return []
    table = model.plots.field.plots.table
    column = first_column(table, *columns)
    return _months(table.text(column), model.plots.usable) if column else []


def _months(cells: Iterable[str], used: np.ndarray | slice = slice(None)) -> list[str]:
    """A bare year stays one: `parse_dates` would put it in July."""
    texts = [str(cell).strip() for cell in cells]
    dates = parse_dates(texts)
    months = np.where(np.char.str_len(texts) == 4, texts, dates.astype("datetime64[M]").astype(str))
    return months[used][~np.isnat(dates[used])].tolist()


def _of_points(run: SurveyRun) -> list[str]:
    """From GPS times. A header's own date is that of writing the file, so it is not used."""
    choice, years = run.examination.flights, run.examination.years
    if len(years) > 1:  # a merged file may hold several flights, so its first pulse does not date it
        return [str(year) for year in years if choice is None or choice.first <= year <= choice.last]
    days = np.array([file.flown for file in run.survey.files])
    months = days[~np.isnan(days)].astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    return months.astype(str).tolist()


def _ends(months: list[str]) -> list[str]:
    return [min(months), max(months)] if months else []
