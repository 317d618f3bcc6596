"""Every form of taper model by name, and how each is fitted and validated."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import get_args

import numpy as np
import pandas as pd

from silvarum.errors import InputError, listing, require_choice
from silvarum.learn.folds import Mapper
from silvarum.stems.curves import Curve
from silvarum.stems.data import Stems
from silvarum.stems.networks.monotone_fit import fit_monotone
from silvarum.stems.networks.options import NetworkOptions
from silvarum.stems.networks.plain import NetworkPair
from silvarum.stems.networks.search import NetworkSearch, diameter_task, volume_task
from silvarum.stems.parametric import estimators, kozak, max_burkhart, mixed
from silvarum.stems.parametric.anchored import Anchored
from silvarum.stems.parametric.max_burkhart import Response
from silvarum.stems.parametric.regression import SectionRegression, TaperEstimate
from silvarum.stems.validation import Predictions, cross_validate, own_folds

EQUATIONS = ("max-burkhart", "kozak")
ESTIMATORS: dict[str, Callable[[SectionRegression, Sequence[float]], TaperEstimate]] = {
    "": lambda problem, cuts: estimators.least_squares(problem),
    "-car1": lambda problem, cuts: estimators.car1_likelihood(problem),
    "-car1-dummies": estimators.car1_dummies,
    "-itsur": lambda problem, cuts: estimators.itsur(problem),
    "-itsur-car1": estimators.itsur,
    "-mixed": lambda problem, cuts: mixed.tree_effects(problem),
}
NETWORKS = ("network", "network-paper", "network-adaptive")
FORMS = ("auto", "monotone", *(name + way for name in EQUATIONS for way in ESTIMATORS), *NETWORKS)
FEWEST_TO_VALIDATE = 3
FEWEST_TO_CHOOSE = 8


@dataclass(frozen=True)
class FitOptions:
    response: Response = "ratio"
    car_cuts: Sequence[float] = estimators.CAR_CUTS
    networks: NetworkOptions = field(default_factory=NetworkOptions)
    seed: int = 0
    mapper: Mapper = map
    # Given by a study, so that forms which start from the same search of the same trees run it once.
    searches: dict[Hashable, list[NetworkSearch]] | None = None

    def __post_init__(self) -> None:
        require_choice("--response", self.response, get_args(Response))
        if not all(low < high for low, high in pairwise([0, *self.car_cuts, 1])):
            raise InputError(
                f"--car-cuts are rising relative heights between 0 and 1, not {list(self.car_cuts)}."
            )
        if self.seed < 0:
            raise InputError(f"--seed must be 0 or more, not {self.seed}.")


@dataclass(frozen=True, eq=False)
class Fit:
    """`sizes` are the numbers of parameters behind diameter and behind volume."""

    form: str
    curve: Curve
    sizes: tuple[int, int]
    estimate: TaperEstimate | None = None
    search: pd.DataFrame | None = None
    validation: Predictions | None = None  # where fitting needed it anyway


def fit_form(stems: Stems, form: str, options: FitOptions) -> Fit:
    require_choice("--form", form, FORMS)
    if form == "auto":
        return _best_realistic(stems, options)
    if form == "monotone":
        network = fit_monotone(stems, options.seed)
        size = sum(
            each.size for each in (network.first, network.second, network.hidden_bias, network.output_bias)
        )
        return Fit(form, network, (size, size))
    if form in NETWORKS:
        return _networks(stems, form, options)
    equation = next(name for name in EQUATIONS if form.startswith(name))
    problem = (
        kozak.regression(stems) if equation == "kozak" else max_burkhart.regression(stems, options.response)
    )
    return _estimated(form, problem, ESTIMATORS[form.removeprefix(equation)](problem, options.car_cuts))


def published(form: str, coefficients: Mapping[str, object]) -> Fit:
    """An equation with coefficients from elsewhere."""
    require_choice("With --coefficient, --form", form, EQUATIONS)
    names = kozak.NAMES if form == "kozak" else max_burkhart.NAMES
    given = {
        name.lower(): str(value).replace("−", "-").replace(",", ".") for name, value in coefficients.items()
    }
    if set(given) != set(names):
        raise InputError(
            f"{form} has the coefficients {listing(names, 9)}, not {listing(given, 12)}. Give each one."
        )
    values = pd.to_numeric(np.array([given[name] for name in names], object), errors="coerce").astype(float)
    for name, value in zip(names, values, strict=True):
        if not np.isfinite(value):
            raise InputError(f"--coefficient {name}={given[name]} is not a number.")
    if form == "kozak":
        return Fit(form, kozak.Kozak(values), (0, 0))
    if not 0 < values[4:].min() <= values[4:].max() < 1:
        raise InputError(
            f"The joins a1 and a2 are relative heights between 0 and 1, not {listing(values[4:])}."
        )
    return Fit(form, max_burkhart.MaxBurkhart(values), (0, 0))


def _estimated(form: str, problem: SectionRegression, estimate: TaperEstimate) -> Fit:
    size = len(problem.names)
    return Fit(form, problem.curve(estimate.values[:size]), (size, size), estimate)


def _networks(stems: Stems, form: str, options: FitOptions) -> Fit:
    if not stems.has_profiles or len(stems) < 5:
        raise InputError("The plain networks need 5 or more trees with sections. Use the default form.")
    chosen = options.networks
    if form == "network-adaptive":
        chosen = replace(chosen, optimiser="adaptive")
    done = {} if options.searches is None else options.searches
    key = (chosen.optimiser, *stems.ids)
    if key not in done:
        tasks = (diameter_task(stems, options.seed), volume_task(stems, options.seed))
        done[key] = [NetworkSearch.run(task, chosen, options.seed, options.mapper) for task in tasks]
    searches = [each.corrected(options.mapper) for each in done[key]] if form == "network" else done[key]
    diameter, volume = (each.winner for each in searches)
    return Fit(
        form,
        NetworkPair(diameter, volume),
        (diameter.network.size, volume.network.size),
        search=pd.concat([each.table() for each in searches], ignore_index=True),
    )


def _anchored(stems: Stems, equation: str) -> Fit:
    problem = (
        kozak.regression(stems) if equation == "kozak" else max_burkhart.regression(stems, "diameter", 1)
    )
    fit = _estimated(f"{equation}, anchored at DBH", problem, estimators.least_squares(problem))
    return replace(fit, curve=Anchored.to(stems, fit.curve))


def _best_realistic(stems: Stems, options: FitOptions) -> Fit:
    """The monotone network, unless an equation clearly beats it on unseen trees and is realistic."""
    best = fit_form(stems, "monotone", options)
    if len(stems) < FEWEST_TO_CHOOSE or not stems.has_profiles:
        return best
    folds = own_folds(stems, options.seed)
    to_beat = cross_validate(stems, folds, lambda part: fit_monotone(part, options.seed))
    for equation in EQUATIONS:
        try:
            rival = _anchored_validation(stems, folds, equation)
        except InputError:  # too few sections for it
            continue
        if rival.clearly_beats(to_beat):
            fit = _anchored(stems, equation)
            if isinstance(fit.curve, Anchored) and fit.curve.is_realistic():
                best, to_beat = fit, rival
    return replace(best, validation=to_beat)


def _anchored_validation(stems: Stems, folds: np.ndarray, equation: str) -> Predictions:
    return cross_validate(stems, folds, lambda part: _anchored(part, equation).curve)
