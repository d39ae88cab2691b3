"""How evenly a condition used its bank."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.special import betainc

from cct.arrays import ACCEPTANCE, BAND_ACCEPTANCE, Fitted, Floats
from sweep.metrics.statistics import Statistics

FALSE_ALARM = 0.001  # the chance that a cap which holds is reported as missed
CAP_TOLERANCE = 0.001
VERSION_1_CALIBRATION = 20_000  # simulees


def utilization(statistics: Statistics) -> Floats:
    return np.asarray(np.count_nonzero(statistics.exposure, axis=1) / statistics.items)


def overlap(statistics: Statistics) -> Floats:
    seen = statistics.exposure.astype(np.float64)
    return np.asarray((seen * (seen - 1)).sum(axis=1) / (seen.sum(axis=1) * (statistics.n - 1)))


def caps_met(statistics: Statistics) -> list[bool | None]:
    return [_is_cap_met(statistics, at) for at in range(len(statistics.conditions))]


def _is_cap_met(statistics: Statistics, at: int) -> bool | None:
    """The calibration must expect it, and the run must not refute it.

    Every item that is held at the cap has its own chance to pass it by luck in the run.
    """
    if (cap := statistics.conditions[at].exposure_cap) is None:
        return None
    highest, n = int(statistics.exposure[at].max()), int(statistics.n[at])
    calibration = statistics.conditions[at].fitted
    if BAND_ACCEPTANCE in calibration:
        most, sizes = (by_band[at] for by_band in statistics.exposure_by_band)
        return _is_held(cap, calibration, most[sizes > 0], sizes[sizes > 0], BAND_ACCEPTANCE)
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


def histogram(statistics: Statistics) -> dict[str, Any]:
    """The columns of `exposure_histogram`, as (conditions, bins)."""
    counts, bins = statistics.exposure, np.arange(11)
    bin_of_item = np.where(counts == 0, 0, np.minimum(10, 1 + 10 * counts // statistics.n[:, None]))
    items = np.array([np.bincount(own, minlength=len(bins)) for own in bin_of_item])
    low, high = np.maximum(bins - 1, 0) / 10, bins / 10
    return {
        "bin": bins,
        "rate_low": low,
        "rate_high": high,
        "items": items,
        "share": items / statistics.items,
    }
