"""Models that were stored once must give the same answers ever after.

They were fitted to a simulated plot of spruce and birch, and `plot.laz` is another. Never make these files
again: if a test fails, a feature has changed its meaning, and so have users' models.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import silvarum
from silvarum.learn.modelfile import ModelFile
from silvarum.pipeline.survey.run import load_cloud
from silvarum.trees.segmentation.detector import SegmenterModel
from silvarum.trees.species.model import SpeciesModel

STORED = Path(__file__).with_name("stored")
PLOT = STORED / "plot.laz"


def test_a_stored_segmenter_scores_and_segments_as_it_did():
    model = SegmenterModel.load(STORED / "segmenter_1.model")
    scores = model.scores(model.propose(load_cloud(PLOT)))
    assert sorted(scores)[-6:] == pytest.approx([0.2549, 0.2658, 0.3882, 0.5286, 0.5412, 0.5483], abs=1e-3)
    assert sorted(silvarum.trees_segment(PLOT, model=model).trees["points"]) == [26, 42, 43, 54]


def test_a_stored_species_model_answers_as_it_did():
    trees = silvarum.species_predict(STORED / "species_1.model", PLOT, tree_field="true_tree").trees
    when_saved = [0.986, 0.013, 0.978, 0.012, 0.022, 0.991, 0.009, 0.048]
    assert trees["p_birch"][:8].tolist() == pytest.approx(when_saved, abs=1e-3)


def test_every_variable_keeps_its_name_and_meaning():
    when_saved = pd.read_csv(STORED / "variables_1.csv", index_col="variable")["value"]
    fullest = silvarum.trees_describe(PLOT, tree_field="true_tree").trees.nlargest(1, "n_points").iloc[0]
    assert fullest[when_saved.index].to_dict() == pytest.approx(when_saved.to_dict(), abs=1e-4, nan_ok=True)


def test_models_with_features_that_are_not_known_are_refused(tmp_path):
    saved = ModelFile.load(STORED / "segmenter_1.model", "segmenter")
    replace(saved, state=saved.state | {"features_version": 99}).save(tmp_path / "newer.model")
    with pytest.raises(silvarum.InputError, match="newer Silvarum"):
        silvarum.trees_segment(PLOT, model=tmp_path / "newer.model")
    model = SpeciesModel.load(STORED / "species_1.model")
    newer = replace(model, tiers=[replace(model.tiers[0], variables=["bark_roughness"])])
    with pytest.raises(silvarum.InputError, match="bark_roughness"):
        silvarum.species_predict(newer, PLOT, tree_field="true_tree")
