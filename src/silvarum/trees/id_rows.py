"""From each point's tree id to its row in a table of trees."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel, lean_kernel, unsigned

_SCRAMBLE = 0x5851F42D4C957F2D


def id_rows(ids: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each id's position among the distinct `known` ones, or -1. Several times as quick as a search.

    >>> id_rows(np.array([7, 0, 3, 7, 9]), np.array([3, 7])).tolist()
    [1, -1, 0, 1, -1]
    """
    return _looked_up(np.require(ids, np.int64, ["C", "W"]), np.require(known, np.int64, ["C", "W"]))


@kernel
def _looked_up(ids: np.ndarray, known: np.ndarray) -> np.ndarray:
    slots = 1024
    while slots < 8 * len(known):
        slots *= 2
    table = np.full(slots, -1, np.int32)
    for row in range(len(known)):
        table[_slot(known[row], table, known)] = row
    rows = np.empty(len(ids), np.int64)
    for point in range(len(ids)):
        rows[point] = table[_slot(ids[point], table, known)]
    return rows


@lean_kernel
def _slot(tree_id: int, table: np.ndarray, known: np.ndarray) -> int:
    """The place in a hash table that holds the id's row, or else the free one where it belongs."""
    last = unsigned(len(table) - 1)
    slot = unsigned(tree_id * _SCRAMBLE >> 32) & last
    while table[slot] >= 0 and known[unsigned(table[slot])] != tree_id:
        slot = (slot + unsigned(1)) & last
    return slot  # type: ignore[no-any-return]
