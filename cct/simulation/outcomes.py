"""What a simulation returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cct.arrays import Bools, Floats, Ints
from cct.kernel.blueprint.structs import Audit
from cct.simulation.regression import Regression, pooled, regress
from cct.simulation.terms import TermSums, error_weights, length_weights


@dataclass(frozen=True)
class Paths:
    """The course of each test, with one entry per administered item, by simulee and then position."""

    simulee: Ints
    position: Ints  # from 1
    item: Ints  # the bank's row
    response: Ints  # from 0
    theta_hat: Floats  # after this answer
    llr: Floats  # after this answer, at the cut nearest the estimate; NaN where delta does not apply


@dataclass(frozen=True)
class Doubts:
    """The likeliest class after each answer, and its posterior error, as (simulees, scored items)."""

    classes: Ints
    errors: Floats  # NaN where the test could not stop, or was over


class Mean(NamedTuple):
    """An estimate of a mean over the population, with its Monte Carlo standard error."""

    value: float
    se: float


class OfSubgroup(NamedTuple):
    """A subgroup, with the outcomes of its simulees; those are None if it had none."""

    name: str
    share: float
    outcomes: "Outcomes | None"


@dataclass(frozen=True)
class Outcomes:
    """The results of simulated tests, with one entry per simulee, but for the counts by item."""

    simulee: Ints
    theta: Floats
    theta_hat: Floats
    theta_se: Floats
    length: Ints
    true_class: Ints
    decision: Ints  # 0 is the lowest class
    forced: Bools
    p_wrong: Floats  # the posterior probability that the decision is wrong; NaN unless Condition.has_p_wrong
    terms: TermSums | None  # likewise None; the sums behind the two expected_ properties
    theta_bin: Ints
    exposure: Ints  # (theta bins, items): how many simulees saw the item
    selections: (
        Ints  # how often Sympson-Hetter control was asked for each item, band after band of the estimate
    )
    areas_missed: Ints  # (theta bins, content areas by name): how many simulees got no item of it
    leaks_seen: Ints | None  # where items have leaked: how many of them each simulee got
    items_given: Ints | None  # (simulees, max_items), padded with the bank's size, for a later attempt to bar
    audit: Audit | None  # where there is a blueprint, or there are sets
    paths: Paths | None
    route: Ints | None  # through a panel: its place in Panels.routes
    doubts: Doubts | None
    minutes: Floats | None  # with [timing]: how long the test took
    timed_out: Bools | None  # likewise
    subgroup: Ints | None = None  # with subgroups: each simulee's place among them
    subgroups: tuple[OfSubgroup, ...] = ()
    retakes: tuple["Outcomes", ...] = ()  # the later attempts
    parallel_decision: Ints | None = None  # with retakes: that of a second attempt at the first theta

    @property
    def expected_error_rate(self) -> Mean:
        """The error rate, as sharply as `summary` gives it under this name; NaN where `p_wrong` is."""
        return self._expected(error_weights)

    @property
    def expected_mean_length(self) -> Mean:
        """The mean test length, likewise."""
        return self._expected(length_weights)

    def _expected(self, weights: Callable[[int], Floats]) -> Mean:
        if (regression := self._regression) is None:
            return Mean(math.nan, math.nan)
        (value,), (se,) = regression.estimate(weights(regression.cuts)[None])
        return Mean(float(value), float(se))

    @cached_property
    def _regression(self) -> Regression | None:
        parts = [part.outcomes for part in self.subgroups] or [self]
        if not (known := [part for part in parts if part and part.terms]) or len(known) < len(parts):
            return None
        sums = TermSums(*map(np.stack, zip(*(part.terms for part in known), strict=True)))
        found = regress(sums, *np.transpose([(part.length.min(), part.length.max()) for part in known]))
        return pooled(found, np.array([[part.share for part in self.subgroups]])) if self.subgroups else found


def joined(subgroups: Sequence[OfSubgroup], subgroup: Ints) -> Outcomes:
    """The outcomes of all the simulees, in their order, from those of each subgroup."""
    parts = [part.outcomes for part in subgroups if part.outcomes]
    places = np.empty(len(subgroup), np.intp)
    places[np.argsort(subgroup, kind="stable")] = np.arange(len(subgroup))

    def in_order(records: Sequence[Any], name: str) -> Any:
        arrays = [getattr(record, name) for record in records]
        return None if arrays[0] is None else np.concatenate(arrays)[places]

    def total(records: Sequence[Any], name: str) -> Any:
        return sum(getattr(record, name) for record in records)

    values = {name: total(parts, name) for name in ("exposure", "selections", "areas_missed")}
    values |= dict.fromkeys(("terms", "audit", "paths", "doubts"))
    if audits := [part.audit for part in parts if part.audit]:
        values["audit"] = Audit(
            in_order(audits, "is_met"),
            in_order(audits, "sets"),
            total(audits, "set_exposure"),
            total(audits, "rule_sums"),
            np.max([audit.rule_extremes for audit in audits], axis=0),
        )
    if paths := [part.paths for part in parts if part.paths]:
        steps = [np.concatenate([getattr(some, field.name) for some in paths]) for field in fields(Paths)]
        order = np.argsort(steps[0], kind="stable")
        values["paths"] = Paths(*(column[order] for column in steps))
    values |= {"subgroup": subgroup, "subgroups": tuple(subgroups), "retakes": ()}
    names = (field.name for field in fields(Outcomes) if field.name not in values)
    return Outcomes(**values, **{name: in_order(parts, name) for name in names})
