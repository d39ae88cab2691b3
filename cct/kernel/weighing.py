"""Weighs finished tests: each one's posterior under the population, its `p_wrong`, and the sums of its terms.

cct.simulation.terms says what the terms are, and in which order they stand. They are rounded to whole
numbers, so their sums are exact, and do not depend on how the simulees were split into chunks.
"""

import math

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.compile import entry_point, step
from cct.kernel.draws import mix
from cct.kernel.likelihood import add
from cct.kernel.structs import BLOCK, FOLDS, FRACTION, GROUPS, NOWHERE, VECTOR, ClassNodes, Finished, Weighing
from cct.kernel.vectors import (
    add_as_integers,
    filled,
    least,
    lesser,
    load,
    load_singles,
    plus,
    prefetch_one,
    store,
    times,
    total,
)

FAINTEST = 64.0  # a node counts as no more than e to this power below the highest
HALVINGS = 7  # of an exponent, before its series is summed


@entry_point
def weigh(
    nodes: ClassNodes, finished: Finished, numbers: Ints, theta_bin: Ints, p_wrong: Floats, sums: Weighing
) -> None:
    """Writes each finished test's `p_wrong`, adds its terms to `sums`, and empties `finished`."""
    rows = finished.rows
    # Each step waits on the one before it, so a step is taken for several tests before the next.
    for start in range(0, finished.size[0], len(sums.masses)):
        tests = finished.tests[start : min(start + len(sums.masses), finished.size[0])]
        for at, test in enumerate(tests):
            prefetch_one(numbers, test.simulee)
            prefetch_one(theta_bin, test.simulee)
            prefetch_one(p_wrong, test.simulee)
            table = nodes.with_leak if test.knows_leak else nodes.neg_log_likelihood
            _add_answers(nodes, table, rows[: test.answered], sums.masses[at])
            rows = rows[test.answered :]
            if len(sums.speeds):
                _add_speed(sums.node_speeds, sums.speeds[test.simulee], sums.masses[at])
        for at, test in enumerate(tests):
            p_wrong[test.simulee] = _to_masses(nodes, sums.masses[at], test.decision)
        for at in range(len(tests)):
            _accumulate(sums.masses[at], sums.below[at])
        for at, test in enumerate(tests):
            number = np.uint64(numbers[test.simulee])
            group = number % np.uint64(GROUPS)
            fold = group % np.uint64(FOLDS)
            place = sums.waiting[fold]
            terms = sums.blocks[fold, place]
            terms[0] = test.length + sums.pretest_items
            _write_probabilities(
                nodes, sums.below[at], test.decision, p_wrong[test.simulee], _dither(number), terms
            )
            if sums.leak_term != NOWHERE:
                terms[sums.leak_term] = test.knows_leak * FRACTION
            sums.places[fold, place, 0], sums.places[fold, place, 1] = group, theta_bin[test.simulee]
            sums.waiting[fold] += 1
            if sums.waiting[fold] == BLOCK:
                _add_block(sums, fold)
    for last in range(FOLDS):
        _add_block(sums, np.uint64(last))
    finished.size[0] = finished.size[1] = 0


@step
def _add_answers(nodes: ClassNodes, table: Floats, rows: Ints, logs: Floats) -> None:
    """Writes -log of the posterior's mass on each node, up to a constant."""
    for at in range(0, len(logs), 2 * VECTOR):  # a last odd vector is summed twice
        other = min(at + VECTOR, len(logs) - VECTOR)
        first, second = load(nodes.neg_log_weights, at), load(nodes.neg_log_weights, other)
        for row in rows:
            first = plus(first, load_singles(table[row], at))
            second = plus(second, load_singles(table[row], other))
        store(logs, at, first)
        store(logs, other, second)


@step
def _add_speed(node_speeds: Floats, speed: float, logs: Floats) -> None:
    for at in range(0, len(logs), VECTOR):
        gaps = plus(load(node_speeds, at), filled(-speed))
        store(logs, at, plus(load(logs, at), times(gaps, gaps)))


@step
def _to_masses(nodes: ClassNodes, logs: Floats, decision: int) -> float:
    """Turns those logs into masses in place, and returns the share of them that lies outside this class."""
    lowest = filled(math.inf)
    for at in range(0, len(logs), VECTOR):
        lowest = lesser(load(logs, at), lowest)
    shift, right, wrong = filled(-least(lowest)), filled(0.0), filled(0.0)
    for at in range(0, len(logs), VECTOR):
        masses = _decayed(plus(load(logs, at), shift))
        store(logs, at, masses)
        if nodes.starts[decision] <= at < nodes.starts[decision + 1]:
            right = plus(right, masses)
        else:
            wrong = plus(wrong, masses)
    return total(wrong) / total(plus(right, wrong))


@step
def _accumulate(masses: Floats, below: Floats) -> None:
    running = 0.0
    for node in range(len(masses)):
        running += masses[node]
        below[node + 1] = running


@step
def _decayed(values: Floats) -> Floats:
    """exp(-values), to within 1e-13 of 1: a short series at a small fraction of them, squared back up."""
    small = times(lesser(values, filled(FAINTEST)), filled(-(0.5**HALVINGS)))
    result = filled(1.0)
    for power in range(6, 0, -1):
        result = plus(filled(1.0), times(result, times(small, filled(1 / power))))
    for _ in range(HALVINGS):
        result = times(result, result)
    return result


@step
def _dither(number: np.uint64) -> float:
    """What is added to a simulee's terms before they are rounded down, which makes them right on average.

    Rounding to the nearest would err alike for all who answered alike, and large slopes would magnify that.
    """
    return (np.int64(mix(np.uint64(0), number) >> np.uint64(48)) + 0.5) / 2**16


@step
def _write_probabilities(
    nodes: ClassNodes, below: Floats, decision: int, wrong: float, dither: float, terms: Floats
) -> None:
    cuts, controls = nodes.control_ends.shape
    scale, at = FRACTION / below[len(below) - 1], np.uint64(1)
    for cut in range(cuts):
        share = np.floor(below[np.uint64(nodes.starts[cut + 1])] * scale + dither)
        has_passed = decision > cut
        terms[at], terms[at + np.uint64(1)] = has_passed * share, (not has_passed) * (FRACTION - share)
        at += np.uint64(2)
    if cuts > 1:
        terms[at] = np.floor(wrong * FRACTION + dither)
        at += np.uint64(1)
    for cut in range(cuts):
        for control in range(controls):
            terms[at] = np.floor(below[nodes.control_ends[cut, control]] * scale + dither)
            at += np.uint64(1)


@step
def _add_block(sums: Weighing, fold: np.uint64) -> None:
    """Adds the waiting simulees of one fold to the sums.

    A block at a time, the products stay in registers.
    """
    block = sums.blocks[fold, : sums.waiting[fold]]
    for simulee in range(len(block)):
        group, theta_bin = sums.places[fold, simulee, 0], sums.places[fold, simulee, 1]
        sums.counts[group, theta_bin] += 1
        add(sums.by_group[group], block[simulee])
        add(sums.by_bin[fold, theta_bin], block[simulee])
    for term in range(0, sums.products.shape[1], 2):  # two at once, as each sum waits on its last addition
        for at in range(0, term + 2, VECTOR):
            first = second = filled(0.0)
            for simulee in range(len(block)):
                others = load(block[simulee], at)
                first = plus(first, times(filled(block[simulee, term]), others))
                second = plus(second, times(filled(block[simulee, term + 1]), others))
            add_as_integers(sums.products[fold, term], at, first)
            add_as_integers(sums.products[fold, term + 1], at, second)
    sums.waiting[fold] = 0
