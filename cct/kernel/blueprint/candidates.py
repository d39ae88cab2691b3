"""Chooses a few candidates for a plan, by pricing every item.

An item's reduced cost is its worth minus the dual values of the rows that count it, each times its weight
there. The dual values are those of the last search. An item's `promise` is its reduced cost, with three
changes. A full row that can only grow bars its items, unless the plan is lax. Where there are sets, rows with
negative weights are not priced. Items that come together, in a set or an all-or-none bundle, share a mean.

The candidates are the plan's items, the others of highest promise, their sets, and the last basis.
"""

import numpy as np

from cct.arrays import Floats
from cct.blueprint.blueprint import NO_SET
from cct.kernel.blueprint.structs import MISSING, TOLERANCE, Plan, Search
from cct.kernel.compile import routine, step

# These promises bar a variable or force it in. They are finite, as the means require.
CLOSED, PLANNED = -1e200, 1e200
SURE = 1e100  # this lies between those, even when a set shares them out, and any real reduced cost
LACKING = 1e3  # this puts a bundle that lacks an item behind those that are whole
HALVINGS = 40  # this ends the bisection where ties leave no threshold that admits the right number
FOLD = 4  # the bisection looks at this many promises for each item that is wanted
SURPLUS = 4  # a threshold may admit one extra item for this many wanted, which ends the bisection sooner


@routine
def choose_candidates(plan: Plan, wanted: int) -> tuple[int, int]:
    """Lists the candidates in `plan.tableau.labels`, with about `wanted` items beside those of the plan.

    Returns how many they are, and how many of the first of them were basic.
    """
    search, labels, promise = plan.search, plan.tableau.labels, plan.search.promise
    _weigh_promise(plan)
    threshold = _threshold(search, wanted, plan.tableau.work) if wanted else SURE
    if len(search.pooled):
        _add_sets(search, threshold)
    count = np.uint64(0)
    for number in plan.basis.basic[: plan.basis.size[0]]:
        if number != MISSING:
            is_alone = number < search.items and search.set_of[number] == NO_SET
            if promise[number] >= threshold or (is_alone and promise[number] > CLOSED):
                labels[count], promise[number] = number, CLOSED
                count += np.uint64(1)
    once_basic = count
    for number in range(np.uint64(len(promise))):
        labels[count] = number
        count += np.uint64(promise[number] >= threshold)
    return int(np.int64(count)), int(np.int64(once_basic))


@step
def _weigh_promise(plan: Plan) -> None:
    """Sets each variable's promise, from its reduced cost."""
    search, by_row, basis, promise = plan.search, plan.by_row, plan.basis, plan.search.promise
    worth, is_open, variable, weight = search.worth, search.is_open, by_row.variable, by_row.weight
    for number in range(len(promise)):
        value = worth[number]
        promise[number] = value if is_open[number] else CLOSED
    for place, row in enumerate(basis.tight[: basis.size[0]]):
        # The length, which is row 0, prices all items alike. Only the sets that were candidates have prices
        # of their own, so those would be unfair.
        price = basis.prices[place]
        if row and price and (plan.matrix.rows[row].only_grows or not len(search.pooled)):
            for entry in range(np.uint64(by_row.starts[row]), np.uint64(by_row.starts[row + 1])):
                promise[variable[entry]] -= price * weight[entry]
    if not search.progress[0].is_lax:
        for row, total in enumerate(search.totals):
            if total.given >= total.high - TOLERANCE and plan.matrix.rows[row].only_grows:
                for number in variable[by_row.starts[row] : by_row.starts[row + 1]]:
                    promise[number] = CLOSED
    _pool_by_bundle(search)
    if len(search.pooled):
        _pool_by_set(search)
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
def _pool_by_set(search: Search) -> None:
    """Gives a set's open items their mean promise, so that they become candidates together."""
    promise, pooled, current = search.promise, search.pooled, search.progress[0].set
    of_sets = promise[search.items :]
    for number in range(len(of_sets)):
        pooled[number, 0], pooled[number, 1] = 0.0 if number == current else of_sets[number], 0.0
    for item, number in enumerate(search.set_of):
        if number != NO_SET:
            if number != current and of_sets[number] == CLOSED:
                promise[item] = CLOSED
            elif promise[item] > CLOSED:
                pooled[number, 0] += promise[item]
                pooled[number, 1] += 1.0
    for item in search.planned[: search.progress[0].planned]:
        if search.set_of[item] != NO_SET:
            pooled[search.set_of[item], 0] = PLANNED
    for item, number in enumerate(search.set_of):
        if number != NO_SET and promise[item] > CLOSED:
            promise[item] = pooled[number, 0] / pooled[number, 1]
    for number in range(len(of_sets)):
        of_sets[number] = CLOSED if of_sets[number] == CLOSED else CLOSED / 2


@step
def _threshold(search: Search, wanted: int, folded: Floats) -> float:
    """Bisects for a promise that admits `wanted` items outside the plan, or all if there are fewer.

    It may admit a few more, since it looks only at the highest of every few items.
    """
    folded = folded[: min(FOLD * wanted, search.items)]
    folded[:] = CLOSED
    for start in range(0, search.items, len(folded)):
        promises = search.promise[start : min(start + len(folded), search.items)]
        for at in range(len(promises)):
            promise, highest = promises[at], folded[at]
            folded[at] = promise if (promise > highest) & (promise < SURE) else highest
    low, high, others = SURE, CLOSED, 0
    for promise in folded:
        if promise > -SURE:
            low, high, others = min(low, promise), max(high, promise), others + 1
    for _ in range(HALVINGS if others > wanted else 0):
        middle, count = (low + high) / 2, 0
        for at in range(len(folded)):
            count += int(middle <= folded[at])
        if count < wanted:
            high = middle
        elif count > wanted + wanted // SURPLUS:
            low = middle
        else:
            return middle
    return low if others > wanted else -SURE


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
