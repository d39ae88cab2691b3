"""Exposure control does what it is for."""

import numpy as np
import pytest

import cct
from cct.settings import BankSettings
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


@pytest.mark.parametrize(("selector", "cap"), [("fi-bound", 0.2), ("elr", 0.2), ("fi-ability", 0.5)])
def test_in_a_million_tests_no_item_passes_the_cap_by_more_than_0_002(selector, cap, tmp_path):
    test = {"selector": selector, "exposure": "sympson-hetter", "exposure_cap": cap, "max_items": 12}
    results = run(small(keep="summary", simulees={"n": 10**6}, bank={"size": 150}, test=test), tmp_path)
    held = results.exposure.query("sympson_hetter < 1")
    assert results.summary["cap_met"].item()
    assert abs(results.summary["max_exposure"].item() - cap) <= 0.002
    # The items lie below the cap by the documented margin, and no further.
    selected = (held["rate"] / held["sympson_hetter"]).clip(upper=1)
    aim = cap * selected / (selected + 3.5 * np.sqrt(selected * (1 - selected) / 80_000))
    assert abs((held["rate"] - aim).mean()) < 0.002


@pytest.mark.parametrize(("cap", "n"), [(0.02, 100), (0.2, 5)])
def test_a_small_run_raises_no_false_alarm(cap, n, tmp_path):
    test = {**FIXED, "exposure": "sympson-hetter", "exposure_cap": cap}
    summary = run(small(simulees={"n": n}, bank={"size": 600}, test=test), tmp_path).summary
    assert summary["max_exposure"].item() > 1.9 * cap
    assert summary["cap_met"].item()


def test_a_small_run_does_not_hide_a_cap_that_cannot_hold(tmp_path):
    test = {**FIXED, "exposure": "sympson-hetter", "exposure_cap": 0.2}
    summary = run(small(simulees={"n": 50}, bank={"size": 19}, test=test), tmp_path).summary
    assert not summary["cap_met"].item()  # 4 of 19 items is a mean rate of 0.21


def test_a_cap_is_missed_where_the_simulees_are_not_those_it_was_calibrated_on(tmp_path):
    test = {"selector": "fi-ability", "exposure": "sympson-hetter", "calibration_theta": "normal(0, 1)"}
    summary = run(small(simulees={"theta": 2}, bank={"size": 200}, test=test), tmp_path).summary
    assert not summary["cap_met"].item()


def test_a_bank_too_small_for_the_cap_still_gives_whole_tests_and_says_so(tmp_path):
    study = small(bank={"size": 5}, test={**FIXED, "exposure": "sympson-hetter"})
    summary = run(study, tmp_path).summary
    assert summary["mean_length"].item() == 4
    assert not summary["cap_met"].item()


def test_a_conditional_cap_holds_in_every_band_of_theta():
    bank = BankSettings.parse({"model": "2pl", "size": 200, "b": "uniform(-3, 3)"}).generate(seed=5)
    settings = {"selector": "fi-ability", "cut": 0, "stop": "fixed", "max_items": 6, "exposure_cap": 0.3}
    settings |= {"theta": "uniform(-2, 2)", "n": 200_000, "calibration_theta": "uniform(-2, 2)"}
    highest = {}
    for exposure in ("sympson-hetter", "conditional-sympson-hetter"):
        out = cct.simulate(bank, **settings, exposure=exposure)
        highest[exposure] = out.exposure[11:31].max(axis=1) / 10_000
    assert highest["sympson-hetter"].max() > 0.6
    # Each band has 10,000 simulees, and so a standard error of 0.0046.
    assert (highest["conditional-sympson-hetter"] < 0.3 + 3.5 * 0.0046).all()
    assert (highest["conditional-sympson-hetter"] > 0.28).all()
