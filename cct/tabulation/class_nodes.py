"""Tabulates the posterior that a finished test leaves under the population, for `p_wrong` and the controls.

Each class has a Gauss rule of its own, so no node straddles a cut. The nodes crowd towards the cuts: a
posterior that lies many of its SDs from a cut leaves too little beyond it to need a fine sum.
"""

import math
from itertools import pairwise

import numpy as np

from cct.arrays import Bools, Floats, Ints
from cct.distributions import Distribution
from cct.irt import models
from cct.irt.bank import Bank
from cct.kernel.structs import CONTROLS_PER_SIDE, VECTOR, Aberrance, ClassNodes
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.grids import by_row, cached, neg_log_likelihood, whole_vectors
from cct.tabulation.quadrature import curvature_bound, peak_curvatures

TAIL = 1e-9  # the share of the population that is moved in from each end
EVEN_REACH = 8.0  # posterior SDs from a cut, beyond which the steps grow with the distance
NODES_PER_UNIT = 4.0  # of the stretched scale
# A short test on steep items has a wide posterior with sharp edges, which can lie far from a cut.
NODES_PER_LOGIT, MAX_FOR_EDGES = 0.4, 48
CELLS = 2048  # into which a class is divided, to find its rule
PART_SHARES = np.linspace(TAIL, 1 - TAIL, 65)  # where each part of a mixture divides those cells again

BEST_ITEMS = 10  # at a cut, by which the need for more nodes is judged
LARGE_SHIFT, LARGE_LEAK = 0.3, 0.15  # their mean drift, and the share of them that has leaked
OFF_TARGET = 0.1  # their information, as a share of what the steepest items could give
MOST_FINENESS = 8


def class_nodes(
    bank: Bank,
    truth: Bank,
    test: TestSettings,
    population: Distribution,
    aberrance: Aberrance,
    wanted: Ints | None,
) -> ClassNodes:
    """Tabulates each response's likelihood on the nodes, by the model that really gives the answers."""
    starts, nodes, neg_log_weights = class_rule(
        truth, test, population, _fineness(bank, truth, test.all_cuts, aberrance)
    )
    careless = aberrance.careless

    def with_carelessness(items: Bank, theta: Floats) -> Floats:
        return -np.log((1 - careless) * models.probabilities(items, theta) + careless / items.categories)

    formula = with_carelessness if careless else neg_log_likelihood
    key = ("class likelihood", truth.digest, nodes.tobytes(), careless)
    (table,) = cached(key, lambda: (by_row(truth, nodes, formula, wanted, np.float32),), truth, wanted)
    with_leak = table
    if len(leaked := aberrance.leaked):
        (with_leak,) = cached(
            (*key, leaked.tobytes(), aberrance.leak_correct),
            lambda: (_with_leak(table, truth, leaked, aberrance.leak_correct),),
            truth,
            wanted,
        )
    return ClassNodes(starts, _control_ends(starts), nodes, neg_log_weights, table, with_leak)


def _fineness(bank: Bank, truth: Bank, cuts: tuple[float, ...], aberrance: Aberrance) -> int:
    """How many times the usual nodes to take, which are too far apart if decisions turn far from a cut.

    They can if the items that tell most at a cut are not as the test assumes, or if steep ones lie elsewhere.
    """

    def build() -> tuple[Ints, float, int]:
        information = models.information(bank, np.array(cuts))
        best = np.argsort(information, axis=1)[:, -BEST_ITEMS:]
        shift = np.abs(np.nanmean((truth.steps - bank.steps)[best], axis=(1, 2))).max()
        at_cuts = np.take_along_axis(information, best, axis=1).sum(axis=1).min()
        is_off_target = at_cuts < OFF_TARGET * np.sort(peak_curvatures(truth))[-BEST_ITEMS:].sum()
        return best, shift, min(math.ceil(truth.a.max() / 2), MOST_FINENESS) if is_off_target else 1

    best, shift, for_steep_items = CACHE.get(("fineness", bank.digest, truth.digest, cuts), build)
    has_leaked = len(aberrance.leaked) and aberrance.leaked[best].mean(axis=1).max() > LARGE_LEAK
    return max(for_steep_items, 2 if shift > LARGE_SHIFT or has_leaked else 1)


def _with_leak(table: Floats, truth: Bank, leaked: Bools, chance: float) -> Floats:
    """The table of a simulee who gives a leaked item its top response with this chance."""
    rows = np.flatnonzero(leaked.repeat(truth.categories))
    is_top = np.isin(rows, truth.categories.cumsum() - 1)[:, None]
    known = table.copy()
    with np.errstate(divide="ignore"):  # no such simulee gives a response that has no chance
        by_model = np.log(1 - chance) - table[rows].astype(np.float64)
        known[rows] = -np.logaddexp(by_model, np.log(chance * is_top))
    return known


def _control_ends(starts: Ints) -> Ints:
    """For each cut's controls, how many nodes lie below. A class with more nodes is read more sparsely."""
    steps, strides = np.arange(1, CONTROLS_PER_SIDE + 1), np.diff(starts) // VECTOR
    ends = [
        np.concatenate([start - below * steps[::-1], [start], start + above * steps])
        for start, (below, above) in zip(starts[1:-1], pairwise(strides), strict=True)
    ]
    return np.array(ends, np.uint32)


def class_rule(
    bank: Bank, test: TestSettings, population: Distribution, fineness: int
) -> tuple[Ints, Floats, Floats]:
    """Returns where each class's nodes start, the nodes, and -log of their shares of the population."""
    # In half octaves, so that tests of like length share their tables.
    least_sd = 2 ** (round(-math.log2(1 + curvature_bound(bank, test))) / 2)
    slope = math.ceil(bank.a.max())

    def build() -> tuple[Ints, Floats, Floats]:
        classes = pairwise((-math.inf, *test.all_cuts, math.inf))
        nodes, weights = zip(
            *(_rule(population, ends, EVEN_REACH * least_sd, slope, fineness) for ends in classes),
            strict=True,
        )
        return np.cumsum([0, *map(len, nodes)]), np.concatenate(nodes), -np.log(np.concatenate(weights))

    return CACHE.get(("class nodes", population, test.all_cuts, least_sd, slope, fineness), build)


def _rule(
    population: Distribution, ends: tuple[float, float], reach: float, slope: float, fineness: int
) -> tuple[Floats, Floats]:
    """Nodes and weights for the class between `ends`; none if the population all but misses it."""
    low, high = np.clip(population.quantiles(np.array([TAIL, 1 - TAIL])), *ends)
    share = np.diff(population.shares_below(np.array(ends)))[0]
    if share < 2 * TAIL:
        return np.zeros(0), np.zeros(0)
    cuts = np.array([end for end in ends if math.isfinite(end)])

    def stretched(theta: Floats) -> Floats:
        return np.asarray(np.arcsinh((theta[:, None] - cuts) / reach).sum(axis=1))

    edges = np.linspace(low, high, CELLS + 1)
    for _ in range(3):  # towards even steps of the stretched scale
        places = stretched(edges)
        edges = np.interp(np.linspace(places[0], places[-1], CELLS + 1), places, edges)
    even, scale = (edges[:-1] + edges[1:]) / 2, np.linspace(-1, 1, CELLS)
    # A part of a mixture can be far narrower than a cell, and would be moved to its middle.
    edges = np.union1d(edges, np.clip([part.quantiles(PART_SHARES) for part in population.parts], low, high))
    middles = np.interp((edges[:-1] + edges[1:]) / 2, even, scale)
    masses = np.diff(population.shares_below(np.array([ends[0], *edges[1:-1], ends[1]])))
    for_edges = min(NODES_PER_LOGIT * slope * (high - low), MAX_FOR_EDGES)
    count = fineness * whole_vectors(max(1, for_edges, NODES_PER_UNIT * (places[-1] - places[0])))
    nodes, weights = _gauss_rule(middles, np.maximum(masses / share, 1e-20), count)
    return np.interp(nodes, scale, even), share * weights


def _gauss_rule(points: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """For masses that add up to 1, by Lanczos's iteration and Golub and Welsch's (1969) eigenvalues."""
    # Not by matrix products, whose threads can take a hundred times as long on a busy machine.
    jacobi = np.zeros((count + 1, count + 1))
    before, vector = np.zeros(len(points)), np.sqrt(masses)
    for degree in range(count):
        after = points * vector - jacobi[degree, degree - 1] * before
        jacobi[degree, degree] = (after * vector).sum()
        after -= jacobi[degree, degree] * vector
        jacobi[degree + 1, degree] = math.sqrt(np.square(after).sum())
        before, vector = vector, after / jacobi[degree + 1, degree]
    nodes, vectors = np.linalg.eigh(jacobi[:-1, :-1])
    return nodes, np.maximum(vectors[0] ** 2, 1e-300)
