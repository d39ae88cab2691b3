"""Curtailment: stop when the items that could still be given would not change the decision.

For each cut and side, a lane sums the evidence of the first r items not yet given, r being the most that the
test can still take. Each answer takes just one item out of that sum.
"""

import math

from cct.kernel.compile import Record, step
from cct.kernel.structs import TAKEN, UNSETTLED, Curtailment, Lanes, Stopping

ROUNDING = 1e-9


@step
def start_curtailment(curtailment: Curtailment, lanes: Lanes, test: Record) -> None:
    for side in range(len(curtailment.order)):
        rest, counted, gain, variance, end = lanes.remaining[test.lane, side], 0, 0.0, 0.0, 0
        while counted < test.longest:
            item = curtailment.order[side, end]
            end += 1
            if lanes.status[test.lane, item] != TAKEN:
                counted += 1
                gain += curtailment.evidence[side, item].gain
                variance += curtailment.evidence[side, item].variance
        rest.gain, rest.variance, rest.end = gain, variance, end


@step
def update_curtailment(curtailment: Curtailment, lanes: Lanes, test: Record) -> None:
    for side in range(len(curtailment.order)):
        rest, item = lanes.remaining[test.lane, side], test.current
        if curtailment.evidence[side, item].rank >= rest.end:
            while lanes.status[test.lane, item] == TAKEN:
                rest.end -= 1
                item = curtailment.order[side, rest.end]
        rest.gain -= curtailment.evidence[side, item].gain
        rest.variance -= curtailment.evidence[side, item].variance


@step
def curtailed_class(stopping: Stopping, lanes: Lanes, test: Record) -> int:
    """Every cut must be sure to keep its side, and the sides must be in order."""
    passed = 0
    for cut in range(len(stopping.cuts)):
        lead = lanes.statistics[test.lane, cut] - stopping.limits[test.length].middle
        rest = lanes.remaining[test.lane, 2 * cut + int(lead >= 0)]
        is_sure = (
            abs(lead) + rest.gain > stopping.curtailment.z * math.sqrt(max(rest.variance, 0.0)) + ROUNDING
        )
        if not is_sure or (lead >= 0 and passed < cut):
            return UNSETTLED
        passed += int(lead >= 0)
    return passed
