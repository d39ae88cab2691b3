"""Exposure control: which of the good items is really given."""

import numpy as np

from cct.arrays import Ints
from cct.kernel.compile import Record, stage, step
from cct.kernel.content import area_due
from cct.kernel.draws import random_draw
from cct.kernel.listed import first_free, routed_item
from cct.kernel.progressive import progressive_item
from cct.kernel.select import best_at_a_glance, best_group, best_item, best_ranked, lowest_tie, reset_cursors
from cct.kernel.structs import FREE, NOWHERE, PUT_OUT, TOO_SHALLOW, Content, Lanes, Output, Selection
from cct.methods.exposure import NO_CONTROL, PROGRESSIVE, RANDOMESQUE, RANDOMESQUE_DISCARD, SYMPSON_HETTER
from cct.methods.selectors import BY_PANEL


@stage
def next_item(selection: Selection, lanes: Lanes, test: Record, output: Output) -> int:
    """A free item, or TOO_SHALLOW."""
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
    test.area = area_due(selection.content, lanes, test)
    if selection.control == PROGRESSIVE:
        item = progressive_item(selection, lanes, test)
    elif selection.control in (RANDOMESQUE, RANDOMESQUE_DISCARD):
        item = _randomesque(selection, lanes, test)
    elif selection.control in (NO_CONTROL, SYMPSON_HETTER):
        item = _first_accepted(selection, lanes, test, output.selections)
    else:
        raise NotImplementedError("the loop has no code for this exposure control")
    lanes.areas[test.lane, test.area].given += 1
    return item


@step
def _first_accepted(selection: Selection, lanes: Lanes, test: Record, selections: Ints) -> int:
    """Under Sympson-Hetter control an item can be refused; otherwise the best is accepted."""
    band = 0
    for edge in selection.band_edges:
        band += int(test.estimate >= edge)
    while True:
        _bring_back_if_none_free(selection, lanes, test)
        item = best_item(selection, lanes, test)
        if item == TOO_SHALLOW or selection.control != SYMPSON_HETTER:
            return item
        selections[band, item] += 1
        if random_draw(test) < selection.acceptance[band, item]:
            return item
        _put_out(lanes, test, item)


@step
def _randomesque(selection: Selection, lanes: Lanes, test: Record) -> int:
    _bring_back_if_none_free(selection, lanes, test)
    tally = lanes.areas[test.lane, test.area]
    size = min(selection.group_size, tally.available - tally.given - tally.put_out)
    members = best_group(selection, lanes, test, size)
    if members == TOO_SHALLOW:
        return TOO_SHALLOW
    place = int(random_draw(test) * members)
    item = int(lanes.group[place].number)
    if selection.control == RANDOMESQUE_DISCARD:
        _discard(lanes, test, size, members, place)
    return item


@step
def _discard(lanes: Lanes, test: Record, size: int, members: int, chosen: int) -> None:
    """Puts out `size` - 1 others, however many tie: the better ones, and then tied ones at random."""
    group, last_score, wanted, tied = lanes.group, lanes.group[size - 1].score, size - 1, 0
    for place in range(members):
        if place == chosen:
            continue
        if lowest_tie(group[place].score) > last_score:
            _put_out(lanes, test, group[place].number)
            wanted -= 1
        else:
            group[tied].number = group[place].number
            tied += 1
    for place in range(tied):
        if random_draw(test) * (tied - place) < wanted:
            _put_out(lanes, test, group[place].number)
            wanted -= 1


@step
def _put_out(lanes: Lanes, test: Record, item: int) -> None:
    lanes.status[test.lane, item] = PUT_OUT
    lanes.put_out[test.lane, test.put_out] = item
    test.put_out += 1
    lanes.areas[test.lane, test.area].put_out += 1


@step
def _bring_back(content: Content, lanes: Lanes, test: Record) -> None:
    """Frees the items of the area due that were put out."""
    stack, kept = lanes.put_out[test.lane], 0
    for place in range(test.put_out):
        item = stack[place]
        if content.area_of[item] == test.area:
            lanes.status[test.lane, item] = FREE
            lanes.areas[test.lane, test.area].put_out -= 1
        else:
            stack[kept] = item
            kept += 1
    test.put_out = kept


@step
def _bring_back_if_none_free(selection: Selection, lanes: Lanes, test: Record) -> None:
    tally = lanes.areas[test.lane, test.area]
    if tally.given + tally.put_out == tally.available:
        _bring_back(selection.content, lanes, test)
        reset_cursors(selection, lanes, test)
