"""The inventory's stand table: model estimates with intervals, and what the scan alone shows."""

from __future__ import annotations

import numpy as np
import pandas as pd
import shapely

from silvarum.area.composition import SPECIES, part_of
from silvarum.area.field.attributes import BY_SPECIES, CHOSEN, MERCHANTABLE
from silvarum.area.field.design import Design
from silvarum.area.field.totals import ATTRIBUTES, VOLUME, Attribute
from silvarum.area.stands.estimates import Estimator, StandEstimator, StandFigures
from silvarum.area.stands.map_errors import LEAN_ELSEWHERE
from silvarum.area.stands.sums import StandSums, Zones
from silvarum.area.tree_metrics import TREE_BASAL_AREA
from silvarum.engine.features import Features
from silvarum.estimation.composition import named_shares
from silvarum.estimation.derived_maps import in_agreement, zone_means
from silvarum.estimation.models import Models
from silvarum.estimation.saved import MapModels
from silvarum.estimation.stand_table import attribute_columns, estimator_column
from silvarum.geo.footprints import cell_values
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.pipeline.inventory.maps import CANOPY_COLUMNS
from silvarum.pipeline.inventory.trees import TREE_VOLUME

_SUMMED = {
    TREE_BASAL_AREA: ("detected_basal_area_m2_ha", 1),
    TREE_VOLUME: ("detected_volume_m3_ha", 1),
    "log_volume_m3": ("detected_log_volume_m3_ha", 1),
    "carbon_kg": ("detected_carbon_t_ha", 1000),
}


def estimate_columns(
    models: Models, sums: StandSums, zones: Zones, design: Design | None, estimator: Estimator, level: float
) -> pd.DataFrame:
    """Each attribute's mean and total by zone, with intervals, and the estimator that gave them."""
    figures = {}
    for each in models.checked:
        members = zones.members(shapely.points(each.checks.xy_m / zones.xy_unit))
        source = StandEstimator(each.checks, each.errors, members, design and design.take(each.rows))
        figures[each.attribute] = source.figures(estimator, zone_means(each.attribute, sums))
    signed = [each.attribute for each in models.checked if (each.checks.observed < 0).any()]
    return _columns(figures, sums, level, signed)


def transferred_columns(models: MapModels, sums: StandSums, level: float) -> pd.DataFrame:
    """The same from saved models, with wider intervals than on their own plots."""
    components = models.components.names if models.components else []
    figures = {}
    for attribute, errors in models.errors.items():
        zones = zone_means(attribute, sums, components)
        variances = errors.variances_elsewhere(zones)
        figures[attribute] = StandFigures.named(
            "saved model", zones.predicted, variances, errors.freedom, LEAN_ELSEWHERE * errors.leans(zones)
        )
    signed = [attribute for attribute in figures if attribute.group == CHOSEN and not attribute.total]
    return _columns(figures, sums, level, signed)


def _columns(
    figures: dict[Attribute, StandFigures], sums: StandSums, level: float, signed: list[Attribute]
) -> pd.DataFrame:
    """Only the `signed` attributes can be below zero."""
    columns = {
        attribute: attribute_columns(
            attribute.column, each, sums, level, -np.inf if attribute in signed else 0, total=attribute.total
        )
        for attribute, each in in_agreement(figures).items()
    }
    whole = VOLUME if VOLUME in columns else MERCHANTABLE
    for part, table in columns.items():
        if part == MERCHANTABLE or part.group == BY_SPECIES:  # a part cannot be more than its whole can
            for own, its in ((part.column, whole.column), (part.total, whole.total)):
                table[f"{own}_upper"] = np.minimum(table[f"{own}_upper"], columns[whole][f"{its}_upper"])
    main = {attribute.column: each for attribute, each in figures.items() if attribute in ATTRIBUTES}
    return pd.concat(columns.values(), axis=1).assign(estimator=estimator_column(main))


def canopy_columns(
    sums: StandSums,
    zones: Zones,
    layer: Features | None,
    forest_map: Raster | RasterFile,
    with_predictions: bool,
) -> pd.DataFrame:
    """Heights, cover and detected trees. Those are the trees seen from above, never all the stems.

    With no `layer` of trees, their columns are blank.
    """
    if layer is None:
        return sums.means()[list(CANOPY_COLUMNS.values())].assign(
            detected_trees_ha=np.nan, detected_mean_height_m=np.nan
        )
    totals = pd.DataFrame(0.0, range(len(zones)), ["trees", "height_m"])
    names = ["height_m", *(["species", *_SUMMED] if with_predictions else [])]
    for trees in map(pd.DataFrame, layer.batches([name for name in names if name in layer.columns])):
        x, y = trees[["x", "y"]].to_numpy().T
        amounts = trees.filter(["height_m", *_SUMMED]).fillna(0).assign(trees=1.0)
        if "species" in trees:
            amounts = amounts.join(pd.get_dummies(trees["species"], prefix=SPECIES, prefix_sep=":"))
        forest_share = np.nan_to_num(cell_values(forest_map, x, y, forest_map.crs)[0])
        counted = zones.count(x, y, amounts.to_numpy(float) * forest_share[:, None])
        totals = totals.add(pd.DataFrame(counted, columns=amounts.columns), fill_value=0)
    a_hectare = totals.mul(10_000 / np.where(sums.forest_m2 > 0, sums.forest_m2, np.nan), axis=0)
    a_tree = totals.div(totals["trees"].where(totals["trees"] > 0), axis=0)
    columns = sums.means()[list(CANOPY_COLUMNS.values())].assign(
        detected_trees_ha=a_hectare["trees"],
        detected_mean_height_m=a_tree["height_m"],
        **{ours: a_hectare[name] / size for name, (ours, size) in _SUMMED.items() if name in totals},
    )
    return columns.join(named_shares(part_of(a_tree, SPECIES), "detected_share_"))
