"""Computes what conditions lack in a store. It publishes nothing, and its workers stay up between calls.

No condition waits for another. As soon as one's calibration or round of simulees is stored, it is surveyed
again, and whatever it needs next joins the queue.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cct.simulation.condition import RESULTS_VERSION
from sweep.design.planned import PlannedCondition
from sweep.execution import planner
from sweep.execution.dispatch import Dispatcher
from sweep.execution.executors import Executor, start_executor
from sweep.execution.planner import Work
from sweep.execution.progress import Progress
from sweep.execution.timing import announce_compiling
from sweep.execution.worker import Chunk, Destination, Task, TaskResult
from sweep.metrics.statistics import Facts, Statistics
from sweep.metrics.tables import Keep
from sweep.store.checks import Checker, Errand
from sweep.store.chunks import ChunkReader
from sweep.store.completion import PrecisionCheck, coverage_of
from sweep.store.index import Index
from sweep.store.store import Store
from sweep.tables.manifest import Manifest

# Errands that take less are done by the driver, sooner than workers would be started or sent them.
SECONDS_WORTH_STARTING, SECONDS_WORTH_SENDING = 2.0, 0.2


@dataclass
class _Request:
    conditions_left: int
    on_done: Callable[[], None]


@dataclass(slots=True)
class _Underway:
    """A condition whose work is queued or in flight."""

    requests: list[tuple[PlannedCondition, _Request]]  # the first is being served; others can have another n
    units_left: int = 0  # simulees, or 1 for a calibration
    seconds_left: float = 0.0


class Evaluator:
    """Has workers compute what conditions lack.

    Use it while writing to the store, and close it afterwards.
    """

    def __init__(
        self,
        store: Store,
        progress: Progress,
        keep: Keep = Keep.SUMMARY,
        *,
        workers: int | None = None,
        ray: str | None = None,
        chunk_size: int | None = None,
    ) -> None:
        self._store, self._progress, self._keep = store, progress, keep
        self._workers, self._ray, self._chunk_size = workers, ray, chunk_size
        self._executor: Executor | None = None
        self._destination = Destination(store.storage.location, store.holder) if store.holder else None
        self._is_in_reach = True  # until a worker says otherwise
        self._reader = ChunkReader(store)
        self._underway: dict[str, _Underway] = {}
        self._queue: list[Work] = []
        self._tasks: Iterator[Task] = iter(())
        self._done: deque[_Request] = deque()
        self._seconds_left = self._most_seconds = 0.0
        self._compiling: set[bool] = set()
        self.failures: dict[str, str] = {}  # the cause, by condition
        self.on_failure: Callable[[dict[str, str]], None] = lambda failures: None
        self.index, self.precision = Index(store, RESULTS_VERSION), PrecisionCheck(store)
        self.checker = Checker(store, self.errands, Manifest.read(store.storage).stamps)

    def check_rows(self, conditions: Iterable[PlannedCondition]) -> None:
        """Has the stored rows of these conditions read, and forgets those that are damaged."""
        sizes = {planned.condition.id: planned.size_rule.max_n or planned.n for planned in conditions}
        files = self.index.rows_files(sizes, self._keep)
        damaged = self.checker.damaged(files)
        self.index.forget_rows({name for entry, name in files.items() if entry.name in damaged})
        self._store.storage.each(self._store.storage.delete, list(damaged))

    def work_left(self, conditions: Sequence[PlannedCondition]) -> list[Work]:
        """What the store lacks of these conditions, for those that lack anything."""
        surveyed = planner.survey(conditions, self._keep, self.index, self.precision)
        return [work for work in surveyed if work.is_needed]

    def start(self) -> Executor:
        """Starts the workers, unless they are up already."""
        if self._executor is None:
            self._executor = start_executor(self._workers, self._ray)
            self._store.mark_format()
            self._progress.say(f"Running on {self._executor.description}.")
        return self._executor

    def evaluate(self, conditions: Sequence[PlannedCondition]) -> dict[str, str]:
        """Computes what these conditions lack, and returns the cause of each failure, by condition."""
        self.ask(conditions, lambda: None)
        self.run()
        return self.failures

    def ask(self, conditions: Sequence[PlannedCondition], on_done: Callable[[], None]) -> None:
        """Queues conditions for `run`, which calls `on_done` once each is complete or has failed."""
        request = _Request(len(conditions) + 1, on_done)
        for planned in conditions:
            underway = self._underway.setdefault(id := planned.condition.id, _Underway([]))
            underway.requests.append((planned, request))
            if len(underway.requests) == 1:
                self._advance(id)
        self._count(request)

    def run(self) -> None:
        """Does all that was asked for, and all that is asked for meanwhile."""
        self._answer()
        if self._queue:
            executor = self.start()
            with self._progress:
                Dispatcher(executor, self._next_task, self._save, self._tick).run()

    def _advance(self, id: str) -> None:
        """Queues what a condition needs next, or else tells those who wait for it."""
        underway = self._underway[id]
        self._seconds_left -= underway.seconds_left
        while underway.requests:
            planned, request = underway.requests[0]
            if id not in self.failures and (found := self.work_left([planned])):
                (work,) = found
                underway.units_left, underway.seconds_left = (
                    1 if work.needs_fitting else work.simulees,
                    work.seconds,
                )
                self._seconds_left += work.seconds
                self._most_seconds = max(self._most_seconds, self._seconds_left)
                self._queue.append(work)
                return
            underway.requests.pop(0)
            self._count(request)
        del self._underway[id]

    def _count(self, request: _Request) -> None:
        request.conditions_left -= 1
        if not request.conditions_left:
            self._done.append(request)

    def _answer(self) -> None:
        while self._done:
            self._done.popleft().on_done()

    def _next_task(self) -> Task | None:
        while True:
            for task in self._tasks:
                if jobs := tuple(job for job in task.jobs if job.condition.id not in self.failures):
                    return replace(task, jobs=jobs, destination=self._destination)
            if not self._queue:
                return None
            work, self._queue = self._queue, []
            self._announce_compiling(work)
            self._tasks = planner.tasks(work, self.index, self._keep, self._sizing, self._chunk_size)

    def _sizing(self) -> planner.Sizing:
        """Asked for each job, since a cluster can grow."""
        seconds = planner.task_seconds(self._most_seconds, max(1, self.start().workers))
        return planner.Sizing(seconds, sends_files=not self._is_in_reach)

    def _announce_compiling(self, work: list[Work]) -> None:
        loops = {needed.planned.needs_plan for needed in work} - self._compiling
        self._compiling |= loops
        if self._ray in (None, "local"):
            announce_compiling(loops, self._progress)

    def _note_reach(self, result: TaskResult) -> None:
        if self._is_in_reach and not result.is_in_reach:
            self._is_in_reach = False
            self._progress.say(
                f"A worker cannot reach {self._store.folder}, so its files go through this process."
            )

    def _save(self, task: Task, result: TaskResult) -> None:
        self._note_reach(result)
        self._store.storage.write(result.files)
        for name in result.calibrations:
            self.index.add_calibration(name)
        for condition, chunk in result.chunks:
            self.index.add(condition, chunk)
        if result.failures.keys() - self.failures.keys():
            self.failures |= result.failures
            self.on_failure(self.failures)
        stored = {(condition, chunk.first): chunk.stop - chunk.first for condition, chunk in result.chunks}
        for job in task.jobs:
            if (underway := self._underway.get(id := job.condition.id)) is None:
                continue  # it has failed
            units, cost = 1, job.cost
            if isinstance(job, Chunk):  # a worker that sends its files may have done only a part
                units = job.stop - job.first
                cost *= stored.get((id, job.first), 0) / units
            underway.units_left -= units
            underway.seconds_left -= cost
            self._seconds_left -= cost
            self._progress.advance(cost)
            if not underway.units_left or id in self.failures:
                self._advance(id)
        self._answer()

    def _tick(self) -> None:
        self._store.storage.guard()
        self._progress.expect(self._seconds_left)
        self._progress.tick(self.start().workers)

    def errands(self, errands: Sequence[Errand]) -> list[Any]:
        """Has errands done, and gives their results in order."""
        answers: dict[int, Any] = {}
        least = SECONDS_WORTH_SENDING if self._executor else SECONDS_WORTH_STARTING
        if self._workers != 0 and sum(errand.seconds for errand in errands) > least:
            tasks = (Task(None, destination=self._destination, errand=errand) for errand in errands)

            def save(task: Task, result: TaskResult) -> None:
                self._note_reach(result)
                if result.is_in_reach:
                    answers[id(task.errand)] = result.answer

            def tick() -> None:
                self._store.storage.guard()
                self._progress.note_workers(self.start().workers)

            Dispatcher(
                self.start(), lambda: next(tasks, None) if self._is_in_reach else None, save, tick
            ).run()
        return [answers[id(errand)] if id(errand) in answers else errand(self._store) for errand in errands]

    def statistics(self, planned: PlannedCondition) -> Statistics:
        """The statistics of a condition that has been evaluated. Any metric's formula takes them."""
        condition, rule = planned.condition, planned.size_rule
        coverage = coverage_of(condition.id, rule, Keep.SUMMARY, self.index, self.precision)
        assert coverage.is_stored
        premises = planned.premises if "exposure_cap" in condition.test.applied() else None
        tally, fitted = self._reader.tally(coverage.chunks), self.index.fitted(condition.id)
        facts = Facts(tally, rule.population, premises, fitted, coverage.precision_met(rule))
        return Statistics([facts], len(planned.bank))

    def close(self) -> None:
        """Ends the workers."""
        if self._executor is not None:
            self._executor.close()
            self._executor = None
