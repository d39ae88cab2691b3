"""In a bank whose items differ only in b, picks are made along the line of b. They are still the best."""

from unittest.mock import patch

import numpy as np
import pytest

import cct
from cct.simulation import prepare
from tests.cct.simulation.test_reference_agreement import simulate_and_walk
from tests.random_banks import generator, product_bank, with_areas
from tests.reference import Bank, Item

CONTROLS = {
    "none": {},
    "randomesque": {"exposure": "randomesque", "group_size": 15},
    "discard": {"exposure": "randomesque-discard", "group_size": 4},
    "areas": {"exposure": "randomesque", "content": "proportional"},
    "capped": {"exposure": "sympson-hetter", "exposure_cap": 0.2},
}
SELECTORS = ["fi-ability", "fi-middle", "elr", "kl-estimated-hybrid", "elr-true"]


def alike(rng, size, decimals, c=0.0):
    """Two decimals, as programmes publish them, make many items equal."""
    locations = rng.normal(0.01, 1, size).round(decimals) + 0.00137  # so that none lie evenly round a theta
    return with_areas(rng, Bank([Item("3pl", 1.2, round(b, 5), c) for b in locations.tolist()]))


def along_line(simulate):
    with patch.object(prepare, "line_ranking", wraps=prepare.line_ranking) as building:
        result = simulate()
    assert building.called
    return result


@pytest.fixture(autouse=True)
def quick_calibration(monkeypatch):
    monkeypatch.setattr("cct.simulation.fitting.FITTING_THETAS", 640)


@pytest.mark.parametrize("control", CONTROLS)
def test_the_reference_walk(control):
    rng, selector = generator("line", control), SELECTORS[list(CONTROLS).index(control)]
    settings = {"selector": selector, "cut": 0.3, "min_items": 14, "max_items": 14} | CONTROLS[control]
    along_line(lambda: simulate_and_walk(alike(rng, 600, 2), settings, n=3))


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize("selector", SELECTORS)
def test_the_lists_give_the_same_tests(selector, control, monkeypatch):
    rng = generator("line", selector, control)
    bank = product_bank(alike(rng, 700, rng.choice([1, 2, 4]), c=rng.choice([0, 0.2])))
    cuts = {"cuts": [-0.6, 0.8]} if rng.random() < 0.3 else {"cut": 0.3}
    settings = {"selector": selector, "delta": 0.3, "max_items": 50, "paths": True} | cuts | CONTROLS[control]
    cct.simulate(bank, 1, **settings | {"content": None, "exposure": "none"})  # whose line has other areas
    usual = along_line(lambda: cct.simulate(bank, 300, **settings))
    monkeypatch.setattr("cct.tabulation.line.FEWEST_ITEMS", len(bank) + 1)
    assert cct.simulate(bank, 300, **settings).paths.item.tolist() == usual.paths.item.tolist()


@pytest.mark.parametrize(("delta", "shift"), [(1, 0), (0.3, 3), (0.5, -2.5)])
@pytest.mark.parametrize("estimator", ["eap", "mle"])
def test_scores_that_rise_again_beyond_a_trough(estimator, delta, shift, monkeypatch):
    """Near the cut, a wide indifference region gives the ELR a trough. A very long test crosses it."""
    locations = generator("trough").normal(shift, 0.5 if shift else 1, 200).round(4).tolist()
    bank = product_bank(Bank([Item("2pl", 1.0, b) for b in locations]))
    settings = {
        "selector": "elr",
        "cut": 0,
        "delta": delta,
        "min_items": 200,
        "max_items": 200,
        "paths": True,
    }
    settings |= {"theta": "uniform(-0.3, 0.3)", "estimator": estimator}
    usual = along_line(lambda: cct.simulate(bank, 40, **settings))
    monkeypatch.setattr("cct.tabulation.line.FEWEST_ITEMS", len(bank) + 1)
    assert cct.simulate(bank, 40, **settings).paths.item.tolist() == usual.paths.item.tolist()


@pytest.mark.parametrize(
    "odd", [Item("3pl", 1.5, 0.0), Item("3pl", 1.2, 0.0, 0.1), Item("4pl", 1.2, 0.0, 0, 0.9)]
)
def test_one_item_of_another_shape_rules_the_line_out(odd):
    items = [Item("3pl", 1.2, b) for b in np.linspace(-2, 2, 300).round(4).tolist()]
    with patch.object(prepare, "line_ranking") as building:
        cct.simulate(product_bank(Bank([*items, odd])), 2, selector="fi-ability", cut=0, max_items=5)
    assert not building.called


def test_a_line_in_a_large_bank(monkeypatch):
    bank = product_bank(alike(generator("large"), 700, 4))
    settings = {"selector": "elr", "cut": 0.3, "max_items": 20, "paths": True}
    usual = cct.simulate(bank, 50, **settings).paths.item.tolist()
    monkeypatch.setattr("cct.simulation.prepare.LARGE_BANK", 0)
    assert cct.simulate(bank, 50, **settings).paths.item.tolist() == usual
