"""Tabulates, for each test length, what a stopping rule holds its statistic against."""

import numpy as np

from cct.arrays import BOUNDARIES, THRESHOLDS, Fitted, Floats, Records, records
from cct.kernel.structs import LIMITS
from cct.methods.stopping import POSTERIOR
from cct.settings import TestSettings

DECIMALS = 12  # of a user's midpoint: boundaries that are opposite but for rounding must part at 0


def limits(test: TestSettings, fitted: Fitted, longest: int) -> Records:
    table = records(longest + 1, LIMITS)
    if BOUNDARIES in fitted:
        table["lower"][1:], table["upper"][1:] = fitted[BOUNDARIES].reshape(2, -1)[:, :longest]
    else:
        table["lower"], table["upper"] = test.methods.stop.limits(test)
    is_finite = np.isfinite(table["lower"]) & np.isfinite(table["upper"])
    middle = (table["lower"][is_finite] + table["upper"][is_finite]) / 2
    table["middle"][is_finite] = middle.round(DECIMALS) if BOUNDARIES in fitted else middle
    return table


def thresholds(test: TestSettings, fitted: Fitted, longest: int) -> Floats:
    """(lengths from 0, classes), and empty unless the rule reads the classes' posterior."""
    classes = len(test.all_cuts) + 1
    table = np.full(((longest + 1) * (test.methods.stop.code == POSTERIOR), classes), 1 - test.confidence)
    if THRESHOLDS in fitted:
        table[1:] = fitted[THRESHOLDS].reshape(-1, classes)[:longest]
    return table
