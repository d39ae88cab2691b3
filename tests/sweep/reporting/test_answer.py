"""What the top of a page says is true, in the user's words, and agrees with the tables under it."""

import hashlib
import re

import altair
import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.verdicts import Status, Verdict
from sweep.cli.closing import _short_table
from sweep.design.study import Wording
from sweep.reporting import study_page
from sweep.reporting.roles import choose_roles
from sweep.reporting.words import verdict_table
from tests.studies import ROOT, run, small
from tests.sweep import drawn
from tests.sweep.reporting.test_report import text_of

pytestmark = pytest.mark.usefixtures("no_figures")


def parts(results, *require):
    designs = ResultsByDesign(results)
    sections = list(study_page.sections_of(designs, choose_roles(designs, None, None, None), require))
    by_title = {section.title: section.blocks for section in sections}
    return by_title["The answer"][0].texts, by_title["Findings"][0].texts, *drawn.charts_and_tables(*sections)


@pytest.fixture(scope="module")
def drifted(tmp_path_factory):
    """Easier items pass more of both classes, which leaves the error rate nearly as it is."""
    test = {"selector": "elr", "cut": 0, "max_items": [8, 15]}
    study = small(simulees={"n": 400}, test=test, reality={"b_error": [0, -0.08]})
    return run(study, tmp_path_factory.mktemp("drifted"))


def test_a_departure_is_found_to_move_each_kind_of_error(drifted):
    _, (first, *_), _, _ = parts(drifted)
    rates = drifted.summary.groupby(drifted.summary["reality_b_error"].isna()).mean(numeric_only=True)
    found = re.findall(r"moves the share of (non-masters who passed|masters who failed) by ([\d.]+)", first)
    assert first.startswith("reality_b_error")
    assert [float(gap) for _, gap in found] == pytest.approx(
        100 * np.ptp(rates[["expected_false_pass_rate", "expected_false_fail_rate"]], axis=0), abs=0.051
    )


@pytest.mark.parametrize("holds_in_both", [False, True])
def test_a_recommendation_names_the_departure_that_breaks_it(holds_in_both, drifted):
    rates = drifted.summary.query("max_items == 15")["expected_false_pass_rate"]
    limit = f"false_pass_rate<={0.9 if holds_in_both else rates.mean()}"
    answers, _, _, tables = parts(drifted, limit, "mean_length>=8.01")
    answer = answers[0 if holds_in_both else 1]
    assert answers[0].startswith("No design") == (tables["limits"]["verdict"][0] != "Met") != holds_in_both
    page = text_of(sweep.report(drifted, design="max_items=15", require=limit)).select_one(".answer").text
    assert answer.startswith("Use max_items = 15")
    for text in (answer, page):
        assert ("but not where reality_b_error = -0.08" in text) != holds_in_both


def test_rings_keep_to_the_limits_and_to_one_bank_and_the_choice_is_marked(out):
    study = small(
        simulees={"n": 1000}, bank={"size": [40, 90]}, test={"selector": "elr", "max_items": [3, 6, 12, 24]}
    )
    summary = (results := run(study, out)).summary.rename(
        columns={"expected_mean_length": "x", "expected_error_rate": "y"}
    )
    bound = summary["y"].median()
    *_, charts, tables = parts(results, f"error_rate<={bound}")
    figure, meeting = charts["frontier"].draw(), summary.query("y <= @bound")
    clouds = drawn.panels(figure, "misses", "point")
    assert list(clouds) == ["cut = 0.2, bank_size = 40", "cut = 0.2, bank_size = 90"]
    assert sorted(drawn.marks(figure, "efficient", "point")["x"]) == pytest.approx(sorted(meeting["x"]))
    assert sorted(tables["efficient-designs"]["error_rate"]) == pytest.approx(sorted(meeting["y"]))
    chosen = sweep.choose(results, f"error_rate<={bound}").table["mean_length"][0]
    ((x, text),) = drawn.marks(figure, "chosen", "text")[["x", "text"]].to_numpy()
    assert (x, text) == (pytest.approx(chosen), "← chosen")
    figure = parts(results, "error_rate<=0.001")[2]["frontier"].draw()
    assert drawn.marks(figure, "chosen", "text")["text"].item() == "← nearest"


def test_the_verdicts_name_the_limit_that_no_design_meets(drifted):
    *_, tables = parts(drifted, "error_rate<=0.9", "mean_length<=1")
    assert tables["limits"][["limit", "verdict"]].to_numpy()[:2].tolist() == [
        ["error rate at most 90%", "Met"],
        ["mean length at most 1 items", "Missed"],
    ]


def test_an_estimate_has_the_digits_that_tell_it_from_its_bound():
    verdict = Verdict(Limit.parse("error_rate<=0.08"), Status.BROKEN, False, "", 0.080012, 0.08001, 0.08002)
    (table,) = verdict_table([("", verdict)], Wording())
    assert table.frame["estimate"].item() == "8.001%"


def test_a_baseline_counts_once_and_not_under_a_factor_that_it_lacks(out):
    kinds = {"form": {"test.selector": "form", "test.form": "best"}, "adaptive": {"test.selector": "elr"}}
    study = small(test={"alpha": np.linspace(0.02, 0.3, 14)}, factor={"kind": kinds})
    del study["test"]["selector"]
    summary = (results := run(study, out)).summary
    _, found, _, tables = parts(results)
    means = tables["marginal-means"].set_index(["factor", "level"])["mean_length"]
    lengths = summary.dropna(subset="alpha").sort_values("alpha")["expected_mean_length"]
    assert means["alpha"].tolist() == pytest.approx(lengths.tolist())
    assert means["all", ""] == pytest.approx(summary["expected_mean_length"].mean())
    (said,) = (text for text in found if text.startswith("alpha"))
    assert f"mean length by {np.ptp(means['alpha']):.1f} items" in said
    printed = re.search(r"alpha +0.02 +([\d.]+)", _short_table(results, summary))[1]
    assert printed == f"{summary.query('alpha == 0.02')['mean_length'].item():.2f}"


def test_a_screeners_pages_use_its_classes_and_ask_for_no_items(out):
    study = small(test={"selector": "elr", "cut": 1}, report={"classes": ["well", "ill"]})
    study |= {"bank": {"file": ROOT / "docs/example-bank.csv", "scaling": 1.7}}
    study |= {"subgroup": {"young": {"share": 0.5}, "old": {"share": 0.5}}}
    row = (results := run(study, out)).summary.iloc[0]
    pages = [text_of(sweep.report(results, design=design)) for design in ("chosen", None)]
    assert f"{row['expected_sensitivity']:.1%} of those who are truly ill (its sens" in pages[0].text
    assert f"{row['expected_specificity']:.1%} of those who are truly well (its spec" in pages[0].text
    for page in pages:
        assert not re.search("master|more item", page.text)
        name, checksum = page.select_one("#table-inputs tbody").text.split("csv")
        stored = (out / "store/inputs" / f"{checksum.strip()}.parquet").read_bytes()
        assert (name.strip(), hashlib.sha256(stored).hexdigest()[:32]) == ("example-bank.", checksum.strip())


def test_a_distribution_is_not_explained_as_an_error_rate(out):
    study = small(bank={"c": "beta(19.8, 79.2)"}, test={"selector": "elr", "stop": "fixed"})
    page = text_of(sweep.report(run(study, out)))
    assert "beta(19.8, 79.2)" in page.text
    assert "beta" not in [term.text for term in page("dt")]


def test_the_figures_can_be_restyled_and_saved(drifted, tmp_path):
    figures = drifted.figures()
    assert {"frontier", "theta-error", "information"} < figures.keys()
    assert isinstance(figures["frontier"], altair.FacetChart)
    figures["frontier"].configure_axis(labelColor="#123456").properties(title="Mine").save(tmp_path / "a.svg")
    assert re.search("#123456.*Mine", (tmp_path / "a.svg").read_text("utf-8"))
    lengths = pd.DataFrame(drifted.figures("max_items=8")["lengths"].to_dict()["datasets"].popitem()[1])
    assert (lengths["y"].sum(), lengths["end"].max()) == pytest.approx((1, 8.45))


def test_a_robust_answer_quotes_the_scenario_that_binds(out):
    results = run(small(test={"selector": "elr"}, reality={"leak_share": [0, 0.5]}), out)
    worst = results.summary["expected_error_rate"].max()
    for design in (None, "reality.leak_share=0"):
        page = text_of(sweep.report(results, design=design, require="error_rate<=0.15", robust=True))
        said = re.search(
            r"0\.5, which is the hardest .* misclassify ([\d.]+)%", page.select_one(".answer").text
        )
        assert float(said[1]) == pytest.approx(100 * worst, abs=0.051)
        assert "One random draw of a departure" in page.select_one("#table-limits").text
