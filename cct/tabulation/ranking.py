"""Tabulates a selection criterion: as the ranked items of each cell of theta."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cct.arrays import Floats, Records, records
from cct.irt.bank import Bank
from cct.kernel.structs import CANDIDATE, GLANCE, ZONE, Content, Ranking, Scores
from cct.methods.criteria import CUT_TOLERANCE, Criterion
from cct.methods.method import Needs
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.grids import BLOCK
from cct.tabulation.shortlist import Shortlists, fixed_shortlists, shortlists

MIN_CELLS = 3  # a cubic needs four points
NO_SCORES = Scores(np.zeros(0, np.uint64), np.zeros((0, 0)), np.zeros(0, np.uint64), np.zeros((0, 0, 0)))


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
    starts = list(zip([test.theta_min, *_handovers(cuts)], cuts, strict=True))
    starts = sorted(starts + [(cut - CUT_TOLERANCE, cut) for cut in cuts if criterion.uses_side])
    ends = [math.nextafter(low, -math.inf) for low, _ in starts[1:]] + [test.theta_max]
    cells_per_unit = 1 / min(0.05, 0.125 / bank.max_steepness)
    return [
        Zone(
            low,
            high,
            cut,
            1 if criterion.is_constant else max(MIN_CELLS, math.ceil((high - low) * cells_per_unit)),
        )
        for (low, cut), high in zip(starts, ends, strict=True)
    ]


def _handovers(cuts: Sequence[float]) -> list[float]:
    """The first estimate at which each later cut is the nearest."""
    return [math.nextafter((lower + cut) / 2, math.inf) for lower, cut in pairwise(cuts)]


def ranking(bank: Bank, criterion: Criterion, test: TestSettings, content: Content, used: int) -> Ranking:
    """For tests that take or put out at most `used` items."""
    used, both_ends = min(used, len(bank)), Needs.ALL_SCORES in test.methods.needs
    is_fixed = criterion.is_constant and Needs.CRITERION not in test.methods.needs  # whose order is enough
    areas = np.split(content.members, content.starts[1:-1])

    def lists_of(values: Floats, bends: Floats) -> Iterable[Shortlists]:
        return (
            [fixed_shortlists(values[0], areas, used)] if is_fixed else shortlists(values, bends, areas, used)
        )

    def build() -> Ranking:
        stretches = zones(bank, criterion, test)
        best: list[Shortlists] = []
        worst: list[Shortlists] = []
        for values, bends in _blocks(bank, criterion, stretches, test.delta):
            best += lists_of(values, bends)
            worst += lists_of(-values, -bends) if both_ends else []
        lists = best + worst
        sizes = np.concatenate([[0], *(np.tile(one.sizes, len(one.items)) for one in lists)])
        items = np.concatenate([*(one.items.ravel() for one in lists), np.full(GLANCE, len(bank), np.uint32)])
        padding = np.zeros(GLANCE * CANDIDATE.itemsize * (not is_fixed), np.uint8)
        candidates = np.concatenate([*(one.candidates.ravel() for one in lists), padding])
        starts, table = np.cumsum(sizes, dtype=np.uint32), candidates.view(CANDIDATE).view(np.recarray)
        return Ranking(*zone_table(stretches), starts, items, table, NO_SCORES, is_fixed)

    key = *criterion_key(bank, criterion, test), len(areas), used, both_ends, is_fixed
    return CACHE.get(("ranking", *key), build)


def read_halfway(lists: Ranking, cuts: Sequence[float]) -> Ranking:
    """Makes the loop read these lists at (estimate + nearest cut) / 2."""
    assert len(lists.zones) == 1, "the criterion must not depend on the cut"
    table = lists.zones.repeat(len(cuts)).view(np.recarray)
    table["low"] = 2 * table["low"] - cuts
    table["cells_per_unit"] /= 2
    return lists._replace(edges=np.array([*_handovers(cuts), np.inf]), zones=table)


def criterion_key(bank: Bank, criterion: Criterion, test: TestSettings) -> tuple[Hashable, ...]:
    # A user's table counts by its digest, so that the key does not keep it alive.
    rule = getattr(criterion.formula, "digest", criterion)
    cuts, delta = criterion.uses_cut and test.all_cuts, criterion.uses_delta and test.delta
    return bank.digest, rule, cuts, delta, test.theta_min, test.theta_max


def zone_table(stretches: list[Zone]) -> tuple[Floats, Records]:
    """Where each zone ends, and the zones."""
    table = records(len(stretches), ZONE)
    table["low"] = [zone.low for zone in stretches]
    table["cells"] = [zone.cells for zone in stretches]
    table["cells_per_unit"] = [zone.cells / (zone.high - zone.low) for zone in stretches]
    table["first_cell"] = np.cumsum([0, *(zone.cells for zone in stretches[:-1])])
    return np.append(table["low"][1:], np.inf), table


def criterion_values(bank: Bank, criterion: Criterion, theta: Floats, cut: float, delta: float) -> Floats:
    parts = min(len(theta), len(theta) * len(bank) // (2 * BLOCK) + 1)
    if parts == 1:
        return criterion.formula(theta, bank, cut, delta)
    return np.concatenate(
        [criterion.formula(part, bank, cut, delta) for part in np.array_split(theta, parts)]
    )


def _blocks(
    bank: Bank, criterion: Criterion, stretches: list[Zone], delta: float
) -> Iterator[tuple[Floats, Floats]]:
    """Scores and second differences, at the points of some cells at a time."""
    block = max(16, 3 * BLOCK // 2 // len(bank))
    for zone in stretches:
        if criterion.is_constant:
            values = criterion.formula(zone.theta[:1], bank, zone.cut, delta)
            yield values.repeat(2, axis=0), np.zeros((2, len(bank)))
            continue
        theta = zone.theta
        for start in range(0, zone.cells, block):
            stop, first = min(start + block, zone.cells), max(0, min(start - 1, zone.cells - MIN_CELLS))
            values = criterion_values(bank, criterion, theta[first : stop + 2], zone.cut, delta)
            bends = np.empty_like(values)
            inner = np.multiply(values[1:-1], -2, out=bends[1:-1])
            inner += values[:-2]
            inner += values[2:]
            # At a zone's end, this is the cubic through the four outer points.
            bends[0], bends[-1] = 2 * bends[1] - bends[2], 2 * bends[-2] - bends[-3]
            wanted = slice(start - first, stop - first + 1)
            yield values[wanted], bends[wanted]
