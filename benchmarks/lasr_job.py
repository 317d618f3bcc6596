"""The standard job by lasR, for `points.py`. Its wheel has no threads, so each process takes some tiles.

    ../shared/tools/lasr-python benchmarks/lasr_job.py index TILES
    ../shared/tools/lasr-python benchmarks/lasr_job.py run TILES OUT SHARE SHARES

The tiles that a process does not take still serve as its buffer.
"""

import os
import sys
import tempfile
from pathlib import Path

import pylasr

METRICS = ["z_max", "z_mean", "z_sd", "z_p25", "z_p50", "z_p75", "z_p95", "z_above2"]


def files_in(tiles: str) -> list[str]:
    return sorted(str(path) for path in Path(tiles).glob("*.la[sz]"))


def index(tiles: str) -> None:
    execute(pylasr.write_lax(), files_in(tiles))


def run(tiles: str, out: str, share: str, shares: str) -> None:
    # In lasR 0.17.4, a pipeline's second tile gets metrics of zero. So each tile has a pipeline of its own.
    files = files_in(tiles)
    for file in files[int(share) :: int(shares)]:
        measure(file, files, Path(out))


def measure(file: str, files: list[str], out: Path) -> None:
    def output(name: str) -> str:
        return str(out / f"*_{name}")  # the star is the tile's name

    tin = pylasr.triangulate(filter=["Classification %in% 2 9"])
    pipeline = (
        tin
        + pylasr.rasterize_triangulation(tin, 1.0, output("dtm.tif"))
        + pylasr.transform_with(tin)
        + pylasr.rasterize(1.0, 1.0, ["max"], ofile=output("chm.tif"))
        + pylasr.rasterize(20.0, 20.0, METRICS, ofile=output("metrics.tif"))
        + pylasr.local_maximum(5.0, ofile=output("tops.gpkg"))
    )
    pipeline.set_files(files)
    pipeline.set_noprocess([other != file for other in files])
    execute(pipeline, files)


def execute(pipeline: pylasr.Pipeline, files: list[str]) -> None:
    pipeline.set_progress(False)
    if not (result := pipeline.execute(files))["success"]:
        raise SystemExit(f"lasR failed: {result}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder  # lasR writes pipeline.json there, which two processes cannot share
        {"index": index, "run": run}[sys.argv[1]](*sys.argv[2:])
