"""Gathers a study's inputs, reading or generating each once.

`Loader` gives the banks, examinees, blueprints and own rules. It leaves what [reality] needs to `Departures`,
subgroups and response times to `Candidates`, and forms and panels to `Lists`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cct.arrays import Bools
from cct.blueprint.blueprint import Blueprint
from cct.errors import InputError, located, unknown
from cct.irt.bank import Bank, sample
from cct.irt.calibration import estimated
from cct.irt.content import areas_of
from cct.settings import DEFAULT_SIMULEES, BankSettings, RealitySettings, SimuleeSettings, TestSettings
from cct.settings.reality import AT_RANDOM, MOST_EXPOSED
from cct.settings.simulees import ALL, HELD_OUT
from cct.simulation.condition import Reality, check_no_other_items, matched_truth
from sweep.design import identity
from sweep.design.blueprints import Blueprints, items_meeting
from sweep.design.candidates import Candidates
from sweep.design.lists import Listed, Lists, to_assemble
from sweep.design.own_rules import OwnRules
from sweep.design.study_file import StudyFile
from sweep.inputs.banks import BankFile, read_bank
from sweep.inputs.examinees import Examinees, read_examinees
from sweep.inputs.layouts import Naming
from sweep.text.quantities import counted


class Departure(NamedTuple):
    """What a condition's [reality] comes to on one bank, with its part of the condition's id."""

    bank: Bank  # that the test uses
    reality: Reality
    id_part: str


class Loader:
    """Reads or generates each input of a study once, however many conditions use it.

    Its attributes `bank`, `simulees`, `with_areas`, `areas` and `departure` are functions that
    remember their results.
    """

    def __init__(self, file: StudyFile, seed: int) -> None:
        self._file, self._seed = file, seed
        # How the files were understood, in order and without repeats.
        self.notes: dict[str, None] = dict.fromkeys(file.remarks)
        self.bank, self.simulees = cache(self._bank), cache(self._simulees)
        self._half = cache(Examinees.half)
        self._bank_file, self._examinees = cache(self._read_bank), cache(self._read_examinees)
        self._generate, self.own_rules = cache(BankSettings.generate), OwnRules(file)
        self.with_areas, self.areas = cache(self._with_areas), cache(areas_of)
        self.departure = Departures(seed, self.bank_file, self.notes).of
        self.blueprints = Blueprints(file, self._whole_bank, self.bank_file, self.notes)
        self.candidates = Candidates(seed, self.bank_file)
        self._lists = Lists(file, self.notes)

    def _read_bank(self, settings: BankSettings) -> BankFile:
        file = read_bank(settings, self._file.source)
        is_usual = file.usual_scaling in (None, file.scaling)
        unusual = "" if is_usual else f", not that layout's usual {file.usual_scaling:g}"
        what = f"{counted(len(file.bank), 'item')} ({file.models_text}) in the layout of {file.layout}"
        self.notes[" ".join([f"{settings.file}: {what}; D = {file.scaling:g}{unusual}.", *file.remarks])] = (
            None
        )
        return file

    def bank_file(self, settings: BankSettings) -> BankFile | None:
        """The bank's file as it was read, which every draw and sample shares; None for a generated bank."""
        return None if settings.file is None else self._bank_file(replace(settings, sample=None, draw=1))

    def scaling(self, settings: BankSettings) -> float:
        """The bank's scaling constant D: as its file was read, or else as it is set, or else 1."""
        return file.scaling if (file := self.bank_file(settings)) else settings.scaling or 1.0

    def _whole_bank(self, settings: BankSettings) -> Bank:
        if file := self.bank_file(settings):
            return file.bank
        with located("[bank] draws a value out of range, so narrow its distribution"):
            return self._generate(replace(settings, sample=None), self._seed)

    def _bank(self, settings: BankSettings) -> tuple[Bank, str]:
        """With its part of the condition's id."""
        bank = self._whole_bank(settings)
        if settings.sample is not None:
            with located("[bank]"):
                bank = sample(bank, settings.sample, self._seed, settings.draw)
        return bank, identity.bank_part(settings, bank)

    def _with_areas(self, settings: BankSettings, column: str) -> Bank:
        file, bank = self.bank_file(settings), self.bank(settings)[0]
        if file is None:
            raise InputError("test.content_column needs a bank file; a generated bank takes bank.areas")
        with located(settings.file):
            return replace(bank, content=file.with_content(column).content[bank.origin])

    def _read_examinees(self, who: SimuleeSettings, bank: Bank, naming: Naming) -> Examinees:
        assert who.file is not None
        examinees = read_examinees(self._file.source(who.file), bank, who, naming)
        self.notes[f"{who.file}: {examinees.reading}"] = None
        return examinees

    def _simulees(self, who: SimuleeSettings, bank: BankSettings) -> tuple[Examinees | None, int, str]:
        """With n, and their part of the condition's id."""
        if who.file is None:
            return None, who.n or DEFAULT_SIMULEES, identity.simulees_part(who, None)
        naming = self._naming(bank)
        with located(who.file):
            as_read = replace(who, responses="common", n=None, subset=ALL, attempts=1, retake_gain=0.0)
            examinees, rows = self._examinees(as_read, self._whole_bank(bank), naming), "rows"
            examinees.check_answers_reach(self.bank(bank)[0])
            if who.subset != ALL:
                examinees = self._half(examinees, self._seed, is_held_out=who.subset == HELD_OUT)
                rows = f"rows in its {who.subset} half"
            if (who.n or 0) > (size := len(examinees)):
                raise InputError(f"simulees.n is {who.n}, but it has {size} {rows}; lower or omit n")
        return examinees, who.n or len(examinees), identity.simulees_part(who, examinees)

    def listed(
        self,
        test: TestSettings,
        bank: Bank,
        settings: BankSettings,
        blueprint: Blueprint | None,
        form: tuple[int, ...],
    ) -> Listed:
        """The form or the panel that this test gives, matched to the bank's items.

        Where a blueprint is enforced, `form` is a longest test that meets it.
        """
        if test.assembles:
            return to_assemble(test, bank, blueprint if test.is_enforced else None, form)
        return self._lists.of(test, bank, self._naming(settings), settings.encoding)

    def _naming(self, settings: BankSettings) -> Naming:
        return file.naming if (file := self.bank_file(settings)) else Naming()


class Departures:
    """Gathers what a condition's [reality] needs: its true file, its estimates and which items may leak."""

    def __init__(
        self, seed: int, bank_file: Callable[[BankSettings], BankFile | None], notes: dict[str, None]
    ) -> None:
        self._seed, self._bank_file, self._notes = seed, bank_file, notes
        self.of, self._estimated = cache(self._of), cache(estimated)

    def _of(self, settings: RealitySettings, bank: Bank, bank_settings: BankSettings) -> Departure:
        file, draw = self._bank_file(bank_settings), bank_settings.draw
        truth = bank if settings.file is None else self._truth(settings, bank, bank_settings, file)
        with located("reality.leak_items"):
            may_leak = _may_leak(text, bank, file) if (text := settings.leak_filter) else None
        reality = Reality.of(settings, truth, may_leak, seed=self._seed, draw=draw)
        with located("[reality]"):
            used = self._estimated(bank, n, self._seed, draw) if (n := settings.calibration_n) else bank
        return Departure(used, reality, identity.reality_part(settings, bank, truth, may_leak))

    def _truth(
        self, settings: RealitySettings, bank: Bank, bank_settings: BankSettings, file: BankFile | None
    ) -> Bank:
        true_file = self._bank_file(_reading(settings, bank_settings))
        assert true_file is not None
        with located(settings.file):
            _check_ids_are_real(true_file, file)
            truth = matched_truth(bank, true_file.bank)
            ids = file.naming.file_order if file else map(str, range(1, (bank_settings.size or 0) + 1))
            check_no_other_items(set(ids), true_file.bank)
        if file and "none" in (file.naming.numbering, true_file.naming.numbering):
            self._notes[
                f"{settings.file}: it or the bank has no ids, so their items are matched by row number."
            ] = None
        return truth


def _reading(settings: RealitySettings, bank: BankSettings) -> BankSettings:
    """The true file is read as the bank's is, unless [reality] says how."""
    reading = BankSettings(model=settings.model, layout=settings.layout, columns=settings.columns)
    if reading == BankSettings() and bank.file is not None:
        reading = BankSettings(model=bank.model, layout=bank.layout, columns=bank.columns)
    scaling = settings.scaling or bank.scaling
    reading = replace(reading, sheet=settings.sheet, encoding=settings.encoding, step_file=settings.step_file)
    return replace(reading, file=settings.file, scaling=scaling, where=settings.where)


def _check_ids_are_real(true_file: BankFile, file: BankFile | None) -> None:
    """Row numbers may stand for ids only if each column that could hold ids is the same in both."""
    columns = file.columns if file else {}
    for table, naming in (("reality", true_file.naming), ("bank", file.naming if file else Naming())):
        if any(
            name not in columns or columns[name] != true_file.columns.get(name)
            for name in naming.possible_ids
        ):
            doubt = naming.doubt_text.replace("bank.columns", f"{table}.columns")
            raise InputError(doubt.replace("the bank's", "its") if table == "reality" else doubt)


def _may_leak(text: str, bank: Bank, file: BankFile | None) -> Bools:
    if text.replace("-", "").replace("_", "").replace(" ", "").isalpha():
        raise unknown("choice", text, (AT_RANDOM, MOST_EXPOSED, "a filter such as \"content == 'algebra'\""))
    return items_meeting(text, bank, file)
