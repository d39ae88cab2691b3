"""Select: the content area that is due, and its best free item, or else the next item that is listed.

The best item is read from a ranking, which has a list for each cell of theta and content area. The methods
that those few items cannot serve read any item's score. The listed items are a test's first items, and the
modules of a panel.
"""

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.compile import Record, fused_step, step, view_step
from cct.kernel.draws import random_draw
from cct.kernel.structs import (
    FREE,
    GLANCE,
    NOTHING_LEFT,
    NOWHERE,
    TOO_SHALLOW,
    VECTOR,
    Content,
    Lanes,
    Ranking,
    Routing,
    Scores,
    Selection,
)
from cct.kernel.vectors import filled, load, lowest_bit, plus, times, total

TIE = 1e-9
NEGLIGIBLE = 1e-8  # a share of the posterior
ONE = np.uint64(1)  # unsigned indices skip the check for counting from the end
PAST_GLANCE = np.uint64(2**GLANCE)


@step
def area_due(content: Content, lanes: Lanes, test: Record) -> int:
    """Returns the content area furthest below its share, ties at random (Kingsbury & Zara 1989)."""
    if len(content.targets) == 1:
        return 0
    due, largest, ties = 0, -2.0, 0
    for area in range(len(content.targets)):
        tally = lanes.areas[test.lane, area]
        if tally.given < tally.available:
            deficit = content.targets[area] - tally.given / max(1, int(test.length))
            if deficit > largest + TIE:
                due, largest, ties = area, deficit, 1
            elif deficit > largest - TIE:
                ties += 1
                if random_draw(test) * ties < 1:
                    due = area
    return due


@step
def band_of(selection: Selection, test: Record) -> int:
    """Returns the band of the estimate, for conditional exposure control; otherwise there is one band."""
    band = 0
    for edge in selection.band_edges:
        band += int(test.estimate >= edge)
    return band


@view_step
def cell_scores(scores: Scores, test: Record) -> Floats:
    """Returns the rows of scores from which the test's cell is interpolated."""
    return scores.values[scores.columns[test.cell] :]


@fused_step
def score_at(values: Floats, item: int, t: float) -> float:
    """Returns any item's criterion a share `t` of the way across a cell, by the cubic through four rows.

    It is written as a sum whose weights are the same for every item, so that a loop computes them once.
    """
    at, before, after, beyond = np.uint64(item), t + 1, t - 1, t - 2
    inner = before * beyond / 2 * after * values[1, at] - before * beyond / 2 * t * values[2, at]
    return float(inner + (t * after / 6 * before * values[3, at] - t * after / 6 * beyond * values[0, at]))


@step
def likely_nodes(lanes: Lanes, test: Record) -> tuple[np.uint64, np.uint64]:
    """The start and end of the whole vectors that hold all but a negligible part of the posterior."""
    posterior, start, stop = lanes.posterior[test.lane], int(test.live_start), int(test.live_stop)
    while total(load(posterior, start)) * test.rescale < NEGLIGIBLE:
        start += VECTOR
    while total(load(posterior, stop - VECTOR)) * test.rescale < NEGLIGIBLE:
        stop -= VECTOR
    return np.uint64(start), np.uint64(stop)


@step
def weighted_sum(values: Floats, weights: Floats) -> float:
    """Returns the dot product of `weights`, in whole vectors, with as many of the first `values`."""
    sums = filled(0.0)
    for at in range(0, len(weights), VECTOR):
        sums = plus(sums, times(load(values, at), load(weights, at)))
    return total(sums)


@step
def first_free(rows: Ints, lanes: Lanes, test: Record) -> int:
    """Returns the first of these items that the test can still give, or NOWHERE."""
    for row in rows:
        if lanes.status[test.lane, row] == FREE:
            return int(row)
    return NOWHERE


@step
def routed_item(routing: Routing, lanes: Lanes, test: Record, routes: Ints) -> int:
    """Returns a multistage test's next item, and writes its route so far into `routes`."""
    if not test.length:
        test.random_draws = 0
        _enter(routing, test, routing.first_routes[int(random_draw(test) * len(routing.first_routes))])
        move_on(routing, lanes, test)
    routes[test.simulee] = test.route
    return int(routing.rows[test.place])


@step
def move_on(routing: Routing, lanes: Lanes, test: Record) -> bool:
    """Finds a panel's next item, or ends the test. Returns whether a module is over, so that it may stop."""
    is_between = False
    while test.length < test.longest:
        if test.place < test.module_end:
            if lanes.status[test.lane, routing.rows[test.place]] == FREE:
                return is_between
            test.place += 1
        elif routing.stretch_starts[test.route] < routing.stretch_starts[test.route + 1]:
            _enter(routing, test, _next_route(routing, test))
            is_between = True
        else:
            test.longest = test.length
    return True


@step
def _next_route(routing: Routing, test: Record) -> int:
    stretch, end = routing.stretch_starts[test.route], routing.stretch_starts[test.route + 1]
    reached = float(test.score) if routing.by_score else test.estimate
    while stretch + 1 < end and reached >= routing.lows[stretch + 1]:
        stretch += 1
    return int(routing.leads_to[stretch])


@step
def _enter(routing: Routing, test: Record, route: int) -> None:
    test.route, test.place, test.module_end = route, routing.module_starts[route], routing.module_ends[route]


@fused_step
def best_ranked(ranking: Ranking, list_number: np.uint64, t: float, lanes: Lanes, test: Record) -> int:
    """Returns a list's best free item, a share `t` of the way across its cell; or TOO_SHALLOW."""
    items, status = ranking.items, lanes.status[test.lane]
    rank = np.uint64(lanes.cursors[test.lane, list_number])
    end = np.uint64(ranking.starts[list_number + ONE] - 1)
    lanes.cursors[test.lane, list_number] = rank = next_free(items, status, rank)
    if ranking.is_fixed:
        return int(np.int64(items[rank])) if rank < end else TOO_SHALLOW

    candidates, best, best_score = ranking.candidates, TOO_SHALLOW, NOTHING_LEFT / 2
    while rank < end:
        item, candidate = np.int64(items[rank]), candidates[rank]
        score = candidate_score(candidate, t)
        if score >= best_score and (score > best_score or item < best):
            best, best_score = int(item), score
        rank = next_free(items, status, rank + ONE)
        if candidates[rank - ONE].rest + t * candidates[rank - ONE].rest_slope < best_score:
            return best
    return TOO_SHALLOW


@fused_step
def best_at_a_glance(ranking: Ranking, list_number: np.uint64, t: float, lanes: Lanes, test: Record) -> int:
    """Returns the same item as `best_ranked`, by a fast path.

    One of the first two free items mostly wins, and no branch is needed to see that.
    """
    items, status, candidates = ranking.items, lanes.status[test.lane], ranking.candidates
    start = np.uint64(lanes.cursors[test.lane, list_number])
    free = _free_bits(items, status, start)
    while not free:
        start += np.uint64(GLANCE)
        free = _free_bits(items, status, start)
    lanes.cursors[test.lane, list_number] = first = start + lowest_bit(free)
    free &= free - ONE
    second = start + lowest_bit(free | PAST_GLANCE)
    last = start + lowest_bit(free & free - ONE | PAST_GLANCE) - ONE
    first_score, second_score = candidate_score(candidates[first], t), candidate_score(candidates[second], t)
    rest = candidates[last].rest + t * candidates[last].rest_slope
    is_in_list = last < np.uint64(ranking.starts[list_number + ONE]) - ONE
    if is_in_list & (free != 0) & (first_score != second_score) & (rest < max(first_score, second_score)):
        return int(np.int64(items[first if first_score > second_score else second]))
    return best_ranked(ranking, list_number, t, lanes, test)


@step
def _free_bits(items: Ints, status: Ints, start: np.uint64) -> np.uint64:
    bits = np.uint64(0)
    for place in range(GLANCE):
        bits |= np.uint64(status[items[start + np.uint64(place)]] == FREE) << np.uint64(place)
    return bits


@fused_step
def candidate_score(candidate: Record, t: float) -> float:
    """Returns a listed item's criterion, from its cubic, a share `t` of the way across the cell."""
    return float(candidate.constant + t * (candidate.linear + t * (candidate.square + t * candidate.cube)))


@step
def next_free(items: Ints, status: Ints, rank: np.uint64) -> np.uint64:
    """Returns the first free rank from this one on. Every list ends in a free item that does not exist."""
    while status[items[rank]] != FREE:
        rank += ONE
    return rank


@step
def ranking_of(selection: Selection, test: Record) -> Ranking:
    """Returns the ranking that is in force, which changes when a hybrid selector switches."""
    return selection.after_switch if test.switched else selection.ranking


@step
def selection_theta(selection: Selection, test: Record) -> float:
    """Returns the theta at which the next item is chosen.

    That is the estimate, or `start_theta` for the starting items, or the true theta if the selector reads it.
    Under a-stratified selection it is shifted to the ranking of the stratum that is due.
    """
    if selection.at_true_theta:
        return float(min(max(test.theta, selection.theta_min), selection.theta_max))
    theta = float(test.estimate if test.length >= selection.start_items else selection.start_theta)
    if selection.strata > 1:
        theta += int(np.int64(test.length)) * selection.strata // selection.longest * selection.stratum_shift
    return theta


@step
def locate(selection: Selection, test: Record) -> None:
    """Finds the cell that the next item is chosen in."""
    test.cell, test.within = find_cell(ranking_of(selection, test), selection_theta(selection, test))


@step
def find_cell(ranking: Ranking, theta: float) -> tuple[np.uint64, float]:
    """The cell that holds theta, and how far across it theta lies."""
    passed = np.uint64(theta >= ranking.edges[0])
    while theta >= ranking.edges[passed]:
        passed += ONE
    zone = ranking.zones[passed]
    position = (theta - zone.low) * zone.cells_per_unit
    cell = min(int(position), zone.cells - 1)
    return np.uint64(zone.first_cell + cell), position - cell


@step
def reset_cursors(selection: Selection, lanes: Lanes, test: Record) -> None:
    """Points the lane back to the top of every list, for when items are freed or the ranking changes."""
    starts, cursors = ranking_of(selection, test).starts, lanes.cursors[test.lane]
    test.gap_left = test.gap_right = 0
    for list_number in range(len(starts) - 1):
        cursors[list_number] = starts[list_number]
