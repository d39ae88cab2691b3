"""The product's paths on random banks, checked step by step against the reference simulator."""

import os
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest

import cct
from cct.arrays import MODULE_ITEMS, MODULE_SIZES, THRESHOLDS
from cct.methods.exposure import EXPOSURE_CONTROLS
from tests import own_rules
from tests.random_banks import (
    MODELS,
    QUIRKS,
    generator,
    product_bank,
    random_answers,
    random_bank,
    random_content,
    random_settings,
    with_areas,
    with_methods,
)
from tests.reference import Bank, Design, Item
from tests.reference.selectors import HYBRIDS, OVER_POSTERIOR, POINT_SELECTORS
from tests.reference.stopping import STOPPING_RULES
from tests.reference.walk import Path, Walker
from tests.studies import ROOT

ESTIMATORS = ("mle", "eap")
OUTCOMES = ("theta_hat", "theta_se", "decision", "forced")


def path_of(out, simulee, pretest_items=0):
    paths = out.paths
    own = paths.simulee == simulee
    assert paths.position[own].tolist() == list(range(1, out.length[simulee] - pretest_items + 1))
    steps = (column[own].tolist() for column in (paths.item, paths.response, paths.theta_hat, paths.llr))
    return Path(*steps, *(getattr(out, name)[simulee] for name in OUTCOMES))


def simulated_with_fit(bank, **settings):
    with patch("cct.api.run_attempts", wraps=cct.api.run_attempts) as running:
        return cct.simulate(bank, **settings), running.call_args.kwargs["fitted"]


def with_assembled_panels(settings, fitted):
    """The reference takes them as given; test_panels.py holds them to an optimum."""
    listed = {name: value for name, value in settings.items() if name not in ("stages", "panels")}
    if MODULE_ITEMS not in fitted:
        return listed
    shape = list(map(int, settings.get("stages", "1-3-3").split("-")))
    modules = [
        (stage, str(module), "", panel)
        for panel in range(settings.get("panels", 1))
        for stage, size in enumerate(shape)
        for module in range(size)
    ]
    of_item = np.repeat(np.arange(len(modules)), fitted[MODULE_SIZES])
    return listed | {
        "panel": [(row + 1, *modules[at]) for row, at in zip(fitted[MODULE_ITEMS], of_item, strict=True)]
    }


def simulate_and_walk(bank, settings, answers=None, **simulees):
    out, fitted = simulated_with_fit(product_bank(bank), answers=answers, paths=True, **simulees, **settings)
    thresholds = np.reshape(fitted.get(THRESHOLDS, ()), (-1, len(settings.get("cuts", [0])) + 1))
    walker = Walker(bank, Design.of(**with_assembled_panels(settings, fitted), thresholds=thresholds))
    assert (out.true_class == (out.theta[:, None] >= walker.design.cuts).sum(axis=1)).all()
    for simulee in range(len(out.length)):
        path = path_of(out, simulee, settings.get("pretest_items", 0))
        try:
            if answers is None:
                walker.walk(path, range(len(bank)), out.theta[simulee])
            else:
                assert path.responses == answers[simulee, path.rows].tolist()
                walker.walk(path, np.flatnonzero(answers[simulee] >= 0).tolist(), out.theta[simulee])
        except AssertionError as error:
            error.add_note(f"simulee {simulee}: {path}\n{settings}")
            raise
    return out, walker.errors


def walk_random_case(model, quirk, selector, estimator, n=6, size=24, **overrides):
    rng = generator(model, quirk, selector, estimator)
    bank = random_bank(rng, model, quirk, size)
    settings = random_settings(rng, selector, estimator, quirk) | overrides
    theta = rng.normal(settings["cut"], 1.2, n)
    answers = random_answers(rng, bank, theta, missing=0.55 if quirk == "missing" else 0)
    return simulate_and_walk(bank, settings, answers, theta=theta)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("quirk", QUIRKS)
@pytest.mark.parametrize("model", MODELS)
def test_every_model_on_awkward_banks(model, quirk, estimator):
    # A Latin square: each selector meets every quirk and every model, in an eighth of the full crossing.
    turn = MODELS.index(model) + QUIRKS.index(quirk) + 3 * ESTIMATORS.index(estimator)
    walk_random_case(model, quirk, POINT_SELECTORS[turn % len(POINT_SELECTORS)], estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("selector", POINT_SELECTORS)
def test_simulated_answers_on_a_larger_mixed_bank(selector, estimator):
    rng = generator(selector, estimator)
    bank = random_bank(rng, "mixed", size=120)
    settings = random_settings(rng, selector, estimator, max_items=30)
    out, _ = simulate_and_walk(bank, settings, n=4, seed=1)
    # Without paths the loop may skip estimates that nothing reads, which must not change the outcome.
    without_paths = cct.simulate(product_bank(bank), n=4, seed=1, **settings)
    for name in ("length", *OUTCOMES):
        np.testing.assert_allclose(getattr(without_paths, name), getattr(out, name), rtol=0, atol=1e-9)


def test_the_typical_mle_is_far_better_than_the_worst_case():
    _, errors = walk_random_case("3pl", "plain", "fi-ability", "mle", n=12, size=120, min_items=12)
    assert np.median(errors["mle"]) < 1e-5


@pytest.mark.parametrize("selector", HYBRIDS)
def test_a_hybrid_never_switches_back(selector):
    # With guessing the MLE leaps early in a test, and its standard error rises again.
    walk_random_case("3pl", "steep", selector, "mle", n=20, min_items=12, switch_se=0.9)


@pytest.mark.parametrize("selector", POINT_SELECTORS)
def test_identical_items_go_in_row_order(selector):
    bank = Bank([Item("3pl", a=1.3, b=0.2, c=0.15)] * 40)
    out = cct.simulate(
        product_bank(bank), n=50, paths=True, selector=selector, cut=0.3, min_items=40, max_items=40
    )
    assert out.paths.item.tolist() == list(range(40)) * 50


@pytest.mark.parametrize("forced_decision", ["likelihood-ratio", "estimate"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("selector", ["fi-bound", "elr"])
def test_running_out_before_min_items_is_forced(selector, estimator, forced_decision):
    bank = Bank([Item("2pl", a=9.0, b=b) for b in (-0.1, 0.0, 0.15, 0.2)])
    # Both end beyond a limit of the SPRT.
    answers = np.array([[1, 1, -1, -1], [-1, 0, -1, 0]])
    settings = {"selector": selector, "estimator": estimator, "forced_decision": forced_decision}
    settings |= {"cut": 0.0, "delta": 0.4, "min_items": 3, "max_items": 4}
    out, _ = simulate_and_walk(bank, settings, answers, theta=np.zeros(2))
    assert out.forced.all()
    assert out.decision.tolist() == [1, 0]


@pytest.mark.parametrize("alpha", [0.05, 0.1])
@pytest.mark.parametrize(("a", "cut"), [(1.0, 0.0), (1.7, 0.3), (0.83, -1.1)])
def test_a_statistic_on_the_midpoint_passes(a, cut, alpha):
    # On items centred at the cut, a right and a wrong answer cancel exactly.
    bank = Bank([Item("2pl", a, b=cut)] * 6)
    answers = np.array([[1, 0, 1, 0, 1, 0], [0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0]])
    settings = {"selector": "fi-bound", "cut": cut, "alpha": alpha, "max_items": 6}
    out, _ = simulate_and_walk(bank, settings, answers, theta=np.zeros(3))
    assert out.decision.tolist() == [1, 1, 1]


@pytest.mark.parametrize("exposure", ["randomesque", "randomesque-discard"])
@pytest.mark.parametrize("quirk", ["plain", "duplicates", "short", "missing"])
@pytest.mark.parametrize(("selector", "group_size"), [("kl-bound", 3), ("fi-ability", 5), ("elr", 2)])
def test_randomesque_picks_are_among_the_best(selector, group_size, quirk, exposure):
    walk_random_case("mixed", quirk, selector, "eap", exposure=exposure, group_size=group_size)


@pytest.mark.parametrize("selector", ["fi-bound", "elr"])
@pytest.mark.parametrize(
    ("exposure_cap", "reserve_items"),
    [(1.0, 0), (0.3, 8), (0.1, 0)],
    ids=["nothing refused", "refused items stay out", "refused items come back"],
)
def test_sympson_hetter(exposure_cap, reserve_items, selector):
    rng = generator("sympson-hetter", selector)
    bank = random_bank(rng, "mixed", size=40)
    settings = random_settings(rng, selector, "eap", max_items=8)
    settings |= {"exposure": "sympson-hetter", "exposure_cap": exposure_cap, "reserve_items": reserve_items}
    simulate_and_walk(bank, settings, n=15)


def walk_method(model, quirk, selector="elr", estimator="eap", n=5, size=18, balanced=False, **method):
    rng = generator(
        model,
        quirk,
        selector,
        estimator,
        balanced,
        sorted(item for item in method.items() if not callable(item[1])),
    )
    bank = random_bank(rng, model, quirk, size)
    settings = with_methods(rng, random_settings(rng, selector, estimator, quirk, max_items=9), **method)
    if balanced:
        bank = with_areas(rng, bank)
        settings["content"] = random_content(rng, bank)
    theta = rng.normal(settings.get("cut", 0), 1.2, n)
    answers = random_answers(rng, bank, theta, missing=0.55 if quirk == "missing" else 0)
    out, errors = simulate_and_walk(bank, settings, answers, theta=theta)
    if settings.get("exposure") != "sympson-hetter":
        # Without paths the loop may skip estimates that nothing reads, which must not change the outcome.
        without_paths = cct.simulate(product_bank(bank), answers=answers, theta=theta, **settings)
        for name in ("length", *OUTCOMES):
            np.testing.assert_allclose(getattr(without_paths, name), getattr(out, name), rtol=1e-9, atol=1e-9)
    return out, errors


METHODS = {
    **{stop: {"stop": stop} for stop in STOPPING_RULES if stop != "sprt"},
    "exact curtailment": {"curtail": 1},
    "stochastic curtailment": {"curtail": 0.8},
    "curtailed glr": {"stop": "glr", "curtail": 0.9},
    "several cuts": {"cuts": 3},
    **{estimator: {"estimator": estimator} for estimator in ("map", "wle")},
    **{selector: {"selector": selector} for selector in (*OVER_POSTERIOR, "elr-true", "random")},
    "a-stratified": {"selector": "a-stratified", "strata": 3},
    "progressive": {"exposure": "progressive"},
    "content": {"balanced": True},
    **{
        f"content with {exposure}": {"balanced": True, "exposure": exposure}
        for exposure in ("randomesque", "randomesque-discard", "sympson-hetter", "progressive")
    },
}


def walk_method_in_company(name, model, quirk, **sizes):
    """The settings that the method leaves open are drawn, so that it meets the other methods."""
    rng = generator(name, model, quirk)
    company = {
        "selector": str(rng.choice([*POINT_SELECTORS, "posterior-elr", "elr-true"])),
        "estimator": str(rng.choice([*ESTIMATORS, "map", "wle"])),
        "cuts": int(rng.choice([1, 1, 2, 3])),
    }
    return walk_method(model, quirk, **company | METHODS[name], **sizes)


@pytest.mark.usefixtures("small_fits")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", METHODS)
def test_every_method_on_every_model(name, model):
    turn = MODELS.index(model) + list(METHODS).index(name)
    walk_method_in_company(name, model, QUIRKS[turn % len(QUIRKS)], n=4)


@pytest.mark.usefixtures("small_fits")
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("exposure", ["none", "randomesque", "randomesque-discard", "sympson-hetter"])
@pytest.mark.parametrize(
    ("model", "quirk", "strata"), [("1pl", "plain", 4), ("mixed", "missing", 2), ("3pl", "narrow", 9)]
)
def test_a_stratified_selection(model, quirk, strata, exposure, balanced):
    walk_method(
        model,
        quirk,
        "a-stratified",
        "mle",
        size=40,
        balanced=balanced,
        strata=strata,
        exposure=exposure,
        stop="fixed",
    )


def routed_panel(rng, bank, name):
    """A 1-3-3 panel of 28 items, with modules that lie apart in any order, and routes that are closed."""
    easiest_first = np.argsort([np.mean(item.steps or item.b) for item in bank.items]) + 1
    thirds = [rng.permutation(third) for third in np.split(easiest_first, 3)]
    entries = [(third[at], 1, "r", "", name) for third in thirds for at in (0, 1)]
    entries[0] = (*entries[0][:3], "a b c", name)
    for module, third in zip("abc", rng.permutation(thirds), strict=True):
        following = {"a": "a b", "b": str(rng.choice(["a c", "a b c"])), "c": "b c"}[module]
        entries += [(id, 2, module, following, name) for id in third[2 : rng.integers(4, 6)]]
        entries += [(id, 3, module, "", name) for id in third[6:9]]
    shared = next(entry[0] for entry in entries if entry[1:3] == (2, "a"))
    return [*entries, (shared, 3, "c", "", name)]  # a never leads to c


@pytest.mark.parametrize(("estimator", "stop", "panels"), [("mle", "fixed", 1), ("eap", "sprt", 3)])
@pytest.mark.parametrize("model", ["3pl", "mixed"])
@pytest.mark.parametrize(
    "routing",
    [
        {},
        {"route_cuts": "-0.4, 0.5; -0.7, 0.3"},
        {"route_by": "score"},
        {"route_by": "score", "route_cuts": "3, 5; 4, 7"},
    ],
)
def test_panels_with_closed_routes(routing, model, estimator, stop, panels):
    rng = generator("panels", model, estimator, routing)
    bank = random_bank(rng, model, size=30)
    entries = [entry for name in range(panels) for entry in routed_panel(rng, bank, name)]
    settings = {"selector": "multistage", "panel": entries, "estimator": estimator, "stop": stop}
    theta = np.linspace(-2.5, 2.5, 20)
    answers = random_answers(rng, bank, theta, missing=0.15 * (panels > 1))
    settings |= {"cut": 0.1, "delta": 0.3, "max_items": 20} | routing
    out, _ = simulate_and_walk(bank, settings, answers, theta=theta)
    assert len(set(out.route)) > 2


def walk_small_cases():
    for turn, selector in enumerate(POINT_SELECTORS):
        for estimator in ESTIMATORS:
            quirk = ("narrow", "short", "missing", "duplicates")[(turn + ESTIMATORS.index(estimator)) % 4]
            walk_random_case("mixed", quirk, selector, estimator, n=4, size=8)
    walk_random_case("3pl", "steep", "elr", "mle", n=4, size=4)
    walk_random_case("grm", "flat", "fi-ability", "mle", n=4, size=4)
    for exposure in ("randomesque", "randomesque-discard"):
        walk_random_case("mixed", "missing", "kl-bound", "mle", n=4, size=8, exposure=exposure)
        walk_random_case("mixed", "short", "fi-middle", "eap", n=4, exposure=exposure)
    panel = [(1, 1, "a"), (2, 2, "a"), (3, 2, "b"), (4, 2, "b"), (5, 3, "a"), (6, 3, "b")]
    for listed in ({"selector": "multistage", "panel": panel}, {"selector": "form", "form": [4, 2, 6]}):
        walk_method("mixed", "narrow", size=6, **listed)
    walk_method("mixed", "narrow", size=6, selector="multistage", panel=panel, route_by="score")
    walk_method("mixed", "missing", size=6, first_items="2, 5", stop=own_rules.odds, cuts=2)
    # Fitting takes too many simulees for plain Python.
    for turn, name in enumerate(
        name for name in METHODS if "sympson-hetter" not in name and name != "optimal"
    ):
        walk_method_in_company(name, "mixed", ("narrow", "short", "missing")[turn % 3], n=4, size=6)


def test_with_the_jit_off():
    """In plain Python an index out of range raises, where compiled code reads whatever is there."""
    result = subprocess.run(
        [sys.executable, "-c", f"from {__name__} import *; walk_small_cases()"],
        cwd=ROOT,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("estimator", ["eap", "mle", "wle"])
@pytest.mark.parametrize("selector", ["fi-bound", "fi-ability-hybrid"])
def test_shortcuts_change_no_result(selector, estimator, monkeypatch):
    """The tree of shared steps, tables for listed items only, and lists that prove too short."""
    rng = np.random.default_rng(3)
    bank = cct.Bank.of(cct.Item("2pl", rng.uniform(0.5, 2), rng.normal()) for _ in range(300))
    settings = {"selector": selector, "estimator": estimator, "cut": 0, "max_items": 30, "paths": True}
    usual = cct.simulate(bank, 500, **settings).paths
    monkeypatch.setattr("cct.simulation.engine.TREE_BYTES", 0)
    monkeypatch.setattr("cct.simulation.prepare.LARGE_BANK", 0)
    monkeypatch.setitem(vars(EXPOSURE_CONTROLS["none"]), "items_used", lambda test: 1)
    plain = cct.simulate(bank, 500, **settings).paths
    assert plain.item.tolist() == usual.item.tolist()
    assert plain.theta_hat.tolist() == usual.theta_hat.tolist()


def test_a_long_test_loses_nothing_by_trimming_its_posterior():
    """Recorded answers are never trimmed, so replaying a test's own answers gives the whole posterior."""
    rng = np.random.default_rng(4)
    bank = cct.Bank.of(cct.Item("3pl", rng.uniform(1, 3), rng.normal(0, 2), 0.1) for _ in range(900))
    theta = np.array([-7, -2, 0, 0.5, 3, 7])
    settings = {
        "theta": theta,
        "selector": "fi-ability",
        "cut": 0,
        "min_items": 900,
        "max_items": 900,
        "paths": True,
    }
    trimmed = cct.simulate(bank, **settings)
    answers = np.empty((len(theta), len(bank)))
    answers[trimmed.paths.simulee, trimmed.paths.item] = trimmed.paths.response
    whole = cct.simulate(bank, answers=answers, **settings)
    assert trimmed.paths.theta_hat == pytest.approx(whole.paths.theta_hat, abs=1e-12)
    assert trimmed.theta_se == pytest.approx(whole.theta_se, abs=1e-12)
