"""Which targets are stocking, and which predictors measure the canopy, judged by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

from silvarum.tables.amounts import AmountUnit, spaced
from silvarum.tables.table import header_key

_AMOUNT = re.compile(
    r"basal(area)?|baa?|g|v|[tm]?vol(ume)?|biomass|agbd?|agc|carbon|stems?|trees|sph|stocking|n|"
    r"m?bf|cuft|cords|volumen|volym|vorrat|tilavuus|grundfläche|grundyta|ppa|terrière|biomasse|stammzahl"
)
_SIZE_OR_SHARE = re.compile(
    r"mean|avg|average|height|dbh|qmd|diameter|age|share|percent|pct|ratio|fraction|proportion"
)
# Amounts that are not of standing live trees, which open land may have more of than forest.
_NO_STOCKING = re.compile(
    r"dead.*|snags?|[cdf]wd|dwm|debris|necromass|totholz|mort|fuels?|slash|stumps?|soil|soc|litter|shrubs?|"
    r"herbs?|grass|forage|berry|berries|underst.*|seedlings?|saplings?|regen.*|planted|change|loss|"
    r"harvest(s|ed|ing)?|remov(ed|als?)|felled|mortality|index|site|productivity"
)

# Each list has the best first. They are matched without case or punctuation.
COVERS = (r"(canopy|lidar|crown)?cover(percent|pct)?", r"pzabove2", r"cc|p1sthmin")
MEAN_HEIGHTS = (r"firstzmean", r"(z|h|height|f)(mean|avg)m?|mean(canopy)?(ht|height)m?")
TOP_HEIGHTS = (r"(z|h|height|f)max(imum)?m?|maxheightm?",)
UPPER_HEIGHTS = (
    *(rf"(canopy)?(zq|zp|hp?|p|elevp|fp){percent}m?|height{percent}percentile" for percent in (99, 95, 90)),
    r"dominantheightm",
    r"zq(85|80|75)",
)
CANOPY_METRICS = (*COVERS, *MEAN_HEIGHTS, *TOP_HEIGHTS, *UPPER_HEIGHTS)


def is_stocking(target: str) -> bool:
    """Whether a name is that of an amount of live trees on an area, which bare land has none of.

    >>> [is_stocking(name) for name in ("G_m2_ha", "Volume (ft3/ac)", "AGB", "height_m", "deadwood_m3_ha")]
    [True, True, True, False, False]
    """
    words = re.findall(r"[^\W_]+", spaced(target).casefold())
    if any(_NO_STOCKING.fullmatch(word) for word in words):
        return False
    unit = AmountUnit.in_name(target)
    if unit.land:  # other words only say which trees, as in stems_dbh_over_10_ha
        return True
    is_size = unit.kind in ("length", "share") or any(map(_SIZE_OR_SHARE.fullmatch, words))
    return not is_size and any(map(_AMOUNT.fullmatch, words))


def matching(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names that fit any of the patterns, in the patterns' order."""
    return list(_matching(tuple(patterns), tuple(names)))


@lru_cache(maxsize=256)  # every fold of every attribute asks the same
def _matching(patterns: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    keys = {name: header_key(name) for name in names}
    return [name for pattern in patterns for name, key in keys.items() if re.fullmatch(pattern, key)]


def main_metrics(names: Sequence[str]) -> list[int]:
    """The places of a cover, the mean heights and an upper height. None unless there is a height.

    >>> main_metrics(["slope", "Elev.P95", "hmean", "canopy_cover"])
    [3, 2, 1]
    """
    known = matching(CANOPY_METRICS, names)
    kinds = (COVERS, *([pattern] for pattern in MEAN_HEIGHTS), (*UPPER_HEIGHTS, *TOP_HEIGHTS))
    cover, *heights = (matching(patterns, known)[:1] for patterns in kinds)
    return [names.index(name) for name in chain(cover, *heights)] if any(heights) else []
