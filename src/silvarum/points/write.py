"""Writing a cloud as a new LAS or LAZ file."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from uuid import UUID

import laspy
import numpy as np

from silvarum.errors import InputError
from silvarum.geo.grid import STEPS_PER_METRE
from silvarum.points.cloud import FILE_NUMBER, FILES_OWN_HEIGHT, Cloud
from silvarum.points.crs.declared import PROJECTION, records_for
from silvarum.points.layout import START, LasLayout

HEIGHT_DESCRIPTION = "metres above ground"  # tells our `height` from another program's
DEGREES_A_STEP = 0.006  # of `scan_angle`; the older formats' `scan_angle_rank` is in whole degrees
_MOST_IN_OLD_FORMATS = {"classification": 31, "return_number": 7, "number_of_returns": 7}
_WRITERS = 4  # threads, each of which holds a copy of its part
_MOST_STEPS = 2**31 - 1


def write_cloud(cloud: Cloud, path: Path, scale: float | None = 0.001, system: str = "OTHER") -> None:
    """Write LAS, compressed if the name ends in .laz. Fields that LAS lacks become extra bytes.

    A cloud that was read keeps its file's version, point format, scales and records. Any other is LAS 1.4
    with steps of `scale`; with none, as fine as the extent allows, down to the engine's own step. `system` is
    its system identifier.
    """
    frame, layout = cloud.frame, cloud.layout
    coordinates = cloud.x / frame.xy_unit, cloud.y / frame.xy_unit, cloud.z / frame.z_unit
    if not all(np.isfinite(values).all() for values in coordinates):
        raise InputError("Some points have an x, y or z that is not a number. Leave them out.")
    if uneven := [name for name, values in cloud.fields.items() if len(values) != len(cloud)]:
        raise InputError(f"The field '{uneven[0]}' needs one value for each of the {len(cloud):,} points.")
    header = _header(cloud, system)
    header.scales, header.offsets = _steps(coordinates, layout, scale)
    fields = _as_stored(cloud, header.point_format)
    extra = [name for name in fields if name not in set(header.point_format.dimension_names)]
    header.add_extra_dims([_extra_bytes(name, fields[name], cloud) for name in extra])
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
    las.x, las.y, las.z = coordinates
    ones = np.ones(len(cloud), np.uint8)
    for name, values in ({"return_number": ones, "number_of_returns": ones} | fields).items():
        _require_fit(values, header.point_format.dimension_by_name(name))
        las[name] = values
    # lazrs writes wave packets that other programs refuse, or that it reads back changed.
    backend = laspy.LazBackend.Laszip if header.point_format.has_waveform_packet else None
    las.write(path, laz_backend=backend)


def file_parts(cloud: Cloud) -> list[np.ndarray | slice]:
    """The points of each file that a cloud was read from."""
    if FILE_NUMBER not in cloud or cloud[FILE_NUMBER].dtype.kind not in "iu":
        return [slice(None)]
    numbers = cloud[FILE_NUMBER]
    if (numbers[1:] >= numbers[:-1]).all():  # as they were read, so no part need be copied
        edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
        return [slice(*ends) for ends in pairwise(edges)]
    order = np.argsort(numbers, kind="stable")
    return list(np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1))


def write_parts(cloud: Cloud, path: Path) -> list[Path]:
    """Write each of the `file_parts`, under names that sort in their order.

    The engine decides for each file whether it has ground, and drops the points that two files share.
    """
    parts = file_parts(cloud)
    names = [f"{path.stem}_{number:06}" for number in range(len(parts))] if len(parts) > 1 else [path.stem]
    paths = [path.with_stem(name) for name in names]
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(lambda part, file: write_cloud(cloud.take(part), file, scale=None), parts, paths))
    return paths


def _header(cloud: Cloud, system: str) -> laspy.LasHeader:
    layout = cloud.layout
    if layout and _holds(layout.point_format, cloud):
        header = laspy.LasHeader(
            version=f"1.{min(max(layout.minor, 1), 4)}", point_format=layout.point_format.id
        )
    else:
        number = 8 if "nir" in cloud else 7 if "red" in cloud else 6
        header = laspy.LasHeader(version="1.4", point_format=number)
    header.system_identifier = system
    declared = records_for(cloud.frame, as_wkt=header.version.minor >= 4)
    if layout:
        header.file_source_id, encoding, project, system_name, day, year = START.unpack(layout.start)
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType(encoding & 1)
        header.uuid = UUID(bytes_le=project)
        header.system_identifier = _ascii(system_name.partition(b"\0")[0])
        if 1980 <= year <= 9000 and 1 <= day <= 366:
            header.creation_date = date(year, 1, 1) + timedelta(day - 1)
        header.vlrs.extend(laspy.VLR(_ascii(user), number, "", data) for user, number, data in layout.records)
        if layout.crs_records and layout.frame == cloud.frame and header.version.minor == layout.minor:
            declared = layout.crs_records
    header.global_encoding.wkt = declared.prefers_wkt
    header.vlrs.extend(laspy.VLR(PROJECTION.decode(), number, "", data) for number, data in declared.records)
    return header


def _holds(point_format: laspy.PointFormat, cloud: Cloud) -> bool:
    """Whether a point format has a place for the cloud's standard fields, and for all of their values."""
    wanted = {"gps_time", "red", "nir", "scan_angle"} & set(cloud.fields)
    if not wanted <= set(point_format.dimension_names):
        return False
    return point_format.id >= 6 or all(
        cloud[name].max(initial=0) <= most for name, most in _MOST_IN_OLD_FORMATS.items() if name in cloud
    )


def _steps(
    coordinates: tuple[np.ndarray, ...], layout: LasLayout | None, scale: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The scales and offsets."""
    low = np.array([values.min() if len(values) else 0 for values in coordinates])
    high = np.array([values.max() if len(values) else 0 for values in coordinates])
    if layout:
        scales, offsets = np.array(layout.scales), np.array(layout.offsets)
        if np.abs((np.array([low, high]) - offsets) / scales).max() < _MOST_STEPS:
            return scales, offsets
    finest = 1 / STEPS_PER_METRE if (high - low).max() + 1 < 1e5 else 0.001
    return np.full(3, scale or finest), np.floor(low)


def _as_stored(cloud: Cloud, point_format: laspy.PointFormat) -> dict[str, np.ndarray]:
    """The fields besides the coordinates, under the names that they have in the file."""
    fields = {
        name: np.asarray(values) for name, values in cloud.fields.items() if name not in ("x", "y", "z")
    }
    if FILES_OWN_HEIGHT in fields and "height" not in fields:
        fields["height"] = fields.pop(FILES_OWN_HEIGHT)
    if point_format.id >= 6 and "scan_angle_rank" in fields:
        steps = np.rint(fields.pop("scan_angle_rank") / DEGREES_A_STEP).astype(np.int16)
        fields["scan_angle"] = fields.get("scan_angle", 0) + steps  # a point has only one of the two
    return {
        name: values.astype(np.uint8) if values.dtype == bool else values for name, values in fields.items()
    }


def _extra_bytes(name: str, values: np.ndarray, cloud: Cloud) -> laspy.ExtraBytesParams:
    if values.dtype.kind not in "iuf" or len(name.encode()) > 32:
        raise InputError(
            f"LAS cannot hold the field '{name}': it takes numbers, and names of up to 32 letters."
        )
    kind = np.dtype((values.dtype, values.shape[1:]))
    if name == "height" and "height" in cloud:
        return laspy.ExtraBytesParams(name, kind, HEIGHT_DESCRIPTION)
    for own in cloud.layout.point_format.extra_dimensions if cloud.layout else ():
        if own.name == name and (own.is_scaled or own.dtype == kind):
            return laspy.ExtraBytesParams(
                name, own.dtype, _ascii(own.description), own.offsets, own.scales, own.no_data
            )
    return laspy.ExtraBytesParams(name, kind)


def _require_fit(values: np.ndarray, dimension: laspy.DimensionInfo) -> None:
    """NumPy would wrap a whole number round without a word."""
    if dimension.kind == laspy.DimensionKind.FloatingPoint or not len(values):
        return
    bits = dimension.num_bits // dimension.num_elements
    low = -(2 ** (bits - 1)) if dimension.kind == laspy.DimensionKind.SignedInteger else 0
    high = low + 2**bits - 1
    if dimension.is_scaled:
        low, high = (limit * dimension.scales + dimension.offsets for limit in (low - 0.5, high + 0.5))
    if not (np.all(values.min(axis=0) >= low) and np.all(values.max(axis=0) <= high)):
        raise InputError(
            f"In this file the field '{dimension.name}' holds only numbers from {low} to {high}."
        )


def _ascii(text: str | bytes) -> str:
    """LAS allows no other text, though some writers do not mind."""
    return (text.encode() if isinstance(text, str) else text).decode("ascii", errors="ignore")
