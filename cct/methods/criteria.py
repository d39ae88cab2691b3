"""The formulas of the item selection criteria.

A criterion takes (theta, bank, cut, delta), where theta holds estimates of shape (points,), and returns
scores of shape (points, items). The highest unused item wins. It is smooth except at the cut.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cct.arrays import Floats
from cct.irt import models
from cct.irt.bank import Bank

CUT_TOLERANCE = 1e-9  # an estimate this close to the cut counts as above it

Formula = Callable[[Floats, Bank, float, float], Floats]


@lru_cache(1)  # conditions come bank by bank, and cut by cut
def log_likelihood_ratios(bank: Bank, cut: float, delta: float) -> Floats:
    """log P(k | cut + delta) - log P(k | cut - delta), as (categories, items)."""
    logs = models.log_probabilities(bank, np.array([cut - delta, cut + delta]))
    ratios: Floats = logs[:, 1] - logs[:, 0]
    ratios.flags.writeable = False  # as it is remembered
    return ratios


def expected_ratio(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """The expected log-likelihood ratio at theta: Nydick's (2016) equation 7."""
    ratios = log_likelihood_ratios(bank, cut, delta)
    if len(ratios) == 2:
        return models.dichotomous_mean(bank, theta, ratios)
    return np.asarray(np.einsum("kpi,ki->pi", models.probabilities(bank, theta), ratios))


def side(theta: Floats, cut: float) -> Floats:
    return np.where(theta >= cut - CUT_TOLERANCE, 1.0, -1.0)


def fi_bound(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    return models.information(bank, np.full_like(theta, cut))


def fi_ability(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    return models.information(bank, theta)


def kl_bound(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    return expected_ratio(np.full_like(theta, cut + delta), bank, cut, delta)


def kl_estimated(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    return elr(cut + side(theta, cut) * delta, bank, cut, delta)


def elr(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    scores = expected_ratio(theta, bank, cut, delta)
    scores *= side(theta, cut)[:, None]
    return scores


def kl_other_side(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    """Of theta, against the end of the indifference region that lies across the cut."""
    logs = models.log_probabilities(bank, theta)
    ends = models.log_probabilities(bank, np.array([cut + delta, cut - delta]))
    return np.asarray((np.exp(logs) * (logs - ends[:, (side(theta, cut) > 0).astype(int)])).sum(axis=0))


def no_preference(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    return np.zeros((len(theta), len(bank)))


@dataclass(frozen=True)
class Criterion:
    """A formula and what it depends on, which decides how finely and how often it is tabulated."""

    formula: Formula
    is_constant: bool = False  # on each side of the cut
    uses_cut: bool = True
    uses_side: bool = False
    uses_delta: bool = False
    over_posterior: bool = False  # averaged over the posterior, and not read at one theta
