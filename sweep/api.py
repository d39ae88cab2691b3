"""The Python interface. The commands are thin layers over it."""

import gc
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cct.blueprint.assembly import SolverTimeout
from cct.errors import InputError
from cct.settings import BankSettings
from sweep.analysis import choosing, comparing
from sweep.analysis.bank_report import BankReport
from sweep.analysis.choosing import Choice
from sweep.analysis.comparing import Comparison
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.lookup import Named, design_named, texts_of
from sweep.design.crossing import CrossedStudy, cross
from sweep.design.describe import describe
from sweep.design.loader import Loader
from sweep.design.study import Study, parse_study
from sweep.design.study_file import StudyFile, StudySource, read_study_file, user_location, user_path
from sweep.execution.driver import run_study
from sweep.execution.overview import Plan, Status, plan_of, status_of
from sweep.execution.progress import Progress
from sweep.handoff.folder import Export, export_design
from sweep.papers.catalogue import built_in_studies
from sweep.results import Results
from sweep.starter import write_starter
from sweep.store import pruning
from sweep.store.pruning import Unused
from sweep.store.runs import Description
from sweep.store.storage import Location
from sweep.store.store import Store
from sweep.tuning.answer import Tuning

MANY_CONDITIONS = 10_000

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
    crossed, folder = _crossed_and_folder(study, out, set)
    run_study(
        crossed,
        folder,
        Progress(quiet=quiet),
        workers=_whole(workers),
        ray=ray,
        chunk_size=_whole(chunk_size),
        as_written=_as_written(crossed.study.file),
    )
    if len(crossed.conditions) > MANY_CONDITIONS:  # their memory is freed before the results take any
        del crossed
        gc.collect()
    return Results(folder)


def tune(
    study: StudySource,
    out: Folder | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
    set: Overrides = (),
    quiet: bool = False,
) -> Tuning:
    """Searches each cell of a study for the best design within the limits of its [tune] table.

    The arguments are those of `run`. It writes tuned.toml and the winners' tables into `out`.
    """
    from sweep.tuning.driver import tune_study  # SciPy's optimisers are slow to import

    parsed = parse_study(read_study_file(study, set, built_in_studies()))
    return tune_study(parsed, _folder(parsed, out), Progress(quiet=quiet), workers=_whole(workers), ray=ray)


def load(folder: Folder) -> Results:
    """Opens a results folder, finished or not."""
    return Results(folder)


def plan(study: StudySource, out: Folder | None = None, *, set: Overrides = ()) -> Plan:
    """Checks a study, and says what a run would compute. It writes nothing."""
    return plan_of(*_crossed_and_folder(study, out, set))


def status(folder: Folder) -> Status:
    """A folder's progress and failures, also while a run is going."""
    return status_of(user_location(folder))


def prune(folder: Folder, *, yes: bool | Callable[[Unused], bool] = False) -> Unused:
    """Finds the work that the study does not use, and deletes it if `yes` is or returns true.

    What the latest run used is kept, and so is what its study needs without overrides.
    """
    confirm = yes if callable(yes) else lambda _: bool(yes)
    return pruning.prune(Store.existing(user_location(folder)), confirm, Progress().say)


def compare(
    results: Folder | Results,
    baseline: Named,
    *,
    at: str | None = None,
    along: Sequence[str] = (),
    metric: Sequence[str] = (),
) -> Comparison:
    """Each other level's difference from a baseline such as "selector=fi-bound" or "subgroup=reference".

    `metric` names the result columns to compare, in place of length and error. With at="error_rate=0.05" or
    "error_rate=baseline", and along=["alpha"], they are compared at that error rate.
    """
    return comparing.compare(_designs(results), baseline, at, along, metric)


def choose(results: Folder | Results, require: Sequence[str] = (), *, robust: bool = False) -> Choice:
    """For each cut and population, the designs that meet limits such as "error_rate<=0.04".

    With `robust`, one design must meet them at every level of [reality] and of the population.
    """
    return choosing.choose(_designs(results, robust=robust), require)


def report(
    results: Folder | Results,
    *,
    require: Sequence[str] = (),
    robust: bool = False,
    design: Named | None = None,
    x: str | None = None,
    color: str | None = None,
    panel: str | None = None,
) -> Location:
    """Writes the study's page, or else one design's, and returns it.

    `require` and `robust` are as for `choose`. `design` is a condition's id, or levels such as
    "selector=elr". The other options name the factors that lay out the study's figures.
    """
    # Only a report needs these imports.
    from sweep.papers.replication import replication_section
    from sweep.reporting.design_page import write_design_page
    from sweep.reporting.roles import choose_roles
    from sweep.reporting.study_page import ShownResults, write_study_page

    designs, limits = _designs(results, robust=robust), texts_of(require)
    shown = ResultsByDesign(ShownResults(designs.results), robust=robust)
    if design is not None:
        return write_design_page(shown, design_named(designs, design, limits), limits)
    return write_study_page(shown, choose_roles(shown, x, color, panel), limits, [replication_section])


def export(
    results: Folder | Results,
    out: Folder,
    *,
    design: Named = (),
    require: Sequence[str] = (),
    robust: bool = False,
) -> Export:
    """Writes all that a delivery system needs to give one design, which is named as for `report`."""
    return export_design(_designs(results, robust=robust), design, texts_of(require), user_location(out))


def read_bank(
    file: Folder | pd.DataFrame,
    *,
    scaling: float | None = None,
    model: str | None = None,
    attributes: Folder | pd.DataFrame | None = None,
    layout: str | None = None,
    columns: Mapping[str, str] | str | None = None,
    where: str | None = None,
    step_file: Folder | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> BankReport:
    """Reads item parameters in any known layout. Print the result, or pass its `bank` to `cct.simulate`."""
    given: dict[str, Any] = {"file": file, "scaling": scaling, "model": model, "attributes": attributes}
    given |= {"layout": layout, "columns": columns, "where": where, "step_file": step_file}
    given |= {"sheet": sheet, "encoding": encoding}
    study = read_study_file({"bank": given})
    found = Loader(study, seed=0).bank_file(BankSettings.parse(study.content["bank"]))
    assert found is not None
    return BankReport(found)


def init(built_in: str | None = None, out: Folder | None = None) -> Path:
    """Writes a commented study that runs as it is, or a copy of a built-in one, and returns its path."""
    return write_starter(built_in, None if out is None else user_path(out))[0]


def _whole(number: float | None) -> int | None:
    """R gives every number as a float."""
    if number is not None and number % 1:
        raise InputError(f"{number} is not allowed; give a whole number")
    return None if number is None else int(number)


def _designs(results: Folder | Results, *, robust: bool = False) -> ResultsByDesign:
    return ResultsByDesign(results if isinstance(results, Results) else Results(results), robust=robust)


def _as_written(file: StudyFile) -> Description | None:
    """None where there are no overrides, or where the study cannot run without them."""
    if file.as_written is None:
        return None
    try:
        crossed = cross(parse_study(file.as_written))
    except SolverTimeout:  # which says nothing of the study
        raise
    except InputError:
        return None
    return describe(crossed)


def _crossed_and_folder(
    study: StudySource, out: Folder | None, overrides: Overrides
) -> tuple[CrossedStudy, Location]:
    crossed = cross(parse_study(read_study_file(study, overrides, built_in_studies())))
    return crossed, _folder(crossed.study, out)


def _folder(study: Study, out: Folder | None) -> Location:
    folder = Path("results", study.name) if out is None else user_location(out)
    if not isinstance(folder, Path):
        return folder
    real = Path(os.path.realpath(folder))  # unlike resolve(), it leaves a looping link for the store to name
    # A Ray job starts in such a folder.
    if any(re.fullmatch(r"session_\d{4}-\d\d-\d\d_[\d_-]+", part) for part in real.parts):
        raise InputError(
            f"{real} is in Ray's temporary folder, which is lost with the job; "
            "give --out an absolute path on a disk that lasts"
        )
    return folder
