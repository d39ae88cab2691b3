"""A test's own posterior, which is a rescaled product of likelihood rows, and its mass in each class.

It is under the test's prior, gives the EAP, and serves selectors and stopping rules.
"""

import math

import numpy as np

from cct.arrays import Floats
from cct.kernel.compile import Record, step, vector_step
from cct.kernel.likelihood import add
from cct.kernel.structs import VECTOR, Lanes, Quadrature
from cct.kernel.vectors import filled, load, plus, store, times, total

# A rescaled posterior sums to the first, and no weight is below the second. The answers until the next
# rescaling cannot then take a weight down to the slow denormal numbers.
MASS, MIN_WEIGHT = 1e150, 1e-50
RULED_OUT = MASS * 1e-60
# The floors under weights and likelihoods are wrong by 1e-100 of the sum at most. They cannot show until
# the answers have shrunk that sum by nearly as much, and by then the posterior has been rebuilt.
SAFE_SHRINKAGE = 1e-80

TIE = 1e-9  # classes whose masses differ by less than this share are equally likely, and the higher one wins
NO_MASS = 1e-100  # where all of a class has been ruled out


@step
def start_posterior(quadrature: Quadrature, lanes: Lanes, test: Record) -> None:
    """Sets the lane's posterior to the prior, with all its nodes live."""
    test.rescale, test.logged = 1.0, 0
    test.min_mass = SAFE_SHRINKAGE if len(quadrature.log_prior) else 0.0
    test.live_start, test.live_stop = 0, lanes.posterior.shape[1]
    posterior = lanes.posterior[test.lane]
    for point in range(len(posterior)):
        posterior[point] = quadrature.prior[point]


@step
def posterior_mean(quadrature: Quadrature, lanes: Lanes, test: Record) -> float:
    """Multiplies the new answers into the posterior, and returns its mean."""
    posterior, rows = lanes.posterior[test.lane], lanes.rows[test.lane]
    position, rescale = np.uint64(test.absorbed), test.rescale
    while True:
        if position & np.uint64(quadrature.rescale_mask) == 0:
            _rescale(posterior[test.live_start : test.live_stop], MASS * rescale)
            test.min_mass *= MASS * rescale
            if position >= quadrature.trim_from:
                _trim(posterior, test)
        mass, moment = _multiply(posterior, quadrature.likelihood[rows[position]], quadrature.nodes, test)
        position += np.uint64(1)
        if mass < test.min_mass:
            mass, moment = _rebuild(quadrature, lanes, test, position)
        rescale = 1 / mass
        if position == test.length:
            test.rescale = rescale
            return float(moment * rescale)


@step
def _rebuild(quadrature: Quadrature, lanes: Lanes, test: Record, answers: np.uint64) -> tuple[float, float]:
    """From the exact logs of the prior and of the first `answers`. Returns the sum and the first moment."""
    logs, posterior = lanes.log_posterior[test.lane], lanes.posterior[test.lane]
    if test.logged == 0:
        for point in range(len(logs)):
            logs[point] = quadrature.log_prior[point]
    for row in lanes.rows[test.lane, test.logged : answers]:
        add(logs, quadrature.log_likelihood[row])
    test.logged, test.min_mass = answers, MASS * SAFE_SHRINKAGE
    highest, mass, moment = -math.inf, 0.0, 0.0
    for log in logs:
        highest = max(highest, log)
    for point in range(len(logs)):
        posterior[point] = max(MASS * math.exp(logs[point] - highest), MIN_WEIGHT)
        mass, moment = mass + posterior[point], moment + posterior[point] * quadrature.nodes[point]
    return mass, moment


@vector_step
def _rescale(posterior: Floats, factor: float) -> None:
    for point in range(len(posterior)):
        posterior[point] = max(posterior[point] * factor, MIN_WEIGHT)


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
    """Returns the posterior's standard deviation. `test.estimate` must hold its mean."""
    posterior, mean, squares = lanes.posterior[test.lane], test.estimate, 0.0
    for point in range(len(posterior)):
        squares += posterior[point] * (quadrature.nodes[point] - mean) ** 2
    return math.sqrt(squares * test.rescale)


@step
def likeliest_class(quadrature: Quadrature, lanes: Lanes, test: Record) -> tuple[int, float]:
    """Returns the class with the most posterior mass, and the posterior probability of the others."""
    _weigh_classes(quadrature, lanes, test)
    masses, best, others = lanes.masses, 0, 0.0
    for candidate in range(1, len(masses)):
        is_better = masses[candidate] >= (1 - TIE) * masses[best]
        others += masses[best] if is_better else masses[candidate]
        best = candidate if is_better else best
    return best, float(others * test.rescale)


@step
def log_odds(quadrature: Quadrature, lanes: Lanes, test: Record, statistics: Floats) -> None:
    """Writes into `statistics` the posterior log odds that theta lies above each cut."""
    _weigh_classes(quadrature, lanes, test)
    masses, above, below = lanes.masses, NO_MASS, NO_MASS
    for cut in range(len(statistics) - 1, -1, -1):
        above += masses[cut + 1]
        statistics[cut] = above
    for cut in range(len(statistics)):
        below += masses[cut]
        statistics[cut] = math.log(statistics[cut] / below)


@step
def _weigh_classes(quadrature: Quadrature, lanes: Lanes, test: Record) -> None:
    posterior, starts = lanes.posterior[test.lane], quadrature.class_starts
    for class_number in range(len(lanes.masses)):
        sums = filled(0.0)
        for at in range(starts[class_number], starts[class_number + 1], VECTOR):
            sums = plus(sums, load(posterior, at))
        lanes.masses[class_number] = total(sums)
