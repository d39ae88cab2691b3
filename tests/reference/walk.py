"""Follow a path that the product took, and check each step from where the product stood.

Running both simulators and comparing the ends would not do: one near-tie sends them down different paths.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from tests.reference.content import areas_due
from tests.reference.design import is_above
from tests.reference.estimates import Estimate, Likelihood, estimate, objective
from tests.reference.listed import Listed, panels_of, rows_of
from tests.reference.selectors import (
    LISTED,
    OVER_POSTERIOR,
    best_first,
    criterion,
    nearness_by_strata,
    posterior_mean,
    rule_in_force,
)
from tests.reference.stopping import BY_POSTERIOR, decide

WITHOUT_DELTA = ("fi-bound", "fi-ability", "fi-middle", "posterior-fi", "random", "a-stratified", *LISTED)
TOLERANCES = {
    # The documented worst case, wherever the standard error is below 1.
    "mle": 0.002,
    # Elsewhere, and between two peaks, heights are compared. A quartic on a step of 0.25 / slope misses
    # an item's log-probability by about 1e-6, and these tests have a few dozen items.
    "mle log-likelihood": 1e-4,
    # Relative. A cubic through tabulated information is this good even in a 3PL item's tail.
    "mle se": 1e-3,
    # The other maxima are held to the MLE's bounds.
    "map": 0.002,
    "map log-likelihood": 1e-4,
    "map se": 1e-3,
    "wle": 0.002,
    "wle log-likelihood": 1e-4,
    "wle se": 1e-3,
    # The difference of two heights.
    "glr": 2e-4,
    # No bound is documented for the posterior mean and SD, so they are held to the MLE's.
    "eap": 0.002,
    "eap se": 0.002,
    # A class's posterior probability, and its log odds. Numerics, in the manual, promises these.
    "posterior": 1e-4,
    "log-odds": 2e-3,
    # Likelihood ratios are exact: this is rounding.
    "llr": 1e-9,
    # Relative. A cubic on a step of 0.125 / slope misses exp(2 z), the steepest tail of any criterion,
    # by 3/128 * 0.25^4 = 1e-4, and two items are compared.
    "interpolated pick": 2e-4,
    "exact pick": 1e-9,
    # Relative. The ELR is about linear in theta, so this is the EAP's bound on a posterior of unit width.
    "posterior pick": 2e-3,
}
PICK_TOLERANCES = {
    "fi-bound": "exact pick",
    "kl-bound": "exact pick",
    "kl-estimated": "exact pick",
    "a-stratified": "exact pick",
    **dict.fromkeys(OVER_POSTERIOR, "posterior pick"),
}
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

    def walk(self, path, answerable, true_theta, *, is_cut_off=False):
        """The path must follow one of any parallel panels."""
        if self.design.selector not in LISTED:
            return self.follow(path, answerable, true_theta, None, is_cut_off)
        *others, last = (
            Listed(self.bank, self.design, stages, answerable) for stages in panels_of(self.bank, self.design)
        )
        for listed in others:
            with suppress(AssertionError):
                return self.follow(path, answerable, true_theta, listed, is_cut_off)
        return self.follow(path, answerable, true_theta, last, is_cut_off)

    def follow(self, path, answerable, true_theta, listed, is_cut_off):
        design = self.design
        unused, put_out = set(answerable), set()
        likelihood = Likelihood(self.bank, [], [])
        current = estimate(likelihood, design)
        lowest_se = math.inf
        first = [row for row in rows_of(filter(None, design.first_items.split(","))) if row in unused]
        for step, row in enumerate(path.rows):
            self.check_step(None, likelihood, current, unused, listed)
            assert row in unused, f"row {row} is given twice, or has no answer"
            if due := listed.waiting if listed else first:
                assert row == due.pop(0), f"row {row} is not the one that is listed"
            else:
                due = self.check_area(row, likelihood.rows, unused)
                theta = self.selection_theta(step, current.theta, true_theta)
                put_out = self.check_pick(row, due, put_out, likelihood, theta, lowest_se)
            unused.remove(row)
            likelihood = Likelihood(self.bank, path.rows[: step + 1], path.responses[: step + 1])
            check_estimate = self.check_eap if design.estimator == "eap" else self.check_maximum
            current = check_estimate(likelihood, path.theta_hats[step])
            lowest_se = min(lowest_se, current.se)
            llr = likelihood.llr(design.nearest_cut(current.theta), design.delta)
            if (
                design.statistic in ("sprt", "glr", "likelihood-ratio")
                or design.selector not in WITHOUT_DELTA
            ):
                self.within("llr", abs(path.llrs[step] - llr), f"{path.llrs[step]} for {llr}")
            else:
                assert np.isnan(path.llrs[step]), "there is no LLR where delta does not apply"
        assert path.theta_hat == current.theta, "the final estimate is not the path's last"
        if path.rows:
            self.check_standard_error(path.theta_se, current.se)
        if is_cut_off:
            self.check_step(None, likelihood, current, unused, listed)
            passed = sum(is_above(current.theta, cut) for cut in design.cuts)
            assert path.forced
            assert path.decision == (passed if len(path.rows) >= max(1, design.fewest_in_time) else 0)
        else:
            self.check_step((path.decision, path.forced), likelihood, current, unused, listed)

    def selection_theta(self, step, estimate, true_theta):
        design = self.design
        if design.selector == "elr-true":
            return np.clip(true_theta, design.theta_min, design.theta_max)
        return (
            design.start_theta
            if step < design.start_items and design.selector not in OVER_POSTERIOR
            else estimate
        )

    def check_step(self, ending, likelihood, current, unused, listed):
        design, length = self.design, len(likelihood.rows)
        if listed is None:
            self.check_ending(design, ending, likelihood, current, unused)
        elif listed.move_on(current.theta, sum(likelihood.responses)) or length == design.max_items:
            design = replace(design, max_items=min(design.max_items, listed.longest))
            if design.stop == "fixed" and not listed.waiting:
                design = replace(design, max_items=length)
            self.check_ending(design, ending, likelihood, current, set(listed.waiting))
        else:
            assert ending is None, "the test ends within a module"

    def se_slack(self, se):
        estimator = self.design.estimator
        return TOLERANCES[f"{estimator} se"] * (1 if estimator == "eap" else se)

    def check_ending(self, design, ending, likelihood, current, unused):
        """`ending` is None where the product went on. Within a tolerance of a limit, either is right."""
        exact = decide(likelihood, current, design, unused)
        self.errors["endings too close to call"].append(ending != exact)
        if ending == exact:
            return
        if design.stop in BY_POSTERIOR:
            nudges = (-TOLERANCES["posterior"], TOLERANCES["posterior"])
            nearby = [decide(likelihood, current, design, unused, nudge) for nudge in nudges]
        elif design.statistic in ("glr", "log-odds"):
            slack = TOLERANCES[design.statistic]
            nudges = product((-slack, slack), repeat=len(design.cuts))
            nearby = [decide(likelihood, current, design, unused, nudge) for nudge in nudges]
        else:
            errors = (current.se + sign * self.se_slack(current.se) for sign in (-1, 1))
            nearby = [decide(likelihood, current._replace(se=se), design, unused) for se in errors]
        assert ending in nearby, f"{ending} for {exact} after {len(likelihood.rows)} items"

    def check_area(self, row, given, unused):
        """Returns the unused rows that the pick had to come from."""
        if self.design.content is None:
            return unused
        area, due = self.bank.items[row].content, areas_due(self.bank, self.design.content, given, unused)
        assert area in due, f"row {row} is of area {area}, but {due} is due"
        return {other for other in unused if self.bank.items[other].content == area}

    def check_maximum(self, likelihood, theta):
        design, name = self.design, self.design.estimator
        assert design.range[0] <= theta <= design.range[1], f"{theta} is outside {design.range}"
        if name == "mle" and likelihood.is_extreme:
            assert theta == estimate(likelihood, design).theta, (
                f"an extreme pattern takes an end, not {theta}"
            )
            return Estimate(theta, likelihood.standard_error(theta, design))
        curve = objective(likelihood, design)
        exact = Estimate(top := curve.best(), likelihood.standard_error(top, design))
        detail = f"{theta} for {exact} after {len(likelihood.rows)} items"
        error = abs(theta - exact.theta)
        if exact.se < 1 and (error <= TOLERANCES[name] or error == np.abs(curve.peaks - theta).min()):
            self.within(name, error, detail)
        else:
            self.within(f"{name} log-likelihood", curve.height(exact.theta) - curve.height(theta), detail)
        return Estimate(theta, likelihood.standard_error(theta, design))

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
            self.within(f"{self.design.estimator} se", abs(se / exact - 1), f"{se} for {exact}")

    def check_pick(self, row, due, put_out, likelihood, theta, lowest_se):
        """Returns the rows that exposure control has put out, or None once the path no longer tells."""
        design = self.design
        slack = self.se_slack(design.switch_se)
        rule = rule_in_force(design, lowest_se - slack)
        if put_out is None or rule == "random":
            return None
        if rule != rule_in_force(design, lowest_se + slack):
            # A hybrid this close to its switch may be on either rule.
            return None
        if due <= put_out:
            put_out = put_out - due
        assert row not in put_out, f"row {row} was put out by exposure control"
        ranking = Ranking(likelihood, design, "elr" if rule == "elr-true" else rule, theta, due - put_out)
        return PICK_CHECKS[design.exposure](self, ranking, row, put_out)

    def check_among_best(self, ranking, row, count, *, ties_join=False):
        rivals = [other for other in ranking.rows if other != row]
        twins_ahead = [other for other in rivals if other < row and ranking.identical(other, row)]
        twins_ahead = [] if ties_join else twins_ahead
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
        self.check_among_best(ranking, row, self.design.group_size, ties_join=True)
        return put_out

    def check_randomesque_discard(self, ranking, row, put_out):
        size = self.design.group_size
        self.check_among_best(ranking, row, size, ties_join=True)
        group, rest = ranking.rows[:size], ranking.rows[size:]
        if any(
            ranking.too_close_to_call(inside, outside) or ranking.identical(inside, outside)
            for inside in group
            for outside in rest[:size]
        ):
            return None
        return put_out | set(group)

    def check_progressive(self, ranking, row, put_out):
        """The pick must be able to win, with the highest draw against the best item's lowest."""
        weight = ranking.length / self.design.max_items
        best, worst = ranking.rows[0], ranking.rows[-1]
        values = ranking.values
        gap = weight * (values[best] - values[row]) - (1 - weight) * (values[best] - values[worst])
        error = gap / ranking.sizes[[best, row, worst]].max() if gap > NEGLIGIBLE else 0.0
        self.within(ranking.tolerance_name, error, f"no draw puts row {row} before row {best}")
        return put_out

    def check_sympson_hetter(self, ranking, row, put_out):
        """Every better item was refused, so it must not appear later."""
        if self.design.exposure_cap >= 1:
            return self.check_best(ranking, row, put_out)
        if self.design.reserve_items < self.design.max_items or self.design.content:
            # Without an item that is never refused, all may have been put out and come back unseen.
            return None
        better = ranking.rows[: ranking.rows.index(row)]
        return put_out | {other for other in better if not ranking.too_close_to_call(other, row)}

    def check_conditional(self, ranking, row, put_out):
        """As every probability is the cap or more, a cap of 1 refuses nothing."""
        return self.check_best(ranking, row, put_out) if self.design.exposure_cap >= 1 else None


PICK_CHECKS = {
    "none": Walker.check_best,
    "randomesque": Walker.check_randomesque,
    "randomesque-discard": Walker.check_randomesque_discard,
    "sympson-hetter": Walker.check_sympson_hetter,
    "conditional-sympson-hetter": Walker.check_conditional,
    "progressive": Walker.check_progressive,
}


class Ranking:
    """The available rows, best first by the exact criterion at the product's own estimate."""

    def __init__(self, likelihood, design, rule, theta, available):
        bank, self.length = likelihood.bank, len(likelihood.rows)
        self.bank, self.design, self.rule, self.theta = bank, design, rule, theta
        if rule in OVER_POSTERIOR:
            self.values = posterior_mean(rule, likelihood, design.nearest_cut(theta), design)
        elif rule == "a-stratified":
            self.values = nearness_by_strata(bank, theta, self.length, design)
        else:
            self.values = criterion(rule, bank, theta, design)
        self.rows = best_first(self.values, available)
        self.tolerance_name = PICK_TOLERANCES.get(rule, "interpolated pick")
        self.sizes = np.ones(len(bank)) if rule == "a-stratified" else np.abs(self.values)
        if rule == "elr":
            # The ELR passes through 0 near the cut, so its error is relative to its size one cell away.
            cell = min(0.05, 0.125 / bank.steepness)
            nearby = bank.expected_llr([theta - cell, theta + cell], design.nearest_cut(theta), design.delta)
            self.sizes = np.abs(nearby).max(axis=0)

    def identical(self, row, other):
        """Like items can fall in different strata."""
        is_apart = self.rule == "a-stratified" and self.values[row] != self.values[other]
        return self.bank.items[row] == self.bank.items[other] and not is_apart

    def lead(self, row, other):
        """How much better `row` is than `other`, relative to their size."""
        gap = self.values[row] - self.values[other]
        return gap / max(self.sizes[row], self.sizes[other]) if abs(gap) > NEGLIGIBLE else 0.0

    def too_close_to_call(self, row, other):
        return (
            not self.identical(row, other) and abs(self.lead(row, other)) <= TOLERANCES[self.tolerance_name]
        )
