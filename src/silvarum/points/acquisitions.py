"""Which flight a file belongs to, as far as the file itself says."""

from __future__ import annotations

from dataclasses import dataclass

import laspy
import numpy as np

from silvarum.points.header import blaming
from silvarum.points.las import LasFile
from silvarum.points.remote import open_source

_ADJUSTED_EPOCH = np.datetime64("1980-01-06") + np.timedelta64(10**9, "s")  # LAS 1.4, global encoding bit 0
_WEEK_S = 7 * 86_400
_EARLIEST = np.datetime64("1995")


@dataclass(frozen=True)
class Acquisition:
    """`date` is that of the file's first pulse; NaT where its GPS time does not give one."""

    date: np.datetime64
    system: str

    @property
    def name(self) -> str:
        year = "" if np.isnat(self.date) else str(self.date.astype("datetime64[Y]"))
        return f"{year} {self.system}".strip() or "unknown"

    @classmethod
    def of(cls, file: LasFile) -> Acquisition:
        with blaming(file.source, "cannot be read"), open_source(file.source) as source:
            header = laspy.LasHeader.read_from(source)
            is_dated = (
                header.global_encoding.gps_time_type and "gps_time" in header.point_format.dimension_names
            )
            seconds = 0.0
            if is_dated and file.count:
                first = np.frombuffer(file.header().first_record(source), file.point_format().dtype())
                seconds = float(first["gps_time"][0])
        return cls(_date(seconds), str(header.system_identifier).strip())


def _date(adjusted_seconds: float) -> np.datetime64:
    # Many writers claim adjusted time, but store seconds of the week.
    if _WEEK_S < abs(adjusted_seconds) < 1e10:
        date = (_ADJUSTED_EPOCH + np.timedelta64(int(adjusted_seconds), "s")).astype("datetime64[D]")
        if _EARLIEST <= date <= np.datetime64("today"):
            return date
    return np.datetime64("NaT", "D")
