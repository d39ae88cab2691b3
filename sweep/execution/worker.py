"""Turns a task into the bytes of its files. It touches no file itself."""

import traceback

from cct.simulation.condition import RESULTS_VERSION
from cct.simulation.fitting import fit
from cct.simulation.retakes import run_attempts
from cct.simulation.tally import Tally
from cct.tabulation.cache import CACHE
from sweep.execution.tasks import Chunk, Fitting, Task, TaskResult
from sweep.metrics.keep import Keep
from sweep.metrics.tables import ROW_COLUMNS
from sweep.store.encode_chunks import ChunkData, chunk_files
from sweep.store.encoding import StoredFile, fitted_table, stored

_last_bank = [""]


def perform(task: Task) -> TaskResult:
    if task.bank.digest != _last_bank[0]:  # tasks come bank by bank
        CACHE.forget(_last_bank[0])
        _last_bank[0] = task.bank.digest
    result = TaskResult()
    chunks = []
    for job in task.jobs:
        try:
            if isinstance(job, Fitting):
                result.files.append(_fit(task, job))
            else:
                chunks.append(_simulate(task, job))
        except Exception as error:  # one condition's fault must not stop the others
            frame = traceback.extract_tb(error.__traceback__)[-1]
            result.failures[job.condition.id] = f"{type(error).__name__}: {error} (in {frame.name})"
    if chunks:
        result.files += chunk_files(chunks, RESULTS_VERSION)
        result.chunks = [(chunk.condition, chunk.first, chunk.stop) for chunk in chunks]
    return result


def _fit(task: Task, job: Fitting) -> StoredFile:
    table = fitted_table(fit(task.bank, job.condition, job.theta))
    return stored("calibrations", table, prefix=f"{job.condition.id}-{RESULTS_VERSION}-")


def _simulate(task: Task, chunk: Chunk) -> ChunkData:
    condition = chunk.condition
    simulees = chunk.simulees or condition.drawn(chunk.first, chunk.stop)
    outcomes = run_attempts(
        task.bank, condition, simulees, fitted=chunk.fitted, keep_paths=task.keep >= Keep.PATHS
    )
    kept = zip(task.keep.row_tables, (outcomes, outcomes.paths), strict=False)
    rows = {table: {name: getattr(source, name) for name in ROW_COLUMNS[table]} for table, source in kept}
    return ChunkData(
        condition.id, chunk.first, chunk.stop, Tally.of(outcomes, condition.test, condition.panel), rows
    )
