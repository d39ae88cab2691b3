"""Puts a crossed study into the form that the store keeps, so that no later command needs the study file."""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from cct.blueprint.blueprint import Blueprint
from cct.settings import TestSettings
from cct.settings.declare import PATH_SETTINGS, SettingsTable, names_file
from cct.simulation.condition import Condition
from sweep.design.crossing import CrossedStudy
from sweep.design.own_rules import OwnRule
from sweep.design.planned import PlannedCondition
from sweep.design.study import FILE_FACTORS, Factor
from sweep.design.study_file import StudyFile
from sweep.inputs.examinees import Examinees
from sweep.inputs.text import split_sheet
from sweep.metrics.settings import ALL_KEYS, Key, value_text
from sweep.metrics.tables import UNPUBLISHED_COLUMNS
from sweep.store.encoding import (
    StoredFile,
    bank_table,
    blueprint_table,
    list_array,
    panel_table,
    scores_table,
    stored,
    subgroups_text,
)
from sweep.store.runs import Description, FactorRecord

Source = TypeVar("Source", bound=Hashable)

RULE_SCHEMA = pa.schema({"rule": pa.string(), "definition": pa.string()})


def describe(crossed: CrossedStudy) -> Description:
    """All that is stored of a study: its record, its conditions and cells, and their inputs."""
    study, conditions = crossed.study, crossed.conditions
    columns = {"condition": pa.array([planned.condition.id for planned in conditions], pa.string())}
    settings = _all_settings(conditions)
    columns |= {key.column: values for key, values in settings.items()}
    columns |= {key.column: _of_subgroup(key, conditions) for key in study.keys if key.subgroup}
    for position, factor in enumerate(study.factors):
        if factor.is_named:
            label = _labeller(factor, position)
            name = factor.name if factor.key is None else f"{factor.name}_label"
            columns[name] = pa.array([label(planned) for planned in conditions], pa.string())
    inputs: dict[str, StoredFile] = {}
    for name, values in _unpublished(conditions, inputs).items():
        columns[name] = pa.array(values, UNPUBLISHED_COLUMNS[name])
    rules = (planned.own_rule for planned in conditions if planned.own_rule)
    return Description(
        name=study.name,
        seed=study.seed,
        keep=study.keep,
        factors=list(map(_factor_record, study.factors)),
        study=study.file.content,
        overrides=list(study.file.overrides),
        files=_checksums(study.file, settings),
        partition_by=list(study.partition_by),
        conditions=pa.table(columns),
        cells=_cells(crossed),
        inputs=list(inputs.values()),
        own_scores={rule.key: partial(_scores_file, rule) for rule in rules},
    )


def _checksums(study: StudyFile, settings: dict[Key, pa.Array]) -> dict[str, str]:
    """The SHA-256 of each file that a condition names. A pipe or a DataFrame has none."""
    named = (
        written
        for key, values in settings.items()
        if key.name in PATH_SETTINGS
        for written in values.drop_null().unique().to_pylist()
        if names_file(key.name, written)
    )
    checksums = {}
    for written in named:
        if isinstance(source := study.source(written), Path) and (path := split_sheet(source)[0]).is_file():
            with path.open("rb") as file:
                checksums[written] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def _unpublished(
    conditions: Sequence[PlannedCondition], inputs: dict[str, StoredFile]
) -> dict[str, list[Any]]:
    """The values of UNPUBLISHED_COLUMNS. The files that they name go into `inputs`."""

    def names(sources: Iterable[Source | None], table: Callable[[Source], pa.Table]) -> list[str | None]:
        @cache
        def name(source: Source) -> str:
            file = stored("inputs", table(source))
            return inputs.setdefault(file.name, file).name

        return [None if source is None else name(source) for source in sources]

    blueprints = [planned.condition.blueprint for planned in conditions]
    sets = (blueprint.set_names if blueprint and blueprint.sets else None for blueprint in blueprints)
    return {
        "bank": names((planned.bank for planned in conditions), bank_table),
        "bank_id": [planned.bank.digest for planned in conditions],
        "examinees": names((planned.examinees for planned in conditions), _examinee_table),
        "blueprint_rules": names(blueprints, _rule_table),
        "panel_modules": names((planned.condition.panels for planned in conditions), panel_table),
        "set_names": names(sets, lambda set_names: pa.table({"set": set_names})),
        "_blueprint_rows": names(blueprints, blueprint_table),
        "_own_scores": [planned.own_rule.key if planned.own_rule else None for planned in conditions],
        "_pools": names((_pools(planned.condition) for planned in conditions), _pool_table),
        "_subgroups": [
            subgroups_text([part.settings for part in planned.condition.subgroups]) for planned in conditions
        ],
        "_exact_settings": [_exact_settings(planned.condition.test) for planned in conditions],
        "_is_theta_estimated": [planned.is_theta_estimated for planned in conditions],
        "_needs_fitting": [planned.condition.needs_fitting for planned in conditions],
    }


def _pools(condition: Condition) -> tuple[tuple[str, bytes], ...] | None:
    return (
        tuple((part.settings.name, part.pool.has.tobytes()) for part in condition.subgroups if part.pool)
        or None
    )


def _pool_table(pools: tuple[tuple[str, bytes], ...]) -> pa.Table:
    return pa.table({name: np.frombuffer(has, np.bool_) for name, has in pools})


def _exact_settings(test: TestSettings) -> str:
    """A factor's labels can take the place of a file's name in its column, and an id can hold a comma."""
    exact = {name: getattr(test, name) for name in FILE_FACTORS}
    return json.dumps(exact | {"first_items": test.first_items and test.first_items.ids})


def _cells(crossed: CrossedStudy) -> pa.Table:
    cells = sorted((cell, planned.condition.id) for planned in crossed.conditions for cell in planned.cells)
    labels = {
        factor.name: pa.array([factor.levels[cell[position]].label for cell, _ in cells], pa.string())
        for position, factor in enumerate(crossed.study.factors)
    }
    return pa.table({"condition": [id for _, id in cells], **labels})


def _all_settings(conditions: Sequence[PlannedCondition]) -> dict[Key, pa.Array]:
    """With what the files turned out to hold, where a setting left that open."""
    settings = {
        **_setting_columns([planned.condition.test for planned in conditions]),
        **_setting_columns([planned.bank_settings for planned in conditions]),
        **_setting_columns([planned.reality_settings for planned in conditions]),
        **_setting_columns([planned.simulee_settings for planned in conditions]),
        **_setting_columns([planned.timing_settings for planned in conditions]),
    }
    found: dict[Key, list[Any]] = {
        Key("bank", "size"): [len(planned.bank) for planned in conditions],
        Key("bank", "scaling"): [planned.scaling for planned in conditions],
        Key("simulees", "truth"): [
            planned.examinees.truth if planned.examinees else "theta" for planned in conditions
        ],
        Key("simulees", "theta"): [
            (theta := planned.condition.theta) and str(theta) for planned in conditions
        ],
        Key("simulees", "n"): [planned.n for planned in conditions],
        Key("simulees", "max_n"): [planned.size_rule.max_n for planned in conditions],
    }
    return settings | {key: pa.array(values, key.type) for key, values in found.items()}


def _setting_columns(sections: Sequence[SettingsTable]) -> dict[Key, pa.Array]:
    columns, nulls = {}, cache(partial(pa.nulls, len(sections)))
    applied = [section.applied() for section in sections]
    for key in (key for key in ALL_KEYS if key.table == sections[0].table):
        name, kind = key.name, key.setting.kind.column
        values = [settings.get(name) for settings in applied]
        if kind is str:
            text = cache(value_text)
            values = [None if value is None else text(value) for value in values]
        column = pa.array(values, key.type)
        # Most settings apply nowhere in a study, and those columns can share their memory.
        columns[key] = nulls(column.type) if column.null_count == len(column) else column
    return columns


def _of_subgroup(key: Key, conditions: Sequence[PlannedCondition]) -> pa.Array:
    """Only the settings that a study gives its subgroups have columns."""
    sections = (planned.sections.get(key.table) for planned in conditions)
    values = [section and section.applied().get(key.name) for section in sections]
    is_text = key.setting.kind.column is str
    return pa.array(
        [value_text(value) if is_text and value is not None else value for value in values], key.type
    )


def _labeller(factor: Factor, position: int) -> Callable[[PlannedCondition], str | None]:
    """A condition has no label where the setting does not apply, or where it stands for several levels."""

    def label(planned: PlannedCondition) -> str | None:
        levels = {cell[position] for cell in planned.cells}
        level = factor.levels[min(levels)]
        if factor.key and not planned.applies(factor.key):
            return None
        return level.label if len(levels) == 1 else None

    return label


def _factor_record(factor: Factor) -> FactorRecord:
    return FactorRecord(
        name=factor.name,
        settings=sorted(map(str, factor.keys)),
        levels=[level.label for level in factor.levels],
        values=[{str(key): value for key, value in level.values.items()} for level in factor.levels],
    )


def _scores_file(rule: OwnRule) -> StoredFile:
    return stored("scores", scores_table(rule.table()), prefix=f"{rule.key}-")


def _rule_table(blueprint: Blueprint) -> pa.Table:
    return pa.table({"rule": blueprint.names, "definition": blueprint.definitions}, RULE_SCHEMA)


def _examinee_table(examinees: Examinees) -> pa.Table:
    answers = None if examinees.answers is None else list_array(list(examinees.answers))
    columns = {
        "id": examinees.ids,
        "theta": examinees.theta,
        "true_class": examinees.true_class,
        "answers": answers,
    }
    return pa.table({name: values for name, values in columns.items() if values is not None})
