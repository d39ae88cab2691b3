"""Decide: whether the test is settled, and in which class."""

from cct.arrays import Floats
from cct.kernel.classes import likeliest_class, log_odds
from cct.kernel.compile import Record, stage, step
from cct.kernel.curtail import curtailed_class
from cct.kernel.likelihood import min_neg_log_likelihood
from cct.kernel.structs import UNSETTLED, Curves, Estimation, Lanes, Output, Stopping
from cct.methods.criteria import CUT_TOLERANCE
from cct.methods.stopping import CI, FIXED, GLR, LOG_ODDS, POSTERIOR, SE, SPRT


@stage
def settled_class(
    stopping: Stopping, estimation: Estimation, lanes: Lanes, test: Record, output: Output
) -> int:
    """A class, or UNSETTLED."""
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


@stage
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
    passed = 0
    for cut in cuts:
        passed += int(theta >= cut - CUT_TOLERANCE)
    return passed


@step
def nearest_cut(cuts: Floats, theta: float) -> int:
    nearest = 0
    for cut in range(1, len(cuts)):
        nearest += int(theta > (cuts[cut - 1] + cuts[cut]) / 2)
    return nearest
