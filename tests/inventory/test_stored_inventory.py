"""Models that were stored once must give the same answers ever after.

They were fitted to a simulated forest, and `scan.laz` is another. Never make these files again: if a test
fails, users' models have changed their meaning too.
"""

from pathlib import Path

import pandas as pd
import pytest

import silvarum

STORED = Path(__file__).with_name("stored")


def test_a_stored_inventory_maps_as_it_did():
    result = silvarum.inventory(STORED / "scan.laz", models=STORED / "inventory_1.model")
    when_saved = {
        "basal_area_m2_ha": 41.041,
        "basal_area_m2_ha_upper": 69.574,
        "stems_ha": 706.48,
        "volume_m3_ha": 400.41,
        "basal_area_share_birch": 0.12211,
        "carbon_t_ha": 84.687,
        "log_value_ha": 19_210,
    }
    assert result.stands.loc[0, list(when_saved)].to_dict() == pytest.approx(when_saved, rel=1e-3)
    second_class = result.tables["stand_diameters"].loc[1, ["from_dbh_cm", "to_dbh_cm", "stems_ha"]]
    assert second_class.tolist() == pytest.approx([5, 10, 24.957], rel=1e-3)


def test_a_stored_stack_of_all_six_learners_predicts_as_it_did():
    plots = pd.DataFrame({"zq95": [12, 22], "cover": [55, 85], "zmean": [5, 12]})
    table = silvarum.model_predict(STORED / "area_1.model", plots).table
    assert table["predicted"].tolist() == pytest.approx([9.4432, 37.972], rel=1e-4)
    assert table["upper"].tolist() == pytest.approx([20.327, 48.856], rel=1e-4)
    assert table["extrapolated"].tolist() == [False, True]


def test_a_stored_taper_model_predicts_as_it_did():
    tree = pd.DataFrame({"dbh_cm": [30], "height_m": [24], "h_m": [10]})
    found = silvarum.taper_predict(STORED / "taper_1.model", tree).table.iloc[0]
    assert (found["predicted_volume_m3"], found["predicted_d_cm"]) == pytest.approx(
        (0.70515, 20.218), rel=1e-4
    )


def test_a_stored_dbh_model_predicts_as_it_did():
    found = silvarum.trees_dbh(pd.DataFrame({"height_m": [20.0]}), model=STORED / "dbh_1.model").trees.iloc[0]
    assert (found["predicted_dbh_cm"], found["predicted_dbh_upper_cm"]) == pytest.approx(
        (24.668, 37.049), rel=1e-4
    )
