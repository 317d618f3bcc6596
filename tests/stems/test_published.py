"""Published equations, against values that others computed, and as users name their species."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import silvarum
from silvarum import InputError
from silvarum.stems.data import K, Trees
from silvarum.stems.equations.apply import SETS, Equations
from silvarum.stems.equations.nordic import relative_taper
from silvarum.stems.equations.sets import coefficients

REGIONS = {"nsvb": "220", "sweden": "north"}
FT3, POUND = 0.3048**3, 0.45359237
# The reference file's set: ours, and our column for each of its quantities.
OURS = {
    "nsvb": {
        "total stem volume under bark, gross": "volume_under_bark_m3",
        "total stem volume over bark, gross": "volume_m3",
        "merchantable volume under bark, gross": "merchantable_volume_m3",
        "above-ground biomass, gross": "biomass_kg",
        "carbon": "carbon_kg",
    },
    "canada_biomass": {"total": "biomass_kg"},
    "canada_taper": {"volume, stump to tip": "volume_m3", "merchantable volume": "merchantable_volume_m3"},
    "quebec_volume": {"merchantable volume under bark": "merchantable_volume_m3"},
    "laasasenaho_volume": {"stem volume over bark": "volume_m3"},
    "repola": {},
    "brandel": {"stem volume over bark": "volume_m3"},
    "emerge": {
        "total volume": "wood_volume_with_branches_m3",
        "stem volume to 7 cm": "merchantable_volume_m3",
    },
    "chave": {"above-ground biomass": "biomass_kg"},
}
SET_OF = {"laasasenaho": "finland", "repola": "finland", "brandel": "sweden", "chave": "tropics"}


def volumes(species, dbh=30.0, height=22.0, equations="finland", **options):
    table = pd.DataFrame({"species": np.atleast_1d(species), "dbh_cm": dbh, "height_m": height})
    options.setdefault("ecodivision", REGIONS.get(equations) if isinstance(equations, str) else None)
    return silvarum.trees_volume(table, equations=equations, **options)


def allowance(row):
    """Half a unit in the last printed digit, or what the source allows."""
    if stated := re.search(r"allow ([\d.]+)(%| kg)", row.source):
        return float(stated[1]) * (float(row.value) / 100 if stated[2] == "%" else 1)
    digits = 0.5 * 10.0 ** -len(row.value.partition(".")[2])
    if "3 digits" in row.source:
        return max(digits, 0.004 * float(row.value))
    return digits + (1e-4 if row.set == "nsvb" else 1e-6) * float(row.value)  # the DBHs are rounded too


@pytest.mark.parametrize("reference", OURS)
def test_others_values_are_reproduced(data, reference):
    rows = pd.read_csv(data / "equations" / "reference_values.csv", dtype={"value": str})
    name = SET_OF.get(family := reference.split("_")[0], family)
    compared = 0
    for row in rows[rows["set"] == reference].itertuples():
        quantity, _, extra = row.quantity.removesuffix("]").partition(" [")
        given = dict(pair.split("=") for pair in extra.split())
        if reference == "nsvb" and (quantity not in OURS[reference] or "cull" in given):
            continue  # sawlogs, heights, and trees with cull are not offered
        sizes = {key: float(given[key]) for key in ("stump_m", "top_cm") if key in given}
        equations = Equations(name, given.get("division") or given.get("region"), **sizes)
        found = equations.of(Trees.of([row.dbh_cm], [row.height_m], row.species), np.array([600.0]))
        ours = found.amounts[OURS[reference].get(quantity, f"{quantity}_kg")][0]
        assert ours / {"ft3": FT3, "lb": POUND}.get(row.unit, 1) == pytest.approx(
            float(row.value), abs=allowance(row)
        ), row
        compared += 1
    assert compared


def test_the_finnish_taper_holds_others_volumes(data):
    rows = pd.read_csv(data / "equations" / "reference_values.csv").query("set == 'laasasenaho_taper'")
    curves = coefficients("laasasenaho").set_index("species")
    for row in rows.itertuples():
        thickness, below_tip = relative_taper(curves.loc[row.species])
        steps = np.linspace(0, 1, len(thickness))
        scale = row.dbh_cm / np.interp(1 - 1.3 / row.height_m, steps, thickness)
        volume = K * scale**2 * row.height_m * np.interp(1 - 0.1 / row.height_m, steps, below_tip)
        assert volume == pytest.approx(row.value, rel=5e-4)
    assert len(rows) == 3


def test_fia_trees_get_the_forest_services_merchantable_volume(data):
    path = data / "field" / "RI_TREE.csv"
    ours = silvarum.trees_volume(path, equations="nsvb", ecodivision="221").table
    theirs = pd.read_csv(path, low_memory=False)
    whole = (theirs["STATUSCD"] == 1) & (theirs["HT"] == theirs["ACTUALHT"]) & (theirs["VOLCFGRS"] > 0)
    ratios = (ours["predicted_merchantable_volume_m3"] / FT3 / theirs["VOLCFGRS"])[whole]
    assert whole.sum() > 2000
    assert ((ratios - 1).abs() <= 0.005).mean() >= 0.95


@pytest.mark.parametrize("division", ["220", "M240", "national"])
def test_whole_species_at_once_equal_the_packages_own_loops(division):
    random = np.random.default_rng(0)
    codes = random.choice([12, 68, 131, 202, 263, 316, 318, 531, 611, 746, 802, 833, 951, 6156], 300)
    inches = random.uniform(3, 45, 300)
    feet = 4.5 + 14 * inches**0.6 * random.uniform(0.7, 1.3, 300)
    ours = volumes(codes, inches * 2.54, feet * 0.3048, "nsvb", ecodivision=division).table
    from nsvb import estimators  # only now, since on Windows it cannot load its own tables

    for column, function, unit in [
        ("volume_m3", estimators.total_outside_bark_volume, FT3),
        ("merchantable_volume_m3", estimators.merchantable_inside_bark_volume, FT3),
        ("carbon_kg", estimators.carbon_content, POUND),
    ]:
        theirs = function(codes, inches, feet, division.replace("national", "")) * unit
        assert ours[f"predicted_{column}"].to_numpy() == pytest.approx(theirs, rel=1e-4), column


@pytest.mark.parametrize("name", SETS)
def test_amounts_agree_with_each_other_and_with_a_cylinder_at_any_size(name):
    random = np.random.default_rng(1)
    dbh = np.exp(random.uniform(np.log(3), np.log(90), 3000))
    height = 1.3 + 2.2 * dbh**0.65 * random.uniform(0.4, 1.3, 3000)
    species = random.choice(
        ["Picea abies", "white spruce", "oak", "Betula", "Pinus edulis", "", "larch"], 3000
    )
    equations = pickle.loads(pickle.dumps(Equations.read(name, REGIONS.get(name))))
    found = equations.of(Trees.of(dbh, height, species), np.full(3000, 550.0))
    given = found.amounts[list(equations.about.gives)]
    assert (given >= 0).all(axis=None)
    forms = given.filter(like="volume").div(K * dbh**2 * height, axis=0)[
        (dbh > 15) & (height > 10) & ~found.outside
    ]
    assert ((forms > 0.15) & (forms < 0.75)).all(axis=None)
    assert (
        not {"volume_m3", "merchantable_volume_m3"} <= set(given)
        or (forms.iloc[:, 1] <= forms.iloc[:, 0]).all()
    )
    if "carbon_kg" in given:
        assert (given["carbon_kg"] / given["biomass_kg"]).between(0.44, 0.54).all()


@pytest.mark.parametrize("name", ["finland", "sweden", "canada", "nsvb"])
def test_a_shorter_tree_never_holds_more(name):
    found = volumes(["birch"] * 60, 6.0, np.linspace(1.0, 9, 60), name).table
    assert found["predicted_volume_m3"].is_monotonic_increasing
    assert name == "nsvb" or (found["outside_range"].iloc[0] and not found["outside_range"].iloc[-1])


@pytest.mark.parametrize(
    ("name", "spellings", "matched"),
    [
        (
            "finland",
            ["Picea abies", "PICEA ABIES (L.) Karst.", "Norway spruce", "kuusi", "2", "PIAB"],
            "Picea abies",
        ),
        ("nsvb", ["202", "PSME", "Douglas fir", "douglas-fir", "202.0"], "Pseudotsuga menziesii"),
        ("quebec", ["ERS", "sugar maple", "ACER.SAH", "A. saccharum"], "Acer saccharum"),
        ("canada", ["ACER.SAC", "silver maple"], "Acer saccharinum"),
        ("emerge", ["FASY", "hêtre", "European beech", "Fagus_sylvatica"], "Fagus sylvatica"),
    ],
)
def test_a_species_is_found_however_it_is_named(name, spellings, matched):
    result = volumes(spellings, equations=name)
    assert set(result.table["equation_species"]) == {matched}
    assert result.summary["basal_area_share_not_matched"] == 0


def test_a_species_with_no_equation_takes_its_kins_and_is_reported(caplog):
    result = volumes(
        ["Picea abies", "Picea omorika", "aspen", "larch", "Pinus sylvestris"], [40.0, 20, 20, 20, 20]
    )
    table = result.table
    assert list(table["equation_species"][1:4]) == ["Picea abies", "Betula", "mean of the conifers"]
    assert table["predicted_volume_m3"][3] == pytest.approx(table["predicted_volume_m3"][[1, 4]].mean())
    assert result.summary["basal_area_share_not_matched"] == pytest.approx(3 / 8)
    assert "37.5% of the basal area" in caplog.text


def test_species_that_the_package_fails_on_get_their_genus():
    table = volumes(["106", "Utah juniper", "PIED"], equations="nsvb").table
    assert list(table["equation_species"]) == ["Pinus", "Juniperus", "Pinus"]
    assert table["predicted_volume_m3"].notna().all()


def test_codes_that_tell_nothing_stop_the_run_until_they_are_named():
    with pytest.raises(InputError, match=r"species 7, 8.*100%.*species_code"):
        volumes(["7", "8"], equations="emerge")
    named = volumes(["7", "8"], equations="emerge", species_code={"7": "Abies alba", 8: "beech"})
    assert list(named.table["equation_species"]) == ["Abies alba", "Fagus sylvatica"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"equations": "norway"}, "no set and no file.*finland"),
        ({"equations": "nsvb", "ecodivision": None}, "differ by region.*M240"),
        ({"equations": "nsvb", "ecodivision": "Oregon"}, "no nsvb equations"),
        ({"equations": "nsvb", "ecodivision": "411"}, "no nsvb equations"),
        ({"equations": "sweden", "ecodivision": None}, "north"),
        ({"ecodivision": "220"}, "only for the sets"),
        ({"equations": "quebec", "stump": 0.2}, "need a taper"),
        ({"stump": 30}, "from 0 to 1.3"),
        ({"equations": "tropics"}, "wood density"),
    ],
)
def test_nothing_is_chosen_in_silence(options, message):
    with pytest.raises(InputError, match=message):
        volumes("birch", **options)


def test_what_a_set_lacks_is_blank_with_its_reason():
    result = volumes("beech", equations="emerge")
    assert result.table["predicted_volume_m3"].isna().all()
    assert "branches" in result.summary["lacks"]["stem volume"]


@pytest.mark.parametrize("name", ["nsvb", "canada", "finland"])
def test_merchantable_volume_follows_the_users_stump_and_top(name):
    usual, high, thick = (
        volumes("spruce", equations=name, **limits).table["predicted_merchantable_volume_m3"][0]
        for limits in ({}, {"stump": 1.3}, {"top_diameter": 31})
    )
    assert 1 < (usual - high) / (K * 30**2) < 1.7  # a metre or more of the butt, which swells
    assert thick == 0


def test_blank_heights_are_filled_and_rows_without_a_size_stay(cli, tmp_path):
    lines = [f"Kuusi;{dbh},5;{dbh * 0.7:.0f}" for dbh in range(15, 40, 4)] + [
        "kuusi;27,5;",
        "mänty;;",
        "koivu;0;",
    ]
    (tmp_path / "t.csv").write_text("\n".join(["Species;DBH (cm);Height (m)", *lines]), encoding="utf-8")
    result = cli("trees", "volume", tmp_path / "t.csv", "--equations", "Finland", "-o", tmp_path / "v.csv")
    written = pd.read_csv(tmp_path / "v.csv")["predicted_volume_m3"]
    assert result.status == 0, result.err
    assert written[7] == pytest.approx(written[3], rel=0.05)
    assert np.isnan(written[8])
    assert written[9] == 0


OWN = pd.DataFrame(
    [
        ("Picea abies", "Volume", "0,00004 * dbh_cm^2 * height_m", "m³", 50),
        ("other", "stem volume", "0.0022 * D^2 * H", "in, ft, ft3", None),
        ("conifers", "Biomass (lb)", "exp(-1.5 + 2.4 * ln(dbh_cm))", "", None),
    ],
    columns=["Species", "Quantity", "Equation", "Units", "max_dbh_cm"],
)


def test_a_users_table_is_read_in_its_own_units():
    table = volumes(["Norway spruce", "XX", "Norway spruce"], [30.0, 25.4, 60], 30.48, OWN).table
    expected = [0.00004 * 900 * 30.48, 0.0022 * 100 * 100 * FT3]
    assert table["predicted_volume_m3"][:2].tolist() == pytest.approx(expected)
    assert table["predicted_biomass_kg"][0] == pytest.approx(np.exp(-1.5) * 30**2.4 * POUND)
    assert table["outside_range"].tolist() == [False, False, True]
    assert table["predicted_carbon_kg"].isna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Units": "dm3"}, "which no tree has"),
        ({"Units": "kg"}, "must name the result's unit"),
        ({"Equation": "0.00004 * D^2 * H"}, "dbh has no unit"),
        ({"Equation": "__import__('os')"}, "is not allowed"),
        ({"Quantity": "weight"}, "is not one of"),
    ],
)
def test_a_users_row_that_cannot_be_right_is_named(change, message):
    with pytest.raises(InputError, match=message):
        volumes("spruce", equations=OWN[:1].assign(**change))


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("nsvb", "Doug fir", "Pseudotsuga menziesii"),
        ("nsvb", "tulip poplar", "Liriodendron tulipifera"),
        ("nsvb", "Oak, Northern Red", "Quercus rubra"),
        ("canada", "SPRUCE, WHITE", "Picea glauca"),
        ("canada", "cedar", "mean of the conifers"),
        ("emerge", "Hetre", "Fagus sylvatica"),
        ("finland", "Manty", "Pinus sylvestris"),
    ],
)
def test_names_as_crews_type_them(name, typed, meant):
    found = Equations(name, REGIONS.get(name)).of(Trees.of([30.0], [22.0], typed))
    assert found.matches["matched_to"].item() == meant
