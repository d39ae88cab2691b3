"""A test's bookkeeping: its start, each answer, and its end."""

import numpy as np

from cct.condition import NO_ANSWER
from cct.kernel.compile import Record, step
from cct.kernel.draws import mix
from cct.kernel.exposure import bring_back
from cct.kernel.select import reset_cursors
from cct.kernel.stop import nearest_cut
from cct.layout import FREE, TAKEN, Examinees, Items, Lanes, Results, Stopping


@step
def start_test(examinees: Examinees, stopping: Stopping, lanes: Lanes, test: Record, simulee: int) -> None:
    status = lanes.status[test.lane]
    bring_back(lanes, test, 0)
    for position in range(test.length):
        status[lanes.given[test.lane, position]] = FREE
    free = len(status)
    if len(examinees.recorded):
        for item in range(len(status)):
            is_missing = examinees.recorded[simulee, item] == NO_ANSWER
            status[item] = TAKEN if is_missing else FREE
            free -= int(is_missing)
    reset_cursors(lanes, test)
    for cut in range(len(stopping.cuts)):
        lanes.ratios[test.lane, cut] = 0.0
    number = np.uint64(examinees.first + simulee)
    test.answer_key, test.lot_key = mix(examinees.answer_key, number), mix(examinees.lot_key, number)
    test.simulee, test.theta = simulee, examinees.theta[simulee]
    test.length, test.free, test.longest = 0, free, min(free, stopping.max_items)
    test.active, test.switched = True, False


@step
def note_answer(items: Items, stopping: Stopping, lanes: Lanes, test: Record, response: int) -> None:
    item = items.records[test.current]
    row = np.uint32(item.first_row + response)
    lanes.status[test.lane, test.current] = TAKEN
    lanes.given[test.lane, test.length] = test.current
    lanes.rows[test.lane, test.length] = row
    test.length += 1
    test.free -= 1
    test.any_above_lowest |= response > 0
    test.any_below_highest |= response < item.categories - 1
    for cut in range(len(stopping.cuts)):
        lanes.ratios[test.lane, cut] += stopping.ratios[row, cut]


@step
def note_path(stopping: Stopping, lanes: Lanes, test: Record, results: Results) -> None:
    place = test.simulee, test.length - 1
    results.path_rows[place] = lanes.rows[test.lane, test.length - 1]
    results.path_estimates[place] = test.estimate
    results.path_ratios[place] = lanes.ratios[test.lane, nearest_cut(stopping.cuts, test.estimate)]


@step
def end_test(examinees: Examinees, lanes: Lanes, test: Record, results: Results) -> None:
    results.theta_hat[test.simulee] = test.estimate
    results.length[test.simulee] = test.length
    exposure = results.exposure[examinees.theta_bin[test.simulee]]
    for position in range(test.length):
        exposure[lanes.given[test.lane, position]] += 1
    test.active = False
