"""`silvarum taper compare`."""

from __future__ import annotations

import logging
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from silvarum.errors import InputError, require_choice
from silvarum.learn.folds import holdout
from silvarum.learn.intervals import check_level
from silvarum.outputs import OutputFolder, claim_folder, write_json
from silvarum.stems.fitting import serial_blas
from silvarum.stems.forms import FORMS, NETWORKS
from silvarum.stems.measurements.read import StemData
from silvarum.stems.study import UNITS, TaperStudy
from silvarum.stems.validation import own_folds, stem_groups
from silvarum.tables.write import write_csv
from silvarum.workflows.options.groups import with_options
from silvarum.workflows.taper.options import TaperOptions

if TYPE_CHECKING:
    from silvarum.arguments import Names, OutputPath, TableSource

log = logging.getLogger(__name__)

FEWEST_HELD_OUT = 5
STUDY_FORMS = ("auto", *(form for form in FORMS if form.startswith("max-burkhart")), "kozak", "kozak-mixed")


@dataclass(frozen=True, eq=False)
class TaperComparison:
    """Each table is also written as a CSV file of its name."""

    scores: pd.DataFrame
    differences: pd.DataFrame
    realism: pd.DataFrame
    coefficients: pd.DataFrame
    autocorrelation: pd.DataFrame
    networks: pd.DataFrame
    descriptive: pd.DataFrame
    volumes: pd.DataFrame
    problems: pd.DataFrame
    summary: dict[str, Any]


@with_options(TaperOptions)
def taper_compare(
    stems: TableSource,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    forms: Names | None = None,
    networks: bool = True,
    validation_share: float = 0.15,
    folds: int | None = None,
    fold_column: str | None = None,
    level: float = 0.95,
    **options: Any,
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
    """
    check_level(level)
    chosen = list(forms or [*STUDY_FORMS, *NETWORKS * networks])
    for form in chosen:
        require_choice("--forms", form, FORMS)
    if not forms and networks:
        log.info("Searching the plain networks takes about a minute a fold. --no-networks leaves them out.")
    names = [f"{each.name}.csv" for each in fields(TaperComparison) if each.name != "summary"]
    outputs = claim_folder(
        output, "taper compare", [*names, "summary.json", "report.html"], overwrite, [stems]
    )
    shared = TaperOptions(**options)
    fitting, data = shared.fitting(), shared.read(stems, fold_column)
    split, design = _split(data, validation_share, folds, shared.seed)
    with serial_blas(fitting=True):
        study = TaperStudy.run(data.stems, split, list(dict.fromkeys(chosen)), fitting)
    tables = {
        "scores": study.scores(),
        "differences": study.differences(level),
        "realism": study.realism(),
        "coefficients": study.coefficients(),
        "autocorrelation": study.autocorrelation(),
        "networks": study.networks(),
        "descriptive": study.descriptive(),
        "volumes": data.trees.assign(
            fold=np.where(split, "validation", "training") if split.dtype == bool else split
        ),
        "problems": data.problems,
    }
    summary = _summary(study, tables["differences"], design, level)
    if outputs is not None:
        _write(study, tables, summary, outputs)
    return TaperComparison(**tables, summary=summary)


def _split(data: StemData, share: float, folds: int | None, seed: int) -> tuple[np.ndarray, str]:
    """Flags for the validation trees, or each tree's fold; and that in words."""
    stems = data.stems
    if not stems.has_profiles or len(stems) < 3:
        raise InputError("The study needs 3 or more trees, with sections along their stems.")
    if data.folds is None and folds is None:
        held = holdout(stems.ids if stems.groups is None else stem_groups(stems), share, seed=seed)
        if held.sum() < FEWEST_HELD_OUT:
            log.warning("With %d validation trees the ranking is mostly luck. Add --folds 5.", held.sum())
        return held, f"{held.sum()} of {len(stems)} trees held out"
    split = own_folds(stems, seed, folds or 0) + 1 if data.folds is None else data.folds
    if len(set(split)) < 2:
        raise InputError(f"The fold column has only '{split[0]}'. It needs two or more folds.")
    return split, f"{len(set(split))} folds of {len(stems)} trees"


def _summary(study: TaperStudy, differences: pd.DataFrame, design: str, level: float) -> dict[str, Any]:
    rows = []
    for entry in study.ranked:
        row = {
            "form": entry.form,
            "diameter_rmse_cm": entry.validation.scores("diameter").rmse,
            "volume_rmse_m3": entry.validation.scores("volume").rmse,
            "realistic": entry.is_realistic,
        }
        if not entry.is_realistic:
            row["realism_faults"] = entry.violations.described
        if entry.fit.estimate and entry.fit.estimate.undetermined:
            row["undetermined_coefficients"] = " ".join(entry.fit.estimate.undetermined)
        rows.append(row)
    best = study.ranked[0].form
    to_best = differences[differences.against == best].groupby("form", sort=False)
    return {
        "validation": design,
        "forms": rows,
        "best": best,
        "level": level,
        "rmse_above_best": {form: _in_words(each) for form, each in to_best},
        "left_out": study.failures,
    }


def _in_words(differences: pd.DataFrame) -> str:
    """One form's differences from another, in diameter and in volume."""
    parts = []
    for row in differences.itertuples():
        interval = f"{row.lower:+.3g} to {row.upper:+.3g}" if np.isfinite(row.lower) else "no interval"
        parts.append(f"{row.rmse_difference:+.3g} {UNITS[row.target]} ({interval})")
    return ", ".join(parts)


def _write(
    study: TaperStudy,
    tables: dict[str, pd.DataFrame],
    summary: dict[str, Any],
    outputs: OutputFolder,
) -> None:
    from silvarum.report.taper import write_report

    with outputs.staged() as folder:
        for name, table in tables.items():
            if len(table):
                write_csv(table, folder / f"{name}.csv")
        write_json(summary, folder / "summary.json")
        write_report(study, tables, summary["validation"], summary["level"], folder / "report.html")
