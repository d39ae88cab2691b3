"""Curtailment: stop when the items that could still be given would not change the decision.

For each cut and side, a lane sums the evidence of the first r items not yet given, r being the most that the
test can still take. Each answer takes just one item out of that sum.
"""

import math

from cct.kernel.compile import Record, step
from cct.kernel.structs import TAKEN, UNSETTLED, Curtailment, Lanes, Stopping
from cct.methods.stopping import GLR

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
        rest.gain, rest.variance, rest.end, rest.variance_given = gain, variance, end, 0.0


@step
def update_curtailment(curtailment: Curtailment, lanes: Lanes, test: Record) -> None:
    for side in range(len(curtailment.order)):
        rest, item = lanes.remaining[test.lane, side], test.current
        rest.variance_given += curtailment.evidence[side, item].variance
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
        middle = stopping.limits[test.length].middle
        is_above = lanes.statistics[test.lane, cut] >= middle
        sign = 1.0 if is_above else -1.0
        # Only the plain ratio is a sum over items. The generalized one has its sign, and is no smaller.
        ratio, needed = sign * lanes.ratios[test.lane, cut], sign * middle
        if stopping.rule == GLR:
            needed = max(needed, 0.0)
        rest = lanes.remaining[test.lane, 2 * cut + int(is_above)]
        # The further out a class lies, the fewer belong to it, and the more often a lead for it is luck.
        doubt = 1 + max(sign * stopping.cuts[cut], 0.0)
        if not _will_stand(ratio, needed, rest, stopping.curtailment.z, doubt) or (is_above and passed < cut):
            return UNSETTLED
        passed += int(is_above)
    return passed


@step
def _will_stand(ratio: float, needed: float, rest: Record, z: float, doubt: float) -> bool:
    """Whether the ratio will end above what is needed, with z standard deviations to spare.

    It must do so from the unfavourable end of the indifference region, and also if it goes on as it has so
    far, less `doubt` standard deviations. The second matters most where alpha and beta differ, since a test
    then leads before it has any evidence.
    """
    lead, variance = ratio - needed, max(rest.variance, 0.0)
    if lead + rest.gain <= z * math.sqrt(variance) + ROUNDING:
        return False
    growth = variance / max(rest.variance_given, 1e-100)
    trend = ratio - doubt * math.sqrt(rest.variance_given)
    return bool(lead + growth * trend > z * math.sqrt(variance * (1 + growth)))
