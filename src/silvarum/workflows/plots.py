"""`silvarum plots`: one row a field plot, with its totals and LiDAR metrics."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from silvarum.area.field import canopy_limits
from silvarum.canopy.metrics import MetricSet
from silvarum.errors import require_choice
from silvarum.estimation.yields import VOLUME_HELP
from silvarum.outputs import protect_inputs, staged_file
from silvarum.pipeline.plots.positions import plot_product
from silvarum.pipeline.plots.table import PLOT_METRICS, check_plot_columns, place_plots, plot_table
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.run import survey_run
from silvarum.report.plot_lines import plot_table_lines
from silvarum.tables.renames import check_renames
from silvarum.tables.units import SYSTEMS, with_imperial
from silvarum.tables.write import check_table_output, write_table
from silvarum.workflows.options.equations import EquationOptions, read_yields
from silvarum.workflows.options.field import FIELD_HELP, POSITION_HELP, FieldOptions
from silvarum.workflows.options.groups import split_off, with_help
from silvarum.workflows.options.survey import survey_command

if TYPE_CHECKING:
    from silvarum.arguments import (
        MetricNames,
        ModelSource,
        OutputPath,
        PointSource,
        TableSource,
    )


@dataclass(frozen=True, eq=False)
class PlotsResult:
    """`plots` has a row for every input plot, in order."""

    plots: pd.DataFrame
    summary: dict[str, Any]
    text: str


@survey_command("area", groups=[EquationOptions, FieldOptions])
@with_help(FIELD_HELP, VOLUME_HELP, POSITION_HELP)
def plots(
    points: PointSource,
    *,
    plots: TableSource,
    trees: TableSource | None = None,
    stems: TableSource | ModelSource | None = None,
    output: OutputPath | None = None,
    volume_equation: str | None = None,
    wood: TableSource | None = None,
    metrics: MetricNames | None = None,
    units: Literal["metric", "imperial"] = "metric",
    keep_positions: bool = False,
    **options: Any,
) -> PlotsResult:
    """Make a table with a row for each field plot: its totals per hectare, and its LiDAR metrics.

    Parameters
    ----------
    points
        LAS, LAZ or COPC files, folders and globs: together, one survey.
    output
        The CSV or .xlsx file to write.
    metrics
        Metrics such as zmax,zq95,cover, or sets of them. By default, the sets default and model.
    units
        With imperial, the table also has acres and feet.
    """
    require_choice("--units", units, SYSTEMS)
    cruise = split_off(FieldOptions, options)
    chosen = split_off(EquationOptions, options)
    screens = cruise.screens()
    wanted = MetricSet.of(metrics or PLOT_METRICS)
    for_screens = [name for name in canopy_limits.METRICS if name not in wanted.names]
    measured = MetricSet((*wanted.chosen, *for_screens))
    yields = read_yields(chosen, stems, volume_equation, wood, cruise.column)
    field = cruise.load(plots, trees, yields)
    check_table_output(output, field.plots.table.frame)
    check_plot_columns(field, screens)
    check_renames(yields.other_renames(cruise.column), field.tables)
    with ExitStack() as stack:
        path = (
            None
            if output is None
            else stack.enter_context(staged_file(output, [plots, trees, stems, wood, chosen.equations]))
        )
        # A cluster's workers see the output's folder, but not this machine's temporary one.
        near = stack.enter_context(TemporaryDirectory(dir=path and path.parent, ignore_cleanup_errors=True))
        with survey_run(points, None, SurveyOptions(**options), needs_crs=False, near=near) as run:
            protect_inputs(
                [] if output is None else [Path(output)], [file.source for file in run.survey.files]
            )
            shapes = place_plots(field, run.survey)
            product = plot_product(field, shapes.to_numpy(), run, measured, not keep_positions)
            (stored,) = run.compute([product])
            table = plot_table(field, shapes, product.table(stored), run, screens)
        table = replace(table, metrics=table.metrics.drop(columns=for_screens))
        frame = with_imperial(table.frame()) if units == "imperial" else table.frame()
        if path is not None:
            write_table(frame, path)
    summary = {"survey": run.summary, "field": table.summary()}
    return PlotsResult(frame, summary, "\n".join(plot_table_lines(frame, summary, units == "imperial")))
