"""What one design gave on some simulees."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats
from sweep.analysis.intervals import TAIL, Sample, measure
from sweep.analysis.limits import BLUEPRINT, Limit
from sweep.analysis.verdicts import Verdict, cap_settles, verdict
from sweep.design.planned import PlannedCondition
from sweep.metrics.cap import HOLDS, cap_statuses
from sweep.metrics.column import values_of
from sweep.metrics.statistics import Statistics
from sweep.metrics.summary import METRICS
from sweep.tuning.goal import side
from sweep.tuning.ranges import Point

ALWAYS = ("base_rate", "pass_rate", "mean_length")  # the columns that other columns' intervals read


class Estimate(NamedTuple):
    value: float
    se: float  # NaN for a column that has none


@dataclass(frozen=True)
class Trial:
    """Its `verdicts` decide. The other methods only steer the search, on estimates that it can adjust."""

    point: Point
    n: int  # its size, as its batch asked for it
    sample: Sample
    estimates: dict[str, Estimate]  # of the mean over the draws

    @classmethod
    def of(
        cls,
        point: Point,
        n: int,
        columns: Iterable[str],
        draws: Sequence[tuple[PlannedCondition, Statistics]],
        *,
        spans_draws: bool,
    ) -> "Trial":
        names = list(dict.fromkeys([*columns, *ALWAYS]))
        rows = [values_of(map(METRICS.__getitem__, names), each) | {"n": each.n} for _, each in draws]

        @cache
        def by_draw(column: str) -> Floats:
            return np.concatenate([row[column] for row in rows], dtype=np.float64)

        holds_cap = all(cap_statuses(statistics) == [HOLDS] for _, statistics in draws)
        sample = Sample(by_draw, draws[0][0].premises, holds_cap, spans_draws)
        measured = (measure(sample, name) for name in names)
        return cls(point, n, sample, {one.metric.name: Estimate(one.value, one.se) for one in measured})

    def verdicts(self, limits: Iterable[Limit], tail: float = TAIL) -> list[Verdict]:
        return [verdict(self.sample, limit, tail) for limit in limits]

    def value(self, column: str) -> float:
        return self.estimates[column].value

    def is_capped(self, limit: Limit) -> bool:
        return cap_settles(self.sample, limit)

    def error(self, limit: Limit) -> float:
        """The standard error that counts against the limit: for a share, the one that it would have there."""
        (value, se), bound = self.estimates[limit.metric], limit.bound
        if limit == BLUEPRINT or (limit.metric == BLUEPRINT.metric and value == 1):
            return 0.0
        if (share_of := METRICS[limit.metric].share_of) is None:
            return se
        if 0 < value < 1 and se > 0:
            return se * math.sqrt(max(1.0, bound * (1 - bound) / (value * (1 - value))))
        among = share_of.size(self.sample) if share_of.size else 1
        return math.sqrt(bound * (1 - bound) / max(1, among * self.sample.simulees))

    def meets(self, limit: Limit, errors: float = 0.0) -> bool:
        """Whether it does so with this many standard errors to spare."""
        worst = self.value(limit.metric) + side(limit) * errors * self.error(limit)
        return self.is_capped(limit) or limit.holds(worst)

    def shortfall(self, limit: Limit) -> float:
        return 0.0 if self.is_capped(limit) else limit.shortfall(self.value(limit.metric))
