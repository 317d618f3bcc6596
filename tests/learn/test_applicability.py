import numpy as np

from silvarum.learn.applicability import Applicability


def test_a_few_plots_with_tied_stem_counts_still_flag_strange_cells():
    random = np.random.default_rng(2)  # here one feature's importance rounds to -6e-11
    features, stems_ha = random.normal(size=(12, 60)), random.integers(12, 25, 12) * 39.297
    known = Applicability.fit(features, stems_ha, np.arange(12))
    assert np.isfinite(known.weights).all() and known.reach > 0
    assert not known.outside(features).any() and known.outside(features + 9).all()
