"""Crosses a study's factors into conditions, and checks every one before any work starts."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, TypeVar

from cct.bank import Bank
from cct.calibrate import check_population
from cct.condition import Condition
from cct.declare import Section
from cct.errors import InputError, located
from cct.generate import generate, sample
from cct.settings import DEFAULT_SIMULEES, BankSettings, SimuleeSettings, TestSettings
from sweep import identity
from sweep.inputs.banks import read_bank
from sweep.inputs.examinees import Examinees, read_examinees
from sweep.study import Study

MAX_CELLS = 1_000_000
MAX_DRAWN_ITEMS = 5_000_000  # over all generated and sampled banks, which the driver holds

Cell = tuple[int, ...]  # a level of each factor
SectionType = TypeVar("SectionType", bound=Section)


@dataclass(frozen=True, slots=True)
class Entry:
    """A condition, with its inputs and the cells that it stands for."""

    condition: Condition
    n: int
    bank: Bank
    examinees: Examinees | None
    simulee_settings: SimuleeSettings
    bank_settings: BankSettings
    cells: list[Cell]


@dataclass(frozen=True)
class Design:
    study: Study
    entries: list[Entry]  # those that share a bank and a cut are neighbours, as they share tables too


def cross(study: Study) -> Design:
    with located(study.file.place):
        size = math.prod(len(factor.levels) for factor in study.factors)
        if size > MAX_CELLS:
            raise InputError(
                f"its factors cross to {size:,} cells; the limit is {MAX_CELLS:,}. Split the study"
            )
        with _collector_paused():
            entries = _entries(study)
        if not entries:
            raise InputError("[[exclude]] drops every cell; narrow it")
    banks: dict[str, int] = {}
    cuts: dict[tuple[float, ...], int] = {}

    def work_order(entry: Entry) -> tuple[int, int]:
        bank = banks.setdefault(entry.bank.digest, len(banks))
        return bank, cuts.setdefault(entry.condition.test.all_cuts, len(cuts))

    return Design(study, sorted(entries, key=work_order))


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


def _entries(study: Study) -> list[Entry]:
    inputs = _Inputs(study)
    simulees_of = _section_by_cell(study, SimuleeSettings, lambda settings: None)
    bank_of = _section_by_cell(study, BankSettings, inputs.bank)
    test_of = _section_by_cell(study, TestSettings, identity.test_part)
    entries: dict[str, Entry] = {}
    for cell in _cells(study):
        who, _ = simulees_of(cell)
        bank_settings, (bank, bank_part) = bank_of(cell)
        test, test_part = test_of(cell)
        examinees, n, simulees_part = inputs.simulees(who, bank_settings)
        id = identity.condition_id(study.seed, bank_part, simulees_part, test_part)
        if id not in entries:
            theta = None if examinees else who.theta
            condition = Condition(id, study.seed, bank_settings.draw, theta, who.responses != "common", test)
            check_population(condition)
            entries[id] = Entry(condition, n, bank, examinees, who, bank_settings, [])
        entry = entries[id]
        for one, other in (
            (entry.bank_settings.file, bank_settings.file),
            (entry.simulee_settings.file, who.file),
        ):
            if one != other:
                raise InputError(f"the files {one} and {other} hold the same values; remove one")
        entry.cells.append(cell)
    return list(entries.values())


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


class _Inputs:
    """Reads or generates each bank and each file of examinees once."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._drawn_items = 0
        self.bank = cache(self._bank)
        self.simulees = cache(self._simulees)
        self._read_bank = cache(read_bank)
        self._read_examinees = cache(read_examinees)
        self._generate = cache(generate)

    def _whole_bank(self, settings: BankSettings) -> Bank:
        if settings.file is not None:
            return self._read_bank(self._study.path(settings.file), settings.scaling, settings.model)
        try:
            return self._generate(settings, self._study.seed)
        except InputError as error:
            raise InputError(
                f"[bank] draws a value out of range, so narrow its distribution: {error}"
            ) from None

    def _bank(self, settings: BankSettings) -> tuple[Bank, str]:
        self._drawn_items += (settings.size or 0) + (settings.sample or 0)
        if self._drawn_items > MAX_DRAWN_ITEMS:
            raise InputError(
                f"its banks hold over {MAX_DRAWN_ITEMS:,} items in all; use fewer draws or sizes"
            )
        bank = self._whole_bank(settings)
        if settings.sample is not None:
            with located("[bank]"):
                bank = sample(bank, settings.sample, self._study.seed, settings.draw)
        return bank, identity.bank_part(settings, bank)

    def _simulees(self, who: SimuleeSettings, bank: BankSettings) -> tuple[Examinees | None, int, str]:
        if who.file is None:
            return None, who.n or DEFAULT_SIMULEES, identity.simulees_part(who, None)
        path = self._study.path(who.file)
        examinees = self._read_examinees(path, self._whole_bank(bank))
        with located(path):
            examinees.check_answers_reach(self.bank(bank)[0])
        if (who.n or 0) > len(examinees):
            raise InputError(
                f"simulees.n is {who.n}, but {who.file} has {len(examinees)} rows; lower or omit n"
            )
        return examinees, who.n or len(examinees), identity.simulees_part(who, examinees)
