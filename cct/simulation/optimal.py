"""Fits the optimal stopping rule by backward induction on simulated tests (Longstaff & Schwartz 2001)."""

from dataclasses import replace

import numpy as np

from cct.arrays import ACCEPTANCE, BAND_ACCEPTANCE, THRESHOLDS, Fitted, Floats, Ints
from cct.irt.bank import Bank
from cct.methods.method import Needs
from cct.simulation.condition import Condition, Simulees
from cct.simulation.engine import run_tests

MAX_SIMULEES = 80_000
MAX_STEPS = 6_000_000  # over all simulees, which bounds the memory
SAME_STATE = 1e-9  # posterior errors this close differ by rounding, so no threshold may part them
NEVER = -1.0


def fit_thresholds(bank: Bank, condition: Condition, theta: Floats, fitted: Fitted) -> Fitted:
    """Returns the highest posterior error at which a test stops, for each length and class; flattened.

    Its simulees come from the prior, and not from `theta`.
    """
    test = condition.test
    longest, classes = min(test.longest, len(bank)), len(test.all_cuts) + 1
    if Needs.CALIBRATION in test.methods.exposure.needs and not fitted.keys() & {ACCEPTANCE, BAND_ACCEPTANCE}:
        test = replace(test, exposure="none")  # the control is calibrated next, and then this again
    n = min(MAX_SIMULEES, MAX_STEPS // longest)
    low, high = test.prior.shares_below(np.array(test.estimate_range))
    thetas = np.clip(
        test.prior.quantiles(low + (high - low) * (np.arange(n) + 0.5) / n), *test.estimate_range
    )
    unstopped = {**fitted, THRESHOLDS: np.full(longest * classes, NEVER)}
    doubts = run_tests(
        bank,
        replace(condition, theta=None, test=test, subgroups=()),
        Simulees(0, thetas),
        fitted=unstopped,
        purpose="stopping",
        keep_doubts=True,
    ).doubts
    assert doubts is not None
    thresholds = np.full((longest, classes), 1 / test.error_cost)  # one more item costs that much already
    is_fitted = np.zeros(longest, np.bool_)
    loss = np.full(n, np.nan)  # from here on, until the test's last step has been met
    for step in reversed(range(doubts.errors.shape[1])):
        loss += 1
        errors = np.array(doubts.errors[:, step])  # NaN where the test may not stop, or is over
        if_stopped, is_last = test.error_cost * errors, np.isnan(loss)
        is_fitted[step] = (~np.isnan(errors) & ~is_last).any()
        for decision in range(classes):
            in_class = np.flatnonzero(~np.isnan(errors) & ~is_last & (doubts.classes[:, step] == decision))
            best = _best_threshold(errors, in_class, loss - if_stopped)
            thresholds[step, decision] = limit = max(thresholds[step, decision], best)
            stops = in_class[errors[in_class] <= limit]
            loss[stops] = if_stopped[stops]
        loss[is_last] = if_stopped[is_last]
    # No test had a choice at its last item or within a module; but a gap in answers can end a module early.
    if is_fitted.any():
        for column in thresholds.T:
            column[:] = np.interp(np.arange(longest), np.flatnonzero(is_fitted), column[is_fitted])
    return {THRESHOLDS: thresholds.ravel()}


def _best_threshold(errors: Floats, among: Ints, gains: Floats) -> float:
    """The one that gains most, if all at or below it stop."""
    order = among[np.argsort(errors[among])]
    ascending = np.concatenate([[0.0], errors[order], [1.0]])
    totals = np.cumsum(np.append(0.0, gains[order]))
    totals[1:][np.diff(ascending[1:]) < SAME_STATE] = -np.inf
    count = int(totals.argmax())
    if count == 0:
        return 0.0
    return float(
        ascending[count]
        + (SAME_STATE if count == len(order) else ascending[count + 1] - ascending[count]) / 2
    )
