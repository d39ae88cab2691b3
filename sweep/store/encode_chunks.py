"""Encodes chunks as the files of one task."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from cct.simulation.tally import PARTS, Tally
from sweep.metrics.tables import ROW_COLUMNS
from sweep.store.encoding import TALLY_SCHEMA, StoredFile, list_array, stored


class ChunkData(NamedTuple):
    condition: str
    first: int
    stop: int
    tally: Tally
    rows: Mapping[str, Mapping[str, NDArray[Any]]]  # by table, then by column; the same tables in each chunk


def chunk_files(chunks: Sequence[ChunkData], results_version: int) -> list[StoredFile]:
    """The files of rows, and last the file of tallies that points to them."""
    files = []
    columns: dict[str, Any] = {
        "condition": [chunk.condition for chunk in chunks],
        "results_version": [results_version] * len(chunks),
        "first": [chunk.first for chunk in chunks],
        "stop": [chunk.stop for chunk in chunks],
    }
    for table, names in ROW_COLUMNS.items():
        parts = [chunk.rows[table] for chunk in chunks if table in chunk.rows]
        if parts:
            joined = {name: pa.chunked_array([part[name] for part in parts]) for name in names}
            # Columns that cannot be null are much quicker to write.
            fields = (pa.field(name, one.type, nullable=False) for name, one in joined.items())
            files.append(stored("rows", pa.table(joined, schema=pa.schema(fields))))
        counts = [len(part["simulee"]) for part in parts] or [0] * len(chunks)
        columns[f"{table}_file"] = [files[-1].name if parts else None] * len(chunks)
        columns[f"{table}_start"] = list(accumulate(counts[:-1], initial=0))
        columns[f"{table}_rows"] = counts
    columns |= {part: list_array([getattr(chunk.tally, part) for chunk in chunks]) for part in PARTS}
    return [*files, stored("tallies", pa.table(columns, schema=TALLY_SCHEMA))]
