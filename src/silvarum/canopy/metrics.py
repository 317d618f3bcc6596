"""LiDAR metrics of cells and plots. Those in the set `stdmetrics` have lidR's names and definitions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import numpy as np

from silvarum.canopy.own_metrics import OwnMetric
from silvarum.canopy.samples import CANOPY, DOMINANT_PIXEL, GroupAt, PointGroups
from silvarum.errors import InputError, listing
from silvarum.lists import name_list
from silvarum.points.cloud import GROUND, Cloud

_ALL_FIELDS = ("z", "intensity", "classification", "return_number", "number_of_returns")
_STRATA = (0.5, 2, 5, 10, 15, 20, 30)
_LEAF_LAYERS = (2, *range(5, 65, 5))
_THRESHOLDS = (5, 10, 15, 20, 25)

Formula = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    formula: Formula = field(repr=False)  # of a `PointGroups`, and then of `arguments`
    arguments: tuple[Any, ...] = ()
    fields: tuple[str, ...] = ()  # besides x, y and height


def _entropy(samples: PointGroups) -> np.ndarray:
    """Shannon's evenness of the points over 1 m layers; undefined under 2 m, or with negative heights."""
    top = np.ceil(samples.all.heights.max)
    counts = np.diff(samples.layers, axis=0) * (np.arange(len(samples.layers) - 1)[:, None] < top)
    defined = (samples.all.heights.max >= 2) & (samples.layers[0] == 0) & (top < len(samples.layers))
    return np.where(defined, _shannon(counts) / np.log(top), np.nan)


def _shannon(amounts: np.ndarray) -> np.ndarray:
    # Running sums add in one order, however many empty layers a taller neighbour brings.
    shares = amounts / np.cumsum(amounts, axis=0)[-1]
    return -np.cumsum(shares * np.log(np.where(shares > 0, shares, 1)), axis=0)[-1]


def _cumulative_percent(samples: PointGroups, tenths: int) -> np.ndarray:
    """Of the points strictly between the ground and the highest, those in the lowest tenths of that range."""
    points, top = samples.all, samples.all.heights.max
    low = points.up_to(0)
    # A point right on the limit falls on the side where lidR's binary rounding of centimetres puts it.
    limit = tenths * (np.rint(top * 100) * 0.01 / 10)
    under = np.where(np.rint(limit * 100) * 0.01 < limit, points.up_to(limit), points.below(limit))
    return np.where(top > 0, 100 * (under - low) / (points.below(top) - low), 0)


def _total_intensity(samples: PointGroups) -> np.ndarray:
    return samples.all.intensity_up_to(samples.all.heights.max)


def _intensity_up_to(samples: PointGroups, percent: int) -> np.ndarray:
    return 100 * samples.all.intensity_up_to(samples.all.percentile(percent)) / _total_intensity(samples)


def _ground_intensity(samples: PointGroups) -> np.ndarray:
    intensity = samples.cloud["intensity"].astype(np.uint16, copy=False)
    return (
        100
        * samples.total(intensity * (samples.cloud["classification"] == GROUND))
        / _total_intensity(samples)
    )


def _ground_percent(samples: PointGroups) -> np.ndarray:
    return 100 * samples.total(samples.cloud["classification"] == GROUND) / samples.all.n


def _area(samples: PointGroups) -> np.ndarray:
    """Of the box around the points."""
    west, south, east, north = samples.boxes.T
    return (east - west) * (north - south)


def _stratum(samples: PointGroups, low: float, high: float) -> np.ndarray:
    return samples.all.percent_above(low) - samples.all.percent_above(high)


def _dominant_height(samples: PointGroups) -> np.ndarray:
    mean = samples.mean_by_group(*samples.highest_by_pixel(DOMINANT_PIXEL))
    return np.where(np.isnan(mean), samples.all.heights.max, mean)  # a group may hold no pixel's centre


def _rumple(samples: PointGroups) -> np.ndarray:
    """Canopy surface over ground area, from the triangles that join the centres of neighbouring 1 m cells."""
    owners, top = samples.highest_by_pixel(1.0)
    groups, areas = [], []
    for rows, columns in ((1, 1), (1, -1), (-1, 1), (-1, -1)):  # both ways of cutting each square in two
        owner, z = owners[::rows, ::columns], top[::rows, ::columns]
        whole = (owner[:-1, :-1] == owner[1:, :-1]) & (owner[:-1, :-1] == owner[:-1, 1:])
        groups.append(np.where(whole, owner[:-1, :-1], -1))
        areas.append(np.sqrt(1 + (z[1:, :-1] - z[:-1, :-1]) ** 2 + (z[:-1, 1:] - z[:-1, :-1]) ** 2))
    return samples.mean_by_group(np.array(groups), np.array(areas))


def _foliage_height_diversity(samples: PointGroups) -> np.ndarray:
    heights = np.arange(CANOPY, len(samples.layers) + 1)[:, None]
    return np.nan_to_num(_shannon(np.nan_to_num(samples.leaf_area(heights[:-1], heights[1:]))))


def _stdmetrics() -> Iterator[Metric]:
    intensity, returns, classes = ("intensity",), ("return_number",), ("classification",)
    yield Metric("zmax", "m", lambda s: s.all.heights.max)
    yield Metric("zmean", "m", lambda s: s.all.heights.mean)
    yield Metric("zsd", "m", lambda s: s.all.heights.sd)
    yield Metric("zskew", "1", lambda s: s.all.heights.skewness)
    yield Metric("zkurt", "1", lambda s: s.all.heights.kurtosis)
    yield Metric("zentropy", "1", _entropy)
    yield Metric("pzabovezmean", "%", lambda s: s.all.percent_above(s.all.heights.mean))
    yield Metric("pzabove2", "%", lambda s: s.all.percent_above(2))
    for percent in range(5, 100, 5):
        yield Metric(f"zq{percent}", "m", lambda s, percent: s.all.percentile(percent), (percent,))
    for tenths in range(1, 10):
        yield Metric(f"zpcum{tenths}", "%", _cumulative_percent, (tenths,))
    yield Metric("itot", "1", _total_intensity, (), intensity)
    yield Metric("imax", "1", lambda s: s.all.intensities.max, (), intensity)
    yield Metric("imean", "1", lambda s: s.all.intensities.mean, (), intensity)
    yield Metric("isd", "1", lambda s: s.all.intensities.sd, (), intensity)
    yield Metric("iskew", "1", lambda s: s.all.intensities.skewness, (), intensity)
    yield Metric("ikurt", "1", lambda s: s.all.intensities.kurtosis, (), intensity)
    yield Metric("ipground", "%", _ground_intensity, (), intensity + classes)
    for percent in range(10, 100, 20):
        yield Metric(f"ipcumzq{percent}", "%", _intensity_up_to, (percent,), intensity)
    for number in range(1, 6):
        yield Metric(
            f"p{number}th", "%", lambda s, number: 100 * s.returns[number] / s.all.n, (number,), returns
        )
    yield Metric("pground", "%", _ground_percent, (), classes)
    yield Metric("n", "1", lambda s: s.all.n)
    yield Metric("area", "m2", _area)


def _stand_metrics() -> Iterator[Metric]:
    yield Metric("cover", "%", lambda s: s.first.percent_above(CANOPY), (), ("return_number",))
    for low, high in pairwise(_STRATA):
        yield Metric(f"stratum_{low:g}_{high}".replace(".", ""), "%", _stratum, (low, high))
    yield Metric(f"stratum_{_STRATA[-1]}_up", "%", lambda s: s.all.percent_above(_STRATA[-1]))
    yield Metric("dominant_height_m", "m", _dominant_height)


def _model_metrics() -> Iterator[Metric]:
    returns = ("return_number",)
    for height in _THRESHOLDS:
        yield Metric(
            f"cover{height}", "%", lambda s, height: s.first.percent_above(height), (height,), returns
        )
        yield Metric(f"pzabove{height}", "%", lambda s, height: s.all.percent_above(height), (height,))
    for percent in (5, 10, 25, 50, 75, 90, 95):
        yield Metric(
            f"canopy_zq{percent}", "m", lambda s, percent: s.all.percentile(percent, CANOPY), (percent,)
        )
    yield Metric("first_zmean", "m", lambda s: s.first.heights.mean, (), returns)
    yield Metric("first_zsd", "m", lambda s: s.first.heights.sd, (), returns)
    yield Metric("first_zmeansq", "m2", lambda s: s.first.heights.mean_square, (), returns)
    yield Metric("ground_mean_m", "m", lambda s: s.terrain[0], (), ("z",))
    yield Metric("ground_sd_m", "m", lambda s: s.terrain[1], (), ("z",))


def _structure_metrics() -> Iterator[Metric]:
    yield Metric("gap_fraction", "1", lambda s: s.all.up_to(CANOPY) / s.all.n)
    yield Metric("lai", "m2/m2", lambda s: s.leaf_area(CANOPY, s.all.heights.max.clip(CANOPY)))
    yield Metric("fhd", "1", _foliage_height_diversity)
    yield Metric("rumple", "1", _rumple)


def _leaf_metrics() -> Iterator[Metric]:
    for low, high in pairwise(_LEAF_LAYERS):
        yield Metric(
            f"lad_{low}_{high}",
            "m2/m3",
            lambda s, low, high: s.leaf_area(low, high) / (high - low),
            (low, high),
        )


_FAMILIES = {
    "stdmetrics": list(_stdmetrics()),
    "stand": list(_stand_metrics()),
    "model": list(_model_metrics()),
    "structure": list(_structure_metrics()),
    "lad": list(_leaf_metrics()),
}
METRICS = {metric.name: metric for family in _FAMILIES.values() for metric in family}
SETS = {name: [metric.name for metric in family] for name, family in _FAMILIES.items()}
SETS |= {"default": SETS["stdmetrics"] + SETS["stand"], "all": list(METRICS)}

Chosen = str | Callable[[Cloud], Any]


@dataclass(frozen=True)
class MetricSet:
    """Metrics by name, and users' functions of one cell's or plot's points."""

    chosen: tuple[str | OwnMetric, ...]

    @classmethod
    def of(cls, wanted: Chosen | Sequence[Chosen] | None = None) -> MetricSet:
        """From names of metrics or of `SETS`, and functions."""
        given = name_list(wanted) or ["default"]
        distinct = dict.fromkeys(each for item in given for each in _expanded(item))
        metrics = cls(tuple(each if isinstance(each, str) else OwnMetric.of(each) for each in distinct))
        if len(set(metrics.names)) < len(metrics.names):
            raise InputError(
                "Two metrics have one name. Give each function, and each key, a name of its own."
            )
        return metrics

    @property
    def names(self) -> list[str]:
        return [name for each in self.chosen for name in ([each] if isinstance(each, str) else each.names)]

    @property
    def units(self) -> list[str]:
        return [METRICS[name].unit if name in self.chosen else "" for name in self.names]

    @property
    def fields(self) -> tuple[str, ...]:
        needs = (METRICS[each].fields if isinstance(each, str) else _ALL_FIELDS for each in self.chosen)
        return ("height", *sorted({name for fields in needs for name in fields}))

    def __call__(self, cloud: Cloud, group_at: GroupAt, count: int) -> np.ndarray:
        """Values of shape (metrics, groups); NaN for a group with no points. See `PointGroups`."""
        values = np.full((len(self.names), count), np.nan)
        if len(cloud) and count:
            samples = PointGroups(cloud, group_at, count)
            with np.errstate(all="ignore"):
                rows = iter(values)
                for each in self.chosen:
                    if isinstance(each, str):
                        next(rows)[:] = METRICS[each].formula(samples, *METRICS[each].arguments)
                    else:
                        for found in samples.each(each, len(each.names)):
                            next(rows)[:] = found
            values[:, samples.all.n == 0] = np.nan
        return values


def _expanded(wanted: Chosen) -> Sequence[Chosen]:
    if callable(wanted):
        return [wanted]
    name = wanted.strip().lower()
    if name not in SETS and name not in METRICS:
        close = get_close_matches(name, METRICS)
        raise InputError(
            f"There is no metric '{wanted}'. "
            + (f"Did you mean {listing(close)}? " if close else "")
            + f"The sets are {listing(SETS)}; docs/metrics.md lists every metric."
        )
    return SETS.get(name, [name])
