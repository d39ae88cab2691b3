"""Finds the Sympson-Hetter probabilities by simulation."""

import math
from dataclasses import replace

import numpy as np

from cct.arrays import (
    ACCEPTANCE,
    EXPOSURE_RATE,
    RATES_FROM,
    SET_ACCEPTANCE,
    SET_EXPOSURE_RATE,
    Fitted,
    Floats,
)
from cct.blueprint.blueprint import NO_SET
from cct.irt.bank import Bank
from cct.settings import TestSettings
from cct.simulation.condition import Condition, Simulees
from cct.simulation.engine import run_tests
from cct.simulation.quotas import needs_plan

# Cheap rounds, on every 32nd and then every 8th simulee, find the neighbourhood.
COARSE_STRIDES = (32, 8)
ROUNDS = 40  # of each size, at most
# Standard errors that are added to each selection rate, so that luck takes no item past the cap.
MARGIN = 3.5
MARGIN_TOLERANCE = 1.5  # how far from that the last round may find it
PLANNED_STRIDE, PLANNED_ROUNDS, AVERAGED_ROUNDS = 80, 30, 18  # under a plan
COARSE_ROUNDS, COARSER = 8, 4  # the first only find the neighbourhood, so they are this many times smaller
LOWEST_SHARE = 0.25  # of the cap: no probability goes lower there


def calibrate(bank: Bank, condition: Condition, theta: Floats, fitted: Fitted) -> Fitted:
    """Fits each item's Sympson-Hetter probability k, on simulees of these thetas.

    It repeats k = min(1, cap / selection rate), until a round shows that its own k holds the cap. Returns
    each item's k as `acceptance`, and the `exposure_rate` that it is expected to have.
    """
    test = without_exact_curtailment(condition.test)
    condition, cap = replace(condition, theta=None, test=test), test.exposure_cap
    if needs_plan(condition):
        return _calibrate_eligibility(bank, condition, theta, fitted)

    def selection_rates(some: Floats, acceptance: Floats) -> Floats:
        trial = {**fitted, ACCEPTANCE: acceptance}
        return run_tests(
            bank, condition, Simulees(0, some), fitted=trial, purpose="calibration"
        ).selections / len(some)

    def aimed(rates: Floats, margin: float = MARGIN) -> Floats:
        # Never below the cap: where the bank is too small, the rounds would drive it to 0.
        shares = np.minimum(rates, 1)
        return np.asarray(
            cap / np.clip(shares + margin * np.sqrt(shares * (1 - shares) / len(theta)), cap, 1)
        )

    # From 1, each round would reach only one test's length further down the ranking.
    acceptance = np.full(len(bank), cap)
    for few in (theta[stride // 2 :: stride] for stride in COARSE_STRIDES):
        for _ in range(ROUNDS):
            rates = selection_rates(few, acceptance)
            previous, acceptance = acceptance, _with_reserve(aimed(rates), test)
            if np.max(np.abs(acceptance - previous) * rates) <= math.sqrt(cap * (1 - cap) / len(few)):
                break
    # Small changes to many items add up in the next one's rate, so the last k must itself have been tried.
    for _ in range(ROUNDS):
        tried, rates = acceptance, selection_rates(theta, acceptance)
        acceptance = _with_reserve(aimed(rates), test)
        lowest, highest = (aimed(rates, MARGIN + sign * MARGIN_TOLERANCE) for sign in (1, -1))
        if np.all((lowest <= tried) & (tried <= np.maximum(acceptance, highest))):
            break
    return {ACCEPTANCE: tried, EXPOSURE_RATE: tried * rates}


def without_exact_curtailment(test: TestSettings) -> TestSettings:
    """Returns the settings to calibrate under, which leave out `curtail = 1`.

    Exact curtailment must change no decision, so its tests must be the beginnings of the uncurtailed ones.
    """
    return replace(test, curtail=None) if test.curtail == 1 else test


def _calibrate_eligibility(bank: Bank, condition: Condition, theta: Floats, fitted: Fitted) -> Fitted:
    """Under a plan, tests cost more and some items are forced, so it steers by the exposure itself.

    Each small round has new simulees, and later steps shrink so as to average them (Robbins & Monro 1951).
    """
    cap, size = condition.test.exposure_cap, len(theta) // PLANNED_STRIDE
    aim = max(cap - MARGIN * math.sqrt(cap * (1 - cap) / (AVERAGED_ROUNDS * size)), cap / 2)
    assert condition.blueprint is not None
    items, set_of = len(bank), condition.blueprint.set_of
    # The items' probabilities, and then the sets'. Capping a set caps its items, unless it is forced.
    acceptance = np.append(np.where(set_of == NO_SET, cap, 1), np.full(condition.blueprint.sets, cap))
    tried, rates = [], []

    def named(chances: Floats) -> Fitted:
        return {ACCEPTANCE: chances[:items], SET_ACCEPTANCE: chances[items:]}

    for number in range(PLANNED_ROUNDS):
        stride = PLANNED_STRIDE * (COARSER if number < COARSE_ROUNDS else 1)
        some = Simulees(number * size, theta[number * 31 % PLANNED_STRIDE :: stride])
        outcomes = run_tests(
            bank, condition, some, fitted={**fitted, **named(acceptance)}, purpose="calibration"
        )
        tried.append(acceptance)
        rates.append(outcomes.selections / len(some))
        excess = (rates[-1] / aim - 1) / max(1, (number - COARSE_ROUNDS + 1) / 2)
        acceptance = np.clip(acceptance / np.maximum(1 + excess, 0.5), LOWEST_SHARE * cap, 1)
        # If a set and its items were all steered by the same excess, their rates would swing.
        acceptance[:items][np.append(acceptance[items:] > LOWEST_SHARE * cap, False)[set_of]] = 1
        _with_reserve(acceptance[:items], condition.test)
    # The mean of the probabilities is what gives the mean of the rates. The last ones were never tried.
    acceptance, expected = (np.mean(rounds[-AVERAGED_ROUNDS:], axis=0) for rounds in (tried, rates))
    _with_reserve(acceptance[:items], condition.test)
    counted = {EXPOSURE_RATE: expected[:items], SET_EXPOSURE_RATE: expected[items:]}
    return {**named(acceptance), **counted, RATES_FROM: np.array([AVERAGED_ROUNDS * size])}


def _with_reserve(acceptance: Floats, test: TestSettings) -> Floats:
    acceptance[np.argsort(-acceptance, kind="stable")[: test.reserve_items]] = 1
    return acceptance
