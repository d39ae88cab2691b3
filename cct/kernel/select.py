"""Select: the best free item of the area due."""

import numpy as np

from cct.arrays import Ints
from cct.kernel.compile import Record, fused_step, stage, step
from cct.kernel.draws import lot
from cct.layout import BY_RANK, BY_SCORES, FREE, NOTHING_LEFT, TOO_SHALLOW, Lanes, Selection

ONE = np.uint64(1)  # unsigned indices skip the check for counting from the end


@stage
def best_item(selection: Selection, lanes: Lanes, test: Record, settled: bool) -> int:
    """`settled` says that no item now out will be free again before the cursors are reset."""
    if selection.way == BY_RANK:
        return best_ranked(selection, lanes, test, settled)
    content = selection.content
    members = content.members[content.starts[test.area] : content.starts[test.area + 1]]
    if selection.way == BY_SCORES:
        return _best_scored(members, lanes, test)
    while True:
        item = members[int(lot(test) * len(members))]
        if lanes.status[test.lane, item] == FREE:
            return int(item)


@fused_step
def best_ranked(selection: Selection, lanes: Lanes, test: Record, settled: bool) -> int:
    ranking = selection.after_switch if test.switched else selection.ranking
    own = np.uint64(test.cell * len(selection.content.targets) + test.area)
    items, status, t = ranking.items, lanes.status[test.lane], test.within
    rank, end = np.uint64(lanes.cursors[test.lane, own]), np.uint64(ranking.starts[own + ONE])
    rank = _first_free(items, status, rank, end)
    if settled:
        lanes.cursors[test.lane, own] = rank
    if ranking.is_fixed:
        return np.int64(items[rank])  # type: ignore[return-value]

    candidates, best, best_score = ranking.candidates, TOO_SHALLOW, NOTHING_LEFT / 2
    while rank < end:
        item, candidate = np.int64(items[rank]), candidates[rank]
        score = candidate.constant + t * (candidate.linear + t * (candidate.square + t * candidate.cube))
        if score >= best_score and (score > best_score or item < best):
            best, best_score = int(item), score
        rank = _first_free(items, status, rank + ONE, end)
        if candidates[rank - ONE].rest + t * candidates[rank - ONE].rest_slope < best_score:
            return best
    return TOO_SHALLOW


@step
def _first_free(items: Ints, status: Ints, rank: np.uint64, end: np.uint64) -> np.uint64:
    while rank < end and status[items[rank]] != FREE:
        rank += ONE
    return rank


@step
def _best_scored(members: Ints, lanes: Lanes, test: Record) -> int:
    best, best_score = TOO_SHALLOW, NOTHING_LEFT
    for item in members:
        if lanes.scores[item] > best_score and lanes.status[test.lane, item] == FREE:
            best, best_score = int(np.int64(item)), lanes.scores[item]
    return best


@step
def find_cell(selection: Selection, lanes: Lanes, test: Record) -> None:
    """Notes the cell in which the criterion is read."""
    ranking = selection.after_switch if test.switched else selection.ranking
    theta = (
        min(max(test.theta, selection.theta_min), selection.theta_max)
        if selection.at_true_theta
        else test.estimate
    )
    passed = 0
    for edge in ranking.edges:
        passed += int(theta >= edge)
    zone = ranking.zones[np.uint64(passed)]
    position = (theta - zone.low) * zone.cells_per_unit
    cell = max(0, min(int(position), zone.cells - 1))
    test.cell, test.within = zone.first_cell + cell, position - cell


@step
def reset_cursors(selection: Selection, lanes: Lanes, test: Record) -> None:
    starts = selection.after_switch.starts if test.switched else selection.ranking.starts
    cursors = lanes.cursors[test.lane]
    for own in range(len(starts) - 1):
        cursors[own] = starts[own]
