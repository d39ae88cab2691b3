"""Finds and frees the stored work that a folder's current study does not use."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from sweep.store.chunks import ChunkReader
from sweep.store.encode_chunks import ROW_COLUMNS, ChunkData, chunk_files
from sweep.store.encoding import read_file
from sweep.store.folder import Store
from sweep.store.index import Index, StoredChunk
from sweep.store.runs import Run
from sweep.store.standing import standings
from sweep.study import KEEP_LEVELS
from sweep.units import bytes_text, counted


@dataclass(frozen=True)
class Unused:
    conditions: int  # that the current study does not have
    simulees: int  # of those, and of current conditions beyond their n or stored twice
    rows: int  # simulee and path rows, of current simulees, that `keep` no longer asks for
    files: int
    bytes: int  # an estimate where a file is partly in use
    freed: bool = False

    def __str__(self) -> str:
        if not self.files:
            return "The current study uses all that is stored."
        parts = [
            (self.conditions, "condition", "that it does not have"),
            (self.simulees, "simulee", "in all, with those beyond its n or stored twice"),
            (self.rows, "more row", "of simulees or paths than its `keep` asks for"),
        ]
        heading = (
            f"Not used by the current study, about {bytes_text(self.bytes)} in {counted(self.files, 'file')}:"
        )
        return "\n  ".join(
            [heading, *(f"{counted(count, noun)} {rest}" for count, noun, rest in parts if count)]
        )


def prune(store: Store, confirm: Callable[[Unused], bool]) -> Unused:
    with store.writing():
        survey = _Survey(Run.current(store))
        unused = survey.unused()
        if not unused.files or not confirm(unused):
            return unused
        survey.free()
    return replace(unused, freed=True)


class _Survey:
    def __init__(self, run: Run) -> None:
        self._store, self._version = run.store, run.record["results_version"]
        self._tables = list(ROW_COLUMNS)[: KEEP_LEVELS.index(run.record["keep"])]
        index = Index(run.store, self._version)
        self._current = set(run.conditions["condition"].to_pylist())
        self._used: dict[str, dict[int, tuple[str, StoredChunk]]] = defaultdict(dict)  # by file, then row
        for standing in standings(run, index):
            for chunk in (*standing.reach.chunks, *standing.reach.earlier):
                self._used[chunk.file][chunk.row] = standing.condition, chunk
        inputs = {name for column in ("bank", "examinees") for name in run.conditions[column].to_pylist()}
        self._needed = {path for id, path in index.calibrations.items() if id in self._current}
        self._needed |= {run.store.file("inputs", name) for name in inputs if name}
        self._to_rewrite: list[str] = []
        self._others: set[str] = set()
        self._simulees = self._rows = 0
        self._bytes_kept = 0.0
        for path in run.store.files("tallies"):
            if path not in index.damaged:
                self._look_at(path)

    def _look_at(self, path: Path) -> None:
        columns = [
            "condition",
            "first",
            "stop",
            *(f"{t}_{part}" for t in ROW_COLUMNS for part in ("file", "rows")),
        ]
        chunks = read_file(path, columns).to_pylist()
        used = [chunks[row] for row in self._used[path.stem]]
        total, kept = (sum(chunk["stop"] - chunk["first"] for chunk in some) for some in (chunks, used))
        surplus = sum(chunk[f"{table}_rows"] for chunk in used for table in ROW_COLUMNS.keys() - self._tables)
        self._others |= {chunk["condition"] for chunk in chunks} - self._current
        self._simulees += total - kept
        self._rows += surplus
        if used:
            files = [path, *(self._store.file("rows", used[0][f"{table}_file"]) for table in self._tables)]
            if kept == total and not surplus:
                self._needed.update(files)
            else:
                self._to_rewrite.append(path.stem)
                self._bytes_kept += kept / total * sum(file.stat().st_size for file in files)

    def _unneeded_files(self) -> list[Path]:
        # Tallies first: they point to the rest.
        kinds = ("tallies", "rows", "calibrations", "inputs")
        return [path for kind in kinds for path in self._store.files(kind) if path not in self._needed]

    def unused(self) -> Unused:
        files = self._unneeded_files()
        size = max(0, round(sum(path.stat().st_size for path in files) - self._bytes_kept))
        return Unused(len(self._others), self._simulees, self._rows, len(files), size)

    def free(self) -> None:
        """What is still in use is written anew before its old files go, so a kill here loses nothing."""
        reader = ChunkReader(self._store)
        for name in self._to_rewrite:
            chunks = [self._read(reader, *entry) for _, entry in sorted(self._used[name].items())]
            for file in chunk_files(chunks, self._version):
                self._store.write(path := self._store.file(file.kind, file.name), file.data)
                self._needed.add(path)
        for path in self._unneeded_files():
            path.unlink()

    def _read(self, reader: ChunkReader, condition: str, chunk: StoredChunk) -> ChunkData:
        rows = {}
        for table in self._tables:
            stored = pa.concat_tables(reader.rows([chunk], table))
            rows[table] = {name: stored[name].to_numpy() for name in stored.column_names}
        return ChunkData(condition, chunk.first, chunk.stop, reader.tally([chunk]), rows)
