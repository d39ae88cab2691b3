"""The table `blueprint` and its columns of `summary`, against a count of the items given."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sweep
from tests.blueprints import given, random_items, random_study, reference_of, written
from tests.studies import run


@pytest.mark.parametrize("mode", ["audit", "enforce"])
@pytest.mark.parametrize("seed", range(100, 106))
def test_the_table_counts_the_items_given(seed, mode, tmp_path, out):
    study = random_study(tmp_path, seed, blueprint_mode=mode)
    results, reference = run(study, out, chunk_size=25), reference_of(study)
    (tests,), (summary,) = given(results).values(), results.summary.itertuples()
    table, broken = results.blueprint.set_index("rule"), [reference.broken(test) for test in tests]
    assert list(table.index) == [rule.name for rule in reference.rules] + ["sets"] * (seed % 2)
    assert table["violation_rate"].to_dict() == pytest.approx(
        {name: np.mean([name in own for own in broken]) for name in table.index}
    )
    assert summary.blueprint_met_rate == np.mean([not own for own in broken])
    assert any(broken) == (mode == "audit")
    for rule in reference.rules:
        values = np.array(
            [value for test in tests for value in rule.values(test, reference.sets(test))], float
        )
        expected = {"mean": values.mean(), "lowest": values.min(), "highest": values.max()}
        if rule.type not in ("AllOrNone", "Average"):
            lower, upper = np.array([rule.bounds(len(test)) for test in tests], float).T
            expected |= {"lower": lower.min(), "upper": upper.max()}
        expected = {name: value if np.isfinite(value) else np.nan for name, value in expected.items()}
        assert table.loc[rule.name, list(expected)].to_dict() == pytest.approx(
            expected, abs=1e-6, nan_ok=True
        )
    if seed % 2:
        sets = [set(reference.sets(test)) - {None} for test in tests]
        assert summary.mean_sets == pytest.approx(np.mean(list(map(len, sets))))
        assert summary.max_set_exposure == max(Counter(name for own in sets for name in own).values()) / 60
    else:
        assert np.isnan([summary.mean_sets, summary.max_set_exposure]).all()


def test_an_average_over_sets_is_divided_by_the_number_of_sets(tmp_path, out):
    items = random_items(np.random.default_rng(0), 60, has_sets=True)
    lines = {f"S{number}": 10 + 4 * number for number in range(8)}
    sets = pd.DataFrame({"STID": list(lines), "LINES": list(lines.values())})
    rules = [("Average", "Stimulus", "LINES", 21, 27)]
    study = written(
        tmp_path, items, rules, sets=sets, blueprint_mode="audit", selector="random", stop="fixed"
    )
    results, reference = run(study, out), reference_of(study)
    (tests,) = given(results).values()
    means = np.array(
        [np.mean([lines[name] for name in set(reference.sets(test)) - {None}]) for test in tests]
    )
    assert means.min() < 21 < 27 < means.max()
    row = results.blueprint.set_index("rule").loc["C1", ["lowest", "mean", "highest", "violation_rate"]]
    expected = [means.min(), means.mean(), means.max(), np.mean((means < 21) | (means > 27))]
    assert row.tolist() == pytest.approx(expected, abs=1e-6)


def test_an_audit_selects_as_if_there_were_no_blueprint(tmp_path):
    study = random_study(tmp_path, 4, blueprint_mode="audit", exposure="randomesque")
    audited = run(study, tmp_path / "audited")
    plain = run(study, tmp_path / "plain", set={"test.blueprint": "none"})
    assert list(given(audited).values()) == list(given(plain).values())
    assert plain.summary["blueprint_met_rate"].isna().all()


def test_answers_within_a_set_share_a_normal_shift(tmp_path, out):
    items = pd.DataFrame({"ID": list("uvwxyz"), "a": 2.0, "b": 0.0, "STID": ["A", "A", "B", "B", None, None]})
    study = written(tmp_path, items, [], set_column="STID", stop="fixed", max_items=6)
    del study["test"]["blueprint"]
    n, study = 20_000, study | {"reality": {"testlet_sd": 0.8}}
    paths = run(study | {"simulees": {"n": n, "theta": 0.3}}, out).table("paths")
    right = paths.pivot_table(index="simulee", columns="item", values="response")
    one, both = (stats.norm(0.3, 0.8).expect(lambda x, k=k: special.expit(2 * x) ** k) for k in (1, 2))
    alone = special.expit(0.6)
    for names, chance in {"u": one, "uv": both, "wx": both, "uw": one**2, "y": alone, "yz": alone**2}.items():
        error = (chance * (1 - chance) / n) ** 0.5
        assert right[list(names)].prod(axis=1).mean() == pytest.approx(chance, abs=4 * error), names


def test_testlet_effects_leave_only_the_counts(tmp_path, out):
    items = pd.DataFrame({"ID": list("wxyz"), "a": 2.0, "b": 0.0, "STID": ["A", "A", "B", "B"]})
    study = written(tmp_path, items, [], set_column="STID", stop="fixed", max_items=4)
    del study["test"]["blueprint"]
    results = run(study | {"reality": {"testlet_sd": [0, 0.8]}}, out)
    assert results.summary["expected_error_rate"].notna().tolist() == [True, False]
    assert results.simulees.groupby("reality_testlet_sd")["p_wrong"].count().gt(0).tolist() == [True, False]


@pytest.mark.usefixtures("no_figures")
def test_a_blueprint_is_a_factor_of_comparisons_and_reports(tmp_path, out):
    items = random_items(np.random.default_rng(0), 80, has_sets=False)
    study = written(tmp_path, items, [("Number", "Item", "AREA", 3, 3)], delta=0.5)
    study["factor"] = {
        "blueprint": {"without": {}, "with": {"test.blueprint": study["test"].pop("blueprint")}}
    }
    results = run(study, out)
    lengths = results.summary.set_index("blueprint")["mean_length"]
    assert lengths["with"] == 12 > lengths["without"]
    assert results.table("blueprint", blueprint="with")["mean"].tolist() == [3]
    assert "Tests were kept to the blueprint or sets" in sweep.report(out).read_text("utf-8")


def test_the_error_of_a_sets_exposure_is_that_of_a_share(tmp_path, out):
    study = random_study(tmp_path, 101, blueprint_mode="audit", exposure="randomesque", group_size=60)
    (row,) = run(study | {"simulees": {"n": 400, "theta": 0}}, out).summary.itertuples()
    share = row.max_set_exposure
    assert 0.1 < share < 0.9
    assert row.max_set_exposure_mcse == pytest.approx((share * (1 - share) / 400) ** 0.5, rel=0.02)


@pytest.mark.usefixtures("no_figures")
def test_a_design_that_breaks_its_blueprint_is_never_offered_in_silence(tmp_path, out):
    study = random_study(tmp_path, 4, blueprint_mode=["audit", "enforce"])
    rates = run(study, out).summary.set_index("blueprint_mode")["blueprint_met_rate"]
    chosen = sweep.choose(out, []).table.set_index("blueprint_mode")
    assert rates["audit"] < 1
    assert chosen["blueprint_met_rate"].to_dict() == {"enforce": 1}
    cautions = pd.read_csv(sweep.report(out).parent / "tables/take-care.csv").set_index("caution")["designs"]
    assert cautions["Some tests do not meet the blueprint."] == "1 of 2"


def test_pruning_keeps_the_rules(tmp_path, out):
    study = random_study(tmp_path, 4)
    run(study | {"simulees": {"n": 80}}, out, chunk_size=20)
    before = run(study, out).blueprint
    inputs = sorted((out / "store" / "inputs").iterdir())
    assert sweep.prune(out, yes=True).freed
    assert sorted((out / "store" / "inputs").iterdir()) == inputs
    pd.testing.assert_frame_equal(run(study, out).blueprint, before)
