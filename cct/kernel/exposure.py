"""Exposure control: which of the good items is really given."""

from cct.arrays import Ints
from cct.kernel.compile import Record, step
from cct.kernel.draws import lot
from cct.kernel.select import best_item, reset_cursors
from cct.layout import (
    FREE,
    NO_CONTROL,
    PUT_OUT,
    RANDOMESQUE,
    SYMPSON_HETTER,
    TOO_SHALLOW,
    Lanes,
    Selection,
)


@step
def next_item(selection: Selection, lanes: Lanes, test: Record, selections: Ints) -> int:
    """A free item, or TOO_SHALLOW."""
    if selection.control == NO_CONTROL:
        return best_item(selection, lanes, test, True)
    if selection.control == SYMPSON_HETTER:
        return _sympson_hetter(selection, lanes, test, selections)
    return _randomesque(selection, lanes, test)


@step
def _sympson_hetter(selection: Selection, lanes: Lanes, test: Record, selections: Ints) -> int:
    attempt = 0
    while True:
        _bring_back_if_none_free(lanes, test)
        item = best_item(selection, lanes, test, True)
        if item == TOO_SHALLOW:
            return item
        selections[item] += 1
        if lot(test, attempt) < selection.acceptance[item]:
            return item
        _put_out(lanes, test, item)
        attempt += 1


@step
def _randomesque(selection: Selection, lanes: Lanes, test: Record) -> int:
    _bring_back_if_none_free(lanes, test)
    group = min(selection.group_size, int(test.free))
    place = int(lot(test, 0) * group)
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
    bring_back(lanes, test, start if returns else int(test.put_out) - 1)
    return int(chosen)


@step
def _put_out(lanes: Lanes, test: Record, item: int) -> None:
    lanes.status[test.lane, item] = PUT_OUT
    lanes.put_out[test.lane, test.put_out] = item
    test.put_out += 1
    test.free -= 1


@step
def bring_back(lanes: Lanes, test: Record, keep: int) -> None:
    """Frees all but the first `keep` of the items put out."""
    while test.put_out > keep:
        test.put_out -= 1
        test.free += 1
        lanes.status[test.lane, lanes.put_out[test.lane, test.put_out]] = FREE


@step
def _bring_back_if_none_free(lanes: Lanes, test: Record) -> None:
    if test.free == 0:
        bring_back(lanes, test, 0)
        reset_cursors(lanes, test)
