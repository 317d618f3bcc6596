"""The taper commands: python benchmarks/taper.py accuracy|speed|log-table|networks|study|full-grid."""

import json
import logging
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, SILVARUM, time_call, time_process

import silvarum
from silvarum.estimation.yields import Yields
from silvarum.learn.folds import splits
from silvarum.learn.scores import score
from silvarum.stems.data import Trees
from silvarum.stems.fitting import serial_blas
from silvarum.stems.forms import FitOptions, fit_form
from silvarum.stems.measurements.read import read_stems
from silvarum.stems.model import TaperModel, validate
from silvarum.stems.networks.options import NetworkOptions
from silvarum.stems.products import Products
from silvarum.stems.realism import SizeGrid, violations_for
from silvarum.stems.validation import cross_validate

STEMS = DATA / "stems"
BRAZIL = STEMS / "brazil_plantation.csv"
SETS = [
    "brazil_plantation",
    "sweetgum_texas_imperial",
    "spruce_germany",
    "regnans_chile",
    "cloeziana_underbark",
    "loblolly_timber",
]
PRODUCTS = pd.DataFrame(
    {
        "product": ["saw", "veneer", "pulp"],
        "length_m": [3.1, 2.6, 2.4],
        "max_length_m": [5.5, None, None],
        "length_step_m": [0.3, None, None],
        "min_top_cm": [16, 22, 6],
        "trim_m": [0.1, 0.1, 0],
        "price": [80, 100, 30],
    }
)


def accuracy():
    for name in SETS:
        path = STEMS / f"{name}.csv"
        study = silvarum.taper_compare(path, forms=["auto", "kozak", "max-burkhart"], fold_column="fold")
        print(name, pd.DataFrame(study.summary["forms"]).round(4), sep="\n")
        print(calibration(read_stems(path, fold_column="fold")), end="\n\n")


def calibration(data):
    """Volume RMSE after the diameter nearest 0.35 H is given, and how often 95% intervals hold."""
    volumes, calibrated, held_volumes, held_diameters = [], [], [], []
    for training, test in splits(data.folds):
        seen, unseen = data.stems.take(training), data.stems.take(test)
        fit = fit_form(seen, "auto", FitOptions())
        model = TaperModel.of(fit, seen, validate(fit, seen, FitOptions()))
        stems = model.profiles(unseen.trees.dbh, unseen.trees.height)
        upper = pd.Series(np.abs(unseen.z - 0.35)).groupby(unseen.tree).idxmin()
        volumes.extend(unseen.volume)
        calibrated.extend(stems.calibrated(unseen.h[upper], unseen.d[upper]).volume())
        held_volumes.extend(within(unseen.volume, *stems.volume_interval()))
        held_diameters.extend(
            within(unseen.d, *stems.take(unseen.tree).diameter_interval(unseen.h))[unseen.scored]
        )
    return (
        f"calibrated volume RMSE {score(volumes, calibrated).rmse:.4f}; intervals hold "
        f"{np.mean(held_volumes):.0%} of volumes and {np.mean(held_diameters):.0%} of diameters"
    )


def within(values, lower, upper):
    return (lower <= values) & (values <= upper)


def speed():
    """On simulated tree lists. Command lines include starting Python, and reading and writing CSV."""
    random = np.random.default_rng(0)
    dbh = random.uniform(8, 35, 1_000_000)
    height = 1.3 + 50 * np.exp(-18 / (dbh + 7) + random.normal(0, 0.1, len(dbh)))
    trees = pd.DataFrame({"dbh_cm": dbh, "height_m": height}).round(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, out = folder / "model", folder / "out.csv"
        tables = {"million": trees, "some": trees[:100_000], "few": trees[:1000], "products": PRODUCTS}
        for label, table in tables.items():
            table.to_csv(folder / f"{label}.csv", index=False)
        fitted = silvarum.taper_fit(BRAZIL, output=model)
        predict, cut = (
            partial(silvarum.taper_predict, fitted),
            partial(silvarum.taper_logs, fitted, products=PRODUCTS),
        )
        logs = ("logs", model, folder / "some.csv", "--products", folder / "products.csv")
        jobs = {
            "default fit": (partial(silvarum.taper_fit, BRAZIL), ("fit", BRAZIL)),
            "volumes of 1,000": (partial(predict, tables["few"]), ("predict", model, folder / "few.csv")),
            "volumes of 1 M": (partial(predict, trees), ("predict", model, folder / "million.csv")),
            "logs of 100,000": (partial(cut, tables["some"]), logs),
        }
        for label, (call, words) in jobs.items():
            seconds, command = time_call(call, 2), time_process(*SILVARUM, "taper", *words, "-o", out)
            print(
                f"{label}: Python {seconds:.3f} s; command {command.seconds:.2f} s, {command.peak_gb:.2f} GB"
            )
        copy = time_call(
            lambda: pd.read_csv(folder / "million.csv").assign(volume=dbh).to_csv(out, index=False)
        )
        print(f"baseline: pandas reads 1 M trees and writes them with one more column in {copy:.2f} s")


def log_table():
    """A simulated survey's trees, block by block as in `inventory`: from the table, and cut one by one."""
    random = np.random.default_rng(0)
    dbh = random.lognormal(np.log(22), 0.4, 120_000)
    trees = Trees.of(dbh, 1.3 + 38 * np.exp(-18 / (dbh + 7) + random.normal(0, 0.1, len(dbh))))
    yields = Yields(silvarum.taper_fit(BRAZIL).model, products=Products.read(PRODUCTS))
    yields.of(trees.take(slice(10)))
    found = {}
    for label, each in {"table": yields.with_log_table(), "exact": yields}.items():
        start = time.process_time()
        found[label] = pd.concat(
            each.of(trees.take(rows)).trees for rows in np.split(np.arange(len(dbh)), 30)
        )
        print(f"{label}: {time.process_time() - start:.2f} CPU s")
    for name in ("logs", "log_volume_m3", "log_value"):
        table, exact = (each[name].to_numpy() for each in found.values())
        median, most = np.quantile(np.abs(table[exact > 0] / exact[exact > 0] - 1), [0.5, 0.95])
        print(
            f"{name}: total {table.sum() / exact.sum() - 1:+.3%}; a tree {median:.1%}, 95% within {most:.1%}"
        )


def small_networks():
    """The 57 networks of 1-3 layers of 10, in each set's five folds: as published, and with correction."""
    options = FitOptions(networks=NetworkOptions(layers=[1, 2, 3], neurons=[10]))
    for name in SETS:
        data = read_stems(STEMS / f"{name}.csv", fold_column="fold")
        shared = replace(options, searches={})
        for form in ("network-paper", "network"):
            fits = []
            with serial_blas(fitting=True):
                unseen = cross_validate(data.stems, data.folds, partial(kept_fit, fits, form, shared))
            finalists = pd.concat(fit.search for fit, _ in fits)["realistic"].dropna()
            passed = sum(not violations_for(fit.curve, stems).faults for fit, stems in fits)
            finer = sum(
                not violations_for(fit.curve, stems, SizeGrid.among(stems.trees, 40)).faults
                for fit, stems in fits
            )
            print(
                f"{name}, {form}: {finalists.sum()} of {len(finalists)} finalists and {passed} of "
                f"{len(fits)} fits are realistic ({finer} on a finer grid of sizes); RMSE "
                f"{unseen.scores('diameter').rmse:.3f} cm, {unseen.scores('volume').rmse:.4f} m³"
            )


def kept_fit(fits, form, options, stems):
    fits.append((fit_form(stems, form, options), stems))
    return fits[-1][0].curve


def study(*options):
    """The whole command on the Brazilian stems."""
    with tempfile.TemporaryDirectory() as folder:
        command = time_process(*SILVARUM, "taper", "compare", BRAZIL, *options, "-o", folder)
        print(f"taper compare {' '.join(options)}: {command.seconds:.1f} s, {command.peak_gb:.2f} GB")
        print(pd.DataFrame(json.loads(Path(folder, "summary.json").read_text())["forms"]).to_string())


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {
        "accuracy": accuracy,
        "speed": speed,
        "log-table": log_table,
        "networks": small_networks,
        "study": study,
        "full-grid": partial(study, "--full-grid"),
    }
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        parts[part]()
