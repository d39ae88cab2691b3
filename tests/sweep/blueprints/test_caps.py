"""Caps on exposure under a blueprint, counted from the tests that were given."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import sweep
from cct.simulation.fitting import FITS
from tests.blueprints import given, random_items, written
from tests.studies import run
from tests.sweep.blueprints.test_selection import information

CAP, SIMULEES = 0.45, 12_000
BLUEPRINTS = {
    "areas": [("Number", "Item", "AREA", 1, 2)],
    "overlapping": [("Number", "Item", "AREA", 1, 2), ("Number", "Item", "DOK == 1", 2, 3)],
    "sets": [("Number", "Item", "Per Stimulus", 3, 3)],
    "forced": [("Number", "Item", "AREA", 1, 2), ("Include", "Item", 'ID == "Q3"')],
}


def capped(folder, kind, exposure):
    items = random_items(np.random.default_rng(20), 90, has_sets=kind == "sets").dropna()
    study = written(
        folder, items, BLUEPRINTS[kind], stop="fixed", max_items=6, exposure=exposure, exposure_cap=CAP
    )
    return study | {"simulees": {"n": SIMULEES, "theta": "uniform(-1.2, 1.2)"}}, items.set_index("ID")


def highest_rate_in_a_band(results, unit_of):
    """Over six bands of true theta, with 2,000 simulees in each."""
    paths = results.table("paths").merge(results.simulees[["simulee", "theta"]])
    seen = paths.assign(unit=paths["item"].map(unit_of), band=(paths["theta"] + 1.2) // 0.4)
    counts = seen.groupby(["band", "unit"], observed=True)["simulee"].nunique()
    return (counts / seen.groupby("band")["simulee"].nunique()).max()


@pytest.mark.parametrize("kind", ["areas", "overlapping", "sets"])
def test_the_conditional_cap_holds_in_every_band(kind, tmp_path, out):
    study, items = capped(tmp_path, kind, ["sympson-hetter", "conditional-sympson-hetter"])
    unit_of = items["STID"].get if kind == "sets" else str
    overall, conditional = (
        run(study, tmp_path / name, set={"test.exposure": name}) for name in study["test"]["exposure"]
    )
    assert highest_rate_in_a_band(overall, unit_of) > CAP + 0.05
    assert (
        CAP - 0.07 < highest_rate_in_a_band(conditional, unit_of) < CAP + 3 * (CAP * (1 - CAP) / 2000) ** 0.5
    )
    assert conditional.summary[["cap_status", "blueprint_met_rate"]].iloc[0].tolist() == ["holds", 1]
    sweep.export(tmp_path / "conditional-sympson-hetter", out)
    selection = json.loads((out / "design.json").read_text("utf-8"))["selection"]
    assert selection["is_drawn_in_advance"] == (kind != "areas")
    assert np.shape(selection["probabilities"]) == (14, len(items))
    assert np.shape(selection.get("set_probabilities")) == (
        (14, items["STID"].nunique()) if kind == "sets" else ()
    )


def test_a_set_that_passes_the_cap_in_one_band_refutes_it(tmp_path, out, monkeypatch):
    """Its items are many, so each stays under the cap; and so does the set over all the bands."""
    items = random_items(np.random.default_rng(22), 60, has_sets=False).assign(a=2.0)
    items["STID"], items["b"] = np.arange(60) // 12, np.arange(60) // 12 * 1.5 - 3
    control = {"exposure": "conditional-sympson-hetter", "exposure_cap": 0.85}
    study = written(tmp_path, items, [("Number", "Item", "Per Stimulus", 2, 2)], set_column="STID", **control)
    study["test"] |= {"stop": "fixed", "max_items": 4}
    claimed = {"exposure_rate": np.zeros(60), "set_exposure_rate": np.zeros(5)}
    of_sets = np.full((14, 5), 1e-3)  # so the first is left to chance
    of_sets[:7, 0] = 1  # and the weakest all get this one
    fitted = {"band_acceptance": np.full(14 * 60, 0.5), "set_acceptance": of_sets.ravel()} | claimed
    monkeypatch.setitem(FITS, control["exposure"], lambda *_: fitted)
    summary = run(study | {"simulees": {"n": 3000, "theta": "uniform(-3, 3)"}}, out).summary.iloc[0]
    assert max(summary["max_conditional_exposure"], summary["max_set_exposure"]) < 0.8
    assert summary["cap_status"] == "missed: the counted rates are higher than its calibration expected"


def with_probabilities(monkeypatch, of_items, of_sets=()):
    """Each is given for the bands of the estimate below 0, and for those from 0 up."""
    arrays = {"band_acceptance": of_items, "set_acceptance": of_sets}
    fitted = {name: np.repeat(halves, 7, axis=0).ravel() for name, halves in arrays.items()}
    fitted["exposure_rate"] = np.zeros(len(of_items[0]))
    monkeypatch.setitem(FITS, "conditional-sympson-hetter", lambda *_: fitted)


def test_a_plan_follows_the_band_at_once(tmp_path, out, monkeypatch):
    items = random_items(np.random.default_rng(23), 200, has_sets=False).assign(a=0.6)
    is_odd = np.arange(200) % 2 == 1
    with_probabilities(monkeypatch, [np.where(is_odd, 1e-9, 1), np.where(is_odd, 1, 1e-9)])
    test = {"stop": "fixed", "max_items": 25, "cut": 2, "exposure": "conditional-sympson-hetter"}
    paths = run(written(tmp_path, items, [("Sum", "Item", "WORDS", 0, 9000)], **test), out).table("paths")
    before = paths.groupby("simulee")["theta_hat"].shift(fill_value=0)
    assert paths["item"].isin(items["ID"][is_odd]).tolist() == (before >= 0).tolist()


def test_a_set_that_was_begun_stays_eligible(tmp_path, out, monkeypatch):
    """After a wrong first answer every set is refused, so the test takes all it can from the first."""
    items = random_items(np.random.default_rng(24), 60, has_sets=False).assign(STID=np.arange(60) // 6)
    with_probabilities(monkeypatch, np.ones((2, 60)), [np.full(10, 1e-3), np.ones(10)])
    test = {"stop": "fixed", "max_items": 8, "set_column": "STID", "exposure": "conditional-sympson-hetter"}
    paths = run(written(tmp_path, items, [("Number", "Item", "Per Stimulus", 2, 6)], **test), out).table(
        "paths"
    )
    sets = paths["item"].map(items.set_index("ID")["STID"]).to_numpy().reshape(-1, 8)
    stays_below = (paths["theta_hat"].to_numpy().reshape(-1, 8)[:, :5] < 0).all(axis=1)
    assert stays_below.sum() > 10
    assert (sets[stays_below, 0] == sets[stays_below, 5]).all()


@pytest.mark.parametrize("cap", [CAP, 0.95])
def test_a_forced_item_misses_the_conditional_cap(cap, tmp_path, out):
    study, _ = capped(tmp_path, "forced", "conditional-sympson-hetter")
    study["test"]["exposure_cap"] = cap
    status = run(study | {"simulees": study["simulees"] | {"n": 50}}, out).summary["cap_status"].item()
    assert status.startswith("missed: the blueprint forces an item")
    if cap == CAP:
        assert "in one band of theta, an item by 100.0%" in sweep.report(out).read_text("utf-8")


def test_a_capped_test_is_nearly_the_best_of_what_is_eligible(tmp_path, out, monkeypatch):
    """Each item is eligible for a quarter of the simulees, so most of the opening plan must be replaced."""
    items, length = random_items(np.random.default_rng(21), 600, has_sets=False), 24
    items["OBJECTIVE"] = np.arange(600) % 8
    rules = [
        ("Number", "Item", column, count, count)
        for column, count in (("AREA", 6), ("DOK", 8), ("OBJECTIVE", 3))
    ]
    study = written(tmp_path, items, rules, selector="fi-bound", stop="fixed", max_items=length)
    study["test"] |= {"exposure": "sympson-hetter"}
    fitted = {"acceptance": np.full(600, 0.25), "exposure_rate": np.zeros(600)}
    monkeypatch.setitem(FITS, "sympson-hetter", lambda *_: fitted)
    (tests,) = given(run(study | {"simulees": {"n": 400}}, out)).values()
    worth, rng = information(items, 0.0), np.random.default_rng(0)
    rows = pd.get_dummies(items[["AREA", "DOK", "OBJECTIVE"]].astype(str)).T.astype(float)
    counts = optimize.LinearConstraint(rows, *[[6] * 4 + [8] * 3 + [3] * 8] * 2)
    best = [
        -optimize.milp(-worth, integrality=1, bounds=(0, rng.random(600) < 0.25), constraints=counts).fun
        for _ in range(100)
    ]
    got = [worth[items["ID"].isin(test)].sum() for test in tests]
    error = np.std(best) * (1 / 100 + 1 / 400) ** 0.5
    assert np.mean(got) == pytest.approx(np.mean(best), abs=3 * error)
    assert 3 * error < 0.02 * np.mean(best)


@pytest.mark.parametrize(
    ("exposure", "rate", "state"),
    [
        ("sympson-hetter", 0.42, "holds"),
        ("sympson-hetter", 0.44, "in doubt"),
        ("sympson-hetter", 0.48, "in doubt"),
        ("sympson-hetter", 0.5, "missed"),
        ("conditional-sympson-hetter", 0.44, "holds"),
        ("conditional-sympson-hetter", 0.46, "in doubt"),
        ("conditional-sympson-hetter", 0.5, "missed"),
    ],
)
def test_a_rate_that_the_calibration_counted_near_the_cap(exposure, rate, state, tmp_path, out, monkeypatch):
    """Its standard error is 0.01, and the run has too few simulees to tell."""
    study, items = capped(tmp_path, "overlapping", exposure)
    chances = {"acceptance": 1} if exposure == "sympson-hetter" else {"band_acceptance": 14}
    fitted = {name: np.full(bands * len(items), 0.4) for name, bands in chances.items()}
    fitted |= {"exposure_rate": np.append(rate, np.zeros(len(items) - 1)), "rates_from": np.array([2500])}
    monkeypatch.setitem(FITS, exposure, lambda *_: fitted)
    status = run(study | {"simulees": study["simulees"] | {"n": 20}}, out).summary["cap_status"].item()
    assert status.partition(":")[0] == state
