"""Turns a condition's stored simulees or paths into the rows of their table."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from sweep.store.chunks import ChunkReader
from sweep.store.completion import Completion
from sweep.store.runs import Run
from sweep.tables.writer import Rows


class KeptRows:
    def __init__(self, run: Run, table: str) -> None:
        self.settings = run.conditions.select(["bank", "delta", "examinees"])
        self._table, self._reader = table, ChunkReader(run.store)
        self._item_ids = lru_cache(1)(lambda bank: run.input(bank)["ids"])
        self._examinees = lru_cache(1)(run.input)

    def rows(self, completion: Completion, settings: dict[str, Any]) -> Iterator[tuple[str, Rows]]:
        finished = self._paths if self._table == "paths" else self._simulees
        for piece in self._reader.rows(completion.coverage.chunks, self._table):
            yield self._table, finished(dict(zip(piece.column_names, piece.columns, strict=True)), settings)

    def _paths(self, rows: Rows, settings: dict[str, Any]) -> Rows:
        rows["item"] = self._item_ids(settings["bank"]).take(rows["item"])
        if settings["delta"] is None:
            del rows["llr"]
        return rows

    def _simulees(self, rows: Rows, settings: dict[str, Any]) -> Rows:
        if "p_wrong" in rows and math.isnan(rows["p_wrong"][0].as_py()):
            del rows["p_wrong"]
        if settings["examinees"] and "id" in (file := self._examinees(settings["examinees"])).column_names:
            rows["examinee"] = file["id"].take(rows["simulee"])
        return rows
