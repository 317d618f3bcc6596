"""Checkpoints: the working front, saved now and then, so that a killed run keeps its half-done blocks.

A block is finished only when the land for a kilometre around it has been read, so in a survey of a few
kilometres nearly all the work is in the front. A checkpoint is scratch, and no stored format: only the very
same job takes it up, and in any doubt it is thrown away.
"""

from __future__ import annotations

import json
import threading
import time
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from silvarum.engine.decode import Decoded, Piece
from silvarum.engine.job import Done, result_path
from silvarum.engine.record import CHECKPOINT, Record
from silvarum.engine.schedule.front import Front, FrontState, HeldBlock, Influence
from silvarum.engine.schedule.plan import DECODE
from silvarum.engine.store import is_whole, map_arrays

_FIRST_SECONDS = 3.0
# Saving takes about 7% more work. A smaller survey is usually done within seconds, so it is given longer.
_SMALL_POINTS, _FIRST_SECONDS_IF_SMALL = 30_000_000, 12.0
_SHARE_AT_RISK = 0.15  # of the time so far, between checkpoints
_MOST_SECONDS = 600.0


@dataclass(frozen=True)
class Checkpoint:
    """A front as it was saved in a scratch `folder`, with the `keys` of its entries there."""

    folder: Path
    state: FrontState
    keys: frozenset[str]

    @classmethod
    def find(cls, record: Record, job: str, unfinished: int) -> Checkpoint | None:
        """The checkpoint of the job with this fingerprint, if it is whole and the record has kept up."""
        for path in record.scratch.glob(f"*/{CHECKPOINT}"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                saved = json.loads(path.read_bytes())
                if saved["job"] != job or saved["unfinished"] < unfinished:
                    continue
                found = cls(path.parent, _state(saved, path.parent), frozenset(saved["keys"]))
                if all(map(is_whole, found._files(record))):
                    return found
        return None

    def clear_the_rest(self) -> None:
        """Remove what the killed run wrote after it."""
        for path in self.folder.iterdir():
            if path.name != CHECKPOINT and path.name not in self.keys:
                path.unlink(missing_ok=True)

    def _files(self, record: Record) -> list[Path]:
        results = (result for node in self.state.results.values() for result in node.values())
        written = (pair for result in results if isinstance(result, Done) for pair in result.written)
        return [self.folder / key for key in self.keys] + [
            result_path(record.results, *pair) for pair in written
        ]


class Checkpointer:
    """Saves a front at growing intervals, in a thread of its own, so that a slow disk holds up no task."""

    def __init__(self, front: Front, job: str, resumed: Checkpoint | None) -> None:
        self._front, self._job = front, job
        self._saved = resumed.keys if resumed else frozenset()
        front.store.pin(self._saved)
        self._began = time.monotonic()
        is_small = front.plan.points_to_decode() < _SMALL_POINTS
        self._due = _FIRST_SECONDS_IF_SMALL if is_small else _FIRST_SECONDS  # seconds into the run
        self._writer: threading.Thread | None = None
        self._stopped = threading.Event()

    def offer(self) -> None:
        """Start a checkpoint, if one is due."""
        elapsed = time.monotonic() - self._began
        if elapsed < self._due or self._stopped.is_set() or (self._writer and self._writer.is_alive()):
            return
        self._due = elapsed + min(_SHARE_AT_RISK * elapsed, _MOST_SECONDS)
        self._start()

    def stop(self) -> None:
        self._stopped.set()
        if self._writer:
            self._writer.join()

    def _start(self) -> None:
        keys = self._front.keys()
        facts = {"job": self._job, "unfinished": self._front.unfinished, "keys": keys}
        text = json.dumps(facts | _plain(self._front.state))
        self._front.store.pin(keys)
        self._writer = threading.Thread(target=self._write, args=(text, keys), name="silvarum-checkpoint")
        self._writer.start()

    def _write(self, text: str, keys: list[str]) -> None:
        store = self._front.store
        try:
            for key in keys:
                if self._stopped.is_set():
                    return
                store.save(key)
            partial = store.folder / f"{CHECKPOINT}.partial"
            partial.write_text(text, encoding="utf-8")
            partial.replace(store.folder / CHECKPOINT)
        except OSError:  # the run itself may need no disk
            self._stopped.set()
            store.unpin({*self._saved, *keys})
        else:
            store.unpin(self._saved.difference(keys))
            self._saved = frozenset(keys)


def _plain(state: FrontState) -> dict[str, Any]:
    return {
        "decoded_files": sorted(state.decoded_files),
        "raw_files": sorted(state.raw_files),
        "pieces": [_plain_piece(piece) for pieces in state.pieces.values() for piece in pieces],
        "held": [
            [
                block,
                held.split,
                held.bytes,
                [[phase, *astuple(each)] for phase, each in held.influences.items()],
            ]
            for block, held in state.held.items()
        ],
        "results": [
            [*node, number, _plain_result(result)]
            for node, results in state.results.items()
            for number, result in results.items()
        ],
    }


def _plain_piece(piece: Piece) -> list[Any]:
    return [piece.key, piece.block, piece.file]


def _plain_result(result: Decoded | Done | None) -> Any:
    if isinstance(result, Decoded):
        return [[*map(_plain_piece, result.pieces)], result.classes.tolist()]
    return result and astuple(result)


def _state(saved: dict[str, Any], folder: Path) -> FrontState:
    def piece(key: str, block: int, file: int) -> Piece:
        return Piece(key, block, file, map_arrays(folder / key)["counts"].copy())

    state = FrontState(decoded_files=set(saved["decoded_files"]), raw_files=set(saved["raw_files"]))
    for key, block, file in saved["pieces"]:
        state.pieces[block].append(piece(key, block, file))
    for block, split, sizes, influences in saved["held"]:
        phases = {phase: Influence(tuple(bounds), radius) for phase, bounds, radius in influences}
        state.held[block] = HeldBlock(split, sizes, phases)
    for phase, place, number, result in saved["results"]:
        if phase == DECODE:
            result = Decoded([piece(*each) for each in result[0]], np.array(result[1]))
        elif result:
            result = Done(*result)
        state.results[phase, place][number] = result
    return state
