"""Pine, spruce and birch in Finland (Laasasenaho; Repola) and Sweden (Brandel)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from silvarum.errors import InputError
from silvarum.stems.data import BREAST_HEIGHT
from silvarum.stems.equations.sets import (
    BIOMASS,
    BOARD_FEET,
    CARBON,
    IPCC_CARBON,
    MERCHANTABLE,
    OUTSIDE,
    VOLUME,
    Amounts,
    EquationSet,
    EquationTable,
    carbon_fraction,
    coefficients,
)

_POWERS = (1, 2, 3, 5, 8, 13, 21, 34)
_FROM_TIP = np.linspace(0, 1, 2001)
_STUMP_M, _TOP_CM = 0.1, 7.0
_ABOVE_GROUND = ("stem_wood", "stem_bark", "living_branches", "dead_branches", "foliage")
_REPOLA_MOST_CM = 40.0  # the curves flatten beyond it
_BRANDEL_LEAST_CM = 4.5
_SWEDISH_REGIONS = ("north", "south")


def finland(region: str | None, stump_m: float | None, top_cm: float | None) -> EquationSet:
    stump_m = _STUMP_M if stump_m is None else stump_m
    top_cm = _TOP_CM if top_cm is None else top_cm
    volumes = coefficients("laasasenaho")
    parts = {species: rows.to_dict("records") for species, rows in coefficients("repola").groupby("species")}
    masses = volumes[["species", "names"]].assign(parts=volumes["species"].map(parts))
    return EquationSet(
        source=(
            "Laasasenaho 1982, Commun. Inst. For. Fenn. 108 (volume); Repola 2008 and 2009, Silva Fennica "
            "42(4) and 43(4) (biomass)"
        ),
        sizes="DBH to 51 cm for pine, 62 cm for spruce and 50 cm for birch; from 3 m tall, or 4 m for birch; "
        "biomass to 40 cm",
        gives={
            VOLUME: "stem volume over bark, stump to tip",
            MERCHANTABLE: f"stem volume over bark, from a {stump_m:g} m stump to a {top_cm:g} cm top",
            BIOMASS: "dry stem wood, bark, living and dead branches and foliage, above the stump",
            CARBON: IPCC_CARBON,
        },
        lacks={BOARD_FEET: "log rules need diameters under bark, and the taper has none"},
        tables=[
            EquationTable.of(volumes, partial(_laasasenaho, stump_m=stump_m, top_cm=top_cm)),
            EquationTable.of(masses, _repola),
        ],
    )


def sweden(region: str | None, stump_m: float | None, top_cm: float | None) -> EquationSet:
    if (part := str(region).strip().lower()) not in _SWEDISH_REGIONS:
        problem = (
            "The sweden equations differ by region" if region is None else f"'{region}' is no Swedish region"
        )
        raise InputError(f"{problem}. Add --ecodivision north, for above 60° N, or --ecodivision south.")
    table = coefficients("brandel")
    no_taper = "Brandel's equations have no taper"
    no_mass = "Brandel's equations give only volume; --wood turns that into biomass and carbon"
    return EquationSet(
        source=f"Brandel 1990, SLU Department of Forest Yield Research, report 26, {part}ern Sweden",
        sizes="DBH from 4.5 cm; trees under about 3 m tall, or 5 to 6 m for birch, are flagged too",
        gives={VOLUME: "stem volume over bark, stump to tip"},
        lacks={MERCHANTABLE: no_taper, BOARD_FEET: no_taper, BIOMASS: no_mass, CARBON: no_mass},
        tables=[EquationTable.of(table[table["region"] == part], _brandel)],
    )


def _height_term(row: Mapping[str, Any], height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """H^d (H - 1.3)^e, and which trees are too short for it.

    The term has a least value, and under that height it would rise again. There it falls in proportion.
    """
    held = np.maximum(height, BREAST_HEIGHT * row["d"] / (row["d"] + row["e"]))
    return held ** row["d"] * (held - BREAST_HEIGHT) ** row["e"] * height / held, height < held


def _brandel(row: Mapping[str, Any], dbh: np.ndarray, height: np.ndarray) -> Amounts:
    by_height, is_short = _height_term(row, height)
    litres = 10 ** row["a"] * dbh ** row["b"] * (dbh + 20) ** row["c"] * by_height
    return {VOLUME: litres / 1000, OUTSIDE: is_short | (dbh < _BRANDEL_LEAST_CM)}


def _laasasenaho(
    row: Mapping[str, Any], dbh: np.ndarray, height: np.ndarray, *, stump_m: float, top_cm: float
) -> Amounts:
    """The taper curve is too thick for large trees, so it only shares out the volume equation's total."""
    by_height, is_short = _height_term(row, height)
    volume = row["a"] * dbh ** row["b"] * row["c"] ** dbh * by_height / 1000
    tip = np.maximum(height, 2 * BREAST_HEIGHT)
    thickness, below_tip = relative_taper(row)
    at_top = top_cm / dbh * np.interp(1 - BREAST_HEIGHT / tip, _FROM_TIP, thickness)
    tops = np.interp(at_top, np.maximum.accumulate(thickness), below_tip)
    above_stump, whole = (np.interp(1 - cut / tip, _FROM_TIP, below_tip) for cut in (stump_m, _STUMP_M))
    return {
        VOLUME: volume,
        MERCHANTABLE: np.where(dbh > top_cm, volume * ((above_stump - tops) / whole).clip(0, 1), 0.0),
        OUTSIDE: is_short | (dbh < row["least_dbh"]) | (dbh > row["most_dbh"]),
    }


def relative_taper(row: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Laasasenaho's curve at even steps from tip to ground, and the integral of its square from the tip."""
    terms = np.zeros(max(_POWERS) + 1)
    terms[list(_POWERS)] = [row[f"t{power}"] for power in _POWERS]
    curve = Polynomial(terms)
    return curve(_FROM_TIP), (curve**2).integ()(_FROM_TIP)


def _repola(row: Mapping[str, Any], dbh: np.ndarray, height: np.ndarray) -> Amounts:
    stump_cm = 2 + 1.25 * dbh
    log_height = np.log(height)
    parts = {}
    for part in row["parts"]:
        by_dbh = part["b1"] * stump_cm / (stump_cm + part["k1"])
        by_height = (
            part["b2"] * height / (height + part["k2"]) + part["b3"] * log_height + part["b4"] * height
        )
        logs = part["b0"] + by_dbh + by_height + part["variance"] / 2
        parts[f"{part['component']}_kg"] = part["ratio"] * np.exp(logs)
    whole = np.sum([parts[f"{name}_kg"] for name in _ABOVE_GROUND], axis=0)
    carbon = whole * carbon_fraction(row["species"])
    return {BIOMASS: whole, CARBON: carbon, **parts, OUTSIDE: dbh > _REPOLA_MOST_CM}
