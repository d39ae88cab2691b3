"""The memory that the loop works in and writes to, which it cannot allocate itself."""

import numpy as np

from cct.arrays import Ints, aligned_zeros, records
from cct.irt.bank import NO_ANSWER, Bank
from cct.kernel import structs
from cct.kernel.structs import Estimation, Lanes, Output, Selection, SimuleeArrays, Stopping, Tree
from cct.methods.method import FastPath, Needs
from cct.methods.selectors import BY_PANEL
from cct.settings import TestSettings

LANES = 4
TREE_BYTES = 16 * 2**20


def lanes(
    bank: Bank, test: TestSettings, selection: Selection, estimation: Estimation, stopping: Stopping
) -> Lanes:
    count = 1 if test.is_planned else LANES  # a plan has room for one test
    tests = records(count, structs.TEST)
    tests["lane"] = np.arange(count)
    lists = max(len(selection.ranking.starts), len(selection.after_switch.starts))
    areas, points = len(selection.content.targets), len(estimation.curves.tags)
    ratios = np.empty((count, len(stopping.cuts)))
    keeps_likelihood = Needs.LIKELIHOOD in test.methods.needs
    # Without asymptotes every log-likelihood is concave, so a stretch of the curve can follow its peak.
    follows_peak = FastPath.NEAR_THE_PEAK in test.fast_paths and not bank.c.any() and bank.upper.min() == 1
    sums = 3 if Needs.WARM_WEIGHT in test.methods.needs else 0
    has_group = "group_size" in test.methods.settings or len(selection.ranking.scores.values) > 0
    return Lanes(
        tests=tests,
        status=np.zeros((count, len(bank) + 1), np.uint8),
        put_out=np.empty((count, len(bank)), np.uint32),
        given=np.empty((count, stopping.max_items), np.uint32),
        rows=np.empty((count, stopping.max_items), np.uint32),
        areas=records((count, areas), structs.AREA),
        cursors=np.empty((count, lists), np.uint32),
        ratios=ratios,
        statistics=ratios if stopping.is_plain else np.empty_like(ratios),
        edge_neg_log_likelihood=np.empty_like(ratios),
        remaining=records((count, len(stopping.curtailment.order)), structs.REMAINING_EVIDENCE),
        weighting=aligned_zeros(count, sums * points),
        neg_log_likelihood=aligned_zeros(
            count, min(points, structs.VECTOR if follows_peak else points) * keeps_likelihood
        ),
        posterior=aligned_zeros(count, len(estimation.quadrature.nodes)),
        log_posterior=aligned_zeros(count, len(estimation.quadrature.log_prior)),
        window=aligned_zeros(count, structs.WINDOW),
        weights=np.empty(bank.steps.shape[1] + 1),
        masses=np.empty(len(stopping.cuts) + 1),
        class_sums=aligned_zeros(1, len(estimation.class_nodes.neg_log_weights))[0],
        scores=np.zeros(len(selection.ranking.scores.values)),
        group=records(len(bank) if has_group else 0, structs.MEMBER),
        scored_at=np.full(len(selection.ranking.scores.values), -1, np.int64),
    )


def tree(
    bank: Bank, test: TestSettings, lanes: Lanes, simulees: SimuleeArrays, batch: Ints, output: Output
) -> Tree:
    """With room for no state where simulees who have answered alike can still differ."""
    has_gaps = len(simulees.recorded) > 0 and NO_ANSWER in simulees.recorded[batch]
    is_shared = FastPath.SHARED_STEPS in test.fast_paths and not has_gaps and not len(simulees.barred)
    is_shared &= not len(output.doubt_errors)  # which a state does not hold
    widths = [part.shape[1] for part in (lanes.neg_log_likelihood, lanes.posterior, lanes.weighting)]
    states = 1 + is_shared * min(len(batch) - 1, TREE_BYTES // (8 * sum(widths) + structs.STATE.itemsize))
    categories = bank.steps.shape[1] + 1
    branches = np.zeros(states * categories, np.uint32)
    curves = (np.empty((states, width)) for width in widths)
    return Tree(
        np.ones(1, np.int64),
        categories,
        branches,
        np.empty(states, np.uint32),
        records(states, structs.STATE),
        *curves,
    )


def output(
    arrays: SimuleeArrays,
    bins: int,
    selection: Selection,
    max_items: int,
    *,
    keep_paths: bool,
    keep_items: bool,
    keep_doubts: bool,
) -> Output:
    simulees, content = len(arrays.theta), selection.content
    path_shape = (simulees * keep_paths, max_items)
    return Output(
        theta_hat=np.empty(simulees),
        theta_se=np.empty(simulees),
        length=np.empty(simulees, np.int32),
        decision=np.empty(simulees, np.int8),
        forced=np.empty(simulees, np.bool_),
        p_wrong=np.full(simulees, np.nan),
        exposure=np.zeros((bins, len(content.area_of)), np.int32),
        selections=np.zeros((len(selection.band_edges) + 1, len(content.area_of)), np.int64),
        routes=np.empty(simulees * (selection.way == BY_PANEL), np.int32),
        areas_missed=np.zeros((bins, len(content.targets)), np.int64),
        leaks_seen=np.zeros(simulees * (len(arrays.aberrance.leaked) > 0), np.int32),
        items_given=np.full((simulees * keep_items, max_items), len(content.area_of), np.uint32),
        path_rows=np.empty(path_shape, np.uint32),
        path_estimates=np.empty(path_shape),
        path_ratios=np.empty(path_shape),
        doubt_errors=np.full((simulees * keep_doubts, max_items), np.nan),
        doubt_classes=np.zeros((simulees * keep_doubts, max_items), np.int8),
    )
