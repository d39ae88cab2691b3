"""Each simulee's own value of a metric, for errors that pair them.

A metric that is no plain mean is taken to first order: the values have the metric as their mean, and its
sampling error as their standard error.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from cct.arrays import Floats
from cct.kernel.structs import COVERING, MAX_SE
from sweep.metrics.expected import Means, WeightedSum, by_decision
from sweep.metrics.statistics import kappa_and_influence
from sweep.metrics.strata import Population


class BySimulee:
    """Stands in for `Statistics` in a metric's formula, which then gives a value for each simulee."""

    def __init__(self, column: Callable[[str], Any], population: Population) -> None:
        """`column` gives a column of `simulees`, with each subgroup as its place among the population's."""
        self._column, self._population = column, population

    @cached_property
    def is_wrong(self) -> Any:
        return self._column("decision") != self._column("true_class")

    @cached_property
    def is_master(self) -> Any:
        return self._column("true_class") > 0

    @cached_property
    def passed(self) -> Any:
        return self._column("decision") > 0

    def mean(self, term: str, square: str) -> Floats:
        """Each simulee's value of a term: a column of `simulees`, or one that the estimate's error gives."""
        if term == "theta_se":
            return np.asarray(np.minimum(self._column(term), MAX_SE))
        if term not in ("error", "error_squared"):
            return np.asarray(self._column(term), np.float64)
        error = self._column("theta_hat") - self._column("theta")
        return np.asarray(error if term == "error" else error**2)

    def root_mean(self, term: str, square: str) -> Floats:
        """Each simulee's value of the square root of a term's mean, to first order."""
        return _root(self.mean(term, square))

    def share(self, cells: Any, among: Any = None) -> Floats:
        """Each simulee's value of the share whom `cells` marks, out of those in `among`, or else of all."""
        if among is None:
            return np.asarray(cells, np.float64)
        share = (cells & among).sum() / among.sum()
        return np.asarray(share + (cells - share) * among / among.mean())

    def expected(self, column: WeightedSum, highest: float = 1) -> Floats:
        """Each simulee's value of an `expected_` column of results from before version 4, by `p_wrong` alone.

        The values are shifted down where their mean would be above `highest`.
        """
        (weights,) = by_decision(column(Means.whole(self._population)), len(self._population.cuts))
        values = self._column("p_wrong") * weights[self._column("decision")]
        return np.asarray(values - max(0.0, values.mean() - highest))

    def kappa(self) -> Floats:
        """Cohen's kappa, plus each simulee's influence on it."""
        classes = len(self._population.cuts) + 1
        cells = self._column("true_class").astype(np.intp) * classes + self._column("decision")
        table = np.bincount(cells, minlength=classes**2).reshape(classes, classes) / len(cells)
        (kappa,), (influence,) = kappa_and_influence(table[None])
        return np.asarray(kappa + influence.take(cells) - (influence * table).sum())

    def coverage(self) -> Floats:
        """Whether each simulee's theta is within COVERING standard errors of their estimate."""
        return np.asarray(np.abs(self.mean("error", "")) <= COVERING * self._column("theta_se"), np.float64)

    def reliability(self) -> Floats:
        """The squared correlation of the estimate and theta, plus each simulee's influence on it."""
        x, y = (
            (values - values.mean()) / values.std() for values in map(self._column, ("theta", "theta_hat"))
        )
        r = (x * y).mean()
        return np.asarray(r**2 + 2 * r * x * y - r**2 * (x**2 + y**2))

    def in_subgroup(self, name: str, formula: Callable[[Any], Floats]) -> Floats:
        """A formula's value in one subgroup, plus each simulee's influence on it. Only members have any."""
        is_member = self._column("subgroup") == self._population.subgroup_names.index(name)
        theirs = formula(BySimulee(lambda column: self._column(column)[is_member], self._population))
        values = np.full(len(is_member), mean := theirs.sum() / is_member.sum())
        values[is_member] += (theirs - mean) / is_member.mean()
        return values

    def loss(self, penalty: int) -> Floats:
        """Each simulee's test length, plus `penalty` items if their decision is wrong."""
        return np.asarray(self._column("length") + float(penalty) * self.is_wrong)

    def sd_length(self) -> Floats:
        """Each simulee's value of the standard deviation of the test length, to first order."""
        length = self._column("length")
        return _root((length - length.mean()) ** 2 * len(length) / np.float64(len(length) - 1))


def _root(values: Floats) -> Floats:
    root = np.sqrt(values.mean())
    return np.asarray((values / root + root) / 2) if root else values
