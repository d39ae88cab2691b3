"""The numbers in the report's warnings, against direct computation."""

import re

import numpy as np
import pytest

from sweep.analysis.designs import ResultsByDesign
from sweep.reporting.notices import _is_far, care_section, cautions
from tests.studies import run, small
from tests.sweep import direct


def notices(results):
    designs = ResultsByDesign(results)
    blocks = care_section(designs, cautions(designs)).blocks
    return [" | ".join(row) for block in blocks[:1] for row in block.frame.to_numpy()]


def test_each_notice_counts_its_designs_and_names_the_worst(tmp_path):
    test = {
        "selector": "fi-ability",
        "estimator": "mle",
        "exposure": "sympson-hetter",
        "exposure_cap": 0.15,
        "cut": [1.5, 3.5],
        "delta": 0.6,
        "max_items": [2, 40],
    }
    results = run(small(keep="paths", simulees={"n": 4000}, bank={"size": 200}, test=test), tmp_path)
    texts = notices(results)
    rows, cell = direct.simulees(tmp_path), ["cut", "max_items"]
    rows = rows.assign(bin=direct.bin_middles(rows["theta"]), at_bound=rows["theta_hat"].abs() == 6)
    paths = direct.published(tmp_path, "paths").merge(rows[["condition", "simulee", "bin"]])

    def assert_said(words, values):
        (text,) = (text for text in texts if words in text)
        assert f"| {len(values)} of 4 |" in text
        named = re.findall(r"cut = ([\d.]+), max_items = (\d+): \D*(\d+)%", text)
        worst = values.sort_values(ascending=False, kind="stable")[:1]
        assert named == [
            (str(cut), str(longest), f"{100 * value:.0f}") for (cut, longest), value in worst.items()
        ]

    means = rows.groupby(cell)[["forced", "at_bound", "error_rate"]].mean()
    assert_said("were forced", means["forced"][means["forced"] > 0.5])
    assert_said("at a bound", means["at_bound"][means["at_bound"] > 0.1])

    overall = paths.value_counts([*cell, "item"]).groupby(cell).max() / 4000
    n = rows[(rows["bin"] - rows["cut"]).abs() < 0.31].groupby([*cell, "bin"]).size()
    highest = paths.value_counts([*cell, "bin", "item"]).groupby([*cell, "bin"]).max()[n.index] / n
    near = (highest - 3 * np.sqrt(0.25 / n)).groupby(cell).max()
    assert_said("near the cut", near[near > 1.5 * overall])

    few = (4000 * means["error_rate"] < 10).sum()
    assert re.match(rf"Fewer than 10 simulees .* \| {few} of 4 \|", texts[-1])


def test_the_cautions_on_decisions_and_on_one_item(tmp_path):
    test = {
        "selector": "fi-bound",
        "cut": 1.2,
        "max_items": 4,
        "forced_decision": ["likelihood-ratio", "estimate"],
    }
    results = run(small(simulees={"n": 4000}, test=test, keep="paths"), tmp_path)
    rows, text = results.simulees.query("forced_decision == 'likelihood-ratio'"), " ".join(notices(results))
    discordant = ((rows["theta_hat"] >= 1.2) != rows["decision"]).mean()
    assert results.summary["discordant_rate"].tolist() == [pytest.approx(discordant), 0]
    assert discordant > 0.05
    assert (
        f"contradict them. | 1 of 2 | forced_decision = likelihood-ratio: {discordant:.0%} of simulees"
        in text
    )
    passed = results.summary["expected_pass_rate"][0]
    shares = f"{passed:.1%}, where the truth is {rows['true_class'].mean():.1%}"
    assert f"forced_decision = likelihood-ratio: {shares}" in text
    assert f": item {min(results.paths['item'], key=int)}, seen by 100%" in text


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ({"max_items": 3}, "were forced"),
        ({"max_items": 2, "estimator": "mle"}, "at a bound"),
        (
            {"exposure": "sympson-hetter", "exposure_cap": 0.02},
            "cap is missed, because the bank has too few items",
        ),
        ({"exposure": "none"}, "early everyone sees"),
        (
            {"exposure": "sympson-hetter", "max_items": 40, "delta": 0.6, "cut": 1.5, "exposure_cap": 0.15},
            "near the cut",
        ),
        ({"max_items": 60, "delta": 0.5}, None),
        ({"selector": "form", "form": "best", "stop": "fixed"}, None),
    ],
)
@pytest.mark.usefixtures("small_fits")
def test_notices_appear_only_where_due(test, words, tmp_path):
    test = {"selector": "fi-ability", "exposure": "randomesque", "group_size": 30} | test
    texts = notices(run(small(simulees={"n": 5000}, bank={"size": 200}, test=test), tmp_path))
    assert words in " ".join(texts) if words else not texts


def test_a_gap_in_the_pass_rate_that_luck_explains_is_no_caution():
    passed, base, errors = np.full(2, 0.6), np.full(2, 0.5), np.array([0.033, 0.034])
    assert _is_far(passed, base, errors).tolist() == [True, False]
