"""Looks for a better plan by depth-first branch and bound. The old plan stands until one is found.

`planning.py` states the integer program. The old plan is the incumbent, and a node's bound is the optimum of
its linear relaxation over the candidates.

1. Choose the candidates and solve the root, `effort.rounds` times. Each round prices the items by the dual
   values of the one before.
2. Prune a node if its relaxation was not solved, or if its bound does not beat the incumbent by more than
   `effort.gap`. At the root, any gain beyond rounding error is enough.
3. If the node's solution is whole and a fresh count shows that it meets the rows, it becomes the incumbent.
4. If it has fractions, branch on one: fix it first at 1, and then at 0.

The search ends when the tree or the pivots run out, and a node counts as a pivot. It is a heuristic, because
it sees only the candidates and may stop early.
"""

import numpy as np

from cct.kernel.blueprint.candidates import set_up
from cct.kernel.blueprint.simplex import mark_basis, optimise, restrict
from cct.kernel.blueprint.structs import BASIS, TOLERANCE, Effort, Matrix, Search, Simplex
from cct.kernel.compile import routine, step
from cct.kernel.structs import NOWHERE

WHOLE = 1e-6  # a value this near to 0 or 1 is taken for it, so that rounding error causes no branch
CROWDED = BASIS // 2  # a tight equality stays tight for good, so a basis larger than this is begun afresh
# A longer plan gets a larger search. More candidates or pivots can find a better plan, and take more time.
ITEMS_PER_CANDIDATE = 2  # there is one more candidate for this many items still to give
PIVOTS_PER_ITEM = 2  # there are this many more pivots for each item still to give
SHRINKAGE = 4  # the candidates are divided by this when they make too many rows tight


@routine
def replan(
    matrix: Matrix, simplex: Simplex, search: Search, length: int, given: int, effort: Effort, may_lose: float
) -> bool:
    """Searches for a plan for a test of this length, and returns whether it adopted one.

    `given` items have been given. A new plan must be worth more than the old one less `may_lose`.
    """
    wanted, gap = effort.candidates, effort.gap
    if wanted > 0:
        wanted += (length - given) // ITEMS_PER_CANDIDATE
    simplex.counters[0].pivots_left = effort.pivots + PIVOTS_PER_ITEM * (length - given)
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
            wanted //= SHRINKAGE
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
    """Returns the objective's value at the relaxation's present solution."""
    worth = 0.0
    for number in simplex.candidates[: simplex.counters[0].candidates]:
        worth += search.worth[number] * simplex.free[number].value
    return worth


@step
def _to_branch_on(simplex: Simplex, search: Search) -> int:
    """Returns the fractional variable that is nearest to 1, with sets before items; or NOWHERE."""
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
