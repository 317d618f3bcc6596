from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import silvarum
from silvarum import InputError
from silvarum.dem import paper
from silvarum.dem.assessment import along_track
from silvarum.dem.paper import PaperSettings
from silvarum.learn.search import Setting


def test_statistics_match_closed_forms_and_scipy(site):
    raised = replace(site.ground, values=site.ground.values + 2)
    cover = replace(site.canopy, values=site.canopy.values * 3)
    result = silvarum.dem_assess([raised, site.dem], reference=site.ground, cover=cover, block=500)
    first = result.accuracy.iloc[0]
    assert list(first[["n", "me_m", "mae_m", "mse_m2", "rmse_m"]]) == pytest.approx([8100, 2, 2, 4, 2])
    assert first.r2 == pytest.approx(1 - 4 / site.ground.values.var())
    tests = result.t_tests.set_index(["measure", "unit"])
    expected = stats.ttest_rel(site.dem.values.ravel(), raised.values.ravel())
    assert tests.t["error", "place"] == pytest.approx(expected.statistic, rel=1e-4)
    assert 20 < tests.n["error", "block"] < 50
    assert tests.t["error", "block"] < expected.statistic / 3
    classes = result.slope_cover[result.slope_cover.dem == "dem_2"]
    assert classes.n.sum() == 8100
    assert classes[classes.cover_percent == "40 to 60"].me_m.between(8, 12).all()


def test_datums_are_converted_before_comparing(site, make_geoid):
    lon = site.ground.grid.centres()[0]
    ellipsoidal = replace(site.ground, values=site.ground.values + 20 + lon - 26)
    options = {"dem_datum": ["egm2008", "ellipsoid"], "geoid": make_geoid(20)}
    points = site.control.assign(h=site.control.h + 20)
    for reference, limit in ((ellipsoidal, 1e-3), (points, 0.3)):
        result = silvarum.dem_assess(
            [site.ground, ellipsoidal], reference=reference, reference_datum="ellipsoid", **options
        )
        assert (result.accuracy.rmse_m < limit).all()
    with pytest.raises(InputError, match="dem_datum"):
        silvarum.dem_assess(site.dem, reference=points, reference_datum="ellipsoid")


def test_the_report_checks_the_control_and_leaves_out_its_surroundings(site, files, cli, tmp_path):
    bad = site.control.assign(h=site.control.h + 5 * (site.control.overpass == 2), track="<b>$")
    bad.to_csv(tmp_path / "control.csv", index=False)
    options = ["--reference", tmp_path / "ground.tif", "--exclude", 60, "-o", tmp_path / "out"]
    assert cli("dem", "assess", *files, *options).status == 0
    tracks = pd.read_csv(tmp_path / "out/tracks.csv")
    assert list(tracks.me_m) == pytest.approx([0, 0, 5, 0, 0, 0], abs=0.1)
    assert 4000 < pd.read_csv(tmp_path / "out/accuracy.csv").n[0] < 6500
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 8 and "<b>" not in page
    assert "Slope (degrees)" in page and "unknown" not in page  # there is no tree cover to divide by


def test_the_study_runs_each_model_optimiser_and_split(site, files, cli, tmp_path):
    options = ["--covariate", tmp_path / "canopy.tif", "--reference", tmp_path / "ground.tif", "--budget", 3]
    study = [
        "--models",
        "constant,svr",
        "--optimisers",
        "none,fa-ssa",
        "--matching",
        "nearest",
        "--window=-10,50",
    ]
    assert cli("dem", "compare", *files, *options, *study, "-o", tmp_path / "out").status == 0
    results = pd.read_csv(tmp_path / "out/results.csv").set_index(["split", "model", "optimiser"])
    assert results.n.groupby("split").agg(set).to_dict() == {
        "date": {160},
        "overpass": {160},
        "random": {144},
    }
    assert len(results) == 9
    by_model = results.groupby("model")[["rmse_m", "reference_rmse_m"]]
    assert (by_model.max().loc["svr"] < by_model.min().loc["constant"]).all()


def test_tuning_never_sees_the_latest_dates(site, monkeypatch):
    seen, fit_with = set(), paper.PaperLearner.fit_with

    def spy(self, training, settings):
        seen.update(training.groups)
        return fit_with(self, training, settings)

    monkeypatch.setattr(paper.PaperLearner, "fit_with", spy)
    silvarum.dem_compare(
        site.dem, **site.options, models=["svr"], optimisers=["sparrow"], splits=["date"], budget=2
    )
    assert seen == {0, 1, 2, 3}


def test_the_network_learns_and_its_attention_can_be_switched_off():
    densenet = pytest.importorskip("silvarum.dem.densenet")
    patches = np.random.default_rng(0).normal(size=(400, 7, 7, 1)).astype(np.float32)
    target = patches[:, 2, 4, 0]  # no input feature holds it: only a trained filter can fetch it
    filters = densenet.train(patches, target, layers=1, rate=0.02, attention=False, seed=0)
    learned = densenet.features(filters, patches, attention=False)
    assert np.linalg.lstsq(np.column_stack([learned, np.ones(400)]), target)[1][0] < 0.05 * 400
    assert not np.allclose(densenet.features(filters, patches, attention=True), learned)


def test_a_search_that_finds_nothing_better_leaves_the_untuned_settings(site, monkeypatch):
    monkeypatch.setitem(paper._SPACES, "svr", [Setting("cost", 1e-4, 1e-3)])
    study = {"models": ["svr"], "optimisers": ["none", "random"], "splits": ["overpass"], "budget": 2}
    untuned, tuned = silvarum.dem_compare(site.dem, **site.options, **study).results.rmse_m
    assert tuned == untuned


def test_a_profile_follows_one_beam_of_an_overpass_and_no_scatter():
    lat = np.arange(50) * 0.001
    beams = pd.DataFrame({"lon": np.repeat([10, 10.03], [50, 30]), "lat": np.append(lat, lat[:30])})
    line = along_track(beams)
    assert set(line.lon) == {10}
    assert line.distance_m.iloc[-1] == pytest.approx(49 * 110.574, rel=1e-3)  # a degree at the equator, in km
    assert (
        along_track(pd.DataFrame(np.random.default_rng(0).random((400, 2)) / 50, columns=["lon", "lat"]))
        is None
    )


def test_searches_share_networks_but_only_of_the_same_points(monkeypatch):
    densenet = pytest.importorskip("silvarum.dem.densenet")
    trained = []
    monkeypatch.setattr(densenet, "_trained", lambda *given: trained.append(given) or [given[1] + given[3]])
    patches, target = np.random.default_rng(7).normal(size=(9, 7, 7, 1)), np.arange(9.0)

    def train(target, rate):
        rate = PaperSettings.tried({"network_rate": rate}).network_rate
        return densenet.train(patches, target, layers=1, rate=rate, attention=True, seed=0)[0]

    assert np.allclose(train(target, 0.0009), target + 0.001)
    assert np.allclose(train(target, 0.0012), target + 0.001) and len(trained) == 1
    assert np.allclose(train(target, 0.009), target + 0.01)
    assert np.allclose(train(-target, 0.009), 0.01 - target)
