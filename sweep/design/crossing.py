"""Crosses a study's factors into conditions, and checks every one before any work starts.

It also notes what may not be as the user meant it, such as a setting that has no effect.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, TypeVar

from cct.blueprint.quotas import most_areas
from cct.errors import InputError, located
from cct.settings import (
    HELD_OUT,
    BankSettings,
    RealitySettings,
    SimuleeSettings,
    SubgroupSettings,
    TestSettings,
    TimingSettings,
)
from cct.settings.declare import SettingsTable
from cct.settings.reality import AT_RANDOM, MOST_EXPOSED
from cct.simulation.condition import Condition
from cct.simulation.forms import most_items
from cct.simulation.prepare import check_table_size, table_size
from cct.simulation.subgroups import Subgroup
from sweep.design import identity
from sweep.design.lists import Listed
from sweep.design.loader import Loader
from sweep.design.planned import Cell, PlannedCondition, check_planned, check_same_sources
from sweep.design.study import Study, Wording
from sweep.inputs.examinees import Examinees
from sweep.metrics.settings import Key

MAX_CELLS = 1_000_000
MAX_DRAWN_ITEMS = 5_000_000  # over all generated and sampled banks, which the driver holds

Settings = TypeVar("Settings", bound=SettingsTable)


@dataclass(frozen=True)
class CrossedStudy:
    """A study with all its conditions, in the order in which they are to be computed."""

    study: Study
    conditions: list[
        PlannedCondition
    ]  # those that share a bank and a cut are neighbours, as they share tables too
    notes: list[str]  # what a user should know of how the study was understood


def cross(study: Study, loader: Loader | None = None) -> CrossedStudy:
    """Turns a study into its checked conditions, with notes on how it was understood.

    A `loader` that has read the study's files already will not read them again.
    """
    loader = loader or Loader(study.file, study.seed)
    with located(study.file.place):
        conditions = conditions_of(study, loader)
        Wording.of(study.file.content).check_cuts(
            {len(planned.condition.test.all_cuts) for planned in conditions}
        )
    banks: dict[str, int] = {}
    cuts: dict[tuple[float, ...], int] = {}

    def work_order(planned: PlannedCondition) -> tuple[int, int]:
        bank = banks.setdefault(planned.bank.digest, len(banks))
        return bank, cuts.setdefault(planned.condition.test.all_cuts, len(cuts))

    return CrossedStudy(
        study, sorted(conditions, key=work_order), [*loader.notes, *_notes_on(study, conditions)]
    )


def conditions_of(study: Study, loader: Loader) -> list[PlannedCondition]:
    """The distinct conditions of a study's cells, each checked, and with its inputs and its cells."""
    simulees_of = _section_by_cell(study, SimuleeSettings, lambda settings: None)
    cells = cells_of(study)
    _check_drawn_items(study, cells)
    bank_of = _section_by_cell(
        study, BankSettings, lambda settings: (*loader.bank(settings), loader.scaling(settings))
    )
    test_of = _section_by_cell(study, TestSettings, identity.test_part, loader.own_rules.declared)
    reality_of = _section_by_cell(study, RealitySettings, lambda settings: settings.departs)
    timing_of = _section_by_cell(study, TimingSettings, lambda settings: None)
    subgroups_of = _subgroups_by_cell(study)
    conditions: dict[str, PlannedCondition] = {}
    simulees: dict[tuple[int, int], tuple[Examinees | None, int, str]] = {}
    for cell in cells:
        who, _ = simulees_of(cell)
        bank_settings, (bank, bank_part, scaling) = bank_of(cell)
        test, test_part = test_of(cell)
        if who.attempts == 1 and test.repeat_items != TestSettings.repeat_items:  # which then does not apply
            test = replace(test, repeat_items=TestSettings.repeat_items)
            test_part = identity.test_part(test)
        if test.content_column is not None:
            bank = loader.with_areas(bank_settings, test.content_column)
            bank_part += bank.digest
        blueprint, form = loader.blueprints.of(test, bank, bank_settings) if test.is_audited else (None, ())
        test_part += blueprint.digest if blueprint else ""
        (reality_settings, departs), reality, as_given = reality_of(cell), None, bank
        if departs:
            bank, reality, reality_part = loader.departure(reality_settings, bank, bank_settings)
            bank_part += reality_part
        # By identity, as hashing the settings anew for each cell would be slow.
        if (pair := (id(who), id(bank_settings))) not in simulees:
            simulees[pair] = loader.simulees(who, bank_settings)
        examinees, n, simulees_part = simulees[pair]
        theta = None if examinees else who.theta
        written, subgroups, timing_settings, timing = (
            subgroups_of(cell),
            tuple[Subgroup, ...](),
            timing_of(cell)[0],
            None,
        )
        if written or (examinees and examinees.subgroup is not None):
            banks = as_given, reality.truth if reality else bank
            subgroups, theta, part = loader.candidates.subgroups(
                written, examinees or who.theta, banks, bank_settings
            )
            simulees_part += part
            if blueprint and test.is_planned:
                subgroups = tuple(
                    loader.blueprints.within_pool(each, blueprint, test, len(form)) for each in subgroups
                )
        if timing_settings.seconds is not None:
            timing, part = loader.candidates.timing(
                timing_settings, examinees or theta, as_given, bank_settings
            )
            simulees_part += part
        is_recorded = examinees is not None and examinees.answers is not None
        areas = (
            most_areas(blueprint)
            if blueprint and test.is_planned
            else len(loader.areas(bank, test.content).names)
        )
        size = table_size(
            bank, test, theta, areas=areas, follows_model=not (is_recorded or departs or written or timing)
        )
        check_table_size(size.bytes, bank)
        rule = loader.own_rules.selector(bank, test) if test.has_own_rule else None
        listed = (
            loader.listed(test, bank, bank_settings, blueprint, form)
            if test.lists_items
            else Listed((), None, "")
        )
        boundaries, stop_part, form = None, "", listed.form or form
        if test.has_own_stop:
            boundaries, stop_part = loader.own_rules.stop(test, most_items(bank, test, form, listed.panels))
        test_part += (rule.digest if rule else "") + stop_part + listed.id_part
        key = identity.condition_id(study.seed, bank_part, simulees_part, test_part)
        condition = Condition(
            key,
            study.seed,
            bank_settings.draw,
            theta,
            who.responses != "common",
            test,
            is_held_out=who.subset == HELD_OUT,
            reality=reality,
            attempts=who.attempts,
            retake_gain=who.retake_gain,
            blueprint=blueprint,
            form=form,
            panels=listed.panels,
            boundaries=boundaries,
            timing=timing,
            subgroups=subgroups,
        )
        planned = PlannedCondition(
            condition,
            n,
            bank,
            examinees,
            rule,
            scaling,
            size,
            who,
            bank_settings,
            reality_settings,
            timing_settings,
            written,
            [],
        )
        if (first := conditions.setdefault(key, planned)) is planned:
            check_planned(planned)
        else:
            check_same_sources(first, planned)
        first.cells.append(cell)
    return list(conditions.values())


def _check_drawn_items(study: Study, cells: list[Cell]) -> None:
    """Counts each bank once, before any is drawn."""
    total = 0

    def count(settings: BankSettings) -> None:
        nonlocal total
        total += (settings.size or 0) + (settings.sample or 0)
        if total > MAX_DRAWN_ITEMS:
            raise InputError(
                f"its banks hold over {MAX_DRAWN_ITEMS:,} items in all; use fewer draws or sizes"
            )

    counted = _section_by_cell(study, BankSettings, cache(count))
    for cell in cells:
        counted(cell)


def cells_of(study: Study) -> list[Cell]:
    """Every combination of the factors' levels that no [[exclude]] drops, as the position of each level."""
    size = math.prod(len(factor.levels) for factor in study.factors)
    if size > MAX_CELLS:
        raise InputError(f"its factors cross to {size:,} cells; the limit is {MAX_CELLS:,}. Split the study")
    cells = [
        cell
        for cell in product(*(range(len(factor.levels)) for factor in study.factors))
        if not any(all(cell[at] in levels for at, levels in rule.items()) for rule in study.exclusions)
    ]
    if not cells:
        raise InputError("[[exclude]] drops every cell; narrow it")
    return cells


def _section_by_cell(
    study: Study,
    section: type[Settings],
    derive: Callable[[Settings], Any],
    other_fields: Callable[[dict[str, Any]], Mapping[str, Any]] = lambda values: {},
    table: str | None = None,
) -> Callable[[Cell], tuple[Settings, Any]]:
    """Builds a section, and what derives from it, once for each combination of the factors that touch it."""

    def of_section(values: dict[Any, Any]) -> dict[str, Any]:
        return {key.name: value for key, value in values.items() if key.table == (table or section.table)}

    fixed = of_section(study.fixed)
    levels = {
        at: [of_section(level.values) for level in factor.levels] for at, factor in enumerate(study.factors)
    }
    touching = [at for at in levels if any(levels[at])]

    @cache
    def build(chosen: Cell) -> tuple[Settings, Any]:
        values = dict(fixed)
        for at, level in zip(touching, chosen, strict=True):
            values |= levels[at][level]
        settings = section.of(values, **other_fields(values))
        return settings, derive(settings)

    return lambda cell: build(tuple([cell[at] for at in touching]))


def _subgroups_by_cell(study: Study) -> Callable[[Cell], tuple[SubgroupSettings, ...]]:
    """A cell has the subgroups to which it gives any setting."""

    def by_cell(table: str, name: str) -> Callable[[Cell], SubgroupSettings]:
        of_cell = _section_by_cell(
            study, SubgroupSettings, str, lambda given: {"name": name if given else ""}, table
        )

        def settings(cell: Cell) -> SubgroupSettings:
            with located(table):
                return of_cell(cell)[0]

        return settings

    tables = {key.table: key.subgroup for key in study.keys if key.subgroup}
    sections = [by_cell(table, name) for table, name in tables.items()]
    return lambda cell: tuple(settings for section in sections if (settings := section(cell)).name)


def _notes_on(study: Study, conditions: list[PlannedCondition]) -> list[str]:
    """What a user should be told of a valid study, because it may not be what was meant."""
    _check_leak_levels(study)
    return [*_idle_settings(study, conditions), *_surprises(conditions)]


def _check_leak_levels(study: Study) -> None:
    """A level that names a kind of leak and gets no share would pass for a harmless leak."""
    items, share = Key("reality", "leak_items"), Key("reality", "leak_share")
    for factor in (factor for factor in study.factors if items in factor.keys):
        if share in study.fixed or any(share in other.keys for other in study.factors if other is not factor):
            continue
        for level in factor.levels:
            if level.values.get(items) in (AT_RANDOM, MOST_EXPOSED) and share not in level.values:
                raise InputError(
                    f'{study.file.place}: the level "{level.label}" of {factor.name} needs {share}'
                )


def _idle_settings(study: Study, conditions: list[PlannedCondition]) -> Iterator[str]:
    written = study.keys
    for key, factor in product(study.fixed, study.factors):
        if all(key in level.values for level in factor.levels):
            yield f"{key} has no effect here: every level of {factor.name} sets it."
    if study.fixed.get(Key("test", "repeat_items")) == "never" and all(
        planned.condition.attempts == 1 for planned in conditions
    ):
        yield "test.repeat_items has no effect here. It applies when: simulees.attempts is above 1."
    if Key("bank", "set_attributes") in written and not any(
        planned.condition.has_sets for planned in conditions
    ):
        yield "bank.set_attributes has no effect here. It applies when: a blueprint has rules on sets."
    if not any(planned.condition.test.time_limit for planned in conditions):
        for key in (key for key in written if key.name == "time_factor"):
            yield f"{key} has no effect here. It applies when: test.time_limit is given."
    for key in written:
        if key.setting.when and not any(planned.applies(key) for planned in conditions):
            if key.name == "curtail" and study.fixed.get(key, True) is not None:
                raise InputError(
                    f"{study.file.place}: {key} applies only when {key.setting.when.description}; "
                    "remove it, or change stop"
                )
            is_changed = study.fixed.get(key) != key.setting.default
            if key.table == "timing" and is_changed and Key("timing", "seconds") not in written:
                raise InputError(f"{study.file.place}: {key} needs timing.seconds, each item's median time")
            if key.name.startswith("leak_") and is_changed and Key("reality", "leak_share") not in written:
                raise InputError(
                    f"{study.file.place}: {key} needs reality.leak_share, to say how many items leak"
                )
            yield f"{key} has no effect here. It applies when: {key.setting.when.description}."


def _surprises(conditions: list[PlannedCondition]) -> Iterator[str]:
    for theta, n in {(planned.condition.theta, planned.n): None for planned in conditions}:
        if theta and n % (points := theta.strata):
            yield (
                f"n = {n:,} is no multiple of the {points} points of {theta}, so the lower ones get "
                "one more simulee."
            )
    if any(planned.condition.test.longest > len(planned.bank) for planned in conditions):
        yield "A bank is smaller than max_items, so its tests end when the items run out."
    for name in dict.fromkeys(
        subgroup.settings.name
        for planned in conditions
        for subgroup in planned.condition.subgroups
        if subgroup.pool and subgroup.pool.has.sum() < planned.condition.test.longest
    ):
        yield f"The pool of {name} is smaller than max_items, so its tests end when the items run out."
    barring = (planned for planned in conditions if planned.condition.bars_items)
    if any(
        planned.condition.attempts * planned.condition.test.longest > len(planned.bank) for planned in barring
    ):
        yield "A bank is smaller than attempts times max_items, so a retake can run out of items."
