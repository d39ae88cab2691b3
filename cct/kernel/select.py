"""Select: the best free item, read from a ranking."""

import numpy as np

from cct.kernel.compile import Record, step
from cct.layout import FREE, NOTHING_LEFT, TOO_SHALLOW, Lanes, Ranking, Selection


@step
def best_item(selection: Selection, lanes: Lanes, test: Record, settled: bool) -> int:
    """`settled` says that no item now out will be free again before the cursors are reset."""
    ranking = selection.after_switch if test.switched else selection.ranking
    cell, within = locate(ranking, test.estimate)
    items, status = ranking.items[cell], lanes.status[test.lane]
    rank = np.uint64(lanes.cursors[test.lane, cell])
    depth = np.uint64(len(items))
    while rank < depth and status[items[rank]] != FREE:
        rank += np.uint64(1)
    if settled:
        lanes.cursors[test.lane, cell] = rank
    if ranking.is_fixed:
        return np.int64(items[rank])  # type: ignore[return-value]

    best, best_score = TOO_SHALLOW, NOTHING_LEFT / 2
    while rank < depth:
        item, candidate = np.int64(items[rank]), ranking.candidates[cell, rank]
        if status[items[rank]] == FREE:
            score = _interpolate(candidate, within)
            if score > best_score or (score == best_score and item < best):
                best, best_score = int(item), score
        if candidate.rest_left + within * (candidate.rest_right - candidate.rest_left) < best_score:
            return best
        rank += np.uint64(1)
    return TOO_SHALLOW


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
