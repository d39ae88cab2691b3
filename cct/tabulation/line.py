"""Tabulates a criterion along b, for a bank whose items differ in nothing else, such as a Rasch bank.

Hundreds of such items score nearly alike, and change their order within a cell of theta, so ranked lists
serve them badly. In the order of b, the best ones simply lie round the criterion's peak.
"""

import numpy as np

from cct.arrays import Floats, records
from cct.irt.bank import Bank
from cct.kernel.structs import CANDIDATE, NOTHING_LEFT, Content, Line, Ranking
from cct.methods.selectors import Criterion
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.ranking import NO_ITEMS, NO_SCORES, all_scores, criterion_key, zone_table, zones

FEWEST_ITEMS = 100  # in an area, on average; with fewer, the lists are as quick
MOST_ITEMS = 50_000  # in the bank; a line tabulates them all, where the lists need only the best
PARTS = (np.arange(32) + 0.5) / 32  # of a cell, at which the peak is noted
SURE_CHANGE = 1e-9  # of the highest score; rounding would blur when a nearer neighbour overtakes
ROUNDING = 1e-12  # of the highest score; a smaller rise is none


def suits_line(bank: Bank, criterion: Criterion, test: TestSettings, areas: int) -> bool:
    """Whether the best items are found sooner along the line. An own rule need not follow b at all."""
    if criterion.is_constant or criterion.by_strata or test.has_own_rule:
        return False
    if not FEWEST_ITEMS * areas <= len(bank) <= MOST_ITEMS:
        return False
    return bank.steps.shape[1] == 1 and not any(map(np.ptp, (bank.a, bank.c, bank.upper)))


def line_ranking(bank: Bank, criterion: Criterion, test: TestSettings, content: Content) -> Ranking:
    """Returns a ranking that has a line, and no lists."""

    def build() -> Ranking:
        order = np.argsort(bank.b, kind="stable")
        columns, scores, *_ = all_scores(bank.take(order), criterion, test)
        tops, first, last = _hills(scores)
        peaks, floors = np.empty((len(columns), len(PARTS)), np.uint32), np.empty((len(columns), 2))
        for cell, column in enumerate(columns.tolist()):
            ends = slice(column + 1, column + 3)
            (left, right), low, high = scores[ends], tops[ends].min(), tops[ends].max() + 1
            blends = left[low:high] + np.outer(PARTS, right[low:high] - left[low:high])
            peaks[cell] = 1 + low + blends.argmax(axis=1)
            start, stop = first[ends].max(), last[ends].min() + 1
            if start > low or stop < high or not _peak_moves_through(left[low:high], right[low:high]):
                start = stop = 0
            near = scores[column : column + 4]
            beyond = np.hstack([near[:, :start], near[:, stop:]])
            slack = (
                np.abs(np.diff(beyond, 2, axis=0)).max(axis=0) / 8
            )  # by which a cubic strays from its chord
            floors[cell] = (beyond[1:3] + slack).max(axis=1, initial=NOTHING_LEFT)
        is_listed = np.ones(len(bank), np.bool_)
        items = np.pad(order, 1, constant_values=len(bank)).astype(np.uint32)
        areas = np.pad(content.area_of[order], 1, constant_values=len(content.targets))
        values = np.pad(scores, ((0, 0), (1, 1)), constant_values=NOTHING_LEFT)
        (edges, table), starts = zone_table(zones(bank, criterion, test)), np.zeros(1, np.uint32)
        by_place, line = NO_SCORES._replace(columns=columns, values=values), Line(items, areas, peaks, floors)
        return Ranking(
            edges, table, starts, NO_ITEMS, records(0, CANDIDATE), by_place, False, is_listed, line
        )

    return CACHE.get(("line", *criterion_key(bank, criterion, test), content.area_of.tobytes()), build)


def _peak_moves_through(left: Floats, right: Floats) -> bool:
    """Whether each item between a cell's two peaks is the best in its turn. If not, a valley passes there."""
    before, after = np.diff(left), np.diff(right)
    differs = np.abs(before - after) > SURE_CHANGE * max(np.abs(left).max(), np.abs(right).max())
    overtakes = before[differs] / (before - after)[differs]  # how far across the cell
    return bool((np.diff(overtakes) * np.sign(right.argmax() - left.argmax()) > -1e-5).all())


def _hills(scores: Floats) -> Floats:
    """For each row: its highest place, and the first and last of the stretch that only falls from there."""
    hills = []
    for row in scores:
        top, changes, noise = row.argmax(), np.diff(row), ROUNDING * np.abs(row).max()
        falls, rises = np.flatnonzero(changes[:top] < -noise), np.flatnonzero(changes[top:] > noise)
        hills.append(
            (top, falls[-1] + 1 if len(falls) else 0, top + rises[0] if len(rises) else len(row) - 1)
        )
    return np.array(hills).T
