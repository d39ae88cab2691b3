"""The `[test]` settings, with their documented defaults."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import stats

ON_THE_CUT = 1e-9


@dataclass(frozen=True)
class Design:
    selector: str
    cuts: tuple
    max_items: int
    min_items: int = 1
    fewest_in_time: int = 1
    stop: str = "sprt"
    delta: float = 0.1
    alpha: float = 0.05
    beta: float | None = None
    forced_decision: str = "likelihood-ratio"
    confidence: float = 0.95
    target_se: float | None = None
    curtail: float | None = None
    estimator: str = "eap"
    prior: str = "normal(0, 1)"
    start_theta: float = 0.0
    theta_min: float = -6.0
    theta_max: float = 6.0
    switch_se: float = 0.5
    exposure: str = "none"
    exposure_cap: float = 0.25
    reserve_items: int = 0
    group_size: int = 3
    content: str | None = None
    form: object = None
    panel: object = None
    route_cuts: object = None
    route_by: str = "estimate"
    strata: int = 4
    first_items: str = ""
    start_items: int = 1
    thresholds: object = None  # of the optimal rule, as the product fitted them

    @classmethod
    def of(cls, cut=None, cuts=(), pretest_items=0, error_cost=None, calibration_theta=None, **settings):
        """Its lengths count scored items."""
        settings["max_items"] -= pretest_items
        fewest = settings.get("min_items", 1) - pretest_items
        settings |= {"min_items": 1 if settings.get("stop") == "fixed" else fewest, "fewest_in_time": fewest}
        return cls(cuts=tuple(cuts) if cut is None else (cut,), **settings)

    @cached_property
    def range(self):
        """Where an estimate can lie: a uniform prior narrows the range, if anything uses the prior."""
        stops_by_posterior = self.stop in ("posterior", "optimal") or self.statistic == "log-odds"
        if self.estimator in ("eap", "map") or self.selector.startswith("posterior") or stops_by_posterior:
            # SciPy holds a start and a width, whose sum can miss the end by rounding.
            return tuple(
                np.clip(np.round(distribution(self.prior).support(), 12), self.theta_min, self.theta_max)
            )
        return self.theta_min, self.theta_max

    @property
    def statistic(self):
        """That of an own stopping rule, and otherwise the rule's name."""
        return getattr(self.stop, "statistic", self.stop)

    def nearest_cut(self, theta):
        return min(self.cuts, key=lambda cut: (abs(theta - cut), cut))


def is_above(estimate, cut):
    return estimate >= cut - ON_THE_CUT


@cache
def distribution(text):
    """The SciPy distribution for "normal(mean, sd)" or "uniform(low, high)"."""
    name, arguments = text.rstrip(")").split("(")
    first, second = map(float, arguments.split(","))
    return stats.norm(first, second) if name == "normal" else stats.uniform(first, second - first)
