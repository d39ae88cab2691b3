"""One design's results with their intervals, which have some width even where the simulees were all alike."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from cct.arrays import Floats
from sweep.metrics.column import Errors, Metric
from sweep.metrics.premises import Premises
from sweep.metrics.summary import EXPECTED, METRICS

TAIL = 0.025  # on each side of a 95% interval
NO_SPREAD = 1e-12  # a standard error below this is rounding


@dataclass(frozen=True)
class Sample:
    """What the finished draws of one design gave, and what is needed to judge their sampling error."""

    by_draw: Callable[[str], Floats]  # any column of `summary`
    premises: Premises
    holds_cap: bool  # in every draw
    spans_draws: bool = True  # whether it speaks of other draws too, or only of these very banks
    speaks_of_banks: bool = False  # as a search for a bank's size does, where a programme gets one of them
    outdated: Mapping[str, str] = field(default_factory=dict)  # as in ConditionRecord
    tail: float = TAIL  # lower where these very simulees picked it from many designs
    sharpest: Callable[[str], str] = str  # the column that `by_draw` reads for a name

    @property
    def draws(self) -> int:
        return len(self.by_draw("n"))

    @property
    def simulees(self) -> int:
        """The number of simulees over all draws, counting an examinee of a file once."""
        sizes = self.by_draw("n")
        return int(sizes.max() if self.premises.is_from_file else sizes.sum())

    def only(self, draw: int) -> "Sample":
        """Gives the sample of a single draw, by its place among the finished ones."""
        return replace(self, by_draw=lambda column: self.by_draw(column)[draw : draw + 1])

    def __getitem__(self, column: str) -> float:
        """The mean over the draws that have a value."""
        values = self.by_draw(column)
        values = values[~np.isnan(values)]
        return float(values.mean()) if len(values) else math.nan


class Measured(NamedTuple):
    """One result column of one design: its estimate, and all that its intervals are computed from."""

    metric: Metric
    value: float
    se: float  # NaN for a column that has none
    freedom: float  # the degrees of freedom of that error
    among: float  # the simulees that it is a share or a mean of
    reach: float  # how far it could move if they all had other outcomes
    possible: tuple[float, float]
    errors: Errors

    def interval(self, tail: float = TAIL, growth: float = 1.0) -> tuple[float, float]:
        """Gives the ends of the confidence interval that leaves the chance `tail` on each side.

        It is as it would be with `growth` times the simulees or draws.
        """
        quantile = -float(stdtrit(self.freedom, tail))
        se, among = self.se / math.sqrt(growth), self.among * growth
        if self.metric.share_of:
            low, high = share_interval(self.value, se * quantile / -ndtri(tail), among, tail)
            return float(low), float(high)
        width = self.reach * float(unseen_share(among, tail)) if se < NO_SPREAD else quantile * se
        # A standard error understates how much more often rare errors could occur.
        rate, weight = min(max(self.errors.rate, 0), 1), self.errors.weight
        more = weight * _skew(rate, self.errors.se / math.sqrt(growth), among, tail) if weight else 0
        low, high = np.clip(
            [self.value - width + min(more, 0), self.value + width + max(more, 0)], *self.possible
        )
        return float(low), float(high)


def _skew(rate: float, se: float, n: float, tail: float) -> float:
    """How far a share's interval reaches above a symmetrical one. A count's `se` is NaN."""
    usual = rate - ndtri(tail) * (math.sqrt(rate * (1 - rate) / n) if math.isnan(se) else se)
    return max(float(share_interval(rate, se, n, tail)[1] - usual), 0)


def measure(sample: Sample, column: str) -> Measured:
    """Estimates a result column and its standard error from one design's draws.

    The error comes from the spread between draws where there are several and the sample speaks of others too.
    Otherwise it is the Monte Carlo error.
    """
    metric, values = METRICS[sample.sharpest(column)], sample.by_draw(column)
    is_known = ~np.isnan(values)
    values, draws = values[is_known], int(is_known.sum())
    se, freedom = math.nan, math.inf
    if metric.has_error and draws:
        errors = sample.by_draw(f"{column}_mcse")[is_known]
        # Draws that test the same examinees err together.
        se = float(errors.mean()) if sample.premises.is_from_file else math.hypot(*errors) / draws
    if draws > 1 and sample.spans_draws:
        between = float(values.std(ddof=1)) / math.sqrt(draws)
        # The spread between draws holds the simulees' luck too, unless they are the same in each.
        se = math.hypot(between, se) if sample.premises.is_from_file and metric.has_error else between
        if between > NO_SPREAD:
            freedom = (draws - 1) * (se / between) ** 4  # Satterthwaite's
    among, possible = float(sample.simulees), metric.possible
    if metric.part:
        among *= metric.part(sample.premises, sample)
    if metric.share_of:
        among *= metric.share_of.size(sample) if metric.share_of.size else 1
        possible = (0, 1)
    elif METRICS[metric.sharpens or column].plain == "mean_length":
        possible = (0 if sample.premises.can_be_cut_off else 1, sample.premises.max_items)
    reach = 1.0 if metric.share_of else metric.reach(sample.premises, sample)
    of_errors = metric.errors(sample, sample[column]) if metric.errors and draws else Errors(0, 0)
    if metric.sharpens and of_errors.weight:
        rate = measure(sample, EXPECTED["error_rate"])
        of_errors = Errors(rate.value, of_errors.weight, rate.se)
    return Measured(metric, sample[column], se, freedom, among, reach, possible, of_errors)


def share_interval(share: Any, se: Any, n: Any, tail: float = TAIL) -> tuple[Floats, Floats]:
    """Gives the low and high ends of a confidence interval for a share, or for an array of them.

    It is Clopper and Pearson's, for as many independent simulees as would give that standard error.

    That number is `n` where the error tells nothing, as when the share is 0. No interval rules out a kind of
    outcome that is too rare for `n` simulees to have shown it.
    """
    share, se, n = np.clip(share, 0, 1), np.asarray(se, np.float64), np.maximum(n, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where((se > NO_SPREAD) & (share > 0) & (share < 1), share * (1 - share) / se**2, n)
    hits, misses, unseen = share * size, (1 - share) * size, unseen_share(n, tail)
    low = np.where(share == 0, 0, betaincinv(hits, misses + 1, tail))
    high = np.where(share == 1, 1, betaincinv(hits + 1, misses, 1 - tail))
    return np.minimum(low, 1 - unseen), np.maximum(high, unseen)


def unseen_share(n: Any, tail: float = TAIL) -> Floats:
    """The largest share of the population that `n` simulees could all have missed."""
    return np.asarray(-np.expm1(math.log(tail) / np.maximum(n, 1)))
