"""What the top of a page says is true, in the user's words, and agrees with the tables under it."""

import hashlib
import re
from dataclasses import replace
from types import SimpleNamespace

import altair
import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.analysis.choosing import Leader
from sweep.analysis.conditional import averaged, by_theta
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.verdicts import Status, Verdict
from sweep.cli.closing import _short_table
from sweep.design.study import Wording
from sweep.reporting import study_page
from sweep.reporting.findings import scenario_outcome, worst_first
from sweep.reporting.roles import choose_roles
from sweep.reporting.words import limit_text, meaning, verdict_table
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


@pytest.mark.parametrize("drifted_is", list(Status))
def test_a_recommendation_names_the_departure_that_breaks_it(drifted_is, drifted, opened):
    rates = drifted.summary.query("max_items == 15")["expected_false_pass_rate"]
    bound = {Status.MET: 0.9, Status.IN_DOUBT: rates.max() + 1e-4, Status.BROKEN: rates.mean()}[drifted_is]
    limit = f"false_pass_rate<={bound}"
    page = opened(sweep.report(drifted, require=[limit, "mean_length>=8.01"]))
    first, second = page.locator(".answer p").all_inner_texts()
    verdict = page.locator("#table-limits td").nth(1).inner_text()
    assert first.startswith("No design") == (verdict != "Met") == (drifted_is is not Status.MET)
    answer = first if drifted_is is Status.MET else second
    assert answer.startswith("Use max_items = 15, where cut = 0, reality_b_error = 0.")
    assert "Add --robust" in page.inner_text("section")
    assert page.locator("#table-limits tr.amiss").count() == (drifted_is is Status.BROKEN)
    without, drift = "That holds without a departure from the model", "where reality_b_error = -0.08"
    result = f"the share of non-masters who passed is {100 * rates.max():.3g}%"
    caveat = {
        Status.MET: "Its tests",
        Status.IN_DOUBT: f"{without}. It is in doubt {drift}.",
        Status.BROKEN: f"{without}, but not {drift} ({result}).",
    }[drifted_is]
    own = opened(sweep.report(drifted, design="max_items=15", require=limit)).inner_text(".answer")
    for text in (answer, own):
        assert f"beyond doubt. {caveat}" in text


def test_a_scenario_is_named_by_its_level_alone(out):
    levels = {"none": {}, "leak": {"reality.leak_share": 0.1}}
    designs = ResultsByDesign(run(small(test={"selector": "elr"}, factor={"departure": levels}), out))
    assert list(designs.populations()) == [f"cut = 0.2, departure = {level}" for level in levels]


def test_a_missed_limit_comes_before_one_in_doubt():
    doubtful = Verdict(Limit.parse("error_rate<=0.1"), Status.IN_DOUBT, True, "", 0.1, 0.09, 0.11)
    leaders = {"sure": ([], True), "doubtful": ([doubtful], True), "missed": ([doubtful], False)}
    leaders = {name: Leader(0, found, 0.025, is_possible) for name, (found, is_possible) in leaders.items()}
    assert list(worst_first(SimpleNamespace(leaders=leaders))) == ["missed", "doubtful", "sure"]


def test_rings_keep_to_the_limits_and_to_one_bank_and_the_choice_is_marked(out):
    # The best bank is in the middle, where only its being chosen brings it into the first figure.
    bank, test = {"size": [40, 200, 60]}, {"selector": "elr", "max_items": [3, 6, 12, 24]}
    summary = (results := run(small(simulees={"n": 1000}, bank=bank, test=test), out)).summary
    summary = summary.rename(columns={"expected_mean_length": "x", "expected_error_rate": "y"})
    bound = summary["y"].median()
    limit, meeting = f"error_rate<={bound}", summary.query("y <= @bound")
    charts, tables = charts_and_tables(results, limit)
    figure = charts["frontiers"].draw()
    clouds = drawn.panels(figure, "misses", "point")
    assert list(clouds) == [f"cut = 0.2, bank_size = {size}" for size in (200, 40, 60)]
    assert sorted(drawn.marks(figure, "efficient", "point")["x"]) == pytest.approx(sorted(meeting["x"]))
    assert sorted(tables["efficient-designs"]["error_rate"]) == pytest.approx(sorted(meeting["y"]))
    assert drawn.marks(figure, "y limit", "rule")["y"].tolist() == pytest.approx([bound] * 3)
    chosen = sweep.choose(results, limit).table.iloc[0]
    ((x, text, panel),) = drawn.marks(charts["frontier"].draw(), "chosen", "text")[
        ["x", "text", "panel"]
    ].values
    assert (x, text, panel) == (
        pytest.approx(chosen["mean_length"]),
        "← chosen",
        "cut = 0.2, bank_size = 200",
    )
    assert "← chosen" in results.figures(require=limit)["frontier"].to_json(ensure_ascii=False)
    explorer = study_page.explorer_section(
        designs := ResultsByDesign(results), choose_roles(designs, None, None, None), [Limit.parse(limit)], []
    )
    assert len(explorer.blocks[0].content["efficient"]) == len(meeting)
    for missed_or_doubtful in (0.001, summary["y"].min() + 1e-5):
        figure = charts_and_tables(results, f"error_rate<={missed_or_doubtful}")[0]["frontier"].draw()
        assert drawn.marks(figure, "chosen", "text")["text"].item() == "← nearest"


def test_a_robust_figure_begins_with_the_scenario_that_binds(out):
    results = run(small(test={"selector": "elr"}, reality={"careless": [0, 0.4, 0.05]}), out)
    designs = ResultsByDesign(results, robust=True)
    sections = study_page.sections_of(designs, choose_roles(designs, None, None, None), ["error_rate<=0.9"])
    chart = drawn.charts_and_tables(*sections)[0]["frontier"]
    marked = drawn.marks(chart.draw(), "chosen", "text")["panel"]
    assert marked.tolist() == [f"cut = 0.2, reality_careless = {level}" for level in (0.4, 0)]
    assert "miss a limit in some scenario" in chart.caption
    page = text_of(sweep.report(results, design="chosen", require="error_rate<=0.9", robust=True))
    assert "tables are of the scenario reality_careless = 0." in page.select_one(".answer").text


def test_no_scenario_is_called_hardest_for_a_limit_that_binds_only_in_one_that_was_not_run(drifted):
    designs, limit = ResultsByDesign(drifted, robust=True), Limit.parse("error_rate<=0.9")
    not_run = Verdict(replace(limit, scenario="another"), Status.BROKEN, False, "", np.nan, np.nan, np.nan)
    assert "hardest" not in scenario_outcome(designs, 0, [not_run])
    assert "hardest" in scenario_outcome(designs, 0, designs.verdicts(0, [limit]))


def test_the_verdicts_name_the_limit_that_no_design_meets(drifted, opened):
    page = opened(sweep.report(drifted, require=["error_rate<=0.9", "mean_length<=2"]))
    rows = rows_of(page, "limits")
    assert "The nearest is max_items = 8. It falls short, as the mean length is " in page.inner_text(
        ".answer"
    )
    assert {limit: cells[1] for limit, cells in rows.items()} == {
        "error rate at most 90%": "Met",
        "mean length at most 2 items": "Missed",
    }


def test_limits_and_results_are_worded_with_the_right_sign_and_class():
    signs = {"<": "below", "<=": "at most", ">": "above", ">=": "at least"}
    for sign, words in signs.items():
        assert limit_text(Limit.parse(f"sensitivity{sign}0.8"), Wording()) == f"sensitivity {words} 80%"
    wording = Wording(classes=["well", "ill"])
    for column, words in {
        "false_positive_share": "simulees who are classified as ill and are truly well",
        "false_negative_share": "simulees who are classified as well and are truly ill",
        "false_pass_rate": "truly well simulees classified as ill",
        "false_fail_rate": "truly ill simulees classified as well",
    }.items():
        assert meaning(column, wording) == f"The share of {words}."


@pytest.mark.parametrize("counted", [0.29, 0.35])
def test_a_count_over_a_limit_that_a_cap_meets_is_explained(counted):
    verdict = Verdict(Limit.parse("max_exposure<=0.3"), Status.MET, True, "", counted, 0.2, 0.4)
    (table,) = verdict_table([("", verdict)], Wording())
    assert ("calibrated cap" in table.caption) == (counted > 0.3)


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
    assert (
        re.search(r"all +([\d.]+)", _short_table(results, summary))[1]
        == f"{summary['mean_length'].mean():.2f}"
    )


def test_a_baseline_counts_once_under_the_factors_that_it_has(out, opened):
    test = {"selector": "elr", "stop": ["sprt", "fixed"], "alpha": [0.01, 0.1, 0.3], "max_items": [15, 40]}
    study = small(test=test, subgroup={"young": {"share": 0.5}, "old": {"share": 0.5}})
    summary = (results := run(study, out)).summary
    assert len(summary) == 2 * (3 + 1)
    page, tables = opened(sweep.report(results)), charts_and_tables(results)[1]
    short, long = summary.groupby("max_items")["expected_mean_length"].mean()
    assert any(
        f"40 ({long:.1f} items), and shortest at 15 ({short:.1f}" in text for text in findings_of(page)
    )
    means = tables["marginal-means"].query("factor == 'max_items'")["mean_length"]
    assert means.tolist() == pytest.approx([short, long])
    assert sorted(tables["subgroups"]["alpha"].isna()) == [False] * 12 + [True] * 4
    assert [name for name in rows_of(page, "subgroups") if "fixed" in name and "0." in name] == []
    fixed = [name for name in page.locator("#designs tbody th").all_inner_texts() if "fixed" in name]
    assert (len(fixed), any("0." in name for name in fixed)) == (2, False)
    bins = results.exposure_histogram.drop_duplicates(["condition", "bin"]).query("bin == 10")
    busiest = summary.join(bins.set_index("condition")["share"], on="condition")
    shown = tables["exposure-histogram"].set_index(["factor", "level"])["[.9, 1]"]
    for factor in ("alpha", "max_items"):
        assert shown[factor].tolist() == pytest.approx(busiest.groupby(factor)["share"].mean().tolist())
    designs = ResultsByDesign(results)
    curve = averaged(designs, by_theta(designs), ["theta"], "mean_length").set_index("theta")["value"]
    at_cut = results.conditional.drop_duplicates(["condition", "theta_low"]).query("0.19 < theta_low < 0.21")
    assert curve[0.3] == pytest.approx(at_cut["mean_length"].mean())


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
    assert ("are the expected_ columns of the table summary" in page.section.text) == (selector == "fi-bound")
    assert ("All results here are counted" in page.select_one("#table-take-care").text) == (
        selector == "elr-true"
    )


def test_a_distribution_is_not_explained_as_an_error_rate(out, opened):
    study = small(bank={"c": "beta(19.8, 79.2)"}, test={"selector": "elr", "stop": "fixed"})
    page = opened(sweep.report(run(study, out)))
    assert "beta(19.8, 79.2)" in page.inner_text("body")
    assert "beta" not in (terms := page.locator(".terms dt").all_inner_texts())
    assert "error_rate" in terms


def test_odd_names_stay_text_in_figures_and_captions(out, tmp_path):
    odd = "</script><b>\\"
    levels = {odd: {"bank.size": 40}, "other": {"bank.size": 50}}
    wording = {"scale": {"name": 'T\\"', "mean": 50, "sd": 10}, "classes": ["low", "high\\"]}
    study = small(factor={"number": {"a": {"test.max_items": 5}, "b": {}}, "pool": levels}, report=wording)
    results = run(study, out)
    captions = text_of(sweep.report(results)).select("#table-efficient-designs caption")
    assert captions[0].text.endswith(odd)
    figures = results.figures()
    assert "</script><b>" not in figures["frontier"].to_html()
    figures["theta-operating-characteristic"].save(tmp_path / "a.svg")
    assert "high\\" in (tmp_path / "a.svg").read_text("utf-8")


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
