"""A test's bookkeeping: its start, each answer, and its end."""

import numpy as np

from cct.irt.bank import NO_ANSWER
from cct.kernel.clock import start_clock
from cct.kernel.compile import Record, step
from cct.kernel.draws import mix, to_unit
from cct.kernel.stop import nearest_cut, start_curtailment, update_curtailment
from cct.kernel.structs import FREE, TAKEN, Content, Finished, Items, Lanes, Output, SimuleeArrays, Stopping
from cct.kernel.vectors import prefetch_one


@step
def start_test(
    simulees: SimuleeArrays, content: Content, stopping: Stopping, lanes: Lanes, test: Record, simulee: int
) -> None:
    """Starts a simulee's test in a free lane: frees the items, clears the sums, and keys the random draws."""
    available = _free_all_items(simulees, content, lanes, test, simulee)
    for cut in range(len(stopping.cuts)):
        lanes.ratios[test.lane, cut] = lanes.edge_neg_log_likelihood[test.lane, cut] = 0.0
    number = np.uint64(simulees.numbers[simulee])
    test.answer_key, test.random_key = mix(simulees.answer_key, number), mix(simulees.random_key, number)
    test.simulee, test.theta = simulee, simulees.theta[simulee]
    test.length, test.put_out, test.longest = 0, 0, min(available, stopping.max_items)
    test.active, test.switched = True, False
    test.own_key = mix(simulees.aberrance.simulee_key, number)
    test.knows_leak = to_unit(test.own_key) < simulees.aberrance.leak_examinees
    start_curtailment(stopping.curtailment, lanes, test)
    start_clock(simulees.clock, test)


@step
def _free_all_items(
    simulees: SimuleeArrays, content: Content, lanes: Lanes, test: Record, simulee: int
) -> int:
    """Brings back what the lane's last test put out. Returns how many items this simulee can be given."""
    status, areas = lanes.status[test.lane], lanes.areas[test.lane]
    for place in range(test.put_out):
        status[lanes.put_out[test.lane, place]] = FREE
    available = 0
    for area in range(len(areas)):
        areas[area].available = lanes.pool[area]
        areas[area].given = areas[area].put_out = 0
        available += lanes.pool[area]
    if len(simulees.recorded):
        for item in range(len(content.area_of)):
            is_missing = simulees.recorded[simulee, item] == NO_ANSWER
            status[item] = TAKEN if is_missing else FREE
            areas[content.area_of[item]].available -= int(is_missing)
            available -= int(is_missing)
    if len(simulees.barred):
        for item in simulees.barred[simulee]:
            if item < len(content.area_of):
                status[item] = TAKEN
                areas[content.area_of[item]].available -= 1
                available -= 1
    return available


@step
def expect_simulee(simulees: SimuleeArrays, output: Output, simulee: int) -> None:
    """Starts to fetch a later simulee's entries. In order of theta, they lie far from the last one's."""
    prefetch_one(simulees.numbers, simulee)
    prefetch_one(simulees.theta, simulee)
    prefetch_one(simulees.theta_bin, simulee)
    prefetch_one(output.theta_hat, simulee)
    prefetch_one(output.theta_se, simulee)
    prefetch_one(output.length, simulee)
    prefetch_one(output.decision, simulee)
    prefetch_one(output.forced, simulee)


@step
def note_answer(items: Items, stopping: Stopping, lanes: Lanes, test: Record, response: int) -> None:
    """Records the response to the current item, and adds it to the score and the likelihood ratios."""
    lane, position, current = test.lane, test.length, test.current
    item = items.records[current]
    row = np.uint32(item.first_row + response)
    test.length = position + 1
    test.score += response
    test.top_score += item.categories - 1
    lanes.given[lane, position], lanes.rows[lane, position] = current, row
    lanes.ratios[lane, 0] += stopping.ratios[row, 0]
    lanes.status[lane, current] = TAKEN
    if not stopping.is_plain:
        for cut in range(1, len(stopping.cuts)):
            lanes.ratios[test.lane, cut] += stopping.ratios[row, cut]
        for cut in range(stopping.edge_neg_log_likelihood.shape[1]):
            lanes.edge_neg_log_likelihood[test.lane, cut] += stopping.edge_neg_log_likelihood[row, cut]
        update_curtailment(stopping.curtailment, lanes, test)


@step
def note_path(stopping: Stopping, lanes: Lanes, test: Record, output: Output) -> None:
    """Writes the last answer, with the estimate and likelihood ratio after it, if paths are kept."""
    if not len(output.path_rows):
        return
    place = test.simulee, test.length - 1
    output.path_rows[place] = lanes.rows[test.lane, test.length - 1]
    output.path_estimates[place] = test.estimate
    output.path_ratios[place] = lanes.ratios[test.lane, nearest_cut(stopping.cuts, test.estimate)]


@step
def note_finished(lanes: Lanes, test: Record, finished: Finished, decision: int) -> None:
    """Keeps a finished test's answers and decision, to be weighed with the rest of its batch."""
    entry = finished.tests[finished.size[0]]
    entry.simulee, entry.length, entry.decision = test.simulee, test.length - test.pretests_missed, decision
    # The wrong answers that follow the end of the time tell nothing of theta.
    entry.answered, entry.knows_leak = test.answered if test.timed_out else test.length, test.knows_leak
    kept, rows = finished.rows[finished.size[1] :], lanes.rows[test.lane]
    for position in range(entry.answered):
        kept[position] = rows[position]
    finished.size[0] += 1
    finished.size[1] += entry.answered


@step
def end_test(simulees: SimuleeArrays, lanes: Lanes, test: Record, output: Output) -> None:
    """Writes a finished test's estimate and length, counts its items' exposure, and frees the lane."""
    output.theta_hat[test.simulee] = test.estimate
    output.length[test.simulee] = test.length - test.pretests_missed
    if len(output.minutes):
        output.minutes[test.simulee], output.timed_out[test.simulee] = test.seconds / 60, test.timed_out
    exposure, status = output.exposure[simulees.theta_bin[test.simulee]], lanes.status[test.lane]
    for item in lanes.given[test.lane, : test.length]:
        exposure[item] += 1
        status[item] = FREE
    if output.areas_missed.shape[1] > 1:
        missed = output.areas_missed[simulees.theta_bin[test.simulee]]
        for area in range(len(missed)):
            missed[area] += int(lanes.areas[test.lane, area].given == 0)
    _note_items(simulees, lanes, test, output)
    test.active = False


@step
def _note_items(simulees: SimuleeArrays, lanes: Lanes, test: Record, output: Output) -> None:
    """For leaks, retakes and audits."""
    given = lanes.given[test.lane, : test.length]
    if len(output.leaks_seen):
        for item in given:
            output.leaks_seen[test.simulee] += int(simulees.aberrance.leaked[item])
    if len(output.items_given):
        for position, item in enumerate(given):
            output.items_given[test.simulee, position] = item
    if len(simulees.barred):
        for item in simulees.barred[test.simulee]:
            lanes.status[test.lane, item] = FREE
