"""Whether a design meets a limit. `choose`, `tune`, `export` and both pages only word what this returns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple, TypeVar

from sweep.analysis.intervals import TAIL, Measured, Sample, measure
from sweep.analysis.limits import BLUEPRINT, IN_TIME, Limit

Design = TypeVar("Design")
Samples = Mapping[str, Sample | None]  # of one design, by scenario; None where it was not run

FALSE_CLEARANCE = 0.05  # the k-th design that is tried for first place is tested at this level over k
# Where nothing keeps tests to the blueprint, enough of them must comply to show this share.
NEARLY_ALL = 0.999
OVERALL_RATES = ("max_exposure", "max_set_exposure")
HIGHEST_RATES = (*OVERALL_RATES, "max_conditional_exposure")
MOST_GROWTH = 1e12
FEWEST_TO_JUDGE = 30  # of a subgroup's simulees, behind an estimate
ONE_DRAW = "that is for one random draw of the departure; give bank.draw several levels"


class Status(Enum):
    """Whether a limit is met beyond doubt, broken beyond doubt, or neither."""

    MET = "met"
    IN_DOUBT = "in doubt"
    BROKEN = "broken"


class Verdict(NamedTuple):
    """How one design stands against one limit, and why. It prints as a sentence."""

    limit: Limit
    status: Status
    meets: bool  # going by the estimate
    reason: str  # a clause that can follow a colon
    value: float
    low: float  # the interval that it was judged by
    high: float
    # Whether so many times the present simulees or draws would settle a doubt; None where none would.
    is_settled_by: Callable[[float], bool] | None = None
    draws_breaking: float = math.nan  # the share of the draws of a random departure whose estimates break it
    rests_on_few: bool = False  # of a subgroup's simulees

    @property
    def growth(self) -> float:
        """How many times the present simulees or draws would settle it, if the estimate stayed as it is."""
        if self.status is not Status.IN_DOUBT:
            return 0.0
        if self.is_settled_by is None or not self.is_settled_by(MOST_GROWTH):
            return math.inf
        short, enough = 1.0, MOST_GROWTH
        while enough > 1.002 * short:
            middle = math.sqrt(short * enough)
            short, enough = (short, middle) if self.is_settled_by(middle) else (middle, enough)
        return enough

    @property
    def is_met(self) -> bool:
        return self.status is Status.MET

    @property
    def applies(self) -> bool:
        """Whether the limit concerns this design; a blueprint's does not concern one that has none."""
        return not (self.is_met and math.isnan(self.value))

    def __str__(self) -> str:
        limit = f"the limit {self.limit.text}"
        if self.limit.is_blueprint:
            limit = "the blueprint" + (
                " in the tests that end in time" if self.limit.metric == IN_TIME.metric else ""
            )
        it = f"Where {self.limit.scenario}, it" if self.limit.scenario else "It"
        if math.isnan(self.value):
            return f"{it} cannot be held to {limit}: {self.reason}."
        if self.status is Status.IN_DOUBT:
            return f"{it} is in doubt whether it meets {limit}: {self.reason}."
        sure = "" if self.limit.is_blueprint else ", beyond doubt"
        return f"{it} {'meets' if self.is_met else 'misses'} {limit}{sure}: {self.reason}."


def verdicts(samples: Samples, limits: Iterable[Limit], tail: float = TAIL) -> list[Verdict]:
    """Judges a design against each limit in each of its scenarios, or in the one that the limit names."""
    found = []
    for limit in limits:
        for scenario in [limit.scenario] if limit.scenario else samples:
            placed, sample = replace(limit, scenario=scenario), samples[scenario]
            found.append(
                verdict(sample, placed, tail)
                if sample
                else _unknown(placed, Status.BROKEN, "it was not run there")
            )
    return found


def tightest(found: Iterable[Verdict]) -> Verdict | None:
    """The verdict that binds: the one that is missed by most, or else the nearest to its limit."""

    def tightness(judged: Verdict) -> tuple[bool, bool, float]:
        return (
            not judged.meets,
            not judged.is_met,
            judged.limit.excess(judged.value) if not math.isnan(judged.value) else math.inf,
        )

    return max(
        (judged for judged in found if not (judged.is_met and judged.limit.is_blueprint)),
        key=tightness,
        default=None,
    )


def verdict(sample: Sample, limit: Limit, tail: float = TAIL) -> Verdict:
    """Judges one design's sample against a limit.

    A limit is met where the whole interval is within it, and `tail` is the chance on each side of that. An
    exposure cap that holds, or a blueprint that is enforced, can settle it without an interval.
    """
    measured = measure(sample, limit.metric)
    if math.isnan(measured.value):
        if limit.is_on_blueprint and limit.holds(1) and math.isnan(sample[BLUEPRINT.metric]):
            return _unknown(limit, Status.MET, "it has no blueprint")
        if (
            any(subgroup.name == measured.metric.subgroup for subgroup in sample.premises.subgroups)
            and not measured.among >= FEWEST_TO_JUDGE
        ):
            return _unknown(
                limit, Status.IN_DOUBT, "the subgroup has too few simulees for an estimate"
            )._replace(rests_on_few=True)
        return _unknown(limit, Status.BROKEN, "it has no such result")
    judged = _verdict(sample, limit, measured, min(tail, sample.tail))
    is_drawn = sample.premises.is_drawn or sample.speaks_of_banks
    if not is_drawn or sample.draws == 1 or limit.is_blueprint or cap_settles(sample, limit):
        return judged
    values = [value for value in sample.by_draw(limit.metric).tolist() if not math.isnan(value)]
    breaking = sum(not limit.holds(value) for value in values)
    reason = f"{judged.reason}; by their own estimates, {breaking} of the {len(values)} draws break it"
    return judged._replace(reason=reason, draws_breaking=breaking / len(values))


def _unknown(limit: Limit, status: Status, reason: str) -> Verdict:
    return Verdict(limit, status, status is Status.MET, reason, math.nan, math.nan, math.nan)


def _verdict(sample: Sample, limit: Limit, measured: Measured, tail: float) -> Verdict:
    value, column = measured.value, measured.metric.plain

    def interval(growth: float = 1.0) -> tuple[float, float]:
        low, high = measured.interval(tail, growth)
        if column in HIGHEST_RATES:  # any of the items can be the one that luck took highest
            low = measured.interval(tail / sample.premises.bank_size, growth)[0]
        if column.endswith("impact_ratio"):  # likewise of the subgroups, at either end
            others = len(sample.premises.subgroups) - 1
            high = measured.interval(
                tail / max(1, others * (1 if measured.metric.subgroup else others + 1)), growth
            )[1]
        return low, high

    low, high = interval()

    def is_settled(ends: tuple[float, float]) -> bool:
        return limit.holds(ends[0]) == limit.holds(ends[1])

    def found(status: Status, reason: str, is_settled_by: Callable[[float], bool] | None = None) -> Verdict:
        meets = status is Status.MET or limit.holds(value)
        return Verdict(limit, status, meets, reason, value, low, high, is_settled_by)

    tests, of_its = ("such test", "those") if limit.metric == IN_TIME.metric else ("test", "its")
    if cap_settles(sample, limit):
        return found(Status.MET, f"its cap of {sample.premises.cap:g} holds")
    if limit.holds(measured.possible[0]) and limit.holds(measured.possible[1]):
        return found(Status.MET, f"its estimate is {value:.4g}, and no result could break this limit")
    # A looser audit only flatters, so what broke the limit under it still does.
    if limit.metric in sample.outdated and (limit.metric != BLUEPRINT.metric or limit.holds(value)):
        return found(Status.IN_DOUBT, f"{sample.outdated[limit.metric]}; run the study again")
    if limit.is_on_blueprint and value == 1 and _always_complies(sample, limit) and limit.holds(1):
        broken = 1 - sample[BLUEPRINT.metric]
        late = f", though {100 * broken:.3g}% of all tests run out of time before they do" if broken else ""
        return found(Status.MET, f"every {tests} complies{late}")
    if limit.is_blueprint:
        if value < 1:
            return found(Status.BROKEN, f"{100 * (1 - value):.3g}% of {of_its} tests break a rule")
        reason = (
            f"all {round(measured.among):,} of {of_its} tests complied, though nothing keeps a test to it"
        )
        if rests_on_one_draw(sample):
            return found(Status.IN_DOUBT, f"{reason}, and {ONE_DRAW}")
        status = Status.MET if low >= NEARLY_ALL else Status.IN_DOUBT
        return found(status, reason, lambda growth: interval(growth)[0] >= NEARLY_ALL)
    if measured.metric.part and measured.among < FEWEST_TO_JUDGE:
        few = f"only {round(measured.among):,} of a subgroup's simulees, which is too few to judge by"
        reason = (
            f"its estimate is {value:.4g}, with an interval from {low:.4g} to {high:.4g}, but rests on {few}"
        )
        return found(
            Status.IN_DOUBT,
            reason,
            lambda growth: measured.among * growth >= FEWEST_TO_JUDGE and is_settled(interval(growth)),
        )._replace(rests_on_few=True)
    if low == high:
        return found(Status.MET if limit.holds(value) else Status.BROKEN, f"it is {value:.4g} in every test")
    estimate = f"its estimate is {value:.4g}"
    if rests_on_one_draw(sample):
        return found(Status.IN_DOUBT, f"{estimate}, but {ONE_DRAW}")
    if math.isnan(high - low):
        return found(Status.IN_DOUBT, f"{estimate}, with no standard error")
    reason = f"{estimate}, with a {100 * (1 - 2 * tail):.4g}% interval from {low:.4g} to {high:.4g}"
    if sample.draws > 1:
        reason += f" for the mean over {'' if sample.spans_draws else 'these very '}draws"

    if is_settled((low, high)):
        return found(Status.MET if limit.holds(value) else Status.BROKEN, reason)
    return found(Status.IN_DOUBT, reason, lambda growth: is_settled(interval(growth)))


def cap_settles(sample: Sample, limit: Limit) -> bool:
    """Whether the design's exposure cap alone shows that it meets a limit on exposure.

    A cap that holds meets any limit at or above it, though luck puts some counted rate a little higher.
    """
    premises = sample.premises
    if not sample.holds_cap or premises.cap is None or premises.calibration_doubt:
        return False
    is_capped = limit.metric in (HIGHEST_RATES if premises.is_cap_conditional else OVERALL_RATES)
    return is_capped and limit.is_upper and limit.holds(premises.cap)


def rests_on_one_draw(sample: Sample) -> bool:
    """Whether the results hold only for the departures from the model that happened to be drawn.

    Which items drift, leak, have DIF or are badly estimated is then one sample, whose error nothing shows.
    """
    return sample.premises.is_drawn and (sample.draws == 1 or not sample.spans_draws)


def _always_complies(sample: Sample, limit: Limit) -> bool:
    premises = sample.premises
    is_kept = premises.is_enforced and (limit.metric == IN_TIME.metric or not premises.can_be_cut_off)
    return is_kept or premises.gives_one_test


def first_beyond_doubt(
    designs: Iterable[Design], samples: Callable[[Design], Samples], limits: Sequence[Limit]
) -> tuple[Design | None, float]:
    """Finds the first of these designs that meets every limit beyond doubt; None if none does.

    It also returns the `tail` that this design, or else the last one, was held to.

    Each design that might meet the limits is one more chance to be fooled, so the margin grows. Designs that
    replay the same recorded answers err on much the same people, so those in equal doubt are one chance.
    """
    tail, chances = TAIL, set[object]()
    for number, design in enumerate(designs):
        results = samples(design)
        if any(judged.status is Status.BROKEN for limit in limits for judged in verdicts(results, [limit])):
            continue
        found, is_recorded = (
            verdicts(results, limits, tail),
            all(each and each.premises.is_recorded for each in results.values()),
        )
        doubts = tuple((judged.limit, judged.value) for judged in found if not judged.is_met)
        chances.add(doubts if doubts and is_recorded else number)
        tail = min(TAIL, FALSE_CLEARANCE / len(chances))
        if not doubts and all(judged.is_met for judged in verdicts(results, limits, tail)):
            return design, tail
    return None, tail
