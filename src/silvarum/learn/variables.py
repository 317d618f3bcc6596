"""From a frame of numbers and categories, with gaps, to a full matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from silvarum.tables.cells import as_text

MOST_LEVELS = 60  # rarer levels of a category share the average effect


def level_names(column: pd.Series | np.ndarray) -> pd.Categorical:
    """A column as categories, alike however they were typed: `Fir ` and `fir`, or `03` and 3.0."""
    codes, cells = pd.factorize(column)
    texts = [as_text(cell).strip().casefold() for cell in cells]
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")
    names = [
        text if np.isnan(number) else f"{number:.15g}" for text, number in zip(texts, numbers, strict=True)
    ]
    distinct = pd.Categorical([name or None for name in names])
    return distinct.take(codes, allow_fill=True)


@dataclass(frozen=True, eq=False)
class Category:
    name: str
    levels: Sequence[str]  # the commonest first
    shares: np.ndarray
    rare: Sequence[str]

    @classmethod
    def fit(cls, column: pd.Series) -> Category:
        counts = level_names(column).value_counts().sort_values(ascending=False, kind="stable")
        common = counts.iloc[:MOST_LEVELS]
        shares = common.to_numpy() / max(common.sum(), 1)
        return cls(str(column.name), list(common.index), shares, list(counts.index[MOST_LEVELS:]))

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """A column for each level. A missing or unseen level is the average of those seen."""
        codes = level_names(frame[self.name]).set_categories(self.levels).codes
        return np.vstack([np.eye(len(self.levels)), self.shares])[codes]

    def unseen(self, frame: pd.DataFrame) -> np.ndarray:
        names = level_names(frame[self.name])
        return ~names.isna() & ~names.isin([*self.levels, *self.rare])


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numeric variables. A gap takes the value that the row's other numbers lead one to expect."""

    names: Sequence[str]
    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray
    precision: np.ndarray  # the inverse of the correlation matrix

    @classmethod
    def fit(cls, names: Sequence[str], values: np.ndarray) -> Numbers:
        mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        scores = np.nan_to_num((values - mean) / spread)
        # The shrinkage keeps the matrix invertible, and the fill modest where rows are few.
        shrinkage = 0.01 + len(mean) / len(values) / 4 + np.isnan(values).mean(axis=0)
        precision = np.linalg.inv(scores.T @ scores / len(values) + np.diag(shrinkage * 0.5))
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        return cls(names, mean, spread, low, high, precision)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        values = numbers_of(frame, self.names)
        gaps = np.isnan(values)
        rows = np.flatnonzero(gaps.any(axis=1))
        if not len(rows):
            return values
        pull = np.nan_to_num((values[rows] - self.mean) / self.spread) @ self.precision
        patterns = pd.DataFrame(np.packbits(gaps[rows], axis=1))
        for alike in patterns.groupby(list(patterns.columns)).indices.values():
            gap = np.flatnonzero(gaps[rows[alike[0]]])
            scores = -np.linalg.solve(self.precision[np.ix_(gap, gap)], pull[np.ix_(alike, gap)].T).T
            expected = self.mean[gap] + scores * self.spread[gap]
            values[np.ix_(rows[alike], gap)] = expected.clip(self.low[gap], self.high[gap])
        return values


@dataclass(frozen=True, eq=False)
class Variables:
    """The variables that vary among the training rows. The matrix has the numbers first."""

    numbers: Numbers
    categories: Sequence[Category]

    @classmethod
    def fit(cls, frame: pd.DataFrame, names: Sequence[str] | None = None) -> Variables:
        """Of all columns, or of `names`. Those of a numeric type are numbers; the others are categories."""
        kinds = dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
        if names is not None:
            kinds = {name: kinds[name] for name in names}
        is_number = {kind: pd.api.types.is_numeric_dtype(kind) for kind in set(kinds.values())}
        numeric = [name for name, kind in kinds.items() if is_number[kind]]
        values = numbers_of(frame, numeric)
        varies = np.fmax.reduce(values, axis=0) - np.fmin.reduce(values, axis=0) > 1e-12
        numbers = Numbers.fit(list(compress(numeric, varies)), np.ascontiguousarray(values[:, varies]))
        categories = [Category.fit(frame[name]) for name, kind in kinds.items() if not is_number[kind]]
        return cls(numbers, [each for each in categories if len(each.levels) > 1])

    @property
    def names(self) -> list[str]:
        return [*self.numbers.names, *(category.name for category in self.categories)]

    @property
    def owners(self) -> np.ndarray:
        """For each column of the matrix, the position of its variable in `names`."""
        widths = [1] * len(self.numbers.names) + [len(category.levels) for category in self.categories]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def terms(self) -> list[str]:
        """The name of each column of the matrix."""
        levels = [f"[{each.name} = {level}]" for each in self.categories for level in each.levels]
        return [*self.numbers.names, *levels]

    @property
    def contrasts(self) -> np.ndarray:
        """Flags every column but each category's first level, which an intercept stands for."""
        owners = self.owners
        return (owners < len(self.numbers.names)) | (np.diff(owners, prepend=-1) == 0)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return np.hstack([self.numbers.encode(frame), *(each.encode(frame) for each in self.categories)])


def numbers_of(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """A copy of these columns, with NaN for what is missing or infinite."""
    place_of = {name: place for place, name in enumerate(frame.columns.tolist())}
    places = [place_of[name] for name in names]
    # pandas takes longer to pick columns than a small model takes to predict from them.
    if set(frame.dtypes.tolist()) == {np.dtype(float)}:
        values = frame.to_numpy()[:, places]
    else:
        values = frame.take(places, axis=1).to_numpy(float, na_value=np.nan)
    return np.ascontiguousarray(np.where(np.isinf(values), np.nan, values))
