"""What the driver sends to a worker, and what the worker does with it.

A worker writes its own files where it can reach the results. Otherwise it sends them back, and then does only
as much of a task as fits in memory.
"""

import io
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from cct.arrays import Fitted, Floats
from cct.errors import InputError
from cct.irt.bank import Bank
from cct.simulation.condition import RESULTS_VERSION, Condition, Simulees
from cct.simulation.engine import run_attempts
from cct.simulation.fitting import fit
from cct.simulation.outcomes import Outcomes
from cct.simulation.tally import Tally
from cct.tabulation.cache import CACHE
from sweep.metrics.tables import ROW_COLUMNS, Keep
from sweep.store.checks import Errand
from sweep.store.chunks import LARGE, Batch, ChunkWriter, Put
from sweep.store.encoding import fitted_table, stored
from sweep.store.index import StoredChunk
from sweep.store.lease import holder_of
from sweep.store.storage import Location, draft_name
from sweep.store.store import Store, file_name
from sweep.store.writer import Columns

MAX_SENT_BYTES = 20_000_000  # after which a worker that sends its files ends its task
SECONDS_OUT_OF_REACH = 60  # before a worker looks for the results again; looking can take seconds


class Destination(NamedTuple):
    """Where the results are. The holder of their lease tells them from another folder at the same path."""

    location: Location
    holder: str


@dataclass(frozen=True, slots=True)
class Chunk:
    """A job: simulees `first` up to but not including `stop` of one condition."""

    condition: Condition
    first: int
    stop: int
    cost: float  # estimated seconds
    fitted: Fitted
    batch: int  # the most simulees in memory at once
    simulees: Simulees | None = None  # from a file, and then one batch; the worker draws them otherwise


@dataclass(frozen=True, slots=True)
class Fitting:
    """A job: whatever a condition needs fitted before its simulees can be tested."""

    condition: Condition
    cost: float
    theta: Floats | None  # quantiles of a file; the worker works them out otherwise


@dataclass(frozen=True, eq=False)
class Task:
    """Jobs on one bank with all that they need, or else an errand."""

    bank: Bank | None
    jobs: tuple[Chunk | Fitting, ...] = ()
    keep: Keep = Keep.SUMMARY
    destination: Destination | None = None
    errand: Errand | None = None
    losses: int = 0  # workers that died on it


@dataclass
class TaskResult:
    """What a worker sends back."""

    is_in_reach: bool  # whether it could reach the results
    files: dict[str, bytes] = field(default_factory=dict)  # if not: to be written in this order
    calibrations: list[str] = field(default_factory=list)
    chunks: list[tuple[str, StoredChunk]] = field(default_factory=list)  # each with its condition
    failures: dict[str, str] = field(default_factory=dict)  # the cause, by condition
    answer: Any = None  # of an errand
    error: OSError | InputError | None = None  # of the storage, which is no condition's fault


class _Outbox:
    """Takes the place of a storage that is out of reach."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.size = 0

    @contextmanager
    def put(self, name: str | Callable[[], str]) -> Iterator[BinaryIO]:
        outbox, pieces = self, []

        class File(io.BytesIO):
            def write(self, data: Any) -> int:
                pieces.append(bytes(data))
                outbox.size += len(data)
                return len(data)

        yield File()
        self.files[name() if callable(name) else name] = b"".join(pieces)

    def is_full(self) -> bool:
        return self.size > MAX_SENT_BYTES


_last_bank = [""]
_reached: dict[Destination, Store | float] = {}  # or else the time at which it was out of reach


def perform(task: Task) -> TaskResult:
    """Does a task. A condition that raises is named in the failures, and the others go on."""
    store = _reach(task.destination) if task.destination else None
    result = TaskResult(is_in_reach=store is not None)
    try:
        if store is None:
            outbox = _Outbox()
            _do_jobs(task, result, outbox.put, outbox.is_full)
            result.files = outbox.files
        elif task.errand:
            result.answer = task.errand(store)
        else:
            _do_jobs(task, result, store.storage.put, lambda: False)
    except (OSError, InputError) as error:
        result.error = error
    return result


def _reach(destination: Destination) -> Store | None:
    found = _reached.get(destination)
    if found is None or (isinstance(found, float) and time.monotonic() > found + SECONDS_OUT_OF_REACH):
        _reached.clear()
        found = time.monotonic()
        with suppress(OSError, InputError):
            (storage := (store := Store(destination.location)).storage).check_reachable()
            if holder_of(storage) == destination.holder:
                storage.write({(trial := draft_name()): b""})  # its mount or its role may only read
                storage.delete(trial)
                found = store
        _reached[destination] = found
    return None if isinstance(found, float) else found


def _do_jobs(task: Task, result: TaskResult, put: Put, is_full: Callable[[], bool]) -> None:
    if (bank := task.bank) is None:
        return
    if bank.digest != _last_bank[0]:  # tasks come bank by bank
        CACHE.forget(_last_bank[0])
        _last_bank[0] = bank.digest
    with ChunkWriter(put, task.keep.row_tables, RESULTS_VERSION) as writer:
        for job in task.jobs:
            try:
                if isinstance(job, Fitting):
                    result.calibrations.append(_fit(bank, job, put))
                elif not is_full():
                    is_large = job.simulees is None and job.stop - job.first >= LARGE
                    writer.add(job.condition.id, job.first, _batches(task, job, is_full), is_large=is_large)
            except OSError:
                raise
            except Exception as error:  # one condition's fault must not stop the others
                frame = traceback.extract_tb(error.__traceback__)[-1]
                result.failures[job.condition.id] = f"{type(error).__name__}: {error} (in {frame.name})"
    result.chunks = writer.chunks


def _fit(bank: Bank, job: Fitting, put: Put) -> str:
    table = fitted_table(fit(bank, job.condition, job.theta))
    file = stored("calibrations", table, prefix=f"{job.condition.id}-{RESULTS_VERSION}-")
    with put(file_name(file.kind, file.name)) as sink:
        sink.write(file.data)
    return file.name


def _batches(task: Task, chunk: Chunk, is_full: Callable[[], bool]) -> Iterator[Batch]:
    for first in range(chunk.first, chunk.stop, chunk.batch):
        yield _simulate(task, chunk, first, min(first + chunk.batch, chunk.stop))
        if is_full():
            return


def _simulate(task: Task, chunk: Chunk, first: int, stop: int) -> Batch:
    assert task.bank is not None
    condition = chunk.condition
    simulees = chunk.simulees or condition.drawn(first, stop)
    outcomes = run_attempts(
        task.bank, condition, simulees, fitted=chunk.fitted, keep_paths=task.keep >= Keep.PATHS
    )
    rows = {table: _columns(table, outcomes, task.bank, condition) for table in task.keep.row_tables}
    return Batch(stop - first, Tally.of(outcomes, condition.test, condition.panels), rows)


def _columns(table: str, outcomes: Outcomes, bank: Bank, condition: Condition) -> Columns:
    """A batch's rows in one table, without the columns that are null."""
    source = outcomes.paths if table == "paths" else outcomes
    found = {name: getattr(source, name) for name in ROW_COLUMNS[table]}
    columns = {name: pa.array(values) for name, values in found.items() if values is not None}
    if table == "paths":
        columns["item"] = pa.DictionaryArray.from_arrays(columns["item"].cast(pa.int32()), _item_ids(bank))
        if "delta" not in condition.test.applied():
            del columns["llr"]
    elif not condition.has_p_wrong:
        del columns["p_wrong"]
    if "subgroup" in columns:
        names = [subgroup.name for subgroup in outcomes.subgroups]
        columns["subgroup"] = pa.DictionaryArray.from_arrays(columns["subgroup"].cast(pa.int32()), names)
    return columns


@lru_cache(1)
def _item_ids(bank: Bank) -> pa.Array:
    return pa.array(bank.ids.tolist(), pa.string())
