"""What must hold for any combination of methods, and known facts about single ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import cct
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
from tests.reference import Bank, Design, Item, Likelihood
from tests.reference.estimates import ESTIMATORS, eap
from tests.reference.selectors import LISTED, SELECTORS
from tests.reference.stopping import STATISTICS, STOPPING_RULES
from tests.reference.walk import PICK_CHECKS, TOLERANCES

EXPOSURES = tuple(PICK_CHECKS)
CHOOSING = [name for name in SELECTORS if name not in LISTED]  # test_combinations walks forms and panels
pytestmark = pytest.mark.usefixtures("small_fits")
# The chance that a right product fails one comparison of frequencies.
FALSE_ALARM = 1e-4


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def random_combination(rng, bank, quirk):
    max_items = int(rng.integers(5, 16))
    settings = random_settings(rng, pick(rng, CHOOSING), pick(rng, ESTIMATORS), quirk, max_items)
    stop = pick(rng, STOPPING_RULES)
    curtail = pick(rng, [None, 0.7, 0.95, 1]) if stop in STATISTICS else None
    settings = with_methods(rng, settings, stop, pick(rng, [1, 2, 3]), curtail=curtail)
    settings |= {"exposure": pick(rng, EXPOSURES), "group_size": pick(rng, [1, 3, 30])}
    settings |= {"exposure_cap": rng.uniform(0.2, 1), "reserve_items": pick(rng, [0, 3])}
    if rng.random() < 0.5:
        settings["content"] = random_content(rng, bank)
    # Now and then, something that may have no meaning.
    settings |= pick(rng, [{}] * 7 + [{"forced_decision": "estimate"}, {"target_se": None}, {"delta": 2.5}])
    return {name: value for name, value in settings.items() if value is not None}


def reasons_to_refuse(design):
    """The settings at fault, one of which the message must name."""
    low, high = design.range
    inside = low < design.cuts[0] - design.delta and design.cuts[-1] + design.delta < high
    reasons = {
        "glr": design.stop == "glr" and (design.curtail == 1 or not inside),
        "forced_decision": design.curtail and design.forced_decision == "estimate",
        "target_se": design.stop == "se" and design.target_se is None,
        "a-stratified": design.selector == "a-stratified" and design.exposure == "progressive",
        "random": design.selector == "random"
        and design.exposure != "none"
        and "sympson" not in design.exposure,
    }
    return [reason for reason, holds in reasons.items() if holds]


@pytest.mark.parametrize("case", range(150))
def test_any_combination_gives_proper_tests(case):
    rng = generator("combination", case)
    quirk, n = pick(rng, QUIRKS), 40
    bank = with_areas(rng, random_bank(rng, pick(rng, MODELS), quirk))
    settings = random_combination(rng, bank, quirk)
    design = Design.of(**settings)
    if reasons := reasons_to_refuse(design):
        with pytest.raises(cct.InputError, match="|".join(reasons)):
            cct.simulate(product_bank(bank), n, **settings)
        return
    theta = rng.normal(0, 2.5, n)
    answers = random_answers(rng, bank, theta, missing=0.55) if quirk == "missing" else None
    out = cct.simulate(product_bank(bank), theta=theta, answers=answers, seed=case, paths=True, **settings)

    paths = out.paths
    assert len(set(zip(paths.simulee, paths.item, strict=True))) == len(paths.item)
    available = len(bank) if answers is None else (answers >= 0).sum(axis=1)
    longest = np.minimum(design.max_items, available)
    shortest = longest if design.stop == "fixed" else np.minimum(design.min_items, available)
    assert ((shortest <= out.length) & (out.length <= longest)).all()
    assert (out.length == longest)[out.forced].all()
    for estimates in (out.theta_hat, paths.theta_hat):
        assert ((design.range[0] <= estimates) & (estimates <= design.range[1])).all()
    assert (out.theta_se > 0).all()
    assert set(out.decision) <= set(range(len(design.cuts) + 1))
    assert np.bincount(paths.simulee).tolist() == out.length.tolist()
    assert out.exposure.sum(axis=0).tolist() == np.bincount(paths.item, minlength=len(bank)).tolist()


@pytest.mark.parametrize("exposure", EXPOSURES)
@pytest.mark.parametrize("cuts", [[0.3], [-0.8, 0.7], [-1, 0, 0.2]], ids=str)
def test_exact_curtailment_only_shortens(cuts, exposure):
    rng = generator("curtailment", cuts, exposure)
    bank = product_bank(with_areas(rng, random_bank(rng, "mixed", size=40)))
    settings = {"selector": pick(rng, ["fi-bound", "elr", "fi-ability"]), "cuts": cuts, "max_items": 14}
    settings |= {"delta": 0.15, "alpha": 0.03, "beta": 0.08, "exposure": exposure, "exposure_cap": 0.6}
    settings |= pick(rng, [{}, {"content": "proportional"}])
    full = cct.simulate(bank, 1500, **settings)
    curtailed = cct.simulate(bank, 1500, curtail=1, **settings)
    assert (curtailed.decision != full.decision).sum() == 0
    assert (curtailed.length > full.length).sum() == 0
    assert (curtailed.length < full.length).any()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("model", ["grm", "gpcm"])
def test_two_categories_are_the_2pl(model, estimator):
    rng = generator("two categories", estimator)
    logistic = random_bank(rng, "2pl", size=30)
    twin = Bank([Item(model, item.a, steps=(item.b,)) for item in logistic.items], logistic.scaling)
    for selector, stop in (("elr", "glr"), ("fi-ability", "ci"), ("posterior-elr", "sprt")):
        settings = with_methods(rng, random_settings(rng, selector, estimator), stop)
        got, expected = (
            cct.simulate(product_bank(bank), 100, paths=True, **settings) for bank in (twin, logistic)
        )
        assert got.paths.item.tolist() == expected.paths.item.tolist()
        for name in ("decision", "theta_hat", "theta_se"):
            np.testing.assert_allclose(getattr(got, name), getattr(expected, name), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("b", [0.0, 0.013, -1.27])
@pytest.mark.parametrize("model", ["2pl", "grm", "gpcm"])
def test_one_steep_item_does_not_collapse_the_posterior(model, b):
    # However steep, an answer only says on which side of the item theta lies.
    bank = Bank([Item(model, 50.0, b) if model == "2pl" else Item(model, 50.0, steps=(b, b + 1.5))])
    answers = np.arange(bank.categories[0])[:, None]
    settings = {"selector": "fi-ability", "cut": 0.0, "max_items": 1, "stop": "se", "target_se": 0.2}
    out = cct.simulate(product_bank(bank), theta=np.zeros(len(answers)), answers=answers, **settings)
    exact = [eap(Likelihood(bank, [0], answer), Design.of(**settings)).se for answer in answers]
    np.testing.assert_allclose(out.theta_se, exact, rtol=0, atol=TOLERANCES["eap se"])
    assert out.forced.all()


@pytest.mark.parametrize("exposure", EXPOSURES)
def test_lopsided_content_shares_show_in_the_counts(exposure):
    items = random_bank(generator("shares"), "mixed", size=150).items
    bank = Bank([replace(item, content="abc"[row % 3]) for row, item in enumerate(items)])
    settings = {"selector": "fi-bound", "cut": 0.0, "stop": "fixed", "max_items": 40, "exposure": exposure}
    out = cct.simulate(product_bank(bank), 50, paths=True, content="a=0.9, b=0.05, c=0.05", **settings)
    for rows in out.paths.item.reshape(50, 40):
        assert np.bincount(rows % 3).tolist() == [36, 2, 2]


def test_tied_areas_are_equally_likely():
    bank = Bank([Item("2pl", a, content=area) for a, area in zip((1.0, 1.5, 2.0), "abc", strict=True)])
    out = cct.simulate(
        product_bank(bank),
        6000,
        paths=True,
        selector="fi-bound",
        cut=0,
        max_items=3,
        min_items=3,
        content="proportional",
    )
    _, counts = np.unique(out.paths.item.reshape(-1, 3), axis=0, return_counts=True)
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > FALSE_ALARM


def test_random_makes_every_order_equally_likely():
    bank = product_bank(random_bank(generator("uniform"), "mixed", size=6))
    out = cct.simulate(bank, 24_000, paths=True, selector="random", cut=0, stop="fixed", max_items=3)
    _, counts = np.unique(out.paths.item.reshape(-1, 3), axis=0, return_counts=True)
    assert len(counts) == 6 * 5 * 4
    assert stats.chisquare(counts).pvalue > FALSE_ALARM


def progressive_picks(rng, criterion, n, length):
    """(simulees, positions), straight from the definition."""
    values = np.tile(criterion, (n, 1))
    picks = np.empty((n, length), int)
    for given in range(length):
        lowest, highest = np.nanmin(values, axis=1, keepdims=True), np.nanmax(values, axis=1, keepdims=True)
        chance, weight = rng.uniform(lowest, highest, values.shape), given / length
        picks[:, given] = np.nanargmax((1 - weight) * chance + weight * values, axis=1)
        values[np.arange(n), picks[:, given]] = np.nan
    return picks


@pytest.mark.parametrize("selector", ["fi-bound", "elr-true"])
def test_progressive_follows_its_definition(selector):
    rng, n, length = generator("progressive", selector), 40_000, 6
    bank = random_bank(rng, "mixed", size=12)
    criterion = bank.information(0.2) if selector == "fi-bound" else bank.expected_llr(1.0, 0.2, 0.1)
    settings = {"selector": selector, "cut": 0.2, "stop": "fixed", "max_items": length}
    out = cct.simulate(product_bank(bank), n, theta=1.0, paths=True, exposure="progressive", **settings)
    both = out.paths.item.reshape(n, length), progressive_picks(rng, criterion, n, length)
    for position in range(length):
        table = np.array([np.bincount(picks[:, position], minlength=len(bank)) for picks in both])
        # Rare items share one cell, to keep the chi-square approximation good.
        rare = table.sum(axis=0) < 20
        table = np.column_stack([table[:, ~rare], table[:, rare].sum(axis=1) + 10])
        assert stats.chi2_contingency(table).pvalue > FALSE_ALARM / length, f"position {position + 1}"
