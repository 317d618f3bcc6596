import laspy
import numpy as np
import pandas as pd
import pyproj
import pytest

import silvarum
from silvarum import InputError
from silvarum.geo.crs import Frame
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster
from silvarum.points.cloud import Cloud
from silvarum.tables.read import read_table
from silvarum.trees.tops import tree_ids
from silvarum.trees.variables.colour import RGB


def accuracy(trees, plot):
    return np.mean(trees["species"].to_numpy() == plot.truth["species"].to_numpy())


def raster(plot, values, names):
    grid = Grid(plot.cloud.x.min() - 20, plot.cloud.y.max() + 20, 2, 2, 40, 40)
    return Raster(
        np.broadcast_to(values, (len(names), 40, 40)).astype("f4"), grid, plot.cloud.frame.crs, names
    )


def renumbered(plot, shift):
    return np.where(plot.ids > 0, plot.borfit["Tree"] + np.uint64(shift), plot.borfit["Tree"])


def survey_ids(plot):
    apexes = plot.truth.set_index("tree_id")
    ids = pd.Series(tree_ids(apexes["apex_x"].to_numpy(), apexes["apex_y"].to_numpy()), apexes.index)
    return ids.reindex(plot.ids, fill_value=0).to_numpy(np.uint64)


def test_fit_validates_by_file_and_reports(fitted):
    tested = fitted.result.out_of_fold
    assert len(tested) == len(fitted.labels)
    assert (tested.groupby("file")["fold"].nunique() == 1).all()
    assert fitted.result.summary["cross_validation"]["macro_f1"] > 0.9
    assert (fitted.folder / "fit.html").read_text(encoding="utf-8").count("<img") == 3


def test_predict_labels_every_tree_and_point(fitted, plots, saved, cli, tmp_path):
    plot, out = plots[3], tmp_path / "out"
    assert (
        cli("species", "predict", fitted.path, saved(plot.cloud), "--tree-field", "number", "-o", out).status
        == 0
    )
    trees, copy = pd.read_csv(out / "species.csv"), laspy.read(out / "plot.laz")
    assert list(trees.columns[:4]) == ["file", "number", "species", "probability"]
    assert trees["number"].tolist() == plot.truth["tree_id"].tolist()
    assert accuracy(trees, plot) > 0.9
    names = pd.read_csv(out / "species_codes.csv").set_index("code")["species"]
    by_point, inside = trees.set_index("number").reindex(plot.ids), plot.ids > 0
    assert names[copy["Species"][inside]].tolist() == by_point["species"][inside].tolist()
    assert copy["Probability"] == pytest.approx(by_point["probability"].fillna(0).to_numpy(), abs=1e-4)
    assert np.array_equal(
        copy["Species"][~inside], np.where(plot.cloud["classification"] == 2, 2, 1)[~inside]
    )


def test_missing_colour_and_strange_intensity_fall_back(fitted, plots, saved):
    cloud = plots[3].cloud
    saved(cloud, "a.laz", without=RGB)
    path = saved(cloud.having(intensity=cloud["intensity"] // 20), "b.laz")
    trees = silvarum.species_predict(fitted.result, path.parent, tree_field="number").trees
    used = trees.groupby("file")["variables"].agg(set).to_dict()
    assert used == {"a.laz": {"shape+intensity+returns"}, "b.laz": {"shape+colour+returns"}}
    assert all(accuracy(rows, plots[3]) > 0.85 for _, rows in trees.groupby("file"))


def test_heights_without_ground_or_crs_give_the_heights_of_elevations(plots, saved):
    plot = plots[3]
    saved(plot.cloud, "a.laz")
    path = saved(Cloud(plot.cloud.having(z=plot.height).take(plot.ids > 0).fields), "b.laz")
    heights = silvarum.trees_describe(path.parent, tree_field="number").trees.pivot(
        index="number", columns="file", values="height_m"
    )
    assert heights["a.laz"].to_numpy() == pytest.approx(heights["b.laz"].to_numpy(), abs=0.3)


def test_a_tree_across_tiles_and_chunks_is_one_tree(plots, saved):
    cloud = plots[0].cloud.having(tree_id=survey_ids(plots[0]))
    west = cloud.x < cloud.x.mean()
    whole = silvarum.trees_describe(saved(cloud)).trees
    tiles = [saved(cloud.take(west), "tiles/w.laz"), saved(cloud.take(~west), "tiles/e.laz")]
    tiled = silvarum.trees_describe(tiles, chunk_size=16).trees
    pd.testing.assert_frame_equal(whole.drop(columns="file"), tiled.drop(columns="file"), atol=1e-4)
    assert (tiled["file"] == np.where(tiled["x"] < cloud.x.mean(), "w.laz", "e.laz")).all()


def test_of_an_id_in_two_places_the_larger_part_is_described(saved, caplog):
    x, z = np.r_[np.zeros(5), 70, 70], np.r_[np.arange(5.0), 1, 9]
    trees = silvarum.trees_describe(saved(Cloud({"x": x, "y": x, "z": z, "Tree": np.full(7, 3)}))).trees
    assert trees[["n_points", "height_m"]].to_numpy().tolist() == [[5, 4]]
    assert "parts over 25 m apart" in caplog.text


def test_colour_from_an_orthophoto(plots):
    photo = raster(plots[0], np.reshape([50, 100, 30], (3, 1, 1)), RGB)
    trees = silvarum.trees_describe(plots[0].borfit, orthophoto=photo).trees
    assert np.allclose(trees[["NGRDI", "VARI"]], [1 / 3, 50 / 120])


def test_borfit_files_train_from_field_plots_and_are_written_back(plots, saved, tmp_path):
    for site, plot in enumerate(plots[:3]):
        zone = Frame(pyproj.CRS.from_epsg(32605 + site))
        saved(Cloud(plot.borfit.fields, zone), f"in/EN2360{site}_Lidar_reference_plot_00_predicted.laz")
    other = saved(plots[3].borfit, "in/EN23600_Lidar_reference_plot_05_segmented.laz")
    with pytest.raises(InputError, match=r"Add .?region"):
        silvarum.species_fit(other.parent)
    fit = silvarum.species_fit(other.parent, region="northwest-america")
    assert fit.summary["trees"] == sum(len(plot.truth) for plot in plots[:3])
    assert (fit.summary["validated_by"], fit.model.genera) == ("plot", ["Betula", "Picea"])

    silvarum.species_predict(fit, other, output=tmp_path / "out", copies="borfit")
    copy = laspy.read(tmp_path / "out/EN23600_Lidar_reference_plot_05_predicted.laz")
    assert (copy["Tree"].dtype, copy["Species"].dtype) == (np.uint64, np.uint8)
    assert np.array_equal(copy["Tree"], plots[3].borfit["Tree"])
    assert np.mean(copy["Species"] == plots[3].borfit["Species"]) > 0.95
    meta = read_table(tmp_path / "out/EN23600_Lidar_reference_plot_05_predicted_meta.csv")
    assert meta.numbers("Tree").tolist() == (plots[3].truth["tree_id"] + 2).tolist()
    assert all("," in cell for cell in meta.text("CRR"))


def test_a_tree_that_two_plots_of_a_site_share_is_in_one_fold(plots, saved):
    for number, pair in enumerate([plots[:2], plots[1:3]]):
        trees = [plot.borfit.having(Tree=renumbered(plot, 1000 * place)) for place, plot in enumerate(pair)]
        path = saved(Cloud.join(trees), f"EN1_reference_plot_0{number}.laz", without=(*RGB, "intensity"))
    tested = silvarum.species_fit(path.parent, region="canada", plots="all", folds=3).out_of_fold
    folds = tested.groupby([tested["x"].round(2), tested["y"].round(2)])["fold"]
    assert (folds.size() == 2).sum() == len(plots[1].truth)
    assert (folds.nunique() == 1).all()


def test_the_papers_forest_keeps_its_size_limits(fitted, plots, monkeypatch, tmp_path):
    monkeypatch.setattr("silvarum.trees.species.forest._TREE_COUNTS", (30, 20))
    path, report = tmp_path / "model", tmp_path / "fit.html"
    fit = silvarum.species_fit(
        fitted.folder, tree_field="number", labels=fitted.labels, method="rf3", output=path, report=report
    )
    validation = fit.summary["cross_validation"]
    assert validation["mtry"] in (2, 6, 11)
    assert validation["stratified_10_fold_accuracy"] > 0.7
    assert len(fit.model.tiers[0].variables) == 11
    trees = silvarum.species_predict(path, plots[3].cloud, tree_field="number").trees
    assert (trees["n_points"] <= 50).any()
    assert ((trees["species"] == "unknown") == (trees["n_points"] <= 50)).all()


def test_the_report_has_the_papers_figures(fitted, plots, tmp_path):
    slope = raster(plots[3], np.arange(40) * 2.0, ["<dem>"])  # rises 1 m a metre, to the east
    trees = silvarum.species_predict(
        fitted.result, plots[3].cloud, tree_field="number", output=tmp_path, against=slope, dem=slope
    ).trees
    assert np.allclose(trees["at_<dem>"], trees["x"] - slope.grid.west - 1)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 6
    assert ">45.0<" in page
    assert ">270<" in page


def test_labels_as_people_type_them(fitted, tmp_path):
    typed = fitted.labels.assign(file=r"C:\data" + "\\" + fitted.labels["file"].str[:-4].str.upper())
    typed.iloc[::7, 2] = typed.iloc[::7, 2].str.upper() + " "
    path = tmp_path / "labels.csv"
    path.write_text("Field season\n\n" + typed.rename(columns=str.title).to_csv(sep=";", index=False))
    fit = silvarum.species_fit(fitted.folder, tree_field="number", labels=path)
    pd.testing.assert_frame_equal(fit.out_of_fold, fitted.result.out_of_fold)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda labels: labels.drop(columns="file"), "needs a column 'file'"),
        (lambda labels: labels.assign(file="other.laz"), "labels other.laz"),
        (lambda labels: labels.assign(number=1), "another species"),
        (lambda labels: labels.assign(number=labels["number"] + 9000), "is a tree of the points"),
        (lambda labels: labels.assign(species="oak"), "from 2 to 250 species"),
    ],
)
def test_wrong_labels_are_explained(fitted, spoil, message):
    with pytest.raises(InputError, match=message):
        silvarum.species_fit(fitted.folder, tree_field="number", labels=spoil(fitted.labels))


def test_ids_that_excel_rounded_are_refused_though_some_still_fit(plots, saved):
    ids = survey_ids(plots[0])
    labels = pd.DataFrame({"tree_id": np.unique(ids[ids > 0]) // 10 * 10, "species": "oak"})
    assert labels["tree_id"].isin(ids).any()
    with pytest.raises(InputError, match="Excel rounds"):
        silvarum.species_fit(saved(plots[0].cloud.having(tree_id=ids)), labels=labels)


def test_copies_never_replace_their_inputs(fitted, cli):
    run = cli("species", "predict", fitted.path, fitted.folder, "--tree-field", "number", "-o", fitted.folder)
    assert (run.status, "overwrite an input" in run.err) == (2, True)


def test_ids_that_cloudcompare_rounded_are_refused(plots, saved):
    path = saved(plots[0].cloud.having(tree_id=survey_ids(plots[0]).astype(np.float32)))
    with pytest.raises(InputError, match="CloudCompare"):
        silvarum.trees_describe(path)


def test_gallery_flags_strays_and_corrections_read_back(plots, saved, tmp_path):
    cloud, ids = plots[0].cloud, survey_ids(plots[0])
    victim = pd.Series(ids[ids > 0]).mode()[0]
    stray = np.argmax(
        np.hypot(cloud.x - cloud.x[ids == victim].mean(), cloud.y - cloud.y[ids == victim].mean())
    )
    ids = np.where(np.arange(len(ids)) == stray, victim, ids)
    gallery = silvarum.trees_gallery(
        saved(cloud.having(tree_id=ids)), output=tmp_path / "out", shapes=1, most=16
    )
    row = gallery.trees[gallery.trees["tree_id"] == victim].iloc[0]
    copy = laspy.read(tmp_path / "out/plot.laz")
    assert row["stray_points"] >= 1
    assert (copy["Stray"][stray], copy["Tree"][stray]) == (1, row["Tree"])
    assert "Alpha shapes" in gallery.pages[0].read_text(encoding="utf-8")

    # CloudCompare saves every field as a 32-bit float, and new ones have NaN where they are unset.
    numbers = np.where(copy["Stray"], 1, copy["Tree"]).astype(np.float32)
    edited = cloud.having(
        Tree=numbers, species=np.where(numbers == row["Tree"], 4, np.nan).astype(np.float32)
    )
    trees = silvarum.trees_describe(saved(edited, "edited.laz"), region="yakutia").trees.set_index("Tree")
    assert trees.loc[row["Tree"], "n_points"] == row["n_points"] - row["stray_points"]
    assert trees["species"][trees["species"] != ""].to_dict() == {row["Tree"]: "PISY"}


def test_sample_cuts_plots_by_height_group_across_tiles(plots, saved, cli, tmp_path):
    cloud = plots[0].cloud.having(tree_id=survey_ids(plots[0]))
    middle = round(cloud.x.mean()) + 0.0005, round(cloud.y.mean()) + 0.0005
    saved(cloud.take(cloud.x < middle[0] + 2), "in/w.laz")
    tiles = saved(cloud.take(cloud.x > middle[0] - 2), "in/e.laz").parent
    options = "--site", "EN1", "--groups", "1,5,10", "--field-plot", f"{middle[0]},{middle[1]}"
    assert cli("trees", "sample", tiles, *options, "-o", tmp_path / "out").status == 0
    names = sorted(path.name for path in (tmp_path / "out").glob("*.laz"))
    assert names == [f"EN1_reference_plot_{number}.laz" for number in ("00", "01", "05", "10")]
    clip = laspy.read(tmp_path / "out" / names[0])
    inside = (np.abs(cloud.x - middle[0]) < 10) & (np.abs(cloud.y - middle[1]) < 10)
    assert sorted(clip.gps_time) == sorted(cloud["gps_time"][inside])
    assert set(clip["Tree"]) | {1} == set(range(1, len(set(cloud["tree_id"][inside])) + 2))
    assert clip.header.parse_crs() == cloud.frame.crs
    every = silvarum.trees_sample(tiles).plots.set_index("plot")
    assert every["height_m"].is_monotonic_increasing
    assert read_table(tmp_path / "out/EN1_reference_plots.gpkg").numbers("x")[2] == every.loc[5, "x"]


def test_real_trees_beat_the_papers_forest_on_unseen_groups(data):
    folder = data / "trees" / "species"
    fit = silvarum.species_fit(
        folder / "alps.laz", labels=folder / "alps.csv", group="group", min_trees=20, folds=3
    )
    assert fit.summary["trees"] == 975
    assert fit.summary["cross_validation"]["macro_f1"] > 0.29  # the paper's forest scores 0.24


def test_drone_trees_are_told_apart_by_their_leaders(data):
    folder = data / "trees" / "olympic"
    fit = silvarum.species_fit(folder / "trees.laz", labels=folder / "trees.csv", group="plot")
    assert fit.summary["cross_validation"]["accuracy"] > 0.9  # 0.79 without the leader
    assert fit.summary["with_fewer_fields"][-1]["accuracy"] > 0.85


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_trees_and_a_species_a_file_still_get_answers(saved, tmp_path):
    ids = np.repeat([1, 2, 3, 4], [1, 2, 3, 12]).astype(np.uint8)
    for place, name in enumerate("ab"):
        x, y, z = np.random.default_rng(place).uniform(0, 2, (3, len(ids)))
        saved(
            Cloud({"x": x + 3 * ids, "y": y, "z": np.where(ids == 1, 0, z), "tree_id": ids}), f"in/{name}.laz"
        )
    folder = saved(Cloud({"x": x, "y": y, "z": z, "tree_id": 0 * ids}), "in/bare.laz").parent
    labels = pd.DataFrame({"file": list("aabb"), "tree_id": [1, 4] * 2, "species": list("xxyy")})
    fit = silvarum.species_fit(folder, labels=labels, group="file", report=tmp_path / "fit.html")
    assert fit.summary["cross_validation"]["accuracy"] == 0  # each fold learns only the other species
    trees = silvarum.species_predict(fit, folder, output=tmp_path / "out", copies="borfit", report=True).trees
    assert len(trees) == 8
    assert trees["probability"].between(0, 1).all()
    assert set(laspy.read(tmp_path / "out/a_predicted.laz")["Tree"]) == {3, 4, 5, 6}
    assert len(silvarum.trees_gallery(folder).trees) == 8
