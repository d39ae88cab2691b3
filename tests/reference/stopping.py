"""When a test ends, and with which class.

A stopping rule judges one cut. `decide` puts the verdicts on all the cuts together.
"""

import math
from typing import NamedTuple

from tests.reference.design import is_above

# Answers that cancel leave the statistic on the midpoint, but for rounding.
ROUNDING = 1e-12


class Verdict(NamedTuple):
    settled_above: bool
    settled_below: bool
    passes_if_forced: bool


class Decision(NamedTuple):
    decision: int
    forced: bool


def wald_limits(design):
    alpha = design.alpha
    beta = alpha if design.beta is None else design.beta
    return math.log(beta) - math.log(1 - alpha), math.log(1 - beta) - math.log(alpha)


def wald_verdict(statistic, estimate, cut, design):
    lower, upper = wald_limits(design)
    by_estimate = design.forced_decision == "estimate"
    passes = is_above(estimate.theta, cut) if by_estimate else statistic >= (lower + upper) / 2 - ROUNDING
    return Verdict(statistic >= upper, statistic <= lower, passes)


def sprt(likelihood, estimate, cut, design):
    return wald_verdict(likelihood.llr(cut, design.delta), estimate, cut, design)


STOPPING_RULES = {"sprt": sprt}


def decide(likelihood, estimate, design, items_left):
    """The decision, or None if the test goes on."""
    verdicts = [STOPPING_RULES[design.stop](likelihood, estimate, cut, design) for cut in design.cuts]
    length = len(likelihood.rows)
    if length >= design.min_items:
        above_the_cut_below = [True, *(verdict.settled_above for verdict in verdicts)]
        below_the_cut_above = [*(verdict.settled_below for verdict in verdicts), True]
        for decision in range(len(verdicts) + 1):
            if above_the_cut_below[decision] and below_the_cut_above[decision]:
                return Decision(decision, forced=False)
    if length >= design.max_items or not items_left:
        return Decision(sum(verdict.passes_if_forced for verdict in verdicts), forced=True)
    return None
