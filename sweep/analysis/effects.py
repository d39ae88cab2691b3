"""How results vary with the factors."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from sweep.analysis.designs import Contrast, ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.sampling import Estimate
from sweep.metrics.summary import METRICS

EXTREMES = 3


def means_by(
    designs: ResultsByDesign, factors: Sequence[str], among: str | None, metric: str
) -> pd.DataFrame:
    """Gives a metric's mean at each combination of the factors' levels, over all the other factors.

    The columns are the factors and the fields of an Estimate. `among` is as for `matched_groups`.
    """
    return _by(designs, factors, among, lambda members: designs.mean(members, metric))


def deviances(designs: ResultsByDesign, groups: Iterable[Sequence[int]]) -> dict[int, Contrast]:
    """Gives for each design the contrast of its length with its group's median length (Nydick 2016)."""
    lengths = designs.means("mean_length")
    contrasts: dict[int, Contrast] = {}
    for members in groups:
        ordered = sorted(members, key=lambda design: lengths[design])
        middle = [(ordered[(len(ordered) - 1) // 2], -0.5), (ordered[len(ordered) // 2], -0.5)]
        contrasts |= {design: [(design, 1.0), *middle] for design in members}
    return contrasts


def deviance_by(designs: ResultsByDesign, factors: Sequence[str], among: str) -> pd.DataFrame:
    """Gives the mean of length minus the median length, laid out as by `means_by`.

    The median is over the levels of `among`, with the other factors held equal.
    """
    contrasts = deviances(
        designs, designs.groups([name for name in designs.factors if name != among]).values()
    )
    return _by(
        designs,
        factors,
        among,
        lambda members: designs.average([contrasts[d] for d in members], "mean_length"),
    )


def _by(
    designs: ResultsByDesign,
    factors: Sequence[str],
    among: str | None,
    estimate: Callable[[list[int]], Estimate],
) -> pd.DataFrame:
    rows = [
        (*labels, *estimate(members)) for labels, members in matched_groups(designs, factors, among).items()
    ]
    return pd.DataFrame(rows, columns=[*factors, *Estimate._fields])


def matched_groups(
    designs: ResultsByDesign, factors: Sequence[str], among: str | None
) -> dict[tuple[str, ...], list[int]]:
    """Gives the designs to average over at each combination of the factors' levels.

    Where cells are missing, the levels of the factor `among` keep only the cells that they all have, if there
    are any. With None, every design is kept.
    """
    kept = designs.matched(among, factors)
    return {
        labels: designs.distinct(design for design in members if design in kept)
        for labels, members in designs.groups(factors).items()
    }


def by_level(designs: ResultsByDesign) -> dict[tuple[str, str], list[int]]:
    """Gives the designs behind each marginal mean, by factor and level, and last those behind that of all.

    A design counts once, and not under a factor that does not apply to it.
    """
    found = {
        (name, level): [design for design in members if designs.level_if_applied(design, name)] or members
        for name in designs.factors
        for (level,), members in matched_groups(designs, [name], name).items()
    }
    return found | {("all", ""): designs.all_distinct}


def marginal_means(
    designs: ResultsByDesign, metrics: Sequence[str], *, has_errors: bool = True
) -> pd.DataFrame:
    """Gives each level's means over the other factors, and in a last row the means of all designs.

    There is a row per factor and level. With `has_errors`, each metric also has `_se`, `_low` and `_high`.
    """
    rows = []
    for (factor, level), members in by_level(designs).items():
        row: dict[str, object] = {"factor": factor, "level": level, "designs": len(members)}
        for metric in metrics:
            if not has_errors:
                row[metric] = pd.Series(designs.means(metric)[members]).mean()
                continue
            mean = designs.mean(members, metric)
            names = (metric + ending for ending in ("", "_se", "_low", "_high"))
            row |= zip(names, mean.without_error() if factor in designs.luck_factors else mean, strict=True)
        rows.append(row)
    return pd.DataFrame(rows)


def variation_explained(designs: ResultsByDesign, metrics: Sequence[str]) -> pd.DataFrame:
    """Gives each factor's and each two-way interaction's share of the sum of squares between designs.

    There is a row per `effect`, and a column per metric.
    """
    values = pd.DataFrame({metric: designs.means(metric) for metric in metrics})
    values -= values.mean()
    total = np.square(values).sum()

    def between(factors: Sequence[str]) -> "pd.Series[float]":
        keys = [designs.levels[name] for name in factors]
        share: pd.Series[float] = (
            values.groupby(keys, observed=True).transform("mean") ** 2
        ).sum() / total.where(total > 1e-18)
        return share

    shares = {name: between([name]) for name in designs.factors}
    for first, second in combinations(designs.factors, 2):
        interaction = between([first, second]) - shares[first] - shares[second]
        shares[f"{first} x {second}"] = interaction.clip(lower=0)
    return pd.DataFrame(shares, index=list(metrics)).T.rename_axis("effect").reset_index()


class Swing(NamedTuple):
    """How far a factor moves a result: from its lowest level to its highest, with all else equal."""

    lowest: str
    highest: str
    least: float  # the mean at the lowest level
    gap: Estimate
    is_clear: bool | None  # None where the gap has no standard error


def swing(designs: ResultsByDesign, factor: str, metric: str) -> Swing | None:
    """Finds the two levels of a factor that are farthest apart in a metric, with all else equal.

    The gap is over the designs to which the factor applies. None if no two differ in it alone.
    """
    values, labels = designs.means(metric), designs.levels[factor].tolist()
    peers = designs.groups([name for name in designs.factors if name != factor]).values()
    # A baseline's cells repeat at each level of a factor that does not apply to it.
    once = {tuple(map(designs.condition_of, members)): members for members in peers}
    groups = [
        {labels[design]: design for design in members}
        for members in once.values()
        if len(designs.distinct(members)) > 1
    ]

    def pairs(ends: tuple[str, ...]) -> list[tuple[int, int]]:
        return [(group[ends[0]], group[ends[1]]) for group in groups if group.keys() >= set(ends)]

    def gap(ends: tuple[str, ...]) -> float:
        return float(np.mean([values[high] - values[low] for low, high in pairs(ends)] or -np.inf))

    # Among many levels, only those that are the lowest or the highest on average need be tried.
    centred = pd.DataFrame([{label: values[design] for label, design in group.items()} for group in groups])
    ordered = centred.sub(centred.mean(axis=1), axis=0).mean().sort_values(kind="stable").index.tolist()
    ends = max(
        permutations(dict.fromkeys(ordered[:EXTREMES] + ordered[-EXTREMES:]), 2), key=gap, default=None
    )
    if ends is None or not pairs(ends):
        return None
    estimate = designs.average([[(high, 1.0), (low, -1.0)] for low, high in pairs(ends)], metric)
    if estimate.value < 0:  # as the simulees that the two share can have it
        ends, estimate = ends[::-1], Estimate(-estimate.value, estimate.se, -estimate.high, -estimate.low)
    # The widest of many gaps is partly luck.
    margin = designs.quantile_for(0.025 / math.comb(len(ordered), 2)) * estimate.se
    least = float(np.mean([values[low] for low, _ in pairs(ends)]))
    return Swing(ends[0], ends[1], least, estimate, None if math.isnan(margin) else estimate.value > margin)


def alike_in_bank(designs: ResultsByDesign) -> dict[str, list[int]]:
    """Gives the designs of each cut, population and bank, by its name."""
    record = designs.results.record
    of_bank = [name for name in designs.chosen_factors if set(record.factor(name).tables) == {"bank"}]
    found: dict[str, list[int]] = {}
    for within, members in designs.populations().items():
        for design in members:
            found.setdefault(", ".join(filter(None, [within, designs.label(design, of_bank)])), []).append(
                design
            )
    return found


def fronts(designs: ResultsByDesign, limits: Sequence[Limit] = ()) -> dict[str, list[int]]:
    """Gives the efficient designs of each cut, population and bank.

    They are sought among those that a real test could follow, and whose estimates meet the limits.
    """

    def counts(design: int) -> bool:
        return designs.is_usable(design) and designs.meets(design, limits)

    return {
        name: efficient(designs, list(filter(counts, members)))
        for name, members in alike_in_bank(designs).items()
    }


def efficient(designs: ResultsByDesign, members: Sequence[int], metric: str = "error_rate") -> list[int]:
    """The members that no other beats on length or `metric` without losing on the other, shortest first."""
    lengths = designs.means("mean_length")
    errors = designs.means(metric) * (-1 if METRICS[metric].better == "higher" else 1)
    front: list[int] = []
    for design in sorted(designs.distinct(members), key=lambda design: (lengths[design], errors[design])):
        last = front[-1] if front else design
        if errors[design] < errors[last] or (lengths[design], errors[design]) == (
            lengths[last],
            errors[last],
        ):
            front.append(design)
    return front
