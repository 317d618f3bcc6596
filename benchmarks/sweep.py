"""Time every command, its Python function, and every verb, on a small and a ten times larger simulated input.

python benchmarks/sweep.py SCRATCH ["model fit" stands tree_tops ...]

SCRATCH keeps the inputs for the next run, and each command's last outputs. `dem fetch` needs the network, and
is left out. A row that fails is reported, and the sweep goes on.
"""

import argparse
import shutil
import traceback
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import sweep_inputs as made
from timing import SILVARUM, time_call, time_process

import silvarum
from silvarum.workflows import COMMANDS

HEADER = """\
| Command | Larger input | Command: small | large | growth | peak GB | Python: small | large | growth |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Case:
    make: Callable[[Path, int], None]
    larger: str  # the larger input, in words
    inputs: list[str] = field(default_factory=list)
    options: dict = field(default_factory=dict)
    output: str | None = "out"

    @property
    def scales(self):
        return (1,) if self.make is made.nothing else (1, 10)

    def prepared(self, scratch, scale):
        """The folder that holds the inputs, which are made if it is not there."""
        folder = scratch / "inputs" / f"{self.make.__name__}_{scale}"
        if not folder.exists():
            unfinished = _emptied(folder.with_suffix(".unfinished"))
            self.make(unfinished, scale)
            unfinished.rename(folder)
        return folder

    def writing_to(self, folder):
        """The options, with an output that holds nothing to resume from."""
        return self.options | ({"output": _emptied(folder) / self.output} if self.output else {})


FIELD = {"plots": "plots.csv", "trees": "trees.csv"}
MODEL = {"target": made.TARGET, "predictors": made.PREDICTORS}
TRUE_TREES = {"tree_field": "true_tree"}
DATUMS = {"dem_datum": "egm2008", "control": "control.csv", "control_datum": "egm2008"}
CONTROL = DATUMS | {"covariate": "canopy.tif"}

on_survey = partial(Case, made.survey, "25 ha", ["points"])
on_drone_plots = partial(Case, made.drone_plots, "30 drone plots")
on_plots = partial(Case, made.area, "1,000 plots", ["plots.csv"])
on_stems = partial(Case, made.stems, "400 stems", ["stems.csv"])
on_dem = partial(Case, made.terrain, "400,000 cells", ["dem.tif"])

CASES = {
    "demo": Case(made.nothing, "None"),
    "init": Case(made.nothing, "None", output="project.toml"),
    "inventory": on_survey(FIELD | {"stands": "stands.gpkg"}),
    "check": on_survey(output=None),
    "delineate": on_survey({"size": 1}, "out.gpkg"),
    "measure": on_survey(),
    "ground": on_survey(),
    "design": on_survey({"count": 10, "radius": 5}),
    "plots": on_survey(FIELD, "out.csv"),
    "model fit": on_plots(MODEL, "out.model"),
    "model predict": Case(made.area, "500,000 cells", ["area.model", "metrics.tif"], output="out.tif"),
    "model assess": Case(made.area, "1,000 plots", ["map.tif"], {"plots": "plots.csv"}),
    "model select": on_plots(MODEL),
    "model compare": on_plots(MODEL),
    "climate": Case(
        made.weather,
        "1,500 station-years",
        ["weather.csv"],
        {"stations": "stations.csv", "plots": "plots.csv"},
    ),
    "stands": Case(made.area, "4,000 stands", ["map.tif"], {"stands": "stands.gpkg", "plots": "plots.csv"}),
    "trees segment": on_drone_plots(["points"]),
    "trees train": on_drone_plots(["points"], TRUE_TREES, "out.model"),
    "trees score": on_drone_plots(["segmented"], TRUE_TREES, None),
    "trees describe": on_drone_plots(["points"], TRUE_TREES, "out.csv"),
    "trees sample": on_survey(),
    "trees gallery": on_drone_plots(["points"], TRUE_TREES),
    "trees volume": Case(made.stems, "500,000 trees", ["many_trees.csv"], {"equations": "canada"}, "out.csv"),
    "trees dbh": Case(made.stems, "200,000 trees", ["crowns.csv"], {"allometry": "allometry.csv"}, "out.csv"),
    "species fit": on_drone_plots(["points"], TRUE_TREES | {"labels": "labels.csv"}, "out.model"),
    "species predict": on_drone_plots(["species.model", "points"], TRUE_TREES),
    "taper fit": on_stems(output="out.model"),
    "taper predict": Case(made.stems, "500,000 trees", ["taper.model", "many_trees.csv"], output="out.csv"),
    "taper compare": on_stems(),
    "taper logs": Case(
        made.stems, "50,000 trees", ["taper.model", "trees.csv"], {"products": "products.csv"}, "out.csv"
    ),
    "dem correct": on_dem(CONTROL, "out.tif"),
    "dem assess": on_dem(DATUMS | {"reference": "ground.tif"}),
    "dem compare": on_dem(CONTROL),
}

# Each takes the survey's cloud, which has heights.
VERBS = {
    "read": lambda cloud: silvarum.read("points"),
    "Cloud.write": lambda cloud: cloud.write(Path("..", "cloud.laz")),
    "clip": lambda cloud: silvarum.clip(cloud, "stands.gpkg"),
    "polygon_metrics": lambda cloud: silvarum.polygon_metrics(cloud, "stands.gpkg"),
    **{
        name: getattr(silvarum, name)
        for name in (
            *("classify_ground", "normalise", "terrain_model", "canopy_model", "tree_tops", "segment_trees"),
            *("grid_metrics", "cloud_metrics"),
        )
    },
}


def verb_row(verb, scratch):
    case, calls = on_survey(), []
    for scale in case.scales:
        with chdir(case.prepared(scratch, scale)):
            call = partial(VERBS[verb], silvarum.normalise(silvarum.read("points")))
            calls.append(time_call(call, repeats=2))
    return f"| `{verb}` | {case.larger} | | | | | {' | '.join(_growth(calls))} |"


def row(command, scratch):
    case, name = CASES[command], command.replace(" ", "_")
    function, outputs = getattr(silvarum, name), scratch / "outputs" / name
    calls, processes = [], []
    for scale in case.scales:
        with chdir(case.prepared(scratch, scale)):
            if scale == 1:  # imports, and compiles or loads the kernels
                function(*case.inputs, **case.writing_to(outputs / "python_1"))
            options = case.writing_to(outputs / f"python_{scale}")
            calls.append(time_call(partial(function, *case.inputs, **options)))
            flags = _flags(case.writing_to(outputs / f"command_{scale}"))
            processes.append(time_process(*SILVARUM, *command.split(), *case.inputs, *flags))
    by_command = _growth([process.seconds for process in processes])
    cells = [f"`{command}`", case.larger, *by_command, f"{processes[-1].peak_gb:.2f}", *_growth(calls)]
    return f"| {' | '.join(cells)} |"


def _flags(options):
    for name, value in options.items():
        yield f"--{name.replace('_', '-')}"
        yield ",".join(value) if isinstance(value, list) else value


def _growth(seconds):
    cells = [f"{value:.2f}" for value in seconds]
    return [*cells, f"{seconds[1] / seconds[0]:.1f}"] if len(seconds) > 1 else [*cells, "", ""]


def _emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def main():
    offline = [*(command for command in COMMANDS if command != "dem fetch"), *VERBS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("commands", nargs="*")
    arguments = parser.parse_args()
    if unknown := set(arguments.commands) - set(offline):
        parser.error(f"Cannot time {', '.join(sorted(unknown))}. Choose from {', '.join(offline)}.")
    failed = []
    print(HEADER)
    for command in arguments.commands or offline:
        try:
            print((verb_row if command in VERBS else row)(command, arguments.scratch.absolute()), flush=True)
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(command)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
