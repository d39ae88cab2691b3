"""Reads stored chunks back, holding only a few files' worth in memory."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cct.arrays import Ints
from cct.simulation.tally import PARTS, Tally
from sweep.store.encoding import ROW_GROUP, opened, read_file
from sweep.store.folder import Store
from sweep.store.index import StoredChunk

REMEMBERED = 8  # files of tallies, and footers and blocks of rows
GROUPS_AT_ONCE = 4


class ChunkReader:
    def __init__(self, store: Store) -> None:
        remembered = lru_cache(REMEMBERED)
        self._tallies = remembered(lambda name: _TallyFile(store.file("tallies", name)))
        self._places = remembered(lambda name, table: _places(store.file("tallies", name), table))
        footer = remembered(lambda name: pq.read_metadata(store.file("rows", name)))
        self._block = remembered(lambda name, block: _block(store.file("rows", name), footer(name), block))

    def tally(self, chunks: Iterable[StoredChunk]) -> Tally:
        return Tally.merged(self._tallies(chunk.file).tally(chunk.row) for chunk in chunks)

    def rows(self, chunks: Iterable[StoredChunk], table: str) -> Iterator[pa.Table]:
        """`table` is simulees or paths."""
        for chunk in chunks:
            name, start, count = self._places(chunk.file, table)[chunk.row]
            while count:
                block, offset = divmod(start, GROUPS_AT_ONCE * ROW_GROUP)
                piece = self._block(name, block).slice(offset, count)
                yield piece
                start, count = start + len(piece), count - len(piece)


class _TallyFile:
    def __init__(self, path: Path) -> None:
        table = read_file(path)
        lists = {part: table[part].combine_chunks() for part in table.column_names if part in PARTS}
        self._parts = {part: (one.values.to_numpy(), one.offsets.to_pylist()) for part, one in lists.items()}

    def tally(self, row: int) -> Tally:
        """A part that the file's release did not store is empty."""
        parts: dict[str, Ints] = dict.fromkeys(PARTS, np.zeros(0, np.int64))
        for part, (values, starts) in self._parts.items():
            parts[part] = values[starts[row] : starts[row + 1]]
        return Tally(**parts)


def _places(path: Path, table: str) -> list[tuple[Any, ...]]:
    """For each chunk: the file that has its rows, its first row there, and their number."""
    columns = read_file(path, [f"{table}_{part}" for part in ("file", "start", "rows")])
    return list(zip(*columns.to_pydict().values(), strict=True))


def _block(path: Path, footer: pq.FileMetaData, block: int) -> pa.Table:
    with opened(path, footer) as file:  # closed at once, as Windows cannot delete an open file
        groups = range(file.num_row_groups)[block * GROUPS_AT_ONCE :][:GROUPS_AT_ONCE]
        return file.read_row_groups(groups, use_threads=False)
