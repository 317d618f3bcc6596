"""The realism test as inequalities between a plain network's outputs, which training can then enforce."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from silvarum.stems.data import K, Stems
from silvarum.stems.networks.plain import ScaledNetwork, diameter_inputs, volume_inputs
from silvarum.stems.realism import NEAR_TIP, RISE_CM, TESTED_HEIGHTS, SizeGrid, profile_heights, widest_butts

NOTHING = -1  # in place of a probe: a value of 0
_AIMED_SHARE = 0.2  # of a cone's diameter or volume, or of a change in them: the room that training aims for


@dataclass(frozen=True, eq=False)
class RealismRules:
    """For each rule, the output at the probe `larger` less that at `smaller` must be above `least`.

    Training aims for `aim`, a little more, so that a rule still holds after the next batch.
    """

    probes: np.ndarray  # rows of inputs
    larger: np.ndarray
    smaller: np.ndarray
    least: np.ndarray
    aim: np.ndarray

    @classmethod
    def of(cls, probes: np.ndarray, *kinds: tuple[np.ndarray | float, ...]) -> RealismRules:
        """Each kind of rule is (larger, smaller, least, aim), as arrays that broadcast together."""
        columns = zip(*(np.broadcast_arrays(*kind) for kind in kinds), strict=True)
        return cls(probes, *(np.concatenate(parts, axis=None) for parts in columns))

    def take(self, rows: np.ndarray) -> RealismRules:
        return replace(
            self,
            larger=self.larger[rows],
            smaller=self.smaller[rows],
            least=self.least[rows],
            aim=self.aim[rows],
        )

    def broken_by(self, network: ScaledNetwork) -> np.ndarray:
        """Flags the rules that it breaks."""
        outputs = np.append(network.predict(self.probes), 0)
        return ~(outputs[self.larger] - outputs[self.smaller] > self.least)


def diameter_rules(grid: SizeGrid, stems: Stems) -> RealismRules:
    """No diameter is above one lower down; there is wood near the tip; the butt is not too wide."""
    trees = grid.tested
    heights = np.column_stack([profile_heights(trees, TESTED_HEIGHTS), NEAR_TIP * trees.height])
    inputs = diameter_inputs(trees, heights)
    probe = np.arange(heights.size).reshape(heights.shape)
    low, high = np.triu_indices(TESTED_HEIGHTS, 1)
    cone_drop = trees.dbh[:, None] * (heights[:, high] - heights[:, low]) / trees.height[:, None]
    widest = widest_butts(trees, stems)
    return RealismRules.of(
        inputs.reshape(-1, inputs.shape[-1]),
        (probe[:, low], probe[:, high], -RISE_CM, np.minimum(_AIMED_SHARE * cone_drop, RISE_CM)),
        (probe[:, -1], NOTHING, 0.0, (1 - NEAR_TIP) * trees.dbh),
        (NOTHING, probe[:, 0], -widest, -0.9 * widest),
    )


def volume_rules(grid: SizeGrid) -> RealismRules:
    """Every tree has a volume, which grows with DBH and with height."""
    trees = grid.tested
    probe = np.full(grid.inside.shape, NOTHING)
    probe[grid.inside] = np.arange(len(trees))
    larger = np.concatenate([probe[1:], probe[:, 1:]], axis=None)
    smaller = np.concatenate([probe[:-1], probe[:, :-1]], axis=None)
    cone = K * trees.dbh**2 * trees.height / 3
    # Where all the trees are of one DBH or height, neighbours are the same tree.
    are_two = (larger != NOTHING) & (smaller != NOTHING) & (cone[larger] > cone[smaller])
    larger, smaller = larger[are_two], smaller[are_two]
    return RealismRules.of(
        volume_inputs(trees),
        (larger, smaller, 0.0, _AIMED_SHARE * (cone[larger] - cone[smaller])),
        (np.arange(len(trees)), NOTHING, 0.0, _AIMED_SHARE * cone),
    )
