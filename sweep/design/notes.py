"""What a user should be told of a valid study, because it may not be what was meant."""

from collections.abc import Iterator
from itertools import product

from cct.errors import InputError
from cct.settings.reality import AT_RANDOM, MOST_EXPOSED
from sweep.design.planned import PlannedCondition
from sweep.design.study import Key, Study


def notes_on(study: Study, conditions: list[PlannedCondition]) -> list[str]:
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
    written = [*study.fixed, *(key for factor in study.factors for key in sorted(factor.keys))]
    for key, factor in product(study.fixed, study.factors):
        if all(key in level.values for level in factor.levels):
            yield f"{key} has no effect here: every level of {factor.name} sets it."
    if study.fixed.get(Key("test", "repeat_items")) == "never" and all(
        one.condition.attempts == 1 for one in conditions
    ):
        yield "test.repeat_items has no effect here. It applies when: simulees.attempts is above 1."
    if Key("bank", "set_attributes") in written and not any(one.condition.has_sets for one in conditions):
        yield "bank.set_attributes has no effect here. It applies when: a blueprint has rules on sets."
    for key in dict.fromkeys(written):
        if key.setting.when and not any(planned.applies(key) for planned in conditions):
            if key.name == "curtail" and study.fixed.get(key, True) is not None:
                raise InputError(
                    f"{study.file.place}: {key} applies only when {key.setting.when.description}; "
                    "remove it, or change stop"
                )
            is_changed = study.fixed.get(key) != key.setting.default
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
    barring = (planned for planned in conditions if planned.condition.bars_items)
    if any(one.condition.attempts * one.condition.test.longest > len(one.bank) for one in barring):
        yield "A bank is smaller than attempts times max_items, so a retake can run out of items."
