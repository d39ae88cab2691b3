"""Tunes a study: checks it, searches and confirms each cell, and publishes the winners."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import pandas as pd

from cct.blueprint.assembly import SolverTimeout
from cct.errors import InputError, located
from cct.settings import FULL_BANK, SEARCH
from sweep.design.crossing import CrossedStudy, cross
from sweep.design.loader import Loader
from sweep.design.study import Study, Wording
from sweep.execution.evaluator import Evaluator
from sweep.execution.executors import check_choice
from sweep.execution.origin import check_same_study
from sweep.execution.progress import Progress
from sweep.metrics.settings import Key
from sweep.metrics.summary import AGREEMENT, twin_of
from sweep.store.storage import Location
from sweep.store.store import Store
from sweep.text.quantities import counted, listed
from sweep.tuning import bank_size
from sweep.tuning.answer import Tuning
from sweep.tuning.cells import Sizes, TunedCell, check_cell, robust_cells, tuned_cells
from sweep.tuning.confirmation import Outcome, confirm, survey
from sweep.tuning.describing import remarks, winners_table
from sweep.tuning.goal import Goal, parse_goal
from sweep.tuning.publishing import Publisher, tuned_study
from sweep.tuning.search import Search
from sweep.tuning.trials import Batches, Steps


def tune_study(
    study: Study, folder: Location, progress: Progress, *, workers: int | None = None, ray: str | None = None
) -> Tuning:
    """Searches each cell of a study for its best design within the limits, and publishes the winners.

    The trials are stored in the results folder `folder`, so a search that is run again reuses them.
    """
    check_choice(workers, ray)
    loader = Loader(study.file, study.seed)
    with located(study.file.place):
        written = parse_goal(study)
        cells = tuned_cells(study, written, loader)
        for cell in cells:
            check_cell(cell, written)
        if written.sizes_bank:
            cells = [bank_size.from_least_size(cell, Sizes(cell, cells, written)) for cell in cells]
        cuts = {len(cell.example(SEARCH).condition.test.all_cuts) for cell in cells}
        Wording.of(study.file.content).check_cuts(cuts)
        searched = robust_cells(cells) if written.is_robust else cells
    shown = [*written.columns, "mean_length", "error_rate"]
    has_twins = all(cell.example(SEARCH).condition.has_p_wrong for cell in cells)
    twins = {name: twin for name in shown if has_twins and (twin := twin_of(name))}
    goal, store = written.renamed(twins), Store(folder)
    goals = {cell: _goal_of(cell, goal, cells) for cell in searched}
    sizes = {cell: Sizes(cell, cells, goal) for cell in dict.fromkeys([*searched, *cells])}
    shared = sizes[searched[0]]
    method: dict[str, Any] = {
        "uses_expected": has_twins,
        "has_fresh_draws": shared.has_fresh_draws,
        "is_unsplit": shared.is_unsplit,
        "is_robust": goal.is_robust,
        "scenarios": {
            each.name: (cell.name, name) for cell in searched for name, each in cell.others.items()
        },
    }
    limited = [name for cell_goal in goals.values() for name in cell_goal.columns]
    columns = list(dict.fromkeys([*limited, *(twins.get(name, name) for name in shown), *shown]))
    publisher = Publisher(study, store, progress)
    with (
        store.writing(progress.say),
        closing(Evaluator(store, progress, workers=workers, ray=ray)) as evaluator,
    ):
        check_same_study(_as_run(study, loader), store, evaluator.index)
        publisher.check_room()
        for note in (note for note in loader.notes if not _speaks_of_searched(note, goal)):
            progress.say(note)
        progress.say(f"{study.name}: tuning {counted(len(searched), 'cell')}.")
        batches = Batches(evaluator, columns, sizes, progress)
        outcomes = _outcomes(batches, goals, sizes)
        won = {
            scenario: outcome
            for cell, outcome in outcomes.items()
            for scenario in cell.scenarios.values()
            if outcome.is_winner
        }
        winners = {cell: outcome.trial.point for cell, outcome in won.items() if outcome.trial}
        if shared.is_unsplit:
            method["tails"] = {
                planned.condition.id: won[cell].tail
                for cell, point in winners.items()
                for planned in cell.conditions(point, *sizes[cell].final, shared.final_subset)
            }
        confirmed = {
            cell: cell.conditions(outcome.trial.point, *sizes[cell].final, shared.final_subset)
            for cell, outcome in outcomes.items()
            if goal.sizes_bank and outcome.is_winner and outcome.trial
        }
        by_area = [
            bank_size.needs_by_area([(each, evaluator.statistics(each)) for each in draws]).assign(
                **cell.labels
            )
            for cell, draws in confirmed.items()
        ]
        if winners:
            publisher.publish(tuned_study(study, winners, sizes), written, method, evaluator.index)
        else:
            publisher.withdraw()
    notes = [
        remark for cell, outcome in outcomes.items() for remark in remarks(cell, outcome, goals[cell], shared)
    ]
    loader.notes.clear()
    for cell, point in winners.items():
        cell.conditions(point, sizes[cell].final.draws[:1], None, SEARCH)
    notes += [note for note in loader.notes if _speaks_of_searched(note, goal)]
    notes += [*_on_method(sizes, written, goal), *_on_files(list(winners), shared, publisher, folder)]
    needs = pd.concat(by_area, ignore_index=True) if by_area else pd.DataFrame()
    if len(needs):
        notes.insert(0, bank_size.meaning([draws[0] for draws in confirmed.values()]))
    return Tuning(
        winners_table(outcomes, goals, columns, shared),
        file=publisher.file if winners else None,
        folder=publisher.own_store.folder if winners else None,
        simulees=batches.simulees,
        heading=f"A search for the {written}, from {counted(batches.simulees, 'simulee')}.",
        searched=tuple(span.key.column for span in goal.ranges),
        notes=tuple(notes),
        areas=needs,
    )


def _speaks_of_searched(note: str, goal: Goal) -> bool:
    """Such a note on the study holds for one design, so it is given only for a winner."""
    return any(span.key.name in note.split() for span in goal.ranges if span.key.table == "test")


def _goal_of(cell: TunedCell, goal: Goal, cells: Sequence[TunedCell]) -> Goal:
    if cell.example(SEARCH).condition.blueprint:
        goal = goal.under_blueprint(
            can_be_cut_off=any(each.example(SEARCH).premises.can_be_cut_off for each in cells)
        )
    return goal.in_scenarios(cell.scenarios)


def _outcomes(
    batches: Batches, goals: Mapping[TunedCell, Goal], sizes: Mapping[TunedCell, Sizes]
) -> dict[TunedCell, Outcome]:
    def steps(cell: TunedCell) -> Steps[Outcome]:
        if any(cell_sizes.is_unsplit for cell_sizes in sizes.values()):
            return (yield from survey(cell, goals[cell], sizes[cell].confirmation))
        found = yield from Search(cell, goals[cell], sizes[cell]).steps()
        return (yield from confirm(found, goals[cell], sizes[cell].confirmation))

    return batches.run({cell: steps(cell) for cell in goals})


def _as_run(study: Study, loader: Loader) -> CrossedStudy:
    """With no conditions where it cannot run, as when only [tune] gives max_items."""
    try:
        return cross(study, loader)
    except SolverTimeout:  # which says nothing of the study
        raise
    except InputError:
        return CrossedStudy(study, [], [])


def _on_method(sizes: Mapping[TunedCell, Sizes], written: Goal, goal: Goal) -> Iterator[str]:
    cells = list(sizes)
    if swapped := [name for name in written.columns if name not in goal.columns]:
        twins = listed([f"{twin_of(name)} for {name}" for name in swapped], "and")
        yield f"The search used {twins}. An expected_ column is the same quantity, with less noise."
    if any(len(cell.scenarios) > 1 for cell in cells):
        yield (
            "A column with a limit shows the scenario in which that is tightest, unless it is minimised. The "
            "other columns are means over the scenarios."
        )
    draws = max(len(cell_sizes.final.draws) for cell_sizes in sizes.values())
    if goal.sizes_bank:
        yield (
            "Each draw has another bank of that size, so the limits are on the mean over banks, and a single "
            f"bank can break one. A winner is judged on {draws} banks."
        )
    elif sizes[cells[0]].has_fresh_draws:
        yield (
            "The departure is drawn at random, so the limits are on the mean over draws of it, and a "
            f"single draw can break one. A winner is judged on {draws} draws."
        )
    elif draws > 1:
        yield f"The limits are on the mean over the {draws} draws, and not on each draw or on other banks."
    if any((examinees := cell.example(SEARCH).examinees) and examinees.truth == FULL_BANK for cell in cells):
        yield AGREEMENT


def _on_files(
    winners: Sequence[TunedCell], sizes: Sizes, publisher: Publisher, folder: Location
) -> Iterator[str]:
    tables = publisher.own_store
    if not winners:
        if tables.exists():
            yield f"The tables under {tables.folder} are still those of an earlier search, now withdrawn."
        return
    who = "held-out examinees" if all(cell.has_file for cell in winners) else "simulees"
    if sizes.is_unsplit:
        yield (
            "The file is too small to split, so every design was tested on all of it. The figures flatter "
            "the winner a little, but it meets the limits beyond doubt, by a margin that allows for the "
            "search."
        )
    else:
        yield f"The figures come from {who} that the search never saw, and meet the limits beyond doubt."
    places = f"{folder} and {tables.folder}" if publisher.takes_the_folder else tables.folder
    yield f"The study is {publisher.file}, and its tables are under {places}."
    methods = (cell.values.get(Key("test", kind)) for cell in winners for kind in ("selector", "stop"))
    for name in dict.fromkeys(method for method in methods if method in winners[0].study.file.objects):
        yield f'To run that study, save the function {name} in a file, and name it there as "rules.py:name".'
