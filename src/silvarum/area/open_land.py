"""Stocking under a canopy that is sparser or lower than the plots', down to none on bare land.

A regression knows only its plots, and gives a clearcut the stocking of the thinnest of them. But stocking is
near cover times a power of height, which holds down to no cover at all.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from silvarum.area import stocking
from silvarum.learn.variables import Numbers


class _MetricKind(NamedTuple):
    bare: float  # the most that bare land shows
    edges: tuple[float, float]  # between which a fade may begin
    highest: tuple[float, float]  # between which the plots' largest lies, if the metric is what its name says


_COVER_PERCENT = _MetricKind(1.0, (5.0, 25.0), (10.0, 101.0))
_COVER_FRACTION = _MetricKind(0.01, (0.05, 0.25), (0.1, 1.01))
_MEAN_HEIGHT_M = _MetricKind(0.2, (1.0, 5.0), (1.0, 150.0))
_HEIGHT_M = _MetricKind(2.0, (2.001, 8.0), (4.0, 400.0))  # heights in feet pass too
_PLOTS_TO_LEARN_FROM = 5  # a stack knows a canopy only where this many plots have as little
_DENSE_PLOT_WEIGHT = 0.1  # in the law, which is for the sparse ones
_LAW_ERROR = 1.6  # the factor by which the law may be off, at the heights of its plots
_LAW_REACH = 1.5  # times the fullest plot. A mast over a clearing would raise the law without end


@dataclass(frozen=True)
class CanopyGauge:
    """A predictor that vanishes with the canopy. Land is bare up to `bare`, and forest from `edge`."""

    name: str
    bare: float
    edge: float

    def read(self, predictors: pd.DataFrame) -> np.ndarray:
        """A gap says nothing of open land, so it counts as forest."""
        values = predictors[self.name].to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(values), values, self.edge)

    def ramp(self, predictors: pd.DataFrame, start: float, end: float) -> np.ndarray:
        return ((self.read(predictors) - start) / (end - start)).clip(0, 1)


@dataclass(frozen=True)
class CanopyLaw:
    """Stocking = `rate` x cover x height ^ `exponent`."""

    rate: float
    exponent: float
    lowest_height: float  # of its plots
    ceiling: float | None = None  # the most that it predicts

    @classmethod
    def fit(
        cls, cover: np.ndarray, height: np.ndarray, observed: np.ndarray, weights: np.ndarray
    ) -> CanopyLaw:
        """By Poisson quasi-likelihood, which keeps the plots' sum and takes plots with no trees."""
        shares = weights * observed / (weights @ observed)

        def deviance(exponent: float) -> float:
            return np.log(weights @ (cover * height**exponent)) - exponent * shares @ np.log(height)

        exponent = minimize_scalar(deviance, bounds=(-2, 2.5)).x if np.ptp(height) else 0.0
        rate = weights @ observed / (weights @ (cover * height**exponent))
        return cls(float(rate), float(exponent), float(height.min()), float(_LAW_REACH * observed.max()))

    def predict(self, cover: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Stems rise as trees get shorter, but only down to the smallest that a crew counts. So no rise is
        followed below the plots."""
        held = height.clip(self.lowest_height) if self.exponent < 0 else height
        return (self.rate * cover * held**self.exponent).clip(0, self.ceiling)

    def most(self, cover: np.ndarray, height: np.ndarray) -> np.ndarray:
        """The most that is plausible: further from the law, the further the canopy is below every plot's."""
        error = _LAW_ERROR * (self.lowest_height / height).clip(1, 3)
        return error * self.rate * cover * height**self.exponent


@dataclass(frozen=True)
class OpenLand:
    """Takes a regression's estimates to zero with the canopy: by way of `law`, or else in proportion."""

    cover: CanopyGauge | None  # or the mean height, which is in proportion to it
    height: CanopyGauge | None
    law: CanopyLaw | None = None

    @classmethod
    def beyond(cls, numbers: Numbers) -> OpenLand | None:
        """A fade that begins below the plots' range. None if no predictor is known to measure the canopy."""
        cover = _gauge(numbers, stocking.COVERS, _COVER_PERCENT, _COVER_FRACTION)
        cover = cover or _gauge(numbers, stocking.MEAN_HEIGHTS, _MEAN_HEIGHT_M)
        height = _gauge(numbers, stocking.TOP_HEIGHTS, _HEIGHT_M)
        upper = _gauge(numbers, stocking.UPPER_HEIGHTS, _HEIGHT_M)
        if upper and cover and stocking.matching(stocking.COVERS, [cover.name]):
            upper = replace(upper, bare=0.0)  # under scattered trees, a percentile is on the ground
        height = height or upper
        return cls(cover, height) if cover or height else None

    def with_law(self, predictors: pd.DataFrame, observed: np.ndarray) -> OpenLand:
        """Fit the law to the plots, and let it take over where they thin out."""
        has_canopy = self.presence(predictors) > 0
        predictors, observed = predictors[has_canopy], observed[has_canopy]
        if len(observed) < _PLOTS_TO_LEARN_FROM or not observed.any():
            return self

        def moved(gauge: CanopyGauge) -> CanopyGauge:
            values = np.sort(gauge.read(predictors))
            edge = min(values[_PLOTS_TO_LEARN_FROM - 1], 0.6 * np.median(values))
            return replace(gauge, edge=float(max(edge, gauge.edge, 2 * gauge.bare)))

        land = OpenLand(self.cover and moved(self.cover), self.height and moved(self.height))
        weights = np.maximum(1 - land._trust(predictors), _DENSE_PLOT_WEIGHT)
        return replace(land, law=CanopyLaw.fit(*land._canopy(predictors), observed, weights))

    @property
    def gauges(self) -> list[CanopyGauge]:
        return [gauge for gauge in (self.cover, self.height) if gauge]

    def adjust(self, estimates: np.ndarray, predictors: pd.DataFrame) -> np.ndarray:
        if self.law is None:
            return estimates * self.fade(predictors)
        trust = self._trust(predictors)
        by_law = self.law.predict(*self._canopy(predictors))
        return self.presence(predictors) * (trust * estimates + (1 - trust) * by_law)

    def bounds(
        self, predicted: np.ndarray, lower: np.ndarray, upper: np.ndarray, predictors: pd.DataFrame
    ) -> tuple[np.ndarray, np.ndarray]:
        """The plots' errors shrink as those of a count of trees do, and the law's own are added."""
        scale = np.sqrt(self.fade(predictors))
        below, above = scale * (predicted - lower), scale * (upper - predicted)
        if self.law is not None:
            canopy = self._canopy(predictors)
            share = self.presence(predictors) * (1 - self._trust(predictors))
            by_law = self.law.predict(*canopy)
            below = np.hypot(below, share * by_law * (1 - 1 / _LAW_ERROR))
            above = np.hypot(above, share * (self.law.most(*canopy) - by_law))
        return predicted - below, predicted + above

    def presence(self, predictors: pd.DataFrame) -> np.ndarray:
        """0 on bare land, and 1 wherever there is a canopy to speak of."""
        ramps = [each.ramp(predictors, each.bare, 1.5 * each.bare) for each in self.gauges if each.bare]
        return np.prod(ramps, axis=0)

    def is_surely_bare(self, predictors: pd.DataFrame) -> np.ndarray:
        """No cover under a tall canopy may instead be cover in another unit."""
        is_low = self.height is not None and self.height.read(predictors) <= _HEIGHT_M.bare
        return (self.presence(predictors) == 0) & is_low

    def fade(self, predictors: pd.DataFrame) -> np.ndarray:
        """0 on bare land, and 1 in forest like the plots'."""
        ramps = [each.ramp(predictors, each.bare, each.edge) for each in self.gauges if each.bare]
        return np.prod(ramps, axis=0)

    def _trust(self, predictors: pd.DataFrame) -> np.ndarray:
        """The regression's weight against the law."""
        ramps = np.array([each.ramp(predictors, 0.3 * each.edge, each.edge) for each in self.gauges])
        return np.prod(ramps**2 * (3 - 2 * ramps), axis=0)

    def _canopy(self, predictors: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        ones = np.ones(len(predictors))
        cover = self.cover.read(predictors).clip(0) if self.cover else ones
        return cover, self.height.read(predictors).clip(_HEIGHT_M.bare) if self.height else ones


def _gauge(numbers: Numbers, patterns: tuple[str, ...], *kinds: _MetricKind) -> CanopyGauge | None:
    """The best predictor whose name and values both fit. Class codes or z-scores may have such names."""
    for name in stocking.matching(patterns, numbers.names):
        place = list(numbers.names).index(name)
        for bare, edges, (least, most) in kinds:
            if least < numbers.high[place] <= most and numbers.mean[place] > 2 * bare:
                return CanopyGauge(name, bare, float(np.clip(0.8 * numbers.low[place], *edges)))
    return None
