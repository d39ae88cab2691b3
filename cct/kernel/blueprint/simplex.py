"""The dual simplex method with bounded variables and long steps (Maros 2003), on a dense tableau.

`planning.py` says what the variables and the rows mean. Here they are a small linear program:

    maximise    z = sum_j c[j] x[j]
    subject to  r[i] = given[i] + sum_j a[i, j] x[j]    for each row i,
                low <= r[i] <= high  and  low <= x[j] <= high,  each with bounds of its own.

The tableau. Each line stands for a basic variable, and each column for a nonbasic one, which is at one of its
bounds. A cell says what a unit of its column adds to its line. At first the columns are the x and the lines
are the r, so the cells are `a`. Line 0 is always z, and its cells are the reduced costs. A row whose total r
has become a column is called tight, and its reduced cost is the row's dual value. A column's `sway` is the
signed distance to its other bound. `relaxation.py` fills the tableau in.

A solution is dual feasible if each column is at its upper bound where its reduced cost is positive, and at
its lower bound where that is negative. All bounds are finite, so any basis can be made dual feasible, and
there is no first phase. Such a solution's z is a bound on the optimum, and falls with every iteration.

Each iteration of `optimise` keeps dual feasibility, and brings one line to a bound that it broke:

1. If all lines are within their bounds, the solution is optimal.
2. Choose a line to leave the basis. How far it is beyond its bound is its `excess`.
3. Do the ratio test. Take the columns that can lessen the excess, in rising order of |reduced cost / cell|.
   One that cannot remove what is left of it flips to its other bound, which is the long step. The first that
   can remove it enters the basis. If all together cannot, there is no solution.
4. Exchange the line and the column, and leave the old variable at the bound that it broke.

There is no rule against cycling, because the caller limits the number of pivots.

Example. Take two of four items that are worth c = (1, 0.8, 0.5, 0.1), where items 0 and 1 are enemies. The
rows are r[0] = x[0] + x[1] + x[2] + x[3] = 2 and r[1] = x[0] + x[1] <= 1. At first no row is tight.

    pivots   x              r        dual values   reduced costs of x
    0        (1, 1, 1, 1)   (4, 2)   (0, 0)        (1, 0.8, 0.5, 0.1)
    1        (1, 1, 0, 0)   (2, 2)   (0.5, 0)      (0.5, 0.3, 0, -0.4)
    2        (1, 0, 1, 0)   (2, 1)   (0.5, 0.3)    (0.2, 0, 0, -0.4)

First r[0] leaves, with an excess of 2. Item 3 has the lowest ratio but removes only 1, so it flips to 0, and
item 2 enters. Then r[1] leaves, and item 1 enters, since 0.3 is less than 0.5. Items 0 and 2 are optimal.
"""

import math

import numpy as np

from cct.arrays import Floats
from cct.kernel.blueprint.structs import TOLERANCE, Tableau
from cct.kernel.compile import routine, step, vector_step, view_step
from cct.kernel.select import ONE, weighted_sum
from cct.kernel.structs import INDEX_MASK, NOWHERE, VECTOR
from cct.kernel.vectors import filled, least, lesser, load, plus, store, tagged, times

# A smaller cell may be rounding error, and dividing by it would spoil the tableau.
SMALLEST_PIVOT = 1e-7
NEGLIGIBLE = 1e-11  # a cell that is taken for 0
# This is added to each reduced cost, so that of equal ratios the largest cell wins: it is the safest pivot.
RATIO_NUDGE = 1e-12
NEVER = 1e290  # the ratio of a column that cannot enter


@routine
def optimise(tableau: Tableau, to_beat: float) -> bool:
    """Pivots from a dual feasible solution to an optimal one, and returns whether it got there.

    It fails if there is no solution, if none is worth more than `to_beat`, or if `pivots_left` runs out.
    """
    size = tableau.size[0]
    while tableau.lines[0].value > to_beat:
        leaving, excess = _choose_leaving(tableau)
        if not leaving:
            return True
        size.pivots_left -= 1
        entering = _ratio_test(tableau, leaving, excess) if size.pivots_left >= 0 else NOWHERE
        if entering == NOWHERE:
            break
        old = tableau.lines[leaving]
        bound, other = (old.high, old.low) if excess > 0 else (old.low, old.high)
        exchange(tableau, leaving, entering, bound)
        tableau.values[entering], tableau.sways[entering] = bound, other - bound
    return False


@view_step
def cells_of(tableau: Tableau, line: int) -> Floats:
    """Returns a line's cells, in whole vectors."""
    width = np.uint64(tableau.size[0].width)
    return tableau.cells[np.uint64(line) * width : (np.uint64(line) + ONE) * width]


@step
def _choose_leaving(tableau: Tableau) -> tuple[int, float]:
    """Returns the line that is furthest beyond a bound for the size of its cells, or 0, and its excess."""
    worst, worst_excess, steepest = 0, 0.0, 0.0
    for number in range(1, tableau.size[0].lines):
        line = tableau.lines[np.uint64(number)]
        excess = line.value - min(max(line.value, line.low), line.high)
        if abs(excess) > TOLERANCE:
            cells = cells_of(tableau, number)
            slope = excess * excess / (1 + weighted_sum(cells, cells))
            if slope > steepest:
                worst, worst_excess, steepest = number, excess, slope
    return worst, worst_excess


@step
def _ratio_test(tableau: Tableau, leaving: int, excess: float) -> int:
    """Returns the entering column, after flipping those of lower ratio; or NOWHERE without a solution."""
    cells, ratios, left = cells_of(tableau, leaving), tableau.work, abs(excess)
    if _fill_ratios(cells, cells_of(tableau, 0), tableau.sways, excess, ratios) < left - TOLERANCE / 2:
        return NOWHERE
    while True:
        lowest = filled(math.inf)
        for at in range(0, len(cells), VECTOR):
            lowest = lesser(tagged(load(ratios, at), tableau.tags, at), lowest)
        column = int(np.float64(least(lowest)).view(np.int64) & INDEX_MASK)
        if ratios[column] == NEVER:  # only by rounding, where the bounds are huge
            return NOWHERE
        sway = tableau.sways[column]
        left -= abs(cells[column] * sway)
        if left < TOLERANCE:
            return column
        _shift(tableau, column, sway)
        ratios[column], tableau.sways[column] = NEVER, -sway


@vector_step
def _fill_ratios(cells: Floats, costs: Floats, sways: Floats, excess: float, ratios: Floats) -> float:
    """Returns how much of the excess all the columns together can remove."""
    total, sign = 0.0, -math.copysign(1.0, excess)
    for column in range(len(cells)):
        size, reach = abs(cells[column]), sign * cells[column] * sways[column]
        is_eligible = (reach > 0) & (size > SMALLEST_PIVOT)
        ratio = (abs(costs[column]) + RATIO_NUDGE) / (size + NEGLIGIBLE)
        ratios[column] = ratio if is_eligible else NEVER
        total += reach if is_eligible else 0.0
    return total


@step
def _shift(tableau: Tableau, column: int, change: float) -> None:
    """Moves a column's variable, and the lines with it."""
    tableau.values[column] += change
    width, cells = np.uint64(tableau.size[0].width), tableau.cells[column:]
    for line in range(np.uint64(tableau.size[0].lines)):
        tableau.lines[line].value += change * cells[line * width]


@routine
def exchange(tableau: Tableau, leaving: int, entering: int, value: float) -> None:
    """Swaps a line and a column by one Gauss-Jordan step, which takes the line's variable to `value`.

    The caller sets the column's new value and sway.
    """
    lines, pivots, old = tableau.lines, cells_of(tableau, leaving), tableau.lines[leaving]
    inverse = 1 / pivots[entering]
    change, start, sway = (value - old.value) * inverse, tableau.values[entering], tableau.sways[entering]
    # The lines that change are listed first, because a branch on each would be guessed wrong.
    width, column, count = np.uint64(len(pivots)), tableau.cells[entering:], np.uint64(0)
    pivots[entering] = 0.0
    for line in range(np.uint64(tableau.size[0].lines)):
        tableau.changing[count] = line
        count += np.uint64(abs(column[line * width]) > NEGLIGIBLE)
    pivots[entering] = 1 / inverse - 1  # so that the same sum turns the entering column into the leaving one
    for at in range(0, len(pivots), VECTOR):
        store(pivots, at, times(load(pivots, at), filled(-inverse)))
    for line in tableau.changing[:count]:
        cells, factor = cells_of(tableau, line), column[line * width]
        lines[line].value += factor * change
        for at in range(0, len(cells), VECTOR):
            store(cells, at, plus(load(cells, at), times(filled(factor), load(pivots, at))))
    pivots[entering] = inverse
    old.label, tableau.labels[entering] = tableau.labels[entering], old.label
    old.low, old.high, old.value = min(start, start + sway), max(start, start + sway), start + change


@step
def settle(tableau: Tableau) -> None:
    """Puts each column at the bound that makes the solution dual feasible.

    Each must come with its lower bound as its value, and in `work` with the value that the lines assume.
    """
    costs, changes, values, sways = cells_of(tableau, 0), tableau.work, tableau.values, tableau.sways
    for column in range(len(costs)):
        sway, is_up = sways[column], costs[column] > 0
        values[column] += sway if is_up else 0.0
        sways[column], changes[column] = -sway if is_up else sway, values[column] - changes[column]
    for line in range(tableau.size[0].lines):
        tableau.lines[line].value += weighted_sum(changes, cells_of(tableau, line))


@routine
def restrict(tableau: Tableau, label: int, low: float, high: float) -> None:
    """Sets a variable's bounds. A nonbasic one goes to the bound that keeps dual feasibility."""
    for line in tableau.lines[1 : tableau.size[0].lines]:
        if line.label == label:
            line.low, line.high = low, high
            return
    column = 0
    while tableau.labels[column] != label:
        column += 1
    value, other = (high, low) if tableau.cells[column] > 0 else (low, high)
    _shift(tableau, column, value - tableau.values[column])
    tableau.sways[column] = other - value
