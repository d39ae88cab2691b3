"""One examinee's test by a point selector, without exposure or content control."""

import math
from typing import NamedTuple

from tests.reference.estimates import Estimate, Likelihood, estimate
from tests.reference.selectors import best_first, criterion, rule_in_force
from tests.reference.stopping import decide


class Outcome(NamedTuple):
    rows: list
    estimate: Estimate
    decision: int
    forced: bool


def administer(bank, design, answers):
    """`answers` has a response for every bank row, or -1 where the item cannot be given."""
    unused = {row for row, response in enumerate(answers) if response >= 0}
    given, lowest_se = [], math.inf
    while True:
        likelihood = Likelihood(bank, given, [answers[row] for row in given])
        current = estimate(likelihood, design)
        if ending := decide(likelihood, current, design, unused):
            return Outcome(given, current, *ending)
        lowest_se = min(lowest_se, current.se)
        values = criterion(rule_in_force(design, lowest_se), bank, current.theta, design)
        given.append(best_first(values, unused)[0])
        unused.remove(given[-1])
