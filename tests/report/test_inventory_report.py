import base64
import io
import re
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from silvarum.estimation.stand_table import write_stands
from silvarum.geo.grid import Grid
from silvarum.geo.rasters import Raster, write_raster
from silvarum.report.inventory.brief import brief
from silvarum.report.inventory.contents import MOST_STANDS
from silvarum.report.inventory.map import ReportMap
from silvarum.report.inventory.sections import inventory_page

NAMES = ["<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(1)>', "<!--", "Åsen\n2"]
USE_THE_PAGE = """
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent.trim());
const seen = { layers: texts("#layer option") };
const table = document.querySelector(".stands.open table");
const visible = () => [...table.tBodies[0].rows].filter((row) => row.offsetHeight);
const shown = () => visible().map((row) => row.cells[0].textContent);
seen.first = shown();
table.querySelectorAll("thead th")[2].click();
seen.sorted = texts(".stands.open tbody td:nth-child(3)").map(parseFloat);
document.querySelector(".open .more").click();
seen.all = shown().length;

const select = document.getElementById("layer");
select.selectedIndex = seen.layers.indexOf("Basal area (m²/ha), by stand");
select.dispatchEvent(new Event("change"));
seen.colours = [0, 11].map((stand) => standMap.stands[stand].options.fillColor);

const map = document.getElementById("map").getBoundingClientRect();
function click(east, south) {
  const { x, y } = standMap.map.latLngToContainerPoint([-south, east]);
  const event = new MouseEvent("click", { bubbles: true, clientX: map.x + x, clientY: map.y + y });
  document.querySelector("#map canvas").dispatchEvent(event);
  return [...document.querySelectorAll(".leaflet-popup-content")].at(-1).textContent;
}
seen.popups = [click(50, 50), click(250, 50)];
document.getElementById("show-plots").click();
seen.plot = click(20, 50);

const [find, zoom] = [document.getElementById("find"), standMap.map.getZoom()];
find.value = "=1";
find.dispatchEvent(new Event("input"));
seen.found = shown();
table.tBodies[0].rows[0].click();
seen.sheet = texts("#sheet[open] h2");
document.getElementById("locate").click();
seen.names = texts("#map .name");
seen.zoomed = standMap.map.getZoom() > zoom;
return seen;
"""


def written(contents, folder):
    inventory_page(contents).write(folder / "report.html")
    return folder / "report.html"


def test_the_page_works_in_a_browser_and_names_stay_text(made_up, in_browser, tmp_path):
    names = [*NAMES, *(f"S{number}" for number in range(25))]
    seen = in_browser(written(replace(made_up(names), shows_plots=True), tmp_path), USE_THE_PAGE)
    assert seen["first"] == names[:25] and seen["all"] == 30
    assert seen["layers"][:2] == ["Mean canopy height", "Basal area"]
    assert seen["sorted"] == sorted((10 + 10 * (number % 12) for number in range(30)), reverse=True)
    light, dark = (sum(bytes.fromhex(colour[1:])) for colour in seen["colours"])
    assert light > 2 * dark
    assert seen["popups"][0].startswith(f"Stand {NAMES[0]}") and "10.0 8.0–13.0" in seen["popups"][0]
    assert seen["popups"][1].startswith(f"Stand {NAMES[2]}") and "30.0 28.0–33.0" in seen["popups"][1]
    assert seen["plot"].startswith(f"Plot {NAMES[0]}")
    assert seen["found"] == ["=1+1"] and seen["zoomed"] and seen["sheet"] == ["Stand =1+1"]
    assert {"=1+1", "<script>…/script>"} <= set(seen["names"])


def test_names_stay_text_in_the_stand_files(made_up, tmp_path):
    for name in ("stands.csv", "stands.gpkg"):
        write_stands(made_up(NAMES).stands, tmp_path / name)
    assert pd.read_csv(tmp_path / "stands.csv")["stand_id"].tolist() == [NAMES[0], "'=1+1", *NAMES[2:]]
    assert gpd.read_file(tmp_path / "stands.gpkg")["stand_id"].tolist() == NAMES


def test_skipped_files_are_named_without_their_folders(made_up, tmp_path):
    path = str(tmp_path / "private" / "a.laz")
    skipped = [{"file": path, "problem": f"cannot be read (No such file: {path!r})"}]
    page = written(made_up(["A"], skipped_files=skipped), tmp_path).read_text("utf-8")
    assert "The file a.laz was skipped" in page and "private" not in page
    assert "Kind: oak" in page


def test_imperial_figures(made_up, tmp_path):
    page = written(replace(made_up(["A"]), units="imperial"), tmp_path).read_text("utf-8")
    assert "<td>43.6 <small>34.8–56.6</small>" in page and "m²" not in page  # 1 m²/ha is 4.356 ft²/ac
    assert "every 32.8 ft cell" in page and "at most 11.7 ft" in page
    assert not re.search(r"\d c?m\b", page.partition("<footer>")[0])


def with_summary(contents, overall=(), **more):
    summary = contents.summary | more | {"overall": contents.summary["overall"] | dict(overall)}
    return replace(contents, summary=summary)


def test_the_terminal_has_the_reports_units_and_cautions(made_up):
    contents = with_summary(
        replace(made_up(["A"]), units="imperial"),
        cross_validation={"basal_area_m2_ha": {"n": 7, "r2": 0.9, "rmse": 1.0}},
        tree_models={"species": {"accuracy": 0.3, "share_of_commonest": 0.4}, "dbh": {"rmse": 5.08}},
    )
    text = "\n".join(brief(contents))
    assert "Mapped 2.0 ac" in text and "RMSE 2.0 in" in text
    assert "43.6 ft²/ac (95% interval 34.8 to 56.6); on plots, cross-validated RMSE 4.36" in text
    assert "Take care: Only 12 plots" in text and "Take care: The species of single trees" in text
    assert "Basal area: only 7 plots have it" in text and "Volume is not known" in text


def test_products_of_overlapping_stands_add_up_to_the_overall_volume(made_up, tmp_path):
    both = {"stand_id": ["A", "B"]}
    tables = {
        "stand_diameters": pd.DataFrame(both | {"from_dbh_cm": 10, "to_dbh_cm": 15, "stems_ha": 100}),
        "stand_products": pd.DataFrame(both | {"product": ["saw", "pulp"], "volume_total_m3": [600, 200]}),
    }
    contents = with_summary(replace(made_up(["A", "B"]), tables=tables), {"volume_total_m3": 600})
    page = written(contents, tmp_path).read_text("utf-8")
    assert re.findall(r"(?:saw|pulp)<td>(\d+)", page) == ["450", "150"]


def test_species_codes_keep_their_capitals(made_up, tmp_path):
    contents, shares = made_up(["A"]), {"basal_area_share_psme": 0.6, "basal_area_share_red_alder": 0.4}
    tables = {"stand_species": pd.DataFrame({"species": ["PSME", "red alder"]})}
    contents = replace(contents, stands=contents.stands.assign(**shares), tables=tables)
    page = written(with_summary(contents, shares), tmp_path).read_text("utf-8")
    assert "PSME" in page and "Psme" not in page and "Red alder" in page


def test_outlines_keep_holes_parts_and_places(made_up):
    contents = made_up(["holed", "empty", "parted"])
    west, _, _, north = contents.grid.bounds
    square = shapely.box(west, north - 90, west + 90, north)
    parts = shapely.union(square.centroid.buffer(9), shapely.Point(west + 200, north - 50).buffer(20))
    contents.stands.geometry = [square - square.centroid.buffer(10), shapely.Polygon(), parts]
    drawn = ReportMap.of(contents)
    areas = []
    for line in drawn.outlines.split("\n"):
        rings = [np.array(re.findall(r"-?\d+", ring), int).reshape(-1, 2) for ring in line.split("M")[1:]]
        shapes = [shapely.Polygon(ring.cumsum(axis=0) * drawn.sheet.step) for ring in rings]
        areas.append([shape.area / np.pi for shape in shapes])
    assert areas[0] == pytest.approx([8100 / np.pi, 100], rel=0.01) and areas[1] == []
    assert sorted(areas[2]) == pytest.approx([81, 400], rel=0.01)
    assert shapes[np.argmax(areas[2])].centroid.coords[0] == pytest.approx((200, 50), abs=0.1)


def test_terrain_is_lit_from_the_north_west_and_holes_are_clear(made_up, tmp_path):
    south, east = np.mgrid[-50:50, -50:50]
    hill = -0.5 * np.hypot(south, east)[None]
    hill[0, :10, 90:] = np.nan
    write_raster(Raster(hill, Grid(500_000, 6_700_000, 1, 1, 100, 100), None, ["z"]), tmp_path / "dtm.tif")
    terrain = ReportMap.of(replace(made_up(["A"]), rasters={"dtm": tmp_path / "dtm.tif"})).layers[-1]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(terrain.picture.split(",")[1])))).astype(int)
    assert pixels[25, 25, 0] > pixels[25, 75, 0] + 20 > pixels[75, 75, 0] + 40
    assert terrain.legend.label == "Terrain elevation (m)" and terrain.legend.ramp.low <= -33
    assert pixels[5, 95, 3] == 0 and pixels[50, 50, 3] == 255


def test_thousands_of_detailed_stands_can_still_be_sent(made_up, tmp_path):
    page = written(made_up([f"S{number}" for number in range(MOST_STANDS + 1)], corners=64), tmp_path)
    assert page.stat().st_size < 4e6 and f"first {MOST_STANDS:,} stands" in page.read_text("utf-8")


def test_nothing_tells_where_the_plots_are_unless_asked(made_up, tmp_path):
    def page(east, shows_plots):
        contents = made_up(["a", "b", "c"])
        ids = [f"E{east}_{number}" for number in range(12)]
        plots = contents.modelled.plots.assign(plot_id=ids, status=["ok"] * 11 + ["disturbed"], moved=True)
        plots["x"] += east
        contents.stands.loc[east // 100, "estimator"] = "greg"
        contents.summary["field"]["plots_with_no_trees"] = ids[:1]
        contents.summary["field"]["positions"] = {"sure": 12, "moved": 12, "median_shift_m": 2.0}
        contents = replace(
            contents, modelled=replace(contents.modelled, plots=plots), shows_plots=shows_plots
        )
        return written(contents, tmp_path).read_text(encoding="utf-8")

    assert page(0, False) == page(200, False)
    assert "Plot E200_3" in page(200, True)


def test_the_canopy_figure_does_not_pass_for_top_height(made_up, tmp_path):
    page = written(made_up(["a"]), tmp_path).read_text(encoding="utf-8")
    assert "Mean canopy height" in page and "dominant height" not in page.lower()
