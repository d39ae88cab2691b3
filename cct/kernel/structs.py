"""The data that the compiled loop reads and writes.

A "row" numbers the pairs of item and response: an item's `first_row` plus the response.
"""

from typing import NamedTuple

import numpy as np

from cct.arrays import Bools, Floats, Ints, Records

# An item's status. TAKEN also marks an item without a recorded answer, and RULED_OUT an enemy of one given.
FREE, TAKEN, PUT_OUT, RULED_OUT = range(4)
UNSETTLED = NOWHERE = -1
TOO_SHALLOW = -1  # in place of an item: the ranking was cut off before the best item was certain
NOTHING_LEFT = -1e300  # the bound at the end of a complete ranking
PAD = 2  # curve points beyond each end of the range, so that every peak has two neighbours on each side
INDEX_MASK = 2**16 - 1
GLANCE = 16  # listed items that are looked at together; as many entries pad the end of a ranking
WINDOW = 8  # points of test information that a lane holds
FRACTION = 2**24  # in a tally, real terms are rounded to multiples of 1 / FRACTION
VECTOR = 16  # floats that the loop works on at once; every curve has a multiple of this many points

# A tally's sums for each theta bin, in the order in which cct.kernel.sums writes them.
COUNTS = ("n", "length", "length_squared", "length_if_wrong", "forced", "at_bound")
# Powers of theta_hat - theta. Each takes two columns, the whole part and the fraction, so as not to overflow.
MOMENTS = ("error", "error_squared", "error_fourth")
COLUMNS = len(COUNTS) + 2 * len(MOMENTS)
# The sums for the precision of scores, and those for time. They are split as the moments are.
SCORES = ("theta", "theta_squared", "theta_error", "error_cubed", "theta_se", "theta_se_squared", "covered")
TIMES = ("minutes", "minutes_squared", "timed_out")
COVERING = 1.96  # standard errors
MAX_SE = 1e4  # a larger one, as where no item tells anything, is tallied as this

# The table of normal quantiles has this many octaves below a half, each of 2 ** CELL_BITS cells.
OCTAVES, CELL_BITS = 52, 6

# For the regression on controls, which cct.simulation.regression describes:
CONTROLS_PER_SIDE = 6  # of a cut, which has one more at the cut itself
FOLDS = 3
GROUPS = 21 * FOLDS  # odd, so that simulees whose numbers are this far apart have evenly spread thetas
BLOCK = 2**53 // FRACTION**2  # simulees whose products of terms a float can add up exactly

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
    [(name, "f8") for name in ("constant", "linear", "square", "cube", "rest", "rest_slope")]
)

# For curtailment: an item's place in an order, and the mean and variance of its evidence for one side
# of a cut.
EVIDENCE = np.dtype([("gain", "f8"), ("variance", "f8"), ("rank", "i8")])
# The sum of the evidence before place `end` that a test has not taken, and the variance of what it has.
REMAINING_EVIDENCE = np.dtype([("gain", "f8"), ("variance", "f8"), ("end", "i8"), ("variance_given", "f8")])
# What a stopping rule's statistic is held against. `middle` divides the decisions that are forced.
LIMITS = np.dtype([("lower", "f8"), ("upper", "f8"), ("middle", "f8")])
# One of the best items, among which randomesque control picks.
MEMBER = np.dtype([("score", "f8"), ("number", "i8")])
# A test's items of one content area; under a blueprint, also how many more it can take, and how urgently.
AREA = np.dtype([("available", "i8"), ("given", "i8"), ("put_out", "i8"), ("room", "i8"), ("urge", "f8")])
# An area's bounds in a test of one length.
QUOTA = np.dtype([("lower", "i4"), ("upper", "i4")])

# A test that is over, and whose posterior under the population is still to be summed.
FINISHED = np.dtype(
    [("simulee", "u4"), ("length", "i4"), ("answered", "u4"), ("decision", "u2"), ("knows_leak", "u2")]
)

# What a test knows just before an item.
STATE = np.dtype(
    [
        ("estimate", "f8"),
        ("rescale", "f8"),
        ("min_mass", "f8"),
        ("absorbed", "u4"),
        ("curve_start", "u4"),
        ("live_start", "u4"),
        ("live_stop", "u4"),
        ("switched", "?"),
    ],
    align=True,
)

# One test in progress.
TEST = np.dtype(
    [
        ("theta", "f8"),
        ("estimate", "f8"),
        ("error", "f8"),  # its standard error, where that is needed
        ("rescale", "f8"),  # 1 / the posterior's sum
        ("min_mass", "f8"),  # below this sum, the posterior is rebuilt from its logs
        ("within", "f8"),  # how far across its cell the estimate lies
        ("seconds", "f8"),  # spent so far
        ("speed", "f8"),
        ("branch", "i8"),  # of the tree: the one just taken, until it leads to a state
        ("gap_left", "i8"),  # no item is free between these places of the line
        ("gap_right", "i8"),
        ("choices", "i8"),  # free items in the areas that are due
        ("answer_key", "u8"),
        ("random_key", "u8"),
        ("own_key", "u8"),
        ("time_key", "u8"),
        ("simulee", "u4"),
        ("lane", "u4"),
        ("current", "u4"),  # the item being given
        ("length", "u4"),
        ("longest", "u4"),  # max_items, or fewer where items run out
        ("target", "u4"),  # the length that it aims at, under quotas
        ("cell", "u4"),
        ("curve_start", "u4"),  # the first point of the curve that its lane holds
        ("live_start", "u4"),  # the posterior is 0 outside these nodes
        ("live_stop", "u4"),
        ("peak", "u4"),  # the curve's highest point
        ("area", "u4"),  # the content area due
        ("random_draws", "u4"),  # drawn for this item so far
        ("put_out", "u4"),
        ("absorbed", "u4"),  # answers already in the curve or the posterior
        ("logged", "u4"),  # answers already in the log posterior
        ("window_start", "u4"),
        ("window_items", "u4"),  # items already in the information window
        ("route", "u4"),  # through a panel, so far
        ("place", "u4"),  # of its next item, among the panel's
        ("module_end", "u4"),
        ("score", "u4"),  # the sum of the responses
        ("top_score", "u4"),
        ("answered", "u4"),  # before the time ran out
        ("pretests_missed", "i4"),
        ("switched", "?"),
        ("active", "?"),
        ("knows_leak", "?"),
        ("timed_out", "?"),
        ("is_cut_off", "?"),  # it has timed out, and ends without its current item
    ],
    align=True,
)


class Items(NamedTuple):
    """The true parameters of the items, from which answers are drawn."""

    records: Records  # ITEM
    steps: Floats  # (items, most categories - 1)


class Clusters(NamedTuple):
    """Each area's items in ever smaller clusters of like items, each followed by those within it."""

    roots: Ints  # (areas,): the cluster that is the whole area
    after: Ints  # (clusters,): the next that is not within it
    starts: Ints  # (clusters + 1,): of its items; only the smallest clusters list any
    items: Ints
    ceilings: Floats  # (clusters, points): the highest value of all the items within it


class Scores(NamedTuple):
    """Every item's criterion along theta. It is empty without a plan, a line or Needs.ALL_SCORES."""

    columns: Ints  # (cells,): the first point that the cell reads
    values: Floats  # (points, items); for a criterion over the posterior, (items, points)
    # For a criterion that is averaged over the posterior:
    checkpoints: Ints  # places in a list
    ceilings: Floats  # (lists, checkpoints, nodes): the highest value from that place on
    clusters: Clusters


class Line(NamedTuple):
    """A bank whose items differ in nothing but b, in that order, with a place that is no item at each end.

    Along it, a criterion rises to one peak and falls again. It takes the place of the ranked lists, and the
    ranking's scores are then by place.
    """

    items: Ints  # (places,)
    areas: Ints  # (places,)
    peaks: Ints  # (cells, parts of a cell): about where the criterion is highest
    floors: Floats  # (cells, 2 ends): a bound on the scores beyond where it first rises again


class Ranking(NamedTuple):
    """For each cell of theta, the best items in order. For `progressive`, lists of the worst follow."""

    edges: Floats  # (zones,): where each zone ends; the last is infinite
    zones: Records  # ZONE
    starts: Ints  # (cells x areas + 1,): where each list starts
    items: Ints  # the lists, one after another, each ending in the number of items
    candidates: Records  # CANDIDATE, for each of those
    scores: Scores
    is_fixed: bool  # the criterion is constant within a cell, so the first free item wins
    is_listed: Bools  # (items,): whether it is in some list, or on the line
    line: Line  # if this has places, the lists are empty


class Content(NamedTuple):
    """The content areas: each one's target share of a test, and its items."""

    targets: Floats  # (areas,); one area where content is not balanced
    area_of: Ints  # (items,)
    members: Ints  # (items,): by area, then row
    starts: Ints  # (areas + 1,)


class Quotas(NamedTuple):
    """A blueprint that is counts on the content areas, with enemies. It has no rows for any other test."""

    rows: Records  # (areas,) cct.blueprint.blueprint.ROW
    bounds: Records  # (longest + 1, areas) QUOTA, by length
    is_possible: Bools  # (longest + 1,)
    shortest: int
    longest: int
    group_starts: Ints  # (items + 1,)
    groups: Ints  # of enemies, that one item after another belongs to
    enemy_starts: Ints  # (groups + 1,)
    enemies: Ints  # the items of one group after another


class Curves(NamedTuple):
    """Functions of theta on an even grid that reaches PAD points beyond the range."""

    low: float
    high: float
    step: float
    start: Floats  # (points,): -log prior for the MAP, and otherwise 0
    neg_log_likelihood: Floats  # (rows, points): -log P
    information: Floats  # (items, points)
    tags: Ints  # (points,): each point's index, or outside the range the bits of a NaN
    prior_information: float = 0.0  # 1 / the prior's variance for the MAP, and otherwise 0


class Weighting(NamedTuple):
    """What Warm's weighted likelihood estimate (WLE) sums, on the points of the curves."""

    score: Floats  # (rows, points)
    skew: Floats  # (items, points): Warm's J


class Quadrature(NamedTuple):
    """The nodes on which a test's posterior is summed, with the prior and the likelihoods there."""

    nodes: Floats  # (points,)
    prior: Floats  # (points,): the density times the quadrature weight
    likelihood: Floats  # (rows, points)
    rescale_mask: int  # the posterior is rescaled at the positions that have none of these bits
    trim_from: int  # the position from which it may give up what is ruled out
    # The same as logs, from which a posterior is rebuilt; empty where what is ruled out cannot come back.
    log_prior: Floats
    log_likelihood: Floats
    class_starts: Ints  # (classes + 1,) in whole vectors, where a method reads the posterior at each step


class ClassNodes(NamedTuple):
    """The nodes within each class, in whole vectors, on which a finished test's posterior is summed."""

    starts: Ints  # (classes + 1,)
    control_ends: Ints  # (cuts, controls): a control is the posterior's mass on the nodes before its end
    theta: Floats  # (nodes,)
    neg_log_weights: Floats  # (nodes,): of their shares of the population
    neg_log_likelihood: Floats  # (rows, nodes), in single precision so that it displaces less from the cache
    with_leak: Floats  # the same, for a simulee who knows the leaked items


class Estimation(NamedTuple):
    """What the update step reads: the estimator, when it runs, and its tables. Unused ones are empty."""

    estimator: int
    start_theta: float
    each_step: bool  # or only at the end
    error_each_step: bool
    curves: Curves
    weighting: Weighting
    quadrature: Quadrature


class Routing(NamedTuple):
    """Panels, as the tree of their routes. After a route, each stretch of estimates leads to a longer one."""

    by_score: bool  # whether the stretches are of the summed score instead
    rows: Ints  # the items, module after module
    first_routes: Ints  # (panels,)
    module_starts: Ints  # (routes,): of its last module, among those items
    module_ends: Ints
    stretch_starts: Ints  # (routes + 1,); a whole route has no stretch
    lows: Floats  # (stretches,)
    leads_to: Ints  # (stretches,)


class Selection(NamedTuple):
    """What the select step reads: the selector's rankings, content areas, exposure control and routing."""

    is_plain: bool  # FastPath.BEST_RANKED
    way: int
    at_true_theta: bool
    theta_min: float
    theta_max: float
    max_items: int
    content: Content
    quotas: Quotas
    ranking: Ranking
    after_switch: Ranking
    switch_se: float  # 0 for a selector that never switches
    control: int
    group_size: int
    acceptance: Floats  # (bands of the estimate, items): Sympson-Hetter probabilities
    band_edges: Floats  # (bands - 1,)
    first_items: Ints
    start_items: int
    start_theta: float
    strata: int  # of a-stratified selection, and otherwise 1
    longest: int  # the most scored items that a test can have, which the strata divide
    stratum_shift: float  # each stratum's ranking lies this much further along theta than the last one's
    routing: Routing


class Curtailment(NamedTuple):
    """The items' evidence for the side below and the side above each cut; no rows without curtailment."""

    z: float
    order: Ints  # (sides, items)
    evidence: Records  # (sides, items) EVIDENCE


class Stopping(NamedTuple):
    """What the decide step reads: the stopping rule, its limits by length, and the likelihood ratios."""

    is_plain: bool  # FastPath.ONE_RATIO
    rule: int
    min_items: int
    max_items: int
    limits: Records  # (max_items + 1,) LIMITS, by length
    thresholds: Floats  # (max_items + 1, classes): the highest posterior error that settles a class
    delta: float
    forces_by_statistic: bool
    cuts: Floats
    ratios: Floats  # (rows, cuts): exact log-likelihood ratios
    edge_neg_log_likelihood: (
        Floats  # (rows, cuts), for a rule that reads the curve: exact -log P at cut - delta
    )
    curtailment: Curtailment


class Aberrance(NamedTuple):
    """How answers depart from their items' models."""

    is_present: bool
    careless: float
    leaked: Bools  # (items,), or empty without a leak
    simulee_key: np.uint64  # of what a simulee brings to every attempt
    leak_examinees: float
    leak_correct: float
    testlet_sd: float
    set_of: Ints  # (items,), or empty without testlet effects


class Clock(NamedTuple):
    """The model of response times, and the time limit. Without [timing] it has no items."""

    items: Floats  # (items, 2): the log of the median seconds, and the SD of log time
    speeds: Floats  # (simulees,)
    normal_scores: Floats
    limit: float  # in seconds; infinite where there is none
    cuts_off: bool  # or else a test that is out of time goes on, with wrong answers
    pretest_items: int
    fewest_items: int  # a test that is cut off sooner gets the lowest class
    prior_sd: float  # the standard error of a test that is cut off with no answer


class SimuleeArrays(NamedTuple):
    """The simulees to test: their true thetas, the keys of their draws, and any recorded answers."""

    numbers: Ints
    answer_key: np.uint64
    random_key: np.uint64
    theta: Floats
    theta_bin: Ints
    recorded: Ints  # (simulees, items), or (0, 0) where answers are simulated
    barred: Ints  # (simulees, any), padded with the number of items; or (0, 0)
    aberrance: Aberrance
    clock: Clock


class Lanes(NamedTuple):
    """Working memory, with one lane per test in progress. What a condition does not use has no columns."""

    tests: Records  # TEST
    status: Ints  # (lanes, items + 1)
    pool: Ints  # (areas,): how many of its items these simulees can be given; the others are always TAKEN
    put_out: Ints  # (lanes, items): a stack of the items that have been put out or ruled out
    given: Ints  # (lanes, max_items)
    rows: Ints  # (lanes, max_items)
    areas: Records  # (lanes, areas) AREA
    is_due: Bools  # (lanes, areas + 1): whether the next item may come from it; the last always is
    cursors: Ints  # (lanes, cells x areas): no item listed before this is free
    ratios: Floats  # (lanes, cuts)
    statistics: Floats  # (lanes, cuts): what is held against the limits
    edge_neg_log_likelihood: Floats  # (lanes, cuts)
    remaining: Records  # (lanes, sides) REMAINING_EVIDENCE
    weighting: Floats  # (lanes, 3 x points): the sums of score, information and skew
    neg_log_likelihood: Floats  # (lanes, points)
    posterior: Floats  # (lanes, points)
    log_posterior: Floats  # (lanes, points)
    window: Floats  # (lanes, WINDOW): test information on the curve points round the estimate
    weights: Floats  # (most categories,)
    masses: Floats  # (classes,): of the posterior
    scores: Floats  # (items + clusters,): sums over the posterior
    group: Records  # (items,) MEMBER, best first; the lanes use it in turn
    scored_at: Ints  # the simulee and step of each; `progressive` scores all anew, and ignores it


class Tree(NamedTuple):
    """The states that earlier simulees have been in, with their lanes' curves."""

    size: Ints  # (1,)
    categories: int
    branches: Ints  # (states x categories,): the state after each response, or 0
    items: Ints  # (states,): the next item; apart from the states, so that following the tree reads little
    states: Records  # STATE
    neg_log_likelihood: Floats
    posterior: Floats
    weighting: Floats


class Finished(NamedTuple):
    """The tests of one batch in the order in which they ended; it has no room unless p_wrong is wanted."""

    size: Ints  # (2,): how many tests it holds, and how many rows
    tests: Records  # FINISHED
    rows: Ints  # their answers, one test after another


class Weighing(NamedTuple):
    """The sums of the simulees' terms, which are whole numbers, and the memory that they are made in."""

    pretest_items: int
    leak_term: int  # its place among the terms, or NOWHERE
    # Where speed tells of theta, the square of the difference of these two is its -log likelihood.
    speeds: Floats  # (simulees,), and otherwise empty
    node_speeds: Floats  # (nodes,)
    counts: Ints  # (GROUPS, theta bins)
    by_group: Floats  # (GROUPS, terms); there are whole vectors of terms
    by_bin: Floats  # (FOLDS, theta bins, terms)
    products: Ints  # (FOLDS, an even number of terms, terms): of each with those up to it, in one batch
    blocks: Floats  # (FOLDS, BLOCK, terms): those of the simulees who are not yet in the products
    waiting: Ints  # (FOLDS,): how many those are
    places: Ints  # (FOLDS, BLOCK, 2): their groups and theta bins
    masses: Floats  # (tests that are weighed side by side, nodes)
    below: Floats  # (those tests, nodes + 1): the mass on the nodes before each


class Output(NamedTuple):
    """The arrays that the loop fills: each simulee's result, the counts by item, and any paths."""

    theta_hat: Floats
    theta_se: Floats
    length: Ints
    decision: Ints
    forced: Bools
    minutes: Floats  # (simulees,), or empty without a clock
    timed_out: Bools  # likewise
    finished: Finished
    exposure: Ints  # (theta bins, items)
    selections: Ints  # (bands of the estimate, items); a plan counts what it gives, and also its sets
    routes: Ints  # (simulees,), or empty without a panel
    areas_missed: Ints  # (theta bins, areas)
    leaks_seen: Ints  # (simulees,), or empty without a leak
    items_given: Ints  # (simulees, max_items) for a later attempt or an audit, and otherwise no rows
    path_rows: Ints  # (simulees, max_items), or (0, max_items) where paths are not kept; likewise below
    path_estimates: Floats
    path_ratios: Floats
    # For fitting a stopping rule: the likeliest class and its posterior error, wherever a test could stop.
    doubt_errors: Floats
    doubt_classes: Ints


class Tallied(NamedTuple):
    """Those of a simulation's outcomes that are added up, with an entry for each simulee."""

    theta_bin: Ints
    theta: Floats
    theta_hat: Floats
    theta_se: Floats
    length: Ints
    true_class: Ints
    decision: Ints
    forced: Bools
    minutes: Floats  # empty without a clock
    timed_out: Bools


class Sums(NamedTuple):
    """The parts of a tally that cct.kernel.sums adds up, before they are flattened."""

    by_bin: Ints
    confusion: Ints
    lengths: Ints
    length_powers: Ints
    discordant: Ints
    scores: Ints
    times: Ints
