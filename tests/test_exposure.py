"""Exposure control does what it is for."""

import numpy as np
import pytest

import cct
from tests.studies import run, small

N = 20_000
FIXED = {"selector": "fi-bound", "cut": 0, "min_items": 4, "max_items": 4}


def ordered_bank(size):
    return cct.Bank.of(cct.Item("2pl", a=2 - row / size) for row in range(size))


def test_randomesque_discard_gives_each_of_a_group_equally_and_nothing_else():
    rates = (
        cct.simulate(ordered_bank(30), N, exposure="randomesque-discard", **FIXED).exposure.sum(axis=0) / N
    )
    assert np.abs(rates[:12] - 1 / 3).max() < 4 * (2 / 9 / N) ** 0.5
    assert not rates[12:].any()


def test_randomesque_keeps_the_rest_of_the_group():
    rates = cct.simulate(ordered_bank(30), N, exposure="randomesque", **FIXED).exposure.sum(axis=0) / N
    expected = 1 - (2 / 3) ** np.array([4, 4, 4, 3, 2, 1])
    assert np.abs(rates[:6] - expected).max() < 4 * (0.25 / N) ** 0.5
    assert not rates[6:].any()


@pytest.mark.parametrize("selector", ["fi-bound", "fi-ability", "elr"])
def test_sympson_hetter_holds_its_cap_and_uses_it(selector, tmp_path):
    test = {"selector": selector, "exposure": "sympson-hetter", "exposure_cap": 0.2, "max_items": 20}
    summary = run(small(keep="summary", simulees={"n": N}, bank={"size": 200}, test=test), tmp_path).summary
    assert summary["cap_met"].item()
    assert abs(summary["max_exposure"].item() - 0.2) < 4 * (0.2 * 0.8 * 2 / N) ** 0.5


def test_a_bank_too_small_for_the_cap_still_gives_whole_tests_and_says_so(tmp_path):
    study = small(bank={"size": 5}, test={**FIXED, "exposure": "sympson-hetter"})
    summary = run(study, tmp_path).summary
    assert summary["mean_length"].item() == 4
    assert not summary["cap_met"].item()
