"""Kernels work, and are cached, whether or not numba still has the private names that speed them up."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numba
import numpy as np

{change}
from silvarum.kernels import kernel, lean_kernel


@lean_kernel
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


@kernel
def doubled(values):
    return np.full(1, 2 * total(values))


print(doubled(np.arange(4.0))[0], sum(doubled.stats.cache_hits.values()), "_nrt" in total.targetoptions)
"""
# numba goes on working by itself, under other names.
RENAMED = """
from numba.core import caching

load = caching.Cache._load_overload
del caching.Cache._load_overload
caching.Cache.load_overload = lambda self, key, context: context.refresh() or load(self, key, context)
from numba.core import cpu
cpu.CPUTargetOptions = type("Other", (), {})
"""


@pytest.mark.parametrize(
    ("change", "is_lean"), [("", True), (RENAMED, False)], ids=["as released", "renamed"]
)
def test_a_kernel_compiles_and_is_then_read_from_its_cache(change, is_lean, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM.format(change=change), encoding="utf-8")
    runs = [subprocess.run([sys.executable, program], capture_output=True, text=True) for _ in range(2)]
    assert [run.stdout.split()[:2] for run in runs] == [["12.0", "0"], ["12.0", "1"]], runs[0].stderr
    assert is_lean or runs[0].stdout.split()[2] == "False"


def test_a_cache_that_names_a_type_since_renamed_is_made_again(tmp_path):
    for name in ("Before", "After"):
        lines = [
            "from collections import namedtuple",
            "from silvarum.kernels import kernel",
            f"{name} = namedtuple('{name}', 'value')",
            "@kernel",
            "def first(pair): return pair.value",
            f"print(first({name}(3)))",
        ]
        (tmp_path / "program.py").write_text("\n".join(lines), encoding="utf-8")
        run = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True)
        assert run.stdout.strip() == "3", run.stderr


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_that_was_cut_short_is_made_again(suffix, tmp_path):
    (program := tmp_path / "program.py").write_text(ANNOUNCING, encoding="utf-8")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def run():
        return subprocess.run([sys.executable, program], capture_output=True, env=environment).stdout.split()

    run()
    (cached,) = tmp_path.rglob(f"*.{suffix}")
    cached.write_bytes(cached.read_bytes()[: 0 if suffix == "nbi" else 100])
    assert [run(), run()] == [[b"6", b"0"], [b"6", b"1"]]


ANNOUNCING = """
import logging
from silvarum.kernels import kernel

logging.basicConfig(level="INFO")

@kernel
def twice(value):
    return 2 * value

print(twice(3), sum(twice.stats.cache_hits.values()))
"""


def run_with_no_home(folder):
    """Files stand where numba would make its folders, which stops even root."""
    for name in ("__pycache__", "home"):
        (folder / name).touch()
    (folder / "temp").mkdir(exist_ok=True)
    (folder / "program.py").write_text(ANNOUNCING, encoding="utf-8")
    places = {"HOME": folder / "home", "XDG_CACHE_HOME": folder / "home", "TMPDIR": folder / "temp"}
    environment = os.environ | {name: str(path) for name, path in places.items()} | {"NUMBA_CACHE_DIR": ""}
    return subprocess.run(
        [sys.executable, folder / "program.py"], capture_output=True, text=True, env=environment
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows gives every user a home")
def test_a_read_only_install_with_no_home_compiles_once(tmp_path):
    first, second = run_with_no_home(tmp_path), run_with_no_home(tmp_path)
    assert (first.stdout.split(), second.stdout.split()) == (["6", "0"], ["6", "1"])
    assert "later runs skip" in first.stderr
    assert "Compiling" not in second.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows gives every user a home")
def test_no_cache_is_kept_where_other_users_can_write_and_the_run_says_so(tmp_path):
    shared = tmp_path / "temp" / f"silvarum-kernels-{os.getuid()}"
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    run = run_with_no_home(tmp_path)
    assert run.stdout.split() == ["6", "0"]
    assert "NUMBA_CACHE_DIR" in run.stderr
    assert not any(shared.iterdir())


def test_a_kernel_follows_changes_to_the_kernels_and_constants_of_other_files(tmp_path):
    lines = [
        "from silvarum.kernels import kernel",
        "from other import SHARE, area",
        "@kernel",
        "def part(side): return SHARE * area(side)",
        "print(part(3), sum(part.stats.cache_hits.values()))",
    ]
    (tmp_path / "program.py").write_text("\n".join(lines), encoding="utf-8")

    def run(share, area):
        other = f"{lines[0]}\nfrom shares import SHARE\n@kernel\ndef area(side): return {area}"
        (tmp_path / "other.py").write_text(other, encoding="utf-8")
        (tmp_path / "shares.py").write_text(f"SHARE = {share}", encoding="utf-8")
        program = [sys.executable, "-B", tmp_path / "program.py"]
        return subprocess.run(program, capture_output=True, text=True).stdout.split()

    assert run(1, "side * side") == ["9", "0"]
    assert run(1, "side * side") == ["9", "1"]
    assert run(1, "side + side") == ["6", "0"]
    assert run(2, "side + side") == ["12", "0"]
