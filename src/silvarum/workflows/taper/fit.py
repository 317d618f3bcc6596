"""`silvarum taper fit`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from silvarum.errors import InputError, require_choice
from silvarum.outputs import protect_inputs, require_distinct, staged_file
from silvarum.stems.bark import Bark
from silvarum.stems.data import BREAST_HEIGHT, Trees
from silvarum.stems.fitting import TaperFit, fit_stems, report_realism
from silvarum.stems.forms import FORMS, Fit, published
from silvarum.stems.measurements.read import checked_breast_height
from silvarum.stems.model import TaperModel
from silvarum.stems.realism import SizeGrid, violations
from silvarum.tables.write import check_table_output, write_table
from silvarum.workflows.options.groups import with_options
from silvarum.workflows.taper.options import TaperOptions

if TYPE_CHECKING:
    from silvarum.arguments import OutputPath, Renames, TableSource

_USUAL_TREES = Trees.of([15, 15, 50, 50], [12, 18, 22, 32])  # the corners of the sizes to test, with no stems


@with_options(TaperOptions)
def taper_fit(
    stems: TableSource | None = None,
    *,
    output: OutputPath | None = None,
    form: str = "auto",
    coefficient: Renames | None = None,
    bark_ratio: float | None = None,
    volumes: OutputPath | None = None,
    **options: Any,
) -> TaperFit:
    """Fit a taper model to measured stems, and validate it by tree.

    Parameters
    ----------
    stems
        A table with tree, dbh_cm, height_m, h_m and d_cm, and optionally species and dib_cm or bark_mm.
    output
        The model file to write.
    form
        auto (the monotone network, or a realistic equation that clearly beats it), monotone, network,
        network-paper, network-adaptive, max-burkhart or kozak. An equation's name may end in -car1,
        -car1-dummies, -itsur, -itsur-car1 or -mixed.
    coefficient
        A published coefficient, as in b1=-3.03; give each one. Stems are then optional, and only validate it.
    bark_ratio
        Diameter under bark over that with bark, where bark was not measured.
    volumes
        A CSV or .xlsx file for each tree's measured volume.
    """
    require_choice("--form", form, FORMS)
    shared = TaperOptions(**options)
    fitting = shared.fitting()
    protect_inputs([Path(path) for path in (output, volumes) if path], [stems])
    check_table_output(volumes)
    require_distinct(output=output, volumes=volumes)
    bark = None if bark_ratio is None else Bark.given(bark_ratio)
    entered = published(form, coefficient) if coefficient else None
    if stems is None:
        result = _entered(entered, bark, shared.breast_height)
    else:
        result = fit_stems(shared.read(stems), entered or form, fitting, bark)
    with ExitStack() as outputs:
        if output is not None:
            result.model.save(outputs.enter_context(staged_file(output, [stems])))
        if volumes is not None:
            write_table(result.trees, outputs.enter_context(staged_file(volumes, [stems])))
    return result


def _entered(fit: Fit | None, bark: Bark | None, breast_height: float | None) -> TaperFit:
    if fit is None:
        raise InputError("Give a table of stems, or an equation's --form and each --coefficient NAME=VALUE.")
    breast_height = BREAST_HEIGHT if breast_height is None else checked_breast_height(breast_height)
    model = TaperModel(fit.form, fit.curve, breast_height, bark=bark)
    found = violations(fit.curve, SizeGrid.among(_USUAL_TREES), breast_height)
    summary = {"form": fit.form, "coefficients": "as given", **report_realism(fit, found)}
    return TaperFit(model, pd.DataFrame(), pd.DataFrame(), None, None, summary)
