"""What is remembered from one simulation must not show in the next."""

import numpy as np

import cct
from cct.distributions import Distribution
from cct.simulation.condition import Simulees


def test_two_results_share_no_array_that_a_user_could_edit():
    bank = cct.Bank.of(cct.Item("2pl", 1.5, b) for b in np.linspace(-2, 2, 30))
    one, other = (vars(cct.simulate(bank, n=50, selector="elr", cut=0, max_items=5)) for _ in range(2))
    arrays = [name for name, value in one.items() if isinstance(value, np.ndarray)]
    assert "theta_bin" in arrays
    assert [name for name in arrays if np.shares_memory(one[name], other[name])] == []


def test_the_same_simulees_are_binned_for_each_population():
    simulees = Simulees(0, np.array([0.1, -1.0, 1.0]))
    assert simulees.bins(Distribution.parse("grid(-1, 1, 1)")).tolist() == [1, 0, 2]
    assert simulees.bins(None).tolist() == [21, 16, 26]
