"""Every attribute of one run, against closed forms, each other, and a simulated forest's truth."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely

import silvarum
from silvarum import InputError
from silvarum.area.field.attributes import QMD, plot_heights
from silvarum.area.field.cruise import Cruise
from silvarum.area.stands.sums import Cells, Zones
from silvarum.estimation.derived_maps import zone_means
from silvarum.estimation.field_data import load_field_data
from silvarum.geo.grid import Grid
from silvarum.simulate import Forest, measure_plots

MAPS = {"qmd": "qmd_cm", "top_height": "top_height_m", "biomass": "biomass_t_ha", "carbon": "carbon_t_ha"}


@pytest.fixture(scope="module")
def given(site):
    trees = site.field.trees.drop(columns="volume_m3")
    trees = trees.assign(height_m=trees["height_m"][::2], **{"Value (EUR)": 0.05 * trees["dbh_cm"] ** 2})
    plots = site.field.plots.assign(cwd=np.random.default_rng(0).gamma(4, 3, len(site.field.plots)))
    return {"plots": plots, "trees": trees, "stands": site.files["stands"], "budget": 1, "crowns": "none"}


@pytest.fixture(scope="module")
def result(site, given, tmp_path_factory):
    output = tmp_path_factory.mktemp("attributes")
    chosen = ["value (eur)", "cwd=m3/ha", "qmd_cm"]
    return silvarum.inventory(
        site.points, **given, equations="canada", attributes=chosen, equal_probability=True, output=output
    )


def by_species(table):
    return table.filter(regex=r"^volume_[a-z_]+_m3_ha$")


def test_no_part_of_the_volume_may_be_more_than_the_whole_may(result):
    for ending in ("m3_ha_upper", "total_m3_upper"):
        parts = result.stands.filter(regex=f"volume_.*{ending}$").dropna()
        assert min(parts.shape) > 3
        assert parts.le(parts[f"volume_{ending}"], axis=0).all(axis=None)


def test_heights_of_a_plot_by_hand():
    trees = SimpleNamespace(
        plot=np.array([0, 0, 0, 2]),
        dbh_cm=np.array([20.0, 40, 30, 10]),
        stems_ha=np.array([60.0, 60, 60, 60]),
        basal_area_m2_ha=np.array([4.0, 16, 9, 1]),
    )
    heights = plot_heights(trees, 3, np.array([15.0, 30, 20, 9]))
    np.testing.assert_allclose(heights["top_height_m"], [0.6 * 30 + 0.4 * 20, np.nan, 9])
    np.testing.assert_allclose(heights["lorey_height_m"], [(60 + 480 + 180) / 29, np.nan, 9])


def test_filled_heights_do_not_raise_top_height():
    field = measure_plots(Forest.grow(300, stands=9, seed=5), 50, seed=5)
    some = field.trees.assign(height_m=field.trees["height_m"][::3])
    whole, filled = (load_field_data(field.plots, trees, Cruise()).totals for trees in (field.trees, some))
    assert abs((filled["top_height_m"] - whole["top_height_m"]).mean()) < 0.5


def test_attributes_agree_in_every_cell(result):
    band = {path.stem: result.raster(path.stem).values[0] for path in result.folder.path.glob("*.tif")}
    treed = band["basal_area"] > 0
    mean_tree = np.pi * (band["qmd"] / 200) ** 2
    np.testing.assert_allclose(
        (mean_tree * band["stem_density"])[treed], band["basal_area"][treed], rtol=1e-4
    )
    assert (band["merchantable_volume"][treed] < band["volume"][treed]).all()
    species = sum(values for name, values in band.items() if name.startswith("volume_"))
    np.testing.assert_allclose(species, band["volume"], rtol=1e-4)
    assert (abs(band["carbon"][treed] / band["biomass"][treed] - 0.495) < 0.016).all()
    assert (band["biomass"][band["basal_area"] == 0] == 0).all()
    assert np.isnan(band["top_height"][band["basal_area"] == 0]).all()


def test_attributes_agree_in_every_stand_whatever_its_estimator(result):
    stands = pd.concat(
        [result.stands.query("basal_area_m2_ha > 0"), pd.DataFrame([result.summary["overall"]])]
    )
    assert {"GREG", "model-based"} <= set(stands["estimator"])
    mean_tree = np.pi * (stands["qmd_cm"] / 200) ** 2
    np.testing.assert_allclose(mean_tree * stands["stems_ha"], stands["basal_area_m2_ha"], rtol=3e-3)
    assert (stands["merchantable_volume_m3_ha"] <= stands["volume_m3_ha"]).all()
    np.testing.assert_allclose(by_species(stands).sum(axis=1), stands["volume_m3_ha"], rtol=3e-3)
    np.testing.assert_allclose(
        stands["carbon_t_ha"] * stands["forest_area_ha"], stands["carbon_total_t"], rtol=5e-3
    )
    for name in result.summary["cross_validation"]:
        assert stands[name].between(stands[f"{name}_lower"], stands[f"{name}_upper"]).all(), name
        assert f"{name}_cv" in result.plots


def test_sizes_are_near_the_simulated_truth_and_bare_land_has_none(site, result):
    trees = site.forest.tallied(0)
    weight = trees["dbh_cm"] ** 2
    lorey = (weight * trees["height_m"]).groupby(trees["stand_id"]).sum() / weight.groupby(
        trees["stand_id"]
    ).sum()
    stands = result.stands.set_index("stand_id")
    np.testing.assert_allclose(stands.loc[lorey.index, "lorey_height_m"], lorey, rtol=0.12)
    assert stands.loc["clearing", ["qmd_cm", "lorey_height_m", "top_height_m"]].isna().all()
    assert stands.loc["clearing", "biomass_t_ha"] == 0


def test_chosen_columns_keep_their_units(result, given):
    sums = given["trees"].groupby("plot_id")["Value (EUR)"].sum() * 10_000 / (np.pi * 81)
    np.testing.assert_allclose(result.plots.set_index("plot_id").loc[sums.index, "value_eur_ha"], sums)
    overall = result.summary["overall"]
    assert overall["cwd_total_m3"] == pytest.approx(
        overall["cwd_m3_ha"] * overall["forest_area_ha"], rel=5e-3
    )
    assert result.raster("attribute_cwd_m3_ha").units[0] == "m3/ha"
    page = (result.folder.path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("value (eur)", "Top height", "No board feet"))


def test_a_stands_trees_add_up_to_its_row(result):
    trees = pd.read_csv(result.folder.path / "stand_trees.csv")
    trees["area"] = np.pi * (trees["dbh_cm"] / 200) ** 2 * trees["stems_ha"]
    sums = trees.assign(weighted=trees["area"] * trees["height_m"]).groupby("stand_id").sum(numeric_only=True)
    stands = result.stands.set_index("stand_id").query("basal_area_m2_ha > 0")
    assert set(sums.index) == set(stands.index)
    stands = stands.loc[sums.index]
    np.testing.assert_allclose(sums["stems_ha"], stands["stems_ha"], rtol=2e-3)
    np.testing.assert_allclose(sums["area"], stands["basal_area_m2_ha"], rtol=2e-3)
    np.testing.assert_allclose(sums["weighted"] / sums["area"], stands["lorey_height_m"], rtol=5e-3)
    shares = trees.pivot_table("area", "stand_id", "species", aggfunc="sum", fill_value=0).div(
        sums["area"], axis=0
    )
    np.testing.assert_allclose(shares, stands[[f"basal_area_share_{name}" for name in shares]], atol=0.02)


def test_saved_models_map_every_attribute_again(site, result):
    again = silvarum.inventory(site.points, stands=site.files["stands"], models=result, units="imperial")
    for name in (*MAPS, "attribute_value_eur_ha"):
        np.testing.assert_allclose(again.raster(name).values[:3], result.raster(name).values[:3], rtol=1e-5)
    np.testing.assert_allclose(
        again.stands["biomass_t_ac"], again.stands["biomass_t_ha"] * 0.404686, rtol=5e-3
    )
    assert len(again.tables["stand_trees"])
    np.testing.assert_allclose(
        again.stands["value_eur_ac"], again.stands["value_eur_ha"] * 0.404686, rtol=5e-3
    )
    assert "from a 1 ft stump" in again.paths["report"].read_text(encoding="utf-8")


def test_saved_models_refuse_equations_that_they_do_not_map(result):
    for other in ({"equations": "finland"}, {"equations": "canada", "top_diameter": 15}):
        with pytest.raises(InputError, match="fit the models again"):
            silvarum.inventory("no such tiles", models=result, **other)
    with pytest.raises(InputError, match="no such tiles"):
        silvarum.inventory("no such tiles", models=result, equations="canada")


def test_a_qmd_that_is_all_from_border_cells_may_be_none():
    grid, clearcut = Grid(0, 30, 10, 10, 3, 9), shapely.box(0, 0, 81, 30)
    treed = (np.arange(27) % 9 == 8) * 1.0
    values = {
        "basal_area_m2_ha": 30 * treed,
        "stems_ha": 600 * treed,
        "unlike:qmd_cm": 0,
        "unlike error:qmd_cm": 0,
    }
    cells = Cells(grid, np.arange(27), np.ones(27), np.ones(27), pd.DataFrame(values), list(values)[:2])
    means = zone_means(QMD, Zones(np.array([clearcut]), 1.0).sum(cells))
    assert means.predicted[0] == pytest.approx(25.23, abs=0.01)
    assert means.core[0] == 0


def test_the_sum_of_an_area_needs_its_unit(given):
    trees = given["trees"].assign(crown_area=5.0)
    with pytest.raises(InputError, match="crown_area=m2"):
        silvarum.inventory("no such tiles", **given | {"trees": trees}, attributes=["crown_area"])


def test_a_set_with_no_stem_volume_maps_what_it_has_and_says_why(site, given):
    found = silvarum.inventory(site.points, **given, equations="emerge")
    assert "volume" not in found.paths
    stands = found.stands.query("basal_area_m2_ha > 0")
    parts = stands.filter(regex=r"^merchantable_volume_[a-z_]+_m3_ha$").sum(axis=1)
    np.testing.assert_allclose(parts, stands["merchantable_volume_m3_ha"], rtol=3e-3)
    assert "Merchantable volume:" in found.text
    assert "No stem volume" in found.paths["report"].read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "message"), [("age", "no column of"), ("height_m", "would mean nothing")])
def test_a_column_that_cannot_be_an_attribute_stops_the_run_at_once(site, given, name, message):
    with pytest.raises(InputError, match=message):
        silvarum.inventory("no such tiles", **given, attributes=[name])
