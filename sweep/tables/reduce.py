"""Reduces a condition's tally to its rows in each table, but for those of simulees and paths."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from cct.arrays import ACCEPTANCE, LEAKED
from cct.irt.content import areas_of
from cct.simulation.bins import bin_bounds
from sweep.metrics import exposure
from sweep.metrics.blueprints import by_rule
from sweep.metrics.column import Metric, values_of
from sweep.metrics.routes import by_route
from sweep.metrics.statistics import Facts, Statistics, StatisticsByTheta
from sweep.metrics.tables import TABLES
from sweep.store.chunks import ChunkReader
from sweep.store.completion import Completion
from sweep.store.encoding import panel_from
from sweep.store.index import Index
from sweep.store.runs import Run
from sweep.tables.bank_columns import parameters
from sweep.tables.writer import Rows


class Reducer:
    def __init__(self, run: Run, index: Index) -> None:
        self._run, self._index, self.settings = run, index, run.conditions
        self._reader = ChunkReader(run.store)
        self._items = lru_cache(1)(self._item_columns)
        self._areas = lru_cache(4)(lambda bank, content: areas_of(run.bank(bank), content))
        self._input = lru_cache(4)(run.input)

    def _item_columns(self, name: str) -> Rows:
        bank = self._run.bank(name)
        listed = {"item": bank.ids.tolist(), **parameters(bank)}
        return {column: pa.array(values, from_pandas=True) for column, values in listed.items()}

    def rows(self, completion: Completion, settings: dict[str, Any]) -> Iterator[tuple[str, Rows]]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return iter(self._tables(completion, settings).items())

    def _tables(self, completion: Completion, settings: dict[str, Any]) -> dict[str, Rows]:
        condition, coverage = completion.condition, completion.coverage
        tally, fitted = self._reader.tally(coverage.chunks), self._index.fitted(condition.id)
        facts = Facts(
            settings["bank_size"],
            settings["exposure_cap"],
            fitted,
            coverage.precision_met(condition.size_rule),
        )
        statistics = Statistics(tally, condition.size_rule.population, facts)
        by_theta = StatisticsByTheta(statistics)
        n, counts = statistics.n, statistics.exposure
        low, high = bin_bounds(condition.theta)
        confusion = tally.confusion_by_bin().sum(axis=0)
        true_class, decision = np.indices(confusion.shape).reshape(2, -1)
        lengths = np.flatnonzero(tally.lengths)
        tables = {
            "summary": settings | _values("summary", statistics),
            "conditional": {
                "theta_low": low,
                "theta_high": high,
                "n": by_theta.counts,
                **{name: one for name, one in _values("conditional", by_theta).items() if np.ndim(one)},
            },
            "confusion": {"true_class": true_class, "decision": decision, "count": confusion.ravel()},
            "lengths": {"length": lengths, "count": tally.lengths[lengths]},
            "exposure": {
                **self._items(settings["bank"]),
                "count": counts,
                **dict(zip(("rate", "rate_mcse"), statistics.exposure_rates, strict=True)),
                "sympson_hetter": fitted.get(ACCEPTANCE),
                "leaked": fitted.get(LEAKED),
            },
            "exposure_histogram": exposure.histogram(counts, n),
        }
        if statistics.cuts > 1:
            rows = [_values("by_cut", statistics.at_cut(cut)) for cut in range(statistics.cuts)]
            by_column = {name: np.array([row[name] for row in rows]) for name in rows[0]}
            tables["by_cut"] = {"cut": np.array(condition.cuts), **by_column}
        if condition.content is not None:
            names, area_of, targets = self._areas(settings["bank"], condition.content)
            achieved = np.bincount(area_of, counts) / counts.sum()
            missed = dict(
                zip(("share_without", "share_without_mcse"), statistics.areas_missed(), strict=True)
            )
            tables["content"] = {"area": pa.array(names), "target": targets, "achieved": achieved, **missed}
        if rules := settings.get("blueprint_rules"):
            named = self._input(rules)
            tables["blueprint"] = {name: named[name] for name in named.column_names} | by_rule(statistics)
        if modules := settings.get("panel_modules"):
            tables["routes"] = by_route(statistics, panel_from(self._input(modules)).routes)
        return tables


def _values(table: str, statistics: Statistics) -> Rows:
    return values_of(_metrics(table, statistics.cuts), statistics)


@cache
def _metrics(table: str, cuts: int) -> list[Metric]:
    metrics = (column for column in TABLES[table].columns if isinstance(column, Metric))
    return [metric for metric in metrics if cuts == 1 or not metric.needs_one_cut]
