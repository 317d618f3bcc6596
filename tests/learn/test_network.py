import numpy as np
import pytest

from silvarum.learn.learners.adam import NetworkLearner
from silvarum.learn.learners.dense import DenseNetwork


@pytest.fixture
def network():
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) for shape in ((7, 9), (9, 5), (5, 2))]
    return DenseNetwork([(each, random.normal(size=each.shape[1])) for each in weights])


def test_prediction_is_the_matrix_product(network):
    values = features = np.random.default_rng(1).normal(size=(300, 7))
    for layer, (weights, biases) in enumerate(network.layers):
        values = (values.clip(0) if layer else values) @ weights + biases
    assert np.allclose(network.outputs(features), values, atol=1e-4)
    assert np.allclose(network.predict(features), values[:, 0])


def test_a_row_does_not_depend_on_its_batch(network):
    features = np.random.default_rng(1).normal(size=(300, 7))
    features[5] = np.nan
    assert np.array_equal(network.outputs(features)[131:], network.outputs(features[131:]))


def test_a_classifier_learns_from_unscaled_features():
    features = np.random.default_rng(2).normal(size=(3000, 2)).astype(np.float32)
    target = features[:, 0] * features[:, 1] > 0
    features = features * np.float32([1, 400]) + np.float32([50, 0])
    odds = NetworkLearner((16,), step=0.01, batch=64).fit(features, target[:, None]).outputs(features)
    assert np.mean((odds[:, 0] > 0) == target) > 0.95
