"""Turns a condition's stored simulees or paths into the rows of their table."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import pyarrow as pa

from sweep.store.chunks import ChunkReader
from sweep.store.completion import Completion
from sweep.store.runs import Run
from sweep.tables.rows import Columns, Rows


class KeptRows:
    def __init__(self, run: Run, table: str) -> None:
        self._table, self._settings, self._reader = table, run.conditions, ChunkReader(run.store)
        self._input = lru_cache(1)(run.input)

    def rows(self, completions: Iterable[Completion]) -> Iterator[tuple[str, Rows]]:
        finish = self._finish_paths if self._table == "paths" else self._finish_simulees
        for completion in completions:
            for piece in self._pieces(completion):
                columns = dict(zip(piece.column_names, piece.columns, strict=True))
                finish(columns, completion.condition.row)
                yield self._table, Rows([completion.condition.id], [len(piece)], columns)

    def _pieces(self, completion: Completion) -> Iterable[pa.Table]:
        pieces = self._reader.rows(completion.coverage.chunks, self._table)
        if not self._settings["examinees"][completion.condition.row].is_valid:
            return pieces
        # A file's examinees are tested in a random order, and listed in the file's own.
        return [pa.concat_tables(pieces).sort_by("simulee")]

    def _finish_paths(self, columns: Columns, row: int) -> None:
        columns["item"] = self._input(self._settings["bank"][row].as_py())["ids"].take(columns["item"])
        if not self._settings["delta"][row].is_valid:
            del columns["llr"]

    def _finish_simulees(self, columns: Columns, row: int) -> None:
        if "p_wrong" in columns and math.isnan(columns["p_wrong"][0].as_py()):
            del columns["p_wrong"]
        if (name := self._settings["examinees"][row].as_py()) and "id" in (
            file := self._input(name)
        ).column_names:
            columns["examinee"] = file["id"].take(columns["simulee"])
