"""`silvarum trees train`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from silvarum.engine.resources import Resources
from silvarum.learn.learners.boosting import load_lightgbm
from silvarum.outputs import protect_inputs, staged_file
from silvarum.pipeline.trees.references import References, files_among
from silvarum.trees.scoring import ScoredTrees, blind_scores
from silvarum.trees.segmentation.detector import SegmenterModel, shipped_model
from silvarum.trees.segmentation.model import GrowthModel
from silvarum.trees.segmentation.tuning import tune
from silvarum.workflows.options.groups import split_off
from silvarum.workflows.options.survey import survey_command

if TYPE_CHECKING:
    from silvarum.arguments import (
        OutputPath,
        PointSource,
    )


@dataclass(frozen=True)
class TrainedSegmenter:
    """Pass it, or its `model`, to `trees_segment`. Both comparisons are out of sample."""

    model: SegmenterModel
    default: ScoredTrees
    trained: ScoredTrees
    summary: dict[str, Any]


@survey_command("area", "thin", "dry_run", groups=[References])
def trees_train(
    points: PointSource,
    *,
    output: OutputPath | None = None,
    folds: int = 5,
    seed: int = 0,
    **options: Any,
) -> TrainedSegmenter:
    """Fit the segmenter to labelled plots, a stem map or crown boxes; or keep the default, if that is better.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs. With --tree-field, each file is one plot.
    output
        The model file to write, for `trees segment --model`.
    folds
        The number of cross-validation folds.
    seed
        The seed of the folds and of the learner.
    """
    references = split_off(References, options)
    inputs = [*files_among(points), *references.files]
    protect_inputs([Path(output)] if output else [], inputs)
    load_lightgbm()
    plots = references.plots(points, (), options)
    default = GrowthModel.load(shipped_model())
    here = Resources.given(options.get("workers"))  # the plots are in this process's memory
    with threadpool_limits(1):  # sums in another order would give another model
        tuned = tune(plots, default, folds=folds, seed=seed, mapper=partial(here.map, label="Training"))
    summary = {
        "plots": len(plots),
        "matching": references.matching,
        "validation": tuned.folds,
        "default": tuned.default.scores(),
        "trained": tuned.trained.scores(),
        **blind_scores(plots),
        "kept": "default" if tuned.model is default else "trained",
    }
    model = replace(tuned.model, validation=summary)
    if output is not None:
        with staged_file(output, inputs) as path:
            model.save(path)
    return TrainedSegmenter(model, tuned.default, tuned.trained, summary)
