"""The taper study: every form fitted and validated on the same trees."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise, permutations

import numpy as np
import pandas as pd

from silvarum.errors import InputError
from silvarum.learn.scores import Scores
from silvarum.stems.data import Stems
from silvarum.stems.forms import Fit, FitOptions, fit_form
from silvarum.stems.parametric.regression import TaperEstimate, lag_correlation
from silvarum.stems.realism import SizeGrid, Violations, violations_for
from silvarum.stems.validation import Predictions, cross_validate

log = logging.getLogger(__name__)

UNITS = {"diameter": "cm", "volume": "m³"}
INPUTS = {"diameter": 4, "volume": 2}  # the study counts these in place of parameters
HEIGHT_CLASSES = np.linspace(0, 1, 11)


@dataclass(frozen=True, eq=False)
class Entry:
    form: str
    fit: Fit  # to the training trees; with k folds, to all
    training: Predictions
    validation: Predictions

    @property
    def sets(self) -> dict[str, Predictions]:
        return {"training": self.training, "validation": self.validation}

    @cached_property
    def violations(self) -> Violations:
        """Among the training trees' sizes."""
        return violations_for(self.fit.curve, self.training.stems)

    @property
    def is_realistic(self) -> bool:
        return not self.violations.faults


@dataclass(frozen=True, eq=False)
class TaperStudy:
    entries: list[Entry]
    failures: dict[str, str]  # the forms that could not be fitted, and why

    @classmethod
    def run(cls, stems: Stems, split: np.ndarray, forms: Sequence[str], options: FitOptions) -> TaperStudy:
        """`split` flags the validation trees, or gives each tree's fold."""
        entries, failures = [], {}
        options = replace(options, searches={})
        for form in forms:
            try:
                entries.append(_entry(stems, split, form, options))
            except InputError as error:
                log.warning("Left out %s. %s", form, error)
                failures[form] = str(error)
        if not entries:
            raise InputError(f"No form could be fitted. {next(iter(failures.values()))}")
        for entry in entries:
            if not entry.is_realistic:
                warn_of_violations(entry.fit, entry.violations, "It ranks below the forms that pass.")
        return cls(entries, failures)

    @cached_property
    def ranked(self) -> list[Entry]:
        """The realistic forms first, each kind by its error in diameter on the validation trees."""
        return sorted(
            self.entries, key=lambda entry: (not entry.is_realistic, entry.validation.scores("diameter").rmse)
        )

    def descriptive(self) -> pd.DataFrame:
        rows = []
        for name, predictions in self.entries[0].sets.items():
            stems = predictions.stems
            variables = {"dbh_cm": stems.trees.dbh, "height_m": stems.trees.height, "volume_m3": stems.volume}
            for variable, values in (variables | {"h_m": stems.h, "d_cm": stems.d}).items():
                figures = pd.Series(values).agg(["min", "mean", "max", "std"])
                rows.append({"set": name, "variable": variable, "n": np.isfinite(values).sum(), **figures})
        return pd.DataFrame(rows)

    def scores(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"form": entry.form, "target": target, "set": name}
            | criteria(predictions.scores(target), size, INPUTS[target])
            | {"realistic": entry.is_realistic, "realism_faults": entry.violations.described}
            for entry in self.entries
            for target, size in zip(INPUTS, entry.fit.sizes, strict=True)
            for name, predictions in entry.sets.items()
        )

    def differences(self, level: float) -> pd.DataFrame:
        """For each pair: the validation RMSE of `form` less that of `against`, with its interval."""
        rows = [
            (entry.form, rival.form, target, *entry.validation.rmse_above(rival.validation, target, level))
            for target in INPUTS
            for rival, entry in permutations(self.ranked, 2)
        ]
        table = pd.DataFrame(rows, columns=["form", "against", "target", "rmse_difference", "lower", "upper"])
        verdict = np.select([table.lower > 0, table.upper < 0], ["worse", "better"], "unclear")
        return table.assign(verdict=verdict)

    def coefficients(self) -> pd.DataFrame:
        tables = [
            coefficient_table(entry.fit.estimate).assign(form=entry.form)
            for entry in self.entries
            if entry.fit.estimate
        ]
        names = ["form", "coefficient", "estimate", "standard_error", "determined"]
        return pd.concat(tables, ignore_index=True)[names] if tables else pd.DataFrame(columns=names)

    def autocorrelation(self) -> pd.DataFrame:
        """Lag-1 correlation of training residuals by relative height, before and after the error model."""
        rows = []
        for entry in self.entries:
            stems, estimate = entry.training.stems, entry.fit.estimate
            before = estimate.residuals if estimate else stems.d - entry.training.d
            after = estimate.innovations if estimate else before
            for low, high in [(0.0, 1.0), *pairwise(HEIGHT_CLASSES)]:
                inside = (stems.z > low) & (stems.z <= high)
                correlations = {
                    "before": lag_correlation(stems, before, inside),
                    "after": lag_correlation(stems, after, inside),
                }
                rows.append({"form": entry.form, "from_z": low, "to_z": high, **correlations})
        return pd.DataFrame(rows)

    def realism(self) -> pd.DataFrame:
        """The percentage of cases that break each rule, over three ranges of size."""
        stems = self.entries[0].training.stems
        grids = {
            "hull": SizeGrid.among(stems.trees),
            "rectangle": SizeGrid.around(stems.trees),
            "every size": SizeGrid.every_size(),
        }
        return pd.DataFrame(
            {"form": entry.form, "sizes": name} | asdict(violations_for(entry.fit.curve, stems, grid))
            for name, grid in grids.items()
            for entry in self.entries
        )

    def networks(self) -> pd.DataFrame:
        """A row for every candidate network."""
        tables = [
            entry.fit.search.assign(form=entry.form) for entry in self.entries if entry.fit.search is not None
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def warn_of_violations(fit: Fit, violations: Violations, outcome: str) -> None:
    """Say how a fit fails the realism test. `outcome` is a sentence on what follows from that."""
    if fit.search is not None and fit.form != "network-adaptive":
        passed = fit.search.groupby("target")["realistic"].any()
        if len(failed := passed.index[~passed]):
            outcome = f"No {' or '.join(failed)} network passed, so the most accurate is used. {outcome}"
    log.warning("%s fails the realism test: %s. %s", fit.form, violations.described, outcome)


def criteria(scores: Scores, parameters: int, inputs: int) -> dict[str, float]:
    """The usual statistics, and as `paper_*` those that the study's published numbers follow."""
    n = scores.n
    with np.errstate(all="ignore"):
        log_mse = np.log(np.float64(scores.rmse) ** 2)
        inflation = np.sqrt(n / (n - inputs)) if n > inputs else np.nan
        paper_fit = n * np.log(scores.rmse * inflation)
        return {
            "n": n,
            "parameters": parameters,
            "bias": scores.bias,
            "mae": scores.mae,
            "rmse": scores.rmse,
            "rmse_percent": scores.rmse_percent,
            "fit_index": scores.r2,
            "aic": n * log_mse + 2 * parameters,
            "bic": n * log_mse + parameters * np.log(n),
            "paper_aae": scores.rmse**2,
            "paper_rmse": scores.rmse * inflation,
            "paper_rmse_percent": scores.rmse_percent * inflation,
            "paper_aic": paper_fit + 2 * inputs,
            "paper_bic": paper_fit + n * np.log(inputs),
        }


def coefficient_table(estimate: TaperEstimate) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "coefficient": estimate.names,
            "estimate": estimate.values,
            "standard_error": estimate.standard_errors,
            "determined": estimate.determined,
        }
    )


def _entry(stems: Stems, split: np.ndarray, form: str, options: FitOptions) -> Entry:
    is_holdout = split.dtype == bool
    training = stems.take(~split) if is_holdout else stems
    fit = fit_form(training, form, options)
    if is_holdout:
        validation = Predictions.of(fit.curve, stems.take(split))
    else:
        validation = cross_validate(stems, split, lambda part: fit_form(part, form, options).curve)
    return Entry(form, fit, Predictions.of(fit.curve, training), validation)
