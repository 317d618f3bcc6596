"""What a run hands to its report."""

import geopandas as gpd
import numpy as np
import pytest

import silvarum
from silvarum.simulate import write_scan


def test_a_reprojected_survey_with_no_stand_map_is_covered_and_dated_by_its_pulses(site, tmp_path):
    july_2021 = (np.datetime64("2021-07-15") - np.datetime64("1980-01-06")) / np.timedelta64(1, "s") - 1e9
    cloud = site.cloud.having(gps_time=july_2021 + site.cloud["gps_time"] % 1000)
    path = write_scan(tmp_path / "a.laz", cloud)
    with path.open("r+b") as file:
        file.seek(6)  # the header's flags: standard GPS time, and a CRS in WKT
        file.write(bytes([0b10001]))
    result = silvarum.inventory(path, to_crs="EPSG:32634", crowns="none", output=tmp_path / "out")
    stand = gpd.read_file(tmp_path / "out" / "stands.gpkg").iloc[0]
    assert stand["area_ha"] == pytest.approx(4.8, rel=0.01) and stand["covered_share"] > 0.99
    assert "under 90%" not in result.text
    assert "Flown: July 2021</p>" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_the_report_has_the_dates_and_warnings_but_no_plots_name(site, tmp_path):
    plots = site.field.plots.assign(plot_id="Secret" + site.field.plots["plot_id"], date="2024-06-03")
    plots.loc[0, ["x", "date"]] = [plots["x"][0] + 900, "2022-01-01"]  # off the scan, so not used
    plots.loc[1, "date"] = "2024-08-20"
    plots.assign(basal_area_m2_ha=np.linspace(15, 35, len(plots))).to_csv(tmp_path / "p.csv", index=False)
    options = {"crowns": "none", "budget": 1, "flight_date": "2023", "output": tmp_path / "out"}
    result = silvarum.inventory(site.points / "forest.laz", plots=tmp_path / "p.csv", **options)
    assert result.summary["dates"] == {"flight": ["2023", "2023"], "field_work": ["2024-06", "2024-08"]}
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "1 in all, not named here" in page and "Secret" not in page and tmp_path.name not in page
