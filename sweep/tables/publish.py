"""Writes the tables of a run's complete conditions, and swaps them into place."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event
from typing import Any

import pyarrow as pa

from cct.streams import digest
from sweep.precision import Judge
from sweep.store.folder import Store, file_checksum
from sweep.store.index import Index
from sweep.store.runs import Run
from sweep.store.standing import Standing, standings
from sweep.study import KEEP_LEVELS
from sweep.tables.exposure import most_steps
from sweep.tables.reduce import Reducer
from sweep.tables.schemas import COLUMNS, ROW_TABLES, schemas
from sweep.tables.writer import TableWriter
from sweep.versions import versions

THREADS = 4  # more would cost memory, and gain little while Python's lock holds the reduction
SETTINGS_AT_ONCE = 1000


def kept_tables(run: Run) -> list[str]:
    dropped = ROW_TABLES[KEEP_LEVELS.index(run.record["keep"]) :]
    return [name for name in COLUMNS if name not in dropped]


def design_key(run: Run) -> str:
    return digest(run.record["checksums"]["conditions"], run.record["keep"], run.record["results_version"])


def read_manifest(run: Run) -> dict[str, Any]:
    """What the published tables were reduced from, if that was this run's design and they are all there."""
    try:
        manifest: dict[str, Any] = json.loads((run.store.root / "published.json").read_bytes())
        sizes = {name: (run.store.folder / name).stat().st_size for name in manifest["sizes"]}
        is_current = manifest["design"] == design_key(run) and sizes == manifest["sizes"]
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    return manifest if is_current else {}


def withdraw(store: Store) -> None:
    """Marks the published tables as stale."""
    (store.root / "published.json").unlink(missing_ok=True)


def publish(run: Run, index: Index, judge: Judge, say: Callable[[str], None]) -> None:
    store = run.store
    complete = [standing for standing in standings(run, index, judge) if standing.is_complete]
    source = digest([(standing.condition, standing.reach.n) for standing in complete], versions())
    manifest = read_manifest(run)
    if manifest.get("source") == source and manifest.get("checksums") == _checksums(store.folder):
        return
    say("Writing the tables.")
    draft = store.staged()
    write_tables(run, index, complete, draft, kept_tables(run))
    checksums = _checksums(draft)
    sizes = {name: (draft / name).stat().st_size for name in checksums}
    withdraw(store)
    for name in COLUMNS:
        store.replace_folder(store.folder / name, draft / name)
    manifest = {"design": design_key(run), "source": source, "conditions": len(complete)}
    store.write_json(store.root / "published.json", manifest | {"sizes": sizes, "checksums": checksums})


def _checksums(folder: Path) -> dict[str, str]:
    files = (file for name in COLUMNS for file in sorted((folder / name).glob("*/*.parquet")))
    return {file.relative_to(folder).as_posix(): file_checksum(file) for file in files}


def table_schemas(run: Run) -> dict[str, pa.Schema]:
    steps = max(most_steps(run.bank(name)) for name in run.conditions["bank"].unique().to_pylist())
    return schemas(run.conditions.schema, steps)


def write_tables(
    run: Run, index: Index, complete: list[Standing], folder: Path, tables: Collection[str]
) -> None:
    """One file per table and partition, with its rows in an order that the chunks do not affect."""
    table_schema = table_schemas(run)
    bank_ids = run.conditions["bank_id"].to_pylist()
    partitions = defaultdict(list)
    for standing in complete:
        partitions[f"part=p{bank_ids[standing.row][0]}"].append(standing)
    cancelled = Event()

    def write_partition(partition: str) -> None:
        reducer, members = Reducer(run, index, tables), partitions[partition]
        writers: dict[str, TableWriter] = {}
        with ExitStack() as files:
            for start in range(0, len(members), SETTINGS_AT_ONCE):
                batch = members[start : start + SETTINGS_AT_ONCE]
                settings = run.conditions.take([standing.row for standing in batch]).to_pylist()
                for standing, own in zip(batch, settings, strict=True):
                    for name, rows in reducer.rows(standing, own):
                        if cancelled.is_set():
                            return
                        if name not in writers:
                            path = folder / name / partition / "data.parquet"
                            writer = TableWriter(path, table_schema[name], splits_floats=name in ROW_TABLES)
                            writers[name] = files.enter_context(closing(writer))
                        writers[name].add(standing.condition, rows)
            for writer in writers.values():
                writer.flush()

    with ThreadPoolExecutor(min(THREADS, pa.cpu_count())) as threads:
        try:
            list(threads.map(write_partition, sorted(partitions, key=lambda name: -len(partitions[name]))))
        finally:
            cancelled.set()
