"""Estimates how long a run will take, by timing a few simulees of a few of its conditions.

Conditions with the same methods are of one kind. The planner's rough costs say how those of a kind compare,
and the timings say by how much the costs are off on this machine. Nothing that is simulated here is kept.
"""

import random
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from cct.errors import InputError
from cct.kernel.compile import compiling_seconds, is_compiled
from cct.simulation.condition import Simulees
from cct.simulation.engine import run_tests
from cct.simulation.fitting import guessed_fit, tests_to_fit
from sweep.execution.planner import Work, table_seconds
from sweep.execution.process import load_simulator
from sweep.execution.progress import Progress
from sweep.execution.worker import Chunk, Task, perform
from sweep.metrics.tables import Keep

MOST_TIMED = 24  # conditions
SECONDS_IN_ALL = 2.0  # after which no further condition is timed
SECONDS_EACH = 0.03  # a condition's simulees grow until they take this long
FEWEST, GROWTH = 4, 6
USUAL_THETAS = np.linspace(-1.5, 1.5, 16)
SLOWEST_TABLES = 5.0  # seconds; a condition whose tables look slower to build is not timed
SECONDS_TO_START = 1.5  # for the processes, and for the tables of a small study
SECONDS_TO_PUBLISH = 5e-4  # each condition


class Seconds(NamedTuple):
    """What a condition's work costs on one core."""

    tables: float
    tests: float
    fitting: float


class Estimate(NamedTuple):
    """The work on one core, and the longest calibration, which only one core can do."""

    core_seconds: float
    longest_fitting: float
    overhead: float

    def seconds_on(self, cores: int) -> float:
        """From the command to its tables."""
        shared = (self.core_seconds - self.longest_fitting) / cores
        return self.overhead + max(self.core_seconds / cores, self.longest_fitting + shared / 2)


def announce_compiling(needs_plans: Iterable[bool], progress: Progress) -> None:
    """Tells the user of each loop that has yet to be compiled: the one with plans, and the one without."""
    for needs_plan in sorted(needs_plans):
        if not is_compiled("administer", takes_none=not needs_plan):
            what = " for this kind of blueprint" if needs_plan else ""
            progress.say(f"Compiling the simulator{what}, once for this machine (up to half a minute).")


def estimate(work: Sequence[Work], keep: Keep, progress: Progress) -> Estimate:
    """Times some of the work, the costliest kinds first, and scales the rough costs of the rest."""
    kinds: dict[Hashable, list[Work]] = defaultdict(list)
    for needed in work:
        kinds[_kind(needed)].append(needed)
    timed: dict[Hashable, list[tuple[Seconds, Seconds]]] = defaultdict(list)
    load_simulator()
    chosen, start = _chosen(kinds.values()), _clock()
    announce_compiling({needed.planned.needs_plan for needed in chosen}, progress)
    for needed in chosen:
        with suppress(InputError):  # which the run will report
            timed[_kind(needed)].append((_timed(needed, keep), _rough(needed)))
        if _clock() > start + SECONDS_IN_ALL:
            break
    everything = [pair for pairs in timed.values() for pair in pairs]
    total = _scale(everything).tables * table_seconds(needed.planned for needed in work)
    longest = 0.0
    for kind, members in kinds.items():
        scale = _scale(timed.get(kind) or everything)
        for needed in members:
            fitting = scale.fitting * needed.fitting_seconds
            total += fitting + scale.tests * (needed.seconds - needed.fitting_seconds)
            longest = max(longest, fitting)
    return Estimate(total, longest, SECONDS_TO_START + SECONDS_TO_PUBLISH * len(work))


def _kind(work: Work) -> Hashable:
    planned, test = work.planned, work.planned.condition.test
    methods = test.selector, test.exposure, test.stop, test.estimator
    return *methods, test.is_planned, planned.needs_plan, len(planned.bank)


def _chosen(kinds: Iterable[list[Work]]) -> list[Work]:
    """One of each kind in turn. They are drawn at random, as any even step could fall in with a factor's."""
    draw, costliest = random.Random(0), sorted(kinds, key=lambda kind: -sum(work.seconds for work in kind))
    samples = [draw.sample(kind, min(len(kind), MOST_TIMED)) for kind in costliest[:MOST_TIMED]]
    in_turn = [work for turn in zip_longest(*samples) for work in turn if work]
    return [work for work in in_turn if table_seconds([work.planned]) < SLOWEST_TABLES][:MOST_TIMED]


def _rough(work: Work) -> Seconds:
    return Seconds(table_seconds([work.planned]), work.seconds - work.fitting_seconds, work.fitting_seconds)


def _scale(pairs: list[tuple[Seconds, Seconds]]) -> Seconds:
    """For each part, the timed seconds over the rough ones; 1 where nothing was timed."""
    sums = [
        [sum(pair[side][part] for pair in pairs) for side in (0, 1)] for part in range(len(Seconds._fields))
    ]
    return Seconds(*(timed / rough if rough else 1.0 for timed, rough in sums))


def _clock() -> float:
    return time.perf_counter() - compiling_seconds()


def _timed(work: Work, keep: Keep) -> Seconds:
    planned, condition = work.planned, work.planned.ready_to_run()
    fitted, examinees = guessed_fit(planned.bank, condition), planned.examinees

    def run(size: int, chunks: int = 1) -> float:
        simulees = examinees.between(0, size, planned.bank, condition.seed) if examinees else None
        start = _clock()
        result = perform(
            Task(planned.bank, (Chunk(condition, 0, size, 0, fitted, size, simulees),) * chunks, keep)
        )
        if result.failures:
            raise InputError(result.failures[condition.id])
        return _clock() - start

    size = fewest = min(FEWEST, planned.n)
    first, again, thrice = run(size), run(size), run(size, 3)
    seconds, fixed = again, max(thrice - again, 0) / 2  # a task's own cost is shared by many chunks
    while seconds < again + max(SECONDS_EACH, fixed) and size < planned.n:
        size = min(size * GROWTH, planned.n)
        seconds = run(size)
    each, fitting = max(seconds - again, 0) / (size - fewest) if size > fewest else fixed / size, 0.0
    if work.needs_fitting:
        lengths = run_tests(planned.bank, condition, Simulees(0, USUAL_THETAS), fitted=fitted).length
        fitting = tests_to_fit(condition, float(lengths.mean())) * each / condition.attempts
    return Seconds(max(first - again, 0), fixed + each * work.simulees, fitting)
