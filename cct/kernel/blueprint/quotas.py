"""Keeps a test to a blueprint that is counts on areas which do not overlap, with enemies and exclusions.

Such a blueprint needs no plan. A test aims at a length L. An area has room while it is below its upper bound
at L, and the places that are left cover what the other areas lack of their lower bounds. The best item of the
areas with room is the best item of the best plan, unless enemies stand in its way. `cct.blueprint.quotas`
makes sure that they cannot starve an area.

As with a plan, L is as long as it can be, or as short as it can be while a decision waits. At variable
length, the areas that lag behind their shares are due first.
"""

import math

import numpy as np

from cct.kernel.blueprint.bounds import urge_of
from cct.kernel.compile import Record, step
from cct.kernel.structs import FREE, PUT_OUT, RULED_OUT, UNSETTLED, Content, Lanes, Quotas


@step
def open_areas(quotas: Quotas, lanes: Lanes, test: Record) -> int:
    """Marks the areas that are due. Returns how many more of their items the test can take."""
    areas, is_due, length = lanes.areas[test.lane], lanes.is_due[test.lane], int(np.int64(test.length))
    if not length:
        test.target = quotas.longest
    bounds, strongest, room = quotas.bounds[test.target], -math.inf, 0
    spare = _spare_places(quotas, lanes, test, test.target)
    for number, area in enumerate(areas):
        area.room = min(bounds[number].upper, max(bounds[number].lower, area.given) + spare) - area.given
        area.urge = 0.0 if area.room else -math.inf
        if area.room and quotas.shortest < quotas.longest:
            most = quotas.bounds[length + 1, number].upper
            area.urge = urge_of(quotas.rows[number], area.given, length + 1, most, quotas.shortest)
        strongest = max(strongest, area.urge)
    for number, area in enumerate(areas):
        is_due[number] = area.urge == strongest
        room += area.room * is_due[number]
    return min(room, int(np.int64(test.target)) - length)


@step
def _spare_places(quotas: Quotas, lanes: Lanes, test: Record, length: int) -> int:
    """The places in a test of this length that no lower bound claims; below 0 if no such test complies."""
    spare, is_possible, bounds = int(np.int64(length)), quotas.is_possible[length], quotas.bounds[length]
    for number, area in enumerate(lanes.areas[test.lane]):
        spare -= max(bounds[number].lower, area.given)
        is_possible &= area.given <= bounds[number].upper
    return spare if is_possible else -1


@step
def once_quotas_met(quotas: Quotas, lanes: Lanes, test: Record, decision: int) -> int:
    """Returns the stopping rule's decision if the test may end here, and otherwise UNSETTLED.

    It also sets the length to aim at. A test that cannot go on gets its present length as its longest.
    """
    length = int(np.int64(test.length))
    target, direction = (quotas.longest, -1) if decision == UNSETTLED else (length, 1)
    while _spare_places(quotas, lanes, test, target) < 0:
        target += direction
    test.target = target
    if target > length:
        return UNSETTLED
    test.longest = length
    return decision


@step
def has_place(content: Content, lanes: Lanes, test: Record, place: int) -> bool:
    """Whether a member of the group fits into its area beside the better members, as a plan's item would."""
    area, better = content.area_of[lanes.group[place].number], 0
    if lanes.areas[test.lane, area].room > place:
        return True
    for member in lanes.group[:place]:
        is_better = member.score > lanes.group[place].score
        better += int(is_better & (content.area_of[member.number] == area))
    return bool(better < lanes.areas[test.lane, area].room)


@step
def rule_out_enemies(quotas: Quotas, content: Content, lanes: Lanes, test: Record, item: int) -> None:
    """Bars the item's enemies. They go on the stack of what is put out, which the next test frees."""
    status = lanes.status[test.lane]
    for group in quotas.groups[quotas.group_starts[item] : quotas.group_starts[item + 1]]:
        for enemy in quotas.enemies[quotas.enemy_starts[group] : quotas.enemy_starts[group + 1]]:
            if enemy != item and status[enemy] in (FREE, PUT_OUT):
                area = lanes.areas[test.lane, content.area_of[enemy]]
                area.available -= 1
                if status[enemy] == FREE:
                    lanes.put_out[test.lane, test.put_out] = enemy
                    test.put_out += 1
                else:
                    area.put_out -= 1
                status[enemy] = RULED_OUT
