"""How an inventory's figures were made, in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from silvarum.area.stands.variogram import NEAR_M
from silvarum.errors import listing
from silvarum.report.inventory.contents import Contents


def methods(contents: Contents) -> Iterator[tuple[str, str]]:
    """A title and a paragraph for each step."""
    summary, length = contents.summary, contents.length
    yield (
        "The laser scan",
        "A laser scanner measured the ground and the trees from above. Heights are counted from a terrain "
        "model of its ground returns. Mean canopy height is the mean of the highest return in each "
        f"{length(5)} square. It counts gaps and low trees, so it lies under the stand's top height. "
        f"Cover is the share of first returns above {length(2)}. A detected tree is "
        "a peak of the canopy: trees beneath others are not seen. Water, buildings and masked land do not "
        "count as forest.",
    )
    if not contents.attributes:
        yield from _given_methods(summary.get("given", {}))
        return
    yield from _tree_methods(summary)
    with_trees = any(gain["used"] for gain in summary.get("tree_metrics", {}).values())
    more = ["the detected trees"] * with_trees + summary.get("covariates", [])
    extra = f", and to {listing(more)}" if more else ""
    yield (
        "From plots to maps",
        "A blend of regression models learned how the trees measured on the field plots relate to the "
        f"laser's heights and densities there{extra}. It was then applied to every "
        f"{length(summary['cell_m'])} cell of the map. A cell with no trees above {length(2)} counts "
        "as zero.",
    )
    adjusted = bool(_estimators(contents) & {"GREG", "EBLUP"})
    yield (
        "From maps to stands",
        "A stand's figure is the mean of its forested cells, and its total is that mean times its forest "
        "area." + " Where a stand has enough plots of its own, they also correct it." * adjusted,
    )
    if contents.tables:
        yield (
            "What stands are made of",
            "Species' shares come from a regression on the scan. Diameters, products and carbon come from "
            "the field plots that are most like each cell, so they include trees that the scan cannot see. "
            "All are scaled to add up to the stand's own figures.",
        )
    yield "The intervals", " ".join(_intervals(contents))


def _estimators(contents: Contents) -> set[str]:
    """Those of the stands and of the whole area. One zone lists several where its attributes differ."""
    listed = [
        *contents.stands["estimator"].dropna().unique(),
        contents.summary["overall"].get("estimator", ""),
    ]
    return {name for names in listed for name in names.split(", ") if name}


def _intervals(contents: Contents) -> Iterator[str]:
    """Each kind of interval in the report. To name its stands would show where the plots are."""
    summary, kinds = contents.summary, _estimators(contents)
    yield f"About {100 * summary['level']:g} in 100 such intervals hold the true value."
    if "GREG" in kinds:
        is_overall = "GREG" in summary["overall"].get("estimator", "")
        whose = "the interval of the whole area or of a stand" if is_overall else "the interval of a stand"
        yield (
            f"The plots are a probability sample, so {whose} with enough plots is design-based (GREG). It "
            "comes from how the map's errors vary among the sampled plots, and does not need the model to be "
            "right."
        )
    if "EBLUP" in kinds:
        yield (
            "A stand that holds plots has an EBLUP interval, from a regression on the map in which each "
            "stand may differ by an amount of its own."
        )
    if kinds - {"GREG", "EBLUP"}:
        whose = "The other intervals are" if kinds & {"GREG", "EBLUP"} else "They are"
        pairs = next(iter(summary["cross_validation"].values()))["near_plot_pairs"]
        yield (
            f"{whose} model-based: they allow for error in the model, and for errors that neighbouring cells "
            f"share. How much they share is judged from {pairs} pairs of plots under "
            f"{contents.length(NEAR_M)} apart; the fewer those are, the more it rests on a cautious "
            "assumption."
        )
    yield "All leave out errors in volume equations and stand boundaries, and growth since the flight."


def _given_methods(given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Without field plots, the trees' sizes rest wholly on what the user gave."""
    if not given:
        return
    dbh = f"the equation {given['dbh']['equation']}, in cm" if given["dbh"] else "a model fitted elsewhere"
    volume = f" Its volume comes from {_volume_source(given['volumes'])}." if given["volumes"] else ""
    yield "Single trees", f"The canopy was divided into crowns. Each tree's DBH comes from {dbh}.{volume}"


def _volume_source(volumes: Mapping[str, Any]) -> str:
    if "bark" in volumes:
        return f"a taper curve, from ground to tip and {volumes['bark']} bark"
    if "equation" in volumes:
        return f"the equation {volumes['equation']}, in m³"
    return volumes["equations"]["source"]


def _tree_methods(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if (volumes := summary.get("field", {}).get("volumes", {})).get("volumes_modelled"):
        source = _volume_source(volumes)
        yield (
            "Tree volumes",
            f"The volumes of {volumes['volumes_modelled']:,} measured trees come from {source}. "
            f"{volumes['heights_filled']:,} heights were filled in from diameters.",
        )
    if "species" in (trees := summary.get("tree_models", {})) or "dbh" in trees:
        yield (
            "Single trees",
            "The canopy was divided into crowns, and models gave each a diameter or a species as far as the "
            f"field data allow. {trees['pairs']:,} crowns could be paired with a mapped stem.",
        )
