"""When a test ends, and with which class.

A stopping rule judges one cut. `decide` puts the verdicts on all the cuts together.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.integrate import simpson
from scipy.special import ndtr, ndtri

from tests.reference.design import is_above
from tests.reference.estimates import Objective
from tests.reference.selectors import best_first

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


def limits_at(length, design):
    if not callable(design.stop):
        return wald_limits(design)
    lengths = np.arange(1, design.max_items + 1)
    pair = design.stop(lengths, design.alpha, design.beta or design.alpha)
    return [np.broadcast_to(one, lengths.shape)[length - 1] for one in pair]


def limits_verdict(statistic, length, estimate, cut, design):
    lower, upper = limits_at(length, design)
    middle = (lower + upper) / 2 if math.isfinite(upper - lower) else 0
    by_estimate = design.forced_decision == "estimate"
    passes = is_above(estimate.theta, cut) if by_estimate else statistic >= middle - ROUNDING
    return Verdict(statistic >= upper, statistic <= lower, passes)


def llrs(likelihood, estimate, design):
    return [likelihood.llr(cut, design.delta) for cut in design.cuts]


def glrs(likelihood, estimate, design):
    peaks = Objective(likelihood, *design.range).peaks
    statistics = []
    for cut in design.cuts:
        thetas = np.append(peaks, [cut - design.delta, cut + design.delta])
        heights = likelihood.log(thetas)
        statistics.append(heights[thetas >= thetas[-1]].max() - heights[thetas <= thetas[-2]].max())
    return statistics


def class_shares(likelihood, design):
    parts = [
        likelihood.log_posterior(design.prior, *ends)
        for ends in pairwise((design.range[0], *design.cuts, design.range[1]))
    ]
    top = max(logs.max() for _, logs in parts)
    masses = np.array([simpson(np.exp(logs - top), x=grid) for grid, logs in parts])
    return masses / masses.sum()


def log_odds(likelihood, estimate, design):
    shares = class_shares(likelihood, design)
    return [math.log(shares[cut:].sum() / shares[:cut].sum()) for cut in range(1, len(shares))]


def distances(likelihood, estimate, design):
    return [(estimate.theta - cut) / estimate.se for cut in design.cuts]


def by_posterior(likelihood, design, may_go_on, nudge):
    shares, length = class_shares(likelihood, design), len(likelihood.rows)
    best = int(shares.argmax())
    most = 1 - design.confidence if design.stop == "posterior" else design.thresholds[length - 1, best]
    if length >= design.min_items and 1 - shares[best] + nudge <= most:
        return Decision(best, forced=False)
    return None if may_go_on else Decision(best, forced=True)


def ci(likelihood, estimate, cut, design):
    reach = ndtri((1 + design.confidence) / 2) * estimate.se
    return Verdict(estimate.theta - reach > cut, estimate.theta + reach < cut, is_above(estimate.theta, cut))


def by_estimate(settled, estimate, cut):
    above = is_above(estimate.theta, cut)
    return Verdict(settled and above, settled and not above, above)


def se(likelihood, estimate, cut, design):
    return by_estimate(estimate.se < design.target_se, estimate, cut)


def fixed(likelihood, estimate, cut, design):
    return by_estimate(len(likelihood.rows) >= design.max_items, estimate, cut)


# A rule gives a statistic for each cut, or its verdict on one cut, or else it reads the classes' posterior.
CURTAILED = ("sprt", "glr")
STATISTICS = {
    "sprt": llrs,
    "glr": glrs,
    "likelihood-ratio": llrs,
    "log-odds": log_odds,
    "distance": distances,
}
VERDICTS = {"ci": ci, "se": se, "fixed": fixed}
BY_POSTERIOR = ("posterior", "optimal")
STOPPING_RULES = (*CURTAILED, *VERDICTS, *BY_POSTERIOR)


def is_sure(likelihood, above, cut, design, unused, to_come):
    """Whether today's side of one cut would stand after `to_come` more of the unused items."""
    bank, side = likelihood.bank, 1 if above else -1
    ratio, needed = side * likelihood.llr(cut, design.delta), side * sum(wald_limits(design)) / 2
    lead = ratio - (max(needed, 0) if design.stop == "glr" else needed)
    gains = side * bank.llr(cut, design.delta)
    if design.curtail == 1:
        worst = sorted(gains[row, : bank.categories[row]].min() for row in unused)
        return lead + sum(worst[:to_come]) > -side * ROUNDING
    rows = best_first(bank.information(cut), unused)[:to_come]
    chances = bank.probabilities(cut - side * design.delta)
    means = (chances * gains).sum(axis=1)
    variances = (chances * (gains - means[:, None]) ** 2).sum(axis=1)
    ahead, behind = max(variances[rows].sum(), 1e-300), variances[list(likelihood.rows)].sum()
    at_the_edge = ndtr((lead + means[rows].sum()) / math.sqrt(ahead))
    drift = (ratio - (1 + max(side * cut, 0)) * math.sqrt(behind)) / behind
    as_so_far = ndtr((lead + drift * ahead) / math.sqrt(ahead + ahead**2 / behind))
    return min(at_the_edge, as_so_far) >= design.curtail


def decide(likelihood, estimate, design, unused, nudges=0.0):
    """The decision, or None if the test goes on. `nudges` are added to the statistics, one for each cut."""
    length = len(likelihood.rows)
    if not length:
        return None
    if design.stop in BY_POSTERIOR:
        return by_posterior(likelihood, design, length < design.max_items and unused, nudges)
    if design.statistic in STATISTICS:
        statistics = np.add(STATISTICS[design.statistic](likelihood, estimate, design), nudges)
        by_cut = list(zip(statistics, design.cuts, strict=True))
        verdicts = [limits_verdict(statistic, length, estimate, cut, design) for statistic, cut in by_cut]
    else:
        verdicts = [VERDICTS[design.stop](likelihood, estimate, cut, design) for cut in design.cuts]
    if length >= design.min_items:
        above_the_cut_below = [True, *(verdict.settled_above for verdict in verdicts)]
        below_the_cut_above = [*(verdict.settled_below for verdict in verdicts), True]
        for decision in range(len(verdicts) + 1):
            if above_the_cut_below[decision] and below_the_cut_above[decision]:
                return Decision(decision, forced=False)
    sides = [verdict.passes_if_forced for verdict in verdicts]
    to_come = min(design.max_items - length, len(unused))
    if not to_come:
        return Decision(sum(sides), forced=True)
    may_curtail = design.curtail and design.stop in CURTAILED and length >= design.min_items
    if (
        may_curtail
        and sides == sorted(sides, reverse=True)
        and all(
            is_sure(likelihood, above, cut, design, unused, to_come)
            for cut, above in zip(design.cuts, sides, strict=True)
        )
    ):
        return Decision(sum(sides), forced=False)
    return None
