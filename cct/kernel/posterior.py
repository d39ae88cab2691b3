"""The posterior: a rescaled product of likelihood rows."""

import math

from cct.arrays import Floats
from cct.kernel.compile import Record, step, vector_step
from cct.kernel.vectors import filled, load, plus, store, times, total
from cct.layout import VECTOR, Lanes, Quadrature

# A rescaled posterior sums to the first, and no weight is below the second. The answers until the next
# rescaling
# cannot then take a weight down to the slow denormal numbers.
MASS, LEAST_WEIGHT = 1e150, 1e-50


@step
def posterior_mean(quadrature: Quadrature, lanes: Lanes, test: Record) -> float:
    """Multiplies the new answers into the posterior, and returns its mean."""
    posterior, moment = lanes.posterior[test.lane], 0.0
    for position in range(test.absorbed, test.length):
        if position & quadrature.rescale_mask == 0:
            _rescale(posterior, MASS * test.rescale)
        mass, moment = _multiply(
            posterior, quadrature.likelihood[lanes.rows[test.lane, position]], quadrature.nodes
        )
        test.rescale = 1 / mass
    return float(moment * test.rescale)


@vector_step
def _rescale(posterior: Floats, factor: float) -> None:
    for point in range(len(posterior)):
        posterior[point] = max(posterior[point] * factor, LEAST_WEIGHT)


@step
def _multiply(posterior: Floats, likelihood: Floats, nodes: Floats) -> tuple[float, float]:
    sums = moments = filled(0.0)
    for at in range(0, len(posterior), VECTOR):
        weights = times(load(posterior, at), load(likelihood, at))
        store(posterior, at, weights)
        sums, moments = plus(sums, weights), plus(moments, times(weights, load(nodes, at)))
    return total(sums), total(moments)


@vector_step
def posterior_sd(quadrature: Quadrature, lanes: Lanes, test: Record) -> float:
    posterior, mean, squares = lanes.posterior[test.lane], test.estimate, 0.0
    for point in range(len(posterior)):
        squares += posterior[point] * (quadrature.nodes[point] - mean) ** 2
    return math.sqrt(squares * test.rescale)
