"""Weighs the items for a plan, picks the next one from it, and closes all that giving it rules out.

An item's worth is its criterion on a scale from 0 to 1, less any handicap from exposure control.
"""

import math

import numpy as np

from cct.arrays import Bools, Floats
from cct.blueprint.blueprint import NO_SET
from cct.kernel.blueprint.bounds import bounds_at, urge_of
from cct.kernel.blueprint.structs import Plan
from cct.kernel.compile import Record, routine, step, vector_step
from cct.kernel.draws import mix, random_draw, to_unit
from cct.kernel.select import cell_scores, likely_nodes, ranking_of, score_at, weighted_sum
from cct.kernel.structs import NOTHING_LEFT, NOWHERE, Lanes, Selection
from cct.methods.exposure import PROGRESSIVE, SYMPSON_HETTER
from cct.methods.selectors import AT_RANDOM, BY_POSTERIOR

HANDICAP = 10.0  # far above any criterion, so that only the blueprint can outweigh it
TIE_BREAK = 1e-4  # too little to matter but among equal items, of which each simulee then prefers others
HIGHEST_RANK = 2**31 - 1
# Counters of a simulee's random stream, beyond those of any step.
ELIGIBILITY, PREFERENCE, LUCK = (np.uint64(number * 2**32) for number in (1, 2, 3))


@routine
def weigh_all(plan: Plan, selection: Selection, lanes: Lanes, test: Record, is_personal: bool) -> None:
    """Sets every item's worth, on a scale where the open items' criteria run from 0 to 1.

    `is_personal` adds the draws of random and progressive selection, which belong to this simulee alone.
    """
    worth, progress, scores = plan.search.worth, plan.search.progress[0], ranking_of(selection, test).scores
    items, handicaps = np.uint64(plan.search.items), plan.handicaps
    if selection.way == BY_POSTERIOR:
        start, stop = likely_nodes(lanes, test)
        weights, column = lanes.posterior[test.lane, start:stop], scores.columns[test.cell] + start
        for item in range(items):
            worth[item] = weighted_sum(scores.values[item, column:], weights)
    elif selection.way == AT_RANDOM and is_personal:
        for item in range(items):
            worth[item] = _preference(test, item)
    else:
        values, t = cell_scores(scores, test), test.within
        for item in range(items):
            worth[item] = score_at(values, item, t)
    lowest, highest = _range_of(worth[:items], plan.search.is_open)
    lowest = min(lowest, 0.0) if highest < lowest else lowest  # where nothing is open
    scale = 1 / (highest - lowest) if highest > lowest else 0.0
    progress.lowest, progress.scale = lowest, scale
    share = (
        test.length / len(plan.opening.planned) if is_personal and selection.control == PROGRESSIVE else 1.0
    )
    key = mix(test.random_key, LUCK + np.uint64(test.length))
    for item in range(items):
        worth[item] = share * (worth[item] - lowest) * scale - handicaps[item]
    if share < 1:
        for item in range(items):
            worth[item] += (1 - share) * to_unit(mix(key, _unit_of(plan, item)))


@vector_step
def _range_of(worth: Floats, is_open: Bools) -> tuple[float, float]:
    lowest, highest = -NOTHING_LEFT, NOTHING_LEFT
    for item in range(len(worth)):
        value = worth[item]
        lowest = min(lowest, value if is_open[item] else -NOTHING_LEFT)
        highest = max(highest, value if is_open[item] else NOTHING_LEFT)
    return lowest, highest


@step
def weigh_planned(plan: Plan, selection: Selection, test: Record) -> None:
    """Updates the worths of the planned items alone, on the scale of the last revision.

    It serves between revisions, so never for a method that reads the posterior or draws at each step.
    """
    values, progress = cell_scores(ranking_of(selection, test).scores, test), plan.search.progress[0]
    for item in plan.search.planned[: progress.planned]:
        score = _preference(test, item) if selection.way == AT_RANDOM else score_at(values, item, test.within)
        plan.search.worth[item] = (score - progress.lowest) * progress.scale - plan.handicaps[item]


@step
def _preference(test: Record, item: int) -> float:
    """The random selector's score, which stays the same throughout a test."""
    return float(to_unit(mix(mix(test.random_key, PREFERENCE), np.uint64(item))))


@step
def draw_handicaps(plan: Plan, selection: Selection, test: Record, band: int) -> None:
    """Makes exposure control's draws in advance, so that the plan can do without what they refuse.

    A simulee has the same draws in every band of the estimate, and only the probabilities differ.
    """
    key, items = mix(test.random_key, ELIGIBILITY), plan.search.items
    if plan.breaks_ties:
        for item in range(items):
            plan.handicaps[item] = TIE_BREAK * to_unit(mix(key, np.uint64(item)))
    elif selection.control == SYMPSON_HETTER:
        for item, number in enumerate(plan.search.set_of):
            plan.handicaps[item] = _refusal(key, item, selection.acceptance[band, item])
            if number not in (NO_SET, plan.search.progress[0].set):
                plan.handicaps[item] += _refusal(key, items + number, plan.set_acceptance[band, number])


@step
def _refusal(key: np.uint64, number: int, acceptance: float) -> float:
    """The further a draw is from passing, the larger the handicap, so a forced choice is random too."""
    odds = to_unit(mix(key, np.uint64(number))) / acceptance
    return float(HANDICAP * odds) if odds > 1 else 0.0


@step
def _unit_of(plan: Plan, item: int) -> np.uint64:
    """The items of a set share their draws, or chance would seldom favour enough of them at once."""
    item_set = plan.search.set_of[item]
    return np.uint64(item) if item_set == NO_SET else np.uint64(plan.search.items + item_set)


@routine
def give_next(plan: Plan, test: Record, group_size: int, discards: bool) -> int:
    """Gives one of the best `group_size` planned items that are due, at random, and returns it.

    If it `discards`, the group gets a handicap, so that the next revision replaces the rest where it can.
    """
    choices, worth = plan.choices[: _list_due(plan, int(test.length))], plan.search.worth
    group = min(group_size, len(choices))
    for place in range(group):
        best = place
        for at in range(place + 1, len(choices)):
            ahead = worth[choices[at]] - worth[choices[best]]
            best = at if ahead > 0 or (ahead == 0 and choices[at] < choices[best]) else best
        choices[place], choices[best] = choices[best], choices[place]
        plan.handicaps[choices[place]] += HANDICAP * discards
    item = int(np.int64(choices[int(random_draw(test) * group) if group > 1 else 0]))
    _give(plan, item)
    return item


@step
def is_within_set(plan: Plan) -> bool:
    """Returns whether the plan has more of the last item's set."""
    progress, is_within = plan.search.progress[0], False
    if progress.set != NO_SET:
        for item in plan.search.planned[: progress.planned]:
            is_within |= plan.search.set_of[item] == progress.set
    return is_within


@step
def _list_due(plan: Plan, given: int) -> int:
    """Lists the due items in `plan.choices`, and returns their number.

    They are those that the pace urges most, of the items whose turn the sets and the order allow.
    """
    search, lowest, set_ranks = plan.search, plan.lowest_ranks, plan.ranks[plan.search.items :]
    planned, first_rank = search.planned[: search.progress[0].planned], HIGHEST_RANK
    for item in planned:
        lowest[search.set_of[item]] = HIGHEST_RANK
    for item in planned:
        item_set = search.set_of[item]
        lowest[item_set] = min(lowest[item_set], plan.ranks[item])
        first_rank = min(first_rank, HIGHEST_RANK if item_set == NO_SET else set_ranks[item_set])
    is_within, count, strongest = is_within_set(plan), 0, -math.inf
    _weigh_pace(plan, given + 1)
    for item in planned:
        item_set = search.set_of[item]
        is_due = (
            item_set == search.progress[0].set
            if is_within
            else item_set == NO_SET or set_ranks[item_set] == first_rank
        )
        if is_due and plan.ranks[item] == lowest[item_set]:
            urge = 0.0
            for entry in range(
                plan.matrix.starts[item], plan.matrix.starts[item + 1] * (len(plan.paced) > 0)
            ):
                urge += plan.urges[plan.matrix.row[entry]]
            if urge >= strongest:
                count *= int(urge == strongest)
                plan.choices[count], strongest = item, urge
                count += 1
    return count


@step
def _weigh_pace(plan: Plan, length: int) -> None:
    for row in plan.paced:
        bounds = plan.matrix.rows[row]
        upper = bounds_at(bounds, length)[1]
        plan.urges[row] = urge_of(bounds, plan.search.totals[row].given, length, upper, plan.shortest)


@step
def _give(plan: Plan, item: int) -> None:
    search, progress = plan.search, plan.search.progress[0]
    place = 0
    while search.planned[place] != item:
        place += 1
    progress.planned -= 1
    search.planned[place] = search.planned[progress.planned]
    _count(plan, item)
    item_set, left = search.set_of[item], progress.set
    if item_set != left or plan.ranks[item] > progress.rank:
        is_new = item_set != left and item_set != NO_SET
        floor = plan.ranks[search.items + item_set] if is_new else NOWHERE
        for other, other_set in enumerate(search.set_of):
            is_passed = plan.ranks[other] < plan.ranks[item]
            is_left = other_set != NO_SET and (
                other_set == left or plan.ranks[search.items + other_set] < floor
            )
            search.is_open[other] &= not (is_passed if other_set == item_set else is_left)
        if is_new:
            _count(plan, search.items + item_set)
    progress.set, progress.rank = item_set, plan.ranks[item]


@step
def _count(plan: Plan, number: int) -> None:
    matrix, plan.search.is_open[number] = plan.matrix, False
    for entry in range(matrix.starts[number], matrix.starts[number + 1]):
        plan.search.totals[matrix.row[entry]].given += matrix.weight[entry]
