"""Crosses a study's factors into conditions, and checks every one before any work starts."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from operator import attrgetter
from typing import Any, TypeVar

from cct.bank import Bank
from cct.calibrate import check_population
from cct.condition import Condition
from cct.declare import Section
from cct.errors import InputError, located
from cct.settings import BankSettings, SimuleeSettings, TestSettings
from sweep import identity
from sweep.inputs.examinees import Examinees
from sweep.inputs.loader import Loader, OwnRule
from sweep.study import Key, Study

MAX_CELLS = 1_000_000

Cell = tuple[int, ...]  # a level of each factor
SectionType = TypeVar("SectionType", bound=Section)


@dataclass(frozen=True, slots=True)
class Entry:
    """A condition, with its inputs and the cells that it stands for."""

    condition: Condition
    n: int
    bank: Bank
    examinees: Examinees | None
    own_rule: OwnRule | None
    scaling: float
    simulee_settings: SimuleeSettings
    bank_settings: BankSettings
    cells: list[Cell]

    def applies(self, key: Key) -> bool:
        sections = {
            "simulees": self.simulee_settings,
            "bank": self.bank_settings,
            "test": self.condition.test,
        }
        return key.setting.when is None or key.setting.when.holds(sections[key.table])


@dataclass(frozen=True)
class Design:
    study: Study
    entries: list[Entry]  # those that share a bank and a cut are neighbours, as they share tables too
    notes: list[str]  # what a user should know of how the study was understood


def cross(study: Study) -> Design:
    loader = Loader(study.file, study.seed)
    with located(study.file.place):
        size = math.prod(len(factor.levels) for factor in study.factors)
        if size > MAX_CELLS:
            raise InputError(
                f"its factors cross to {size:,} cells; the limit is {MAX_CELLS:,}. Split the study"
            )
        with _collector_paused():
            entries = _entries(study, loader)
        if not entries:
            raise InputError("[[exclude]] drops every cell; narrow it")
    banks: dict[str, int] = {}
    cuts: dict[tuple[float, ...], int] = {}

    def work_order(entry: Entry) -> tuple[int, int]:
        bank = banks.setdefault(entry.bank.digest, len(banks))
        return bank, cuts.setdefault(entry.condition.test.all_cuts, len(cuts))

    return Design(study, sorted(entries, key=work_order), [*loader.notes, *_idle_settings(study, entries)])


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large design is many small objects that all survive, so there is no garbage to look for."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _entries(study: Study, loader: Loader) -> list[Entry]:
    simulees_of = _section_by_cell(study, SimuleeSettings, lambda settings: None)
    bank_of = _section_by_cell(
        study, BankSettings, lambda settings: (*loader.bank(settings), loader.scaling(settings))
    )
    test_of = _section_by_cell(study, TestSettings, identity.test_part)
    entries: dict[str, Entry] = {}
    for cell in _cells(study):
        who, _ = simulees_of(cell)
        bank_settings, (bank, bank_part, scaling) = bank_of(cell)
        test, test_part = test_of(cell)
        examinees, n, simulees_part = loader.simulees(who, bank_settings)
        rule = loader.own_rule(bank, test) if test.has_own_rule else None
        id = identity.condition_id(
            study.seed, bank_part, simulees_part, test_part + (rule.digest if rule else "")
        )
        theta = None if examinees else who.theta
        condition = Condition(id, study.seed, bank_settings.draw, theta, who.responses != "common", test)
        entry = Entry(condition, n, bank, examinees, rule, scaling, who, bank_settings, [])
        if (first := entries.setdefault(id, entry)) is entry:
            _check(entry)
        else:
            _check_same_sources(first, entry)
        first.cells.append(cell)
    return list(entries.values())


def _check(entry: Entry) -> None:
    check_population(entry.condition)
    if entry.examinees:
        with located(entry.simulee_settings.file):
            entry.examinees.check_classes(len(entry.condition.test.all_cuts))


def _check_same_sources(one: Entry, other: Entry) -> None:
    """Two files or rules with the same values are two equal levels."""
    for name in map(attrgetter, ("bank_settings.file", "simulee_settings.file", "condition.test.selector")):
        if name(one) != name(other):
            raise InputError(f"{name(one)} and {name(other)} give the same values; remove one")


def _idle_settings(study: Study, entries: list[Entry]) -> Iterator[str]:
    written = [*study.fixed, *(key for factor in study.factors for key in sorted(factor.keys))]
    for key in dict.fromkeys(written):
        if key.setting.when and not any(entry.applies(key) for entry in entries):
            yield f"{key} has no effect here. It applies when: {key.setting.when.description}."


def _cells(study: Study) -> Iterator[Cell]:
    for cell in product(*(range(len(factor.levels)) for factor in study.factors)):
        if not any(all(cell[at] in levels for at, levels in rule.items()) for rule in study.exclusions):
            yield cell


def _section_by_cell(
    study: Study, section: type[SectionType], derive: Callable[[SectionType], Any]
) -> Callable[[Cell], tuple[SectionType, Any]]:
    """Builds a section, and what derives from it, once for each combination of the factors that touch it."""

    def own(values: dict[Any, Any]) -> dict[str, Any]:
        return {key.name: value for key, value in values.items() if key.table == section.table}

    fixed = own(study.fixed)
    levels = {at: [own(level.values) for level in factor.levels] for at, factor in enumerate(study.factors)}
    touching = [at for at in levels if any(levels[at])]

    @cache
    def build(chosen: Cell) -> tuple[SectionType, Any]:
        values = dict(fixed)
        for at, level in zip(touching, chosen, strict=True):
            values |= levels[at][level]
        settings = section.of(values)
        return settings, derive(settings)

    return lambda cell: build(tuple([cell[at] for at in touching]))
