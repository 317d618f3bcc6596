"""Heights that no forest has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from silvarum.canopy.proportions import TALLEST_CANOPY
from silvarum.engine.assemble import tallied
from silvarum.engine.job import Stage, Workload, workload_of
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.errors import InputError
from silvarum.geo.grid import STEPS_PER_METRE
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.points.classes import IS_STRUCTURE

_STRAYS, _STRAY_SHARE = 100, 0.02  # up to so many points, or such a share, may be birds, haze or overhangs


@dataclass(frozen=True)
class WithinNature:
    """Runs the stage that gives heights, and counts the points above any canopy. It may leave them out."""

    stage: Stage
    leaves_out: bool

    @property
    def name(self) -> str:
        return self.stage.name

    @property
    def workload(self) -> Workload | None:
        return workload_of(self.stage)

    def __call__(self, view: View) -> Arrays:
        entry = self.stage(view)
        limit = round(TALLEST_CANOPY * STEPS_PER_METRE)
        if entry["height"].max(initial=0) <= limit:
            return entry
        kept = entry.get("kept", view.own["kept"])
        high = kept & (entry["height"] > limit) & ~IS_STRUCTURE[view.own["classification"]]
        count = np.count_nonzero(high)
        if self.leaves_out:
            entry = entry | {"kept": kept & ~high} | tallied(too_high=count)
        return entry | tallied(above_any_canopy=count)


def require_natural_heights(tally: Mapping[str, int], options: SurveyOptions) -> None:
    """Stop if more than a few stray points stand higher than any tree. `tally` has the run's counts."""
    high = tally.get("above_any_canopy", 0)
    total = tally.get("used", 0) + tally.get("too_high", 0)
    if high <= max(_STRAYS, _STRAY_SHARE * total):
        return
    if options.normalised:
        cause = "If z is elevation, leave out --normalised; if it is in feet, add --z-unit ft."
    elif options.dtm is not None:
        cause = "Check the unit, datum and nodata of the raster given with --dtm."
    else:
        cause = "If z is in feet, add --z-unit ft; if the ground class lies too low, add --reclassify."
    raise InputError(
        f"{high / total:.0%} of the points are over {TALLEST_CANOPY:g} m above the ground, and no tree is so "
        f"tall. {cause} If they are cloud, class them as noise. --no-examine takes the heights as they are."
    )
