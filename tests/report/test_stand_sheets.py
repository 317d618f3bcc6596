"""The report as a client uses it, in a browser."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

from silvarum.report.inventory.sections import inventory_page

LONG = "Northern Ridge Compartment of Östra Svartnäs"
HELPERS = """
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent.trim());
const search = (text) => Object.assign(byId("find"), { value: text }).dispatchEvent(new Event("input"));
const printed = () => (dispatchEvent(new Event("beforeprint")), texts("#printed-sheets h2"));
const seen = {};
"""


@pytest.fixture
def page(made_up, tmp_path):
    """Stand n has 10 n stems a hectare in a class of its own, and n m³ of logs. The last is unscanned."""
    names = [*(f"{LONG} {number}" for number in range(1, 9)), "Far"]
    contents, scanned = made_up(names), pd.DataFrame({"stand_id": names[:-1]})
    number = np.arange(1, 9)
    contents.stands.loc[8, ["covered_share", "forest_area_ha", "geometry"]] = [
        0,
        0,
        shapely.box(0, 0, 90, 90),
    ]
    contents.stands.loc[8, contents.stands.filter(like="basal_area").columns] = np.nan
    contents.summary["overall"]["volume_total_m3"] = 36
    tables = {
        "stand_diameters": scanned.assign(
            from_dbh_cm=5 * number, to_dbh_cm=5 * number + 5, stems_ha=10 * number
        ),
        "stand_products": scanned.assign(product="<i>saw", volume_total_m3=1.0 * number),
    }
    inventory_page(replace(contents, tables=tables)).write(tmp_path / "report.html")
    return tmp_path / "report.html"


def test_each_stand_has_its_own_sheet_on_screen_and_paper(page, in_browser):
    seen = in_browser(
        page,
        HELPERS
        + """
        seen.all = printed().length;
        const name = document.querySelectorAll(".open tbody button")[2];
        name.focus();
        document.activeElement.click();
        seen.bars = texts("#sheet[open] .bars tr");
        byId("next").click();
        seen.alone = printed();
        byId("close").click();

        search("nothing");
        seen.none = texts(".open .found");
        search("far");
        seen.filtered = [...new Set(texts(".found")), ...printed()];
        const view = standMap.map.getBounds();
        byId("find").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
        const isStill = view.equals(standMap.map.getBounds());
        seen.far = [...texts("#sheet[open] .notice"), byId("locate").disabled, isStill];
        return seen;
        """,
    )
    assert seen["bars"] == ["15–20 cm stems/ha30.0", "<i>saw m³3.0"]
    assert seen["all"] == 9 and seen["alone"] == [f"Stand {LONG} 4"]
    assert seen["none"][0].startswith("No stand's name has “nothing”")
    assert seen["filtered"][0].startswith("Filtered to the 1 of 9 stands") and seen["filtered"][1:] == [
        "Stand Far"
    ]
    assert seen["far"] == ["This stand lies outside the scan, so it has no figures.", True, True]


def test_nothing_is_clipped_or_overlaps_on_a_phone(page, in_browser):
    seen = in_browser(
        page,
        HELPERS
        + """
        const boxes = (css) => [...document.querySelectorAll(css)].map((it) => it.getBoundingClientRect());
        const overflow = (node) => node.scrollWidth - node.clientWidth;
        seen.names = boxes("#map .name div").map((box) => [box.left, box.right]);
        standMap.choose(3, standMap.map.getCenter());
        seen.widths = [boxes(".leaflet-popup")[0].width, boxes("#map")[0].width];
        seen.overflows = [...document.querySelectorAll("html, .leaflet-popup-content")].map(overflow);
        document.querySelector(".leaflet-popup-content button").click();
        seen.overflows.push(overflow(byId("sheet")));
        seen.sheet = texts("#sheet[open] h2");
        byId("close").click();
        tabs[tables.findIndex((table) => table.title === "Diameters")].click();
        const table = document.querySelector(".open .wide");
        table.scrollLeft = 999;
        seen.scrolled = [table.scrollLeft, boxes(".open tbody th")[0].left];
        return seen;
        """,
        width=390,
    )
    edges = np.ravel(seen["names"])
    assert 0 < len(seen["names"]) < 8 and (np.diff(edges) >= 0).all()
    assert seen["widths"][0] < seen["widths"][1] < 390 and seen["overflows"] == [0, 0, 0]
    assert seen["sheet"] == [f"Stand {LONG} 4"]
    assert seen["scrolled"][0] > 50 and seen["scrolled"][1] >= 0
