"""What a result column declares about itself."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from cct.errors import InputError
from cct.simulation.condition import Condition
from sweep.metrics.expected import WeightedSum
from sweep.metrics.premises import Premises
from sweep.metrics.statistics import Statistics, WithError

Type = Literal["float", "count", "small", "text", "flag"]  # a small integer has 32 bits, and a count 64


@dataclass(frozen=True)
class Column:
    """A column of a published table, with the meaning that the manual gives for it."""

    name: str
    meaning: str
    type: Type = "float"
    has_error: bool = False  # its Monte Carlo standard error stands beside it

    @property
    def names(self) -> tuple[str, ...]:
        """Its name, and that of its standard error's column if it has one."""
        return (self.name, f"{self.name}_mcse") if self.has_error else (self.name,)


class Denominator(NamedTuple):
    """What a share is a share of."""

    text: str
    size: Callable[[Any], Any] | None = None  # as a share of all simulees, from a row of the summary


class Prerequisite(NamedTuple):
    """What a condition must have for a column not to be null."""

    text: str
    holds: Callable[[Condition], bool]


class Errors(NamedTuple):
    """The wrong decisions that a column counts."""

    rate: float
    weight: float  # how far the column moves for each unit of that
    se: float = math.nan  # of the rate, unless it is a count's


@dataclass(frozen=True, kw_only=True)
class Metric(Column):
    """A column of `summary`, with its formula and what is needed to judge and compare its values."""

    formula: Callable[[Statistics], Any]  # the conditions' values, with their errors if it has those
    has_error: bool = True
    share_of: Denominator | None = None
    # For a column that is no share: how far it could move if every simulee had another outcome, from a row of
    # the summary. That bounds its interval where the simulees were all alike.
    reach: Callable[[Premises, Any], float] = lambda premises, row: math.nan
    errors: Callable[[Any, float], Errors] | None = (
        None  # for one that counts them: from that row and its value
    )
    possible: tuple[float, float] = (-math.inf, math.inf)  # its values, unless it is a share
    better: Literal["lower", "higher", "nearer 0"] | None = None
    needs_one_cut: bool = False  # with several cuts it is null
    needs: Prerequisite | None = None
    also_in: tuple[str, ...] = ()  # of conditional, by_cut and subgroups
    takes_precision: bool = True  # whether a study can run until its standard error is small
    is_in_rows: bool = (
        True  # whether `simulees` holds all that it is made of, so that its errors can be paired
    )
    # For an `expected_` column: the one that it estimates with less error, and that answers replace by it.
    sharpens: str | None = None
    weighted_sum: WeightedSum | None = None
    subgroup: str | None = None  # for a column of one subgroup, as in false_fail_rate[focal]
    # For one that rests on a subgroup: that one's share of the simulees, from a row of the summary.
    part: Callable[[Premises, Any], float] | None = None

    @property
    def plain(self) -> str:
        """Its name, without that of any subgroup."""
        return self.name.partition("[")[0]

    def check_applies(self, condition: Condition) -> None:
        """Raises InputError if the condition lacks this column's prerequisite, so that it would be null."""
        if self.needs and not self.needs.holds(condition):
            instead = f"; use {self.sharpens}" if self.sharpens else ""
            raise InputError(f"{self.name} is null without {self.needs.text}{instead}")


def values_of(metrics: Iterable[Metric], statistics: Statistics) -> dict[str, Any]:
    """Computes these metrics, and gives the conditions' values by column name, with any standard errors."""
    values: dict[str, Any] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for metric in metrics:
            result = metric.formula(statistics)
            values |= with_error(metric.name, result) if metric.has_error else {metric.name: result}
    return values


def with_error(name: str, estimates: WithError) -> dict[str, Any]:
    """Names values and their standard errors as the two columns `name` and `name_mcse`."""
    return {name: estimates[0], f"{name}_mcse": estimates[1]}
