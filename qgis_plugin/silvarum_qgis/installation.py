"""Where Silvarum is installed, and what it said of its commands when it was last asked."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Callable

from qgis.core import QgsApplication, QgsSettings

from . import program

SETTING = "SILVARUM_PROGRAM"
NOT_FOUND = "The Silvarum program was not found. Open “Set up Silvarum” in the Processing Toolbox."
_KEY = f"Processing/Configuration/{SETTING}"  # where Processing's options keep it


def chosen_place() -> str:
    return QgsSettings().value(_KEY, "", type=str)


def choose_place(place: str) -> None:
    from processing.core.ProcessingConfig import ProcessingConfig

    QgsSettings().setValue(_KEY, place)
    ProcessingConfig.setSettingValue(SETTING, place)


def installed_program() -> Path | None:
    return program.find_program(chosen_place())


def remembered(found: Path) -> dict[str, Any] | None:
    """The description that this program last gave, unless it was installed anew since."""
    try:
        kept = json.loads(_cache().read_bytes())
        return kept["description"] if kept["stamp"] == _stamp(found) else None
    except (OSError, ValueError):
        return None


def ask(found: Path, is_cancelled: Callable[[], bool] = bool) -> dict[str, Any]:
    """Have the program describe its commands, which takes seconds, and remember them."""
    description = program.describe([str(found)], is_cancelled)
    _cache().parent.mkdir(parents=True, exist_ok=True)
    _cache().write_text(json.dumps({"stamp": _stamp(found), "description": description}), encoding="utf-8")
    return description


def _cache() -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "silvarum_commands.json")


def _stamp(found: Path) -> str:
    return f"{program.FORMAT_VERSION} {found} {found.stat().st_mtime_ns}"
