"""Writing GeoPackages."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyogrio.raw

from silvarum.outputs import require_room


@contextmanager
def writing(path: Path) -> Iterator[dict[str, Any]]:
    """Yield pyogrio's options for a version that older QGIS opens without a warning; explain a failure."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield {"driver": "GPKG", "dataset_options": {"VERSION": "1.3"}}
        require_room(path.parent)
        # The index is built on closing, where a failure is rolled back in silence and leaves room again.
        written = pyogrio.read_info(path)
        if (
            written["geometry_type"]
            and written["features"]
            and not written["capabilities"]["fast_spatial_filter"]
        ):
            raise OSError(f"Cannot write the index of {path.name}; is the disk full?")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"Cannot write {path.name}; is the disk full? ({error})") from error


def append_features(
    path: Path,
    layer: str,
    wkb: np.ndarray,
    kind: str,
    columns: Mapping[str, np.ndarray],
    crs: str | None,
) -> None:
    """Add encoded geometries of a `kind` such as `Point`, and their columns, creating the file if need be."""
    with writing(path) as options:
        pyogrio.raw.write(
            path, wkb, list(columns.values()), list(columns), layer=layer, geometry_type=kind,
            crs=crs, append=path.exists(),
            promote_to_multi=kind.startswith("Multi"), **options,
        )  # fmt: skip
