import xml.etree.ElementTree as xml

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from silvarum.geo.grid import Grid
from silvarum.geo.ramps import GREENS, Ramp
from silvarum.geo.rasters import RasterWriter
from silvarum.geo.styles import style_layer
from silvarum.outputs import staged_file


def write_map(path, values):
    grid = Grid(0, 1, 1, 1, 1, len(values))
    with staged_file(path) as staged, RasterWriter(staged, grid, None, ["volume_m3_ha", "upper"]) as writer:
        for value, cell in zip(values, grid.blocks(1), strict=True):
            writer.write(np.reshape([value, 9999], (2, 1, 1)), cell)
    return path.with_suffix(".qml")


def stops(style):
    items = xml.parse(style).iterfind("pipe/rasterrenderer[@band='1']/rastershader/colorrampshader/item")
    return [float(item.get("value")) for item in items]


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_a_ramp_holds_its_values_and_is_at_most_twice_as_wide(low, width):
    ramp = Ramp.of("height_m", low, low + width)
    assert ramp.low <= low + 1e-9 and ramp.high >= low + width - 1e-9
    assert ramp.high - ramp.low <= 2.001 * width


def test_a_rasters_style_spans_its_first_band(tmp_path):
    assert stops(write_map(tmp_path / "a.b.tif", [3, np.nan, 390, 50])) == [0, 100, 200, 300, 400]
    assert stops(write_map(tmp_path / "a.b.tif", [np.nan])) == [0, 0.25, 0.5, 0.75, 1]


def test_a_style_that_the_user_saved_is_kept(tmp_path):
    (tmp_path / "map.qml").write_text("<qgis/>")
    assert write_map(tmp_path / "map.tif", [1]).read_text() == "<qgis/>"


def test_every_feature_of_a_layer_has_one_symbol(tmp_path):
    style_layer(tmp_path / "trees.gpkg", "height_m", Ramp(GREENS, 0, 40), points=False)
    style = xml.parse(tmp_path / "trees.qml")
    rules = {
        rule.get("filter"): rule.get("symbol") for rule in style.iterfind("renderer-v2/rules/rule[@symbol]")
    }
    assert list(rules.values()) == [each.get("name") for each in style.iterfind("renderer-v2/symbols/symbol")]
    assert next(iter(rules)) == '"height_m" >= 0 AND "height_m" < 5'
    assert list(rules)[-2:] == ['"height_m" >= 35', "ELSE"]
