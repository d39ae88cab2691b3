"""Limits on result columns, and how surely a design meets one."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from scipy.special import ndtri

from cct.errors import InputError, unknown
from sweep.analysis.designs import ResultsByDesign
from sweep.metrics.exposure import held_columns
from sweep.metrics.summary import METRICS
from sweep.store.runs import TUNED_FOR

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Limit:
    metric: str
    sign: str
    bound: float

    @classmethod
    def parse(cls, text: str, place: str = "--require") -> "Limit":
        match = re.fullmatch(
            r"\s*([\w.]+)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*", text
        )
        if not match:
            raise InputError(f'{place} {text}: write it in quotes, like "error_rate<=0.04"')
        if match[1] not in METRICS:
            raise unknown("column", match[1], METRICS)
        limit = cls(match[1], match[2], float(match[3]) / (100 if match[4] else 1))
        if METRICS[limit.metric].share_of and not 0 <= limit.bound <= 1:
            raise InputError(f"{place} {text}: {limit.metric} is a share; give 0 to 1, or add a % sign")
        return limit

    def __str__(self) -> str:
        if METRICS[self.metric].better == "nearer 0":
            return f"{self.metric} {self.sign} {self.bound:g} (signed: give two limits to bound its size)"
        share_of = METRICS[self.metric].share_of
        return f"{self.metric} {self.sign} {self.bound:g}" + (
            f" (a share of {share_of.text})" if share_of else ""
        )

    def holds(self, value: float) -> bool:
        return bool(COMPARISONS[self.sign](value, self.bound))

    def shortfall(self, value: float) -> float:
        """How far it is missed, relative to the bound."""
        if math.isnan(value):
            return math.inf
        return 0.0 if self.holds(value) else abs(value - self.bound) / (abs(self.bound) or 1)


def limits_text(limits: Iterable[Limit]) -> str:
    return " and ".join(f"{limit.metric} {limit.sign} {limit.bound:g}" for limit in limits)


def limits_for(designs: ResultsByDesign, require: Sequence[str]) -> list[Limit]:
    """Those that are asked for, or else those that these results were tuned to."""
    tuned = designs.results.record.get(TUNED_FOR, {}).get("require", ())
    limits = list(map(Limit.parse, require or tuned))
    for limit in limits:
        designs.column_named(limit.metric)
    return limits


class Verdict(NamedTuple):
    meets: bool  # going by the estimate
    growth: float  # how many times the present simulees or draws would settle that; up to 1, it is settled

    @property
    def is_settled(self) -> bool:
        return self.growth <= 1


def verdict(designs: ResultsByDesign, design: int, limit: Limit, quantile: float) -> Verdict:
    """It is settled where the estimate lies `quantile` standard errors or more from the bound."""
    if _cap_settles(designs, design, limit):
        return Verdict(meets=True, growth=0.0)
    value, se, *_ = designs.mean([design], limit.metric)
    if math.isnan(value):
        return Verdict(meets=False, growth=0.0)
    settings, metric = designs.settings.iloc[design], METRICS[limit.metric]
    if metric.share_of and metric.share_of.size:
        se = share_error(
            value, se, limit.bound, metric.share_of.size(settings) * settings["n"] * designs.draws
        )
    if limit.metric in ("max_exposure", "max_conditional_exposure") and value > limit.bound:
        # Any of the items can be the one that luck took past the bound.
        quantile = max(quantile, -float(ndtri(0.025 / settings["bank_size"])))
    if not metric.has_error and math.isnan(se):
        se = 0.0
    return Verdict(limit.holds(value), growth_to_settle(value - limit.bound, quantile * se))


def growth_to_settle(gap: float, half_width: float) -> float:
    """How many times the present units would shrink an interval to the gap."""
    if half_width == 0:
        return 0.0
    return math.inf if gap == 0 or math.isnan(half_width) else (half_width / gap) ** 2


def _cap_settles(designs: ResultsByDesign, design: int, limit: Limit) -> bool:
    """Many items sit at a cap that holds, so the largest of their counted rates is above it by luck alone."""
    settings, results = designs.settings.iloc[design], designs.results
    if limit.metric not in held_columns(str(settings["exposure"])):
        return False
    # `cap_met` rests on the calibration, which says nothing sure of other people, or of real answers.
    population = settings["calibration_theta"]
    is_own = (pd.isna(population) or population == settings["simulees_theta"]) and not (
        results.has_recorded_answers or designs.departs(design)
    )
    # The calibrations of results version 1 let items pass the cap, even where `cap_met` is true.
    is_held = is_own and designs.means("cap_met")[design] == 1 and results.record["results_version"] > 1
    return bool(is_held and limit.sign.startswith("<") and limit.holds(settings["exposure_cap"]))


def share_error(value: float, se: float, bound: float, simulees: float) -> float:
    """The error that the share would have at the bound. Its own is too small where it came out low."""
    if 0 < value < 1 and not math.isnan(se):
        return se * math.sqrt(max(1.0, bound * (1 - bound) / (value * (1 - value))))
    return math.sqrt(bound * (1 - bound) / max(1, simulees))
