"""Answer: a recorded response, or one drawn from the exact item model."""

import math

import numpy as np

from cct.arrays import Floats
from cct.bank import GRADED, LOGISTIC
from cct.kernel.compile import Record, fused_step, step
from cct.kernel.draws import mix, to_unit
from cct.layout import Examinees, Items, Lanes

ROUGHNESS = 2e-4  # the cubic below is within 8e-5 of exp on [0, log 2]


@step
def answer(items: Items, examinees: Examinees, lanes: Lanes, test: Record) -> int:
    """The response is the number of k for which a uniform draw falls below P(k or more)."""
    if len(examinees.recorded):
        return int(examinees.recorded[test.simulee, test.current])
    item = items.records[test.current]
    chance = to_unit(mix(test.answer_key, item.origin))
    if item.family == LOGISTIC:
        return _logistic(item.a * (item.b - test.theta), chance - item.c, item.span)
    steps = items.steps[test.current, : item.categories - 1]
    if item.family == GRADED:
        return _graded(item.a, steps, test.theta, chance)
    return _partial_credit(item.a, steps, test.theta, chance, lanes.weights)


@fused_step
def _logistic(exponent: float, chance: float, span: float) -> int:
    """Whether chance < span / (1 + exp(exponent)). A rough exponential settles all but one draw in 2,000."""
    exponent = min(max(exponent, -700.0), 700.0)
    doublings = np.floor(exponent * (1 / math.log(2)))
    rest = exponent - doublings * math.log(2)
    power_of_two = np.int64((int(doublings) + 1023) << 52).view(np.float64)
    rough = power_of_two * (0.99992522 + rest * (1.00387557 + rest * (0.47052942 + rest * 0.23429053)))
    if abs(chance * (1 + rough) - span) > ROUGHNESS * span:
        return int(chance * (1 + rough) < span)
    return int(chance * (1 + math.exp(exponent)) < span)


@step
def _graded(a: float, thresholds: Floats, theta: float, chance: float) -> int:
    reach = theta - math.log(chance / (1 - chance)) / a
    response = 0
    for threshold in thresholds:
        response += int(threshold < reach)
    return response


@step
def _partial_credit(a: float, steps: Floats, theta: float, chance: float, weights: Floats) -> int:
    weights[0] = largest = 0.0
    for k in range(len(steps)):
        weights[k + 1] = weights[k] + a * (theta - steps[k])
        largest = max(largest, weights[k + 1])
    total = 0.0
    for k in range(len(steps), -1, -1):
        total += math.exp(weights[k] - largest)
        weights[k] = total
    response = 0
    for k in range(len(steps)):
        response += int(chance * total < weights[k + 1])
    return response
