"""Marginal means, comparisons and choices."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sweep
from sweep.analysis import effects
from sweep.analysis.designs import ResultsByDesign
from sweep.text.tables import csv_text
from tests.studies import command, run, small
from tests.sweep import direct

STUDY = small(
    simulees={"n": 2000},
    test={
        "cut": [-1, 0.5],
        "max_items": {"short": 6, "long": 25},
        "selector": ["fi-bound", "elr", "fi-ability"],
    },
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(STUDY, tmp_path_factory.mktemp("analysis"))


@pytest.fixture(scope="module")
def lengths(results):
    rows = direct.twins(results)[["condition", "group", "mean_length"]].merge(results.cells, on="condition")
    return rows.pivot(index="group", columns=["selector", "cut", "max_items"], values="mean_length")


def test_differences_and_their_errors_are_those_of_paired_simulees(results, lengths):
    table = sweep.compare(results, "selector=fi-bound").table
    assert table["scope"].value_counts().to_dict() == {"cell": 8, "overall": 2}
    for row in table.itertuples():
        differences = lengths[row.selector] - lengths["fi-bound"]
        each = differences.mean(axis=1) if row.scope == "overall" else differences[row.cut, row.max_items]
        assert (row.length_difference, row.length_se) == pytest.approx((each.mean(), direct.sem(each)))
        if each.any():
            assert row.length_high == pytest.approx(each.mean() + 1.96 * direct.sem(each), abs=1e-4)
        else:
            assert row.length_high == pytest.approx(
                int(results.summary.query("max_items_label == @row.max_items")["max_items"].max())
                * (1 - 0.025 ** (1 / 2000))
            )


def test_marginal_means_allow_for_shared_simulees(results, lengths):
    means = effects.marginal_means(ResultsByDesign(results), ["mean_length"]).set_index("level")
    each = lengths["elr"].mean(axis=1)
    assert means.loc["elr", ["mean_length", "mean_length_se"]].tolist() == pytest.approx(
        [each.mean(), direct.sem(each)]
    )


@pytest.mark.parametrize(("levels", "draws"), [(2, 1), (3, 1), (8, 1), (3, 4)])
def test_a_swing_is_clear_only_beyond_bonferronis_margin_for_all_pairs(levels, draws, out, monkeypatch):
    test = {"selector": "elr", "max_items": list(range(5, 5 + levels))}
    designs = ResultsByDesign(run(small(bank={"draw": list(range(1, draws + 1))}, test=test), out))
    pairs = levels * (levels - 1) / 2
    distribution = stats.norm() if draws == 1 else stats.t(draws - 1)
    margin = distribution.isf(0.05 / 2 / pairs)
    gap = effects.swing(designs, "max_items", "mean_length").gap
    for errors, is_clear in ((0.999 * margin, False), (1.001 * margin, True)):
        noisier = gap._replace(se=gap.value / errors)
        monkeypatch.setattr(designs, "average", lambda *_, estimate=noisier: estimate)
        assert effects.swing(designs, "max_items", "mean_length").is_clear == is_clear


def test_without_rows_counted_errors_are_never_smaller_and_those_of_twins_are_the_same(results, tmp_path):
    without_rows = run(STUDY | {"keep": "summary"}, tmp_path)
    unpaired, paired = (
        sweep.compare(one, "selector=fi-bound", metric="forced_rate") for one in (without_rows, results)
    )
    np.testing.assert_allclose(
        *(one.table["forced_rate_difference"] for one in (unpaired, paired)), atol=1e-12
    )
    found, expected = (one.table["forced_rate_se"] for one in (unpaired, paired))
    assert (found >= expected * (1 - 1e-9)).all()
    assert found[0] > 1.2 * expected[0]
    assert ["unpaired" in str(one) for one in (unpaired, paired)] == [True, False]
    pd.testing.assert_frame_equal(
        *(sweep.compare(one, "selector=fi-bound").table for one in (without_rows, results))
    )


def test_draws_are_replicates(tmp_path):
    results = run(small(bank={"draw": [1, 2, 3, 4]}), tmp_path)
    wide = results.summary.pivot(index="bank_draw", columns="selector", values="expected_mean_length")
    each = wide["elr"] - wide["fi-bound"]
    row = sweep.compare(results, {"selector": "fi-bound"}).table.iloc[0]
    assert (row["length_difference"], row["length_se"]) == pytest.approx((each.mean(), each.sem()))
    assert row["length_high"] == pytest.approx(each.mean() + 3.1824 * each.sem(), abs=1e-4)
    chosen = sweep.choose(results).table.set_index("selector")
    assert chosen["mean_length_se"].to_dict() == pytest.approx(wide.sem().to_dict())


def test_variation_adds_up_to_all_with_two_factors(tmp_path):
    designs = ResultsByDesign(run(small(test={"max_items": [5, 10, 20]}), tmp_path))
    shares = effects.variation_explained(designs, ["mean_length"]).set_index("effect")["mean_length"]
    lengths = designs.results.summary.set_index("max_items")["expected_mean_length"]
    between = lengths.groupby("max_items").transform("mean").var() / lengths.var()
    assert (shares["max_items"], shares.sum()) == pytest.approx((between, 1))


def test_efficient_designs_are_those_that_nothing_beats(results):
    designs = ResultsByDesign(results)
    lengths, errors = designs.means("mean_length"), designs.means("error_rate")
    for members in designs.populations().values():
        beaten = {
            d
            for d in members
            for e in members
            if (lengths[e], errors[e]) < (lengths[d], errors[d]) and errors[e] <= errors[d]
        }
        assert beaten
        assert set(effects.efficient(designs, members)) == set(members) - beaten


@pytest.mark.parametrize("baseline", ["max_items=short", "test.max_items=6", " max_items = 6.0"])
def test_a_baseline_is_named_by_label_or_value(results, baseline):
    assert set(sweep.compare(results, baseline).table["max_items"]) == {"long"}


def test_choose_ranks_within_each_cut_and_marks_what_is_in_doubt(results):
    at_cut = results.summary.query("cut == 0.5 and max_items == 25").sort_values("expected_mean_length")
    best = at_cut.iloc[0]
    bound = best["expected_error_rate"] + best["expected_error_rate_mcse"]
    choice = sweep.choose(results, [f"error_rate<={bound}", "forced_rate<=0.99"])
    rows = choice.table.query("within == 'cut = 0.5'")
    meeting = at_cut.query(f"expected_error_rate <= {bound}")
    sure = meeting.query(f"expected_error_rate + 2.5 * expected_error_rate_mcse < {bound}")[:1]
    ranked = pd.concat([sure, meeting.drop(sure.index)])
    assert rows["mean_length"].tolist() == ranked["expected_mean_length"].tolist()
    shortest = rows.iloc[len(sure)]
    assert shortest["selector"] == best["selector"]
    assert "error_rate" in shortest["doubt"]
    assert shortest["n_to_settle"] >= 2000 * 1.96**2
    assert set(choice.table["within"]) == {"cut = -1", "cut = 0.5"}
    assert "(a share of all simulees)" in str(choice)


def test_choose_marks_a_lead_that_is_only_noise(tmp_path):
    test = {"selector": "elr", "theta_max": [6, 6.5]}
    table = sweep.choose(run(small(simulees={"responses": "independent"}, test=test), tmp_path)).table
    gap, se = np.ptp(table["mean_length"]), np.hypot(*table["mean_length_se"])
    assert gap < se
    assert table["doubt"].tolist() == ["leads", "trails"]


def test_a_rate_of_zero_is_not_taken_as_certain(tmp_path):
    table = sweep.choose(run(small(simulees={"theta": 3, "n": 50}), tmp_path), ["error_rate<=0.01"]).table
    assert (table["error_rate"] == 0).all()
    assert table["doubt"].str.contains("error_rate").all()


def test_choose_shows_the_nearest_when_none_qualifies(results):
    choice = sweep.choose(results, ["error_rate<=0.1%"])
    assert not choice.table["meets"].any()
    assert (
        choice.table.groupby("within")["error_rate"].first().tolist()
        == results.summary.groupby("cut")["expected_error_rate"].min().tolist()
    )
    assert "The nearest" in str(choice)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: sweep.compare(r, "selecter=elr"), 'did you mean "selector"'),
        (lambda r: sweep.compare(r, "selector=kl"), "Choose from: fi-bound, elr, fi-ability"),
        (lambda r: sweep.compare(r, "selector"), "KEY=VALUE"),
        (lambda r: sweep.compare(r, "cut=-1", metric="kapa"), 'did you mean "kappa"'),
        (
            lambda r: sweep.compare(r, "cut=-1", at="eror_rate=0.1", along="max_items"),
            'you mean "error_rate"',
        ),
        (lambda r: sweep.compare(r, "cut=-1", at="error_rate=5", along="max_items"), "is a share"),
        (lambda r: sweep.compare(r, "cut=-1", at="error_rate", along="max_items"), "error_rate=baseline"),
        (lambda r: sweep.compare(r, "cut=-1", at="error_rate=0.1"), "--at and --along go together"),
        (lambda r: sweep.compare(r, "cut=-1", at="kappa=0.7", along="max_items", metric="kappa"), "holds it"),
        (lambda r: sweep.choose(r, ["error<=0.1"]), "Choose from: mean_length"),
        (lambda r: sweep.choose(r, ["error_rate<=4"]), "is a share"),
        (lambda r: sweep.choose(r, ["error_rate"]), "in quotes"),
        (lambda r: sweep.report(r, color="bank"), "Choose from: selector"),
        (lambda r: sweep.choose(r.folder.with_name("analysis")), "Choose from: .*analysis0"),
    ],
)
def test_an_unknown_name_lists_what_exists(results, ask, message):
    with pytest.raises(sweep.InputError, match=message):
        ask(results)


def test_csv_prints_the_table_alone(results):
    done = command("compare", results.folder, "--baseline", "cut=-1", "--csv")
    table = pd.read_csv(io.StringIO(done.stdout))
    assert table["length_difference"].tolist() == pytest.approx(
        sweep.compare(results, "cut=-1").table["length_difference"].tolist()
    )


def test_text_stays_text_in_a_spreadsheet():
    frame = pd.DataFrame({"=name": ["=1+1", "-0.8", "@x", "a;=b", "+y", "plain"], "number": -1.5})
    cells = pd.read_csv(io.StringIO(csv_text(frame)), dtype=str)
    assert cells["'=name"].tolist() == ["'=1+1", "-0.8", "'@x", "a;'=b", "'+y", "plain"]
    assert set(cells["number"]) == {"-1.5"}


def test_with_cells_excluded_levels_are_averaged_over_those_they_share(tmp_path):
    exclusion = {"test": {"selector": "elr", "max_items": 25}}
    results = run(small(test={"max_items": [5, 25]}, exclude=[exclusion]), tmp_path)
    short = results.summary.query("max_items == 5").set_index("selector")["expected_mean_length"].to_dict()
    means = effects.marginal_means(ResultsByDesign(results), ["mean_length"]).query("factor == 'selector'")
    assert means.set_index("level")["mean_length"].to_dict() == pytest.approx(short)
