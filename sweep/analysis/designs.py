"""A study's designs, which are its cells with the draws pooled."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cct.arrays import Ints
from cct.errors import InputError, unknown
from cct.methods.combination import selector_named
from sweep.analysis.intervals import TAIL, Sample
from sweep.analysis.limits import BLUEPRINT, Limit, metric_named, with_blueprint
from sweep.analysis.sampling import Estimate, Sampling, Term
from sweep.analysis.scenarios import Scenarios, check_one_test
from sweep.analysis.verdicts import Samples, Verdict, verdicts
from sweep.design.study import Wording
from sweep.metrics.settings import ALL_KEYS, value_text
from sweep.metrics.subgroups import split_name
from sweep.metrics.summary import AGREEMENT, EXPECTED, METRICS
from sweep.metrics.tables import Keep
from sweep.results import Results
from sweep.store.runs import WINNER
from sweep.text.quantities import counted

# Designs with their weights, such as [(3, 1), (0, -1)]. They are compared on the units that all of them have.
Contrast = Sequence[tuple[int, float]]

OVERALL, CELL = "overall", "cell"  # the scopes of a comparison's rows
BANK_COLUMNS = [key.column for key in ALL_KEYS if key.table == "bank"]
BANK_LUCK = (
    "Banks that are generated or sampled differ by luck as well as by their settings, and one draw cannot "
    "tell how much. So a difference between two such banks has no standard error here; give bank.draw "
    "several levels, such as [1, 2, 3, 4, 5], to get one."
)
SOME_LACK_EXPECTED = (
    "All results here are counted, because some conditions have no expected_ columns, as with elr-true, "
    "a grid or a file of examinees. Leave those out of the study for far smaller errors."
)
DEPARTURE_LUCK = (
    " They also leave out the luck of which items drifted, leaked, had DIF or were badly estimated; "
    "several levels of bank.draw would cover it."
)


class ResultsByDesign:
    """A study's finished results with the draws pooled, from which every answer and report is made.

    Designs are numbered by their row in `levels` and `settings`. `means(column)` has a value for each design,
    and `by_draw(column)` has the shape (designs, draws). `factors` names those with several finished levels,
    and `all_factors` has the labels of every factor but the draw.

    With `robust`, or for the winners of a robust search, a design is judged in all its scenarios.
    """

    def __init__(self, results: Results, *, robust: bool = False) -> None:
        if results.summary.empty:
            raise InputError(f"{results.folder} has no finished condition yet; see sweep status")
        self.results, goal = results, results.record.tuned_for
        self.is_robust = robust or bool(goal and goal.is_robust)
        of_subgroups = (key for factor in results.record.factors for key in factor.keys if key.subgroup)
        keys = sorted([*ALL_KEYS, *of_subgroups], key=lambda key: key.is_of_scenario)
        self.given_columns = [key.column for key in keys if key.is_given]  # which a designer cannot choose
        self._departure_columns = [key.column for key in keys if key.is_departure]
        replicates = [factor.name for factor in results.record.factors if factor.is_draw]
        self.all_factors = {
            name: labels for name, labels in results.factors.items() if name not in replicates
        }
        cells = results.cells[results.cells["condition"].isin(results.summary["condition"])]
        self.factors = [name for name in self.all_factors if cells[name].nunique() > 1]
        names = list(self.all_factors)
        design = (
            cells.groupby(names, observed=True).ngroup().to_numpy() if names else np.zeros(len(cells), int)
        )
        draw = pd.factorize(cells[replicates[0]])[0] if replicates else np.zeros(len(cells), int)
        self.draws = int(draw.max()) + 1
        # Rows of the summary, as (designs, draws); -1 where a draw is not finished.
        self.members = np.full((design.max() + 1, self.draws), -1)
        self.members[design, draw] = pd.Index(results.summary["condition"]).get_indexer(cells["condition"])
        first = np.unique(design, return_index=True)[1]
        self.levels = cells.iloc[first][names].reset_index(drop=True)
        self.settings = results.summary.iloc[self.members.max(axis=1)].reset_index(drop=True)
        self.is_balanced = self.members.min() >= 0 and len(self) == math.prod(self.levels.nunique())
        self._conditions = self.settings["condition"].tolist()
        self._ids: list[str] = results.summary["condition"].tolist()
        self.cuts = [results.conditions[condition].cuts for condition in self._conditions]
        self._sampling = sampling = Sampling(results, self.members)
        self.by_draw, self.means = sampling.by_draw, sampling.means
        self.sample = sampling.sample
        self.sharpened, self.sharpest = sampling.sharpened, sampling.sharpest
        self.quantile, self.quantile_for = sampling.quantile, sampling.quantile_for
        self._is_drawn = (self.settings["bank_file"].isna() | self.settings["bank_sample"].notna()).tolist()
        banks = self.settings[[name for name in BANK_COLUMNS if name in self.settings]]
        self._banks = banks.groupby(list(banks), dropna=False).ngroup().tolist()

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def wording(self) -> Wording:
        """The study's reporting scale and names of classes."""
        return Wording.of(self.results.record.study)

    def conditions_of(self, design: int) -> list[str]:
        """Gives the condition ids of a design's finished draws."""
        return [self._ids[row] for row in self.members[design] if row >= 0]

    def condition_of(self, design: int) -> str:
        """Gives the id that a design is shown by, which is that of its first finished draw."""
        return self.conditions_of(design)[0]

    @property
    def error_source(self) -> str:
        """Sentences that tell a reader what the standard errors cover, and what they leave out."""
        if self.draws > 1 and not self._sampling.spans_draws:
            return f"One design's intervals hold for the mean over these very {self.draws} draws."
        if self.draws > 1:
            examinees = (
                ", and from the sampling of the examinees in a file" if any(self._sampling.files) else ""
            )
            return f"Standard errors come from the spread between the {self.draws} draws{examinees}."
        if self._sampling.has_lost_groups:
            text = (
                "Some of the stored work is gone, so the standard errors of the expected_ columns are "
                "unpaired and err on the large side; run the study again to pair them."
            )
        elif self.results.keep > Keep.SUMMARY:
            text = "Standard errors are Monte Carlo errors, paired over the simulees that conditions share."
        elif "mean_length" in self.sharpened:
            text = (
                "Standard errors are Monte Carlo errors, and those of the expected_ columns are paired over "
                "the simulees that conditions share. Simulee rows were not kept, so the others are unpaired "
                'and err on the large side; keep = "simulees" pairs them.'
            )
        else:
            text = (
                "Simulee rows were not kept, so standard errors are unpaired and err on the large side; "
                'keep = "simulees" pairs them.'
            )
        if any(self._is_drawn):
            text += " They hold for the very banks that were drawn, and leave out the luck of that draw."
        if self._has_drawn_departure:
            text += DEPARTURE_LUCK
        return text

    @property
    def on_expected(self) -> str:
        """A sentence on which results are read from the `expected_` columns; empty if no design has any."""
        if not self.sharpened:
            is_null = self.results.summary[EXPECTED["error_rate"]].isna()
            return SOME_LACK_EXPECTED if is_null.any() and not is_null.all() else ""
        results = "Error rates, and false passes and fails,"
        if "mean_length" in self.sharpened:
            results = "Mean lengths, error and pass rates, sensitivity, specificity and losses"
        return f"{results} are the expected_ columns, which are sharper. Other results are counted."

    def rows_of(self, table: str) -> pd.DataFrame:
        """A small table whole. In `by_cut`, each rate is read from its twin where every row has one."""
        rows: pd.DataFrame = self.results.arrow(table).to_pandas()
        twins = [name for name in map(str, rows) if name.startswith("expected_")]
        if twins and self.sharpened and rows[EXPECTED["error_rate"]].notna().all():
            rows = rows.assign(**{name.removeprefix("expected_"): rows[name] for name in twins})
        return rows.drop(columns=twins)

    @property
    def _has_drawn_departure(self) -> bool:
        realities = self.settings.drop_duplicates(self._departure_columns).index
        return any(self.sample(design).premises.is_drawn for design in realities)

    def departs(self, design: int) -> bool:
        """Whether a design's answers arise in another way than its test assumes."""
        return self.sample(design).premises.departs

    def limits(self, require: Sequence[str]) -> tuple[Limit, ...]:
        """Gives the limits in `require`, or else those that these results were tuned to.

        Where some design has a blueprint, meeting it is a limit too.
        """
        tuned = goal.require if (goal := self.results.record.tuned_for) else []
        limits = tuple(map(Limit.parse, [require] if isinstance(require, str) else require or tuned))
        for limit in limits:
            self.column_named(limit.metric)
        if np.isnan(self.means(BLUEPRINT.metric)).all():
            return limits
        return with_blueprint(limits, can_be_cut_off=bool((self.settings["out_of_time"] == "estimate").any()))

    @cached_property
    def _scenarios(self) -> Scenarios:
        return Scenarios(self.results.record, self.results.cells, self.levels)

    def scenarios(self, design: int) -> dict[str, int | None]:
        """The designs that stand for this one in each scenario in which it is judged, by its name.

        That is the design alone, with no name, unless the results are read as robust.
        """
        if not (self.is_robust and self.all_factors):
            return {"": design}
        check_one_test(self.sample(design).premises, self._scenarios.varied(design))
        found = self._scenarios.of(design)
        distinct = self.distinct(other for other in found.values() if other is not None)
        return {name: other for name, other in found.items() if other is None or other in distinct}

    def scenarios_run(self, design: int) -> dict[str, int]:
        """Those of them that were run."""
        return {name: other for name, other in self.scenarios(design).items() if other is not None}

    def in_scenarios(self, design: int) -> list[int]:
        """The same, without their names."""
        return list(self.scenarios_run(design).values())

    def one_of_each_test(self, designs: Iterable[int]) -> list[int]:
        """Of the designs that are one test in several scenarios, keeps the first that has no departure."""
        if not self.is_robust:
            return list(designs)
        found: dict[int, int] = {}
        for design in sorted(designs, key=self.departs):
            found.setdefault(self.in_scenarios(design)[0], design)
        return sorted(found.values())

    def samples_of(self, design: int, draw: int | None = None) -> Samples:
        """A design's sample in each of its scenarios: of all its draws, or of the one at this place."""

        def sample(other: int | None) -> Sample | None:
            if other is None or draw is None:
                return None if other is None else self.sample(other)
            is_finished = self.members[other] >= 0
            return self.sample(other).only(int(is_finished[:draw].sum())) if is_finished[draw] else None

        return {name: sample(other) for name, other in self.scenarios(design).items()}

    def verdicts(self, design: int, limits: Iterable[Limit], tail: float = TAIL) -> list[Verdict]:
        """Judges a design against each limit, by intervals with the chance `tail` on each side."""
        return verdicts(self.samples_of(design), limits, tail)

    def meets(self, design: int, limits: Iterable[Limit]) -> bool:
        """Whether a design meets the limits by its estimates, though perhaps not beyond doubt."""
        return all(judged.meets for judged in self.verdicts(design, limits))

    def differ_by_luck(self, designs: Collection[int]) -> bool:
        """Whether these designs' banks differ by the luck of one draw, which no standard error covers."""
        has_drawn = any(self._is_drawn[design] for design in designs)
        return self.draws == 1 and has_drawn and len({self._banks[design] for design in designs}) > 1

    @cached_property
    def luck_factors(self) -> list[str]:
        """The factors whose levels are banks that differ by the luck of one draw."""
        return [
            name
            for name in self.factors
            if "bank" in self.results.record.factor(name).tables
            and any(map(self.differ_by_luck, self.groups([n for n in self.factors if n != name]).values()))
        ]

    @property
    def notes(self) -> list[str]:
        """What a reader of any answer should know."""
        notes, results = [self.error_source], self.results
        if self.on_expected:
            notes.append(self.on_expected)
        if results.is_agreement:
            notes.append(AGREEMENT)
        return notes + self.release_notes

    @cached_property
    def release_notes(self) -> list[str]:
        """Where an earlier release's results mislead, whatever the number of simulees."""
        records = self.results.conditions
        reasons = (
            reason for condition in self._conditions for reason in records[condition].outdated.values()
        )
        return [f"Run the study again: for some designs, {reason}." for reason in dict.fromkeys(reasons)]

    @property
    def partial_warning(self) -> str:
        """A line to print before an answer if some conditions are unfinished; otherwise empty."""
        done, planned = len(self.results.summary), self.results.planned
        return (
            f"Partial: only {done:,} of {counted(planned, 'condition')} finished, and no other counts here.\n"
            if done < planned
            else ""
        )

    @property
    def design_factors(self) -> list[str]:
        """The factors that a test's designer can choose; the cuts and the examinees are given."""
        return [
            name
            for name, levels in self.all_factors.items()
            if len(levels) > 1 and name not in self.given_columns
        ]

    @property
    def chosen_factors(self) -> list[str]:
        """As `design_factors`, less any [factor.*] table that only says what is given."""
        return [name for name in self.design_factors if name not in self._naming_factors.values()]

    @cached_property
    def departure_factors(self) -> list[str]:
        """The factors that vary nothing but [reality] and DIF."""
        factors = map(self.results.record.factor, self.factors)
        return [factor.name for factor in factors if all(key.is_departure for key in factor.keys)]

    def under_departures(self, design: int) -> list[int]:
        """The same design at each of the study's other levels of reality."""
        held = [name for name in self.factors if name not in self.departure_factors]
        peers = next(members for members in self.groups(held).values() if design in members)
        return self.distinct([design, *peers])[1:]

    def level_if_applied(self, design: int, factor: str) -> str | None:
        """Gives the label of a design's level, or None if the factor's setting does not apply to it."""
        return self._applied_levels[factor][design]

    @cached_property
    def _applied_levels(self) -> dict[str, list[str | None]]:
        def applied(factor: str) -> list[str | None]:
            labels = self.levels[factor].astype(str)
            if factor not in self.settings or factor == "cuts":  # a lone cut is in `cut`
                return list(labels)
            # A drift or DIF of 0 is stored as none.
            is_unset = labels.isin(["none", "0"] if factor in self._departure_columns else ["none"])
            applies = self.settings[factor].notna() | is_unset
            return [label if does else None for label, does in zip(labels, applies, strict=True)]

        return {factor: applied(factor) for factor in self.all_factors}

    def factor_named(self, key: str) -> str:
        """Gives the factor that a user named by its column or dotted setting, or raises InputError."""
        name = key.strip().removeprefix("test.").removeprefix("factor.").replace(".", "_")
        if name in ("draw", "bank_draw") and self.draws > 1:
            raise InputError("draws are replicates: every answer pools them, so they are no factor here")
        if not self.all_factors:
            raise InputError("this study has no factors; give a setting a list of values, and run it again")
        if name not in self.all_factors:
            raise unknown("factor", key, self.all_factors)
        return name

    def column_named(self, name: str) -> str:
        """Returns the name if it is a result column that some design has, or raises InputError."""
        metric = METRICS[name := metric_named(name)]
        column, subgroup = split_name(name)
        if subgroup is not None:  # which may be null only for want of simulees
            self.subgroup_named(subgroup)
        if np.isnan(
            self.means(column if column in METRICS else "pass_rate" if metric.needs_one_cut else "n")
        ).all():
            if metric.needs_one_cut and self.settings["cut"].isna().all():
                raise InputError(f"{name} needs a test with one cut; with several, use error_rate")
            instead = f"; use {metric.sharpens}" if metric.sharpens else ""
            raise InputError(f"{name} is null in every condition of this study{instead}")
        return name

    @cached_property
    def subgroups(self) -> list[str]:
        """The names of the subgroups that any design has."""
        records = (self.results.conditions[condition] for condition in self._conditions)
        return list(dict.fromkeys(subgroup.name for record in records for subgroup in record.subgroups))

    def subgroup_named(self, name: str) -> str:
        """Returns the name if it is that of a subgroup, or raises InputError."""
        if not self.subgroups:
            raise InputError(f"this study has no subgroups, so none is named {name}")
        if name not in self.subgroups:
            raise unknown("subgroup", name, self.subgroups)
        return name

    def groups(self, factors: Sequence[str]) -> dict[tuple[str, ...], list[int]]:
        """The designs at each combination of these factors' levels, in the study's order."""
        codes = self.levels[list(factors)].apply(lambda labels: labels.cat.codes).to_numpy().tolist()
        found: dict[tuple[int, ...], list[int]] = {}
        for design, key in enumerate(codes):
            found.setdefault(tuple(key), []).append(design)
        return {
            tuple(self.all_factors[name][code] for name, code in zip(factors, key, strict=True)): found[key]
            for key in sorted(found)
        }

    def matched(self, among: str | None, within: Sequence[str] = ()) -> set[int]:
        """The designs to average over, so that the levels of `among` are not compared on different cells.

        At each combination of `within`, these are the cells that all the levels there have; or all, if
        none is.
        """
        if among is None or self.is_balanced:
            return set(range(len(self)))
        within = [name for name in within if name != among]
        others = [name for name in self.factors if name != among and name not in within]
        peers, labels = self.groups([*within, *others]), self.levels[among].to_numpy()
        kept: set[int] = set()
        for members in self.groups(within).values():
            inside, levels = set(members), len(set(labels[members]))
            full = {
                design
                for group in peers.values()
                if group[0] in inside and len(group) == levels
                for design in group
            }
            kept |= full or inside
        return kept

    def populations(self) -> dict[str, list[int]]:
        """The designs that face the same cuts and examinees, and so can be ranked against each other."""
        shown = [
            name
            for name in self.given_columns
            if name in ("cut", "cuts") or self.settings[name].nunique(dropna=False) > 1
        ]
        if self.subgroups and not any(
            "simulees_theta" in factor.columns for factor in self.results.record.factors
        ):
            shown = [name for name in shown if name != "simulees_theta"]  # their own columns say it better
        # Such as leak_correct, which comes and goes with the leak, and tells no two scenarios apart.
        defaults = set(self._departure_columns).difference(*(f.columns for f in self.results.record.factors))
        return self._by_given([name for name in shown if name not in defaults])

    def rivals(self) -> dict[str, list[int]]:
        """The designs among which one is to be chosen: for each population, or if robust for each cut."""
        if not self.is_robust:
            return self.populations()
        return {
            cuts: self.one_of_each_test(members) for cuts, members in self._by_given(["cut", "cuts"]).items()
        }

    def _by_given(self, shown: list[str]) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for design, values in enumerate(self.settings[shown].itertuples(index=False)):
            parts = (self._given(design, name, value) for name, value in zip(shown, values, strict=True))
            found.setdefault(", ".join(dict.fromkeys(filter(None, parts))), []).append(design)
        return found

    def _given(self, design: int, column: str, value: Any) -> str:
        """By the level's name, if it has one that stands for nothing but what is given."""
        if (factor := self._naming_factors.get(column)) and (level := self.level_if_applied(design, factor)):
            return f"{factor} = {level}"
        if pd.isna(value):
            return self.label(design, [column]) if column in self.departure_factors else ""
        return f"{column} = {self._frame_names.get(value, value_text(value))}"

    @cached_property
    def _naming_factors(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for factor in self.results.record.factors:
            columns = factor.columns
            is_named = f"{factor.name}_label" in self.settings or factor.name not in columns
            if is_named and set(columns) <= set(self.given_columns):
                found |= dict.fromkeys(columns, factor.name)
        return found

    @cached_property
    def _frame_names(self) -> dict[object, str]:
        """A DataFrame has no name but that of the first level that holds it."""
        return {
            value: f"that of {label}"
            for factor in self.results.record.factors
            for label, values in reversed(list(zip(factor.levels, factor.values, strict=True)))
            for value in values.values()
            if isinstance(value, str) and value.startswith("<DataFrame") and value != label
        }

    def distinct(self, designs: Iterable[int]) -> list[int]:
        """Keeps the first of each set of designs that differ only in a setting that does not apply."""
        found: dict[str, int] = {}
        for design in designs:
            found.setdefault(self._conditions[design], design)
        return list(found.values())

    @cached_property
    def all_distinct(self) -> list[int]:
        """The study's designs, less those that repeat an earlier one's condition."""
        return self.distinct(range(len(self)))

    def is_usable(self, design: int) -> bool:
        """Whether a real test could follow the design; none can select items at the true theta."""
        return not selector_named(str(self.settings.at[design, "selector"])).at_true_theta

    @cached_property
    def samples(self) -> Ints:
        """By design, its samples of simulees: one for each draw, but a file's are the same in all."""
        is_from_file = [self.results.conditions[condition].theta is None for condition in self._conditions]
        return np.where(is_from_file, 1, (self.members >= 0).sum(axis=1))

    def is_grid(self, design: int) -> bool:
        """Whether a design's true thetas are a grid of several points, and so no population."""
        return self._sampling.strata[design] > 1

    def label(self, design: int, factors: Sequence[str]) -> str:
        """Names a design by those of these factors that apply to it, as "selector = elr, cut = 0"."""
        levels = ((name, self.level_if_applied(design, name)) for name in factors)
        return ", ".join(
            level if name == WINNER and " = " in level else f"{name} = {level}"
            for name, level in levels
            if level is not None
        )

    def mean(self, designs: Iterable[int], metric: str) -> Estimate:
        """Estimates a result column's mean over these designs, each counting alike."""
        return self.average([[(design, 1.0)] for design in designs], metric)

    def average(self, contrasts: Sequence[Contrast], metric: str) -> Estimate:
        """Estimates the mean of the contrasts, with a standard error that allows for all that they share."""
        return self.combine([[Term(*pair, metric) for pair in contrast] for contrast in contrasts])

    def combine(
        self, sums: Sequence[Sequence[Term]], constant: float = 0.0, *, uses_all: bool = False
    ) -> Estimate:
        """Estimates the mean of weighted sums that can mix metrics, plus a constant.

        `uses_all` keeps the simulees that only some of a sum's designs have. The estimate has no standard
        error if a sum's banks differ by the luck of one draw.
        """
        estimate = self._sampling.combine(sums, constant, uses_all=uses_all)
        is_lucky = any(self.differ_by_luck([term.design for term in terms]) for terms in sums)
        return estimate.without_error() if is_lucky else estimate
