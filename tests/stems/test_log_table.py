import pickle

import numpy as np
import pandas as pd
import pytest

import silvarum
from silvarum.estimation.yields import Yields
from silvarum.stems.data import Trees
from silvarum.stems.products import Products

PRODUCTS = pd.DataFrame(
    {
        "product": ["veneer", "saw", "pulp"],
        "species": ["oak", "", ""],
        "length_m": [2.6, 4.9, 3],
        "min_top_cm": [22, 16, 7],
        "price": [900, 70, 30],
        "rule": ["doyle", "", ""],
    }
)


@pytest.fixture(scope="module")
def yields(simulated):
    stems = pd.concat([simulated(15, power=0.5, species="pine"), simulated(15, power=0.9, species="fir")])
    taper = silvarum.taper_fit(stems, form="monotone", bark_ratio=0.9).model
    return Yields(taper, products=Products.read(PRODUCTS))


@pytest.fixture(scope="module")
def trees():
    random = np.random.default_rng(0)
    dbh = random.lognormal(np.log(26), 0.25, 4000)
    height = 1.3 + 38 * np.exp(-18 / (dbh + 7) + random.normal(0, 0.08, len(dbh)))
    return Trees.of(dbh, height, random.choice(["Pine", "fir", "oak", "elm"], len(dbh)))


def test_the_table_gives_each_species_the_totals_of_cutting_every_tree(yields, trees):
    exact, table = (each.of(trees).trees for each in (yields, yields.with_log_table()))
    assert table.dtypes.equals(exact.dtypes)
    assert table.volume_m3.equals(exact.volume_m3)
    assert (table.log_volume_m3 <= table.volume_m3).all()
    assert (table.log_volume_m3 / exact.log_volume_m3 - 1).abs().median() < 0.005
    sums = [each.groupby(trees.species).sum() for each in (table, exact)]
    pd.testing.assert_frame_equal(*sums, rtol=0.01, check_exact=False, check_dtype=False)


def test_a_trees_logs_do_not_depend_on_the_other_trees_or_the_process(yields, trees):
    volume = np.ones(len(trees))
    together = pd.DataFrame(yields.with_log_table().log_table.totals(trees, volume))
    sent = pickle.loads(pickle.dumps(yields.with_log_table().log_table))
    for rows in (np.array([77]), np.arange(300)[::-1]):
        alone = pd.DataFrame(sent.totals(trees.take(rows), volume[rows]), rows)
        assert alone.equals(together.loc[rows])


@pytest.mark.parametrize("sizes", [([], []), ([np.nan, 0, 0.2, 5], [20, 0.4, 1.3, 2])])
def test_trees_of_no_size_have_no_logs(yields, sizes):
    exact, table = (each.of(Trees.of(*sizes)).trees for each in (yields, yields.with_log_table()))
    pd.testing.assert_frame_equal(table, exact)
