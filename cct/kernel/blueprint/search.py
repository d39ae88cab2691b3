"""Looks for a better plan, by branching on the relaxation. The old plan stands until one is found."""

import numpy as np

from cct.kernel.blueprint.candidates import set_up
from cct.kernel.blueprint.simplex import mark_basis, optimise, restrict
from cct.kernel.blueprint.structs import BASIS, TOLERANCE, Effort, Matrix, Search, Simplex
from cct.kernel.compile import routine, step
from cct.kernel.structs import NOWHERE
from cct.kernel.vectors import stay_apart

WHOLE = 1e-6  # a value this near to 0 or 1 is taken for it
CROWDED = BASIS // 2  # an equality never leaves the basis by itself, so one of this size is begun afresh


@routine
def replan(
    matrix: Matrix, simplex: Simplex, search: Search, length: int, given: int, effort: Effort, may_lose: float
) -> bool:
    """Whether it found a plan for a test of this length, of which `given` items have been given.

    The new plan is worth more than the old one less `may_lose`.
    """
    stay_apart()
    wanted, gap = effort.candidates + (length - given) // 2 * (effort.candidates > 0), effort.gap
    simplex.counters[0].pivots_left = effort.pivots + 2 * (length - given)
    best = -may_lose
    for item in search.planned[: search.progress[0].planned]:
        best += search.worth[item]
    rounds = effort.rounds
    while rounds:
        if simplex.counters[0].basics > CROWDED:
            mark_basis(simplex, False)
            simplex.counters[0].basics = 0
        if set_up(matrix, simplex, search, length, wanted) and optimise(matrix, simplex):
            rounds -= 1
        elif simplex.counters[0].basics == BASIS and wanted:
            wanted //= 4
        else:
            return False
    depth, is_feasible, has_found = 0, True, False
    while True:
        number, worth = NOWHERE, _worth(simplex, search)
        if is_feasible and worth > best + (gap if depth else TOLERANCE):
            number = _to_branch_on(simplex, search)
            if number == NOWHERE and _adopt(matrix, simplex, search, length):
                best, has_found = worth, True
        if number != NOWHERE:
            search.branches[depth].variable, search.branches[depth].is_last = number, False
            restrict(matrix, simplex, number, 1.0, 1.0)
            depth += 1
        else:
            while depth and search.branches[depth - 1].is_last:
                depth -= 1
                restrict(matrix, simplex, search.branches[depth].variable, 0.0, 1.0)
            if not depth or simplex.counters[0].pivots_left <= 0:
                return has_found
            search.branches[depth - 1].is_last = True
            restrict(matrix, simplex, search.branches[depth - 1].variable, 0.0, 0.0)
        simplex.counters[0].pivots_left -= 1
        is_feasible = optimise(matrix, simplex)


@step
def _worth(simplex: Simplex, search: Search) -> float:
    worth = 0.0
    for number in simplex.candidates[: simplex.counters[0].candidates]:
        worth += search.worth[number] * simplex.free[number].value
    return worth


@step
def _to_branch_on(simplex: Simplex, search: Search) -> int:
    """The fraction that is nearest to 1, with sets before items; or NOWHERE."""
    chosen, highest = NOWHERE, 0.0
    for number in simplex.basis.basic[: simplex.counters[0].basics]:
        value = simplex.free[number].value
        priority = value + (number >= search.items)
        if WHOLE < value < 1 - WHOLE and number < search.first_miss and priority > highest:
            chosen, highest = int(np.int64(number)), priority
    return chosen


@step
def _adopt(matrix: Matrix, simplex: Simplex, search: Search, length: int) -> bool:
    """Takes a whole solution as the plan, once a fresh count has shown that it meets every row."""
    candidates, totals, items = simplex.candidates[: simplex.counters[0].candidates], simplex.multipliers, 0
    for number in candidates:
        value = simplex.free[number].value
        value = np.rint(value) if number < search.first_miss else value
        if value:
            items += int(number < search.items)
            for entry in range(matrix.starts[number], matrix.starts[number + 1]):
                totals[matrix.row[entry]] += value * matrix.weight[entry]
    is_met = items > 0
    for row, total in enumerate(simplex.totals):
        is_met &= total.low - 2 * TOLERANCE <= search.given[row] + totals[row] <= total.high + 2 * TOLERANCE
        totals[row] = 0.0
    if is_met:
        progress = search.progress[0]
        progress.planned, progress.length = 0, length
        for number in candidates:
            if number < search.items and simplex.free[number].value > 0.5:
                search.planned[progress.planned] = number
                progress.planned += 1
    return is_met
