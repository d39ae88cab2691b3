"""Who the subgroups are, and what their tables hold."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cct
from cct.simulation.engine import run_tests
from tests.studies import crossed, run, small
from tests.sweep.subgroups.studies import ACCOMMODATED, BANK, TWO, timed

pytestmark = pytest.mark.usefixtures("no_figures")


def test_each_subgroup_has_its_share_and_its_thetas(results):
    rows = results.table("simulees", max_items=10)
    for name, share, population in (
        ("reference", 0.7, stats.norm(0.3, 1)),
        ("focal", 0.3, stats.norm(-0.4, 0.8)),
    ):
        theta = rows.loc[rows["subgroup"] == name, "theta"]
        assert len(theta) == pytest.approx(20_000 * share, abs=4)
        # Independent draws would be off by about 0.01.
        assert stats.kstest(theta, population.cdf).statistic < 0.002
    assert set(results.summary["simulees_theta"]) == {
        "mixture(0.3 * normal(-0.4, 0.8), 0.7 * normal(0.3, 1))"
    }


def test_every_subgroup_gets_every_point_of_a_grid(out):
    study = small(
        simulees={"n": 4000, "theta": "grid(-1, 0.5, 0.5)"},
        subgroup=ACCOMMODATED | {"braille": {"share": 0.4}},
    )
    rows = run(study, out).table("simulees", selector="elr")
    counts = pd.crosstab(rows["subgroup"], rows["theta"])
    assert counts.to_numpy() == pytest.approx(np.array([[400] * 4, [600] * 4]), abs=2)


def counted(rows):
    is_master, passed, error = rows["true_class"] > 0, rows["decision"] > 0, rows["theta_hat"] - rows["theta"]
    return pd.Series(
        {
            "n": len(rows),
            "mean_length": rows["length"].mean(),
            "sd_length": rows["length"].std(),
            "error_rate": (is_master != passed).mean(),
            "false_pass_rate": passed[~is_master].mean(),
            "false_fail_rate": 1 - passed[is_master].mean(),
            "base_rate": is_master.mean(),
            "pass_rate": passed.mean(),
            "bias": error.mean(),
            "rmse": (error**2).mean() ** 0.5,
            "mean_se": rows["theta_se"].mean(),
            "coverage": (error.abs() <= 1.96 * rows["theta_se"]).mean(),
            "mean_minutes": rows["minutes"].mean(),
            "timeout_rate": rows["timed_out"].mean(),
        }
    )


def test_the_tables_hold_what_the_simulees_rows_count(results):
    rows = results.table("simulees", max_items=15)
    expected = rows.groupby("subgroup").apply(counted)
    expected["impact_ratio"] = expected["pass_rate"] / expected["pass_rate"].max()
    expected["true_impact_ratio"] = expected["base_rate"] / expected["base_rate"].max()
    expected["share"] = expected["n"] / len(rows)
    found = results.table("subgroups", max_items=15).set_index("subgroup")
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=1e-6)
    whole = results.summary.set_index("max_items").loc[15]
    assert whole[counted(rows).index].tolist() == pytest.approx(counted(rows).tolist(), abs=1e-6)
    assert whole["lowest_impact_ratio"] == pytest.approx(expected["impact_ratio"].min())
    assert rows.groupby("subgroup")["minutes"].max().to_dict() == {"focal": 22.5, "reference": 15}
    by_bin = rows.groupby(np.digitize(rows["theta"], np.arange(-20, 21) / 5))["timed_out"].mean()
    assert results.table("conditional", max_items=15)["timeout_rate"].dropna().tolist() == pytest.approx(
        by_bin.tolist()
    )


def test_the_expected_columns_of_the_whole_are_its_subgroups_by_their_shares(results):
    parts, whole = results.table("subgroups", max_items=15), results.summary.set_index("max_items").loc[15]
    for name in ("mean_length", "error_rate", "pass_rate"):
        assert whole[f"expected_{name}"] == pytest.approx(parts[f"expected_{name}"] @ [0.3, 0.7], abs=1e-6)
        gaps = (parts[f"expected_{name}"] - parts[name]) / parts[f"{name}_mcse"]
        assert gaps.abs().max() < 4
    assert whole["expected_error_rate_mcse"] == pytest.approx(
        np.hypot(*parts["expected_error_rate_mcse"] * [0.3, 0.7]), rel=0.01
    )


def test_without_dif_a_subgroup_is_its_population_alone_through_the_same_fitted_test(small_fits):
    subgroups = {
        "high": {"share": 0.5, "theta": "normal(1, 0.7)"},
        "low": {"share": 0.5, "theta": "normal(-1, 0.7)"},
    }
    test = {
        "selector": "fi-ability",
        "cut": 0,
        "max_items": 10,
        "exposure": "sympson-hetter",
        "exposure_cap": 0.3,
    }
    with patch("cct.api.run_attempts", wraps=cct.api.run_attempts) as running:
        together = cct.simulate(BANK, 40_000, subgroups=subgroups, **test)
    condition, fitted = running.call_args.args[1], running.call_args.kwargs["fitted"]
    for subgroup, (_, _, ours) in zip(condition.subgroups, together.subgroups, strict=True):
        alone = replace(condition, seed=5, theta=subgroup.settings.theta, subgroups=())
        theirs = run_tests(BANK, alone, alone.drawn(0, 20_000), fitted=fitted)
        for name in ("expected_error_rate", "expected_mean_length"):
            first, second = getattr(ours, name), getattr(theirs, name)
            assert first.value == pytest.approx(second.value, abs=4 * np.hypot(first.se, second.se))
        rates = [outcomes.exposure.sum(axis=0) / 20_000 for outcomes in (ours, theirs)]
        assert rates[0] == pytest.approx(rates[1], abs=4.5 * (2 * 0.25 / 20_000) ** 0.5)
        # A calibration of its own would have held it to the cap.
        assert rates[0].max() > 0.36
    assert together.exposure.sum(axis=0).max() / 40_000 == pytest.approx(0.3, abs=0.02)


def test_shares_that_nearly_add_up_are_scaled_to_1(out):
    results = run(timed(3000, {name: {"share": 0.33} for name in "abc"}), out)
    assert results.summary["expected_mean_length"].item() == pytest.approx(
        results.subgroups["expected_mean_length"].mean(), abs=1e-6
    )


def test_a_subgroups_own_mixture_keeps_its_weights_in_the_population():
    subgroups = {
        "a": {"share": 0.5, "theta": "mixture(0.9 * normal(-1, 1), 0.1 * normal(2, 1))"},
        "b": {"share": 0.5, "theta": "normal(0, 1)"},
    }
    population = crossed(small(subgroup=subgroups)).conditions[0].condition.theta
    assert population.shares_below(np.array([0.3])) == pytest.approx(
        stats.norm([-1, 2, 0]).cdf(0.3) @ [0.45, 0.05, 0.5]
    )


def test_the_error_of_a_base_rate_allows_for_the_chance_size_of_each_subgroup(out):
    study = small(simulees={"n": 203}, test={"selector": "fi-bound", "max_items": 1}, subgroup=TWO)
    results = run(study | {"keep": "summary"}, out, set={"bank.draw": list(range(300))})
    for rows in (results.summary, *(rows for _, rows in results.subgroups.groupby("subgroup"))):
        stated = np.sqrt(np.square(rows["base_rate_mcse"]).mean())
        assert stated == pytest.approx(rows["base_rate"].std(), rel=0.25)
