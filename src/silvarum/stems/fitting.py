"""From checked stem data to a validated taper model, with an account of the fit."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from silvarum.errors import listing
from silvarum.stems.bark import Bark
from silvarum.stems.data import Stems
from silvarum.stems.forms import Fit, FitOptions, fit_form
from silvarum.stems.measurements.read import StemData
from silvarum.stems.model import TaperModel, validate
from silvarum.stems.parametric.regression import lag_correlation
from silvarum.stems.realism import Violations, violations_for
from silvarum.stems.study import coefficient_table, warn_of_violations
from silvarum.stems.validation import Predictions

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TaperFit:
    """A taper `model`, and what it was fitted to. Diameters are in cm, heights in m and volumes in m³."""

    model: TaperModel
    trees: pd.DataFrame  # the trees used, with their measured volumes
    problems: pd.DataFrame  # what was found in the data, by tree
    coefficients: pd.DataFrame | None  # of an equation
    networks: pd.DataFrame | None  # every candidate of a search
    summary: dict[str, Any]


def fit_stems(data: StemData, form: str | Fit, options: FitOptions, bark: Bark | None = None) -> TaperFit:
    """Fit and validate a form. An equation with published coefficients is only validated."""
    stems = data.stems
    with serial_blas(fitting=True):
        if isinstance(form, Fit):
            return _fitted(form, data, TaperModel.of(form, stems, Predictions.of(form.curve, stems), bark))
        fit = fit_form(stems, form, options)
        return _fitted(fit, data, TaperModel.of(fit, stems, validate(fit, stems, options), bark))


def _fitted(fit: Fit, data: StemData, model: TaperModel) -> TaperFit:
    stems = data.stems
    violations = violations_for(fit.curve, stems) if stems.has_profiles else None
    summary = {
        "form": fit.form,
        "trees": len(stems),
        "sections": len(stems.h),
        "species": stems.trees.species_names(),
        "breast_height_m": stems.breast_height,
        "bark": "under" if stems.under_bark else "over",
        "bark_ratio": model.bark and model.bark.ratios[-1],
        "gives": None if stems.has_profiles else "total volumes only, since the stems have too few sections",
        "trees_with_problems": data.problems.groupby("problem", sort=False).size().to_dict(),
        **_details(fit, stems),
        **report_realism(fit, violations),
        "validation": {
            f"{target}_{name}_{unit}": model.validation[target][name]
            for target, unit in (("diameter", "cm"), ("volume", "m3"))
            for name in ("rmse", "bias")
            if target in model.validation
        },
    }
    coefficients = coefficient_table(fit.estimate) if fit.estimate else None
    return TaperFit(model, data.trees, data.problems, coefficients, fit.search, summary)


def report_realism(fit: Fit, violations: Violations | None) -> dict[str, Any]:
    """Warn of a model's impossible stems, and give its summary's entries."""
    faults = violations.faults if violations else []
    if violations and faults:
        warn_of_violations(fit, violations, "The default form keeps to its rules.")
    return {"realistic": not faults, "realism_faults": faults}


def _details(fit: Fit, stems: Stems) -> dict[str, Any]:
    if fit.search is not None:
        return {"networks": fit.search.groupby("target").head(1).to_dict("records")}
    if (estimate := fit.estimate) is None:
        return {}
    if undetermined := estimate.undetermined:
        log.warning(
            "These stems leave %s undetermined: not even the sign is sure. Do not quote such a coefficient, "
            "or use it without the others.",
            listing(undetermined, 12),
        )
    return {
        "coefficients": dict(zip(estimate.names, estimate.values, strict=True)),
        "standard_errors": dict(zip(estimate.names, estimate.standard_errors, strict=True)),
        "undetermined_coefficients": undetermined,
        "log_likelihood": estimate.log_likelihood,
        "sum_of_squares": estimate.residuals @ estimate.residuals,
        **estimate.details,
        "autocorrelation_before": lag_correlation(stems, estimate.residuals),
        "autocorrelation_after": lag_correlation(stems, estimate.innovations),
    }


@contextmanager
def serial_blas(*, fitting: bool = False) -> Iterator[None]:
    """Taper's matrices are small: BLAS threads only wait for each other, and can slow a fit several times."""
    if fitting:
        import_module("scipy.optimize")  # SciPy's own BLAS can be limited only once it is loaded
    with threadpool_limits(1, "blas"):
        yield
