"""Comparisons at one value of a result, such as one error rate."""

import io
import math

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.analysis import effects, equal_accuracy
from sweep.analysis.designs import ResultsByDesign
from tests.studies import command, run, small

BANK = {
    "file": pd.DataFrame({"a": np.linspace(1, 2, 90), "b": np.arange(90) * 7 % 30 / 10 - 1.5}),
    "scaling": 1,
}
# As a user would try them: some levels lie close together.
ALPHAS = [0.3, 0.22, 0.21, 0.2, 0.15, 0.1, 0.05]


def against_a_fixed_test(seed=7, n=20_000, alphas=ALPHAS, **top):
    rules = {"form": {"test.stop": "fixed", "test.max_items": 14}, "sprt": {"test.max_items": 60}}
    test = {"selector": "fi-bound", "cut": 0.2, "delta": 0.3, "alpha": alphas}
    return {"seed": seed, "simulees": {"n": n}, "bank": BANK, "test": test, "factor": {"rule": rules}} | top


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(against_a_fixed_test(), tmp_path_factory.mktemp("curves"))


@pytest.mark.parametrize("lengths", [[5, 9], [5, 6, 6.1, 9, 14, 30], [4, 40, 400]])
def test_a_power_law_is_read_exactly(lengths):
    lengths = np.array(lengths, float)
    errors = 0.3 * lengths**-0.5
    reading = equal_accuracy.read_curve(lengths, errors, lengths, errors / 50, 0.11)
    length = (0.3 / 0.11) ** 2
    assert (reading.value, reading.by_target) == pytest.approx((length, -2 * length / 0.11))
    # Were all lengths, or all errors, a hundredth larger.
    assert (reading.by_y @ lengths, reading.by_x @ errors) == pytest.approx((length, 2 * length))


def test_a_cliff_does_not_drag_the_reading_off_its_neighbours():
    lengths, errors = np.array([4.9, 7.1, 9.6, 13.5, 25.3]), np.array([0.1207, 0.1126, 0.1094, 0.1081, 0.041])
    reading = equal_accuracy.read_curve(lengths, errors, lengths, errors / 300, 0.1095)
    assert np.log(reading.value) == pytest.approx(
        np.interp(-np.log(0.1095), -np.log(errors), np.log(lengths))
    )


def test_a_design_that_was_left_out_lies_on_the_curve(results, tmp_path):
    left_out = results.summary.query("alpha == 0.15").iloc[0]
    others = run(against_a_fixed_test(alphas=[one for one in ALPHAS if one != 0.15]), tmp_path)
    at = f"error_rate={left_out['expected_error_rate']}"
    row = sweep.compare(others, "rule=form", at=at, metric="mean_length,rmse").table.iloc[-1]
    assert abs(row["rmse_at"] - left_out["rmse"]) < 3 * row["rmse_at_se"] < 0.05 * left_out["rmse"]
    assert row["length_at"] == pytest.approx(left_out["expected_mean_length"], rel=0.01)


def test_the_misfit_is_how_far_the_difference_moves_without_each_design_beside_the_target(tmp_path):
    alphas = [0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05]

    def compared(kept):
        study = against_a_fixed_test(n=3000, alphas=kept, keep="summary")
        return sweep.compare(run(study, tmp_path), "rule=form", at="error_rate=baseline")

    def row(kept):
        return compared(kept).table.iloc[-1]

    whole = row(alphas)
    errors = sweep.load(tmp_path).summary.query("stop == 'sprt'")["expected_error_rate"]
    before = (errors > whole["at_error_rate"]).sum()
    without = [
        row([other for other in alphas if other != alpha]) for alpha in alphas[before - 2 : before + 2]
    ]
    assert len(without) == 4
    shifts = [other["length_difference"] - whole["length_difference"] for other in without]
    assert whole["length_misfit"] == pytest.approx(math.hypot(*shifts))
    assert whole["length_misfit"] > whole["length_se"]
    two = compared([0.3, 0.05])
    assert math.isnan(two.table["length_misfit"].iloc[-1])
    assert "too few designs to tell how well they fit" in str(two)
    assert "A misfit is" in str(compared(alphas))


def test_the_baselines_own_value_is_a_target(results):
    form = results.summary.query("stop == 'fixed'").iloc[0]
    comparison = sweep.compare(results, "rule=form", at="error_rate=baseline")
    row, given = comparison.table.iloc[-1], f"error_rate={form['expected_error_rate']}"
    at_number = sweep.compare(results, "rule=form", at=given, along="alpha").table.iloc[-1]
    assert (row["at_error_rate"], row["baseline_length"]) == (form["expected_error_rate"], 14)
    assert row["length_difference"] == pytest.approx(at_number["length_at"] - 14)
    assert row["pass_rate_difference"] == pytest.approx(
        at_number["pass_rate_at"] - form["expected_pass_rate"]
    )
    assert "the baseline's own error_rate, read off curves along alpha" in str(comparison)
    assert "use --at error_rate=baseline" in at_number["out_of_reach"]


def test_each_design_of_a_baseline_with_a_curve_is_a_target(tmp_path):
    test = {"selector": ["fi-bound", "kl-bound"], "max_items": 60, "alpha": [0.3, 0.2, 0.1, 0.05]}
    results = run(small(simulees={"n": 3000}, test=test) | {"bank": BANK}, tmp_path)
    table = sweep.compare(results, "selector=fi-bound", at="error_rate=baseline").table
    cells, base = table[1:], results.summary.query("selector == 'fi-bound'")
    assert cells["alpha"].tolist() == ["0.3", "0.2", "0.1", "0.05"]
    assert cells["at_error_rate"].tolist() == base["expected_error_rate"].tolist()
    assert table["length_difference"][0] == pytest.approx(cells["length_difference"].mean())
    assert table["pairs"][0] == cells["out_of_reach"].isna().sum() >= 2


@pytest.mark.parametrize("at", ["error_rate=baseline", "mean_length=baseline", "kappa=0.8"])
def test_levels_with_the_same_results_differ_by_nothing(at, tmp_path):
    test = {
        "selector": "fi-bound",
        "estimator": ["eap", "mle"],
        "max_items": 40,
        "alpha": [*ALPHAS, 0.01, 0.001],
    }
    table = sweep.compare(
        run(small(simulees={"n": 2000}, test=test) | {"bank": BANK}, tmp_path), "estimator=eap", at=at
    ).table
    assert table["pairs"][0] >= (7 if "baseline" in at else 1)
    assert table.filter(regex="^(length|error|pass_rate)_(difference|se|misfit)$").abs().max(axis=None) < 1e-9


def test_a_column_in_which_higher_is_better_keeps_its_efficient_designs(results):
    design = results.summary.query("alpha == 0.15").iloc[0]
    row = sweep.compare(results, "rule=form", at=f"kappa={design['kappa']}").table.iloc[-1]
    assert (
        abs(row["length_at"] - design["mean_length"]) < 2 * row["length_at_se"] < 0.2 * design["mean_length"]
    )
    designs = ResultsByDesign(results)
    front = designs.means("kappa")[effects.efficient(designs, range(len(designs)), "kappa")]
    assert len(front) > 4
    assert (np.diff(front) > 0).all()


def test_a_distant_design_with_few_simulees_does_not_blunt_a_reading(tmp_path):
    def reading(alphas):
        study = against_a_fixed_test(alphas=alphas) | {
            "simulees": {"n": 100, "precision": {"mean_length": 0.1}}
        }
        results = run(study, tmp_path)
        row = sweep.compare(results, "rule=form", at="mean_length=9").table.iloc[-1]
        return row["error_at"], row["error_at_se"], results.summary.query("stop == 'sprt'")["n"].min()

    (value, se, fewest), (wider, wider_se, fewer) = reading(ALPHAS), reading([0.45, *ALPHAS])
    assert fewer <= fewest / 4
    assert (wider, wider_se) == pytest.approx((value, se), abs=se / 4)


def test_reading_one_way_and_then_back_returns_to_the_start(results):
    def sprt_at(at):
        return sweep.compare(results, "rule=form", at=at).table.iloc[-1]

    # Not to the last digit, as the penalty on the bend follows the noise of the column that is held.
    error = sprt_at("mean_length=10")["error_at"]
    assert sprt_at(f"error_rate={error}")["length_at"] == pytest.approx(10, rel=1e-4)


def test_tests_of_one_length_are_compared_along_another_result(tmp_path):
    test = {"stop": "fixed", "exposure": "randomesque", "group_size": [5, 10, 20, 40]}
    results = run(small(simulees={"n": 3000}, test=test) | {"bank": BANK}, tmp_path)
    own = results.summary.query("selector == 'elr'").sort_values("overlap")
    at = own["overlap"].iloc[1:3].mean()
    table = sweep.compare(
        results, "selector=fi-bound", at=f"overlap={at}", along="group_size", metric="rmse"
    ).table
    row = table.iloc[-1]
    assert abs(row["rmse_at"] - own["rmse"].iloc[1:3].mean()) < own["rmse_mcse"].max()


def test_standard_errors_match_the_spread_between_seeds_and_are_steady(tmp_path):
    seeds = 60
    studies = (run(against_a_fixed_test(seed, 2000), tmp_path / str(seed)) for seed in range(seeds))
    rows = pd.DataFrame(
        sweep.compare(one, "rule=form", at="error_rate=baseline").table.iloc[-1] for one in studies
    )
    for name in ("length", "pass_rate"):
        spread, errors = rows[f"{name}_difference"].std(skipna=False), rows[f"{name}_se"]
        assert abs(math.log(errors.mean() / spread)) < 3 / (2 * seeds) ** 0.5
        assert errors.max() < 1.6 * errors.min()


def test_the_command_takes_columns_and_a_target(results):
    options = ["--baseline", "rule=form", "--metric", "false_pass_rate,mean_length", "--metric", "kappa"]
    done = command("compare", results.folder, *options, "--at", "error_rate=baseline", "--csv")
    table = pd.read_csv(io.StringIO(done.stdout)).filter(regex="_difference$")
    assert list(table) == [
        f"{name}_difference" for name in ("false_pass_rate", "length", "kappa", "pass_rate")
    ]
    assert table.notna().all(axis=None)


def test_the_misfit_of_a_mean_over_like_cells_is_that_of_each(tmp_path):
    study = against_a_fixed_test(n=1000, keep="summary")
    results = run(study, tmp_path, set={"simulees.attempts": [1, 2]})
    overall, *cells = sweep.compare(results, "rule=form", at="error_rate=baseline").table["length_misfit"]
    assert overall > 0
    assert cells == pytest.approx([overall] * 2)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    study = against_a_fixed_test(n=4000)
    study["factor"]["rule"]["panel"] = {
        "test.selector": "multistage",
        "test.panel": "best",
        "test.max_items": 12,
    }
    study["factor"]["rule"]["panel"]["test.stop"] = "fixed"
    results = run(study, tmp_path_factory.mktemp("kinds"))
    return results, results.summary.groupby("rule").first()


def rows_by_rule(comparison):
    return comparison.table.query("scope != 'overall'").set_index("rule")


@pytest.mark.parametrize("at", ["error_rate=baseline", "error_rate=0.1"])
def test_the_curve_is_read_at_the_error_of_each_design_that_has_none(at, kinds):
    results, summary = kinds
    comparison = sweep.compare(results, "rule=sprt", at=at, metric="mean_length,max_exposure")
    rows = rows_by_rule(comparison)
    assert list(rows.index) == ["form", "panel"]
    for rule, length in (("form", 14), ("panel", 12)):
        other_way = rows_by_rule(sweep.compare(results, f"rule={rule}", at="error_rate=baseline")).loc["sprt"]
        row = rows.loc[rule]
        assert (row["compared"], row["length_at"], row["max_exposure_at"]) == ("at its own", length, 1)
        assert row["at_error_rate"] == summary.loc[rule, "expected_error_rate"]
        assert row["length_difference"] == pytest.approx(-other_way["length_difference"])
        assert row["length_se"] == pytest.approx(other_way["length_se"])
        assert row["length_difference"] > 2
    assert "at its own: this level is one design" in str(comparison)
    assert "as they are" not in str(comparison)


def test_two_designs_without_a_curve_are_not_said_to_be_equally_accurate(kinds):
    results, summary = kinds
    comparison = sweep.compare(results, "rule=form", at="error_rate=baseline")
    rows, plain = (
        rows_by_rule(comparison),
        rows_by_rule(sweep.compare(results, "rule=form")).loc["panel"].iloc[0],
    )
    assert rows["compared"].to_dict() == {"sprt": "at the target", "panel": "as they are"}
    errors = summary["expected_error_rate"]
    assert rows.loc["panel", "length_difference"] == -2
    assert rows.loc["panel", "error_difference"] == pytest.approx(errors["panel"] - errors["form"])
    assert rows.loc["panel", "error_se"] == pytest.approx(plain["error_se"])
    assert "their error_rate need not be equal" in str(comparison)
    assert {"length_se", "error_se"} <= set(str(comparison).split())
    assert rows["length_misfit"].isna().to_dict() == {"sprt": False, "panel": True}


def test_curves_alone_are_not_told_apart_by_how_they_were_read(results):
    comparison = sweep.compare(results, "rule=form", at="error_rate=baseline")
    assert "compared" not in comparison.table
    assert "one design" not in str(comparison)
