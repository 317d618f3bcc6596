"""Vector products: each chunk's features, and the one writer that joins them into a layer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from silvarum.engine.run import Stored
from silvarum.engine.store import Arrays
from silvarum.geo.crs import Frame
from silvarum.geo.geopackage_process import append_apart

MOST_FEATURES = 5_000_000  # in one GeoPackage
_BATCH = 200_000


def polygons_result(rings: np.ndarray, corners: np.ndarray, frame: Frame) -> Arrays:
    """Closed rings in metres, as arrays to add to a product's result.

    `rings` is (polygons, room, 2), and each uses the first `corners` of its room.
    """
    head = [("little_endian", "u1"), ("type", "<u4"), ("rings", "<u4"), ("corners", "<u4")]
    wkb = np.empty(len(rings), [*head, ("xy", "<f8", rings.shape[1:])])
    wkb["little_endian"], wkb["type"], wkb["rings"] = 1, 3, 1
    wkb["corners"], wkb["xy"] = corners, rings / frame.xy_unit
    sizes = np.dtype(head).itemsize + 16 * corners
    is_used = np.arange(wkb.itemsize) < sizes[:, None]
    return {"wkb": wkb.view(np.uint8)[is_used.ravel()], "wkb_sizes": sizes}


@dataclass(frozen=True)
class Features:
    """A product's results: `columns` by name and type, with `x` and `y` in metres and an id first."""

    stored: Stored
    frame: Frame
    columns: Mapping[str, type]
    geometry_type: str = "Point"
    area: Any = None  # a shapely geometry: features whose x, y lie outside it are left out
    # Copies of columns in other units: each one's name, and what to divide by.
    converted: Mapping[str, tuple[str, float]] = field(default_factory=dict)

    @cached_property
    def count(self) -> int:
        return sum(len(result["x"][self._inside(result)]) for result in self.stored.arrays())

    def path(self, stem: Path) -> Path:
        """`stem`.gpkg or, past its limit, the folder `stem`, which holds it in parts."""
        return stem.with_suffix(".gpkg") if self.count <= MOST_FEATURES else stem

    def write(self, stem: Path, stopped: Event) -> None:
        """Raises `CancelledError` at the next batch once it is `stopped`."""
        path = self.path(stem)
        if is_in_parts := path == stem:
            stem.mkdir()
        part, in_part = 1, 0
        for batch in self.batches([*self.columns, "geometry"]):
            if stopped.is_set():
                raise CancelledError
            if in_part + len(batch["x"]) > MOST_FEATURES:
                part, in_part = part + 1, 0
            self._append(batch, stem / f"{stem.name}_{part:05}.gpkg" if is_in_parts else path, stem.name)
            in_part += len(batch["x"])

    def batches(self, names: Sequence[str]) -> Iterator[Arrays]:
        """Some columns, or `geometry`, with `x` and `y` in the CRS's units.

        They are in order of block and id, which owes nothing to chunks. There is always one, if only empty.
        """
        kinds = {
            name: self.columns.get(name, object) for name in (next(iter(self.columns)), "x", "y", *names)
        }
        held: list[Arrays] = [{name: np.empty(0, kind) for name, kind in kinds.items()}]
        count = 0
        for block in self.stored.chunks:
            features = _joined([self._decoded(result, kinds) for result in self.stored.in_block(block)])
            order = np.argsort(features[next(iter(kinds))], kind="stable")
            if count and count + len(order) > min(_BATCH, MOST_FEATURES):
                yield _joined(held)
                held, count = [], 0
            held.append({name: values[order] for name, values in features.items()})
            count += len(order)
        yield _joined(held)

    def _decoded(self, result: Arrays, kinds: Mapping[str, type]) -> Arrays:
        features: Arrays = {
            name: result[name].astype(kind) for name, kind in kinds.items() if name != "geometry"
        }
        features["x"], features["y"] = result["x"] / self.frame.xy_unit, result["y"] / self.frame.xy_unit
        if "geometry" in kinds:
            is_point = self.geometry_type == "Point"
            features["geometry"] = (
                _points_wkb(features["x"], features["y"]) if is_point else _shapes_wkb(result)
            )
        inside = self._inside(result)
        return {name: values[inside] for name, values in features.items()}

    def _inside(self, result: Arrays) -> np.ndarray | slice:
        if self.area is None:
            return slice(None)
        import shapely

        return shapely.contains_xy(self.area, result["x"], result["y"])

    def _append(self, batch: Arrays, path: Path, layer: str) -> None:
        columns = {name: batch[name] for name in self.columns}
        columns |= {copy: batch[name] / size for name, (copy, size) in self.converted.items()}
        crs = self.frame.crs.to_2d().to_wkt() if self.frame.crs else None
        append_apart(path, layer, batch["geometry"], self.geometry_type, columns, crs)


def _shapes_wkb(result: Arrays) -> np.ndarray:
    wkb, edges = result["wkb"].tobytes(), [0, *np.cumsum(result["wkb_sizes"]).tolist()]
    return np.array([wkb[start:end] for start, end in pairwise(edges)], object)


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _points_wkb(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Many times quicker than making a geometry of each point and encoding that."""
    points = np.empty(len(x), [("little_endian", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])
    points["little_endian"], points["type"], points["x"], points["y"] = 1, 1, x, y
    return points.view(f"V{points.itemsize}").astype(object)
