"""What each selector maximises: one value for every item of the bank."""

from functools import lru_cache

import numpy as np
from scipy.integrate import simpson

from tests.reference.design import is_above
from tests.reference.estimates import dense_grid


def fi_bound(bank, theta, cut, delta):
    return bank.information(cut)


def fi_ability(bank, theta, cut, delta):
    return bank.information(theta)


def fi_middle(bank, theta, cut, delta):
    return bank.information((theta + cut) / 2)


def kl_bound(bank, theta, cut, delta):
    return bank.expected_llr(cut + delta, cut, delta)


def kl_estimated(bank, theta, cut, delta):
    side = 1 if is_above(theta, cut) else -1
    return side * bank.expected_llr(cut + side * delta, cut, delta)


def elr(bank, theta, cut, delta):
    side = 1 if is_above(theta, cut) else -1
    return side * bank.expected_llr(theta, cut, delta)


def mean_elr(bank, grid, log_p, cut, delta, sign):
    return sign * np.einsum("jkt,jk->jt", np.exp(log_p), bank.llr(cut, delta))


def mean_information(bank, grid, log_p, cut, delta, sign):
    return bank.information(grid).T


def mean_kl(bank, grid, log_p, cut, delta, sign):
    other = bank.log_probabilities(cut - sign * delta)[:, :, None]
    with np.errstate(invalid="ignore"):  # a category that an item lacks
        return np.nansum(np.exp(log_p) * (log_p - other), axis=1)


# What is averaged, as (items, thetas), on the side `sign` of the cut.
OVER_POSTERIOR = {"posterior-elr": mean_elr, "posterior-fi": mean_information, "posterior-kl": mean_kl}


@lru_cache(maxsize=8)
def on_grid(rule, bank, low, high, cut, delta, sign):
    return OVER_POSTERIOR[rule](bank, *dense_grid(bank, low, high)[:2], cut, delta, sign)


def posterior_mean(rule, likelihood, cut, design):
    # The sign jumps at the cut, so each side has its own grid.
    sides = {-1: (design.range[0], cut), 1: (cut, design.range[1])}
    posteriors = {sign: likelihood.log_posterior(design.prior, *ends) for sign, ends in sides.items()}
    top = max(log_density.max() for _, log_density in posteriors.values())
    total = mass = 0
    for sign, (grid, log_density) in posteriors.items():
        density, step = np.exp(log_density - top), grid[1] - grid[0]
        values = on_grid(rule, likelihood.bank, *sides[sign], cut, design.delta, sign)
        total += simpson(density * values, dx=step)
        mass += simpson(density, dx=step)
    return total / mass


CRITERIA = {
    "fi-bound": fi_bound,
    "fi-ability": fi_ability,
    "fi-middle": fi_middle,
    "kl-bound": kl_bound,
    "kl-estimated": kl_estimated,
    "elr": elr,
}
# The rule before and after the standard error first falls below `switch_se`.
HYBRIDS = {
    "fi-ability-hybrid": ("fi-ability", "elr"),
    "kl-estimated-hybrid": ("kl-estimated", "elr"),
}
# Those that need only the estimate. `elr-true` is `elr` given the true theta; `random` has no criterion.
POINT_SELECTORS = (*CRITERIA, *HYBRIDS)
LISTED = ("form", "multistage")
SELECTORS = (*POINT_SELECTORS, *OVER_POSTERIOR, "elr-true", "random", "a-stratified", *LISTED)


def nearness_by_strata(bank, theta, length, design):
    """Items of another stratum than the one that is due come after all of its own."""
    locations = [np.mean(item.steps or item.b) for item in bank.items]
    dealt = {
        row: at % design.strata for at, row in enumerate(sorted(range(len(bank)), key=locations.__getitem__))
    }
    by_slope = sorted(range(len(bank)), key=lambda row: (bank.slopes[row], dealt[row]))
    strata = np.array([by_slope.index(row) * design.strata // len(bank) for row in range(len(bank))])
    due = length * design.strata // min(design.max_items, len(bank))
    return -abs(theta - np.array(locations)) - 100 * abs(strata - due)


def rule_in_force(design, lowest_se):
    """The name of the criterion to use, given the lowest standard error that the test has had."""
    before, after = HYBRIDS.get(design.selector, (design.selector, design.selector))
    return after if lowest_se < design.switch_se else before


def criterion(rule, bank, theta, design):
    return CRITERIA[rule](bank, theta, design.nearest_cut(theta), design.delta)


def best_first(values, rows):
    return sorted(rows, key=lambda row: (-values[row], row))
