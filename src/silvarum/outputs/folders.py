"""The rule for output folders: a command replaces or removes only what it wrote and nobody has changed."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePath

from silvarum.errors import InputError, listing
from silvarum.outputs.identity import PathLike, identities, identity, protect_inputs
from silvarum.outputs.ledger import WrittenFile, digest_of, read_ledger, stamp_of, write_ledger
from silvarum.outputs.staging import files_in, publish, stage_in
from silvarum.outputs.summaries import SUMMARY, seal_summary, sealed_outputs
from silvarum.outputs.unlisted import unlisted_outputs

log = logging.getLogger(__name__)

_CHECKSUMS_AT_ONCE = 4

_MOST_NAMED = 40


class OutputFolder:
    """A folder as one run of `command` uses it: `reserve` names before the work, then write in `staged`.

    With `overwrite`, the user lets the run replace whatever has an output's name, but never one of `inputs`.
    The command's earlier outputs that the run does not write again are stale, and are removed, but for
    those that `signatures` and `copies` spare.
    """

    def __init__(
        self,
        path: PathLike,
        command: str,
        overwrite: bool = False,
        inputs: Iterable[object] = (),
        *,
        is_temporary: bool = False,
    ) -> None:
        self.path = Path(path)
        self.command = command
        self.overwrite = overwrite
        self.inputs = list(inputs)
        self.is_temporary = is_temporary  # it has no past and no future, so it needs no ledger
        # What this run would make each product from. An earlier one that was made from the same stays.
        self.signatures: dict[str, str] = {}
        # The outputs of this run's point files, written or not. Those of others stay: users work in batches.
        self.copies: set[str] = set()
        # Read now, since a survey's run locks the record that may list them.
        self._unlisted = unlisted_outputs(self.path) if read_ledger(self.path) is None else []

    def reserve(self, names: Iterable[str]) -> None:
        """Stop if anything is in the way of outputs with these names.

        Give all the names in one call, so that the user sees all that `--overwrite` would replace.
        """
        taken = [name for name in dict.fromkeys(names) if os.path.lexists(self.path / name)]
        protect_inputs([self.path / name for name in taken], self.inputs)
        if folders := [self.path / name for name in taken if (self.path / name).is_dir()]:
            raise InputError(f"The output {folders[0]} is a folder. Move it, or choose another output.")
        if self.overwrite:
            return
        written, obstacles = self._written(), defaultdict(list)
        for name in taken:
            if reason := self._objection(written.get(name, [])):
                obstacles[reason].append(name)
        if obstacles:
            files = "; ".join(f"{listing(each, _MOST_NAMED)} ({why})" for why, each in obstacles.items())
            raise InputError(
                f"`{self.command}` would replace files in {self.path}: {files}. "
                "Choose another output folder, move them, or add --overwrite."
            )

    def holds_earlier_run(self) -> bool:
        return any(file.command == self.command for files in self._written().values() for file in files)

    @contextmanager
    def staged(self, inputs: Iterable[object] = (), *, adding: bool = False) -> Iterator[Path]:
        """Yield an empty folder, whose files are published only if the block succeeds.

        `inputs` are more of them. With `adding`, the files join those of the last run, and none is stale.
        """
        self.inputs += inputs
        with stage_in(self.path) as stage:
            yield stage
            if self.is_temporary:
                publish(stage, self.path)
                return
            names = [name for name in files_in(stage) if not name.endswith(".qml")]  # these bear a mark
            self.reserve(names)  # the folder may have changed during the work
            with ThreadPoolExecutor(_CHECKSUMS_AT_ONCE) as pool:
                others = [name for name in names if name != SUMMARY]
                new = list(pool.map(lambda name: self._entry(stage, name, adding), others))
            if SUMMARY in names:
                seal_summary(stage, self.command, new)
                new.append(self._entry(stage, SUMMARY, adding))
            earlier = [file for files in self._written().values() for file in files]
            stale = [] if adding else self._stale(earlier, set(names))
            write_ledger(self.path, earlier + new)  # so both are known, if the run is killed in between
            publish(stage, self.path, stale)
            gone = {*names, *stale}
            write_ledger(self.path, [file for file in earlier if file.name not in gone] + new)
        if stale:
            log.info("Removed stale outputs of an earlier run: %s.", listing(stale))

    def _written(self) -> dict[str, list[WrittenFile]]:
        """The entries of each file that is still there. A file is unchanged if any of them says so."""
        listed, written = read_ledger(self.path), defaultdict(list)
        if listed is None:
            listed = self._unlisted
        elif not any(file.name == SUMMARY and file.is_unchanged(self.path) for file in listed):
            listed += sealed_outputs(self.path)  # those of a run that was copied here
        for file in listed:
            name = PurePath(file.name)
            if not name.anchor and ".." not in name.parts and (self.path / name).is_file():
                written[file.name].append(file)
        return written

    def _objection(self, entries: list[WrittenFile]) -> str:
        """Why a file is not this command's to replace; empty if it is."""
        commands = [file.command for file in entries if file.is_unchanged(self.path)]
        if self.command in commands:
            return ""
        if commands:
            return f"written by `{commands[0]}`"
        if not entries:
            return "not known to be Silvarum's"
        if any(file.digest for file in entries) or not all(file.stamp for file in entries):
            return "changed since Silvarum wrote there"
        return "changed since Silvarum wrote there, or copied without their dates"

    def _entry(self, stage: Path, name: str, lasting: bool) -> WrittenFile:
        return WrittenFile(
            name=name,
            command=self.command,
            stamp=stamp_of(stage / name),
            digest=digest_of(stage / name),
            signature=self.signatures.get(_product(name), ""),
            lasting=lasting or name in self.copies,
        )

    def _stale(self, earlier: list[WrittenFile], names: set[str]) -> list[str]:
        remade = set(map(_product, names))

        def stays(file: WrittenFile) -> bool:
            product = _product(file.name)
            is_current = product not in remade and file.signature == self.signatures.get(product)
            return is_current or (file.lasting and file.name not in self.copies)

        own = [file for file in earlier if file.command == self.command and file.name not in names]
        outdated = [file for file in own if not stays(file)]
        unchanged = {file.name for file in outdated if file.is_unchanged(self.path)}
        if edited := sorted({file.name for file in outdated} - unchanged):
            log.warning("Kept, since they were changed, but not of this run: %s.", listing(edited))
        inputs = identities(self.inputs) if unchanged else set()

        def is_read(name: str) -> bool:  # itself, or as part of a folder or a VRT
            whole = [self.path / (PurePath(name).parts[0] + end) for end in ("", ".vrt")]
            return any(identity(path) in inputs for path in (self.path / name, *whole))

        return sorted(name for name in unchanged if not is_read(name))


def claim_folder(
    output: PathLike | None,
    command: str,
    names: Iterable[str],
    overwrite: bool,
    inputs: Iterable[object] = (),
) -> OutputFolder | None:
    """The `OutputFolder` of a command that knows its outputs' `names`, reserved; or None, with no output."""
    if output is None:
        return None
    folder = OutputFolder(output, command, overwrite, inputs)
    folder.reserve(names)
    return folder


def _product(name: str) -> str:
    """dtm.tif, dtm.vrt and dtm/0_0.tif are forms of one product."""
    return PurePath(PurePath(name).parts[0]).stem
