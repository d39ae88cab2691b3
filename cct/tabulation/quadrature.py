"""Tabulates the nodes on which a test's own posterior is summed, and each response's likelihood at them."""

import math
from itertools import pairwise

import numpy as np

from cct.arrays import Floats, Ints
from cct.irt import models
from cct.irt.bank import GRADED, Bank
from cct.kernel.structs import Quadrature
from cct.methods.method import Needs
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.grids import by_row, cached, neg_log_prior, whole_vectors

LONG_TEST = 128  # shorter tests rule out too little of the posterior to be worth trimming
STRETCHES = 128
END_NODES = 5
END_SOFTNESS = 0.7
NEVER = 2**31  # a position that no test reaches
TIGHT_PRIOR = 46.0  # its log density falls by more than this, or 20 powers of ten, within the range
MIN_LIKELIHOOD, MIN_BETWEEN_RESCALINGS = 1e-100, 1e-250

NO_QUADRATURE = Quadrature(
    np.zeros(0), np.zeros(0), np.zeros((0, 0)), 0, NEVER, np.zeros(0), np.zeros((0, 0)), np.zeros(0, np.int64)
)


def quadrature(bank: Bank, test: TestSettings, wanted: Ints | None, *, follows_model: bool) -> Quadrature:
    """Tabulates the nodes of a test's posterior, the prior on them, and each response's likelihood there."""
    nodes, log_prior = posterior_nodes(bank, test)
    key = ("likelihood", bank.digest, nodes.tobytes())
    (likelihood,) = cached(key, lambda: (by_row(bank, nodes, _likelihood, wanted),), bank, wanted)
    # One answer's likelihood can fall, across the range, by at most its steepness times the width.
    low, high = test.estimate_range
    fall = min(bank.max_steepness * (high - low), -math.log(MIN_LIKELIHOOD))
    answers = -math.log(MIN_BETWEEN_RESCALINGS) / max(fall, 1)
    rescale_mask = 2 ** int(math.log2(max(answers, 1))) - 1
    rule = NO_QUADRATURE._replace(
        nodes=nodes,
        prior=np.exp(log_prior),
        likelihood=likelihood,
        rescale_mask=rescale_mask,
        class_starts=np.searchsorted(nodes, [-np.inf, *test.all_cuts, np.inf]).astype(np.int64),
    )
    if not needs_logs(test, follows_model=follows_model):
        return rule._replace(trim_from=LONG_TEST)
    key = ("log likelihood", bank.digest, nodes.tobytes())
    (logs,) = cached(key, lambda: (by_row(bank, nodes, models.log_probabilities, wanted),), bank, wanted)
    return rule._replace(log_prior=log_prior, log_likelihood=logs)


def needs_logs(test: TestSettings, *, follows_model: bool) -> bool:
    """Whether the loop needs exact logs, to rebuild a posterior in which a theta comes back.

    Answers that follow the model never bring back a theta that they ruled out, so then it can be dropped.
    Other answers can, and any answers can bring back what only a tight prior ruled out.
    """
    return not follows_model or _is_tight(test)


def posterior_nodes(bank: Bank, test: TestSettings) -> tuple[Floats, Floats]:
    """Returns the posterior's nodes, and the log of the prior's density times each node's weight.

    What a method averages over the posterior can jump at the cuts, so then the nodes are split there.
    """
    low, high = test.estimate_range
    ends = (low, *(test.all_cuts if Needs.POSTERIOR in test.methods.step_needs else ()), high)
    step = posterior_step(bank, test, _greatest_curvature(bank, test))

    def build() -> tuple[Floats, Floats]:
        nodes, weights = [], []
        for left, right in pairwise(ends):
            size = whole_vectors((right - left) / step + 1 + 2 * END_NODES)
            own_nodes, own_weights = _softened_trapezoid(left, right, size)
            nodes.append(own_nodes)
            weights.append(own_weights * (right - left) / (high - low))
        return np.concatenate(nodes), np.log(np.concatenate(weights))

    nodes, log_weights = CACHE.get(("nodes", ends, step), build)
    return nodes, log_weights - neg_log_prior(test.prior, nodes)


def _is_tight(test: TestSettings) -> bool:
    """Whether the prior alone all but rules out a part of the range."""
    if test.prior.name == "uniform":
        return False
    (low, high), (mean, sd) = test.estimate_range, test.prior.arguments
    nearest, farthest = max(low - mean, mean - high, 0), max(mean - low, high - mean)
    return (farthest**2 - nearest**2) / (2 * sd**2) > TIGHT_PRIOR


def posterior_step(bank: Bank, test: TestSettings, curvature: float) -> float:
    """Returns the widest spacing of nodes, for a test whose log-likelihood has at most this curvature.

    At 1.25 times the least posterior SD that the test could reach, the mean is off by 3e-5 SD at worst.
    """
    precision = curvature + (test.prior.arguments[1] ** -2 if test.prior.name == "normal" else 1)
    return float(min(0.25, 1 / bank.max_steepness, 1.25 * precision**-0.5))


def peak_curvatures(bank: Bank) -> Floats:
    """Returns a bound on the curvature of each item's log-likelihood.

    That is greatest among the item's steps, and falls away like a logistic's.
    """
    return np.asarray(bank.steepness**2 / np.where(bank.family == GRADED, 2, 4))


def curvature_bound(bank: Bank, test: TestSettings) -> float:
    """Returns a quick bound on the curvature of a whole test's log-likelihood.

    It is as if the steepest items all stood at one theta.
    """
    (sums,) = CACHE.get(
        ("curvature sums", bank.digest), lambda: (np.cumsum(np.sort(peak_curvatures(bank))[::-1]),)
    )
    return float(sums[min(test.longest, len(bank)) - 1])


def _greatest_curvature(bank: Bank, test: TestSettings) -> float:
    """Of a whole test's log-likelihood."""

    def build() -> tuple[float]:
        peak, first, last = (
            peak_curvatures(bank),
            np.nanmin(bank.steps, axis=1),
            np.nanmax(bank.steps, axis=1),
        )
        most, edges = 0.0, np.linspace(*test.estimate_range, STRETCHES + 1)
        for low, high in pairwise(edges):
            distance = np.clip(bank.a * np.maximum(first - high, low - last), 0, 100)
            most = max(most, np.sort(peak / np.cosh(distance / 2) ** 2)[-test.longest :].sum())
        return (most,)

    return CACHE.get(("curvature", bank.digest, test.estimate_range, test.longest), build)[0]


def _softened_trapezoid(low: float, high: float, points: int) -> tuple[Floats, Floats]:
    """Nodes and weights that are even in the middle and crowd towards the ends.

    The plain trapezoid rule is all but exact for a bell curve, yet poor for one that the range cuts off.
    A change of variable that flattens out at both ends keeps it accurate there too.
    """
    steps = points - 1 - 2 * END_NODES

    def position(u: Floats) -> Floats:
        rise = np.logaddexp(0, u / END_SOFTNESS) - np.logaddexp(0, (u - steps) / END_SOFTNESS)
        return np.asarray(END_SOFTNESS * rise)

    def slope(u: Floats) -> Floats:
        return np.asarray((np.tanh(u / END_SOFTNESS / 2) - np.tanh((u - steps) / END_SOFTNESS / 2)) / 2)

    u = np.arange(points, dtype=np.float64) - END_NODES
    weights = slope(u)
    weights[[0, -1]] /= 1 - math.exp(-1 / END_SOFTNESS)  # the geometric tails beyond the outer nodes
    return low + (high - low) / steps * position(u), weights / weights.sum()


def _likelihood(bank: Bank, theta: Floats) -> Floats:
    logs = models.log_probabilities(bank, theta)
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), math.log(MIN_LIKELIHOOD))))
