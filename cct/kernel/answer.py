"""Answer: a recorded response, or one drawn from the exact item model."""

import math

from cct.arrays import Floats
from cct.bank import GRADED, LOGISTIC
from cct.kernel.compile import Record, step
from cct.kernel.draws import mix, to_unit
from cct.layout import Examinees, Items, Lanes


@step
def answer(items: Items, examinees: Examinees, lanes: Lanes, test: Record) -> int:
    """The response is the number of k for which a uniform draw falls below P(k or more)."""
    if len(examinees.recorded):
        return int(examinees.recorded[test.simulee, test.current])
    item = items.records[test.current]
    chance = to_unit(mix(test.answer_key, item.origin))
    if item.family == LOGISTIC:
        return int((chance - item.c) * _reciprocal_logistic(item.a * (test.theta - item.b)) < item.span)
    steps = items.steps[test.current, : item.categories - 1]
    if item.family == GRADED:
        return _graded(item.a, steps, test.theta, chance)
    return _partial_credit(item.a, steps, test.theta, chance, lanes.weights)


@step
def _reciprocal_logistic(z: float) -> float:
    return 1 + math.exp(min(-z, 700.0))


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
