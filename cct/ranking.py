"""Tabulates a selection criterion: as a ranking of the items in each cell of theta, or as all their
scores.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cct.arrays import Floats, Ints, Records, records
from cct.bank import Bank
from cct.cache import TABLES
from cct.criteria import CUT_TOLERANCE, Criterion
from cct.grids import BLOCK
from cct.layout import CANDIDATE, NOTHING_LEFT, ZONE, Content, Ranking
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
    cuts = test.all_cuts if criterion.uses_cut else (0.0,)
    starts = [(test.theta_min, cuts[0])]
    starts += [(math.nextafter((lower + cut) / 2, math.inf), cut) for lower, cut in pairwise(cuts)]
    starts = sorted(starts + [(cut - CUT_TOLERANCE, cut) for cut in cuts if criterion.uses_side])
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


def ranking(bank: Bank, criterion: Criterion, test: TestSettings, content: Content, depth: int) -> Ranking:
    """The best `depth` items of each cell and area. A constant criterion is always ranked in full."""
    depths = np.minimum(np.diff(content.starts), depth if criterion.pace else len(bank))

    def build() -> Ranking:
        stretches = zones(bank, criterion, test)
        starts, cells = np.cumsum([0, *depths]).astype(np.uint32), sum(zone.cells for zone in stretches)
        items = np.empty((cells, starts[-1]), np.uint32)
        candidates = records((cells if criterion.pace else 0, items.shape[1]), CANDIDATE)
        row = 0
        for values, bends in _blocks(bank, criterion, stretches, test.delta):
            rows = slice(row, row := row + max(1, len(values) - 1))
            for members, start, end in zip(
                np.split(content.members, content.starts[1:-1]), starts, starts[1:], strict=False
            ):
                own = [
                    part if len(members) == len(bank) else part.take(members, axis=1)
                    for part in (values, bends)
                ]
                ranked = candidates[rows, start:end].view(np.recarray)
                best = _rank(own[0], own[1], ranked) if criterion.pace else np.argsort(-own[0], kind="stable")
                items[rows, start:end] = members[best]
        return Ranking(
            *_zone_table(stretches, spare=0), starts, items, candidates, np.zeros((0, 0)), not criterion.pace
        )

    return TABLES.get(("ranking", *_key(bank, criterion, test), depths.tobytes()), build)


def scores(bank: Bank, criterion: Criterion, test: TestSettings, nodes: Floats) -> Ranking:
    """Every item's score. A cell reads four rows from its own on or, over the posterior, one for each
    node.
    """

    def on_cells(zone: Zone) -> Floats:
        if criterion.over_posterior:
            return _values(bank, criterion, nodes, zone.cut, test.delta)
        if not criterion.pace:
            return _values(bank, criterion, zone.theta[:1], zone.cut, test.delta).repeat(4, axis=0)
        values = _values(bank, criterion, zone.theta, zone.cut, test.delta)
        # One more point at each end, on the cubic through the four outer ones.
        before, after = (4 * end[0] - 6 * end[1] + 4 * end[2] - end[3] for end in (values, values[::-1]))
        return np.vstack([before, values, after])

    def build() -> Ranking:
        stretches = zones(bank, criterion, test)
        edges, table = _zone_table(stretches, spare=len(nodes) - 1 if criterion.over_posterior else 3)
        no_ranks = np.zeros(0, np.uint32), np.zeros((0, 0), np.uint32), records((0, 0), CANDIDATE)
        return Ranking(edges, table, *no_ranks, np.concatenate([on_cells(zone) for zone in stretches]), False)

    return TABLES.get(
        ("scores", *_key(bank, criterion, test), criterion.over_posterior and nodes.tobytes()), build
    )


def _key(bank: Bank, criterion: Criterion, test: TestSettings) -> tuple[Hashable, ...]:
    # A user's table counts by its digest, so that the key does not keep it alive.
    rule = getattr(criterion.formula, "digest", criterion)
    cuts, delta = criterion.uses_cut and test.all_cuts, criterion.uses_delta and test.delta
    return bank.digest, rule, cuts, delta, test.theta_min, test.theta_max


def _zone_table(stretches: list[Zone], spare: int) -> tuple[Floats, Records]:
    """Where each later zone starts, and the zones; each takes `spare` rows beyond one for each of its
    cells.
    """
    table = records(len(stretches), ZONE)
    table["low"] = [zone.low for zone in stretches]
    table["cells"] = [zone.cells for zone in stretches]
    table["cells_per_unit"] = [zone.cells / (zone.high - zone.low) for zone in stretches]
    table["first_cell"] = np.cumsum([0, *(zone.cells + spare for zone in stretches[:-1])])
    return np.array(table["low"][1:]), table


def _values(bank: Bank, criterion: Criterion, theta: Floats, cut: float, delta: float) -> Floats:
    parts = np.array_split(theta, min(len(theta), len(theta) * len(bank) // BLOCK + 1))
    return np.concatenate([criterion.formula(part, bank, cut, delta) for part in parts])


def _blocks(
    bank: Bank, criterion: Criterion, stretches: list[Zone], delta: float
) -> Iterator[tuple[Floats, Floats]]:
    """Scores and second differences, at the points of some cells at a time; or one constant row."""
    block = max(16, BLOCK // len(bank))
    for zone in stretches:
        if not criterion.pace:
            yield criterion.formula(zone.theta[:1], bank, zone.cut, delta), np.zeros((1, len(bank)))
            continue
        for start in range(0, zone.cells, block):
            stop, first = min(start + block, zone.cells), max(0, min(start - 1, zone.cells - LEAST_CELLS))
            values = _values(bank, criterion, zone.theta[first : stop + 2], zone.cut, delta)
            bends = np.empty_like(values)
            bends[1:-1] = values[:-2] - 2 * values[1:-1] + values[2:]
            # At a zone's end, this is the cubic through the four outer points.
            bends[0], bends[-1] = 2 * bends[1] - bends[2], 2 * bends[-2] - bends[-3]
            wanted = slice(start - first, stop - first + 1)
            yield values[wanted], bends[wanted]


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
