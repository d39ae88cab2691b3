"""The `expected_` columns, each of which is a weighted sum of the targets in cct.simulation.terms."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Bools, Floats
from cct.simulation.terms import LENGTH, error_weights, false_decisions, length_weights, target_count
from sweep.metrics.strata import Population, shares_below_cuts


class Means(NamedTuple):
    """The means from which the `expected_` columns are made, for some conditions at one cut.

    The first five are weights, as (conditions, targets + 1), whose last entry is a constant. So arithmetic on
    them gives a column's weights. The population's shares are exact, and are (conditions, 1).
    """

    everyone: Floats  # the constant 1
    length: Floats
    errors: Floats
    false_positives: Floats
    false_negatives: Floats
    base_rate: Floats
    masters: Floats  # the same share to divide by, which is NaN if no simulee was one
    non_masters: Floats

    @classmethod
    def of(cls, populations: Sequence[Population], cut: int | None, has_sides: Bools) -> "Means":
        """With no `cut`, the errors are those at any cut, and the rest speak of the lowest.

        `has_sides` is (conditions, 2): whether any simulee was truly below that cut, and whether above it.
        """
        cuts = len(populations[0].cuts)
        units = np.eye(target_count(cuts) + 1)
        passes, fails = (units[place] for place in false_decisions(cut or 0))
        errors = np.append(error_weights(cuts), 0) if cut is None else passes + fails
        weights = units[-1], np.append(length_weights(cuts), 0), errors, passes, fails
        everyone, *others = (np.tile(row, (len(populations), 1)) for row in weights)
        below = np.array([[shares_below_cuts(population)[cut or 0]] for population in populations])
        non_masters, masters = np.where(has_sides.T[..., None], [below, 1 - below], np.nan)
        return cls._make([everyone, *others, 1 - below, masters, non_masters])

    @classmethod
    @lru_cache(256)
    def whole(cls, population: Population) -> "Means":
        """Those of one condition's summary, with no regard to who was on each side of the cut."""
        return cls.of([population], None, np.ones((1, 2), np.bool_))


WeightedSum = Callable[[Means], Floats]


def by_decision(weights: Floats, cuts: int) -> Floats:
    """The weight of a simulee's `p_wrong` for each decision, as (conditions, classes).

    Tallies from before results version 4 hold only that. It is NaN for a column that needs more.
    """
    if cuts == 1:
        found, needs_more = weights[:, false_decisions(0)[::-1]], weights[:, [LENGTH, -1]].any(axis=1)
    else:
        found = weights[:, [-2] * (cuts + 1)]
        needs_more = np.delete(weights, -2, axis=1).any(axis=1)
    return np.where(np.asarray(needs_more)[:, None], np.nan, found)


class ErrorsByGroup(NamedTuple):
    """Each group of one condition's simulees' part in the errors of its `expected_` columns."""

    population: Population
    of_targets: Floats  # (groups, targets)
    unseen: Floats  # as in Regression

    def influences(self, column: WeightedSum) -> Floats:
        """Each group's part in the error of that column."""
        return np.asarray(self.of_targets @ self._weights(column))

    def least_error(self, column: WeightedSum) -> float:
        """The part of that column's standard error which is for a kind of simulee that no group holds."""
        weights = self._weights(column)
        return math.sqrt(weights @ self.unseen @ weights)

    def _weights(self, column: WeightedSum) -> Floats:
        return column(Means.whole(self.population))[0, :-1]
