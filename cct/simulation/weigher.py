"""Weighs a range of simulees' finished tests batch by batch, and holds the memory in which that is done."""

import math

import numpy as np

from cct.arrays import Ints, aligned_zeros
from cct.irt.bank import Bank
from cct.kernel.structs import BLOCK, FOLDS, GROUPS, NOWHERE, Finished, SimuleeArrays, Weighing
from cct.simulation.condition import Condition, bin_count
from cct.simulation.terms import MEAN_FRACTION, TermSums, carried, lower_triangle, target_count
from cct.tabulation.class_nodes import class_nodes
from cct.tabulation.grids import whole_vectors

SIDE_BY_SIDE = 16  # tests


class Weigher:
    """Gives each simulee's `p_wrong`, and the sums from which the `expected_` columns are made."""

    def __init__(
        self, bank: Bank, condition: Condition, simulees: SimuleeArrays, wanted: Ints | None
    ) -> None:
        """Only the `wanted` items can be given; None stands for all."""
        assert condition.theta is not None
        test, leak_share = condition.test, simulees.aberrance.leak_examinees
        self._simulees, self._span = (
            simulees,
            test.max_items if test.can_be_cut_off else test.longest - test.shortest,
        )
        self._nodes = nodes = class_nodes(
            bank, condition.truth(bank), test, condition.theta, simulees.aberrance, wanted
        )
        # By the rule's own weights, and not the exact ones: most of the rule's error then cancels.
        below = np.cumsum([0, *np.exp(-nodes.neg_log_weights)])
        some_know = 0 < leak_share < 1
        self._means = np.append(below[nodes.control_ends] / below[-1], [leak_share] if some_know else [])
        self._terms = terms = target_count(len(test.all_cuts)) + len(self._means)
        width, bins = whole_vectors(terms), bin_count(condition.theta)
        speeds = node_speeds = np.zeros(0)
        # Speed decides who runs out of time, so the posterior must take in what it tells of theta.
        if (timing := condition.timing) and test.time_limit and timing.usual_speeds(nodes.theta).any():
            unit = math.sqrt(2) * timing.own_speed_sd
            speeds, node_speeds = simulees.clock.speeds / unit, timing.usual_speeds(nodes.theta) / unit
        self._weighing = Weighing(
            pretest_items=test.pretest_items,
            leak_term=terms - 1 if some_know else NOWHERE,
            speeds=speeds,
            node_speeds=node_speeds,
            counts=np.zeros((GROUPS, bins), np.int64),
            by_group=aligned_zeros(GROUPS, width),
            by_bin=aligned_zeros(FOLDS * bins, width).reshape(FOLDS, bins, width),
            products=np.zeros((FOLDS, terms + terms % 2, width), np.int64),
            blocks=aligned_zeros(FOLDS * BLOCK, width).reshape(FOLDS, BLOCK, width),
            waiting=np.zeros(FOLDS, np.int64),
            places=np.zeros((FOLDS, BLOCK, 2), np.uint32),
            masses=aligned_zeros(SIDE_BY_SIDE, len(below) - 1),
            below=np.zeros((SIDE_BY_SIDE, len(below))),
        )
        self._products: Ints = np.zeros((FOLDS, terms * (terms + 1) // 2, 2), np.int64)
        self.p_wrong = np.empty(len(simulees.theta))

    def add(self, finished: Finished) -> None:
        """Weighs one batch of finished tests, which it then empties."""
        from cct.kernel.weighing import weigh  # Numba is slow to import, and a driver never needs it

        simulees, products = self._simulees, self._weighing.products
        weigh(self._nodes, finished, simulees.numbers, simulees.theta_bin, self.p_wrong, self._weighing)
        rows, columns = lower_triangle(self._terms)
        self._products[..., 1] += products[:, rows, columns]
        self._products, products[:] = carried(self._products), 0

    def sums(self) -> TermSums:
        """The sums over all the batches so far."""
        weighing = self._weighing
        return TermSums(
            group_counts=weighing.counts,
            group_terms=weighing.by_group[:, : self._terms].astype(np.int64),
            fold_terms=weighing.by_bin[..., : self._terms].astype(np.int64),
            fold_products=self._products,
            control_means=np.rint(self._means * MEAN_FRACTION).astype(np.int64),
            length_span=np.array([self._span]),
        )
