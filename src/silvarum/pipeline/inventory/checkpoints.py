"""What an inventory has done since its pass over the points, kept for a repeat of a stopped run."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from zipfile import ZIP_STORED

from silvarum.engine.fingerprint import fingerprint
from silvarum.learn.modelfile import ModelFile
from silvarum.learn.stored import Tags, pack, unpack
from silvarum.run_warnings import warnings_so_far

if TYPE_CHECKING:
    from silvarum.pipeline.inventory.job import InventoryJob

log = logging.getLogger(__name__)

Result = TypeVar("Result")
_KIND = "checkpoint"


@dataclass(frozen=True)
class Checkpoints:
    """A folder in the run record, named after all that the results depend on. A finished run clears it."""

    folder: Path
    is_resumable: bool

    @classmethod
    def after_scan(cls, job: InventoryJob) -> Checkpoints:
        run = job.run
        if run.folder.is_temporary:
            return cls(job.scratch, is_resumable=False)
        scanned = [run.signature, [stored.key for stored in run.outcome.stored]]
        placed = [job.stand_map, job.covariates, job.mask, job.forest]
        folder = run.record.results / fingerprint([scanned, job.inputs, job.settings, placed])
        folder.mkdir(parents=True, exist_ok=True)
        return cls(folder, is_resumable=True)

    def kept(self, name: object, work: Callable[[], Result], tags: Tags) -> Result:
        """The result of `work`, from an earlier run if one got so far. `tags` lists the classes in it."""
        if not self.is_resumable:
            return work()
        path = self.folder / fingerprint(name)
        with suppress(LookupError, TypeError, ValueError):  # not there yet, or cut short
            state = ModelFile.load(path, _KIND).state
            found: Result = unpack(state["result"], tags)
            for warning in state["warnings"]:
                log.warning("%s", warning)
            return found
        earlier = warnings_so_far(names_plots=False)
        result = work()
        warnings = [text for text in warnings_so_far(names_plots=False) if text not in earlier]
        kept = ModelFile(_KIND, {"result": pack(result, tags, exact=True), "warnings": warnings})
        kept.save(path, ZIP_STORED)  # it lasts only as long as the run, which compressing would hold up
        return result
