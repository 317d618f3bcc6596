"""Redraw the pictures of the README and the manual, all from simulated data. The report's need Chromium."""

import argparse
import os
import runpy
import shutil
import subprocess
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib import pyplot
from PIL import Image

import silvarum as sv
from silvarum.geo.drawing import colour_scale
from silvarum.geo.rasters import open_raster
from silvarum.report.figures import GREEN, one_to_one
from silvarum.simulate import Forest, Scanner, analyse_stems

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs" / "pictures"
WEST, SOUTH = 500_000, 6_700_000  # of every simulated forest
SPECIES = {"spruce": "#1f6f54", "pine": "#e08a2c", "birch": "#6b8fd4"}
BROWN, RED = "#a5682a", "#c1121f"
PICTURES = {}


def picture(draw):
    """Register a function that returns a figure or an image, under its name."""
    PICTURES[draw.__name__.replace("_", "-")] = draw
    return draw


@cache
def demo() -> Path:
    """The demo's folder. The pages quote its figures, so its seed stays the default."""
    if not Path("demo/report.html").exists():
        sv.demo(output="demo")
    return Path("demo").resolve()


@cache
def small_cloud():
    scan = Scanner(density=12).scan(Forest.grow(60, types=["mixed"])).without("height", "true_tree")
    return sv.normalise(sv.classify_ground(scan, sv.Smrf(slope=0.2)))


def panels(count, width, height):
    return pyplot.subplots(1, count, figsize=(width, height), layout="compressed")


def draw_map(ax, file, title, band=0, stands=None):
    """One of the demo's rasters, with no coordinates."""
    raster = open_raster(demo() / file).read()
    values = raster[band] if isinstance(band, str) else raster.values[band]
    west, south, east, north = raster.bounds
    image = ax.imshow(values, extent=(west, east, south, north), **colour_scale(raster.names[0], values))
    ax.figure.colorbar(image, ax=ax, location="bottom", aspect=30)
    if stands is not None:
        stands.boundary.plot(ax=ax, color="#2b0f14", linewidth=0.7)
    ax.set(title=title, xticks=[], yticks=[], xlabel="", ylabel="")
    ax.set(xlim=(WEST, WEST + 500), ylim=(SOUTH, SOUTH + 400))


def screenshot(width, height, script=""):
    """The demo's report in Chromium, after a line of JavaScript."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        raise SystemExit("The report's pictures need chromium on PATH.")
    page, shot = Path("page.html").resolve(), Path("page.png").resolve()
    text = (demo() / "report.html").read_text("utf-8")
    page.write_text(f"{text}<script>onload = () => {{ {script} }}</script>", "utf-8")
    flags = ["--headless", "--disable-gpu", "--hide-scrollbars", "--virtual-time-budget=3000"]
    flags += ["--no-first-run", "--disable-sync", "--disable-quic"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={page.with_name('profile')}", f"--window-size={width},{height}"]
    subprocess.run([browser, *flags, f"--screenshot={shot}", page.as_uri()], check=True, capture_output=True)
    with Image.open(shot) as image:
        return image.convert("RGB")


@picture
def report():
    return screenshot(1200, 1300).resize((900, 975), Image.Resampling.LANCZOS)


@picture
def report_sheet():
    return screenshot(1000, 900, "openSheet(2); document.querySelector('#sheet h2').append(' (simulated)')")


@picture
def inventory():
    stands = gpd.read_file(demo() / "stands.gpkg")
    figure, axes = panels(3, 11, 3.8)
    draw_map(axes[0], "chm.tif", "Canopy height (m)", stands=stands)
    draw_map(axes[1], "basal_area.tif", "Basal area (m²/ha)", stands=stands)
    draw_map(axes[2], "volume.tif", "Volume (m³/ha)", stands=stands)
    return figure


@picture
def attributes():
    trees = pd.read_csv(demo() / "stand_trees.csv").query("stand_id == 'S003'")
    stems = trees.pivot_table("stems_ha", (trees["dbh_cm"] // 5 * 5).astype(int), "species", "sum")
    figure, (left, middle, right) = panels(3, 11, 3.4)
    draw_map(left, "top_height.tif", "Top height (m)")
    draw_map(middle, "volume_pine.tif", "Volume of pine (m³/ha)")
    stems.plot.bar(ax=right, stacked=True, color=SPECIES, width=0.85, rot=0)
    right.set(title="One stand's tree list", xlabel="DBH class, from (cm)", ylabel="Stems a hectare")
    return figure


@picture
def stands():
    truth = pd.read_csv(demo() / "input" / "truth.csv", index_col="stand_id")["volume_m3_ha"]
    found = pd.read_csv(demo() / "stands.csv", index_col="stand_id").sort_values("volume_m3_ha")
    figure, ax = panels(1, 9, 3.6)
    bounds = found["volume_m3_ha_lower"], found["volume_m3_ha_upper"]
    ax.vlines(found.index, *bounds, color="#a9cbb4", linewidth=7, label="95% interval")
    ax.plot(found.index, found["volume_m3_ha"], "o", color=GREEN, label="Estimate")
    ax.plot(found.index, truth[found.index], "x", color=RED, label="Truth")
    ax.set(ylabel="Volume (m³/ha)", xlabel="Stand")
    ax.tick_params("x", rotation=90)
    ax.legend(frameon=False)
    return figure


@picture
def area_models():
    given = demo() / "input"
    field = {"plots": given / "plots.csv", "trees": given / "trees.csv"}
    fit = sv.model_fit(sv.plots(given / "points", **field, equations="finland").plots, target="volume_m3_ha")
    sv.model_predict(fit, demo() / "metrics.tif", output="own_volume.tif")
    figure, (left, right) = panels(2, 9, 3.8)
    one_to_one(
        left, fit.plots["observed"], fit.plots["predicted"], "Plots that the model had not seen", "m³/ha"
    )
    draw_map(right, Path("own_volume.tif").resolve(), "Volume (m³/ha)")
    return figure


@picture
def inventory_trees():
    window = (WEST + 130, SOUTH + 130, WEST + 250, SOUTH + 210)
    trees = gpd.read_file(demo() / "trees.gpkg", bbox=window)
    figure, (left, right) = panels(2, 11, 4)
    trees.plot(ax=left, color=trees["species"].map(SPECIES).fillna("0.7"), edgecolor="white", linewidth=0.4)
    for name, colour in SPECIES.items():
        left.scatter([], [], color=colour, label=name)
    left.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    bar = {"location": "bottom", "aspect": 30}
    trees.plot("predicted_dbh_cm", ax=right, cmap="YlOrBr", legend=True, legend_kwds=bar)
    for ax, title in ((left, "Predicted species"), (right, "Predicted DBH (cm)")):
        ax.set(title=title, xlim=window[::2], ylim=window[1::2], xticks=[], yticks=[], xlabel="", ylabel="")
    return figure


@picture
def leader():
    forest = Forest.grow(20, types=["spruce"])
    cloud = Scanner(density=300).scan(forest)
    spruces = forest.trees.query("species == 'spruce'").set_index("tree_id")
    middle = np.hypot(spruces["x"] - WEST - 10, spruces["y"] - SOUTH - 10) < 7
    tree = cloud[cloud["true_tree"] == spruces["height_m"][middle].idxmax()]
    east, depth = tree.x - tree.x[tree.z.argmax()], tree.z.max() - tree.z
    figure, ax = panels(1, 6, 4.2)
    ax.scatter(east, depth, 2, GREEN, linewidths=0)
    for name, radius, colour in (("tip", 0.5, RED), ("top", 1, BROWN), ("crown", 2, SPECIES["birch"])):
        label = f"{name}: {radius} m in radius, {3 * radius} m deep"
        ax.add_patch(
            pyplot.Rectangle((-radius, 0), 2 * radius, 3 * radius, fill=False, ec=colour, label=label)
        )
    ax.set(aspect="equal", ylim=(8, -0.5), xlabel="From the apex (m)", ylabel="Depth (m)")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@picture
def measure():
    figure, (left, middle, right) = panels(3, 11, 3.8)
    draw_map(left, "dtm.tif", "Terrain: elevation (m)")
    draw_map(middle, "chm.tif", "Canopy height (m) and tops, close up")
    gpd.read_file(demo() / "tops.gpkg").plot(ax=middle, color="orange", markersize=7)
    middle.set(xlim=(WEST + 150, WEST + 225), ylim=(SOUTH + 150, SOUTH + 210), xlabel="", ylabel="")
    draw_map(right, "metrics.tif", "The metric zq95 (m)", "zq95")
    return figure


@picture
def metrics():
    cell = sv.clip(small_cloud(), (WEST + 20, SOUTH + 20, WEST + 40, SOUTH + 40))
    found = sv.cloud_metrics(cell, ["zmax", "zq75", "zmean", "pzabove2"])
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(8, 4), sharey=True, layout="compressed")
    left.scatter(cell.x - WEST - 20, cell["height"], 2, GREEN, linewidths=0)
    left.set(title="One 20 m cell, from the side", xlabel="m", ylabel="Height above ground (m)")
    right.hist(cell["height"], np.arange(found["zmax"] + 1), orientation="horizontal", color="#a9cbb4")
    right.set(title="Its points by height, and four metrics", xlabel="Points")
    lines = {f"{name}: {found[name]:.1f} m": found[name] for name in ("zmax", "zq75", "zmean")}
    lines[f"pzabove2: {found['pzabove2']:.0f}% are over 2 m"] = 2
    left.set_ylim(top=found["zmax"] + 3)
    for text, height in lines.items():
        for ax in (left, right):
            ax.axhline(height, color=RED, linewidth=0.8)
        right.text(0.98, height + 0.2, text, transform=right.get_yaxis_transform(), ha="right", va="bottom")
    return figure


@picture
def delineate():
    figure = sv.delineate(demo() / "input" / "points", size=1, min_size=0.3).figure()
    figure.set_size_inches(7, 5)
    return figure


@picture
def design():
    plots = sv.design(demo() / "input" / "points", count=30, radius=9, spares=2).plots
    figure, ax = panels(1, 6, 5.4)
    draw_map(ax, "metrics.tif", "30 plots and 2 spares, over the canopy's height (m)", "zq90")
    for role, colour, marker in (("plot", RED, "o"), ("spare", "white", "^")):
        these = plots[plots["role"] == role]
        ax.scatter(these["x"], these["y"], 60, colour, marker=marker, edgecolors="black")
    return figure


@picture
def taper():
    stems = analyse_stems(Forest.grow(150, stands=3, types=["spruce", "pine", "mixed"]), 60)
    felled = stems.drop_duplicates("tree").sort_values("dbh_cm").iloc[[12, 36, 57]]
    model = sv.taper_fit(stems[~stems["tree"].isin(felled["tree"])]).model
    figure, ax = panels(1, 7, 3.6)
    for tree in felled.itertuples():
        heights = np.linspace(0, tree.height_m, 80)
        sizes = {"dbh": np.full(80, tree.dbh_cm), "height": np.full(80, tree.height_m)}
        diameters = model.profiles(**sizes, species=tree.species).diameter(heights)
        (line,) = ax.plot(heights, diameters, label=f"{tree.species}, DBH {tree.dbh_cm:.0f} cm")
        ax.plot("h_m", "d_cm", ".", color=line.get_color(), data=stems[stems["tree"] == tree.tree], label="")
    ax.set(xlabel="Height on the stem (m)", ylabel="Diameter (cm)")
    ax.set_title("Predicted curves, and the measurements of trees that the model had not seen", fontsize=10)
    ax.legend(frameon=False)
    return figure


@picture
def dem():
    runpy.run_path(str(ROOT / "benchmarks" / "sweep_inputs.py"))["terrain"](Path(), 1)
    datums = {"dem_datum": "egm2008", "control_datum": "egm2008"}
    corrected = sv.dem_correct("dem.tif", control="control.csv", covariate=["canopy.tif"], **datums).raster
    surface, ground = (open_raster(name).read().values[0, 100, :100] for name in ("dem.tif", "ground.tif"))
    figure, ax = panels(1, 9, 3.2)
    ax.plot(surface, color=GREEN, label="The DEM, partway up the canopy")
    ax.plot(ground, color="#dcc7a8", linewidth=5, label="True ground")
    ax.plot(corrected["ground"][100, :100], color=BROWN, label="Corrected")
    ax.set(xlabel="Cells along one row of the DEM", ylabel="Elevation (m)")
    ax.legend(frameon=False)
    return figure


@picture
def simulation():
    figure, axes = pyplot.subplots(1, 4, figsize=(11, 3.2), sharey=True, layout="compressed")
    for ax, kind in zip(axes, ("spruce", "pine", "broadleaf", "young"), strict=True):
        cloud = Scanner(density=25).scan(Forest.grow(30, 10, types=[kind]))
        ax.scatter(cloud.x - WEST, cloud["height"], 1.5, cloud["true_tree"] % 20, cmap="tab20b", linewidths=0)
        ax.set(title=kind, aspect="equal", xlabel="m")
    axes[0].set_ylabel("Height (m)")
    return figure


@picture
def python_ground():
    figure, ax = panels(1, 9, 4)
    sv.clip(small_cloud(), (WEST, SOUTH + 25, WEST + 60, SOUTH + 33)).plot(
        "classification", view="side", ax=ax
    )
    return figure


@picture
def python_canopy():
    cloud = small_cloud()
    figure, (left, right) = panels(2, 11, 4)
    sv.terrain_model(cloud).plot(ax=left)
    sv.canopy_model(cloud, 0.5, sv.PitFree()).plot(ax=right)
    sv.tree_tops(cloud, sv.LocalMaxima(window=4)).plot(ax=right, color="orange", markersize=8)
    right.set(xlim=left.get_xlim(), ylim=left.get_ylim())
    return figure


@picture
def python_trees():
    figure, (left, right) = panels(2, 10, 4)
    part = sv.clip(sv.segment_trees(small_cloud()), shapely.Point(WEST + 30, SOUTH + 30).buffer(15))
    part.plot(ax=left)
    part.plot(view="side", ax=right)
    return figure


def save(drawn, path: Path) -> None:
    """With few colours, to keep the repository small."""
    if not isinstance(drawn, Image.Image):
        drawn.supxlabel("Simulated data", fontsize=9, color="0.4")
        drawn.savefig(path, dpi=80, bbox_inches="tight")
        with Image.open(path) as image:
            drawn = image.convert("RGB")
    drawn.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"By default all of: {', '.join(PICTURES)}.")
    parser.add_argument("--work", help="An existing folder that keeps the demo from one run to the next.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PICTURES):
        parser.error(f"no such picture: {', '.join(sorted(unknown))}")
    pyplot.switch_backend("agg")
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary, chdir(arguments.work or temporary):
        for name in arguments.names or PICTURES:
            save(PICTURES[name](), FOLDER / f"{name}.png")
            print(f"Drew {name}.png")


if __name__ == "__main__":
    main()
