"""One design's page: how it is named, its numbers against direct computation, and its files."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sweep
from sweep.analysis.consistency import consistency_of_neighbours
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.lookup import design_named
from sweep.reporting import design_page
from sweep.reporting.images import finished
from tests.studies import ROOT, command, run, small
from tests.sweep import direct, drawn
from tests.sweep.reporting.conftest import SCALE

BANK = pd.read_csv(ROOT / "docs/example-bank.csv")
RULES = pd.DataFrame([("few", "Number", "Item", "content == 'data'", "0%", "25%")])
STUDY = small(keep="paths", simulees={"n": 2000}, report=SCALE, reality={"careless": [0.1, 0]})
STUDY["bank"] = {"file": BANK, "scaling": 1.7}
STUDY["test"] |= {
    "blueprint": RULES.set_axis(["CONSTRAINT_ID", "TYPE", "WHAT", "CONDITION", "LB", "UB"], axis=1)
}
STUDY["test"] |= {"blueprint_mode": "audit"}
WAIVED = "blueprint_met_rate>=0"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(STUDY, tmp_path_factory.mktemp("design"))


class Page:
    def __init__(self, results, named, *require):
        self.designs = ResultsByDesign(results)
        self.chosen = design_named(self.designs, named)
        sections = list(design_page.sections_of(self.designs, self.chosen, list(map(Limit.parse, require))))
        self.charts, self.tables = drawn.charts_and_tables(*sections)
        self.text = str([block for one in sections for block in one.blocks if not hasattr(block, "name")])
        self.rows = results.table("simulees", condition=self.chosen.condition)


@pytest.fixture(scope="module")
def page(results):
    return Page(results, "selector=elr", "max_exposure<=0.3", "mean_length<=99")


def test_a_design_is_named_by_its_levels_or_its_id(results, page):
    ids = results.summary.query("selector == 'elr'").set_index("reality_careless")["condition"]
    assert page.chosen.condition == ids[0]
    for named in (ids[0.1], ids[0.1][:6], {"test.selector": "elr", "reality.careless": 0.1}):
        assert design_named(page.designs, named).condition == ids[0.1]
    for named, message in (
        ((), r"2 designs could be meant; add --design KEY=VALUE for selector \(fi-bound; elr\)$"),
        ("selector=erl", 'did you mean "elr"'),
        ("0123456789abcdef", "no finished design matches"),
        ([ids[0], "selector=fi-bound"], "no finished design matches"),
    ):
        with pytest.raises(sweep.InputError, match=message):
            design_named(page.designs, named)


def test_the_chosen_design_is_the_one_that_the_limits_leave(results, page):
    plain = results.summary.query("reality_careless == 0").sort_values("expected_mean_length")
    shorter, longer = plain.itertuples()
    between = (shorter.expected_mean_length + longer.expected_mean_length) / 2
    for limit, row in (("mean_length<=99", shorter), (f"mean_length>={between}", longer)):
        assert design_named(page.designs, "chosen", [limit, WAIVED]).condition == row.condition
    with pytest.raises(sweep.InputError, match="is chosen under the limits"):
        design_named(page.designs, "chosen", ["mean_length<=1", WAIVED])
    with pytest.raises(sweep.InputError, match=r"2 designs could be meant.*or give --require"):
        design_named(page.designs, "chosen")


def test_the_design_in_words(page):
    for words in (
        "the classes negative and positive, with the cut at theta = 0.2 (T = 52)",
        "at most 15 items",
        "The selector is elr (the expected log-likelihood ratio",
        "indifference region reaches ±0.3",
        "with alpha = 0.05",
        "It misses the limit max_exposure <= 0.3, beyond doubt: its estimate is 1,",
        "It meets the limit mean_length <= 99, beyond doubt",
    ):
        assert words in page.text
    assert "at random" not in page.text


def test_accuracy_with_intervals(page, results):
    table, rows = page.tables["accuracy"].set_index("result"), page.rows
    row = results.summary.set_index("condition").loc[page.chosen.condition]
    assert table.loc["false_pass_rate", "estimate"] == pytest.approx(row["expected_false_pass_rate"])
    assert table.loc["ppv", "estimate"] == pytest.approx(rows["true_class"][rows["decision"] == 1].mean())
    rate, se = row[["expected_error_rate", "expected_error_rate_mcse"]]
    expected = [rate, *direct.share_ends(rate, direct.Z * se, 2000)]
    assert table.loc["error_rate"].iloc[1:4].tolist() == pytest.approx(expected, abs=1e-6)
    shares = pd.crosstab(rows["true_class"], rows["decision"], normalize=True)
    assert table.loc["error_rate", "counted"] == pytest.approx(shares.loc[0, 1] + shares.loc[1, 0])
    assert table.loc["sensitivity", "counted"] == pytest.approx(shares.loc[1, 1] / shares.loc[1].sum())
    assert np.isnan(table.loc["ppv", "counted"])
    np.testing.assert_allclose(page.tables["confusion"][["decided negative", "decided positive"]], shares)


def test_the_consistency_of_neighbours_is_that_of_a_retake(out):
    designs = ResultsByDesign(
        run(small(simulees={"n": 60_000, "attempts": 2}, test={"selector": "elr"}), out)
    )
    neighbours, retakes = consistency_of_neighbours(designs, 0), designs.mean([0], "consistency")
    assert neighbours.se < 0.0025
    assert neighbours.value == pytest.approx(retakes.value, abs=3 * np.hypot(neighbours.se, retakes.se))


def test_the_interval_of_neighbours_is_clopper_and_pearsons_for_their_pairs(out):
    results = run(small(simulees={"n": 1001}, test={"selector": "elr"}), out)
    decisions = results.simulees.sort_values("theta")["decision"].tolist()
    agreeing = sum(decisions[first] == decisions[first + 1] for first in range(0, 1000, 2))
    share, interval = agreeing / 500, stats.binomtest(agreeing, 500).proportion_ci(0.95, "exact")
    expected = share, np.sqrt(share * (1 - share) / 500), interval.low, interval.high
    assert tuple(consistency_of_neighbours(ResultsByDesign(results), 0)) == pytest.approx(expected)


def test_curves_are_its_own_and_on_the_reporting_scale(page):
    bins = page.rows.groupby((page.rows["theta"] // 0.2 * 0.2 + 0.1).round(1))
    for name, column in (("pass-rate", "decision"), ("mean-length", "length")):
        figure = finished(page.charts[f"theta-{name}"], page.designs.wording.scale)
        points, expected = drawn.marks(figure, "series", "point"), bins[column].mean()[bins.size() >= 10]
        np.testing.assert_allclose(points[["x", "y"]], np.c_[50 + 10 * expected.index, expected])
        assert drawn.marks(figure, "cut", "rule")["x"].item() == 52
        assert {layer["encoding"]["x"]["title"] for layer in figure["spec"]["layer"]} == {"T"}
        assert "title" not in figure


def test_the_distribution_of_lengths(page):
    drawn_bars = drawn.marks(page.charts["lengths"].draw(), "bar", "rect")
    bars = {round((bar.x + bar.x2) / 2): bar.y for bar in drawn_bars.itertuples()}
    assert bars == pytest.approx(page.rows["length"].value_counts(normalize=True).to_dict())
    *most, last = np.percentile(page.rows["length"], [5, 25, 50, 75, 95], method="inverted_cdf")
    assert f"percentiles are {', '.join(map(str, most))} and {last}." in page.text


def test_what_the_departure_does(page, results):
    rows = direct.twins(results).query("selector == 'elr'")
    lengths = rows.pivot(index="group", columns="reality_careless", values="mean_length")
    (row,) = page.tables["departures"].to_dict("records")
    changes = lengths[0.1] - lengths[0]
    assert (row["departure"], row["mean_length"]) == (
        "reality_careless = 0.1",
        pytest.approx(lengths[0.1].mean()),
    )
    assert row["mean_length change"] == pytest.approx(changes.mean())
    assert row["mean_length change_se"] == pytest.approx(direct.sem(changes))


def test_the_items_against_the_cap_and_the_blueprint(page, results):
    paths = results.table("paths", condition=page.chosen.condition)
    rates = paths["item"].value_counts() / 2000
    top = page.tables["exposure"].set_index("item")[:15]
    assert top["rate"].tolist() == pytest.approx(rates[:15].tolist())
    assert top["minus cap"].tolist() == pytest.approx((rates[top.index] - 0.3).tolist())
    figure = page.charts["exposure"].draw()
    assert drawn.marks(figure, "cap", "rule")["y"].item() == 0.3
    steps = drawn.marks(figure, "rate", "area")
    assert np.repeat(steps["y"][:-1], np.diff(steps["x"]).astype(int))[
        : len(rates)
    ].tolist() == pytest.approx(rates.tolist())
    tests = paths["item"].map(BANK.set_index("id")["content"]).eq("data").groupby(paths["simulee"])
    broken = (tests.sum() > tests.size() / 4).mean()
    assert page.tables["blueprint"]["violation_rate"].item() == pytest.approx(broken)
    assert f"Of its 2,000 tests, {round(2000 * (1 - broken)):,} meet every rule" in page.text


def test_writing_what_it_advises_brings_exposure_under_the_cap(page, results, out, small_fits):
    seen = results.table("paths", condition=page.chosen.condition)["item"].value_counts()
    items = BANK.assign(rate=BANK["id"].map(seen).fillna(0) / 2000)
    items = items.assign(used=items["rate"] > 0, never_used=items["rate"] == 0)
    band = pd.cut(50 + 10 * items["b"], [-np.inf, 30, 40, 45, 50, 55, 60, 70, np.inf], right=False)
    cells = items.groupby(["content", band], observed=True)
    expected, new = cells[["used", "never_used"]].sum(), []
    for key, own in cells:
        over = own[own["rate"] > 0.3].sort_values("rate", ascending=False)
        more = next(more for more in range(99) if over["rate"].sum() <= 0.3 * (len(over) + more))
        expected.loc[key, "more_needed"] = more
        new += np.resize(over.index, more).tolist()
    table = page.tables["bank-use"]
    assert (
        page.tables["to-write"]["more_needed"].tolist() == sorted(filter(None, expected["more_needed"]))[::-1]
    )
    assert table[expected.columns].to_numpy().tolist() == expected.to_numpy().tolist()
    assert table.query("area == 'algebra'")["difficulty"].tolist()[:2] == ["30 to 40", "40 to 45"]
    assert f"It would take {len(new)} more items" in page.text

    written = BANK.loc[[*BANK.index, *new]].drop(columns="id").reset_index(drop=True)
    capped = small(
        simulees={"n": 2000}, test={"selector": "elr", "exposure": "sympson-hetter", "exposure_cap": 0.3}
    )
    capped["bank"] = {"file": {"before": BANK, "after": written}, "scaling": 1.7}
    before, after = run(capped, out).summary["mean_length"] / page.rows["length"].mean()
    assert 0.95 < after < 1.05 < before
    assert "needs no more items" in Page(sweep.load(out), "bank.file=after").text
    assert "It would take" in Page(sweep.load(out), "bank.file=after", "max_exposure<=0.2").text
    assert "a little over it" not in Page(sweep.load(out), "bank.file=after", "max_exposure<=0.4").text


@pytest.mark.usefixtures("no_figures")
def test_pages_stay_beside_each_other_and_go_out_of_date_together(out):
    results = run(small(), out)
    pages = [sweep.report(out, design=id) for id in results.summary["condition"]]
    assert [page.name for page in pages] == [f"design-{id}.html" for id in results.summary["condition"]]
    pages.append(sweep.report(out))
    files = set((out / "report").rglob("*.*"))
    sweep.report(out, design="selector=elr")
    assert set((out / "report").rglob("*.*")) == files > set(pages)
    assert not any("out of date" in page.read_text("utf-8") for page in pages)
    run(small(simulees={"n": 400}), out)
    assert set((out / "report").rglob("*.*")) == {*pages, out / "report/files.json"}
    sweep.report(out, design="selector=elr")
    assert ["out of date" in page.read_text("utf-8") for page in pages] == [True, False, True]
    pages[1].write_text("edited", "utf-8")
    with pytest.raises(sweep.InputError, match="is in the way"):
        sweep.report(out, design="selector=elr")


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    "changes",
    [
        {"test.cut": "none", "test.cuts": [-0.5, 0.5], "bank.draw": [1, 2], "keep": "summary"},
        {
            "simulees.theta": "grid(-1, 1, 0.5)",
            "bank.model": "grm",
            "test.selector": "form",
            "test.form": "best",
        },
        {"simulees.n": 1, "bank.areas": "x=0.5, y=0.5", "test.content": "proportional"},
    ],
)
def test_other_kinds_of_design_have_both_pages(changes, out):
    run(small(test={"selector": "elr"}), out, set=changes)
    for design in ((), None):
        text = sweep.report(out, design=design).read_text("utf-8")
        assert "Its tests have" in text
        assert " nan" not in text


def test_an_unknown_design_exits_2(results):
    done = command("report", results.folder, "--design", "selector=none")
    assert (done.returncode, "unknown level of selector" in done.stderr) == (2, True)


def test_a_departure_is_never_taken_unasked(results, out):
    designs, rows = ResultsByDesign(results), results.summary.set_index("reality_careless")
    only_if_careless = (
        f"mean_length>={(rows.loc[0, 'mean_length'].max() + rows.loc[0.1, 'mean_length'].max()) / 2}"
    )
    assert design_named(designs, ["chosen", "reality.careless=0.1"], [only_if_careless, WAIVED])
    with pytest.raises(sweep.InputError, match="is chosen under the limits"):
        design_named(designs, "chosen", [only_if_careless, WAIVED])
    always = ResultsByDesign(run(small(reality={"careless": [0.1, 0.2]}), out))
    with pytest.raises(sweep.InputError, match=r"for reality_careless \(0.1; 0.2\)"):
        design_named(always, "selector=elr")


def test_several_cuts_and_draws(out):
    study = small(bank={"draw": [1, 2]}, test={"cuts": [[0], [0.5], [-0.5, 0.7]], "selector": "elr"})
    del study["test"]["cut"]
    results = run(study, out)
    page = Page(results, "cuts=[-0.5,0.7]")
    assert [page.designs.label(one, ["cuts"]) for one in range(2)] == ["cuts = 0", "cuts = 0.5"]
    rows = results.table("simulees", cuts="-0.5, 0.7")
    shares = [(rows["decision"] > at).mean() for at in range(2)]
    by_cut = results.by_cut.groupby("cut")[["pass_rate", "expected_pass_rate"]].mean()
    assert by_cut["pass_rate"].tolist() == pytest.approx(shares)
    assert page.tables["by-cut"]["pass_rate"].tolist() == pytest.approx(by_cut["expected_pass_rate"].tolist())


def test_neighbours_are_not_alike_under_a_leak(out):
    study = small(simulees={"n": 600}, test={"selector": "elr"}, reality={"leak_share": [0, 0.1]})
    designs = ResultsByDesign(run(study, out))
    assert [np.isnan(consistency_of_neighbours(designs, one).value) for one in range(2)] == [False, True]


def test_a_searchs_winner_is_not_mistaken_for_the_study_as_written(out, tmp_path):
    study = small(tune={"require": ["error_rate<=0.15"], "vary": {"test.alpha": [0.1, 0.4]}})
    winners = sweep.tune(study, out, workers=0, quiet=True).table.set_index("selector")
    designs = ResultsByDesign(sweep.load(out))
    found = design_named(designs, "selector=elr").design
    assert designs.settings.at[found, "alpha"] == winners.at["elr", "alpha"]
    assert designs.label(found, designs.factors) == "selector = elr"
    (untuned,) = run(study, out, set={"test.selector": "elr"}).summary["condition"]
    with pytest.raises(sweep.InputError, match=f"the winner of sweep tune is in .*tuned.*--design {untuned}"):
        sweep.export(out, tmp_path / "handoff", require="error_rate<=0.5")
    assert sweep.export(out, tmp_path / "handoff", design=untuned).condition == untuned


@pytest.mark.usefixtures("no_figures")
def test_a_file_whose_model_is_given_is_not_called_generated(out):
    bank = {"file": BANK[["a", "b"]], "scaling": 1, "model": "2pl"}
    text = sweep.report(
        run(small(test={"selector": "elr"}) | {"bank": bank}, out), design="chosen"
    ).read_text("utf-8")
    assert ("They follow the 2pl model" in text, "were generated" in text) == (True, False)
