from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest

import silvarum
from silvarum.trees import borfit

STORED = Path(__file__).parents[1] / "trees" / "stored" / "species_1.model"


def flat_crowns(plot):
    """The same trees as umbrellas of half the height."""
    top = pd.Series(plot.height).groupby(plot.ids).transform("max").to_numpy()
    height = np.where(plot.ids > 0, 0.5 * top - 0.08 * (top - plot.height), plot.height)
    return plot.cloud.having(z=plot.cloud.z - plot.height + height)


def predict(model, cloud, **options):
    return silvarum.species_predict(model, cloud, tree_field="number", copies="none", **options).trees


def test_another_plot_of_like_forest_gets_the_likeliest_species(fitted, plots):
    trees = predict(fitted.path, plots[3].cloud)
    assert not trees["unlike_training"].any()
    assert (trees["species"] == trees.filter(regex="^p_").idxmax(axis=1).str[2:]).all()


@pytest.mark.parametrize("model", ["default", "rf3", "release 0.1.0"])
def test_trees_unlike_any_in_training_are_unknown_in_the_file(fitted, plots, model, tmp_path):
    if model == "rf3":
        path = silvarum.species_fit(
            fitted.folder, tree_field="number", labels=fitted.labels, method=model, folds=2
        )
    else:
        path = fitted.path if model == "default" else STORED
    predict(path, flat_crowns(plots[3]), output=tmp_path)
    written = pd.read_csv(tmp_path / "species.csv")
    assert written["unlike_training"].all()
    assert set(written["species"]) == set(written["genus"]) == {"unknown"}
    named = predict(path, flat_crowns(plots[3]), name_unlike=True)
    assert set(named["species"]) & {"spruce", "birch"}
    np.testing.assert_allclose(written["p_birch"], named["p_birch"], atol=1e-4)


def test_an_inventory_gives_no_species_in_another_forest(fitted, plots, tmp_path):
    def unknown_share(cloud, name):
        silvarum.inventory(cloud, species_model=fitted.path, crowns="3d", output=tmp_path / name)
        return (pyogrio.read_dataframe(tmp_path / name / "trees.gpkg")["species"] == "unknown").mean()

    assert unknown_share(plots[3].cloud, "like") == 0
    assert unknown_share(flat_crowns(plots[3]), "unlike") == 1


@pytest.mark.parametrize("strays", [0, 5])
def test_a_cloud_of_trees_alone_keeps_trees_1_and_2(plots, strays):
    plot = plots[0]
    alone = plot.cloud.take(plot.ids > 0).having(z=plot.height[plot.ids > 0])
    numbers = pd.factorize(plot.ids[plot.ids > 0])[0].astype(np.uint32) + 1
    numbers[-1 - strays : -1] = 0
    trees = silvarum.trees_describe(alone.having(Tree=numbers), tree_field="Tree").trees
    assert sorted(trees["Tree"]) == sorted(set(numbers) - {0})


def test_borfit_s_codes_are_told_by_their_spread_where_no_point_is_classed(plots):
    cloud = plots[0].borfit.having(classification=np.zeros(len(plots[0].ids), np.uint8))
    assert borfit.uses_codes("Tree", cloud["Tree"], cloud)


def test_the_labels_plots_and_groups_are_kept_whole(fitted):
    labels = fitted.labels.assign(Group=np.arange(len(fitted.labels)) % 4)
    summary = silvarum.species_fit(fitted.folder, tree_field="number", labels=labels, folds=2).summary
    assert (summary["validated_by"], summary["groups"]) == ("Group", 4)


@pytest.mark.parametrize(("step", "is_warned"), [(1, False), (8, True)])
def test_a_much_sparser_scan_than_the_models_is_warned_of(fitted, plots, saved, caplog, step, is_warned):
    silvarum.species_predict(fitted.path, saved(plots[3].cloud[::step]), tree_field="number")
    assert ("right less often" in caplog.text) == is_warned
