"""Tabulates a selection criterion and ranks the items in each cell of theta."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cct.arrays import Floats, Ints, Records, records
from cct.bank import Bank
from cct.cache import TABLES
from cct.criteria import CUT_TOLERANCE, Criterion
from cct.grids import BLOCK
from cct.layout import CANDIDATE, NOTHING_LEFT, ZONE, Ranking
from cct.settings import TestSettings

LEAST_CELLS = 3  # a cubic needs four points


@dataclass(frozen=True)
class Zone:
    """A stretch of estimates over which the criterion is smooth."""

    low: float
    high: float
    cut: float
    cells: int

    @property
    def theta(self) -> Floats:
        return np.linspace(self.low, self.high, self.cells + 1)


def zones(bank: Bank, criterion: Criterion, test: TestSettings) -> list[Zone]:
    starts = [(test.theta_min, test.all_cuts[0] if criterion.uses_cut else 0.0)]
    for lower, cut in pairwise((None, *test.all_cuts) if criterion.uses_cut else ()):
        assert cut is not None
        if lower is not None:
            starts.append((math.nextafter((lower + cut) / 2, math.inf), cut))
        if criterion.uses_side:
            starts.append((cut - CUT_TOLERANCE, cut))
    ends = [math.nextafter(low, -math.inf) for low, _ in starts[1:]] + [test.theta_max]
    cells_per_unit = criterion.pace / min(0.05, 0.125 / bank.steepness.max())
    return [
        Zone(
            low,
            high,
            cut,
            max(LEAST_CELLS, math.ceil((high - low) * cells_per_unit)) if criterion.pace else 1,
        )
        for (low, cut), high in zip(starts, ends, strict=True)
    ]


def ranking(bank: Bank, criterion: Criterion, test: TestSettings, depth: int) -> Ranking:
    """The best `depth` items of each cell. A constant criterion is always ranked in full."""
    depth = min(depth, len(bank)) if criterion.pace else len(bank)
    cuts = test.all_cuts if criterion.uses_cut else None
    delta = test.delta if criterion.uses_delta else 0.0
    # A user's table counts by its digest, so that the key does not keep it alive.
    rule = getattr(criterion.formula, "digest", criterion)
    key = ("ranking", bank.digest, rule, cuts, delta, test.theta_min, test.theta_max, depth)
    return TABLES.get(key, lambda: _build(bank, criterion, zones(bank, criterion, test), delta, depth))


def _build(bank: Bank, criterion: Criterion, stretches: list[Zone], delta: float, depth: int) -> Ranking:
    table = records(len(stretches), ZONE)
    table.low = [zone.low for zone in stretches]
    table.cells = [zone.cells for zone in stretches]
    table.cells_per_unit = [zone.cells / (zone.high - zone.low) for zone in stretches]
    table.first_cell = np.cumsum(table.cells) - table.cells
    cells = sum(zone.cells for zone in stretches)
    items = np.empty((cells, depth), np.uint32)
    candidates = records(cells * depth if criterion.pace else 0, CANDIDATE).reshape(-1, depth)
    block = max(16, BLOCK // len(bank))
    for zone, first_cell in zip(stretches, table.first_cell, strict=True):
        if not criterion.pace:
            scores = criterion.formula(zone.theta[:1], bank, zone.cut, delta)[0]
            items[first_cell] = np.argsort(-scores, kind="stable")
            continue
        for start in range(0, zone.cells, block):
            stop = min(start + block, zone.cells)
            values, bends = _values_and_bends(bank, criterion, zone, delta, start, stop)
            rows = slice(first_cell + start, first_cell + stop)
            items[rows] = _rank(values, bends, candidates[rows].view(np.recarray))
    edges = np.array(table.low[1:])
    return Ranking(edges, table, items, candidates.view(np.recarray), not criterion.pace)


def _values_and_bends(
    bank: Bank, criterion: Criterion, zone: Zone, delta: float, start: int, stop: int
) -> tuple[Floats, Floats]:
    """The criterion and its second differences at points `start` to `stop`, both included."""
    first = max(0, min(start - 1, zone.cells - LEAST_CELLS))
    values = criterion.formula(zone.theta[first : stop + 2], bank, zone.cut, delta)
    bends = np.empty_like(values)
    bends[1:-1] = values[:-2] - 2 * values[1:-1] + values[2:]
    # At a zone's end, this is the cubic through the four outer points.
    bends[0], bends[-1] = 2 * bends[1] - bends[2], 2 * bends[-2] - bends[-3]
    wanted = slice(start - first, stop - first + 1)
    return values[wanted], bends[wanted]


def _rank(values: Floats, bends: Floats, candidates: Records) -> Ints:
    """Fills `candidates` and returns their items, best first by the middle of each cell."""
    depth = candidates.shape[1]
    badness = -(values[:-1] + values[1:])
    best = np.argpartition(badness, depth - 1, axis=1)[:, :depth]
    offsets = np.arange(len(best))[:, None] * values.shape[1]
    best = np.take_along_axis(best, np.argsort(badness.take(best + offsets), axis=1), axis=1)
    flat = best + offsets
    # The cubic exceeds its chord by at most an eighth of its downward bend; the rest allows for rounding.
    excess = np.maximum(-np.minimum(bends[:-1], bends[1:]), 0) / 8 + 1e-14 * np.abs(badness)
    for name, end in (("left", slice(None, -1)), ("right", slice(1, None))):
        candidates[name], candidates[f"bend_{name}"] = values[end].take(flat), bends[end].take(flat) / 6
        ceilings = values[end] + excess
        after = np.roll(ceilings.take(flat), -1, axis=1)
        ceilings.put(flat, NOTHING_LEFT)
        after[:, -1] = ceilings.max(axis=1)
        candidates[f"rest_{name}"] = np.maximum.accumulate(after[:, ::-1], axis=1)[:, ::-1]
    return best
