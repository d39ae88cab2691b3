"""Streams rows into one Parquet file, holding only a row group in memory."""

from itertools import groupby
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sweep.store.encoding import writer_options
from sweep.tables.rows import Rows

ROWS_PER_GROUP = 131_072
MAX_CONDITIONS = 2_000  # in a group; each can have a fixed cost in memory, however few rows it has


class TableWriter:
    def __init__(self, path: Path, schema: pa.Schema, *, is_rows: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The ids are quicker to write as a dictionary. Without a stored schema, they read back as text.
        self._schema = schema.set(0, schema.field(0).with_type(pa.dictionary(pa.int32(), pa.string())))
        # Snappy packs estimates as well as Zstandard does, in half the time.
        options = writer_options(schema, "snappy" if is_rows else "zstd")
        # Other columns of simulees and paths are in no order, so their extremes would help no reader.
        options["write_statistics"] = ["condition", "simulee"] if is_rows else True
        self._file = pq.ParquetWriter(path, self._schema, store_schema=False, **options)
        self._pieces: list[Rows] = []
        self._conditions = self._rows = 0

    def add(self, rows: Rows) -> None:
        self._pieces.append(rows)
        self._conditions += len(rows.conditions)
        self._rows += sum(rows.sizes)
        if self._rows >= ROWS_PER_GROUP or self._conditions >= MAX_CONDITIONS:
            self.flush()

    def flush(self) -> None:
        if self._pieces:
            ids = pa.array([id for piece in self._pieces for id in piece.conditions]).dictionary_encode()
            sizes = [size for piece in self._pieces for size in piece.sizes]
            conditions = pa.DictionaryArray.from_arrays(ids.indices.to_numpy().repeat(sizes), ids.dictionary)
            rest = [self._column(field) for field in list(self._schema)[1:]]
            self._file.write_table(pa.table([conditions, *rest], schema=self._schema))
            self._pieces, self._conditions, self._rows = [], 0, 0

    def close(self) -> None:
        self._file.close()

    def _column(self, field: pa.Field) -> pa.ChunkedArray:
        arrays = []
        for piece in self._pieces:
            if (part := piece.columns.get(field.name)) is None:
                arrays.append(pa.nulls(sum(piece.sizes), field.type))
            elif isinstance(part, pa.ChunkedArray):
                arrays += part.chunks
            else:
                arrays.append(pa.array(part, field.type, from_pandas=True))
        # A run at a time, since a cast costs more to call than to do.
        runs = (pa.chunked_array(run).cast(field.type) for _, run in groupby(arrays, attrgetter("type")))
        return pa.chunked_array([chunk for run in runs for chunk in run.chunks], field.type)
