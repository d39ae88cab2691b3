"""Follow a path that the product took, and check each step from where the product stood.

Running both simulators and comparing the ends would not do: one near-tie sends them down different paths.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tests.reference.estimates import Estimate, Likelihood, estimate
from tests.reference.selectors import best_first, criterion, rule_in_force
from tests.reference.stopping import decide

TOLERANCES = {
    # The documented worst case, wherever the standard error is below 1.
    "mle": 0.002,
    # Elsewhere, and between two peaks, heights are compared. A quartic on a step of 0.25 / slope misses
    # an item's log-probability by about 1e-6, and these tests have a few dozen items.
    "mle log-likelihood": 1e-4,
    # Relative. A cubic through tabulated information is this good even in a 3PL item's tail.
    "mle se": 1e-3,
    # No bound is documented for the posterior mean and SD, so they are held to the MLE's.
    "eap": 0.002,
    "eap se": 0.002,
    # Likelihood ratios are exact: this is rounding.
    "llr": 1e-9,
    # Relative. A cubic on a step of 0.125 / slope misses exp(2 z), the steepest tail of any criterion,
    # by 3/128 * 0.25^4 = 1e-4, and two items are compared.
    "interpolated pick": 2e-4,
    "exact pick": 1e-9,
}
READ_AT_THE_CUT = {"fi-bound", "kl-bound", "kl-estimated"}
# Criteria and information are sums of terms of order 1, so below this they are rounding.
NEGLIGIBLE = 1e-12


class Path(NamedTuple):
    """What the product reports for one simulee: arrays by position, then the outcome."""

    rows: list
    responses: list
    theta_hats: list
    llrs: list
    theta_hat: float
    theta_se: float
    decision: int
    forced: bool


class Walker:
    """Checks the paths of one condition. `errors` keeps what was measured, by the name of its tolerance."""

    def __init__(self, bank, design):
        self.bank, self.design = bank, design
        self.errors = defaultdict(list)

    def within(self, name, error, detail):
        self.errors[name].append(error)
        assert error <= TOLERANCES[name], f"{name} is off by {error:.3g}: {detail}"

    def walk(self, path, answerable):
        design = self.design
        unused, put_out = set(answerable), set()
        likelihood = Likelihood(self.bank, [], [])
        current = estimate(likelihood, design)
        lowest_se = math.inf
        for step, row in enumerate(path.rows):
            assert decide(likelihood, current, design, len(unused)) is None, f"should stop after {step} items"
            assert row in unused, f"row {row} is given twice, or has no answer"
            put_out = self.check_pick(row, unused, put_out, current.theta, lowest_se)
            unused.remove(row)
            likelihood = Likelihood(self.bank, path.rows[: step + 1], path.responses[: step + 1])
            current = ESTIMATE_CHECKS[design.estimator](self, likelihood, path.theta_hats[step])
            lowest_se = min(lowest_se, current.se)
            llr = likelihood.llr(design.nearest_cut(current.theta), design.delta)
            self.within("llr", abs(path.llrs[step] - llr), f"{path.llrs[step]} for {llr}")
        assert path.theta_hat == current.theta, "the final estimate is not the path's last"
        if path.rows:
            self.check_standard_error(path.theta_se, current.se)
        ending = decide(likelihood, current, design, len(unused))
        assert (path.decision, path.forced) == ending, f"should end with {ending}"

    def check_mle(self, likelihood, theta):
        design = self.design
        exact = estimate(likelihood, design)
        detail = f"{theta} for {exact} after {len(likelihood.rows)} items"
        assert design.theta_min <= theta <= design.theta_max, detail
        if not any(likelihood.responses) or (likelihood.responses == likelihood.given.categories - 1).all():
            assert theta == exact.theta, f"an extreme pattern takes the end of the range: {detail}"
        elif exact.se < 1 and self.nearest_peak(likelihood, theta, exact.theta) == exact.theta:
            self.within("mle", abs(theta - exact.theta), detail)
        else:
            self.within("mle log-likelihood", likelihood.log(exact.theta) - likelihood.log(theta), detail)
        return Estimate(theta, likelihood.standard_error(theta))

    def nearest_peak(self, likelihood, theta, highest_peak):
        if abs(theta - highest_peak) <= TOLERANCES["mle"]:
            return highest_peak
        peaks = likelihood.peaks(self.design.theta_min, self.design.theta_max)
        return peaks[np.abs(peaks - theta).argmin()]

    def check_eap(self, likelihood, theta):
        exact = estimate(likelihood, self.design)
        self.within(
            "eap", abs(theta - exact.theta), f"{theta} for {exact} after {len(likelihood.rows)} items"
        )
        return Estimate(theta, exact.se)

    def check_standard_error(self, se, exact):
        if self.design.estimator == "eap":
            self.within("eap se", abs(se - exact), f"{se} for {exact}")
        elif not (se**-2 < NEGLIGIBLE and exact**-2 < NEGLIGIBLE):
            self.within("mle se", abs(se / exact - 1), f"{se} for {exact}")

    def check_pick(self, row, unused, put_out, theta, lowest_se):
        """Returns the rows that exposure control has put out, or None once the path no longer tells."""
        design = self.design
        slack = TOLERANCES["eap se"] if design.estimator == "eap" else TOLERANCES["mle se"] * design.switch_se
        rule = rule_in_force(design, lowest_se - slack)
        if put_out is None:
            return None
        if rule != rule_in_force(design, lowest_se + slack):
            # A hybrid this close to its switch may be on either rule.
            return None
        if unused <= put_out:
            put_out = set()
        assert row not in put_out, f"row {row} was put out by exposure control"
        ranking = Ranking(self.bank, design, rule, theta, unused - put_out)
        return PICK_CHECKS[design.exposure](self, ranking, row, put_out)

    def check_among_best(self, ranking, row, count):
        rivals = [other for other in ranking.rows if other != row]
        twins_ahead = [other for other in rivals if other < row and ranking.identical(other, row)]
        others = [other for other in rivals if not ranking.identical(other, row)]
        assert len(twins_ahead) < count, f"row {row} is given before its twins {twins_ahead}"
        # If this rival is really better too, the pick is not among the best `count`.
        for rival in others[count - len(twins_ahead) - 1 :][:1]:
            detail = f"{ranking.rule} at {ranking.theta} gives row {row} before row {rival}"
            self.within(ranking.tolerance_name, max(0, ranking.lead(rival, row)), detail)

    def check_best(self, ranking, row, put_out):
        self.check_among_best(ranking, row, 1)
        return put_out

    def check_randomesque(self, ranking, row, put_out):
        self.check_among_best(ranking, row, self.design.group_size)
        return put_out

    def check_randomesque_discard(self, ranking, row, put_out):
        size = self.design.group_size
        self.check_among_best(ranking, row, size)
        group, rest = ranking.rows[:size], ranking.rows[size:]
        if any(ranking.too_close_to_call(inside, outside) for inside in group for outside in rest[:size]):
            return None
        return put_out | set(group)

    def check_sympson_hetter(self, ranking, row, put_out):
        """Every better item was refused, so it must not appear later."""
        if self.design.exposure_cap >= 1:
            return self.check_best(ranking, row, put_out)
        if self.design.reserve_items < self.design.max_items:
            # Without an item that is never refused, all may have been put out and come back unseen.
            return None
        better = ranking.rows[: ranking.rows.index(row)]
        return put_out | {other for other in better if not ranking.too_close_to_call(other, row)}


ESTIMATE_CHECKS = {"mle": Walker.check_mle, "eap": Walker.check_eap}
PICK_CHECKS = {
    "none": Walker.check_best,
    "randomesque": Walker.check_randomesque,
    "randomesque-discard": Walker.check_randomesque_discard,
    "sympson-hetter": Walker.check_sympson_hetter,
}


class Ranking:
    """The available rows, best first by the exact criterion at the product's own estimate."""

    def __init__(self, bank, design, rule, theta, available):
        self.bank, self.design, self.rule, self.theta = bank, design, rule, theta
        self.values = criterion(rule, bank, theta, design)
        self.rows = best_first(self.values, available)
        self.tolerance_name = "exact pick" if rule in READ_AT_THE_CUT else "interpolated pick"
        self.sizes = np.abs(self.values)
        if rule == "elr":
            # The ELR passes through 0 near the cut, so its error is relative to its size one cell away.
            cell = min(0.05, 0.125 / bank.steepness)
            nearby = bank.expected_llr([theta - cell, theta + cell], design.nearest_cut(theta), design.delta)
            self.sizes = np.abs(nearby).max(axis=0)

    def identical(self, row, other):
        return self.bank.items[row] == self.bank.items[other]

    def lead(self, row, other):
        """How much better `row` is than `other`, relative to their size."""
        gap = self.values[row] - self.values[other]
        return gap / max(self.sizes[row], self.sizes[other]) if abs(gap) > NEGLIGIBLE else 0.0

    def too_close_to_call(self, row, other):
        return (
            not self.identical(row, other) and abs(self.lead(row, other)) <= TOLERANCES[self.tolerance_name]
        )
