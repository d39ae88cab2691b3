"""The test loop: select, answer, update, decide; and the tree by which simulees share their first steps."""

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.answer import answer
from cct.kernel.blueprint.planning import once_complying, planned_item
from cct.kernel.blueprint.quotas import once_quotas_met
from cct.kernel.blueprint.structs import Plan
from cct.kernel.clock import has_time, run_out
from cct.kernel.compile import Record, entry_point, step
from cct.kernel.estimate import absorb_answers, expect_answer, standard_error, start_estimate, update_estimate
from cct.kernel.exposure import next_item
from cct.kernel.progress import end_test, expect_simulee, note_answer, note_finished, note_path, start_test
from cct.kernel.select import locate, move_on, reset_cursors
from cct.kernel.stop import class_of_estimate, forced_class, settled_class
from cct.kernel.structs import (
    NOWHERE,
    TOO_SHALLOW,
    UNSETTLED,
    VECTOR,
    Clock,
    Estimation,
    Items,
    Lanes,
    Output,
    Selection,
    SimuleeArrays,
    Stopping,
    Tree,
)
from cct.kernel.vectors import load, prefetch_one, store
from cct.methods.selectors import BY_PANEL


@entry_point
def administer(
    items: Items,
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    simulees: SimuleeArrays,
    order: Ints,
    lanes: Lanes,
    tree: Tree,
    output: Output,
    unplanned: Selection | None,
    plan: Plan | None,
) -> bool:
    """Tests the simulees in `order`. Returns False, with partial output, if a ranking proves too shallow.

    Each step waits on the one before it, so several tests advance side by side to keep the processor busy.
    Either there is a blueprint's `plan`, or `unplanned` is the selection. The loop is compiled without the
    code for the one that is None.
    """
    started = ended = 0
    while ended < len(order):
        for test in lanes.tests:  # apart from selecting, so that the next lane need not wait for it
            if unplanned is not None and test.active:
                locate(selection, test)
        for test in lanes.tests:  # select
            if test.active:
                item = TOO_SHALLOW
                if unplanned is not None:
                    item = next_item(unplanned, lanes, test, output)
                if plan is not None:
                    item = planned_item(plan, selection, lanes, test, output.selections)
                if item == TOO_SHALLOW:
                    return False
                test.current = item
                if test.branch != NOWHERE:
                    grow_tree(tree, lanes, test)
        for test in lanes.tests:  # answer; a free lane starts the next test, with the answers that it shares
            if test.active:
                _answer_in_time(items, selection, estimation, stopping, simulees, lanes, test)
            elif started < len(order):
                start_test(simulees, selection.content, stopping, lanes, test, int(order[started]))
                start_estimate(estimation, lanes, test)
                follow_tree(tree, items, stopping, simulees, lanes, test, output)
                reset_cursors(selection, lanes, test)
                started += 1
                expect_simulee(simulees, output, int(order[min(started, len(order) - 1)]))
        for test in lanes.tests:  # update; a state that joins the tree must be up to date in any case
            if (
                test.active
                and test.absorbed < test.length
                and (estimation.each_step or test.branch != NOWHERE)
            ):
                absorb_answers(estimation, lanes, test)
        for test in lanes.tests:  # decide
            if not (test.active and (test.length or test.is_cut_off)):
                continue
            decision = UNSETTLED
            if not test.is_cut_off:
                decision = _decision(selection, estimation, stopping, lanes, test, output)
                if plan is not None:
                    decision = once_complying(plan, selection, lanes, test, decision)
                if unplanned is not None and len(unplanned.quotas.rows):
                    decision = once_quotas_met(unplanned.quotas, lanes, test, decision)
            if _is_over(selection, estimation, stopping, simulees.clock, lanes, test, output, decision):
                end_test(simulees, lanes, test, output)
                ended += 1
    return True


@step
def _answer_in_time(
    items: Items,
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    simulees: SimuleeArrays,
    lanes: Lanes,
    test: Record,
) -> None:
    """Once the time is up, the answer is the lowest, or else there is none and the test is cut off."""
    response = 0
    if has_time(simulees.clock, items, test, test.current):
        response = answer(items, simulees, lanes, test)
    else:
        run_out(simulees.clock, test)
        if simulees.clock.cuts_off:
            test.is_cut_off, test.longest = True, test.length
            lanes.areas[test.lane, selection.content.area_of[test.current]].given -= 1
            return
    note_answer(items, stopping, lanes, test, response)
    expect_answer(estimation, lanes, test)


@step
def _decision(
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    lanes: Lanes,
    test: Record,
    output: Output,
) -> int:
    """The stopping rule's class, or UNSETTLED."""
    if estimation.each_step:
        update_estimate(estimation, lanes, test)
        note_path(stopping, lanes, test, output)
    if (selection.switch_se > 0 and not test.switched) or estimation.error_each_step:
        test.error = standard_error(estimation, lanes, test)
    if selection.way == BY_PANEL and not move_on(selection.routing, lanes, test):
        return UNSETTLED
    return settled_class(stopping, estimation, lanes, test, output)


@step
def _is_over(
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    clock: Clock,
    lanes: Lanes,
    test: Record,
    output: Output,
    decision: int,
) -> bool:
    """If so, it also stores the decision."""
    if decision == UNSETTLED and test.length < test.longest:
        if selection.switch_se > 0 and not test.switched and test.error < selection.switch_se:
            test.switched = True
            reset_cursors(selection, lanes, test)
        return False
    if test.length and not estimation.each_step:
        if test.absorbed < test.length:
            absorb_answers(estimation, lanes, test)
        update_estimate(estimation, lanes, test)
    output.theta_se[test.simulee] = standard_error(estimation, lanes, test) if test.length else clock.prior_sd
    output.forced[test.simulee] = decision == UNSETTLED
    if test.is_cut_off:
        decision = class_of_estimate(stopping.cuts, test.estimate) if test.length >= clock.fewest_items else 0
    elif decision == UNSETTLED:
        decision = forced_class(stopping, estimation, lanes, test)
    output.decision[test.simulee] = decision
    if len(output.finished.tests):
        note_finished(lanes, test, output.finished, decision)
    return True


@step
def follow_tree(
    tree: Tree,
    items: Items,
    stopping: Stopping,
    simulees: SimuleeArrays,
    lanes: Lanes,
    test: Record,
    output: Output,
) -> None:
    """Draws a new test's answers for as long as an earlier simulee gave the same, and takes over that state.

    Where nothing is drawn at random, all who have answered alike have the same estimate and the same next
    item. The tree remembers those states, and grows by one for each simulee. The results are the same to the
    last bit.

    The last answer, which leaves the tree, is not yet in the estimate.
    """
    # State 0 stands for none, and its first branch leads to the start of a test.
    known, branch = np.uint64(0), np.uint64(0)
    while tree.branches[branch] and has_time(simulees.clock, items, test, tree.items[tree.branches[branch]]):
        known = np.uint64(tree.branches[branch])
        test.current = tree.items[known]
        prefetch_one(tree.branches, known * np.uint64(tree.categories))
        prefetch_one(tree.states, known)
        if len(output.path_rows) and test.length:
            test.estimate = tree.states[known].estimate
            note_path(stopping, lanes, test, output)
        response = answer(items, simulees, lanes, test)
        note_answer(items, stopping, lanes, test, response)
        branch = known * np.uint64(tree.categories) + np.uint64(response)
    is_new = not tree.branches[branch]  # or else the time is up
    test.branch = np.int64(branch) if is_new and tree.size[0] < len(tree.states) else NOWHERE
    if known:
        state = tree.states[known]
        test.rescale, test.min_mass, test.switched = state.rescale, state.min_mass, state.switched
        test.absorbed, test.curve_start = state.absorbed, state.curve_start
        test.live_start, test.live_stop = state.live_start, state.live_stop
        _copy(tree.neg_log_likelihood[known], lanes.neg_log_likelihood[test.lane])
        _copy(tree.posterior[known], lanes.posterior[test.lane])
        _copy(tree.weighting[known], lanes.weighting[test.lane])


@step
def grow_tree(tree: Tree, lanes: Lanes, test: Record) -> None:
    """Remembers the first new state of a test, once its next item is known."""
    if tree.size[0] < len(tree.states):
        tree.branches[test.branch] = new = tree.size[0]
        tree.size[0] += 1
        state = tree.states[new]
        tree.items[new], state.estimate = test.current, test.estimate
        state.rescale, state.min_mass, state.switched = test.rescale, test.min_mass, test.switched
        state.absorbed, state.curve_start = test.absorbed, test.curve_start
        state.live_start, state.live_stop = test.live_start, test.live_stop
        _copy(lanes.neg_log_likelihood[test.lane], tree.neg_log_likelihood[new])
        _copy(lanes.posterior[test.lane], tree.posterior[new])
        _copy(lanes.weighting[test.lane], tree.weighting[new])
    test.branch = NOWHERE


@step
def _copy(source: Floats, target: Floats) -> None:
    for at in range(0, len(target), VECTOR):
        store(target, at, load(source, at))
