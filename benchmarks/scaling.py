"""Memory, clusters, crashes and planning at scale.

    python benchmarks/scaling.py SCRATCH [PART ...]

The parts are serial, workers, memory, estimates, resume, large, layouts, cluster, kills and planning.
`serial`, `large` and `layouts` build up to 3 GB of files in SCRATCH on first use. `serial` needs py-spy.
"""

import json
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import psutil
import pyproj
from chain import command as inventory_command
from chain import survey
from points import STANDARD, dense_mosaic, measuring, mosaic, report
from timing import SILVARUM, time_process

from silvarum.geo.rasters import open_raster
from silvarum.geo.vectors import read_layer

BUDGET = ("--memory", "2GB")


def count(tiles: Path) -> int:
    return sum(laspy.open(path).header.point_count for path in tiles.iterdir())


def same_outputs(first: Path, second: Path) -> bool:
    rasters = (
        [open_raster(folder / f"{name}.tif").read().values for folder in (first, second)]
        for name in ("dtm", "chm", "metrics")
    )
    tops = [read_layer(folder / "tops.gpkg") for folder in (first, second)]
    return all(np.array_equal(*pair, equal_nan=True) for pair in rasters) and tops[0].equals(tops[1])


def serial(scratch: Path) -> None:
    """The CPU time that more cores cannot share out."""
    with tempfile.TemporaryDirectory() as out:
        print("standard job, 6 x 6 mosaic:", serial_time(_command(mosaic(scratch, 6), Path(out))), flush=True)
    for area, is_large in (("210 ha", False), ("1,224 ha", True)):
        with tempfile.TemporaryDirectory() as out:
            command = inventory_command(survey(scratch, is_large), out)
            print(f"inventory of {area}:", serial_time(command), flush=True)


def serial_time(command: list[str], rate: int = 50) -> str:
    """The main thread's time is the system's count, since a sampler takes its waits for a core as work."""
    with tempfile.TemporaryDirectory() as folder, psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
        time.sleep(0.1)  # until it is a Python that py-spy can read
        record = ["py-spy", "record", f"--pid={run.pid}", f"--rate={rate}", "--format=raw", "--nonblocking"]
        with subprocess.Popen([*record, "--gil", "-o", Path(folder, "gil")], stdout=subprocess.DEVNULL):
            while run.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
            main = next(thread.user_time + thread.system_time for thread in run.threads())
            whole = sum(run.cpu_times()[:4])
            run.wait()
        stacks = [line.rsplit(" ", 1) for line in Path(folder, "gil").read_text("utf-8").splitlines()]
    held = sum(int(samples) for stack, samples in stacks if "__main__.py" not in stack) / rate
    parts = f"main thread {main:.1f}, other threads under the GIL {held:.1f}"
    return f"{(main + held) / whole:.1%} of {whole:.0f} CPU s ({parts})"


def workers(scratch: Path) -> None:
    """More workers than cores take no less time, but show whether the work grows with them."""
    for number in (2, 16, 64):
        timing = measuring(mosaic(scratch, 3), *STANDARD, "--workers", number, repeats=1)
        report(f"3 x 3 mosaic, {number} workers", timing)


def densest(scratch: Path) -> Path:
    """80 x 80 m of the dense mosaic, five and a half times over and shaken by 3 cm: 3,000 points per m²."""
    path = scratch / "densest/cloud.laz"
    if not path.exists():
        path.parent.mkdir()
        las, random = laspy.read(dense_mosaic(scratch) / "tile_0_0.laz"), np.random.default_rng(0)
        points = las.points[(las.x < las.header.x_min + 80) & (las.y < las.header.y_min + 80)]
        with laspy.open(path, "w", header=las.header) as writer:
            for wanted in range(3000 * 80**2, 0, -len(points)):
                copy = points[random.random(len(points)) < wanted / len(points)]
                for axis in "XYZ":
                    copy[axis] += random.normal(0, 3, len(copy)).round().astype(np.int32)
                writer.write_points(copy)
    return path


def memory(scratch: Path) -> None:
    """Each command at 3,000 points per m². The field data are made up, since only memory is measured."""
    cloud = densest(scratch)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)

        def run(job: str, *arguments: object, into: str) -> Path:
            timing = time_process(
                *SILVARUM, *job.split(), *arguments, "-o", out / into, "--crs", "EPSG:26912", *BUDGET
            )
            report(f"{job}, {' '.join(BUDGET)}", timing)
            return out / into

        run("measure", cloud, into="maps")
        run("ground", cloud, into="ground")
        labelled = run("trees segment", cloud, into="trees") / cloud.name
        described = run("trees describe", labelled, into="described.csv")
        _make_up_field_data(pd.read_csv(described, usecols=["tree_id", "x", "y", "height_m"]), out)
        field = ("--plots", out / "plots.csv", "--trees", out / "trees.csv")
        run("plots", cloud, *field, into="table.csv")
        model = run("species fit", labelled, "--labels", out / "labels.csv", into="species.model")
        run("species predict", model, labelled, into="species")
        run("inventory", cloud, *field, "--species-model", model, into="inventory")


def _make_up_field_data(trees: pd.DataFrame, folder: Path) -> None:
    trees["species"] = np.where(trees["height_m"] > trees["height_m"].median(), "pine", "oak")
    trees[["tree_id", "species"]].to_csv(folder / "labels.csv", index=False)
    x, y = np.meshgrid(*(trees[axis].min() + np.linspace(12, 66, 5) for axis in "xy"))
    plots = pd.DataFrame({"plot_id": range(x.size), "x": x.ravel(), "y": y.ravel(), "radius_m": 6})
    plots.to_csv(folder / "plots.csv", index=False)
    pairs = plots.merge(trees, how="cross", suffixes=("_plot", "")).eval("dbh_cm = 1.4 * height_m")
    on_plots = pairs.query("(x - x_plot) ** 2 + (y - y_plot) ** 2 < radius_m**2")
    on_plots[["plot_id", "species", "dbh_cm", "height_m"]].to_csv(folder / "trees.csv", index=False)


def estimates(scratch: Path) -> None:
    """What `--dry-run` promises, beside what the run takes."""
    local = ("--crs", "local")
    for job, tiles, options in (
        ("measure", mosaic(scratch), ()),
        ("measure", dense_mosaic(scratch), (*local, "--memory", "1GB")),
        ("trees segment", mosaic(scratch), ()),
        ("trees segment", densest(scratch), (*local, *BUDGET)),
        ("inventory", densest(scratch), (*local, *BUDGET)),
    ):
        with tempfile.TemporaryDirectory() as out:
            command = [*SILVARUM, *job.split(), tiles, "-o", out, *options]
            plan = json.loads(subprocess.check_output([*command, "--dry-run", "--json"]))
            promise = f"{plan['estimated_seconds']} s, {plan['memory_gb']:.2f} GB"
            report(f"{job} {tiles.name}: promised {promise}", time_process(*command))


def resume(scratch: Path) -> None:
    tiles = mosaic(scratch, 3)
    with tempfile.TemporaryDirectory() as folder:
        clean, killed = Path(folder, "clean"), Path(folder, "killed")
        report("3 x 3 mosaic, a whole run", whole := time_process(*_command(tiles, clean)))
        with subprocess.Popen(_command(tiles, killed), stdout=subprocess.DEVNULL) as run:
            time.sleep(0.75 * whole.seconds)
            run.kill()
        again = time_process(*_command(tiles, killed))
        report(f"rerun after a kill at 75%: {again.seconds / whole.seconds:.0%} of that", again)
        print("same outputs:", same_outputs(clean, killed))


def large(scratch: Path) -> None:
    for side, repeats in ((2, 3), (6, 1)):
        timing = measuring(tiles := mosaic(scratch, side), *STANDARD, *BUDGET, repeats=repeats)
        report(f"{side} x {side} mosaic, {timing.seconds / count(tiles) * 1e9:.0f} ns a point", timing)


def layouts(scratch: Path) -> None:
    """The 6 x 6 mosaic as one file, and as eight diagonal flight lines that each overlap their neighbours."""
    whole, strips = scratch / "one_file", scratch / "strips"
    if not strips.exists():
        _rearrange(sorted(mosaic(scratch, 6).iterdir()), whole, strips)
    for folder in (whole, strips):
        report(folder.name, measuring(folder, *STANDARD, *BUDGET, repeats=1))


def _rearrange(tiles: list[Path], whole: Path, strips: Path) -> None:
    header = laspy.open(tiles[0]).header
    whole.mkdir(), strips.mkdir()
    with ExitStack() as stack:
        paths = [whole / "survey.laz", *(strips / f"line_{line}.laz" for line in range(8))]
        one, *lines = (stack.enter_context(laspy.open(path, "w", header=header)) for path in paths)
        for tile in tiles:
            points = laspy.read(tile).points
            one.write_points(points)
            across = (points.x - header.mins[0] + 0.3 * (points.y - header.mins[1])) / (3600 * 1.3 / 8)
            line = np.clip(across + 0.5 * (np.asarray(points.gps_time) % 2 - 1), 0, 7).astype(int)
            for number in np.unique(line):
                lines[number].write_points(points[line == number])


@contextmanager
def _cluster():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as started:
        yield started


def cluster(scratch: Path) -> None:
    tiles = mosaic(scratch, 3)
    with tempfile.TemporaryDirectory() as folder, _cluster() as started:
        out, scheduler = Path(folder), ("--scheduler", started.scheduler_address)
        measuring(mosaic(scratch), *STANDARD, *scheduler, repeats=1)  # the workers load their libraries
        report("3 x 3 mosaic, two threads", time_process(*_command(tiles, out / "threads"), "--workers", 2))
        report("3 x 3 mosaic, two Dask workers", time_process(*_command(tiles, out / "dask"), *scheduler))
        print("same outputs:", same_outputs(out / "threads", out / "dask"))
        run = subprocess.Popen([*_command(tiles, out / "killed"), *scheduler], stdout=subprocess.DEVNULL)
        time.sleep(7)
        psutil.Process(started.workers[0].pid).kill()
        print(
            "with a worker killed: exit",
            run.wait(),
            "and same outputs:",
            same_outputs(out / "threads", out / "killed"),
        )


def _command(tiles: Path, out: Path) -> list[str]:
    return [str(word) for word in (*SILVARUM, "measure", tiles, "-o", out, *STANDARD, "--json")]


def kills(scratch: Path, times: int = 20) -> None:
    """Kill at a random moment, rerun, and compare."""
    tiles, random = mosaic(scratch, suffix="las"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        seconds = time_process(*_command(tiles, clean := Path(folder, "clean"))).seconds
        for number in range(times):
            out = Path(folder, str(number))
            run = subprocess.Popen(_command(tiles, out), stdout=subprocess.DEVNULL)
            time.sleep(moment := random.uniform(0.3, 1) * seconds)
            run.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
            run.wait()
            finished = 0
            if (out / ".silvarum/results").exists():
                database = sqlite3.connect(out / ".silvarum/run.sqlite")
                (finished,) = database.execute("SELECT COUNT(DISTINCT block) FROM finished").fetchone()
                database.close()
            reused = json.loads(subprocess.check_output(_command(tiles, out)))["blocks"]["reused"]
            left = sorted(path.name for path in out.iterdir()) == sorted(
                path.name for path in clean.iterdir()
            )
            print(
                f"killed at {moment:.2f} s: {finished} blocks finished, {reused} reused; same outputs:",
                left and same_outputs(clean, out),
            )


def planning(scratch: Path, side: int = 317) -> None:
    """100,489 synthetic tiles of 1 km, each with only its two corner points."""
    tiles = scratch / "headers"
    if not tiles.exists():
        tiles.mkdir()
        las = laspy.create(point_format=6)
        las.header.add_crs(pyproj.CRS(32633))
        las.x = las.y = las.z = np.array([0, 999.99])
        las.write(tiles / "0.las")
        content = bytearray((tiles / "0.las").read_bytes())
        for number in range(side * side):
            west, south = 3e5 + 1000 * (number % side), 6e6 + 1000 * (number // side)
            content[155:211] = np.array(
                [west, south, 0, west + 999.99, west, south + 999.99, south], "<f8"
            ).tobytes()
            (tiles / f"{number}.las").write_bytes(content)
    report("planning 100,489 tiles", measuring(tiles, "--dry-run", repeats=1))


if __name__ == "__main__":
    in_order = (serial, workers, memory, estimates, resume, large, layouts, cluster, kills, planning)
    parts = {part.__name__: part for part in in_order}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
