"""The exact loss of stopping rules on a fixed order of 2PL items, by backward induction.

Slopes are whole multiples of a unit, so the weighted score, which is sufficient, takes few values.
"""

import numpy as np
from scipy import stats
from scipy.special import expit, softmax


def exact_loss(units, unit, b, cut, cost, prior=(0, 1), min_items=1, thresholds=None):
    """Of the best rule, or of the one that stops at or below `thresholds[length - 1, class]`."""
    theta = cut + (np.arange(-3000, 3000) + 0.5) / 400
    theta = theta[np.abs(theta) < 6]
    right = expit(unit * units[:, None] * (theta - b[:, None]))
    loss = None
    for given in range(len(b), -1, -1):
        scores = np.arange(units[:given].sum() + 1)
        logs = stats.norm(*prior).logpdf(theta) + np.log1p(-right[:given]).sum(axis=0)
        posterior = softmax(logs + unit * scores[:, None] * theta, axis=1)
        above = posterior[:, theta > cut].sum(axis=1)
        error = np.minimum(above, 1 - above)
        if loss is None:
            loss = cost * error
            continue
        chance = posterior @ right[given]
        loss = 1 + chance * loss[scores + units[given]] + (1 - chance) * loss[scores]
        if given >= min_items:
            is_best = cost * error < loss
            stops = (
                is_best if thresholds is None else error <= thresholds[given - 1, (above >= 0.5).astype(int)]
            )
            loss = np.where(stops, cost * error, loss)
    return loss[0]
