"""`silvarum trees segment`."""

from __future__ import annotations

import logging
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import laspy
import numpy as np

from silvarum.engine.copies import Copies, copy_names
from silvarum.engine.store import Arrays
from silvarum.errors import InputError, require_choice
from silvarum.geo.crs import crs_label
from silvarum.geo.styles import style_heights
from silvarum.pipeline.maps import Maps
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.run import Folder, survey_run
from silvarum.pipeline.survey.separate_plots import are_separate_plots, map_plots
from silvarum.pipeline.survey.side_by_side import OwnRun
from silvarum.pipeline.trees.products import Segment, TreeLabels, choose_segmenter
from silvarum.points.las import LasFile
from silvarum.points.survey import open_files, point_sources
from silvarum.trees.crowns import Segmenter
from silvarum.trees.segmentation.classic import CrownRule
from silvarum.trees.tops import LocalMaxima
from silvarum.workflows.measure import Measured
from silvarum.workflows.options.survey import survey_command

if TYPE_CHECKING:
    import geopandas as gpd

    from silvarum.arguments import ModelSource, OutputPath, PointSource

log = logging.getLogger(__name__)

_LAYER = "trees.gpkg"


@dataclass(frozen=True)
class Segmented(Measured):
    """`trees` loads the crowns, and `tree_ids` the labels of the `copies`."""

    copies: list[Path]

    @property
    def tree_ids(self) -> dict[str, np.ndarray]:
        """Each file's tree ids, by its name, in the order of its points."""
        return {path.name: LasFile.open(str(path)).values("tree_id").astype(np.int64) for path in self.copies}


@survey_command("thin", "area")
def trees_segment(
    points: PointSource,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    method: Literal["3d", "dalponte", "silva", "watershed"] | CrownRule | Segmenter = "3d",
    model: ModelSource | None = None,
    min_height: float | None = None,
    window: float | None = None,
    window_growth: float | None = None,
    copies: bool = True,
    layout: Literal["auto", "plots", "survey"] = "auto",
    **options: Any,
) -> Segmented:
    """Find single trees. Writes trees.gpkg, and copies of the files with `tree_id`, 0 for no tree.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: one survey, or separate plots.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    method
        `3d` also finds trees under the canopy. The others draw crowns on a canopy model.
    model
        A segmenter from `trees train`, in place of the one that learned from simulated forests.
    min_height
        The height, in metres, of the lowest tree. By default 2, which `3d` lowers to 0.5 in dense clouds.
    window
        For the canopy methods: the diameter, in metres, within which a top is the highest point. By
        default it is 2.5 m plus 0.07 of the top's height.
    window_growth
        Metres that the window widens for each metre of height; 0 if --window is given.
    copies
        Write the labelled copies, with the same names and point order.
    layout
        With `plots`, each file is segmented on its own. By default the files are one survey, unless they
        are small and in different CRSs, or lie on top of each other in coordinates of their own.
    """
    require_choice("--layout", layout, ("auto", "plots", "survey"))
    if method == "3d" and (window, window_growth) != (None, None):
        raise InputError("--window is for the canopy methods. Leave it out, or add --method dalponte.")
    tops = LocalMaxima(window, window_growth, min_height)
    segmenter = choose_segmenter("--method", method, tops, min_height, model)
    name = method if isinstance(method, str) else type(method).__name__
    job = _Segmenting(segmenter, name, copies, model, overwrite)
    settings = SurveyOptions(**options)
    with ExitStack() as stack:
        sources = point_sources(points, stack, Path(output) if output else None)
        readable = (file for source in sources for file in open_files([source])[0])
        if layout == "auto" and are_separate_plots(readable, settings):
            log.warning(
                "The files cannot share one map, so each is a plot of its own. If they are one survey, "
                "add --layout survey, and --crs if they need it."
            )
            layout = "plots"
        return (job.plots if layout == "plots" else job.survey)(sources, output, settings)


@dataclass(frozen=True)
class _Segmenting:
    segmenter: Segmenter
    method: str
    copies: bool
    model: ModelSource | None
    overwrite: bool

    def survey(
        self, sources: list[str], output: OutputPath | None, options: SurveyOptions, near: Path | None = None
    ) -> Segmented:
        with survey_run(
            sources,
            output,
            options,
            command="trees segment",
            needs_crs=False,
            inputs=[self.model],
            overwrite=self.overwrite,
            near=near,
        ) as run:
            run.output.copies.update(file.name for file in run.survey.files)
            run.reserve([_LAYER, *(copy_names(run.survey.files) if self.copies else [])])
            if too_sparse := run.examination.too_sparse:
                raise too_sparse
            labels = [TreeLabels((Segment(self.segmenter),))] if self.copies else []
            paths, stored = Maps(["trees"], segmenter=self.segmenter).make(run, also=labels)
            writer = Copies({"tree_id": np.int64(0)}, _label, {"tree_id": np.dtype(np.uint64)})
            names = (
                writer.write(stored[0], run.outcome.footprints, run.stage, run.resources) if labels else []
            )
        return self._result(run.folder, paths["trees"].name, names, run.summary)

    def plots(self, sources: list[str], output: OutputPath | None, options: SurveyOptions) -> Segmented:
        files, bad = open_files(sources)
        if bad and not (options.skip_bad and files):
            raise bad[0]
        if options.dry_run:
            raise InputError("--dry-run plans a survey, and these are separate plots. Leave it out.")
        folder = Folder(output)
        outputs = folder.outputs("trees segment", self.overwrite, [*sources, options.dtm, self.model])
        outputs.copies.update(copy_names(files))
        outputs.reserve([_LAYER, *(sorted(outputs.copies) if self.copies else [])])
        with outputs.staged() as stage:
            layers = list(map_plots(partial(self._plot, stage), files, options))
            _write_plots(files, layers, stage / _LAYER)
        summary = {
            "files": len(files),
            "taken_as": "independent clouds",
            "skipped_files": [str(error) for error in bad],
            "trees": sum(map(len, layers)),
        }
        return self._result(folder, _LAYER, [file.name for file in files if self.copies], summary)

    def _plot(self, stage: Path, run: OwnRun) -> gpd.GeoDataFrame:
        """Put a plot's copy in `stage`, and return its trees."""
        plot = self.survey([run.files[0].source], None, run.options, near=stage)
        trees = plot.trees
        for copy in plot.copies:
            copy.rename(stage / copy.name)
        shutil.rmtree(plot.folder.path)
        return trees

    def _result(self, folder: Folder, layer: str, names: list[str], summary: dict[str, Any]) -> Segmented:
        summary = summary | {"method": self.method, "outputs": [layer], "copies": len(names)}
        copies = [folder.path / name for name in names]
        return Segmented({"trees": folder.path / layer}, summary, folder, copies)


def _write_plots(files: list[LasFile], layers: list[gpd.GeoDataFrame], path: Path) -> None:
    """One layer, in which each tree keeps its file's coordinates. It has a CRS only if all share it."""
    import pandas as pd

    from silvarum.geo.vectors import write_layer

    named = [
        layer.assign(file=file.name, crs=crs_label(layer.crs) if layer.crs else "")
        for file, layer in zip(files, layers, strict=True)
    ]
    if any(layer.crs != layers[0].crs for layer in layers):
        named = [layer.set_crs(None, allow_override=True) for layer in named]
    write_layer(pd.concat(named, ignore_index=True), path)
    style_heights(path, points=False)


def _label(points: laspy.ScaleAwarePointRecord, labels: Arrays) -> None:
    points.array["tree_id"] = labels["tree_id"]
