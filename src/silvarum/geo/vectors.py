"""Vector layers in and out."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import geopandas as gpd
import pyogrio
import pyproj

from silvarum.errors import InputError, listing
from silvarum.geo.crs import parse_crs
from silvarum.geo.geopackage import writing
from silvarum.outputs import PathLike

_KML = {".kml", ".kmz"}
SUFFIXES = {".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gdb", ".gml", ".tab", ".zip", *_KML}
_KML_DRAWING = ["altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"]


def read_layer(source: PathLike | gpd.GeoDataFrame, layer: str | None = None) -> gpd.GeoDataFrame:
    """Read a file's only layer, or the named one. `file.gpkg:name` also names a layer."""
    if isinstance(source, gpd.GeoDataFrame):
        return source
    path, layer = split_layer(Path(source), layer)
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if layer not in layers and (layer is not None or len(layers) != 1):
            raise InputError(
                f"{path} has {len(layers)} layers with geometry ({listing(layers)}). "
                f"Name one, as in {path.name}:{layers[0] if layers else 'LAYER'}"
            )
        features = pyogrio.read_dataframe(path, layer=layer or layers[0])
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"Cannot read the layer {path}: {error}") from error
    return _own_fields(features) if path.suffix.lower() in _KML else features


def _own_fields(placemarks: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Without the fields that GDAL gives every KML layer. A placemark's `id` is its XML's, not its name."""
    unused = [
        name for name in ("timestamp", "begin", "end") if placemarks.filter([name]).isna().all(axis=None)
    ]
    own = placemarks.drop(columns=[*_KML_DRAWING, *unused], errors="ignore")
    return own.rename(columns={"id": "placemark_id"})


def split_layer(path: Path, layer: str | None = None) -> tuple[Path, str | None]:
    """Separate `file.gpkg:name` into the file and the layer."""
    name, colon, named = path.name.partition(":")
    return (path.with_name(name), named) if colon and not path.exists() else (path, layer)


def in_crs(layer: gpd.GeoDataFrame, target: pyproj.CRS | None, declared: Any = None) -> gpd.GeoDataFrame:
    """Reproject a layer. `declared` overrides its own CRS; with neither, it is taken to be in `target`."""
    if declared is not None:
        layer = layer.set_crs(parse_crs(declared), allow_override=True)
    if target is None:
        return layer
    return layer.set_crs(target) if layer.crs is None else layer.to_crs(target)


def write_layer(layer: gpd.GeoDataFrame, path: Path) -> None:
    with writing(path) as options:
        pyogrio.write_dataframe(layer, path, **options)
