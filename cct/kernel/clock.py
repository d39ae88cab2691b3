"""The clock: the time that each item takes, and what happens when a test's time runs out."""

import math

import numpy as np

from cct.kernel.compile import Record, step
from cct.kernel.draws import mix, to_unit
from cct.kernel.structs import CELL_BITS, OCTAVES, Clock, Items

FIRST_COUNTER = np.uint64(2**40)  # of a stream that is keyed by item, beyond any item's
WITHIN_CELL = 52 - CELL_BITS  # the bits of a float that say how far across its cell it lies
FIRST_CELL = (1022 - OCTAVES) << CELL_BITS


@step
def start_clock(clock: Clock, test: Record) -> None:
    """Starts a test's clock, and gives its pretest items. Each is timed as a random item of the bank."""
    test.timed_out = test.is_cut_off = False
    test.pretests_missed = 0
    if not len(clock.items):
        return
    test.time_key, test.seconds, test.speed = (
        mix(test.answer_key, FIRST_COUNTER),
        0.0,
        clock.speeds[test.simulee],
    )
    for pretest in range(clock.pretest_items):
        bits = mix(test.time_key, FIRST_COUNTER + np.uint64(pretest))
        like = np.uint64(to_unit(mix(bits, np.uint64(0))) * len(clock.items))
        if not _spend(clock, test, like, bits):
            test.pretests_missed = (clock.pretest_items - pretest) * clock.cuts_off
            run_out(clock, test)
            return


@step
def has_time(clock: Clock, items: Items, test: Record, item: np.uint32) -> bool:
    """Whether the simulee finishes this item within the limit. If so, its time is spent."""
    if not len(clock.items):
        return True
    return not test.timed_out and _spend(clock, test, item, mix(test.time_key, items.records[item].origin))


@step
def run_out(clock: Clock, test: Record) -> None:
    """Notes that the time is up, unless that has been noted."""
    if not test.timed_out:
        test.timed_out, test.seconds, test.answered = True, clock.limit, test.length


@step
def _spend(clock: Clock, test: Record, item: np.uint32 | np.uint64, bits: np.uint64) -> bool:
    log_time = clock.items[item, 0] - test.speed + clock.items[item, 1] * _normal(clock, bits)
    seconds = test.seconds + math.exp(log_time)
    if seconds > clock.limit:
        return False
    test.seconds = seconds
    return True


@step
def _normal(clock: Clock, bits: np.uint64) -> float:
    """The normal quantile of a uniform draw, to within 3e-5. A float's leading bits number its cell."""
    chance = to_unit(bits)
    tail = np.float64(min(chance, 1 - chance)).view(np.int64)
    cell, way = np.uint64((tail >> WITHIN_CELL) - FIRST_CELL), (tail & 2**WITHIN_CELL - 1) / 2**WITHIN_CELL
    low, high = clock.normal_scores[cell], clock.normal_scores[cell + np.uint64(1)]
    return math.copysign(low + way * (high - low), chance - 0.5)
