"""The sweep's simulated inputs. Each function fills a folder, with `scale` times its smallest input."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely
from scipy import ndimage

import silvarum
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, write_raster
from silvarum.simulate import (
    Forest,
    Scanner,
    StandType,
    analyse_stems,
    measure_plots,
    write_inputs,
    write_scan,
)

SEED = 940_000  # far from the seeds of the tests, the other benchmarks and the segmenter's training
WEST, NORTH = 500_000, 6_700_000
UTM, LONLAT = pyproj.CRS(32633), pyproj.CRS(4326)
TARGET = "basal_area_m2_ha"
PREDICTORS = ["zq95", "cover", "zmean", "zsd", "zq25", "zskew"]
PRODUCTS = {"product": ["saw", "pulp"], "length_m": [4.5, 3], "min_top_cm": [16, 7], "price": [70, 30]}


def nothing(folder, scale):
    """For the commands that take no input."""


def survey(folder, scale):
    seed = SEED + scale
    forest = Forest.grow(250, 100 * scale, stands=3 * scale, seed=seed)
    field = measure_plots(forest, 25 * scale, seed=seed)
    write_inputs(folder, forest, Scanner(density=5), field, analyse_stems(forest, seed=seed), seed=seed)


def drone_plots(folder, scale):
    mixed = StandType({"spruce": 1, "pine": 1, "birch": 1}, height_m=17, stems_ha=700)
    (folder / "points").mkdir()
    labels = []
    for number in range(3 * scale):
        seed, name = SEED + 100 * scale + number, f"plot{number:02}.laz"
        forest = Forest.grow(20, types=[mixed], origin=(WEST + 500 * number, NORTH), relief_m=2, seed=seed)
        cloud = Scanner(density=25, colour=True).scan(forest, seed=seed)
        write_scan(folder / "points" / name, cloud, truth=True)
        seen = forest.trees[forest.trees["tree_id"].isin(cloud["true_tree"])]
        labels.append(pd.DataFrame({"file": name, "true_tree": seen["tree_id"], "species": seen["species"]}))
    pd.concat(labels).to_csv(folder / "labels.csv", index=False)
    silvarum.trees_segment(folder / "points", output=folder / "segmented")
    first = sorted((folder / "points").iterdir())[:3]  # so that the model is as large at every scale
    silvarum.species_fit(
        first, tree_field="true_tree", labels=pd.concat(labels[:3]), output=folder / "species.model"
    )


def area(folder, scale):
    random = np.random.default_rng(SEED + scale)
    grid = Grid(WEST, NORTH, 20, 20, 200 * scale, 250)
    height = (17 + 5 * _smooth(random, grid, 4)).clip(2, 35)
    cover = (65 + 15 * _smooth(random, grid, 3)).clip(5, 100)
    noise = random.normal(size=(4, *grid.shape))
    related = np.array([height * cover / 150, height / 4, height / 3, cover / 100]) + 0.3 * noise
    metrics, basal_area = np.array([height, cover, *related]), 0.025 * height * cover
    _save(metrics, grid, UTM, PREDICTORS, folder / "metrics.tif")
    _save([basal_area], grid, UTM, [TARGET], folder / "map.tif")

    count = 100 * scale
    row, column = (random.integers(1, side - 1, count) for side in grid.shape)
    plots = pd.DataFrame(metrics[:, row, column].T, columns=PREDICTORS)
    plots = plots.assign(
        plot_id=range(count), x=WEST + 20 * column + 10, y=NORTH - 20 * row - 10, radius_m=11
    )
    plots[TARGET] = basal_area[row, column] * random.lognormal(0, 0.15, count)
    plots.to_csv(folder / "plots.csv", index=False)
    silvarum.model_fit(plots[:100], target=TARGET, predictors=PREDICTORS, output=folder / "area.model")

    whole = shapely.box(*grid.bounds)
    centres = shapely.multipoints(random.uniform(grid.bounds[:2], grid.bounds[2:], (400 * scale, 2)))
    shapes = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(centres)), whole)
    stands = gpd.GeoDataFrame({"stand_id": range(len(shapes))}, geometry=shapes, crs=UTM)
    stands.to_file(folder / "stands.gpkg")


def weather(folder, scale):
    random = np.random.default_rng(SEED + scale)

    def places(name, count):
        lon, lat, elevation = random.uniform((14, 59, 0), (16, 61, 900), (count, 3)).T
        return pd.DataFrame({name: range(count), "lon": lon, "lat": lat, "elevation_m": elevation})

    stations = places("station_id", 5 * scale)
    days = pd.DataFrame({"date": pd.date_range("1991-01-01", "2020-12-31")})
    daily = stations.merge(days, how="cross")
    season = 6 - 12 * np.cos(2 * np.pi * daily["date"].dt.day_of_year / 365)
    mean = season - 0.0065 * daily["elevation_m"] + random.normal(0, 3, len(daily))
    daily = daily[["station_id", "date"]].assign(
        tmin_c=(mean - 4).round(1),
        tmax_c=(mean + 4).round(1),
        prcp_mm=random.gamma(0.4, 5, len(daily)).round(1),
    )
    daily.to_csv(folder / "weather.csv", index=False)
    stations.to_csv(folder / "stations.csv", index=False)
    places("plot_id", 100 * scale).to_csv(folder / "plots.csv", index=False)


def stems(folder, scale):
    random = np.random.default_rng(SEED + scale)
    forest = Forest.grow(200, stands=3, seed=SEED)
    analyse_stems(forest, 40 * scale, seed=SEED + scale).to_csv(folder / "stems.csv", index=False)
    silvarum.taper_fit(analyse_stems(forest, 40, seed=SEED), output=folder / "taper.model")
    standing = forest.tallied(7.0).assign(crown_diameter_m=lambda trees: 2 * trees["crown_radius_m"])

    def drawn(count):
        trees = standing.sample(count * scale, replace=True, random_state=random)
        sizes = trees[["dbh_cm", "height_m", "crown_diameter_m"]] * random.lognormal(0, 0.05, (len(trees), 3))
        return sizes.round(1).assign(species=trees["species"].to_numpy())

    drawn(50_000).to_csv(folder / "many_trees.csv", index=False)
    drawn(5_000).to_csv(folder / "trees.csv", index=False)
    drawn(20_000).drop(columns="dbh_cm").to_csv(folder / "crowns.csv", index=False)
    drawn(500).assign(site=np.arange(500 * scale) // 50).to_csv(folder / "allometry.csv", index=False)
    pd.DataFrame(PRODUCTS).to_csv(folder / "products.csv", index=False)


def terrain(folder, scale):
    """Hills under forest, of whose height the DEM sees 60%, and six overpasses for each 200 columns."""
    random = np.random.default_rng(SEED + scale)
    grid = Grid(26, 58, 1 / 2400, 1 / 3600, 200, 200 * scale)
    ground, canopy = 200 + 15 * _smooth(random, grid, 8), (12 + 10 * _smooth(random, grid, 3)).clip(0, 30)
    surface = ground + 0.6 * canopy + random.normal(0, 0.3, grid.shape)
    for name, values in {"dem": surface, "ground": ground, "canopy": canopy}.items():
        _save([values], grid, LONLAT, [name], folder / f"{name}.tif")
    overpass, row = np.arange(6 * scale).repeat(60), np.tile(np.linspace(1, 198, 60), 6 * scale)
    column = 5 + 33 * overpass + row / 15
    control = {
        "lon": 26 + (column + 0.5) * grid.width,
        "lat": 58 - (row + 0.5) * grid.height,
        "h": ndimage.map_coordinates(ground, [row, column], mode="nearest") + random.normal(0, 0.2, len(row)),
        "overpass": overpass,
    }
    pd.DataFrame(control).to_csv(folder / "control.csv", index=False)


def _smooth(random, grid, cells):
    values = ndimage.gaussian_filter(random.normal(size=grid.shape), cells)
    return values / values.std()


def _save(bands, grid, crs, names, path):
    write_raster(Raster(np.asarray(bands, np.float32), grid, crs, names), path)
