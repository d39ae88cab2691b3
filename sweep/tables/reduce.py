"""Reduces conditions' tallies to their rows in each table, but for the tables of simulees and paths."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cct.distributions import Distribution
from cct.irt.content import ContentTargets, areas_of
from cct.simulation.bins import bin_count
from sweep.metrics.blueprints import by_rule
from sweep.metrics.exposure import histogram
from sweep.metrics.routes import by_route
from sweep.metrics.statistics import Facts, Statistics
from sweep.metrics.tallies import layout
from sweep.store.chunks import ChunkReader
from sweep.store.completion import Completion
from sweep.store.conditions import StoredCondition, optional_column
from sweep.store.encoding import panel_from
from sweep.store.index import Index
from sweep.store.runs import Run
from sweep.tables import contents
from sweep.tables.bank_columns import parameters
from sweep.tables.rows import Columns, Rows

# Of conditions that are reduced together, and of the cells of their tallies: to bound memory.
MAX_CONDITIONS, MAX_CELLS = 500, 2**21


class _Inputs(NamedTuple):
    bank: str
    bank_size: int
    blueprint_rules: str | None
    panel_modules: str | None
    set_names: str | None


class _Likeness(NamedTuple):
    inputs: _Inputs
    theta: Distribution | None
    content: ContentTargets | None
    layout: tuple[int, ...]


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
        for alike in self._batches(map(self._tallied, completions)):
            with np.errstate(divide="ignore", invalid="ignore"):
                tables = self._tables(alike)
            yield from tables.items()

    def _batches(self, tallied: Iterable[_Tallied]) -> Iterator[list[_Tallied]]:
        for likeness, alike in groupby(tallied, self._likeness):
            cells = bin_count(likeness.theta) * likeness.inputs.bank_size + sum(likeness.layout)
            size = max(1, min(MAX_CONDITIONS, MAX_CELLS // cells))
            yield from _in_lists_of(size, alike)

    def _tallied(self, completion: Completion) -> _Tallied:
        condition, coverage, rule = completion.condition, completion.coverage, completion.condition.size_rule
        tally, fitted = self._reader.tally(coverage.chunks), self._index.fitted(condition.id)
        premises = None if self._caps[condition.row] is None else self._run.premises(condition.row)
        facts = Facts(tally, rule.population, premises, fitted, coverage.precision_met(rule))
        return _Tallied(condition, facts)

    def _likeness(self, one: _Tallied) -> _Likeness:
        condition = one.condition
        return _Likeness(
            self._inputs[condition.row], condition.theta, condition.content, layout(one.facts.tally)
        )

    def _tables(self, alike: Sequence[_Tallied]) -> dict[str, Rows]:
        conditions = [one.condition for one in alike]
        ids, first, inputs = [one.id for one in conditions], conditions[0], self._inputs[conditions[0].row]
        statistics = Statistics([one.facts for one in alike], inputs.bank_size)
        by_condition = {
            "conditional": contents.conditional(statistics, first.theta),
            "confusion": contents.confusion(statistics),
            "exposure": self._items(inputs.bank) | contents.exposure(statistics),
            "exposure_histogram": histogram(statistics),
        }
        settings = self._run.conditions.take([one.row for one in conditions])
        tables = {
            "summary": contents.summary(ids, settings, statistics),
            "lengths": contents.lengths(ids, statistics),
        }
        if statistics.cuts > 1:
            by_condition["by_cut"] = contents.by_cut(statistics)
        if first.content is not None:
            by_condition["content"] = contents.content(statistics, *self._areas(inputs.bank, first.content))
        if inputs.blueprint_rules:
            named = self._input(inputs.blueprint_rules)
            names = {name: named[name].combine_chunks() for name in named.column_names}
            by_condition["blueprint"] = names | by_rule(statistics)
        if statistics.tallies.has("set_exposure"):
            set_names = self._input(inputs.set_names)["set"].to_pylist() if inputs.set_names else None
            by_condition["sets"] = contents.sets(statistics, set_names)
        if inputs.panel_modules:
            routes = panel_from(self._input(inputs.panel_modules)).routes
            tables["routes"] = Rows.listed(ids, *by_route(statistics, routes))
        return tables | {name: Rows.of(ids, columns) for name, columns in by_condition.items()}

    def _item_columns(self, name: str) -> Columns:
        bank = self._run.bank(name)
        listed = {"item": bank.ids.tolist(), **parameters(bank)}
        return {column: pa.array(values, from_pandas=True) for column, values in listed.items()}


def _in_lists_of(size: int, tallied: Iterator[_Tallied]) -> Iterator[list[_Tallied]]:
    while some := list(islice(tallied, size)):
        yield some
