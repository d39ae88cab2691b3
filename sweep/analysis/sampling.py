"""Linear combinations of designs' results, with standard errors that allow for all that the designs share.

The independent units are the draws where a study has several, and otherwise the simulees. Errors are paired
over simulees by reading their rows, where the study kept those. Those of the `expected_` columns are paired
over groups of simulees, whose sums every tally holds.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from cct.arrays import Bools, Floats, Ints
from cct.kernel.structs import GROUPS
from cct.simulation.condition import MIN_STRATUM, sampling_order
from sweep.analysis.intervals import NO_SPREAD, TAIL, Sample, measure, unseen_share
from sweep.metrics.by_simulee import BySimulee
from sweep.metrics.cap import HOLDS
from sweep.metrics.settings import BANK_SIZES
from sweep.metrics.subgroups import split_name
from sweep.metrics.summary import EXPECTED, METRICS
from sweep.metrics.tables import Keep
from sweep.results import Results

# A large study has tens of millions of rows.
SMALL_TYPES = {
    "length": np.int32,
    "true_class": np.int8,
    "decision": np.int8,
    "subgroup": np.int8,
    "forced": np.bool_,
}


class Estimate(NamedTuple):
    """A mean or a difference, with its standard error and 95% interval. What is not known is NaN."""

    value: float
    se: float
    low: float  # the 95% interval
    high: float

    def without_error(self) -> "Estimate":
        """Keeps the value alone, for where the standard error would leave out a source of luck."""
        return Estimate(self.value, math.nan, math.nan, math.nan)

    def as_difference(self, prefix: str) -> dict[str, float]:
        """Gives the fields as a table's columns: `<prefix>_difference`, `_se`, `_low` and `_high`."""
        return dict(
            zip((f"{prefix}_{part}" for part in ("difference", "se", "low", "high")), self, strict=True)
        )


UNKNOWN = Estimate(math.nan, math.nan, math.nan, math.nan)


class Term(NamedTuple):
    """One term of a linear combination: a weight times one design's value of a result column."""

    design: int
    weight: float
    metric: str


class Sampling:
    """Estimates linear combinations of one study's designs, and gives each design's `sample` and `means`."""

    def __init__(self, results: Results, members: Ints) -> None:
        """`members` holds rows of the summary, as (designs, draws), with -1 where a draw is not finished."""
        self._results, self._members, self.draws = results, members, members.shape[1]
        settings = results.summary.iloc[members.max(axis=1)]
        self._rows, self._ids = _SimuleeRows(results), results.summary["condition"].tolist()
        self._conditions = settings["condition"].tolist()
        thetas = [results.conditions[condition].theta for condition in self._conditions]
        self.strata = [theta.strata if theta else 1 for theta in thetas]
        populations = (results.conditions[condition].size_rule.population for condition in self._conditions)
        self._is_even = [
            is_spread and theta is not None and theta.is_random for theta, _, is_spread, *_ in populations
        ]
        # The winners of a search are judged as the search judged them.
        goal = results.record.tuned_for
        is_allowed = goal is None or goal.uses_expected
        self.sharpened = _with_twins(results.summary) if is_allowed else []
        self._groups = cache(results.errors_by_group)
        self.spans_draws = goal is None or goal.has_fresh_draws
        self._sizes_bank = goal is not None and any(key.column in goal.searched for key in BANK_SIZES)
        self._tails = goal.tails if goal else {}
        self.sample = cache(self._sample)
        # Each filter of a file takes a sample of its own.
        self.files = (settings["simulees_file"].fillna("") + settings["simulees_where"].fillna("")).tolist()
        self._populations = list(zip(self.files, thetas, strict=True))
        self.by_draw, self._rows_of = cache(self._by_draw), cache(self._subgroup_rows)
        self._sizes = np.nanmin(self.by_draw("n"), axis=1).astype(int).tolist()
        self.means = cache(lambda column: pd.DataFrame(self.by_draw(column)).mean(axis=1).to_numpy())

    @property
    def has_lost_groups(self) -> bool:
        """Whether the tallies that would pair the `expected_` columns are gone or damaged."""
        return "mean_length" in self.sharpened and not self._results.is_store_whole

    def sharpest(self, column: str) -> str:
        """Gives the column of `summary` to read for this one: its `expected_` twin, where those are used."""
        return (
            f"expected_{column}" if split_name(column)[0].removesuffix("_mcse") in self.sharpened else column
        )

    def _by_draw(self, column: str) -> Floats:
        name, subgroup = split_name(self.sharpest(column))
        rows = self._results.summary if subgroup is None else self._rows_of(subgroup)
        values = rows[name].to_numpy(np.float64, na_value=np.nan)
        return np.where(self._members >= 0, values[self._members], np.nan)

    def _subgroup_rows(self, subgroup: str) -> pd.DataFrame:
        """In the order of the summary, and null for a condition that lacks the subgroup."""
        rows: pd.DataFrame = self._results.arrow("subgroups", where={"subgroup": [subgroup]}).to_pandas()
        return rows.set_index("condition").reindex(self._ids)

    def _sample(self, design: int) -> Sample:
        results, is_finished = self._results, self._members[design] >= 0
        condition = results.conditions[self._conditions[design]]
        return Sample(
            by_draw=lambda column: self.by_draw(column)[design, is_finished],
            premises=condition.premises,
            holds_cap=bool(self._holds_cap[self._members[design, is_finished]].all()),
            spans_draws=self.spans_draws,
            speaks_of_banks=self._sizes_bank,
            outdated=condition.outdated,
            tail=self._tails.get(self._conditions[design], TAIL),
            sharpest=self.sharpest,
        )

    @cached_property
    def _holds_cap(self) -> Bools:
        return np.asarray(self._results.summary["cap_status"].isin([HOLDS]))

    def combine(self, sums: Sequence[Sequence[Term]], constant: float, *, uses_all: bool) -> Estimate:
        """Estimates the mean of the sums, plus a constant.

        A sum is paired on the simulees that its designs share; `uses_all` keeps those that only some have.
        """
        sums = [self._merged(terms) for terms in sums]
        is_mean = not constant and all(len(terms) == 1 and terms[0].weight == 1 for terms in sums)
        if is_mean and len(sums) == 1:
            measured = measure(self.sample(sums[0][0].design), sums[0][0].metric)
            return Estimate(measured.value, measured.se, *measured.interval())
        if self.draws == 1:
            value, se = self._over_simulees(sums, uses_all)
        else:
            value, se = self._over_draws(sums)
            # Every draw has the same examinees from a file, so the spread between draws misses their luck.
            from_files = [[term for term in terms if self.files[term.design]] for terms in sums]
            se = math.hypot(se, self._over_simulees(from_files, uses_all)[1]) if any(from_files) else se
        value, se = constant + float(value) / len(sums), se / len(sums)
        width = self.quantile * se
        if se < NO_SPREAD:  # simulees who would have differed can have been missed
            width = max((self._unseen(term) for terms in sums for term in terms), default=0.0)
        low, high = value - width, value + width
        if is_mean and METRICS[sums[0][0].metric].share_of:
            low, high = np.clip([low, high], 0, 1).tolist()
        return Estimate(value, se, low, high)

    def _unseen(self, term: Term) -> float:
        measured = measure(self.sample(term.design), term.metric)
        return (
            abs(term.weight)
            * (measured.reach + abs(measured.errors.weight))
            * float(unseen_share(measured.among))
        )

    def _over_draws(self, sums: Sequence[Sequence[Term]]) -> tuple[float, float]:
        total, parts = 0.0, np.zeros(self.draws)
        for terms in filter(None, sums):
            values = np.sum([term.weight * self.by_draw(term.metric)[term.design] for term in terms], axis=0)
            present = values[~np.isnan(values)]
            total += present.mean() if len(present) else math.nan
            parts += influences(values)
        return total, math.sqrt(np.square(parts).sum())

    def _over_simulees(self, sums: Sequence[Sequence[Term]], uses_all: bool) -> tuple[float, float]:
        terms = [term for terms in sums for term in terms]
        if len(sums) == 1 and len(terms) == 1:
            return self._unpaired(sums)
        counted = [term for term in terms if not self._is_in_groups(term)]
        if not all(map(self._is_in_rows, counted)):
            return self._unpaired(sums)
        return self._paired(sums, uses_all) if len(counted) == len(terms) else self._paired_by_group(sums)

    def _is_in_groups(self, term: Term) -> bool:
        is_expected = METRICS[self.sharpest(term.metric)].sharpens is not None
        has_value = not math.isnan(self.means(term.metric)[term.design])
        return is_expected and has_value and self._whose(term) in self._groups()

    def _whose(self, term: Term) -> tuple[str, str | None]:
        return self._conditions[term.design], split_name(term.metric)[1]

    def _is_in_rows(self, term: Term) -> bool:
        """A metric that needs one cut has no value where a test has several, whatever the rows would give."""
        metric, is_kept = METRICS[self.sharpest(term.metric)], self._results.keep > Keep.SUMMARY
        if metric.sharpens and self._results.run.simulator.has_controls:
            return False
        has_value = not math.isnan(self.means(term.metric)[term.design])
        return is_kept and has_value and metric.has_error and metric.is_in_rows

    def _paired_by_group(self, sums: Sequence[Sequence[Term]]) -> tuple[float, float]:
        """Each term has all its simulees, and its own error. The groups tell how those errors go together."""
        value, parts, least = 0.0, np.zeros(GROUPS), 0.0
        for terms in sums:
            unseen = [0.0]
            for term in terms:
                value += term.weight * self.means(term.metric)[term.design]
                by_group, of_unseen = self._errors_by_group(term)
                unseen.append(abs(term.weight) * of_unseen)
                if size := math.hypot(*by_group):
                    parts += term.weight * self._own_error(term) / size * by_group
            least += max(unseen)
        # The designs can differ on a kind of simulee that was missed. Where they differ on none that was
        # seen either, `combine` allows for that.
        se = math.hypot(*parts)
        return value, se if se < NO_SPREAD else max(se, least)

    def _errors_by_group(self, term: Term) -> tuple[Floats, float]:
        """Each group's part in a term's error, and the part that is for simulees who were missed."""
        if self._is_in_groups(term):
            column = METRICS[self.sharpest(term.metric)].weighted_sum
            assert column
            errors = self._groups()[self._whose(term)]
            return errors.influences(column), errors.least_error(column)
        n = self._sizes[term.design]
        by_simulee = influences(self._simulee_values(term, n), self._strata_of(term.design, n))
        return np.asarray(np.bincount(np.arange(n) % GROUPS, by_simulee, GROUPS), np.float64), 0.0

    def _paired(self, sums: Sequence[Sequence[Term]], uses_all: bool) -> tuple[float, float]:
        """Terms of one population are compared on the simulees that they share.

        Each file is a sample of its own. Drawn populations are not: simulee i has the same draws in them all.
        """
        total = 0.0
        samples: dict[str, Floats] = {}
        for terms in sums:
            groups: dict[object, list[Term]] = {}
            for term in terms:
                size = self._sizes[term.design] if uses_all else None
                groups.setdefault((self._populations[term.design], size), []).append(term)
            for group in groups.values():
                common = min(self._sizes[term.design] for term in group)
                values = sum(
                    (term.weight * self._simulee_values(term, common) for term in group), np.zeros(common)
                )
                total += values.mean()
                parts = samples.get(file := self.files[group[0].design], np.zeros(0))
                samples[file] = parts = (
                    np.pad(parts, (0, common - len(parts))) if common > len(parts) else parts
                )
                parts[:common] += influences(values, self._strata_of(group[0].design, common))
        return total, math.sqrt(sum(np.square(parts).sum() for parts in samples.values()))

    def _merged(self, terms: Sequence[Term]) -> list[Term]:
        """Designs that are one condition become one term, so that their difference is exactly 0."""
        merged: dict[tuple[str, str], Term] = {}
        for term in terms:
            key = self._conditions[term.design], term.metric
            merged[key] = term._replace(weight=term.weight + merged[key].weight) if key in merged else term
        return [term for term in merged.values() if term.weight]

    def _strata_of(self, design: int, n: int) -> int:
        """Evenly spread thetas are like a grid of any power of two points."""
        return (
            2 ** max(0, (n // MIN_STRATUM).bit_length() - 1) if self._is_even[design] else self.strata[design]
        )

    def _simulee_values(self, term: Term, n: int) -> Floats:
        """Of the first `n` simulees, averaged over the draws."""
        rows, metric = self._members[term.design], self.sharpest(term.metric)
        draws = [self._rows.values(self._ids[row], metric, n) for row in rows[rows >= 0]]
        return draws[0] if len(draws) == 1 else np.asarray(np.mean(draws, axis=0))

    def _unpaired(self, sums: Sequence[Sequence[Term]]) -> tuple[float, float]:
        """Bounds the error: no gain from pairing the two sides of a difference, and none from averaging."""
        value = sum(term.weight * self.means(term.metric)[term.design] for terms in sums for term in terms)

        def error(terms: Iterable[Term]) -> float:
            return sum(abs(term.weight) * self._own_error(term) for term in terms)

        sides = (
            (error(t for t in terms if t.weight > 0), error(t for t in terms if t.weight < 0))
            for terms in sums
        )
        return value, sum(math.hypot(*pair) for pair in sides)

    def _own_error(self, term: Term) -> float:
        has_error = METRICS[term.metric].has_error
        return float(self.means(f"{term.metric}_mcse")[term.design]) if has_error else math.nan

    @cached_property
    def quantile(self) -> float:
        """Half a 95% interval, in standard errors."""
        return self.quantile_for(TAIL)

    def quantile_for(self, chance: float) -> float:
        """Gives the number of standard errors that an estimate overshoots by more than, with this chance.

        It is Student's t over the draws, or the normal quantile with one draw.
        """
        return float(stdtrit(self.draws - 1 if self.draws > 1 else math.inf, 1 - chance))


def _with_twins(summary: pd.DataFrame) -> list[str]:
    """The counted columns whose `expected_` twins can stand for them in every condition."""
    if summary[EXPECTED["error_rate"]].isna().any():
        return []
    return [name for name, twin in EXPECTED.items() if summary[twin].count() >= summary[name].count()]


class _SimuleeRows:
    """Holds the simulees' rows in memory, for errors that pair them.

    A column is read when a metric first asks for it.
    """

    def __init__(self, results: Results) -> None:
        self._results, self._column = results, cache(self._read)

    def values(self, condition: str, metric: str, n: int) -> Floats:
        """Gives a metric's value for each of a condition's first `n` simulees."""
        population = self._results.conditions[condition].size_rule.population
        rows: Any = BySimulee(lambda name: self._column(name)[condition][:n], population)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(METRICS[metric].formula(rows))

    def _read(self, column: str) -> dict[str, Any]:
        """By condition."""
        sizes = self._results.summary[["condition", "n"]].itertuples(index=False)
        by_condition = {id: np.empty(n, SMALL_TYPES.get(column, np.float64)) for id, n in sizes}
        filled = dict.fromkeys(by_condition, 0)
        for batch in self._results.dataset("simulees").to_batches(columns=["condition", column]):
            runs = pc.run_end_encode(batch["condition"])
            ends = runs.run_ends.to_pylist()
            for id, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
                values = batch[column][start:end]
                if column == "subgroup":
                    names = self._results.conditions[id].size_rule.population.subgroup_names
                    values = pc.index_in(values, pa.array(names, pa.string())).fill_null(-1)
                by_condition[id][filled[id] : filled[id] + end - start] = values.to_numpy(
                    zero_copy_only=False
                )
                filled[id] += end - start
        return by_condition | {id: by_condition[id][order] for id, order in self._orders.items()}

    @cached_property
    def _orders(self) -> dict[str, Ints]:
        """For the conditions that test a file: the order in which they took the rows that they list."""
        results = self._results
        ids = [id for id in results.summary["condition"] if results.conditions[id].theta is None]
        if not ids or not results.run.simulator.shuffles_examinees:
            return {}
        rows = results.arrow("simulees", ids, ["condition", "simulee"]).to_pandas()
        return {
            str(id): sampling_order(results.record.seed, numbers.to_numpy())
            for id, numbers in rows.groupby("condition")["simulee"]
        }


def influences(values: Floats, points: int = 1) -> Floats:
    """Each unit's part in the error of the mean: their squares add up to its variance. NaN marks no unit.

    On a grid of several points, unit i belongs to point i mod `points`, and varies only about that
    point's mean.
    """
    if points == 1 and len(values) > 1 and not np.isnan(mean := values.mean()):
        return np.asarray((values - mean) / (len(values) * (len(values) - 1)) ** 0.5)
    present = ~np.isnan(values)
    count = int(present.sum())
    if count < 2:
        return np.full(len(values), np.nan)
    if points == 1 or count < 2 * points:
        return np.where(present, (values - values[present].mean()) / (count * (count - 1)) ** 0.5, 0)
    point = np.arange(count) % points
    means = np.bincount(point, values) / np.bincount(point)
    return np.asarray((values - means[point]) / (count * (count - points)) ** 0.5)
