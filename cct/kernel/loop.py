"""The test loop: select, answer, update, decide."""

from cct.arrays import Ints
from cct.kernel.answer import answer
from cct.kernel.compile import Record, entry_point, stage
from cct.kernel.estimate import absorb_answers, standard_error, start_estimate, update_estimate
from cct.kernel.exposure import next_item
from cct.kernel.progress import end_test, note_answer, note_path, start_test
from cct.kernel.select import find_cell, reset_cursors
from cct.kernel.shortcuts import enter_tree, follow_tree, grow_tree
from cct.kernel.stop import forced_class, settled_class
from cct.layout import (
    NOWHERE,
    TOO_SHALLOW,
    UNSETTLED,
    Estimation,
    Examinees,
    Items,
    Lanes,
    Results,
    Selection,
    Stopping,
    Tree,
)


@entry_point
def administer(
    items: Items,
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    examinees: Examinees,
    order: Ints,
    lanes: Lanes,
    tree: Tree,
    results: Results,
) -> bool:
    """Tests the examinees in `order`. Returns False, with partial results, if a ranking proves too shallow.

    Each step waits on the one before it, so several tests advance side by side to keep the processor busy.
    A test with a `state` is on a known branch of the tree, and needs only its answers.
    """
    started = ended = 0
    while ended < len(order):
        for test in lanes.tests:
            if not test.active and started < len(order):
                start_test(examinees, selection.content, stopping, lanes, test, int(order[started]))
                start_estimate(estimation, lanes, test)
                enter_tree(tree, test)
                if not test.state:
                    reset_cursors(selection, lanes, test)
                started += 1
            if test.active and not test.state:
                find_cell(selection, lanes, test)
        for test in lanes.tests:
            if test.active and not _select(selection, lanes, tree, test, results):
                return False
        for test in lanes.tests:
            if test.active:
                test.response = answer(items, examinees, lanes, test)
        for test in lanes.tests:
            if test.active:
                _advance(items, selection, estimation, stopping, lanes, tree, test)
        for test in lanes.tests:
            if test.needs_update:
                absorb_answers(estimation, lanes, test)
        for test in lanes.tests:
            if test.needs_update:
                update_estimate(estimation, lanes, test)
        for test in lanes.tests:
            if test.active and _decide(selection, estimation, stopping, lanes, test, results):
                end_test(examinees, lanes, test, results)
                ended += 1
    return True


@stage
def _select(selection: Selection, lanes: Lanes, tree: Tree, test: Record, results: Results) -> bool:
    item = (
        tree.states[test.state].current
        if test.state
        else next_item(selection, lanes, test, results.selections)
    )
    if item == TOO_SHALLOW:
        return False
    test.current = item
    if test.branch != NOWHERE and not test.state:
        grow_tree(tree, lanes, test)
    return True


@stage
def _advance(
    items: Items,
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    lanes: Lanes,
    tree: Tree,
    test: Record,
) -> None:
    note_answer(items, stopping, lanes, test)
    if test.state:
        follow_tree(tree, lanes, test)
        if not test.state:
            reset_cursors(selection, lanes, test)
    # A state that joins the tree must be up to date, even where estimates otherwise wait for the end.
    test.needs_update = not test.state and (estimation.each_step or test.branch != NOWHERE)


@stage
def _decide(
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    lanes: Lanes,
    test: Record,
    results: Results,
) -> bool:
    """Returns whether the test is over, and if so stores its decision."""
    if len(results.path_rows):
        note_path(stopping, lanes, test, results)
    if test.state:  # an earlier simulee went on from here
        return False
    may_switch = selection.switch_se > 0 and not test.switched
    if may_switch or estimation.error_each_step:
        test.error = standard_error(estimation, lanes, test)
    decision = settled_class(stopping, estimation.curves, lanes, test)
    if decision == UNSETTLED and test.length < test.longest:
        if may_switch and test.error < selection.switch_se:
            test.switched = True
            reset_cursors(selection, lanes, test)
        return False
    if not test.needs_update:
        absorb_answers(estimation, lanes, test)
        update_estimate(estimation, lanes, test)
    results.theta_se[test.simulee] = standard_error(estimation, lanes, test)
    results.forced[test.simulee] = decision == UNSETTLED
    results.decision[test.simulee] = (
        forced_class(stopping, lanes, test) if decision == UNSETTLED else decision
    )
    return True
