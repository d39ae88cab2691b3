"""Departures from the model change the answers as the reference says, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

import cct
from cct.irt.calibration import estimated
from cct.settings import RealitySettings
from cct.simulation.condition import Condition
from cct.simulation.condition import Reality as ProductReality
from cct.simulation.fitting import leak
from tests.cct.simulation.test_reference_agreement import path_of
from tests.random_banks import MODELS, generator, product_bank, random_bank, random_settings
from tests.reference import Bank, Design, Item
from tests.reference.reality import Reality, drifted
from tests.reference.walk import Walker

TEST = {"selector": "elr", "cut": 0.2, "delta": 0.3, "max_items": 15}
LEAK = {"leak_share": 0.3, "leak_correct": 0.7}
DEPARTURES = {
    "file": {"file": True},
    "drift": {"b_error": -0.4},
    "calibration": {"calibration_n": 60},
    "leak": LEAK,
    "careless": {"careless": 0.25},
    "all": {"file": True, "b_error": 0.3, "calibration_n": 200, "careless": 0.1, **LEAK},
}
OUTCOMES = ("theta", "theta_hat", "theta_se", "length", "decision", "forced", "exposure")


def reference_bank(bank):
    steps = (tuple(row[~np.isnan(row)]) for row in bank.steps)
    return Bank(
        Item(model, a, steps=own) if model in ("pcm", "gpcm", "grm") else Item(model, a, own[0], c, upper)
        for model, a, c, upper, own in zip(bank.models, bank.a, bank.c, bank.upper, steps, strict=True)
    )


def leaked_rows(bank, share):
    reality = ProductReality.of(RealitySettings(leak_share=share), bank, None, seed=0, draw=1)
    return np.flatnonzero(
        leak(bank, Condition("", 0, 1, None, False, None, reality=reality), None, {})["leaked"]
    )


@pytest.mark.parametrize("name", DEPARTURES)
@pytest.mark.parametrize("model", MODELS)
def test_answers_follow_reality_and_the_test_follows_its_own_bank(model, name):
    rng, written = generator(model, name), dict(DEPARTURES[name])
    bank = truth = random_bank(rng, model)
    product = product_bank(bank)
    if "file" in written:
        truth = Bank(drifted(bank, rng.normal(0, 0.5, len(bank)).round(5)).items, 0.7 * bank.scaling)
        written["file"] = product_bank(truth).take(np.arange(len(bank))[::-1])  # it is matched by id
    leaked = leaked_rows(product, written["leak_share"]) if "leak_share" in written else []
    reality = Reality(drifted(truth, written.get("b_error", 0)), leaked, 0.7, written.get("careless", 0))
    settings = random_settings(rng, str(rng.choice(["fi-ability", "elr"])), str(rng.choice(["eap", "mle"])))
    out = cct.simulate(product, 3000, paths=True, reality=written, **settings)

    used = estimated(product, n, 0, 1) if (n := written.get("calibration_n")) else product
    walker = Walker(reference_bank(used), Design.of(**settings))
    for simulee in range(2):
        walker.walk(path_of(out, simulee), range(len(bank)), out.theta[simulee])

    paths, is_leaked = out.paths, np.isin(out.paths.item, leaked)
    chances = reality.probabilities(out.theta)[paths.simulee, paths.item]
    surprise = (np.arange(chances.shape[1]) == paths.response[:, None]) - chances
    # Over 600 sums or so, a right simulator passes 4.5 standard errors for 1 seed in 250.
    for among in (
        is_leaked,
        ~is_leaked & (out.theta[paths.simulee] > 0),
        ~is_leaked & (out.theta[paths.simulee] <= 0),
    ):
        assert (
            np.abs(surprise[among].sum(axis=0)) <= 4.5 * np.sqrt((chances * (1 - chances))[among].sum(axis=0))
        ).all()
    # The posterior follows reality too. It gives the errors' variance, which a count of few would understate.
    surplus = (out.decision != out.true_class).sum() - out.p_wrong.sum()
    assert abs(surplus) <= 4.5 * np.sqrt((out.p_wrong * (1 - out.p_wrong)).sum())
    if len(leaked):
        assert (out.leaks_seen == np.bincount(paths.simulee, is_leaked)).all()


@pytest.fixture(scope="module")
def bank():
    return product_bank(random_bank(generator("reality"), "mixed", size=80))


def assert_same(one, other, names=OUTCOMES):
    for name in names:
        assert np.array_equal(getattr(one, name), getattr(other, name)), name


def test_without_a_departure_nothing_changes(bank):
    nothing = {
        "b_error": 0,
        "leak_share": 0,
        "leak_items": "most-exposed",
        "careless": 0,
        "calibration_n": "none",
    }
    plain = cct.simulate(bank, 500, **TEST)
    assert_same(cct.simulate(bank, 500, reality=nothing, **TEST), plain, (*OUTCOMES, "p_wrong"))
    assert_same(cct.simulate(bank, 500, reality={"file": bank}, **TEST), plain)


def test_easier_items_are_abler_people(bank):
    theta = generator("abler").normal(size=2000)
    easier = cct.simulate(bank, theta=theta, reality={"b_error": -0.3}, **TEST)
    abler = cct.simulate(bank, theta=theta + 0.3, **TEST)
    assert_same(easier, abler, ("length", "decision"))
    assert (easier.true_class == (theta >= 0.2)).all()


@pytest.mark.parametrize(
    ("reality", "changed"),
    [({"careless": 0.2}, 0.1), ({"leak_share": 0.25}, 0.125), ({"calibration_n": 50}, 0)],
)
def test_the_other_answers_keep_their_draws(reality, changed):
    coins = cct.Bank.of([cct.Item("2pl", 1, 0)] * 20)
    test = {
        "n": 2000,
        "theta": 0,
        "paths": True,
        "selector": "fi-bound",
        "cut": 0,
        "stop": "fixed",
        "max_items": 20,
    }
    runs = cct.simulate(coins, **test).paths, cct.simulate(coins, reality=reality, **test).paths
    before, after = (paths.response[np.lexsort((paths.item, paths.simulee))] for paths in runs)
    assert (before != after).mean() == pytest.approx(changed, abs=4 * (changed / len(before)) ** 0.5)


def test_a_share_of_simulees_knows_all_the_leaked_items_at_every_attempt():
    impossible = cct.Bank.of([cct.Item("2pl", 5, 9)] * 10)
    test = {"paths": True, "selector": "fi-bound", "cut": 0, "stop": "fixed", "max_items": 10, "attempts": 2}
    out = cct.simulate(impossible, 5000, reality={"leak_share": 0.3, "leak_examinees": 0.2}, **test)
    first, second = (np.bincount(one.paths.simulee, one.paths.response) for one in (out, *out.retakes))
    assert set(first) == {0, 3}
    assert (first == second).all()
    assert (first == 3).mean() == pytest.approx(0.2, abs=4 * (0.16 / 5000) ** 0.5)


def test_each_item_drifts_by_its_own_draw_with_all_its_steps():
    bank = product_bank(random_bank(generator("drift"), "gpcm", size=3000))
    settings = RealitySettings.parse({"b_error": "normal(0.1, 0.2)"})
    first, second = (ProductReality.of(settings, bank, None, seed=0, draw=draw).truth for draw in (1, 2))
    shifts = first.b - bank.b
    assert np.nanmax(np.abs(first.steps - bank.steps - shifts[:, None])) < 1e-8
    assert (shifts.mean(), shifts.std()) == pytest.approx((0.1, 0.2), abs=4 * 0.2 / 3000**0.5)
    assert abs(np.corrcoef(shifts, second.b - bank.b)[0, 1]) < 4 / 3000**0.5


def test_a_theta_that_the_first_answers_ruled_out_can_come_back():
    """With a long test, the posterior would otherwise be trimmed for good."""
    bank = Bank([Item("2pl", 3, b) for b in [0] * 135 + [0.01] * 165])
    product = product_bank(bank)
    truth = replace(product, steps=np.where(product.steps == 0, -9.0, 9.0))
    settings = {"selector": "fi-bound", "cut": 0, "stop": "fixed", "max_items": 300}
    out = cct.simulate(product, 1, theta=0, reality={"file": truth}, **settings)
    theta = np.linspace(-1, 1, 4001)
    logs = bank.log_probabilities(theta)
    posterior = np.exp(logs[:, :135, 1].sum(axis=1) + logs[:, 135:, 0].sum(axis=1) - theta**2 / 2)
    assert out.theta_hat[0] == pytest.approx(posterior @ theta / posterior.sum(), abs=1e-4)
