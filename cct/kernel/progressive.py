"""The progressive method (Revuelta & Ponsoda 1998): chance weighs less as the test goes on."""

import numpy as np

from cct.arrays import Ints
from cct.kernel.compile import Record, stage, step
from cct.kernel.draws import mix, random_bits, to_unit
from cct.kernel.scores import likely_nodes, score_at_estimate, weighted_sum
from cct.kernel.select import ONE, best_ranked, candidate_score
from cct.kernel.structs import FREE, NOTHING_LEFT, TOO_SHALLOW, Lanes, Ranking, Scores, Selection
from cct.methods.selectors import BY_POSTERIOR

STRIDE = np.uint64(8)  # items between two looks at the bound, which is slow to fetch
ROUNDING = 1e-14  # equal scores can differ by this share, as each place that reads one is compiled apart


@stage
def progressive_item(selection: Selection, lanes: Lanes, test: Record) -> int:
    content, progress = selection.content, test.length / selection.max_items
    members = content.members[content.starts[test.area] : content.starts[test.area + 1]]
    ranking = selection.after_switch if test.switched else selection.ranking
    if selection.way == BY_POSTERIOR:
        return _best_of_all(ranking.scores, members, progress, lanes, test)
    own = np.uint64(test.cell * len(content.targets) + test.area)
    return _best_in_reach(ranking, own, members, progress, lanes, test)


@step
def _best_in_reach(
    ranking: Ranking, own: np.uint64, members: Ints, progress: float, lanes: Lanes, test: Record
) -> int:
    """Goes down the list until no later item could win, even with the luckiest draw."""
    status, t = lanes.status[test.lane], test.within
    top = best_ranked(ranking, own, t, lanes, test)
    bottom = best_ranked(ranking, own + np.uint64(len(ranking.starts) // 2), t, lanes, test)
    if top == TOO_SHALLOW or bottom == TOO_SHALLOW:
        return TOO_SHALLOW
    lowest, highest = (
        score_at_estimate(ranking.scores, bottom, test),
        score_at_estimate(ranking.scores, top, test),
    )
    reach, key = _reach(lowest, highest, progress), random_bits(test)

    best, best_blend, rest, needed = TOO_SHALLOW, NOTHING_LEFT, 0.0, np.uint64(0)
    end = np.uint64(ranking.starts[own + ONE]) - ONE
    for first in range(np.uint64(lanes.cursors[test.lane, own]), end, STRIDE):
        stop = min(first + STRIDE, end)
        for rank in range(first, stop):
            item = ranking.items[rank]
            bits = mix(key, np.uint64(item))
            if bits >= needed and status[item] == FREE:
                blend = progress * candidate_score(ranking.candidates[rank], t) + reach * to_unit(bits)
                if blend > best_blend:
                    best, best_blend = int(np.int64(item)), blend
        last = ranking.candidates[stop - ONE]
        rest = progress * (last.rest + t * last.rest_slope)
        if rest + reach < best_blend:
            return best
        needed = _bits_needed((best_blend - rest) / reach)
    # Early in a test, luck can lift an item that is not listed.
    for item in members:
        bits = mix(key, np.uint64(item))
        if bits >= needed and status[item] == FREE:
            blend = progress * score_at_estimate(ranking.scores, item, test) + reach * to_unit(bits)
            if blend > best_blend:
                best, best_blend = int(np.int64(item)), blend
                needed = _bits_needed((best_blend - rest) / reach)
    return best


@step
def _best_of_all(scores: Scores, members: Ints, progress: float, lanes: Lanes, test: Record) -> int:
    status, (start, stop) = lanes.status[test.lane], likely_nodes(lanes, test)
    weights, column = lanes.posterior[test.lane, start:stop], scores.columns[test.cell] + start
    lowest, highest = -NOTHING_LEFT, NOTHING_LEFT
    for item in members:
        if status[item] == FREE:
            lanes.scores[item] = score = weighted_sum(scores.values[item, column:], weights) * test.rescale
            lowest, highest = min(lowest, score), max(highest, score)
    reach, key = _reach(lowest, highest, progress), random_bits(test)
    best, best_blend = TOO_SHALLOW, NOTHING_LEFT
    for item in members:
        blend = progress * lanes.scores[item] + reach * to_unit(mix(key, np.uint64(item)))
        if blend > best_blend and status[item] == FREE:
            best, best_blend = int(np.int64(item)), blend
    return best


@step
def _bits_needed(draw: float) -> np.uint64:
    """A little less than the random bits that give this draw. They are quicker to compare than it is."""
    return np.uint64(min(max(draw - 1e-9, 0.0), 1 - 1e-9) * 2.0**64)


@step
def _reach(lowest: float, highest: float, progress: float) -> float:
    """The most that luck can add. Where all score alike, any amount gives their limit: a pick at random."""
    spread = highest - lowest
    return (1 - progress) * (spread if spread > ROUNDING * abs(highest) else 1 + abs(highest))
