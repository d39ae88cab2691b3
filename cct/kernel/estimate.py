"""Update: the estimate of theta and its standard error."""

from cct.kernel.compile import Record, step
from cct.kernel.likelihood import information_error, maximum_likelihood
from cct.kernel.posterior import posterior_mean, posterior_sd
from cct.layout import EAP, Estimation, Lanes


@step
def start_estimate(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    test.estimate, test.rescale = estimation.start_theta, 1.0
    test.absorbed = test.window_items = 0
    test.any_above_lowest = test.any_below_highest = False
    misfit, posterior = lanes.misfit[test.lane], lanes.posterior[test.lane]
    for point in range(len(misfit)):
        misfit[point] = 0.0
    for point in range(len(posterior)):
        posterior[point] = estimation.quadrature.prior[point]


@step
def update_estimate(estimation: Estimation, lanes: Lanes, test: Record) -> None:
    """Takes in every answer since the last update."""
    if estimation.estimator == EAP:
        test.estimate = posterior_mean(estimation.quadrature, lanes, test)
    else:
        test.estimate = maximum_likelihood(estimation.curves, lanes, test)
    test.absorbed = test.length


@step
def standard_error(estimation: Estimation, lanes: Lanes, test: Record) -> float:
    if estimation.estimator == EAP:
        return posterior_sd(estimation.quadrature, lanes, test)
    return information_error(estimation.curves, lanes, test)
