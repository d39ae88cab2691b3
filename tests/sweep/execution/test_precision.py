"""Running to a precision."""

import pytest

import sweep
from sweep.store.conditions import SizeRule
from tests.studies import assert_same_tables, run, small
from tests.sweep.direct import binned_sem, paired_sem, sem, twins


def study(**precision):
    simulees = {"n": 150, "max_n": 9000, "precision": precision or {"mean_length": 0.15, "error_rate": 0.006}}
    return small(simulees=simulees, test={"cut": [0.2, 2]})


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return run(study(), tmp_path_factory.mktemp("precise"))


def test_each_condition_stops_at_the_first_size_that_meets_the_targets(clean):
    assert clean.summary["n"].nunique() > 1
    assert clean.summary["precision_met"].all()
    for row in clean.summary.itertuples():
        rows = clean.table("simulees", condition=row.condition)
        wrong = rows["decision"] != rows["true_class"]
        sizes = SizeRule(150, 9000, "any", None).sizes()
        meets = (
            n
            for n in sizes
            if binned_sem(rows["length"][:n], rows["theta"][:n]) <= 0.15
            and wrong[:n].any()
            and binned_sem(wrong[:n], rows["theta"][:n], row.cut) <= 0.006
        )
        assert row.n == len(rows) == next(meets)


def test_sizes_do_not_depend_on_workers_chunks_or_what_is_stored(clean, tmp_path):
    run(small(simulees={"n": 2345}, test={"cut": [0.2, 2]}), tmp_path)
    run(study(mean_length=0.05), tmp_path, chunk_size=333)
    run(study(), tmp_path, workers=2)
    assert_same_tables(tmp_path, clean.folder)
    assert sweep.prune(tmp_path, yes=True).freed
    assert sweep.plan(study(), tmp_path).conditions_left == 0
    assert sweep.status(tmp_path).state == "complete"


def test_a_tighter_target_extends_the_store(tmp_path):
    loose = run(study(mean_length=0.2), tmp_path).summary["n"]
    before = set(tmp_path.glob("store/tallies/*"))
    plan = sweep.plan(study(mean_length=0.1), tmp_path)
    assert plan.simulees - plan.simulees_left >= loose.sum()
    assert (run(study(mean_length=0.1), tmp_path).summary["n"] > loose).all()
    assert before < set(tmp_path.glob("store/tallies/*"))


def test_a_rate_of_zero_is_not_precise(tmp_path):
    simulees = {"theta": 4, "n": 100, "max_n": 700, "precision": {"error_rate": 0.1}}
    summary = run(small(simulees=simulees), tmp_path).summary
    assert summary[["n", "error_rate", "precision_met"]].to_numpy().tolist() == [[700, 0, False]] * 2


def test_an_expected_rate_reaches_a_precision_with_far_fewer_simulees(tmp_path):
    simulees = {"n": 100, "precision": {"expected_error_rate": 0.003}}
    summary = run(small(simulees=simulees), tmp_path).summary
    assert summary["expected_error_rate_mcse"].between(0.003 / 1.2, 0.003).all()
    assert (summary["error_rate_mcse"] > 0.006).all()


def test_comparisons_of_counts_pair_the_simulees_in_common(clean):
    wide = clean.simulees.query("selector == 'elr'").pivot(index="simulee", columns="cut", values="forced")
    common = (wide[2].astype(float) - wide[0.2].astype(float)).dropna()
    assert len(common) < len(wide)
    row = sweep.compare(clean, "cut=0.2", metric="forced_rate").table.query("selector == 'elr'").iloc[0]
    found = row["forced_rate_difference"], row["forced_rate_se"]
    assert found == pytest.approx((common.mean(), paired_sem(common)))


def test_comparisons_of_twins_take_all_the_simulees_of_each(clean):
    rows = twins(clean).query("selector == 'elr'")
    assert rows["n"].nunique() == 2
    wide = rows.pivot(index="group", columns="cut", values="mean_length")
    gaps = wide[2] - wide[0.2]
    row = sweep.compare(clean, "cut=0.2").table.query("selector == 'elr'").iloc[0]
    assert (row["length_difference"], row["length_se"]) == pytest.approx((gaps.mean(), sem(gaps)))


@pytest.mark.parametrize(
    ("simulees", "message"),
    [
        ({"precision": {"mean_lenght": 0.1}}, 'did you mean "mean_length"'),
        ({"precision": {"expected_error_rate": 0.1}, "theta": "grid(0, 1, 1)"}, "use error_rate"),
        ({"precision": 0.1}, "give a table"),
        ({"precision": {"error_rate": 0}}, "above 0"),
        ({"precision": {"error_rate": 0.1}, "max_n": 299}, "max_n"),
    ],
)
def test_a_bad_goal_is_refused(simulees, message):
    with pytest.raises(sweep.InputError, match=message):
        sweep.plan(small(simulees=simulees))
