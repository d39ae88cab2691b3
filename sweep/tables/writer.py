"""Streams rows into one Parquet file, holding only a row group in memory."""

from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sweep.store.encoding import writer_options

Rows = dict[str, Any]  # arrays by column; a column that is left out is null

ROWS_PER_GROUP = 131_072
MAX_PIECES = 2_000  # each has a fixed cost in memory, however few rows it holds


class TableWriter:
    def __init__(self, path: Path, schema: pa.Schema, *, is_rows: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The ids are quicker to write as a dictionary. Without a stored schema, they read back as text.
        self._schema = schema.set(0, schema.field(0).with_type(pa.dictionary(pa.int32(), pa.string())))
        # Snappy packs estimates as well as Zstandard does, in half the time.
        options = writer_options(schema, "snappy" if is_rows else "zstd")
        self._file = pq.ParquetWriter(
            path, self._schema, store_schema=False, write_statistics=["condition"], **options
        )
        self._pieces: list[Rows] = []
        self._conditions: list[str] = []
        self._sizes: list[int] = []
        self._rows = 0

    def add(self, condition: str, rows: Rows) -> None:
        """`rows` holds an array per column or, for a single row that includes `condition`, a value."""
        self._pieces.append(rows)
        self._conditions.append(condition)
        self._sizes.append(1 if "condition" in rows else len(next(iter(rows.values()))))
        self._rows += self._sizes[-1]
        if self._rows >= ROWS_PER_GROUP or len(self._pieces) >= MAX_PIECES:
            self.flush()

    def flush(self) -> None:
        if self._pieces:
            ids = pa.array(self._conditions).dictionary_encode()
            conditions = pa.DictionaryArray.from_arrays(np.repeat(ids.indices, self._sizes), ids.dictionary)
            rest = [self._column(field) for field in list(self._schema)[1:]]
            self._file.write_table(pa.table([conditions, *rest], schema=self._schema))
            self._pieces, self._conditions, self._sizes, self._rows = [], [], [], 0

    def close(self) -> None:
        self._file.close()

    def _column(self, field: pa.Field) -> Any:
        parts: list[Any] = [piece.get(field.name) for piece in self._pieces]
        if all(part is None for part in parts):
            return pa.nulls(self._rows, field.type)
        if "condition" in self._pieces[0]:
            return pa.array(parts, field.type, from_pandas=True)
        if all(isinstance(part, np.ndarray) for part in parts):
            return pa.array(np.concatenate(parts), field.type, from_pandas=True)
        arrays = []
        for part, size in zip(parts, self._sizes, strict=True):
            if isinstance(part, pa.ChunkedArray):
                arrays += part.chunks
            elif isinstance(part, pa.Array):
                arrays.append(part)
            else:
                arrays.append(
                    pa.nulls(size, field.type) if part is None else pa.array(part, from_pandas=True)
                )
        # A run at a time, since a cast costs more to call than to do.
        runs = (pa.chunked_array(run).cast(field.type) for _, run in groupby(arrays, attrgetter("type")))
        return pa.chunked_array([chunk for run in runs for chunk in run.chunks], field.type)
