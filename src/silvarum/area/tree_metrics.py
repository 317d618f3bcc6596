"""Predictors from the detected trees whose tops are in a plot or a cell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

TREE_BASAL_AREA = "predicted_basal_area_m2"
_HEIGHT_CLASSES_M = {
    "under_10m": (0, 10),
    "10_to_20m": (10, 20),
    "20_to_30m": (20, 30),
    "over_30m": (30, np.inf),
}
_SHARE = "trees_share_"


def tree_sums(trees: pd.DataFrame, place: np.ndarray, places: int, species: Sequence[str]) -> pd.DataFrame:
    """What the trees add up to in each of `places`. Sums of parts of the trees can be added together.

    `species` are those for which `trees` has a probability, `p_<species>`.
    """
    height, area = (trees[name].to_numpy(float) for name in ("height_m", "crown_area_m2"))
    amounts = {
        f"trees_{name}_ha": (height >= low) & (height < high)
        for name, (low, high) in _HEIGHT_CLASSES_M.items()
    }
    amounts |= {
        "trees_height_m_ha": height,
        "trees_height_squared_m2_ha": height**2,
        "trees_crown_area_m2_ha": area,
        "trees_crown_volume_m3_ha": area * (height - trees["crown_base_m"].to_numpy(float)),
    }
    weight = area
    if TREE_BASAL_AREA in trees:
        amounts["trees_basal_area_m2_ha"] = weight = trees[TREE_BASAL_AREA].to_numpy(float)
        amounts["trees_cylinders_m3_ha"] = weight * height
    amounts |= {_SHARE + name: weight * trees[f"p_{name}"].to_numpy(float) for name in species}
    sums = {name: np.bincount(place, np.nan_to_num(amount), places) for name, amount in amounts.items()}
    return pd.DataFrame(sums, dtype=float)


def tree_metrics(sums: pd.DataFrame, area_m2: np.ndarray) -> pd.DataFrame:
    """Amounts a hectare, mean height, and species' shares. A place with no tree has 0 of each."""
    shares = sums[share_columns(sums)]
    count = sums[[f"trees_{name}_ha" for name in _HEIGHT_CLASSES_M]].sum(axis=1)
    metrics = sums.drop(columns=shares.columns).mul(10_000 / area_m2, axis=0)
    metrics["trees_mean_height_m"] = (sums["trees_height_m_ha"] / count).fillna(0)
    metrics = metrics.join(shares.div(shares.sum(axis=1), axis=0).fillna(0))
    # Single precision, as in the rasters, also hides the order in which trees were added.
    return metrics.astype(np.float32).astype(float)


def share_columns(metrics: pd.DataFrame) -> list[str]:
    return [name for name in metrics.columns.tolist() if str(name).startswith(_SHARE)]


def members(shapes: np.ndarray, trees: pd.DataFrame) -> np.ndarray:
    """Pairs, as (2, pairs), of a shape and a tree whose top is in it."""
    return shapely.STRtree(shapely.points(trees[["x", "y"]].to_numpy())).query(shapes, "intersects")
