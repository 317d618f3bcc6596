"""Hands a plan's tasks to an executor as they become ready, a short stretch of the plan at a time."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from silvarum.engine.schedule.front import Front, Task
from silvarum.engine.schedule.plan import Node

_NODES_PER_WORKER = 40


@dataclass
class _Active:
    node: Node
    waiting_for: int
    dependents: list[_Active] = field(default_factory=list)
    tasks: list[tuple[int, Task]] | None = None  # numbered, and not yet handed out; None until its turn
    share: float = 0.0  # of the whole work, for each task
    running: int = 0


class Execution:
    def __init__(self, front: Front, pool: Executor, advance: Callable[[float], None]) -> None:
        """`advance` gets each finished task's share of the whole work."""
        self._front, self._pool, self._advance = front, pool, advance
        self._at_once = 2 * front.budget.workers  # so that a worker never waits for the client
        self._large: dict[Future[Any], int] = {}  # tasks that take more than a worker's share, and how much
        self._nodes, self._releases = front.plan.nodes(), front.plan.releases()
        self._next_release = next(self._releases, None)
        self._window: dict[tuple[int, int], _Active] = {}  # unfinished nodes, in the plan's order
        self._ready: list[Node] = []
        self._running: dict[Future[Any], tuple[_Active, int]] = {}
        self._finished: SimpleQueue[Future[Any]] = SimpleQueue()

    def run(self) -> None:
        while self._admit():
            self._release()
            self._hand_out()
            if self._running:
                future = self._next_finished()
                active, number = self._running.pop(future)
                self._large.pop(future, None)
                self._front.results(active.node)[number] = future.result()
                active.running -= 1
                self._finish_if_done(active)
                self._advance(active.share)

    def _next_finished(self) -> Future[Any]:
        while True:
            with suppress(Empty):  # on Windows, Ctrl-C cannot end a wait
                return self._finished.get(timeout=0.2)

    def _admit(self) -> bool:
        for node in islice(self._nodes, _NODES_PER_WORKER * self._at_once - len(self._window)):
            needs = [self._window[need] for need in set(self._front.needs(node)) if need in self._window]
            active = self._window[node.phase, node.place] = _Active(node, len(needs))
            for need in needs:
                need.dependents.append(active)
            if not needs:
                heapq.heappush(self._ready, node)
        return bool(self._window)

    def _release(self) -> None:
        step = next(iter(self._window.values())).node.step
        while self._next_release and self._next_release.step < step:
            self._front.release(self._next_release.place)
            self._next_release = next(self._releases, None)

    def _hand_out(self) -> None:
        while self._ready and len(self._running) < self._at_once:
            node = self._ready[0]
            active = self._window[node.phase, node.place]
            if active.tasks is None:
                done = self._front.results(node)
                active.tasks = [pair for pair in enumerate(self._front.tasks(node)) if pair[0] not in done][
                    ::-1
                ]
                active.share = self._front.share(node) / max(len(active.tasks), 1)
            if active.tasks:
                if not self._has_room(active.tasks[-1][1]):
                    return
                number, task = active.tasks.pop()
                future = self._pool.submit(task.run)
                self._running[future] = active, number
                future.add_done_callback(self._finished.put)
                if task.bytes > self._front.budget.task_bytes:
                    self._large[future] = task.bytes
                active.running += 1
            if not active.tasks:
                heapq.heappop(self._ready)
                self._finish_if_done(active)

    def _has_room(self, task: Task) -> bool:
        """A task that is larger than a worker's share takes the place of others."""
        budget = self._front.budget
        if not self._running or budget.most_bytes == math.inf:  # a cluster's workers are not ours to count
            return True
        large = [*self._large.values(), *([task.bytes] if task.bytes > budget.task_bytes else [])]
        others = len(self._running) + 1 - len(large)
        return not large or sum(large) + others * budget.task_bytes <= budget.working_bytes

    def _finish_if_done(self, active: _Active) -> None:
        if active.tasks or active.running:
            return
        self._front.finish(active.node)
        del self._window[active.node.phase, active.node.place]
        for dependent in active.dependents:
            dependent.waiting_for -= 1
            if not dependent.waiting_for:
                heapq.heappush(self._ready, dependent.node)
