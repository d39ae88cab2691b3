"""One design that must hold in every scenario, by `choose`, `tune`, `export` and the pages."""

import re

import pytest

import sweep
from tests.studies import command, run, small
from tests.sweep.subgroups.studies import ACCOMMODATED, AREAS, TIMING, TWO, on_file
from tests.sweep.test_assurances import POOL, page

pytestmark = pytest.mark.usefixtures("no_figures")

SCENARIOS = {
    "leak": {"reality.leak_items": "b > 0.3", "reality.leak_correct": 0.5, "reality.leak_examinees": 0.3},
    "none": {},
    "careless": {"reality.careless": 0.1},
}
LENGTHS = [4, 8, 16, 32]


def study_of(test=(), **top):
    test = {"selector": "fi-bound", "stop": "fixed", "cut": 0, "max_items": LENGTHS} | dict(test)
    return {
        "seed": 3,
        "bank": POOL,
        "simulees": {"n": 6000},
        "test": test,
        "factor": {"scenario": SCENARIOS},
    } | top


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(study_of(), tmp_path_factory.mktemp("robust"))


def by_scenario(results, column):
    return results.summary.pivot(index="max_items", columns="scenario", values=f"expected_{column}")


def test_a_robust_design_meets_the_limits_in_every_scenario(results, out):
    errors = by_scenario(results, "error_rate")
    bound = (errors.loc[8].max() + errors.loc[8].min()) / 2
    limit, worst = f"error_rate <= {bound:.4f}", errors.idxmax(axis=1)
    holding = errors.index[(errors <= bound).all(axis=1)].tolist()
    apart = sweep.choose(results, limit).table.groupby("within")["max_items"].first()
    assert apart["cut = 0, scenario = none"] == "8" != str(holding[0])
    choice = sweep.choose(results, limit, robust=True)
    assert choice.table["max_items"].astype(int).tolist() == holding
    assert choice.table["error_rate"].tolist() == pytest.approx(errors.loc[holding].max(axis=1).tolist())
    assert choice.table["false_pass_rate"].tolist() == pytest.approx(
        by_scenario(results, "false_pass_rate").loc[holding].mean(axis=1).tolist()
    )
    assert choice.table["binds"].str.partition(" where scenario = ")[2].tolist() == worst[holding].tolist()
    assert "the shortest that does so beyond doubt" in str(choice)
    findings = sweep.report(results, require=limit, robust=True).read_text("utf-8")
    assert re.search(
        rf"Use max_items = {holding[0]}\. It is the shortest .{{1,60}} in every scenario beyond", findings
    )
    exported = sweep.export(results, out, require=limit, robust=True)
    assert str(exported).count("it meets the limit") == 3
    assert (
        exported.condition
        == results.table("summary", scenario="none", max_items=holding[0])["condition"].item()
    )
    with pytest.raises(sweep.InputError, match=f"Where scenario = {worst[8]}, it misses the limit"):
        sweep.export(results, out / "other", design="max_items=8", require=limit, robust=True)
    assert sweep.export(results, out / "apart", design="max_items=8", require=limit).files


def test_where_no_design_holds_the_scenario_and_the_limit_that_bind_are_named(results):
    passes, fails = (by_scenario(results, name).loc[32] for name in ("false_pass_rate", "false_fail_rate"))
    limits = [f"false_pass_rate<={0.85 * passes['leak']:.3f}", f"false_fail_rate<={1.5 * fails.max():.3f}"]
    assert passes["none"] < 0.7 * passes["leak"]
    done = command("choose", results.folder, "--robust", *(f"--require={limit}" for limit in limits))
    assert "none of the 4 designs meets the limits" in done.stdout
    assert re.search(r"For the first row, false_pass_rate <= [\d.]+ where scenario = leak binds", done.stdout)
    assert "Where scenario = none" not in done.stdout
    assert "binds." not in str(sweep.choose(results, "error_rate<=0.5", robust=True))


def test_the_length_that_is_least_is_the_mean_over_the_scenarios(out):
    designs = {
        "capped": {"test.max_items": 7, "test.stop": "fixed"},
        "open": {"test.max_items": 40, "test.delta": 0.4},
    }
    study = study_of({"stop": "sprt", "max_items": 7}, factor={"kind": designs})
    study["simulees"]["theta"] = ["normal(3, 0.2)", "normal(0, 0.2)"]
    results = run(study, out)
    lengths = results.summary.pivot(index="kind", columns="simulees_theta", values="expected_mean_length")
    assert lengths.idxmin().tolist() == ["capped", "open"]
    table = sweep.choose(results, robust=True).table.set_index("kind")
    assert table["mean_length"].to_dict() == pytest.approx(lengths.mean(axis=1).to_dict())
    assert table.index.tolist() == lengths.mean(axis=1).sort_values().index.tolist()


def test_a_design_that_was_not_run_in_a_scenario_is_not_robust(out):
    results = run(study_of(exclude=[{"test.max_items": 4, "scenario": "leak"}]), out, set={"simulees.n": 300})
    assert sweep.choose(results, "error_rate<=0.9", robust=True).table["max_items"].tolist() == [
        "8",
        "16",
        "32",
    ]
    with pytest.raises(sweep.InputError, match=r"Where scenario = leak, it cannot be held .* not run there"):
        sweep.export(results, out / "handoff", design="max_items=4", require="error_rate<=0.9", robust=True)


def test_a_cap_that_is_calibrated_for_each_population_makes_no_one_design(out, small_fits):
    study = small(
        simulees={"theta": ["normal(0, 1)", "normal(1, 1)"]},
        test={"selector": "elr", "exposure": "sympson-hetter", "exposure_cap": 0.6},
    )
    study["tune"] = {"robust": True, "vary": {"test.alpha": [0.01, 0.2]}}
    with pytest.raises(sweep.InputError, match=r"Give test.calibration_theta"):
        sweep.choose(run(study, out), robust=True)
    with pytest.raises(sweep.InputError, match=r"Give test.calibration_theta"):
        sweep.tune(study, out)
    results = run(study, out, set={"test.calibration_theta": "normal(0.5, 1)"})
    assert len(sweep.choose(results, robust=True).table) == 1
    assert results.exposure.groupby("item")["sympson_hetter"].nunique().max() == 1


@pytest.mark.parametrize(
    "departure",
    [{"reality.b_error": "normal(0, 0.5)"}, {"subgroup.a": {"share": 1, "dif": 1, "dif_items": 0.2}}],
)
def test_the_share_of_draws_that_break_a_limit_is_given(departure, out):
    changes = {"test.max_items": 8, "simulees.n": 2000, **departure}
    one_draw = run(study_of(factor={}), out, set=changes)
    assert "one random draw" in str(sweep.choose(one_draw, "error_rate<=0.5"))
    results = run(study_of(factor={}), out, set=changes | {"bank.draw": list(range(1, 9))})
    limit = f"error_rate<={results.summary['expected_error_rate'].sort_values().iloc[4:6].mean():.6f}"
    assert sweep.choose(results, limit).table["error_rate_draws_breaking"].item() == 3 / 8
    assert "by their own estimates, 3 of the 8 draws break it" in page(results, limit)


def test_draws_of_the_bank_alone_break_nothing(out):
    results = run(small(bank={"draw": [1, 2, 3]}), out)
    assert "draws_breaking" not in str(sweep.choose(results, "error_rate<=0.2"))


def tuned(out, require, vary, study=None, **tune):
    study = (study or study_of()) | {
        "simulees": {"n": 1000},
        "tune": {"require": require, "vary": vary, "robust": True} | tune,
    }
    study["test"] = {name: value for name, value in study["test"].items() if f"test.{name}" not in vary}
    return sweep.tune(study, out, workers=0, quiet=True)


def test_a_robust_search_finds_the_shortest_design_that_holds_in_every_scenario(tmp_path):
    require, vary = ["error_rate<=0.13"], {"test.max_items": [3, 40]}
    apart, together = (
        tuned(tmp_path / str(robust), require, vary, robust=robust) for robust in (False, True)
    )
    assert apart.table["max_items"].nunique() > 1
    assert together.table["max_items"].tolist() == [apart.table["max_items"].max()]
    winners = sweep.load(together.folder)
    assert winners.summary["max_items"].tolist() == [apart.table["max_items"].max()] * 3
    worst = winners.summary.loc[winners.summary["expected_error_rate"].idxmax()]
    assert together.table["expected_error_rate"].item() == pytest.approx(worst["expected_error_rate"])
    assert f"The tightest is expected_error_rate <= 0.13 where {worst['winner']}, at" in str(together)
    assert "scenarios" not in str(apart)
    assert page(winners).count("it meets the limit error_rate <= 0.13") == 3
    assert page(winners, design=None).count("it won a search") == 1
    assert str(sweep.export(winners, tmp_path / "handoff")).count("it meets the limit") == 3
    assert (
        run(together.file, tmp_path / "again")
        .summary["expected_error_rate"]
        .equals(winners.summary["expected_error_rate"])
    )


def test_a_robust_search_without_a_winner_names_the_scenario_and_the_limit(out):
    tuning = tuned(out, ["false_pass_rate<=0.07", "false_fail_rate<=0.5"], {"test.max_items": [10, 40]})
    assert tuning.table["binding"].tolist() == ["expected_false_pass_rate <= 0.07 where scenario = leak"]
    assert "No winner: expected_false_pass_rate <= 0.07 where scenario = leak binds" in str(tuning)
    assert "meets the limits in each" not in str(tuning)
    assert tuning.file is None


def test_a_robust_search_needs_every_design_in_every_scenario(out):
    study = study_of(
        {"selector": ["fi-bound", "elr"]}, exclude=[{"test.selector": "elr", "scenario": "leak"}]
    )
    with pytest.raises(sweep.InputError, match="needs every design in every scenario"):
        tuned(out, [], {"test.max_items": [3, 40]}, study)
    with pytest.raises(sweep.InputError, match="give true or false"):
        tuned(out, [], {"test.max_items": [3, 40]}, robust="yes")


def test_a_search_tunes_the_time_limit_under_a_limit_on_a_subgroup(out):
    study = study_of({"max_items": 20}, factor={}, subgroup=TWO, timing=TIMING)
    tuning = tuned(
        out,
        ["timeout_rate[reference]<=0.1"],
        {"test.time_limit": [10, 60]},
        study,
        minimize="test.time_limit",
    )
    rows = sweep.load(tuning.folder).subgroups.set_index("subgroup")
    assert (
        0.085 < rows.at["reference", "timeout_rate"] == tuning.table["timeout_rate[reference]"].item() < 0.1
    )
    assert rows.at["focal", "timeout_rate"] < 0.02
    assert "least time_limit" in str(tuning)
    with pytest.raises(sweep.InputError, match="is a setting, so give it a range"):
        tuned(out, [], {"test.time_limit": [10, 60]}, study, minimize="max_items")
    with pytest.raises(sweep.InputError, match="null without a subgroup named other"):
        tuned(out, ["error_rate[other]<=0.2"], {"test.time_limit": [10, 60]}, study)


def test_a_cap_with_an_accommodated_pool_makes_no_one_design_for_several_populations(out, small_fits):
    cap = {"exposure": "sympson-hetter", "exposure_cap": 0.6, "calibration_theta": "normal(0, 1)"}
    subgroups = {
        "most": {"share": 0.5},
        "few": {"share": 0.5, "items": "b > 0", "theta": ["normal(-1, 1)", "normal(1, 1)"]},
    }
    results = run(small(test={"selector": "elr", **cap}, subgroup=subgroups), out)
    with pytest.raises(sweep.InputError, match="with an accommodated pool, the exposure cap is calibrated"):
        sweep.choose(results, robust=True)


def test_the_levels_of_timing_are_scenarios(out):
    timing = TIMING | {"seconds": [40, 60]}
    results = run(study_of({"max_items": 8, "time_limit": 9}, factor={}, timing=timing), out)
    (row,) = sweep.choose(results, "timeout_rate<=0.9", robust=True).table.itertuples()
    assert row.timeout_rate == pytest.approx(results.summary["timeout_rate"].max())
    assert row.binds == "timeout_rate <= 0.9 where timing_seconds = 60"


def test_the_share_of_draws_that_break_a_limit_is_that_of_the_worst_scenario(out):
    changes = {"test.max_items": 8, "simulees.n": 1000, "bank.draw": [1, 2, 3, 4]}
    errors = ["normal(0, 0.1)", "normal(1.5, 0.1)", "normal(0, 0.2)"]
    results = run(study_of(factor={}, reality={"b_error": errors}), out, set=changes)
    rates = results.summary.pivot(index="bank_draw", columns="reality_b_error", values="expected_error_rate")
    bound = round(rates[errors[1]].median(), 6)
    assert (rates[errors] > bound).mean().tolist() == [0, 0.5, 0]
    table = sweep.choose(results, f"error_rate<={bound}", robust=True).table
    assert table["error_rate_draws_breaking"].item() == 0.5


def test_a_robust_search_gives_the_mean_length_over_the_scenarios(out):
    study = study_of({"stop": "sprt", "delta": 0.4, "max_items": 20})
    tuning = tuned(out, ["error_rate<=0.2"], {"test.max_items": [12, 20]}, study)
    lengths = sweep.load(tuning.folder).summary["expected_mean_length"]
    assert lengths.std() > 1e-3
    assert tuning.table["expected_mean_length"].item() == pytest.approx(lengths.mean(), abs=1e-6)


def test_a_search_asks_the_blueprint_only_of_the_tests_that_end_in_time(tmp_path, out):
    study = on_file(tmp_path / "in", ACCOMMODATED, rules=AREAS, time_limit=11) | {"timing": TIMING}
    tuning = tuned(out, ["error_rate<=0.3"], {"test.delta": [0.3, 0.6]}, study)
    (summary,) = sweep.load(tuning.folder).summary.itertuples()
    assert summary.blueprint_met_rate < summary.blueprint_met_in_time_rate == 1


def test_scenarios_that_also_change_the_test_are_refused_with_the_setting(out):
    levels = {"plain": {}, "careless": {"reality.careless": 0.1, "test.estimator": "map"}}
    results = run(study_of(factor={"scenario": levels}), out, set={"simulees.n": 300})
    with pytest.raises(sweep.InputError, match=r"levels of scenario also set test.estimator"):
        sweep.choose(results, robust=True)


def test_a_column_that_is_null_in_one_scenario_is_not_called_null_in_all(out):
    results = run(small(simulees={"attempts": [1, 2]}), out)
    said = str(sweep.choose(results, "consistency>=0.5", robust=True))
    assert "null for all" not in said
    assert "Where simulees_attempts = 1, it cannot be held to" in said


def test_a_search_finds_the_extra_time_of_a_rare_subgroup(out):
    shares = {"most": {"share": 0.95}, "few": {"share": 0.05}}
    study = study_of({"max_items": 5, "time_limit": 5}, factor={}, subgroup=shares, timing=TIMING)
    factor = "subgroup.few.time_factor"
    tuning = tuned(out, ["timeout_rate[few]<=0.02"], {factor: [1, 4]}, study, minimize=factor)
    assert 0.015 < tuning.table["timeout_rate[few]"].item() < 0.02
