"""What the stands are made of: species, diameter classes and log products, by stand and in all."""

from __future__ import annotations

import pandas as pd

from silvarum.area.field.totals import STEMS, VOLUME
from silvarum.estimation.composition import NO_PRODUCT
from silvarum.report.inventory.contents import DBH, Column, Contents
from silvarum.report.inventory.page import InventoryPage
from silvarum.tables.table import header_key

_MOST_CLASSES = 20  # of diameter: the last takes in all thicker trees
_LIKE_PLOTS = "They come from the field plots most like the stand, and have no interval."


def stand_tables(page: InventoryPage, contents: Contents) -> None:
    if shares := share_columns(contents, "basal_area_share_"):
        columns = [Column("main_species", "Main species"), *shares]
        page.stand_table("Species", columns, "Shares of basal area, each rounded.", as_bars=True)
    if (stems := _stems_by_class(contents)) is not None:
        caption = f"Stems by diameter at breast height. {_LIKE_PLOTS}"
        _table_of_parts(page, "Diameters", caption, Column.mean_of(STEMS), stems, _all_stems(contents, stems))
    if (volumes := _volumes_by_product(contents)) is not None:
        caption = f"The total volume, by log product. {_LIKE_PLOTS}"
        overall = _all_volumes(contents, volumes)
        _table_of_parts(page, "Products", caption, Column.total_of(VOLUME), volumes, overall)


def overall(page: InventoryPage, contents: Contents) -> None:
    """Diameters and products over all stands."""
    if (by_stand := _stems_by_class(contents)) is None:
        return
    volumes = _volumes_by_product(contents)
    page.heading("Diameters" if volumes is None else "Diameters and products")
    page.text("Over all stands. Each stand's own are on its sheet, and in the stand tables.")
    stems = _all_stems(contents, by_stand) / contents.size(STEMS.column)
    page.bars("DBH", contents.heading(Column.mean_of(STEMS)), stems, decimals=1)
    if volumes is not None:
        totals = _all_volumes(contents, volumes) / contents.size(VOLUME.total)
        page.bars("Product", contents.heading(Column.total_of(VOLUME)), totals, decimals=0, with_shares=True)


def share_columns(contents: Contents, prefix: str) -> list[Column]:
    """A column for every species, the commonest first."""
    shares = {name: share for name, share in contents.summary["overall"].items() if name.startswith(prefix)}
    species = contents.tables.get("stand_species")
    spellings = {} if species is None else {header_key(each): each for each in species["species"].unique()}
    columns = []
    for name in sorted(shares, key=lambda name: (name == f"{prefix}other", -shares[name])):
        word = name.removeprefix(prefix)
        label = spellings.get(header_key(word), word).replace("_", " ")
        columns.append(Column(name, label[:1].upper() + label[1:], "%", decimals=0))
    return columns


def _table_of_parts(
    page: InventoryPage, title: str, caption: str, whole: Column, parts: pd.DataFrame, overall: pd.Series
) -> None:
    """`parts` has a row for each stand, and a column for each labelled part of `whole`."""
    names = {label: f"part_{place}_{whole.name}" for place, label in enumerate(parts)}
    decimals = 1 if whole.name == STEMS.column or parts.max(axis=None) < 30 else 0
    columns = [
        Column(name, label, whole.unit, whole.imperial_unit, decimals) for label, name in names.items()
    ]
    rows = pd.concat([parts, overall.to_frame().T]).rename(columns=names)
    page.stand_table(title, columns, caption, as_bars=True, rows=rows)


def _by_stand(contents: Contents, table: pd.DataFrame, amount: str, part: pd.Series) -> pd.DataFrame:
    """A long table's `amount`, with a column for each `part`. A stand with no figures has blanks."""
    wide = table[amount].astype(float).groupby([table["stand_id"], part]).sum().unstack(fill_value=0.0)
    wide = wide.reindex(contents.stands["stand_id"], fill_value=0.0).reset_index(drop=True)
    if amount in contents.stands:
        wide.loc[contents.stands[amount].isna().to_numpy()] = float("nan")
    return wide


def _stems_by_class(contents: Contents) -> pd.DataFrame | None:
    table = contents.tables.get("stand_diameters")
    if table is None or table.empty:
        return None
    size, unit = contents.size(DBH.name), contents.unit(DBH)
    limits = table.groupby("from_dbh_cm")["to_dbh_cm"].first()
    labels = {low: f"{low / size:.3g}–{high / size:.3g} {unit}" for low, high in limits.items()}
    last = limits.index[:_MOST_CLASSES][-1]
    if len(limits) > _MOST_CLASSES:
        labels[last] = f"{last / size:.3g}+ {unit}"
    stems = _by_stand(contents, table, STEMS.column, table["from_dbh_cm"].clip(upper=last))
    return stems.rename(columns=labels)


def _volumes_by_product(contents: Contents) -> pd.DataFrame | None:
    table = contents.tables.get("stand_products")
    if table is None or table.empty:
        return None
    volumes = _by_stand(contents, table, VOLUME.total, table["product"])
    return volumes[sorted(table["product"].unique(), key=lambda name: name == NO_PRODUCT)]


def _all_stems(contents: Contents, stems: pd.DataFrame) -> pd.Series:
    area = contents.stands["forest_area_ha"].to_numpy()
    return stems.mul(area / area.sum(), axis=0).sum()


def _all_volumes(contents: Contents, volumes: pd.DataFrame) -> pd.Series:
    """Stands may overlap, and the overall volume counts that land once."""
    summed = volumes.sum()
    return summed / summed.sum() * contents.summary["overall"][VOLUME.total]
