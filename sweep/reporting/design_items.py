"""The sections of a design's page on its items: exposure, the blueprint, and what to write next."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cct.methods.combination import selector_named
from cct.methods.method import Needs
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.lookup import Chosen
from sweep.analysis.supply import more_needed, supply
from sweep.analysis.verdicts import cap_settles
from sweep.design.study import Scale
from sweep.reporting import figures
from sweep.reporting.blocks import Block, Chart, Section, Table
from sweep.reporting.words import percent
from sweep.text.quantities import counted

MOST_EXPOSED = 15


def sections(designs: ResultsByDesign, chosen: Chosen, limits: Sequence[Limit]) -> Iterator[Section]:
    """Yields the sections on exposure, the blueprint and what to write next, for one draw of a design."""
    items = _Items(designs, chosen, limits)
    yield Section("Item exposure", list(items.exposure()))
    yield Section("Blueprint and content", list(items.content()))
    yield Section("What to write next", list(items.to_write()))


class _Items:
    """Of one draw, since generated banks differ between draws."""

    def __init__(self, designs: ResultsByDesign, chosen: Chosen, limits: Sequence[Limit]) -> None:
        self._results, self._id, self._scale = designs.results, chosen.condition, designs.wording.scale
        row: Any = self._results.summary.set_index("condition").loc[self._id]
        self._row = row
        self._draw = f" These are the results of draw {row['bank_draw']}." if designs.draws > 1 else ""
        self._items = self._table("exposure").assign(difficulty=self._results.bank(self._id).b)
        asked = [
            limit.bound
            for limit in limits
            if limit.metric == "max_exposure" and "<" in limit.sign and limit.bound
        ]
        caps = {"the limit": min(asked, default=None), "the design's cap": row["exposure_cap"]}
        known = [(whose, cap) for whose, cap in caps.items() if pd.notna(cap)]
        # Without a cap, no rate can be over it.
        self._cap: float
        self._whose, self._cap = known[0] if known else ("", 1.0)
        self._sets, sample = self._table("sets"), designs.sample(chosen.design)
        columns = ["max_exposure", "max_set_exposure"] if len(self._sets) else ["max_exposure"]
        on_rates = [Limit(column, "<=", self._cap) for column in columns]
        self._premises = sample.premises
        self._is_loose = "blueprint_met_rate" in sample.outdated
        self._is_held = cap_settles(sample, on_rates[0])
        self._verdicts = designs.verdicts(chosen.design, on_rates, chosen.tail)

    def _table(self, name: str) -> pd.DataFrame:
        rows: pd.DataFrame = self._results.arrow(name, [self._id]).to_pandas()
        return rows.drop(columns="condition")

    def exposure(self) -> Iterator[Block]:
        row, items = self._row, self._items.sort_values("rate", ascending=False, kind="stable")
        luck = (
            " The cap holds; sampling error alone puts the highest counted rates a little over it."
            if self._is_held and row["max_exposure"] > self._cap
            else ""
        )
        yield (
            f"The most exposed item is seen by {percent(row['max_exposure'])} of all simulees, and one item "
            f"by {percent(row['max_conditional_exposure'])} of those in one band of theta.{luck} Tests use "
            f"{percent(row['utilization'])} of the bank's items.{self._draw}"
        )
        cap = self._whose and f"{self._whose} of {self._cap:g}"
        draw = partial(figures.exposure_chart, items["rate"].to_numpy(), self._cap if cap else None)
        line, against = (f" The dashed line is {cap}.", f", against {cap}") if cap else ("", "")
        yield Chart("exposure", f"Each item's exposure rate, from the highest down.{line}", draw)
        table = items[["item", "content", "difficulty", "rate", "rate_mcse"]].dropna(axis=1, how="all")
        table["difficulty"] = self._scale.of(table["difficulty"])
        if cap:
            table["minus cap"] = table["rate"] - self._cap
        caption = (
            f"The most exposed items{against}. The rate is the share of simulees who saw the item, "
            f"with its standard error in brackets. Difficulty is on the {self._scale.name} scale."
        )
        is_over = ((table["rate"] > self._cap) & (not self._is_held)).tolist()
        yield Table("exposure", caption, table, MOST_EXPOSED, labels=1, is_amiss=is_over)
        if len(self._sets):
            sets = self._sets.sort_values("rate", ascending=False, kind="stable")[
                ["set", "rate", "rate_mcse"]
            ]
            caption = f"The most exposed sets{against}. The rate is the share who saw any of a set's items."
            is_over = ((sets["rate"] > self._cap) & (not self._is_held)).tolist()
            yield Table("sets", caption, sets, MOST_EXPOSED, labels=1, is_amiss=is_over)

    def content(self) -> Iterator[Block]:
        if len(rules := self._table("blueprint")):
            yield self._on_compliance()
            rules = rules.sort_values("violation_rate", ascending=False, kind="stable")
            caption = (
                "Each rule with its bounds, and the mean, lowest and highest count or sum that tests had."
            )
            yield Table(
                "blueprint", caption, rules, 200, labels=1, is_amiss=(rules["violation_rate"] > 0).tolist()
            )
        if len(areas := self._table("content")):
            yield Table(
                "content", "Each content area's target share of the items, and the share that it got.", areas
            )
        if len(routes := self._table("routes")):
            yield Table("routes", "The number and share of simulees on each route through the panel.", routes)

    def _on_compliance(self) -> str:
        """In counts, since a percentage would round a few broken tests away."""
        n = int(self._row["n"])
        met = round(self._row["blueprint_met_rate"] * n)
        loose = " An earlier release counted them, and rounded the shares outward." if self._is_loose else ""
        text = f"Of its {counted(n, 'test')}, {met:,} meet every rule."
        if in_time := round(n * (1 - self._row["timeout_rate"])) if self._row["timeout_rate"] > 0 else 0:
            met = round(self._row["blueprint_met_in_time_rate"] * in_time)
            text += f" Of the {in_time:,} that end in time, {met:,} do."
        return f"{text}{loose}{self._draw}"

    def to_write(self) -> Iterator[Block]:
        table = supply(self._items, self._items["difficulty"].to_numpy(), self._cap, is_held=self._is_held)
        more, unused = int(table["more_needed"].sum()), int(table["never_used"].sum())
        is_listed = Needs.LISTED_ITEMS in selector_named(str(self._row["selector"])).needs
        shared = "as parallel forms or modules" if is_listed else "under exposure control"
        fewer = (
            " Exposure control alone may hold the cap with fewer, by using weaker items."
            if not is_listed
            else ""
        )
        aim = f"every item's exposure to {self._whose} of {self._cap:g}"
        advice = (
            f"It would take {'at least ' if is_listed else ''}{counted(more, 'more item')} to bring {aim}, "
            "with tests as good as these. They "
            f"would have to be like the items that are now over the cap, and share their use {shared}.{fewer}"
        )
        how_many = f"never used {unused:,}" if unused else "used all"
        idle = f"The design {how_many} of the bank's {counted(len(self._items), 'item')}."
        needs = [advice] if more else []
        if more and (self._premises.has_first_items or self._premises.is_enforced):
            needs.append("No new item relieves one that first_items or the blueprint asks for by name.")
        if more_sets := 0 if self._is_held else more_needed(self._sets["rate"].to_numpy(), self._cap):
            needs.append(
                f"It would take {counted(more_sets, 'more set')} like those that are over the cap, to share "
                "their use."
            )
        if unmet := [str(verdict) for verdict in self._verdicts if not verdict.is_met]:
            needs = needs or ["No counted rate is over the cap, but more items may be needed.", *unmet]
        if not self._whose:
            needs = [
                "No cap on exposure was set. To see what one would take, require a limit on max_exposure."
            ]
        yield " ".join([*(needs or [f"The bank needs no more items to keep {aim}."]), idle + self._draw])
        table.insert(
            1,
            "difficulty",
            [_band(*ends, self._scale) for ends in zip(table.pop("low"), table.pop("high"), strict=True)],
        )
        caption = (
            f"The bank by content area and difficulty, on the {self._scale.name} scale: its items, those "
            "used and never used, those over the cap, and how many more are needed."
        )
        table = table if table["area"].any() else table.drop(columns="area")
        if more:
            short = table[table["more_needed"] > 0].sort_values("more_needed", ascending=False, kind="stable")
            where = f"Where the bank is short, by area and by difficulty on the {self._scale.name} scale."
            yield Table("to-write", where, short.drop(columns=["used", "never_used"]), 200)
        yield Table("bank-use", caption.removesuffix("."), table, max_rows=0)


def _band(low: float, high: float, scale: Scale) -> str:
    start, end = (f"{scale.of(theta):.6g}" for theta in (low, high))
    return f"below {end}" if np.isinf(low) else f"{start} or more" if np.isinf(high) else f"{start} to {end}"
