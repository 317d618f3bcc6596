"""The second phase: join a chunk's pieces, and flag the points that no product should see.

The entry holds the decoded columns in runs, each of one bin (`run_bins`, `run_counts`), and the flags
`kept` and `raw` (from a file whose ground has yet to be found). `twins` pairs each duplicate's position
with that of the point it repeats. From here on, classes are `ClassRoles.plain_codes`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from silvarum.engine.decode import COLUMNS, run_positions
from silvarum.engine.lattice import BINS, Chunk
from silvarum.engine.repeats import find_twins, with_moved_twins
from silvarum.engine.store import Arrays, Store, empty_columns
from silvarum.points.classes import ClassRoles
from silvarum.points.cloud import BUILDING, HIGH_NOISE, LOW_NOISE

POINTS = "points"  # the name of this phase's entries
TALLY = "tally."  # an entry's scalars with this prefix are added up over the survey
CLASS_TALLY = "class_"  # and a code: the points of a class above 5, or of one with another role than its own


@dataclass(frozen=True)
class Assemble:
    store: Store
    chunk: Chunk
    pieces: tuple[tuple[str, int, bool], ...]  # key, file, and whether that file is raw; in order of file
    roles: ClassRoles
    drop_repeats: bool  # inside one file too
    crss: tuple[str, ...] = ()  # of each piece's file, if its points were reprojected; otherwise blank

    def __call__(self) -> None:
        ours = np.zeros((BINS, BINS), bool)
        ours[self.chunk.window] = True
        # A slice would keep its scratch file open, and there is a limit to those.
        whole = self.chunk.split == 1 and len(self.pieces) <= 32
        parts = [_cut(self.store.get(key), ours.ravel(), whole) for key, _, _ in self.pieces] or [
            _no_points()
        ]
        sizes = [len(part["x"]) for part in parts]
        entry = empty_columns(sum(sizes), COLUMNS)
        for name in parts[0]:
            entry[name] = np.concatenate([part[name] for part in parts], out=entry.get(name))
        files = [file for _, file, _ in self.pieces] or [0]
        entry["raw"] = np.repeat([raw for _, _, raw in self.pieces] or [False], sizes)
        withheld = np.count_nonzero(entry["withheld"])
        entry["kept"] = kept = np.logical_not(entry["withheld"], out=entry.pop("withheld"))
        by_class = self._give_roles(entry["classification"], kept)
        runs = [len(part["run_bins"]) for part in parts]
        run_files = np.repeat(files, runs)
        entry["twins"] = find_twins(entry, run_files, self.drop_repeats)
        kept[entry["twins"][0]] = False
        if len(set(self.crss)) > 1:
            entry["twins"] = with_moved_twins(
                entry, np.repeat(np.unique(self.crss, return_inverse=True)[1], runs)
            )
            kept[entry["twins"][0]] = False
        tally = {
            "read": len(kept),
            "withheld": withheld,
            "duplicates": entry["twins"].shape[1],
        }
        self.store.put(f"{POINTS}-{self.chunk.name}", entry | tallied(**tally, **by_class))

    def _give_roles(self, classes: np.ndarray, kept: np.ndarray) -> dict[str, int]:
        """Change the classes to their plain codes, and stop keeping the excluded. Returns the counts."""
        plain = self.roles.plain_codes
        usual = np.flatnonzero(np.append(plain[:BUILDING] != np.arange(BUILDING), True))[0]
        unusual = np.flatnonzero(classes >= np.uint8(usual))
        codes = classes[unusual]
        counts = np.bincount(codes[kept[unusual]], minlength=256)
        excluded = self.roles.flags("excluded")
        classes[unusual] = plain[codes]
        kept[unusual[excluded[codes]]] = False
        noise = (counts * excluded)[[LOW_NOISE, HIGH_NOISE]].sum()
        by_class = {f"{CLASS_TALLY}{code}": counts[code] for code in np.flatnonzero(counts)}
        return by_class | {"labelled_noise": noise, "excluded_classes": counts[excluded].sum() - noise}


def tallied(**counts: int | np.integer) -> Arrays:
    """Counts as arrays for a stage's entry."""
    return {TALLY + name: np.array(count) for name, count in counts.items()}


def _cut(piece: Arrays, ours: np.ndarray, whole: bool) -> Arrays:
    """The part of a piece in the flagged bins."""
    counts = piece["counts"]
    bins = np.flatnonzero(ours & (counts > 0))
    points = slice(None) if whole else run_positions((np.cumsum(counts) - counts)[bins], counts[bins])
    columns = {name: values[points] for name, values in piece.items() if name != "counts"}
    return columns | {"run_bins": bins, "run_counts": counts[bins]}


def _no_points() -> Arrays:
    kinds = COLUMNS | {"run_bins": np.int64, "run_counts": np.int32}
    return {name: np.empty(0, kind) for name, kind in kinds.items()}
