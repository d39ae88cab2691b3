"""The test loop: select, answer, update, decide."""

from cct.kernel.answer import answer
from cct.kernel.compile import Record, entry_point, step
from cct.kernel.estimate import standard_error, start_estimate, update_estimate
from cct.kernel.exposure import next_item
from cct.kernel.progress import end_test, note_answer, note_path, start_test
from cct.kernel.select import reset_cursors
from cct.kernel.stop import forced_class, settled_class
from cct.layout import (
    TOO_SHALLOW,
    UNSETTLED,
    Estimation,
    Examinees,
    Items,
    Lanes,
    Results,
    Selection,
    Stopping,
)


@entry_point
def administer(
    items: Items,
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    examinees: Examinees,
    lanes: Lanes,
    results: Results,
) -> bool:
    """Tests every examinee. Returns False, with partial results, if a ranking proves too shallow.

    Each step waits on the one before it, so several tests advance side by side to keep the processor busy.
    """
    started = ended = 0
    while ended < len(examinees.theta):
        for test in lanes.tests:
            if not test.active and started < len(examinees.theta):
                start_test(examinees, selection.content, stopping, lanes, test, started)
                start_estimate(estimation, lanes, test)
                started += 1
            if test.active:
                item = next_item(selection, lanes, test, results.selections)
                if item == TOO_SHALLOW:
                    return False
                test.current = item
        for test in lanes.tests:
            if test.active:
                note_answer(items, stopping, lanes, test, answer(items, examinees, lanes, test))
        for test in lanes.tests:
            if test.active and estimation.each_step:
                update_estimate(estimation, lanes, test)
        for test in lanes.tests:
            if test.active and _decide(selection, estimation, stopping, lanes, test, results):
                end_test(examinees, lanes, test, results)
                ended += 1
    return True


@step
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
    may_switch = selection.switch_se > 0 and not test.switched
    if may_switch or estimation.error_each_step:
        test.error = standard_error(estimation, lanes, test)
    decision = settled_class(stopping, estimation.curves, lanes, test)
    if decision == UNSETTLED and test.length < test.longest:
        if may_switch and test.error < selection.switch_se:
            test.switched = True
            reset_cursors(lanes, test)
        return False
    if not estimation.each_step:
        update_estimate(estimation, lanes, test)
    results.theta_se[test.simulee] = standard_error(estimation, lanes, test)
    results.forced[test.simulee] = decision == UNSETTLED
    results.decision[test.simulee] = (
        forced_class(stopping, lanes, test) if decision == UNSETTLED else decision
    )
    return True
