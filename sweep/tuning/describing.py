"""Puts the cells' outcomes into a table, and into words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sweep.analysis.limits import Limit
from sweep.design.study import value_text
from sweep.tuning.cells import TunedCell
from sweep.tuning.confirmation import Outcome
from sweep.tuning.goal import Goal, limit_text
from sweep.tuning.trial import Trial


def winners_table(outcomes: Mapping[TunedCell, Outcome], goal: Goal, columns: Sequence[str]) -> pd.DataFrame:
    types = dict.fromkeys((factor for cell in outcomes for factor in cell.labels), "object")
    types["confirmed"] = "bool"
    types |= {one.key.column: "Int64" if one.is_whole else "float64" for one in goal.ranges}
    types |= {name + ending: "float64" for name in columns for ending in ("", "_se")}
    types |= {"n": "Int64", "binding": "object", "nearest": "float64"}
    rows = [cell.labels | _row(cell, outcome, goal) for cell, outcome in outcomes.items()]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _row(cell: TunedCell, outcome: Outcome, goal: Goal) -> dict[str, Any]:
    row: dict[str, Any] = {"confirmed": outcome.is_winner}
    if (trial := outcome.trial) and outcome.is_winner:
        row |= {key.column: value for key, value in cell.box.settings(trial.point).items()}
        for name, estimate in trial.estimates.items():
            row[name], row[f"{name}_se"] = estimate
        row["n"] = trial.independent
    elif trial and (unmet := _unmet(trial, goal, outcome.quantile)):
        row |= {"binding": limit_text(unmet[0]), "nearest": trial.value(unmet[0].metric)}
    return row


def _unmet(trial: Trial, goal: Goal, quantile: float) -> list[Limit]:
    """The one that is missed by most comes first."""
    unmet = (limit for limit in goal.limits if not trial.meets(limit, quantile))
    return sorted(unmet, key=trial.shortfall, reverse=True)


def remarks(cell: TunedCell, outcome: Outcome, goal: Goal) -> Iterator[str]:
    place, trial = f" for {cell.name}" * bool(cell.name), outcome.trial
    nulls = [name for name in goal.columns if trial is None or math.isnan(trial.value(name))]
    if trial is None or nulls:
        yield f"No winner{place}: every design that was tried has a null in {' or '.join(nulls)}."
    elif not outcome.is_winner:
        yield f"No winner{place}: {_why_not(cell, trial, goal, outcome.quantile)}"
    elif edges := _edges(cell, trial):
        yield f"The winner{place} is at the edge of a range, so a wider one may do better: {edges}."
    if trial and outcome.is_winner and any(map(trial.is_capped, goal.limits)):
        yield (
            f"The winner{place} meets the limit on exposure by its calibrated cap. The highest of its "
            "items' counted rates can be a little above that by luck."
        )


def _why_not(cell: TunedCell, trial: Trial, goal: Goal, quantile: float) -> str:
    unmet = _unmet(trial, goal, quantile)
    settings = ", ".join(
        f"{key.column} = {value_text(to)}" for key, to in cell.box.settings(trial.point).items()
    )
    figures = " and ".join(
        f"{one.metric} = {trial.value(one.metric):.4g} (standard error {trial.error(one):.2g})"
        for one in unmet
    )
    if not all(map(trial.meets, unmet)):
        mend = "Loosen a limit, or widen the ranges."
    else:
        more = "more examinees" if cell.has_file else "a higher simulees.n"
        mend = f"That is within the limits, but not beyond doubt; {more} may settle it."
    others = ", and met the other limits" * (len(unmet) < len(goal.limits))
    binds = f"{' and '.join(map(limit_text, unmet))} bind{'s' * (len(unmet) == 1)}"
    return f"{binds}. The nearest design{f' ({settings})' * bool(settings)} had {figures}{others}. {mend}"


def _edges(cell: TunedCell, trial: Trial) -> str:
    """Those ends of a range at which the winner lies, and beyond which a design is allowed."""
    edges = []
    for at, (one, value) in enumerate(zip(cell.box.ranges, trial.point, strict=True)):
        step = 1 if one.is_whole else 1e-6
        beyond = {one.low: value - step, one.high: value + step}.get(value)
        if beyond is None or not one.takes(beyond):
            continue
        if cell.allows((*trial.point[:at], beyond, *trial.point[at + 1 :])):
            edges.append(f"{one.key.column} = {value_text(value)}")
    return ", ".join(edges)
