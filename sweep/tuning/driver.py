"""Tunes a study: checks it, searches and confirms each cell, and publishes the winners."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from cct.errors import InputError, located
from cct.settings import FULL_BANK, SEARCH
from sweep.design.crossing import CrossedStudy, cross
from sweep.design.loader import Loader
from sweep.design.study import Key, Study
from sweep.design.wording import Wording
from sweep.execution.evaluator import Evaluator
from sweep.execution.executors import check_choice
from sweep.execution.origin import check_same_study
from sweep.execution.progress import Progress
from sweep.metrics.summary import AGREEMENT, EXPECTED
from sweep.store.folder import Store
from sweep.text.quantities import counted
from sweep.tuning.answer import Tuning
from sweep.tuning.batches import Batches
from sweep.tuning.cells import TunedCell, tuned_cells
from sweep.tuning.checks import check_cell
from sweep.tuning.confirmation import confirm
from sweep.tuning.describing import remarks, winners_table
from sweep.tuning.goal import Goal, parse_goal
from sweep.tuning.publishing import Publisher
from sweep.tuning.search import Search
from sweep.tuning.sizes import Sizes, confirmation_n
from sweep.tuning.tuned_file import tuned_study


def tune_study(
    study: Study, folder: Path, progress: Progress, *, workers: int | None = None, ray: str | None = None
) -> Tuning:
    check_choice(workers, ray)
    loader = Loader(study.file, study.seed)
    with located(study.file.place):
        written = parse_goal(study)
        cells = tuned_cells(study, written, loader)
        for cell in cells:
            check_cell(cell, written)
        cuts = {len(cell.example(SEARCH).condition.test.all_cuts) for cell in cells}
        Wording.of(study.file.content).check_cuts(cuts)
    twins = EXPECTED if all(cell.example(SEARCH).condition.has_p_wrong for cell in cells) else {}
    goal, n, store = written.renamed(twins), confirmation_n(cells), Store(folder)
    sizes = {cell: Sizes(cell, n) for cell in cells}
    columns = list(dict.fromkeys([*goal.columns, "mean_length", twins.get("error_rate", "error_rate")]))
    publisher = Publisher(study, store, progress)
    with store.writing(), closing(Evaluator(store, progress, workers=workers, ray=ray)) as evaluator:
        check_same_study(_as_run(study, loader), store, evaluator.index)
        publisher.check_room()
        for note in [*loader.notes, f"{study.name}: tuning {counted(len(cells), 'cell')}."]:
            progress.say(note)
        batches = Batches(evaluator, columns, progress)
        found = batches.run("Round", {cell: Search(cell, goal, sizes[cell]).steps() for cell in cells})
        attempts = {cell: confirm(found[cell], goal, sizes[cell].confirmation) for cell in cells}
        outcomes = batches.run("Confirmation", attempts)
        winners = {cell: one.trial.point for cell, one in outcomes.items() if one.trial and one.is_winner}
        if winners:
            publisher.publish(tuned_study(study, winners, n), written, evaluator.index)
        else:
            publisher.withdraw()
    notes = [remark for cell, outcome in outcomes.items() for remark in remarks(cell, outcome, goal)]
    notes += [*_on_method(cells, written, goal), *_on_files(list(winners), publisher, folder)]
    return Tuning(
        winners_table(outcomes, goal, columns),
        file=publisher.file if winners else None,
        folder=publisher.own_store.folder if winners else None,
        simulees=batches.simulees,
        heading=f"The {written}, from {counted(batches.simulees, 'simulee')}.",
        searched=tuple(one.key.column for one in goal.ranges),
        notes=tuple(notes),
    )


def _as_run(study: Study, loader: Loader) -> CrossedStudy:
    """With no conditions where it cannot run, as when only [tune] gives max_items."""
    try:
        return cross(study, loader)
    except InputError:
        return CrossedStudy(study, [], [])


def _on_method(cells: Sequence[TunedCell], written: Goal, goal: Goal) -> Iterator[str]:
    if swapped := [name for name in written.columns if name not in goal.columns]:
        twins = " and ".join(f"{EXPECTED[name]} for {name}" for name in swapped)
        yield f"The search used {twins}: the same quantity, with less noise."
    if (draws := max(len(cell.draws) for cell in cells)) > 1:
        yield f"The limits hold for the mean over the {draws} draws, not for each draw or for other banks."
    if any((one := cell.example(SEARCH).examinees) and one.truth == FULL_BANK for cell in cells):
        yield AGREEMENT


def _on_files(winners: Sequence[TunedCell], publisher: Publisher, folder: Path) -> Iterator[str]:
    tables = publisher.own_store
    if not winners:
        if tables.exists():
            yield f"The winners' tables under {folder} are still those of an earlier search."
        return
    who = "held-out examinees" if all(cell.has_file for cell in winners) else "simulees"
    yield f"The figures come from {who} that the search never saw, and meet the limits beyond doubt."
    places = f"{folder} and {tables.folder}" if publisher.takes_the_folder else tables.folder
    yield f"The study is {publisher.file}, and its tables are under {places}."
    methods = (cell.values.get(Key("test", kind)) for cell in winners for kind in ("selector", "stop"))
    for name in dict.fromkeys(one for one in methods if one in winners[0].study.file.objects):
        yield f'To run that study, save the function {name} in a file, and name it there as "rules.py:name".'
