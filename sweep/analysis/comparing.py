"""Differences from a baseline level, with the other factors held equal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from cct.errors import InputError
from sweep.analysis import equal_accuracy, subgroups
from sweep.analysis.designs import BANK_LUCK, CELL, OVERALL, Contrast, ResultsByDesign
from sweep.analysis.equal_accuracy import AT_ITS_OWN, READ_AT, UNMATCHED, Pair, Target
from sweep.analysis.limits import listed_names, short_name
from sweep.analysis.lookup import Named, level_named, texts_of
from sweep.analysis.sampling import UNKNOWN
from sweep.metrics.settings import SUBGROUP
from sweep.metrics.summary import CLASS_RATES, METRICS
from sweep.text.tables import Tabled, Titled

ALWAYS_SHOWN = "pass_rate"  # designs that are equally accurate can still pass different numbers of people
MISFIT = (
    "A misfit is how far a difference moves when a design beside the target is left out of the curves. No "
    "standard error covers that, so trust only a difference that is over twice both; closer designs help."
)
NO_MISFIT = "The curves have too few designs to tell how well they fit, and no standard error covers that."
WITHOUT_CURVE = {
    AT_ITS_OWN: f"{AT_ITS_OWN}: this level is one design, so the baseline's curve is read at its own {{0}}.",
    UNMATCHED: (
        f"{UNMATCHED}: this level and the baseline are each one design, so their {{0}} need not be equal, "
        "and its difference is given too."
    ),
}

Labels = tuple[str | None, ...]


@dataclass(frozen=True, repr=False)
class Comparison(Tabled):
    """The answer of `compare`: each level's differences from the baseline, with their standard errors.

    `table` has a row for each other level overall, and one for each combination of the other factors.
    """

    table: pd.DataFrame
    heading: str
    notes: tuple[str, ...]

    def parts(self) -> Iterator[str | Titled]:
        """The heading, the overall differences if there are several cells, those in each, and the notes."""
        hidden = (
            f"{ALWAYS_SHOWN}_at",
            f"{ALWAYS_SHOWN}_at_se",
            f"baseline_{ALWAYS_SHOWN}_se",
            f"{ALWAYS_SHOWN}_misfit",
        )
        shown = self.table[
            [name for name in self.table if not (str(name).endswith(("_low", "_high")) or name in hidden)]
        ]
        if READ_AT in shown:  # a level that is one design has few errors to show
            is_empty = shown.filter(regex="_se$|_misfit$").fillna(0).eq(0).all()
            shown = shown.drop(
                columns={*is_empty.index[is_empty], *shown.filter(regex="_at_se$|^baseline_.*_se$")}
            )
        overall, cells = (shown[shown["scope"] == scope].drop(columns="scope") for scope in (OVERALL, CELL))
        yield self.heading
        if len(cells) > len(overall):
            yield Titled("Overall:", overall.dropna(axis=1, how="all"))
        held = "With the other factors held equal:" if len(cells) > len(overall) else ""
        yield Titled(held, cells.drop(columns="pairs").dropna(axis=1, how="all"))
        yield "\n".join(self.notes)


def compare(
    designs: ResultsByDesign,
    baseline: Named,
    at: str | None = None,
    along: Sequence[str] = (),
    metric: Sequence[str] = (),
) -> Comparison:
    """Gives each other level's difference from a baseline such as "selector=fi-bound".

    `metric` names the result columns to compare, in place of length and error. With `at`, such as
    "error_rate=0.05", they are read at that value off curves along the factors in `along`. The baseline
    can also be a subgroup, as in "subgroup=reference".
    """
    for key, _, name in (text.partition("=") for text in texts_of(baseline)):
        if key.strip() == SUBGROUP and SUBGROUP not in designs.all_factors:
            if at or along or len(texts_of(baseline)) > 1:
                raise InputError(
                    "subgroups take one test, so compare them without --at or another --baseline"
                )
            table = subgroups.differences(designs, name := name.strip(), listed_names(metric))
            heading = f"{designs.partial_warning}Each subgroup minus {name}."
            return Comparison(table, heading, (*subgroups.notes(designs), *designs.notes))
    base = _baseline_levels(designs, baseline)
    target = equal_accuracy.parse_target(at, along)
    metrics = _metrics(designs, metric, target)
    curve = equal_accuracy.curve_factors(designs, along, base) if target else []
    others = [name for name in designs.factors if name not in base and name not in curve]
    # Each of the baseline's designs is then a target of its own.
    by_point = curve if target and target.value is None else []
    pairs = _pairs(designs, base, others, by_point, has_target=target is not None)
    named = ", ".join(f"{factor} = {level}" for factor, level in base.items())
    if not pairs:
        raise InputError(f"no finished design differs from {named} in that alone")

    def row(scope: str, labels: Labels, found: list[Pair]) -> dict[str, Any]:
        numbers = (
            _differences(designs, found, metrics)
            if target is None
            else equal_accuracy.differences(designs, found, target, metrics, len(curve))
        )
        return {"scope": scope, **dict(zip_longest([*base, *others, *by_point], labels)), **numbers}

    rows = [row(OVERALL, level, list(found.values())) for level, found in pairs.items()]
    rows += [
        row(CELL, level + held, [pair]) for level, found in pairs.items() for held, pair in found.items()
    ]
    heading = f"{designs.partial_warning}Each level minus {named}"
    if target:
        heading += f", at {target}, read off curves along {', '.join(curve)}"
        has_singles = any(row[READ_AT] in WITHOUT_CURVE for row in rows)
        heading += f", unless `{READ_AT}` says otherwise." if has_singles else "."
    else:
        heading += "." if metric else ". Negative means a shorter test, or fewer errors."
    table, notes = pd.DataFrame(rows), _notes(designs, pairs, metrics, target)
    if target:
        if len(misfits := table.loc[table[READ_AT] != UNMATCHED, f"{short_name(metrics[0])}_misfit"]):
            notes += (MISFIT if misfits.notna().any() else NO_MISFIT,)
        ways = set(table.loc[table["scope"] == CELL, READ_AT])
        notes += tuple(text.format(target.metric) for way, text in WITHOUT_CURVE.items() if way in ways)
        if not ways & WITHOUT_CURVE.keys():
            table = table.drop(columns=[READ_AT, *([] if target.value is None else [f"at_{target.metric}"])])
    return Comparison(table, heading, notes)


def _metrics(designs: ResultsByDesign, asked: Sequence[str], target: Target | None) -> list[str]:
    held = [designs.column_named(target.metric)] if target else []
    names = [designs.column_named(name) for name in listed_names(asked)]
    if held and designs.sharpest(held[0]) in map(designs.sharpest, names):
        raise InputError(f"--metric {held[0]}: --at holds it equal, so compare another column")
    usual = ["mean_length"] if held and held != ["mean_length"] else ["mean_length", "error_rate"]
    rates = CLASS_RATES if designs.results.varies_reality else ()
    return [name for name in dict.fromkeys([*(names or usual), *rates, ALWAYS_SHOWN]) if name not in held]


def _pairs(
    designs: ResultsByDesign,
    base: dict[str, str],
    others: list[str],
    by_point: list[str],
    *,
    has_target: bool,
) -> dict[Labels, dict[Labels, Pair]]:
    """By the compared level, and then by the levels of `others` and the baseline's levels of `by_point`."""
    groups, base_key = designs.groups([*base, *others]), tuple(base.values())
    pairs: dict[Labels, dict[Labels, Pair]] = {}
    for key, members in groups.items():
        level, held = key[: len(base)], key[len(base) :]
        if level == base_key or (theirs := groups.get(base_key + held)) is None:
            continue
        if has_target and (single := equal_accuracy.only_design(designs, members)) is not None:
            pairs.setdefault(level, {})[held] = Pair(members, theirs, single)
            continue
        points = designs.distinct(theirs)
        for source in points if by_point else [None]:
            # A baseline that is one design has no level of its own along the curve.
            place = (str(designs.levels.at[source, name]) if len(points) > 1 else None for name in by_point)
            pairs.setdefault(level, {})[(*held, *place)] = Pair(members, theirs, source)
    return pairs


def _differences(designs: ResultsByDesign, pairs: list[Pair], metrics: list[str]) -> dict[str, float]:
    row: dict[str, float] = {"pairs": len(pairs)}
    for metric in metrics:
        means, short = designs.means(metric), short_name(metric)
        known = [
            (compared[0], base[0])
            for compared, base, _ in pairs
            if not np.isnan(means[compared[0]] + means[base[0]])
        ]
        contrasts: list[Contrast] = [[(compared, 1.0), (base, -1.0)] for compared, base in known]
        row[f"baseline_{short}"] = means[
            [base for _, base in known] or [pair.base[0] for pair in pairs]
        ].mean()
        row |= (designs.average(contrasts, metric) if known else UNKNOWN).as_difference(short)
    return row


def _notes(
    designs: ResultsByDesign,
    pairs: dict[Labels, dict[Labels, Pair]],
    metrics: list[str],
    target: Target | None,
) -> tuple[str, ...]:
    shares: dict[str, list[str]] = {}
    for name in [*([target.metric] if target else []), *metrics]:
        if (share_of := METRICS[name].share_of) and not np.isnan(designs.means(name)).all():
            shares.setdefault(share_of.text, []).append(name)
    notes = [f"As a share of {whole}: {', '.join(names)}." for whole, names in shares.items()] + designs.notes
    notes += [
        f"{name} is null in some conditions, which are left out of its differences."
        for name in metrics
        if 0 < np.isnan(designs.means(name)).mean() < 1
    ]
    if any(
        designs.differ_by_luck([*compared, *base])
        for found in pairs.values()
        for compared, base, _ in found.values()
    ):
        notes.append(BANK_LUCK)
    if len(designs.all_distinct) < len(designs):
        notes.append(
            "A condition counts at each level of a setting that does not apply to it, and there differs by 0."
        )
    return tuple(notes)


def _baseline_levels(designs: ResultsByDesign, baseline: Named) -> dict[str, str]:
    texts = texts_of(baseline)
    levels = dict(level_named(designs, text, "--baseline") for text in texts)
    if not levels or len(levels) < len(texts):
        raise InputError("give the baseline one level of each factor that is compared")
    return levels
