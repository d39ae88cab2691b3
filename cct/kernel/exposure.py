"""Exposure control: which of the good items is really given."""

import numpy as np

from cct.arrays import Ints
from cct.kernel.compile import Record, stage, step
from cct.kernel.content import area_due
from cct.kernel.draws import random_draw
from cct.kernel.listed import first_free, routed_item
from cct.kernel.progressive import progressive_item
from cct.kernel.select import best_at_a_glance, best_item, best_ranked, reset_cursors
from cct.kernel.structs import FREE, NOWHERE, PUT_OUT, TOO_SHALLOW, Content, Lanes, Output, Selection
from cct.methods.exposure import NO_CONTROL, PROGRESSIVE, RANDOMESQUE, RANDOMESQUE_DISCARD, SYMPSON_HETTER
from cct.methods.selectors import BY_PANEL


@stage
def next_item(selection: Selection, lanes: Lanes, test: Record, output: Output) -> int:
    """A free item, or TOO_SHALLOW."""
    if selection.is_plain and not test.switched:
        if selection.ranking.is_fixed:
            return best_ranked(selection.ranking, np.uint64(test.cell), test.within, lanes, test, True)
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
        item = best_item(selection, lanes, test, True)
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
    group = min(selection.group_size, tally.available - tally.given - tally.put_out)
    place = int(random_draw(test) * group)
    start = int(test.put_out)
    returns = selection.control == RANDOMESQUE
    for member in range(place + 1 if returns else group):
        item = best_item(selection, lanes, test, member == 0)
        if item == TOO_SHALLOW:
            return item
        _put_out(lanes, test, item)
    stack = lanes.put_out[test.lane]
    chosen = stack[start + place]
    stack[start + place], stack[test.put_out - 1] = stack[test.put_out - 1], chosen
    _bring_back(selection.content, lanes, test, start if returns else int(test.put_out) - 1)
    return int(chosen)


@step
def _put_out(lanes: Lanes, test: Record, item: int) -> None:
    lanes.status[test.lane, item] = PUT_OUT
    lanes.put_out[test.lane, test.put_out] = item
    test.put_out += 1
    lanes.areas[test.lane, test.area].put_out += 1


@step
def _bring_back(content: Content, lanes: Lanes, test: Record, start: int) -> None:
    """Frees the items of the area due that were put out at or after place `start` of the stack."""
    stack, kept = lanes.put_out[test.lane], start
    for place in range(start, test.put_out):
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
        _bring_back(selection.content, lanes, test, 0)
        reset_cursors(selection, lanes, test)
