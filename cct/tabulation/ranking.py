"""Tabulates a selection criterion: as the ranked items of each cell of theta, and as every item's score.

The range of the estimate is split into zones, over which the criterion is smooth, and each zone into cells. A
cell's shortlist is deep enough that the best unused item is on it. The methods that the best few items of a
cell cannot serve get every item's score too.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cct.arrays import Bools, Floats, Ints, Records, records
from cct.irt.bank import MAX_ITEMS, Bank
from cct.kernel.structs import CANDIDATE, GLANCE, ZONE, Clusters, Content, Line, Ranking, Scores
from cct.methods.method import Needs
from cct.methods.selectors import CUT_TOLERANCE, Criterion
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.grids import BLOCK

_PLACES = 2 ** MAX_ITEMS.bit_length()
STRATUM_MARGIN, STRATUM_CELL = 0.125, 0.05  # the margin keeps rounding from reaching another stratum's zone
MIN_CELLS = 3  # a cubic needs four points

_NO_INDEX, NO_ITEMS = np.zeros(0, np.int64), np.zeros(0, np.uint32)
NO_CLUSTERS = Clusters(_NO_INDEX, _NO_INDEX, _NO_INDEX, _NO_INDEX, np.zeros((0, 0)))
NO_SCORES = Scores(
    np.zeros(0, np.uint64), np.zeros((0, 0)), np.zeros(0, np.uint64), np.zeros((0, 0, 0)), NO_CLUSTERS
)
NO_LINE = Line(NO_ITEMS, NO_ITEMS, np.zeros((0, 0), np.uint32), np.zeros((0, 0)))


class Shortlists(NamedTuple):
    """The best items of some neighbouring cells.

    Each cell has a row, in which one area's list follows another's.
    """

    sizes: Ints  # (areas,)
    items: Ints  # each list has rows of the bank, and then one past its last
    candidates: NDArray[Any]  # the bytes of a CANDIDATE for each; NumPy joins records far more slowly


def content_of(area_of: Ints, targets: Floats) -> Content:
    """Returns content areas as the loop reads them, with each area's items standing together."""
    members, starts = np.argsort(area_of, kind="stable"), np.cumsum([0, *np.bincount(area_of)])
    return Content(targets, area_of.astype(np.uint32), members.astype(np.uint32), starts.astype(np.int64))


def usual_depth(used: int) -> int:
    """Returns how many items to shortlist at first, for tests that take or put out `used` of them."""
    return used + used // 4 + 16


def fixed_shortlists(values: Floats, areas: Sequence[Ints], used: int) -> Shortlists:
    """Lists each area's best `used` items, for one cell across which the scores do not change."""
    best = (members[np.argsort(-values[members], kind="stable")[:used]] for members in areas)
    lists = [np.append(items, np.uint32(len(values))) for items in best]
    return Shortlists(
        np.array(list(map(len, lists))), np.concatenate(lists)[None], np.zeros((1, 0), np.uint8)
    )


def shortlists(
    values: Floats, bends: Floats, areas: Sequence[Ints], used: int, depth: int | None = None
) -> Iterator[Shortlists]:
    """Lists each area's best items in each cell, deep enough to hold the best unused one.

    `values` and `bends` are the scores and their second differences at the cells' ends, (cells + 1, items).

    Each list has its area's best item wherever at most `used` are taken. Near a cut, the order changes across
    a cell and its lists must be deep; elsewhere a little more than `used` is enough.
    """
    depth = depth or usual_depth(used)
    items, candidates, is_enough = zip(
        *(_listed(values, bends, members, used, depth) for members in areas), strict=True
    )
    sizes = np.array([area_items.shape[1] for area_items in items])
    all_items, all_candidates = (
        parts[0] if len(parts) == 1 else np.hstack(parts) for parts in (items, candidates)
    )
    start = 0
    for are_enough, cells in groupby(np.all(is_enough, axis=0).tolist()):
        stop = start + len(list(cells))
        if are_enough:
            yield Shortlists(sizes, all_items[start:stop], all_candidates[start:stop])
        else:
            yield from shortlists(values[start : stop + 1], bends[start : stop + 1], areas, used, 4 * depth)
        start = stop


def _listed(values: Floats, bends: Floats, members: Ints, used: int, depth: int) -> tuple[Ints, Ints, Bools]:
    """One area's items and candidates by cell, and whether each list is deep enough."""
    from cct.kernel.candidates import fill_candidates  # Numba is slow to import, and a driver never needs it

    cells, bank_size = len(values) - 1, values.shape[1]
    if len(members) < bank_size:
        values, bends = values.take(members, axis=1), bends.take(members, axis=1)
    values, bends, depth = np.ascontiguousarray(values), np.ascontiguousarray(bends), min(depth, len(members))
    places = _best_first(values, depth)
    candidates = np.empty((cells, (depth + 1) * CANDIDATE.itemsize), np.uint8)
    candidates[:, -CANDIDATE.itemsize :] = 0
    records, is_enough = candidates.view(CANDIDATE).view(np.recarray), np.empty(cells, np.bool_)
    fill_candidates(values, bends, places, used, np.zeros(len(members), np.bool_), records, is_enough)
    items = np.full((cells, depth + 1), bank_size, np.uint32)
    items[:, :-1] = places if len(members) == bank_size else members[places]
    return items, candidates, is_enough | (depth == len(members))


def _best_first(values: Floats, depth: int) -> Ints:
    """By the middle of each cell. Any order gives the same picks, so the scores need few digits here."""
    sums = values[:-1] + values[1:]
    # The item's number takes the place of the last digits, because sorting numbers is quicker than argsort.
    keys = sums.view(np.int64)
    keys &= -_PLACES
    keys |= np.arange(values.shape[1])
    sums.partition(-depth, axis=1)
    return np.ascontiguousarray(np.sort(sums[:, -depth:], axis=1)[:, ::-1].view(np.int64) & _PLACES - 1)


@dataclass(frozen=True)
class Zone:
    """A stretch of estimates over which the criterion is smooth."""

    low: float
    high: float
    cut: float
    cells: int

    @property
    def theta(self) -> Floats:
        """The ends of its cells."""
        return np.linspace(self.low, self.high, self.cells + 1)


def zones(bank: Bank, criterion: Criterion, test: TestSettings) -> list[Zone]:
    """Splits the theta range wherever the criterion can jump: at a cut, or where the nearest cut changes."""
    if criterion.by_strata:
        shift = stratum_shift(test)
        lows = test.theta_min - STRATUM_MARGIN + shift * np.arange(test.strata)
        cells = math.ceil(shift / STRATUM_CELL)
        return [Zone(low, low + shift, due, cells) for due, low in enumerate(lows.tolist())]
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


def stratum_shift(test: TestSettings) -> float:
    """How far apart the zones of a-stratified selection lie, each of which spans the theta range."""
    return test.theta_max - test.theta_min + 2 * STRATUM_MARGIN


def _handovers(cuts: Sequence[float]) -> list[float]:
    """The first estimate at which each later cut is the nearest."""
    return [math.nextafter((lower + cut) / 2, math.inf) for lower, cut in pairwise(cuts)]


def ranking(bank: Bank, criterion: Criterion, test: TestSettings, content: Content, used: int) -> Ranking:
    """Ranks the best items of each cell and area, for tests that take or put out at most `used` items."""
    used, both_ends = min(used, len(bank)), Needs.ALL_SCORES in test.methods.needs
    # The order is enough, unless scores are compared for ties or between a blueprint's areas.
    is_fixed = criterion.is_constant and Needs.CRITERION not in test.methods.needs and not test.is_planned
    areas = np.split(content.members, content.starts[1:-1])

    def lists_of(values: Floats, bends: Floats) -> Iterable[Shortlists]:
        return (
            [fixed_shortlists(values[0], areas, 2 * used)]
            if is_fixed
            else shortlists(values, bends, areas, used)
        )

    def build() -> Ranking:
        stretches = zones(bank, criterion, test)
        best: list[Shortlists] = []
        worst: list[Shortlists] = []
        for values, bends in _blocks(bank, criterion, stretches, test.delta):
            best += lists_of(values, bends)
            worst += lists_of(-values, -bends) if both_ends else []
        lists = best + worst
        sizes = np.concatenate([[0], *(np.tile(part.sizes, len(part.items)) for part in lists)])
        items = np.concatenate(
            [*(part.items.ravel() for part in lists), np.full(GLANCE, len(bank), np.uint32)]
        )
        padding = np.zeros(GLANCE * CANDIDATE.itemsize * (not is_fixed), np.uint8)
        candidates = np.concatenate([*(part.candidates.ravel() for part in lists), padding])
        starts, table = np.cumsum(sizes, dtype=np.uint32), candidates.view(CANDIDATE).view(np.recarray)
        is_listed = np.zeros(len(bank) + 1, np.bool_)
        is_listed[items] = True
        return Ranking(
            *zone_table(stretches), starts, items, table, NO_SCORES, is_fixed, is_listed[:-1], NO_LINE
        )

    key = *criterion_key(bank, criterion, test), content.area_of.tobytes(), used, both_ends, is_fixed
    return CACHE.get(("ranking", *key), build)


def read_halfway(lists: Ranking, cuts: Sequence[float]) -> Ranking:
    """Makes the loop read these lists at (estimate + nearest cut) / 2."""
    assert len(lists.zones) == 1, "the criterion must not depend on the cut"
    table = lists.zones.repeat(len(cuts)).view(np.recarray)
    table["low"] = 2 * table["low"] - cuts
    table["cells_per_unit"] /= 2
    return lists._replace(edges=np.array([*_handovers(cuts), np.inf]), zones=table)


def criterion_key(bank: Bank, criterion: Criterion, test: TestSettings) -> tuple[Hashable, ...]:
    """Returns all that a criterion's scores depend on, as a key for the cache."""
    # A user's table counts by its digest, so that the key does not keep it alive.
    rule = getattr(criterion.formula, "digest", criterion)
    cuts, delta = criterion.uses_cut and test.all_cuts, criterion.uses_delta and test.delta
    return bank.digest, rule, cuts, delta, test.theta_min, test.theta_max


def zone_table(stretches: list[Zone]) -> tuple[Floats, Records]:
    """Returns where each zone ends, and the zones as the ZONE records that the loop reads."""
    table = records(len(stretches), ZONE)
    table["low"] = [zone.low for zone in stretches]
    table["cells"] = [zone.cells for zone in stretches]
    table["cells_per_unit"] = [zone.cells / (zone.high - zone.low) for zone in stretches]
    table["first_cell"] = np.cumsum([0, *(zone.cells for zone in stretches[:-1])])
    return np.append(table["low"][1:], np.inf), table


def criterion_values(bank: Bank, criterion: Criterion, theta: Floats, cut: float, delta: float) -> Floats:
    """Returns a criterion's scores as (points, items), computed in blocks to keep temporaries small."""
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


def all_scores(bank: Bank, criterion: Criterion, test: TestSettings) -> Scores:
    """Tabulates every item's score along theta. A cell reads four points, for the cubic through them."""
    stretches, delta = zones(bank, criterion, test), test.delta

    def on_points(zone: Zone) -> Floats:
        if criterion.is_constant:
            return criterion_values(bank, criterion, zone.theta[:1], zone.cut, delta).repeat(4, axis=0)
        values = criterion_values(bank, criterion, zone.theta, zone.cut, delta)
        # One more point at each end, on the cubic through the four outer ones.
        before, after = (4 * end[0] - 6 * end[1] + 4 * end[2] - end[3] for end in (values, values[::-1]))
        return np.vstack([before, values, after])

    zone_of = np.repeat(np.arange(len(stretches)), [zone.cells for zone in stretches])
    columns = (np.arange(len(zone_of)) + 3 * zone_of).astype(np.uint64)
    values = np.ascontiguousarray(np.concatenate(list(map(on_points, stretches))))
    return NO_SCORES._replace(columns=columns, values=values)


def scores_by_cell(bank: Bank, criterion: Criterion, test: TestSettings) -> Scores:
    """Returns `all_scores`, from the cache."""
    key = "scores", *criterion_key(bank, criterion, test)
    return CACHE.get(key, lambda: all_scores(bank, criterion, test))
