"""Puts a crossed study into the form that the store keeps, so that no later command needs the study file."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from cct.blueprint.blueprint import Blueprint
from cct.irt.bank import Bank
from cct.irt.panel import Panel
from cct.settings.declare import SettingsTable
from sweep.design.crossing import CrossedStudy
from sweep.design.planned import PlannedCondition
from sweep.design.study import ALL_KEYS, Factor, Key, value_text
from sweep.inputs.examinees import Examinees
from sweep.store.encoding import StoredFile, bank_table, list_array, panel_table, stored
from sweep.store.runs import Description

Input = Bank | Examinees | Blueprint | Panel | tuple[str, ...]  # the last: the names of sets

_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}
RULE_SCHEMA = pa.schema({"rule": pa.string(), "definition": pa.string()})
SETTING_TYPES = {key.column: _TYPES[key.setting.kind.column] for key in ALL_KEYS}


def describe(crossed: CrossedStudy) -> Description:
    study, conditions = crossed.study, crossed.conditions
    inputs: dict[str, StoredFile] = {}

    @cache
    def input_name(source: Input | None) -> str | None:
        if source is None:
            return None
        file = stored("inputs", _input_table(source))
        return inputs.setdefault(file.name, file).name

    columns = {"condition": pa.array([planned.condition.id for planned in conditions], pa.string())}
    settings = {
        **_setting_columns([planned.condition.test for planned in conditions]),
        **_setting_columns([planned.bank_settings for planned in conditions]),
        **_setting_columns([planned.reality_settings for planned in conditions]),
        **_setting_columns([planned.simulee_settings for planned in conditions]),
    }
    settings[Key("bank", "size")] = pa.array([len(planned.bank) for planned in conditions], pa.int64())
    settings[Key("bank", "scaling")] = pa.array([planned.scaling for planned in conditions], pa.float64())
    truths = [planned.examinees.truth if planned.examinees else "theta" for planned in conditions]
    settings[Key("simulees", "truth")] = pa.array(truths, pa.string())
    settings[Key("simulees", "n")] = pa.array([planned.n for planned in conditions], pa.int64())
    settings[Key("simulees", "max_n")] = pa.array(
        [planned.size_rule.max_n for planned in conditions], pa.int64()
    )
    columns |= {key.column: values for key, values in settings.items()}
    for position, factor in enumerate(study.factors):
        if factor.is_named:
            label = _labeller(factor, position)
            name = factor.name if factor.key is None else f"{factor.name}_label"
            columns[name] = pa.array([label(planned) for planned in conditions], pa.string())
    columns["bank"] = pa.array([input_name(planned.bank) for planned in conditions], pa.string())
    columns["bank_id"] = pa.array([planned.bank.digest for planned in conditions], pa.string())
    columns["examinees"] = pa.array([input_name(planned.examinees) for planned in conditions], pa.string())
    columns["blueprint_rules"] = pa.array(
        [input_name(planned.condition.blueprint) for planned in conditions], pa.string()
    )
    columns["panel_modules"] = pa.array(
        [input_name(planned.condition.panel) for planned in conditions], pa.string()
    )
    columns["set_names"] = pa.array(
        [
            input_name(one.condition.blueprint.set_names or None) if one.condition.blueprint else None
            for one in conditions
        ],
        pa.string(),
    )

    cells = sorted((cell, planned.condition.id) for planned in conditions for cell in planned.cells)
    labels = {
        factor.name: pa.array([factor.levels[cell[position]].label for cell, _ in cells], pa.string())
        for position, factor in enumerate(study.factors)
    }
    record = {
        "name": study.name,
        "seed": study.seed,
        "keep": str(study.keep),
        "factors": [_factor_record(factor) for factor in study.factors],
        "study": study.file.content,
        "overrides": list(study.file.overrides),
    }
    cell_table = pa.table({"condition": [id for _, id in cells], **labels})
    return Description(record, pa.table(columns), cell_table, list(inputs.values()))


def _setting_columns(sections: Sequence[SettingsTable]) -> dict[Key, pa.Array]:
    columns = {}
    applied = [section.applied() for section in sections]
    for key in (key for key in ALL_KEYS if key.table == sections[0].table):
        name, kind = key.name, key.setting.kind.column
        values = [one.get(name) for one in applied]
        if kind is str:
            text = cache(value_text)
            values = [None if value is None else text(value) for value in values]
        columns[key] = pa.array(values, _TYPES[kind])
    return columns


def _labeller(factor: Factor, position: int) -> Callable[[PlannedCondition], str | None]:
    """A condition has no label where the setting does not apply, or where it stands for several levels."""

    def label(planned: PlannedCondition) -> str | None:
        levels = {cell[position] for cell in planned.cells}
        level = factor.levels[min(levels)]
        if factor.key and not planned.applies(factor.key):
            return None
        return level.label if len(levels) == 1 else None

    return label


def _factor_record(factor: Factor) -> dict[str, Any]:
    return {
        "name": factor.name,
        "settings": sorted(map(str, factor.keys)),
        "levels": [level.label for level in factor.levels],
        "values": [{str(key): value for key, value in level.values.items()} for level in factor.levels],
    }


def _input_table(source: Input) -> pa.Table:
    if isinstance(source, tuple):
        return pa.table({"set": source})
    if isinstance(source, Panel):
        return panel_table(source)
    if isinstance(source, Blueprint):
        return pa.table({"rule": source.names, "definition": source.definitions}, RULE_SCHEMA)
    return bank_table(source) if isinstance(source, Bank) else _examinee_table(source)


def _examinee_table(examinees: Examinees) -> pa.Table:
    answers = None if examinees.answers is None else list_array(list(examinees.answers))
    columns = {
        "id": examinees.ids,
        "theta": examinees.theta,
        "true_class": examinees.true_class,
        "answers": answers,
    }
    return pa.table({name: values for name, values in columns.items() if values is not None})
