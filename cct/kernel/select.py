"""Select: the best free item of the area due."""

import numpy as np

from cct.arrays import Ints
from cct.kernel.compile import Record, step
from cct.kernel.draws import lot
from cct.layout import BY_RANK, BY_SCORES, FREE, NOTHING_LEFT, TOO_SHALLOW, Lanes, Ranking, Selection


@step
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


@step
def best_ranked(selection: Selection, lanes: Lanes, test: Record, settled: bool) -> int:
    ranking = selection.after_switch if test.switched else selection.ranking
    cell, within = locate(ranking, aim(selection, test))
    items, status = ranking.items[cell], lanes.status[test.lane]
    start, end = ranking.starts[test.area], np.uint64(ranking.starts[test.area + 1])
    cursor = cell * np.uint64(len(ranking.starts) - 1) + np.uint64(test.area)
    rank = np.uint64(start + lanes.cursors[test.lane, cursor])
    while rank < end and status[items[rank]] != FREE:
        rank += np.uint64(1)
    if settled:
        lanes.cursors[test.lane, cursor] = rank - start
    if ranking.is_fixed:
        return np.int64(items[rank])  # type: ignore[return-value]

    best, best_score = TOO_SHALLOW, NOTHING_LEFT / 2
    while rank < end:
        item, candidate = np.int64(items[rank]), ranking.candidates[cell, rank]
        if status[items[rank]] == FREE:
            score = _interpolate(candidate, within)
            if score > best_score or (score == best_score and item < best):
                best, best_score = int(item), score
        if (1 - within) * candidate.rest_left + within * candidate.rest_right < best_score:
            return best
        rank += np.uint64(1)
    return TOO_SHALLOW


@step
def _best_scored(members: Ints, lanes: Lanes, test: Record) -> int:
    best, best_score = TOO_SHALLOW, NOTHING_LEFT
    for item in members:
        if lanes.scores[item] > best_score and lanes.status[test.lane, item] == FREE:
            best, best_score = int(np.int64(item)), lanes.scores[item]
    return best


@step
def aim(selection: Selection, test: Record) -> float:
    """The theta at which the criterion is read."""
    if selection.at_true_theta:
        return float(min(max(test.theta, selection.theta_min), selection.theta_max))
    return float(test.estimate)


@step
def locate(ranking: Ranking, theta: float) -> tuple[np.uint64, float]:
    """The cell that holds theta, and how far across it theta lies."""
    passed = 0
    for edge in ranking.edges:
        passed += int(theta >= edge)
    zone = ranking.zones[passed]
    position = (theta - zone.low) * zone.cells_per_unit
    cell = max(0, min(int(position), zone.cells - 1))
    return np.uint64(zone.first_cell + cell), position - cell


@step
def _interpolate(candidate: Record, t: float) -> float:
    bend = (2 - t) * candidate.bend_left + (1 + t) * candidate.bend_right
    return float((1 - t) * candidate.left + t * candidate.right - t * (1 - t) * bend)


@step
def reset_cursors(lanes: Lanes, test: Record) -> None:
    cursors = lanes.cursors[test.lane]
    for cell in range(len(cursors)):
        cursors[cell] = 0
