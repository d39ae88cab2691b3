"""What the answers make of the `expected_` columns, and what they say where those are lacking."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import sweep
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.intervals import measure
from sweep.analysis.sampling import Term
from sweep.cli.closing import closing_text
from sweep.reporting.findings import outcome_text
from sweep.text.tables import cell_text
from tests.studies import run

BANK = {"file": pd.DataFrame({"a": 1.7, "b": np.linspace(-1, 3, 60).round(2)}), "scaling": 1}


def study(n=2000, **test):
    settings = {"selector": "fi-bound", "cut": 0.5, "delta": 0.3, "max_items": 20} | test
    return {"simulees": {"n": n}, "bank": BANK, "test": settings}


def test_a_difference_allows_for_simulees_on_whom_the_designs_would_differ_but_who_were_missed(out):
    def row(n):
        results = run(study(n, cut=2.5, max_items=[19, 20]), out)
        return sweep.compare(results, "max_items=20").table.iloc[-1]

    few, many = row(200), row(100_000)
    assert few["pass_rate_se"] >= 0.5 / 200
    assert few["pass_rate_low"] < many["pass_rate_difference"] < few["pass_rate_high"]
    assert few["pass_rate_se"] < 0.01


def test_a_count_is_paired_with_a_twin(out):
    """Only a test that gets its second item can be forced, so the two errors go together."""
    items = pd.DataFrame({"a": [3.0] * 5 + [0.1] * 45, "b": 0.0})
    test = {"selector": "random", "stop": "se", "target_se": 0.85, "cut": 5.5, "max_items": 2}
    results = run({"simulees": {"n": 3000}, "bank": {"file": items, "scaling": 1}, "test": test}, out)
    designs, row = ResultsByDesign(results), results.summary.iloc[0]
    plus, minus = (
        designs.combine([[Term(0, 1.0, "mean_length"), Term(0, sign, "forced_rate")]]).se for sign in (1, -1)
    )
    correlation = (plus**2 - minus**2) / (4 * row["expected_mean_length_mcse"] * row["forced_rate_mcse"])
    assert 0.3 < correlation < 1


def test_every_condition_of_a_large_study_is_paired(out):
    results = run(study(100, alpha=np.linspace(0.01, 0.3, 40).round(4).tolist()), out)
    assert results.errors_by_group().keys() == {(id, None) for id in results.summary["condition"]}


def test_errors_are_not_said_to_be_paired_once_the_tallies_are_gone(out):
    paired = sweep.compare(run(study(alpha=[0.05, 0.051]), out), "alpha=0.05")
    shutil.rmtree(out / "store" / "tallies")
    unpaired = sweep.compare(out, "alpha=0.05")
    errors = sweep.load(out).summary["expected_error_rate_mcse"]
    assert unpaired.table["error_se"][0] == pytest.approx(np.hypot(*errors))
    assert paired.table["error_se"][0] < unpaired.table["error_se"][0] / 2
    assert ["paired over" in str(answer) for answer in (paired, unpaired)] == [True, False]
    assert "stored work is gone" in str(unpaired)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, "are the expected_ columns"),
        ({"test.selector": ["fi-bound", "elr-true"]}, "All results here are counted"),
        ({"simulees.theta": "grid(-1, 1, 1)"}, None),
    ],
)
def test_it_is_said_which_results_are_counted(changes, said, out):
    results = run(study(300), out, set=changes)
    text = str(sweep.choose(results))
    assert said in text if said else "expected_" not in text
    assert ("These are counts" in closing_text(results)) == (not changes)


def test_the_error_rate_of_no_test_is_the_populations_own(out):
    table = sweep.choose(run(study(300, cut=3), out)).table
    assert table["no_test_error_rate"][0] == pytest.approx(norm.sf(3))


def test_the_interval_of_a_loss_is_nearly_even_over_many_draws(out):
    results = run(study(200, cut=2), out, set={"bank.draw": list(range(1, 31))})
    loss = measure(ResultsByDesign(results).sample(0), "loss_500")
    low, high = loss.interval()
    assert 1 < (high - loss.value) / (loss.value - low) < 1.15


def test_a_sharp_result_is_shown_with_digits_enough(out):
    designs = ResultsByDesign(run(study(50_000), out))
    error = designs.mean([0], "error_rate")
    assert f"{error.low:.3%} to {error.high:.3%}" in outcome_text(designs, 0)
    assert measure(designs.sample(0), "expected_mean_length").possible == (1, 20)
    assert list(map(cell_text, (0.000032, 0.00006, 1e-12))) == ["0.00003", "0.0001", "0.0000"]
