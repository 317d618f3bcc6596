import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import silvarum
from silvarum.learn.elimination import grid_search
from silvarum.learn.learners.dense import forward
from silvarum.stems.measurements.read import read_stems
from silvarum.stems.model import TaperModel
from silvarum.stems.networks.options import Architecture, NetworkOptions
from silvarum.stems.networks.rules import NOTHING, RealismRules
from silvarum.stems.networks.search import NetworkSearch, diameter_task
from silvarum.stems.networks.training import Trainer
from silvarum.stems.realism import SizeGrid, violations_for

SMALL = {"layers": [1], "neurons": [10]}
PAPERS_WINNER = {"layers": [3], "neurons": [10], "rates": [0.02]}


@pytest.fixture(scope="module")
def task(simulated):
    return diameter_task(read_stems(simulated(30, own_form=0.02)).stems, seed=0)


@pytest.fixture(scope="module")
def swollen(simulated):
    """Stems that all swell by a third at mid-height, as a network will learn unless it is held back."""
    table = simulated(12)
    return table.assign(
        d_cm=table.d_cm * (1 + 0.35 * np.exp(-(((table.h_m / table.height_m - 0.5) / 0.1) ** 2)))
    )


def test_elimination_finds_the_best_admissible_candidate_with_less_work():
    work = []

    def train(trial, budget):
        work.append(budget - trial.budget)
        error = np.nan if trial.candidate == 0 else abs(trial.candidate - 40) + 1 / budget
        return replace(trial, budget=budget, error=error, admissible=trial.candidate > 70)

    trials = grid_search(range(100), train, [1, 4, 16])
    assert (trials[0].candidate, len(trials)) == (71, 100)
    assert sum(work) < 0.25 * 16 * 100


def test_a_family_of_slow_starters_is_not_eliminated_at_once():
    def train(trial, budget):
        is_slow = trial.candidate >= 80
        return replace(trial, budget=budget, error=2 / budget if is_slow else 1)

    assert grid_search(range(100), train, [1, 4, 16])[0].candidate < 80
    assert grid_search(range(100), train, [1, 4, 16], family=lambda each: each // 20)[0].candidate >= 80


@pytest.mark.parametrize(
    ("activation", "optimiser", "momentum"),
    [("tanh", "descent", 0), ("maxout", "descent", 0.9), ("rectifier", "adaptive", 0)],
)
def test_steps_of_training_equal_those_of_optax(activation, optimiser, momentum):
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    random = np.random.default_rng(0)
    options = NetworkOptions(activation=activation, optimiser=optimiser, momentum=momentum)
    trainer = Trainer.of(random.normal(size=(50, 4)), random.normal(size=50), options, seed=1)
    start = trainer.start(Architecture(2, 10, 0.05 if optimiser == "descent" else np.nan))
    ours = trainer.train(start, 0, 4)

    def loss(layers, rows):
        errors = forward(layers, trainer.inputs[rows], activation, jax.numpy) - trainer.target[rows]
        return (errors**2).mean() / 2

    theirs = (
        optax.sgd(0.05, momentum or None, True) if optimiser == "descent" else optax.adadelta(1.0, 0.99, 1e-8)
    )
    layers = trainer.network(start).network.layers
    memory = theirs.init(layers)
    for rows in np.random.default_rng([1, 0]).integers(50, size=(4, 32)):
        change, memory = theirs.update(jax.grad(loss)(layers, rows), memory, layers)
        layers = optax.apply_updates(layers, change)
    moved = np.concatenate(jax.tree.leaves(layers), axis=None) - start.weights
    assert ours.weights - start.weights == pytest.approx(moved, rel=1e-2, abs=1e-5)


def test_the_default_grid_is_the_studys():
    designs = NetworkOptions().designs()
    assert len(set(designs)) == 950
    assert (designs[0].rate, designs[-1].rate) == (1e-6, 0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"rates": [1e-6, 0.05]},
        {"rates": [0.01], "activation": "rectifier", "momentum": 0.9},
        {"rates": [0.05], "activation": "maxout", "early_stopping": True},
        {"optimiser": "adaptive"},
        {"optimiser": "levenberg-marquardt", "steps": 1000},
    ],
    ids=str,
)
def test_every_way_of_training_learns_the_stem(task, options):
    trials = NetworkSearch.run(task, NetworkOptions(**SMALL, **options), seed=0).trials
    assert min(trial.error for trial in trials) < 0.12 * task.target.std()


def test_an_unrealistic_network_cannot_win(task):
    thinnest = task.inputs[[task.target.argmin()]]
    poor_only = replace(task, tested=RealismRules.of(thinnest, (0, NOTHING, 7.0, 7.0)))
    trials = NetworkSearch.run(poor_only, NetworkOptions(**SMALL, rates=[1e-6, 0.05], steps=1000), 0).trials
    assert [(trial.candidate.rate, trial.admissible) for trial in trials] == [(1e-6, True), (0.05, False)]
    assert trials[0].error > trials[1].error


def test_where_no_network_passes_the_best_is_used_and_its_violations_are_shown(swollen, cli, tmp_path):
    swollen.to_csv(tmp_path / "stems.csv", index=False)
    options = "--forms network-paper,network --layers 3 --neurons 10 --rates 0.1"
    done = cli("taper", "compare", tmp_path / "stems.csv", "-o", tmp_path / "study", *options.split())
    page = (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    for text in (" ".join(done.err.split()), page):
        assert "network-paper fails the realism test: diameter rises up the stem (" in text
        assert "network passed, so the most accurate is used" in text
    for name in ("scores", "networks"):
        table = pd.read_csv(tmp_path / "study" / f"{name}.csv").query("target == 'diameter'")
        assert table.groupby("form").realistic.all().to_dict() == {"network": True, "network-paper": False}


@pytest.mark.parametrize("name", ["sweetgum_texas_imperial", "spruce_germany", "regnans_chile"])
def test_the_papers_winner_is_trained_to_pass_on_real_stems_and_between_the_tested_sizes(data, name):
    path = data / "stems" / f"{name}.csv"
    fit, stems = silvarum.taper_fit(path, form="network", **PAPERS_WINNER), read_stems(path).stems
    assert fit.summary["realistic"]
    assert violations_for(fit.model.curve, stems, SizeGrid.among(stems.trees, 37)).faults == []


def test_networks_do_not_depend_on_the_workers_or_on_a_shared_search(swollen):
    options = {"layers": [1, 2], "neurons": [10], "steps": 500}
    alone = silvarum.taper_compare(swollen, forms=["network"], workers=1, **options).networks
    shared = silvarum.taper_compare(
        swollen, forms=["network-paper", "network"], workers=3, **options
    ).networks
    pd.testing.assert_frame_equal(alone, shared.query("form == 'network'").reset_index(drop=True))


def test_stems_of_one_height_can_be_learned(simulated):
    table = simulated(10)
    table = table.assign(h_m=table.h_m * 20 / table.height_m, height_m=20.0)
    fit = silvarum.taper_fit(table, form="network", **PAPERS_WINNER)
    assert fit.summary["realistic"]
    assert fit.model.profiles(30, 20).diameter(10) == pytest.approx(30 * 0.53**0.7, rel=0.15)


def test_the_networks_need_no_extra(swollen, monkeypatch):
    for module in ("jax", "optax"):
        monkeypatch.setitem(sys.modules, module, None)
    assert len(silvarum.taper_fit(swollen, form="network-adaptive", steps=10, **SMALL).networks) == 2


def test_a_saved_network_predicts_the_same(task, simulated, tmp_path):
    table = simulated(30, own_form=0.02)
    fit = silvarum.taper_fit(table, output=tmp_path / "m", form="network", rates=[0.01, 0.05], **SMALL)
    stems = [model.profiles(30, 25) for model in (fit.model, TaperModel.load(tmp_path / "m"))]
    assert stems[0].volume(1, 9) == stems[1].volume(1, 9)
    assert stems[1].diameter(13.15) == pytest.approx(30 * 0.5**0.7, rel=0.1)
    assert len(fit.networks) == 4
