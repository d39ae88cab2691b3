"""Estimates of theta: the exact global MLE, and the EAP by a dense Simpson rule."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.integrate import simpson
from scipy.optimize import brentq

from tests.reference.design import distribution


class Estimate(NamedTuple):
    theta: float
    se: float


@lru_cache(maxsize=4)
def dense_grid(bank, low, high):
    """Thetas too close for a peak to hide between them, and [row, response] curves of log P and its slope."""
    step = min(0.01, 0.1 / bank.steepness)
    grid = np.linspace(low, high, 2 * math.ceil((high - low) / step / 2) + 1)
    log_p, derivative = bank.log_probabilities_and_derivatives(grid)
    return grid, np.moveaxis(log_p, 0, -1).copy(), np.moveaxis(derivative, 0, -1).copy()


@lru_cache(maxsize=4)
def log_prior_on_grid(bank, prior, theta_min, theta_max):
    # The grid ends where a uniform prior does, because Simpson's rule cannot cross a jump.
    low, high = np.clip(distribution(prior).support(), theta_min, theta_max)
    grid = dense_grid(bank, low, high)[0]
    return low, high, distribution(prior).logpdf(np.clip(grid, low + 1e-12, high - 1e-12))


class Likelihood:
    """The responses given so far to some rows of a bank."""

    def __init__(self, bank, rows, responses):
        self.bank, self.rows, self.responses = bank, list(rows), list(responses)

    @cached_property
    def given(self):
        return self.bank.subset(self.rows)

    def _total(self, by_item_and_category):
        return by_item_and_category[..., range(len(self.rows)), self.responses].sum(axis=-1)

    def log(self, theta):
        return self._total(self.given.log_probabilities(theta))

    def derivative(self, theta):
        return self._total(self.given.log_probabilities_and_derivatives(theta)[1])

    def llr(self, cut, delta):
        return self._total(self.given.llr(cut, delta)) if self.rows else 0.0

    def standard_error(self, theta):
        information = self.given.information(theta).sum()
        return 1 / math.sqrt(information) if information > 0 else math.inf

    def peaks(self, low, high):
        """Both ends, and every local maximum between them."""
        grid, _, derivatives = dense_grid(self.bank, low, high)
        rising = derivatives[self.rows, self.responses].sum(axis=0) > 0
        tops = np.flatnonzero(rising[:-1] & ~rising[1:])
        return np.array([low, *(self._top_between(grid[i], grid[i + 1]) for i in tops), high])

    def _top_between(self, left, right):
        # On a plateau the derivative is rounding noise, and its signs need not repeat.
        if self.derivative([left, right]).prod() >= 0:
            return max(left, right, key=self.log)
        return brentq(self.derivative, left, right, xtol=1e-10)


def mle(likelihood, design):
    if not any(likelihood.responses):
        theta = design.theta_min
    elif (likelihood.responses == likelihood.given.categories - 1).all():
        theta = design.theta_max
    else:
        peaks = likelihood.peaks(design.theta_min, design.theta_max)
        theta = peaks[likelihood.log(peaks).argmax()]
    return Estimate(theta, likelihood.standard_error(theta))


def eap(likelihood, design):
    bank = likelihood.bank
    low, high, log_prior = log_prior_on_grid(bank, design.prior, design.theta_min, design.theta_max)
    grid, log_p, _ = dense_grid(bank, low, high)
    log_posterior = log_prior + log_p[likelihood.rows, likelihood.responses].sum(axis=0)
    density = np.exp(log_posterior - log_posterior.max())
    density /= simpson(density)
    mean = simpson(grid * density)
    return Estimate(mean, math.sqrt(simpson((grid - mean) ** 2 * density)))


ESTIMATORS = {"mle": mle, "eap": eap}


def estimate(likelihood, design):
    if not likelihood.rows:
        return Estimate(design.start_theta, math.inf)
    return ESTIMATORS[design.estimator](likelihood, design)
