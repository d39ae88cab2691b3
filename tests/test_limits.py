"""Sizes are worked out before any work, and the manual states every limit."""

import importlib
import pkgutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import cct
import sweep
from cct.settings import BankSettings, TestSettings
from cct.simulation.prepare import table_size
from cct.tabulation.cache import TableCache
from tests.studies import small

STEEP = {"model": "gpcm", "size": 1000, "categories": 30, "a": 50}


@pytest.fixture
def no_tables(monkeypatch):
    for name in ("probabilities", "log_probabilities", "information"):
        monkeypatch.setattr(f"cct.irt.models.{name}", lambda *_: pytest.fail("a table was begun"))


@pytest.mark.usefixtures("no_tables")
@pytest.mark.parametrize("selector", ["elr", "fi-bound", lambda *_: pytest.fail("the rule was tabulated")])
def test_tables_that_will_not_fit_are_refused_before_any_is_built(selector):
    test = {"selector": selector, "cut": 0, "max_items": 50}
    with pytest.raises(sweep.InputError, match=r"GiB, and the limit is 4 GiB.*slope of 50 and 30 categories"):
        sweep.plan({"bank": STEEP, "test": test})
    with pytest.raises(cct.InputError, match="the limit is 4 GiB"):
        cct.simulate(BankSettings.parse(STEEP).generate(0), 10, **test)


@pytest.mark.parametrize("model", ["3pl", "gpcm"])
def test_the_largest_ordinary_bank_is_not_refused(model):
    test = {"selector": ["elr", "fi-bound"], "estimator": ["eap", "mle"], "max_items": 100}
    assert sweep.plan(small(bank={"model": model, "size": 200_000}, test=test)).conditions == 4


def test_plan_counts_the_time_and_memory_of_large_tables(monkeypatch):
    monkeypatch.setattr("sweep.execution.timing.SLOWEST_TABLES", 0)  # so that neither is timed
    usual, steep = (sweep.plan(small(bank=STEEP | {"a": a}, test={"selector": "elr"})) for a in (0.1, 5))
    assert "memory" not in str(usual)
    assert "of memory for its tables" in str(steep)
    # The tables' grids are as fine as the items are steep.
    assert steep.core_seconds / usual.core_seconds == pytest.approx(50, rel=0.2)


def test_too_many_drawn_items_are_refused_before_any_is_drawn(monkeypatch):
    monkeypatch.setattr("cct.settings.bank.generate", lambda *_, **__: pytest.fail("a bank was drawn"))
    with pytest.raises(sweep.InputError, match="over 5,000,000 items"):
        sweep.plan(small(bank={"size": 200_000, "draw": range(26)}))


@pytest.mark.parametrize(
    "test",
    [{"selector": "fi-bound"}, {"selector": "posterior-elr"}, {"selector": "fi-bound", "estimator": "wle"}],
)
def test_the_size_worked_out_is_what_the_tables_take(test, monkeypatch):
    bank = BankSettings.parse({"model": "gpcm", "size": 500, "categories": 10, "a": 6}).generate(0)
    test = {"cut": 0, "max_items": 8, **test}
    cct.simulate(bank.take(np.arange(9)), 2, **test)  # loads the compiled loop
    for module in ("grids", "quadrature", "ranking", "posterior_ranking"):
        monkeypatch.setattr(f"cct.tabulation.{module}.CACHE", TableCache())
    tracemalloc.start()
    try:
        cct.simulate(bank, 2, **test)
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    expected = table_size(bank, TestSettings.parse(test), None, areas=1, follows_model=True).bytes
    assert 0.8 * expected < taken < 1.1 * expected


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[1] / "docs/reference/limits.md").read_text("utf-8")
    # The modules that refuse input; a maximum elsewhere bounds a cache, a search or a display.
    refusing = (
        "cct.irt",
        "cct.blueprint",
        "cct.settings",
        "cct.distributions",
        "cct.tabulation.own_rules",
        "cct.simulation.prepare",
    )
    refusing += ("sweep.inputs", "sweep.design", "sweep.tuning")
    limits = {
        f"{module.name}.{name}": value
        for package in (cct, sweep)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        if module.name.startswith(refusing)
        for name, value in vars(importlib.import_module(module.name)).items()
        if name.startswith("MAX_")
    }
    assert len(limits) > 15
    for name, value in limits.items():
        spellings = (f"{value:,.0f}", f"{value / 2**20:g} MiB", f"{value / 2**30:g} GiB", f"{value:g}")
        assert any(f"| {one} |" in page or f"| ±{one} |" in page for one in spellings), name
