"""The dual simplex method with bounded variables and long steps (Maros 2003), for a plan's linear relaxation.

`planning.py` says what the variables and the rows mean. Here they are a linear program:

    maximise    sum_j c[j] x[j]
    subject to  r[i] = given[i] + sum_j a[i, j] x[j]    for each row i,
                low <= r[i] <= high  and  low <= x[j] <= high,  each with bounds of its own.

The structural variables x are `simplex.free`; "free" does not mean unbounded here. The logical variables r,
which serve as slacks, are `simplex.totals`. Where one number stands for either kind, the rows come last.
Only the variables in `simplex.candidates` and the rows in `simplex.watched` take part. `candidates.set_up`
chooses those, and computes the first reduced costs, so this module never reads c. In a plan, x[j] is whether
an item or a set is in the test, and given[i] is what the items already given add to a rule's count.

The data. `Matrix` holds `a` as sparse columns. A row's `rest` is given[i] plus what the nonbasic x add to it,
so that its total is `rest` plus what the basic ones add. `multipliers` is scratch space, which is left all 0.
Numba cannot change a scalar in place, so the counters are one record of an array. Indices are unsigned where
that spares a check. `routine`, `step` and `vector_step` only say how a function is compiled.

The basis. A nonbasic variable stands at one of its bounds, and the equations then settle the basic ones. A
row whose total is nonbasic is called tight. There are as many tight rows as basic structural variables, and
we hold only the inverse of the square part of `a` where those meet. So it is small if few rows bind.

Reduced costs. A tight row has a dual value y[i], and any other row has 0. The reduced cost of x[j] is
c[j] - sum_i y[i] a[i, j], and that of a tight row's total is y[i]. It is what the objective gains as that
variable rises by 1 and the basic ones adjust. A solution is dual feasible if each nonbasic variable is at its
upper bound where its reduced cost is positive, and at its lower bound where that is negative. All bounds are
finite, so any basis can be made dual feasible for any objective. There is thus no first phase, and each
solution starts from the basis of the last.

Each iteration of `optimise` keeps dual feasibility, and brings one basic variable to a bound that it broke:

1. Compute the basic variables. If all are within their bounds, the solution is optimal.
2. Choose the one that is furthest beyond a bound to leave the basis. That distance is its `excess`.
3. Compute the pivot row: the `effect` on the leaving variable of a unit of each nonbasic one.
4. Do the ratio test. Take the nonbasic variables that can lessen the excess, in rising order of
   |reduced cost / effect|. One that cannot remove what is left of it flips to its other bound, which is the
   long step. The first that can remove it enters the basis. If all together cannot, there is no solution.
5. Pivot: update the reduced costs and the inverse, and leave the old variable at the bound that it broke.

There is no rule against cycling, because the caller limits the number of pivots.

Example. Take two of four items that are worth c = (1, 0.8, 0.5, 0.1), where items 0 and 1 are enemies. The
rows are r[0] = x[0] + x[1] + x[2] + x[3] = 2 and r[1] = x[0] + x[1] <= 1. At first no row is tight.

    pivots   x              r        y            reduced costs of x
    0        (1, 1, 1, 1)   (4, 2)   (0, 0)       (1, 0.8, 0.5, 0.1)
    1        (1, 1, 0, 0)   (2, 2)   (0.5, 0)     (0.5, 0.3, 0, -0.4)
    2        (1, 0, 1, 0)   (2, 1)   (0.5, 0.3)   (0.2, 0, 0, -0.4)

First r[0] leaves, with an excess of 2. Item 3 has the lowest ratio but removes only 1, so it flips to 0, and
item 2 enters. Then r[1] leaves, and item 1 enters, since 0.3 is less than 0.5. Items 0 and 2 are optimal.
"""

import math

import numpy as np

from cct.arrays import Floats
from cct.kernel.blueprint.structs import BASIS, TOLERANCE, Matrix, Simplex
from cct.kernel.compile import Record, routine, step, vector_step
from cct.kernel.structs import NOWHERE

# A smaller effect may be rounding error, and dividing by it would spoil the inverse.
SMALLEST_PIVOT = 1e-7
# This is added to each reduced cost, so that of equal ratios the largest effect wins: it is the safest pivot.
RATIO_NUDGE = 1e-12


@routine
def optimise(matrix: Matrix, simplex: Simplex) -> bool:
    """Pivots from a dual feasible solution to an optimal one, and returns whether it got there.

    It fails if the candidates cannot meet the rows, if `pivots_left` runs out, or if `BASIS` rows are tight.
    """
    counters = simplex.counters[0]
    while True:
        _update_values(matrix, simplex)
        leaving, excess = _choose_leaving(simplex)
        if leaving == NOWHERE:
            return True
        if counters.pivots_left <= 0 or counters.basics == BASIS:
            return False
        counters.pivots_left -= 1
        _fill_pivot_row(matrix, simplex, leaving)
        entering = _ratio_test(matrix, simplex, excess)
        if entering == NOWHERE:
            return False
        _pivot(matrix, simplex, leaving, entering, excess)


@step
def mark_basis(simplex: Simplex, is_kept: bool) -> None:
    """Tells each basic variable and tight row its place in the basis, or clears that if not `is_kept`."""
    for place in range(simplex.counters[0].basics):
        mark = place if is_kept else NOWHERE
        simplex.free[simplex.basis.basic[place]].place = mark
        simplex.totals[simplex.basis.tight[place]].place = mark


@step
def move(matrix: Matrix, simplex: Simplex, number: int, change: float) -> None:
    """Adds a change in a nonbasic structural variable to the `rest` of each row that counts it."""
    if change:
        for entry in range(matrix.starts[number], matrix.starts[number + 1]):
            simplex.totals[matrix.row[entry]].rest += change * matrix.weight[entry]


@step
def restrict(matrix: Matrix, simplex: Simplex, number: int, low: float, high: float) -> None:
    """Sets a structural variable's bounds. A nonbasic one goes to the bound that keeps dual feasibility."""
    variable = simplex.free[number]
    variable.low, variable.high = low, high
    if variable.place == NOWHERE:
        value = high if variable.reduced_cost > 0 else low
        move(matrix, simplex, number, value - variable.value)
        variable.value = value


@step
def column_product(matrix: Matrix, simplex: Simplex, number: int) -> float:
    """Returns the product of a structural variable's column with `simplex.multipliers`."""
    total = 0.0
    for entry in range(matrix.starts[number], matrix.starts[number + 1]):
        total += simplex.multipliers[matrix.row[entry]] * matrix.weight[entry]
    return total


@step
def _variable(simplex: Simplex, number: int) -> Record:
    return simplex.free[number] if number < len(simplex.free) else simplex.totals[number - len(simplex.free)]


@vector_step
def _update_values(matrix: Matrix, simplex: Simplex) -> None:
    """Computes the basic variables from the inverse, so that errors in their old values do not carry over."""
    basis, totals, work, size = (
        simplex.basis,
        simplex.totals,
        simplex.work,
        np.uint64(simplex.counters[0].basics),
    )
    for at in range(size):
        work[at] = totals[basis.tight[at]].value - totals[basis.tight[at]].rest
    for row in simplex.watched[: simplex.counters[0].watched]:
        if totals[row].place == NOWHERE:
            totals[row].value = totals[row].rest
    for place in range(size):
        number, value = basis.basic[place], 0.0
        for at in range(size):
            value += basis.inverse[place, at] * work[at]
        simplex.free[number].value = value
        if value:
            for entry in range(matrix.starts[number], matrix.starts[number + 1]):
                total = totals[matrix.row[entry]]
                total.value += value * matrix.weight[entry] * (total.place == NOWHERE)


@step
def _choose_leaving(simplex: Simplex) -> tuple[int, float]:
    """Returns the basic variable that is furthest beyond a bound, or NOWHERE, and its excess."""
    worst, excess = NOWHERE, TOLERANCE
    for number in simplex.basis.basic[: simplex.counters[0].basics]:
        breach = _excess(simplex.free[number])
        if abs(breach) > abs(excess):
            worst, excess = int(np.int64(number)), breach
    for row in simplex.watched[: simplex.counters[0].watched]:
        breach = _excess(simplex.totals[row])
        if abs(breach) > abs(excess):
            worst, excess = len(simplex.free) + int(np.int64(row)), breach
    return worst, excess


@step
def _excess(variable: Record) -> float:
    """Returns how far a variable is above its upper bound or, as a negative number, below its lower."""
    return float(variable.value - min(max(variable.value, variable.low), variable.high))


@step
def _fill_pivot_row(matrix: Matrix, simplex: Simplex, leaving: int) -> None:
    """Sets the `effect` of each candidate and tight row on the leaving variable.

    A row's total has no line in the inverse, so if one is leaving, its line is built just below the others.
    """
    basis, size = simplex.basis, np.uint64(simplex.counters[0].basics)
    row = leaving - len(simplex.free)
    line = basis.inverse[np.int64(size) if row >= 0 else simplex.free[leaving].place]
    if row >= 0:
        for at in range(size):
            line[at] = 0.0
        for place in range(size):
            for entry in range(matrix.starts[basis.basic[place]], matrix.starts[basis.basic[place] + 1]):
                if matrix.row[entry] == row:
                    for at in range(size):
                        line[at] += matrix.weight[entry] * basis.inverse[place, at]
        simplex.multipliers[row] = 1.0
    for at in range(size):
        simplex.totals[basis.tight[at]].effect, simplex.multipliers[basis.tight[at]] = line[at], -line[at]
    for number in simplex.candidates[: simplex.counters[0].candidates]:
        simplex.free[number].effect = column_product(matrix, simplex, number)
    for at in range(size):
        simplex.multipliers[basis.tight[at]] = 0.0
    simplex.multipliers[max(row, 0)] = 0.0  # where no row leaves, this clears what is 0 already


@step
def _ratio_test(matrix: Matrix, simplex: Simplex, excess: float) -> int:
    """Returns the entering variable, after flipping those of lower ratio; or NOWHERE if there is no solution.

    A breakpoint's `reach` is how much of the excess its variable removes by going to its other bound.
    """
    points, count, sign = simplex.breakpoints, np.uint64(0), math.copysign(1.0, excess)
    for number in simplex.candidates[: simplex.counters[0].candidates]:
        variable = simplex.free[number]
        count += np.uint64(
            _is_eligible(variable, int(np.int64(number)), sign, points[count]) & (variable.place == NOWHERE)
        )
    for row in simplex.basis.tight[: simplex.counters[0].basics]:
        count += np.uint64(
            _is_eligible(simplex.totals[row], len(simplex.free) + int(np.int64(row)), sign, points[count])
        )
    left, reach = abs(excess), 0.0
    for at in range(count):
        variable = _variable(simplex, points[at].variable)
        points[at].ratio = (abs(variable.reduced_cost) + RATIO_NUDGE) / abs(variable.effect)
        reach += points[at].reach
    if reach < left - TOLERANCE / 2:  # stricter than below, so that the loop must end
        return NOWHERE
    while True:
        cheapest, least = np.uint64(0), math.inf
        for at in range(count):
            if points[at].ratio < least:
                cheapest, least = np.uint64(at), points[at].ratio
        point = points[cheapest]
        left -= point.reach
        if left < TOLERANCE:
            return int(point.variable)
        point.ratio, variable = math.inf, _variable(simplex, point.variable)
        other = variable.low if variable.value == variable.high else variable.high
        if point.variable < len(simplex.free):
            move(matrix, simplex, point.variable, other - variable.value)
        variable.value = other


@step
def _is_eligible(variable: Record, number: int, sign: float, point: Record) -> bool:
    """Returns whether the variable would lessen the excess by leaving its bound.

    It fills in the breakpoint in any case, so that the caller's loop needs no branch.
    """
    push = sign * variable.effect * (1.0 if variable.value == variable.high else -1.0)
    point.variable, point.reach = number, push * (variable.high - variable.low)
    return bool((push > SMALLEST_PIVOT) & (variable.low < variable.high))


@step
def _pivot(matrix: Matrix, simplex: Simplex, leaving: int, entering: int, excess: float) -> None:
    """Exchanges the two variables, and updates the reduced costs and the inverse.

    The inverse has a line for each basic structural variable, and a column for each tight row. It grows when
    a structural variable replaces a row's total, and shrinks in the opposite case.
    """
    basis, counters, first_row = simplex.basis, simplex.counters[0], len(simplex.free)
    old, new, size = _variable(simplex, leaving), _variable(simplex, entering), counters.basics
    pivot, rate = new.effect, new.reduced_cost / new.effect
    for number in simplex.candidates[: counters.candidates]:
        simplex.free[number].reduced_cost -= rate * simplex.free[number].effect
    for row in basis.tight[:size]:
        simplex.totals[row].reduced_cost -= rate * simplex.totals[row].effect
    old.reduced_cost, old.value = rate, old.high if excess > 0 else old.low

    # For a moment, the inverse gains a line for a leaving row, and a column for an entering free variable.
    line, column = size if leaving >= first_row else old.place, size if entering < first_row else new.place
    if entering < first_row:
        _fill_column(matrix, simplex, entering)
        move(matrix, simplex, entering, -new.value)
    lines, columns = max(size, line + 1), max(size, column + 1)
    _eliminate(basis.inverse, np.uint64(lines), np.uint64(columns), np.uint64(line), np.uint64(column), pivot)

    if entering < first_row:  # an x enters, and takes the pivot's line
        basis.basic[line], new.place = entering, line
    else:  # a row stops being tight: the pivot's line goes, and the last line fills its place
        new.place, lines = NOWHERE, lines - 1
        if line < lines:
            basis.basic[line] = basis.basic[lines]
            simplex.free[basis.basic[line]].place = line
            for at in range(columns):
                basis.inverse[line, at] = basis.inverse[lines, at]
    if leaving >= first_row:  # a row becomes tight, and takes the pivot's column
        basis.tight[column], old.place = leaving - first_row, column
    else:  # an x leaves: the pivot's column goes, and the last, whose number is now `lines`, fills its place
        old.place = NOWHERE
        move(matrix, simplex, leaving, old.value)
        if column < lines:
            basis.tight[column] = basis.tight[lines]
            simplex.totals[basis.tight[column]].place = column
            for at in range(lines):
                basis.inverse[at, column] = basis.inverse[at, lines]
    counters.basics = lines


@step
def _fill_column(matrix: Matrix, simplex: Simplex, entering: int) -> None:
    """Writes, beside the inverse, the entering variable's effect on each basic structural variable."""
    inverse, size = simplex.basis.inverse, np.uint64(simplex.counters[0].basics)
    for place in range(size):
        inverse[place, size] = 0.0
    for entry in range(matrix.starts[entering], matrix.starts[entering + 1]):
        at = simplex.totals[matrix.row[entry]].place
        if at != NOWHERE:
            for place in range(size):
                inverse[place, size] -= matrix.weight[entry] * inverse[place, np.uint64(at)]


@step
def _eliminate(
    inverse: Floats, lines: np.uint64, columns: np.uint64, line: np.uint64, column: np.uint64, pivot: float
) -> None:
    """Does one Gauss-Jordan exchange: it solves `line` for the entering variable, and substitutes that."""
    for at in range(columns):
        inverse[line, at] /= -pivot
    inverse[line, column] = 1 / pivot
    for place in range(lines):
        factor = inverse[place, column]
        if place != line and factor:
            inverse[place, column] = 0.0
            for at in range(columns):
                inverse[place, at] += factor * inverse[line, at]
