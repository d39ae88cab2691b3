"""Differences from a baseline level, with the other factors held equal."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from cct.errors import InputError, unknown
from sweep.analysis.designs import Contrast, Designs, Estimate
from sweep.analysis.text import short_table
from sweep.study import ALL_KEYS, value_text

OVERALL, CELL = "overall", "cell"
PREFIXES = {"mean_length": "length", "error_rate": "error"}


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each other level overall, and one for each combination of the other factors."""

    table: pd.DataFrame
    heading: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        shown = self.table.drop(
            columns=[name for name in self.table.columns if name.endswith(("_low", "_high"))]
        )
        overall, cells = (shown[shown["scope"] == scope].drop(columns="scope") for scope in (OVERALL, CELL))
        parts = [self.heading, "Overall:\n" + short_table(overall.dropna(axis=1, how="all"))]
        if len(cells) > len(overall):
            parts.append("With the other factors held equal:\n" + short_table(cells.drop(columns="pairs")))
        return "\n\n".join([*parts, "\n".join(self.notes)])


def baseline_of(designs: Designs, baseline: str | Mapping[str, object]) -> tuple[str, str]:
    """The factor, and the label of the level that was named by its label or by its value."""
    if isinstance(baseline, Mapping):
        baseline = " ".join(f"{key}={value}" for key, value in baseline.items())
    key, equals, written = (part.strip() for part in baseline.partition("="))
    if not equals:
        raise InputError(
            f"--baseline {baseline}: write it as KEY=VALUE; the factors are {list(designs.factors)}"
        )
    factor = designs.factor_named(key)
    labels = designs.all_factors[factor]
    if written in labels:
        return factor, written
    record = next(one for one in designs.results.record["factors"] if one["name"] == factor)
    for setting in (one for one in ALL_KEYS if one.column == factor):
        for candidate in (written, pd.to_numeric(written, errors="coerce")):
            with suppress(InputError, ValueError):
                values = [value_text(level[str(setting)]) for level in record["values"]]
                return factor, labels[values.index(value_text(setting.setting.parse(candidate)))]
    raise unknown(f"level of {factor}", written, labels)


def compare(designs: Designs, baseline: str | Mapping[str, object]) -> Comparison:
    factor, base = baseline_of(designs, baseline)
    others = [name for name in designs.factors if name != factor]
    labels = designs.levels[factor].tolist()
    pairs: dict[str, dict[tuple[str, ...], Contrast]] = {level: {} for level in designs.all_factors[factor]}
    for held, members in designs.groups(others).items():
        for reference in (design for design in members if labels[design] == base):
            for design in (design for design in members if design != reference):
                pairs[labels[design]][held] = [(design, 1.0), (reference, -1.0)]
    rows = [
        {
            "scope": OVERALL,
            factor: level,
            **dict.fromkeys(others),
            **_differences(designs, list(found.values())),
        }
        for level, found in pairs.items()
        if found
    ]
    if not rows:
        raise InputError(f"no finished design differs from {factor} = {base} in that factor alone")
    for level, found in pairs.items():
        for held, contrast in found.items():
            levels = dict(zip(others, held, strict=True))
            rows.append({"scope": CELL, factor: level, **levels, **_differences(designs, [contrast])})
    heading = f"Each level of {factor} minus {base}. Negative means a shorter test, or fewer errors."
    return Comparison(pd.DataFrame(rows), heading, ("Errors are shares of all simulees.", *designs.notes))


def _differences(designs: Designs, contrasts: list[Contrast]) -> dict[str, float]:
    row: dict[str, float] = {"pairs": len(contrasts)}
    for metric, prefix in PREFIXES.items():
        row[f"baseline_{prefix}"] = designs.means(metric)[[contrast[1][0] for contrast in contrasts]].mean()
        row |= difference_columns(prefix, designs.average(contrasts, metric))
    return row


def difference_columns(prefix: str, estimate: Estimate) -> dict[str, float]:
    return dict(
        zip((f"{prefix}_{part}" for part in ("difference", "se", "low", "high")), estimate, strict=True)
    )
