"""The likelihood curve: its peak, and the test information there."""

import math

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.compile import Record, step
from cct.layout import INDEX_MASK, PAD, WINDOW, Curves, Lanes


@step
def maximum_likelihood(curves: Curves, lanes: Lanes, test: Record) -> float:
    """Adds the new answers to the curve, and returns its global peak."""
    misfit, rows = lanes.misfit[test.lane], lanes.rows[test.lane]
    for position in range(test.absorbed, test.length - 1):
        add(misfit, curves.misfit[rows[position]])
    peak = _add_and_find_least(misfit, curves.misfit[rows[test.length - 1]], curves.tags)
    if not test.any_above_lowest:
        return curves.low
    if not test.any_below_highest:
        return curves.high
    return min(max(curves.low + (peak - PAD + refine(misfit, peak)) * curves.step, curves.low), curves.high)


@step
def add(total: Floats, row: Floats) -> None:
    for point in range(len(total)):
        total[point] += row[point]


@step
def _add_and_find_least(misfit: Floats, row: Floats, tags: Ints) -> int:
    # Positive floats order as their bits do, and an integer minimum vectorises; its low bits carry the index.
    least = np.int64(2**63 - 1)
    for point in range(len(misfit)):
        value = misfit[point] + row[point]
        misfit[point] = value
        least = min(least, np.float64(value).view(np.int64) & ~INDEX_MASK | tags[point])
    return int(least & INDEX_MASK)


@step
def refine(curve: Floats, point: int) -> float:
    """Where the quartic through five points is least, in steps from `point` and at most one away."""
    at = np.uint64(point - 2)
    far_left, left, middle = curve[at], curve[at + np.uint64(1)], curve[at + np.uint64(2)]
    right, far_right = curve[at + np.uint64(3)], curve[at + np.uint64(4)]
    near_odd, far_odd = right - left, far_right - far_left
    near_even, far_even = left + right - 2 * middle, far_left + far_right - 2 * middle
    # Twelve times the coefficients of the quartic's derivative.
    constant, linear = 8 * near_odd - far_odd, 16 * near_even - far_even
    square, cube = 3 * (far_odd - 2 * near_odd), 2 * (far_even - 4 * near_even)
    if linear <= 0:
        return 0.0
    offset = min(max(-constant / linear, -1.0), 1.0)
    for _ in range(2):
        slope = constant + offset * (linear + offset * (square + offset * cube))
        curvature = max(linear + offset * (2 * square + offset * 3 * cube), linear / 4)
        offset = min(max(offset - slope / curvature, -1.0), 1.0)
    return float(offset)


@step
def information_error(curves: Curves, lanes: Lanes, test: Record) -> float:
    """1 / sqrt(test information at the estimate). The sums are kept while the estimate stays near."""
    position = (test.estimate - curves.low) / curves.step + PAD
    first = min(int(position) - 1, len(curves.tags) - 4)
    window = lanes.window[test.lane]
    if test.window_items == 0 or not test.window_start <= first <= test.window_start + WINDOW - 4:
        test.window_start = max(0, min(first - 2, len(curves.tags) - WINDOW))
        test.window_items = 0
        for point in range(WINDOW):
            window[point] = 0.0
    for given in range(test.window_items, test.length):
        row = curves.information[lanes.given[test.lane, given], test.window_start :]
        for point in range(WINDOW):
            window[point] += row[point]
    test.window_items = test.length
    information = cubic(window[first - test.window_start :], position - first - 1)
    return 1 / math.sqrt(max(information, 1e-300))


@step
def cubic(values: Floats, t: float) -> float:
    """The cubic through the first four values, a share `t` of the way from the second to the third."""
    bend_left, bend_right = values[0] - 2 * values[1] + values[2], values[1] - 2 * values[2] + values[3]
    bend = ((2 - t) * bend_left + (1 + t) * bend_right) / 6
    return float((1 - t) * values[1] + t * values[2] - t * (1 - t) * bend)
