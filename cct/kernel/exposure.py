"""Exposure control: which of the good items is really given.

`next_item` starts here for every test without a plan. The controls are Sympson-Hetter, randomesque and
progressive.
"""

import numpy as np

from cct.arrays import Ints
from cct.kernel.blueprint.quotas import has_place, open_areas, rule_out_enemies
from cct.kernel.compile import Record, routine, step
from cct.kernel.draws import mix, random_bits, random_draw, to_unit
from cct.kernel.groups import best_group, best_item, lowest_tie
from cct.kernel.select import (
    ONE,
    area_due,
    band_of,
    best_at_a_glance,
    best_ranked,
    candidate_score,
    cell_scores,
    first_free,
    likely_nodes,
    ranking_of,
    reset_cursors,
    routed_item,
    score_at,
    weighted_sum,
)
from cct.kernel.structs import (
    FREE,
    NOTHING_LEFT,
    NOWHERE,
    PUT_OUT,
    TOO_SHALLOW,
    Content,
    Lanes,
    Output,
    Ranking,
    Scores,
    Selection,
)
from cct.methods.exposure import NO_CONTROL, PROGRESSIVE, RANDOMESQUE, RANDOMESQUE_DISCARD, SYMPSON_HETTER
from cct.methods.selectors import BY_PANEL, BY_POSTERIOR

STRIDE = np.uint64(8)  # items between two looks at the bound, which is slow to fetch
ROUNDING = 1e-14  # equal scores can differ by this share, as each place that reads one is compiled apart


@step
def next_item(selection: Selection, lanes: Lanes, test: Record, output: Output) -> int:
    """Selects the test's next item under content balancing and exposure control, or returns TOO_SHALLOW."""
    if selection.is_plain and not test.switched:
        if selection.ranking.is_fixed:
            return best_ranked(selection.ranking, np.uint64(test.cell), test.within, lanes, test)
        return best_at_a_glance(selection.ranking, np.uint64(test.cell), test.within, lanes, test)
    if selection.way == BY_PANEL:
        return routed_item(selection.routing, lanes, test, output.routes)
    if test.length < len(selection.first_items):
        item = first_free(selection.first_items, lanes, test)
        if item != NOWHERE:
            lanes.areas[test.lane, selection.content.area_of[item]].given += 1
            return item
    test.random_draws = 0
    content, quotas, size = selection.content, selection.quotas, selection.group_size
    if len(quotas.rows):
        size = min(size, open_areas(quotas, lanes, test))
    else:
        lanes.is_due[test.lane, test.area] = False
        test.area = area_due(content, lanes, test)
        lanes.is_due[test.lane, test.area] = True
    _count_choices(lanes, test)
    if selection.control == PROGRESSIVE:
        item = progressive_item(selection, lanes, test)
    elif selection.control in (RANDOMESQUE, RANDOMESQUE_DISCARD):
        item = _randomesque(selection, lanes, test, size)
    elif selection.control in (NO_CONTROL, SYMPSON_HETTER):
        item = _first_accepted(selection, lanes, test, output.selections)
    else:
        raise NotImplementedError("the loop has no code for this exposure control")
    if item != TOO_SHALLOW:
        lanes.areas[test.lane, content.area_of[item]].given += 1
        if len(quotas.groups):
            rule_out_enemies(quotas, content, lanes, test, item)
    return item


@step
def _count_choices(lanes: Lanes, test: Record) -> None:
    choices, is_due = 0, lanes.is_due[test.lane]
    for number, area in enumerate(lanes.areas[test.lane]):
        choices += (area.available - area.given - area.put_out) * is_due[number]
    test.choices = choices


@step
def _first_accepted(selection: Selection, lanes: Lanes, test: Record, selections: Ints) -> int:
    """Under Sympson-Hetter control an item can be refused; otherwise the best is accepted."""
    band = band_of(selection, test)
    while True:
        _bring_back_if_none_free(selection, lanes, test)
        item = best_item(selection, lanes, test)
        if item == TOO_SHALLOW or selection.control != SYMPSON_HETTER:
            return item
        selections[band, item] += 1
        if random_draw(test) < selection.acceptance[band, item]:
            return item
        _put_out(selection.content, lanes, test, item)


@step
def _randomesque(selection: Selection, lanes: Lanes, test: Record, size: int) -> int:
    _bring_back_if_none_free(selection, lanes, test)
    size = min(size, test.choices)
    members = best_group(selection, lanes, test, size)
    if members == TOO_SHALLOW:
        return TOO_SHALLOW
    while True:
        place = int(random_draw(test) * members)
        if not len(selection.quotas.rows) or has_place(selection.content, lanes, test, place):
            break
    item = int(lanes.group[place].number)
    if selection.control == RANDOMESQUE_DISCARD:
        _discard(selection.content, lanes, test, size, members, place)
    return item


@step
def _discard(content: Content, lanes: Lanes, test: Record, size: int, members: int, chosen: int) -> None:
    """Puts out `size` - 1 others, however many tie: the better ones, and then tied ones at random."""
    group, last_score, wanted, tied = lanes.group, lanes.group[size - 1].score, size - 1, 0
    for place in range(members):
        if place == chosen:
            continue
        if lowest_tie(group[place].score) > last_score:
            _put_out(content, lanes, test, group[place].number)
            wanted -= 1
        else:
            group[tied].number = group[place].number
            tied += 1
    for place in range(tied):
        if random_draw(test) * (tied - place) < wanted:
            _put_out(content, lanes, test, group[place].number)
            wanted -= 1


@step
def _put_out(content: Content, lanes: Lanes, test: Record, item: int) -> None:
    lanes.status[test.lane, item] = PUT_OUT
    lanes.put_out[test.lane, test.put_out] = item
    test.put_out += 1
    test.choices -= 1
    lanes.areas[test.lane, content.area_of[item]].put_out += 1


@step
def _bring_back_if_none_free(selection: Selection, lanes: Lanes, test: Record) -> None:
    if not test.choices:
        _bring_back(selection, lanes, test)


@routine
def _bring_back(selection: Selection, lanes: Lanes, test: Record) -> None:
    """Frees the items that were put out, in the areas that are due."""
    stack, status, kept = lanes.put_out[test.lane], lanes.status[test.lane], 0
    for place in range(test.put_out):
        item = stack[place]
        area = selection.content.area_of[item]
        if lanes.is_due[test.lane, area] and status[item] == PUT_OUT:
            status[item] = FREE
            lanes.areas[test.lane, area].put_out -= 1
            test.choices += 1
        else:
            stack[kept] = item
            kept += 1
    test.put_out = kept
    reset_cursors(selection, lanes, test)


@step
def progressive_item(selection: Selection, lanes: Lanes, test: Record) -> int:
    """Picks an item by the progressive method (Revuelta & Ponsoda 1998), or returns TOO_SHALLOW.

    Each free item's criterion is blended with a random draw, and chance weighs less as the test goes on.
    """
    content, progress = selection.content, test.length / selection.max_items
    members = content.members[content.starts[test.area] : content.starts[test.area + 1]]
    ranking = ranking_of(selection, test)
    if selection.way == BY_POSTERIOR:
        return _best_of_all(ranking.scores, members, progress, lanes, test)
    list_number = np.uint64(test.cell * len(content.targets) + test.area)
    return _best_in_reach(ranking, list_number, members, progress, lanes, test)


@step
def _best_in_reach(
    ranking: Ranking, list_number: np.uint64, members: Ints, progress: float, lanes: Lanes, test: Record
) -> int:
    """Goes down the list until no later item could win, even with the luckiest draw."""
    status, t = lanes.status[test.lane], test.within
    top = best_ranked(ranking, list_number, t, lanes, test)
    bottom = best_ranked(ranking, list_number + np.uint64(len(ranking.starts) // 2), t, lanes, test)
    if top == TOO_SHALLOW or bottom == TOO_SHALLOW:
        return TOO_SHALLOW
    values = cell_scores(ranking.scores, test)
    lowest, highest = score_at(values, bottom, t), score_at(values, top, t)
    reach, key = _reach(lowest, highest, progress), random_bits(test)

    best, best_blend, rest, needed = TOO_SHALLOW, NOTHING_LEFT, 0.0, np.uint64(0)
    end = np.uint64(ranking.starts[list_number + ONE]) - ONE
    for first in range(np.uint64(lanes.cursors[test.lane, list_number]), end, STRIDE):
        stop = min(first + STRIDE, end)
        for rank in range(first, stop):
            item = ranking.items[rank]
            bits = mix(key, np.uint64(item))
            if bits >= needed and status[item] == FREE:
                blend = progress * candidate_score(ranking.candidates[rank], t) + reach * to_unit(bits)
                if blend > best_blend:
                    best, best_blend = int(np.int64(item)), blend
        last = ranking.candidates[stop - ONE]
        rest = progress * (last.rest + t * last.rest_slope)
        if rest + reach < best_blend:
            return best
        needed = _bits_needed((best_blend - rest) / reach)
    # Early in a test, luck can lift an item that is not listed.
    for item in members:
        bits = mix(key, np.uint64(item))
        if bits >= needed and status[item] == FREE:
            blend = progress * score_at(values, item, t) + reach * to_unit(bits)
            if blend > best_blend:
                best, best_blend = int(np.int64(item)), blend
                needed = _bits_needed((best_blend - rest) / reach)
    return best


@step
def _best_of_all(scores: Scores, members: Ints, progress: float, lanes: Lanes, test: Record) -> int:
    status, (start, stop) = lanes.status[test.lane], likely_nodes(lanes, test)
    weights, column = lanes.posterior[test.lane, start:stop], scores.columns[test.cell] + start
    lowest, highest = -NOTHING_LEFT, NOTHING_LEFT
    for item in members:
        if status[item] == FREE:
            lanes.scores[item] = score = weighted_sum(scores.values[item, column:], weights) * test.rescale
            lowest, highest = min(lowest, score), max(highest, score)
    reach, key = _reach(lowest, highest, progress), random_bits(test)
    best, best_blend = TOO_SHALLOW, NOTHING_LEFT
    for item in members:
        blend = progress * lanes.scores[item] + reach * to_unit(mix(key, np.uint64(item)))
        if blend > best_blend and status[item] == FREE:
            best, best_blend = int(np.int64(item)), blend
    return best


@step
def _bits_needed(draw: float) -> np.uint64:
    """A little less than the random bits that give this draw. They are quicker to compare than it is."""
    return np.uint64(min(max(draw - 1e-9, 0.0), 1 - 1e-9) * 2.0**64)


@step
def _reach(lowest: float, highest: float, progress: float) -> float:
    """The most that luck can add. Where all score alike, any amount gives their limit: a pick at random."""
    spread = highest - lowest
    return (1 - progress) * (spread if spread > ROUNDING * abs(highest) else 1 + abs(highest))
