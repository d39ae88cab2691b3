"""Accommodated pools, also under a blueprint, a cap and the clock."""

import numpy as np
import pytest

import sweep
from tests import blueprints
from tests.reference import Design
from tests.reference.walk import Path, Walker
from tests.studies import command, crossed, run, small
from tests.sweep.subgroups.studies import (
    ACCOMMODATED,
    AREAS,
    ITEMS,
    SETS,
    TIMING,
    on_file,
    one,
    reference_bank,
    timed,
)
from tests.sweep.test_assurances import page

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize(
    "test",
    [
        {"selector": "fi-ability", "estimator": "mle"},
        {"selector": "fi-bound", "curtail": 0.9},
        {"selector": "elr", "exposure": "randomesque-discard"},
        {"selector": "posterior-fi", "stop": "ci"},
        {"selector": "elr", "exposure": "progressive"},
        {"selector": "random"},
    ],
    ids=lambda test: "-".join(map(str, test.values())),
)
def test_the_reference_walks_tests_from_an_accommodated_pool(test, tmp_path, out):
    subgroups = ACCOMMODATED | {"braille": {"share": 0.4, "items": "DOK == 1 and b < 0.5", "dif": 0.3}}
    study = on_file(tmp_path / "in", subgroups, n=20, **test)
    results, row_of = run(study, out), {id: row for row, id in enumerate(ITEMS["ID"])}
    walker, paths = Walker(reference_bank(ITEMS), Design.of(**study["test"])), results.paths
    pools = {"most": ITEMS.index, "braille": ITEMS.query("DOK == 1 and b < 0.5").index}
    for row in results.simulees.itertuples():
        steps = paths[paths["simulee"] == row.simulee]
        columns = steps["item"].map(row_of), steps["response"], steps["theta_hat"], steps["llr"]
        path = Path(
            *(column.tolist() for column in columns), row.theta_hat, row.theta_se, row.decision, row.forced
        )
        walker.walk(path, pools[row.subgroup].tolist(), row.theta)
    assert set(results.simulees["subgroup"]) == pools.keys()


def test_a_small_pool_is_found_deep_in_a_large_bank(out):
    subgroups = {"most": {"share": 0.5}, "few": {"share": 0.5, "items": "a < 0.62"}}
    test = {"selector": "fi-ability", "content": "proportional", "stop": "fixed", "max_items": 30}
    bank = {"size": 6000, "areas": "w=0.25, x=0.25, y=0.25, z=0.25"}
    results = run(small(bank=bank, test=test, subgroup=subgroups, keep="paths"), out)
    steps = results.paths.merge(results.simulees[["simulee", "subgroup"]]).merge(
        results.exposure[["item", "a"]]
    )
    assert (steps.groupby("subgroup")["a"].max() < 0.62).to_dict() == {"few": True, "most": False}
    assert set(results.simulees["length"]) == {30}


BLUEPRINTS = {
    "quotas": (ITEMS, AREAS, {}),
    "plan": (ITEMS, [*AREAS, ("Number", "Item", "WORDS > 60", 2, 3)], {}),
    "sets": (
        SETS,
        [("Number", "Stimulus", "", 2, 3), ("Number", "Item", "Per Stimulus", 2, 4)],
        {"sets": SETS[["STID"]].dropna().drop_duplicates()},
    ),
    "capped": (ITEMS, AREAS, {"exposure": "sympson-hetter", "exposure_cap": 0.4}),
}


@pytest.mark.parametrize("out_of_time", ["estimate", "wrong"])
@pytest.mark.parametrize("kind", BLUEPRINTS)
def test_pools_and_the_clock_under_a_blueprint(kind, out_of_time, tmp_path, out, small_fits):
    items, rules, test = BLUEPRINTS[kind]
    test = test | {"min_items": 8, "delta": 0.5, "time_limit": 10, "out_of_time": out_of_time}
    study = on_file(tmp_path / "in", ACCOMMODATED, items, rules, n=200, **test) | {"timing": TIMING}
    results, blueprint = run(study, out), blueprints.reference_of(study)
    (tests,), rows, (summary,) = (
        blueprints.given(results).values(),
        results.simulees,
        results.summary.itertuples(),
    )
    complies = np.array([not blueprint.broken(test) for test in tests])
    is_late, pool = rows["timed_out"].to_numpy(bool), set(items.query("DOK < 3")["ID"])
    assert complies[~is_late].all()
    assert complies[is_late].all() == (out_of_time == "wrong")
    assert (summary.blueprint_met_rate, summary.blueprint_met_in_time_rate) == (
        pytest.approx(complies.mean()),
        1,
    )
    assert rows.assign(within=[set(test) <= pool for test in tests]).groupby("subgroup")[
        "within"
    ].all().tolist() == [True, False]
    text = page(results)
    if out_of_time == "wrong":
        assert "It meets the blueprint: every test complies." in text
    else:
        late = f"{100 * (1 - complies.mean()):.3g}% of all tests run out of time before they do"
        assert (
            f"It meets the blueprint in the tests that end in time: every such test complies, though {late}"
            in text
        )
        assert "It misses the blueprint" in page(results, "blueprint_met_rate>=1")


def test_tests_that_end_in_time_can_break_a_blueprint_that_is_only_audited(tmp_path, out):
    study = on_file(tmp_path / "in", ACCOMMODATED, rules=AREAS, n=200, time_limit=14, blueprint_mode="audit")
    results = run(study | {"timing": TIMING}, out)
    (tests,), is_late = blueprints.given(results).values(), results.simulees["timed_out"].to_numpy(bool)
    complies = np.array([not blueprints.reference_of(study).broken(test) for test in tests])
    assert (
        0 < results.summary["blueprint_met_in_time_rate"].item() == pytest.approx(complies[~is_late].mean())
    )
    assert "It misses the blueprint in the tests that end in time" in page(results)


def test_a_pool_with_a_shorter_complying_test_gets_that(tmp_path, out):
    subgroups = {"most": {"share": 0.5}, "few": {"share": 0.5, "items": "AREA != 's'"}}
    rules = [("Number", "Item", f"AREA == '{area}'", 0, 3) for area in "pqrs"]
    for extra in ([], [("Number", "Item", "WORDS > 60", 2, 5)]):
        results = run(on_file(tmp_path / "in", subgroups, rules=rules + extra, delta=0.01), out)
        assert results.subgroups["mean_length"].tolist() == [9, 12]
        assert results.summary["blueprint_met_rate"].item() == 1


def test_the_one_calibration_knows_the_pools(out):
    subgroups = {
        "most": {"share": 0.6, "theta": "normal(0.5, 1)"},
        "few": {"share": 0.4, "theta": "normal(-1, 0.7)", "items": "a < 1"},
    }
    test = {"selector": "fi-ability", "max_items": 8, "exposure": "sympson-hetter", "exposure_cap": 0.25}
    study = small(simulees={"n": 40_000}, bank={"size": 120}, test=test, subgroup=subgroups)
    results = run(study, out)
    assert results.summary["cap_status"].item() == "holds"
    assert results.summary["max_exposure"].item() == pytest.approx(0.25, abs=0.008)
    assert results.subgroups["max_exposure"].max() > 0.35
    assert "It misses the limit" in page(results, "max_exposure[few]<=0.3")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"subgroup.focal.dif": 0.01}, "without the DIF"),
        ({"test.out_of_time": "wrong", "test.time_limit": 500}, "without the wrong answers"),
        ({"test.time_limit": 500}, None),
    ],
)
def test_a_calibration_does_not_speak_for_answers_that_it_did_not_foresee(changes, cause, out, small_fits):
    subgroups = {"focal": {"share": 0.5}, "others": {"share": 0.5}}
    study = timed(1000, subgroups, max_items=6, exposure="sympson-hetter", exposure_cap=0.3)
    status = run(study, out, set=changes).summary["cap_status"].item()
    assert status == "holds" if cause is None else status.startswith(f"in doubt: it was calibrated {cause}")


def test_a_pool_that_cannot_meet_the_blueprint_exits_2_with_the_rule(tmp_path):
    blueprints.written(tmp_path, ITEMS, AREAS)
    (tmp_path / "study.toml").write_text(
        """
        bank = { file = "bank.csv", scaling = 1 }
        test = { selector = "elr", cut = 0, max_items = 12, blueprint = "blueprint.csv" }
        subgroup = { most = { share = 0.9 }, few = { share = 0.1, items = "AREA != 'q'" } }
        """
    )
    done = command("plan", tmp_path / "study.toml")
    assert done.returncode == 2
    assert "subgroup.few.items: no test of 1 to 12 items from this pool can meet this rule" in done.stderr
    assert "AREA == 'q'" in done.stderr


def test_the_item_that_the_clock_cuts_off_does_not_count_for_its_area(out):
    study = timed(400, content="proportional", time_limit=3) | {"keep": "paths"}
    study["bank"]["areas"] = "w=0.25, x=0.25, y=0.25, z=0.25"
    results = run(study, out)
    steps = results.paths.merge(results.exposure[["item", "content"]])
    without = 1 - steps.groupby("content")["simulee"].nunique() / 400
    assert without.max() > 0.1
    assert results.content.set_index("area")["share_without"].to_dict() == pytest.approx(without.to_dict())


def test_a_rules_extremes_are_over_all_the_subgroups(tmp_path, out):
    subgroups = {"a": {"share": 0.5, "items": "DOK < 3"}, "b": {"share": 0.5, "items": "DOK == 3"}}
    rules = [("Number", "Item", "DOK == 3", 2, 4), ("Number", "Item", "DOK < 3", 2, 4)]
    study = on_file(tmp_path / "in", subgroups, rules=rules, stop="fixed", blueprint_mode="audit")
    table = run(study, out).table("blueprint").set_index("rule").loc[["C1", "C2"]]
    assert table[["lowest", "highest"]].to_numpy().tolist() == [[0, 12], [0, 12]]


def test_a_pool_must_hold_the_items_of_every_attempt():
    test = {"selector": "elr", "max_items": 3, "stop": "fixed", "repeat_items": "never"}
    assert crossed(small(simulees={"attempts": 2}, test=test, **one(items="id in (1, 2, 3, 4, 5, 6)")))
    with pytest.raises(sweep.InputError, match="it leaves 5 of the bank's items, and the test needs 6"):
        crossed(small(simulees={"attempts": 2}, test=test, **one(items="id in (1, 2, 3, 4, 5)")))


def test_a_pool_that_is_smaller_than_the_test_is_remarked_on():
    def notes(items):
        return " ".join(crossed(small(subgroup={"a": {"share": 1, "items": items}})).notes)

    assert "The pool of a is smaller than max_items" in notes("b > 1.2")
    assert "The pool" not in notes("b > 0")
