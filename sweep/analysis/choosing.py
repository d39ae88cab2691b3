"""The shortest design that meets a set of limits beyond doubt, and its rivals."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cct.errors import InputError
from sweep.analysis.conditional import with_designs
from sweep.analysis.designs import BANK_LUCK, ResultsByDesign
from sweep.analysis.intervals import TAIL
from sweep.analysis.limits import Limit
from sweep.analysis.verdicts import Status, Verdict, first_beyond_doubt, rests_on_one_draw, tightest
from sweep.metrics.strata import shares_below_cuts
from sweep.metrics.summary import MASTERS, NON_MASTERS
from sweep.text.quantities import counted, rounded_up
from sweep.text.tables import Tabled, Titled

NEAREST = 3
MAX_SHOWN = 10
WITH_ERRORS = ("mean_length", "error_rate")
SHOWN_RATES = ("pass_rate", "false_pass_rate", "false_fail_rate")
# Designs that agree in these, and in every limited column, share a row.
OUTCOMES = (*WITH_ERRORS, *SHOWN_RATES, "sd_length", "forced_rate", "max_exposure")
WITHDRAWN_TEXT = "The winner of an earlier search is withdrawn: the latest sweep tune found none."
ONE_DRAW = (
    "These results are for one random draw of the departure, and another could give other verdicts. Give "
    "bank.draw several levels, such as [1, 2, 3, 4, 5, 6, 7, 8]."
)


ROBUST = (
    "A design must meet the limits in every scenario. A column with a limit shows the scenario in which that "
    "is tightest, and `binds` names the tightest of all. mean_length and the other columns are means over "
    "the scenarios."
)
DRAWS_BREAKING = (
    "The limits are on the mean over the draws of the departure. A `_draws_breaking` column is the share of "
    "those draws whose own estimates break that limit."
)


class Leader(NamedTuple):
    """The design that `choose` puts first for one cut and population, with its verdict on each limit."""

    design: int
    verdicts: list[Verdict]
    tail: float  # that they were reached with
    is_any_possible: bool  # whether some design could meet the limits, for all that is known

    @property
    def is_sure(self) -> bool:
        """Whether it meets every limit beyond doubt."""
        return all(verdict.is_met for verdict in self.verdicts)


@dataclass(frozen=True, repr=False)
class Choice(Tabled):
    """The answer of `choose`, which prints as a shortlist for each cut and population.

    `table` lists, for each cut and population, the designs that meet the limits or else the nearest.
    """

    table: pd.DataFrame
    heading: str
    remarks: dict[str, str]  # by cut and population
    notes: tuple[str, ...]
    leaders: dict[str, Leader]  # by cut and population

    def parts(self) -> Iterator[str | Titled]:
        """The limits, a shortlist for each cut and population, and the notes."""
        yield self.heading
        hidden = ["within", "meets", "no_test_error_rate", *(f"{name}_se" for name in SHOWN_RATES)]
        for within, rows in self.table.groupby("within", sort=False):
            shown = rows.drop(columns=hidden).dropna(axis=1, how="all")
            yield Titled(f"{within}: {self.remarks[str(within)]}", shown, MAX_SHOWN)
        yield "\n".join(self.notes)


def choose(designs: ResultsByDesign, require: Sequence[str]) -> Choice:
    """Ranks by mean length the designs that meet the limits, for each cut and population.

    The shortest that meets them beyond doubt comes first. `require` has texts such as "error_rate<=0.04".
    Designs that select items at the true theta are left out. Where `designs` is robust, there is one ranking
    for each cut, of designs that meet the limits in every scenario.
    """
    limits = designs.limits(require)
    class_shares = _class_shares(designs)
    rows, remarks, leaders, is_lucky = [], {}, {}, False
    for within, members in designs.rivals().items():
        if usable := list(filter(designs.is_usable, members)):
            shortlist = _Shortlist(designs, usable, limits)
            everywhere = [other for design in usable for other in designs.in_scenarios(design)]
            shares, leaders[within] = class_shares.loc[everywhere].mean(), shortlist.leader
            remarks[within] = "\n".join([*shortlist.remarks(), *_context(designs, usable[0], shares)])
            rows += [
                {"within": within, **row, "no_test_error_rate": 1 - shares.max()} for row in shortlist.rows()
            ]
            is_lucky |= designs.differ_by_luck(shortlist.meeting)
    if not rows:
        raise InputError(
            "every design selects items at the true theta, which no real test can; add a selector"
        )
    unit = "draws" if designs.draws > 1 else "n"
    table = (
        pd.DataFrame(rows).astype({"to_settle": "Int64"}).rename(columns={"to_settle": f"{unit}_to_settle"})
    )
    notes = [_legend(designs, unit)] if table["doubt"].notna().any() else []
    if designs.is_robust:
        notes.insert(0, ROBUST)
    if any(str(name).endswith("_draws_breaking") for name in table):
        notes.append(DRAWS_BREAKING)
    if table["pass_rate"].notna().any():
        passes, fails = NON_MASTERS.text, MASTERS.text
        notes.append(f"false_pass_rate is a share of {passes}, and false_fail_rate of {fails}.")
    if not all(map(designs.is_usable, range(len(designs)))):
        notes.append("Designs with elr-true are left out: no real test knows the true theta.")
    if designs.results.record.is_withdrawn:
        notes.insert(0, WITHDRAWN_TEXT)
    heading = f"{designs.partial_warning}Limits: {'; '.join(map(str, limits)) or 'none'}"
    return Choice(
        table, heading, remarks, (*notes, *designs.notes, *([BANK_LUCK] if is_lucky else [])), leaders
    )


class _Shortlist:
    """The designs of one cut and population, held against the limits."""

    def __init__(self, designs: ResultsByDesign, members: list[int], limits: Sequence[Limit]) -> None:
        self._designs, self._limits = designs, limits
        self._verdicts = cache(lambda design, tail: designs.verdicts(design, limits, tail))
        self._scenarios = {design: designs.in_scenarios(design) for design in designs.distinct(members)}
        self._lengths = {
            design: designs.means("mean_length")[same].mean() for design, same in self._scenarios.items()
        }
        self._twins = self._with_equal_results()
        self._by_length = sorted(self._twins, key=self._lengths.__getitem__)
        self._winner, self._tail = first_beyond_doubt(self._by_length, designs.samples_of, limits)
        self._has_one_draw = any(
            rests_on_one_draw(designs.sample(other))
            for design in self._by_length
            for other in self._scenarios[design]
        )
        self._is_any_possible = any(map(self._may_meet, self._by_length))
        meeting = [design for design in self._by_length if all(v.meets for v in self._verdicts(design, TAIL))]
        self.meeting = sorted(meeting, key=lambda design: design != self._winner)

    def _with_equal_results(self) -> dict[int, list[int]]:
        """For the first of each set of designs with the same results, the others."""
        metrics = (*OUTCOMES, *(limit.metric for limit in self._limits))
        results = np.nan_to_num(np.hstack([self._designs.by_draw(name) for name in metrics]), nan=-1)
        sets: dict[bytes, list[int]] = {}
        for design, same in self._scenarios.items():
            sets.setdefault(results[same].tobytes(), []).append(design)
        return {first: others for first, *others in sets.values()}

    def _may_meet(self, design: int) -> bool:
        return all(verdict.status is not Status.BROKEN for verdict in self._verdicts(design, TAIL))

    def remarks(self) -> list[str]:
        if not self._designs.is_robust:
            few = (judged for judged in self.leader.verdicts if judged.rests_on_few)
            return [*self._on_designs(), *(f"For the first row: {judged}" for judged in few)]
        names, leader = list(self._designs.scenarios(self._listed[0])), self.leader
        unmet = [judged for judged in leader.verdicts if not judged.is_met]
        lines = [
            *self._on_designs(),
            f"The scenarios are: {'; '.join(names)}." if len(names) > 1 else "There is only one scenario.",
        ]
        if binding := tightest(unmet):
            lines.append(f"For the first row, {binding.limit.placed} binds. {' '.join(map(str, unmet))}")
        return lines

    def _on_designs(self) -> list[str]:
        total = len(self._by_length) + sum(map(len, self._twins.values()))
        if not self.meeting:
            names = dict.fromkeys(limit.metric for limit in self._limits if not limit.is_on_blueprint)
            everywhere = [other for same in self._scenarios.values() for other in same]
            nulls = (name for name in names if np.isnan(self._designs.means(name)[everywhere]).all())
            doubt = " by its estimates, though that is in doubt" if self._is_any_possible else ""
            subject = f"none of the {total} designs meets" if total > 1 else "the only design does not meet"
            return [
                f"{subject} the limits{doubt}." + (" The nearest are shown." if total > 1 else ""),
                *([ONE_DRAW] if self._has_one_draw else []),
                *(
                    f"{name} is null for all of these designs, so none can meet a limit on it."
                    for name in nulls
                ),
            ]
        count = len(self.meeting) + sum(len(self._twins[design]) for design in self.meeting)
        if not self._limits:
            return [f"there are no limits, so the shortest of the {counted(total, 'design')} comes first."]
        first = (
            "None meets them beyond doubt yet; the shortest comes first."
            if self._winner is None
            else "The first row is the shortest that does so beyond doubt; the others follow, shortest first."
        )
        verb = "meets" if total == 1 else "meet"
        lines = [f"{count} of {counted(total, 'design')} {verb} the limits. {first}"]
        if self._has_one_draw and self._winner is None:
            return [*lines, ONE_DRAW]
        shorter = self._by_length[: self._by_length.index(self.meeting[0])]
        close = [design for design in shorter if design not in self.meeting and self._may_meet(design)]
        labels = (self._designs.label(design, self._factors) for design in close[:NEAREST])
        return [*lines, *(f"Shorter, and over a limit only by sampling error: {label}" for label in labels)]

    @property
    def _listed(self) -> list[int]:
        return self.meeting or sorted(self._by_length, key=self._shortfall)[:NEAREST]

    @property
    def leader(self) -> Leader:
        return Leader(
            self._listed[0], self._verdicts(self._listed[0], self._tail), self._tail, self._is_any_possible
        )

    def rows(self) -> list[dict[str, Any]]:
        return list(map(self._row, self._listed))

    def _shortfall(self, design: int) -> float:
        return sum(
            verdict.limit.shortfall(verdict.value)
            for verdict in self._verdicts(design, TAIL)
            if not verdict.meets
        )

    def _row(self, design: int) -> dict[str, Any]:
        designs, meets = self._designs, design in self.meeting
        row: dict[str, Any] = {"rank": self.meeting.index(design) + 1 if meets else None, "meets": meets}
        row |= {name: designs.level_if_applied(design, name) for name in self._factors}
        limited = (limit.metric for limit in self._limits)
        for metric in dict.fromkeys([*WITH_ERRORS, *SHOWN_RATES, *limited]):
            row[metric], row[f"{metric}_se"], *_ = designs.mean(self._shown_for(design, metric), metric)
        found = self._verdicts(design, TAIL)
        for judged in (judged for judged in found if not math.isnan(judged.draws_breaking)):
            name = f"{judged.limit.metric}_draws_breaking"
            row[name] = max(judged.draws_breaking, row.get(name, 0))
        if designs.is_robust:
            row["binds"] = binding.limit.placed if (binding := tightest(found)) else None
        doubts = self._doubts(design)
        units = designs.draws if designs.draws > 1 else int(designs.settings["n"].iloc[design])
        needed = units * max(doubts.values(), default=math.inf)
        return row | {
            "doubt": ", ".join(doubts) or None,
            "to_settle": rounded_up(needed) if needed < 1e15 else None,
            "same_results": "; ".join(self._differences(design, twin) for twin in self._twins[design])
            or None,
        }

    @property
    def _factors(self) -> list[str]:
        return self._designs.chosen_factors if self._designs.is_robust else self._designs.design_factors

    def _shown_for(self, design: int, metric: str) -> list[int]:
        """The scenarios whose mean a design's row shows: all, or the one in which a limit is tightest."""
        worst = tightest(judged for judged in self._verdicts(design, TAIL) if judged.limit.metric == metric)
        there = (
            self._designs.scenarios(design)[worst.limit.scenario]
            if worst and metric != "mean_length"
            else None
        )
        return self._scenarios[design] if there is None else [there]

    def _doubts(self, design: int) -> dict[str, float]:
        """Each with how many times the present units would settle it."""
        doubts: dict[str, float] = {}
        for verdict in self._verdicts(design, self._tail):
            doubts[verdict.limit.metric] = max(verdict.growth, doubts.get(verdict.limit.metric, 0))
        # The first row's lead is over the longer designs. A shorter one is kept from first place by a limit.
        lengths = self._lengths
        longer = [other for other in self.meeting[1:] if lengths[other] >= lengths[self.meeting[0]]]
        if longer and design in (self.meeting[0], *longer):
            is_first = design == self.meeting[0]
            rival = longer[0] if is_first else self.meeting[0]
            sides = (self._scenarios[design], 1.0), (self._scenarios[rival], -1.0)
            contrast = [(other, sign / len(same)) for same, sign in sides for other in same]
            gap = self._designs.average([contrast], "mean_length")
            doubts["leads" if is_first else "trails"] = _growth_to_settle(gap.value, gap.high - gap.value)
        return {name: growth for name, growth in doubts.items() if growth > 1}

    def _differences(self, design: int, twin: int) -> str:
        levels = self._designs.levels
        differing = [
            name for name in self._designs.factors if levels.at[design, name] != levels.at[twin, name]
        ]
        return self._designs.label(twin, differing)


def _growth_to_settle(gap: float, half_width: float) -> float:
    """How many times the present units would shrink an interval to the gap."""
    if half_width == 0:
        return 0.0
    return math.inf if gap == 0 or math.isnan(half_width) else (half_width / gap) ** 2


def _class_shares(designs: ResultsByDesign) -> pd.DataFrame:
    """A row per design, and a column per true class."""
    if designs.sharpened:  # then the populations' own, to stand beside rates that are no counts either
        records = (designs.results.conditions[designs.condition_of(design)] for design in range(len(designs)))
        return pd.DataFrame(
            np.diff([0, *shares_below_cuts(record.size_rule.population), 1]) for record in records
        )
    rows = with_designs(designs, designs.results.arrow("confusion").to_pandas())
    counts = rows.pivot_table("count", "design", "true_class", "sum")
    return counts.div(counts.sum(axis=1), axis=0)


def _context(designs: ResultsByDesign, design: int, class_shares: "pd.Series[float]") -> list[str]:
    largest = int(class_shares.argmax())
    is_one_cut = pd.notna(designs.settings.at[design, "cut"])
    action = (
        ("Failing", "Passing")[largest] + " everyone"
        if is_one_cut
        else f"Putting everyone in class {largest}"
    )
    lines = [f"{action}, with no test at all, would have an error_rate of {1 - class_shares.max():.4f}."]
    if designs.is_grid(design):
        lines.append(
            "Every mean here is over the grid of thetas, each point counting alike, not over a population."
        )
    return lines


def _legend(designs: ResultsByDesign, unit: str) -> str:
    legend = (
        f"`doubt` names what holds only within error; `{unit}_to_settle` would settle it if the estimates "
        "stayed as they are. No n settles an exact tie, or a lead of one drawn bank over another."
    )
    if designs.settings["simulees_file"].notna().any():
        legend += " The examinees come from a file, so a larger n means collecting more of them."
    return legend
