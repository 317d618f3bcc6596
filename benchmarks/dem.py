"""DEM correction: `python benchmarks/dem.py sites|models|granules|tile|small|study|searches|tuning`.

The control points of every site, and the whole of the large tile, are simulated.
"""

import logging
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
from scipy import ndimage
from timing import DATA, SILVARUM, time_call, time_process

import silvarum
from silvarum.dem.control import ControlReader
from silvarum.dem.matching import Matcher
from silvarum.dem.paper import PaperLearner
from silvarum.dem.study import held_out
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, open_raster, write_raster
from silvarum.learn.scores import score
from silvarum.learn.search import METHODS, Setting, search
from silvarum.workflows.dem.inputs import Opener

FOLDER = DATA / "dem"
SITES = {
    "niwot": "colorado",
    "boulder_foothills": "colorado",
    "flatirons": "colorado",
    "husby_derived": "jutland",
}
PAPER = {"method": "lightgbm", "matching": "nearest", "window": (-10, 50)}
SEEDS = range(10)


def inputs(site):
    # The sites' `h` is defined as `h_ellipsoid` less the EGM2008 undulation, so that is the datum declared.
    covariates = [
        path for path in sorted((FOLDER / site).glob("*.tif")) if path.stem not in ("dsm", "lidar_dtm")
    ]
    control = FOLDER / site / "control_simulated.csv"
    return {"control": control, "covariate": covariates, "dem_datum": "egm2008", "control_datum": "egm2008"}


def corrected(site, **options):
    """The result, and its RMSE against LiDAR over cells more than 150 m from the control."""
    result = silvarum.dem_correct(FOLDER / site / "dsm.tif", **{**inputs(site), **options})
    checked = silvarum.dem_assess(
        result.raster,
        reference=FOLDER / site / "lidar_dtm.tif",
        control=inputs(site)["control"],
        control_datum="egm2008",
    )
    return result, checked.accuracy.rmse_m[0]


def sites():
    for site, geoid in SITES.items():
        result, rmse = corrected(site)
        ellipsoidal = {"control_datum": "ellipsoid", "geoid": FOLDER / f"geoid/egm2008_{geoid}.tif"}
        ground, uncertainty, _ = result.raster.values
        errors = np.abs(ground - open_raster(FOLDER / site / "lidar_dtm.tif").read().values[0]) / uncertainty
        yield {
            "site": site,
            "default": rmse,
            "chosen": result.model.method,
            "ellipsoidal": corrected(site, column={"h": "h_ellipsoid"}, **ellipsoidal)[1],
            "constant": corrected(site, method="constant")[1],
            "paper": corrected(site, **PAPER)[1],
            "tagged": result.model.validation["rmse_m"],
            "map_standard_error": result.summary["map_standard_error_m"],
            "extrapolated": result.summary["extrapolated_share"],
            "within_1.96_se": np.mean(errors[np.isfinite(errors)] < 1.96),
        }


def models():
    for site in SITES:
        reference = FOLDER / site / "lidar_dtm.tif"
        options = {"optimisers": ["none"], "splits": ["overpass"], "reference": reference}
        results = silvarum.dem_compare(FOLDER / site / "dsm.tif", **inputs(site), **options).results
        yield {"site": site, **results.set_index("model").reference_rmse_m}


def granules():
    for path in [*sorted(FOLDER.glob("atl08/*.h5")), *FOLDER.glob("gedi/*.zip")]:
        counts = ControlReader().read([path], "ellipsoid").counts
        yield {"file": path.name[:30], "read": counts["read"], **counts["removed"], "kept": counts["kept"]}


def simulate_tile(folder, cells=3600, points=100_000):
    """A one-degree tile with two covariates, and 100 tracks of control. Returns the true ground."""
    random = np.random.default_rng(0)
    grid = Grid(10, 46, 1 / cells, 1 / cells, cells, cells)

    def field(size):
        return ndimage.zoom(random.standard_normal((cells // size,) * 2, np.float32), size, order=2)

    ground = 900 + 200 * field(120) + 15 * field(12)
    canopy, cover = (14 + 9 * field(15)).clip(0, 40), (60 + 35 * field(20)).clip(0, 100)
    surface = ground + 0.008 * canopy * cover + field(60) + 0.5 * field(2)
    for name, values in {"dem": surface, "canopy": canopy + 2 * field(2), "cover": cover}.items():
        write_raster(Raster(values[None], grid, pyproj.CRS(4326), [name]), folder / f"{name}.tif")
    track, row = np.arange(points) % 100, random.uniform(0, cells - 1, points)
    column = (random.uniform(0, cells, 100)[track] + row * np.where(track % 2, 0.1, -0.1)) % (cells - 1)
    h = ndimage.map_coordinates(ground, [row, column], order=1) + 0.5 * random.standard_t(4, points)
    lon, lat = 10 + (column + 0.5) / cells, 46 - (row + 0.5) / cells
    pd.DataFrame({"lon": lon, "lat": lat, "h": h, "overpass": track // 3}).to_csv(
        folder / "control.csv", index=False
    )
    return ground


def command(dem, control, covariates, output):
    options = [word for path in covariates for word in ("--covariate", path)]
    datums = ("--dem-datum", "egm2008", "--control-datum", "egm2008")
    return (*SILVARUM, "dem", "correct", dem, "--control", control, *datums, *options, "-o", output)


def tile():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ground = simulate_tile(folder)
        covariates = [folder / "canopy.tif", folder / "cover.tif"]
        timing = time_process(
            *command(folder / "dem.tif", folder / "control.csv", covariates, folder / "out.tif")
        )
        before, after = (open_raster(folder / f"{stem}.tif").read() for stem in ("dem", "out"))
    rmse = {
        name: np.sqrt(np.mean((each.values[0] - ground) ** 2))
        for name, each in (("before", before), ("after", after))
    }
    yield {
        **vars(timing),
        "cpu_s": os.times().children_user + os.times().children_system,
        **rmse,
        **after.tags,
    }


def small():
    site = "boulder_foothills"
    dem, given = FOLDER / site / "dsm.tif", inputs(site)
    with tempfile.TemporaryDirectory() as folder:
        words = command(dem, given["control"], given["covariate"], Path(folder) / "out.tif")
        for name, options, flags in (
            ("default", {}, ()),
            ("lightgbm", {"method": "lightgbm"}, ("--method", "lightgbm")),
        ):
            call = time_call(lambda options=options: silvarum.dem_correct(dem, **given, **options), repeats=2)
            yield {
                "method": name,
                "command_s": time_process(*words, *flags, repeats=2).seconds,
                "python_s": call,
            }


def study():
    """The default `dem compare` at one site, scored against LiDAR as well."""
    site = "husby_derived"
    given = inputs(site)
    with tempfile.TemporaryDirectory() as folder:
        words = command(FOLDER / site / "dsm.tif", given["control"], given["covariate"], Path(folder) / "out")
        words = ["compare" if word == "correct" else word for word in words]
        timing = time_process(*words, "--reference", FOLDER / site / "lidar_dtm.tif")
        results = pd.read_csv(Path(folder) / "out/results.csv")
    print(f"{timing.seconds:.0f} s, {sum(os.times()[2:4]):.0f} CPU s, {timing.peak_gb:.2f} GB")
    errors = results.pivot_table("reference_rmse_m", ["split", "model"], "optimiser", sort=False)
    yield from errors.reset_index().to_dict("records")


def searches():
    """Median least value over 10 seeds: 10 dimensions, 2,000 calls, the optimum moved at random."""
    functions = {
        "sphere": lambda x: np.sum(x**2),
        "rastrigin": lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)),
        "rosenbrock": lambda x: np.sum(100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2 + x[:-1] ** 2),
        "ackley": lambda x: (
            20 + np.e - 20 * np.exp(-0.2 * np.mean(x**2) ** 0.5) - np.exp(np.mean(np.cos(2 * np.pi * x)))
        ),
    }
    space = [Setting(f"x{axis}", -5, 5) for axis in range(10)]

    def least(function, method, seed):
        shift = np.random.default_rng(100 + seed).uniform(-4, 4, len(space))
        return search(
            lambda tried: function(list(tried.values()) - shift), space, method, budget=2000, seed=seed
        ).loss

    for name, function in functions.items():
        yield {
            "function": name,
            **{way: np.median([least(function, way, seed) for seed in SEEDS]) for way in METHODS},
        }


def tuning():
    """Tune LightGBM at one site in 30 fits, and score it on overpasses that the search never saw."""
    name, opener = "husby_derived", Opener()
    site = opener.site(FOLDER / name / "dsm.tif", inputs(name)["covariate"], None, None, None, True)
    matched = Matcher().match(site, ControlReader("egm2008").read([inputs(name)["control"]], "egm2008"))

    def tested(method, seed):
        test, learner = held_out(matched, "overpass", seed), PaperLearner("lightgbm", method, 30, seed=seed)
        held = matched.training.take(test)
        return score(held.excess, learner.fit(matched.training.take(~test)).predict(held.samples)).rmse

    rmse = pd.DataFrame({method: [tested(method, seed) for seed in SEEDS] for method in ("none", *METHODS)})
    for method in rmse:
        gap = rmse[method] - rmse["random"]
        yield {
            "search": method,
            "rmse": rmse[method].mean(),
            "less_random": gap.mean(),
            "se": gap.sem(),
            "wins": (gap < 0).sum(),
        }


if __name__ == "__main__":
    logging.getLogger("silvarum").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (sites, models, granules, tile, small, study, searches, tuning)}
    for part in sys.argv[1:] or parts:
        print(pd.DataFrame(parts[part]()).round(4).to_string(index=False))
