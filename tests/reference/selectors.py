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


@lru_cache(maxsize=8)
def elr_on_grid(bank, low, high, cut, delta):
    return np.einsum("jkt,jk->jt", np.exp(dense_grid(bank, low, high)[1]), bank.llr(cut, delta))


def posterior_elr(likelihood, cut, design):
    # The sign jumps at the cut, so each side has its own grid.
    sides = {-1: (design.range[0], cut), 1: (cut, design.range[1])}
    posteriors = {sign: likelihood.log_posterior(design.prior, *ends) for sign, ends in sides.items()}
    top = max(log_density.max() for _, log_density in posteriors.values())
    total = mass = 0
    for sign, (grid, log_density) in posteriors.items():
        density, step = np.exp(log_density - top), grid[1] - grid[0]
        total += sign * simpson(
            density * elr_on_grid(likelihood.bank, *sides[sign], cut, design.delta), dx=step
        )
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
SELECTORS = (*POINT_SELECTORS, "posterior-elr", "elr-true", "random")


def rule_in_force(design, lowest_se):
    """The name of the criterion to use, given the lowest standard error that the test has had."""
    before, after = HYBRIDS.get(design.selector, (design.selector, design.selector))
    return after if lowest_se < design.switch_se else before


def criterion(rule, bank, theta, design):
    return CRITERIA[rule](bank, theta, design.nearest_cut(theta), design.delta)


def best_first(values, rows):
    return sorted(rows, key=lambda row: (-values[row], row))
