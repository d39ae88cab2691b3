"""How many items each content area has in the banks of a search's winner, and how many its tests use."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cct.arrays import Bools
from cct.blueprint.blueprint import TOTAL
from sweep.design.planned import PlannedCondition
from sweep.tuning.trials import Draws

MEANING = (
    "`items` is what each area has in the banks that were confirmed, and so what to write. `used` is how "
    "many of those any test gave, and `per_test` how many one test gives. They are means over the draws."
)
BY_RULE = " The bank has no content areas, so these are the blueprint's counts, which can overlap."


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
            rule, groups = records.rule[at], np.flatnonzero(records.rule == records.rule[at])
            group = f", value {at - groups[0] + 1}" if len(groups) > 1 else ""
            yield blueprint.names[rule] + group, np.isin(np.arange(len(content)), variable[row == at])
