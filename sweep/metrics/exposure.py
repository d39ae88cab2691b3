"""How evenly a condition used its bank."""

from typing import Any

import numpy as np

from cct.arrays import Floats
from sweep.metrics.statistics import Statistics


def utilization(statistics: Statistics) -> Floats:
    return np.asarray(np.count_nonzero(statistics.exposure, axis=1) / statistics.items)


def overlap(statistics: Statistics) -> Floats:
    seen = statistics.exposure.astype(np.float64)
    return np.asarray((seen * (seen - 1)).sum(axis=1) / (seen.sum(axis=1) * (statistics.n - 1)))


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
