"""Update: the estimate of theta and its standard error.

The EAP is read from the posterior, and the MLE and MAP from the likelihood curve. The WLE is computed here.
"""

import numpy as np

from cct.arrays import Floats
from cct.kernel.compile import Record, step
from cct.kernel.likelihood import add, add_to_curve, cubic, information_error, refined_peak, start_curve
from cct.kernel.posterior import posterior_mean, posterior_sd, start_posterior
from cct.kernel.structs import PAD, VECTOR, Curves, Estimation, Lanes, Weighting
from cct.kernel.vectors import prefetch
from cct.methods.method import EAP, MAP, MLE, WLE

TINY = 1e-280  # in place of an information that has underflowed


@step
def start_estimate(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    """Resets a lane for a new test: to the starting theta, with no answer in its curve or posterior."""
    test.estimate = estimation.start_theta
    test.absorbed = test.window_items = 0
    test.score = test.top_score = 0
    # True theta only saves time here: the peak is found from wherever the search begins.
    start_curve(
        estimation.curves, lanes, test, int((test.theta - estimation.curves.low) / estimation.curves.step)
    )
    start_posterior(estimation.quadrature, lanes, test)
    sums = lanes.weighting[test.lane]
    for point in range(len(sums)):
        sums[point] = 0.0


@step
def expect_answer(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    """Starts to fetch the last answer's rows, while the other lanes answer."""
    row = lanes.rows[test.lane, np.uint32(test.length - 1)]
    for at in range(test.live_start, test.live_stop, VECTOR):
        prefetch(estimation.quadrature.likelihood[row], at)
    for at in range(0, lanes.neg_log_likelihood.shape[1], VECTOR):
        prefetch(estimation.curves.neg_log_likelihood[row], test.curve_start + at)


@step
def absorb_answers(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    """Takes the new answers into the lane's curve, posterior and WLE sums, whichever it keeps.

    A selector or a stopping rule can need a curve of its own.
    """
    if lanes.neg_log_likelihood.shape[1]:
        test.peak = add_to_curve(estimation.curves, lanes, test)
    if lanes.posterior.shape[1]:
        test.estimate = posterior_mean(estimation.quadrature, lanes, test)
    if lanes.weighting.shape[1]:
        test.estimate = weighted_likelihood(estimation.curves, estimation.weighting, lanes, test)
    test.absorbed = test.length


@step
def update_estimate(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    """Reads the MLE or the MAP off the curve.

    Where the responses are all lowest or all highest, the MLE is an end of the range. This is a step of its
    own, so that the divisions of several tests overlap.
    """
    if estimation.estimator in (MLE, MAP):
        test.estimate = refined_peak(estimation.curves, lanes, test)
        if estimation.estimator == MLE and not 0 < test.score < test.top_score:
            test.estimate = estimation.curves.high if test.score else estimation.curves.low
    elif estimation.estimator not in (EAP, WLE):  # those came with the answers
        raise NotImplementedError("the loop has no code for this estimator")


@step
def standard_error(estimation: Estimation, lanes: Lanes, test: Record) -> float:
    """Returns the estimate's standard error: the posterior SD for the EAP, or else 1 / sqrt(information)."""
    if estimation.estimator == EAP:
        return posterior_sd(estimation.quadrature, lanes, test)
    return information_error(estimation.curves, lanes, test)


@step
def weighted_likelihood(curves: Curves, weighting: Weighting, lanes: Lanes, test: Record) -> float:
    """Adds the new answers to the lane's sums, and returns Warm's (1989) weighted likelihood estimate.

    That is where the score plus J / (2 I) falls through 0, or else an end of the range.
    """
    sums = lanes.weighting[test.lane]
    points = len(curves.tags)
    score, information, skew = sums[:points], sums[points : 2 * points], sums[2 * points :]
    for position in range(test.absorbed, test.length):
        item = lanes.given[test.lane, position]
        add(score, weighting.score[lanes.rows[test.lane, position]])
        add(information, curves.information[item])
        add(skew, weighting.skew[item])
    last = len(score) - 1 - PAD
    point = _only_fall(score, information, skew)
    if point < 0:
        point = _highest(score, information, skew)
        point -= int(_slope(score, information, skew, point) <= 0)
    if point < PAD:
        return curves.low
    if point >= last:
        return curves.high
    slopes = (
        _slope(score, information, skew, point - 1),
        _slope(score, information, skew, point),
        _slope(score, information, skew, point + 1),
        _slope(score, information, skew, point + 2),
    )
    fall = max(slopes[1] - slopes[2], TINY)
    t = min(max(slopes[1] / fall, 0.0), 1.0)
    for _ in range(3):
        t = min(max(t + cubic(slopes, t) / fall, 0.0), 1.0)
    return min(curves.low + (point - PAD + t) * curves.step, curves.high)


@step
def _slope(score: Floats, information: Floats, skew: Floats, point: int) -> float:
    return float(score[point] + skew[point] / (2 * (information[point] + TINY)))


@step
def _only_fall(score: Floats, information: Floats, skew: Floats) -> int:
    """The point after which the slope is never positive, if it is positive all the way there; or else -1."""
    count = total = 0
    for point in range(len(score)):
        rises = int(2 * (information[point] + TINY) * score[point] + skew[point] > 0)
        count += rises
        total += point if rises else 0
    # Any other `count` points have a larger sum than the first ones.
    return count - 1 if count and 2 * total == count * (count - 1) else -1


@step
def _highest(score: Floats, information: Floats, skew: Floats) -> int:
    """The point in the range at which the slope's integral is greatest."""
    best, greatest, height = PAD, 0.0, 0.0
    before = _slope(score, information, skew, PAD)
    for point in range(PAD + 1, len(score) - PAD):
        slope = _slope(score, information, skew, point)
        height, before = height + (before + slope), slope
        if height > greatest:
            best, greatest = point, height
    return best
