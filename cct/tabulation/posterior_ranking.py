"""Tabulates a criterion that is averaged over the posterior, with the ceilings that spare most of the items.

A ceiling is the highest value of some items at each node, so its average is a bound on all of theirs.
"""

import math
from dataclasses import replace

import numpy as np

from cct.arrays import Floats, Ints, aligned_zeros, records
from cct.irt.bank import Bank
from cct.kernel.structs import CANDIDATE, NOTHING_LEFT, Clusters, Content, Ranking, Scores
from cct.methods.selectors import Criterion
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.ranking import NO_LINE, Zone, criterion_key, criterion_values, zone_table, zones

# These affect only the time that a pick takes.
FIRST_CHECKPOINT, CHECKPOINT_GROWTH = 6, 1.1
POSTERIOR_CELLS = 48
USUAL_SD = 0.3
SMALLEST_CLUSTER = 8  # one of at most so many items is not split
COMPARED_POINTS = 24  # by which items count as alike


def posterior_ranking(
    bank: Bank, criterion: Criterion, test: TestSettings, content: Content, nodes: Floats
) -> Ranking:
    """Tabulates a criterion that is averaged over the posterior, at the posterior's `nodes`.

    Each cell lists all the items, in the order that suits a posterior centred in it.
    """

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
        for zone, zone_values in zip(stretches, np.split(values, len(stretches), axis=1), strict=True):
            zone_values[:] = criterion_values(bank, criterion, nodes, zone.cut, test.delta).T
            for middle in (zone.theta[:-1] + zone.theta[1:]) / 2:
                weights = np.exp(-np.minimum(((nodes - middle) / USUAL_SD) ** 2 / 2, 50)) * np.abs(
                    np.gradient(nodes)
                )
                usual = np.einsum("ik,k->i", zone_values, weights)
                for members in areas:
                    order = members[np.argsort(-usual[members], kind="stable")]
                    ceilings[len(lists)] = _ceilings(zone_values[order], checkpoints)
                    lists.append(np.append(order, np.uint32(len(bank))))
        columns = np.repeat(np.arange(len(stretches)) * len(nodes), [zone.cells for zone in stretches])
        scores = Scores(
            columns.astype(np.uint64),
            values,
            checkpoints.astype(np.uint64),
            ceilings,
            _clusters(values, areas),
        )
        starts = np.cumsum([0, *map(len, lists)], dtype=np.uint32)
        return Ranking(
            *zone_table(stretches),
            starts,
            np.concatenate(lists),
            records(0, CANDIDATE),
            scores,
            False,
            np.ones(len(bank), np.bool_),
            NO_LINE,
        )

    key = (
        "posterior ranking",
        *criterion_key(bank, criterion, test),
        content.area_of.tobytes(),
        nodes.tobytes(),
    )
    return CACHE.get(key, build)


def posterior_zones(bank: Bank, criterion: Criterion, test: TestSettings) -> list[Zone]:
    """Returns the zones of a criterion over the posterior, with about POSTERIOR_CELLS cells in all."""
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


def _clusters(values: Floats, areas: list[Ints]) -> Clusters:
    """Halves each area again and again, by the point at which its items' values differ most."""
    compared = values[:, :: -(-values.shape[1] // COMPARED_POINTS)].T.copy()
    after: list[int] = []
    listed: list[Ints] = []
    highest: list[Floats] = []

    def split(members: Ints) -> int:
        cluster, is_smallest = len(after), len(members) <= SMALLEST_CLUSTER
        after.append(0)
        listed.append(members if is_smallest else members[:0])
        highest.append(values[listed[-1]].max(axis=0, initial=NOTHING_LEFT))
        if not is_smallest:
            points = compared[:, members]
            order = members[points[np.ptp(points, axis=1).argmax()].argsort()]
            halves = split(order[: len(order) // 2]), split(order[len(order) // 2 :])
            highest[cluster] = np.maximum(*(highest[half] for half in halves))
        after[cluster] = len(after)
        return cluster

    roots, starts = np.array(list(map(split, areas))), np.cumsum([0, *map(len, listed)])
    ceilings = np.stack(highest, out=aligned_zeros(len(highest), values.shape[1]))
    return Clusters(roots, np.array(after), starts, np.concatenate(listed).astype(np.int64), ceilings)
