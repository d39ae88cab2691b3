"""Decides a cell's winner.

`confirm` judges a search's candidates on simulees that it never saw. Where a file of examinees is too small
to split, `survey` takes the place of both the search and the confirmation.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cct.settings import HELD_OUT
from cct.settings.simulees import ALL
from sweep.analysis.intervals import TAIL
from sweep.analysis.verdicts import first_beyond_doubt
from sweep.tuning.cells import TunedCell
from sweep.tuning.goal import Goal, Point
from sweep.tuning.trials import Batch, Steps, Trial

# Each attempt's chance of clearing a design that breaks a limit. They add up to 5%.
FALSE_CLEARANCES = (0.025, 0.0125, 0.0075, 0.005)
FIRST_QUANTILE = NormalDist().inv_cdf(1 - FALSE_CLEARANCES[0])

# Each round of a survey spreads designs over a region round the leader; its radius is a share of each range.
RADII = (0.5, 0.25, 0.1)
MOST_DESIGNS = 128  # in a round
REACHABLE = 5  # times the file's examinees: a design that more would be needed for is not put forward
FAR_BETTER = 0.1  # a design that is in doubt is named beside the winner, if it is better by this share


class Findings(NamedTuple):
    """What a search ends with: the designs to confirm, and a trial to report if there are none."""

    # In the order to try them. They are fixed before the first attempt, so the chances above hold.
    candidates: list[Point]
    nearest: Trial | None  # of the search's large trials, the nearest to meeting the limits


class Outcome(NamedTuple):
    """How the tuning of one cell ended: with a winner, with a nearest miss, or with no trial to show."""

    trial: Trial | None  # the winner's confirmation, or else the nearest miss
    is_winner: bool
    tail: float  # that its verdicts were reached with
    rival: Trial | None = None  # far better than the winner, and within the limits, but not beyond doubt


def confirm(findings: Findings, goal: Goal, n: int) -> Steps[Outcome]:
    """Tests the candidates in turn at size `n` on held-out simulees, until one meets the limits beyond doubt.

    If none does, the outcome is the nearest miss.
    """
    misses = []
    for point, tail in zip(findings.candidates, FALSE_CLEARANCES, strict=False):
        for trial in (yield Batch([point], n, HELD_OUT)):
            is_measured = not math.isnan(trial.value(goal.minimize))
            if is_measured and all(verdict.is_met for verdict in trial.verdicts(goal.limits, tail)):
                return Outcome(trial, True, tail)
            misses.append(Outcome(trial, False, tail))
    return min(
        reversed(misses),
        key=lambda miss: sum(map(miss.trial.shortfall, goal.limits)) if miss.trial else math.inf,
        default=Outcome(findings.nearest, False, FALSE_CLEARANCES[0]),
    )


def survey(cell: TunedCell, goal: Goal, n: int) -> Steps[Outcome]:
    """Searches a cell on a file that is too small to split, testing every design on all `n` of its examinees.

    None are left to confirm a winner on, so it is picked as `sweep choose` picks one: the margin grows with
    each better design that might have met the limits by luck.
    """
    box, centre = cell.box, np.full(len(cell.box), 0.5)
    trials: dict[bytes, Trial] = {}
    outcome = Outcome(None, False, TAIL)
    for number, radius in enumerate(RADII if box else RADII[:1]):
        points: list[Point] = [()]
        if box:
            low, high = box.region(centre, radius)
            # Not by the study's seed: the same answers should give the same winner.
            positions = low + (high - low) * box.spread((number,))
            points = cell.allowed(box.points(positions, 20 / radius), min(MOST_DESIGNS, 8 * 4 ** len(box)))
        for trial in (yield Batch(points, n, ALL)):
            results = np.array([trial.value(name) for name in goal.keys])
            if not np.isnan(results).any():  # designs with the same results are one chance to be fooled
                trials.setdefault(results.tobytes(), trial)
        if not trials:
            break
        outcome = _judged(sorted(trials.values(), key=lambda trial: trial.value(goal.minimize)), goal)
        if box and (leader := outcome.trial):
            centre = box.positions([leader.point])[0]
    return outcome


def _judged(trials: Sequence[Trial], goal: Goal) -> Outcome:
    """The trials come best first."""
    winner, tail = first_beyond_doubt(trials, lambda trial: trial.samples, goal.limits)
    hopeful = [trial for trial in trials if all(map(trial.meets, goal.limits))]
    if not hopeful:
        return Outcome(min(trials, key=lambda trial: sum(map(trial.shortfall, goal.limits))), False, tail)
    growths = [
        max((verdict.growth for verdict in trial.verdicts(goal.limits, tail)), default=0) for trial in hopeful
    ]
    reachable = max(REACHABLE, min(growths))
    best = next(trial for growth, trial in zip(growths, hopeful, strict=True) if growth <= reachable)
    if winner is None:
        return Outcome(best, False, tail)
    is_far_better = best.value(goal.minimize) < (1 - FAR_BETTER) * winner.value(goal.minimize)
    return Outcome(winner, True, tail, best if is_far_better else None)
