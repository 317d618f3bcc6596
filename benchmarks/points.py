"""Time the standard job and its variants beside R, the time to merely read the files, and beside peers.

    python benchmarks/points.py SCRATCH [standard lasr half dense python variants trees pdal small start]

The tiles are built in SCRATCH on first use. `lasr` runs through ../shared/tools/lasr-python, and `pdal` needs
PDAL on the PATH.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from timing import DATA, SHARED, SILVARUM, Timing, time_call, time_process, time_together

METRICS = "zmax,zmean,zsd,zq25,zq50,zq75,zq95,pzabove2"
STANDARD = ("--products", "dtm,chm,metrics,tops", "--canopy", "highest", "--window", 5, "--metrics", METRICS)
READ = "import laspy, sys\nfor path in sys.argv[1:]: laspy.read(path)"
REPEATS = 3


def mosaic(scratch: Path, side: int = 2, suffix: str = "laz") -> Path:
    sample = sorted((DATA / "points/bcts").glob("*.laz"))
    return _mirrored(
        scratch / f"mosaic_{side}_{suffix}", *sample, "--tiles-per-side", side, "--suffix", suffix
    )


def dense_mosaic(scratch: Path) -> Path:
    """22 million points of a drone's scan, at 560 per m². It has no CRS."""
    return _mirrored(scratch / "dense", DATA / "points/forest/drone_clip.laz", "--tile-size", 100)


def _mirrored(folder: Path, *arguments: object) -> Path:
    if not folder.exists():
        time_process(sys.executable, SHARED / "tools/mosaic.py", *arguments, "--out", folder)
    return folder


def reading(tiles: Path) -> float:
    return time_process(sys.executable, "-c", READ, *sorted(tiles.iterdir()), repeats=REPEATS).seconds


def measuring(points: Path, *options: object, repeats: int = REPEATS) -> Timing:
    """Each run has a new folder, so nothing is resumed."""
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as out:
            times.append(time_process(*SILVARUM, "measure", points, "-o", out, *options))
    return min(times)


def report(job: str, timing: Timing, r: float | None = None) -> None:
    ratio = f"{timing.seconds / r:5.2f} R" if r else ""
    costs = f"{timing.peak_gb:5.2f} GB {timing.cpu_seconds:6.1f} CPU s"
    print(f"{job:58} {timing.seconds:6.2f} s {ratio:8} {costs}", flush=True)


def standard(scratch: Path, r: float) -> None:
    report("standard job, LAZ", measuring(mosaic(scratch), *STANDARD), r)
    report("standard job, LAS", measuring(mosaic(scratch, suffix="las"), *STANDARD), r)


def lasr(scratch: Path, r: float) -> None:
    """A process a core. Its spatial index is built beforehand, beside copies of the tiles."""
    job, cores = (SHARED / "tools/lasr-python", Path(__file__).with_name("lasr_job.py")), os.cpu_count()
    tiles = scratch / "lasr_tiles"
    if not tiles.exists():
        time_process(*job, "index", shutil.copytree(mosaic(scratch), tiles))
    with tempfile.TemporaryDirectory() as out:
        timing = time_together([(*job, "run", tiles, out, share, cores) for share in range(cores)])
    report("standard job by lasR, LAZ", timing, r)


def dense(scratch: Path, r: float) -> None:
    tiles = dense_mosaic(scratch)
    own_r = reading(tiles)
    timing = measuring(tiles, *STANDARD, "--crs", "local", "--memory", "1GB")
    report(f"standard job, dense, --memory 1GB (its R is {own_r:.2f} s)", timing, own_r)


def python(scratch: Path, r: float) -> None:
    import silvarum

    options = {"products": STANDARD[1], "canopy": "highest", "window": 5, "metrics": METRICS}
    for suffix in ("laz", "las"):
        seconds = time_call(partial(silvarum.measure, mosaic(scratch, suffix=suffix), **options), REPEATS)
        report(f"standard job, {suffix.upper()}, from Python, libraries loaded", Timing(seconds, math.nan), r)


def variants(scratch: Path, r: float) -> None:
    jobs = {
        "default products": (),
        "standard job with --reclassify": (*STANDARD, "--reclassify"),
        "standard job and crown polygons": ("--products", f"{STANDARD[1]},trees", *STANDARD[2:]),
        "0.5 m pit-free canopy": ("--products", "chm", "--canopy", "pitfree", "--resolution", 0.5),
    }
    for job, options in jobs.items():
        report(job, measuring(mosaic(scratch), *options, repeats=2), r)


def trees(scratch: Path, r: float) -> None:
    def segmenting(tiles: Path, *options: str) -> Timing:
        with tempfile.TemporaryDirectory() as out:
            return time_process(*SILVARUM, "trees", "segment", tiles, "-o", out, *options)

    report("trees segment --no-copies", min(segmenting(mosaic(scratch), "--no-copies") for _ in range(2)), r)
    report("trees segment, with copies", segmenting(mosaic(scratch)), r)
    tiles = dense_mosaic(scratch)
    timing = segmenting(tiles, "--no-copies", "--crs", "local", "--memory", "1GB")
    report("trees segment --no-copies, dense, --memory 1GB", timing, reading(tiles))


def half(scratch: Path, r: float) -> None:
    from silvarum.simulate import Forest, Scanner, StandType, write_tiles

    tiles = scratch / "half_ground"
    if not tiles.exists():
        write_tiles(
            tiles,
            Forest.grow(1400, stands=49, types=[StandType(foliage=0.4)]),
            Scanner(density=8),
            tile_m=700,
        )
    own_r = reading(tiles)
    report(
        f"standard job, simulated, half ground (its R is {own_r:.2f} s)", measuring(tiles, *STANDARD), own_r
    )


def pdal(scratch: Path, r: float) -> None:
    for suffix in ("laz", "las"):
        tiles = sorted(mosaic(scratch, suffix=suffix).iterdir())
        if shutil.which("pdal"):
            with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor(os.cpu_count()) as pool:
                seconds = time_call(
                    lambda out=out, pool=pool, tiles=tiles: list(
                        pool.map(_pdal, tiles, [Path(out)] * len(tiles))
                    )
                )
            report(f"PDAL, {suffix.upper()}: no buffers, percentiles or tops", Timing(seconds, math.nan), r)


def _pdal(tile: Path, out: Path) -> None:
    def raster(name: str, **options: object) -> dict[str, object]:
        return {
            "type": "writers.gdal",
            "filename": str(out / f"{tile.stem}_{name}.tif"),
            "binmode": True,
            "dimension": "HeightAboveGround",
            **options,
        }

    # Heights from the raster need a second read, but filters.hag_delaunay is far slower.
    dtm = str(out / f"{tile.stem}_dtm.tif")
    heights = [
        str(tile),
        {"type": "filters.hag_dem", "raster": dtm},
        raster("chm", resolution=1, output_type="max"),
        raster("metrics", resolution=20, output_type="max,mean,stdev"),
    ]
    terrain = [
        str(tile),
        {"type": "filters.range", "limits": "Classification[2:2]"},
        {"type": "filters.delaunay"},
        {"type": "filters.faceraster", "resolution": 1},
        {"type": "writers.raster", "filename": dtm},
    ]
    for pipeline in (terrain, heights):
        subprocess.run(["pdal", "pipeline", "--stdin"], input=json.dumps(pipeline), text=True, check=True)


def small(scratch: Path, r: float) -> None:
    import silvarum

    topography, plots = DATA / "points/forest/Topography.laz", DATA / "plots/quatre_montagnes/clouds"
    report("default products, 73,403 points", measuring(topography))
    report("the same from Python", Timing(time_call(lambda: silvarum.measure(topography), REPEATS), math.nan))
    with tempfile.TemporaryDirectory() as out:
        timing = time_process(*SILVARUM, "measure", plots, "-o", out, "--crs", "EPSG:2154")
        megabytes = sum(path.stat().st_size for path in Path(out).rglob("*")) / 1e6
    report(f"default products, 96 scattered plots ({megabytes:.1f} MB written)", timing)


def start(scratch: Path, r: float) -> None:
    report("silvarum --help", time_process(*SILVARUM, "--help", repeats=5))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        report(
            "default products, 73,403 points, first run",
            measuring(DATA / "points/forest/Topography.laz", repeats=1),
        )
        del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    in_order = (standard, lasr, half, dense, python, variants, trees, pdal, small, start)
    parts = {part.__name__: part for part in in_order}
    folder = Path(sys.argv[1])
    measuring(DATA / "points/forest/Topography.laz", "--reclassify", repeats=1)  # fills the kernel cache
    floor = reading(mosaic(folder))
    print(f"R = {floor:.2f} s")
    for name in sys.argv[2:] or parts:
        parts[name](folder, floor)
