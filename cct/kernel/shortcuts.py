"""Shares the first steps that simulees have in common.

Where no lot is drawn, everyone who has answered alike has the same estimate and gets the same next item.
A tree
remembers those states, and grows by one for each simulee. While a test follows it, only answers are drawn.
The results are the same to the last bit.
"""

from cct.arrays import Floats
from cct.kernel.compile import Record, step
from cct.layout import NOWHERE, Lanes, Tree


@step
def enter_tree(tree: Tree, test: Record) -> None:
    """State 0 stands for none, and its first branch leads to the start of a test."""
    test.state = tree.branches[0]
    test.branch = 0 if len(tree.states) > 1 else NOWHERE


@step
def follow_tree(tree: Tree, lanes: Lanes, test: Record) -> None:
    """Moves to the state after this answer. If that is new, the lane takes over from the state before."""
    left = int(test.state)
    test.branch = left * tree.categories + test.response
    test.state = tree.branches[test.branch]
    state = tree.states[int(test.state) or left]
    test.estimate = state.estimate
    if not test.state:
        test.rescale, test.switched, test.absorbed = state.rescale, state.switched, state.absorbed
        test.curve_start = state.curve_start
        _copy(tree.misfit[left], lanes.misfit[test.lane])
        _copy(tree.posterior[left], lanes.posterior[test.lane])
        _copy(tree.weighting[left], lanes.weighting[test.lane])


@step
def grow_tree(tree: Tree, lanes: Lanes, test: Record) -> None:
    """Remembers the first new state of a test, once its next item is known."""
    if tree.size[0] < len(tree.states):
        tree.branches[test.branch] = new = tree.size[0]
        tree.size[0] += 1
        state = tree.states[new]
        state.current, state.estimate, state.absorbed = test.current, test.estimate, test.absorbed
        state.rescale, state.switched, state.curve_start = test.rescale, test.switched, test.curve_start
        _copy(lanes.misfit[test.lane], tree.misfit[new])
        _copy(lanes.posterior[test.lane], tree.posterior[new])
        _copy(lanes.weighting[test.lane], tree.weighting[new])
    test.branch = NOWHERE


@step
def _copy(source: Floats, target: Floats) -> None:
    for point in range(len(target)):
        target[point] = source[point]
