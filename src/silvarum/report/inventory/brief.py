"""What `inventory` prints: the report's headline figures and cautions, in the report's units."""

from __future__ import annotations

from collections.abc import Iterator

from silvarum.area.field.totals import Attribute
from silvarum.report.inventory.chain import DETECTED
from silvarum.report.inventory.contents import DBH, FOREST, MEAN_CANOPY_HEIGHT, Column, Contents
from silvarum.report.inventory.text import cautions
from silvarum.report.inventory.top import unknowns
from silvarum.report.plot_lines import plots_left_out, plots_moved

_TREES = Column("detected_trees_ha", "Detected trees", "a hectare", "an acre")


def brief(contents: Contents) -> Iterator[str]:
    summary = contents.summary
    overall, survey = summary["overall"], summary["survey"]
    yield (
        f"Mapped {contents.amount(FOREST, overall[FOREST.name])} of forest from {survey['points']['used']:,} "
        f"points, on cells of {contents.length(summary['cell_m'])}. Stands: {summary['stands']:,}."
    )
    if field := summary.get("field"):
        least = (
            f", minimum DBH {contents.amount(DBH, field['min_dbh_cm'])}" if field.get("min_dbh_cm") else ""
        )
        yield f"{field['status']['ok']} of {field['plots']} plots used{least}."
        yield from plots_left_out(field)
        yield from plots_moved(field)
    yield from _chain(contents)
    yield from (_estimate(contents, attribute) for attribute in contents.attributes)
    yield from _canopy(contents)
    yield from unknowns(contents)
    yield from map(contents.with_lengths_shown, survey["notes"])
    yield from (f"Take care: {caution}" for caution in cautions(contents))


def _chain(contents: Contents) -> Iterator[str]:
    summary = contents.summary
    scores = summary.get("tree_models", {})
    if "species" in scores:
        yield f"Species: right for {scores['species']['accuracy']:.0%} of the trees, cross-validated."
    if "dbh" in scores:
        yield f"DBH: cross-validated RMSE {contents.amount(DBH, scores['dbh']['rmse'])}."
    gains = summary.get("tree_metrics", {})
    changes = [
        f"{each.label.lower()} {-gain['gain_percent']:+z.0f}%{'' if gain['used'] else ' (not used)'}"
        for each in contents.attributes
        if (gain := gains.get(each.column))
    ]
    if changes:
        yield f"Change in RMSE with tree metrics: {', '.join(changes)}."


def _estimate(contents: Contents, attribute: Attribute) -> str:
    summary, name = contents.summary, attribute.column
    scores, size = summary["cross_validation"][name], contents.size(name)
    low, high = (summary["overall"][f"{name}_{end}"] / size for end in ("lower", "upper"))
    return (
        f"{attribute.label}: {contents.amount(Column.mean_of(attribute), summary['overall'][name])} "
        f"({summary['level']:.0%} interval {low:,.1f} to {high:,.1f}); on plots, cross-validated RMSE "
        f"{scores['rmse'] / size:,.2f} and R² {scores['r2']:.2f}."
    )


def _canopy(contents: Contents) -> Iterator[str]:
    overall = contents.summary["overall"]
    if MEAN_CANOPY_HEIGHT.name in overall:
        parts = [
            f"Mean canopy height {contents.amount(MEAN_CANOPY_HEIGHT, overall[MEAN_CANOPY_HEIGHT.name])}",
            f"cover {overall['cover_percent']:.0f}%",
        ]
        if _TREES.name in overall:
            trees = overall[_TREES.name] / contents.size(_TREES.name)
            parts.append(f"{trees:,.0f} detected trees {contents.unit(_TREES)}")
        yield f"{', '.join(parts)}."
    sums = [
        f"{each.label.lower()} {contents.amount(each, overall[each.name])}"
        for each in DETECTED
        if each.name in overall
    ]
    if sums:
        yield f"In the detected trees alone: {', '.join(sums)}."
