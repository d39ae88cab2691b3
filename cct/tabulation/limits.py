"""Tabulates, for each test length, what a stopping rule holds its statistic against."""

import math
from functools import lru_cache

import numpy as np

from cct.arrays import BOUNDARIES, THRESHOLDS, Fitted, Floats, Records, records
from cct.kernel.structs import LIMITS
from cct.methods.stopping import POSTERIOR
from cct.settings import TestSettings

DECIMALS = 12  # of a user's midpoint: boundaries that are opposite but for rounding must part at 0


def limits(test: TestSettings, fitted: Fitted, longest: int) -> Records:
    if BOUNDARIES not in fitted:
        return _constant_limits(*test.methods.stop.limits(test), longest)
    table = records(longest + 1, LIMITS)
    table["lower"][1:], table["upper"][1:] = fitted[BOUNDARIES].reshape(2, -1)[:, :longest]
    is_finite = np.isfinite(table["lower"]) & np.isfinite(table["upper"])
    table["middle"][is_finite] = ((table["lower"][is_finite] + table["upper"][is_finite]) / 2).round(DECIMALS)
    return table


@lru_cache(8)
def _constant_limits(lower: float, upper: float, longest: int) -> Records:
    table = records(longest + 1, LIMITS)
    table[:] = lower, upper, (lower + upper) / 2 if math.isfinite(upper - lower) else 0
    return table


def thresholds(test: TestSettings, fitted: Fitted, longest: int) -> Floats:
    """(lengths from 0, classes), and empty unless the rule reads the classes' posterior."""
    classes = len(test.all_cuts) + 1
    table = np.full(((longest + 1) * (test.methods.stop.code == POSTERIOR), classes), 1 - test.confidence)
    if THRESHOLDS in fitted:
        table[1:] = fitted[THRESHOLDS].reshape(-1, classes)[:longest]
    return table
