"""Gives items that are listed by name: a test's first items, and the modules of a panel."""

from cct.arrays import Ints
from cct.kernel.compile import Record, step
from cct.kernel.structs import FREE, NOWHERE, Lanes, Routing


@step
def first_free(rows: Ints, lanes: Lanes, test: Record) -> int:
    for row in rows:
        if lanes.status[test.lane, row] == FREE:
            return int(row)
    return NOWHERE


@step
def routed_item(routing: Routing, lanes: Lanes, test: Record, routes: Ints) -> int:
    if not test.length:
        test.stage = test.place = test.module_end = test.route = 0
        move_on(routing, lanes, test)
    routes[test.simulee] = test.route - 1
    return int(routing.rows[test.place])


@step
def move_on(routing: Routing, lanes: Lanes, test: Record) -> bool:
    """Finds the next item, or ends the test. Returns whether a module is over, so that the test may stop."""
    is_between = False
    while test.length < test.longest:
        if test.place < test.module_end:
            if lanes.status[test.lane, routing.rows[test.place]] == FREE:
                return is_between
            test.place += 1
        elif test.stage + 1 < len(routing.first_modules):
            _enter_stage(routing, test)
            is_between = True
        else:
            test.longest = test.length
    return True


@step
def _enter_stage(routing: Routing, test: Record) -> None:
    """Routes are numbered stage by stage, as Panel.routes lists them, but here from 1."""
    stretch, end = routing.stretch_starts[test.stage], routing.stretch_starts[test.stage + 1]
    while stretch + 1 < end and test.estimate >= routing.lows[stretch + 1]:
        stretch += 1
    first, width = 0, 1  # of the routes through the earlier stages
    for stage in range(test.stage):
        first += width
        width *= routing.first_modules[stage + 1] - routing.first_modules[stage]
    own = routing.modules[stretch]
    modules = routing.first_modules[test.stage + 1] - routing.first_modules[test.stage]
    test.route = first + width + (test.route - first) * modules + own
    module = routing.first_modules[test.stage] + own
    test.place, test.module_end = routing.module_starts[module], routing.module_starts[module + 1]
    test.stage += 1
