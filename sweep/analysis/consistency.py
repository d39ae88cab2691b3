"""Decision consistency where simulees made only one attempt."""

import math

import numpy as np

from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.intervals import share_interval
from sweep.analysis.sampling import UNKNOWN, Estimate
from sweep.metrics.tables import Keep

MIN_SIMULEES = 500  # with fewer, neighbours are too far apart


def consistency_of_neighbours(designs: ResultsByDesign, design: int) -> Estimate:
    """Estimates decision consistency as the agreement of simulees who are neighbours in theta.

    Two simulees of all but the same theta are like one who takes the test twice, with fresh answers.

    That fails for recorded answers, whose theta is an estimate, and where more than theta tells
    simulees apart: under leaks, testlet effects, DIF, accommodated pools and a time limit. The
    estimate is then UNKNOWN, as it is where simulees are few or their rows were not kept.
    """
    results, settings = designs.results, designs.settings.iloc[design]
    premises = designs.sample(design).premises
    is_personal = premises.reality.has_leak or premises.reality.testlet_sd > 0
    is_personal |= premises.has_dif or premises.has_pools or premises.can_be_cut_off or premises.ends_wrong
    if (
        results.keep < Keep.SIMULEES
        or settings["n"] < MIN_SIMULEES
        or results.has_recorded_answers
        or is_personal
    ):
        return UNKNOWN
    agreements = []
    for condition in designs.conditions_of(design):
        rows = results.arrow("simulees", [condition], ["theta", "decision"])
        decisions = rows["decision"].to_numpy()[np.argsort(rows["theta"].to_numpy(), kind="stable")]
        agreements.append(decisions[:-1:2] == decisions[1::2])
    pairs = np.concatenate(agreements)
    value = float(pairs.mean())
    se = math.sqrt(value * (1 - value) / len(pairs))
    low, high = share_interval(value, se, len(pairs))
    return Estimate(value, se, float(low), float(high))
