"""Try the plugin in a QGIS profile of its own, which stays off the network. It needs Linux and Xvfb.

`python qgis_plugin/trial.py` redraws the manual's picture. For a QGIS that is not on the PATH,
set SILVARUM_QGIS to what starts its programs, such as `micromamba run -p FOLDER`.
"""

from __future__ import annotations

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PREFIX = shlex.split(os.environ.get("SILVARUM_QGIS", ""))

# The news feed's and the update check's keys have moved between versions.
_SETTINGS = """[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
httpsfeedqgisorg\\disabled=true
[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true
plugin_installer\\checkOnStart=false
[plugin-manager]
automatically-check-for-updates=false
[fonts]
downloadMissingFonts=false
[qgis]
checkVersion=false
[PythonPlugins]
processing=true
db_manager=false
MetaSearch=false
grassprovider=false
sagaprovider=false
otbprovider=false
[Processing]
Configuration\\SILVARUM_PROGRAM={program}
"""
# QGIS runs this once its window is up, and it runs the script.
_START = """import os, runpy, traceback
from qgis.PyQt.QtCore import QSettings, QTimer

def start():
    try:
        import pyplugin_installer
        pyplugin_installer.instance().installFromZipFile({archive!r})
        runpy.run_path({script!r}, {names!r})
    except BaseException:
        os.write(2, traceback.format_exc().encode())
        os._exit(1)
    QSettings().sync()
    os._exit(0)

QTimer.singleShot(0, start)
"""


def why_not() -> str:
    """What is missing for a trial, if anything."""
    if not (PREFIX or shutil.which("qgis")):
        return "needs QGIS, on the PATH or through SILVARUM_QGIS"
    return "" if shutil.which("xvfb-run") else "needs xvfb-run, to open QGIS's window"


class TrialProfile:
    """A new QGIS profile in `folder`, whose Silvarum is this clone's, run by this Python."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = folder / "silvarum"
        settings = folder / "profiles" / "default" / "QGIS"
        settings.mkdir(parents=True, exist_ok=True)
        for name in ("QGIS3.ini", "QGIS4.ini"):
            (settings / name).write_text(_SETTINGS.format(program=self.program))
        source, python = shlex.quote(str(HERE.parent / "src")), shlex.quote(sys.executable)
        self.program.write_text(f'#!/bin/sh\nPYTHONPATH={source} exec {python} -m silvarum "$@"\n')
        self.program.chmod(0o755)

    def desktop(self, script: Path, **names: str) -> subprocess.CompletedProcess[str]:
        """Open QGIS, install the plugin's zip through the plugin manager, and run `script` with `names`."""
        archive = runpy.run_path(str(HERE / "build.py"))["build"](self.folder)
        start = self.folder / "start.py"
        start.write_text(_START.format(archive=str(archive), script=str(script), names=names))
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1500x1000x24"]
        options = ["--nologo", "--noversioncheck", "--profiles-path", str(self.folder), "--code", str(start)]
        return self._call([*screen, *PREFIX, "qgis", *options], QT_QPA_PLATFORM="xcb")

    def process(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run qgis_process, once `desktop` has installed the plugin."""
        command = [*PREFIX, "qgis_process", *arguments]
        return self._call(command, QT_QPA_PLATFORM="offscreen", QGIS_CUSTOM_CONFIG_PATH=str(self.folder))

    def _call(self, command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        # QGIS would take the first python3 on the PATH for its own.
        kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        environment = {**kept, "PATH": f"/usr/bin{os.pathsep}{kept['PATH']}", **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=self.folder)


def main() -> None:
    if why_not():
        sys.exit(f"This {why_not()}.")
    with tempfile.TemporaryDirectory() as folder:
        picture = str(HERE.parent / "docs" / "pictures" / "qgis.png")
        done = TrialProfile(Path(folder)).desktop(HERE / "picture.py", picture=picture)
    sys.exit(done.stderr if done.returncode else 0)


if __name__ == "__main__":
    main()
