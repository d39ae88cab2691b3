"""Counts on areas that do not overlap are kept without a plan. The tests comply, and have the right items."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import sweep
from cct.simulation.engine import run_attempts
from cct.simulation.fitting import fit
from cct.simulation.quotas import counted_blueprint
from sweep.design.crossing import cross
from sweep.design.study import parse_study
from sweep.design.study_file import read_study_file
from tests.blueprints import DESIGNS, given, random_items, reference_of, written
from tests.studies import assert_same_tables, run
from tests.sweep.blueprints.test_compliance import assert_all_comply
from tests.sweep.blueprints.test_selection import information

BY_QUOTAS = [design for design in DESIGNS if not {"random", "progressive"} & set(design.values())]
AREAS = ("Number", "Item", "AREA", 2, 4)


def planned_of(study):
    (planned,) = cross(parse_study(read_study_file(study))).conditions
    return planned


def area_study(folder, seed, **test):
    """Three areas have bounds, and one has none. Every other bank is a Rasch bank."""
    rng = np.random.default_rng(seed)
    items = random_items(rng, 700 if seed % 2 else 240, has_sets=False)
    items["a"] = 1.0 if seed % 2 else items["a"]
    items["FAMILY"] = rng.integers(2 * len(items), size=len(items))
    lengths = {"min_items": 4, "max_items": 22}
    if seed % 3 == 0:
        bounds = [(f"{low}%", f"{low + rng.integers(8, 14)}%") for low in rng.integers(10, 28, 3)]
    else:
        bounds = [(low, low + rng.integers(3)) for low in rng.integers(1, 4, 3)]
    rules = [
        ("Number", "Item", f'AREA == "{area}"', *bound) for area, bound in zip("pqr", bounds, strict=True)
    ]
    rules += [("Enemy", "Item", "FAMILY"), ("Exclude", "Item", "WORDS > 85")]
    rules.append(("Enemy", "Item", "B > -0.1005 & B < 0.0505"))
    if seed % 3 == 1:
        rules.append(("Number", "Item", "", 14, 14))
        lengths["blueprint_counts"] = "proportional"
    return written(folder, items, rules, **{"delta": 0.5} | lengths | test)


@pytest.fixture
def quick_calibration(monkeypatch):
    monkeypatch.setattr("cct.simulation.fitting.FITTING_THETAS", 640)
    monkeypatch.setattr("cct.simulation.conditional_exposure.SIZES", (5,))
    monkeypatch.setattr("cct.simulation.conditional_exposure.FULL_ROUNDS", 0)


@pytest.mark.usefixtures("quick_calibration")
@pytest.mark.parametrize("seed", range(3 * len(BY_QUOTAS)))
def test_random_areas(seed, tmp_path, out):
    study = area_study(tmp_path, seed, **BY_QUOTAS[seed // 3])
    assert not planned_of(study).needs_plan
    assert_all_comply(study, out)


def can_finish(reference, test, length):
    """Whether the areas' bounds can still be met. These banks have items enough."""
    areas = [(rule, *rule.bounds(length)) for rule in reference.rules[:3]]
    counts = [(len(rule.groups[0] & set(test)), lower, upper) for rule, lower, upper in areas]
    lacking = sum(max(lower - count, 0) for count, lower, _ in counts)
    bars = (rule for rule in reference.rules[3:] if rule.type != "Number")
    is_barred = any(not rule.is_met(rule.values(test, [None] * len(test)), length) for rule in bars)
    return (
        all(count <= upper for count, _, upper in counts) and lacking <= length - len(test) and not is_barred
    )


@pytest.mark.parametrize("seed", range(6))
def test_each_item_is_the_best_after_which_the_test_can_be_finished(seed, tmp_path, out):
    study = area_study(tmp_path, seed, stop="fixed", max_items=14) | {"simulees": {"n": 5}}
    del study["test"]["min_items"]
    reference, items = reference_of(study), pd.read_csv(study["bank"]["file"])
    passed_over = 0
    for _, path in run(study, out).table("paths").groupby("simulee"):
        test = list(path["item"])
        for step, theta in enumerate([0, *path["theta_hat"][:-1]]):
            worth = pd.Series(information(items, theta), items["ID"]).drop(test[:step])
            better = worth.index[worth > worth[test[step]] * (1 + 2e-4)]  # as in the reference walk
            assert not any(can_finish(reference, [*test[:step], item], 14) for item in better)
            passed_over += len(better)
        assert not reference.broken(test)
    assert passed_over > 10


@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_a_test_ends_as_soon_as_it_is_settled_and_complies(seed, tmp_path, out):
    study = area_study(tmp_path, seed, max_items=30)
    longest = len(planned_of(study).condition.form)
    reference, results, waits = reference_of(study), run(study, out), []
    for _, path in results.table("paths").groupby("simulee"):
        test, is_settled = list(path["item"]), (path["llr"].abs() >= np.log(19)).tolist()
        ends = [end for end in range(4, len(test) + 1) if is_settled[end - 1]]
        assert all(reference.broken(test[:end]) for end in ends if end < len(test))
        assert is_settled[-1] or len(test) == longest
        waits.append(sum(later == end + 1 for end, later in pairwise(ends)))
    assert np.mean(waits) < 4
    assert any(waits) or "blueprint_counts" in study["test"]  # whose bounds are rounded outward


@pytest.mark.parametrize(
    ("rule", "needs_plan"),
    [
        (("Enemy", "Item", "FAMILY"), False),
        (("Number", "Item", "", 10, 12), False),
        (("Enemy", "Item", 'AREA == "p" & WORDS > 21'), True),  # which leaves too few of that area
        (("Number", "Item", "DOK == 1", 2, 5), True),
        (("Include", "Item", 'ID == "Q1"'), True),
        (("Sum", "Item", "WORDS", 400, 700), True),
        (("AllOrNone", "Item", 'ID %in% c("Q1", "Q2")'), True),
        (("Order", "Item", "DOK"), True),
    ],
)
def test_what_needs_a_plan(rule, needs_plan, tmp_path, out):
    items = random_items(np.random.default_rng(1), 300, has_sets=False)
    items["FAMILY"] = np.arange(300) // 2
    study = written(tmp_path, items, [AREAS, rule])
    assert planned_of(study).needs_plan == needs_plan
    way = "a plan (a shadow test)" if needs_plan else "quotas on its areas"
    assert [note for note in sweep.plan(study, out).notes if "kept by" in note] == [
        f"In 1 condition, the blueprint is kept by {way}."
    ]
    assert_all_comply(study, out)


def test_enemies_that_could_starve_an_area(tmp_path, out):
    """The best items of one area are the enemies of all but one of another, which must give two."""
    items = random_items(np.random.default_rng(2), 43, has_sets=False)
    items["AREA"], items["FAMILY"] = ["p"] * 40 + ["q"] * 3, [*range(40), 0, 1, 99]
    items.loc[:1, ["a", "b"]], items.loc[40:, "a"] = (3, 0), 0.3
    rules = [("Number", "Item", "AREA", 2, 4), ("Enemy", "Item", "FAMILY")]
    assert_all_comply(written(tmp_path, items, rules, stop="fixed", max_items=6), out)


@pytest.mark.parametrize("size", [44, 300])
def test_retakes_comply_too(size, tmp_path):
    """In the small bank, the last attempt could run out of an area, and so takes a plan."""
    items = random_items(np.random.default_rng(3), size, has_sets=False).assign(
        AREA=list("pqrs") * (size // 4)
    )
    study = written(tmp_path, items, [AREAS], stop="fixed", max_items=10, repeat_items="never")
    planned, reference = planned_of(study | {"simulees": {"attempts": 3}}), reference_of(study)
    bank, condition = planned.bank, planned.condition
    first = run_attempts(
        bank, condition, condition.drawn(0, 50), fitted=fit(bank, condition), keep_paths=True
    )
    attempts = [bank.ids[attempt.paths.item].reshape(50, 10) for attempt in (first, *first.retakes)]
    assert not any(reference.broken(list(test)) for tests in attempts for test in tests)
    assert {len(set(tests)) for tests in np.hstack(attempts)} == {30}


def test_randomesque_passes_over_what_no_plan_could_hold(tmp_path, out):
    """The five best items are of an area that can give two."""
    items = random_items(np.random.default_rng(4), 80, has_sets=False).assign(AREA=list("pqrs") * 20, b=0.0)
    items["a"] = 1 + np.arange(80) / 1000
    items.loc[[0, 4, 8, 12, 16], "a"] = [2.5, 2.4, 2.3, 2.2, 2.1]
    test = {
        "selector": "fi-bound",
        "stop": "fixed",
        "max_items": 8,
        "exposure": "randomesque",
        "group_size": 6,
    }
    study = written(tmp_path, items, [("Number", "Item", "AREA", 2, 2)], **test)
    (tests,) = given(run(study | {"simulees": {"n": 1500}}, out)).values()
    firsts = Counter(test[0] for test in tests)
    assert firsts == pytest.approx(dict.fromkeys(["Q0", "Q4", "Q79"], 500), abs=4 * (1500 * 2 / 9) ** 0.5)


@pytest.mark.parametrize("seed", [0, 1])
def test_no_test_depends_on_the_one_before_it(seed, tmp_path):
    study = area_study(tmp_path, seed, exposure="randomesque-discard", group_size=25)
    run(study, tmp_path / "whole")
    run(study, tmp_path / "pieces", chunk_size=7)
    assert_same_tables(tmp_path / "whole", tmp_path / "pieces")


def test_the_sharper_estimates_agree_with_a_count(tmp_path):
    study = area_study(tmp_path, 0, exposure="randomesque") | {"keep": "summary"}
    few, many = (
        run(study | {"seed": n, "simulees": {"n": n}}, tmp_path / str(n)).summary.iloc[0]
        for n in (5000, 200_000)
    )
    for name in ("error_rate", "mean_length"):
        error = np.hypot(few[f"expected_{name}_mcse"], many[f"{name}_mcse"])
        assert few[f"expected_{name}"] == pytest.approx(many[name], abs=4 * error)


def test_enemies_stay_out_when_discarded_items_come_back(tmp_path):
    items = random_items(np.random.default_rng(5), 80, has_sets=False).assign(AREA=list("pqrs") * 20)
    items["FAMILY"] = np.arange(80) // 8 * 4 + np.arange(80) % 4
    test = {"stop": "fixed", "max_items": 16, "exposure": "randomesque-discard", "group_size": 25}
    study = written(tmp_path, items, [("Number", "Item", "AREA", 4, 4), ("Enemy", "Item", "FAMILY")], **test)
    assert not planned_of(study).needs_plan
    assert_all_comply(study, tmp_path / "out")


def test_a_retake_that_could_starve_takes_a_plan(tmp_path):
    items = random_items(np.random.default_rng(3), 44, has_sets=False).assign(AREA=list("pqrs") * 11)
    condition = planned_of(written(tmp_path, items, [AREAS], stop="fixed", max_items=10)).condition
    assert [counted_blueprint(condition, earlier) is None for earlier in range(3)] == [False, False, True]


def test_quotas_follow_min_items(tmp_path):
    items = random_items(np.random.default_rng(3), 44, has_sets=False)
    both = cross(
        parse_study(read_study_file(written(tmp_path, items, [AREAS], min_items=[9, 12])))
    ).conditions
    assert [counted_blueprint(planned.condition).quotas.shortest for planned in both] == [9, 12]


@pytest.mark.parametrize(("areas", "needs_plan"), [(100, False), (101, True)])
def test_very_many_areas_take_a_plan(areas, needs_plan, tmp_path):
    items = random_items(np.random.default_rng(6), 300, has_sets=False).assign(FAMILY=np.arange(300) % areas)
    assert planned_of(written(tmp_path, items, [("Number", "Item", "FAMILY", 0, 1)])).needs_plan == needs_plan
