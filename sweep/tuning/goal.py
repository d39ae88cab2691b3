"""A study's [tune] table: what is minimised, the limits, and the ranges that are searched.

The search sees the ranges as a unit cube. A position is a place in that cube, and a point is the settings'
values there, as short decimals.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import qmc

from cct.arrays import Floats
from cct.errors import InputError, located, unknown
from sweep.analysis.limits import Limit, limits_text, metric_named, with_blueprint
from sweep.design.study import Study, by_key
from sweep.metrics.settings import ALL_KEYS, BANK_SIZES, Key
from sweep.metrics.summary import METRICS

Point = tuple[float, ...]  # a value for each range of a box

MAX_VARIED = 6
KEYS = ("require", "minimize", "vary", "robust")
EXAMPLE = "vary = { test.alpha = [0.01, 0.3] }"

STEPS = 300  # a range has at least this many values, unless they are whole numbers
WHOLE_OFFSET = 10  # keeps a log scale from dwelling on 1, 2 and 3


@dataclass(frozen=True)
class Range:
    """The interval over which one numeric setting is searched.

    Positions along it run from 0 to 1: on a logit scale for a probability, on a log scale for a positive
    value (a whole number has WHOLE_OFFSET added first), and otherwise evenly.
    """

    key: Key
    low: float
    high: float
    why_no_lower: str = ""  # where `low` was raised, because no design below it can be confirmed

    @classmethod
    def parse(cls, key: Key, ends: Any) -> "Range":
        """Reads one entry of `tune.vary`, whose `ends` are written as [lowest, highest]."""
        kind = key.setting.kind
        if kind.column is str:
            raise InputError("only a number can be searched; list its values as a factor instead")
        if not key.setting.is_factor or key == Key("bank", "draw"):
            raise InputError("it is no part of a design, so it cannot be searched; remove it")
        if not isinstance(ends, list) or len(ends) != 2:
            raise InputError(f"{ends!r} is not a range; write it as [lowest, highest]")
        low, high = map(kind.parse, ends)
        if low >= high:
            raise InputError(f"the range {ends} must go from a lower number to a higher one")
        return cls(key, low, high)

    def takes(self, value: float) -> bool:
        """Whether the setting allows this value, in or outside the range."""
        try:
            self.key.setting.parse(value)
        except InputError:
            return False
        return True

    @cached_property
    def is_probability(self) -> bool:
        """Whether the range lies between 0 and 1, and its setting cannot be 1."""
        return 0 < self.low < self.high < 1 and not self.takes(1)

    @cached_property
    def is_whole(self) -> bool:
        return self.key.setting.kind.column is int

    def position(self, values: Floats) -> Floats:
        """Where these values of the setting lie along the range, from 0 at `low` to 1 at `high`."""
        low, high = self._scaled_ends
        return np.asarray((self._scaled(values) - low) / (high - low))

    def rounded(self, positions: Floats, steps: float) -> Floats:
        """The setting's values at these positions.

        They have no more digits than it takes to tell `steps` parts of the range apart.
        """
        values = self._value(positions)
        gap = np.abs(self._value(positions + 1 / steps) - values)
        unit = 10.0 ** np.floor(np.log10(np.maximum(gap, 1 if self.is_whole else 1e-12)))
        inside = np.clip(np.round(values / unit) * unit, self.low, self.high)
        return np.where(
            positions < 1 / STEPS, self.low, np.where(positions > 1 - 1 / STEPS, self.high, inside)
        )

    def written(self, value: float) -> float:
        """A value as a study file would give it, without the last bits that rounding in binary leaves."""
        if self.is_whole:
            return round(value)
        return float(value if value in (self.low, self.high) else f"{value:.12g}") + 0.0

    def _scaled(self, values: Floats) -> Floats:
        """On this scale, equal steps change a test by about as much."""
        if self.is_probability:
            return np.asarray(logit(values))
        return np.log(values + self._offset) if self.low + self._offset > 0 else values

    def _value(self, positions: Floats) -> Floats:
        low, high = self._scaled_ends
        scaled = low + positions * (high - low)
        if self.is_probability:
            return np.asarray(expit(scaled))
        return np.asarray(np.exp(scaled) - self._offset if self.low + self._offset > 0 else scaled)

    @cached_property
    def _scaled_ends(self) -> Floats:
        return self._scaled(np.array([self.low, self.high], float))

    @property
    def _offset(self) -> int:
        return WHOLE_OFFSET if self.is_whole else 0


@dataclass(frozen=True)
class Box:
    """The ranges that are searched in one cell, seen together as a unit cube.

    Arrays of values or positions have a row for each design, and a column for each range.
    """

    ranges: tuple[Range, ...]

    def __len__(self) -> int:
        return len(self.ranges)

    def positions(self, values: Any) -> Floats:
        """Where designs with these values of the settings lie in the unit cube."""
        columns = np.asarray(values, float).T
        return np.array([span.position(column) for span, column in zip(self.ranges, columns, strict=True)]).T

    def rounded(self, positions: Floats, steps: float = STEPS) -> Floats:
        """The settings' values at these positions, each rounded as by `Range.rounded`."""
        columns = zip(self.ranges, positions.T, strict=True)
        return np.array([span.rounded(column, steps) for span, column in columns]).T

    def reaching(self, distance: float) -> Floats:
        """A step along each range: `distance`, or more where that might not reach the next whole number."""
        steps = (1 / (span.high - span.low) if span.is_whole else 0.0 for span in self.ranges)
        return np.array([max(distance, step) for step in steps])

    def region(self, centre: Floats, radius: float) -> tuple[Floats, Floats]:
        """The lowest and highest corners of the region within `radius` of `centre`, cut off at the cube."""
        radii = self.reaching(radius)
        return np.maximum(centre - radii, 0), np.minimum(centre + radii, 1)

    def points(self, positions: Floats, steps: float = STEPS) -> Iterator[Point]:
        """The design at each of these positions, with its values rounded and ready to be settings."""
        for row in self.rounded(positions, steps).tolist():
            yield tuple(span.written(value) for span, value in zip(self.ranges, row, strict=True))

    def settings(self, point: Point) -> dict[Key, Any]:
        """A point's values, by the key of the setting that each is for."""
        return {span.key: value for span, value in zip(self.ranges, point, strict=True)}

    def spread(self, seed: tuple[int, ...]) -> Floats:
        """1,024 Sobol positions that fill the cube evenly, as do the first few of them."""
        return qmc.Sobol(len(self), seed=np.random.default_rng(seed)).random_base2(10)


@dataclass(frozen=True)
class Goal:
    """What a search is for: the result or setting to minimise, the limits, and the ranges to search."""

    minimize: str
    limits: tuple[Limit, ...]
    ranges: tuple[Range, ...]
    is_robust: bool = False  # whether one design must meet the limits in every scenario

    @property
    def keys(self) -> list[str]:
        """The values that it reads: as `columns`, but those with limits once for each scenario."""
        return list(dict.fromkeys([self.minimize, *(limit.key for limit in self.limits)]))

    @property
    def columns(self) -> list[str]:
        """The result columns that it reads: any to minimise, and then those with limits."""
        least = [] if self.minimizes_setting else [self.minimize]
        return list(dict.fromkeys([*least, *(limit.metric for limit in self.limits)]))

    @property
    def minimizes_setting(self) -> bool:
        """Whether `minimize` is the column of a setting that is searched, and no result."""
        return any(span.key.column == self.minimize for span in self.ranges)

    @property
    def sizes_bank(self) -> bool:
        """Whether it searches the number of the bank's items, so that each draw has other items."""
        return any(span.key in BANK_SIZES for span in self.ranges)

    def under_blueprint(self, *, can_be_cut_off: bool) -> "Goal":
        """The goal with a limit that every test meets the blueprint, unless it limits that share already."""
        return replace(self, limits=with_blueprint(self.limits, can_be_cut_off=can_be_cut_off))

    def in_scenarios(self, names: Collection[str]) -> "Goal":
        """The goal with each limit once for each of these scenarios."""
        return replace(
            self, limits=tuple(replace(limit, scenario=name) for limit in self.limits for name in names)
        )

    def renamed(self, names: Mapping[str, str]) -> "Goal":
        """The goal with some result columns replaced; `names` maps each old name to the new one."""
        limits = tuple(replace(limit, metric=names.get(limit.metric, limit.metric)) for limit in self.limits)
        return replace(self, minimize=names.get(self.minimize, self.minimize), limits=limits)

    def __str__(self) -> str:
        limits = limits_text(self.limits)
        return (
            f"least {self.minimize}"
            + (f" with {limits}" if limits else "")
            + (" in every scenario" if self.is_robust else "")
        )


def side(limit: Limit) -> int:
    """The direction in which a limit is broken: 1 for an upper limit, and -1 for a lower one."""
    return 1 if limit.is_upper else -1


def parse_goal(study: Study) -> Goal:
    """Reads and checks a study's [tune] table, and raises InputError if it has none."""
    table = study.file.content.get("tune")
    if not isinstance(table, Mapping):
        raise InputError(
            f'it has no [tune] table; add one, with require = ["error_rate<=0.05"] and {EXAMPLE}'
        )
    for name in table:
        if name not in KEYS:
            raise unknown("[tune] key", name, KEYS)
    ranges = _ranges(table.get("vary", {}), study)
    minimize = _minimized(str(table.get("minimize", "mean_length")), ranges)
    if not isinstance(is_robust := table.get("robust", False), bool):
        raise InputError(f"tune.robust: {is_robust!r} is not allowed; give true or false, without quotes")
    return Goal(minimize, _limits(table.get("require", [])), ranges, is_robust)


def _minimized(name: str, ranges: tuple[Range, ...]) -> str:
    for span in ranges:
        if name in (str(span.key), span.key.column):
            return span.key.column
    with located("tune.minimize"):
        if any(name in (str(key), key.column) for key in ALL_KEYS):
            raise InputError(f"{name} is a setting, so give it a range in tune.vary")
        name = metric_named(name)
        if (better := METRICS[name].better) not in ("lower", None):
            raise InputError(f"{name} is better {better}; put a limit on it, and minimize another column")
    return name


def _limits(require: Any) -> tuple[Limit, ...]:
    texts = require if isinstance(require, list) else [require]
    limits = tuple(dict.fromkeys(Limit.parse(str(text), "tune.require") for text in texts))
    for limit in limits:
        if METRICS[limit.metric].share_of and limit.bound == (side(limit) < 0) and not limit.is_blueprint:
            raise InputError(f"tune.require: no sample can show {limit.text} beyond doubt; loosen it")
    for upper in (limit for limit in limits if side(limit) > 0):
        for lower in (limit for limit in limits if side(limit) < 0 and limit.metric == upper.metric):
            if lower.bound >= upper.bound:
                raise InputError(f"tune.require: {lower.text} leaves no room for {upper.text}")
    return limits


def _ranges(vary: Any, study: Study) -> tuple[Range, ...]:
    with located("tune.vary"):
        ends = {key: value for key, value in by_key(vary, "it").items() if value not in ("none", None)}
        if not ends:
            raise InputError(f"no setting is given a range; write, say, {EXAMPLE}")
        if len(ends) > MAX_VARIED:
            raise InputError(f"it has {len(ends)} settings, and the limit is {MAX_VARIED}; fix some of them")
    ranges = []
    for key, value in ends.items():
        with located(f"tune.vary: {key}"):
            ranges.append(Range.parse(key, value))
            if any(key in factor.keys for factor in study.factors):
                raise InputError("it is also a factor; either list its levels or search its range")
    return tuple(ranges)
