"""Every test meets its blueprint, by an audit that shares no code with the product."""

import os
import subprocess
import sys
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from cct.simulation import blueprints
from tests.blueprints import DESIGNS, given, random_items, random_study, reference_of, written
from tests.studies import ROOT, assert_same_tables, run

LENGTH = ("Number", "Item", "", 12, 12)


def assert_all_comply(study, out):
    results, reference = run(study, out), reference_of(study)
    assert not results.failures
    (tests,) = given(results).values()
    assert len(tests) == study["simulees"]["n"]
    assert [names for test in tests if (names := reference.broken(test))] == []
    assert max(map(len, tests)) <= study["test"]["max_items"]
    assert min(map(len, tests)) >= study["test"].get("min_items", 1)
    assert results.summary["blueprint_met_rate"].item() == 1
    return tests


@pytest.fixture
def quick_calibration(monkeypatch):
    """Compliance cannot depend on how well the probabilities were fitted."""
    monkeypatch.setattr("cct.simulation.sympson_hetter.PLANNED_STRIDE", 8000)
    monkeypatch.setattr("cct.simulation.conditional_exposure.PLANNED_SIZES", (1,))
    monkeypatch.setattr("cct.simulation.conditional_exposure.AVERAGED_SIZES", (1,))


@pytest.mark.usefixtures("quick_calibration")
@pytest.mark.parametrize("seed", range(6 * len(DESIGNS)))
def test_random_blueprints(seed, tmp_path, out):
    """Each design meets each kind of length, with sets and without."""
    tests = assert_all_comply(random_study(tmp_path, seed, **DESIGNS[seed // 6]), out)
    assert len(set(map(frozenset, tests))) > 1 or DESIGNS[seed // 6]["selector"] == "fi-bound"


def comply_in_small_cases(folder):
    small = blueprints.Effort(4, 1, 1, 0, 0.5)  # plain Python is slow
    blueprints.USUAL = blueprints.WITH_SETS = blueprints.THOROUGH = blueprints.RESCUE = small
    for seed in (0, 5):
        study = random_study(folder / str(seed), seed, **DESIGNS[1 + 3 * (seed > 0)])
        assert_all_comply(study | {"simulees": {"n": 2}}, folder / f"out-{seed}")


def test_with_the_jit_off(tmp_path):
    """In plain Python an index out of range raises, where compiled code reads whatever is there."""
    code = f"import pathlib, sys; from {__name__} import *; comply_in_small_cases(pathlib.Path(sys.argv[1]))"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, env=environment, check=True)


@pytest.mark.parametrize(("seed", "design"), [(2, 1), (5, 3), (3, 5)])
def test_no_test_depends_on_the_one_before_it(seed, design, tmp_path):
    study = random_study(tmp_path, seed, **DESIGNS[design])
    run(study, tmp_path / "whole")
    run(study, tmp_path / "pieces", chunk_size=7, workers=int(seed == 2))
    assert_same_tables(tmp_path / "whole", tmp_path / "pieces")


def test_five_thousand_pairs_of_enemies(tmp_path, out):
    rng = np.random.default_rng(0)
    pairs = {frozenset(rng.choice(500, 2, replace=False).tolist()) for _ in range(5200)}
    rules = [("Enemy", "Item", "ID %in% c('Q{}', 'Q{}')".format(*pair)) for pair in pairs]
    study = written(tmp_path, random_items(rng, 500, has_sets=False), rules, stop="fixed", max_items=30)
    results = run(study | {"test": study["test"] | {"blueprint_mode": ["audit", "enforce"]}}, out)
    assert len(pairs) > 5000
    for row in results.summary.itertuples():
        tests = [{int(item[1:]) for item in test} for test in given(results)[row.condition]]
        share = np.mean([not any(pair <= test for pair in pairs) for test in tests])
        assert row.blueprint_met_rate == share == (row.blueprint_mode == "enforce")
        assert set(map(len, tests)) == {30}


def test_a_set_column_alone_keeps_sets_together(tmp_path, out):
    items = random_items(np.random.default_rng(1), 90, has_sets=True)
    study = written(tmp_path, items, [], set_column="STID", blueprint_mode=["audit", "enforce"], stop="fixed")
    del study["test"]["blueprint"]
    results, set_of = run(study, out), dict(zip(items["ID"], items["STID"].fillna(""), strict=True))
    for row in results.summary.itertuples():
        visits = [
            [name for name, _ in groupby(map(set_of.get, test)) if name]
            for test in given(results)[row.condition]
        ]
        together = np.mean([len(set(names)) == len(names) for names in visits])
        assert row.blueprint_met_rate == pytest.approx(together)
        assert (together == 1) == (row.blueprint_mode == "enforce")


def test_a_test_with_gaps_complies_if_it_can_and_otherwise_comes_near(tmp_path, out):
    rng = np.random.default_rng(2)
    items = random_items(rng, 40, has_sets=False)
    items["AREA"] = list("pqrs") * 10
    rules = [LENGTH, ("Number", "Item", "AREA", 3, 3), ("Exclude", "Item", 'ID == "Q0"')]
    answers = pd.DataFrame(rng.integers(2, size=(80, 40)), columns=items["ID"], dtype="Int64")
    answers = answers.mask(rng.random(answers.shape) < np.linspace(0, 0.8, 80)[:, None])
    answers.to_csv(tmp_path / "answers.csv", index=False)
    study = written(tmp_path, items, rules, stop="fixed") | {"simulees": {"file": tmp_path / "answers.csv"}}
    results, reference = run(study, out), reference_of(study)
    (tests,) = given(results).values()
    usable = answers.drop(columns="Q0").notna().T.groupby(items["AREA"][1:].to_numpy()).sum().T
    is_possible = (usable >= 3).all(axis=1)
    assert 0.3 < is_possible.mean() < 0.8
    assert [not reference.broken(test) for test in tests] == is_possible.tolist()
    assert results.summary["blueprint_met_rate"].item() == pytest.approx(is_possible.mean())
    for test, (_, own), (_, most) in zip(tests, answers.iterrows(), usable.iterrows(), strict=True):
        counts = items.set_index("ID").loc[test, "AREA"].value_counts().reindex(most.index, fill_value=0)
        assert own[test].notna().all()
        assert "Q0" not in test
        assert (counts >= np.minimum(most, 3)).all()


def test_a_test_that_cannot_comply_is_full_and_holds_nothing_that_is_barred(tmp_path, out):
    rng = np.random.default_rng(3)
    items = random_items(rng, 120, has_sets=False).assign(BUNDLE=np.arange(120) // 4)
    items["FAMILY"] = np.arange(120) % 40
    rules = [("Enemy", "Item", "FAMILY"), ("Exclude", "Item", "BUNDLE < 3"), ("AllOrNone", "Item", "BUNDLE")]
    answers = pd.DataFrame(rng.integers(2, size=(40, 120)), columns=items["ID"], dtype="Int64")
    answers = answers.mask(rng.random(answers.shape) < np.linspace(0.7, 0.9, 40)[:, None])
    answers.to_csv(tmp_path / "answers.csv", index=False)
    study = written(tmp_path, items, rules, stop="fixed") | {"simulees": {"file": tmp_path / "answers.csv"}}
    (tests,), reference = given(run(study, out)).values(), reference_of(study)
    families = answers.iloc[:, 12:].notna().T.groupby(items["FAMILY"][12:].to_numpy()).any().sum()
    assert families.min() < 12 < families.max()
    assert list(map(len, tests)) == np.minimum(families, 12).tolist()
    assert {name for test in tests for name in reference.broken(test)} == {"C3"}


def test_retakes_leave_the_first_attempt_as_it_was(tmp_path):
    study = random_study(tmp_path, 4, repeat_items="never")
    once = given(run(study, tmp_path / "once"))
    results = run(study | {"simulees": {"n": 60, "attempts": 3}}, tmp_path / "thrice")
    assert list(given(results).values()) == list(once.values())
    assert 0.6 < results.summary["consistency"].item() < 1
