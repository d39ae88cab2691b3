"""Compares conditions with a store's index, and packs what is missing into tasks."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from cct.simulation.fitting import quantiles_of
from sweep.design.planned import PlannedCondition
from sweep.execution import costs
from sweep.execution.tasks import Chunk, Fitting, Task
from sweep.metrics.keep import Keep
from sweep.store.completion import Coverage, coverage_of
from sweep.store.index import Index, gaps
from sweep.store.precision import PrecisionCheck, SizeRule

SHORTEST_TASK, LONGEST_TASK = 0.5, 5.0  # seconds
TASKS_PER_WORKER = 40  # enough that no worker idles for long at the end
SHARE_OF_LIKELY_N = 0.95  # a round stops a little short, as simulees past the final size are wasted
MAX_GROWTH = 10
MAX_ROWS = {
    Keep.SUMMARY: 2_000_000,
    Keep.SIMULEES: 250_000,
    Keep.PATHS: 1_000_000,
}  # in one task, to bound memory
MAX_TASK_ANSWERS = MAX_RULE_BYTES = 20_000_000


@dataclass(frozen=True)
class Work:
    """What one condition still needs."""

    planned: PlannedCondition
    gaps: list[range]
    done: int  # simulees
    needs_fitting: bool  # first; its gaps wait for the next round

    @property
    def is_needed(self) -> bool:
        return bool(self.gaps) or self.needs_fitting

    @property
    def simulees(self) -> int:
        return sum(map(len, self.gaps))

    @cached_property
    def seconds_per_simulee(self) -> float:
        return self.planned.condition.attempts * self._seconds_per_test

    @cached_property
    def _seconds_per_test(self) -> float:
        return costs.seconds_per_simulee(self.planned.condition.test, self.planned.bank)

    @property
    def fitting_seconds(self) -> float:
        return self.needs_fitting * costs.simulees_to_fit(self.planned.condition) * self._seconds_per_test

    @property
    def seconds(self) -> float:
        return costs.SECONDS_PER_CHUNK + self.simulees * self.seconds_per_simulee + self.fitting_seconds


def survey(
    conditions: Iterable[PlannedCondition], keep: Keep, index: Index, precision: PrecisionCheck
) -> Iterator[Work]:
    """Each condition's work, which can be none. With a precision it is the next round's: more may follow."""
    for planned in conditions:
        id, rule = planned.condition.id, planned.size_rule
        coverage = coverage_of(id, rule, keep, index, precision)
        missing = gaps(coverage.chunks, coverage.n)
        if missing and rule.precision:
            missing += _look_ahead(id, rule, coverage, keep, index)
        done = sum(chunk.stop - chunk.first for chunk in coverage.chunks)
        yield Work(planned, missing, done, planned.condition.needs_fitting and id not in index.calibrations)


def _look_ahead(
    condition: str, rule: SizeRule, coverage: Coverage, keep: Keep, index: Index
) -> Iterator[range]:
    """Larger sizes that look needed are computed at once, each as its own chunks so it can be checked."""
    n, likely_n = coverage.n, coverage.likely_n
    ahead = 2 * n if math.isinf(likely_n) else min(SHARE_OF_LIKELY_N * likely_n, MAX_GROWTH * n)
    for below, size in pairwise(size for size in rule.sizes() if n <= size <= ahead):
        for gap in gaps(index.cover(condition, size, keep), size):
            if gap.stop > below:
                yield range(max(gap.start, below), gap.stop)


def task_seconds(work: Iterable[Work], workers: int) -> float:
    share = sum(one.seconds for one in work) / (workers * TASKS_PER_WORKER)
    return min(max(share, SHORTEST_TASK), LONGEST_TASK)


def tasks(
    work: list[Work], index: Index, keep: Keep, seconds: float, chunk_size: int | None
) -> Iterator[Task]:
    """Made one at a time, so that the driver's memory does not grow with the work."""
    jobs: list[Chunk | Fitting] = []
    bank, fullness = work[0].planned.bank, 0.0
    for one in work:
        for job, share in _jobs(one, index, keep, seconds, chunk_size):
            if jobs and (fullness + share > 1.25 or one.planned.bank is not bank):
                yield Task(bank, tuple(jobs), keep)
                jobs, fullness = [], 0.0
            bank, fullness = one.planned.bank, fullness + share
            jobs.append(job)
    yield Task(bank, tuple(jobs), keep)


def _jobs(
    work: Work, index: Index, keep: Keep, seconds: float, chunk_size: int | None
) -> Iterator[tuple[Chunk | Fitting, float]]:
    """Each job, with the share of a task that it fills."""
    planned, condition, examinees = work.planned, work.planned.condition, work.planned.examinees
    table_share = 0.0
    if planned.own_rule:
        condition = replace(condition, own_rule=planned.own_rule.selector())
        table_share = planned.own_rule.size / MAX_RULE_BYTES
    if work.needs_fitting:
        cost = costs.SECONDS_PER_CHUNK + work.fitting_seconds
        theta = quantiles_of(examinees.theta) if examinees else None
        yield Fitting(condition, cost, theta), cost / seconds + table_share
        return
    fitted = index.fitted(condition.id)
    rows_each = min(condition.test.longest, len(planned.bank)) if keep == Keep.PATHS else 1
    rows_each *= condition.attempts
    seconds = max(seconds, costs.SECONDS_PER_TABULATED_ITEM * len(planned.bank))  # worth its tables
    capacity = min(seconds / work.seconds_per_simulee, MAX_ROWS[keep] / rows_each)
    if examinees and examinees.answers is not None:
        capacity = min(capacity, MAX_TASK_ANSWERS / len(planned.bank))
    if condition.bars_items or condition.blueprint:
        capacity = min(capacity, MAX_TASK_ANSWERS / (condition.attempts * condition.test.longest))
    simulees_left = work.simulees
    for gap in work.gaps:
        size = min(chunk_size or len(gap), math.ceil(len(gap) / math.ceil(len(gap) / capacity)))
        for first in gap[::size]:
            stop = min(first + size, gap.stop)
            cost = (stop - first) * (work.seconds_per_simulee + costs.SECONDS_PER_CHUNK / simulees_left)
            simulees = examinees.between(first, stop, planned.bank, condition.seed) if examinees else None
            share = (stop - first) / capacity + costs.SECONDS_PER_CHUNK / seconds
            yield Chunk(condition, first, stop, cost, fitted, simulees), max(share, table_share)
