"""The top of the inventory's report: its dates, the whole area's figures, and what is not known."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from silvarum.area.field.attributes import WOOD
from silvarum.area.field.totals import BASAL_AREA, STEMS, VOLUME
from silvarum.report.inventory.contents import CANOPY, FOREST, Column, Contents
from silvarum.report.inventory.page import Headline

# Not `strftime`, whose language is the computer's.
_MONTHS = "January February March April May June July August September October November December"
_CANOPY_NOTES = (
    "gaps included: under top height",
    "from the scan",
    "not the stocking: hidden trees are missed",
)


def dates(contents: Contents) -> str:
    """When the report was made, the scan flown and the plots measured."""
    known, today = contents.summary.get("dates", {}), datetime.date.today()
    parts = [f"Report made: {today.day} {_month(f'{today:%Y-%m}')}", f"Flown: {_period(known.get('flight'))}"]
    if contents.modelled is not None:
        parts.append(f"Field work: {_period(known.get('field_work'))}")
    return " · ".join(parts)


def _period(ends: Sequence[str] | None) -> str:
    return " to ".join(map(_month, dict.fromkeys(ends))) if ends else "date not recorded"


def _month(text: str) -> str:
    year, _, month = text.partition("-")
    return f"{_MONTHS.split()[int(month) - 1]} {year}" if month else year


def headlines(contents: Contents) -> Iterator[Headline]:
    def overall(column: Column) -> tuple[str, str]:
        return contents.cells(column, contents.overall)[0]

    def interval(column: Column) -> str:
        return overall(column)[1] and f"{contents.summary['level']:.0%} interval {overall(column)[1]}"

    stands = contents.summary["stands"]
    count = f"{stands:,} stand{'s' * (stands != 1)}"
    yield Headline("Forest", overall(FOREST)[0], contents.unit(FOREST), count)
    for attribute in contents.attributes:
        mean, total = Column.mean_of(attribute), Column.total_of(attribute)
        in_all = overall(total)[0] and f"{overall(total)[0]} {contents.unit(total)} in all"
        value = overall(mean)[0] or "–"
        yield Headline(mean.label, value, contents.unit(mean), interval(mean), in_all, interval(total))
    for column, note in zip(CANOPY[: 1 if contents.attributes else 3], _CANOPY_NOTES, strict=False):
        if value := overall(column)[0]:
            yield Headline(column.label, value, contents.unit(column), note)


def unknowns(contents: Contents) -> Iterator[str]:
    """Which of the main figures the report lacks, and what would give them."""
    if contents.modelled is None and not contents.summary.get("saved_models"):
        yield (
            "Basal area, stem density and volume are not known: the scan alone does not give them. Field "
            "plots in this forest would (--plots and --trees), or the models of a like inventory (--models)."
        )
        return
    for each in (BASAL_AREA, STEMS):
        if each not in contents.attributes:
            yield (
                f"{each.label} is not known: too few field plots have it. A list of their trees, each with "
                "its diameter, would give it (--trees)."
            )
    if VOLUME not in contents.attributes:
        what = "Stem volume" if contents.attributes_in(WOOD) else "Volume"
        yield (
            f"{what} is not known: too few field plots have it, or none. Their trees' diameters and some "
            "heights would give it, with volume equations (--equations) or measured stems (--stems)."
        )
