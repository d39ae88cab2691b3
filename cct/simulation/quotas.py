"""Decides whether quotas on areas can keep a condition's tests to its blueprint, and tabulates them."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cct.arrays import Ints, records
from cct.blueprint.blueprint import ROW, Blueprint
from cct.blueprint.quotas import areas_of_blueprint
from cct.kernel.structs import QUOTA, Content, Quotas
from cct.methods.exposure import PROGRESSIVE
from cct.methods.selectors import AT_RANDOM
from cct.simulation.condition import Condition
from cct.tabulation.ranking import content_of

NO_QUOTAS = Quotas(
    records(0, ROW), records((0, 0), QUOTA), np.zeros(0, np.bool_), 0, 0, *np.zeros((4, 0), np.uint32)
)


class Counted(NamedTuple):
    """A blueprint that is counts on areas, as the loop reads it."""

    content: Content
    quotas: Quotas


_known: WeakKeyDictionary[Blueprint, dict[tuple[int, int, int, bytes], Counted | None]] = WeakKeyDictionary()


def counted_blueprint(condition: Condition, earlier_attempts: int = 0) -> Counted | None:
    """Returns the quotas, or None where there is no blueprint to keep or it needs a plan.

    `earlier_attempts` are those whose items are barred. The answers must have no gaps.
    """
    test, blueprint, longest = condition.test, condition.blueprint, len(condition.form)
    draws_for_all = test.methods.selector.code == AT_RANDOM or test.methods.exposure.code == PROGRESSIVE
    if blueprint is None or not test.is_planned or draws_for_all:
        return None
    pool = condition.pool.has.tobytes() if condition.pool else b""
    key = blueprint.shortest_within(test.shortest, longest), longest, earlier_attempts, pool
    if key not in (known := _known.setdefault(blueprint, {})):
        known[key] = _counted(blueprint, *key)
    return known[key]


def _counted(
    blueprint: Blueprint, shortest: int, longest: int, earlier_attempts: int, pool: bytes
) -> Counted | None:
    if (areas := areas_of_blueprint(blueprint)) is None:
        return None
    areas = areas.within(np.frombuffer(pool, np.bool_)) if pool else areas
    lower, upper, is_possible = areas.bounds(longest)
    if areas.can_starve(upper.max(axis=0).clip(0, longest), earlier_attempts):
        return None
    bounds = records((longest + 1, len(areas.rows)), QUOTA)
    bounds.lower, bounds.upper = lower, upper
    items, groups = areas.enemy_items, areas.enemy_groups
    by_item = _starts(items, len(areas.area_of)), groups.astype(np.uint32)
    by_group = _starts(groups, 0), items[np.argsort(groups, kind="stable")].astype(np.uint32)
    quotas = Quotas(areas.rows, bounds, is_possible, shortest, longest, *by_item, *by_group)
    return Counted(content_of(areas.area_of, np.zeros(len(areas.rows))), quotas)


def needs_plan(condition: Condition) -> bool:
    """Whether a plan keeps any first attempt to the condition's blueprint, where answers are simulated."""
    return condition.test.is_planned and any(counted_blueprint(part) is None for part in condition.parts)


def _starts(numbers: Ints, count: int) -> Ints:
    return np.append(0, np.bincount(numbers, minlength=count).cumsum()).astype(np.uint32)
