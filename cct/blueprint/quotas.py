"""Recognises the common blueprint: counts on areas that do not overlap, with enemies and exclusions.

Its tests need no integer program, as long as no area can run out of items.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cct.arrays import Bools, Ints, Records, records
from cct.blueprint.blueprint import BAR, TOTAL, UNBOUNDED, Blueprint, bounds_at

MOST_AREAS = 100  # each costs time at every item, so with many more a plan is the quicker


@dataclass(frozen=True, eq=False)
class Areas:
    """A blueprint's areas. The items that no count names are one more area, and so are the excluded ones."""

    area_of: Ints  # (items,)
    rows: Records  # (areas,) cct.blueprint.blueprint.ROW
    length_rows: Records  # those that count all items
    enemy_items: Ints  # pairs of an item and a group of enemies that it belongs to, in the order of the items
    enemy_groups: Ints
    pool: Bools | None = None  # the items that can be given; None for all

    @cached_property
    def sizes(self) -> Ints:
        """Each area's number of items that can be given."""
        return np.bincount(self.area_of, self.pool).astype(np.int64)

    def within(self, pool: Bools) -> "Areas":
        """The areas for simulees who can be given only these items, to whom no other is an enemy."""
        kept = pool[self.enemy_items]
        return replace(
            self, enemy_items=self.enemy_items[kept], enemy_groups=self.enemy_groups[kept], pool=pool
        )

    def bounds(self, longest: int) -> tuple[Ints, Ints, Bools]:
        """Returns the lower and upper bounds as (lengths from 0, areas), and the lengths that can comply."""
        lengths = np.arange(longest + 1)
        lower, upper = _whole_bounds(self.rows, lengths)
        upper = np.minimum(upper, self.sizes)
        fewest, most = _whole_bounds(self.length_rows, lengths)
        fewest, most = np.maximum(fewest.max(axis=1), lower.sum(axis=1)), most.min(axis=1)
        is_within = (fewest <= lengths) & (lengths <= np.minimum(most, upper.sum(axis=1)))
        return lower, upper, is_within & (lower <= upper).all(axis=1)

    def can_starve(self, most: Ints, earlier_attempts: int) -> bool:
        """Whether enemies, or what earlier attempts bar, could leave an area under `most` of its items."""
        areas, area_of = len(self.rows), self.area_of
        in_groups = np.zeros((self.enemy_groups.max(initial=-1) + 1, areas), np.int32)
        np.add.at(in_groups, (self.enemy_groups, area_of[self.enemy_items]), 1)
        # For each item, its enemies in each area. One that it meets in two groups counts twice.
        enemies = np.zeros((len(area_of), areas), np.int32)
        np.add.at(enemies, self.enemy_items, in_groups[self.enemy_groups])
        np.add.at(enemies, (self.enemy_items, area_of[self.enemy_items]), -1)
        worst = sum(
            np.sort(enemies[area_of == area], axis=0)[::-1][:count].sum(axis=0)
            for area, count in enumerate(most)
        )
        with_enemies = np.bincount(area_of[enemies.any(axis=1)], minlength=areas)
        lost = np.minimum(worst, with_enemies) + earlier_attempts * most
        return bool((self.sizes - lost < most).any())


def _whole_bounds(rows: Records, lengths: Ints) -> tuple[Ints, Ints]:
    lower, upper = np.array([bounds_at(row, lengths) for row in rows]).transpose(1, 2, 0).clip(-1, UNBOUNDED)
    return np.ceil(lower).clip(0).astype(np.int64), np.floor(upper).astype(np.int64)


def most_areas(blueprint: Blueprint) -> int:
    """Returns a quick bound on the number of areas, for the size of the tables."""
    return min(blueprint.counts, MOST_AREAS) + 2


def areas_of_blueprint(blueprint: Blueprint) -> Areas | None:
    """Returns the blueprint's areas, or None if it is not of the common kind."""
    rows, starts, row, _ = blueprint.linear
    items = len(blueprint.set_of)
    if blueprint.sets or blueprint.ranks.any() or not rows.is_count.all():
        return None
    item = np.repeat(np.arange(items), np.diff(starts))
    is_bar = rows.kind == BAR
    is_length = (rows.kind == TOTAL) & (np.bincount(row, minlength=len(rows)) == items)
    is_area = ~is_bar & ~is_length
    if np.bincount(item[is_area[row]]).max(initial=0) > 1:
        return None
    counted = int(is_area.sum())
    if counted > MOST_AREAS:
        return None
    area_of, others = np.full(items, counted), records(2, rows.dtype)
    area_of[item[is_area[row]]] = (np.cumsum(is_area) - 1)[row[is_area[row]]]
    area_of[item[(is_bar & (rows.upper < 1))[row]]] = counted + 1
    others.upper[0] = UNBOUNDED
    is_enemy = is_bar[row] & (area_of[item] <= counted)
    used, area_of = np.unique(area_of, return_inverse=True)
    groups = np.unique(row[is_enemy], return_inverse=True)[1]
    area_rows = np.append(rows[is_area], others)[used].astype(rows.dtype).view(np.recarray)
    return Areas(area_of, area_rows, rows[is_length], item[is_enemy], groups)
