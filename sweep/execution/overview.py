"""What `sweep plan` and `sweep status` find. Neither writes anything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from cct.simulation.condition import RESULTS_VERSION
from sweep.design.crossing import CrossedStudy
from sweep.design.describe import describe
from sweep.execution import planner
from sweep.execution.origin import check_same_study
from sweep.execution.process import usable_cores
from sweep.execution.progress import Progress
from sweep.execution.timing import Estimate, estimate
from sweep.store.completion import PrecisionCheck, completions
from sweep.store.index import Index
from sweep.store.lease import is_held
from sweep.store.runs import Run
from sweep.store.storage import Location
from sweep.store.store import Store
from sweep.tables.publish import check_room
from sweep.text.quantities import bytes_text, counted, duration_text, work_text

MAX_LISTED = 10
NOTABLE_TABLE_BYTES = 200e6


@dataclass(frozen=True)
class Plan:
    """A study's size, and an estimate of the work that a run would do."""

    name: str
    folder: Location
    factors: dict[str, list[str]]
    cells: int
    conditions: int
    conditions_left: int
    simulees: int
    simulees_left: int
    disk_bytes: float  # a rough estimate; likewise below
    table_bytes: float  # the most that a worker holds for one condition
    notes: list[str]
    _time: Callable[[], Estimate] = field(repr=False, compare=False)

    @cached_property
    def _estimate(self) -> Estimate:
        """It simulates for a second or two, so it waits until it is asked for."""
        return self._time()

    @property
    def core_seconds(self) -> float:
        """Roughly how much CPU time the work that is left takes on this machine."""
        return self._estimate.core_seconds

    @property
    def seconds(self) -> float:
        """Roughly how long a run takes, on all of this machine's cores."""
        return self._estimate.seconds_on(usable_cores())

    def __str__(self) -> str:
        size = f"{counted(self.conditions, 'condition')} in {counted(self.cells, 'cell')}"
        lines = [f"{self.name}: {size}, into {self.folder}"]
        for name, levels in self.factors.items():
            more = ", ..." if len(levels) > MAX_LISTED else ""
            lines.append(f"  {name} ({len(levels)}): {', '.join(levels[:MAX_LISTED])}{more}")
        lines += self.notes
        done = work_text(self.conditions - self.conditions_left, self.simulees - self.simulees_left)
        lines += [f"Done: {done}.", f"Left: {work_text(self.conditions_left, self.simulees_left)}."]
        if self.conditions_left:
            lines.append(
                f"Roughly {duration_text(self.seconds)} on {counted(usable_cores(), 'core')}, "
                f"and {bytes_text(self.disk_bytes)} more disk."
            )
        if self.table_bytes > NOTABLE_TABLE_BYTES:
            lines.append(f"Each worker needs up to {bytes_text(self.table_bytes)} of memory for its tables.")
        return "\n".join(lines)


@dataclass(frozen=True)
class Status:
    """How far a folder's current study has come."""

    name: str
    state: str  # running, complete, failed or unfinished
    conditions: int
    conditions_done: int
    simulees: int
    simulees_done: int
    failures: dict[str, str]  # the cause, by the condition's id and levels
    latest_run: str
    overrides: list[str]  # of the latest run, as KEY=VALUE

    def __str__(self) -> str:
        lines = [
            f"{self.name}: {self.state}",
            f"{self.conditions_done:,} of {counted(self.conditions, 'condition')} and "
            f"{self.simulees_done:,} of "
            f"{counted(self.simulees, 'simulee')} ({self.simulees_done / self.simulees:.0%}) are done.",
            f"Latest run: {self.latest_run}",
        ]
        if self.overrides:
            lines.append(
                f"It overrode the study with: {' '.join(f'--set {override}' for override in self.overrides)}"
            )
        if self.failures:
            lines.append(failures_text(self.failures))
        elif self.state == "unfinished":
            lines.append("Run the same `sweep run` command again to go on.")
        return "\n".join(lines)


def plan_of(crossed: CrossedStudy, folder: Location) -> Plan:
    """Compares a study with what its folder holds. It raises what a run would raise before any work."""
    study, store = crossed.study, Store(folder)
    store.check_usable()
    index = Index(store, RESULTS_VERSION)
    check_same_study(crossed, store, index)
    if store.exists() or study.partition_by:
        check_room(store, describe(crossed))
    keep = study.keep
    surveyed = list(planner.survey(crossed.conditions, keep, index, PrecisionCheck(store)))
    work = [needed for needed in surveyed if needed.is_needed]
    more = (
        ["With a precision, more work follows until it is reached."]
        if work and work[0].planned.size_rule.precision
        else []
    )
    enforced = [planned.needs_plan for planned in crossed.conditions if planned.condition.test.is_planned]
    for needs_plan, way in ((False, "quotas on its areas"), (True, "a plan (a shadow test)")):
        if count := enforced.count(needs_plan):
            more.append(f"In {counted(count, 'condition')}, the blueprint is kept by {way}.")
    if outdated := sum(needed.planned.condition.id in index.outdated for needed in work):
        more.append(
            f"A release with other results stored {counted(outdated, 'condition')}; a run redoes them."
        )
    return Plan(
        name=study.name,
        folder=folder,
        factors={factor.name: [level.label for level in factor.levels] for factor in study.factors},
        notes=crossed.notes + more,
        cells=sum(len(planned.cells) for planned in crossed.conditions),
        conditions=len(crossed.conditions),
        conditions_left=len(work),
        simulees=sum(needed.done + needed.simulees for needed in surveyed),
        simulees_left=sum(needed.simulees for needed in work),
        _time=partial(estimate, work, keep, Progress()),
        table_bytes=max((needed.planned.table_size.bytes for needed in work), default=0),
        disk_bytes=sum({rule.key: rule.size for needed in work if (rule := needed.planned.own_rule)}.values())
        + sum(
            planner.disk_bytes(needed.planned.condition.test, needed.planned.bank, needed.simulees, keep)
            for needed in work
        ),
    )


def status_of(folder: Location) -> Status:
    """The progress of a folder's latest run, which may still be going."""
    store = Store.existing(folder)
    is_running = is_held(store.storage)
    run = Run.current(store)
    record = run.record
    progress = completions(run, Index(store, record.results_version))
    done = sum(completion.is_complete for completion in progress)
    ended = "failed" if record.failures else "complete" if done == len(progress) and record.ended else None
    return Status(
        name=record.name,
        state="running" if is_running else ended or "unfinished",
        conditions=len(progress),
        conditions_done=done,
        simulees=sum(completion.coverage.n for completion in progress),
        simulees_done=sum(completion.simulees_done for completion in progress),
        failures=named_failures(run),
        latest_run=f"started {record.started} on {record.host} ({record.executor})",
        overrides=record.overrides or [],
    )


def named_failures(run: Run) -> dict[str, str]:
    """The cause of each failure, by the condition's id and levels."""
    causes, named = dict(run.record.failures), {}
    for cell in run.cells.to_pylist() if causes else ():
        if (id := cell.pop("condition")) in causes:
            named[" ".join([id, *(f"{factor}={level}" for factor, level in cell.items())])] = causes.pop(id)
    return named


def failures_text(failures: Mapping[str, str]) -> str:
    """The first few failures, in words."""
    lines = [f"{counted(len(failures), 'condition')} failed; the same command tries again:"]
    lines += [f"  {condition}: {cause}" for condition, cause in list(failures.items())[:MAX_LISTED]]
    if len(failures) > MAX_LISTED:
        lines.append("  The rest are in the latest store/runs/*/run.json.")
    return "\n".join(lines)
