"""Compares conditions with a store's index, and packs what is missing into tasks."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from cct.irt.bank import Bank
from cct.methods.method import FastPath, Needs
from cct.settings import TestSettings
from cct.simulation.condition import Condition
from cct.simulation.fitting import quantiles_of, tests_to_fit
from cct.simulation.quotas import needs_plan
from sweep.design.planned import PlannedCondition
from sweep.execution.worker import Chunk, Fitting, Task
from sweep.metrics.tables import Keep
from sweep.store.completion import Coverage, PrecisionCheck, coverage_of
from sweep.store.conditions import SizeRule
from sweep.store.index import Index, gaps

SHORTEST_TASK, LONGEST_TASK = 0.5, 5.0  # seconds, unless the cluster is large
TASKS_PER_WORKER = 40  # enough that no worker idles for long at the end
# Tasks grow by this for each worker, so that the driver keeps up with them. It needs a fraction of it for a
# task.
SECONDS_PER_WORKER = 0.005
MAX_JOBS = 500  # in a task, whose tallies are in memory together; a test counts once for each of its cuts
SHARE_OF_LIKELY_N = 0.95  # a round stops a little short, as simulees past the final size are wasted
MAX_GROWTH = 10
MAX_ROWS = {Keep.SUMMARY: 2_000_000, Keep.SIMULEES: 250_000, Keep.PATHS: 1_000_000}  # in memory at once
MAX_FILE_ROWS = 25_000_000  # roughly; half a gigabyte, which a worker may hold on its disk before it uploads
MAX_TASK_ANSWERS = MAX_RULE_BYTES = 20_000_000


SECONDS_PER_CHUNK = 1e-3
SECONDS_PER_SIMULEE = 4e-7
SECONDS_PER_FIXED_ITEM = 6e-8
SECONDS_PER_ADAPTIVE_ITEM = 1.5e-7
SECONDS_PER_TIMED_ITEM = 1.5e-8
SECONDS_PER_SCORE = 5e-10  # most items are passed over
SECONDS_PER_PLANNED_ITEM, SECONDS_PER_PRICE = 2e-6, 1e-9  # under a plan
SECONDS_PER_ITEM_OF_SET = 8e-6
SECONDS_PER_TABULATED_ITEM = 4e-5
SECONDS_PER_PROBABILITY = 2e-8
BYTES_PER_SIMULEE = 23
BYTES_PER_PATH_ROW = 12
BYTES_PER_CONDITION = 3000
# Of the sums for the expected_ columns, once there are some hundreds of simulees.
BYTES_PER_CUT, BYTES_PER_PAIR_OF_CUTS = 9000, 3500
BYTES_PER_ITEM = 25


def typical_length(test: TestSettings, bank: Bank) -> float:
    """A guess at the mean length of a test, before any has been simulated."""
    longest = min(test.longest, len(bank))
    shortest = min(test.shortest, longest)
    return shortest + (longest - shortest) / 4


def seconds_per_simulee(condition: Condition, bank: Bank) -> float:
    """A rough cost of one test. Like all costs here, it sizes tasks and never affects a result."""
    test = condition.test
    per_item = SECONDS_PER_ADAPTIVE_ITEM if test.selects_by_estimate else SECONDS_PER_FIXED_ITEM
    if FastPath.BEST_RANKED not in test.fast_paths or bank.steps.shape[1] > 1:
        per_item += SECONDS_PER_FIXED_ITEM
    if Needs.ALL_SCORES in test.methods.needs:
        per_item += SECONDS_PER_SCORE * len(bank)
    if condition.timing:
        per_item += SECONDS_PER_TIMED_ITEM
    if needs_plan(condition):
        per_item += SECONDS_PER_PLANNED_ITEM + SECONDS_PER_PRICE * len(bank)
        per_item += SECONDS_PER_ITEM_OF_SET * condition.has_sets
    return SECONDS_PER_SIMULEE + per_item * typical_length(test, bank)


def table_seconds(conditions: Iterable[PlannedCondition]) -> float:
    """The cost of tabulation. Conditions of one bank whose tables have the same size mostly share them."""
    distinct = {(planned.bank.digest, planned.table_size) for planned in conditions}
    return SECONDS_PER_PROBABILITY * sum(size.probabilities for _, size in distinct)


def disk_bytes(test: TestSettings, bank: Bank, simulees: int, keep: Keep) -> float:
    """The room that so many simulees of a condition take."""
    per_simulee = BYTES_PER_SIMULEE * (keep >= Keep.SIMULEES)
    per_path = BYTES_PER_PATH_ROW * typical_length(test, bank) * (keep >= Keep.PATHS)
    cuts = len(test.all_cuts)
    fixed = BYTES_PER_CONDITION + cuts * (BYTES_PER_CUT + cuts * BYTES_PER_PAIR_OF_CUTS) * min(
        1, simulees / 500
    )
    return fixed + BYTES_PER_ITEM * len(bank) + simulees * (per_simulee + per_path)


@dataclass(frozen=True)
class Work:
    """What one condition still needs."""

    planned: PlannedCondition
    gaps: list[range]
    done: int  # simulees
    needs_fitting: bool  # first; its gaps wait for that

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
        return seconds_per_simulee(self.planned.condition, self.planned.bank)

    @property
    def fitting_seconds(self) -> float:
        if not self.needs_fitting:
            return 0.0
        condition = self.planned.condition
        return (
            tests_to_fit(condition, typical_length(condition.test, self.planned.bank))
            * self._seconds_per_test
        )

    @property
    def seconds(self) -> float:
        return SECONDS_PER_CHUNK + self.simulees * self.seconds_per_simulee + self.fitting_seconds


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


class Sizing(NamedTuple):
    """What limits a task."""

    seconds: float
    sends_files: bool  # whether its rows must fit in memory, since some worker cannot write them


def task_seconds(total: float, workers: int) -> float:
    """How long a task should be, for so many seconds of work on so many workers.

    The driver hands out one task at a time. So tasks grow with the cluster, but not for a small study: that
    would leave most workers idle, to spare the driver a second.
    """
    usual = min(max(total / (workers * TASKS_PER_WORKER), SHORTEST_TASK), LONGEST_TASK)
    return max(usual, min(SECONDS_PER_WORKER * workers, math.sqrt(2 * SECONDS_PER_WORKER * total)))


def tasks(
    work: list[Work], index: Index, keep: Keep, sizing: Callable[[], Sizing], chunk_size: int | None
) -> Iterator[Task]:
    """Packs the work into tasks, one at a time, so that the driver's memory does not grow with it."""
    jobs: list[Chunk | Fitting] = []
    bank, fullness, rules = work[0].planned.bank, 0.0, dict[str, int]()
    for needed in work:
        rule = {own_rule.key: own_rule.size} if (own_rule := needed.planned.own_rule) else {}
        for job, share in _jobs(needed, index, keep, sizing, chunk_size):
            is_full = fullness + share > 1.25 or len(jobs) * len(job.condition.test.all_cuts) >= MAX_JOBS
            has_large_rules = (
                not rule.keys() <= rules.keys() and sum((rules | rule).values()) > MAX_RULE_BYTES
            )
            if jobs and (is_full or has_large_rules or needed.planned.bank is not bank):
                yield Task(bank, tuple(jobs), keep)
                jobs, fullness, rules = [], 0.0, {}
            bank, fullness = needed.planned.bank, fullness + share
            rules |= rule
            jobs.append(job)
    yield Task(bank, tuple(jobs), keep)


def _jobs(
    work: Work, index: Index, keep: Keep, sizing: Callable[[], Sizing], chunk_size: int | None
) -> Iterator[tuple[Chunk | Fitting, float]]:
    """Each job, with the share of a task that it fills."""
    planned, condition, examinees = work.planned, work.planned.ready_to_run(), work.planned.examinees
    if work.needs_fitting:
        cost = SECONDS_PER_CHUNK + work.fitting_seconds
        yield (
            Fitting(condition, cost, quantiles_of(examinees.theta) if examinees else None),
            cost / sizing().seconds,
        )
        return
    fitted, batch, simulees_left = index.fitted(condition.id), _batch(planned, keep), work.simulees
    rows_each = typical_length(condition.test, planned.bank) if keep == Keep.PATHS else 1
    for gap in work.gaps:
        first = gap.start
        while left := gap.stop - first:
            seconds, sends_files = sizing()
            seconds = max(seconds, SECONDS_PER_TABULATED_ITEM * len(planned.bank))  # worth its tables
            capacity = max(1, seconds / work.seconds_per_simulee)
            if examinees or (sends_files and keep > Keep.SUMMARY):
                capacity = min(capacity, batch)
            largest = min(capacity, MAX_FILE_ROWS / rows_each) if keep > Keep.SUMMARY else capacity
            size = min(chunk_size or left, math.ceil(left / math.ceil(left / largest)))
            cost = size * (work.seconds_per_simulee + SECONDS_PER_CHUNK / simulees_left)
            simulees = (
                examinees.between(first, first + size, planned.bank, condition.seed) if examinees else None
            )
            yield (
                Chunk(condition, first, first + size, cost, fitted, size if examinees else batch, simulees),
                size / capacity + SECONDS_PER_CHUNK / seconds,
            )
            first += size


def _batch(planned: PlannedCondition, keep: Keep) -> int:
    """How many of a condition's simulees fit in memory."""
    condition, items = planned.condition, len(planned.bank)
    most = MAX_ROWS[keep] // (
        condition.attempts * (min(condition.test.longest, items) if keep == Keep.PATHS else 1)
    )
    if planned.is_recorded:
        most = min(most, MAX_TASK_ANSWERS // items)
    if condition.bars_items or condition.blueprint:
        most = min(most, MAX_TASK_ANSWERS // (condition.attempts * condition.test.longest))
    return max(1, most)
