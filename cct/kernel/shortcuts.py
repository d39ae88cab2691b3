"""Shares the first steps that simulees have in common.

Where nothing is drawn at random, all who have answered alike have the same estimate and the same next item. A
tree remembers those states, and grows by one for each simulee. The output are the same to the last bit.
"""

import numpy as np

from cct.arrays import Floats
from cct.kernel.answer import answer
from cct.kernel.compile import Record, step
from cct.kernel.progress import note_answer, note_path
from cct.kernel.structs import NOWHERE, VECTOR, Items, Lanes, Output, SimuleeArrays, Stopping, Tree
from cct.kernel.vectors import load, prefetch_one, store


@step
def follow_tree(
    tree: Tree,
    items: Items,
    stopping: Stopping,
    simulees: SimuleeArrays,
    lanes: Lanes,
    test: Record,
    output: Output,
) -> None:
    """Draws a new test's answers for as long as an earlier simulee gave the same, and takes over that state.

    The last answer, which leaves the tree, is not yet in the estimate.
    """
    # State 0 stands for none, and its first branch leads to the start of a test.
    known, branch = np.uint64(0), np.uint64(0)
    while tree.branches[branch]:
        known = np.uint64(tree.branches[branch])
        test.current = tree.items[known]
        prefetch_one(tree.branches, known * np.uint64(tree.categories))
        prefetch_one(tree.states, known)
        if len(output.path_rows) and test.length:
            test.estimate = tree.states[known].estimate
            note_path(stopping, lanes, test, output)
        response = answer(items, simulees, lanes, test)
        note_answer(items, stopping, lanes, test, response)
        branch = known * np.uint64(tree.categories) + np.uint64(response)
    test.branch = np.int64(branch) if tree.size[0] < len(tree.states) else NOWHERE
    if known:
        state = tree.states[known]
        test.rescale, test.min_mass, test.switched = state.rescale, state.min_mass, state.switched
        test.absorbed, test.curve_start = state.absorbed, state.curve_start
        test.live_start, test.live_stop = state.live_start, state.live_stop
        _copy(tree.neg_log_likelihood[known], lanes.neg_log_likelihood[test.lane])
        _copy(tree.posterior[known], lanes.posterior[test.lane])
        _copy(tree.weighting[known], lanes.weighting[test.lane])


@step
def grow_tree(tree: Tree, lanes: Lanes, test: Record) -> None:
    """Remembers the first new state of a test, once its next item is known."""
    if tree.size[0] < len(tree.states):
        tree.branches[test.branch] = new = tree.size[0]
        tree.size[0] += 1
        state = tree.states[new]
        tree.items[new], state.estimate = test.current, test.estimate
        state.rescale, state.min_mass, state.switched = test.rescale, test.min_mass, test.switched
        state.absorbed, state.curve_start = test.absorbed, test.curve_start
        state.live_start, state.live_stop = test.live_start, test.live_stop
        _copy(lanes.neg_log_likelihood[test.lane], tree.neg_log_likelihood[new])
        _copy(lanes.posterior[test.lane], tree.posterior[new])
        _copy(lanes.weighting[test.lane], tree.weighting[new])
    test.branch = NOWHERE


@step
def _copy(source: Floats, target: Floats) -> None:
    for at in range(0, len(target), VECTOR):
        store(target, at, load(source, at))
