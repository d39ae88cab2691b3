"""The posterior and optimal rules, and rules of one's own."""

from functools import partial

import numpy as np
import pytest

import cct
from cct.arrays import THRESHOLDS
from cct.settings import BankSettings
from cct.tabulation.cache import CACHE, TableCache
from tests import own_rules
from tests.cct.simulation.test_reference_agreement import simulated_with_fit
from tests.reference.optimum import exact_loss

BANK = BankSettings.parse({"model": "3pl", "size": 80}).generate(seed=2)
USUAL = {"selector": "elr", "cut": 0.3, "delta": 0.3, "max_items": 20}
OUTCOMES = ("length", "decision", "forced", "theta_hat", "p_wrong")


def assert_same(one, other):
    for name in OUTCOMES:
        np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("cut", "cost", "prior", "min_items"),
    [(0, 100, (0, 1), 1), (1, 500, (0, 1), 1), (-0.4, 2000, (0.5, 1.3), 6)],
)
def test_the_optimal_rule_is_within_1_percent_of_the_exact_optimum(cut, cost, prior, min_items):
    rng = np.random.default_rng(cost)
    units, b = rng.integers(3, 10, 40), rng.normal(cut, 0.8, 40).round(3)
    bank = cct.Bank.of(cct.Item("2pl", a / 4, own) for a, own in zip(units, b, strict=True))
    problem = units, 0.25, b, cut, cost, prior, min_items
    settings = {"selector": "form", "form": bank.ids, "max_items": 40, "min_items": min_items, "cut": cut}
    settings |= {"stop": "optimal", "error_cost": cost, "prior": f"normal{prior}"}
    out, fitted = simulated_with_fit(bank, n=100_000, theta=f"normal{prior}", **settings)
    best, ours = exact_loss(*problem), exact_loss(*problem, fitted[THRESHOLDS].reshape(-1, 2))
    assert best <= ours < 1.01 * best
    losses = out.length + cost * out.p_wrong
    assert losses.mean() == pytest.approx(ours, abs=3 * losses.std() / len(losses) ** 0.5)
    # No one threshold for all lengths comes as near, so the limit above tells a fit from none.
    assert min(exact_loss(*problem, np.full((40, 2), one)) for one in (0.005, 0.02, 0.05, 0.1)) > 1.01 * best


def test_the_optimal_rule_is_fitted_under_the_exposure_control_that_it_runs_with(small_fits):
    settings = USUAL | {"stop": "optimal", "exposure": "sympson-hetter", "exposure_cap": 0.3}
    out, fitted = simulated_with_fit(BANK, n=20_000, **settings)
    free = simulated_with_fit(BANK, n=10, **settings | {"exposure": "none"})[1]
    assert 0.25 < out.exposure.sum(axis=0).max() / 20_000 < 0.31
    assert np.abs(fitted[THRESHOLDS] - free[THRESHOLDS]).max() > 0.01


def test_a_posterior_test_stops_at_its_confidence():
    out = cct.simulate(BANK, 3000, **USUAL, stop="posterior", confidence=0.9)
    assert 0.099 < out.p_wrong[~out.forced].max() < 0.1001
    assert 0.0999 < out.p_wrong[out.forced].min() < out.p_wrong.max() < 0.5001


@pytest.mark.parametrize(
    "others", [{}, {"alpha": 0.2, "beta": 0.03, "min_items": 4}, {"cut": None, "cuts": [-0.5, 0.6]}]
)
def test_the_sprt_as_an_own_rule_gives_the_same_results(others):
    assert_same(*(cct.simulate(BANK, 3000, **USUAL | others, stop=stop) for stop in ("sprt", own_rules.wald)))


@pytest.mark.parametrize("cuts", [[0.3], [-0.5, 0.6]])
@pytest.mark.parametrize(
    ("name", "own"), [("posterior-fi", own_rules.mean_information), ("posterior-elr", own_rules.mean_elr)]
)
def test_an_own_selector_over_the_posterior_picks_as_the_built_in_one(name, own, cuts):
    settings = USUAL | {"cut": None, "cuts": cuts, "estimator": "mle", "prior": "normal(1, 0.7)"}
    assert_same(*(cct.simulate(BANK, 1000, **settings | {"selector": one}) for one in (name, own)))


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda length: (-length[1:], length[1:]), r"shape \(19,\), \(19,\).*\(20,\)"),
        (lambda length: length, r"shape \(20,\); return lower and upper"),
        (lambda length: np.column_stack([-length, length]), "it returned the shape"),
        (lambda length: None, "it returned the shape"),
        (lambda length: (-1, np.sqrt(5.0 - length)), "at length 6 it returned lower = -1 and upper = nan"),
        (lambda length: (length, 3), "at length 4 it returned lower = 4 and upper = 3"),
        (lambda length: (np.inf, np.inf), "at length 1"),
        (lambda length: ("low", "high"), "it raised ValueError"),
        (lambda length: 1 / 0, r"it raised ZeroDivisionError in line \d+.*rule\(length, alpha, beta\)"),
    ],
)
def test_a_faulty_own_rule_is_refused_with_its_cause(returned, message):
    rule = cct.stopping_rule("distance")(lambda length, alpha, beta: returned(length))
    with pytest.raises(cct.InputError, match=message):
        cct.simulate(BANK, 10, **USUAL, stop=rule)


def test_an_own_rule_must_name_a_known_statistic():
    with pytest.raises(cct.InputError, match="names no statistic"):
        cct.simulate(BANK, 10, **USUAL, stop=lambda length, alpha, beta: (-1, 1))
    with pytest.raises(cct.InputError, match='did you mean "log-odds"'):
        cct.stopping_rule("logodds")
    with pytest.raises(cct.InputError, match="name the statistic"):
        cct.stopping_rule(own_rules.wald)


def test_a_partial_function_keeps_its_marks():
    own = {"selector": own_rules.mean_information, "stop": own_rules.odds}
    wrapped = {name: partial(function) for name, function in own.items()}
    assert_same(*(cct.simulate(BANK, 300, **USUAL | one) for one in (own, wrapped)))


def test_lengths_at_which_no_fitted_test_could_stop_take_their_neighbours_thresholds():
    """A missing answer ends a module at such a length."""
    panel = [(row + 1, row // 5 + 1, "only") for row in range(15)]
    settings = USUAL | {"selector": "multistage", "panel": panel, "stop": "optimal"}
    thresholds = simulated_with_fit(BANK, n=1, **settings)[1][THRESHOLDS].reshape(-1, 2)
    first, second = thresholds[[4, 9]]
    assert min(*first, *second) > 0.02
    assert (thresholds[:4] == first).all()
    assert (thresholds[10:] == second).all()
    np.testing.assert_allclose(thresholds[5], 0.8 * first + 0.2 * second)


def test_curtailment_looks_ahead_along_each_forms_own_order():
    settings = USUAL | {"selector": "form", "curtail": 0.8}
    cct.simulate(BANK, 300, **settings, form=BANK.ids[:20])
    second = cct.simulate(BANK, 300, **settings, form=BANK.ids[:-21:-1])
    CACHE.forget(BANK.digest)
    assert_same(second, cct.simulate(BANK, 300, **settings, form=BANK.ids[:-21:-1]))


def test_a_large_bank_tabulates_first_items_that_no_ranking_lists(monkeypatch):
    worst = BANK.ids[cct.information(BANK, np.array([0.3]))[0].argmin()]
    settings = USUAL | {"selector": "fi-bound", "max_items": 4, "first_items": worst}
    usual = cct.simulate(BANK, 100, **settings)
    monkeypatch.setattr("cct.simulation.prepare.LARGE_BANK", 0)
    assert_same(usual, cct.simulate(BANK, 100, **settings))


def test_the_cache_keeps_all_the_tables_of_the_condition_in_hand_and_then_lets_them_go():
    cache = TableCache(max_bytes=1000)
    large = [cache.get((name,), lambda: (np.zeros(100),)) for name in "ab"]
    cache.begin_condition()
    assert [cache.get((name,), tuple) is tables for name, tables in zip("ab", large, strict=True)] == [
        True
    ] * 2
    cache.begin_condition()
    cache.get(("b",), tuple)
    cache.get(("c",), lambda: (np.zeros(100),))
    assert cache.get(("b",), tuple) is large[1]
    assert cache.get(("a",), tuple) == ()


def test_a_full_cache_holds_one_conditions_tables(monkeypatch):
    monkeypatch.setattr(CACHE, "_max_bytes", 0)
    held = []
    for cut in np.linspace(0.11, 0.19, 4):
        cct.simulate(BANK, 2, selector="elr", cut=cut, max_items=5)
        held.append(len(CACHE._entries))
    assert held[1] == held[3] > 3


def test_the_cache_forgets_one_banks_tables_alone():
    cache = TableCache()
    kept, _ = (cache.get(("table", digest), lambda: (np.zeros(3),)) for digest in "ab")
    cache.forget("b")
    assert cache.get(("table", "a"), tuple) is kept
    assert cache.get(("table", "b"), tuple) == ()
