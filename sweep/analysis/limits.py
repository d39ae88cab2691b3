"""Limits on result columns, and the names of those columns as users type them and as answers show them."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cct.errors import InputError, unknown
from sweep.metrics.subgroups import in_subgroup, split_name
from sweep.metrics.summary import METRICS

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_SHORT_NAMES = {"mean_length": "length", "error_rate": "error"}


@dataclass(frozen=True)
class Limit:
    """A bound that a design's result must keep to, such as error_rate <= 0.04."""

    metric: str
    sign: str
    bound: float
    scenario: str = ""  # in which it is judged, where one design must meet it in several

    @classmethod
    def parse(cls, text: str, place: str = "--require") -> "Limit":
        """Reads a text such as "error_rate<=4%". `place` says where it was written, for an error message."""
        match = re.fullmatch(
            r"\s*([\w.]+(?:\s*\[.*\])?)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*",
            text,
        )
        if not match:
            raise InputError(f'{place} {text}: write it in quotes, like "error_rate<=0.04"')
        limit = cls(metric_named(match[1]), match[2], float(match[3]) / (100 if match[4] else 1))
        if METRICS[limit.metric].share_of and not 0 <= limit.bound <= 1:
            raise InputError(f"{place} {text}: {limit.metric} is a share; give 0 to 1, or add a % sign")
        return limit

    @property
    def text(self) -> str:
        return f"{self.metric} {self.sign} {self.bound:.12g}"

    @property
    def placed(self) -> str:
        """Its text, with any scenario."""
        return in_scenario(self.text, self.scenario)

    @property
    def key(self) -> str:
        """The name of the value that it bounds: its column, with any scenario."""
        return in_scenario(self.metric, self.scenario)

    @property
    def is_on_blueprint(self) -> bool:
        return self.metric in (BLUEPRINT.metric, IN_TIME.metric)

    @property
    def is_blueprint(self) -> bool:
        """Whether it asks that no test breaks the blueprint, or none that ends in time."""
        return self.is_on_blueprint and (self.sign, self.bound) == (">=", 1)

    @property
    def is_upper(self) -> bool:
        return self.sign.startswith("<")

    def __str__(self) -> str:
        if self.is_blueprint:
            test = "test that ends in time" if self.metric == IN_TIME.metric else "test"
            return f"{self.text} (no {test} breaks the blueprint)"
        if METRICS[self.metric].better == "nearer 0":
            return f"{self.text} (signed: give two limits to bound its size)"
        share_of = METRICS[self.metric].share_of
        return f"{self.text} (a share of {share_of.text})" if share_of else self.text

    def holds(self, value: float) -> bool:
        """Whether a value is within the limit, with no allowance for sampling error. NaN never is."""
        return bool(COMPARISONS[self.sign](value, self.bound))

    def excess(self, value: float) -> float:
        """Gives how far a value is past the bound, relative to it; below 0 if it is within it."""
        return (value - self.bound) * (1 if self.is_upper else -1) / (abs(self.bound) or 1)

    def shortfall(self, value: float) -> float:
        """Gives how far a value misses the limit, relative to the bound: 0 if it holds, infinity for NaN."""
        if math.isnan(value):
            return math.inf
        return 0.0 if self.holds(value) else abs(self.excess(value))


BLUEPRINT = Limit("blueprint_met_rate", ">=", 1.0)
IN_TIME = Limit("blueprint_met_in_time_rate", ">=", 1.0)


def in_scenario(text: str, scenario: str) -> str:
    """Adds to a column or a limit the scenario that it is for, if there is one."""
    return f"{text} where {scenario}" if scenario else text


def with_blueprint(limits: Sequence[Limit], *, can_be_cut_off: bool) -> tuple[Limit, ...]:
    """Adds the limit that every test meets the blueprint, unless another is set on that.

    No design can keep a test to it that the clock cuts off, so those are then left out.
    """
    if any(limit.is_on_blueprint for limit in limits):
        return (*limits,)
    return (*limits, IN_TIME if can_be_cut_off else BLUEPRINT)


def limits_text(limits: Iterable[Limit]) -> str:
    """Words limits for a sentence, as "error_rate <= 0.04 and max_exposure <= 0.3"."""
    return " and ".join(limit.placed for limit in limits)


def listed_names(texts: Sequence[str]) -> list[str]:
    """Gives the names in one text or several, each of which can hold several with commas between them."""
    parts = (
        part
        for text in ([texts] if isinstance(texts, str) else texts)
        for part in re.split(r",(?![^\[]*\])", text)
    )
    return [part.strip() for part in parts if part.strip()]


def metric_named(name: str) -> str:
    """Returns the name if it is that of a result column, or of one for a subgroup; else raises InputError."""
    column, subgroup = split_name(re.sub(r"\s*\[\s*", "[", name, count=1))
    if subgroup is not None:
        if column not in METRICS.by_subgroup:
            raise unknown("column of subgroups", column, METRICS.by_subgroup)
        return in_subgroup(column, subgroup.strip())
    if name in METRICS.by_subgroup and name not in METRICS:
        raise InputError(f"{name} is one subgroup's, so name that, as in {in_subgroup(name, 'focal')}")
    if name not in METRICS:
        raise unknown("column", name, METRICS)
    return name


def short_name(metric: str) -> str:
    """Gives the stem of a metric's headings in a comparison: "length", "error", or else its own name."""
    return _SHORT_NAMES.get(metric, metric)
