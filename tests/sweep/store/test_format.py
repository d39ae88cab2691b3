"""Released results stay readable."""

import shutil

import numpy as np
import pandas as pd
import pytest

import sweep
from cct import settings
from cct.kernel.structs import COLUMNS
from sweep.store import upgrade
from sweep.store.upgrade import Simulator
from tests.studies import FIXTURES, assert_same_tables, ids, run, small, tables
from tests.sweep import direct


@pytest.mark.parametrize("from_store", [False, True])
def test_a_format_1_folder_opens_whole(from_store, tmp_path):
    released = FIXTURES / "format-1/results"
    folder = shutil.copytree(released, tmp_path / "copy")
    if from_store:
        (folder / "store/published.json").unlink()
    results = sweep.load(folder)
    assert results.is_complete
    assert len(tables(released)) >= 8
    for name, table in tables(released).items():
        expected = table.drop(columns="part")
        pd.testing.assert_frame_equal(results.arrow(name).to_pandas()[expected.columns], expected)


def test_a_format_1_folder_keeps_its_ids_and_extends(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1/results", tmp_path / "copy")
    before = sweep.load(folder).summary
    after = run(FIXTURES / "format-1/study.toml", folder, set={"simulees.n": 50}).summary
    assert after["condition"].tolist() == before["condition"].tolist()
    assert (after["n"] == 50).all()
    assert_same_tables(
        folder, run(FIXTURES / "format-1/study.toml", tmp_path / "clean", set={"simulees.n": 50}).folder
    )


def test_a_format_1_folder_gives_the_newer_columns_and_every_answer(tmp_path):
    results = sweep.load(shutil.copytree(FIXTURES / "format-1/results", tmp_path / "copy"))
    summary = results.summary
    assert summary["false_pass_rate"].tolist() == pytest.approx((1 - summary["specificity"]).tolist())
    assert sweep.choose(results, ["false_fail_rate<=1"]).table["meets"].all()
    assert len(sweep.compare(results, "exposure=none").table) == 3
    assert "We simulated 4 conditions" in sweep.report(results).read_text("utf-8")


def test_a_format_1_folder_opens_from_its_tables_when_stored_work_is_lost(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1/results", tmp_path / "copy")
    whole = sweep.load(folder).summary
    min(folder.glob("store/rows/*")).unlink()
    summary = sweep.load(folder).summary
    assert summary["mean_length"].equals(whole["mean_length"])
    assert summary["false_pass_rate"].isna().all()


def test_a_cap_of_results_version_1_settles_no_limit(tmp_path):
    results = sweep.load(shutil.copytree(FIXTURES / "format-1/results", tmp_path / "copy"))
    assert results.summary.query("cap_met == True")["max_exposure"].min() > 0.5
    assert not sweep.choose(results, ["max_exposure<=0.5"]).table["meets"].any()


def test_prune_keeps_the_work_of_version_1_until_it_is_redone(tmp_path):
    study = FIXTURES / "format-1/study.toml"
    folder = shutil.copytree(FIXTURES / "format-1/results", tmp_path / "copy")
    old = set(folder.glob("store/[rtc]*/*.parquet"))
    run(study, folder, set={"simulees.n": 2})
    assert not sweep.prune(folder, yes=True).files
    run(study, folder)
    assert "120 simulees of an earlier release" in str(sweep.prune(folder, yes=True))
    assert not any(path.exists() for path in old)


def test_the_thetas_of_version_1_are_paired_as_independent_draws(tmp_path):
    results = sweep.load(shutil.copytree(FIXTURES / "format-1/results", tmp_path / "copy"))
    rows = results.simulees.pivot_table("length", "simulee", "exposure", observed=True)
    row = sweep.compare(results, "exposure=none").table.iloc[0]
    assert row["length_se"] == pytest.approx((rows["sympson-hetter"] - rows["none"]).sem())


@pytest.fixture
def second_release(tmp_path):
    return shutil.copytree(FIXTURES / "release-0.2.0", tmp_path / "copy") / "results"


@pytest.mark.parametrize("from_store", [False, True])
def test_a_folder_of_release_0_2_0_opens_whole(from_store, second_release):
    published = tables(second_release)
    if from_store:
        (second_release / "store/published.json").unlink()
    results = sweep.load(second_release)
    assert len(published) >= 9
    for name, table in published.items():
        expected = table.drop(columns=["part", "cap_met"], errors="ignore")
        pd.testing.assert_frame_equal(results.arrow(name).to_pandas()[expected.columns], expected)
    summary = results.summary.set_index("kind")
    assert results.sets["rate"].max() == summary.loc["passages", "max_set_exposure"]


def test_the_expected_columns_of_release_0_2_0_stay_means_of_p_wrong_and_pair_by_rows(second_release):
    rows = direct.simulees(second_release).merge(sweep.load(second_release).cells[["condition", "kind"]])
    (second_release / "store/published.json").unlink()
    results = sweep.load(second_release)
    assert results.summary[["expected_mean_length", "expected_pass_rate"]].isna().all(axis=None)
    passed = rows["decision"] == 1
    weights = {"error_rate": 1, "false_positive_share": passed, "false_fail_rate": ~passed / 0.5}
    for name, weight in weights.items():
        column = f"expected_{name}"
        wide = rows.assign(value=rows["p_wrong"] * weight).pivot(
            index="simulee", columns="kind", values="value"
        )
        plain = results.summary.set_index("kind").loc["plain"]
        se = direct.binned_sem(wide["plain"], rows.query("kind == 'plain'")["theta"], 0)
        assert plain[[column, f"{column}_mcse"]].tolist() == pytest.approx([wide["plain"].mean(), se])
        row = sweep.compare(results, "kind=plain", metric=column).table.query("kind == 'capped'").iloc[0]
        gaps = wide["capped"] - wide["plain"]
        found = row[[f"{column}_difference", f"{column}_se"]].tolist()
        assert found == pytest.approx([gaps.mean(), direct.paired_sem(gaps)], abs=1e-7), name


def test_what_release_0_2_0_counted_loosely_assures_nothing(second_release, tmp_path):
    summary = sweep.load(second_release).summary.set_index("kind")
    assert summary.loc["passages", "max_set_exposure"] > 0.5
    assert summary.loc[["capped", "passages"], "cap_met"].tolist() == [True, False]
    doubts = sweep.choose(second_release).table.set_index("kind")["doubt"].fillna("")
    assert ["blueprint_met_rate" in doubts[kind] for kind in ("shares", "passages")] == [True, False]
    assert sweep.export(second_release, tmp_path / "capped", design="kind=capped").files
    with pytest.raises(sweep.InputError, match="run the study again"):
        sweep.export(second_release, tmp_path / "passages", design="kind=passages")


@pytest.mark.parametrize("test", [{"curtail": 0.9}, {"exposure": "randomesque"}])
def test_a_test_that_has_changed_since_version_2_is_not_exported_from_it(test, out):
    run(small(test={"selector": "elr"} | test), out)
    results = sweep.load(out)
    assert len(results.summary) == 1
    results.run.conditions.simulator = Simulator(2)
    with pytest.raises(sweep.InputError, match="tests differ a little"):
        sweep.export(results, out.parent / "handoff")


def test_a_folder_of_release_0_2_0_keeps_its_ids_but_for_own_rules(second_release):
    """That release hashed an own rule's last bits, which differ between processors."""
    before = sweep.load(second_release).summary.set_index("kind")["condition"]
    now = ids(second_release.parent / "study.toml")
    assert len(now) == len(before)
    assert set(before) - now == {before["own"]}


def test_a_folder_of_release_0_2_0_extends(second_release, tmp_path):
    study, more = second_release.parent / "study.toml", {"simulees.n": 70}
    assert run(study, second_release, set=more).is_complete
    assert_same_tables(second_release, run(study, tmp_path / "clean", set=more).folder)


def test_the_sets_of_release_0_2_0_can_be_the_first_table_read(second_release):
    assert len(sweep.load(second_release).arrow("sets"))


def test_only_version_3_tests_a_files_examinees_in_a_random_order():
    assert [Simulator(version).shuffles_examinees for version in (1, 2, 3)] == [False, False, True]


def test_a_panel_is_routed_as_it_is_today_only_from_version_5():
    test = settings.TestSettings.parse(
        {"selector": "multistage", "panel": "panel.csv", "cut": 0, "max_items": 6}
    )
    assert [Simulator(version).gives_todays_test(test) for version in (4, 5)] == [False, True]


def test_version_2_audited_proportional_counts_loosely():
    test = {"selector": "elr", "cut": 0, "delta": 0.3, "max_items": 6, "blueprint": "rules.csv"}
    test = settings.TestSettings.parse(test | {"blueprint_counts": "proportional"})
    assert [Simulator(version).has_loose_audit(test, list) for version in (2, 3)] == [True, False]


def test_the_missed_areas_of_version_1_count_once():
    tally = upgrade.tally({"sums": np.zeros(3 * COLUMNS, np.int64), "areas_missed": np.array([4, 7])})
    assert tally.areas_missed.reshape(3, 2).sum(axis=0).tolist() == [4, 7]


@pytest.mark.parametrize("version", [2, 3])
def test_what_an_earlier_release_did_otherwise_is_said_and_settles_nothing(version, out):
    who = {"file": pd.DataFrame({"theta": range(-3, 3)}), "n": 5, "attempts": 2, "retake_gain": 1}
    results = sweep.load(run(small(test={"selector": "elr"}) | {"simulees": who}, out).folder)
    assert len(results.summary) == 1
    results.run.conditions.simulator = Simulator(version)
    choice = sweep.choose(results, ["consistency>=0.001"])
    for words in ("gained between attempts", "the first rows of its file"):
        assert (words in str(choice)) == (words in sweep.report(results).read_text("utf-8")) == (version == 2)
    assert ("consistency" in str(choice.table["doubt"][0])) == (version == 2)
