"""Writes the files of an export."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from cct.errors import InputError
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import BLUEPRINT, Limit
from sweep.analysis.lookup import CHOSEN, Chosen, Named, design_named
from sweep.analysis.verdicts import Samples, Verdict, first_beyond_doubt, verdicts
from sweep.handoff.cases import MAX_TREE_TESTS, cases, draws_at_random, tree
from sweep.handoff.specification import FORMAT, accommodations, own_scores, panel_rows, specification
from sweep.store.conditions import ConditionRecord, Delivered, NotDelivered
from sweep.store.index import Index
from sweep.store.runs import Run, versions
from sweep.store.storage import Address, Location
from sweep.store.store import storage_at
from sweep.tables.bank_columns import bank_csv
from sweep.text.tables import Printed, csv_text

DESIGN = "design.json"


@dataclass(frozen=True, repr=False)
class Export(Printed):
    """The result of `sweep export`: the files written for one condition, and notes for the user."""

    folder: Location
    condition: str
    files: tuple[str, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(
            [f"The design {self.condition} is in {self.folder}: {', '.join(self.files)}.", *self.notes]
        )


def export_design(designs: ResultsByDesign, named: Named, require: Sequence[str], folder: Location) -> Export:
    """Writes into `folder` all that a delivery system needs to give the named design.

    Raises InputError unless the design meets, beyond doubt, any blueprint and the limits: those in `require`,
    or else those that it was tuned to.
    """
    results, limits = designs.results, designs.limits(require)
    if results.record.is_withdrawn:
        raise InputError(
            f"{results.folder} shows the winner of an earlier search, and the latest sweep tune found none; "
            "to export that winner, run its search again, which computes nothing"
        )
    chosen = design_named(designs, named or CHOSEN, require)
    id = _draw_within_limits(designs, chosen, limits)
    test = _delivered(results.run, results.conditions[id or chosen.condition])
    found = [judged for judged in designs.verdicts(chosen.design, limits, chosen.tail) if judged.applies]
    _check_limits(chosen.condition, found)
    if id is None:
        raise InputError(
            f"the design {chosen.condition} was not exported. It meets the limits on average over its draws, "
            "but each has another bank, and none that could be meant meets them beyond doubt by itself"
        )
    texts = {"bank.csv": bank_csv(test.bank), "cases.csv": csv_text(cases(test))}
    if test.condition.panels:
        texts["panel.csv"] = csv_text(panel_rows(test))
    notes = list(map(str, found))
    notes += (
        f"Run the study again: {why}." for why in dict.fromkeys(results.conditions[id].outdated.values())
    )
    if designs.draws > 1:
        notes.append(f"Its bank, and all that was fitted, are those of draw {test.condition.draw}.")
    if (scores := own_scores(test)) is not None:
        texts["scores.csv"] = csv_text(scores)
    if (reason := _without_tree(test)) is None and (nodes := tree(test)) is not None:
        texts["tree.csv"] = csv_text(nodes)
    else:
        notes.append(f"There is no tree.csv, because {reason or f'over {MAX_TREE_TESTS:,} tests can occur'}.")
    heading = {"format": FORMAT, "cct-sweep": versions()["cct-sweep"], "study": results.name, "condition": id}
    files = {
        DESIGN: _json(
            heading | specification(test, designs.wording) | accommodations(results.conditions[id])
        ).encode()
    } | {name: text.encode("utf-8-sig") for name, text in texts.items()}
    _write(folder, files)
    return Export(folder, id, tuple(files), tuple(notes))


def _delivered(run: Run, condition: ConditionRecord) -> Delivered:
    if condition.reality.calibration_n is not None:
        raise InputError(
            "this design's parameters are simulated estimates, which no real test should use; export one "
            "without reality.calibration_n"
        )
    if (test := condition.test).methods.selector.at_true_theta:
        raise InputError(f"{test.selector} selects at the true theta, which no real test knows")
    fitted = Index(run.store, run.record.results_version).fitted(condition.id)
    try:
        return condition.delivered(run.record.seed, fitted)
    except NotDelivered as error:
        raise InputError(
            f"{error}; run {'sweep tune' if run.record.is_tuned else 'the study'} again"
        ) from None


def _draw_within_limits(designs: ResultsByDesign, chosen: Chosen, limits: Sequence[Limit]) -> str | None:
    """Only one bank is handed over. Where the draws have other banks, that one must meet the limits too."""
    ids = designs.conditions_of(chosen.design)
    draws = dict(zip(ids, (designs.members[chosen.design] >= 0).nonzero()[0].tolist(), strict=True))
    if len({designs.results.conditions[id].inputs.bank for id in ids}) == 1:
        return chosen.condition

    def alone(id: str) -> Samples:
        return designs.samples_of(chosen.design, draws[id])

    if not any(designs.sample(design).premises.is_drawn for design in designs.in_scenarios(chosen.design)):
        return first_beyond_doubt(chosen.conditions, alone, limits)[0]
    # One draw of a departure is never beyond doubt, so its estimates are all that can be asked.
    return next(
        (id for id in chosen.conditions if all(judged.meets for judged in verdicts(alone(id), limits))), None
    )


def _check_limits(id: str, found: Sequence[Verdict]) -> None:
    if not (unmet := [judged for judged in found if not judged.is_met]):
        return
    advice = "Loosen the limits, or settle a doubt with more simulees or draws"
    if any(judged.limit.is_blueprint for judged in unmet):
        advice += f'; "{BLUEPRINT.metric}>=0" waives the blueprint'
    raise InputError(f"the design {id} was not exported. {' '.join(map(str, unmet))} {advice}")


def _without_tree(test: Delivered) -> str | None:
    if test.test.is_planned:
        return "a blueprint's test is not fixed by its answers alone"
    return "the test draws at random" if draws_at_random(test) else None


def _json(content: dict[str, object]) -> str:
    """A line for each key, as a line for each number would bury the settings."""
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _write(folder: Location, files: dict[str, bytes]) -> None:
    """A hand-off may be in use, so only an identical file is ever written over."""
    storage = storage_at(folder)
    if isinstance(folder, Address):
        storage.check_reachable()
    for name in files:
        if storage.read(name) not in (None, files[name]):
            raise InputError(f"{folder / name} exists already, and differs; give --out another folder")
    storage.check_free(files, lambda name: storage.entry(name) is not None)
    try:
        # Last the one that makes it an export, so that a folder with it has the rest.
        storage.write({name: files[name] for name in sorted(files, key=DESIGN.__eq__)})
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}; give --out another folder"
        ) from None
