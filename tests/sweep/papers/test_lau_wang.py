"""The built-in study against the figures that the paper prints."""

import pandas as pd
import pytest

from sweep.analysis.designs import ResultsByDesign
from sweep.papers.catalogue import BUILT_IN_FOLDER
from sweep.papers.replication import replication_section
from tests.studies import run
from tests.sweep import direct, drawn

NAMES = {
    "none": "none",
    "sympson-hetter": "SH",
    "randomesque-discard": "RD",
    "fi-bound": "Fisher",
    "kl-bound": "KL",
}
FACTORS = ["exposure", "cut", "width", "pool", "info"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run("lau-wang", tmp_path_factory.mktemp("lau-wang"), set={"keep": "summary"})


@pytest.fixture(scope="module")
def ours(results):
    summary = results.summary
    return summary.assign(
        exposure=summary["exposure"].map(NAMES),
        info=summary["selector"].map(NAMES),
        width=2 * summary["delta"],
        pool=summary["bank_size"],
    )


def test_tables_1_to_3(ours):
    both = pd.read_csv(BUILT_IN_FOLDER / "lau-wang-tables-1-3.csv").merge(ours, on=FACTORS)
    assert len(both) == 48
    assert (both["mean_length"] / both["test_length"] - 1).abs().mean() < 0.06
    rates = {"type1": "false_positive_share", "type2": "false_negative_share", "total_error": "error_rate"}
    for theirs, our in ((name, f"expected_{counted}") for name, counted in rates.items()):
        assert ((both[theirs] - both[our]) ** 2).mean() ** 0.5 < 0.005, theirs


def test_table_5(results, ours):
    histogram = results.arrow("exposure_histogram").to_pandas()
    shares = histogram.assign(bin=histogram["bin"].clip(upper=6)).pivot_table(
        "share", "condition", "bin", "sum"
    )
    for factor, level, *printed in pd.read_csv(BUILT_IN_FOLDER / "lau-wang-table-5.csv").itertuples(
        index=False
    ):
        members = ours.loc[ours[factor].astype(str) == level, "condition"]
        assert shares.loc[members].mean().tolist() == pytest.approx(printed, abs=0.03), (factor, level)


@pytest.fixture(scope="module")
def section(results):
    return replication_section(ResultsByDesign(results))


@pytest.fixture(scope="module")
def measured(results, ours):
    """Each condition in the paper's terms, from the summary and the counts of items given."""
    summary = direct.published(results.folder, "summary").set_index("condition")
    items = direct.published(results.folder, "exposure")
    band = (items["count"] > 0).astype(int) + sum(10 * items["count"] >= k * items["n"] for k in range(1, 6))
    names = ["r_0", "r_0_.1", "r_.1_.2", "r_.2_.3", "r_.3_.4", "r_.4_.5", "r_.5_1"]
    measures = {
        "type1": summary["expected_false_positive_share"],
        "type2": summary["expected_false_negative_share"],
        "total_error": summary["expected_error_rate"],
        "pass_rate": summary["expected_pass_rate"],
        "test_length": summary["expected_mean_length"],
        **{name: (band == at).groupby(items["condition"]).mean() for at, name in enumerate(names)},
    }
    return ours.set_index("condition")[FACTORS].astype(str).join(pd.DataFrame(measures)).set_index(FACTORS)


def printed(name, keys):
    return pd.read_csv(BUILT_IN_FOLDER / f"lau-wang-{name}.csv", dtype=dict.fromkeys(keys, str)).set_index(
        keys
    )


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5])
def test_the_reports_tables_set_our_results_beside_the_papers(section, measured, number):
    if number <= 3:
        theirs = (
            printed("tables-1-3", FACTORS).query(f"table == {number}").drop(columns=["table", "fail_rate"])
        )
    else:
        theirs = printed(f"table-{number}", ["factor", "level"])
        measured = pd.concat({name: measured.groupby(name).mean() for name in FACTORS})
    ours = measured.loc[theirs.index, theirs.columns]
    parts = {" paper": theirs, " ours": ours, " difference": ours - theirs}
    expected = pd.concat([part.add_suffix(name) for name, part in parts.items()], axis=1)
    table = drawn.charts_and_tables(section)[1][f"paper-table-{number}"].set_index(theirs.index.names)
    direct.assert_same(table[expected.columns], expected)


def test_the_report_says_how_far_we_are_from_the_paper(section, measured):
    theirs = printed("tables-1-3", FACTORS)
    gaps = measured - theirs
    lengths, is_fitted = gaps["test_length"].abs() / theirs["test_length"], theirs["table"] == 3
    first, second, total = (gaps[["type1", "type2", "total_error"]] ** 2).mean() ** 0.5
    unfitted, fitted = section.findings
    assert unfitted.startswith("Not fitted")
    assert (
        f"Tables 1 and 2 are {lengths[~is_fitted].mean():.1%} from the paper's on average, over 32"
        in unfitted
    )
    assert f"Table 3 are {lengths[is_fitted].mean():.1%} from the paper's on average, over 16" in fitted
    assert f"are {first:.4f}, {second:.4f} and {total:.4f}," in fitted
    shares = drawn.charts_and_tables(section)[1]["paper-table-5"].filter(like="difference")
    assert f"Table 5 differ by {shares.abs().max().max():.3f} at most" in fitted
    assert "prediction" not in str(section.blocks)
