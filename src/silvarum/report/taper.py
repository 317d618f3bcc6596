"""The report of the taper study."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from silvarum.report.figures import GREEN, add_title, number_panels, one_to_one, panels
from silvarum.report.page import Page
from silvarum.stems.curves import total_volumes
from silvarum.stems.realism import SizeGrid, profile_heights
from silvarum.stems.study import UNITS, TaperStudy

_USUAL = {
    "bias": "Bias",
    "mae": "MAE",
    "rmse": "RMSE",
    "rmse_percent": "RMSE %",
    "fit_index": "Fit index",
    "aic": "AIC",
    "bic": "BIC",
}
_PAPER = {
    "paper_aae": "AAE",
    "paper_rmse": "RMSE",
    "paper_rmse_percent": "RMSE %",
    "paper_aic": "AIC",
    "paper_bic": "BIC",
}


def write_report(
    study: TaperStudy, tables: Mapping[str, pd.DataFrame], design: str, level: float, path: Path
) -> None:
    """`tables` are the study's, by the names of their files. `design` words how the trees were split."""
    page = Page("Taper study")
    page.text(f"Validation: {design}. No tree is split, and any tuning uses training trees only.")
    if len(tables["differences"]):
        _differences(page, study, tables["differences"], level)
    _accuracy(page, study, tables["scores"])
    _realism(page, study, tables["realism"])
    _errors(page, tables["coefficients"], tables["autocorrelation"])
    if len(tables["networks"]):
        _networks(page, tables["networks"])
    page.heading("The stems")
    page.table(tables["descriptive"])
    if len(tables["problems"]):
        by_problem = tables["problems"].groupby("problem", sort=False).tree.agg(", ".join)
        page.items([f"{problem}: {trees}" for problem, trees in by_problem.items()])
    page.heading("Statistics as in the paper")
    page.text(
        "For comparison with the published tables only. There, AAE is the mean squared error, RMSE "
        "divides by n − k, AIC is n ln(RMSE) + 2k and BIC is n ln(RMSE) + n ln(k), where k counts inputs."
    )
    for target, rows in tables["scores"].groupby("target"):
        page.table(
            rows[["form", "set", *_PAPER]].rename(columns=_PAPER), f"{target.capitalize()}, as in the paper"
        )
    page.write(path)


def _differences(page: Page, study: TaperStudy, differences: pd.DataFrame, level: float) -> None:
    best = study.ranked[0].form
    page.heading(f"Each form against the first in rank, {best}")
    page.text(
        f"Each form's RMSE on the validation trees, less that of {best}, with a {100 * level:g}% interval. "
        "Forms are paired by whole trees. Where the interval holds zero, or there is none, these trees "
        "cannot tell the two apart."
    )
    realistic = {entry.form: "yes" if entry.is_realistic else "no" for entry in study.entries}
    for target, unit in UNITS.items():
        rows = differences[(differences.against == best) & (differences.target == target)]
        rows = rows.drop(columns=["against", "target"]).assign(realistic=rows.form.map(realistic))
        page.table(rows.rename(columns={"rmse_difference": "RMSE above"}), f"{target.capitalize()} ({unit})")


def _accuracy(page: Page, study: TaperStudy, scores: pd.DataFrame) -> None:
    scores = scores.assign(realistic=np.where(scores.realistic, "yes", "no"))
    scores = scores.sort_values(["realistic", "rmse"], ascending=[False, True])
    for target, unit in UNITS.items():
        page.heading(f"{target.capitalize()} ({unit})")
        for name in ("validation", "training"):
            rows = scores[(scores.target == target) & (scores.set == name)]
            page.table(
                rows[["form", "realistic", "n", "parameters", *_USUAL]].rename(columns=_USUAL),
                f"On the {name} trees",
            )
            figure, axes = number_panels(len(study.entries), columns=4, size=2.6)
            for entry, panel in zip(study.entries, axes, strict=True):
                one_to_one(panel, *entry.sets[name].pairs(target), entry.form, unit)
            page.figure(figure, f"Measured against predicted {target}, on the {name} trees.")


def _realism(page: Page, study: TaperStudy, realism: pd.DataFrame) -> None:
    page.heading("Realism")
    page.text(
        "The percentage of cases on a grid of DBH and height that break each rule. A rise counts above "
        "0.1 cm, and a miss at the tip or at breast height above 0.5 cm. A stem must have wood up to 99% of "
        "its height, and at the ground be no wider than twice its DBH plus 5 cm, unless wider were measured."
    )
    if failed := [entry for entry in study.ranked if not entry.is_realistic]:
        page.text("These forms give impossible stems, and so rank last, whatever their errors:")
        page.items([f"{entry.form}: {entry.violations.described}." for entry in failed])
    captions = {"hull": "Among the training trees' sizes", "every size": "DBH 2-150 cm and heights 2-60 m"}
    for sizes, caption in captions.items():
        rows = realism[realism.sizes == sizes].drop(columns="sizes")
        page.table(rows.rename(columns=lambda name: name.replace("_", " ").replace("dbh", "DBH")), caption)
    page.figure(
        _profiles(study), "Profiles of a small, a middle and a large validation tree, and their sections."
    )
    page.figure(
        _surfaces(study), "Total volume (m³) over the training trees' range of DBH (cm) and height (m)."
    )


def _profiles(study: TaperStudy) -> Figure:
    stems = study.entries[0].validation.stems
    shown = np.argsort(stems.trees.dbh)[[0, len(stems) // 2, -1]]
    trees, sections = stems.trees.take(shown), np.isin(stems.tree, shown)
    heights = profile_heights(trees, 100)
    figure, axes = number_panels(len(study.entries), columns=4, size=2.6)
    for entry, panel in zip(study.entries, axes, strict=True):
        panel.plot(heights.T, entry.fit.curve.diameter(trees, heights).T, color=GREEN, linewidth=1)
        panel.scatter(stems.h[sections], stems.d[sections], s=5, color="0.2")
        panel.set(xlabel="Height (m)", ylabel="Diameter (cm)")
        add_title(panel, entry.form)
    return figure


def _surfaces(study: TaperStudy) -> Figure:
    grid = SizeGrid.around(study.entries[0].training.stems.trees, 20)
    columns = min(len(study.entries), 4)
    rows = -(-len(study.entries) // columns)
    figure = Figure(figsize=(2.9 * columns, 2.7 * rows))
    figure.subplots_adjust(0.02, 0.06, 0.95, 0.93, wspace=0.2, hspace=0.3)
    for place, entry in enumerate(study.entries):
        panel = figure.add_subplot(rows, columns, place + 1, projection="3d")
        values = (grid.trees.dbh, grid.trees.height, total_volumes(entry.fit.curve, grid.trees))
        panel.plot_surface(*(each.reshape(grid.inside.shape) for each in values), cmap="viridis")
        panel.view_init(25, -125)
        panel.set(xlabel="DBH", ylabel="Height")
        add_title(panel, entry.form)
        panel.tick_params(labelsize=7, pad=0)
    return figure


def _errors(page: Page, coefficients: pd.DataFrame, correlations: pd.DataFrame) -> None:
    page.heading("Coefficients and autocorrelation")
    page.text("A coefficient is not determined if its 95% interval holds zero. Do not quote it alone.")
    for form, rows in coefficients.groupby("form", sort=False):
        cells = {
            row.coefficient: [
                f"{row.estimate:.5g}",
                f"{row.standard_error:.3g}",
                "yes" if row.determined else "no",
            ]
            for row in rows.itertuples()
        }
        page.table(pd.DataFrame({"": ["estimate", "standard error", "determined"], **cells}), form)
    whole = correlations.to_z - correlations.from_z == 1
    page.table(
        correlations.loc[whole, ["form", "before", "after"]],
        "Correlation of each residual with the one below it, before and after the form's error model",
    )
    by_form = correlations[~whole].groupby("form", sort=False)
    figure, axes = number_panels(len(by_form), columns=4, size=2.6)
    for (form, rows), panel in zip(by_form, axes, strict=True):
        middles = (rows.from_z + rows.to_z) / 2
        panel.plot(middles, rows.before, "o--", color="0.5", markersize=3)
        panel.plot(middles, rows.after, "o-", color=GREEN, markersize=3)
        panel.axhline(0, color="0.3", linewidth=0.6)
        panel.set(xlim=(0, 1), ylim=(-1, 1), xlabel="Relative height", ylabel="Correlation")
        add_title(panel, form)
    page.figure(figure, "The same by relative height: before (grey, dashed) and after (green).")


def _networks(page: Page, networks: pd.DataFrame) -> None:
    page.heading("Plain networks")
    best = networks.groupby(["form", "target"], sort=False).head(3)
    best = best.assign(realistic=best.realistic.map({True: "yes", False: "no"}))
    shown = ["form", "target", "layers", "neurons", "rate", "correcting_steps", "tuning_rmse", "realistic"]
    page.table(best[shown], "The best candidates")
    rated = networks[np.isfinite(networks.rate + networks.tuning_rmse)]
    rated = rated.drop_duplicates(
        ["target", "layers", "neurons", "rate"], keep="last"
    )  # forms share a search
    if rated.empty:
        return
    figure, axes = panels(len(UNITS), columns=2)
    for (target, unit), panel in zip(UNITS.items(), axes, strict=True):
        rows = rated[rated.target == target]
        rows = rows[rows.tuning_rmse < 100 * rows.tuning_rmse.min()]
        for steps, tried in rows.groupby("steps"):
            panel.scatter(tried.rate, tried.tuning_rmse, s=6, alpha=0.6, linewidths=0, label=f"{steps} steps")
        panel.set(xscale="log", yscale="log", xlabel="Learning rate", ylabel=f"RMSE of {target} ({unit})")
        panel.legend(fontsize=7)
    page.figure(
        figure,
        "Each candidate's error on the tuning trees against its learning rate, when its training ended.",
    )
