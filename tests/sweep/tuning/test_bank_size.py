"""How many items a bank needs."""

import numpy as np
import pandas as pd
import pytest

import sweep
from tests.blueprints import random_items, written
from tests.studies import crossed, run

AREAS = {"x": 0.6, "y": 0.3, "z": 0.1}
STUDY = {
    "simulees": {"n": 1000},
    "bank": {"model": "2pl", "a": "lognormal(0.2, 0.3)", "areas": "x=0.6, y=0.3, z=0.1"},
    "test": {"selector": "fi-bound", "cut": 0, "stop": "fixed", "max_items": 10, "content": "proportional"},
    "tune": {"minimize": "bank.size", "vary": {"bank.size": [12, 300]}, "require": ["error_rate<=0.135"]},
}


def tuned(study, out, **changes):
    return sweep.tune(study, out, set=changes, workers=0, quiet=True)


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    return tuned(STUDY, tmp_path_factory.mktemp("size"))


def test_the_size_holds_on_other_banks_and_a_much_smaller_one_does_not(tuning, out):
    size = int(tuning.table["bank_size"].item())
    fresh = {"seed": 99, "keep": "summary", "bank.size": [int(0.7 * size), size], "bank.draw": range(150)}
    smaller, own = run(STUDY, out, set=fresh).summary.groupby("bank_size")["expected_error_rate"].mean()
    assert own <= 0.135 < smaller


def test_a_winner_is_confirmed_on_many_banks_and_says_how_many_break_the_limit(tuning):
    results = sweep.load(tuning.folder)
    errors = results.summary["expected_error_rate"]
    assert len({results.bank(id).digest for id in results.summary["condition"]}) == len(errors) == 80
    assert 0.1 < (errors > 0.135).mean() < 0.5
    assert f"break a limit are: {(errors > 0.135).mean():.0%} for expected_error_rate" in str(tuning)
    chosen = sweep.choose(results, "error_rate<=0.135").table
    assert chosen["error_rate_draws_breaking"].item() == (errors > 0.135).mean()
    assert "a single bank can break one. A winner is judged on 80 banks" in str(tuning)


def test_each_area_has_its_items_counted(tuning):
    results, areas = sweep.load(tuning.folder), tuning.areas.set_index("area")
    rates = results.exposure.assign(used=lambda rows: rows["rate"] > 0, items=1)
    rates["area"] = np.concatenate([results.bank(id).content for id in rates["condition"].unique()])
    counted = rates.groupby("area")[["items", "used", "rate"]].sum() / 80
    assert areas["items"].tolist() == np.ceil(counted["items"]).tolist()
    assert areas[["used", "per_test"]].to_numpy() == pytest.approx(counted[["used", "rate"]].to_numpy())
    assert areas["per_test"].to_dict() == pytest.approx({area: 10 * share for area, share in AREAS.items()})
    assert "By content area" in str(tuning)
    assert "blueprint's counts" not in str(tuning)
    assert "began at" not in str(tuning)


def test_a_limit_on_exposure_asks_for_as_many_items_as_arithmetic_does(out):
    """A random test of 10 gives each of m items to 10 / m of the simulees."""
    changes = {"test.selector": "random", "test.content": "none", "tune.require": ["max_exposure<=0.25"]}
    tuning = tuned(STUDY, out, **changes)
    assert 40 < tuning.table["bank_size"].item() <= 50
    assert set(sweep.load(tuning.folder).summary["n"]) == {1000}


@pytest.fixture(scope="module")
def under_blueprint(tmp_path_factory):
    items, folder = (
        random_items(np.random.default_rng(1), 60, has_sets=False),
        tmp_path_factory.mktemp("rules"),
    )
    study = written(
        folder,
        items,
        [("Number", "Item", "DOK == 1", 2, 2), ("Number", "Item", "AREA", 0, 3)],
        stop="fixed",
        max_items=3,
    )
    study["tune"] = {"minimize": "bank.sample", "vary": {"bank.sample": [3, 60]}}
    return items, study, tuned(study, folder / "out")


def test_a_sample_of_a_file_under_a_blueprint(under_blueprint, out):
    items, study, tuning = under_blueprint
    results = sweep.load(tuning.folder)
    banks = [items[items["ID"].isin(results.bank(id).ids)] for id in results.summary["condition"]]
    assert set(map(len, banks)) == {tuning.table["bank_sample"].item()}
    assert tuning.areas["items"][0] == np.ceil(pd.concat(banks).eval("DOK == 1").sum() / len(banks))
    assert tuning.areas["per_test"][0] == 2
    by_area = np.ceil(pd.concat(banks)["AREA"].value_counts() / len(banks)).add_prefix("C2: ")
    assert tuning.areas.set_index("area")["items"][1:].to_dict() == by_area.to_dict()
    assert "blueprint's counts, which can overlap" in str(tuning)
    with pytest.raises(sweep.InputError, match="reaches 61, and the bank has 60"):
        tuned(study, out, **{"tune.vary.bank.sample": [3, 61]})


def test_no_size_that_meets_the_limits_gives_no_areas(out):
    tuning = tuned(STUDY, out, **{"tune.require": ["error_rate<=0.02"], "tune.vary.bank.size": [12, 20]})
    assert not tuning.table["confirmed"].item()
    assert tuning.areas.empty
    assert "By content area" not in str(tuning)


def test_where_the_blueprint_binds_the_least_size_is_that_at_which_every_draw_meets_it(under_blueprint, out):
    items, study, tuning = under_blueprint
    size, wanted = int(tuning.table["bank_sample"].item()), set(items.query("DOK == 1")["ID"])
    draws = {"bank.sample": [size - 1, size], "bank.draw": [*range(1, 41), *range(1001, 1081)]}
    fewest = dict.fromkeys([size - 1, size], size)
    for bank in (each.bank for each in crossed(study, draws | {"test.blueprint": "none"}).conditions):
        fewest[len(bank)] = min(fewest[len(bank)], len(wanted.intersection(bank.ids)))
    assert fewest == {size - 1: 1, size: 2}
    assert f"began at bank_sample = {size}, since one of its 120 draws" in str(tuning)
    assert "at the edge of a range" not in str(tuning)
    with pytest.raises(sweep.InputError, match=f"even with bank.sample = {size - 1}, in draw .*\n.*DOK == 1"):
        tuned(study, out, **{"tune.vary.bank.sample": [3, size - 1]})


def test_a_bank_that_lacks_an_area_counts_as_none_of_it(tmp_path, out):
    items = random_items(np.random.default_rng(1), 40, has_sets=False)[["a", "b"]]
    study = {
        "bank": {"file": items.assign(content=["rare"] + ["usual"] * 39), "scaling": 1},
        "simulees": {"n": 1000},
        "test": {"selector": "random", "cut": 0, "stop": "fixed", "max_items": 4},
        "tune": {"minimize": "bank.sample", "vary": {"bank.sample": [8, 10]}},
    }
    areas = tuned(study, out).areas.set_index("area")
    assert areas["used"].sum() == pytest.approx(8)
    assert 0 < areas.loc["rare", "used"] < 1
