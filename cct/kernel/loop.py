"""The test loop: select, answer, update, decide."""

from cct.arrays import Ints
from cct.kernel.answer import answer
from cct.kernel.blueprint.planning import once_complying, planned_item
from cct.kernel.blueprint.structs import Plan
from cct.kernel.compile import Record, entry_point, stage
from cct.kernel.estimate import absorb_answers, expect_answer, standard_error, start_estimate, update_estimate
from cct.kernel.exposure import next_item
from cct.kernel.listed import move_on
from cct.kernel.p_wrong import p_wrong
from cct.kernel.progress import end_test, expect_simulee, note_answer, note_path, start_test
from cct.kernel.select import locate, reset_cursors
from cct.kernel.shortcuts import follow_tree, grow_tree
from cct.kernel.stop import forced_class, settled_class
from cct.kernel.structs import (
    NOWHERE,
    TOO_SHALLOW,
    UNSETTLED,
    Estimation,
    Items,
    Lanes,
    Output,
    Selection,
    SimuleeArrays,
    Stopping,
    Tree,
)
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
    plan: Plan | None,
) -> bool:
    """Tests the simulees in `order`. Returns False, with partial output, if a ranking proves too shallow.

    Each step waits on the one before it, so several tests advance side by side to keep the processor busy.
    Without a blueprint's `plan`, the loop is compiled with none of its code.
    """
    started = ended = 0
    while ended < len(order):
        for test in lanes.tests:  # apart from selecting, so that the next lane need not wait for it
            if plan is None and test.active:
                locate(selection, test)
        for test in lanes.tests:  # select
            if test.active:
                if plan is None:
                    item = next_item(selection, lanes, test, output)
                else:
                    item = planned_item(plan, selection, lanes, test)
                if item == TOO_SHALLOW:
                    return False
                test.current = item
                if test.branch != NOWHERE:
                    grow_tree(tree, lanes, test)
        for test in lanes.tests:  # answer; a free lane starts the next test, with the answers that it shares
            if test.active:
                note_answer(items, stopping, lanes, test, answer(items, simulees, lanes, test))
                expect_answer(estimation, lanes, test)
            elif started < len(order):
                start_test(simulees, selection.content, stopping, lanes, test, int(order[started]))
                start_estimate(estimation, lanes, test)
                follow_tree(tree, items, stopping, simulees, lanes, test, output)
                reset_cursors(selection, lanes, test)
                started += 1
                expect_simulee(simulees, output, int(order[min(started, len(order) - 1)]))
        for test in lanes.tests:  # update; a state that joins the tree must be up to date in any case
            if test.active and test.length and (estimation.each_step or test.branch != NOWHERE):
                absorb_answers(estimation, lanes, test)
        for test in lanes.tests:  # decide
            if not (test.active and test.length):
                continue
            decision = _decision(selection, estimation, stopping, lanes, test, output)
            if plan is not None:
                decision = once_complying(plan, selection, lanes, test, decision)
            if _is_over(selection, estimation, stopping, lanes, test, output, decision):
                end_test(simulees, lanes, test, output)
                ended += 1
    return True


@stage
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


@stage
def _is_over(
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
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
    if not estimation.each_step:
        if test.absorbed < test.length:
            absorb_answers(estimation, lanes, test)
        update_estimate(estimation, lanes, test)
    output.theta_se[test.simulee] = standard_error(estimation, lanes, test)
    output.forced[test.simulee] = decision == UNSETTLED
    if decision == UNSETTLED:
        decision = forced_class(stopping, estimation, lanes, test)
    output.decision[test.simulee] = decision
    if len(lanes.class_sums):
        output.p_wrong[test.simulee] = p_wrong(estimation.class_nodes, lanes, test, decision)
    return True
