"""The winner, held against exact results."""

import itertools

import pytest

import sweep
from tests.sweep.tuning.walks import exact, lead_to_stop, tune, walk_study

NEVER = 100  # a lead that no test reaches


def test_the_winner_is_the_shortest_that_truly_meets_the_limit_and_illegal_designs_are_passed_over(out):
    vary = {"alpha": [0.01, 0.7], "min_items": [1, 40], "max_items": [5, 50]}  # alpha + beta must be below 1
    tuning = tune(walk_study(["error_rate<=0.08"], vary), out, set={"simulees.n": 2000})
    (winner,) = tuning.table.to_dict("records")
    designs = itertools.starmap(exact, itertools.product(range(1, 11), range(5, 51, 2)))
    shortest = min(length for length, error in designs if error <= 0.08)
    assert winner["min_items"] <= lead_to_stop(winner["alpha"])  # or else it would lengthen the test
    length, error = exact(lead_to_stop(winner["alpha"]), winner["max_items"])
    assert error <= 0.08
    assert length == pytest.approx(shortest, rel=0.04)  # two more items at most add 2.3%
    assert winner["mean_length"] == pytest.approx(length, abs=4 * winner["mean_length_se"])
    assert winner["expected_error_rate"] == pytest.approx(error, abs=4 * winner["expected_error_rate_se"])
    assert winner["expected_error_rate"] + 1.96 * winner["expected_error_rate_se"] <= 0.08
    assert len(str(winner["alpha"]).lstrip("0.")) <= 3
    assert winner["expected_mean_length"] == pytest.approx(length, abs=4 * winner["expected_mean_length_se"])
    assert "used expected_mean_length for mean_length and expected_error_rate for error_rate" in str(tuning)
    heading = str(tuning).splitlines()[2].split()
    assert "expected_error_rate" in heading
    assert {"error_rate", "mean_length"} <= winner.keys() - set(heading)


@pytest.mark.parametrize(
    ("require", "theta", "n"),
    [
        ("error_rate<=0.2", "normal(0, 1)", 8000),
        ("forced_rate<=0.99", "normal(0, 1)", 8000),
        ("kappa>=0.6", "normal(0, 1)", 40_000),
        ("error_rate<=0.2", "grid(-1, 1, 2)", 40_000),
    ],
)
def test_a_search_takes_a_fifth_of_the_simulees_unless_it_rests_on_a_count_of_errors(require, theta, n, out):
    study = walk_study([require], {"max_items": [5, 6]}, alpha=0.3)
    assert tune(study, out, set={"simulees.theta": theta}).table["n"].tolist() == [n]


def test_a_whole_number_is_found_exactly_and_a_cell_that_cannot_meet_the_limit_has_no_winner(out):
    limit = (exact(NEVER, 9)[1] + exact(NEVER, 11)[1]) / 2
    study = walk_study([f"error_rate<={limit}"], {"max_items": [1, 25]}, stop="fixed")
    tuning = tune(study, out, set={"bank.a": {"steep": 2, "flat": 0.5}})
    steep, flat = tuning.table.to_dict("records")
    assert (steep["confirmed"], steep["max_items"], steep["mean_length"]) == (True, 11, 11)
    assert (flat["confirmed"], flat["max_items"]) == (False, None)
    assert flat["binding"].startswith("expected_error_rate <= ")
    longest = sweep.run(
        study, out / "check", workers=0, quiet=True, set={"bank.a": 0.5, "test.max_items": 25, "seed": 1}
    ).summary.iloc[0]
    error = longest["expected_error_rate_mcse"]
    assert flat["nearest"] == pytest.approx(longest["expected_error_rate"], abs=5 * error)
    assert "No winner for bank_a = flat: expected_error_rate <= " in str(tuning)
    assert "edge" not in str(tuning)
    assert sweep.load(out).summary["max_items"].tolist() == [11]


def test_the_error_can_be_minimized_within_a_length(out):
    study = walk_study(["mean_length<=13"], {"max_items": [3, 13]}, stop="fixed")
    tuning = tune(study, out, set=["tune.minimize=error_rate"])
    assert tuning.table["max_items"].tolist() == [13]
    assert "edge of a range, so a wider one may do better: max_items = 13" in str(tuning)


def test_a_cap_that_holds_settles_a_limit_on_exposure_at_the_cap(out):
    study = walk_study(["max_exposure<=0.3"], {"max_items": [2, 3]}, exposure="sympson-hetter", stop="fixed")
    assert tune(study, out, set={"test.exposure_cap": 0.3}).table["max_items"].tolist() == [2]
    assert sweep.load(out / "tuned").summary["cap_met"].all()
