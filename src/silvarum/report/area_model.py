"""The report of `model fit`, and its sections for other reports."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from silvarum.area.models import AreaFit
from silvarum.area.sample import Sample
from silvarum.learn.scores import LEAST_R2
from silvarum.report.assessment import SCORE_HEADERS
from silvarum.report.figures import GREEN, literal, one_to_one, panels, plain_number
from silvarum.report.page import Page

_HALF = 0.5
_FEW_PLOTS = 30


def fit_page(fit: AreaFit, sample: Sample, existing_map: str | None = None) -> Page:
    page = Page(f"Area model of {sample.target}")
    page.verdict(*_verdict(fit, sample))
    page.text(
        f"{len(sample):,} plots in {len(set(sample.groups)):,} groups and {len(set(fit.folds))} folds. "
        "Each plot is predicted by a model that was selected, tuned and fitted without its fold. "
        "Bias is predicted minus observed."
    )
    page.heading("Accuracy")
    scores = pd.DataFrame([fit.scores, fit.training_scores], ["Cross-validation", "Training"])
    page.table(scores.reset_index(names="").rename(columns=SCORE_HEADERS))
    page.text(
        "The cross-validation row is the one that applies to new places. The training row scores the plots "
        "that the model was fitted to, so it flatters the model."
    )
    if existing_map:
        (first, (before,)), (second, (after,)) = panels(1), panels(1)
        one_to_one(before, sample.observed, sample.predictors[existing_map].to_numpy(), "Existing map")
        one_to_one(after, sample.observed, fit.out_of_fold, "Corrected")
        page.figures({"Existing map": first, "Corrected": second}, "Before and after. The line is 1:1.")
    describe_fit(page, fit, sample.observed)
    if equations := fit.model.equations():
        page.heading("Equations")
        page.items(equations)
    return page


def _verdict(fit: AreaFit, sample: Sample) -> tuple[str, str]:
    """What the cross-validated scores come to, and the next step."""
    scores = fit.scores
    error = f"{plain_number(scores.rmse, 3)} {fit.model.unit}".strip()
    figures = (
        f"Its cross-validated R² is {scores.r2:.2f}, and its typical error on one plot (RMSE) is {error}."
    )
    mend = "check the plots' positions, dates and units, then try other predictors or more plots."
    if not scores.r2 >= LEAST_R2:
        return f"Do not use this model: the plots' mean does about as well, or better. {figures}", mend
    use = "map it with model predict, then estimate stands and their intervals with the command stands."
    if scores.r2 < _HALF:
        finding = f"This model is weak: it explains under half of the differences between plots. {figures}"
        return finding, f"{mend} If it must serve, {use}"
    few = f" With only {len(sample)} plots, those scores are unsteady." if len(sample) < _FEW_PLOTS else ""
    return f"This model explains most of the differences between plots. {figures}{few}", use


def describe_fit(page: Page, fit: AreaFit, observed: np.ndarray) -> None:
    """Add the out-of-fold scatter, the errors, the leaderboard and, if it was measured, the importance."""
    names = ["Observed and predicted", "Errors", "Importance"][: 2 if fit.importance is None else 3]
    figures = {name: panels(1, size=2.9)[0] for name in names}
    axes = [figure.axes[0] for figure in figures.values()]
    one_to_one(axes[0], observed, fit.out_of_fold, fit.model.target)
    axes[1].scatter(fit.out_of_fold, fit.out_of_fold - observed, s=8, color=GREEN, alpha=0.5, linewidths=0)
    axes[1].axhline(0, color="0.3", linewidth=0.8)
    axes[1].set(xlabel="Predicted", ylabel="Predicted minus observed")
    if fit.importance is not None:
        _draw_importance(axes[2], fit.importance.head(15))
    page.figures(figures, "Each plot's prediction by a model that did not see it.")
    if len(fit.leaderboard):
        headers = {"learner": "Learner", "weight": "Weight", **SCORE_HEADERS}
        page.table(
            fit.leaderboard.drop(columns="n").rename(columns=headers),
            "The stack's learners, cross-validated.",
        )


def _draw_importance(axes: Axes, importance: pd.DataFrame) -> None:
    places = -np.arange(len(importance))
    axes.barh(places, importance["rmse_rise"], color=GREEN)
    axes.set_yticks(places, [literal(name)[:28] for name in importance["predictor"]], fontsize=7)
    axes.set_xlabel("Rise in RMSE when shuffled")
