"""The `silvarum` program."""

import ctypes
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING

import silvarum
from silvarum.errors import InputError
from silvarum.workflows import COMMANDS, GROUPS, is_project

if TYPE_CHECKING:
    from cyclopts import App

_PRINT_ONLY = {"check", "trees score"}
_READ_EVERY_POINT = (["measure"], ["inventory"], ["ground"], ["trees", "segment"])
_READ_FEW_HERE = {"--help", "--dry-run", "--area", "--scheduler"}
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # from malloc.h


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status: 2 for bad input, 130 if interrupted."""
    if list(arguments) in (["--describe"], ["--driven"]):  # for the QGIS plugin
        from silvarum.cli.driven import answer

        return answer(arguments[0], run)
    from cyclopts import CycloptsError

    try:
        return _app(arguments)(list(arguments), exit_on_error=False, result_action="return_value") or 0
    except CycloptsError:  # already printed
        return 2
    except (InputError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        advice = ". Free some space and repeat the command; finished chunks are kept." if full else ""
        print(f"Error: {error}{advice}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _interrupted()


def _interrupted() -> int:
    print("Interrupted.", file=sys.stderr)
    return 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot carry every name
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores, and these would spin
    # Most objects here are libraries, which live to the end: searching them for garbage wastes 0.3 s.
    gc.set_threshold(200_000)
    sys.setswitchinterval(0.0005)  # a thread back from a kernel should not wait long for the GIL
    _keep_freed_memory()
    try:
        _start_decoding(sys.argv[1:])
        status = run(sys.argv[1:])
    except KeyboardInterrupt:  # while the first libraries load
        status = _interrupted()
    gc.freeze()
    sys.exit(status)


def _keep_freed_memory() -> None:
    """glibc hands each freed array back to the system, and getting it again costs a tenth of a run."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        for setting, size in ((_TRIM_THRESHOLD, 128), (_TOP_PAD, 64), (_MMAP_THRESHOLD, 32)):
            library.mallopt(setting, size << 20)
        library.mallopt(_ARENA_MAX, 4)  # with one for each thread, none could use what another has freed


def _start_decoding(arguments: list[str]) -> None:
    """Put a spare core to work on the points during the second that the imports take."""
    words = [word for argument in arguments for word in argument.split("=")]
    has_one_core = ("--workers", "1") in pairwise(words)
    for command in _READ_EVERY_POINT:
        if arguments[: len(command)] == command and not has_one_core and _READ_FEW_HERE.isdisjoint(words):
            from silvarum.points.decoding import head_start

            head_start.begin(
                list(takewhile(lambda word: not word.startswith("-"), arguments[len(command) :]))
            )
            _import_laspy_alone()


def _import_laspy_alone() -> None:
    """If `requests` is installed, laspy takes as long again to import it, for a reader that we never use."""
    if "requests" not in sys.modules:
        sys.modules["requests"] = None  # type: ignore[assignment]
        try:
            import_module("laspy")
        finally:
            del sys.modules["requests"]


def _app(arguments: Sequence[str]) -> "App":
    """Build the program, importing only the command that was asked for."""
    from cyclopts import App, Parameter

    app = App(
        name="silvarum",
        help="Forest inventory from LiDAR and field plots.",
        version=silvarum.__version__,
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
        suppress_keyboard_interrupt=False,
    )
    for order, (command, line) in enumerate(COMMANDS.items()):
        *group, name = words = command.split()
        if group and group[0] not in app:
            app.command(App(name=group[0], help=GROUPS[group[0]], sort_key=order))
        parent = app[group[0]] if group else app
        if list(arguments[: len(words)]) == words:
            from silvarum.cli.signatures import as_command

            workflow = getattr(silvarum, "_".join(words))
            in_project = command == "inventory" and any(map(is_project, arguments))
            needs_output = command not in _PRINT_ONLY and not in_project
            parent.command(as_command(workflow, needs_output), name=name)
        elif not group or group[0] in arguments[:1]:
            parent.command(App(name=name, help=line, sort_key=order))
    return app
