import json
import xml.etree.ElementTree as xml
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio.features
import shapely
from scipy import ndimage

import silvarum as sv
from silvarum.area.delineation.outlines import BorderCorners, outlines
from silvarum.cli.main import run
from silvarum.engine.resources import Resources
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, open_raster, transform_of
from silvarum.pipeline.land import Land
from silvarum.pipeline.planning.delineation import Delineator, draw_stands
from silvarum.pipeline.planning.forest_grid import ForestGrid

CRS = pyproj.CRS(32633)
WEST, NORTH = 500_000, 6_700_000


def raster(*bands, cell=20, names=("zq90", "pzabove2"), crs=CRS):
    grid = Grid(WEST, NORTH, cell, cell, *bands[0].shape)
    return Raster(np.array(bands, np.float32), grid, crs, names[: len(bands)])


def varied(side=60, seed=0):
    random = np.random.default_rng(seed)
    waves = ndimage.gaussian_filter(random.normal(size=(2, side, side)), (0, 3, 3))
    values = waves / waves.std() + random.normal(0, 0.5, waves.shape)
    return raster(20 + 3 * values[0], 70 + 8 * values[1])


def layer(*shapes, **columns):
    placed = [shapely.affinity.translate(shape, WEST, NORTH) for shape in shapes]
    return gpd.GeoDataFrame(columns, geometry=placed, crs=CRS)


def labels_of(stands, grid):
    shapes = zip(stands.geometry, stands["stand_id"], strict=True)
    return rasterio.features.rasterize(shapes, grid.shape, transform=transform_of(grid))


def assert_tiles(stands, outline):
    """Single valid polygons that share their borders vertex for vertex, and fill the outline."""
    shapes = stands.geometry.to_numpy()
    assert set(stands.geom_type) == {"Polygon"}
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    assert shapely.area(shapes).sum() == pytest.approx(outline.area, rel=1e-7)
    assert (shapely.union_all(shapes) ^ outline).area < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_any_labelling_becomes_valid_polygons_around_its_own_cells(seed):
    kinds = np.random.default_rng(seed).choice(3, (15, 17), p=[0.15, 0.6, 0.25])
    first, count = ndimage.label(kinds == 1)
    second = ndimage.label(kinds == 2)[0]
    labels = np.where(second > 0, second + count, first) - 1
    grid = Grid(0, 0, 10, 10, 16, 18)
    corners = BorderCorners.of(np.pad(labels, (1, 2), constant_values=-1), grid, grid)
    polygons, _ = outlines(corners, grid)
    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    drawn = rasterio.features.rasterize(
        zip(polygons, range(len(polygons)), strict=True), labels.shape, -1, transform=transform_of(grid)
    )
    np.testing.assert_array_equal(drawn, labels)


def test_stands_fill_the_raster_at_the_sizes_asked_for():
    forest = varied()
    stands = sv.delineate(forest, size=4, min_size=1.5).stands
    assert_tiles(stands, shapely.box(*forest.grid.bounds))
    assert stands["area_ha"].mean() == pytest.approx(4, rel=0.1)
    assert stands["area_ha"].min() >= 1.5
    assert stands["stand_id"].tolist() == list(range(1, len(stands) + 1))
    heights = ndimage.mean(forest["zq90"], labels_of(stands, forest.grid), stands["stand_id"])
    np.testing.assert_allclose(stands["height_m"], heights, atol=0.15)


def test_a_round_stand_is_found_with_a_smooth_border():
    row, column = np.indices((40, 40)) + 0.5
    noise = np.random.default_rng(0).normal(0, 1.5, (40, 40))
    stands = sv.delineate(
        raster(np.where(np.hypot(row - 20, column - 20) < 10, 25, 12) + noise), size=32
    ).stands
    tall = stands.loc[stands["height_m"].idxmax()]
    circle = shapely.Point(WEST + 400, NORTH - 400).buffer(200)
    assert len(stands) == 2
    assert shapely.hausdorff_distance(tall.geometry, circle) < 12
    assert tall.geometry.length == pytest.approx(circle.length, rel=0.03)  # steps would add 27%
    assert tall["description"] == "Tall forest: 25 m"


def test_neither_blocks_nor_workers_show(tmp_path):
    metrics = varied(70)
    metrics.values[:, 20:45, 22:27] = metrics.values[:, 23:25, 47:49] = np.nan
    forest = ForestGrid(metrics, metrics.names, Land(None, None, None))
    compartments = layer(shapely.Point(600, -700).buffer(500), shapely.box(0, -1400, 1300, 0)).geometry
    whole, cut = (
        draw_stands(
            forest, Delineator(block_cells=side), compartments.to_numpy(), Resources.given(n), tmp_path
        )
        for side, n in ((512, 1), (24, 3))
    )
    assert whole.stands.geometry.geom_equals_exact(cut.stands.geometry, 0).all()
    pd.testing.assert_frame_equal(whole.stands.drop(columns="geometry"), cut.stands.drop(columns="geometry"))


@pytest.mark.parametrize("seed", range(4))
def test_stands_keep_to_compartments_and_masks_exactly(seed):
    random = np.random.default_rng(seed)
    estate = shapely.Point(600, -600).buffer(560)
    seeds = shapely.multipoints(random.uniform((200, -1000), (1000, -200), (5, 2)))
    parts = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=estate))
    parts = shapely.get_parts(shapely.polygonize([shapely.union_all(shapely.boundary([*parts, estate]))]))
    within = layer(*parts[shapely.contains(estate, shapely.point_on_surface(parts))])
    within["owner"] = [f"owner {number}" for number in within.index]
    road = layer(shapely.LineString([(0, -300), (1200, -800)]).buffer(4))
    stands = sv.delineate(varied(seed=seed), size=4, within=within, mask=road, keep_small=True).stands
    assert_tiles(stands, within.union_all() - road.union_all())
    own = within.set_index("owner").geometry[stands["within_owner"]].to_numpy()
    assert shapely.area(shapely.difference(stands.geometry.to_numpy(), own)).max() < 0.01
    for _, small in stands[stands["area_ha"] < 0.8].iterrows():
        fellows = stands[stands["within_owner"] == small["within_owner"]]
        assert (fellows.intersection(small.geometry).length > 0).sum() == 1
    tails = stands.difference(stands.buffer(-4).buffer(4, join_style="mitre", mitre_limit=10))
    assert tails.area.sum() < 0.001 * stands.area.sum()


def test_compartments_on_cell_edges_and_smaller_than_a_cell_are_kept():
    parts = [
        shapely.box(0, -1200, 600, 0),
        shapely.box(600, -1200, 1200, 0),
        shapely.box(100, -500, 108, -100),
    ]
    stands = sv.delineate(varied(), within=layer(*parts).to_crs(CRS)).stands
    assert_tiles(stands, shapely.box(*varied().grid.bounds))
    assert stands.groupby("within_feature")["area_ha"].sum().round(2).tolist() == [71.68, 72, 0.32]


def test_a_raster_mask_leaves_its_cells_out():
    forest, masked = varied(), np.zeros((60, 60))
    masked[10:30, 10:40] = 1
    stands = sv.delineate(forest, mask=raster(masked)).stands
    np.testing.assert_array_equal(labels_of(stands, forest.grid) == 0, masked == 1)


def test_a_clearing_stays_a_stand_among_much_larger_ones():
    forest = varied()
    forest.values[:, 20:27, 20:27] = np.array([0.5, 2])[:, None, None]
    stands = sv.delineate(forest, size=72, min_size=1).stands
    assert stands.query("kind == 'open'")["area_ha"].tolist() == [pytest.approx(1.96, rel=0.02)]
    assert stands.query("kind == 'open'")["description"].tolist() == ["Open land"]


def test_wide_fields_and_small_woods_leave_a_large_forest_its_own_stands():
    forest = varied(120)
    is_wood = np.zeros((120, 120), bool)
    is_wood[:40, :40] = True
    is_wood[60:, :] = np.outer(np.arange(60) % 12 < 6, np.arange(120) % 12 < 6)
    forest.values[:, ~is_wood] = 0
    stands = sv.delineate(forest, size=8, min_size=1).stands
    assert stands["kind"].value_counts().to_dict() == {"forest": 8 + 50, "open": 1}
    (fields,) = stands["stand_id"][stands["kind"] == "open"]
    assert ((labels_of(stands, forest.grid) == fields) == is_wood).mean() < 0.002


def test_pinholes_are_filled_and_islets_reported():
    forest = varied()
    islet = forest.values[:, 30:33, 30:33].copy()
    forest.values[:, 25:40, 25:40] = forest.values[:, 5, 5] = np.nan
    forest.values[:, 30:33, 30:33] = islet
    result = sv.delineate(forest)
    labels = labels_of(result.stands, forest.grid)
    assert (labels[5, 5] > 0, labels[31, 31] > 0) == (True, False)
    assert result.summary["left_out_ha"] == pytest.approx(0.3, abs=0.06)
    assert labels_of(sv.delineate(forest, keep_small=True).stands, forest.grid)[31, 31]


def test_any_bands_in_any_units_give_the_same_stands():
    forest = varied()
    usual = sv.delineate(forest).stands
    values = np.array([forest.values[0] * 1024, forest.values[1] / 128, np.ones((60, 60))])
    other = replace(forest, values=values, names=["red", "Cover", "flat"])
    stands = sv.delineate(other).stands
    assert stands["height_m"].isna().all()
    assert stands["cover_percent"].between(30, 80).all()  # from fractions
    assert len(stands) == pytest.approx(len(usual), abs=2)
    in_feet = replace(forest, names=["top", "b"], units=["ft", ""])
    heights = sv.delineate(in_feet, height_band="TOP").stands["height_m"]
    np.testing.assert_allclose(heights, usual["height_m"] * 0.3048, atol=0.1)


def test_sizes_are_hectares_in_feet_and_on_fine_cells():
    heights = np.kron(varied(30)["zq90"], np.ones((5, 5)))
    in_feet = Raster(heights[None], Grid(1_640_000, 400_000, 10, 10, 150, 150), pyproj.CRS(2927), ["zq90"])
    result = sv.delineate(in_feet, size=2)
    assert result.stands["area_ha"].sum() == pytest.approx(20.903, abs=0.01)
    assert result.summary["stands"] in (9, 10)
    assert result.summary["cell_m"] == pytest.approx(12.19, abs=0.01)


def test_even_forest_gets_compact_stands():
    stands = sv.delineate(raster(np.full((50, 50), 20.0)), size=5).stands
    assert len(stands) == 20
    assert (stands.length / np.sqrt(stands.area)).max() < 5


def test_the_command_writes_a_layer_a_style_and_a_picture_and_keeps_a_users_own(tmp_path, capsys):
    varied(30).write(tmp_path / "metrics.tif")
    (tmp_path / "stands.png").write_bytes(b"mine")
    command = ["delineate", str(tmp_path / "metrics.tif"), "-o", str(tmp_path / "stands.gpkg"), "--json"]
    assert run(command) == 0
    assert json.loads(capsys.readouterr().out)["stands"] == len(gpd.read_file(tmp_path / "stands.gpkg"))
    assert run(command) == 0
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["stands.png", "stands_2.png"]
    assert (tmp_path / "stands.png").read_bytes() == b"mine"
    assert "Water" in [rule.get("label") for rule in xml.parse(tmp_path / "stands.qml").iter("rule")]


def test_the_compartments_are_not_overwritten(tmp_path):
    layer(shapely.box(0, -500, 500, 0)).to_file(tmp_path / "own.gpkg")
    with pytest.raises(sv.InputError, match="overwrite an input"):
        sv.delineate(varied(), within=tmp_path / "own.gpkg", output=tmp_path / "own.gpkg")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "above 0"),
        ({"size": float("nan")}, "above 0"),
        ({"size": 2, "min_size": 3}, "is not from 0 to 2 ha"),
        ({"size": 0.05}, "too small for cells of 0.04 ha"),
        ({"size": 500, "min_size": 200}, "the largest is 36 ha"),
        ({"within": layer(shapely.box(5000, 0, 6000, 100))}, "No cell with values is left"),
        ({"mask": layer(shapely.box(-10, -900, 900, 10))}, "No cell with values is left"),
        ({"height_band": "top"}, "only zq90, pzabove2"),
        ({"output": "stands.shp"}, "must be a GeoPackage"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(sv.InputError, match=message):
        sv.delineate(varied(30), **options)


def test_a_forest_too_large_for_the_memory_is_refused():
    with pytest.raises(sv.InputError, match=r"need about 0\.5\d GB"):
        sv.delineate(raster(np.full((600, 600), 20.0)), size=0.2, memory="500MB")


def test_ontario_is_divided_better_than_by_its_interpreters(data):
    metrics = open_raster(data / "plots/ontario_map/metrics.tif").read()
    stands = sv.delineate(metrics, size=6, min_size=1).stands
    labels = np.where(np.isfinite(metrics.values[0]), labels_of(stands, metrics.grid), 0)
    cells = pd.DataFrame(metrics.values[:, labels > 0].T)
    explained = cells.groupby(labels[labels > 0]).transform("mean").var() / cells.var()
    edges = sum(((each[1:] != each[:-1]) & (each[1:] * each[:-1] > 0)).sum() for each in (labels, labels.T))
    assert len(stands) <= 650
    assert stands["area_ha"].min() >= 1
    assert explained.mean() >= 0.78
    assert edges * 20 / (len(cells) * 0.04) <= 134
