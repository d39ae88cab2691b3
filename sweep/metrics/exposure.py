"""How evenly a condition used its bank."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import betainc

from cct.arrays import ACCEPTANCE, BAND_ACCEPTANCE, Fitted, Floats, Ints
from sweep.metrics.statistics import Statistics

FALSE_ALARM = 0.001  # the chance that a cap which holds is reported as missed
CAP_TOLERANCE = 0.001
VERSION_1_CALIBRATION = 20_000  # simulees


def utilization(statistics: Statistics) -> float:
    return float(np.count_nonzero(statistics.exposure) / len(statistics.exposure))


def overlap(statistics: Statistics) -> float:
    seen = statistics.exposure.astype(np.float64)
    return float((seen * (seen - 1)).sum() / (seen.sum() * (statistics.n - 1)))


def is_cap_met(statistics: Statistics) -> bool | None:
    """The calibration must expect it, and the run must not refute it.

    Every item that is held at the cap has its own chance to pass it by luck in the run.
    """
    if (cap := statistics.facts.exposure_cap) is None:
        return None
    highest, n, calibration = int(statistics.exposure.max()), statistics.n, statistics.facts.fitted
    if BAND_ACCEPTANCE in calibration:
        return _is_held(cap, calibration, *statistics.exposure_by_band, BAND_ACCEPTANCE)
    if "exposure_rate" in calibration:
        return _is_held(cap, calibration, np.array([highest]), np.array([n]), ACCEPTANCE)
    chance = FALSE_ALARM / max(1, int(np.count_nonzero(calibration[ACCEPTANCE] < 1)))
    # Results version 1, whose calibrations had luck of their own.
    error = math.sqrt(cap * (1 - cap) * (1 / n + 1 / VERSION_1_CALIBRATION))
    return highest / n <= cap + NormalDist().inv_cdf(1 - chance) * error


def _is_held(cap: float, calibration: Fitted, highest: Floats, n: Floats, probabilities: str) -> bool:
    """`highest` and `n` have an entry for each group of simulees in which the cap must hold."""
    expected, limit = calibration["exposure_rate"], min(cap + CAP_TOLERANCE, 1)
    controlled = (calibration[probabilities].reshape(-1, len(expected)) < 1).any(axis=0)
    chance = FALSE_ALARM / (max(1, int(controlled.sum())) * len(n))
    as_high_by_luck = betainc(highest, n - highest + 1, limit)  # the binomial's upper tail
    return bool(expected.max() <= limit and as_high_by_luck.min() >= chance)


def held_columns(exposure: str) -> tuple[str, ...]:
    """Those that a cap bounds, under this control."""
    return ("max_exposure", "max_conditional_exposure")[: 1 + exposure.startswith("conditional")]


def histogram(counts: Ints, n: int) -> dict[str, Any]:
    bins = np.arange(11)
    items = np.bincount(np.where(counts == 0, 0, np.minimum(10, 1 + 10 * counts // n)), minlength=len(bins))
    low, high = np.maximum(bins - 1, 0) / 10, bins / 10
    return {"bin": bins, "rate_low": low, "rate_high": high, "items": items, "share": items / len(counts)}
