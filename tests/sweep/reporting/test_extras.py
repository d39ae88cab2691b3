"""The numbers in the sections for several cuts and for content, against direct computation."""

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.analysis.designs import ResultsByDesign
from sweep.reporting import sections
from sweep.reporting.roles import choose_roles
from tests.studies import run, small
from tests.sweep import direct, drawn
from tests.sweep.direct import assert_same

BANK = pd.DataFrame({"a": 1.5, "b": np.linspace(-2, 2, 60), "topic": ["x", "y", "z"] * 20})
CUTS, TARGETS = [-0.5, 0.7], {"x": 0.7, "y": 0.25, "z": 0.05}
TEST = {
    "cut": "none",
    "cuts": CUTS,
    "content": "x=70%, y=25%, z=5%",
    "content_column": "topic",
    "delta": [0.4, 0.6],
}
FACTORS = ["selector", "delta"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = small(keep="paths", test=TEST) | {"bank": {"file": BANK, "scaling": 1}}
    return run(study, tmp_path_factory.mktemp("extras"))


def blocks(section, results):
    designs = ResultsByDesign(results)
    return drawn.charts_and_tables(section(designs, choose_roles(designs, None, "selector", None)))


def averaged_share(rows, x, column):
    """By selector, with the mean of the conditions' own intervals."""
    each = {
        key: (own[column].mean(), direct.binned_sem(own[column], own["theta"]))
        for key, own in rows.groupby([*FACTORS, x])
    }
    each = pd.DataFrame(each).T.rename_axis([*FACTORS, x]).groupby(["selector", x]).mean()
    value, half = each[0], direct.Z * each[1]
    return direct.with_share_ends(value.to_frame("value"), half, rows.groupby([*FACTORS, x]).size().max())


def test_by_cut(results):
    charts, tables = blocks(sections.by_cut_section, results)
    simulees = direct.simulees(results.folder)
    rows = pd.concat(
        [
            simulees.assign(at_cut=cut, master=simulees["theta"] >= cut, passed=simulees["decision"] > at)
            for at, cut in enumerate(CUTS)
        ],
        ignore_index=True,
    )
    master, passed = rows["master"], rows["passed"]
    shares = pd.DataFrame(
        {
            "error_rate": master != passed,
            "false_positive_share": passed & ~master,
            "false_negative_share": master & ~passed,
            "false_pass_rate": passed[~master],
            "false_fail_rate": ~passed[master],
            "base_rate": master,
            "pass_rate": passed,
            "sensitivity": passed[master],
            "specificity": ~passed[~master],
            "ppv": master[passed],
            "npv": ~master[~passed],
        }
    ).astype(float)
    keys = [*FACTORS, "at_cut"]
    counted = rows[keys].join(shares).groupby(keys).mean()
    published = pd.read_parquet(results.folder / "by_cut").rename(columns={"cut": "at_cut"})
    published = published.merge(results.summary[["condition", *FACTORS]]).set_index(keys)
    assert_same(published[counted.columns], counted)
    names = [name for name in counted if name not in ("base_rate", "ppv", "npv")]
    twins = {name: published[f"expected_{name}"] for name in names}
    assert_same(tables["by-cut"].set_index(keys), counted.assign(**twins, csem=published["csem"]))
    for name, twin in twins.items():
        assert ((twin - published[name]).abs() < 4 * published[f"{name}_mcse"]).all(), name
    means = published.groupby(["selector", "at_cut"])[
        ["expected_error_rate", "expected_error_rate_mcse"]
    ].mean()
    value, se = (means[name] for name in means)
    expected = direct.with_share_ends(value.to_frame("value"), direct.Z * se, 300)
    assert_same(drawn.series(charts["by-cut-error-rate"].draw()), expected)


def test_content(results):
    charts, tables = blocks(sections.content_section, results)
    paths, keys = direct.published(results.folder, "paths"), [*FACTORS, "area"]
    paths["area"] = BANK["topic"].to_numpy()[paths["item"].astype(int) - 1]
    given = paths.value_counts([*keys, "simulee"]).unstack("area", fill_value=0).stack().rename("items")
    rows = given.reset_index().assign(share_without=lambda rows: 1.0 * (rows["items"] == 0))
    rows["theta"] = rows["simulee"].map(direct.simulees(results.folder).groupby("simulee")["theta"].first())
    expected = rows.groupby(keys)[["share_without"]].mean()
    expected["achieved"] = given.groupby(keys).sum() / given.groupby(FACTORS).sum()
    expected["target"] = expected.index.get_level_values("area").map(TARGETS)
    assert_same(tables["content"].set_index(keys), expected)
    off_target = (expected["achieved"] - expected["target"]).groupby(["selector", "area"]).mean()
    assert_same(
        drawn.series(charts["content-off-target"].draw()),
        off_target.to_frame("value").assign(low=np.nan, high=np.nan),
    )
    assert_same(
        drawn.series(charts["content-share-without"].draw()), averaged_share(rows, "area", "share_without")
    )


def test_the_marginal_means_leave_out_what_needs_one_cut(results):
    _, tables = blocks(sections.factor_section, results)
    assert list(tables["marginal-means"].filter(regex="_(rate|share)$")) == ["error_rate"]


@pytest.mark.parametrize("limits", [[1], [1, 60]])
def test_a_first_simulee_with_no_scored_item_has_no_trajectory(limits, tmp_path):
    test = {"selector": "elr", "time_limit": limits, "pretest_items": 10}
    timing = {"seconds": 60, "item_sd": 0.1, "speed_sd": 0.1}
    results = run(small(test=test, timing=timing, keep="paths"), tmp_path)
    assert ("Trajectories" in sweep.report(results).read_text("utf-8")) == (60 in limits)
