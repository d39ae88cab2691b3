"""In a bank so large that a bound passes over most items, the pick is still the best of them all."""

import numpy as np
import pytest

import cct
from cct.irt.bank import MAX_ITEMS
from cct.simulation.condition import Condition
from cct.streams import mix, to_unit
from cct.tabulation.cache import CACHE
from cct.tabulation.ranking import shortlists
from tests.cct.simulation.test_reference_agreement import simulate_and_walk
from tests.random_banks import generator, product_bank, random_bank, with_areas
from tests.reference import Design
from tests.reference.selectors import criterion


@pytest.mark.parametrize(
    "settings",
    [
        {"cut": 0.3},
        {"cuts": [-1, 0.4], "estimator": "mle"},
        {"cut": -0.5, "content": "proportional", "exposure": "randomesque-discard"},
    ],
)
def test_posterior_elr(settings):
    rng = generator("bounded", *settings)
    bank = with_areas(rng, random_bank(rng, "mixed", size=300))
    simulate_and_walk(bank, settings | {"selector": "posterior-elr", "min_items": 15, "max_items": 15}, n=5)


@pytest.mark.parametrize("selector", ["fi-bound", "fi-ability", "elr"])
@pytest.mark.parametrize(("quirk", "size"), [("plain", 400), ("duplicates", 28)])
def test_progressive(selector, quirk, size):
    bank, length = random_bank(generator("bounded", quirk), "3pl", quirk, size), 28
    settings = {"selector": selector, "cut": 0.3, "min_items": length, "max_items": length}
    out = cct.simulate(product := product_bank(bank), 30, paths=True, exposure="progressive", **settings)
    key = Condition("", 0, 1, None, False, None).keys(product, "test")[1]
    steps = (column.reshape(-1, length) for column in (out.paths.item, out.paths.theta_hat))
    for simulee, (items, estimates) in enumerate(zip(*steps, strict=True)):
        for given, theta in enumerate([0, *estimates[:-1]]):
            values = np.array(criterion(selector, bank, theta, Design.of(**settings)))
            values[items[:given]] = np.nan
            own = mix(
                mix(mix(key, np.array([simulee], np.uint64)), np.array([given], np.uint64)),
                np.zeros(1, np.uint64),
            )
            spread = np.nanmax(values) - np.nanmin(values) or 1
            luck = spread * to_unit(mix(own, np.arange(size, dtype=np.uint64)))
            blends = given / length * values + (1 - given / length) * luck
            assert blends[items[given]] >= np.nanmax(blends) - 1e-5 * spread  # the tables' own error


def test_the_last_item_of_the_largest_bank_can_be_the_best():
    values = np.tile(np.linspace(0, 1, MAX_ITEMS), (2, 1))
    (only,) = shortlists(values, 0 * values, [np.arange(MAX_ITEMS)], used=1)
    assert only.items[0, [0, 1, -1]].tolist() == [MAX_ITEMS - 1, MAX_ITEMS - 2, MAX_ITEMS]


def test_an_own_selector_can_return_a_transposed_array():
    def nearest(theta, bank, cut, delta):
        return -((bank.b[:, None] - theta) ** 2).T

    bank = product_bank(random_bank(generator("transposed"), "2pl"))
    out = cct.simulate(bank, 5, selector=nearest, cut=1, max_items=1, paths=True)
    assert set(out.paths.item) == {np.abs(bank.b).argmin()}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("1pl", {"selector": "posterior-fi", "exposure": "randomesque", "group_size": 12}),
        ("3pl", {"selector": "posterior-kl", "exposure": "randomesque-discard", "content": "proportional"}),
        ("mixed", {"selector": "posterior-elr", "cuts": [-1, 0.5], "cut": None}),
    ],
)
def test_clusters_hide_no_item(model, settings, monkeypatch):
    """With one cluster for each area, every item is tried."""
    rng = generator("clusters", model)
    bank = with_areas(rng, random_bank(rng, model, size=3000))
    settings = {"cut": 0.2, "min_items": 12, "max_items": 12} | settings
    simulate_and_walk(bank, {name: value for name, value in settings.items() if value}, n=1)
    usual = cct.simulate(product := product_bank(bank), 200, paths=True, **settings).paths
    CACHE.forget(product.digest)
    monkeypatch.setattr("cct.tabulation.posterior_ranking.SMALLEST_CLUSTER", len(bank))
    monkeypatch.setattr("cct.tabulation.posterior_ranking.FIRST_CHECKPOINT", len(bank))
    assert cct.simulate(product, 200, paths=True, **settings).paths.item.tolist() == usual.item.tolist()
