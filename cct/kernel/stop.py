"""Decide: whether the test is settled, and in which class, by its stopping rule or by curtailment.

Curtailment stops a test when the items that could still be given would not change the decision.
"""

import math

from cct.arrays import Floats
from cct.kernel.compile import Record, step
from cct.kernel.likelihood import min_neg_log_likelihood
from cct.kernel.posterior import likeliest_class, log_odds
from cct.kernel.structs import TAKEN, UNSETTLED, Curtailment, Curves, Estimation, Lanes, Output, Stopping
from cct.methods.selectors import CUT_TOLERANCE
from cct.methods.stopping import CI, FIXED, GLR, LOG_ODDS, POSTERIOR, SE, SPRT

ROUNDING = 1e-9


@step
def settled_class(
    stopping: Stopping, estimation: Estimation, lanes: Lanes, test: Record, output: Output
) -> int:
    """Returns the class that the stopping rule or curtailment settles on at this length, or UNSETTLED."""
    if stopping.is_plain:
        ratio, limits = lanes.ratios[test.lane, 0], stopping.limits[test.length]
        is_settled = (test.length >= stopping.min_items) & ((ratio <= limits.lower) | (ratio >= limits.upper))
        return int(ratio > limits.lower) if is_settled else UNSETTLED
    # A test that runs out of items too early still needs its statistics, to be forced by.
    if test.length < stopping.min_items and test.length < test.longest:
        return UNSETTLED
    decision = _apply_rule(stopping, estimation, lanes, test, output)
    if test.length < stopping.min_items:
        return UNSETTLED
    if decision == UNSETTLED and len(stopping.curtailment.order) and test.length < test.longest:
        return curtailed_class(stopping, lanes, test)
    return decision


@step
def _apply_rule(
    stopping: Stopping, estimation: Estimation, lanes: Lanes, test: Record, output: Output
) -> int:
    """Most rules put a statistic for each cut into the lane, and hold those against their limits."""
    statistics, limits = lanes.statistics[test.lane], stopping.limits[test.length]
    if stopping.rule == SPRT:
        for cut in range(len(statistics)):
            statistics[cut] = lanes.ratios[test.lane, cut]
    elif stopping.rule == GLR:
        _generalized_ratios(stopping, estimation.curves, lanes, test)
    elif stopping.rule == CI:
        for cut in range(len(statistics)):
            statistics[cut] = (test.estimate - stopping.cuts[cut]) / test.error
    elif stopping.rule == SE:
        return class_of_estimate(stopping.cuts, test.estimate) if test.error < limits.lower else UNSETTLED
    elif stopping.rule == FIXED:
        return class_of_estimate(stopping.cuts, test.estimate) if test.length == test.longest else UNSETTLED
    elif stopping.rule == POSTERIOR:
        decision, error = likeliest_class(estimation.quadrature, lanes, test)
        if len(output.doubt_errors):
            output.doubt_errors[test.simulee, test.length - 1] = error
            output.doubt_classes[test.simulee, test.length - 1] = decision
        return decision if error <= stopping.thresholds[test.length, decision] else UNSETTLED
    elif stopping.rule == LOG_ODDS:
        log_odds(estimation.quadrature, lanes, test, statistics)
    else:
        raise NotImplementedError("the loop has no code for this stopping rule")
    return _beyond_limits(limits, statistics)


@step
def _beyond_limits(limits: Record, statistics: Floats) -> int:
    """The lowest class that is settled above the cut under it and below the cut over it."""
    above_last = True
    for cut in range(len(statistics)):
        if statistics[cut] <= limits.lower and above_last:
            return cut
        above_last = statistics[cut] >= limits.upper
    return len(statistics) if above_last else UNSETTLED


@step
def _generalized_ratios(stopping: Stopping, curves: Curves, lanes: Lanes, test: Record) -> None:
    """The best log-likelihood above each indifference region, minus the best below it."""
    neg_log_likelihood = lanes.neg_log_likelihood[test.lane]
    for at, cut in enumerate(stopping.cuts):
        edge = lanes.edge_neg_log_likelihood[test.lane, at]
        below = min(
            edge, min_neg_log_likelihood(curves, neg_log_likelihood, curves.low, cut - stopping.delta)
        )
        above = min_neg_log_likelihood(curves, neg_log_likelihood, cut + stopping.delta, curves.high)
        lanes.statistics[test.lane, at] = below - min(edge - lanes.ratios[test.lane, at], above)


@step
def forced_class(stopping: Stopping, estimation: Estimation, lanes: Lanes, test: Record) -> int:
    """Returns the class of a test that ended unsettled: by its posterior, its statistics or its estimate."""
    if stopping.rule == POSTERIOR:
        return likeliest_class(estimation.quadrature, lanes, test)[0]
    if not stopping.forces_by_statistic:
        return class_of_estimate(stopping.cuts, test.estimate)
    passed = 0
    for statistic in lanes.statistics[test.lane]:
        passed += int(statistic >= stopping.limits[test.length].middle)
    return passed


@step
def class_of_estimate(cuts: Floats, theta: float) -> int:
    """Returns the class that holds theta, counted from 0. A theta on a cut is above it."""
    passed = 0
    for cut in cuts:
        passed += int(theta >= cut - CUT_TOLERANCE)
    return passed


@step
def nearest_cut(cuts: Floats, theta: float) -> int:
    """Returns the number of the cut nearest to theta; halfway between two, the lower."""
    nearest = 0
    for cut in range(1, len(cuts)):
        nearest += int(theta > (cuts[cut - 1] + cuts[cut]) / 2)
    return nearest


@step
def start_curtailment(curtailment: Curtailment, lanes: Lanes, test: Record) -> None:
    """Sums the evidence that a new test could gather, for each cut and side.

    A lane sums the evidence of the first r items not yet given, r being the most that the test can still
    take. Each answer takes just one item out of that sum.
    """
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
    """Takes one item out of each side's remaining evidence: the one just given, or else the last counted."""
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
    """Returns the class that the remaining items are not expected to change, or UNSETTLED.

    Every cut must be sure to keep its side, and the sides must be in order.
    """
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
