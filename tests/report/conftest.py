import html
import json
import os
import re
import shutil
import subprocess

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from silvarum.area.assessment import scores_by
from silvarum.area.field.totals import BASAL_AREA
from silvarum.geo.grid import Grid
from silvarum.report.inventory.contents import Contents, Modelled

WEST, NORTH = 500_000, 6_700_000


@pytest.fixture(scope="session")
def made_up():
    """A report's contents for round stands, 100 m apart in rows of 70, whose basal area is 10, 20, 30..."""

    def make(names, corners=8, **survey):
        name, number = BASAL_AREA.column, np.arange(len(names))
        centres = shapely.points(WEST + 50 + 100 * (number % 70), NORTH - 50 - 100 * (number // 70))
        means = 10.0 + 10 * (number % 12)
        figures = {name: means, f"{name}_lower": means - 2, f"{name}_upper": means + 3}
        figures |= {"area_ha": 0.8, "forest_area_ha": 0.8, "covered_share": 1.0, "extrapolated_share": 0.0}
        figures |= {"dominant_height_m": 20.0, "cover_percent": 80.0, "basal_area_total_m2": 0.8 * means}
        stands = gpd.GeoDataFrame(
            {"stand_id": names, **figures, "estimator": "model-based"},
            geometry=shapely.buffer(centres, 50, quad_segs=corners // 4),
            crs=32633,
        )
        plots = pd.DataFrame({name: np.arange(12.0), f"{name}_cv": np.arange(12.0) + 1, "status": "ok"})
        plots = plots.assign(plot_id=names[0], x=WEST + 20, y=NORTH - 50, kind=["fir", "oak"] * 6)
        accuracy = scores_by(plots, ["kind"], name, f"{name}_cv").assign(attribute=name)
        summary = {
            "version": "1",
            "survey": {"files": 1, "crs": None, "points": {"used": 9}, "ground": "given", "left_out": {}}
            | {"notes": [], "skipped_files": [], **survey},
            "acquisitions": [],
            "cell_m": 10,
            "level": 0.95,
            "covariates": [],
            "field": {"plots": 12, "status": {"ok": 12}},
            "cross_validation": {name: {"n": 12, "r2": 0.9, "rmse": 1.0, "near_plot_pairs": 3}},
            "stands": len(names),
            "overall": stands[list(figures)].mean().to_dict(),
        }
        grid = Grid.covering(tuple(stands.total_bounds), 10)
        noise = np.random.default_rng(0).uniform(0, 40, grid.shape)
        screens = pd.DataFrame({"screen": ["position"], "rule": ["at most 3.57 m"]})
        modelled = Modelled([BASAL_AREA], plots, accuracy, screens)
        return Contents(summary, stands, {"canopy": noise, "basal_area": noise}, grid, modelled, "metric")

    return make


@pytest.fixture
def in_browser(tmp_path):
    """Open a page in headless Chromium, run a function body there, and give back what it returns."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--window-size=1300,1000"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def run(page, script, width=1200):
        watch = """<head><script>const faults = []; window.alert = () => faults.push("alert");
            window.onerror = (message) => faults.push(message);
            addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));</script>"""
        probe = f"""<script>onload = () => {{ let value; try {{ value = (() => {{ {script} }})(); }}
            catch (error) {{ faults.push(error.stack); }}
            setTimeout(() => (top.document.title = JSON.stringify({{ value, faults }})), 100); }};</script>"""
        copy = tmp_path / "probed.html"
        probed = html.escape(page.read_text("utf-8").replace("<head>", watch, 1) + probe)
        frame = (
            f'<iframe width="{width}" height="850" srcdoc="{probed}">'  # no window is as narrow as a phone
        )
        copy.write_text(f'<meta charset="utf-8"><title></title>{frame}</iframe>', "utf-8")
        command = [program, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=2000"]
        shown = subprocess.run(
            [*command, "--dump-dom", copy.as_uri()], capture_output=True, encoding="utf-8", timeout=180
        )
        answer = json.loads(html.unescape(re.search("<title>(.*?)</title>", shown.stdout)[1]))
        assert answer["faults"] == []
        return answer["value"]

    return run
