import pytest

from silvarum import InputError
from silvarum.tables.read import read_table

HEADER = "plot_id;species;dbh_cm\n"
TREES = ["1;fir;10,5\n", "1;oak;20\n", "2;fir;31\n"]


@pytest.mark.parametrize(
    "rows",
    [
        [*TREES, "Total;;61,5\n", "Mean;;20,5\n"],
        [*TREES, "Min;;10,5\n", "Mean;;20,5\n", "SD;;10,3\n", "n;;3\n"],
        [*TREES, "Total général;;61,5\n"],
        [*TREES, "Total (3 trees);;61,5\n"],
        [*TREES, "Moyenne :;;20,5\n"],
        [*TREES, ";;61,5\n"],
        [*TREES, "Total of 2 plots;all;61,5\n"],
        [*TREES, "Total;;61,5\n", "\n", "Source: crew 2\n", "* measured with a tape;;\n"],
        [*TREES[:2], "1 Total;;30,5\n", TREES[2], "2 Total;;31\n", "Grand Total;;61,5\n"],
    ],
)
def test_totals_and_notes_are_left_out_and_reported(write, caplog, rows):
    table = read_table(write(HEADER + "".join(rows)), ["dbh_cm"])
    assert table.numbers("dbh_cm").tolist() == [10.5, 20, 31]
    assert "left out" in caplog.text


@pytest.mark.parametrize("last", [";;60\n", "SD;fir;60\n", "Total plantation;fir;60\n", "Summit;;60\n"])
def test_a_row_that_only_resembles_a_total_is_data(write, last):
    assert read_table(write(HEADER + "".join(TREES) + last)).numbers("dbh_cm").tolist() == [10.5, 20, 31, 60]


@pytest.mark.parametrize("units", [";;cm\n", "-;-;[cm]\n", "-;-;-\n"])
def test_a_row_that_repeats_the_units_is_skipped(write, units):
    assert read_table(write(HEADER + units + "".join(TREES))).numbers("dbh_cm").tolist() == [10.5, 20, 31]


@pytest.mark.parametrize(("header", "unit"), [("dbh_cm", "mm"), ("dbh_cm", "m"), ("dbh", "in")])
def test_a_unit_that_the_name_lacks_is_not_lost(write, header, unit):
    with pytest.raises(InputError, match=f"row 2 holds units.*'{header}'.*'{unit}'"):
        read_table(write(f"tree,{header}\n,{unit}\n1,12\n"))


def test_one_column_of_names_is_not_split_at_their_spaces(write):
    table = read_table(write("species\nPicea abies\nAbies alba\n"), ["species"])
    assert table.text("species").tolist() == ["Picea abies", "Abies alba"]
