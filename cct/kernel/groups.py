"""Finds the best few free items of the areas that are due, and lists them in `lanes.group`, best first.

Items that tie with the last of them join the group. They are read from the ranked lists, from the lists of
a criterion over the posterior, or from the line of a bank whose items differ in nothing but b.
"""

import numpy as np

from cct.arrays import Floats, Ints, Records
from cct.kernel.compile import Record, routine, step
from cct.kernel.draws import random_draw
from cct.kernel.select import (
    ONE,
    TIE,
    best_ranked,
    candidate_score,
    cell_scores,
    likely_nodes,
    next_free,
    ranking_of,
    score_at,
    weighted_sum,
)
from cct.kernel.structs import FREE, NOTHING_LEFT, TOO_SHALLOW, Lanes, Line, Ranking, Selection
from cct.methods.selectors import AT_RANDOM, BY_POSTERIOR, BY_RANK

ANY_SCORE = NOTHING_LEFT / 2  # the least that can join a group which is not yet full
LONG_LIST = 600  # items; where fewer are left, the list is no slower than the clusters
PATIENCE = 48  # items of a list over the posterior, beside two for each member of the group


@step
def best_item(selection: Selection, lanes: Lanes, test: Record) -> int:
    """Returns the selector's choice among the free items of the areas that are due, or TOO_SHALLOW."""
    content, ranking = selection.content, ranking_of(selection, test)
    if selection.way == BY_RANK and not (len(ranking.line.items) or len(selection.quotas.rows)):
        number = np.uint64(test.cell * len(content.targets) + test.area)
        return best_ranked(ranking, number, test.within, lanes, test)
    if selection.way in (BY_RANK, BY_POSTERIOR):
        is_found = best_group(selection, lanes, test, 1) != TOO_SHALLOW
        return int(lanes.group[0].number) if is_found else TOO_SHALLOW
    if selection.way != AT_RANDOM:
        raise NotImplementedError("the loop has no code for this way of selecting")
    members = content.members[content.starts[test.area] : content.starts[test.area + 1]]
    while True:
        item = members[int(random_draw(test) * len(members))]
        if lanes.status[test.lane, item] == FREE:
            return int(item)


@routine
def best_group(selection: Selection, lanes: Lanes, test: Record, size: int) -> int:
    """Lists the best `size` items, and returns how many are listed, or TOO_SHALLOW.

    The areas that are due must have `size` free items.
    """
    ranking, areas = ranking_of(selection, test), len(selection.content.targets)
    if len(ranking.line.items):
        return _along_line(ranking, lanes, test, size)
    members, least = 0, ANY_SCORE
    for area in range(areas):
        if lanes.is_due[test.lane, area]:
            number = np.uint64(test.cell * areas + area)
            if selection.way == BY_POSTERIOR:
                members, least = _over_posterior(ranking, number, lanes, test, size, members, least)
            else:
                members, least = _down_list(ranking, number, lanes, test, size, members, least)
            if members == TOO_SHALLOW:
                break
    return members


@step
def _join(group: Records, size: int, members: int, item: np.int64, score: float) -> tuple[int, float]:
    """Puts an item in its place. Returns the number of members, and the least score that can still join."""
    place = np.uint64(members)
    while place:
        above = group[place - ONE]
        if score < above.score or (score == above.score and item > above.number):
            break
        group[place].score, group[place].number = above.score, above.number
        place -= ONE
    group[place].score, group[place].number = score, item
    if members + 1 < size:
        return members + 1, ANY_SCORE
    least = lowest_tie(group[np.uint64(size - 1)].score)
    while group[np.uint64(members)].score < least:
        members -= 1
    return members + 1, least


@step
def lowest_tie(score: float) -> float:
    """Returns the lowest score that counts as equal to this one."""
    return score - TIE * abs(score)


@step
def _down_list(
    ranking: Ranking, number: np.uint64, lanes: Lanes, test: Record, size: int, members: int, least: float
) -> tuple[int, float]:
    """Goes down a list until the bound over all its later items is too low to join the group."""
    items, status, candidates = ranking.items, lanes.status[test.lane], ranking.candidates
    rank = next_free(items, status, np.uint64(lanes.cursors[test.lane, number]))
    lanes.cursors[test.lane, number] = rank
    first, end = np.uint64(ranking.starts[number]), np.uint64(ranking.starts[number + ONE]) - ONE
    t = test.within
    while rank == first or candidates[rank - ONE].rest + t * candidates[rank - ONE].rest_slope >= least:
        if rank == end:
            return TOO_SHALLOW, least
        score = candidate_score(candidates[rank], t)
        if score >= least:
            members, least = _join(lanes.group, size, members, np.int64(items[rank]), score)
        rank = next_free(items, status, rank + ONE)
    return members, least


@step
def _over_posterior(
    ranking: Ranking, number: np.uint64, lanes: Lanes, test: Record, size: int, members: int, least: float
) -> tuple[int, float]:
    """Goes down a list until the ceiling over all its later items is too low to join the group.

    Under a wide posterior, or in a dense bank, that takes long. It then turns to the clusters, and opens only
    those whose own ceilings are high enough.
    """
    items, status, scores = ranking.items, lanes.status[test.lane], ranking.scores
    first, end = np.uint64(ranking.starts[number]), np.uint64(ranking.starts[number + ONE] - 1)
    rank = next_free(items, status, np.uint64(lanes.cursors[test.lane, number]))
    lanes.cursors[test.lane, number] = rank
    start, stop = likely_nodes(lanes, test)
    weights, column = lanes.posterior[test.lane, start:stop], scores.columns[test.cell] + start
    patience = rank + np.uint64(PATIENCE + 2 * size)
    for checkpoint, place in enumerate(scores.checkpoints):
        if rank >= first + place:
            continue
        while rank < min(first + place, end):
            item = np.int64(items[rank])
            score = _mean(scores.values[item, column:], weights, lanes, test, item)
            if score >= least:
                members, least = _join(lanes.group, size, members, item, score)
            rank = next_free(items, status, rank + ONE)
        if rank == end or weighted_sum(scores.ceilings[number, checkpoint, start:], weights) < least:
            return members, least
        if rank > patience and end - rank > LONG_LIST:
            break
    clusters = scores.clusters
    cluster = root = np.uint64(clusters.roots[number % np.uint64(len(clusters.roots))])
    while cluster < clusters.after[root]:
        place = len(scores.values) + np.int64(cluster)
        if _mean(clusters.ceilings[cluster, column:], weights, lanes, test, place) < least:
            cluster = np.uint64(clusters.after[cluster])
            continue
        for item in clusters.items[clusters.starts[cluster] : clusters.starts[cluster + ONE]]:
            if status[item] == FREE:
                score = _mean(scores.values[item, column:], weights, lanes, test, item)
                if score >= least and not _is_member(lanes.group, members, item):
                    members, least = _join(lanes.group, size, members, item, score)
        cluster += ONE
    return members, least


@step
def _mean(values: Floats, weights: Floats, lanes: Lanes, test: Record, place: np.int64) -> float:
    """It is kept at this place for the rest of the step, since exposure control can ask for it many times."""
    now = np.int64(test.simulee) * 2**32 + test.length
    if lanes.scored_at[place] != now:
        lanes.scores[place], lanes.scored_at[place] = weighted_sum(values, weights), now
    return float(lanes.scores[place])


@step
def _is_member(group: Records, members: int, item: np.int64) -> bool:
    is_found = False
    for place in range(members):
        is_found |= group[place].number == item
    return is_found


@step
def _along_line(ranking: Ranking, lanes: Lanes, test: Record, size: int) -> int:
    """Goes outward from the criterion's peak, each time on the side whose next item is the better.

    The peak is only known roughly, which costs a few more steps. Where the scores rise again far from it,
    and the group reaches down to those, every item is tried.
    """
    status, is_due, t = lanes.status[test.lane], lanes.is_due[test.lane], test.within
    line, values = ranking.line, cell_scores(ranking.scores, test)
    left, right = _around_peak(line, status, test)
    left, right = _next_due(line, status, is_due, left, -1), _next_due(line, status, is_due, right, 1)
    left_score, right_score = score_at(values, left, t), score_at(values, right, t)
    members, least = 0, ANY_SCORE
    while max(left_score, right_score) >= least:
        if left_score > right_score:
            members, least = _join(lanes.group, size, members, np.int64(line.items[left]), left_score)
            left = _next_due(line, status, is_due, left - 1, -1)
            left_score = score_at(values, left, t)
        else:
            members, least = _join(lanes.group, size, members, np.int64(line.items[right]), right_score)
            right = _next_due(line, status, is_due, right + 1, 1)
            right_score = score_at(values, right, t)
    if least <= (1 - t) * line.floors[test.cell, 0] + t * line.floors[test.cell, 1]:
        for place, item in enumerate(line.items):
            score = score_at(values, place, t)
            if not left < place < right and score >= least and _is_due(line, status, is_due, place):
                members, least = _join(lanes.group, size, members, np.int64(item), score)
    return members


@step
def _around_peak(line: Line, status: Ints, test: Record) -> tuple[int, int]:
    """The nearest free places on either side. The test remembers the gap, which a cap can make wide."""
    peaks = line.peaks[test.cell]
    right = int(np.int64(peaks[min(max(int(test.within * len(peaks)), 0), len(peaks) - 1)]))
    left = right - 1
    if test.gap_left < right <= test.gap_right:
        left, right = test.gap_left, test.gap_right
    while status[line.items[np.uint64(left)]] != FREE:
        left -= 1
    while status[line.items[np.uint64(right)]] != FREE:
        right += 1
    test.gap_left, test.gap_right = left, right
    return left, right


@step
def _next_due(line: Line, status: Ints, is_due: Ints, place: int, direction: int) -> int:
    while not _is_due(line, status, is_due, place):
        place += direction
    return place


@step
def _is_due(line: Line, status: Ints, is_due: Ints, place: int) -> bool:
    at = np.uint64(place)
    return bool((status[line.items[at]] == FREE) & is_due[line.areas[at]])
