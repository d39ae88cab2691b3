"""`choose` puts first a design that truly meets the limits, and says what a reader needs to judge it."""

import math
from itertools import count
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import sweep
from sweep.papers.catalogue import BUILT_IN_FOLDER
from tests.studies import run, small

POOL = {"file": str(BUILT_IN_FOLDER / "stand-in-pool-90.csv"), "scaling": 1.7}


def on_pool(n, seed=1, **test):
    usual = {"selector": "fi-bound", "cut": 0, "delta": 0.2}
    return {"seed": seed, "keep": "summary", "simulees": {"n": n}, "bank": POOL, "test": usual | test}


def test_the_first_row_seldom_breaks_its_limit(tmp_path):
    lengths, seeds, folders = list(range(3, 31)), 40, count()

    def results(n, seed):
        return run(on_pool(n, seed, stop="fixed", max_items=lengths), tmp_path / str(next(folders)))

    truth = results(10_000, seeds).summary.set_index("max_items")["expected_error_rate"]
    # Just under one design's rate, by a small part of the error that each seed's estimate of it has.
    own_errors = results(400, 0).summary.set_index("max_items")["expected_error_rate_mcse"]
    limit = truth[10] - own_errors[10] / 3
    first_rows, shortest = [], []
    for seed in range(seeds):
        table = sweep.choose(results(400, seed), [f"error_rate<={limit}"]).table
        first_rows.append(int(table["max_items"][0]))
        shortest.append(table["max_items"].astype(int).min())
    # Going by the estimates alone would break the promise, so this test can tell.
    assert (
        (truth[first_rows] > limit).sum()
        <= stats.binom.isf(0.01, seeds, 0.05)
        < (truth[shortest] > limit).sum()
    )
    # Nor is it more careful than its widest margin, which is for the last of the designs.
    widest = stats.norm.isf(0.05 / len(lengths)) * own_errors[10]
    assert np.median(first_rows) <= truth.index[truth < limit - widest].min()


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    return run(on_pool(3000, stop="fixed", max_items=[3, 6, 24, 40]), tmp_path_factory.mktemp("ladder"))


def test_a_shorter_doubtful_design_follows_with_the_n_that_would_settle_it(ladder):
    doubtful = ladder.summary.iloc[1]
    rate, se = doubtful["expected_error_rate"], doubtful["expected_error_rate_mcse"]
    limit = rate + se / 3
    table = sweep.choose(ladder, [f"error_rate<={limit}"]).table
    assert table["max_items"].tolist() == ["24", "6", "40"]
    assert table["doubt"].fillna("").tolist() == ["", "error_rate", ""]
    needed = 3000 * (1.96 * 3) ** 2 * limit * (1 - limit) / (rate * (1 - rate))
    assert needed <= table["n_to_settle"][1] < 1.11 * needed  # rounded up to two digits


def test_the_margin_grows_with_the_designs_that_might_meet_the_limit(tmp_path):
    # Twelve designs with one error rate, which lies just inside the plain margin of the limit.
    study = on_pool(2000, alpha=1e-6, max_items=30, min_items=list(range(17, 29)))
    results = run(study | {"simulees": {"file": pd.DataFrame({"theta": np.linspace(-2, 2, 2000)})}}, tmp_path)
    errors = results.summary["error_rate"]
    assert errors.nunique() == 1
    limit = optimize.brentq(lambda x: x - 1.9 * math.sqrt(x * (1 - x) / 1999) - errors[0], 0.01, 0.5)
    table = sweep.choose(results, [f"error_rate<={limit}"]).table
    needed = 2000 * (stats.norm.isf(0.05 / len(table)) / 1.9) ** 2
    assert len(table) > 8
    assert table["doubt"].iloc[-1] == "error_rate"
    assert needed <= table["n_to_settle"].iloc[-1] < 1.04 * needed


def test_a_limit_at_one_cut_is_refused_where_tests_have_several(tmp_path):
    with pytest.raises(sweep.InputError, match="false_fail_rate needs a test with one cut"):
        sweep.choose(run(small(test={"cut": "none", "cuts": [0, 1]}), tmp_path), ["false_fail_rate<=0.1"])


def test_where_none_is_beyond_doubt_it_says_so(ladder):
    choice = sweep.choose(ladder, [f"error_rate<={ladder.summary['expected_error_rate'].min() + 1e-4}"])
    assert choice.table["doubt"].tolist() == ["error_rate"]
    assert "None meets them beyond doubt" in str(choice)


def test_it_shows_the_rates_at_the_cut_and_what_no_test_would_score(tmp_path):
    results = run(small(test={"selector": "elr", "cut": [-1, 2]}), tmp_path)
    choice = sweep.choose(results)
    for row, cut, action in zip(choice.table.itertuples(), (-1, 2), ("Passing", "Failing"), strict=True):
        no_test = NormalDist().cdf(-abs(cut))
        own = results.summary.set_index("cut").loc[cut]
        for name in ("pass_rate", "false_pass_rate", "false_fail_rate"):
            found = getattr(row, name), getattr(row, f"{name}_se")
            assert found == pytest.approx((own[f"expected_{name}"], own[f"expected_{name}_mcse"])), name
        assert row.no_test_error_rate == pytest.approx(no_test)
        score = f"an error_rate of {row.no_test_error_rate:.4f}"
        assert f"{action} everyone, with no test at all, would have {score}" in str(choice)
    assert "grid" not in str(choice)


def test_designs_with_the_same_results_share_a_row(tmp_path):
    study = on_pool(300, alpha=0.3, delta=0.5, max_items=[2, 70, 80], estimator=["eap", "mle"])
    results = run(study, tmp_path)
    table = sweep.choose(results).table
    assert table[["max_items", "estimator"]].to_numpy().tolist() == [["2", "eap"], ["70", "eap"]]
    assert table["same_results"][1] == "estimator = mle; max_items = 80; max_items = 80, estimator = mle"
    assert len(sweep.choose(results, ["rmse<=100"]).table) == 4


def test_a_design_that_knows_true_theta_is_never_chosen(tmp_path):
    results = run(small(test={"selector": ["fi-ability", "elr-true"]}), tmp_path / "both")
    assert results.summary["mean_length"].idxmin() == 1
    for limits in ([], ["error_rate<=0"]):
        assert sweep.choose(results, limits).table["selector"].tolist() == ["fi-ability"]
    with pytest.raises(sweep.InputError, match="no real test can"):
        sweep.choose(run(small(test={"selector": "elr-true"}), tmp_path / "alone"))


def test_on_a_grid_it_says_what_the_mean_is_over(tmp_path):
    assert "over the grid" in str(sweep.choose(run(small(simulees={"theta": "grid(-1, 1, 0.5)"}), tmp_path)))


def test_a_cap_that_held_meets_a_limit_at_that_cap(tmp_path):
    test = {"exposure": "sympson-hetter", "exposure_cap": 0.2, "max_items": 6, "reserve_items": [0, 90]}
    results = run(on_pool(2000, **test), tmp_path)
    assert results.summary["cap_met"].tolist() == [True, False]
    assert results.summary["max_exposure"][0] > 0.2
    table = sweep.choose(results, ["max_exposure<=0.2"]).table
    assert table[["reserve_items", "meets"]].to_numpy().tolist() == [["0", True]]
    assert table["doubt"].isna().all()
    for limit in ("max_exposure<=0.19", "max_exposure<0.2"):
        assert not sweep.choose(results, [limit]).table["meets"].any()


def test_a_cap_that_was_calibrated_on_other_people_settles_no_limit(tmp_path):
    test = {"selector": "fi-ability", "exposure": "sympson-hetter", "exposure_cap": 0.2, "max_items": 6}
    study = on_pool(500, **test, calibration_theta=["normal(0, 1)", "normal(0, 1.1)"])
    results = run(study, tmp_path)
    assert results.summary["cap_met"].tolist() == [True, False]
    table = sweep.choose(results, ["max_exposure<=0.2"]).table
    assert table["calibration_theta"].tolist() == ["normal(0, 1)"]


def test_the_largest_of_many_rates_is_not_ruled_out_by_its_luck(tmp_path):
    # Each of 60 items has a true rate of exactly 1/3.
    test = {"exposure": "randomesque-discard", "stop": "fixed", "max_items": 20}
    results = run(on_pool(5000, **test), tmp_path)
    highest, error = results.summary.loc[0, ["max_exposure", "max_exposure_mcse"]]
    assert math.isclose(highest, 1 / 3 + 2.3 * error, abs_tol=1.5 * error)
    for errors, doubt in ((3, "max_exposure"), (3.7, "")):  # 90 items make it 3.45
        table = sweep.choose(results, [f"max_exposure<={highest - errors * error}"]).table
        assert table["doubt"].fillna("").tolist() == [doubt]


def test_a_limit_on_a_column_that_is_null_everywhere_is_refused(tmp_path):
    with pytest.raises(sweep.InputError, match="null in every condition of this study; use error_rate"):
        sweep.choose(run(small(simulees={"theta": 1}), tmp_path), ["expected_error_rate<=0.1"])


@pytest.mark.parametrize("is_joint", [False, True])
def test_a_population_goes_by_its_levels_name(is_joint, tmp_path):
    frames = {
        name: pd.DataFrame({"theta": np.linspace(-1, top, 30)}) for name, top in (("spring", 1), ("fall", 2))
    }
    study = small() | {"simulees": {} if is_joint else {"file": frames}}
    study["factor"] = (
        {"term": {name: {"simulees.file": one} for name, one in frames.items()}} if is_joint else {}
    )
    factor = "term" if is_joint else "simulees_file"
    choice = sweep.choose(run(study, tmp_path))
    assert list(choice.remarks) == [f"cut = 0.2, {factor} = {name}" for name in frames]
    assert "DataFrame" not in str(choice)
