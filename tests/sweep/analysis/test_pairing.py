"""A difference is paired only over what its two sides share, and its error claims no more than it covers."""

import math

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.analysis import effects
from sweep.analysis.designs import ResultsByDesign
from tests.studies import run, small
from tests.sweep.analysis.test_choosing import POOL


def sorted_thetas(size):
    return pd.DataFrame({"theta": np.sort(np.random.default_rng(size).normal(size=size))})


@pytest.mark.parametrize("sizes", [(200, 2000), (500, 501)])
def test_two_files_are_compared_whole_as_separate_samples(sizes, tmp_path):
    files = dict(zip(("few", "many"), map(sorted_thetas, sizes), strict=True))
    results = run(small() | {"simulees": {"file": files}}, tmp_path)
    lengths = [
        results.table("simulees", simulees_file=name).pivot(
            index="simulee", columns="selector", values="length"
        )
        for name in files
    ]
    few, many = (one.mean(axis=1) for one in lengths)
    row = sweep.compare(results, "simulees_file=few").table.iloc[0]
    assert row["length_difference"] == pytest.approx(many.mean() - few.mean())
    assert row["length_se"] == pytest.approx(math.hypot(few.sem(), many.sem()))

    few, many = (one["elr"] - one["fi-bound"] for one in lengths)
    row = sweep.compare(results, "selector=fi-bound").table.iloc[0]
    assert row["length_difference"] == pytest.approx((few.mean() + many.mean()) / 2)
    assert row["length_se"] == pytest.approx(math.hypot(few.sem(), many.sem()) / 2)


def test_drawn_populations_of_unequal_size_are_compared_whole(tmp_path):
    simulees = {"n": 100, "theta": [0.2, "normal(0, 2)"], "precision": {"mean_length": 0.1}}
    results = run(small(simulees=simulees, test={"selector": "elr"}), tmp_path)
    assert results.summary["n"].nunique() == 2
    row = sweep.compare(results, "simulees_theta=0.2").table.iloc[0]
    assert row["length_difference"] == pytest.approx(np.diff(results.summary["mean_length"])[0])


@pytest.mark.parametrize("keep", ["simulees", "summary"])
def test_draws_of_the_same_recorded_answers_do_not_make_them_certain(keep, tmp_path):
    bank = sweep.read_bank(**POOL).bank
    answers = pd.DataFrame(
        np.random.default_rng(1).integers(bank.categories, size=(300, 90)), columns=bank.ids
    )
    study = small(keep=keep) | {"simulees": {"file": answers}, "bank": POOL}
    once, thrice = (
        sweep.compare(run(study, tmp_path / str(len(draws)), set={"bank.draw": draws}), "selector=fi-bound")
        for draws in ([1], [1, 2, 3])
    )
    assert once.table["length_se"][0] > 0.05
    assert thrice.table["length_se"][0] == pytest.approx(once.table["length_se"][0])


@pytest.mark.parametrize(
    ("bank", "baseline"),
    [({"model": "3pl", "size": [60, 62]}, "bank_size=60"), (POOL | {"sample": [60, 62]}, "bank_sample=60")],
)
def test_two_drawn_banks_have_an_error_only_over_several_draws(bank, baseline, tmp_path):
    results = run(small() | {"bank": bank}, tmp_path)
    comparison = sweep.compare(results, baseline)
    assert comparison.table["length_difference"].notna().all()
    assert comparison.table.filter(regex="_(se|low|high)$").isna().all(axis=None)
    assert "give bank.draw several levels" in str(comparison)
    within_banks = sweep.compare(results, "selector=fi-bound")
    assert (within_banks.table["length_se"] > 0).all()
    assert "bank.draw" not in str(within_banks)
    means = effects.marginal_means(ResultsByDesign(results), ["mean_length"]).dropna()
    assert set(means["factor"]) == {"selector", "all"}

    results = run(small() | {"bank": bank | {"draw": [1, 2, 3]}}, tmp_path)
    by_draw = results.summary.groupby(["bank_size", "bank_draw"])["expected_mean_length"].mean()
    row = sweep.compare(results, baseline).table.iloc[0]
    assert row["length_se"] == pytest.approx((by_draw[62] - by_draw[60]).sem())


def test_two_scalings_of_one_file_keep_their_error(tmp_path):
    results = run(small() | {"bank": POOL | {"scaling": [1, 1.7]}}, tmp_path)
    assert (sweep.compare(results, "bank_scaling=1").table["length_se"] > 0).all()
