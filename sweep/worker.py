"""Turns a task into the bytes of its files. It touches no file itself."""

import traceback
from itertools import accumulate
from typing import Any

import pyarrow as pa

from cct.calibrate import calibrate, calibration_thetas
from cct.condition import RESULTS_VERSION
from cct.engine import run_tests
from cct.outcomes import Outcomes
from cct.tally import PARTS, Tally
from sweep.store import encoding
from sweep.store.index import PATHS, SIMULEES
from sweep.tasks import Calibration, Chunk, Task, TaskResult


def perform(task: Task) -> TaskResult:
    result = TaskResult()
    tallies = []
    rows: dict[str, list[Any]] = {"simulees": [], "paths": []}
    for job in task.jobs:
        condition = job.condition
        try:
            if isinstance(job, Calibration):
                result.files.append(_calibration_file(task, job))
                continue
            outcomes = _simulate(task, job)
            tallies.append(Tally.of(outcomes, condition.test))
        except Exception as error:  # one condition's fault must not stop the others
            frame = traceback.extract_tb(error.__traceback__)[-1]
            result.failures[condition.id] = f"{type(error).__name__}: {error} (in {frame.name})"
            continue
        result.chunks.append((condition.id, job.first, job.stop))
        if task.keep >= SIMULEES:
            rows["simulees"].append({name: getattr(outcomes, name) for name in encoding.SIMULEE_COLUMNS})
        if task.keep >= PATHS:
            rows["paths"].append({name: getattr(outcomes.paths, name) for name in encoding.PATH_COLUMNS})
    if tallies:
        result.files += _chunk_files(result.chunks, tallies, rows)
    return result


def _calibration_file(task: Task, job: Calibration) -> encoding.StoredFile:
    theta = calibration_thetas(job.condition, None) if job.theta is None else job.theta
    table = pa.table({"acceptance": calibrate(task.bank, job.condition, theta)})
    return encoding.stored("calibrations", table, prefix=f"{job.condition.id}-{RESULTS_VERSION}-")


def _simulate(task: Task, chunk: Chunk) -> Outcomes:
    simulees = chunk.simulees or chunk.condition.drawn(chunk.first, chunk.stop)
    keep_paths = task.keep >= PATHS
    return run_tests(task.bank, chunk.condition, simulees, acceptance=chunk.acceptance, keep_paths=keep_paths)


def _chunk_files(
    chunks: list[tuple[str, int, int]], tallies: list[Tally], rows: dict[str, list[Any]]
) -> list[encoding.StoredFile]:
    """The files of rows, and last the file of tallies that points to them."""
    files = []
    columns: dict[str, Any] = dict(
        zip(("condition", "first", "stop"), zip(*chunks, strict=True), strict=True)
    )
    columns["results_version"] = [RESULTS_VERSION] * len(chunks)
    for table, parts in rows.items():
        if parts:
            files.append(encoding.stored("rows", encoding.joined(parts)))
        counts = [len(part["simulee"]) for part in parts] or [0] * len(chunks)
        columns[f"{table}_file"] = [files[-1].name if parts else None] * len(chunks)
        columns[f"{table}_start"] = list(accumulate(counts[:-1], initial=0))
        columns[f"{table}_rows"] = counts
    columns |= {part: encoding.list_array([getattr(tally, part) for tally in tallies]) for part in PARTS}
    return [*files, encoding.stored("tallies", pa.table(columns, schema=encoding.TALLY_SCHEMA))]
