"""Writes a plan's linear relaxation on the candidates into the tableau, and starts it from the last basis.

It has a line for each row that the candidates could break. A lax plan also has columns for the misses.
"""

import numpy as np

from cct.blueprint.blueprint import BAR
from cct.kernel.blueprint.simplex import cells_of, exchange, settle
from cct.kernel.blueprint.structs import MISSING, TOLERANCE, Plan
from cct.kernel.compile import Record, routine, step
from cct.kernel.structs import INDEX_MASK, VECTOR

SET_UP, IMPOSSIBLE, TOO_LARGE = range(3)
MISS = 1e6  # what a plan loses for each item by which it breaks a row; far more than any handicap
MISSING_ITEM = 100 * MISS  # or else the nearest test could be an empty one
LARGEST_MISS = 1e4  # the simplex needs a finite bound on every variable, so no row can be missed by more
SAFE_PIVOT = 1e-2  # a variable of the last basis stays out, unless it has a cell of this size


@routine
def set_up(plan: Plan, candidates: int, once_basic: int) -> int:
    """Returns SET_UP if the tableau now has a dual feasible solution, and otherwise why it has none.

    The candidates are the first of `plan.tableau.labels`, and `once_basic` of them, in turn, were basic.
    """
    tableau, matrix, totals, size = plan.tableau, plan.matrix, plan.search.totals, plan.tableau.size[0]
    labels, is_lax = tableau.labels, plan.search.progress[0].is_lax
    for total in totals:
        total.least, total.most, total.line = total.given, total.given, 0
    for number in labels[:candidates]:
        for entry in range(matrix.starts[number], matrix.starts[number + 1]):
            total, weight = totals[matrix.row[entry]], matrix.weight[entry]
            total.least += min(weight, 0.0)
            total.most += max(weight, 0.0)
    size.lines = 1
    for row in plan.basis.tight[: plan.basis.size[0]]:
        _watch(plan, row)
    once_tight, misses = size.lines, 0
    for row, total in enumerate(totals):
        if not is_lax and (total.most < total.low - TOLERANCE or total.least > total.high + TOLERANCE):
            return IMPOSSIBLE
        _watch(plan, row)
        if is_lax:
            misses += int(_can_miss(plan, row, 1)) + int(_can_miss(plan, row, -1))
    size.width = (candidates + misses + VECTOR - 1) // VECTOR * VECTOR
    if size.width * size.lines > len(tableau.cells) or size.width > INDEX_MASK:
        return TOO_LARGE

    tableau.cells[: size.width * size.lines] = 0.0
    for column in range(size.width):
        tableau.values[column] = tableau.work[column] = 0.0
        tableau.sways[column] = column < candidates
    for column, number in enumerate(labels[:candidates]):
        for entry in range(matrix.starts[number], matrix.starts[number + 1]):
            tableau.cells[np.uint64(totals[matrix.row[entry]].line * size.width + column)] = matrix.weight[
                entry
            ]
        tableau.cells[column] = plan.search.worth[number]  # after any row that has no line
    labels[candidates : size.width], tableau.lines[0].value = MISSING, 0.0
    if is_lax:
        _add_misses(plan, candidates)
    _start_from_basis(plan, once_basic, once_tight)
    settle(tableau)
    return SET_UP


@step
def _watch(plan: Plan, row: int) -> None:
    """Gives a row a line if it could be broken, with its bounds narrowed to what the candidates can reach."""
    total, size = plan.search.totals[row], plan.tableau.size[0]
    is_needed = plan.search.progress[0].is_lax or not total.is_implied
    if is_needed and not total.line and (total.least < total.low or total.most > total.high):
        line, total.line = plan.tableau.lines[size.lines], size.lines
        line.label, line.value = -1 - np.int64(row), total.given
        line.low = min(max(total.least, total.low), total.high)
        line.high = max(min(total.most, total.high), total.low)
        size.lines += 1


@step
def _can_miss(plan: Plan, row: int, sign: int) -> bool:
    """Whether a row can fall short (1) or run over (-1). No test may run over its length, which is row 0."""
    total = plan.search.totals[row]
    is_in_reach = total.least < total.low if sign > 0 else row > 0 and total.most > total.high
    return bool(is_in_reach and plan.matrix.rows[row].kind != BAR)


@step
def _add_misses(plan: Plan, column: int) -> None:
    """A row is missed in steps of its largest weight."""
    tableau = plan.tableau
    for row, total in enumerate(plan.search.totals):
        for sign in (1, -1):
            if _can_miss(plan, row, sign):
                cells_of(tableau, total.line)[column] = sign * total.largest
                tableau.cells[column], tableau.sways[column] = -MISS if row else -MISSING_ITEM, LARGEST_MISS
                column += 1


@step
def _start_from_basis(plan: Plan, once_basic: int, once_tight: int) -> None:
    """Exchanges the variables that were basic for the rows that were tight, which are the first lines."""
    tableau, width = plan.tableau, plan.tableau.size[0].width
    for column in range(once_basic):
        best, largest = 0, SAFE_PIVOT
        for number in range(1, once_tight):
            size = abs(tableau.cells[np.uint64(number * width + column)]) * _is_row(tableau.lines[number])
            best, largest = (number, size) if size > largest else (best, largest)
        if best:
            line = tableau.lines[best]
            low, high, value = line.low, line.high, line.value
            exchange(tableau, best, column, value)
            tableau.values[column], tableau.sways[column], tableau.work[column] = low, high - low, value


@step
def _is_row(line: Record) -> bool:
    return bool(line.label < 0)


@step
def keep_basis(plan: Plan) -> None:
    """Notes the tight rows with their dual values, and the basic variables, for the next search."""
    tableau, basis, tight, basic = plan.tableau, plan.basis, 0, 0
    for column, label in enumerate(tableau.labels[: tableau.size[0].width]):
        basis.tight[tight], basis.prices[tight] = -1 - label, tableau.cells[column]
        tight += int(label < 0)
    for line in tableau.lines[1 : tableau.size[0].lines]:
        basis.basic[basic] = line.label
        basic += int(line.label >= 0)
    basis.size[0] = tight
