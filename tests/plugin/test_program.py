"""How the plugin finds, runs and stops the program. None of this needs QGIS."""

import os
import sys
from pathlib import Path

import psutil
import pytest
from silvarum_qgis import program

import silvarum
from silvarum.simulate import Forest, Scanner, write_tiles

SOURCE = str(Path(silvarum.__file__).parents[1])
SILVARUM = [
    sys.executable,
    "-c",
    f"import sys; sys.path.insert(0, {SOURCE!r}); from silvarum.cli.main import main; main()",
]


def stand_in(code):
    return [sys.executable, "-c", code]


def test_a_run_tells_its_progress_and_waits_before_it_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))  # either would break it
    monkeypatch.setenv("PROJ_DATA", str(tmp_path))
    tiles, output = tmp_path / "-tiles 森", tmp_path / "résumé maps"
    write_tiles(tiles, Forest.grow(30), Scanner(density=2))
    percents, files, lines = [], [], []
    for event in program.run(SILVARUM, ["measure", str(tiles), "--products=chm", f"--output={output}"]):
        if "files" in event:
            assert not any(map(os.path.exists, event["files"]))
            files += map(Path, event["files"])
        elif event.get("step") == "Measuring":
            percents.append(event["percent"])
        elif "line" in event:
            lines.append(event["line"])
    assert (percents[0], percents[-1]) == (0, 100) and percents == sorted(set(percents))
    assert output / "chm.tif" in files
    assert set(files) == set(output.glob("[!.]*"))
    assert any("chm.tif" in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["init", "--wrong"], r'^Unknown option: "?--wrong'), (["init", "--output={}"], "^[^\n]*森.toml")],
)
def test_errors_come_in_our_words(tmp_path, arguments, message):
    (taken := tmp_path / "森.toml").touch()
    with pytest.raises(program.RunError, match=message):
        list(program.run(SILVARUM, [each.format(taken) for each in arguments]))


def test_a_crash_and_another_program_are_explained():
    with pytest.raises(program.RunError, match=r"(?s)fault of its own.*ZeroDivisionError"):
        list(program.run(stand_in("1 / 0"), []))
    with pytest.raises(program.RunError, match="is not Silvarum"):
        program.describe(stand_in("print('hello')"))


def test_cancel_ends_a_silent_run_and_its_children(monkeypatch):
    monkeypatch.setattr(program, "_SECONDS_TO_TIDY", 0.2)
    deaf = "import os, signal, time; signal.signal(2, signal.SIG_IGN); print(os.getpid()); time.sleep(60)"
    parent = stand_in(f"import subprocess, sys; subprocess.call([sys.executable, '-c', {deaf!r}])")
    children = []
    with pytest.raises(program.Cancelled):
        for event in program.run(parent, [], lambda: bool(children)):
            children.append(psutil.Process(int(event["line"])))
    _, alive = psutil.wait_procs(children, timeout=2)
    assert len(children) == 1
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def test_qgis_variables_and_folders_are_dropped():
    own, other = str(Path("/QGIS/apps/bin")), str(Path("/QGIS 2/bin"))
    given = {"OSGEO4W_ROOT": "/QGIS", "PATH": os.pathsep.join([own, other]), "HOME": "/h"}
    leaks = dict.fromkeys(["PYTHONHOME", "PYTHONPATH", "PROJ_LIB", "GDAL_DRIVER_PATH", "GDAL_DATA"], "/QGIS")
    cleaned = program.clean_environment(given | leaks)
    assert (cleaned["PATH"], cleaned["HOME"]) == (other, "/h")
    assert not set(leaks) & set(cleaned)


def test_the_program_is_found_by_its_file_its_environment_or_its_usual_place(tmp_path, monkeypatch):
    found = tmp_path / "silvarum-env" / ("Scripts/silvarum.exe" if program.IS_WINDOWS else "bin/silvarum")
    found.parent.mkdir(parents=True)
    found.touch(0o755)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    for place in (f'"{found}" ', str(found.parents[1]), ""):
        assert program.find_program(place) == found
    assert program.find_program(str(tmp_path / "gone")) is None
