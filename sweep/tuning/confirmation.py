"""Tests a search's candidates on simulees that it never saw."""

import math
from statistics import NormalDist
from typing import NamedTuple

from cct.settings import HELD_OUT
from sweep.tuning.batches import Batch, Steps
from sweep.tuning.goal import Goal
from sweep.tuning.ranges import Point
from sweep.tuning.trial import Trial

# Each attempt's chance of clearing a design that breaks a limit. They add up to 5%.
FALSE_CLEARANCES = (0.025, 0.0125, 0.0075, 0.005)
FIRST_QUANTILE = NormalDist().inv_cdf(1 - FALSE_CLEARANCES[0])


class Findings(NamedTuple):
    """What a search ends with."""

    # In the order to try them. They are fixed before the first attempt, so the chances above hold.
    candidates: list[Point]
    nearest: Trial | None  # of the search's large trials, the nearest to meeting the limits


class Outcome(NamedTuple):
    trial: Trial | None  # the winner's confirmation, or else the nearest miss
    is_winner: bool
    tail: float  # that its verdicts were reached with
    rival: Trial | None = None  # far better than the winner, and within the limits, but not beyond doubt


def confirm(findings: Findings, goal: Goal, n: int) -> Steps[Outcome]:
    misses = []
    for point, tail in zip(findings.candidates, FALSE_CLEARANCES, strict=False):
        for trial in (yield Batch([point], n, HELD_OUT)):
            is_measured = not math.isnan(trial.value(goal.minimize))
            if is_measured and all(one.is_met for one in trial.verdicts(goal.limits, tail)):
                return Outcome(trial, True, tail)
            misses.append(Outcome(trial, False, tail))
    return min(
        reversed(misses),
        key=lambda miss: sum(map(miss.trial.shortfall, goal.limits)) if miss.trial else math.inf,
        default=Outcome(findings.nearest, False, FALSE_CLEARANCES[0]),
    )
