"""The ranges that are searched. The search sees them as a unit cube, and a point in it as short decimals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import qmc

from cct.arrays import Floats
from cct.errors import InputError
from sweep.design.study import Key

Point = tuple[float, ...]  # a value for each range of a box

STEPS = 300  # a range has at least this many values, unless they are whole numbers
WHOLE_OFFSET = 10  # keeps a log scale from dwelling on 1, 2 and 3


@dataclass(frozen=True)
class Range:
    key: Key
    low: float
    high: float

    @classmethod
    def parse(cls, key: Key, ends: Any) -> "Range":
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
        """Whether the setting does, in or outside the range."""
        try:
            self.key.setting.parse(value)
        except InputError:
            return False
        return True

    @cached_property
    def is_probability(self) -> bool:
        return 0 < self.low < self.high < 1 and not self.takes(1)

    @cached_property
    def is_whole(self) -> bool:
        return self.key.setting.kind.column is int

    def position(self, values: Floats) -> Floats:
        low, high = self._scaled_ends
        return np.asarray((self._scaled(values) - low) / (high - low))

    def rounded(self, positions: Floats, steps: float) -> Floats:
        """The values there, with no more digits than it takes to tell `steps` parts of the range apart."""
        values = self._value(positions)
        gap = np.abs(self._value(positions + 1 / steps) - values)
        unit = 10.0 ** np.floor(np.log10(np.maximum(gap, 1 if self.is_whole else 1e-12)))
        inside = np.clip(np.round(values / unit) * unit, self.low, self.high)
        return np.where(
            positions < 1 / STEPS, self.low, np.where(positions > 1 - 1 / STEPS, self.high, inside)
        )

    def written(self, value: float) -> float:
        """Without the last bits that rounding in binary leaves."""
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
        return WHOLE_OFFSET * self.is_whole


@dataclass(frozen=True)
class Box:
    """Arrays of values or positions have a row for each design, and a column for each range."""

    ranges: tuple[Range, ...]

    def __len__(self) -> int:
        return len(self.ranges)

    def positions(self, values: Any) -> Floats:
        columns = np.asarray(values, float).T
        return np.array([one.position(own) for one, own in zip(self.ranges, columns, strict=True)]).T

    def rounded(self, positions: Floats, steps: float = STEPS) -> Floats:
        columns = zip(self.ranges, positions.T, strict=True)
        return np.array([one.rounded(own, steps) for one, own in columns]).T

    def reaching(self, distance: float) -> Floats:
        """That distance along each range, or more where it might not reach the next whole number."""
        return np.array([max(distance, one.is_whole / (one.high - one.low)) for one in self.ranges])

    def region(self, centre: Floats, radius: float) -> tuple[Floats, Floats]:
        """Its lowest and highest positions."""
        radii = self.reaching(radius)
        return np.maximum(centre - radii, 0), np.minimum(centre + radii, 1)

    def points(self, positions: Floats, steps: float = STEPS) -> Iterator[Point]:
        for row in self.rounded(positions, steps).tolist():
            yield tuple(one.written(value) for one, value in zip(self.ranges, row, strict=True))

    def settings(self, point: Point) -> dict[Key, Any]:
        return {one.key: value for one, value in zip(self.ranges, point, strict=True)}

    def spread(self, seed: tuple[int, ...]) -> Floats:
        """Positions that fill the cube evenly, as do the first few of them."""
        return qmc.Sobol(len(self), seed=np.random.default_rng(seed)).random_base2(10)
