"""Sets up a plan's linear relaxation on a few candidates, which it chooses by pricing every item.

An item's reduced cost is its worth minus the dual values of the rows that count it, each times its weight
there. The dual values are those of the last basis, under the present worths. An item's `promise` is its
reduced cost, with three changes. A full row that can only grow bars its items, unless the plan is lax.
Where there are sets, rows with negative weights are not priced. Items that come together, in a set or an
all-or-none bundle, share a mean.

The candidates are the plan's items, the others of highest promise, their sets, and the basic variables.
A lax plan adds the misses.
"""

import numpy as np

from cct.blueprint.blueprint import NO_SET
from cct.kernel.blueprint.bounds import bounds_at
from cct.kernel.blueprint.simplex import column_product, restrict
from cct.kernel.blueprint.structs import TOLERANCE, Matrix, Search, Simplex
from cct.kernel.compile import routine, step, vector_step
from cct.kernel.structs import NOWHERE

# These promises bar a variable or force it in. They are finite, as `vector_step` and the means require.
CLOSED, PLANNED = -1e200, 1e200
SURE = 1e100  # this lies between those, even when a set shares them out, and any real reduced cost
FULL = 1e250  # as the price of a row that has no room, this takes its items' promises down to CLOSED
LARGEST_MISS = 1e4  # the simplex needs a finite bound on every variable, so no row can be missed by more
LACKING = 1e3  # this puts a bundle that lacks an item behind those that are whole
HALVINGS = 40  # this ends the bisection where ties leave no threshold that admits the right number
SURPLUS = 4  # a threshold may admit one extra item for this many wanted, which ends the bisection sooner


@routine
def set_up(matrix: Matrix, simplex: Simplex, search: Search, length: int, wanted: int) -> bool:
    """Chooses the candidates, and gives the simplex a dual feasible start for a test of this length.

    It takes about `wanted` items beside those of the plan. It returns False if a row's bounds cross at this
    length, unless the plan is lax.
    """
    for row, total in enumerate(simplex.totals):
        total.low, total.high = bounds_at(matrix.rows[row], length)
        if total.low > total.high and not search.progress[0].is_lax:
            return False
        total.low, total.rest = min(total.low, total.high), search.given[row]
    _price(simplex, search)
    _weigh_promise(matrix, simplex, search)
    threshold = _threshold(search, wanted) if wanted else SURE
    if search.first_miss > search.items:
        _add_sets(search, threshold)
    _choose(simplex, search, threshold)
    for row in range(len(simplex.totals)):
        simplex.multipliers[row] = simplex.totals[row].reduced_cost * (simplex.totals[row].place != NOWHERE)
    for number in simplex.candidates[: simplex.counters[0].candidates]:
        variable, most = simplex.free[number], 1.0 if number < search.first_miss else LARGEST_MISS
        variable.reduced_cost, variable.value = (
            search.worth[number] - column_product(matrix, simplex, number),
            0.0,
        )
        restrict(matrix, simplex, number, 0.0, most * (search.promise[number] >= threshold))
    _watch(matrix, simplex, search)
    return True


@step
def _price(simplex: Simplex, search: Search) -> None:
    """Computes the tight rows' dual values: the basic variables' worths, times the inverse."""
    basis, size = simplex.basis, np.uint64(simplex.counters[0].basics)
    for at in range(size):
        simplex.work[at] = 0.0
    for place in range(size):
        for at in range(size):
            simplex.work[at] += search.worth[basis.basic[place]] * basis.inverse[place, at]
    for at in range(size):
        simplex.totals[basis.tight[at]].reduced_cost = simplex.multipliers[basis.tight[at]] = simplex.work[at]


@step
def _weigh_promise(matrix: Matrix, simplex: Simplex, search: Search) -> None:
    """Sets each variable's promise, from its reduced cost."""
    promise, items = search.promise, search.items
    for row, total in enumerate(simplex.totals):
        if not matrix.rows[row].only_grows:
            # Only the sets that were candidates have prices of their own, so those would be unfair.
            simplex.multipliers[row] *= search.first_miss == items
        elif total.rest >= total.high - TOLERANCE and not search.progress[0].is_lax:
            simplex.multipliers[row] = FULL
    for number in range(np.uint64(search.first_miss)):
        promise[number] = CLOSED
        if search.is_open[number]:
            promise[number] = max(search.worth[number] - column_product(matrix, simplex, number), CLOSED)
    for number in range(search.first_miss, len(promise)):
        promise[number] = PLANNED if search.progress[0].is_lax else CLOSED
    _pool_by_bundle(search)
    if search.first_miss > items:
        _pool_by_set(simplex, search)
    for item in search.planned[: search.progress[0].planned]:
        if promise[item] > CLOSED:
            promise[item] = PLANNED


@step
def _pool_by_bundle(search: Search) -> None:
    """Gives a bundle's items their mean promise, since none is of use as a candidate without the rest."""
    for bundle in range(len(search.bundle_starts) - 1):
        members = search.bundled[search.bundle_starts[bundle] : search.bundle_starts[bundle + 1]]
        total, count = 0.0, 0
        for item in members:
            if search.promise[item] > CLOSED:
                total, count = total + search.promise[item], count + 1
        for item in members:
            if search.promise[item] > CLOSED:
                # A bundle that lacks an item cannot be begun. The rest of one that was begun is in the plan.
                search.promise[item] = total / count - LACKING * (count < len(members))


@step
def _pool_by_set(simplex: Simplex, search: Search) -> None:
    """Gives a set's open items their mean promise, so that they become candidates together."""
    items, sets = search.items, simplex.free[search.items : search.first_miss]
    for number, pooled in enumerate(sets):  # as scratch: the sum of a set's promises, and its open items
        pooled.effect, pooled.rest = search.promise[items + number] * (number != search.progress[0].set), 0.0
    for item, number in enumerate(search.set_of):
        if number not in (NO_SET, search.progress[0].set) and search.promise[items + number] == CLOSED:
            search.promise[item] = CLOSED
        if number != NO_SET and search.promise[item] > CLOSED:
            sets[number].effect += search.promise[item]
            sets[number].rest += 1.0
    for item in search.planned[: search.progress[0].planned]:
        if search.set_of[item] != NO_SET:
            sets[search.set_of[item]].effect = PLANNED
    for item, number in enumerate(search.set_of):
        if number != NO_SET and search.promise[item] > CLOSED:
            search.promise[item] = sets[number].effect / sets[number].rest
    for number in range(items, search.first_miss):
        search.promise[number] = CLOSED if search.promise[number] == CLOSED else CLOSED / 2


@vector_step
def _threshold(search: Search, wanted: int) -> float:
    """Bisects for a promise that admits `wanted` items outside the plan, or all if there are fewer.

    It may admit a few more.
    """
    low, high, others = SURE, CLOSED, 0
    for item in range(np.uint64(search.items)):
        promise = search.promise[item]
        is_other = abs(promise) < SURE
        low, high = min(low, promise if is_other else SURE), max(high, promise if is_other else CLOSED)
        others += int(is_other)
    for _ in range(HALVINGS * (others > wanted)):
        middle, count = (low + high) / 2, 0
        for item in range(np.uint64(search.items)):
            count += int(middle <= search.promise[item]) - int(search.promise[item] >= SURE)
        if count < wanted:
            high = middle
        elif count > wanted + wanted // SURPLUS:
            low = middle
        else:
            return middle
    return low


@step
def _add_sets(search: Search, threshold: float) -> None:
    """Makes a candidate of each open set that has an item among the candidates."""
    for item, number in enumerate(search.set_of):
        if (
            number != NO_SET
            and search.promise[item] >= threshold
            and search.promise[search.items + number] > CLOSED
        ):
            search.promise[search.items + number] = PLANNED


@step
def _choose(simplex: Simplex, search: Search, threshold: float) -> None:
    """Lists the candidates: the variables that reach the threshold, and all the basic ones.

    A basic variable below the threshold is held at 0, unless it is an open item in no set.
    """
    promise, count = search.promise, np.uint64(0)
    for number in simplex.basis.basic[: simplex.counters[0].basics]:
        if promise[number] < threshold:
            simplex.candidates[count] = number
            count += np.uint64(1)
    held = count
    for number in range(np.uint64(len(promise))):
        simplex.candidates[count] = number
        count += np.uint64(promise[number] >= threshold)
    for number in simplex.candidates[:held]:
        if promise[number] > CLOSED and number < search.items and search.set_of[number] == NO_SET:
            promise[number] = PLANNED
    simplex.counters[0].candidates = count


@step
def _watch(matrix: Matrix, simplex: Simplex, search: Search) -> None:
    """Narrows each row's bounds to what the candidates can reach, and lists the rows that can be broken."""
    totals, count = simplex.totals, 0
    for row, total in enumerate(totals):
        total.value = total.effect = search.given[row]  # the least and the most
        simplex.multipliers[row] = 0.0
    for number in simplex.candidates[: simplex.counters[0].candidates]:
        for entry in range(matrix.starts[number], matrix.starts[number + 1]):
            total, reach = totals[matrix.row[entry]], matrix.weight[entry] * simplex.free[number].high
            total.value += min(reach, 0.0)
            total.effect += max(reach, 0.0)
    for row, total in enumerate(totals):
        if total.place != NOWHERE or total.value < total.low or total.effect > total.high:
            simplex.watched[count] = row
            count += 1
            low, high = total.low, total.high
            total.low, total.high = min(max(total.value, low), high), max(min(total.effect, high), low)
            total.value = total.high if total.reduced_cost > 0 else total.low
    simplex.counters[0].watched = count
