"""Puts the cells' outcomes into a table, and into words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from cct.settings.simulees import ALL
from sweep.analysis.intervals import TAIL
from sweep.analysis.limits import BLUEPRINT, Limit, in_scenario, limits_text
from sweep.analysis.verdicts import Verdict, tightest
from sweep.metrics.settings import value_text
from sweep.metrics.summary import METRICS
from sweep.text.quantities import rounded_up
from sweep.tuning.cells import FEWEST_TO_SPLIT, Sizes, TunedCell
from sweep.tuning.confirmation import Outcome
from sweep.tuning.goal import Goal
from sweep.tuning.trials import Trial


def winners_table(
    outcomes: Mapping[TunedCell, Outcome],
    goals: Mapping[TunedCell, Goal],
    columns: Sequence[str],
    sizes: Sizes,
) -> pd.DataFrame:
    """A row for each cell: its winner's settings and results in `columns`, or the limit that binds.

    A design that more simulees would confirm has its settings and results too, beside `n_to_confirm`.
    """
    types = dict.fromkeys((factor for cell in outcomes for factor in cell.labels), "object")
    types["confirmed"] = "bool"
    types |= {
        span.key.column: "Int64" if span.is_whole else "float64"
        for goal in goals.values()
        for span in goal.ranges
    }
    types |= {name + ending: "float64" for name in columns for ending in ("", "_se")}
    types |= {"n": "Int64", "binding": "object", "nearest": "float64", "n_to_confirm": "Int64"}
    rows = [cell.labels | _row(cell, outcome, goals[cell], sizes) for cell, outcome in outcomes.items()]
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    texts = (name for name, kind in types.items() if kind == "object")  # R takes only None for a missing one
    return table.assign(**{name: table[name].where(table[name].notna(), None) for name in texts})


def _row(cell: TunedCell, outcome: Outcome, goal: Goal, sizes: Sizes) -> dict[str, Any]:
    row: dict[str, Any] = {"confirmed": outcome.is_winner}
    if (trial := outcome.trial) is None:
        return row
    if unmet := _unmet(trial, goal, outcome.tail):
        row |= {"binding": unmet[0].limit.placed, "nearest": unmet[0].value}
        if wanted := _wanted(cell, trial, goal, outcome.tail, sizes):
            row["n_to_confirm"] = wanted.examinees or wanted.n
    if outcome.is_winner or row.get("n_to_confirm"):
        for name, estimate in trial.estimates.items():  # which hold its settings too
            row[name], row[f"{name}_se"] = estimate
        found = trial.verdicts(goal.limits, outcome.tail)
        for name in {limit.metric for limit in goal.limits} - {goal.minimize}:
            if worst := tightest(judged for judged in found if judged.limit.metric == name):
                row[name], row[f"{name}_se"] = trial.estimates[worst.limit.key]
        row["n"] = trial.sample.simulees
    return row


def _unmet(trial: Trial, goal: Goal, tail: float) -> list[Verdict]:
    """The one that is missed by most comes first."""
    unmet = (verdict for verdict in trial.verdicts(goal.limits, tail) if not verdict.is_met)
    return sorted(
        unmet, key=lambda verdict: (verdict.limit.shortfall(verdict.value), verdict.growth), reverse=True
    )


class _Wanted(NamedTuple):
    """What would confirm a design. Either can be None, where the study has enough already."""

    examinees: int | None
    n: int | None

    def __str__(self) -> str:
        if self.examinees is None:
            return f"A simulees.n of about {self.n:,}"
        return f"About {self.examinees:,} examinees" + (
            f", with a simulees.n of {self.n:,}," if self.n else ""
        )


def _wanted(cell: TunedCell, trial: Trial, goal: Goal, tail: float, sizes: Sizes) -> _Wanted | None:
    """If its estimates meet the limits, and stayed so. No number of simulees narrows a spread of draws."""

    def simulees(tail: float) -> float:
        verdicts = trial.verdicts(goal.limits, tail)
        return trial.sample.simulees * max(
            verdict.growth if verdict.meets else math.inf for verdict in verdicts
        )

    if math.isinf(needed := simulees(tail)) or trial.sample.spans_draws:
        return None
    if not cell.has_file:
        return _Wanted(None, rounded_up(max(sizes.n_confirming(needed), sizes.study_n + 1)))
    examinees = cell.example(ALL).n
    if examinees < FEWEST_TO_SPLIT:
        if rounded_up(needed) < FEWEST_TO_SPLIT:
            return _Wanted(rounded_up(needed), None)
        # Half of a larger file confirms the design, with a margin that need not allow for the search.
        needed = max(simulees(TAIL), FEWEST_TO_SPLIT / 2)
    wanted = _Wanted(
        rounded_up(2 * needed) if 2 * needed > examinees else None,
        rounded_up(n) if (n := sizes.n_confirming(needed)) > sizes.study_n else None,
    )
    return wanted if any(wanted) else None  # another cell's smaller file may be what holds it back


def _settings_text(cell: TunedCell, trial: Trial) -> str:
    settings = cell.box.settings(trial.point).items()
    return f" ({', '.join(f'{key.column} = {value_text(to)}' for key, to in settings)})" if settings else ""


def _would_confirm(trial: Trial, goal: Goal, wanted: _Wanted) -> str:
    return (
        f"Its {goal.minimize} is {trial.value(goal.minimize):.4g}, and it is within the limits, but not "
        f"beyond doubt. {wanted} would confirm it, if its estimates stayed as they are."
    )


def remarks(cell: TunedCell, outcome: Outcome, goal: Goal, sizes: Sizes) -> Iterator[str]:
    """Sentences on one cell's outcome: why it has no winner, or what to know before using the winner."""
    place, trial = (f" for {cell.name}" if cell.name else ""), outcome.trial
    nulls = [name for name in goal.columns if trial is None or math.isnan(trial.value(name))]
    if trial is None or nulls:
        rare = " A subgroup may have had too few simulees; if so, raise simulees.n."
        yield f"No winner{place}: every design that was tried has a null in {' or '.join(nulls)}." + (
            rare if any(METRICS[name].part for name in nulls) else ""
        )
    elif not outcome.is_winner:
        yield f"No winner{place}: {_why_not(cell, trial, goal, outcome.tail, sizes)}"
    elif edges := _edges(cell, trial):
        yield f"The winner{place} is at the edge of a range, so a wider one may do better: {edges}."
    for span in (span for span in cell.box.ranges if span.why_no_lower):
        yield f"The search{place} began at {span.key.column} = {span.low:g}, since {span.why_no_lower}"
    if (rival := outcome.rival) and (wanted := _wanted(cell, rival, goal, outcome.tail, sizes)):
        yield (
            f"Another design{place}{_settings_text(cell, rival)} may be better. "
            + _would_confirm(rival, goal, wanted)
        )
    if trial and outcome.is_winner:
        yield from _on_scenarios(place, cell, trial.verdicts(goal.limits, outcome.tail))
    if trial and outcome.is_winner and any(map(trial.is_capped, goal.limits)):
        yield (
            f"The winner{place} meets the limit on exposure by its calibrated cap. The highest of its "
            "items' counted rates can be a little above that by luck."
        )


def _on_scenarios(place: str, cell: TunedCell, found: Sequence[Verdict]) -> Iterator[str]:
    if len(cell.scenarios) > 1 and (worst := tightest(found)):
        yield (
            f"The winner{place} meets the limits in each of these scenarios: {'; '.join(cell.scenarios)}. "
            f"The tightest is {worst.limit.placed}, at {worst.value:.4g}."
        )
    if drawn := [judged for judged in found if not math.isnan(judged.draws_breaking)]:
        shares = "; ".join(f"{judged.draws_breaking:.0%} for {judged.limit.placed}" for judged in drawn)
        yield f"Of the winner's draws{place}, those whose own estimates break a limit are: {shares}."


def _why_not(cell: TunedCell, trial: Trial, goal: Goal, tail: float, sizes: Sizes) -> str:
    if not (unmet := _unmet(trial, goal, tail)):
        return "the design that was found could not be tested on the simulees or draws that were held out."
    figures = " and ".join(
        in_scenario(
            f"{verdict.limit.metric} = {verdict.value:.4g} (from {verdict.low:.4g} to {verdict.high:.4g})",
            verdict.limit.scenario,
        )
        for verdict in unmet
    )
    others = ", and met the other limits" if len(unmet) < len(goal.limits) else ""
    # Each limit is named once, with the scenario in which it is missed by most.
    binding: dict[str, Limit] = {}
    for verdict in unmet:
        binding.setdefault(verdict.limit.text, verdict.limit)
    binds = f"{limits_text(binding.values())} bind{'s' if len(binding) == 1 else ''}"
    found = f"{_settings_text(cell, trial)} had {figures}{others}"
    if wanted := _wanted(cell, trial, goal, tail, sizes):
        return f"{binds}. The best design{found}. {_would_confirm(trial, goal, wanted)}"
    mend = "Loosen a limit, or widen the ranges."
    if all(verdict.meets for verdict in unmet):
        mend = f"That is within the limits, but not beyond doubt. {mend}"
    if any(verdict.limit.is_blueprint for verdict in unmet):
        mend = f'Enforce or loosen the blueprint, or require less of it, as in "{BLUEPRINT.metric}>=0.9".'
    return f"{binds}. The nearest design{found}. {mend}"


def _edges(cell: TunedCell, trial: Trial) -> str:
    """Those ends of a range at which the winner lies, and beyond which a design is allowed."""
    edges = []
    for at, (span, value) in enumerate(zip(cell.box.ranges, trial.point, strict=True)):
        step = 1 if span.is_whole else 1e-6
        beyond = {span.low: value - step, span.high: value + step}.get(value)
        if beyond is None or not span.takes(beyond) or (span.why_no_lower and beyond < value):
            continue
        if cell.allows((*trial.point[:at], beyond, *trial.point[at + 1 :])):
            edges.append(f"{span.key.column} = {value_text(value)}")
    return ", ".join(edges)
