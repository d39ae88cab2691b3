"""Adds simulees' outcomes to the sums of a tally, in the order of COUNTS, MOMENTS, SCORES and TIMES."""

import numpy as np

from cct.arrays import Floats, Ints
from cct.kernel.compile import entry_point, step
from cct.kernel.stop import class_of_estimate
from cct.kernel.structs import COVERING, FRACTION, MAX_SE, Sums, Tallied


@entry_point
def add_up(simulees: Tallied, low: float, high: float, cuts: Floats, sums: Sums) -> None:
    """Adds each simulee's outcome to `sums`. `low` and `high` are the ends of the estimate's range."""
    for at, theta_bin in enumerate(simulees.theta_bin):
        length, estimate = np.int64(simulees.length[at]), simulees.theta_hat[at]
        bin_sums = sums.by_bin[theta_bin]
        true_class, decision = simulees.true_class[at], simulees.decision[at]
        bin_sums[0] += 1
        bin_sums[1] += length
        bin_sums[2] += length * length
        bin_sums[3] += length * (decision != true_class)
        bin_sums[4] += simulees.forced[at]
        bin_sums[5] += estimate <= low or estimate >= high
        error = estimate - simulees.theta[at]
        square, cube = error * error, float(length) ** 3 / FRACTION
        add_split(bin_sums[6:], error)
        add_split(bin_sums[8:], square)
        add_split(bin_sums[10:], square * square)
        add_split(sums.length_powers[theta_bin, 0], cube)
        add_split(sums.length_powers[theta_bin, 1], cube * length)
        sums.lengths[length] += 1
        sums.discordant[theta_bin] += decision != class_of_estimate(cuts, estimate)
        sums.confusion[theta_bin, true_class, decision] += 1
        theta, se, scores = simulees.theta[at], min(simulees.theta_se[at], MAX_SE), sums.scores[theta_bin]
        add_split(scores[0], theta)
        add_split(scores[1], theta * theta)
        add_split(scores[2], theta * error)
        add_split(scores[3], square * error)
        add_split(scores[4], se)
        add_split(scores[5], se * se)
        scores[6, 0] += abs(error) <= COVERING * se
        if len(simulees.minutes):
            add_split(sums.times[theta_bin, 0], simulees.minutes[at])
            add_split(sums.times[theta_bin, 1], simulees.minutes[at] ** 2)
            sums.times[theta_bin, 2, 0] += simulees.timed_out[at]


@step
def add_split(whole_and_fraction: Ints, term: float) -> None:
    """Adds a real term to two integer sums: its floor, and the rest in units of 1 / FRACTION."""
    whole = np.floor(term)
    whole_and_fraction[0] += np.int64(whole)
    whole_and_fraction[1] += np.int64(np.rint((term - whole) * FRACTION))
