"""The report: its files, and the order of its page."""

import re
import shutil

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import sweep
from sweep.analysis.designs import ResultsByDesign
from sweep.reporting.roles import choose_roles
from sweep.text.paths import shortened
from tests import own_rules
from tests.studies import ROOT, crossed, ids, run, small
from tests.sweep.reporting.conftest import LIMIT


def test_every_figure_and_table_is_also_a_file(page_file):
    figures = {path.name: path.read_bytes()[:4] for path in (page_file.parent / "figures").iterdir()}
    for name in (
        "marginal-means",
        "variation",
        "length",
        "deviance",
        "error",
        "frontier",
        "theta-length",
        "theta-operating-characteristic",
        "exposure-histogram",
        "information",
        "trajectories",
    ):
        assert (figures[f"{name}.png"], figures[f"{name}.pdf"]) == (b"\x89PNG", b"%PDF")
    means = pd.read_csv(page_file.parent / "tables/marginal-means.csv").set_index("level")["mean_length"]
    summary = sweep.load(page_file.parents[1]).summary
    assert means["'=1+$\\frac{$"] == pytest.approx(
        summary.query("selector == 'elr'")["expected_mean_length"].mean()
    )


def test_figures_drawn_in_several_processes_are_the_same(page_file, tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.reporting.study_page.LARGE", 1)
    monkeypatch.setattr("sweep.reporting.images.usable_cores", lambda: 2)
    again = sweep.report(
        shutil.copytree(page_file.parents[1], tmp_path / "copy", ignore=lambda *_: ["report"]),
        require=LIMIT,
    )
    for image in again.parent.glob("figures/*.png"):
        assert (page_file.parent / "figures" / image.name).read_bytes() == image.read_bytes()


def test_one_condition_gets_a_report_that_replaces_only_our_files(page_file, tmp_path):
    folder = shutil.copytree(page_file.parents[1], tmp_path / "copy")
    (folder / "report/figures/mine.png").write_text("kept", "utf-8")
    page = sweep.report(run(small(test={"selector": "elr", "cut": 0}), folder))
    assert "We simulated 1 condition with" in page.read_text("utf-8")
    assert (folder / "report/figures/mine.png").exists()
    assert not (folder / "report/figures/frontier.png").exists()


def test_a_larger_unfinished_store_is_reported_as_partial(tmp_path):
    run(small(bank={"size": [50, 60]}, test={"max_items": range(5, 30)}, keep="summary"), tmp_path)
    next(tmp_path.glob("store/tallies/*")).unlink()
    (tmp_path / "store/published.json").unlink()
    assert "partial: 50 of 100 conditions" in sweep.report(tmp_path).read_text("utf-8")


def test_layout_follows_the_factors_unless_told(tmp_path):
    designs = ResultsByDesign(
        run(small(simulees={"n": 5}, bank={"size": [30, 40]}, test={"cut": [0, 1]}), tmp_path)
    )
    assert choose_roles(designs, None, None, None).factors == ["bank_size", "selector", "cut"]
    told = choose_roles(designs, "bank.size", None, "none")
    assert (told.x, told.color, told.panel) == ("bank_size", "selector", None)


def text_of(page):
    soup = BeautifulSoup(page.read_text("utf-8"), "html.parser")
    for unseen in soup(["script", "style"]):
        unseen.decompose()
    return soup


def test_the_answer_comes_first_and_the_provenance_last(page_file):
    page, results = text_of(page_file), sweep.load(page_file.parents[1])
    headings = [heading.text for heading in page("h2")]
    assert (headings[:3], headings[-2:]) == (["The answer", "Findings", "Take care"], ["Provenance", "Terms"])
    answers = [point.text for point in page.select(".answer p")]
    chosen = sweep.choose(results, LIMIT).table.groupby("within").first()
    for answer, row in zip(answers, chosen.itertuples(), strict=True):
        assert f"selector = {row.selector}, where {row.Index}. It is the shortest design that meets" in answer
        decimals = len(re.search(r"misclassify \d+\.(\d+)%", answer)[1])
        assert (
            f"{row.mean_length:.1f} items on average, and misclassify {row.error_rate:.{decimals}%}" in answer
        )


def test_each_method_and_column_on_the_page_is_explained_once(page_file):
    terms = [term.text for term in text_of(page_file)("dt")]
    assert terms == sorted(set(terms))
    assert {"selector", "error_rate", "max_exposure", "false_positive_share", "false_fail_rate"} <= set(terms)
    assert "timeout_rate" not in terms


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("error_rate<=0.01", "No design meets the limit (error rate at most 1%). The nearest is"),
        (None, "beyond doubt yet"),
    ],
)
def test_the_findings_do_not_recommend_what_is_not_sure(limit, words, out):
    results = run(small(), out)
    limit = limit or f"error_rate<={results.summary['expected_error_rate'].min() + 1e-3}"
    first = text_of(sweep.report(results, require=limit)).select_one(".answer p").text
    assert words in first
    assert "Use " not in first


@pytest.mark.usefixtures("no_figures")
def test_after_a_search_the_findings_give_its_winner_and_no_folder(tmp_path, out):
    shutil.copy(ROOT / "docs/example-bank.csv", tmp_path / "bank.csv")
    tune = {"require": ["error_rate<=0.15"], "vary": {"test.alpha": [0.05, 0.4]}}
    study = small(
        test={"selector": f"{own_rules.__file__}:mean_elr"}, tune=tune, report={"classes": ["no", "yes"]}
    )
    study["bank"] = {"file": tmp_path / "bank.csv", "scaling": 1.7}
    winner = sweep.tune(study, out, workers=0, quiet=True).table.iloc[0]
    pages = [text_of(sweep.report(out)), text_of(sweep.report(out, design=()))]
    assert "Use " not in text_of(sweep.report(out, require="error_rate<=0.01")).select_one(".answer").text
    run(study, out, set={"bank.file": tmp_path / "bank.csv"})
    pages.append(text_of(sweep.report(out)))
    for page in (pages[0], pages[2]):
        assert page.select_one(".answer p").text.startswith(
            f"Use alpha = {winner['alpha']:g}: it won a search"
        )
        assert (
            f"tested on {winner['n']:,} simulees that the search never saw"
            in page.select_one(".answer p").text
        )
    assert pages[0].select("#table-limits td")[-1].text == "Met"
    assert "It meets the limit error_rate <= 0.15, beyond doubt" in pages[1].text
    assert "the classes no and yes" in pages[1].text
    for page in pages:
        assert "read from bank.csv" in page.text
        assert "own_rules.py:mean_elr" in page.text
        assert not {tmp_path.name, "tests"} & set(re.findall(r"([^/\\\s]+)[/\\]", page.text))


def test_two_files_of_one_name_keep_the_folders_that_tell_them_apart():
    paths = ["/home/a/2024/bank.csv", r"C:\Users\a\2025\bank.csv", "/home/a/rules.py:mine", "data/other.csv"]
    assert shortened(paths) == dict(
        zip(paths, ["2024/bank.csv", "2025/bank.csv", "rules.py:mine"], strict=False)
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"scale": {"name": "T", "mean": 50}}, "report.scale: .* give a table such as"),
        ({"scale": {"name": "T", "mean": 50, "sd": 0}}, "report.scale: 0 is not allowed"),
        ({"classes": ["a", "a"]}, "its own name"),
        ({"classes": ["a", "b", "c"]}, "3 names for 2 classes"),
        ({"class": ["a", "b"]}, 'did you mean "classes"'),
    ],
)
def test_a_faulty_report_table_is_refused_before_any_work(table, message):
    with pytest.raises(sweep.InputError, match=message):
        crossed(small(report=table))


def test_the_report_table_changes_no_condition():
    assert ids(small(report={"classes": ["a", "b"]})) == ids(small())
