"""Precision, recall and F1 of detected trees against labelled points, a stem map or crown boxes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.matching import Matches, match_boxes, match_nearest, match_points, match_stems

BOX = ["xmin", "ymin", "xmax", "ymax"]
HEIGHT_CLASSES_M = (2.0, 5.0, 10.0, 15.0, 20.0, 30.0)
_BOX_FLOOR_M = 2.0
_POSITION = ["x", "y", "height_m"]


@dataclass(frozen=True, eq=False)
class ScoredTrees:
    """The scored trees of both sides: `x`, `y`, `height_m`, `matched`; `reference` also has `understorey`."""

    reference: pd.DataFrame
    detected: pd.DataFrame

    @classmethod
    def of(cls, reference: pd.DataFrame, detected: pd.DataFrame, matches: Matches) -> ScoredTrees:
        """One plot. Its understorey is below 2/3 of the mean height of its 7 tallest trees."""
        height = reference["height_m"].to_numpy()
        tallest = np.sort(height[~np.isnan(height)])[-7:]
        understorey = height < 2 / 3 * tallest.sum() / max(len(tallest), 1)
        return cls(
            _side(reference, matches.reference, understorey=understorey), _side(detected, matches.detected)
        )

    @classmethod
    def join(cls, plots: Iterable[ScoredTrees]) -> ScoredTrees:
        sides = zip(*((plot.reference, plot.detected) for plot in plots), strict=True)
        return cls(*(pd.concat(side, ignore_index=True) for side in sides))

    def inside(self, area: shapely.Geometry) -> ScoredTrees:
        return ScoredTrees(*(side[covered(area, side)] for side in (self.reference, self.detected)))

    @property
    def f1(self) -> float:
        precision, recall = self.detected["matched"].mean(), self.reference["matched"].mean()
        return 2 * precision * recall / (precision + recall) if precision + recall > 0 else 0.0

    def scores(self) -> dict[str, float]:
        return {
            "reference_trees": len(self.reference),
            "detected_trees": len(self.detected),
            "precision": self.detected["matched"].mean(),
            "recall": self.reference["matched"].mean(),
            "f1": self.f1,
            "understorey_recall": self.reference["matched"][self.reference["understorey"]].mean(),
        }

    def by_height(self, edges_m: Sequence[float] = HEIGHT_CLASSES_M) -> pd.DataFrame:
        """Recall by the reference trees' heights, and precision by the detected trees' own."""
        rows = []
        for low, high in zip([0, *edges_m], [*edges_m, np.inf], strict=True):
            sides = (
                side[side["height_m"].between(low, high, "left")] for side in (self.reference, self.detected)
            )
            name = f"{low:g} to {high:g}" if high < np.inf else f"{low:g} and over"
            rows.append({"height_m": name, **ScoredTrees(*sides).scores()})
        table = pd.DataFrame(rows).drop(columns="understorey_recall")
        return table[table["reference_trees"] + table["detected_trees"] > 0].reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class LabelledPoints:
    """Trees match at a point IoU over 0.5. Unless `complete`, unlabelled points are not scored."""

    segments: Segments
    complete: bool = False

    @cached_property
    def scored(self) -> np.ndarray:
        return (self.segments.tree >= 0) | self.complete

    def labels(self, cloud: Cloud) -> tuple[Segments, np.ndarray]:
        """The points' trees, and the flags of the points that the reference speaks for."""
        return self.segments, self.scored

    def compare(self, cloud: Cloud, segments: Segments) -> ScoredTrees:
        found = segments.tree[self.scored]
        matches = match_points(self.segments.tree[self.scored], found)
        both = ScoredTrees.of(tops_of(cloud, self.segments), tops_of(cloud, segments), matches)
        return ScoredTrees(both.reference, both.detected.iloc[np.unique(found[found >= 0])])


@dataclass(frozen=True, eq=False)
class StemMap:
    """One plot's stems. Only stems and tops inside `area` are scored. `rule` is `3d` or `nearest`."""

    stems: pd.DataFrame
    area: shapely.Geometry
    rule: str = "3d"

    def compare(self, cloud: Cloud, segments: Segments) -> ScoredTrees:
        return self.compare_table(tops_of(cloud, segments))

    def compare_table(self, tops: pd.DataFrame) -> ScoredTrees:
        if self.rule == "nearest":
            tops = tops[covered(self.area, tops)]
        match = match_nearest if self.rule == "nearest" else match_stems
        return ScoredTrees.of(self.stems, tops, match(self.stems, tops)).inside(self.area)


@dataclass(frozen=True, eq=False)
class CrownBoxes:
    """One plot's boxes, with their centres and heights. A detected box bounds its points from 2 m up."""

    boxes: pd.DataFrame
    area: shapely.Geometry

    def labels(self, cloud: Cloud) -> tuple[Segments, np.ndarray]:
        """As for labelled points. Where boxes overlap, a point is of the one that it is most central in."""
        ids, least = np.zeros(len(cloud), int), np.full(len(cloud), np.inf)
        eastwards = np.argsort(cloud.x, kind="stable")
        in_order = cloud.x[eastwards]
        for number, (west, south, east, north) in enumerate(self.boxes[BOX].to_numpy(), 1):
            rows = eastwards[slice(*np.searchsorted(in_order, [west, east]))]
            rows = rows[(south < cloud.y[rows]) & (cloud.y[rows] < north)]
            away = np.hypot(
                (cloud.x[rows] - west) / (east - west) - 0.5, (cloud.y[rows] - south) / (north - south) - 0.5
            )
            nearer = away < least[rows]
            ids[rows[nearer]], least[rows[nearer]] = number, away[nearer]
        return Segments.from_ids(cloud, ids), shapely.intersects_xy(self.area, cloud.x, cloud.y)

    def compare(self, cloud: Cloud, segments: Segments) -> ScoredTrees:
        high = (segments.tree >= 0) & (cloud["height"] >= _BOX_FLOOR_M)
        trees = pd.DataFrame({"x": cloud.x[high], "y": cloud.y[high]}).groupby(segments.tree[high])
        boxes = trees.min().add_suffix("min").join(trees.max().add_suffix("max"))
        return self.compare_table(tops_of(cloud, segments).join(boxes, how="inner"))

    def compare_table(self, crowns: pd.DataFrame) -> ScoredTrees:
        crowns = crowns[covered(self.area, crowns)]
        return ScoredTrees.of(
            self.boxes, crowns, match_boxes(self.boxes[BOX].to_numpy(), crowns[BOX].to_numpy())
        )


Reference = LabelledPoints | StemMap | CrownBoxes


@dataclass(frozen=True, eq=False)
class Plot:
    """Points with `height`, and their reference trees. Validation keeps a `group` of plots together."""

    name: str
    group: str | int
    cloud: Cloud
    reference: Reference


def blind_scores(plots: Sequence[Plot]) -> dict[str, dict[str, float]]:
    """The `blind_grid`'s scores, to quote beside others; nothing unless the plots are stem maps."""
    stem_maps = [(plot.reference, plot.cloud) for plot in plots if isinstance(plot.reference, StemMap)]
    blind = [reference.compare_table(blind_grid(cloud)) for reference, cloud in stem_maps]
    return {"blind_grid": ScoredTrees.join(blind).scores()} if blind else {}


def _side(trees: pd.DataFrame, matches: np.ndarray, **more: np.ndarray) -> pd.DataFrame:
    """Built in one step, since training makes hundreds of these."""
    matched = np.zeros(len(trees), bool)
    matched[matches] = True
    places = {name: trees[name].to_numpy() for name in _POSITION}
    return pd.DataFrame({**places, "matched": matched, **more}, trees.index)


def tops_of(cloud: Cloud, segments: Segments) -> pd.DataFrame:
    apex = segments.apex
    return pd.DataFrame({"x": cloud.x[apex], "y": cloud.y[apex], "height_m": cloud["height"][apex]})


def blind_grid(cloud: Cloud, cell_m: float = 4.0) -> pd.DataFrame:
    """One "tree" in each cell, at its 90th height percentile: what a stem-map rule gives for no skill."""
    cells = pd.Series(cloud["height"]).groupby([cloud.x // cell_m, cloud.y // cell_m]).quantile(0.9)
    tops = cells[cells >= 2].rename_axis(["x", "y"]).reset_index(name="height_m")
    return tops.assign(x=(tops["x"] + 0.5) * cell_m, y=(tops["y"] + 0.5) * cell_m)


def covered(area: shapely.Geometry, trees: pd.DataFrame) -> np.ndarray:
    return shapely.intersects_xy(area, trees["x"].to_numpy(), trees["y"].to_numpy())
