"""Runs tasks on this machine."""

import os
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

import loky

from sweep.executors import WorkerLost
from sweep.executors.process import WORKER_ENVIRONMENT, follow_parent
from sweep.tasks import Task, TaskResult
from sweep.worker import perform


def usable_cores() -> int:
    return int(loky.cpu_count())


class PoolExecutor:
    """One loky pool per worker: a death breaks a whole pool, and this way it costs just the one task."""

    def __init__(self, workers: int | None) -> None:
        self.workers = self.window = workers or usable_cores()
        self.description = f"{self.workers} local worker{'s' * (self.workers > 1)}"
        self._idle: list[loky.ProcessPoolExecutor] = []
        self._busy: dict[Future[TaskResult], tuple[loky.ProcessPoolExecutor, Task]] = {}

    def submit(self, task: Task) -> None:
        pool = self._idle.pop() if self._idle else _new_pool()
        try:
            self._busy[pool.submit(perform, task)] = pool, task
        except BrokenExecutor:  # it died while idle
            self.submit(task)

    def collect(self, timeout: float) -> Iterator[tuple[Task, TaskResult | WorkerLost]]:
        for future in wait(self._busy, timeout, FIRST_COMPLETED).done:
            pool, task = self._busy.pop(future)
            self._idle.append(pool)
            if (error := future.exception()) is None:
                yield task, future.result()
            elif isinstance(error, BrokenExecutor):
                yield task, WorkerLost("its worker died: it crashed, was killed or ran out of memory")
            else:
                yield task, WorkerLost(f"{type(error).__name__}: {error}")

    def close(self) -> None:
        for pool in [*self._idle, *(pool for pool, _ in self._busy.values())]:
            pool.shutdown(wait=True, kill_workers=True)


def _new_pool() -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(
        1, initializer=follow_parent, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
    )


class InlineExecutor:
    """No processes: the quickest for a small study, and the one to debug or profile with."""

    description = "this process"
    workers = window = 1

    def __init__(self) -> None:
        self._waiting: list[Task] = []

    def submit(self, task: Task) -> None:
        self._waiting.append(task)

    def collect(self, timeout: float) -> Iterator[tuple[Task, TaskResult | WorkerLost]]:
        task = self._waiting.pop()
        yield task, perform(task)

    def close(self) -> None:
        self._waiting.clear()
