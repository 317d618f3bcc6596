"""Clumps of foliage, each under a top of its own, and the links between those that lie close together."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from silvarum.kernels import inline_kernel, kernel, lean_kernel, unsigned
from silvarum.trees.segmentation.thinning import COLUMN_CM
from silvarum.trees.segmentation.voxels import Thinned, Voxels

# A clump's sums over its voxels, in metres. `LIT` ones are the highest of their column.
VOXELS, POINTS, X, Y, Z, XX, XY, YY, ZZ, LIT, LIT_X, LIT_Y, LIT_Z, LIT_RR, PARTS = range(15)
# A link's values: voxels that touch, tops that reach across, the highest of both, and the narrowest gap.
TOUCHING, REACHING, SADDLE, GAP = range(4)
_NEAREST = 3  # clumps to which each top reaches
_TOUCH_RISE_CM = 150
_NONE = 1 << 62
_INDEX = (1 << 32) - 1


class Clumps(NamedTuple):
    """Each link leads from a `lower` clump to one with a `higher` top. Links are sorted by the first."""

    top: np.ndarray  # a voxel
    sums: np.ndarray
    lower: np.ndarray
    higher: np.ndarray
    links: np.ndarray

    def joined(self, voxels: Voxels, into: np.ndarray, stays: np.ndarray) -> tuple[Clumps, np.ndarray]:
        """After each clump has joined the one that `into` names, or itself; and what `number_roots` gives."""
        number, kept = number_roots(into, stays)
        sums = np.zeros((len(kept), self.sums.shape[1]))
        _add_rows(self.sums, number, sums)
        top = self.top[kept]
        links = _pool_links(voxels.z[top], number, self.lower, self.higher, self.links)
        return Clumps(top, sums, *links), number


def find_clumps(thinned: Thinned, min_height_m: float | None) -> tuple[Clumps, np.ndarray]:
    """The clumps, and each voxel's. A voxel goes with the nearest that is higher; a top has none close by.

    Clumps too low for a tree are ground cover: they are left out, and their voxels have -1.
    """
    voxels = thinned.voxels
    uphill = np.empty(len(voxels.x), np.int32)
    _climb(voxels, uphill)
    stays = uphill == np.arange(len(uphill), dtype=np.int32)
    top = np.flatnonzero(stays)
    stays[top] = thinned.may_be_apex(top, min_height_m)
    clump, top = number_roots(uphill, stays)
    sums = np.zeros((len(top), PARTS + 1))
    _sum_voxels(voxels, thinned.count, clump, sums)
    sums[:, PARTS] = 1
    most = len(clump) + _NEAREST * len(top)
    ends, links = np.empty((2, most), np.int32), np.empty((most, GAP + 1), np.float32)
    reach = np.minimum(60 + 0.04 * voxels.height[top] + 250 / np.sqrt(thinned.density(top)), 500)
    count = _touch(voxels, clump, ends, links)
    count = _reach(
        voxels, clump, top, reach.astype(np.int32), np.empty(_NEAREST, np.int64), ends, links, count
    )
    same = np.arange(len(top), dtype=np.int32)
    pooled = _pool_links(voxels.z[top], same, ends[0, :count], ends[1, :count], links[:count])
    return Clumps(top, sums, *pooled), clump


@kernel
def number_roots(parent: np.ndarray, stays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of the root that each item's parents lead to, and the roots, which are their own parents.

    Only a root that `stays` is counted. The others have the number -1.
    """
    number, roots = np.full(len(parent), -2, np.int32), np.empty(len(parent), np.int32)
    count = 0
    for item in range(len(parent)):
        if parent[item] == item:
            number[item], roots[count] = count if stays[item] else -1, item
            count += stays[item]
    for item in range(len(parent)):
        known = item
        while number[known] < -1:
            known = parent[known]
        while number[item] < -1:
            number[item], item = number[known], parent[item]
    return number, roots[:count].copy()


@inline_kernel
def _window(voxels: Voxels, voxel: int, reach: int) -> tuple[int, int, int, int]:
    """The ranges of the rows and columns within `reach` of a voxel."""
    x, y = voxels.x[voxel], voxels.y[voxel]
    north, south = max(y - reach, 0) // COLUMN_CM, min((y + reach) // COLUMN_CM + 1, voxels.rows)
    west, east = max(x - reach, 0) // COLUMN_CM, min((x + reach) // COLUMN_CM + 1, voxels.columns)
    return north, south, west, east


@inline_kernel
def _nearest_above(voxels: Voxels, voxel: int, reach: int, rise: int, clump: np.ndarray, own: int) -> int:
    """The nearest higher voxel that is not of the clump `own`, with its squared distance in the upper bits.

    Foliage hangs below its bough, so a step upwards counts a quarter.
    """
    x, y, z, first = voxels.x, voxels.y, voxels.z, voxels.first
    x0, y0, z0 = x[voxel], y[voxel], z[voxel]
    north, south, west, east = _window(voxels, voxel, reach)
    nearest = _NONE
    for row in range(north, south):
        start = unsigned(row * voxels.columns)
        for other in range(unsigned(first[start + unsigned(west)]), unsigned(first[start + unsigned(east)])):
            dx, dy, dz = x[other] - x0, y[other] - y0, z[other] - z0
            across, index = dx * dx + dy * dy, np.int64(other)
            fits = (
                (dz + (index < voxel) > 0) & (dz <= rise) & (across <= reach * reach) & (clump[other] != own)
            )
            nearest = min(nearest, (across + (dz * dz >> 4)) << 32 | index | _NONE * (not fits))
    return nearest


@lean_kernel
def _climb(voxels: Voxels, uphill: np.ndarray) -> None:
    for voxel in range(len(uphill)):
        height = voxels.height[voxel]
        # No voxel has a height of -1, so none is passed over.
        nearest = _nearest_above(
            voxels, voxel, min(28 + height // 48, 90), 70 + height // 8, voxels.height, -1
        )
        uphill[voxel] = voxel if nearest == _NONE else nearest & _INDEX


@lean_kernel
def _touch(voxels: Voxels, clump: np.ndarray, ends: np.ndarray, links: np.ndarray) -> int:
    count = 0
    for voxel in range(len(clump)):
        if clump[voxel] < 0:
            continue
        reach = min(40 + voxels.height[voxel] // 48, 90)
        nearest = _nearest_above(voxels, voxel, reach, _TOUCH_RISE_CM, clump, clump[voxel])
        if nearest != _NONE and clump[nearest & _INDEX] >= 0:
            _add_link(voxels, clump, voxel, nearest, TOUCHING, ends, links, count)
            count += 1
    return count


@lean_kernel
def _reach(
    voxels: Voxels,
    clump: np.ndarray,
    tops: np.ndarray,
    reaches: np.ndarray,
    nearest: np.ndarray,
    ends: np.ndarray,
    links: np.ndarray,
    count: int,
) -> int:
    """Link each top to the nearest clumps that rise above it, across the gaps of a sparse scan."""
    x, y, z, first = voxels.x, voxels.y, voxels.z, voxels.first
    for own in range(len(tops)):
        top, reach = tops[own], reaches[own]
        x0, y0, z0 = x[top], y[top], z[top]
        north, south, _, _ = _window(voxels, top, reach)
        for place in range(_NEAREST):
            nearest[place] = _NONE
        limit = 2 * reach * reach
        row = (north + south) // 2
        for step in range(south - north):  # outwards from the middle row, which soon lowers the limit
            row += -step if step % 2 else step
            room = min(limit, reach * reach) - max(row * COLUMN_CM - y0, y0 - (row + 1) * COLUMN_CM, 0) ** 2
            if room < 0:
                continue
            _, _, west, east = _window(voxels, top, int(np.sqrt(np.float32(room))) + 1)
            start = row * voxels.columns
            for other in range(unsigned(first[start + west]), unsigned(first[start + east])):
                dx, dy, dz = x[other] - x0, y[other] - y0, z[other] - z0
                across = dx * dx + dy * dy
                distance = across + (dz * dz >> 4)
                if (distance <= limit) & (dz > 0) & (across <= reach * reach) and clump[other] >= 0:
                    _keep_nearest(nearest, distance << 32 | np.int64(other), clump)
                    limit = min(limit, nearest[_NEAREST - 1] >> 32)
        for place in range(_NEAREST):
            if nearest[place] != _NONE:
                _add_link(voxels, clump, top, nearest[place], REACHING, ends, links, count)
                count += 1
    return count


@inline_kernel
def _keep_nearest(nearest: np.ndarray, entrant: int, clump: np.ndarray) -> None:
    """Put a voxel in its place in a short, sorted list that has at most one of each clump."""
    own = clump[entrant & _INDEX]
    for place in range(_NEAREST):
        held = nearest[place]
        nearest[place], entrant = min(held, entrant), max(held, entrant)
        if held == _NONE or clump[held & _INDEX] == own:
            return


@inline_kernel
def _add_link(
    voxels: Voxels,
    clump: np.ndarray,
    voxel: int,
    nearest: int,
    kind: int,
    ends: np.ndarray,
    links: np.ndarray,
    link: int,
) -> None:
    ends[0, link], ends[1, link] = clump[voxel], clump[nearest & _INDEX]
    links[link, TOUCHING], links[link, REACHING] = kind == TOUCHING, kind == REACHING
    links[link, SADDLE], links[link, GAP] = voxels.z[voxel] / 100, np.sqrt(nearest >> 32) / 100


@lean_kernel
def _sum_voxels(voxels: Voxels, count: np.ndarray, clump: np.ndarray, sums: np.ndarray) -> None:
    for column in range(len(voxels.first) - 1):
        for voxel in range(voxels.first[column], voxels.first[column + 1]):
            if clump[voxel] < 0:
                continue
            x, y, z = 0.01 * voxels.x[voxel], 0.01 * voxels.y[voxel], 0.01 * voxels.z[voxel]
            lit = 1.0 * (voxel == voxels.first[column])
            own = unsigned(clump[voxel])
            terms = (
                1.0,
                1.0 * count[voxel],
                x,
                y,
                z,
                x * x,
                x * y,
                y * y,
                z * z,
                lit,
                lit * x,
                lit * y,
                lit * z,
                lit * (x * x + y * y),
            )
            for term in range(PARTS):
                sums[own, term] += terms[term]


@lean_kernel
def _add_rows(rows: np.ndarray, number: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(rows)):
        if number[row] >= 0:
            for term in range(rows.shape[1]):
                sums[unsigned(number[row]), term] += rows[row, term]


@kernel
def _pool_links(
    z: np.ndarray, number: np.ndarray, one: np.ndarray, other: np.ndarray, links: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One link for each pair of renumbered clumps, whose tops are at `z`."""
    head, following = np.full(len(z), -1, np.int32), np.empty(len(one), np.int32)
    far_end = np.empty(len(one), np.int32)
    for link in range(len(one)):
        low, high = number[one[link]], number[other[link]]
        if low != high and min(low, high) >= 0:
            if z[low] + (low < high) > z[high]:
                low, high = high, low
            following[link], head[low], far_end[link] = head[low], link, high
    lower, higher, pooled = np.empty_like(following), np.empty_like(following), np.empty_like(links)
    latest = np.full(len(z), -1, np.int32)  # each clump's latest link from below
    count = 0
    for low in range(len(z)):
        link, start = head[low], count
        while link >= 0:
            high = far_end[link]
            row = latest[high]
            if row < start:
                lower[count], higher[count], latest[high] = low, high, count
                for value in range(GAP + 1):
                    pooled[count, value] = links[link, value]
                count += 1
            else:
                pooled[row, TOUCHING] += links[link, TOUCHING]
                pooled[row, REACHING] += links[link, REACHING]
                pooled[row, SADDLE] = max(pooled[row, SADDLE], links[link, SADDLE])
                pooled[row, GAP] = min(pooled[row, GAP], links[link, GAP])
            link = following[link]
    return lower[:count].copy(), higher[:count].copy(), pooled[:count].copy()
