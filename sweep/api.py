"""The Python interface. The commands are thin layers over it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cct.errors import InputError
from sweep.design import Design, cross
from sweep.driver import run_design
from sweep.progress import Progress
from sweep.results import Results
from sweep.study import parse_study
from sweep.study_file import StudySource, read_study_file

__all__ = ["InputError", "Results", "load", "run"]

Folder = str | os.PathLike[str]
Overrides = Sequence[str] | Mapping[str, Any]


def run(
    study: StudySource,
    out: Folder | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
    set: Overrides = (),
    chunk_size: int | None = None,
    quiet: bool = False,
) -> Results:
    """Runs, resumes or extends a study: a file's path, a built-in name, or a dict shaped like the file.

    `workers` defaults to the usable cores; 0 works in this process. `ray` is "local", "auto" or an address.
    `set` overrides settings, as in {"simulees.n": 500}. Conditions that fail are in the result's `failures`.
    """
    if chunk_size is not None and chunk_size < 1:
        raise InputError(f"the chunk size is {chunk_size}; give 1 or more")
    design, folder = _design_and_folder(study, out, set)
    run_design(design, folder, Progress(quiet=quiet), workers=workers, ray=ray, chunk_size=chunk_size)
    return Results(folder)


def load(folder: Folder) -> Results:
    """Opens a results folder, finished or not."""
    return Results(folder)


def _design_and_folder(study: StudySource, out: Folder | None, overrides: Overrides) -> tuple[Design, Path]:
    design = cross(parse_study(read_study_file(study, overrides)))
    return design, Path("results", design.study.name) if out is None else Path(out).expanduser()
