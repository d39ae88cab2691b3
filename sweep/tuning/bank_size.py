"""What is particular to a search for a bank's size: where it begins, and what each content area needs."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from cct.arrays import Bools
from cct.blueprint.assembly import SolverTimeout
from cct.blueprint.blueprint import TOTAL
from cct.errors import InputError
from cct.settings import SEARCH
from sweep.design.planned import PlannedCondition
from sweep.metrics.settings import BANK_SIZES
from sweep.tuning.cells import Sizes, TunedCell
from sweep.tuning.goal import Box
from sweep.tuning.trials import Draws

MEANING = (
    "`items` is what each area has in the banks that were confirmed, `used` is how many of those any test "
    "gave, and `per_test` how many one test gives. They are means over the draws, and `items` is rounded up."
)
BY_RULE = " The bank has no content areas, so these are the blueprint's counts, which can overlap."
SAMPLED = 3  # values of the other settings that are tried, besides their ends


def from_least_size(cell: TunedCell, sizes: Sizes) -> TunedCell:
    """Raises the bottom of the cell's range of sizes until each draw's bank can give a test.

    The search steers by results, and a bank that cannot meet the blueprint has none.
    """
    ranges = cell.box.ranges
    if (at := next((at for at, span in enumerate(ranges) if span.key in BANK_SIZES), None)) is None:
        return cell
    span, draws = ranges[at], [*sizes.testing(sizes.large, SEARCH).draws, *sizes.final.draws]
    points = [*product(*((each.low, each.high) for each in ranges))]
    points += cell.allowed(cell.box.points(cell.box.spread((0,))), SAMPLED)
    others = dict.fromkeys((point[:at], point[at + 1 :]) for point in points)

    def fault(size: int, draw: int) -> InputError | None:
        errors = []
        for before, after in others:
            try:
                cell.conditions((*before, size, *after), [draw], None, SEARCH)
            except SolverTimeout:
                raise
            except InputError as error:
                errors.append(error)
            else:
                return None
        return errors[-1]

    least, highest, cause = int(span.low), int(span.high), None
    for draw in draws:
        if fault(least, draw):
            if error := fault(highest, draw):
                raise InputError(f"tune.vary: even with {span.key} = {highest:,}, in draw {draw}: {error}")
            least += bisect_left(range(least, highest), True, key=lambda size: not fault(size, draw))
            cause = fault(least - 1, draw)
    if cause is None:
        return cell
    why = f"one of its {len(draws)} draws of the bank can give no test with an item fewer: {cause}"
    raised = replace(span, low=min(least, highest - 1), why_no_lower=why if least < highest else "")
    return replace(cell, box=Box((*ranges[:at], raised, *ranges[at + 1 :])))


def needs_by_area(draws: Draws) -> pd.DataFrame:
    """A row for each area; without areas, for each of a blueprint's counts. Empty if there are neither."""
    rows = [
        (area, is_in.sum(), (counts[is_in] > 0).sum(), counts[is_in].sum() / statistics.n[0])
        for planned, statistics in draws
        for counts in statistics.exposure
        for area, is_in in _areas(planned)
    ]
    table = pd.DataFrame(rows, columns=["area", "items", "used", "per_test"])
    # An area that a small sample lacks has no items there.
    means = table.groupby("area", sort=False).sum() / len(draws)
    return means.assign(items=np.ceil(means["items"].astype(float).round(9)).astype(int)).reset_index()


def meaning(winners: Sequence[PlannedCondition]) -> str:
    """Says how to read that table."""
    return MEANING + ("" if all(planned.bank.content.any() for planned in winners) else BY_RULE)


def _areas(planned: PlannedCondition) -> Iterator[tuple[str, Bools]]:
    content, blueprint = planned.bank.content, planned.condition.blueprint
    if content.any():
        yield from ((str(name) or "(none)", content == name) for name in np.unique(content))
    elif blueprint:
        (records, _, row, _), variable = blueprint.audited, blueprint.audited.variable
        is_count = records.is_count & (records.kind == TOTAL) & ~records.is_on_sets
        for at in np.flatnonzero(is_count):
            rule = records.rule[at]
            values = blueprint.group_names[rule]
            group = f": {values[at - np.argmax(records.rule == rule)]}" if values else ""
            yield blueprint.names[rule] + group, np.isin(np.arange(len(content)), variable[row == at])
