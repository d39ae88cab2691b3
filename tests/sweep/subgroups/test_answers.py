"""What the answers, the pages and the export say of subgroups."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sweep
from sweep.analysis.consistency import consistency_of_neighbours
from sweep.analysis.designs import ResultsByDesign
from tests.studies import run, small
from tests.sweep.subgroups.studies import (
    ACCOMMODATED,
    AREAS,
    ITEMS,
    TIMING,
    TWO,
    on_file,
    timed,
)
from tests.sweep.test_assurances import page

pytestmark = pytest.mark.usefixtures("no_figures")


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
    said = page(results, design=None)
    assert f"the share of masters who failed is {gap:.2g} percentage points above that of reference" in said
    assert re.search(r"that of reference \(standard error [\d.]+\)\. Subgroups whose thetas differ", said)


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
    assert f"focal · share of masters who failed (false_fail_rate) {gap:.4f}" in page(
        results, design="max_items=15"
    )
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
