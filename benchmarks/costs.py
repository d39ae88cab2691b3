"""Times a study's one condition: what an item costs, and what comes before the first."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks import machine
from cct.arrays import Fitted
from cct.simulation.engine import run_attempts
from cct.simulation.fitting import fit
from sweep.design.crossing import cross
from sweep.design.planned import PlannedCondition
from sweep.design.study import parse_study
from sweep.design.study_file import read_study_file

Study = dict[str, Any]

REPEATS = 5
# The plain test that all are measured against. Its slopes and flat locations are those of Nydick (2016).
ELR: Study = {
    "bank": {"model": "3pl", "size": 750, "a": "lognormal(0.38, 0.25)", "b": "uniform(-4, 4)"},
    "test": {"selector": "elr", "cut": 0, "delta": 0.15, "min_items": 5, "max_items": 80},
}


class Timed(NamedTuple):
    seconds: float
    items: int

    @property
    def nanoseconds_per_item(self) -> float:
        return self.seconds / self.items * 1e9


def changed(study: Study, **tables: Mapping[str, Any]) -> Study:
    return study | {name: {**study.get(name, {}), **settings} for name, settings in tables.items()}


def condition_of(study: Study) -> PlannedCondition:
    (planned,) = cross(parse_study(read_study_file(study))).conditions
    return planned


def timer(planned: PlannedCondition, simulees: int, fitted: Fitted | None = None) -> Callable[[], Timed]:
    """A function that tests so many simulees, with all their attempts. Calibration is not part of it."""
    bank, condition = planned.bank, planned.condition
    drawn, arrays = condition.drawn(0, simulees), fit(bank, condition) if fitted is None else fitted

    def timed() -> Timed:
        start = machine.clock_ns()
        first = run_attempts(bank, condition, drawn, fitted=arrays)
        seconds = (machine.clock_ns() - start) / 1e9
        return Timed(seconds, sum(int(attempt.exposure.sum()) for attempt in (first, *first.retakes)))

    return timed


def nanoseconds_per_item(timers: Mapping[str, Callable[[], Timed]]) -> dict[str, float]:
    """The median of interleaved repeats, after a round that builds the tables."""
    rounds = [[timed().nanoseconds_per_item for timed in timers.values()] for _ in range(1 + REPEATS)]
    return dict(zip(timers, np.median(rounds[1:], axis=0).tolist(), strict=True))
