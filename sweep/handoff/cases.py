"""Whole tests, item by item: cases to accept an implementation by, and the decision tree."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cct.arrays import Bools, Floats, Ints
from cct.irt import models
from cct.irt.bank import Bank
from cct.methods.method import Needs
from cct.simulation.condition import Simulees
from cct.simulation.engine import run_tests
from cct.simulation.outcomes import Outcomes
from cct.streams import mix, stream_key, uniforms
from sweep.store.conditions import Delivered

CASES, CANDIDATES = 100, 1000
MAX_ANSWERS = 5_000_000  # in memory at once
NUDGE, NUDGES = 2e-4, 3  # of the parameters; more than the simulator's own error, as a rule
MAX_TREE_TESTS = 50_000


def cases(test: Delivered) -> pd.DataFrame:
    """Up to CASES whole tests to check an implementation by, with a row for each item given.

    They cover every decision and many lengths.
    """
    answers = _answers(test)
    outcomes = _replayed(test, answers)
    is_clear = np.ones(len(answers), np.bool_) if test.test.is_planned else _is_clear(test, answers, outcomes)
    is_clear &= ~_has_mirrored_roots(test, outcomes)
    if is_clear.sum() < min(CASES, len(answers) / 4):  # such as where the bank itself is full of ties
        is_clear[:] = True
    kinds = pd.DataFrame(
        {"decision": outcomes.decision, "forced": outcomes.forced, "length": outcomes.length}
    )
    # One of each kind first, in the order of the candidates, which starts with the odd patterns.
    turns = kinds[is_clear].groupby(list(kinds)).cumcount()
    chosen = np.sort(turns.sort_values(kind="stable").index[:CASES])
    steps = _steps(test.bank, outcomes)
    steps = steps[steps["test"].isin(chosen)]
    keys = mix(test.condition.keys(test.bank, "test")[1], steps["test"].to_numpy(np.uint64))
    steps.insert(1, "key", [f"0x{key:016x}" for key in keys.tolist()])
    return steps.assign(test=np.searchsorted(chosen, steps["test"]) + 1).rename(columns={"test": "case"})


def draws_at_random(test: Delivered) -> bool:
    """Whether selection can use random draws, so that the answers alone may not fix the test."""
    if panels := test.condition.panels:
        return len(panels.each) > 1
    return Needs.RANDOM_DRAWS in test.test.methods.needs or test.test.content is not None


def tree(test: Delivered) -> pd.DataFrame | None:
    """The test's whole decision tree, with a row for each node and response.

    It is None where there are too many tests to list.
    """
    bank, parts, count = test.bank, [], 0
    waiting: list[tuple[tuple[int, int], ...]] = [()]  # answers that no listed test begins with
    while waiting:
        if count + len(waiting) > MAX_TREE_TESTS:
            return None
        size = max(1, MAX_ANSWERS // len(bank))
        starts, waiting = waiting[:size], waiting[size:]
        answers = np.zeros((len(starts), len(bank)), np.int8)
        for test_answers, start in zip(answers, starts, strict=True):
            test_answers[[row for row, _ in start]] = [response for _, response in start]
        count += len(starts)
        steps = _steps(bank, _replayed(test, answers))
        steps = steps[steps["position"] >= np.array(list(map(len, starts)))[steps["test"]]]
        paths, path = [], starts[0]
        for number, position, row in steps[["test", "position", "row"]].to_numpy().tolist():
            if position == len(starts[number]):
                path = starts[number]
            else:
                path = path if position > 1 else ()
                waiting += [(*path, (row - 1, response)) for response in range(1, bank.categories[row - 1])]
                path = (*path, (row - 1, 0))
            paths.append(bytes(response for _, response in path))
        parts.append(steps.assign(path=paths))
    return _numbered(pd.concat(parts))


def _numbered(steps: pd.DataFrame) -> pd.DataFrame:
    """A node is known by the responses that lead to it."""
    steps = steps.sort_values(["position", "path"])
    before = steps["path"].map(lambda path: path[:-1])
    nodes = {path: number for number, path in enumerate(dict.fromkeys(before), 1)}
    numbers = {"node": before.map(nodes.get), "next_node": steps["path"].map(nodes.get).astype("Int64")}
    columns = ["node", "position", "row", "item", "response", "next_node", "estimate", "decision", "forced"]
    return steps.assign(**numbers)[columns]


def _replayed(test: Delivered, answers: Ints) -> Outcomes:
    simulees = Simulees(0, np.zeros(len(answers)), answers)
    return run_tests(test.bank, test.condition, simulees, fitted=test.fitted, keep_paths=True)


def _steps(bank: Bank, outcomes: Outcomes) -> pd.DataFrame:
    paths = outcomes.paths
    assert paths is not None
    columns = {"test": paths.simulee, "position": paths.position, "row": paths.item + 1}
    steps = pd.DataFrame(columns).assign(
        item=bank.ids[paths.item], response=paths.response, estimate=paths.theta_hat, llr=paths.llr
    )
    endings = pd.DataFrame(
        {"standard_error": outcomes.theta_se, "decision": outcomes.decision, "forced": outcomes.forced},
        index=np.flatnonzero(np.diff(paths.simulee, append=-1)),
    )
    return steps.join(endings.astype({"decision": "Int64", "forced": "Int64"}))


def _answers(test: Delivered) -> Ints:
    """By the model, round the cuts; but one is all lowest, one all highest, and a tenth are random."""
    bank, cuts = test.bank, np.array(test.test.all_cuts)
    count = max(20, min(CANDIDATES, MAX_ANSWERS // bank.total_categories))
    draws = uniforms(stream_key(test.condition.seed, "cases"), np.arange(count * (len(bank) + 1)))
    draws = draws.reshape(count, -1)
    theta = np.resize(cuts, count) + 0.5 * np.log(draws[:, 0] / (1 - draws[:, 0]))
    answers = (draws[:, 1:] > models.probabilities(bank, theta).cumsum(axis=0)).sum(axis=0)
    answers[2::10] = draws[2::10, 1:] * bank.categories
    answers[0], answers[1] = 0, bank.categories
    return np.asarray(np.minimum(answers, bank.categories - 1), np.int8)


def _is_clear(test: Delivered, answers: Ints, outcomes: Outcomes) -> Bools:
    """Whether no pick or stop of a test is so close that a sound implementation could differ from ours."""
    bank, is_clear = test.bank, np.ones(len(answers), np.bool_)
    # Equal items are nudged alike, as their tie has a rule.
    kinds = np.unique(
        np.nan_to_num(np.column_stack([bank.a, bank.c, bank.steps])), axis=0, return_inverse=True
    )[1]
    unnudged = _signatures(outcomes)
    for number in range(NUDGES):
        slopes, places = (2 * uniforms(stream_key("nudge", number, name), kinds) - 1 for name in "ab")
        for size in (NUDGE, -NUDGE):
            nudged = replace(bank, a=bank.a * (1 + size * slopes), steps=bank.steps + size * places[:, None])
            nudged = replace(nudged, source=bank.answer_stream)
            is_clear &= _signatures(_replayed(replace(test, bank=nudged), answers)) == unnudged
    return is_clear


def _has_mirrored_roots(test: Delivered, outcomes: Outcomes) -> Bools:
    """One middle answer of three can give the WLE two equally good roots, and no nudge breaks that tie."""
    paths, bank = outcomes.paths, test.bank
    assert paths is not None
    first = paths.position == 1
    item = paths.item[first]
    is_middle = (bank.categories[item] == 3) & (paths.response[first] == 1)
    is_off_centre = np.abs(paths.theta_hat[first] - bank.b[item]) > 1e-3
    return np.asarray(is_middle & is_off_centre & (test.test.estimator == "wle"))


def _signatures(outcomes: Outcomes) -> Floats:
    """Equal for two tests with the same items in the same order, and the same ending."""
    paths = outcomes.paths
    assert paths is not None
    terms = uniforms(np.uint64(0), paths.item.astype(np.int64) * 2**20 + paths.position)
    return np.asarray(np.bincount(paths.simulee, terms) + 2.0**20 * (2 * outcomes.decision + outcomes.forced))
