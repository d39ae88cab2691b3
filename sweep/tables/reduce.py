"""Turns conditions' stored work into their rows in each table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cct.arrays import ACCEPTANCE, LEAKED, SET_ACCEPTANCE, Floats, Ints
from cct.distributions import Distribution
from cct.irt.content import ContentTargets, areas_of
from cct.simulation.condition import bin_bounds, bin_count
from sweep.metrics.column import Metric, values_of, with_error
from sweep.metrics.formulas import by_attempt, by_route, by_rule, histogram
from sweep.metrics.statistics import Facts, Layout, Statistics, StatisticsByTheta
from sweep.metrics.tables import ROW_TABLES, TABLES
from sweep.store.chunks import ChunkReader
from sweep.store.conditions import ConditionRecord, Conditions, Inputs
from sweep.store.encoding import bank_from, fitted_from
from sweep.store.index import StoredChunk
from sweep.store.storage import Storage, draft_name
from sweep.store.store import Store
from sweep.store.upgrade import Simulator
from sweep.store.writer import Columns, Rows, TableWriter, schemas
from sweep.tables.bank_columns import max_steps, parameters

# Of conditions that are reduced together, and of the cells of their tallies: to bound memory.
MAX_CONDITIONS, MAX_CELLS = 500, 2**21
SECONDS_PER_CONDITION, SECONDS_PER_CHUNK, SECONDS_PER_ROW = 3e-4, 2e-4, 3e-7  # rough


class StoredWork(NamedTuple):
    """What a complete condition's results are reduced from."""

    chunks: list[StoredChunk]
    calibration: str | None
    precision_met: bool | None


class RowsCopy(NamedTuple):
    """A file of simulees or paths that no stored file can stand for."""

    name: str
    table: str
    chunks: dict[str, list[StoredChunk]]  # by condition


class Draft(NamedTuple):
    """A finished file that is not yet in its table."""

    name: str
    size: int
    checksum: str


@dataclass(frozen=True)
class Reduction:
    """The errand that writes one shard's files. Their bytes do not depend on how the work was split."""

    settings: pa.Table  # its conditions' rows of the run's table
    simulator: Simulator
    labels: Collection[str]
    schemas: dict[str, pa.Schema]
    work: dict[str, StoredWork]  # by condition
    names: dict[str, str]  # by table: of the file that it gets, if any condition has a row in it
    copies: list[RowsCopy]
    rows: int  # roughly

    @property
    def seconds(self) -> float:
        chunks = sum(len(work.chunks) for work in self.work.values())
        return (
            SECONDS_PER_CONDITION * len(self.work) + SECONDS_PER_CHUNK * chunks + SECONDS_PER_ROW * self.rows
        )

    def __call__(self, store: Store) -> dict[str, Draft]:
        """Writes its files as drafts in the store."""
        return self.write(store, store.storage, TABLES)

    def write(self, store: Store, target: Storage, tables: Collection[str]) -> dict[str, Draft]:
        """Writes drafts by their names in the tables.

        `tables` has all that come from the tallies, or none.
        """
        conditions, reader = Conditions(self.settings, store, self.simulator, self.labels), ChunkReader(store)
        writers: dict[str, tuple[str, TableWriter]] = {}

        def writer(name: str, table: str, files: ExitStack) -> TableWriter:
            if name not in writers:
                file = files.enter_context(target.put(draft := draft_name()))
                writers[name] = (
                    draft,
                    files.enter_context(TableWriter(file, self.schemas[table], is_rows=table in ROW_TABLES)),
                )
            return writers[name][1]

        if "summary" in tables:
            with ExitStack() as files:
                for table, rows in _Reducer(conditions, self.work, reader).rows():
                    writer(self.names[table], table, files).add(rows)
        for copy in (copy for copy in self.copies if copy.table in tables):
            with ExitStack() as files:
                for id, chunks in copy.chunks.items():
                    for rows in _kept_rows(reader, conditions[id], chunks, copy.table):
                        writer(copy.name, copy.table, files).add(rows)
        return {name: Draft(draft, file.size, file.checksum) for name, (draft, file) in writers.items()}


def table_schemas(conditions: Conditions, tables: Collection[str]) -> dict[str, pa.Schema]:
    """The schemas of these tables of a run."""
    by_bank = {condition.inputs.bank: condition for condition in conditions} if "exposure" in tables else {}
    steps = max((max_steps(condition.bank) for condition in by_bank.values()), default=0)
    return {
        name: schema for name, schema in schemas(conditions.table.schema, steps).items() if name in tables
    }


class _Likeness(NamedTuple):
    inputs: Inputs
    bank_size: int
    theta: Distribution | None
    content: ContentTargets | None
    layout: Layout


class _Tallied(NamedTuple):
    condition: ConditionRecord
    facts: Facts


class _Reducer:
    """Reduces conditions' tallies to their rows in every table but those of simulees and paths."""

    def __init__(self, conditions: Conditions, work: Mapping[str, StoredWork], reader: ChunkReader) -> None:
        self._conditions, self._work, self._reader, self._input = conditions, work, reader, conditions.input
        self._items = lru_cache(1)(self._item_columns)
        self._areas = lru_cache(4)(lambda bank, content: areas_of(bank_from(self._input(bank)), content))

    def rows(self) -> Iterator[tuple[str, Rows]]:
        """The rows, each with their table's name. Neighbours that are alike are reduced together."""
        for alike in self._batches(map(self._tallied, self._conditions)):
            with np.errstate(divide="ignore", invalid="ignore"):
                tables = self._tables(alike)
            yield from tables.items()

    def _batches(self, tallied: Iterable[_Tallied]) -> Iterator[list[_Tallied]]:
        for likeness, alike in groupby(tallied, self._likeness):
            cells = likeness.layout.cells(bin_count(likeness.theta) * likeness.bank_size)
            size = max(1, min(MAX_CONDITIONS, MAX_CELLS // cells))
            yield from _in_lists_of(size, alike)

    def _tallied(self, condition: ConditionRecord) -> _Tallied:
        chunks, calibration, precision_met = self._work[condition.id]
        fitted = fitted_from(self._conditions.store.table("calibrations", calibration)) if calibration else {}
        premises = condition.premises if condition.has_cap else None
        facts = Facts(
            self._reader.tally(chunks), condition.size_rule.population, premises, fitted, precision_met
        )
        return _Tallied(condition, facts)

    def _likeness(self, tallied: _Tallied) -> _Likeness:
        condition, facts = tallied
        return _Likeness(
            condition.inputs, condition.bank_size, condition.theta, condition.content, facts.layout
        )

    def _tables(self, alike: Sequence[_Tallied]) -> dict[str, Rows]:
        conditions = [tallied.condition for tallied in alike]
        ids, first, inputs = [condition.id for condition in conditions], conditions[0], conditions[0].inputs
        statistics = Statistics([tallied.facts for tallied in alike], first.bank_size)
        by_condition = {
            "conditional": _conditional(statistics, first.theta),
            "confusion": _confusion(statistics),
            "exposure": self._items(inputs.bank) | _exposure(statistics),
            "exposure_histogram": histogram(statistics),
        }
        settings = self._conditions.table.take([condition.row for condition in conditions])
        tables = {
            "summary": _summary(ids, settings, statistics),
            "lengths": _lengths(ids, statistics),
        }
        if statistics.cuts > 1:
            by_condition["by_cut"] = _by_cut(statistics)
        if first.content is not None:
            by_condition["content"] = _content(statistics, *self._areas(inputs.bank, first.content))
        if inputs.blueprint_rules:
            named = self._input(inputs.blueprint_rules)
            names = {name: named[name].combine_chunks() for name in named.column_names}
            by_condition["blueprint"] = names | by_rule(statistics)
        if statistics.tallies.has("set_exposure"):
            by_condition["sets"] = _sets(statistics, first)
        if first.subgroups:
            by_condition["subgroups"] = _subgroups(statistics)
        if statistics.tallies.has("attempts") and statistics.cuts == 1:
            by_condition["attempts"] = by_attempt(statistics)
        if panels := first.panels:
            tables["routes"] = Rows.listed(ids, *by_route(statistics, panels))
        return tables | {name: Rows.of(ids, columns) for name, columns in by_condition.items()}

    def _item_columns(self, name: str) -> Columns:
        bank = bank_from(self._input(name))
        listed = {"item": bank.ids.tolist(), **parameters(bank)}
        return {column: pa.array(values, from_pandas=True) for column, values in listed.items()}


def _kept_rows(
    reader: ChunkReader, condition: ConditionRecord, chunks: list[StoredChunk], table: str
) -> Iterator[Rows]:
    pieces: Iterable[pa.Table] = reader.rows(condition, chunks, table)
    if name := condition.inputs.examinees:
        # A file's examinees are tested in a random order, and listed in the file's own.
        whole = pa.concat_tables(pieces, promote_options="permissive").sort_by("simulee")
        if table == "simulees" and "id" in (file := condition.conditions.input(name)).column_names:
            whole = whole.append_column("examinee", file["id"].take(whole["simulee"]))
        pieces = [whole]
    for piece in pieces:
        yield Rows([condition.id], [len(piece)], dict(zip(piece.column_names, piece.columns, strict=True)))


def _summary(ids: list[str], settings: pa.Table, statistics: Statistics) -> Rows:
    columns = dict(zip(settings.column_names, settings.columns, strict=True))
    return Rows(ids, [1] * len(ids), columns | _values("summary", statistics))


def _lengths(ids: list[str], statistics: Statistics) -> Rows:
    condition, length, count = statistics.tallies.lengths
    return Rows(ids, np.bincount(condition).tolist(), {"length": length, "count": count})


def _conditional(statistics: Statistics, theta: Distribution | None) -> Columns:
    by_theta, (low, high) = StatisticsByTheta(statistics), bin_bounds(theta)
    return {"theta_low": low, "theta_high": high, "n": by_theta.n, **_values("conditional", by_theta)}


def _confusion(statistics: Statistics) -> Columns:
    true_class, decision = np.indices(statistics.confusion.shape[1:]).reshape(2, -1)
    counts = statistics.confusion.reshape(len(statistics.n), -1).astype(np.int64)
    return {"true_class": true_class, "decision": decision, "count": counts}


def _by_cut(statistics: Statistics) -> Columns:
    cuts = [_values("by_cut", statistics.at_cut(cut)) for cut in range(statistics.cuts)]
    values = {name: np.column_stack([cut[name] for cut in cuts]) for name in cuts[0]}
    return {"cut": np.array([facts.population.cuts for facts in statistics.conditions]), **values}


def _subgroups(statistics: Statistics) -> Columns:
    by_subgroup, names = statistics.by_subgroup, statistics.conditions[0].population.subgroup_names
    values = {name: by_subgroup.spread(found) for name, found in _values("subgroups", by_subgroup).items()}
    return {"subgroup": pa.array(names), "n": by_subgroup.sizes, **values}


def _exposure(statistics: Statistics) -> Columns:
    fitted, uncontrolled = (
        [facts.fitted for facts in statistics.conditions],
        np.full(statistics.items, np.nan),
    )
    columns = {"count": statistics.exposure, **with_error("rate", statistics.exposure_rates)}
    if any(ACCEPTANCE in arrays for arrays in fitted):
        columns["sympson_hetter"] = np.array([arrays.get(ACCEPTANCE, uncontrolled) for arrays in fitted])
    if statistics.tallies.has("leaks_seen"):
        columns["leaked"] = np.array([arrays[LEAKED] for arrays in fitted])
    return columns


def _sets(statistics: Statistics, condition: ConditionRecord) -> Columns:
    counts = statistics.tallies.whole("set_exposure")
    uncontrolled = np.full(counts.shape[2], np.nan)
    return {
        "set": pa.array(condition.set_names(counts.shape[2])),
        "count": counts.sum(axis=1),
        **with_error("rate", statistics.shares_by_kind(counts)),
        "sympson_hetter": np.array(
            [
                facts.fitted.get(SET_ACCEPTANCE, uncontrolled) if ACCEPTANCE in facts.fitted else uncontrolled
                for facts in statistics.conditions
            ]
        ),
    }


def _content(statistics: Statistics, names: Sequence[str], area_of: Ints, targets: Floats) -> Columns:
    achieved = np.array([np.bincount(area_of, counts) / counts.sum() for counts in statistics.exposure])
    missed = with_error("share_without", statistics.areas_missed())
    return {"area": pa.array(names), "target": targets, "achieved": achieved, **missed}


def _values(table: str, statistics: Statistics) -> Columns:
    metrics = (column for column in TABLES[table].columns if isinstance(column, Metric))
    return values_of(
        (metric for metric in metrics if statistics.cuts == 1 or not metric.needs_one_cut), statistics
    )


def _in_lists_of(size: int, tallied: Iterator[_Tallied]) -> Iterator[list[_Tallied]]:
    while some := list(islice(tallied, size)):
        yield some
