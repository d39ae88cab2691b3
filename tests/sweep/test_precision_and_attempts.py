"""The precision of scores, pass rates by attempt, and whether the newer standard errors are true."""

import numpy as np
import pandas as pd
import pytest

import cct
import sweep
from tests.studies import run, small
from tests.sweep.subgroups.studies import timed
from tests.sweep.test_assurances import POOL, page

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize("estimator", ["eap", "mle"])
def test_the_precision_of_scores_is_what_the_rows_give(estimator, out):
    results = run(
        small(simulees={"n": 5000}, test={"selector": "elr", "estimator": estimator, "cut": 0.25}), out
    )
    rows, (summary,) = results.simulees, results.summary.itertuples()
    rows["error"] = rows["theta_hat"] - rows["theta"]
    assert summary.reliability == pytest.approx(rows["theta"].corr(rows["theta_hat"]) ** 2, abs=1e-6)
    assert summary.mean_se == pytest.approx(rows["theta_se"].mean(), abs=1e-6)
    assert summary.coverage == pytest.approx((rows["error"].abs() <= 1.96 * rows["theta_se"]).mean())
    bins = rows.groupby(np.digitize(rows["theta"], np.arange(-20, 21) / 5))
    table = results.conditional.query("n > 0")
    assert table["csem"].tolist() == pytest.approx(bins["error"].std().tolist(), abs=1e-4, nan_ok=True)
    assert table["mean_se"].tolist() == pytest.approx(bins["theta_se"].mean().tolist(), abs=1e-6)
    assert summary.csem**2 == pytest.approx(
        np.interp(0.25, bins["theta"].mean(), bins["error"].var()), abs=1e-6
    )
    text = page(results)
    assert f"true theta. {summary.reliability:.4f}" in text
    assert f"at the cut. {summary.csem:.4f}" in text or f"at the cut. {summary.csem:.2f}" in text


def test_the_sem_at_each_cut_is_that_of_simulees_who_stand_on_it(out):
    test = {"selector": "fi-ability", "stop": "fixed", "cut": "none", "cuts": [-1.5, 1.9]}
    thetas = ["normal(0.2, 1.5)", "grid(-1.5, 1.9, 3.4)"]
    results = run(small(simulees={"n": 200_000, "theta": thetas}, test=test, keep="summary"), out)
    drawn, on_cuts = (results.table("by_cut", simulees_theta=theta) for theta in thetas)
    assert on_cuts["csem"].tolist() == pytest.approx(
        results.table("conditional", simulees_theta=thetas[1])["csem"].tolist()
    )
    assert (
        (drawn["csem"] - on_cuts["csem"]).abs() < 4 * np.hypot(drawn["csem_mcse"], on_cuts["csem_mcse"])
    ).all()
    assert abs(on_cuts["csem"].diff()[1]) > 8 * drawn["csem_mcse"].max()
    assert results.summary["csem"].isna().all()


@pytest.mark.parametrize(
    ("theta", "n"), [(1, 500), ("normal(0, 1)", 200), ("uniform(0.5, 2)", 2000), ("uniform(-2, -1)", 2000)]
)
def test_no_sem_is_given_for_a_cut_that_few_are_near(theta, n, out):
    summary = run(small(simulees={"n": n, "theta": theta}), out).summary
    assert summary["csem"].isna().all()
    assert summary["reliability"].isna().all() == (theta == 1)


def test_only_those_who_failed_sit_again(out):
    who, test = (
        {"attempts": 3, "retake_gain": 0.3},
        {"selector": "elr", "cut": 0.2, "delta": 0.3, "max_items": 15},
    )
    results = run(small(simulees={"n": 4000} | who, test=test), out)
    first = cct.simulate(results.bank(results.summary["condition"].item()), 4000, seed=7, **who, **test)
    takers, expected = np.arange(4000), []
    for attempt in (first, *first.retakes):
        passed, is_below = attempt.decision[takers] == 1, attempt.theta[takers] < 0.2
        expected.append(
            (len(takers) / 4000, passed.mean(), passed[is_below].mean(), attempt.length[takers].mean())
        )
        takers = takers[~passed]
    table = results.attempts.set_index("attempt")[["takers", "pass_rate", "false_pass_rate", "mean_length"]]
    assert table.index.tolist() == [1, 2, 3]
    assert table.to_numpy() == pytest.approx(np.array(expected))
    assert 1 - len(takers) / 4000 == pytest.approx(results.summary["pass_rate_any"].item())
    for design in ("chosen", None):
        assert f"{expected[2][1]:.4f}" in page(results, design=design)


@pytest.fixture(scope="module")
def replicates(tmp_path_factory):
    """Runs that differ only in their simulees, as the bank is a file and every item takes a minute."""
    study = timed(4000, max_items=[12, 15]) | {"bank": POOL}
    study["simulees"]["attempts"] = 2
    study["timing"] = study["timing"] | {"seconds": 60, "speed_correlation": 0.5}
    return [run(study | {"seed": seed}, tmp_path_factory.mktemp("replicate")) for seed in range(RUNS)]


RUNS = 40
# The SD of 40 values is within these multiples of the true one, but for a chance of 1 in 2,000.
LOWEST, HIGHEST = 0.62, 1.42


def assert_true_errors(rows, pairs):
    for value, error in pairs:
        assert LOWEST < rows[value].std() / (rows[error] ** 2).mean() ** 0.5 < HIGHEST, value


def test_the_standard_errors_of_the_tables_are_the_spread_between_runs(replicates):
    for table, where, names in (
        ("summary", {}, "reliability csem mean_se coverage mean_minutes timeout_rate lowest_impact_ratio"),
        ("summary", {}, "error_rate expected_error_rate expected_mean_length expected_false_fail_rate"),
        ("subgroups", {"subgroup": "focal"}, "false_fail_rate expected_false_fail_rate impact_ratio rmse"),
        ("attempts", {"attempt": 2}, "takers pass_rate false_pass_rate mean_length"),
        ("conditional", {"theta_low": 0.2}, "csem mean_se timeout_rate"),
    ):
        rows = pd.concat(results.table(table, max_items=15, **where) for results in replicates)
        assert_true_errors(rows, ((name, f"{name}_mcse") for name in names.split()))


@pytest.mark.parametrize(
    ("baseline", "names"),
    [
        ("subgroup=reference", ["false_fail_rate", "pass_rate", "timeout_rate", "rmse"]),
        (
            "max_items=12",
            ["false_fail_rate[focal]", "rmse[focal]", "reliability", "coverage", "mean_minutes"],
        ),
    ],
)
def test_the_standard_errors_of_differences_are_the_spread_between_runs(baseline, names, replicates):
    rows = pd.concat(sweep.compare(results, baseline, metric=names).table[:1] for results in replicates)
    assert_true_errors(rows, ((f"{name}_difference", f"{name}_se") for name in names))


@pytest.mark.parametrize("has_theta", [False, True])
def test_recorded_answers_are_not_held_against_a_theta_that_came_from_them(has_theta, out):
    rng = np.random.default_rng(1)
    theta = rng.normal(size=2000)
    who = pd.DataFrame(rng.logistic(size=(2000, 20)) < theta[:, None], columns=range(1, 21)).astype(int)
    who = who.rename(columns=str).assign(**({"theta": theta} if has_theta else {}))
    study = small(bank={"model": "1pl", "size": 20}, simulees={"file": who, "n": 2000})
    results = run(study, out)
    assert (results.summary[["reliability", "csem", "coverage"]].notna() == has_theta).all(axis=None)
    assert results.conditional["csem"].notna().any() == has_theta
    assert results.summary["mean_se"].notna().all()


def test_a_test_of_fixed_length_can_ask_for_answers_enough_before_the_time_is_up(out):
    timing = {"seconds": 60, "item_sd": 0.4, "speed_sd": 0.4}
    test = {"selector": "elr", "stop": "fixed", "time_limit": 10, "min_items": [1, 8]}
    results = run(small(test=test, timing=timing), out)
    shortest = results.table("simulees", decision=1).groupby("min_items", observed=True)["length"].min()
    assert shortest.iloc[0] < 8 == shortest.iloc[1]
