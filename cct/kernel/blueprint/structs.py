"""The data of a test's plan, and of the small integer program that revises it.

Its variables are the items and then the sets. `planning.py` states the program, and `simplex.py` defines the
terms of its solution.
"""

from typing import NamedTuple

import numpy as np

from cct.arrays import Bools, Floats, Ints, Records

TOLERANCE = 1e-7  # a value may pass its bound by this much, since sums of weights are rounded
# In the tableau, an item or a set has its number as its label, and the total of row i has -1 - i.
MISSING = 2**31 - 1  # the label of a miss, by which a test that cannot comply breaks a row, and of padding

# A row of the blueprint, in the test in progress.
TOTAL = np.dtype(
    [
        ("given", "f8"),  # its total so far
        ("low", "f8"),  # its bounds, at the length that is being planned
        ("high", "f8"),
        ("least", "f8"),  # the totals that the candidates can reach
        ("most", "f8"),
        ("largest", "f8"),  # of its weights
        ("line", "i8"),  # in the tableau, or 0
        ("is_implied", "?"),  # by other rows, unless those may be missed
    ],
    align=True,
)
# A basic variable.
LINE = np.dtype([("label", "i8"), ("low", "f8"), ("high", "f8"), ("value", "f8")])
SIZE = np.dtype([(name, "i8") for name in ("lines", "width", "pivots_left")])
BRANCH = np.dtype([("variable", "i8"), ("is_last", "?")], align=True)

# Where a test stands.
PROGRESS = np.dtype(
    [
        ("planned", "i8"),  # items still to give
        ("length", "i8"),  # of the planned test
        ("set", "i8"),  # of the last item
        ("rank", "i8"),  # likewise
        ("zone", "i8"),  # of the estimate, at the last revision; likewise below
        ("cell", "i8"),
        ("band", "i8"),  # of the estimate, for which the handicaps were drawn
        ("theta", "f8"),
        ("lowest", "f8"),  # the criterion is scaled from here,
        ("scale", "f8"),  # to lie from 0 to 1
        ("switched", "?"),
        ("is_stale", "?"),
        ("kept_sets", "?"),  # the last revision tried no other sets
        ("is_closing", "?"),  # the plan has been made as short as it can be
        ("is_lax", "?"),  # no plan complies
    ],
    align=True,
)


class Matrix(NamedTuple):
    """The matrix holds the rows that a test must meet, in compressed sparse columns."""

    rows: Records  # cct.blueprint.blueprint.ROW
    starts: Ints  # (variables + 1,)
    row: Ints
    weight: Floats


class ByRow(NamedTuple):
    """The same matrix in compressed sparse rows."""

    starts: Ints  # (rows + 1,)
    variable: Ints
    weight: Floats


class Basis(NamedTuple):
    """What one search leaves to the next: the tight rows, and as many basic variables."""

    size: Ints  # (1,)
    basic: Ints  # their labels
    tight: Ints
    prices: Floats  # the tight rows' dual values


class Tableau(NamedTuple):
    """The simplex method's state. Its width is in whole vectors, and the columns that pad it cannot move."""

    size: Records  # (1,) SIZE
    cells: Floats  # one line after another
    lines: Records  # LINE
    labels: Ints  # of the columns; likewise below
    values: Floats
    sways: Floats
    work: Floats
    tags: Ints  # each column's index
    changing: Ints  # lines, in an exchange


class Search(NamedTuple):
    """The search keeps here the objective, what has been given, its stack of branches, and the plan."""

    items: int
    set_of: Ints  # (items,)
    bundled: Ints  # the items that are given all or none, one bundle after another
    bundle_starts: Ints
    worth: Floats  # (variables,): the objective
    is_open: Bools  # (variables,): whether it can still be chosen
    totals: Records  # (rows,) TOTAL
    promise: Floats  # (variables,): the highest become candidates
    pooled: Floats  # (sets, 2): the sum of its open items' promises, and their number
    branches: Records  # BRANCH
    planned: Ints  # the items still to give
    progress: Records  # (1,) PROGRESS


class Effort(NamedTuple):
    """An effort limits a search. It is counted in steps, so no result depends on the machine's speed."""

    candidates: int  # items beside those of the plan
    per_loss: int  # more, for each planned item that is closed or refused
    rounds: int  # of pricing
    pivots: int
    gap: float  # a gain that is not worth a branch; the best open item is worth 1


class Opening(NamedTuple):
    """Every test starts from this plan and basis. At first, the plan is any that complies."""

    basis: Basis  # whose size is NOWHERE until it has been found
    planned: Ints
    scale: Floats  # (2,): as `lowest` and `scale` in PROGRESS


class Plan(NamedTuple):
    """A plan is a way to finish the test in progress that meets the blueprint."""

    matrix: Matrix
    by_row: ByRow
    tableau: Tableau
    basis: Basis
    search: Search
    opening: Opening
    pool: Bools  # (items,): whether these simulees can be given it; empty if they can get all
    ranks: Ints  # (items + sets,)
    lowest_ranks: Ints  # (sets + 1,); the last is for the items in no set
    handicaps: Floats  # (items,): from exposure control
    breaks_ties: bool  # between equal items, in each simulee's own way
    set_acceptance: Floats  # (bands of the estimate, sets): Sympson-Hetter probabilities
    paced: Ints  # the rows that a test of variable length should meet as early as it can
    urges: Floats  # (rows,)
    choices: Ints  # the items among which the next is picked
    shortest: int
    usual: Effort
    within_set: Effort
    rescue: Effort
    thorough: Effort
    move: float  # of the estimate, after which the plan is revised


# A rule's sums over tests. Values are split into the whole part and a fraction, as in a tally.
RULE_SUMS = ("whole", "fraction", "groups", "broken")
# Each in multiples of 1 / FRACTION. The first and third have their signs turned, so all merge by the maximum.
RULE_EXTREMES = ("lowest", "highest", "lower", "upper")


class Audit(NamedTuple):
    """What finished tests held."""

    is_met: Bools  # (simulees,)
    sets: Ints  # (simulees,)
    set_exposure: Ints  # (theta bins, sets)
    rule_sums: Ints  # (rules, RULE_SUMS)
    rule_extremes: Ints  # (rules, RULE_EXTREMES)
