"""What one design gave on some simulees, and how surely that meets a limit."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweep.analysis.limits import Limit, share_error
from sweep.design.planned import PlannedCondition
from sweep.metrics.column import values_of
from sweep.metrics.exposure import caps_met, held_columns
from sweep.metrics.statistics import Statistics
from sweep.metrics.summary import METRICS
from sweep.tuning.goal import side
from sweep.tuning.ranges import Point

DENOMINATORS = ("base_rate", "pass_rate")  # the columns from which a Denominator's size is read


class Estimate(NamedTuple):
    value: float
    se: float  # NaN for a column that has none


@dataclass(frozen=True)
class Trial:
    point: Point
    n: int  # simulees in each draw
    independent: int  # simulees in all draws, counting an examinee of a file once
    estimates: dict[str, Estimate]  # of the mean over the draws
    held_cap: float | None  # the exposure cap, where the calibration is known to hold it
    held: tuple[str, ...] = ("max_exposure",)  # the columns that it bounds

    @classmethod
    def of(
        cls, point: Point, columns: Iterable[str], draws: Sequence[tuple[PlannedCondition, Statistics]]
    ) -> "Trial":
        planned = draws[0][0]
        estimates = {}
        for name in dict.fromkeys([*columns, *DENOMINATORS]):
            rows = [values_of([METRICS[name]], statistics) for _, statistics in draws]
            errors = np.concatenate([row.get(f"{name}_mcse", [math.nan]) for row in rows])
            # Draws that test the same examinees may err together.
            se = errors.mean() if planned.examinees else math.hypot(*errors) / len(draws)
            estimates[name] = Estimate(float(np.mean([row[name] for row in rows])), float(se))
        test, theta = planned.condition.test, planned.condition.theta
        # A calibration says nothing sure of other people, or of answers that depart from its model.
        is_own = (
            theta is not None
            and planned.condition.reality is None
            and test.calibration_theta in (None, theta)
        )
        is_held = is_own and all(caps_met(statistics)[0] for _, statistics in draws)
        independent = planned.n * (1 if planned.examinees else len(draws))
        return cls(
            point,
            planned.n,
            independent,
            estimates,
            test.exposure_cap if is_held else None,
            held_columns(test.exposure),
        )

    def value(self, column: str) -> float:
        return self.estimates[column].value

    def is_capped(self, limit: Limit) -> bool:
        """Many items sit at a cap that holds, so the highest counted rate can be above it by luck alone."""
        is_on_exposure = limit.metric in self.held and side(limit) > 0
        return is_on_exposure and self.held_cap is not None and limit.holds(self.held_cap)

    def error(self, limit: Limit) -> float:
        """The standard error that counts against the limit. `overlap`, which has none, gets a share's."""
        value, se = self.estimates[limit.metric]
        if (share_of := METRICS[limit.metric].share_of) is None:
            return se
        among = share_of.size({name: self.value(name) for name in DENOMINATORS}) if share_of.size else 1
        return share_error(value, se, limit.bound, among * self.independent)

    def meets(self, limit: Limit, errors: float = 0.0) -> bool:
        """Whether it does so with this many standard errors to spare."""
        worst = self.value(limit.metric) + side(limit) * errors * self.error(limit)
        return self.is_capped(limit) or limit.holds(worst)

    def shortfall(self, limit: Limit) -> float:
        return 0.0 if self.is_capped(limit) else limit.shortfall(self.value(limit.metric))
