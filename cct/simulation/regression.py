"""Sharper means of a test's results, by regression on control variates whose means are known exactly.

Averaged over simulees, the posterior under the population is the population. So a simulee's posterior
probability x that theta lies below some point has a known mean m: the population's share below that point.
A sample whose x are off by luck has its other results y off too, and

    mean(y) - b . (mean(x) - m)

estimates the mean of y with that luck taken out. The slopes b come from a ridge regression of y on x, within
the strata of true theta. The standard error is that of its residuals. cct.simulation.terms lists y and x.

The controls are nearly collinear, and few simulees may be near a cut. Four things keep that safe.

- The simulees fall into FOLDS folds by their numbers, and each fold is corrected by the others' slopes. So
  the estimate is all but unbiased, and the residuals are not flattered by their own fit.
- The ridge is heavy where few are near a cut, and then the estimate is close to the plain mean.
- It grows where mean(x) - m is larger than the sample's own spread explains. That shows a kind of test which
  is too rare to have been seen, and about which the slopes know nothing.
- Slopes that make the residuals spread more than the plain values are dropped.

To pair two conditions, the residuals are also summed in GROUPS groups, which the simulees' numbers decide.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.structs import CONTROLS_PER_SIDE, FOLDS, FRACTION, GROUPS
from cct.simulation.condition import joined_bins
from cct.simulation.terms import (
    CONTROLS_PER_CUT,
    LENGTH,
    MEAN_FRACTION,
    TermSums,
    false_decisions,
    lower_triangle,
    target_count,
)

CELLS_PER_CUT = CONTROLS_PER_CUT + 1  # the stretches of theta into which its controls' points divide it

# No theory fixes the following numbers; `benchmarks/sharpness.py` measures them as a whole.

# The ridge is (FEW_NEAR / the number of simulees near the cut) cubed, up to the heaviest.
FEW_NEAR, HEAVIEST_RIDGE = 10, 1.0
RIDGE_PER_SIMULEE = 2e-11  # is added, so that no slope magnifies the errors of arithmetic
UNEXPLAINED = 2.7  # standard deviations of Hotelling's statistic, above which the ridge grows
RIDGE_GROWTH = 4
SLOPE_ERROR = 1.5  # allows for slopes that are learnt from heavy-tailed residuals
# The usual size of a slope, and the residuals of a simulee whom the slopes fit badly. Those of the length are
# shares of the span of possible lengths.
USUAL_SLOPE, USUAL_LENGTH_SLOPE = 0.2, 0.5
UNSEEN_ERROR, UNSEEN_DECISION, UNSEEN_LENGTH = 0.14, 0.5, 0.25
FEW_ERRORS = 3
QUADRATURE_ERROR = (
    1e-5  # of a probability's mean, or of the range of the lengths; no standard error is smaller
)


class Regression(NamedTuple):
    """The corrected means of several conditions' targets. The first axis of each array is the condition."""

    cuts: int
    means: Floats  # (targets,)
    covariance: Floats  # (targets, targets): of those means
    unseen: Floats  # the part of that which is for a kind of simulee that was missed
    floors: Floats  # (targets,): the error that the quadrature can make
    by_group: Floats  # (GROUPS, targets): each group's part in the error of the means

    def estimate(self, weights: Floats) -> tuple[Floats, Floats]:
        """The values and standard errors of a sum of the targets, with weights as (conditions, targets)."""
        variance = np.maximum((weights[:, :, None] * self.covariance * weights[:, None]).sum(axis=(1, 2)), 0)
        floor = (self.floors * np.abs(weights)).sum(axis=1)
        return (self.means * weights).sum(axis=1), np.hypot(np.sqrt(variance), floor)


def regress(sums: TermSums, shortest: Ints, longest: Ints) -> Regression:
    """Corrects the means of several conditions' targets.

    The other arguments are the lengths that occurred.
    """
    cuts = sums.control_means.shape[1] // CONTROLS_PER_CUT
    targets, sample = target_count(cuts), _Sample.of(sums, cuts)
    n, scatter, spread = sample.n, sample.scatter, longest - shortest
    scatter[spread == 0, :, LENGTH] = scatter[spread == 0, :, :, LENGTH] = 0  # and not a rounding error
    luck = sample.totals.sum(axis=1)[:, targets:]
    ridges, solved = _ridges(scatter.sum(axis=1)[:, targets:, targets:], luck, sample.near, n)
    to_residuals = _to_residuals(scatter, ridges, cuts)

    for_slopes = 1 + SLOPE_ERROR * (luck * solved).sum(axis=1) / (sample.near.sum(axis=1) + 1)
    for_strata = n / np.where(n > 1, n - sample.strata, np.nan)
    squares = _squares(scatter, to_residuals) * (for_slopes * for_strata)[:, None, None]
    left_in = np.square(ridges * solved)[:, : cuts * CELLS_PER_CUT].reshape(len(n), cuts, -1).sum(axis=2)
    spans = np.where(spread, sums.length_span[:, 0], 0)
    one_more = _one_more(sample.errors, spans)
    squares += _left_in(left_in, spans) + one_more

    means = (sample.totals[:, :, None] @ to_residuals).sum(axis=(1, 2)) / n[:, None]
    means = _in_range(means, sums, shortest, longest)
    by_group = sample.by_group.reshape(len(n), -1, FOLDS, 1, scatter.shape[2]) @ to_residuals[:, None]
    return Regression(
        cuts=cuts,
        means=means,
        covariance=squares / np.square(n)[:, None, None],
        unseen=one_more / np.square(n)[:, None, None],
        floors=QUADRATURE_ERROR * np.column_stack([spread, means[:, LENGTH + 1 :]]),
        by_group=by_group.reshape(len(n), GROUPS, targets) / n[:, None, None],
    )


def pooled(subgroups: Regression, shares: Floats) -> Regression:
    """The means of whole populations, from those of one condition's subgroups after another's.

    `shares` is (conditions, subgroups). Each subgroup is a stratum, with slopes of its own.
    """

    def weighted(values: Floats, power: int = 1) -> Floats:
        return np.asarray(
            np.einsum("cs,cs...->c...", shares**power, values.reshape(*shares.shape, *values.shape[1:]))
        )

    cuts, means, covariance, unseen, floors, by_group = subgroups
    return Regression(
        cuts,
        weighted(means),
        weighted(covariance, 2),
        weighted(unseen, 2),
        weighted(floors),
        weighted(by_group),
    )


class _Sample(NamedTuple):
    """The sums in the form that the regression takes, with the condition on the first axis.

    Here the controls are the posterior's masses in the cells between their points, which a ridge treats
    alike.
    """

    n: Floats
    strata: Ints  # their number
    errors: Floats  # (cuts,): the sum of the probabilities of error
    near: Floats  # (cuts,): how many simulees share each cut's errors between them, by Kish's measure
    totals: Floats  # (FOLDS, terms), less the controls' known means
    scatter: Floats  # (FOLDS, terms, terms): the sums of products about the means of the strata
    by_group: Floats  # (GROUPS, terms): the sums about those means

    @classmethod
    def of(cls, sums: TermSums, cuts: int) -> "_Sample":
        conditions, _, bins, terms = sums.fold_terms.shape
        units, to_cells = np.where(np.arange(terms) == LENGTH, 1, 1 / FRACTION), _to_cells(cuts, terms)
        counts, fold_terms = sums.group_counts.astype(np.float64), sums.fold_terms.astype(np.float64) * units
        fold_counts = counts.reshape(conditions, -1, FOLDS, bins).sum(axis=1)
        products = _symmetric(
            sums.fold_products[..., 0] * float(FRACTION) + sums.fold_products[..., 1], terms
        )
        products *= np.outer(units, units)
        means, strata = _stratum_means(fold_counts.sum(axis=1), fold_terms.sum(axis=1))
        known = np.pad(sums.control_means / MEAN_FRACTION, ((0, 0), (target_count(cuts), 0)))
        totals = fold_terms.sum(axis=2) - fold_counts.sum(axis=2)[..., None] * known[:, None]
        passes, fails = false_decisions(np.arange(cuts))
        errors = (totals[..., passes] + totals[..., fails]).sum(axis=1)
        squares = (products[..., passes, passes] + products[..., fails, fails]).sum(axis=1)  # none has both
        return cls(
            n=counts.sum(axis=(1, 2)),
            strata=strata,
            errors=errors,
            near=errors**2 / np.maximum(squares, FRACTION**-2),
            totals=totals @ to_cells,
            scatter=to_cells.T @ _within_strata(products, fold_terms, fold_counts, means) @ to_cells,
            by_group=(sums.group_terms * units - counts @ means) @ to_cells,
        )


def _symmetric(triangles: Floats, terms: int) -> Floats:
    rows, columns = lower_triangle(terms)
    square = np.empty((*triangles.shape[:-1], terms, terms))
    square[..., rows, columns] = square[..., columns, rows] = triangles
    return square


def _diagonal(values: Floats) -> Floats:
    return np.asarray(values[:, None] * np.eye(values.shape[1]))


def _stratum_means(counts: Floats, sums: Floats) -> tuple[Floats, Ints]:
    """The terms' means in each theta bin's stratum, and the number of strata."""
    stratum = np.array(list(map(joined_bins, counts)))
    joins = (stratum[:, :, None] == stratum[:, None]).astype(np.float64)
    return joins @ sums / (joins @ counts[..., None]), stratum[:, -1] + 1


def _within_strata(products: Floats, sums: Floats, counts: Floats, means: Floats) -> Floats:
    """Each fold's sums of products of the terms, about the means of their strata."""
    means = means[:, None]
    half = (sums - counts[..., None] * means / 2).swapaxes(2, 3) @ means
    return np.asarray(products - half - half.swapaxes(2, 3))


@cache
def _to_cells(cuts: int, terms: int) -> Floats:
    """The matrix that turns each cut's controls into their differences, and keeps the other terms."""
    matrix, targets = np.zeros((terms, terms + cuts)), target_count(cuts)
    for term in range(terms):
        cut = max(term - targets, 0) // CONTROLS_PER_CUT
        matrix[term, term + cut] = 1
        if term >= targets and cut < cuts:
            matrix[term, term + cut + 1] = -1
    return matrix


def _ridges(scatter: Floats, luck: Floats, near: Floats, n: Floats) -> tuple[Floats, Floats]:
    """Each control's ridge, and the solution of (scatter + ridges) @ solution = luck."""
    ridges = np.full(luck.shape, HEAVIEST_RIDGE)
    by_cut = np.minimum((FEW_NEAR / np.maximum(near, 1)) ** 3, HEAVIEST_RIDGE)
    by_cut += RIDGE_PER_SIMULEE * n[:, None]
    ridges[:, : near.shape[1] * CELLS_PER_CUT] = by_cut.repeat(CELLS_PER_CUT, axis=1)
    freedom = luck.shape[1] - near.shape[1]
    explained = freedom + UNEXPLAINED * math.sqrt(2 * freedom)
    solved, open = np.empty(luck.shape), np.arange(len(luck))
    while len(open):
        solved[open] = np.linalg.solve(scatter[open] + _diagonal(ridges[open]), luck[open, :, None])[..., 0]
        is_unexplained = (luck[open] * solved[open]).sum(axis=1) > explained
        open = open[is_unexplained & (ridges[open].min(axis=1) < HEAVIEST_RIDGE)]
        ridges[open] = np.minimum(RIDGE_GROWTH * ridges[open], HEAVIEST_RIDGE)
    return ridges, solved


def _to_residuals(scatter: Floats, ridges: Floats, cuts: int) -> Floats:
    """For each fold, the matrix that turns terms into the targets' residuals by the other folds' slopes."""
    targets = target_count(cuts)
    others = (scatter.sum(axis=1, keepdims=True) - scatter)[:, :, targets:]
    slopes = np.linalg.solve(others[..., targets:] + _diagonal(ridges)[:, None], others[..., :targets])
    identity = np.broadcast_to(np.eye(targets), (*slopes.shape[:2], targets, targets))
    matrix = np.concatenate([identity, -slopes], axis=2)
    # Slopes that add to the spread are dropped. A cut's two kinds of error keep or drop theirs together.
    together = np.eye(targets)
    passes, fails = false_decisions(np.arange(cuts))
    together[passes, fails] = together[fails, passes] = 1
    gains = scatter.sum(axis=1)[:, :targets, :targets] - _squares(scatter, matrix)
    matrix[:, :, targets:] *= ((together @ gains * together).sum(axis=2) > 0)[:, None, None]
    return matrix


def _squares(scatter: Floats, to_residuals: Floats) -> Floats:
    return np.asarray((to_residuals.swapaxes(2, 3) @ scatter @ to_residuals).sum(axis=1))


def _left_in(luck: Floats, spans: Ints) -> Floats:
    """The sums of squares for the `luck` that each cut's ridge leaves in, by slopes of the usual size."""
    at_cuts = USUAL_SLOPE**2 * luck
    return _by_target(
        at_cuts, at_cuts, at_cuts.sum(axis=1), (USUAL_LENGTH_SLOPE * spans) ** 2 * luck.sum(axis=1)
    )


def _one_more(errors: Floats, spans: Ints) -> Floats:
    """The sums of squares for one more simulee, of a kind that was missed and that the slopes fit badly.

    Where the `errors` that are expected at a cut are few, a whole borderline simulee can have been missed.
    """

    def of_error(expected: Floats) -> Floats:
        return UNSEEN_ERROR**2 + UNSEEN_DECISION**2 / (1 + (expected / FEW_ERRORS) ** 2)

    decisions = np.full(errors.shape, UNSEEN_DECISION**2)
    return _by_target(of_error(errors), decisions, of_error(errors.sum(axis=1)), (UNSEEN_LENGTH * spans) ** 2)


def _by_target(errors: Floats, decisions: Floats, any_error: Floats, length: Floats) -> Floats:
    """Arranges sums of squares as (targets, targets).

    At each cut, `errors` is that of the false passes plus the false fails, and `decisions` of their
    difference.
    """
    conditions, cuts = errors.shape
    squares = np.zeros((conditions, target_count(cuts), target_count(cuts)))
    squares[:, -1, -1], squares[:, LENGTH, LENGTH] = any_error, length  # with one cut, the first is replaced
    passes, fails = false_decisions(np.arange(cuts))
    squares[:, passes, passes] = squares[:, fails, fails] = (errors + decisions) / 4
    squares[:, passes, fails] = squares[:, fails, passes] = (errors - decisions) / 4
    return squares


def _in_range(means: Floats, sums: TermSums, shortest: Ints, longest: Ints) -> Floats:
    """No more can wrongly pass a cut than lie below it, nor wrongly fail than lie above."""
    below = sums.control_means[:, CONTROLS_PER_SIDE::CONTROLS_PER_CUT] / MEAN_FRACTION
    passes, fails = false_decisions(np.arange(below.shape[1]))
    lows, highs = np.zeros(means.shape), np.ones(means.shape)
    lows[:, LENGTH], highs[:, LENGTH], highs[:, passes], highs[:, fails] = shortest, longest, below, 1 - below
    return np.asarray(np.clip(means, lows, highs))
