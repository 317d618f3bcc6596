"""`silvarum taper fit`."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from silvarum.errors import InputError, require_choice
from silvarum.outputs import protect_inputs, staged_file
from silvarum.stems.bark import Bark
from silvarum.stems.data import BREAST_HEIGHT, Stems
from silvarum.stems.forms import FORMS, Fit, FitOptions, fit_form, published
from silvarum.stems.model import TaperModel, validate
from silvarum.stems.read import StemData, checked_breast_height
from silvarum.stems.regression import lag_correlation
from silvarum.stems.study import coefficient_table
from silvarum.stems.validation import Predictions
from silvarum.tables.write import write_csv
from silvarum.workflows.option_groups import with_options
from silvarum.workflows.taper_options import TaperOptions, serial_blas

if TYPE_CHECKING:
    from silvarum.workflows.arguments import OutputPath, Renames, TableSource


@dataclass(frozen=True, eq=False)
class TaperFit:
    model: TaperModel
    trees: pd.DataFrame  # the trees used, with their measured volumes
    problems: pd.DataFrame  # what was found in the data, by tree
    coefficients: pd.DataFrame | None  # of an equation
    networks: pd.DataFrame | None  # every candidate of a search
    summary: dict[str, Any]


@with_options(TaperOptions)
def taper_fit(
    stems: TableSource | None = None,
    *,
    output: OutputPath | None = None,
    form: str = "auto",
    coefficient: Renames | None = None,
    bark_ratio: float | None = None,
    volumes: OutputPath | None = None,
    **options: Any,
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
        network-adaptive, max-burkhart or kozak. An equation's name may end in -car1, -car1-dummies, -itsur,
        -itsur-car1 or -mixed.
    coefficient
        A published coefficient, as in b1=-3.03; give each one. Stems are then optional, and only validate it.
    bark_ratio
        Diameter under bark over that with bark, where bark was not measured.
    volumes
        A CSV file for each tree's measured volume.
    """
    require_choice("--form", form, FORMS)
    shared = TaperOptions(**options)
    fitting = shared.fitting()
    protect_inputs([Path(path) for path in (output, volumes) if path], [stems])
    if output and volumes and Path(output).resolve() == Path(volumes).resolve():
        raise InputError(f"--volumes and --output are both {output}. Give them different names.")
    bark = None if bark_ratio is None else Bark.given(bark_ratio)
    entered = published(form, coefficient) if coefficient else None
    if stems is None:
        result = _entered(entered, bark, shared.breast_height)
    else:
        result = fit_stems(shared.read(stems), entered or form, fitting, bark)
    with ExitStack() as outputs:
        if output is not None:
            result.model.save(outputs.enter_context(staged_file(output, [stems])))
        if volumes is not None:
            write_csv(result.trees, outputs.enter_context(staged_file(volumes, [stems])))
    return result


def fit_stems(data: StemData, form: str | Fit, options: FitOptions, bark: Bark | None = None) -> TaperFit:
    """Fit and validate a form. An equation with published coefficients is only validated."""
    stems = data.stems
    with serial_blas(fitting=True):
        if isinstance(form, Fit):
            return _fitted(form, data, TaperModel.of(form, stems, Predictions.of(form.curve, stems), bark))
        fit = fit_form(stems, form, options)
        return _fitted(fit, data, TaperModel.of(fit, stems, validate(fit, stems, options), bark))


def _entered(fit: Fit | None, bark: Bark | None, breast_height: float | None) -> TaperFit:
    if fit is None:
        raise InputError("Give a table of stems, or an equation's --form and each --coefficient NAME=VALUE.")
    breast_height = BREAST_HEIGHT if breast_height is None else checked_breast_height(breast_height)
    model = TaperModel(fit.form, fit.curve, breast_height, bark=bark)
    return TaperFit(
        model, pd.DataFrame(), pd.DataFrame(), None, None, {"form": fit.form, "coefficients": "as given"}
    )


def _fitted(fit: Fit, data: StemData, model: TaperModel) -> TaperFit:
    stems = data.stems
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
        "validation": {
            f"{target}_{name}_{unit}": model.validation[target][name]
            for target, unit in (("diameter", "cm"), ("volume", "m3"))
            for name in ("rmse", "bias")
            if target in model.validation
        },
    }
    coefficients = coefficient_table(fit.estimate) if fit.estimate else None
    return TaperFit(model, data.trees, data.problems, coefficients, fit.search, summary)


def _details(fit: Fit, stems: Stems) -> dict[str, Any]:
    if fit.search is not None:
        return {"networks": fit.search.groupby("target").head(1).drop(columns="admitted").to_dict("records")}
    if (estimate := fit.estimate) is None:
        return {}
    return {
        "coefficients": dict(zip(estimate.names, estimate.values, strict=True)),
        "standard_errors": dict(zip(estimate.names, estimate.standard_errors, strict=True)),
        "log_likelihood": estimate.log_likelihood,
        "sum_of_squares": estimate.residuals @ estimate.residuals,
        **estimate.details,
        "autocorrelation_before": lag_correlation(stems, estimate.residuals),
        "autocorrelation_after": lag_correlation(stems, estimate.innovations),
    }
