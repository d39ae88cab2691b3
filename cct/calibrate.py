"""Finds the Sympson-Hetter probabilities by simulation."""

import math
from dataclasses import replace

import numpy as np

from cct.arrays import Floats
from cct.bank import Bank
from cct.condition import Condition, Simulees
from cct.engine import run_tests
from cct.errors import InputError
from cct.streams import stream_key, uniforms

# (simulees, most rounds): cheap rounds find the neighbourhood, and large ones settle it.
STAGES = ((2_500, 40), (20_000, 12))
CALIBRATION_SIMULEES = STAGES[-1][0]


def check_population(condition: Condition) -> None:
    test, theta = condition.test, condition.theta
    if test.needs_calibration and test.calibration_theta is None and theta and not theta.is_random:
        raise InputError(
            f"sympson-hetter needs a population to calibrate on, and theta = {theta} is none; "
            'add test.calibration_theta, such as "normal(0, 1)"'
        )


def calibration_thetas(condition: Condition, given: Floats | None) -> Floats:
    """Drawn from `calibration_theta` or the condition's own population, or resampled from `given`."""
    key = stream_key(condition.seed, "calibration theta", condition.draw)
    counters = np.arange(CALIBRATION_SIMULEES)
    if population := condition.test.calibration_theta or condition.theta:
        return population.draw(key, counters)
    assert given is not None
    return np.asarray(given[(uniforms(key, counters) * len(given)).astype(np.int64)])


def calibrate(bank: Bank, condition: Condition, theta: Floats) -> Floats:
    """Repeats k = min(1, cap / selection rate) until the exposure rates move by less than their noise."""
    # Exact curtailment must change no decision, so its tests must be the beginnings of the uncurtailed ones.
    test = replace(condition.test, curtail=None) if condition.test.curtail == 1 else condition.test
    condition = replace(condition, theta=None, test=test)
    cap = condition.test.exposure_cap
    acceptance = np.ones(len(bank))
    for size, rounds in STAGES:
        for _ in range(rounds):
            outcomes = run_tests(
                bank, condition, Simulees(0, theta[:size]), acceptance=acceptance, purpose="calibration"
            )
            rate = outcomes.selections / size
            # Never below the cap: where the bank is too small, the rounds would drive it to 0.
            previous, acceptance = acceptance, cap / np.clip(rate, cap, 1)
            acceptance[np.argsort(-acceptance, kind="stable")[: condition.test.reserve_items]] = 1
            if np.max(np.abs(acceptance - previous) * rate) <= math.sqrt(cap * (1 - cap) / size) / 2:
                break
    return acceptance
