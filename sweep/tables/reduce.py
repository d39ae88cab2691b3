"""Reduces conditions' tallies to their rows in each table, but for the tables of simulees and paths."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cct.arrays import ACCEPTANCE, LEAKED, Bools
from cct.irt.content import areas_of
from cct.simulation.bins import bin_bounds, bin_count
from sweep.metrics import exposure
from sweep.metrics.blueprints import by_rule
from sweep.metrics.column import Metric, values_of, with_error
from sweep.metrics.routes import by_route
from sweep.metrics.statistics import Facts, Statistics, StatisticsByTheta
from sweep.metrics.tables import TABLES
from sweep.metrics.tallies import layout
from sweep.store.chunks import ChunkReader
from sweep.store.completion import Completion
from sweep.store.conditions import StoredCondition, optional_column
from sweep.store.encoding import panel_from
from sweep.store.index import Index
from sweep.store.runs import Run
from sweep.tables.bank_columns import parameters
from sweep.tables.writer import Columns, Rows

# Of conditions that are reduced together, and of the cells of their tallies: to bound memory.
MAX_CONDITIONS, MAX_CELLS = 500, 2**21


class _Inputs(NamedTuple):
    bank: str
    bank_size: int
    blueprint_rules: str | None
    panel_modules: str | None


class _Tallied(NamedTuple):
    condition: StoredCondition
    facts: Facts


class Reducer:
    def __init__(self, run: Run, index: Index) -> None:
        self._run, self._index, self._reader = run, index, ChunkReader(run.store)
        self._inputs = list(
            map(_Inputs, *(optional_column(run.conditions, name) for name in _Inputs._fields))
        )
        self._caps = run.conditions["exposure_cap"].to_pylist()
        self._items = lru_cache(1)(self._item_columns)
        self._areas = lru_cache(4)(lambda bank, content: areas_of(run.bank(bank), content))
        self._input = lru_cache(4)(run.input)

    def rows(self, completions: Iterable[Completion]) -> Iterator[tuple[str, Rows]]:
        """With their table's name. Neighbours that are alike are reduced together, which is far quicker."""
        for _, alike in groupby(map(self._tallied, completions), self._likeness):
            for first in alike:
                cells = bin_count(first.condition.theta) * self._inputs[first.condition.row].bank_size
                room = min(MAX_CONDITIONS, MAX_CELLS // (cells + len(first.facts.tally.p_wrong_sums)))
                with np.errstate(divide="ignore", invalid="ignore"):
                    tables = self._tables([first, *islice(alike, max(room - 1, 0))])  # noqa: B031
                yield from tables.items()

    def _tallied(self, completion: Completion) -> _Tallied:
        condition, coverage, rule = completion.condition, completion.coverage, completion.condition.size_rule
        tally, fitted = self._reader.tally(coverage.chunks), self._index.fitted(condition.id)
        cap = self._caps[condition.row]
        return _Tallied(condition, Facts(tally, rule.population, cap, fitted, coverage.precision_met(rule)))

    def _likeness(self, one: _Tallied) -> Hashable:
        return (
            self._inputs[one.condition.row],
            one.condition.theta,
            one.condition.content,
            layout(one.facts.tally),
        )

    def _tables(self, alike: Sequence[_Tallied]) -> dict[str, Rows]:
        conditions = [one.condition for one in alike]
        ids, first, inputs = [one.id for one in conditions], conditions[0], self._inputs[conditions[0].row]
        statistics = Statistics([one.facts for one in alike], inputs.bank_size)
        by_theta, (low, high) = StatisticsByTheta(statistics), bin_bounds(first.theta)
        true_class, decision = np.indices(statistics.confusion.shape[1:]).reshape(2, -1)
        confusion = statistics.confusion.reshape(len(ids), -1).astype(np.int64)
        by_condition = {
            "conditional": {"theta_low": low, "theta_high": high, "n": by_theta.n}
            | _values("conditional", by_theta),
            "confusion": {"true_class": true_class, "decision": decision, "count": confusion},
            "exposure": self._items(inputs.bank) | _exposure(statistics),
            "exposure_histogram": exposure.histogram(statistics),
        }
        settings, lengths = (
            self._run.conditions.take([one.row for one in conditions]),
            statistics.tallies.lengths,
        )
        summary = dict(zip(settings.column_names, settings.columns, strict=True)) | _values(
            "summary", statistics
        )
        tables = {
            "summary": Rows(ids, [1] * len(ids), summary),
            "lengths": Rows(
                ids, np.bincount(lengths.row).tolist(), {"length": lengths.column, "count": lengths.simulees}
            ),
        }
        if statistics.cuts > 1:
            by_condition["by_cut"] = {
                "cut": np.array([one.cuts for one in conditions]),
                **_by_cut(statistics),
            }
        if first.content is not None:
            by_condition["content"] = _content(statistics, *self._areas(inputs.bank, first.content))
        if inputs.blueprint_rules:
            named = self._input(inputs.blueprint_rules)
            names = {name: named[name].combine_chunks() for name in named.column_names}
            by_condition["blueprint"] = names | by_rule(statistics)
        if inputs.panel_modules:
            routes = panel_from(self._input(inputs.panel_modules)).routes
            tables["routes"] = _listed_rows(ids, *by_route(statistics, routes))
        return tables | {name: _rows(ids, columns) for name, columns in by_condition.items()}

    def _item_columns(self, name: str) -> Columns:
        bank = self._run.bank(name)
        listed = {"item": bank.ids.tolist(), **parameters(bank)}
        return {column: pa.array(values, from_pandas=True) for column, values in listed.items()}


def _values(table: str, statistics: Statistics) -> Columns:
    metrics = (column for column in TABLES[table].columns if isinstance(column, Metric))
    return values_of((one for one in metrics if statistics.cuts == 1 or not one.needs_one_cut), statistics)


def _by_cut(statistics: Statistics) -> Columns:
    cuts = [_values("by_cut", statistics.at_cut(cut)) for cut in range(statistics.cuts)]
    return {name: np.column_stack([cut[name] for cut in cuts]) for name in cuts[0]}


def _exposure(statistics: Statistics) -> Columns:
    fitted, uncontrolled = [one.fitted for one in statistics.conditions], np.full(statistics.items, np.nan)
    columns = {"count": statistics.exposure, **with_error("rate", statistics.exposure_rates)}
    if any(ACCEPTANCE in one for one in fitted):
        columns["sympson_hetter"] = np.array([one.get(ACCEPTANCE, uncontrolled) for one in fitted])
    if statistics.tallies.has("leaks_seen"):
        columns["leaked"] = np.array([one[LEAKED] for one in fitted])
    return columns


def _content(statistics: Statistics, names: Any, area_of: Any, targets: Any) -> Columns:
    achieved = np.array([np.bincount(area_of, counts) / counts.sum() for counts in statistics.exposure])
    missed = with_error("share_without", statistics.areas_missed())
    return {"area": pa.array(names), "target": targets, "achieved": achieved, **missed}


def _rows(ids: list[str], columns: Columns) -> Rows:
    """From columns that are (conditions, rows of each), or else the same rows for every condition."""
    flat = {
        name: pa.chunked_array([values] * len(ids))
        if isinstance(values, pa.Array)
        else (values if values.ndim == 2 else np.tile(values, len(ids))).ravel()
        for name, values in columns.items()
    }
    return Rows(ids, [len(next(iter(flat.values()))) // len(ids)] * len(ids), flat)


def _listed_rows(ids: list[str], columns: Columns, is_listed: Bools) -> Rows:
    listed = {name: np.broadcast_to(values, is_listed.shape)[is_listed] for name, values in columns.items()}
    return Rows(ids, is_listed.sum(axis=1).tolist(), listed)
