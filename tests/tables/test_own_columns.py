import datetime

import numpy as np
import pandas as pd
import pytest

import silvarum
from silvarum.tables.extend import own_columns
from silvarum.tables.read import read_table

CLEAN = 'tree,dbh_cm,height_m,x,code,note\n007,30.5,25,500100.50,01,"bent, dead top"\n008,20,18.5,NA,02,\n'
SEMICOLONS = (
    "tree;dbh_cm;height_m;x;code;note\n007;30,5;25;500.100,50;01;bent, dead top\n008;20;18,5;NA;02;\n"
)


@pytest.fixture(scope="module")
def models():
    height = np.linspace(10, 30, 20)
    trees = pd.DataFrame({"tree": range(20), "height_m": height, "dbh_cm": 1.2 * height + np.sin(height)})
    stems = pd.concat(
        trees.assign(h_m=share * height, d_cm=1.1 * (1 - share) * trees["dbh_cm"])
        for share in (0.02, 0.2, 0.4, 0.6, 0.8)
    )
    return {
        "taper": silvarum.taper_fit(stems).model,
        "dbh": silvarum.trees_dbh(allometry=trees).model,
        "area": silvarum.model_fit(trees, target="dbh_cm", predictors=["height_m"], budget=1).model,
    }


COMMANDS = {
    "taper": lambda model, table, output: silvarum.taper_predict(model, table, output=output),
    "dbh": lambda model, table, output: silvarum.trees_dbh(table, model=model, output=output),
    "area": lambda model, table, output: silvarum.model_predict(model, table, output=output),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_an_extended_table_is_that_of_the_clean_file(models, write, tmp_path, command):
    outputs = []
    for text in (CLEAN, SEMICOLONS):
        COMMANDS[command](models[command], write(text), tmp_path / "out.csv")
        outputs.append((tmp_path / "out.csv").read_text())
    assert outputs[0] == outputs[1]
    assert outputs[1].splitlines()[1].startswith('007,30.5,25,500100.50,01,"bent, dead top",')


def test_upper_diameters_find_their_trees_without_the_leading_zeros(models, write):
    def volumes(tree):
        upper = None if tree is None else pd.DataFrame({"tree": [tree], "h_m": [8], "d_cm": [15]})
        return silvarum.taper_predict(models["taper"], write(CLEAN), upper=upper).table["predicted_volume_m3"]

    assert volumes(7)[0] == volumes("007")[0] < volumes(None)[0]


def test_ids_and_lists_of_codes_stay_as_typed(write):
    assert own_columns(read_table(write("plot_id;x\n1,10;2,5\n"))).to_numpy().tolist() == [["1,10", "2.5"]]
    listed = read_table(write('x,y,damage\n1.5,2.5,"1,2"\n'))
    assert own_columns(listed)["damage"].tolist() == ["1,2"]
    listed.numbers("damage")
    assert own_columns(listed)["damage"].tolist() == ["1.2"]


def test_a_workbooks_dates_get_no_time_of_day(tmp_path):
    pd.DataFrame({"date": [datetime.date(2024, 5, 13)]}).to_excel(tmp_path / "plots.xlsx", index=False)
    assert own_columns(read_table(tmp_path / "plots.xlsx"))["date"].tolist() == ["2024-05-13"]
