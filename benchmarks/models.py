"""Area models: accuracy, interval coverage, selection and speed.

Run: python benchmarks/models.py [accuracy] [few] [small] [shuffled] [boruta] [speed] [map]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import DATA, SILVARUM, time_call, time_process

import silvarum
from silvarum.area.models import fit_area_model
from silvarum.area.sample import Sample
from silvarum.geo.crs import parse_crs
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import RasterWriter
from silvarum.learn.scores import score

PLOTS = DATA / "plots"
H2O_FOLD_0 = {"pacific_northwest": 17.90, "finland": 42.73, "quatre_montagnes": 11.79}  # the data's README
# Mean height, its spread, four percentiles and cover: what an analyst would pick.
SEVEN_METRICS = {
    "pacific_northwest": ["surface_volume", "stddev_height", "lidar_cover"]
    + [f"height_{percent}_percentile" for percent in (25, 50, 75, 95)],
    "finland": ["f_avg", "f_std", "f_p30", "f_p50", "f_p70", "f_p95", "f_b10"],
    "quatre_montagnes": ["zmean", "zsd", "zq25", "zq50", "zq75", "zq95", "p_1st_hmin"],
}


def load(name):
    columns = json.loads((PLOTS / "columns.json").read_text())[name]
    table = pd.read_csv(PLOTS / columns["file"], dtype={"plot_id": str})
    return table, {"target": columns["target"], "predictors": columns["predictors"]}


def random_forest(jobs=-1, seed=0):
    """With the usual settings of R's randomForest."""
    return RandomForestRegressor(500, max_features=1 / 3, min_samples_split=6, n_jobs=jobs, random_state=seed)


def forest(table, target, predictors):
    return random_forest().fit(pd.get_dummies(table[predictors]), table[target])


def accuracy():
    """Each test fold is predicted by a model, and intervals, made from the other four alone."""
    ratios, covered = [], []
    for name, h2o in H2O_FOLD_0.items():
        table, columns = load(name)
        fits = {k: silvarum.model_fit(table[table.fold != k], importance=False, **columns) for k in range(5)}
        out = pd.concat(silvarum.model_predict(fit, table[table.fold == k]).table for k, fit in fits.items())
        observed = out[columns["target"]]
        first = score(observed[out.fold == 0], out.predicted[out.fold == 0]).rmse
        ratios.append(first / h2o)
        covered.append(observed.between(out.lower, out.upper))
        peer = cross_val_predict(
            random_forest(), pd.get_dummies(table[columns["predictors"]]), table[columns["target"]],
            cv=PredefinedSplit(table.fold),
        )  # fmt: skip
        print(
            f"{name}: RMSE {score(observed, out.predicted).rmse:.2f}, a random forest's "
            f"{score(table[columns['target']], peer).rmse:.2f}, fold 0 {first:.2f}, coverage "
            f"{covered[-1].mean():.1%}, width {(out.upper - out.lower).mean():.1f}, "
            f"extrapolated {out.extrapolated.mean():.1%}",
            flush=True,
        )
    print(f"fold 0 over H2O: {np.prod(ratios) ** (1 / 3):.3f}; coverage {pd.concat(covered).mean():.1%}")


def few(draws=20):
    """Models of a few plots drawn at random, scored on all the others. Ratios are to the better peer."""
    ratios = {}
    for name, seven in SEVEN_METRICS.items():
        table, columns = load(name)
        for size in (30, 50, 80):
            errors = [few_errors(table, size, draw, seven, **columns) for draw in range(draws)]
            means = pd.DataFrame(errors).mean()
            ratio = means.filter(like="stack") / means[["ridge", "forest"]].min()
            ratios[name, size] = {**ratio, "covered": means["covered"]}
            print(name, size, means.round(2).to_dict(), flush=True)
    by_case = pd.DataFrame(ratios).T
    print(by_case.round(3), by_case.agg(["mean", "min", "max"]).round(3), sep="\n")


def few_errors(table, size, draw, seven, target, predictors):
    order = np.random.default_rng([size, draw]).permutation(len(table))
    train, test = order[:size], order[size:]
    observed = table[target].to_numpy()

    def by_stack(metrics):
        sample = Sample(target, observed[train], metrics.iloc[train], np.arange(size))
        return fit_area_model(sample).model.predict(metrics.iloc[test])

    def by_peer(peer, metrics):
        return peer.fit(metrics.iloc[train], observed[train]).predict(metrics.iloc[test]).clip(0)

    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 20)))
    ours = by_stack(table[predictors])
    predicted = {
        "stack": ours["predicted"].to_numpy(),
        "stack, names hidden": by_stack(table[predictors].add_prefix("unknown_"))["predicted"].to_numpy(),
        "ridge": by_peer(ridge, table[seven]),
        "forest": by_peer(random_forest(jobs=1), pd.get_dummies(table[predictors])),
    }
    covered = (ours["lower"] <= observed[test]) & (observed[test] <= ours["upper"])
    rmse = {name: score(observed[test], each).rmse for name, each in predicted.items()}
    return rmse | {"covered": covered.mean()}


def small():
    """Tables with few plots and few predictors, where a straight line is hard to beat."""
    for name in ("grisons", "norway"):
        table, columns = load(name)
        for form in ("auto", "linear"):
            fit = silvarum.model_fit(table, form=form, importance=False, **columns)
            print(f"{name}, {form}: RMSE {fit.summary['cross_validation']['rmse']:.1f}", flush=True)


def shuffled():
    for name in ("finland", "quatre_montagnes"):
        table, columns = load(name)
        table[columns["target"]] = np.random.default_rng(0).permutation(table[columns["target"]])
        for subset in ("all", "stepwise", "boruta", "lasso-min", "lasso-1se"):
            fit = silvarum.model_fit(table, select=subset, importance=False, **columns)
            print(f"{name}, {subset}: R² {fit.summary['cross_validation']['r2']:.3f}", flush=True)


def boruta():
    table, columns = load("finland")
    table = table.join(pd.read_csv(PLOTS / "reference/finland_noise_columns.csv").drop(columns="plot_id"))
    theirs = set(
        pd.read_csv(PLOTS / "reference/finland_boruta.csv").query("decision == 'Confirmed'").variable
    )
    options, kept = (
        {"target": "v", "predictors": [*columns["predictors"], "noise*"], "methods": ["boruta"]},
        set(),
    )
    seconds = time_call(lambda: kept.update(silvarum.model_select(table, **options).subsets["boruta"]))
    print(f"Boruta: {len(kept & theirs)} of {len(theirs)}, others {sorted(kept - theirs)}, {seconds:.1f} s")


def cpu_seconds(call, *arguments, **options):
    start = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start


def speed():
    """In CPU seconds. A model is six fits, with its validation, intervals and importance."""
    for name in ("quatre_montagnes", "pacific_northwest"):
        table, columns = load(name)
        silvarum.model_fit(table[:320], budget=1, **columns)  # loads the libraries
        whole, peer = (cpu_seconds(fit, table, **columns) for fit in (silvarum.model_fit, forest))
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(Path(folder, "plots.csv"), index=False)
            options = ["--target", columns["target"], "--predictors", ",".join(columns["predictors"])]
            command = time_process(
                *SILVARUM, "model", "fit", Path(folder, "plots.csv"), *options, "-o", Path(folder, "m")
            )
        print(f"{name}: model {whole:.1f}; command {command.cpu_seconds:.1f}; one random forest {peer:.1f}")


def map_speed(side=1000):
    """A simulated raster: each cell is a random plot's metrics, with 2% noise."""
    table, columns = load("pacific_northwest")
    bands = [name for name in columns["predictors"] if name != "ecoregion3"]
    grid, random = Grid(500_000, 5_000_000, 20, 20, side, side), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        model, metrics = Path(folder, "model"), Path(folder, "metrics.tif")
        silvarum.model_fit(
            table, target=columns["target"], predictors=bands, folds=2, importance=False, output=model
        )
        values = table[bands].to_numpy(np.float32)
        with RasterWriter(metrics, grid, parse_crs(32610), bands) as writer:
            for window in grid.blocks(512):
                cells = values[random.integers(len(values), size=window.shape)].transpose(2, 0, 1)
                noise = (
                    0.02 * values.std(axis=0)[:, None, None] * random.standard_normal(cells.shape, np.float32)
                )
                writer.write(cells + noise, window)
        timing = time_process(*SILVARUM, "model", "predict", model, metrics, "-o", Path(folder, "map.tif"))
    print(f"map of {side**2:,} cells, {len(bands)} bands: {timing}")


if __name__ == "__main__":
    parts = {
        "accuracy": accuracy,
        "few": few,
        "small": small,
        "shuffled": shuffled,
        "boruta": boruta,
        "speed": speed,
        "map": map_speed,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
