"""Compares levels at one value of a result, such as their lengths at one error rate (`compare --at`).

Each level's designs form a curve along the factors that trade length for accuracy, such as alpha. A result is
read off each curve where it reaches the target. The reading is linearized in the designs' results, which
gives it a standard error. Its misfit is how far it moves when a design beside the target is left out.

A level that is one design, such as a form, has no curve. The baseline's curve is then read at that design's
own value, and two such levels are compared as they are.
"""

import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cct.arrays import Floats
from cct.errors import InputError
from cct.methods.stopping import STOPPING_RULES
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.effects import efficient
from sweep.analysis.limits import listed_names, metric_named, short_name
from sweep.analysis.sampling import UNKNOWN, Estimate, Term
from sweep.metrics.summary import METRICS

# The settings by which a stopping rule trades length for accuracy.
STRICTNESS = {f"test.{name}" for rule in STOPPING_RULES.values() for name in rule.strictness}
EXAMPLE = "--at error_rate=0.05 --along alpha,confidence"

READ_AT, AT_TARGET, AT_ITS_OWN, UNMATCHED = "compared", "at the target", "at its own", "as they are"

BANDWIDTH = 0.35  # on a log scale; it is wider where the designs are farther apart than this
USUAL_BEND = 0.3  # of a log result, over a unit of log length; a noisy curve is drawn towards a line
NEGLIGIBLE = 1e-3  # a design's weight
MAX_STEPS = 30
MAX_MISFIT = 4  # times the noise; a cliff farther along can drag the parabola off the nearest designs
LEFT_OUT = (-1, 0, 1, 2)  # the two designs on each side of the target, counted from the last before it


class Pair(NamedTuple):
    """A level's designs and the baseline's, with the other factors equal."""

    compared: list[int]
    base: list[int]
    source: int | None = None  # the design whose own value is the target


class Target(NamedTuple):
    """The value of a result column at which levels are compared, such as an error rate of 0.05."""

    metric: str
    value: float | None  # None for the baseline's own

    def __str__(self) -> str:
        return (
            f"the baseline's own {self.metric}" if self.value is None else f"{self.metric} = {self.value:g}"
        )


class Linear(NamedTuple):
    """A reading as a linear function of designs' results: to first order, `terms` plus `constant`."""

    terms: list[Term]
    constant: float
    shifts: Floats  # of the reading, when each of the designs in LEFT_OUT is; NaN if none can be

    def minus(self, other: "Linear") -> "Linear":
        """Gives the difference of two readings, with the terms of both, so that its error can be paired."""
        opposite = [term._replace(weight=-term.weight) for term in other.terms]
        return Linear(self.terms + opposite, self.constant - other.constant, self.shifts - other.shifts)


class Reading(NamedTuple):
    """A value of y that was read off a curve, with its derivatives by each y, each x and the target."""

    value: float
    by_y: Floats  # for each design
    by_x: Floats
    by_target: float
    first: int  # the last design before the target


def differences(
    designs: ResultsByDesign, pairs: list[Pair], target: Target, metrics: Sequence[str], factors: int
) -> dict[str, Any]:
    """Gives the numbers in one row of a comparison: each metric at the target, and its difference.

    They are means over the pairs in which both sides reach the target. A single pair also shows whichever
    side does. `factors` is how many the curves run along.
    """
    # Along one factor there is one design of each length, and to drop some by their results would bias those.
    traded = target.metric if target.metric != "mean_length" else metrics[0] if factors > 1 else None
    sides = [_Sides(designs, pair, target, traded) for pair in pairs]
    reached = [curves for curves in sides if all(curves.read(metrics[0]))]
    shown = reached if len(pairs) > 1 else sides
    row: dict[str, Any] = {"pairs": len(reached)}
    row[f"at_{target.metric}"] = np.mean([curves.target for curves in shown] or math.nan)
    row[READ_AT] = ", ".join(dict.fromkeys(curves.read_at for curves in shown)) or None
    if any(curves.is_unmatched for curves in shown):
        gaps = [curves.gap_in_target() for curves in shown]
        row |= _estimate(designs, gaps).as_difference(short_name(target.metric))
    for metric in metrics:
        readings, short = [curves.read(metric) for curves in shown], short_name(metric)
        for side, name in ((1, f"baseline_{short}"), (0, f"{short}_at")):
            row[name], row[f"{name}_se"], *_ = _estimate(
                designs, [reading for pair in readings if (reading := pair[side])]
            )
        gaps = [compared.minus(base) for compared, base in readings if compared and base]
        row |= _estimate(designs, gaps).as_difference(short)
        row[f"{short}_misfit"] = (
            math.hypot(*np.mean([gap.shifts for gap in gaps], axis=0))
            if gaps and row[READ_AT] != UNMATCHED
            else math.nan
        )
    row["out_of_reach"] = sides[0].shortfall(metrics[0]) if len(pairs) == 1 and not reached else None
    return row


def parse_target(at: str | None, along: Sequence[str]) -> Target | None:
    """Reads --at, such as "error_rate=0.05" or "error_rate=baseline"; None if it was not given."""
    if at is None:
        if along:
            raise InputError(f"--at and --along go together, as in {EXAMPLE}")
        return None
    name, _, text = (part.strip() for part in at.partition("="))
    if text.lower() == "baseline":
        return Target(metric_named(name), None)
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"--at {at}: write it as error_rate=0.05, or as error_rate=baseline")
    if METRICS[name := metric_named(name)].share_of and not 0 < value < 1:
        raise InputError(f"--at {at}: {name} is a share; give a number between 0 and 1, or add a % sign")
    return Target(name, value)


def curve_factors(designs: ResultsByDesign, along: Sequence[str], compared: Collection[str]) -> list[str]:
    """Gives the factors that the curves run along, from --along.

    Each is named itself, or by a setting that it varies. The default is those that vary only settings in
    STRICTNESS, and are not `compared`.
    """
    settings = {factor.name: factor.settings for factor in designs.results.record.factors}
    by_setting = {key.removeprefix("test."): name for name, keys in settings.items() for key in keys}
    named = (by_setting.get(name.removeprefix("test."), name) for name in listed_names(along))
    factors = list(dict.fromkeys(map(designs.factor_named, named))) or [
        name for name in designs.factors if set(settings[name]) <= STRICTNESS and name not in compared
    ]
    if not factors:
        raise InputError(f"--at and --along go together, as in {EXAMPLE}")
    for factor in factors:
        if factor in compared or factor in designs.given_columns:
            raise InputError(
                f"--along {factor}: a curve needs a setting that trades length for accuracy, such as alpha"
            )
    return factors


class _Sides:
    def __init__(self, designs: ResultsByDesign, pair: Pair, target: Target, traded: str | None) -> None:
        self._compared, self._base = (
            _Curve(designs, members, target.metric, traded) for members in (pair.compared, pair.base)
        )
        self._source, self._metric = pair.source, target.metric
        self._singles = [only_design(designs, members) for members in (pair.compared, pair.base)]
        self.is_unmatched = None not in self._singles
        self.read_at = (
            UNMATCHED if self.is_unmatched else AT_TARGET if self._singles[0] is None else AT_ITS_OWN
        )
        self.target: Any = target.value if pair.source is None else designs.means(target.metric)[pair.source]
        self._means, self.read = designs.means, cache(self._read)

    def _read(self, metric: str) -> tuple[Linear | None, Linear | None]:
        """A baseline with a curve is read off it too, so that the fit favours neither side."""

        def side(curve: _Curve, single: int | None) -> Linear | None:
            if single is None or self._source is None:
                return curve.read(metric, self.target, self._source)
            return None if math.isnan(self._means(metric)[single]) else _as_it_is([Term(single, 1.0, metric)])

        return side(self._compared, self._singles[0]), side(self._base, self._singles[1])

    def gap_in_target(self) -> Linear:
        """How far the two sides differ in the result that was to be held equal."""
        compared, base = self._singles
        if compared is None or base is None:
            return _as_it_is([])
        return _as_it_is([Term(compared, 1.0, self._metric), Term(base, -1.0, self._metric)])

    def shortfall(self, metric: str) -> str:
        if self.read(metric)[0] is None:
            return f"its {self._compared.span()}"
        advice = f"; use --at {self._metric}=baseline" if self._singles[1] is not None else ""
        return f"the baseline's {self._base.span()}{advice}"


def only_design(designs: ResultsByDesign, members: list[int]) -> int | None:
    """The one design that these all are, where the factors of the curve do not apply to it."""
    first, *others = designs.distinct(members)
    return None if others else first


def _as_it_is(terms: list[Term]) -> Linear:
    return Linear(terms, 0.0, np.zeros(len(LEFT_OUT)))


class _Curve:
    """One level's designs, in their order along a curve on which the result `x` varies."""

    def __init__(self, designs: ResultsByDesign, members: list[int], x: str, traded: str | None) -> None:
        """Where length buys a better `traded`, only the efficient designs count."""
        self._designs, self._x = designs, x
        known = [design for design in designs.distinct(members) if not math.isnan(designs.means(x)[design])]
        known.sort(key=lambda design: designs.means("mean_length")[design])
        if traded and len(known) > 1 and _is_bought(designs, known, traded):
            known = efficient(designs, known, traded)
        # Mostly the length. It is x where tests hardly differ in length, as along an exposure cap.
        self._position = max(("mean_length", x), key=lambda metric: self._clarity(known, metric))
        self.members = sorted(known, key=lambda design: designs.means(self._position)[design])

    def read(self, y: str, target: float, source: int | None = None) -> Linear | None:
        """`source` is the design whose x the target is."""
        position, xs, ys = (self._designs.means(name)[self.members] for name in (self._position, self._x, y))
        errors = self._errors(self.members, self._x) / math.sqrt(self._designs.draws)
        reading = read_curve(position, xs, ys, errors, target)
        if reading is None or math.isnan(reading.value):
            return None
        terms = [
            Term(design, weight, metric)
            for metric, weights in ((y, reading.by_y), (self._x, reading.by_x))
            for design, weight in zip(self.members, weights.tolist(), strict=True)
            if weight
        ]
        terms += [] if source is None else [Term(source, reading.by_target, self._x)]
        observed = sum(term.weight * self._designs.means(term.metric)[term.design] for term in terms)
        return Linear(terms, reading.value - observed, _shifts(reading, (position, xs, ys, errors), target))

    def span(self) -> str:
        values, name = (
            self._designs.means(self._x)[self.members],
            "errors" if self._x == "error_rate" else "values",
        )
        if len(values) == 1:
            return f"only {self._x} is {values[0]:.4f}"
        return f"{name} span {values.min():.4f} to {values.max():.4f}" if len(values) else f"{name} are null"

    def _errors(self, members: list[int], metric: str) -> Floats:
        has_error = METRICS[metric].has_error
        return self._designs.means(f"{metric}_mcse")[members] if has_error else np.zeros(len(members))

    def _clarity(self, members: list[int], metric: str) -> float:
        """The range of a result over these designs, in its standard errors."""
        if not members:
            return 0.0
        return float(
            np.ptp(self._designs.means(metric)[members]) / (self._errors(members, metric).mean() + 1e-12)
        )


def _shifts(reading: Reading, curve: tuple[Floats, Floats, Floats, Floats], target: float) -> Floats:
    shifts, designs = np.full(len(LEFT_OUT), np.nan), np.arange(len(curve[0]))
    for at, left_out in enumerate(reading.first + np.array(LEFT_OUT)):
        position, x, y, errors = (values[designs != left_out] for values in curve)
        if len(x) < len(designs) and (other := read_curve(position, x, y, errors, target)):
            shifts[at] = other.value - reading.value
    return shifts if np.isnan(shifts).all() else np.nan_to_num(shifts)


def _is_bought(designs: ResultsByDesign, by_length: list[int], metric: str) -> bool:
    """Whether the longer tests are mostly the better ones in this result."""
    lengths, values = (designs.means(name)[by_length] for name in ("mean_length", metric))
    trend = float((lengths - lengths.mean()) @ values)
    return (METRICS[metric].better, trend > 0) in (("lower", False), ("higher", True)) and np.ptp(lengths) > 0


def _estimate(designs: ResultsByDesign, readings: list[Linear]) -> Estimate:
    if not readings:
        return UNKNOWN
    constant = sum(reading.constant for reading in readings) / len(readings)
    return designs.combine([reading.terms for reading in readings], constant, uses_all=True)


def read_curve(position: Floats, x: Floats, y: Floats, x_errors: Floats, target: float) -> Reading | None:
    """Reads y off a curve of designs, where x first passes the target; None if it never does.

    Two neighbouring designs can differ in error by little more than luck, so the line between them has a wild
    slope. A parabola is therefore fitted to all the designs nearby, with the nearer ones weighing more. The
    line is used only where that fit is poor.

    Each array has a value per design. `position` ascends along the curve. Both x and y are fitted against it,
    so it should have little error.
    """
    between = np.flatnonzero(((x[:-1] - target) * (x[1:] - target) <= 0) & (x[:-1] != x[1:]))
    if not len(between):
        return None
    first, along, xs, ys = int(between[0]), _Scale(position), _Scale(x), _Scale(y)
    aim = math.log(target) if xs.is_log else target
    way = (aim - xs.values[first]) / (xs.values[first + 1] - xs.values[first])
    # With common random numbers, the errors of neighbours differ by about half their size.
    noise = np.nan_to_num(x_errors * xs.rates)[first : first + 2].mean() / 2
    level, slope = _fitted_weights(along, xs, aim, first, way, noise) or _line_weights(len(x), first, way)
    value, ratio = float(level @ ys.values), float(slope @ ys.values / (slope @ xs.values))
    value, y_rate = (math.exp(value), math.exp(value)) if ys.is_log else (value, 1.0)
    by_target = y_rate * ratio / (target if xs.is_log else 1)
    return Reading(value, y_rate * level * ys.rates, -y_rate * ratio * level * xs.rates, by_target, first)


class _Scale:
    """Logs where a result is positive, since length and error are close to powers of each other."""

    def __init__(self, values: Floats) -> None:
        self.is_log = bool((values > 0).all())
        self.values = np.log(values) if self.is_log else values
        self.rates = 1 / values if self.is_log else np.ones(len(values))


def _fitted_weights(
    along: _Scale, xs: _Scale, aim: float, first: int, way: float, noise: float
) -> tuple[Floats, Floats] | None:
    """What each design adds to the fitted value and slope, where fitted x is `aim`. None for a poor fit."""
    t, (left, right) = along.values, along.values[first : first + 2]
    if right == left:
        return None
    width = max(right - left, BANDWIDTH if along.is_log else (t[-1] - t[0]) / 3)
    stiffness = max(noise / (USUAL_BEND * width**2), 1e-3) ** 2 if along.is_log and xs.is_log else 1e-6
    start = place = left + way * (right - left)
    for _ in range(MAX_STEPS):
        offsets = (t - place) / width
        weights = np.exp(-(offsets**2) / 2)
        powers = offsets ** np.arange(3)[:, None]
        weighted = powers * weights * (weights > NEGLIGIBLE)
        level, slope, _ = fit = np.linalg.pinv(weighted @ powers.T + np.diag([0, 0, stiffness])) @ weighted
        rise = slope @ xs.values
        if rise * (xs.values[first + 1] - xs.values[first]) <= 0 or abs(place - start) > width:
            return None
        if abs(step := (aim - level @ xs.values) / rise) < 1e-7:
            pair = slice(first, first + 2)
            misfit = np.abs(fit @ xs.values @ powers[:, pair] - xs.values[pair]).max()
            is_close = misfit <= max(MAX_MISFIT * noise, np.ptp(xs.values[pair]) / 4)
            return (level + step * slope, slope) if is_close else None
        place += width * step
    return None


def _line_weights(designs: int, first: int, way: float) -> tuple[Floats, Floats]:
    level, slope = np.zeros((2, designs))
    level[first : first + 2], slope[first : first + 2] = (1 - way, way), (-1, 1)
    return level, slope
