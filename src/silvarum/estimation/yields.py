"""Volume, logs and carbon of trees with a DBH, whether they were measured on a plot or found in the scan."""

from __future__ import annotations

import logging
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from silvarum.area.field.tree_lists import TreeList
from silvarum.errors import InputError
from silvarum.learn.formulas import Formula
from silvarum.stems.biomass import Wood, listed_densities
from silvarum.stems.data import BREAST_HEIGHT, STUMP_M, Trees
from silvarum.stems.equations.apply import Equations
from silvarum.stems.equations.sets import BIOMASS, CARBON, MERCHANTABLE, VOLUME
from silvarum.stems.fitting import fit_stems
from silvarum.stems.forms import FitOptions
from silvarum.stems.measurements.read import read_stems
from silvarum.stems.model import TaperModel
from silvarum.stems.products import Products
from silvarum.stems.standing import standing_trees, with_filled_heights
from silvarum.tables.cells import WORKBOOKS
from silvarum.tables.names import name_keys
from silvarum.tables.table import Table

if TYPE_CHECKING:
    from silvarum.arguments import ModelSource, Renames, TableSource
    from silvarum.stems.log_table import LogTable

log = logging.getLogger(__name__)

_TOP_CM = 7.0

VOLUME_HELP = """
stems
    Felled stems or a saved taper model. It gives a volume to each tree that has none.
volume_equation
    Instead of --stems: a tree's volume in m³, as in "0.00004 * dbh_cm^2 * height_m".
wood
    Wood densities and expansion factors by species, for biomass and carbon.
"""


@dataclass(frozen=True, eq=False)
class TreeYield:
    """`trees` has `volume_m3` and whatever else is known; `by_product` has each tree's volume of logs."""

    trees: pd.DataFrame
    by_product: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Yields:
    """What the user gave to turn sizes into wood. Each part may be absent."""

    taper: TaperModel | None = None
    equation: Formula | None = None
    products: Products | None = None
    wood: Wood | None = None
    equations: Equations | None = None  # for whatever the parts above do not give
    stump_m: float = STUMP_M  # of merchantable volume and logs from `taper`
    top_cm: float = _TOP_CM
    tables: Sequence[Table] = ()  # that those came from
    log_table: LogTable | None = None  # stands in for cutting each tree, and gives no `by_product`

    @classmethod
    def read(
        cls,
        stems: TableSource | ModelSource | None,
        equation: str | None,
        products: TableSource | None = None,
        wood: TableSource | None = None,
        renames: Renames | None = None,
        seed: int = 0,
        equations: Equations | None = None,
        stump_m: float | None = None,
        top_cm: float | None = None,
    ) -> Yields:
        if stems is not None and equation is not None:
            raise InputError("--stems and --volume-equation both give volumes. Leave one out.")
        felled = read_stems(stems, renames=renames) if _is_table(stems) else None
        taper = None
        if stems is not None:
            taper = TaperModel.load(
                stems if felled is None else fit_stems(felled, "auto", FitOptions(seed=seed))
            )
        if products is not None:
            if taper is None:
                raise InputError("--log-products needs the shape of the stems. Add --stems.")
            taper.require_profiles()
        assortment = None if products is None else Products.read(products, renames)
        densities = None if wood is None else Wood.read(wood, renames)
        formula = None if equation is None else Formula("--volume-equation", equation, ["dbh_cm", "height_m"])
        sources = (felled, assortment, densities, equations)
        return cls(
            taper=taper,
            equation=formula,
            products=assortment,
            wood=densities,
            equations=equations,
            stump_m=STUMP_M if stump_m is None else stump_m,
            top_cm=_TOP_CM if top_cm is None else top_cm,
            tables=[each.table for each in sources if each is not None and each.table is not None],
        )

    def other_renames(self, renames: Renames | None) -> Renames:
        """The `--column` options that are not for its own tables."""
        pairs = (renames or {}).items()
        return {ours: theirs for ours, theirs in pairs if not any(each.has(theirs) for each in self.tables)}

    @property
    def gives_volume(self) -> bool:
        """Whether trees get a stem volume."""
        return self.taper is not None or self.equation is not None or VOLUME in self._published

    @property
    def gives_amounts(self) -> bool:
        """Whether trees get a volume, or anything else that equations give."""
        return self.gives_volume or self.equations is not None

    @property
    def _published(self) -> Mapping[str, str]:
        return self.equations.about.gives if self.equations else {}

    @property
    def _needs_density(self) -> bool:
        return self.equations is not None and self.equations.needs_density

    def for_species(self, species: Sequence[str]) -> Yields:
        """Without the wood densities, if they miss one of the `species` that trees will be given."""
        if self.wood is None or "" in self.wood.species:
            return self
        if set(name_keys(np.array(species, object))) <= set(self.wood.species):
            return self
        log.warning("%s has no row for species 'other', so single trees get no carbon.", self.wood.source)
        return replace(self, wood=None)

    def with_log_table(self) -> Yields:
        """For the trees of a whole survey: their logs come from a table by size."""
        if self.products is None or self.taper is None:
            return self
        from silvarum.stems.log_table import LogTable  # loads numba

        return replace(self, log_table=LogTable(self.taper, self.products, self.stump_m))

    def of(
        self, trees: Trees, listed_m3: np.ndarray | None = None, published: pd.DataFrame | None = None
    ) -> TreeYield:
        """A volume in `listed_m3` stands, and the tree's logs and merchantable volume are scaled to it.

        `published` is what the equations give for these trees, where that is already known.
        """
        if published is None:
            published = self._published_for(trees)
        modelled = self._volume(trees, published)
        volume = modelled if listed_m3 is None else np.where(np.isnan(listed_m3), modelled, listed_m3)
        columns = {VOLUME: volume} | {
            name: published[name].to_numpy()
            for name in self._published
            if name in published and name != VOLUME
        }
        if MERCHANTABLE in columns:
            scale = _ratio(volume, published[VOLUME].to_numpy()) if VOLUME in published else 1.0
            scaled = columns[MERCHANTABLE] * scale
            columns[MERCHANTABLE] = np.where(scaled > volume, volume, scaled)
        if self.wood is not None and not self._needs_density:
            columns |= self.wood.masses(trees, volume)
        by_product = pd.DataFrame(index=range(len(trees)))
        if self.log_table is not None:
            columns |= self.log_table.totals(trees, modelled)
        elif self.products is not None and self.taper is not None:
            from silvarum.stems.bucking import buck, tree_totals  # loads numba

            profiles = self.taper.profiles(trees.dbh, trees.height, trees.species)
            logs = buck(profiles, self.products, self.stump_m)
            columns |= tree_totals(logs, profiles)
            volumes = logs.groupby(["tree", "product"])["volume_m3"].sum().unstack()
            by_product = volumes.reindex(index=by_product.index, columns=pd.unique(self.products.name))
            by_product = by_product.fillna(0.0).mul(_ratio(volume, modelled), axis=0)
        return TreeYield(pd.DataFrame(columns), by_product)

    def of_list(self, trees: TreeList) -> tuple[TreeYield, dict[str, Any]]:
        """The yield of a tree list, whose blank heights are filled in first; and a summary of how."""
        if self.wood is not None and not self._needs_density:
            if not self.gives_volume and trees.volume_m3 is None:
                raise InputError("--wood needs stem volumes. Add --equations, --stems or --volume-equation.")
            self.wood.check_species(trees.species)
        sizes = Trees.of(trees.dbh_cm, self._heights(trees), trees.species)
        summary, published = self.summary(), None
        if self.equations is not None:
            density = listed_densities(trees.table, sizes, self.wood) if self._needs_density else None
            amounts = self.equations.of(sizes, density)
            published = amounts.amounts
            summary["equations"] = self.equations.account(amounts, trees.basal_area_m2_ha, trees.table.name)
        found = self.of(sizes, trees.volume_m3, published)
        if self.taper is not None and self.taper.has_profiles:
            # Not for every detected tree: finding the top takes longer than all the rest.
            profiles = self.taper.profiles(sizes.dbh, sizes.height, sizes.species)
            merchantable = profiles.volume(self.stump_m, top_diameter=self.top_cm)
            scale = _ratio(found.trees[VOLUME].to_numpy(), profiles.volume())
            found.trees[MERCHANTABLE] = np.where(sizes.dbh <= self.top_cm, 0.0, merchantable * scale)
        listed = 0 if trees.volume_m3 is None else int(np.isfinite(trees.volume_m3).sum())
        if listed and self.gives_volume:
            log.info("%d trees keep the volume that their list gives them.", listed)
        return found, {
            "heights_filled": int((np.isnan(trees.height_m) & np.isfinite(sizes.height)).sum()),
            "volumes_listed": listed,
            "volumes_modelled": int(found.trees[VOLUME].notna().sum()) - listed,
            **summary,
        }

    def summary(self) -> dict[str, Any]:
        """Where the amounts come from. `meanings` says exactly what each one is."""
        summary: dict[str, Any] = {}
        meanings = dict(self._published)
        if self.equations is not None:
            summary["equations"] = self.equations.described()
        if self.equation is not None:
            summary["equation"] = self.equation.text
            meanings[VOLUME] = f"from the equation {self.equation.text}"
        if self.taper is not None:
            bark = "under" if self.taper.is_under_bark else "over"
            summary |= {"form": self.taper.form, "bark": bark, "validation": self.taper.validation}
            meanings[VOLUME] = f"stem volume {bark} bark, ground to tip, from a taper curve"
            if self.taper.has_profiles:
                limits = f"from a {self.stump_m:g} m stump to a {self.top_cm:g} cm top"
                meanings[MERCHANTABLE] = f"stem volume {bark} bark, {limits}, from a taper curve"
        if self.wood is not None and not self._needs_density:
            meanings |= dict.fromkeys(
                [BIOMASS, CARBON], f"from stem volume, by the factors in {self.wood.source}"
            )
        return summary | ({"meanings": meanings} if meanings else {})

    def _published_for(self, trees: Trees) -> pd.DataFrame:
        if self.equations is None or (self._needs_density and self.wood is None):
            return pd.DataFrame(index=range(len(trees)))
        density = self.wood.density[self.wood.rows_of(trees)] if self.wood and self._needs_density else None
        return self.equations.of(trees, density).amounts

    def _volume(self, trees: Trees, published: pd.DataFrame) -> np.ndarray:
        if self.taper is not None:
            volume = self.taper.profiles(trees.dbh, trees.height, trees.species).volume()
        elif self.equation is not None:
            # Published equations with an intercept go below zero for saplings.
            volume = self.equation({"dbh_cm": trees.dbh, "height_m": trees.height}).clip(0)
        elif VOLUME in published:
            volume = published[VOLUME].to_numpy()
        else:
            return np.full(len(trees), np.nan)
        return np.where(trees.dbh == 0, 0.0, volume)

    def _heights(self, trees: TreeList) -> np.ndarray:
        if self.taper is not None:
            sizes = {"dbh_cm": trees.dbh_cm, "height_m": trees.height_m, "species": trees.species}
            table = Table(
                trees.table.name, pd.DataFrame({"plot_id": trees.plot, **sizes}), trees.table.lines, {}
            )
            return standing_trees(self.taper, table).profiles.trees.height
        in_formula = self.equation is not None and "height_m" in self.equation.text.casefold()
        if not in_formula and not (self.equations and self.equations.about.needs_height):
            return trees.height_m
        listed = Trees.of(trees.dbh_cm, trees.height_m, trees.species)
        return with_filled_heights(listed, trees.plot, trees.table.name, BREAST_HEIGHT).height


def _ratio(volume: np.ndarray, modelled: np.ndarray) -> np.ndarray:
    return volume / np.where(modelled > 0, modelled, 1)


def _is_table(source: TableSource | ModelSource) -> bool:
    """A model file is a zip, but so is a workbook."""
    if isinstance(source, str | Path):
        return Path(source).suffix.lower() in WORKBOOKS or not zipfile.is_zipfile(source)
    return isinstance(source, pd.DataFrame)
