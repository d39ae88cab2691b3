"""Tabulates every item's score, for the methods that the best few items of a cell cannot serve."""

import math
from dataclasses import replace

import numpy as np

from cct.arrays import Floats, Ints, aligned_zeros, records
from cct.irt.bank import Bank
from cct.kernel.structs import CANDIDATE, NOTHING_LEFT, Content, Ranking, Scores
from cct.methods.criteria import Criterion
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.ranking import NO_SCORES, Zone, criterion_key, criterion_values, zone_table, zones

# These two affect only the order of the lists, and so the time that a pick takes.
POSTERIOR_CELLS = 48
USUAL_SD = 0.3
FIRST_CHECKPOINT, CHECKPOINT_GROWTH = 6, 1.1


def scores_by_cell(bank: Bank, criterion: Criterion, test: TestSettings) -> Scores:
    """A cell reads four columns, for the cubic through them."""

    def on_points(zone: Zone) -> Floats:
        if criterion.is_constant:
            return criterion_values(bank, criterion, zone.theta[:1], zone.cut, test.delta).repeat(4, axis=0)
        values = criterion_values(bank, criterion, zone.theta, zone.cut, test.delta)
        # One more point at each end, on the cubic through the four outer ones.
        before, after = (4 * end[0] - 6 * end[1] + 4 * end[2] - end[3] for end in (values, values[::-1]))
        return np.vstack([before, values, after])

    def build() -> Scores:
        stretches = zones(bank, criterion, test)
        zone_of = np.repeat(np.arange(len(stretches)), [zone.cells for zone in stretches])
        values = np.empty((len(bank), len(zone_of) + 3 * len(stretches)))
        np.concatenate([on_points(zone).T for zone in stretches], axis=1, out=values)
        columns = (np.arange(len(zone_of)) + 3 * zone_of).astype(np.uint64)
        return NO_SCORES._replace(columns=columns, values=values)

    return CACHE.get(("scores", *criterion_key(bank, criterion, test)), build)


def posterior_ranking(
    bank: Bank, criterion: Criterion, test: TestSettings, content: Content, nodes: Floats
) -> Ranking:
    """Each cell lists all the items, in the order that suits a posterior centred in it."""

    def build() -> Ranking:
        stretches, areas = (
            posterior_zones(bank, criterion, test),
            np.split(content.members, content.starts[1:-1]),
        )
        checkpoints = checkpoints_of(max(map(len, areas)))
        values = aligned_zeros(len(bank), len(stretches) * len(nodes))
        count = sum(zone.cells for zone in stretches) * len(areas)
        ceilings = aligned_zeros(count * len(checkpoints), len(nodes)).reshape(count, len(checkpoints), -1)
        lists: list[Ints] = []
        for zone, own in zip(stretches, np.split(values, len(stretches), axis=1), strict=True):
            own[:] = criterion_values(bank, criterion, nodes, zone.cut, test.delta).T
            for middle in (zone.theta[:-1] + zone.theta[1:]) / 2:
                weights = np.exp(-np.minimum(((nodes - middle) / USUAL_SD) ** 2 / 2, 50)) * np.abs(
                    np.gradient(nodes)
                )
                usual = np.einsum("ik,k->i", own, weights)
                for members in areas:
                    order = members[np.argsort(-usual[members], kind="stable")]
                    ceilings[len(lists)] = _ceilings(own[order], checkpoints)
                    lists.append(np.append(order, np.uint32(len(bank))))
        columns = np.repeat(np.arange(len(stretches)) * len(nodes), [zone.cells for zone in stretches])
        scores = Scores(columns.astype(np.uint64), values, checkpoints.astype(np.uint64), ceilings)
        starts = np.cumsum([0, *map(len, lists)], dtype=np.uint32)
        return Ranking(
            *zone_table(stretches), starts, np.concatenate(lists), records(0, CANDIDATE), scores, False
        )

    key = ("posterior ranking", *criterion_key(bank, criterion, test), len(content.targets), nodes.tobytes())
    return CACHE.get(key, build)


def posterior_zones(bank: Bank, criterion: Criterion, test: TestSettings) -> list[Zone]:
    width = (test.theta_max - test.theta_min) / POSTERIOR_CELLS
    return [
        replace(zone, cells=math.ceil((zone.high - zone.low) / width))
        for zone in zones(bank, criterion, test)
    ]


def checkpoints_of(items: int) -> Ints:
    """The places in a list at which to ask whether a later item could win; the last is past its end."""
    places = [FIRST_CHECKPOINT]
    while places[-1] < items:
        places.append(int(places[-1] * CHECKPOINT_GROWTH) + FIRST_CHECKPOINT)
    return np.array(places)


def _ceilings(values: Floats, checkpoints: Ints) -> Floats:
    """For each checkpoint and node, the highest value of the items from that place on."""
    inside = checkpoints[checkpoints < len(values)]
    highest = np.full((len(checkpoints), values.shape[1]), NOTHING_LEFT)
    highest[: len(inside)] = np.maximum.reduceat(values, inside)
    return np.maximum.accumulate(highest[::-1])[::-1]
