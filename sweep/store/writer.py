"""The tables' schemas, and how rows are streamed into a Parquet file, a row group at a time."""

import hashlib
import io
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from typing_extensions import override

from cct.arrays import Bools
from cct.streams import digest
from sweep.metrics.tables import LABELS_IN_ROWS, NULLABLE_IN_ROWS, ROW_TABLES, TABLES, UNPUBLISHED_COLUMNS
from sweep.store.encoding import writer_options
from sweep.store.storage import CHECKSUM_DIGITS

ROWS_PER_GROUP = 131_072
MAX_CONDITIONS = 2_000  # in a group; each can have a fixed cost in memory, however few rows it has


_TYPES = {
    "float": pa.float64(),
    "count": pa.int64(),
    "small": pa.int32(),
    "text": pa.string(),
    "flag": pa.bool_(),
}


def schemas(conditions: Iterable[pa.Field] = (), max_steps: int = 0) -> dict[str, pa.Schema]:
    """The schema of each table, since readers silently drop or truncate columns that differ between files.

    `conditions` is that of the stored conditions. `max_steps` is 0 where every item is dichotomous.
    """
    settings = {field.name: field.type for field in conditions if field.name not in UNPUBLISHED_COLUMNS}
    parameters = dict.fromkeys(
        ["a", "b", "c", "upper", *(f"b{k + 1}" for k in range(max_steps))], pa.float64()
    )
    columns = {
        name: {heading: _TYPES[column.type] for column in table.columns for heading in column.names}
        for name, table in TABLES.items()
    }
    columns["summary"] = settings | columns["summary"]
    columns["exposure"] |= {"model": pa.string(), **parameters, "content": pa.string()}
    return {name: _schema(name, {"condition": pa.string()} | table) for name, table in columns.items()}


def _schema(table: str, types: dict[str, pa.DataType]) -> pa.Schema:
    """A column that cannot be null is quicker to write, which counts in the long tables."""
    return pa.schema(
        pa.field(name, type, nullable=table not in ROW_TABLES or name in NULLABLE_IN_ROWS)
        for name, type in types.items()
    )


ROW_SCHEMAS = {table: schema for table, schema in schemas().items() if table in ROW_TABLES}
ROW_LAYOUT = digest(*map(str, ROW_SCHEMAS.values()))  # a stored file with another cannot stand in a table

Columns = dict[str, Any]  # arrays or lists; a column that is left out is null


class Rows(NamedTuple):
    """Some rows of a table on their way to its file: those of one condition after another."""

    conditions: list[str]
    sizes: list[int]  # how many rows each has
    columns: Columns

    @classmethod
    def of(cls, conditions: list[str], columns: Columns) -> "Rows":
        """From columns that are (conditions, rows), or else the same rows for every condition."""
        flat = {name: _flat(values, len(conditions)) for name, values in columns.items()}
        size = len(next(iter(flat.values()))) // len(conditions)
        return cls(conditions, [size] * len(conditions), flat)

    @classmethod
    def listed(cls, conditions: list[str], columns: Columns, is_listed: Bools) -> "Rows":
        """Likewise, with only some of each condition's rows."""
        flat = {name: np.broadcast_to(values, is_listed.shape)[is_listed] for name, values in columns.items()}
        return cls(conditions, is_listed.sum(axis=1).tolist(), flat)


def _flat(values: Any, conditions: int) -> Any:
    if isinstance(values, pa.Array):
        return pa.chunked_array([values] * conditions)
    return values.ravel() if values.ndim == 2 else np.tile(values, conditions)


class _Measured(io.RawIOBase):
    """Passes bytes on to a file, and keeps their number and their hash."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size, self.hash = file, 0, hashlib.sha256()

    @override
    def writable(self) -> bool:
        return True

    @override
    def write(self, data: Any) -> int:
        self.hash.update(data)
        self.size += len(data)
        return self._file.write(data)


class TableWriter:
    """Writes one file of a table. Once its block has ended, it has that file's `size` and `checksum`."""

    def __init__(self, file: BinaryIO, schema: pa.Schema, *, is_rows: bool) -> None:
        self._file, self._measured = file, _Measured(file)
        # The ids are quicker to write as a dictionary. Without a stored schema, they read back as text.
        ids, dictionary = (
            LABELS_IN_ROWS if is_rows else ("condition",),
            pa.dictionary(pa.int32(), pa.string()),
        )
        self._schema = pa.schema(
            field.with_type(dictionary) if field.name in ids else field for field in schema
        )
        options = writer_options(schema, "zstd")
        # Other columns of simulees and paths are in no order, so their extremes would help no reader.
        options["write_statistics"] = ["condition", "simulee"] if is_rows else True
        self._parquet = pq.ParquetWriter(self._measured, self._schema, store_schema=False, **options)
        self._pieces: list[Rows] = []
        self._conditions = self._rows = 0

    def add(self, rows: Rows) -> None:
        """Takes more rows, and writes a row group once there are enough."""
        self._pieces.append(rows)
        self._conditions += len(rows.conditions)
        self._rows += sum(rows.sizes)
        if self._rows >= ROWS_PER_GROUP or self._conditions >= MAX_CONDITIONS:
            self.flush()

    def flush(self) -> None:
        """Writes the rows that are waiting as a row group."""
        if self._pieces:
            ids = pa.array([id for piece in self._pieces for id in piece.conditions]).dictionary_encode()
            sizes = [size for piece in self._pieces for size in piece.sizes]
            conditions = pa.DictionaryArray.from_arrays(ids.indices.to_numpy().repeat(sizes), ids.dictionary)
            rest = [self._column(field) for field in list(self._schema)[1:]]
            self._parquet.write_table(pa.table([conditions, *rest], schema=self._schema))
            self._pieces, self._conditions, self._rows = [], 0, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._file, self._parquet:
            if error is None:
                self.flush()

    @property
    def size(self) -> int:
        return self._measured.size

    @property
    def checksum(self) -> str:
        return self._measured.hash.hexdigest()[:CHECKSUM_DIGITS]

    def _column(self, field: pa.Field) -> pa.ChunkedArray:
        arrays = []
        for piece in self._pieces:
            if (part := piece.columns.get(field.name)) is None:
                arrays.append(pa.nulls(sum(piece.sizes), field.type))
            elif isinstance(part, pa.ChunkedArray):
                arrays += part.chunks
            elif isinstance(part, pa.Array):
                arrays.append(part)
            else:
                arrays.append(pa.array(part, field.type, from_pandas=True))
        # A run at a time, since a cast costs more to call than to do.
        runs = (pa.chunked_array(run).cast(field.type) for _, run in groupby(arrays, attrgetter("type")))
        column = pa.chunked_array([chunk for run in runs for chunk in run.chunks], field.type)
        return column.unify_dictionaries() if pa.types.is_dictionary(field.type) else column
