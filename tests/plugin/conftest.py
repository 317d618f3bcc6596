import sys
from pathlib import Path

import pytest

from silvarum.cli.description import describe

PLUGIN = Path(__file__).parents[2] / "qgis_plugin"
sys.path.append(str(PLUGIN))  # for silvarum_qgis and trial


@pytest.fixture(scope="session")
def commands():
    return {command["name"]: command for command in describe()["commands"]}
