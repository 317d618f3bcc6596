"""A numeric test of biological realism, over a grid of DBH and height."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np

from silvarum.stems.curves import Curve, total_volumes
from silvarum.stems.data import Stems, Trees

RISE_CM = 0.1
MISS_CM = 0.5
TESTED_HEIGHTS = 40
_ROUNDING = 1e-9
NEAR_TIP = 0.99  # of the height: a stem has wood at least this far up
# At the ground a stem may be this many times its DBH, plus the centimetres that count on a sapling.
BUTT_RATIO, _BUTT_CM = 2.0, 5.0


@dataclass(frozen=True, eq=False)
class SizeGrid:
    """Every pairing of some DBHs (rows) and heights (columns), of which those `inside` are tested."""

    trees: Trees
    inside: np.ndarray

    @classmethod
    def of(cls, dbh: np.ndarray, height: np.ndarray) -> SizeGrid:
        dbhs, heights = np.meshgrid(dbh, height, indexing="ij")
        return cls(Trees.of(dbhs.ravel(), heights.ravel()), np.ones(dbhs.shape, bool))

    @classmethod
    def around(cls, trees: Trees, count: int = 15) -> SizeGrid:
        """The rectangle that the trees span."""
        return cls.of(*(np.linspace(size.min(), size.max(), count) for size in (trees.dbh, trees.height)))

    @classmethod
    def among(cls, trees: Trees, count: int = 15) -> SizeGrid:
        """The part of that rectangle inside the trees' convex hull."""
        import shapely

        grid = cls.around(trees, count)
        hull = shapely.multipoints(np.column_stack([trees.dbh, trees.height])).convex_hull.buffer(1e-6)
        inside = shapely.intersects_xy(hull, grid.trees.dbh, grid.trees.height)
        return cls(grid.trees, inside.reshape(count, count)) if inside.any() else grid

    @classmethod
    def every_size(cls, count: int = 30) -> SizeGrid:
        return cls.of(np.geomspace(2, 150, count), np.geomspace(2, 60, count))

    @property
    def tested(self) -> Trees:
        return self.trees.take(self.inside.ravel())

    def falling(self, volumes: np.ndarray) -> tuple[float, float]:
        """The percentages of steps in DBH, and in height, over which the tested trees' `volumes` fall."""
        surface = np.full(self.inside.shape, np.nan)
        surface[self.inside] = volumes
        by_dbh, by_height = (np.diff(surface, axis=axis) for axis in (0, 1))
        return (
            _percent(by_dbh[np.isfinite(by_dbh)] < -_ROUNDING),
            _percent(by_height[np.isfinite(by_height)] < -_ROUNDING),
        )


_FAULTS = {
    "diameter_rises": "diameter rises up the stem",
    "volume_falls_with_dbh": "volume falls as DBH grows",
    "volume_falls_with_height": "volume falls as height grows",
    "ends_below_tip": "the stem ends below its tip",
    "butt_too_wide": "the butt is too wide at the ground",
    "no_volume": "a tree has no volume",
}


@dataclass(frozen=True)
class Violations:
    """The percentage of cases that break each rule."""

    diameter_rises: float
    volume_falls_with_dbh: float
    volume_falls_with_height: float
    tip_not_zero: float
    misses_dbh: float
    ends_below_tip: float
    butt_too_wide: float
    no_volume: float

    @property
    def faults(self) -> list[str]:
        """In words, what makes its stems impossible. A miss of DBH or the tip is usual, and does not."""
        return [words for rule, words in _FAULTS.items() if getattr(self, rule)]

    @property
    def described(self) -> str:
        """The `faults`, each with how often it occurs."""
        shares = {words: getattr(self, rule) for rule, words in _FAULTS.items()}
        return "; ".join(f"{words} ({share:.3g}% of cases)" for words, share in shares.items() if share)

    @property
    def none(self) -> bool:
        return not any(astuple(self))


def profile_heights(trees: Trees, count: int) -> np.ndarray:
    """Heights from the ground to the tip, closer together at the butt."""
    return trees.height[:, None] * np.linspace(0, 1, count) ** 1.5


def rising(diameters: np.ndarray, tolerance: float = RISE_CM) -> float:
    """The percentage of profiles (rows) that are anywhere thicker than lower down."""
    rise = diameters - np.minimum.accumulate(diameters, axis=1)
    return _percent(~(rise.max(axis=1) <= tolerance))


def violations(
    curve: Curve,
    grid: SizeGrid,
    breast_height: float,
    breast_ratio: float = 1.0,
    *,
    butt_ratio: float = BUTT_RATIO,
    strict: bool = False,
) -> Violations:
    """Test a curve. `strict` allows only for rounding, and looks at many more heights.

    `breast_ratio` is the share of DBH that the curve should have at breast height: under bark, less than 1.
    `butt_ratio` is the most that it may have at the ground.
    """
    trees = grid.tested
    rise, miss = (_ROUNDING, _ROUNDING) if strict else (RISE_CM, MISS_CM)
    diameters = curve.diameter(trees, profile_heights(trees, 400 if strict else TESTED_HEIGHTS))
    at_breast = curve.diameter(trees, np.full((len(trees), 1), breast_height))[:, 0]
    below_tip = curve.diameter(trees, trees.height[:, None] * np.linspace(0, NEAR_TIP, 100))
    volumes = total_volumes(curve, trees)
    return Violations(
        rising(diameters, rise),
        *grid.falling(volumes),
        tip_not_zero=_percent(~(np.abs(diameters[:, -1]) <= miss)),
        misses_dbh=_percent(~(np.abs(at_breast - breast_ratio * trees.dbh) <= miss)),
        ends_below_tip=_percent(~(below_tip.min(axis=1) > 0)),
        butt_too_wide=_percent(~(diameters[:, 0] <= butt_ratio * trees.dbh + _BUTT_CM)),
        no_volume=_percent(~(volumes > 0)),
    )


def violations_for(curve: Curve, stems: Stems, grid: SizeGrid | None = None) -> Violations:
    """Test a curve as a model of these stems: by default, among their own sizes."""
    return violations(
        curve,
        grid or SizeGrid.among(stems.trees),
        stems.breast_height,
        stems.breast_ratio(),
        butt_ratio=_butt_ratio(stems),
    )


def widest_butts(trees: Trees, stems: Stems) -> np.ndarray:
    """The most, in cm, that a model of these `stems` may give each of the `trees` at the ground."""
    return _butt_ratio(stems) * trees.dbh + _BUTT_CM


def _butt_ratio(stems: Stems) -> float:
    """A butt may be a quarter wider than the widest that was measured, so that buttressed trees pass."""
    return max(BUTT_RATIO, 1.25 * np.max(stems.d / stems.trees.dbh[stems.tree], initial=0))


def _percent(broken: np.ndarray) -> float:
    return 100 * float(broken.mean()) if broken.size else 0.0
