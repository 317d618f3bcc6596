"""The US National Scale Volume and Biomass estimators, from the `nsvb` package's tables and forms.

Its own estimators loop over trees in Python. These give the same numbers for a whole species at once.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from nsvb.models import MODEL_MAP

from silvarum.errors import InputError, listing
from silvarum.stems.equations.matching import SpeciesIndex, SpeciesMatch
from silvarum.stems.equations.nsvb_tables import tables
from silvarum.stems.equations.sets import (
    BIOMASS,
    BOARD_FEET,
    CARBON,
    MERCHANTABLE,
    OUTSIDE,
    VOLUME,
    Amounts,
    EquationSet,
    EquationTable,
)
from silvarum.stems.equations.taxa import species_key
from silvarum.stems.measurements.columns import FOOT, INCH

NATIONAL = "national"
_POUND = 0.45359237
_FT2_PER_IN2 = np.pi / 576
_STUMP_FT, _TOP_IN, _LEAST_MERCHANTABLE_IN = 1.0, 4.0, 5.0
_FITTED_IN = (1.0, 72.0)
# The package's tables: wood, bark, volume over bark, its share by height over and under bark, and biomass.
_WOOD, _BARK, _OVER_BARK, _SHARE_OVER, _SHARE_UNDER, _BIOMASS = _TABLES = ("s1", "s2", "s3", "s4", "s5", "s8")
_GROUP_CODES = {299: "any conifer", 998: "any broadleaf", 999: "any species"}
# Shares of a tree's height, measured from its tip, and crowded towards both ends.
_FROM_TIP = (1 - np.cos(np.linspace(0, np.pi, 4001)[1:-1])) / 2


def nsvb(region: str | None, stump_m: float | None, top_cm: float | None) -> EquationSet:
    division = ecodivision(region)
    stump_ft = _STUMP_FT if stump_m is None else stump_m / FOOT
    top_in = _TOP_IN if top_cm is None else top_cm / INCH
    least_in = _LEAST_MERCHANTABLE_IN if top_cm is None else top_in
    index, rows = _species()
    formula = partial(_amounts, division=division, stump_ft=stump_ft, top_in=top_in, least_in=least_in)
    where = f"ecodivision {division}" if division else "national fits"
    return EquationSet(
        source=f"Westfall et al. 2024, USDA General Technical Report WO-104 (NSVB), {where}",
        sizes="DBH from 1 in to the largest felled of each species, at most 72 in",
        gives={
            VOLUME: "gross stem volume over bark, ground to tip",
            MERCHANTABLE: (
                f"gross stem volume under bark, from a {stump_ft:.3g} ft stump to a {top_in:.3g} in top over "
                f"bark; none under {least_in:.3g} in DBH"
            ),
            BIOMASS: "dry wood, bark and branches above ground, without foliage, cull or broken tops",
            CARBON: "biomass times the species' carbon fraction",
        },
        lacks={BOARD_FEET: "NSVB has no log rule, and its stem profile is too coarse to cut logs from"},
        tables=[EquationTable(index, rows, formula)],
    )


def ecodivision(region: str | None) -> str:
    """The division that a user named, or that their province lies in; empty for the national fits.

    The package takes any text that it does not know as the national fits, so it is checked here.

    >>> ecodivision("m242"), ecodivision("national")
    ('M240', '')
    """
    fitted = sorted({key[1] for name in _TABLES for key in tables.TABLES[f"{name}a"]} - {""})
    choices = f"{listing(fitted, 30)}, a province of one such as M242, or {NATIONAL}"
    if region is None:
        raise InputError(f"The nsvb equations differ by region. Add --ecodivision, with one of: {choices}.")
    if (text := str(region).strip().upper()) == NATIONAL.upper():
        return ""
    province = re.fullmatch(r"(M?\d\d)\d[A-Z]{0,2}", text)
    if not province or province[1] + "0" not in fitted:
        raise InputError(f"--ecodivision '{region}' has no nsvb equations. Choose from: {choices}.")
    return province[1] + "0"


def listed_name(code: str) -> str | None:
    """The Latin name of an FIA species code or PLANTS symbol."""
    return _listed().get(species_key(code))


def fia_species(name: str) -> tuple[int, SpeciesMatch]:
    """The three-digit FIA code of a species, or else of its genus or group, or else of any tree."""
    index, codes = _three_digit_species()
    match = index.match(name)
    return codes[match.rows[0]], match


@cache
def _three_digit_species() -> tuple[SpeciesIndex, list[int]]:
    codes = [code for code in sorted(tables.REF_SPECIES) if code < 1000]
    return _index(codes), codes


def _index(codes: list[int]) -> SpeciesIndex:
    names = [[str(code), tables.REF_SPECIES[code]["SPECIES_SYMBOL"]] for code in codes]
    return _FiaIndex([_latin(code) for code in codes], names, may_average=False)


class _FiaIndex(SpeciesIndex):
    """A listed species that has no equations, such as a pinyon, gets those of its genus or group."""

    def match(self, name: str) -> SpeciesMatch:
        if (found := super().match(name)).level == "species" or (latin := listed_name(name)) is None:
            return found
        return super().match(latin)


@cache
def _listed() -> dict[str, str]:
    return {
        species_key(spelling): _latin(code)
        for code, row in tables.REF_SPECIES.items()
        for spelling in (code, row["SPECIES_SYMBOL"])
    }


def _latin(code: int) -> str:
    row = tables.REF_SPECIES[code]
    return _GROUP_CODES.get(code) or f"{row['GENUS']} {row['SPECIES']}".removesuffix(" spp.")


@cache
def _species() -> tuple[SpeciesIndex, list[dict[str, Any]]]:
    """The species for which the package has all its equations."""
    scorecard = pd.read_csv(str(tables.DATA_PATH / "Table S13_component_spcd_scorecard.csv"))
    largest = scorecard[scorecard["VAR2"] == "Total Stem Wood Volume"].groupby("SPCD")["Max_DBH"].max()
    codes = [code for code in sorted(tables.REF_SPECIES) if _has_equations(code)]
    rows = [{"code": code, "most_in": min(largest.get(code, np.inf), _FITTED_IN[1])} for code in codes]
    return _index(codes), rows


def _has_equations(code: int) -> bool:
    try:
        for table in _TABLES:
            _coefficients(table, code, "")
    except (KeyError, ValueError):
        return False
    return True


def _coefficients(table: str, code: int, division: str) -> dict[str, Any]:
    """The species' own in its division, else its own nationally, else its group's."""
    try:
        return tables.lookup_spcd_coefs(tables.TABLES[f"{table}a"], code, division, tables.STDORGCD_NATURAL)
    except KeyError:
        species = tables.REF_SPECIES[code]
        shared = tables.TABLES[f"{table}b"][int(species["JENKINS_SPGRPCD"])]
        return shared | {"wdsg": float(species["WOOD_SPGR_GREENVOL_DRYWT"])}


def _amounts(
    row: Mapping[str, Any],
    dbh: np.ndarray,
    height: np.ndarray,
    *,
    division: str,
    stump_ft: float,
    top_in: float,
    least_in: float,
) -> Amounts:
    code, inches, feet = row["code"], dbh / INCH, height / FOOT
    fitted = {table: _coefficients(table, code, division) for table in _TABLES}
    wood, bark, pounds = (
        MODEL_MAP[fitted[table]["model"]](inches, feet, **fitted[table]) for table in (_WOOD, _BARK, _BIOMASS)
    )
    top_ft = _height_at(top_in, inches, feet, fitted[_OVER_BARK], fitted[_SHARE_OVER])
    share = _share_below(top_ft / feet, fitted[_SHARE_UNDER]) - _share_below(
        stump_ft / feet, fitted[_SHARE_UNDER]
    )
    is_merchantable = (inches > least_in - 1e-9) & (inches > top_in)
    fraction = tables.CARBON_FRACTION_LIVE.get(code)
    if fraction is None:
        fraction = tables.CARBON_FRACTION_LIVE_BY_JENKINS[int(tables.REF_SPECIES[code]["JENKINS_SPGRPCD"])]
    return {
        VOLUME: (wood + bark) * FOOT**3,
        MERCHANTABLE: np.where(is_merchantable, share.clip(0) * wood * FOOT**3, 0.0),
        BIOMASS: pounds * _POUND,
        CARBON: pounds * _POUND * fraction,
        "volume_under_bark_m3": wood * FOOT**3,
        OUTSIDE: (inches < _FITTED_IN[0] - 1e-9) | (inches > row["most_in"] + 1e-9),
    }


def _share_below(relative_height: np.ndarray, fitted: Mapping[str, float]) -> np.ndarray:
    """The share of a stem's volume that lies under a share of its height."""
    return (1 - (1 - relative_height.clip(0, 1)) ** fitted["alpha"]) ** fitted["beta"]


def _height_at(
    top_in: float,
    inches: np.ndarray,
    feet: np.ndarray,
    volume: Mapping[str, float],
    share: Mapping[str, float],
) -> np.ndarray:
    """Where the stem has thinned to a diameter. Its cross-section is the slope of its volume by height."""
    alpha, beta = share["alpha"], share["beta"]
    slope = alpha * beta * _FROM_TIP ** (alpha - 1) * (1 - _FROM_TIP**alpha) ** (beta - 1)
    mean_section = volume["a"] * inches ** volume["b"] * feet ** volume["c"] / feet
    wanted = _FT2_PER_IN2 * top_in**2 / mean_section
    return feet * (1 - np.interp(wanted, np.maximum.accumulate(slope), _FROM_TIP))
