"""Subgroups in one condition: who they are, what they are given, and what is said of them."""

import json
import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cct
import sweep
from cct.settings import BankSettings
from cct.simulation.engine import run_tests
from sweep.analysis.consistency import consistency_of_neighbours
from sweep.analysis.designs import ResultsByDesign
from tests import blueprints
from tests.reference import Bank, Design, Item
from tests.reference.reality import Reality, drifted
from tests.reference.walk import Path, Walker
from tests.studies import assert_same_tables, command, crossed, ids, run, small
from tests.sweep.test_assurances import page

pytestmark = pytest.mark.usefixtures("no_figures")

TWO = {
    "reference": {"share": 0.7, "theta": "normal(0.3, 1)"},
    "focal": {
        "share": 0.3,
        "theta": "normal(-0.4, 0.8)",
        "dif": 0.5,
        "dif_items": "b > 0",
        "time_factor": 1.5,
    },
}
TIMING = {"seconds": "lognormal(4.1, 0.3)", "item_sd": 0.4, "speed_sd": 0.25}
BANK = BankSettings.parse({"model": "2pl", "size": 80}).generate(1)
ITEMS = blueprints.random_items(np.random.default_rng(1), 120, has_sets=False)
SETS = blueprints.random_items(np.random.default_rng(1), 180, has_sets=True)
ACCOMMODATED = {"most": {"share": 0.6}, "braille": {"share": 0.4, "items": "DOK < 3"}}


def timed(n, subgroups=TWO, **test):
    test = {"selector": "elr", "time_limit": 15} | test
    return small(simulees={"n": n}, test=test, subgroup=subgroups, timing=TIMING)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(timed(20_000, max_items=[10, 15]), tmp_path_factory.mktemp("subgroups"))


def test_each_subgroup_has_its_share_and_its_thetas(results):
    rows = results.table("simulees", max_items=10)
    for name, share, population in (
        ("reference", 0.7, stats.norm(0.3, 1)),
        ("focal", 0.3, stats.norm(-0.4, 0.8)),
    ):
        theta = rows.loc[rows["subgroup"] == name, "theta"]
        assert len(theta) == pytest.approx(20_000 * share, abs=4)
        # Independent draws would be off by about 0.01.
        assert stats.kstest(theta, population.cdf).statistic < 0.002
    assert set(results.summary["simulees_theta"]) == {
        "mixture(0.3 * normal(-0.4, 0.8), 0.7 * normal(0.3, 1))"
    }


def test_every_subgroup_gets_every_point_of_a_grid(out):
    study = small(
        simulees={"n": 4000, "theta": "grid(-1, 0.5, 0.5)"},
        subgroup=ACCOMMODATED | {"braille": {"share": 0.4}},
    )
    rows = run(study, out).table("simulees", selector="elr")
    counts = pd.crosstab(rows["subgroup"], rows["theta"])
    assert counts.to_numpy() == pytest.approx(np.array([[400] * 4, [600] * 4]), abs=2)


def counted(rows):
    is_master, passed, error = rows["true_class"] > 0, rows["decision"] > 0, rows["theta_hat"] - rows["theta"]
    return pd.Series(
        {
            "n": len(rows),
            "mean_length": rows["length"].mean(),
            "sd_length": rows["length"].std(),
            "error_rate": (is_master != passed).mean(),
            "false_pass_rate": passed[~is_master].mean(),
            "false_fail_rate": 1 - passed[is_master].mean(),
            "base_rate": is_master.mean(),
            "pass_rate": passed.mean(),
            "bias": error.mean(),
            "rmse": (error**2).mean() ** 0.5,
            "mean_se": rows["theta_se"].mean(),
            "coverage": (error.abs() <= 1.96 * rows["theta_se"]).mean(),
            "mean_minutes": rows["minutes"].mean(),
            "timeout_rate": rows["timed_out"].mean(),
        }
    )


def test_the_tables_hold_what_the_simulees_rows_count(results):
    rows = results.table("simulees", max_items=15)
    expected = rows.groupby("subgroup").apply(counted)
    expected["impact_ratio"] = expected["pass_rate"] / expected["pass_rate"].max()
    expected["true_impact_ratio"] = expected["base_rate"] / expected["base_rate"].max()
    expected["share"] = expected["n"] / len(rows)
    found = results.table("subgroups", max_items=15).set_index("subgroup")
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=1e-6)
    whole = results.summary.set_index("max_items").loc[15]
    assert whole[counted(rows).index].tolist() == pytest.approx(counted(rows).tolist(), abs=1e-6)
    assert whole["lowest_impact_ratio"] == pytest.approx(expected["impact_ratio"].min())
    assert rows.groupby("subgroup")["minutes"].max().to_dict() == {"focal": 22.5, "reference": 15}
    by_bin = rows.groupby(np.digitize(rows["theta"], np.arange(-20, 21) / 5))["timed_out"].mean()
    assert results.table("conditional", max_items=15)["timeout_rate"].dropna().tolist() == pytest.approx(
        by_bin.tolist()
    )


def test_the_expected_columns_of_the_whole_are_its_subgroups_by_their_shares(results):
    parts, whole = results.table("subgroups", max_items=15), results.summary.set_index("max_items").loc[15]
    for name in ("mean_length", "error_rate", "pass_rate"):
        assert whole[f"expected_{name}"] == pytest.approx(parts[f"expected_{name}"] @ [0.3, 0.7], abs=1e-6)
        gaps = (parts[f"expected_{name}"] - parts[name]) / parts[f"{name}_mcse"]
        assert gaps.abs().max() < 4
    assert whole["expected_error_rate_mcse"] == pytest.approx(
        np.hypot(*parts["expected_error_rate_mcse"] * [0.3, 0.7]), rel=0.01
    )


def test_without_dif_a_subgroup_is_its_population_alone_through_the_same_fitted_test(small_fits):
    subgroups = {
        "high": {"share": 0.5, "theta": "normal(1, 0.7)"},
        "low": {"share": 0.5, "theta": "normal(-1, 0.7)"},
    }
    test = {
        "selector": "fi-ability",
        "cut": 0,
        "max_items": 10,
        "exposure": "sympson-hetter",
        "exposure_cap": 0.3,
    }
    with patch("cct.api.run_attempts", wraps=cct.api.run_attempts) as running:
        together = cct.simulate(BANK, 40_000, subgroups=subgroups, **test)
    condition, fitted = running.call_args.args[1], running.call_args.kwargs["fitted"]
    for subgroup, (_, _, ours) in zip(condition.subgroups, together.subgroups, strict=True):
        alone = replace(condition, seed=5, theta=subgroup.settings.theta, subgroups=())
        theirs = run_tests(BANK, alone, alone.drawn(0, 20_000), fitted=fitted)
        for name in ("expected_error_rate", "expected_mean_length"):
            first, second = getattr(ours, name), getattr(theirs, name)
            assert first.value == pytest.approx(second.value, abs=4 * np.hypot(first.se, second.se))
        rates = [outcomes.exposure.sum(axis=0) / 20_000 for outcomes in (ours, theirs)]
        assert rates[0] == pytest.approx(rates[1], abs=4.5 * (2 * 0.25 / 20_000) ** 0.5)
        # A calibration of its own would have held it to the cap.
        assert rates[0].max() > 0.36
    assert together.exposure.sum(axis=0).max() / 40_000 == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("model", ["3pl", "gpcm", "grm"])
def test_dif_on_all_items_is_a_lower_theta_with_the_same_draws(model):
    bank, test = (
        BankSettings.parse({"model": model, "size": 60}).generate(2),
        {"selector": "elr", "cut": 0, "max_items": 12},
    )
    ours = cct.simulate(
        bank, 3000, subgroups={"a": {"share": 0.5, "dif": 0.4}, "b": {"share": 0.5}}, paths=True, **test
    )
    lowered = cct.simulate(bank, theta=ours.theta - 0.4 * (ours.subgroup == 0), paths=True, **test)
    for name in ("simulee", "position", "item", "response"):
        assert np.array_equal(getattr(ours.paths, name), getattr(lowered.paths, name))
    assert np.array_equal(ours.decision, lowered.decision)
    assert np.array_equal(ours.true_class, ours.theta >= 0)
    assert not np.array_equal(ours.true_class, lowered.true_class)


def reference_bank(items):
    return Bank([Item("2pl", a=item.a, b=item.b, content=item.AREA) for item in items.itertuples()])


def on_file(folder, subgroups, items=ITEMS, rules=(), n=60, **test):
    study = blueprints.written(folder, items, rules, **test) | {"subgroup": subgroups, "simulees": {"n": n}}
    if not rules:
        del study["test"]["blueprint"]
    return study


def test_only_the_named_items_have_dif_and_only_for_their_subgroup(tmp_path, out):
    subgroups = {"focal": {"share": 0.5, "dif": 0.8, "dif_items": "AREA == 'p'"}, "others": {"share": 0.5}}
    study = on_file(tmp_path / "in", subgroups, ITEMS[:16], selector="form", form="best", max_items=16)
    results = run(study | {"simulees": {"n": 20_000, "theta": 0.2}, "reality": {"b_error": -0.3}}, out)
    steps = results.paths.merge(results.simulees[["simulee", "subgroup"]])
    shares = steps.pivot_table("response", "item", "subgroup").loc[ITEMS["ID"][:16]]
    for name, shifts in (("focal", 0.8 * (ITEMS["AREA"][:16] == "p")), ("others", 0)):
        chances = Reality(drifted(reference_bank(ITEMS[:16]), shifts - 0.3)).probabilities([0.2])[0, :, 1]
        assert shares[name].tolist() == pytest.approx(chances, abs=4 * (0.25 / 10_000) ** 0.5)


def test_a_share_of_the_items_has_dif_and_a_larger_share_holds_a_smaller():
    study = small(
        subgroup={"a": {"share": 1, "dif": "uniform(0.2, 0.6)", "dif_items": [0.1, 0.5]}},
        test={"selector": "elr"},
    )
    few, many = (each.condition.subgroups[0].truth.b - each.bank.b for each in crossed(study).conditions)
    assert ((few > 0.2).sum(), (many > 0.2).sum(), (np.abs(many) < 1e-8).sum()) == (6, 30, 30)
    assert many[few > 0.2] == pytest.approx(few[few > 0.2])
    assert 0.45 < many.max() < 0.6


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


AREAS = [("Number", "Item", f"AREA == '{area}'", 2, 4) for area in "pqrs"]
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


def test_results_do_not_depend_on_chunks_or_on_the_order_of_the_tables(tmp_path):
    study = timed(1500, TWO | {"reference": {"share": 0.695}, "rare": {"share": 0.005}}) | {"keep": "paths"}
    study["simulees"]["attempts"] = 2
    run(study, tmp_path / "whole")
    run(study, tmp_path / "grown", set={"simulees.n": 200}, chunk_size=37)
    run(study, tmp_path / "grown", chunk_size=1100)
    assert_same_tables(tmp_path / "whole", tmp_path / "grown")
    assert ids(study) == ids(study | {"subgroup": dict(reversed(study["subgroup"].items()))})


def test_each_setting_of_a_subgroup_is_a_factor_with_its_own_conditions(out):
    levels = {"theta": "normal(0, 2)", "dif": 0.2, "dif_items": 0.5, "items": "a > 0.8", "time_factor": 2}
    study = timed(100)
    assert (
        len(
            set.union(
                ids(study), *(ids(study, {f"subgroup.focal.{name}": to}) for name, to in levels.items())
            )
        )
        == 6
    )
    study["subgroup"] = TWO | {"focal": TWO["focal"] | {"dif": [0, 0.5]}}
    study["factor"] = {
        "mix": {"usual": {}, "even": {"subgroup": {"focal": {"share": 0.5}}, "subgroup.reference.share": 0.5}}
    }
    results = run(
        study
        | {"exclude": [{"mix": "even", "subgroup.focal.dif": 0}], "partition_by": ["subgroup.focal.dif"]},
        out,
    )
    rows = results.table("subgroups", subgroup="focal")
    assert rows["share"].tolist() == pytest.approx([0.3, 0.3, 0.5], abs=0.03)
    assert rows["subgroup_focal_dif"].fillna("none").tolist() == ["none", "0.5", "0.5"]
    assert len(sweep.choose(results).leaders) == 3  # DIF and shares are given, and not chosen
    assert sweep.compare(results, "subgroup=focal").table["subgroup_focal_dif"][1:].tolist() == [
        "0",
        "0.5",
        "0.5",
    ]
    assert "false_fail_rate_difference" in sweep.compare(results, "subgroup.focal.dif=0").table


def test_a_factor_may_still_be_named_subgroup(out):
    study = timed(200) | {"factor": {"subgroup": {"x": {"test.cut": 0}, "y": {"test.cut": 1}}}}
    results = run(study, out)
    assert set(results.simulees["subgroup"]) == {"x", "y"}
    assert set(results.table("subgroups", subgroup="x")["subgroups_subgroup"]) == {"focal", "reference"}
    assert sweep.compare(results, "subgroup=x").table["subgroup"].tolist() == ["y", "y"]
    assert "Each subgroup's results" in page(results, design=None)


def examinees(folder, sexes, **columns):
    theta = stats.norm.ppf((np.arange(len(sexes)) + 0.5) / len(sexes))
    pd.DataFrame({"id": range(len(sexes)), "theta": theta, "sex": sexes, **columns}).to_csv(
        folder / "people.csv", index=False
    )
    return {"file": str(folder / "people.csv"), "columns": {"subgroup": "sex"}, "n": "none"}


def test_subgroups_come_from_a_files_column(tmp_path, out):
    sexes = ["F", "f ", "M", "M", "Non-binary / other", "", "NA", "M"] * 50
    subgroups = {"f": {"dif": 3}, "non_binary_other": {"items": "b < 0"}}
    results = run(
        small(
            simulees=examinees(tmp_path, sexes), test={"selector": "elr"}, subgroup=subgroups, keep="paths"
        ),
        out,
    )
    assert (
        results.simulees["subgroup"].tolist()
        == ["F", "F", "M", "M", "Non-binary / other", "(missing)", "NA", "M"] * 50
    )
    table = results.subgroups.set_index("subgroup")
    assert table["n"].to_dict() == {"F": 100, "M": 150, "Non-binary / other": 50, "NA": 50, "(missing)": 50}
    assert (table["bias"] < -1).tolist() == [True, False, False, False, False]
    steps = results.paths.merge(results.simulees[["simulee", "subgroup"]]).merge(
        results.exposure[["item", "b"]]
    )
    assert (steps.groupby("subgroup")["b"].max() < 0).sum() == 1
    assert "It misses the limit" in page(results, "error_rate[F]<=0.1")


def test_one_row_of_a_long_file_can_give_an_examinees_subgroup(tmp_path, out):
    rows = pd.DataFrame(
        [(id, item, (id + item) % 2) for id in range(6) for item in range(1, 9)],
        columns=["id", "item", "response"],
    )
    rows["sex"] = np.where(rows["item"] == 3, rows["id"] // 4 + 1, np.nan)
    rows.to_csv(tmp_path / "long.csv", index=False)
    study = small(
        simulees={"file": str(tmp_path / "long.csv"), "columns": {"subgroup": "sex"}, "n": 6},
        test={"selector": "elr"},
        keep="paths",
    )
    results = run(study | {"subgroup": {"2": {"items": "id in (1, 2)"}}}, out)
    assert results.subgroups["n"].tolist() == [4, 2]
    assert results.simulees["length"].tolist()[4:] == [2, 2]
    with pytest.raises(sweep.InputError, match="answers none of those items"):
        crossed(study | {"subgroup": {"2": {"items": "id in (11, 12)"}}})
    with pytest.raises(sweep.InputError, match="dif changes simulated answers, and these are recorded"):
        crossed(study | {"subgroup": {"2": {"dif": 0.3}}})


def test_times_come_from_columns_of_the_bank(tmp_path, out):
    items = ITEMS.assign(SECONDS=60 * ITEMS["MINUTES"], SPREAD=0)
    study = on_file(tmp_path / "in", ACCOMMODATED, items) | {
        "timing": {"seconds": "seconds", "item_sd": "spread", "speed_sd": 0}
    }
    results = run(study, out)
    minutes = (
        results.paths["item"].map(items.set_index("ID")["MINUTES"]).groupby(results.paths["simulee"]).sum()
    )
    assert results.simulees["minutes"].tolist() == pytest.approx(minutes.tolist())
    before = ids(study)
    on_file(tmp_path / "in", {}, items.assign(SECONDS=61))
    assert ids(study) != before
    on_file(tmp_path / "in", {}, items.assign(SECONDS=items["SECONDS"].where(items.index != 4)))
    with pytest.raises(sweep.InputError, match=r"timing.seconds: item Q4 has no number"):
        crossed(study)


def one(**settings):
    return {"subgroup": {"a": {"share": 1, **settings}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"subgroup": {"a": {"share": 0.5}, "b": {"share": 0.4}}},
            r"add up to 0.9, and not to 1 \(a = 0.5, b = 0.4\)",
        ),
        ({"subgroup": {"a": {"share": 1}, "b": {"dif": 1}}}, "subgroup.b.share is missing"),
        ({"subgroup": {f"g{n}": {"share": 1 / 21} for n in range(21)}}, "21 subgroups, and the limit is 20"),
        ({"subgroup": {"a": {}}}, r"\[subgroup.a\] is empty"),
        ({"subgroup": {"share": 1}}, "a table of its own"),
        ({"subgroup": {"../a": {"share": 1}}}, "cannot name a subgroup"),
        (one(dif=1, dif_items="b > 99"), 'subgroup.a.dif_items: no item meets "b > 99"'),
        (one(dif=1, dif_items=0.001), "0.001 of 60 items is no item"),
        (one(items="b > 99"), 'subgroup.a.items: no item meets "b > 99"'),
        (
            one(items="id in (1, 2)") | {"test": {"min_items": 3}},
            "it leaves 2 of the bank's items, and the test needs 3",
        ),
        (
            one(items="b > 0") | {"test": {"selector": "form", "form": "best"}},
            "the pool must hold all its items",
        ),
        (
            one(items="content == 'x'")
            | {"bank": {"areas": "x=0.5, y=0.5"}, "test": {"content": "proportional"}},
            "no item of the content area y",
        ),
        (one(shares=1), "did you mean"),
        (
            {
                "subgroup": {"a": {"share": 0.5}, "b": {"share": 0.5, "theta": "normal(0, 1)"}},
                "simulees": {"theta": 1},
            },
            "cannot be mixed",
        ),
        ({"test": {"time_limit": 20}}, r"time_limit needs response times; add \[timing\]"),
        ({"timing": {"item_sd": 0.4}}, "timing.item_sd needs timing.seconds"),
    ],
)
def test_subgroups_and_times_that_make_no_sense_are_refused(changes, message):
    with pytest.raises(sweep.InputError, match=message):
        crossed(small(**changes))


@pytest.mark.parametrize(
    ("sexes", "subgroups", "message"),
    [
        (list(range(21)), {}, "gives 21 subgroups, and the limit is 20"),
        (["F", "M"], {"X": {"dif": 1}}, "subgroup of the file"),
        (["F", "M"], {"F": {"share": 0.5}}, "gives its share and its thetas"),
        (["<65", "65+"], {"65": {"dif": 1}}, "it could mean"),
    ],
)
def test_tables_that_do_not_suit_a_files_subgroups_are_refused(sexes, subgroups, message, tmp_path):
    with pytest.raises(sweep.InputError, match=message):
        crossed(small(simulees=examinees(tmp_path, sexes), subgroup=subgroups))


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


def test_a_limit_on_a_subgroup_is_judged_on_that_subgroup(results):
    rates = results.table("subgroups", max_items=15).set_index("subgroup")["expected_false_fail_rate"]
    bound = rates.mean()
    assert rates["focal"] > bound + 0.02
    for name, words in (("reference", "It meets"), ("focal", "It misses")):
        limit = f"false_fail_rate[{name}] <= {bound:.4f}"
        assert f"{words} the limit {limit}, beyond doubt: its estimate is {rates[name]:.4g}" in page(
            results, limit, design="max_items=15"
        )
        assert sweep.choose(results, limit).table["meets"].any() == (name == "reference")
    for limit, message in (
        ("error_rate[fokal]<0.1", "focal"),
        ("kappa[focal]>0", "column of subgroups"),
        ("impact_ratio>0.8", "name that"),
    ):
        with pytest.raises(sweep.InputError, match=message):
            sweep.choose(results, limit)


@pytest.mark.parametrize(
    ("share", "is_judged"), [(0.00001, False), (0.001, False), (0.025, False), (0.035, True)]
)
def test_a_subgroup_too_small_for_an_estimate_gets_no_verdict(share, is_judged, out):
    results = run(timed(1000, {"most": {"share": 1 - share}, "few": {"share": share}}), out)
    assert results.subgroups["n"].tolist() == pytest.approx([1000 * share, 1000 * (1 - share)], abs=1.5)
    for limit in ("error_rate[few]<=0.9", "error_rate[few]>=0.9"):
        (verdict,) = sweep.choose(results, limit).leaders["cut = 0.2"].verdicts
        assert (verdict.status.value != "in doubt") == is_judged
        assert ("too few" in str(verdict)) != is_judged
        assert is_judged or not verdict.high - verdict.low < 0.08
    text = page(results, "lowest_impact_ratio>=0.01")
    assert ("It meets the limit" in text) == is_judged
    assert ("too few to judge few by" in text) != is_judged
    assert "In this design, " not in page(results, design=None)  # it has fewer still on each side of the cut


def test_the_differences_between_subgroups_are_those_of_their_rows(results):
    table = sweep.compare(results, "subgroup=reference", metric="false_fail_rate,rmse").table
    assert table["scope"].tolist() == ["overall", "cell", "cell"]
    focal, reference = (results.table("subgroups", subgroup=name) for name in ("focal", "reference"))
    for name, column in (("false_fail_rate", "expected_false_fail_rate"), ("rmse", "rmse")):
        gaps = focal[column] - reference[column]
        assert table[f"{name}_difference"].tolist() == pytest.approx([gaps.mean(), *gaps], abs=1e-6)
        assert table[f"baseline_{name}"][1:].tolist() == pytest.approx(reference[column].tolist())
    gap = 100 * table.at[0, "false_fail_rate_difference"]
    assert f"a false fail rate {gap:.2g} percentage points above that of reference" in page(
        results, design=None
    )


def test_no_gap_is_found_between_subgroups_that_are_alike(out):
    text = page(run(timed(5000, {"a": {"share": 0.6}, "b": {"share": 0.4}}), out), design=None)
    assert "wrong decisions are not clearly more or less common for b than for a" in text


def test_the_export_has_the_clock_and_each_accommodation(tmp_path, out):
    subgroups = ACCOMMODATED | {"most": {"share": 0.5}, "slow": {"share": 0.1, "time_factor": 1.5}}
    study = on_file(tmp_path / "in", subgroups, time_limit=20, min_items=5, pretest_items=2) | {
        "timing": TIMING
    }
    sweep.export(run(study, out), tmp_path / "handoff")
    design = json.loads((tmp_path / "handoff/design.json").read_text("utf-8"))
    assert (design["settings"]["time_limit"], design["settings"]["out_of_time"]) == (20, "estimate")
    assert design["stopping"]["fewest_in_time"] == 3
    assert design["accommodations"] == [
        {"subgroup": "braille", "rows": (ITEMS.query("DOK < 3").index + 1).tolist(), "time_limit": 20},
        {"subgroup": "slow", "rows": None, "time_limit": 30},
    ]


def test_the_item_that_the_clock_cuts_off_does_not_count_for_its_area(out):
    study = timed(400, content="proportional", time_limit=3) | {"keep": "paths"}
    study["bank"]["areas"] = "w=0.25, x=0.25, y=0.25, z=0.25"
    results = run(study, out)
    steps = results.paths.merge(results.exposure[["item", "content"]])
    without = 1 - steps.groupby("content")["simulee"].nunique() / 400
    assert without.max() > 0.1
    assert results.content.set_index("area")["share_without"].to_dict() == pytest.approx(without.to_dict())


def test_each_draw_gives_the_items_other_dif():
    study = small(bank={"draw": [1, 2]}, test={"selector": "elr"}, **one(dif="normal(0, 0.5)"))
    shifts = [each.condition.subgroups[0].truth.b - each.bank.b for each in crossed(study).conditions]
    assert abs(np.corrcoef(shifts)[0, 1]) < 4 / 60**0.5


def test_shares_that_nearly_add_up_are_scaled_to_1(out):
    results = run(timed(3000, {name: {"share": 0.33} for name in "abc"}), out)
    assert results.summary["expected_mean_length"].item() == pytest.approx(
        results.subgroups["expected_mean_length"].mean(), abs=1e-6
    )


def test_a_subgroups_own_mixture_keeps_its_weights_in_the_population():
    subgroups = {
        "a": {"share": 0.5, "theta": "mixture(0.9 * normal(-1, 1), 0.1 * normal(2, 1))"},
        "b": {"share": 0.5, "theta": "normal(0, 1)"},
    }
    population = crossed(small(subgroup=subgroups)).conditions[0].condition.theta
    assert population.shares_below(np.array([0.3])) == pytest.approx(
        stats.norm([-1, 2, 0]).cdf(0.3) @ [0.45, 0.05, 0.5]
    )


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


@pytest.mark.parametrize("settings", [{"items": "DOK < 3"}, {"dif": 0.3, "dif_items": "DOK < 3"}])
def test_other_items_behind_the_same_filter_are_another_condition(settings, tmp_path):
    def ids_with(**columns):
        return ids(on_file(tmp_path / "in", {"a": {"share": 1, **settings}}, ITEMS.assign(**columns)))

    assert ids_with() == ids_with(WORDS=1) != ids_with(DOK=4 - ITEMS["DOK"])


def test_examinees_who_swap_subgroups_are_another_condition(tmp_path):
    first, second = (ids(small(simulees=examinees(tmp_path, list(sexes)))) for sexes in ("FFMM", "FMFM"))
    assert not first & second


@pytest.mark.parametrize(
    ("changes", "is_given"),
    [
        ({}, True),
        ({"subgroup.a.dif": 0.5}, False),
        ({"subgroup.a.items": "b > 0"}, False),
        ({"test.time_limit": 15}, False),
        ({"test.time_limit": 15, "test.out_of_time": "wrong"}, False),
    ],
)
def test_neighbours_give_no_consistency_where_more_than_theta_tells_them_apart(changes, is_given, out):
    subgroups = {"a": {"share": 0.5}, "b": {"share": 0.5}}
    study = small(simulees={"n": 5000}, test={"selector": "elr"}, subgroup=subgroups, timing=TIMING)
    estimate = consistency_of_neighbours(ResultsByDesign(run(study, out, set=changes)), 0)
    assert np.isfinite(estimate.value) == is_given


def test_the_pages_give_the_gap_from_the_largest_subgroup_and_the_share_out_of_time(results):
    rates = results.table("subgroups", max_items=15).set_index("subgroup")["expected_false_fail_rate"]
    gap = rates["focal"] - rates["reference"]
    assert f"focal · false_fail_rate {gap:.4f}" in page(results, design="max_items=15")
    low, high = sorted(results.simulees.groupby("max_items")["timed_out"].mean())
    said = re.search(r"Under the time limit, from ([\d.]+)% to ([\d.]+)% of", page(results, design=None))
    assert list(map(float, said.groups())) == pytest.approx([100 * low, 100 * high], abs=0.051)


def test_a_fixed_length_is_not_certain_under_a_time_limit(out):
    results = run(timed(300, stop="fixed", max_items=5, time_limit=[100, "none"]), out)
    assert results.summary["mean_length"].tolist() == [5, 5]
    assert "It is in doubt" in page(results, "mean_length>=5", design="time_limit=100")
    assert "it is 5 in every test" in page(results, "mean_length>=5", design="time_limit=none")


def test_a_false_fail_rate_rests_on_the_subgroups_own_masters(out):
    subgroups = {
        "most": {"share": 0.8, "theta": "normal(1, 1)"},
        "low": {"share": 0.2, "theta": "normal(-1.2, 1)"},
    }
    results = run(timed(1000, subgroups), out)
    masters = results.simulees.query("subgroup == 'low'")["true_class"].sum()
    assert f"rests on only {masters} of a subgroup's" in page(results, "false_fail_rate[low]<=0.99")


def test_the_page_counts_the_tests_that_end_in_time_and_comply(tmp_path, out):
    study = on_file(tmp_path / "in", ACCOMMODATED, rules=AREAS, n=200, time_limit=11)
    results = run(study | {"timing": TIMING}, out)
    in_time = 200 - results.simulees["timed_out"].sum()
    assert results.summary["blueprint_met_rate"].item() < 0.95
    assert f"Of the {in_time} that end in time, {in_time} do." in page(results)


def test_a_subgroup_without_simulees_leaves_the_lowest_impact_ratio_in_doubt(out):
    shares = {"b": {"share": 0.5}, "c": {"share": 0.49999}, "z": {"share": 0.00001}}
    results = run(timed(1000, shares), out)
    assert results.subgroups["n"].min() == 0
    choice = sweep.choose(results, "lowest_impact_ratio>=0.5")
    assert "None meets them beyond doubt" in str(choice)
    assert "too few to judge by" in str(choice)


def test_a_difference_from_a_few_who_are_all_alike_has_newcombes_interval(tmp_path, out):
    who = pd.DataFrame({"theta": [*np.linspace(-1, 1, 400), 5, 5, 5, 5], "sex": ["M"] * 400 + ["X"] * 4})
    study = small(simulees={"file": who, "n": 404, "columns": {"subgroup": "sex"}}, test={"selector": "elr"})
    results = run(study, out)
    comparison = sweep.compare(results, "subgroup=M")
    row, rate = comparison.table.iloc[-1], results.subgroups["error_rate"][0]
    below = stats.binomtest(round(400 * rate), 400).proportion_ci().low
    assert row["error_difference"] == pytest.approx(-rate)
    assert row["error_high"] == pytest.approx(-rate + np.hypot(1 - 0.025**0.25, rate - below), abs=0.002)
    assert row["error_se"] > rate
    assert np.isnan(row["length_se"])
    assert "too few to judge X by" in str(comparison)


def test_many_simulees_are_not_called_few(results):
    assert "too few" not in str(sweep.compare(results, "subgroup=reference"))
    assert "too few" not in str(sweep.choose(results, "error_rate[focal]<=0.2"))


def test_extra_time_is_spoken_of_only_under_a_time_limit(results, out):
    assert "1.5 times the usual" in page(results, design="max_items=10")
    assert "times the usual" not in page(run(small(test={"selector": "elr"}, subgroup=TWO), out))


def test_the_error_of_a_base_rate_allows_for_the_chance_size_of_each_subgroup(out):
    study = small(simulees={"n": 203}, test={"selector": "fi-bound", "max_items": 1}, subgroup=TWO)
    results = run(study | {"keep": "summary"}, out, set={"bank.draw": list(range(300))})
    for rows in (results.summary, *(rows for _, rows in results.subgroups.groupby("subgroup"))):
        stated = np.sqrt(np.square(rows["base_rate_mcse"]).mean())
        assert stated == pytest.approx(rows["base_rate"].std(), rel=0.25)


def test_a_pool_that_is_smaller_than_the_test_is_remarked_on():
    def notes(items):
        return " ".join(crossed(small(subgroup={"a": {"share": 1, "items": items}})).notes)

    assert "The pool of a is smaller than max_items" in notes("b > 1.2")
    assert "The pool" not in notes("b > 0")
