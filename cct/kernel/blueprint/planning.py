"""Keeps a plan: a way to finish the test that meets the blueprint. Every item is taken from it.

A plan is a shadow test (van der Linden & Reese 1998). For a test of length L, it solves an integer program:

    maximise    sum_j worth[j] x[j]
    subject to  lower[i](L) <= given[i] + sum_j a[i, j] x[j] <= upper[i](L)    for each row i,
                x[j] = 0 or 1,  and x[j] = 0 unless j is open.

x[j] is 1 if item j is still to be given, or if set j is still to be begun. The rows are the test's length and
the blueprint's rules, and `given` has their totals over the test so far. An item is open unless it has been
given, is barred to this simulee, or has lost its turn by the order of items and sets. Its worth is the
selector's criterion, scaled from 0 to 1, less any handicap from exposure control (`picking.py`).

The textbook solves this program to optimality before every item. We keep one solution, and try now and then
to improve it. Giving one of its items leaves the rest a solution, so a search that fails costs information
and never compliance. A test goes as follows.

1. It starts from the opening plan, which is the same for every simulee of a condition (`_open`).
2. Before each item, `planned_item` revises the plan if the worths may have changed much: above all, when the
   estimate has moved by more than `plan.move` or has crossed a cut. A revision chooses a few candidates by
   their reduced costs (`candidates.py`), and runs branch and bound (`search.py`) on their linear relaxation
   (`simplex.py`).
3. The next item is the plan's best, or one of its best, among those whose turn it is (`picking.py`).
4. After each answer, `once_complying` holds back a decision until the items given meet the blueprint. At
   first, L is as long as it can be. When a decision is waiting, L becomes the shortest for which a plan is
   found, and it grows again if the decision comes undone.

A simulee to whom some items are barred may have no plan that complies, or none that the search finds. The
plan is then "lax": each row that may be broken gains continuous variables, the misses, at a heavy cost in the
objective. Such a test does not stop early.

Example. A test has two of four items, and items 0 and 1 are enemies. If the worths are (1, 0.8, 0.5, 0), the
best plan is {0, 2}, and item 0 is given. The enemies' row is then full. So even if the answer makes item 1
the most informative, a revision can only keep item 2 or put item 3 in its place.
"""

import math

import numpy as np

from cct.arrays import Ints
from cct.blueprint.blueprint import NO_SET
from cct.kernel.blueprint.bounds import bounds_at
from cct.kernel.blueprint.picking import draw_handicaps, give_next, is_within_set, weigh_all, weigh_planned
from cct.kernel.blueprint.search import replan
from cct.kernel.blueprint.structs import TOLERANCE, Basis, Plan
from cct.kernel.compile import Record, routine, step
from cct.kernel.select import band_of, find_cell, ranking_of, selection_theta
from cct.kernel.structs import FREE, NOWHERE, UNSETTLED, Lanes, Selection
from cct.methods.exposure import NO_CONTROL, PROGRESSIVE, RANDOMESQUE, RANDOMESQUE_DISCARD, SYMPSON_HETTER
from cct.methods.selectors import AT_RANDOM, BY_POSTERIOR, BY_RANK

ANY_LOSS = math.inf  # a new plan may be worth this much less, where the old one is of no use


@routine
def planned_item(plan: Plan, selection: Selection, lanes: Lanes, test: Record, selections: Ints) -> int:
    """Returns the test's next item, after revising the plan if that is due.

    It counts the item in `selections`, and likewise any set that it begins.
    """
    control, progress = selection.control, plan.search.progress[0]
    is_grouped = control in (RANDOMESQUE, RANDOMESQUE_DISCARD)
    if selection.way not in (BY_RANK, BY_POSTERIOR, AT_RANDOM) or not (
        is_grouped or control in (NO_CONTROL, SYMPSON_HETTER, PROGRESSIVE)
    ):
        raise NotImplementedError("the loop has no code for this method under a blueprint")
    if not test.length:
        _open(plan, selection, lanes, test)
    band = band_of(selection, test)
    if band != progress.band:
        draw_handicaps(plan, selection, test, band)
        progress.band, progress.is_stale = band, progress.is_stale or control == SYMPSON_HETTER
    theta = selection_theta(selection, test)
    zone = _locate(selection, test, theta)
    has_moved = zone != progress.zone or (
        test.cell != progress.cell and abs(theta - progress.theta) > plan.move
    )
    always_revises = selection.way == BY_POSTERIOR or control in (PROGRESSIVE, RANDOMESQUE_DISCARD)
    is_within = is_within_set(plan)
    is_due = progress.is_stale or test.switched != progress.switched or (progress.kept_sets and not is_within)
    if has_moved or always_revises or is_due:
        effort = plan.within_set if is_within else plan.usual
        weigh_all(plan, selection, lanes, test, True)
        if test.length or _fit_to_gaps(plan, test):
            may_lose = ANY_LOSS if progress.is_lax else 0.0
            if plan.breaks_ties and not (test.length or progress.is_lax):
                may_lose = effort.gap  # breaking ties in this simulee's way gains less than a search asks for
            replan(plan, progress.length, int(test.length), effort, may_lose)
        progress.zone, progress.cell, progress.theta = zone, test.cell, theta
        progress.switched, progress.is_stale, progress.kept_sets = test.switched, False, is_within
        if progress.is_lax:
            test.longest = test.length + progress.planned
    else:
        weigh_planned(plan, selection, test)
    test.random_draws = 0
    left = progress.set
    item = give_next(plan, test, selection.group_size if is_grouped else 1, control == RANDOMESQUE_DISCARD)
    selections[band, item] += 1
    if progress.set not in (left, NO_SET):
        selections[band, plan.search.items + progress.set] += 1
    return item


@routine
def once_complying(plan: Plan, selection: Selection, lanes: Lanes, test: Record, decision: int) -> int:
    """Returns the stopping rule's decision if the test may end here, and otherwise UNSETTLED.

    It shortens the plan while a decision waits, and lengthens it when there is none. A test that cannot go on
    gets its present length as its longest.
    """
    progress, given = plan.search.progress[0], int(np.int64(test.length))
    longest = int(np.int64(test.longest))
    if decision == UNSETTLED and given < longest and (progress.is_closing or not progress.planned):
        weigh_all(plan, selection, lanes, test, True)
        progress.is_closing = False
        _first_possible(plan, longest, progress.length, given)
    if not progress.planned:
        test.longest = given
        return decision
    if decision == UNSETTLED or progress.is_lax or is_within_set(plan):
        return UNSETTLED
    if _complies(plan, given):
        return decision
    if not progress.is_closing:
        weigh_all(plan, selection, lanes, test, True)
        progress.is_closing = True
        if given + 1 < progress.length:
            _first_possible(plan, given + 1, progress.length, given)
    return UNSETTLED


@step
def _complies(plan: Plan, length: int) -> bool:
    """Returns whether the items given so far meet every row, as a test of this length."""
    for row, total in enumerate(plan.search.totals):
        lower, upper = bounds_at(plan.matrix.rows[row], length)
        if not lower - TOLERANCE <= total.given <= upper + TOLERANCE:
            return False
    return True


@routine
def _first_possible(plan: Plan, first: int, stop: int, given: int) -> bool:
    """Plans for the first length that it can, from `first` up to or down to just short of `stop`.

    It returns whether it found a plan. Going down, it searches thoroughly before it gives up a length.
    """
    for length in range(first, stop, 1 if first < stop else -1):
        if replan(plan, length, given, plan.usual, ANY_LOSS) or (
            first > stop and replan(plan, length, given, plan.rescue, ANY_LOSS)
        ):
            return True
    return False


@step
def _locate(selection: Selection, test: Record, theta: float) -> int:
    """Finds theta's cell in the ranking's grid, and returns its zone: how many edges it has reached."""
    ranking, zone = ranking_of(selection, test), 0
    test.cell, test.within = find_cell(ranking, theta)
    for edge in ranking.edges:
        zone += int(theta >= edge)
    return zone


@step
def _open(plan: Plan, selection: Selection, lanes: Lanes, test: Record) -> None:
    """Starts a test from the opening plan and its basis.

    The opening is found once, from nothing that belongs to a simulee, so no test depends on another.
    """
    search, opening, progress = plan.search, plan.opening, plan.search.progress[0]
    search.is_open[:], plan.handicaps[:] = True, 0.0
    for item, is_in_pool in enumerate(plan.pool):
        search.is_open[item] = is_in_pool
    for total in search.totals:
        total.given = 0.0
    progress.planned = progress.length = len(opening.planned)
    progress.set, progress.rank, progress.is_closing, progress.is_lax = NO_SET, 0, False, False
    progress.zone, progress.switched, progress.kept_sets = (
        _locate(selection, test, test.estimate),
        False,
        False,
    )
    progress.cell, progress.theta = test.cell, test.estimate
    for place, item in enumerate(opening.planned):
        search.planned[place] = item
    if opening.basis.size[0] == NOWHERE:
        weigh_all(plan, selection, lanes, test, False)
        replan(plan, progress.length, 0, plan.thorough, 0.0)
        opening.scale[0], opening.scale[1] = progress.lowest, progress.scale
        _copy_basis(plan.basis, opening.basis)
        for place in range(len(opening.planned)):
            opening.planned[place] = search.planned[place]
    _copy_basis(opening.basis, plan.basis)
    progress.lowest, progress.scale = opening.scale[0], opening.scale[1]

    progress.band = NOWHERE
    progress.is_stale = plan.breaks_ties or selection.way == AT_RANDOM
    for item in range(search.items):
        if lanes.status[test.lane, item] != FREE and search.is_open[item]:
            search.is_open[item], progress.is_stale = False, True


@step
def _copy_basis(source: Basis, target: Basis) -> None:
    target.size[0] = source.size[0]
    for place in range(source.size[0]):
        target.basic[place], target.tight[place] = source.basic[place], source.tight[place]
        target.prices[place] = source.prices[place]


@step
def _fit_to_gaps(plan: Plan, test: Record) -> bool:
    """Returns whether all the opening plan's items are open to this simulee.

    If they are not, it plans the longest test that it can find to comply, or else a lax one.
    """
    search, progress, is_possible = plan.search, plan.search.progress[0], True
    for item in search.planned[: progress.planned]:
        is_possible &= search.is_open[item]
    if is_possible:
        return True
    longest = int(np.int64(test.longest))
    if longest >= plan.shortest and _first_possible(plan, longest, plan.shortest - 1, 0):
        test.longest = progress.length
        return False
    progress.is_lax = True
    if not _first_possible(plan, longest, longest - 1, 0):  # every answer is to an item that is barred
        progress.planned, search.planned[0] = 1, 0
        while not search.is_open[search.planned[0]]:
            search.planned[0] += 1
    return False
