"""Shortlists the items of each cell of theta: deep enough that the best unused one is on the list."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cct.arrays import Bools, Floats, Ints
from cct.irt.bank import MAX_ITEMS
from cct.kernel.structs import CANDIDATE

_PLACES = 2 ** MAX_ITEMS.bit_length()


class Shortlists(NamedTuple):
    """Of some neighbouring cells. Each cell has a row, in which one area's list follows another's."""

    sizes: Ints  # (areas,)
    items: Ints  # each list has rows of the bank, and then one past its last
    candidates: NDArray[Any]  # the bytes of a CANDIDATE for each; NumPy joins records far more slowly


def usual_depth(used: int) -> int:
    return used + used // 4 + 16


def fixed_shortlists(values: Floats, areas: Sequence[Ints], used: int) -> Shortlists:
    """Of one cell, across which the items' scores do not change."""
    best = (members[np.argsort(-values[members], kind="stable")[:used]] for members in areas)
    lists = [np.append(items, np.uint32(len(values))) for items in best]
    return Shortlists(
        np.array(list(map(len, lists))), np.concatenate(lists)[None], np.zeros((1, 0), np.uint8)
    )


def shortlists(
    values: Floats, bends: Floats, areas: Sequence[Ints], used: int, depth: int | None = None
) -> Iterator[Shortlists]:
    """From the scores and their second differences at the cells' ends, (cells + 1, items).

    Each list has its area's best item wherever at most `used` are taken. Near a cut, the order changes across
    a cell and its lists must be deep; elsewhere a little more than `used` is enough.
    """
    depth = depth or usual_depth(used)
    items, candidates, is_enough = zip(
        *(_listed(values, bends, one, used, depth) for one in areas), strict=True
    )
    sizes = np.array([one.shape[1] for one in items])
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
