"""What a run may use: cores, memory, or a Dask cluster."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

from silvarum.engine.cluster import Cluster, connect
from silvarum.engine.progress import track
from silvarum.errors import InputError
from silvarum.run_warnings import joining_run

Item = TypeVar("Item")
Result = TypeVar("Result")

LIBRARIES_BYTES = 350_000_000  # what the process takes before it holds any data
LEAST_BYTES = 500_000_000
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Resources:
    workers: int  # threads, here or over a whole cluster
    memory: int  # bytes, likewise
    scheduler: Any = None  # an address or a client; once `connected`, a `Cluster`
    most_memory: int = 0  # where `memory` is only the default: what a job that cannot do with less may take

    @classmethod
    def given(cls, workers: int | None = None, memory: str | None = None, scheduler: Any = None) -> Resources:
        """From a command's options. By default: every core, and half of the memory there is."""
        if workers is not None and workers < 1:
            raise InputError(f"--workers must be 1 or more, not {workers}.")
        if memory is None:
            whole = _machine_memory()
            return cls(workers or _cores(), max(whole // 2, LEAST_BYTES), scheduler, whole)
        return cls(workers or _cores(), _bytes(memory), scheduler)

    @contextmanager
    def connected(self) -> Iterator[Resources]:
        """With a scheduler: the cluster's threads, and of each worker no more than `memory` or its limit."""
        if self.scheduler is None or isinstance(self.scheduler, Cluster):
            yield self
            return
        with connect(self.scheduler) as cluster:
            threads = sum(threads for threads, _ in cluster.workers)
            each = min(
                (max(LEAST_BYTES, min(self.memory, limit or self.memory)) - LIBRARIES_BYTES) // threads
                for threads, limit in cluster.workers
            )
            yield Resources(threads, LIBRARIES_BYTES + each * threads, cluster)

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        """Threads, or the cluster. Leaving the block cancels what has not started."""
        with self.connected() as connected:
            cluster = connected.scheduler
            pool = cluster.executor() if cluster else _threads(self.workers)
            try:
                yield pool
            finally:
                pool.shutdown(cancel_futures=True)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], *, label: str, bytes_each: int = 0
    ) -> Iterator[Result]:
        """Yield `function(item)` in order, computing only as far ahead as the workers and memory allow.

        `function` and the items must pickle, so that a cluster can run them.
        """
        with self.connected() as shared, shared.executor() as pool, track(label, len(items)) as advance:
            ahead = max(1, min(shared.workers + 1, (shared.memory - LIBRARIES_BYTES) // max(bytes_each, 1)))
            if shared.scheduler:
                function = shared.scheduler.share(function)
            running: deque[Future[Result]] = deque()
            for place, item in enumerate(items):
                running.append(pool.submit(function, item))
                while running and (len(running) >= ahead or place == len(items) - 1):
                    yield running.popleft().result()
                    advance(1)


def _threads(workers: int) -> Executor:
    return ThreadPoolExecutor(workers, "silvarum", initializer=joining_run())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _machine_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _bytes(memory: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:[.,]\d+)?)\s*([mgt])(i?)b?\s*", str(memory).lower())
    if not match:
        raise InputError(f"--memory '{memory}' is not a size. Write it as 2GB or 800MB.")
    size = int(
        float(match[1].replace(",", ".")) * (1024 if match[3] else 1000) ** ("mgt".index(match[2]) + 2)
    )
    if size < LEAST_BYTES:
        raise InputError(
            f"--memory {memory} is too little to run in. Allow at least {LEAST_BYTES // 10**6}MB."
        )
    return size
