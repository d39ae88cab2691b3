"""Finds sound files for each table of a run: the published ones, or else ones reduced from the store."""

from collections.abc import Collection
from functools import cache, cached_property
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.dataset as ds

from cct.errors import InputError
from sweep.metrics.expected import ErrorsByGroup
from sweep.metrics.statistics import Facts, Statistics, Whose
from sweep.metrics.tables import ROW_TABLES, TABLES
from sweep.store.checks import Checker, in_this_process
from sweep.store.chunks import ChunkReader
from sweep.store.completion import Completion, completions
from sweep.store.folder import Folder
from sweep.store.index import Index
from sweep.store.runs import Run
from sweep.store.storage import Entry
from sweep.tables.layout import lay_out
from sweep.tables.manifest import Manifest
from sweep.tables.reduce import Draft, table_schemas

TOGETHER = 32  # conditions whose tallies are regressed at once


class TableReader:
    """Reads one run's tables, also after a later run has replaced them. It never writes to the folder."""

    def __init__(self, run: Run) -> None:
        self._run, self._storage = run, run.store.storage
        manifest = Manifest.read(self._storage)
        is_current = (manifest.design, manifest.conditions) == (run.design_key, len(run.conditions))
        self._manifest = manifest if is_current else None
        self._checker = Checker(run.store, in_this_process(run.store), manifest.stamps)
        self._reduced: dict[str, ds.Dataset] = {}
        self.schema = cache(self._schema)

    def _schema(self, table: str) -> pa.Schema:
        return table_schemas(self._run.conditions, [table])[table]

    def dataset(self, table: str, conditions: Collection[str] | None = None) -> ds.Dataset:
        """A table, not yet read. It can leave out the files that have none of these conditions."""
        if table in self._reduced or (files := self._published(table, conditions)) is None:
            return self._from_store(table)
        if files:
            published = self._storage.dataset(files)
            if set(self.schema(table).names) <= set(published.schema.names):
                return published
        if (files or table in self._run.simulator.unpublished_tables) and self.is_store_whole():
            return self._from_store(table)
        return self._storage.dataset(files, self.schema(table))  # a column that they lack is null

    def errors_by_group(self) -> dict[Whose, ErrorsByGroup]:
        """From the stored tallies, and so none if some of those are gone or damaged."""
        if not (self._run.simulator.has_controls and self.is_store_whole()):
            return {}
        reader, found = ChunkReader(self._run.store), dict[Whose, ErrorsByGroup]()
        facts = (
            (
                done.condition.id,
                Facts(
                    reader.tally(done.coverage.chunks).without_exposure(), done.condition.size_rule.population
                ),
            )
            for done in self._complete
        )
        for _, alike in groupby(facts, lambda pair: pair[1].layout):
            while some := dict(islice(alike, TOGETHER)):
                found |= Statistics(list(some.values())).errors_by_group(list(some))
        return found

    def _published(self, table: str, conditions: Collection[str] | None) -> list[Entry] | None:
        """Its files, or None unless they are all as this run left them."""
        if self._manifest is None:
            return None
        names = self._manifest.files_of(table, conditions)
        entries = [entry for entry in self._storage.each(self._storage.entry, names) if entry]
        checksums = {entry: self._manifest.checksums[entry.name] or "" for entry in entries}
        return entries if len(entries) == len(names) and not self._checker.damaged(checksums) else None

    def is_store_whole(self) -> bool:
        """Whether the store still has every condition that the tables hold."""
        return self._manifest is None or len(self._complete) >= self._manifest.conditions

    def _from_store(self, table: str) -> ds.Dataset:
        if table not in self._reduced:
            if not self.is_store_whole():
                # Its rows would not match those of the tables that are still whole.
                raise InputError(
                    f"the table {table} in {self._run.store.folder} is damaged, and some of "
                    "the stored work behind it is gone; run the study again, which reuses the rest"
                )
            # The small tables come from one pass over the tallies.
            tables = [table] if table in ROW_TABLES else [name for name in TABLES if name not in ROW_TABLES]
            scratch, drafts = Folder(Path(self._scratch.name)), dict[str, Draft]()
            for _, reduction in lay_out(self._run, self._index, self._complete, links=False).to_reduce:
                drafts |= reduction.write(self._run.store, scratch, tables)
            for reduced in tables:
                files = [
                    scratch.entry(drafts[name].name)
                    for name in sorted(drafts)
                    if name.startswith(f"{reduced}/")
                ]
                self._reduced[reduced] = scratch.dataset(
                    [entry for entry in files if entry], self.schema(reduced)
                )
        return self._reduced[table]

    @cached_property
    def _index(self) -> Index:
        return Index(self._run.store, self._run.record.results_version)

    @cached_property
    def _complete(self) -> list[Completion]:
        return [completion for completion in completions(self._run, self._index) if completion.is_complete]

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="cct-sweep-", ignore_cleanup_errors=True)
