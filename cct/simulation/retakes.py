"""A simulee's later attempts. Each is a new test, with fresh answers."""

from dataclasses import replace

import numpy as np

from cct.arrays import Fitted
from cct.errors import InputError
from cct.irt.bank import Bank
from cct.methods.method import OR_EXCLUDE
from cct.simulation.condition import Condition, Simulees
from cct.simulation.engine import run_tests
from cct.simulation.outcomes import Outcomes


def run_attempts(
    bank: Bank, condition: Condition, simulees: Simulees, *, fitted: Fitted, keep_paths: bool = False
) -> Outcomes:
    """The first attempt's outcomes, with the others as its `retakes`."""
    attempts = [run_tests(bank, condition, simulees, fitted=fitted, keep_paths=keep_paths)]
    if condition.attempts == 1:
        return attempts[0]

    def sit(attempt: int, gain: float) -> Outcomes:
        earlier = [one.items_given for one in attempts[:attempt] if one.items_given is not None]
        barred = np.hstack(earlier) if earlier else None
        sitting = replace(simulees, theta=simulees.theta + gain, attempt=attempt, barred=barred)
        return run_tests(bank, condition, sitting, fitted=fitted, keep_paths=keep_paths)

    for attempt in range(1, condition.attempts):
        attempts.append(sit(attempt, attempt * condition.retake_gain))
    # A decision that changes because the simulee has learnt is no inconsistency of the test.
    parallel = sit(1, 0.0) if condition.retake_gain else attempts[1]
    return replace(attempts[0], retakes=tuple(attempts[1:]), parallel_decision=parallel.decision)


def check_answers(bank: Bank, condition: Condition, *, is_recorded: bool) -> None:
    """That answers can be had, at every attempt."""
    if is_recorded and condition.reality is not None:
        raise InputError(
            "[reality] changes simulated answers, and these are recorded; remove it, or give thetas alone"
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
