"""Time a whole inventory beside R, the time to merely read its points.

    python benchmarks/chain.py SCRATCH [whole python resume]

The simulated survey, of 210 ha with 120 plots, is built in SCRATCH on first use.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from points import REPEATS, reading, report
from timing import SILVARUM, Timing, time_call, time_process

import silvarum
from silvarum.simulate import Forest, Scanner, analyse_stems, measure_plots, write_inputs

FILES = {"plots": "plots.csv", "trees": "trees.csv", "stands": "stands.gpkg", "stems": "stems.csv"}


def survey(scratch: Path, is_large: bool = False) -> Path:
    """Of 210 ha, or of 1,224."""
    folder = scratch / ("large" if is_large else "survey")
    if not all((folder / name).exists() for name in FILES.values()):
        folder.mkdir(parents=True, exist_ok=True)
        forest = Forest.grow(3600, 3400, stands=300) if is_large else Forest.grow(1500, 1400, stands=60)
        write_inputs(folder, forest, Scanner(density=5), measure_plots(forest, 120), analyse_stems(forest))
    return folder


def command(folder: Path, out: str, *more: str) -> list[str]:
    inputs = [word for option, name in FILES.items() for word in (f"--{option}", folder / name)]
    return [str(word) for word in (*SILVARUM, "inventory", folder / "points", *inputs, "-o", out, *more)]


def fresh(folder: Path, *more: str) -> Timing:
    with tempfile.TemporaryDirectory() as out:
        return time_process(*command(folder, out, *more))


def whole(folder: Path, r: float) -> None:
    report("inventory", min(fresh(folder) for _ in range(REPEATS)), r)
    report("inventory --crowns none", fresh(folder, "--crowns", "none"), r)


def python(folder: Path, r: float) -> None:
    inputs = {option: folder / name for option, name in FILES.items()}
    seconds = time_call(lambda: silvarum.inventory(folder / "points", **inputs), repeats=2)
    print(f"inventory from Python, libraries loaded: {seconds:.2f} s, {seconds / r:.2f} R")


def resume(folder: Path, r: float) -> None:
    seconds = fresh(folder).seconds
    with tempfile.TemporaryDirectory() as out:
        with subprocess.Popen(command(folder, out), stdout=subprocess.DEVNULL) as run:
            time.sleep(0.75 * seconds)
            run.kill()
        again = time_process(*command(folder, out))
    report(f"rerun after a kill at 75%: {again.seconds / seconds:.0%} of {seconds:.1f} s", again, r)


if __name__ == "__main__":
    parts = {"whole": whole, "python": python, "resume": resume}
    made = survey(Path(sys.argv[1]))
    print(f"R is {(read := reading(made / 'points')):.2f} s")
    for part in sys.argv[2:] or parts:
        parts[part](made, read)
