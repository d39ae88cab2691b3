"""The designs that meet a set of limits, shortest first."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cct.errors import InputError, unknown
from sweep.analysis.designs import Designs, Estimate
from sweep.analysis.metrics import METRICS
from sweep.analysis.text import Printed, short_table

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
NEAREST = 3
MOST_SHOWN = 10


@dataclass(frozen=True)
class Limit:
    metric: str
    sign: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Limit":
        match = re.fullmatch(
            r"\s*([\w.]+)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*", text
        )
        if not match:
            raise InputError(f"--require {text}: write it in quotes, like 'error_rate<=0.04'")
        if match[1] not in METRICS:
            raise unknown("column", match[1], METRICS)
        limit = cls(match[1], match[2], float(match[3]) / (100 if match[4] else 1))
        if METRICS[limit.metric].share_of and not 0 <= limit.bound <= 1:
            raise InputError(f"--require {text}: {limit.metric} is a share; give 0 to 1, or add a % sign")
        return limit

    def __str__(self) -> str:
        if self.metric == "bias":
            return f"bias {self.sign} {self.bound:g} (signed: give two limits to bound its size)"
        share_of = METRICS[self.metric].share_of
        return f"{self.metric} {self.sign} {self.bound:g}" + (f" (a share of {share_of})" if share_of else "")

    def holds(self, value: float) -> bool:
        return bool(COMPARISONS[self.sign](value, self.bound))

    def shortfall(self, value: float) -> float:
        """How far it is missed, relative to the bound."""
        if math.isnan(value):
            return math.inf
        return 0.0 if self.holds(value) else abs(value - self.bound) / (abs(self.bound) or 1)


@dataclass(frozen=True, repr=False)
class Choice(Printed):
    """`table` lists, for each cut and population, the designs that meet the limits or else the nearest."""

    table: pd.DataFrame
    heading: str
    remarks: dict[str, str]  # by cut and population
    notes: tuple[str, ...]

    def __str__(self) -> str:
        parts = [self.heading]
        for within, rows in self.table.groupby("within", sort=False):
            shown = rows.drop(columns=["within", "meets"]).dropna(axis=1, how="all")
            parts.append(f"{within}: {self.remarks[str(within)]}\n{short_table(shown, MOST_SHOWN)}")
        return "\n\n".join([*parts, "\n".join(self.notes)])


def choose(designs: Designs, require: Sequence[str]) -> Choice:
    limits = tuple(map(Limit.parse, [require] if isinstance(require, str) else require))
    lengths = designs.means("mean_length")
    rows, remarks = [], {}
    for within, members in designs.populations().items():
        ranked = sorted(designs.distinct(members), key=lambda design: lengths[design])
        meeting = [d for d in ranked if all(limit.holds(designs.means(limit.metric)[d]) for limit in limits)]
        if meeting:
            shown = meeting
            remarks[within] = f"{len(meeting)} of {len(ranked)} designs meet the limits, shortest first."
            close = [one for one in ranked[: ranked.index(meeting[0])] if _may_meet(designs, one, limits)]
            for one in close[:NEAREST]:
                remarks[within] += (
                    "\nShorter, and missing them only within error: "
                    f"{designs.label(one, designs.design_factors)}"
                )
        else:
            shown = sorted(ranked, key=lambda design: _shortfall(designs, design, limits))[:NEAREST]
            remarks[within] = f"none of the {len(ranked)} designs meets the limits. The nearest:"
        rows += [{"within": within, **_row(designs, design, limits, meeting)} for design in shown]
    unit = "draws" if designs.draws > 1 else "n"
    table = (
        pd.DataFrame(rows).astype({"to_settle": "Int64"}).rename(columns={"to_settle": f"{unit}_to_settle"})
    )
    legend = (
        f"`doubt` names what holds only within Monte Carlo error (95%); `{unit}_to_settle` would settle it "
        "if the estimates stayed as they are. No size settles an exact tie."
    )
    if designs.settings["simulees_file"].notna().any() and designs.draws == 1:
        legend += " The examinees come from a file, so a larger n means collecting more of them."
    heading = f"{designs.partial_warning}Limits: {'; '.join(map(str, limits)) or 'none'}"
    return Choice(table, heading, remarks, (*[legend] * int(table["doubt"].notna().any()), *designs.notes))


def _shortfall(designs: Designs, design: int, limits: Sequence[Limit]) -> float:
    return sum(limit.shortfall(designs.means(limit.metric)[design]) for limit in limits)


def _may_meet(designs: Designs, design: int, limits: Sequence[Limit]) -> bool:
    estimates = ((limit, _against(designs, design, limit)) for limit in limits)
    return all(any(map(limit.holds, (one.value, one.low, one.high))) for limit, one in estimates)


def _against(designs: Designs, design: int, limit: Limit) -> Estimate:
    """A share of 0 or 1 has no spread of its own, so it takes the error that it would have at the limit."""
    estimate, base = designs.mean([design], limit.metric), METRICS[limit.metric].base
    if base is None or estimate.value not in (0, 1):
        return estimate
    row = designs.settings.iloc[design]
    se = math.sqrt(limit.bound * (1 - limit.bound) / max(1, base(row) * row["n"] * designs.draws))
    return Estimate(
        estimate.value, se, estimate.value - designs.quantile * se, estimate.value + designs.quantile * se
    )


def _row(designs: Designs, design: int, limits: Sequence[Limit], meeting: list[int]) -> dict[str, Any]:
    row: dict[str, Any] = {
        "rank": meeting.index(design) + 1 if design in meeting else None,
        "meets": design in meeting,
    }
    row |= {name: designs.level_if_applied(design, name) for name in designs.design_factors}
    for metric in dict.fromkeys(["mean_length", "error_rate", *(limit.metric for limit in limits)]):
        row[metric], row[f"{metric}_se"], *_ = designs.mean([design], metric)
    # Each doubt with how many times the present units it takes to shrink the interval to the gap.
    doubts = {limit.metric: _growth(_against(designs, design, limit), limit.bound) for limit in limits}
    if design in meeting and len(meeting) > 1:
        rival = meeting[1] if design == meeting[0] else meeting[0]
        gap = designs.average([[(design, 1.0), (rival, -1.0)]], "mean_length")
        doubts["leads" if design == meeting[0] else "trails"] = _growth(gap, 0.0)
    doubts = {name: growth for name, growth in doubts.items() if growth > 1}
    units = designs.draws if designs.draws > 1 else int(designs.settings["n"].iloc[design])
    needed = units * max(doubts.values(), default=math.inf)
    return row | {
        "doubt": ", ".join(doubts) or None,
        "to_settle": _rounded_up(needed) if needed < 1e15 else None,
    }


def _growth(estimate: Estimate, bound: float) -> float:
    half, gap = estimate.high - estimate.value, abs(estimate.value - bound)
    return 0.0 if not half > 0 else math.inf if gap == 0 else (half / gap) ** 2


def _rounded_up(number: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, int(math.log10(number)) - 1)
    return int(math.ceil(number / unit) * unit)
