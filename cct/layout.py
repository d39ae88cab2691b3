"""The data that the compiled loop reads and writes, and the integer codes that choose its behaviour.

A "row" numbers the pairs of item and response: an item's `first_row` plus the response.
"""

from typing import NamedTuple

import numpy as np

from cct.arrays import Bools, Floats, Ints, Records

EAP, MLE = range(2)
NO_CONTROL, RANDOMESQUE, RANDOMESQUE_DISCARD, SYMPSON_HETTER = range(4)
FREE, TAKEN, PUT_OUT = range(3)  # an item's status; TAKEN also marks an item without a recorded answer
UNSETTLED = -1
TOO_SHALLOW = -1  # in place of an item: the ranking was cut off before the best item was certain
NOTHING_LEFT = -1e300  # the bound at the end of a complete ranking
PAD = 2  # curve points beyond each end of the range, so that every peak has two neighbours on each side
INDEX_MASK = 2**16 - 1
WINDOW = 8

ITEM = np.dtype(
    [
        ("a", "f8"),
        ("b", "f8"),
        ("c", "f8"),
        ("span", "f8"),  # upper - c
        ("origin", "u8"),
        ("first_row", "u4"),
        ("family", "u1"),
        ("categories", "u1"),
    ],
    align=True,
)

# A stretch of theta with one cut and one side of it, divided into equal cells.
ZONE = np.dtype([("low", "f8"), ("cells_per_unit", "f8"), ("first_cell", "i8"), ("cells", "i8")])

# An item's criterion across a cell, as a cubic; and a line above the criterion of every item ranked after it.
CANDIDATE = np.dtype(
    [(name, "f8") for name in ("left", "right", "bend_left", "bend_right", "rest_left", "rest_right")]
)

# One test in progress.
TEST = np.dtype(
    [
        ("theta", "f8"),
        ("estimate", "f8"),
        ("rescale", "f8"),  # 1 / the posterior's sum
        ("answer_key", "u8"),
        ("lot_key", "u8"),
        ("simulee", "u4"),
        ("lane", "u4"),
        ("current", "u4"),  # the item being given
        ("length", "u4"),
        ("longest", "u4"),  # max_items, or fewer where items run out
        ("free", "u4"),
        ("put_out", "u4"),
        ("absorbed", "u4"),  # answers already in the curve or the posterior
        ("window_start", "u4"),
        ("window_items", "u4"),  # items already in the information window
        ("any_above_lowest", "?"),
        ("any_below_highest", "?"),
        ("switched", "?"),
        ("active", "?"),
    ],
    align=True,
)


class Items(NamedTuple):
    records: Records  # ITEM
    steps: Floats  # (items, most categories - 1)


class Ranking(NamedTuple):
    """For each cell of theta, the best items in order."""

    edges: Floats  # (zones - 1,): where each later zone starts
    zones: Records  # ZONE
    items: Ints  # (cells, depth)
    candidates: Records  # (cells, depth) CANDIDATE
    is_fixed: bool  # the criterion is constant within a cell, so the first free item wins


class Curves(NamedTuple):
    """Functions of theta on an even grid that reaches PAD points beyond the range."""

    low: float
    high: float
    step: float
    misfit: Floats  # (rows, points): -log P
    information: Floats  # (items, points)
    tags: Ints  # (points,): each point's index, with high bits set outside the range


class Quadrature(NamedTuple):
    nodes: Floats  # (points,)
    prior: Floats  # (points,): the density times the quadrature weight
    likelihood: Floats  # (rows, points)


class Estimation(NamedTuple):
    estimator: int
    start_theta: float
    each_step: bool  # or only at the end
    curves: Curves
    quadrature: Quadrature


class Selection(NamedTuple):
    ranking: Ranking
    after_switch: Ranking
    switch_se: float  # 0 for a selector that never switches
    control: int
    group_size: int
    acceptance: Floats  # (items,): Sympson-Hetter probabilities


class Stopping(NamedTuple):
    min_items: int
    max_items: int
    lower: float
    upper: float
    force_by_ratio: bool
    cuts: Floats
    ratios: Floats  # (rows, cuts): exact log-likelihood ratios


class Examinees(NamedTuple):
    first: int
    answer_key: np.uint64
    lot_key: np.uint64
    theta: Floats
    theta_bin: Ints
    recorded: Ints  # (simulees, items), or (0, 0) where answers are simulated


class Lanes(NamedTuple):
    """Working memory, with one lane per test in progress."""

    tests: Records  # TEST
    status: Ints  # (lanes, items)
    put_out: Ints  # (lanes, items): a stack of the items that exposure control has put out
    given: Ints  # (lanes, max_items)
    rows: Ints  # (lanes, max_items)
    cursors: Ints  # (lanes, cells): no item ranked before this is free
    ratios: Floats  # (lanes, cuts)
    misfit: Floats  # (lanes, points)
    posterior: Floats  # (lanes, points)
    window: Floats  # (lanes, WINDOW): test information on the curve points round the estimate
    weights: Floats  # (most categories,)


class Results(NamedTuple):
    theta_hat: Floats
    theta_se: Floats
    length: Ints
    decision: Ints
    forced: Bools
    exposure: Ints  # (theta bins, items)
    selections: Ints  # (items,)
    path_rows: Ints  # (simulees, max_items), or (0, max_items) where paths are not kept; likewise below
    path_estimates: Floats
    path_ratios: Floats
