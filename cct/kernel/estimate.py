"""Update: the estimate of theta and its standard error."""

from cct.kernel.compile import Record, step
from cct.kernel.likelihood import information_error, peak
from cct.kernel.posterior import posterior_mean, posterior_sd
from cct.kernel.weighted import weighted_likelihood
from cct.layout import EAP, MLE, WLE, Estimation, Lanes


@step
def start_estimate(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    test.estimate, test.rescale = estimation.start_theta, 1.0
    test.absorbed = test.window_items = 0
    test.any_above_lowest = test.any_below_highest = False
    misfit, posterior, sums = lanes.misfit[test.lane], lanes.posterior[test.lane], lanes.weighting[test.lane]
    for point in range(len(misfit)):
        misfit[point] = estimation.curves.start[point]
    for point in range(len(posterior)):
        posterior[point] = estimation.quadrature.prior[point]
    for row in range(len(sums)):
        for point in range(sums.shape[1]):
            sums[row, point] = 0.0


@step
def update_estimate(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    """Takes in every answer since the last update. A selector or stopping rule can need a curve of its
    own.
    """
    if lanes.misfit.shape[1]:
        test.estimate = peak(estimation.curves, lanes, test)
        if estimation.estimator == MLE and not (test.any_above_lowest and test.any_below_highest):
            test.estimate = estimation.curves.high if test.any_above_lowest else estimation.curves.low
    if lanes.posterior.shape[1]:
        mean = posterior_mean(estimation.quadrature, lanes, test)
        if estimation.estimator == EAP:
            test.estimate = mean
    if estimation.estimator == WLE:
        test.estimate = weighted_likelihood(estimation.curves, estimation.weighting, lanes, test)
    test.absorbed = test.length


@step
def standard_error(estimation: Estimation, lanes: Lanes, test: Record) -> float:
    if estimation.estimator == EAP:
        return posterior_sd(estimation.quadrature, lanes, test)
    return information_error(estimation.curves, lanes, test)
