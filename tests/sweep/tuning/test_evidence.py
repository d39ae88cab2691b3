"""What a search makes of its trials."""

from types import SimpleNamespace

import numpy as np
import pytest

from sweep.analysis.limits import Limit
from sweep.metrics.settings import Key
from sweep.tuning.evidence import Evidence
from sweep.tuning.goal import Box, Goal, Range
from sweep.tuning.surface import Surface
from tests.sweep.tuning.test_confirmation import trial_with

GOAL = Goal("mean_length", (Limit.parse("rmse<=1"),), ())
BOX = Box((Range(Key("test", "start_theta"), -1, 1),))


def trial(at, length, rmse, se):
    return trial_with((at,), mean_length=(length, 0), rmse=(rmse, se))


@pytest.mark.parametrize(("se", "trust"), [(0.0001, 1), (0.022, 0.5), (0.5, 0)])
def test_a_trial_moves_the_surface_as_far_as_its_error_allows(se, trust):
    flat = [trial(at, 1, 1, se) for at in np.linspace(-1, 1, 5)]
    surface = Surface(GOAL, BOX, flat, np.array([0.5]), 0.5)
    excess = surface.merit_of(trial(0, 1, 1.1, se), [1], penalty=1)
    assert excess == pytest.approx(trust * np.log(1.1), abs=0.001)


def test_the_last_attempt_is_kept_for_a_much_safer_design():
    rooms = [2.5, 4, 6, 10, 40, 50, 60]  # in standard errors; the safer, the longer
    trials = [trial(at / 10, 10 + at, 1 - room / 1000, 0.001) for at, room in enumerate(rooms)]
    n = trials[0].n
    evidence = Evidence(GOAL, BOX, SimpleNamespace(small=n, middle=n, large=n, confirmation=n))
    evidence.add(trials)
    assert evidence.findings().candidates == [(0.0,), (0.1,), (0.6,)]
