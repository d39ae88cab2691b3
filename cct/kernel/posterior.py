"""The posterior: a rescaled product of likelihood rows."""

import math

import numpy as np

from cct.arrays import Floats
from cct.kernel.compile import Record, step, vector_step
from cct.kernel.vectors import filled, load, plus, store, times, total
from cct.layout import VECTOR, Lanes, Quadrature

# A rescaled posterior sums to the first, and no weight is below the second. The answers until the next
# rescaling cannot then take a weight down to the slow denormal numbers.
MASS, LEAST_WEIGHT = 1e150, 1e-50
RULED_OUT = MASS * 1e-60


@step
def posterior_mean(quadrature: Quadrature, lanes: Lanes, test: Record) -> float:
    """Multiplies the new answers into the posterior, and returns its mean."""
    posterior, rows = lanes.posterior[test.lane], lanes.rows[test.lane]
    position, rescale = np.uint64(test.absorbed), test.rescale
    while True:
        if position & np.uint64(quadrature.rescale_mask) == 0:
            _rescale(posterior[test.live_start : test.live_stop], MASS * rescale)
            if position >= quadrature.trim_from:
                _trim(posterior, test)
        mass, moment = _multiply(posterior, quadrature.likelihood[rows[position]], quadrature.nodes, test)
        position, rescale = position + np.uint64(1), 1 / mass
        if position == test.length:
            test.rescale = rescale
            return float(moment * rescale)


@vector_step
def _rescale(posterior: Floats, factor: float) -> None:
    for point in range(len(posterior)):
        posterior[point] = max(posterior[point] * factor, LEAST_WEIGHT)


@step
def _trim(posterior: Floats, test: Record) -> None:
    """Gives up the ends of the range that a long test has ruled out."""
    while total(load(posterior, test.live_start)) < RULED_OUT:
        store(posterior, test.live_start, filled(0.0))
        test.live_start += VECTOR
    while total(load(posterior, test.live_stop - VECTOR)) < RULED_OUT:
        test.live_stop -= VECTOR
        store(posterior, test.live_stop, filled(0.0))


@step
def _multiply(posterior: Floats, likelihood: Floats, nodes: Floats, test: Record) -> tuple[float, float]:
    sums = moments = filled(0.0)
    for at in range(test.live_start, test.live_stop, VECTOR):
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
