"""Puts each blueprint of a study to its bank, and finds that a test can meet it.

It also gives the columns that a rule, or any other filter on a bank's items, can name.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Bools, Ints
from cct.blueprint.assembly import LISTED_RULES, longest_form, rules_against
from cct.blueprint.blueprint import NO_SET, Blueprint, Rule
from cct.errors import InputError, located
from cct.irt.bank import Bank
from cct.irt.content import PROPORTIONAL
from cct.settings import BankSettings, TestSettings
from cct.simulation.subgroups import Subgroup
from sweep.design.study_file import StudyFile
from sweep.inputs.banks import USUAL_SET_COLUMN, BankFile, read_set_attributes
from sweep.inputs.blueprints import Units, own_length, read_lines, rules_of
from sweep.inputs.cells import Column
from sweep.inputs.filters import Filter, Lookup
from sweep.inputs.table import find_column, named_column
from sweep.text.quantities import counted

LISTED_REMARKS = 3  # on the rows of one blueprint; any more are only counted


class _Sources(NamedTuple):
    """The settings of [test] that say what the blueprint is."""

    file: str | None
    set_column: str | None
    is_proportional: bool


class Blueprints:
    """Reads each blueprint of a study once, and builds it for each bank that it is used with."""

    def __init__(
        self,
        study: StudyFile,
        whole_bank: Callable[[BankSettings], Bank],
        bank_file: Callable[[BankSettings], BankFile | None],
        notes: dict[str, None],
    ) -> None:
        self._study, self._whole_bank, self._bank_file, self._notes = study, whole_bank, bank_file, notes
        self._lines = cache(lambda file, encoding: read_lines(study.beside_bank(file, encoding, notes)))
        self._rules, self._blueprint, self._form = cache(self._read), cache(self._build), cache(_form)
        self._limiting = cache(rules_against)

    def of(self, test: TestSettings, bank: Bank, settings: BankSettings) -> tuple[Blueprint, tuple[int, ...]]:
        """The test's blueprint on this bank, and the rows of a longest test that meets it.

        The rows are empty where the blueprint is only audited. Where it is enforced and no test can meet it,
        this raises InputError.
        """
        sources = _Sources(test.blueprint, test.set_column, test.blueprint_counts == PROPORTIONAL)
        whole = replace(settings, sample=None, draw=1 if settings.file else settings.draw)
        blueprint = self._blueprint(sources, whole, bank.origin.astype(np.int64).tobytes())
        if not test.is_enforced:
            return blueprint, ()
        if sources.is_proportional and test.blueprint:
            self._check_own_length(sources, whole)
        # As a listed form may, the best one can be shorter than max_items.
        lengths = (
            min(length, len(bank)) for length in (1 if test.lists_items else test.shortest, test.longest)
        )
        form = self._form(blueprint, *lengths, test.blueprint)
        if len(form) < min(test.longest, len(bank)):
            names = ", ".join(self._limiting(blueprint, len(form) + 1)[:LISTED_RULES])
            self._note(
                f"{test.blueprint}: no test that meets it has over {counted(len(form), 'item')}, whatever "
                f"max_items allows, because of {names}."
            )
        if blueprint.ranks.any() and test.blueprint_counts == PROPORTIONAL and test.shortest < len(form):
            self._note(
                f"{test.blueprint}: under its Order rule, a test's length is nearly fixed once its first "
                "group is given. Only a test that is settled by then, and past min_items, can be much "
                "shorter than max_items."
            )
        return blueprint, form

    def within_pool(
        self, subgroup: Subgroup, blueprint: Blueprint, test: TestSettings, longest: int
    ) -> Subgroup:
        """Gives the subgroup a longest test from its pool that meets the blueprint, or raises InputError."""
        if subgroup.pool is None:
            return subgroup
        place = f"subgroup.{subgroup.settings.name}.items"
        form = self._form(blueprint, min(test.shortest, longest), longest, place, subgroup.pool.has.tobytes())
        if len(form) < longest:
            self._note(
                f"{place}: no test of these that meets the blueprint has over {counted(len(form), 'item')}."
            )
        return replace(subgroup, pool=subgroup.pool._replace(form=form))

    def _check_own_length(self, sources: _Sources, whole: BankSettings) -> None:
        """Counts that contradict each other would otherwise pass, once they are rounded outward."""
        length, items = (
            round(own_length(self._lines(sources.file, whole.encoding))),
            len(self._whole_bank(whole)),
        )
        if length <= items:
            blueprint = self._blueprint(sources, whole, np.arange(items, dtype=np.int64).tobytes())
            self._form(blueprint, length, length, f"{sources.file}, at its own length")

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _build(self, sources: _Sources, settings: BankSettings, kept: bytes) -> Blueprint:
        rules, set_of, set_names = self._rules(sources, settings)
        with located(sources.file or "test.set_column"):
            return Blueprint.of(rules, set_of, set_names, np.frombuffer(kept, np.int64))

    def _read(self, sources: _Sources, settings: BankSettings) -> tuple[list[Rule], Ints, list[str]]:
        """On the whole bank, so that a rule need not match an item of every sample."""
        bank, file = self._whole_bank(settings), self._bank_file(settings)
        columns, set_column, remarks = item_columns(bank, file), sources.set_column, list[str]()
        with located(sources.file):
            lines = self._lines(sources.file, settings.encoding) if sources.file else []
            on_sets = [line.place for line in lines if line.is_on_sets or line.is_per_set]
            if on_sets and not set_column:
                if file is None or find_column(list(file.columns), USUAL_SET_COLUMN) is None:
                    raise InputError(f"{on_sets[0]} is about sets; name their column in test.set_column")
                set_column = USUAL_SET_COLUMN
        with located("test.set_column"):
            set_of, names = _sets_of(columns(set_column)) if set_column else (np.full(len(bank), NO_SET), [])
        is_narrowed = settings.where is not None
        of_sets = self._set_columns(settings, set_column, names)
        sets = Units("set", len(names), of_sets, is_narrowed, self._all_sets(settings, file, set_column))
        with located(sources.file):
            items = Units(
                "item", len(bank), columns, is_narrowed, file.unfiltered if file else None, set_column
            )
            rules = rules_of(
                lines, items, sets, set_of, remarks.append, is_proportional=sources.is_proportional
            )
        if sources.file:
            in_sets = f", and {counted(len(names), 'set')} by {set_column}" if names else ""
            self._note(f"{sources.file}: {counted(len(rules), 'rule')}{in_sets}.")
        for remark in remarks[:LISTED_REMARKS]:
            self._note(f"{sources.file}: {remark}.")
        if unlisted := len(remarks[LISTED_REMARKS:]):
            self._note(f"{sources.file}: such remarks on {counted(unlisted, 'more row')} are left out.")
        return rules, set_of, names

    def _all_sets(
        self, settings: BankSettings, file: BankFile | None, set_column: str | None
    ) -> Lookup | None:
        """Their columns, with those of the sets whose items were all left out of the bank."""
        if file is None or set_column is None:
            return None
        columns = cache(lambda: self._set_columns(settings, set_column, file.unfiltered(set_column).levels()))
        return lambda name: columns()(name)

    def _set_columns(self, settings: BankSettings, set_column: str | None, names: list[str]) -> Lookup:
        columns = dict.fromkeys(filter(None, (set_column, "id")), names)
        if set_column and settings.set_attributes:
            with located(settings.set_attributes):
                file = self._study.beside_bank(settings.set_attributes, settings.encoding, self._notes)
                columns = read_set_attributes(file, set_column, names) | columns

        @cache
        def column(name: str) -> Column:
            if settings.set_attributes is None and find_column(list(columns), name) is None:
                raise InputError(f"the sets have no column {name}; give theirs in bank.set_attributes")
            return Column.of(list(columns.values())[named_column(list(columns), name)])

        return column


def item_columns(bank: Bank, file: BankFile | None) -> Lookup:
    """Looks up a column that a filter on the bank's items can name.

    The file's other columns and attributes come first, and then the bank's own ids and parameters.
    """
    ours = {"id": bank.ids, "model": bank.models, "content": bank.content}
    ours |= {name: getattr(bank, name) for name in ("a", "b", "c", "upper")}
    others = file.columns if file else {}

    @cache
    def column(name: str) -> Column:
        if (at := find_column(list(others), name)) is not None:
            texts = list(others.values())[at]
            return Column.of([texts[row] for row in bank.origin])
        known = [*ours, *others]
        return Column.of(list(map(str, ours[known[named_column(known, name)]].tolist())))

    return column


def items_meeting(text: str, bank: Bank, file: BankFile | None) -> Bools:
    """Which items meet a filter on those columns. It raises InputError if none does."""
    meets = np.array(Filter.parse(text).keeps(item_columns(bank, file), len(bank)))
    if not meets.any():
        raise InputError(f'no item meets "{text}"')
    return meets


def _sets_of(column: Column) -> tuple[Ints, list[str]]:
    """Each item's set, or -1 where its cell is empty; and the sets' names."""
    if not (names := column.levels()):
        raise InputError("it is empty for every item")
    return column.ranks(), names


def _form(
    blueprint: Blueprint, shortest: int, longest: int, place: str | None, pool: bytes = b""
) -> tuple[int, ...]:
    with located(place):
        has = np.frombuffer(pool, np.bool_) if pool else None
        return tuple(longest_form(blueprint, shortest, longest, has).tolist())
