"""Looks for a better plan by depth-first branch and bound. The old plan stands until one is found.

`planning.py` states the integer program. The old plan is the incumbent, and a node's bound is the optimum of
its linear relaxation over the candidates.

1. Choose the candidates and solve the root, `effort.rounds` times. Each round prices the items by the dual
   values of the one before.
2. Prune a node if its relaxation was not solved, or once its bound does not beat the incumbent by more than
   `effort.gap`. At the root, any gain beyond rounding error is enough.
3. If the node's solution is whole and a fresh count shows that it meets the rows, it becomes the incumbent.
4. If it has fractions, branch on one: fix it first at 1, and then at 0.

The search ends when the tree or the pivots run out, and a node counts as a pivot. It is a heuristic, because
it sees only the candidates and may stop early.
"""

import math

from cct.blueprint.blueprint import BAR
from cct.kernel.blueprint.bounds import bounds_at
from cct.kernel.blueprint.candidates import choose_candidates
from cct.kernel.blueprint.relaxation import SET_UP, TOO_LARGE, keep_basis, set_up
from cct.kernel.blueprint.simplex import optimise, restrict
from cct.kernel.blueprint.structs import MISSING, TOLERANCE, Effort, Plan, Tableau
from cct.kernel.compile import routine, step
from cct.kernel.structs import NOWHERE

WHOLE = 1e-6  # a value this near to 0 or 1 is taken for it, so that rounding error causes no branch
# A longer plan gets a larger search. More candidates or pivots can find a better plan, and take more time.
ITEMS_PER_CANDIDATE = 2  # there is one more candidate for this many items still to give
PIVOTS_PER_ITEM = 2  # there are this many more pivots for each item still to give
SHRINKAGE = 4  # the candidates are divided by this when the tableau has no room for them


@routine
def replan(plan: Plan, length: int, given: int, effort: Effort, may_lose: float) -> bool:
    """Searches for a plan for a test of this length, and returns whether it adopted one.

    `given` items have been given. A new plan must be worth more than the old one less `may_lose`.
    """
    search, tableau, size = plan.search, plan.tableau, plan.tableau.size[0]
    if not _set_bounds(plan, length, given):
        return False
    wanted, rounds, best = effort.candidates, effort.rounds, -may_lose
    if wanted > 0:
        wanted += (length - given) // ITEMS_PER_CANDIDATE
    size.pivots_left = effort.pivots + PIVOTS_PER_ITEM * (length - given)
    for item in search.planned[: search.progress[0].planned]:
        best += search.worth[item]
        if search.worth[item] < -1 or not search.is_open[item]:
            wanted += effort.per_loss
    while rounds:
        candidates, once_basic = choose_candidates(plan, wanted)
        outcome = set_up(plan, candidates, once_basic)
        if outcome == SET_UP and optimise(tableau, -math.inf):
            keep_basis(plan)
            rounds -= 1
        elif outcome == TOO_LARGE and wanted:
            wanted //= SHRINKAGE
        else:
            return False
    depth, is_better, has_found = 0, tableau.lines[0].value > best + TOLERANCE, False
    while True:
        number = _to_branch_on(tableau, search.items) if is_better else NOWHERE
        if is_better and number == NOWHERE and _adopt(plan, length):
            best, has_found = tableau.lines[0].value, True
        if number != NOWHERE:
            search.branches[depth].variable, search.branches[depth].is_last = number, False
            restrict(tableau, number, 1.0, 1.0)
            depth += 1
        else:
            while depth and search.branches[depth - 1].is_last:
                depth -= 1
                restrict(tableau, search.branches[depth].variable, 0.0, 1.0)
            if not depth or size.pivots_left <= 0:
                return has_found
            search.branches[depth - 1].is_last = True
            restrict(tableau, search.branches[depth - 1].variable, 0.0, 0.0)
        size.pivots_left -= 1
        is_better = optimise(tableau, best + effort.gap)


@step
def _set_bounds(plan: Plan, length: int, given: int) -> bool:
    """Sets the rows' bounds at this length. Returns False if one row shows that no such test complies."""
    for number, total in enumerate(plan.search.totals):
        row = plan.matrix.rows[number]
        low, high = bounds_at(row, length)
        is_over = row.only_grows and total.given > high + TOLERANCE
        is_short = row.is_count and not row.is_on_sets and total.given + (length - given) < low - TOLERANCE
        if (low > high or is_over or is_short) and not plan.search.progress[0].is_lax:
            return False
        total.low, total.high = min(low, high), high
    return True


@step
def _to_branch_on(tableau: Tableau, items: int) -> int:
    """Returns the fractional variable that is nearest to 1, with sets before items; or NOWHERE."""
    chosen, highest = NOWHERE, 0.0
    for line in tableau.lines[1 : tableau.size[0].lines]:
        priority = line.value + (line.label >= items)
        if 0 <= line.label < MISSING and WHOLE < line.value < 1 - WHOLE and priority > highest:
            chosen, highest = int(line.label), priority
    return chosen


@step
def _adopt(plan: Plan, length: int) -> bool:
    """Takes a whole solution as the plan, once a fresh count has shown that it meets every row.

    A lax plan need only keep to the rows that no test ever breaks.
    """
    tableau, matrix, search, chosen, count = plan.tableau, plan.matrix, plan.search, plan.choices, 0
    for column, label in enumerate(tableau.labels[: tableau.size[0].width]):
        chosen[count] = label
        count += int((label >= 0) & (label < MISSING) & (tableau.values[column] > 0.5))
    for line in tableau.lines[1 : tableau.size[0].lines]:
        chosen[count] = line.label
        count += int((line.label >= 0) & (line.label < MISSING) & (line.value > 0.5))
    for total in search.totals:
        total.most = total.given
    for number in chosen[:count]:
        for entry in range(matrix.starts[number], matrix.starts[number + 1]):
            search.totals[matrix.row[entry]].most += matrix.weight[entry]
    progress, of_length = search.progress[0], search.totals[0]
    is_met = of_length.given < of_length.most <= length
    for row, total in enumerate(search.totals):
        if not progress.is_lax or matrix.rows[row].kind == BAR:
            is_met &= total.low - 2 * TOLERANCE <= total.most <= total.high + 2 * TOLERANCE
    if is_met:
        progress.planned, progress.length = 0, length
        for number in chosen[:count]:
            if number < search.items:
                search.planned[progress.planned] = number
                progress.planned += 1
    return bool(is_met)
