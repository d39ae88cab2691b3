"""What a design gave on some simulees, and the batches in which the cells' trials are run side by side."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from cct.arrays import Floats
from cct.blueprint.assembly import SolverTimeout
from cct.errors import InputError
from cct.settings import HELD_OUT, SEARCH
from sweep.analysis.intervals import TAIL, Sample, measure
from sweep.analysis.limits import BLUEPRINT, Limit, in_scenario
from sweep.analysis.verdicts import Verdict, cap_settles, verdicts
from sweep.design.planned import PlannedCondition
from sweep.execution.evaluator import Evaluator
from sweep.execution.executors import WorkersFailing
from sweep.execution.progress import Progress
from sweep.metrics.cap import HOLDS, cap_statuses
from sweep.metrics.column import values_of
from sweep.metrics.statistics import Statistics
from sweep.metrics.summary import METRICS
from sweep.text.quantities import counted, work_text
from sweep.tuning.cells import Sizes, TunedCell
from sweep.tuning.goal import Point, side

# The columns that other columns' intervals read.
ALWAYS = ("base_rate", "pass_rate", "mean_length", "expected_error_rate", BLUEPRINT.metric, "timeout_rate")

Result = TypeVar("Result")
Planned = dict[str, list[PlannedCondition]]  # a design's draws, by scenario
Draws = Sequence[tuple[PlannedCondition, Statistics]]


class Estimate(NamedTuple):
    """A result column's estimated value in a trial, with its standard error."""

    value: float
    se: float  # NaN for a column that has none


@dataclass(frozen=True)
class Trial:
    """What one design gave on some simulees.

    Its `verdicts` decide. The other methods only steer the search, on estimates that it can adjust.
    """

    point: Point
    n: int  # its size, as its batch asked for it
    samples: Mapping[str, Sample]  # by scenario
    estimates: dict[str, Estimate]  # of the means over all draws and scenarios, and those in each scenario

    @classmethod
    def of(
        cls,
        point: Point,
        n: int,
        columns: Sequence[str],
        scenarios: Mapping[str, Draws],
        *,
        spans_draws: bool,
    ) -> "Trial":
        """Builds a trial from the statistics of each scenario's draws, with estimates of `columns`.

        `spans_draws` says whether its errors speak of other draws too, or only of these.
        """
        samples = {name: _sample(columns, draws, spans_draws) for name, draws in scenarios.items()}
        estimates: dict[str, Estimate] = {}
        for column in columns:
            found = {name: measure(sample, column) for name, sample in samples.items()}
            estimates |= {
                in_scenario(column, name): Estimate(each.value, each.se) for name, each in found.items()
            }
            # Scenarios share their simulees' draws, so their errors are taken to go together.
            estimates[column] = Estimate(
                *np.mean([(each.value, each.se) for each in found.values()], axis=0).tolist()
            )
        return cls(point, n, samples, estimates)

    @property
    def sample(self) -> Sample:
        """That of its first scenario, which is as large as any other's unless they are files."""
        return next(iter(self.samples.values()))

    def verdicts(self, limits: Iterable[Limit], tail: float = TAIL) -> list[Verdict]:
        """Whether each limit is met, in doubt or broken, by an interval with `tail` on each side."""
        return verdicts(self.samples, limits, tail)

    def value(self, column: str) -> float:
        """A result column's mean over the draws; NaN where the column is null."""
        return self.estimates[column].value

    def is_capped(self, limit: Limit) -> bool:
        """Whether an exposure cap that holds meets this limit, whatever the counted rates are."""
        return cap_settles(self.samples[limit.scenario], limit)

    def error(self, limit: Limit) -> float:
        """The standard error that counts against the limit: for a share, the one that it would have there."""
        (value, se), bound = self.estimates[limit.key], limit.bound
        if limit.is_blueprint or (limit.is_on_blueprint and value == 1):
            return 0.0
        if METRICS[limit.metric].share_of is None:
            return se
        if 0 < value < 1 and se > 0:
            return se * math.sqrt(max(1.0, bound * (1 - bound) / (value * (1 - value))))
        return math.sqrt(bound * (1 - bound) / max(1, self.among(limit)))

    def among(self, limit: Limit) -> float:
        """The number of simulees that the limit's column is a share or a mean of."""
        return measure(self.samples[limit.scenario], limit.metric).among

    def meets(self, limit: Limit, errors: float = 0.0) -> bool:
        """Whether its estimate is within a limit by `errors` standard errors, or a cap meets the limit."""
        worst = self.value(limit.key) + side(limit) * errors * self.error(limit)
        return self.is_capped(limit) or limit.holds(worst)

    def shortfall(self, limit: Limit) -> float:
        """How far its estimate misses a limit, as a share of the bound; 0 if it or a cap meets the limit."""
        return 0.0 if self.is_capped(limit) else limit.shortfall(self.value(limit.key))


def _sample(columns: Sequence[str], draws: Draws, spans_draws: bool) -> Sample:
    premises = draws[0][0].premises
    names = [*columns, *ALWAYS, *METRICS.behind(columns, premises)]
    metrics = [METRICS[name] for name in dict.fromkeys(names)]
    rows = [values_of(metrics, statistics) | {"n": statistics.n} for _, statistics in draws]

    @cache
    def by_draw(column: str) -> Floats:
        return np.concatenate([row[column] for row in rows], dtype=np.float64)

    holds_cap = all(cap_statuses(statistics) == [HOLDS] for _, statistics in draws)
    return Sample(by_draw, premises, holds_cap, spans_draws)


class Batch(NamedTuple):
    """The designs that one search wants tested next, all at one size and on one subset of the simulees."""

    points: list[Point]
    n: int  # a size, as in Sizes
    subset: str


# It yields each batch that it wants, and is sent the trials. A design that is not allowed has no trial.
Steps: TypeAlias = Generator[Batch, list[Trial], Result]


class Batches:
    """Runs the cells' searches side by side. Each goes on as soon as its own batch of trials is done."""

    def __init__(
        self,
        evaluator: Evaluator,
        columns: Sequence[str],
        sizes: Mapping[TunedCell, Sizes],
        progress: Progress,
    ) -> None:
        self._evaluator, self._columns, self._sizes, self._progress = evaluator, columns, sizes, progress
        self._tested: dict[str, int] = {}  # by condition; a larger trial includes a smaller one's simulees
        self._rounds: Counter[tuple[TunedCell, str]] = Counter()

    @property
    def simulees(self) -> int:
        """How many have been tested so far, summed over the conditions."""
        return sum(self._tested.values())

    def run(self, searches: Mapping[TunedCell, Steps[Result]]) -> dict[TunedCell, Result]:
        """Runs every search to its end, and returns each one's result."""
        results: dict[TunedCell, Result] = {}

        def advance(cell: TunedCell, trials: list[Trial] | None) -> None:
            try:
                batch = next(searches[cell]) if trials is None else searches[cell].send(trials)
            except StopIteration as end:
                results[cell] = end.value
            else:
                self._ask(cell, batch, partial(advance, cell))

        for cell in searches:
            advance(cell, None)
        self._evaluator.run()
        return {cell: results[cell] for cell in searches}

    def _ask(self, cell: TunedCell, batch: Batch, on_trials: Callable[[list[Trial]], None]) -> None:
        designs = _allowed(cell, batch, self._sizes)
        all_draws = (draws for scenarios in designs.values() for draws in scenarios.values())
        conditions = {planned.condition.id: planned for draws in all_draws for planned in draws}
        # A task holds the work of one bank.
        in_order = sorted(conditions.values(), key=lambda planned: planned.bank.digest)
        work = self._evaluator.work_left(in_order)
        stage = "Confirmation" if batch.subset == HELD_OUT else "Round"
        self._rounds[cell, stage] += 1
        self._progress.say(
            f"{stage} {self._rounds[cell, stage]}{f' for {cell.name}' if cell.name else ''}: "
            f"{counted(len(designs), 'design')}. "
            f"To compute: {work_text(len(work), sum(needed.simulees for needed in work))}."
        )

        def answer() -> None:
            if causes := list(self._evaluator.failures.values()):
                raise WorkersFailing(f"a trial failed, so the search cannot go on: {causes[0]}")
            for id, planned in conditions.items():
                self._tested[id] = max(planned.n, self._tested.get(id, 0))
            on_trials([self._trial(cell, batch.n, *design) for design in designs.items()])

        self._evaluator.ask([needed.planned for needed in work], answer)

    def _trial(self, cell: TunedCell, n: int, point: Point, scenarios: Planned) -> Trial:
        statistics = self._evaluator.statistics
        results = {name: [(each, statistics(each)) for each in draws] for name, draws in scenarios.items()}
        trial = Trial.of(point, n, self._columns, results, spans_draws=self._sizes[cell].has_fresh_draws)
        if self._sizes[cell].sizes_bank:
            samples = {name: replace(each, speaks_of_banks=True) for name, each in trial.samples.items()}
            trial = replace(trial, samples=samples)
        # A search can minimise a setting as it does a result.
        settings = {key.column: Estimate(value, 0.0) for key, value in cell.box.settings(point).items()}
        return replace(trial, estimates=trial.estimates | settings)


def _allowed(cell: TunedCell, batch: Batch, sizes: Mapping[TunedCell, Sizes]) -> dict[Point, Planned]:
    def conditions(scenario: TunedCell, point: Point) -> list[PlannedCondition]:
        size = batch.n if batch.subset == SEARCH else sizes[scenario].confirmation  # each file has its own
        return scenario.conditions(point, *sizes[scenario].testing(size, batch.subset), batch.subset)

    designs = {}
    for point in batch.points:
        try:
            designs[point] = {name: conditions(scenario, point) for name, scenario in cell.scenarios.items()}
        except SolverTimeout:
            raise
        except InputError:
            continue
    return designs
