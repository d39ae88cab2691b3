"""The posterior: a rescaled product of likelihood rows."""

import math

from cct.arrays import Floats
from cct.kernel.compile import Record, step, vector_step
from cct.layout import Lanes, Quadrature

LEAST_WEIGHT = 1e-200  # times the least likelihood, still above the slow denormal numbers


@step
def posterior_mean(quadrature: Quadrature, lanes: Lanes, test: Record) -> float:
    """Multiplies the new answers into the posterior, and returns its mean."""
    posterior, moment = lanes.posterior[test.lane], 0.0
    for position in range(test.absorbed, test.length):
        if position & quadrature.rescale_mask == 0:
            _rescale(posterior, test.rescale)
        total, moment = _multiply(
            posterior, quadrature.likelihood[lanes.rows[test.lane, position]], quadrature.nodes
        )
        test.rescale = 1 / total
    return float(moment * test.rescale)


@vector_step
def _rescale(posterior: Floats, factor: float) -> None:
    for point in range(len(posterior)):
        posterior[point] = max(posterior[point] * factor, LEAST_WEIGHT)


@vector_step
def _multiply(posterior: Floats, likelihood: Floats, nodes: Floats) -> tuple[float, float]:
    total = moment = 0.0
    for point in range(len(posterior)):
        weight = posterior[point] * likelihood[point]
        posterior[point] = weight
        total += weight
        moment += weight * nodes[point]
    return total, moment


@vector_step
def posterior_sd(quadrature: Quadrature, lanes: Lanes, test: Record) -> float:
    posterior, mean, squares = lanes.posterior[test.lane], test.estimate, 0.0
    for point in range(len(posterior)):
        squares += posterior[point] * (quadrature.nodes[point] - mean) ** 2
    return math.sqrt(squares * test.rescale)
