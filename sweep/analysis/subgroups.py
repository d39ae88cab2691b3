"""Differences between subgroups, with their standard errors."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cct.errors import InputError
from sweep.analysis.designs import CELL, OVERALL, ResultsByDesign
from sweep.analysis.intervals import Measured, measure
from sweep.analysis.limits import short_name
from sweep.analysis.sampling import UNKNOWN, Estimate, Term
from sweep.analysis.verdicts import FEWEST_TO_JUDGE
from sweep.metrics.settings import SUBGROUP
from sweep.metrics.subgroups import in_subgroup
from sweep.metrics.summary import CLASS_RATES, METRICS
from sweep.text.quantities import listed

USUAL_COLUMNS = ("mean_length", "error_rate", *CLASS_RATES, "pass_rate", "timeout_rate")
FEWEST_OUTCOMES = 10
EVEN_IF_FAIR = "Subgroups whose thetas differ have different results even on a fair test."
READING = f"Each rate is a share within its subgroup. {EVEN_IF_FAIR}"


def usual_columns(designs: ResultsByDesign) -> list[str]:
    """The columns in which subgroups are compared unless others are named, less any that no design has."""
    return [name for name in USUAL_COLUMNS if not np.isnan(designs.means(name)).all()]


def with_both(designs: ResultsByDesign, members: Iterable[int], metric: str, *subgroups: str) -> list[int]:
    """Those of these designs in which each of the subgroups has a value in a column."""
    values = [designs.means(in_subgroup(metric, name)) for name in subgroups]
    return [design for design in members if not any(np.isnan(each[design]) for each in values)]


def difference(
    designs: ResultsByDesign, members: Iterable[int], metric: str, subgroup: str, base: str
) -> Estimate:
    """Estimates a subgroup's value minus that of the subgroup `base`, as a mean over these designs."""
    if not (members := with_both(designs, members, metric, subgroup, base)):
        return UNKNOWN
    ours, theirs = in_subgroup(metric, subgroup), in_subgroup(metric, base)
    gap = designs.combine([[Term(design, 1.0, ours), Term(design, -1.0, theirs)] for design in members])
    pairs = [[measure(designs.sample(design), name) for name in (ours, theirs)] for design in members]
    if not any(_is_scant(measured) for pair in pairs for measured in pair):
        return gap
    if not METRICS[metric].share_of:
        return gap.without_error()
    # A few simulees can all be alike, so each share's own interval is used (Newcombe 1998).
    below, above = np.mean([_newcombe(*pair) for pair in pairs], axis=0)
    below, above = max(below, gap.value - gap.low), max(above, gap.high - gap.value)
    se = (below if gap.value > 0 else above) / designs.quantile  # that of the side which faces 0
    return Estimate(gap.value, se, gap.value - below, gap.value + above)


def _is_scant(measured: Measured) -> bool:
    """Whether it rests on too few simulees, or too few of one outcome, for a normal interval."""
    metric, rarer = measured.metric, min(measured.value, 1 - measured.value) * measured.among
    is_count = metric.share_of is not None and not metric.sharpens
    return measured.among < FEWEST_TO_JUDGE or (is_count and rarer < FEWEST_OUTCOMES)


def _newcombe(first: Measured, second: Measured) -> tuple[float, float]:
    """How far the interval of their difference reaches below it, and above it."""
    (low, high), (other_low, other_high) = first.interval(), second.interval()
    return (
        math.hypot(first.value - low, other_high - second.value),
        math.hypot(high - first.value, second.value - other_low),
    )


def notes(designs: ResultsByDesign) -> list[str]:
    """What to know when reading the differences."""
    small = [
        name
        for name in designs.subgroups
        if not is_large_enough(designs, designs.all_distinct, "mean_length", name)
    ]
    return [READING, too_few(small)] if small else [READING]


def too_few(names: list[str]) -> str:
    """Says that these subgroups are too small to be judged."""
    return f"With under {FEWEST_TO_JUDGE} simulees, there are too few to judge {listed(names)} by."


def differences(designs: ResultsByDesign, base: str, asked: Sequence[str]) -> pd.DataFrame:
    """Each other subgroup's differences from `base`, within each design."""
    designs.subgroup_named(base)
    for name in asked:
        designs.column_named(in_subgroup(name, base))
    metrics = list(asked) or usual_columns(designs)

    def row(scope: str, subgroup: str, members: list[int]) -> dict[str, Any]:
        levels = {
            name: designs.level_if_applied(members[0], name) if scope == CELL else None
            for name in designs.factors
        }
        found: dict[str, Any] = {"scope": scope, SUBGROUP: subgroup, **levels, "pairs": len(members)}
        for metric in metrics:
            known = with_both(designs, members, metric, subgroup, base) or members
            found[f"baseline_{short_name(metric)}"] = designs.means(in_subgroup(metric, base))[known].mean()
            found |= difference(designs, members, metric, subgroup, base).as_difference(short_name(metric))
        return found

    others = {
        name: with_both(designs, designs.all_distinct, "share", name, base)
        for name in designs.subgroups
        if name != base
    }
    if not (others := {name: members for name, members in others.items() if members}):
        raise InputError(f"no finished design has simulees of both {base} and another subgroup")
    rows = [row(OVERALL, name, members) for name, members in others.items()]
    rows += [row(CELL, name, [design]) for name, members in others.items() for design in members]
    return pd.DataFrame(rows)


def is_large_enough(designs: ResultsByDesign, members: Iterable[int], metric: str, *subgroups: str) -> bool:
    """Whether each of these subgroups has simulees enough behind a column, in the designs that have them."""
    samples = map(designs.sample, with_both(designs, members, metric, *subgroups))
    return all(
        measure(sample, in_subgroup(metric, name)).among >= FEWEST_TO_JUDGE
        for sample in samples
        for name in subgroups
    )


def largest(designs: ResultsByDesign, design: int) -> str:
    """The name of a design's largest subgroup, with which the others are compared on a page."""
    return max(designs.sample(design).premises.subgroups, key=lambda subgroup: subgroup.share or 0).name
