"""Decide: whether the test is settled, and in which class."""

from cct.arrays import Floats
from cct.criteria import CUT_TOLERANCE
from cct.kernel.compile import Record, step
from cct.layout import UNSETTLED, Lanes, Stopping


@step
def settled_class(stopping: Stopping, lanes: Lanes, test: Record) -> int:
    """The lowest class that is settled above the cut under it and below the cut over it, or UNSETTLED."""
    if test.length < stopping.min_items:
        return UNSETTLED
    above_last = True
    for cut in range(len(stopping.cuts)):
        ratio = lanes.ratios[test.lane, cut]
        if above_last and ratio <= stopping.lower:
            return cut
        above_last = ratio >= stopping.upper
    return len(stopping.cuts) if above_last else UNSETTLED


@step
def forced_class(stopping: Stopping, lanes: Lanes, test: Record) -> int:
    passed = 0
    for cut in range(len(stopping.cuts)):
        if stopping.force_by_ratio:
            passed += int(lanes.ratios[test.lane, cut] >= (stopping.lower + stopping.upper) / 2)
        else:
            passed += int(test.estimate >= stopping.cuts[cut] - CUT_TOLERANCE)
    return passed


@step
def nearest_cut(cuts: Floats, theta: float) -> int:
    nearest = 0
    for cut in range(1, len(cuts)):
        nearest += int(theta > (cuts[cut - 1] + cuts[cut]) / 2)
    return nearest
