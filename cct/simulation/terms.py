"""The terms that are summed over simulees for the `expected_` columns, in the order in which they stand.

    targets   the length; for each cut, the posterior probabilities of a false pass and of a false fail there;
              and with several cuts, p_wrong
    controls  for each cut, the posterior probability of lying below each of CONTROLS_PER_CUT points round it;
              and where only some simulees know a leak, whether this one does

The targets' means are wanted, and the controls' means are known. All terms but the length are in units of
1 / FRACTION.
"""

from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.structs import CONTROLS_PER_SIDE, FRACTION

Place = TypeVar("Place", int, Ints)

CONTROLS_PER_CUT = 2 * CONTROLS_PER_SIDE + 1
MEAN_FRACTION = 2**52  # the controls' means are finer than the terms, as large slopes multiply them
LENGTH = 0  # its place among the targets


class TermSums(NamedTuple):
    """The sums of some simulees' terms. `regress` takes those of several conditions, on a first axis."""

    group_counts: Ints  # (GROUPS, theta bins)
    group_terms: Ints  # (GROUPS, terms)
    fold_terms: Ints  # (FOLDS, theta bins, terms)
    fold_products: Ints  # (FOLDS, pairs of terms in the lower triangle, 2): each split at FRACTION
    control_means: Ints  # (controls,), in units of 1 / MEAN_FRACTION
    length_span: Ints  # (1,): the longest possible test less the shortest


def target_count(cuts: int) -> int:
    """How many of the terms are targets, for a test with this many cuts."""
    return 1 + 2 * cuts + (cuts > 1)


def false_decisions(cut: Place) -> tuple[Place, Place]:
    """The places among the targets of the false pass and the false fail at the cut of this number."""
    return 1 + 2 * cut, 2 + 2 * cut


def error_weights(cuts: int) -> Floats:
    """The weights of the targets that add up to `p_wrong`."""
    weights = np.zeros(target_count(cuts))
    weights[-1 if cuts > 1 else list(false_decisions(0))] = 1
    return weights


def length_weights(cuts: int) -> Floats:
    """The weights of the targets that give the test's length."""
    return np.asarray(np.eye(target_count(cuts))[LENGTH])


@cache
def lower_triangle(terms: int) -> tuple[Ints, ...]:
    """The rows and the columns of the pairs of terms whose products are kept."""
    return np.tril_indices(terms)


def carried(split: Ints) -> Ints:
    """Numbers that are split at FRACTION on their last axis, with any excess carried to the high part."""
    carry, low = np.divmod(split[..., 1], FRACTION)
    return np.stack([split[..., 0] + carry, low], axis=-1)
