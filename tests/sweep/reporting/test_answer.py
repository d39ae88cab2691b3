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


def charts_and_tables(results, *require):
    designs = ResultsByDesign(results)
    roles = choose_roles(designs, None, None, None)
    return drawn.charts_and_tables(*study_page.sections_of(designs, roles, require))


def rows_of(page, table):
    """A table's cells as the browser shows them, by the name of each row."""
    rows = [row.split("\t") for row in page.locator(f"#table-{table} tbody tr").all_inner_texts()]
    found = {}
    for name, *cells in rows:
        found.setdefault(name.strip(), []).extend(map(str.strip, cells))
    return found


def findings_of(page):
    return page.locator("section", has_text="Findings").locator("li").all_text_contents()


@pytest.fixture(scope="module")
def drifted(tmp_path_factory):
    """Easier items pass more of both classes, which leaves the error rate nearly as it is."""
    test = {"selector": "elr", "cut": 0, "max_items": [8, 15]}
    study = small(simulees={"n": 400}, test=test, reality={"b_error": [0, -0.08]})
    return run(study, tmp_path_factory.mktemp("drifted"))


def test_a_departure_is_found_to_move_each_kind_of_error(drifted, opened):
    first, *_ = findings_of(opened(sweep.report(drifted)))
    rates = drifted.summary.groupby(drifted.summary["reality_b_error"].isna()).mean(numeric_only=True)
    for words, column, level in (
        ("non-masters who passed", "pass", "-0.08"),
        ("masters who failed", "fail", "0"),
    ):
        said = re.search(
            rf"of {words} is highest where reality_b_error is {level} \((.+?)%.+?\((.+?)%", first
        )
        ends = sorted(100 * rates[f"expected_false_{column}_rate"], reverse=True)
        assert list(map(float, said.groups())) == pytest.approx(ends, abs=0.051)


@pytest.mark.parametrize("holds_in_both", [False, True])
def test_a_recommendation_names_the_departure_that_breaks_it(holds_in_both, drifted, opened):
    rates = drifted.summary.query("max_items == 15")["expected_false_pass_rate"]
    limit = f"false_pass_rate<={0.9 if holds_in_both else rates.mean()}"
    page = opened(sweep.report(drifted, require=[limit, "mean_length>=8.01"]))
    answers = page.locator(".answer p").all_inner_texts()
    answer, verdict = answers[0 if holds_in_both else 1], page.locator("#table-limits td").nth(1).inner_text()
    assert answers[0].startswith("No design") == (verdict != "Met") != holds_in_both
    own = opened(sweep.report(drifted, design="max_items=15", require=limit)).inner_text(".answer")
    assert answer.startswith("Use max_items = 15")
    for text in (answer, own):
        assert ("but not where reality_b_error = -0.08" in text) != holds_in_both


def test_rings_keep_to_the_limits_and_to_one_bank_and_the_choice_is_marked(out):
    study = small(
        simulees={"n": 1000}, bank={"size": [40, 90]}, test={"selector": "elr", "max_items": [3, 6, 12, 24]}
    )
    summary = (results := run(study, out)).summary.rename(
        columns={"expected_mean_length": "x", "expected_error_rate": "y"}
    )
    bound = summary["y"].median()
    charts, tables = charts_and_tables(results, f"error_rate<={bound}")
    figure, meeting = charts["frontier"].draw(), summary.query("y <= @bound")
    clouds = drawn.panels(figure, "misses", "point")
    assert list(clouds) == ["cut = 0.2, bank_size = 40", "cut = 0.2, bank_size = 90"]
    assert sorted(drawn.marks(figure, "efficient", "point")["x"]) == pytest.approx(sorted(meeting["x"]))
    assert sorted(tables["efficient-designs"]["error_rate"]) == pytest.approx(sorted(meeting["y"]))
    chosen = sweep.choose(results, f"error_rate<={bound}").table["mean_length"][0]
    ((x, text),) = drawn.marks(figure, "chosen", "text")[["x", "text"]].to_numpy()
    assert (x, text) == (pytest.approx(chosen), "← chosen")
    figure = charts_and_tables(results, "error_rate<=0.001")[0]["frontier"].draw()
    assert drawn.marks(figure, "chosen", "text")["text"].item() == "← nearest"


def test_the_verdicts_name_the_limit_that_no_design_meets(drifted, opened):
    rows = rows_of(opened(sweep.report(drifted, require=["error_rate<=0.9", "mean_length<=2"])), "limits")
    assert {limit: cells[1] for limit, cells in rows.items()} == {
        "error rate at most 90%": "Met",
        "mean length at most 2 items": "Missed",
    }


def test_an_estimate_has_the_digits_that_tell_it_from_its_bound():
    verdict = Verdict(Limit.parse("error_rate<=0.08"), Status.BROKEN, False, "", 0.080012, 0.08001, 0.08002)
    (table,) = verdict_table([("", verdict)], Wording())
    assert table.frame["estimate"].item() == "8.001%"


def test_a_baseline_counts_once_and_not_under_a_factor_that_it_lacks(out, opened):
    kinds = {"form": {"test.selector": "form", "test.form": "best"}, "adaptive": {"test.selector": "elr"}}
    study = small(test={"alpha": np.linspace(0.02, 0.3, 14)}, factor={"kind": kinds})
    del study["test"]["selector"]
    summary = (results := run(study, out)).summary
    page = opened(file := sweep.report(results))
    means = pd.read_csv(file.parent / "tables/marginal-means.csv", keep_default_na=False)
    means = means.set_index(["factor", "level"])["mean_length"]
    lengths = summary.dropna(subset="alpha").sort_values("alpha")["expected_mean_length"]
    assert means["alpha"].tolist() == pytest.approx(lengths.tolist())
    assert means["all", ""] == pytest.approx(summary["expected_mean_length"].mean())
    (said,) = (text for text in findings_of(page) if "longest where alpha" in text)
    assert f"0.02 ({lengths.max():.1f} items), and shortest at 0.3 ({lengths.min():.1f} items)" in said
    shown = rows_of(page, "marginal-means")["alpha · 0.02"][1].split()[0]
    assert float(shown) == pytest.approx(lengths.max(), abs=0.0051)
    printed = re.search(r"alpha +0.02 +([\d.]+)", _short_table(results, summary))[1]
    assert printed == f"{summary.query('alpha == 0.02')['mean_length'].item():.2f}"


def test_a_screeners_pages_use_its_classes_and_ask_for_no_items(out, opened):
    bank = ROOT / "docs/example-bank.csv"
    study = small(test={"selector": "elr", "cut": 1}, report={"classes": ["well", "ill"]})
    study |= {"bank": {"file": bank, "scaling": 1.7}}
    study |= {"subgroup": {"young": {"share": 0.5}, "old": {"share": 0.5}}}
    row = (results := run(study, out)).summary.iloc[0]
    pages = [opened(sweep.report(results, design=design)) for design in ("chosen", None)]
    answer = pages[0].inner_text(".answer")
    assert f"{row['expected_sensitivity']:.1%} of those who are truly ill (its sens" in answer
    assert f"{row['expected_specificity']:.1%} of those who are truly well (its spec" in answer
    for page in pages:
        assert not re.search("master|more item", page.inner_text("body"))
        assert rows_of(page, "inputs") == {bank.name: [hashlib.sha256(bank.read_bytes()).hexdigest()]}
    assert "truly ill simulees classified as well (false_fail_rate)" in pages[1].inner_text(
        "#table-subgroups"
    )


def test_a_designs_figures_add_up_and_lead_to_the_tables(out, opened):
    study = small(simulees={"n": 1500}, test={"selector": "elr"})
    study |= {"subgroup": {"young": {"share": 0.5}, "old": {"share": 0.5}}}
    row = (results := run(study, out)).summary.iloc[0]
    page = opened(sweep.report(results, design=row["condition"], require="max_exposure<=0.5"))
    _, estimate, _, _, counted = rows_of(page, "accuracy")["error_rate"]
    (_, false_passes), (false_fails, _) = rows_of(page, "confusion").values()
    assert float(false_passes) + float(false_fails) == pytest.approx(float(counted), abs=1.6e-4)
    assert [float(estimate), float(counted)] == pytest.approx(
        row[["expected_error_rate", "error_rate"]].tolist(), abs=5.1e-5
    )
    assert f"table summary, where condition is {row['condition']}" in page.inner_text("#table-accuracy")
    passed = rows_of(page, "subgroups")["share of simulees who passed (pass_rate)"][3::4]
    ratios = map(float, rows_of(page, "subgroups")["impact ratio"][::4])
    assert min(ratios) == pytest.approx(min(map(float, passed)) / max(map(float, passed)), abs=3e-4)
    needed = [int(cells[-1]) for cells in rows_of(page, "to-write").values()]
    assert min(needed) > 0


def test_each_file_that_was_read_has_its_checksum(out, tmp_path):
    files = {name: tmp_path / name for name in ("bank.xlsx", "form.csv")}
    pd.DataFrame({"id": list("abc"), "a": 1.5, "b": [-1, 0, 1]}).to_excel(files["bank.xlsx"], index=False)
    files["form.csv"].write_text("item\na\nc\n")
    study = small(test={"selector": "form", "form": [files["form.csv"], "best"], "max_items": 2})
    study |= {"bank": {"file": f"{files['bank.xlsx']}#Sheet1", "scaling": 1}}
    study["simulees"] = {"file": pd.DataFrame({"theta": [-1.0, 0.5, 1]})}
    found = run(study, out).record.files
    assert sorted(found.values()) == sorted(
        hashlib.sha256(file.read_bytes()).hexdigest() for file in files.values()
    )


@pytest.mark.parametrize("selector", ["elr-true", "fi-bound"])
def test_the_page_says_where_one_level_makes_every_result_a_count(selector, out):
    page = text_of(sweep.report(run(small(test={"selector": ["elr", selector]}), out)))
    assert ("All results here are counted" in page.select_one("#table-take-care").text) == (
        selector == "elr-true"
    )


def test_a_distribution_is_not_explained_as_an_error_rate(out, opened):
    study = small(bank={"c": "beta(19.8, 79.2)"}, test={"selector": "elr", "stop": "fixed"})
    page = opened(sweep.report(run(study, out)))
    assert "beta(19.8, 79.2)" in page.inner_text("body")
    assert "beta" not in (terms := page.locator(".terms dt").all_inner_texts())
    assert "error_rate" in terms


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
