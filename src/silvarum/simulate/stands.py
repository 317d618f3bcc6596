"""Stand types, and the trees that grow in one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from silvarum.errors import InputError, listing
from silvarum.simulate.crowns import PATTERNS, outline
from silvarum.simulate.species import SPECIES
from silvarum.simulate.stems import BREAST_HEIGHT_M, volume_m3
from silvarum.simulate.terrain import Waves

LOWEST_TREE_M = 0.5
_TRAITS = pd.DataFrame({name: asdict(species) for name, species in SPECIES.items()}).T.drop(columns="colour")


@dataclass(frozen=True)
class StandType:
    """A kind of stand. Stem numbers are before crowding and gaps, which remove some."""

    mix: Mapping[str, float] = field(default_factory=lambda: {"spruce": 1.0})
    height_m: float = 22.0  # of the dominant trees
    stems_ha: float = 1400.0
    unevenness: float = 0.15  # how far canopy trees fall short of the dominant height
    understorey_ha: float = 200.0
    shrubs_ha: float = 100.0
    gaps: float = 0.05  # the share of the area without canopy trees
    clumping: float = 0.0  # the share of the stems that stand in groups
    spacing: float = 0.7  # 1 keeps crowns apart; less lets them interlock
    crown_width: float = 1.0  # these three scale the species' own values
    crown_length: float = 1.0
    foliage: float = 1.0
    ruggedness: float = 0.0  # towards 1, crowns break up into a few large limbs with tops of their own
    shrub_height_m: float = 1.1  # of the tallest
    mantled: float = 0.0  # the share of broadleaves whose leaves form a closed mantle, not tufts on boughs
    lobes: float = 0.5  # of a mantle: 0 is smooth and round, 1 is deeply lobed in outline and surface
    mantle_m: float = 0.8  # the mean depth of its leaves
    flatness: float = 1.0  # scales the roundness of broadleaves: over 1, their tops are flatter
    shyness: float = 0.0  # the share of its foliage that a crown loses where it meets a neighbour's
    patchiness: float = 0.0  # towards 1, holes in the foliage part it into separate masses
    twigs: float = 1.0  # how many more pulses meet the branches below a crown than meet the stem
    stem_echo: float = 1.0  # scales the returns from both, which many scanners miss
    width_spread: float = 0.17  # how much crowns of one height differ in width

    def __post_init__(self) -> None:
        if not self.mix or set(self.mix) - set(SPECIES):
            raise InputError(f"The mix has {listing(self.mix)}. Choose from {listing(SPECIES, 20)}.")

    def varied(self, random: np.random.Generator) -> StandType:
        """The same kind of stand at another age and stocking."""
        age = random.uniform(0.5, 1.2)
        return replace(
            self, height_m=self.height_m * age, stems_ha=self.stems_ha * random.uniform(0.55, 1.2) / age
        )

    def grow(self, area: shapely.Polygon, random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The trees and the shrubs of a stand that covers `area`."""
        site, openings = Waves.draw(30, 160, random), Waves.draw(14, 45, random)
        x, y = self._positions(area, self.stems_ha, random)
        opening = openings.at(x, y)
        closed = opening.argsort().argsort() >= self.gaps * len(x)
        x, y = x[closed], y[closed]
        shortfall = self.unevenness * np.abs(random.standard_normal(len(x)))
        height = self.height_m * np.exp(0.08 * site.at(x, y) - shortfall + random.normal(0, 0.04, len(x)))
        under_x, under_y = self._positions(area, self.understorey_ha, random)
        under_height = LOWEST_TREE_M + 0.6 * self.height_m * random.random(len(under_x)) ** 1.6
        x, y, height = np.r_[x, under_x], np.r_[y, under_y], np.r_[height, under_height]
        shares = np.array(list(self.mix.values())) / sum(self.mix.values())
        species = random.choice(list(self.mix), len(x), p=shares)
        trees = self._plants(species, x, y, np.maximum(height, LOWEST_TREE_M), random)
        x, y = self._positions(area, self.shrubs_ha, random)
        shrubs = self._plants(
            np.full(len(x), "shrub"), x, y, random.uniform(0.15, self.shrub_height_m, len(x)), random
        )
        return trees[_survivors(trees, self.spacing, random)], shrubs

    def _positions(
        self, area: shapely.Polygon, per_ha: float, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        west, south, east, north = area.bounds
        count = random.poisson(per_ha * (east - west) * (north - south) / 1e4)
        xy = random.uniform((west, south), (east, north), (count, 2))
        grouped = np.flatnonzero(random.random(count) < self.clumping)
        centres = xy[random.integers(0, count // 6 + 1, len(grouped))]
        xy[grouped] = centres + random.normal(0, 0.7 + 0.06 * self.height_m, centres.shape)
        inside = shapely.contains_xy(area, *xy.T)
        return xy[inside, 0], xy[inside, 1]

    def _plants(
        self,
        species: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        height: np.ndarray,
        random: np.random.Generator,
    ) -> pd.DataFrame:
        def chance(spread: float) -> np.ndarray:
            return random.lognormal(0, spread, len(x))

        plants = _TRAITS.loc[species].astype(float).reset_index(names="species")
        vigour = chance(self.width_spread) * np.clip(height / self.height_m, 0.75, 1.1) ** 0.7
        radius = plants.pop("spread") * self.crown_width * (0.1 + 0.9 * (height / 20) ** 0.8) * vigour
        ratio = plants.pop("crown_ratio") * self.crown_length * chance(0.15) + 0.4 * np.exp(-height / 4)
        above_breast = np.maximum(height - BREAST_HEIGHT_M, 0)
        dbh = plants.pop("stoutness") * above_breast**1.13 * vigour**0.6 * chance(0.09)
        lean = random.normal(0, 0.014, (2, len(x))) * height * plants["roundness"].to_numpy()
        is_broadleaf = plants["droop"].to_numpy() < -0.2
        plants = plants.assign(
            x=x,
            y=y,
            height_m=height,
            dbh_cm=dbh,
            apex_x=x + lean[0],
            apex_y=y + lean[1],
            crown_radius_m=radius,
            crown_base_m=height * (1 - ratio.clip(0.12, 0.95)),
            roundness=plants["roundness"] * chance(0.12) * np.where(is_broadleaf, self.flatness, 1),
            opacity=plants["opacity"] * self.foliage * chance(0.2),
            taper=plants["taper"] * chance(0.07),
            reflectance=plants["reflectance"] * chance(0.1),
            boughs=(plants["boughs"] * (1 - 0.65 * self.ruggedness)).astype(int),
            ruggedness=self.ruggedness,
            shyness=self.shyness,
            patchiness=self.patchiness,
            stem_echo=self.stem_echo,
            lopsidedness=random.uniform(0, 0.2, len(x)) * plants["roundness"],
            twigs=random.exponential(self.twigs, len(x)),
            pattern=random.integers(0, PATTERNS, len(x)),
        )
        is_mantled = is_broadleaf & (plants["pattern"] < self.mantled * PATTERNS)
        return plants.assign(
            volume_m3=volume_m3(plants), mantle_m=is_mantled * self.mantle_m, lobes=self.lobes
        )


def _survivors(trees: pd.DataFrame, spacing: float, random: np.random.Generator) -> np.ndarray:
    """Flag the trees that no taller survivor crowds out."""
    xy = trees[["apex_x", "apex_y"]].to_numpy()
    top, base, radius, widest, roundness = (
        trees[name].to_numpy()
        for name in ("height_m", "crown_base_m", "crown_radius_m", "widest", "roundness")
    )
    first, second = KDTree(xy).query_pairs(2 * spacing * radius.max(initial=0), output_type="ndarray").T
    tall, short = np.where(top[first] > top[second], (first, second), (second, first))
    depth = (top[tall] - top[short]) / (top[tall] - base[tall])
    beside = radius[tall] * outline(depth + 0.3, widest[tall], roundness[tall]) + 0.8 * radius[short]
    room = np.where(depth < 1, spacing * beside * random.lognormal(0, 0.2, len(tall)), 0.5)
    crowded = np.hypot(*(xy[tall] - xy[short]).T) < room
    tall, short = tall[crowded], short[crowded]
    alive = np.ones(len(trees), bool)
    while True:  # each round settles one more link in every chain of crowding
        settled = np.bincount(short[alive[tall]], minlength=len(trees)) == 0
        if np.array_equal(settled, alive):
            return alive
        alive = settled


STAND_TYPES = {
    "spruce": StandType({"spruce": 0.85, "birch": 0.15}, 25, 1900),
    "pine": StandType({"pine": 0.9, "birch": 0.1}, 22, 1500, unevenness=0.1, understorey_ha=100),
    "mixed": StandType({"spruce": 0.4, "pine": 0.3, "birch": 0.3}, 24, 1900, 0.22, 350),
    "broadleaf": StandType({"beech": 0.6, "oak": 0.25, "birch": 0.15}, 26, 1200, spacing=0.6),
    "mountain": StandType({"fir": 0.4, "spruce": 0.3, "beech": 0.3}, 29, 1200, 0.35, 500, gaps=0.1),
    "black spruce": StandType({"black spruce": 0.9, "larch": 0.1}, 9, 2200, 0.35, 900, 900, 0.1, 0.3),
    "larch": StandType({"larch": 0.85, "birch": 0.15}, 16, 1100, 0.3, 600, 600, 0.1, 0.3),
    "boreal mixed": StandType({"spruce": 0.5, "aspen": 0.25, "birch": 0.25}, 18, 1400, 0.25, 600, 400),
    "treeline": StandType({"spruce": 0.5, "black spruce": 0.5}, 7, 700, 0.5, 400, 1500, 0.3, 0.5),
    "rainforest": StandType(
        {"beech": 0.5, "oak": 0.5}, 34, 500, 0.45, 400, crown_width=1.2, mantled=1, width_spread=0.3
    ),
    "parkland": StandType({"oak": 1.0}, 14, 25, 0.2, 0, spacing=1, crown_width=3, mantled=1, flatness=1.2),
    "clearcut": StandType({"birch": 1.0}, 3, 4, understorey_ha=0, shrubs_ha=600),
    "young": StandType({"spruce": 0.6, "birch": 0.4}, 5, 2400, 0.25, 300, 400),
    "seed trees": StandType({"pine": 1.0}, 24, 45, 0.08, understorey_ha=0, shrubs_ha=600),
}
