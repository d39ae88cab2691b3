"""Computes what conditions lack in a store. It publishes nothing, and its workers stay up between calls."""

from collections.abc import Callable, Sequence

from cct.kernel.build import is_compiled
from cct.simulation.condition import RESULTS_VERSION
from sweep.design.planned import PlannedCondition
from sweep.execution import planner
from sweep.execution.dispatch import Dispatcher
from sweep.execution.executors import Executor, start_executor
from sweep.execution.progress import Progress
from sweep.metrics.keep import Keep
from sweep.metrics.statistics import Facts, Statistics
from sweep.store.chunks import ChunkReader
from sweep.store.completion import coverage_of
from sweep.store.folder import Store
from sweep.store.index import Index
from sweep.store.precision import PrecisionCheck


class Evaluator:
    """Use it while holding the store's lock, and close it afterwards."""

    def __init__(
        self,
        store: Store,
        progress: Progress,
        *,
        workers: int | None = None,
        ray: str | None = None,
        chunk_size: int | None = None,
    ) -> None:
        self._store, self._progress = store, progress
        self._workers, self._ray, self._chunk_size = workers, ray, chunk_size
        self._executor: Executor | None = None
        self._reader = ChunkReader(store)
        self.index, self.precision = Index(store, RESULTS_VERSION), PrecisionCheck(store)

    def work_left(self, conditions: Sequence[PlannedCondition], keep: Keep) -> list[planner.Work]:
        return [
            work for work in planner.survey(conditions, keep, self.index, self.precision) if work.is_needed
        ]

    def start(self) -> Executor:
        """Starts the workers, unless they are up already."""
        if self._executor is None:
            self._executor = start_executor(self._workers, self._ray)
            self._progress.say(f"Running on {self._executor.description}.")
        return self._executor

    def _announce_compiling(self, work: list[planner.Work]) -> None:
        for is_planned in sorted({one.planned.condition.test.is_planned for one in work}):
            if self._ray in (None, "local") and not is_compiled("administer", takes_none=not is_planned):
                what, time = (" for blueprints", "a minute or two") if is_planned else ("", "half a minute")
                self._progress.say(f"Compiling the simulator{what}, once for this machine (up to {time}).")

    def evaluate(self, conditions: Sequence[PlannedCondition], keep: Keep) -> dict[str, str]:
        """Returns the cause of each failure, by condition."""
        return self.compute(self.work_left(conditions, keep), keep)

    def compute(
        self,
        work: list[planner.Work],
        keep: Keep,
        on_failure: Callable[[dict[str, str]], None] = lambda failures: None,
    ) -> dict[str, str]:
        """Does the work, and then whatever more its conditions turn out to need, until nothing is left."""
        failures: dict[str, str] = {}
        if not work:
            return failures
        executor = self.start()
        self._announce_compiling(work)
        with self._progress:
            while work:
                self._progress.expect(sum(one.seconds for one in work))
                seconds = planner.task_seconds(work, max(1, executor.workers))
                dispatcher = Dispatcher(
                    self._store, self.index, executor, self._progress, failures, on_failure
                )
                dispatcher.execute(planner.tasks(work, self.index, keep, seconds, self._chunk_size))
                unfailed = [one.planned for one in work if one.planned.condition.id not in failures]
                work = self.work_left(unfailed, keep)
        return failures

    def statistics(self, planned: PlannedCondition) -> Statistics:
        """Of a condition that has been evaluated. Any metric's formula takes them."""
        condition, rule = planned.condition, planned.size_rule
        coverage = coverage_of(condition.id, rule, Keep.SUMMARY, self.index, self.precision)
        assert coverage.is_stored
        premises = planned.premises if "exposure_cap" in condition.test.applied() else None
        tally, fitted = self._reader.tally(coverage.chunks), self.index.fitted(condition.id)
        facts = Facts(tally, rule.population, premises, fitted, coverage.precision_met(rule))
        return Statistics([facts], len(planned.bank))

    def close(self) -> None:
        if self._executor is not None:
            self._executor.close()
            self._executor = None
