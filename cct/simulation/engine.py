"""Runs one range of simulees through the compiled loop, once for each of their attempts.

It also makes the memory that the loop works in and writes to, which the loop cannot allocate itself.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cct.arrays import Fitted, Ints, aligned_zeros, records
from cct.errors import InputError
from cct.irt.bank import NO_ANSWER, Bank
from cct.irt.content import areas_of
from cct.kernel import structs
from cct.kernel.structs import Estimation, Finished, Lanes, Output, Selection, SimuleeArrays, Stopping, Tree
from cct.methods.method import OR_EXCLUDE, FastPath, Needs
from cct.methods.selectors import BY_PANEL, BY_POSTERIOR
from cct.settings import TestSettings
from cct.simulation import blueprints, forms, prepare
from cct.simulation.condition import Condition, Simulees, bin_count
from cct.simulation.outcomes import Doubts, OfSubgroup, Outcomes, Paths, joined
from cct.simulation.quotas import counted_blueprint
from cct.simulation.subgroups import Pool, likely_members, makeup_of
from cct.simulation.weigher import Weigher
from cct.tabulation import grids
from cct.tabulation.cache import CACHE

LANES = 4
BATCH = 8192  # simulees who share a tree
BATCH_ITEMS = 2**23  # the most answers of a batch, which wait to be weighed
TREE_BYTES = 16 * 2**20


def run_tests(
    bank: Bank,
    condition: Condition,
    simulees: Simulees,
    *,
    fitted: Fitted,
    keep_paths: bool = False,
    keep_doubts: bool = False,
    purpose: str = "test",
) -> Outcomes:
    """Simulates one attempt by each simulee, and returns the outcomes.

    `fitted` comes from cct.simulation.fitting. Each `purpose` has random streams of its own.
    """
    assert bool(fitted) == condition.needs_fitting
    CACHE.begin_condition()
    run = partial(
        _run_alike, bank, fitted=fitted, keep_paths=keep_paths, keep_doubts=keep_doubts, purpose=purpose
    )
    if not condition.subgroups:
        return run(condition, simulees)
    if simulees.subgroup is None:
        members = likely_members(makeup_of(condition.subgroups), simulees.theta, simulees.numbers)
        simulees = replace(simulees, subgroup=members)
    parts = []
    for number, subgroup in enumerate(condition.subgroups):
        theirs = simulees.by_subgroup.get(number)
        outcomes = None if theirs is None else run(condition.of_subgroup(subgroup), theirs)
        parts.append(OfSubgroup(subgroup.settings.name, subgroup.settings.share or 0, outcomes))
    assert simulees.subgroup is not None
    return joined(parts, simulees.subgroup)


def _run_alike(
    bank: Bank,
    condition: Condition,
    simulees: Simulees,
    *,
    fitted: Fitted,
    keep_paths: bool,
    keep_doubts: bool,
    purpose: str,
) -> Outcomes:
    """For simulees who answer by one model, and have one pool and one time limit."""
    from cct.kernel.loop import administer  # Numba is slow to import, and a driver never needs it

    test, pool = condition.test, condition.pool
    order = simulees.order
    theta_bin = simulees.bins(condition.theta)
    recorded: Ints = np.zeros((0, 0), np.int8)
    if simulees.answers is not None:
        recorded = forms.answers_in_use(bank, condition, simulees.answers, fitted)
        recorded = np.where(pool.has, recorded, NO_ANSWER) if pool else recorded
    # Copies: arrays from another process can be read-only, which would compile a second loop.
    arrays = SimuleeArrays(
        np.array(simulees.numbers, np.int64),
        *condition.keys(bank, purpose, simulees.attempt),
        theta=np.array(simulees.theta, np.float64),
        theta_bin=theta_bin,
        recorded=np.array(recorded, np.int8, order="C"),
        barred=np.array(
            np.zeros((0, 0)) if simulees.barred is None else simulees.barred, np.uint32, order="C"
        ),
        aberrance=prepare.aberrance(condition, fitted, purpose),
        clock=prepare.clock(condition, simulees, purpose),
    )
    stopping = prepare.stopping(bank, condition, fitted)
    bins = bin_count(condition.theta)
    keep_items = condition.bars_items and purpose == "test" and simulees.attempt + 1 < condition.attempts
    blueprint = condition.blueprint
    is_first = purpose == "test" and not simulees.attempt
    audited = blueprint if is_first else None
    earlier_attempts = simulees.attempt if len(arrays.barred) else 0
    counted = counted_blueprint(condition, earlier_attempts) if simulees.answers is None else None
    plan = (
        blueprints.plan(bank, blueprint, fitted, test, pool)
        if blueprint and test.is_planned and not counted
        else None
    )
    # Simulees of like theta get like items, so in this order the tables that they read stay in the cache.
    batches = np.array_split(order, math.ceil(len(simulees) / min(BATCH, BATCH_ITEMS // stopping.max_items)))
    used = 1 if plan else test.methods.exposure.items_used(test) + arrays.barred.shape[1]
    if pool and not plan:
        used *= math.ceil(len(bank) / pool.has.sum())
    within_pool = stopping._replace(max_items=len(pool.form)) if pool and pool.form else stopping
    while True:
        selection = prepare.selection(bank, condition, used, fitted, counted)
        wanted = prepare.items_in_reach(bank, test, selection)
        estimation = prepare.estimation(
            bank,
            condition,
            wanted,
            keep_paths=keep_paths,
            is_reported=purpose == "test",
            follows_model=simulees.answers is None and condition.follows_model,
        )
        weigher = None
        if condition.has_p_wrong and is_first:
            weigher = Weigher(bank, condition, arrays, wanted)
        lanes = _lanes(bank, test, selection, estimation, stopping, None if len(recorded) else pool)
        output = _output(
            arrays,
            bins,
            selection,
            stopping.max_items,
            sets=len(plan.search.pooled) if plan else 0,
            keep_paths=keep_paths,
            keep_items=keep_items or bool(audited),
            keep_doubts=keep_doubts,
            weighed=len(batches[0]) if weigher else 0,
        )
        setup = grids.item_table(condition.truth(bank)), selection, estimation, within_pool, arrays
        for batch in batches:
            shared = tree(bank, test, lanes, arrays, batch, output)
            if not administer(*setup, batch, lanes, shared, output, None if plan else selection, plan):
                break
            if weigher:
                weigher.add(output.finished)
        else:
            break
        assert used < len(bank) * len(selection.content.targets), "a complete ranking always yields an item"
        used *= 4

    return Outcomes(
        simulee=arrays.numbers,
        theta=arrays.theta,
        theta_hat=output.theta_hat,
        theta_se=output.theta_se,
        length=output.length + np.int32(test.pretest_items),
        true_class=simulees.classes(stopping.cuts),
        decision=output.decision,
        forced=output.forced,
        p_wrong=weigher.p_wrong if weigher else np.full(len(simulees), np.nan),
        terms=weigher.sums() if weigher else None,
        theta_bin=arrays.theta_bin,
        exposure=output.exposure,
        selections=output.selections.ravel(),
        areas_missed=output.areas_missed,
        leaks_seen=output.leaks_seen if condition.has_leak else None,
        items_given=output.items_given if keep_items else None,
        audit=blueprints.audit(audited, output.items_given, theta_bin, bins) if audited else None,
        paths=_paths(bank, test, output, arrays.numbers) if keep_paths else None,
        route=output.routes if condition.panels else None,
        doubts=Doubts(output.doubt_classes, output.doubt_errors) if keep_doubts else None,
        minutes=output.minutes if condition.timing else None,
        timed_out=output.timed_out if condition.timing else None,
    )


def _paths(bank: Bank, test: TestSettings, output: Output, numbers: Ints) -> Paths:
    given = np.arange(output.path_rows.shape[1]) < output.length[:, None]
    simulee, position = np.nonzero(given)
    rows = output.path_rows[given]
    item = np.repeat(np.arange(len(bank), dtype=np.int32), bank.categories)[rows]
    return Paths(
        simulee=numbers[simulee],
        position=(position + 1).astype(np.int32),
        item=item,
        response=(rows - grids.first_rows(bank)[item]).astype(np.int8),
        theta_hat=output.path_estimates[given],
        llr=output.path_ratios[given] if "delta" in test.applied() else np.full(len(rows), np.nan),
    )


def run_attempts(
    bank: Bank, condition: Condition, simulees: Simulees, *, fitted: Fitted, keep_paths: bool = False
) -> Outcomes:
    """Simulates every attempt, and returns the first one's outcomes with the others as its `retakes`.

    Each is a new test, with fresh answers.
    """
    attempts = [run_tests(bank, condition, simulees, fitted=fitted, keep_paths=keep_paths)]
    if condition.attempts == 1:
        return attempts[0]

    def sit(attempt: int, gain: float) -> Outcomes:
        earlier = [
            outcomes.items_given for outcomes in attempts[:attempt] if outcomes.items_given is not None
        ]
        barred = np.hstack(earlier) if earlier else None
        sitting = replace(simulees, theta=simulees.theta + gain, attempt=attempt, barred=barred)
        return run_tests(bank, condition, sitting, fitted=fitted, keep_paths=keep_paths)

    for attempt in range(1, condition.attempts):
        attempts.append(sit(attempt, attempt * condition.retake_gain))
    # A decision that changes because the simulee has learnt is no inconsistency of the test.
    parallel = sit(1, 0.0) if condition.retake_gain else attempts[1]
    return replace(attempts[0], retakes=tuple(attempts[1:]), parallel_decision=parallel.decision)


def check_answers(bank: Bank, condition: Condition, *, is_recorded: bool) -> None:
    """Raises InputError unless every attempt can have its answers, and items enough."""
    if is_recorded and condition.reality is not None:
        raise InputError(
            "[reality] changes simulated answers, and these are recorded; remove it, or give thetas alone"
        )
    if is_recorded and (
        with_dif := [part.settings.name for part in condition.subgroups if part.settings.dif]
    ):
        raise InputError(
            f"subgroup.{with_dif[0]}.dif changes simulated answers, and these are recorded; remove it, or "
            "give thetas alone"
        )
    if condition.test.time_limit is not None and condition.timing is None:
        raise InputError(
            "test.time_limit needs response times; add [timing], with seconds, item_sd and speed_sd"
        )
    if is_recorded and condition.attempts > 1:
        raise InputError(
            "simulees.attempts needs fresh answers, and these are recorded; give only their thetas"
        )
    if condition.bars_items and condition.test.lists_items:
        raise InputError(
            f'a retake of a form or panel has the same items; say repeat_items = "allowed"{OR_EXCLUDE}'
        )
    used = (condition.attempts - 1) * condition.test.longest
    if condition.bars_items and used + condition.test.shortest > len(bank):
        raise InputError(
            f'with repeat_items = "never", the earlier attempts can use up {used:,} items, and the '
            f"bank of {len(bank):,} then has too few for the last; lower max_items or attempts"
        )


def check_pool(bank: Bank, condition: Condition, pool: Pool) -> None:
    """Raises InputError unless an accommodated pool has the items that the condition's tests need."""
    test, size = condition.test, int(pool.has.sum())
    if test.lists_items:
        listed = condition.panels.rows if condition.panels else condition.form[: test.longest]
        if test.assembles or not pool.has[list(listed)].all():
            raise InputError(
                f"a form or a panel is the same for everyone, so the pool must hold all its items{OR_EXCLUDE}"
            )
        return
    earlier = (condition.attempts - 1) * test.longest if condition.bars_items else 0
    if size < (needed := earlier + min(test.shortest, len(bank))):
        raise InputError(f"it leaves {size:,} of the bank's items, and the test needs {needed:,}; widen it")
    names, area_of, _ = areas_of(bank, test.content)
    if len(empty := np.flatnonzero(np.bincount(area_of, pool.has) == 0)):
        raise InputError(f"it leaves no item of the content area {names[empty[0]]}; widen it")


def _lanes(
    bank: Bank,
    test: TestSettings,
    selection: Selection,
    estimation: Estimation,
    stopping: Stopping,
    pool: Pool | None,
) -> Lanes:
    count = 1 if test.is_planned and not len(selection.quotas.rows) else LANES  # a plan has room for one test
    tests = records(count, structs.TEST)
    tests["lane"] = np.arange(count)
    lists = max(len(selection.ranking.starts), len(selection.after_switch.starts))
    areas, points = len(selection.content.targets), len(estimation.curves.tags)
    ratios = np.empty((count, len(stopping.cuts)))
    keeps_likelihood = Needs.LIKELIHOOD in test.methods.needs
    # Without asymptotes every log-likelihood is concave, so a stretch of the curve can follow its peak.
    follows_peak = FastPath.NEAR_THE_PEAK in test.fast_paths and not bank.c.any() and bank.upper.min() == 1
    sums = 3 if Needs.WARM_WEIGHT in test.methods.needs else 0
    over_posterior = (
        len(bank) + len(selection.ranking.scores.clusters.after) if selection.way == BY_POSTERIOR else 0
    )
    status, sizes = np.zeros((count, len(bank) + 1), np.uint8), np.diff(selection.content.starts)
    if pool:
        status[:, :-1] = np.where(pool.has, structs.FREE, structs.TAKEN)
        sizes = np.bincount(selection.content.area_of, pool.has)
    return Lanes(
        tests=tests,
        status=status,
        pool=sizes.astype(np.int64),
        put_out=np.empty((count, len(bank)), np.uint32),
        given=np.empty((count, stopping.max_items), np.uint32),
        rows=np.empty((count, stopping.max_items), np.uint32),
        areas=records((count, areas), structs.AREA),
        is_due=np.tile(np.arange(areas + 1) == areas, (count, 1)),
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
        scores=np.zeros(over_posterior),
        group=records(0 if selection.is_plain and not selection.switch_se else len(bank), structs.MEMBER),
        scored_at=np.full(over_posterior, -1, np.int64),
    )


def tree(
    bank: Bank, test: TestSettings, lanes: Lanes, simulees: SimuleeArrays, batch: Ints, output: Output
) -> Tree:
    """Allocates the tree in which a batch of simulees share their first steps.

    It has room for no state where simulees who have answered alike can still differ.
    """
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


def _output(
    arrays: SimuleeArrays,
    bins: int,
    selection: Selection,
    max_items: int,
    *,
    sets: int,
    keep_paths: bool,
    keep_items: bool,
    keep_doubts: bool,
    weighed: int,
) -> Output:
    """`weighed` is the most finished tests that wait to be weighed."""
    simulees, content = len(arrays.theta), selection.content
    path_shape = (simulees * keep_paths, max_items)
    return Output(
        theta_hat=np.empty(simulees),
        theta_se=np.empty(simulees),
        length=np.empty(simulees, np.int32),
        decision=np.empty(simulees, np.int8),
        forced=np.empty(simulees, np.bool_),
        minutes=np.empty(len(arrays.clock.speeds)),
        timed_out=np.empty(len(arrays.clock.speeds), np.bool_),
        finished=Finished(
            np.zeros(2, np.int64),
            records(weighed, structs.FINISHED),
            np.empty(weighed * max_items, np.uint32),
        ),
        exposure=np.zeros((bins, len(content.area_of)), np.int32),
        selections=np.zeros((len(selection.band_edges) + 1, len(content.area_of) + sets), np.int64),
        routes=np.empty(simulees * (selection.way == BY_PANEL), np.int32),
        areas_missed=np.zeros((bins, 1 if len(selection.quotas.rows) else len(content.targets)), np.int64),
        leaks_seen=np.zeros(simulees * (len(arrays.aberrance.leaked) > 0), np.int32),
        items_given=np.full((simulees * keep_items, max_items), len(content.area_of), np.uint32),
        path_rows=np.empty(path_shape, np.uint32),
        path_estimates=np.empty(path_shape),
        path_ratios=np.empty(path_shape),
        doubt_errors=np.full((simulees * keep_doubts, max_items), np.nan),
        doubt_classes=np.zeros((simulees * keep_doubts, max_items), np.int8),
    )
