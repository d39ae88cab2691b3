"""Each sentence that says a thing holds, is met, is best or is not needed; and where it must not be said.

docs/development/checks.md lists the sentences with their tests.
"""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sweep
from sweep.cli.closing import closing_text
from tests.blueprints import given, written
from tests.studies import FIXTURES, ROOT, command, run, small
from tests.sweep.tuning.walks import tune, walk_study

pytestmark = pytest.mark.usefixtures("no_figures")

POOL = {"file": ROOT / "docs/example-bank.csv", "scaling": 1.7}
CAPPED = {
    "selector": "fi-ability",
    "cut": 0,
    "max_items": 6,
    "exposure": "sympson-hetter",
    "exposure_cap": 0.3,
}
PASSAGES = pd.read_csv(FIXTURES / "release-0.2.0/bank.csv").rename(columns={"id": "ID"})
TWO_PASSAGES = [("Number", "Stimulus", "", 2, 2), ("Number", "Item", "Per Stimulus", 3, 3)]
ASSURANCES = ("It meets the limit", "The cap holds", "needs no more items")


def page(results, *require, design="chosen"):
    text = sweep.report(results, design=design, require=require).read_text("utf-8")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text[text.index("<body") :])).split())


def said(text):
    return [words for words in ASSURANCES if words in text]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    study = small(simulees={"n": 2000}, test={"selector": "elr", "max_items": [4, 15]})
    return run(study, tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize(
    ("errors", "words"), [(4, "It meets"), (1, "It is in doubt"), (-1, "It is in doubt"), (-4, "It misses")]
)
def test_one_verdict_for_choose_export_and_both_pages(errors, words, plain, out):
    row = plain.summary.iloc[1]
    limit = f"error_rate<={row['expected_error_rate'] + errors * row['expected_error_rate_mcse']:.5f}"
    is_met = errors == 4
    text = page(plain, limit, design="max_items=15")
    assert re.findall("It meets|It is in doubt|It misses", text) == [words]
    assert ("This design meets every limit beyond doubt" in text) == is_met
    assert ("does not meet every limit" in text, "still in doubt" in text) == (errors == -4, abs(errors) == 1)
    verdict = {"It meets": "Met", "It is in doubt": "In doubt", "It misses": "Missed"}[words]
    assert re.findall(r"% (Met|In doubt|Missed) ", text) == [verdict]
    choice = str(sweep.choose(plain, [limit]))
    assert ("1 of 2 designs meet the limits" in choice) == (errors > 0)
    assert ("shortest that does so beyond doubt" in choice) == is_met
    assert ("none of the 2 designs meets the limits." in choice) == (errors == -4)
    findings = page(plain, limit, design=None)
    assert ("Use max_items = 15" in findings) == is_met
    assert bool(re.search(r"No design meets the limit \(error rate at most [\d.]+%\)\. ", findings)) == (
        errors == -4
    )
    for design in ((), "max_items=15"):
        if is_met:
            assert "It meets the limit" in str(sweep.export(plain, out, design=design, require=limit))
        else:
            with pytest.raises(sweep.InputError, match=words):
                sweep.export(plain, out, design=design, require=limit)
    assert out.exists() == is_met


@pytest.mark.parametrize("limit", ["error_rate<=0.02", "nonsense<=0.02", "consistency>=0.5"])
def test_the_export_of_the_only_design_is_held_to_its_limits(limit, tmp_path, out):
    run(small(test={"selector": "elr"}), out)
    done = command("export", out, "--out", tmp_path / "handoff", "--require", limit)
    assert (done.returncode, (tmp_path / "handoff").exists()) == (2, False)


def test_the_bank_that_is_exported_meets_the_limits_itself(tmp_path, out):
    test = {"selector": "fi-bound", "cut": 0, "stop": "fixed", "max_items": 10}
    results = run(
        {"bank": POOL | {"sample": 20, "draw": list(range(3, 31))}, "test": test, "simulees": {"n": 2000}},
        out,
    )
    rates = results.summary.set_index("condition")["expected_error_rate"]
    bound = rates.mean() + 3 * rates.sem()
    assert rates.iloc[0] > bound
    assert rates[sweep.export(results, tmp_path / "x", require=f"error_rate<={bound}").condition] < bound
    with pytest.raises(sweep.InputError, match="each has another bank"):
        sweep.export(results, tmp_path / "y", design=rates.index[0], require=f"error_rate<={bound}")


@pytest.mark.parametrize(("dropped", "words"), [(0, "It meets the limit"), (3, "It is in doubt")])
def test_a_panels_length_is_exact_only_if_its_routes_are_alike(dropped, words, out):
    panel = pd.read_csv(FIXTURES / "studies/panel_rank.csv")[: 24 - dropped]
    test = {"selector": "multistage", "panel": panel, "route_cuts": [-1.5, -1], "cut": 1, "max_items": 20}
    bank = {"file": FIXTURES / "studies/panel_bank.csv", "scaling": 1}
    results = run({"bank": bank, "test": test, "simulees": {"n": 50, "theta": 3}}, out)
    assert results.summary["sd_length"].item() == 0
    assert words in page(results, f"mean_length<={12 - dropped}")


def test_without_limits_nothing_is_said_to_meet_them(plain):
    assert not re.search("beyond doubt|meets? the limits", str(sweep.choose(plain)))


def test_a_design_that_was_picked_from_many_keeps_its_wider_margin(tmp_path, out):
    # The designs differ by far less than their errors, so that each is a chance to be fooled.
    alphas = np.linspace(0.05, 0.0505, 12)
    study = small(simulees={"responses": "independent"}, test={"selector": "elr", "alpha": alphas})
    results = run(study, out)
    highest = results.summary["expected_mean_length"] - 2.1 * results.summary["expected_mean_length_mcse"]
    limit = f"mean_length>={highest.max()}"
    assert "None meets them beyond doubt" in str(sweep.choose(results, [limit]))
    with pytest.raises(sweep.InputError, match=r"in doubt.* a 99\.\d+% interval"):
        sweep.export(results, tmp_path / "handoff", require=limit)


def test_no_errors_among_few_is_no_proof(out):
    theta = np.r_[np.full(49, 3.0), np.full(51, -3.0)]
    study = small(test={"selector": ["fi-bound", "elr"]}) | {
        "simulees": {"file": pd.DataFrame({"theta": theta})}
    }
    results = run(study, out)
    assert not results.summary["error_rate"].any()
    high = stats.binomtest(0, 49).proportion_ci().high
    text = page(results, "false_fail_rate<=0.07", "sensitivity>=0.92", "kappa>=0.95", design="selector=elr")
    assert (
        f"in doubt whether it meets the limit false_fail_rate <= 0.07: its estimate is 0, with a 95% "
        f"interval from 0 to {high:.4g}" in text
    )
    assert "It meets the limit sensitivity >= 0.92" in text
    assert "in doubt whether it meets the limit kappa" in text
    sweep.report(results)
    for path in (results.folder / "report/tables").glob("*.csv"):
        table = pd.read_csv(path).rename(columns={"95% from": "low", "to": "high"})
        assert "low" not in table or not (table["low"] == table["high"]).any(), path.name
    row = sweep.compare(results, "selector=elr").table.iloc[0]
    assert (
        row["error_high"] == -row["error_low"] == pytest.approx(stats.binomtest(0, 100).proportion_ci().high)
    )


def test_a_loss_allows_for_errors_that_were_not_seen(out):
    results = run(small(simulees={"theta": 1.5, "n": 40}, test={"selector": "elr"}), out)
    row = results.summary.iloc[0]
    assert (row["error_rate"], row["sd_length"] > 0) == (0, True)
    high = (
        row["mean_length"]
        + 1.96 * row["mean_length_mcse"]
        + 500 * stats.binomtest(0, 40).proportion_ci().high
    )
    assert "in doubt" in page(results, f"loss_500<={high - 0.01}")
    assert "It meets the limit" in page(results, f"loss_500<={high + 0.01}")


def test_a_length_that_never_varied_is_exact_only_if_it_cannot(out):
    test = {"selector": "elr", "stop": ["sprt", "fixed"], "min_items": 14, "delta": 1}
    results = run(small(simulees={"theta": 3, "n": 20}, test=test), out)
    assert results.summary["mean_length"].tolist() == [14, 15]
    assert "in doubt" in page(results, "mean_length<=14", design="stop=sprt")
    assert "It meets the limit" in page(results, "mean_length>=15", design="stop=fixed")


@pytest.mark.parametrize(
    ("reality", "is_drawn"),
    [
        ({"calibration_n": 200}, True),
        ({"b_error": "normal(0, 0.2)"}, True),
        ({"leak_share": 0.1}, True),
        ({"leak_share": 0.02, "leak_items": "most-exposed"}, False),
        ({"b_error": 0.1, "careless": 0.02, "leak_share": 1, "leak_examinees": 0.01}, False),
    ],
)
def test_one_draw_of_a_random_departure_settles_nothing(reality, is_drawn, out):
    study, limit = small(reality=reality, test={"selector": "elr"}), "error_rate<=0.4"
    results = run(study, out)
    assert ("shortest that does so beyond doubt" in str(sweep.choose(results, [limit]))) != is_drawn
    assert ("Use the only design" in page(results, limit, design=None)) != is_drawn
    assert ("beyond doubt" in page(results, limit, "mean_length<=2")) != is_drawn
    several = run(study, out, set={"bank.draw": [1, 2, 3, 4]})
    assert "for the mean over draws" in page(several, limit)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Tests that ignore the blueprint are shorter, and all break it."""
    folder = tmp_path_factory.mktemp("audited")
    rules = [
        ("Include", "Item", f"ID == '{PASSAGES['ID'][PASSAGES['b'].idxmin()]}'"),
        ("Number", "Item", "", 9, 12),
    ]
    study = written(
        folder, PASSAGES, rules, selector="fi-bound", delta=0.5, blueprint_mode=["audit", "enforce"]
    )
    return study, run(study, folder / "out")


def test_a_blueprint_is_a_limit_unless_another_is_set_on_its_column(audited, out):
    results = audited[1]
    assert results.summary["blueprint_met_rate"].tolist() == [0, 1]
    for require, mode in (
        ([], "enforce"),
        (["mean_length<=12"], "enforce"),
        (["blueprint_met_rate>=0"], "audit"),
    ):
        assert sweep.choose(results, require).table["blueprint_mode"][0] == mode
    assert "It meets the blueprint" in page(results, design="blueprint_mode=enforce")
    text = page(results, design="blueprint_mode=audit")
    assert "It misses the blueprint" in text
    assert "Of its 60 tests, 0 meet every rule" in text
    with pytest.raises(sweep.InputError, match="It misses the blueprint"):
        sweep.export(results, out, design="blueprint_mode=audit")
    assert sweep.export(results, out, design="blueprint_mode=audit", require="blueprint_met_rate>=0").files


def test_a_design_without_a_blueprint_breaks_no_limit_on_one(audited, tmp_path, out):
    study = audited[0]
    results = run(
        study,
        out,
        set={"test.blueprint": ["none", study["test"]["blueprint"]], "test.blueprint_mode": "enforce"},
    )
    for require in ([], ["blueprint_met_rate>=0"]):
        assert sweep.choose(results, require).table["blueprint"][0] == "none"
        assert not sweep.export(results, tmp_path / "x", design="blueprint=none", require=require).notes
    assert "is null" not in str(
        sweep.choose(
            run(study, out, set={"test.blueprint": ["none", study["test"]["blueprint"]]}), ["mean_length<=1"]
        )
    )


@pytest.mark.parametrize(
    ("stop", "words"), [("fixed", "It meets"), ("sprt", "It is in doubt whether it meets")]
)
def test_a_form_is_one_test_only_if_it_is_given_whole(stop, words, tmp_path, out):
    PASSAGES["ID"][:8].to_csv(tmp_path / "form.csv", index=False)
    test = {"selector": "form", "form": str(tmp_path / "form.csv"), "stop": stop}
    assert f"{words} the blueprint" in page(
        run(written(tmp_path, PASSAGES, [("Number", "Item", "", 1, 12)], **test), out)
    )


def test_a_search_is_held_to_the_blueprint(audited, tmp_path):
    study = audited[0] | {"tune": {"require": ["error_rate<=0.3"], "vary": {"test.alpha": [0.05, 0.2]}}}
    table = tune(study, tmp_path / "held").table
    assert table["confirmed"].tolist() == [False, True]
    assert table["binding"][0] == "blueprint_met_rate >= 1"
    waived = {"tune.require": ["error_rate<=0.3", "blueprint_met_rate>=0"], "test.blueprint_mode": "audit"}
    assert tune(study, tmp_path / "own", set=waived).table["confirmed"].all()


@pytest.mark.parametrize(("n", "words"), [(3000, "It is in doubt whether it meets"), (4000, "It meets")])
def test_tests_that_nothing_keeps_to_the_blueprint_must_be_many(n, words, tmp_path, out):
    study = written(tmp_path, PASSAGES, [("Number", "Item", "", 1, 12)], blueprint_mode="audit")
    assert f"{words} the blueprint" in page(run(study | {"simulees": {"n": n}, "keep": "summary"}, out))


def test_one_draw_does_not_show_that_an_audited_blueprint_is_met(tmp_path, out):
    study = written(tmp_path, PASSAGES, [("Number", "Item", "", 1, 12)], blueprint_mode="audit")
    study |= {"simulees": {"n": 4000}, "keep": "summary", "reality": {"calibration_n": 200}}
    assert "It is in doubt whether it meets the blueprint" in page(run(study, out))


def passages(folder, rules=TWO_PASSAGES, **test):
    study = written(folder, PASSAGES, rules, **CAPPED | {"stop": "fixed"} | test)
    return study | {"simulees": {"n": 4000}}


def test_a_cap_holds_for_sets_too(tmp_path, out):
    results = run(passages(tmp_path), out)
    (tests,) = given(results).values()
    set_of = PASSAGES.set_index("ID")["STID"]
    rates = pd.Series([name for test in tests for name in set(set_of[test])]).value_counts() / 4000
    assert rates.max() == pytest.approx(0.3, abs=0.025)
    table = results.sets.set_index("set")["rate"]
    assert table.to_dict() == rates.reindex(set_of.unique(), fill_value=0).to_dict()
    text = page(results, "max_set_exposure<=0.3")
    assert (results.summary["cap_met"].item(), "its cap of 0.3 holds" in text) == (True, True)
    assert f"{rates.idxmax()} {rates.max():.3f}"[:-1] in text
    exported = json.loads((sweep.export(results, tmp_path / "x").folder / "design.json").read_text("utf-8"))
    assert exported["selection"]["set_probabilities"] == results.sets["sympson_hetter"].tolist()


@pytest.mark.parametrize(
    ("rules", "test", "cause"),
    [
        ([*TWO_PASSAGES, ("Include", "Stimulus", "STID == 'P1'")], {}, "the blueprint forces a set"),
        (TWO_PASSAGES, {"blueprint_mode": "audit"}, "its sets were counted, but not held to it"),
    ],
)
def test_a_set_over_the_cap_misses_it(rules, test, cause, tmp_path, out):
    results = run(passages(tmp_path, rules, **test), out)
    row, text = results.summary.iloc[0], page(results, "max_set_exposure<=0.3")
    assert (row["max_set_exposure"] > 0.4, row["cap_met"], said(text)) == (True, False, [])
    assert f"The exposure cap is missed, because {cause}" in text
    assert "more set" in text


def test_a_cap_that_holds_is_said_to_hold(out):
    results = run({"bank": POOL, "test": CAPPED, "simulees": {"n": 600}}, out)
    assert results.summary["max_exposure"].item() > 0.3
    assert said(page(results, "max_exposure<=0.3")) == list(ASSURANCES)
    assert said(page(results, "max_exposure<=0.25")) == []
    assert "its cap of" not in page(results, "max_exposure>=0.3")
    assert "It meets the limit max_cond" not in page(results, "max_conditional_exposure<=0.3")


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        (
            {"simulees.theta": "normal(0.15, 1)", "test.calibration_theta": "normal(0, 1)"},
            "in doubt: it was calibrated on another population",
        ),
        (
            {"simulees.theta": "normal(1.5, 1)", "test.calibration_theta": "normal(0, 1)"},
            "missed: it was calibrated on another population",
        ),
        ({"reality.b_error": -1.5}, "missed: it was calibrated without the departure from the model"),
        ({"test.first_items": pd.read_csv(POOL["file"])["id"][0]}, "missed: everyone gets the first_items"),
        (
            {"test.reserve_items": 149, "test.selector": "fi-bound"},
            "missed: reserve_items exempts items from it",
        ),
        ({"bank.sample": 12}, "missed: the bank has too few items"),
    ],
)
def test_a_cap_that_is_not_known_to_hold_has_its_real_cause(changes, status, out):
    results = run({"bank": POOL, "test": CAPPED, "simulees": {"n": 600}}, out, set=changes)
    assert results.summary[["cap_met", "cap_status"]].to_numpy().tolist() == [[False, status]]
    text, words = page(results, "max_exposure<=0.3"), "exposure cap is " + status.replace(": ", ", because ")
    assert (said(text), words in text, words in closing_text(results)) == ([], True, True)


@pytest.mark.parametrize(("size", "cap"), [(1000, 0.0095), (40, 0.2497)])
def test_no_tolerance_excuses_a_cap_below_the_mean_exposure(size, cap, out):
    test = CAPPED | {"selector": "random", "stop": "fixed", "max_items": 10, "exposure_cap": cap}
    summary = run(small(bank={"size": size}, test=test), out).summary
    assert summary["cap_status"].tolist() == ["missed: the bank has too few items"]


@pytest.mark.parametrize("exposure", ["sympson-hetter", "conditional-sympson-hetter"])
@pytest.mark.usefixtures("small_fits")
def test_counts_just_under_a_cap_do_not_show_that_it_holds(exposure, out):
    """Items at random reach no cap, so the counts are the same under each."""
    test = CAPPED | {"selector": "random", "exposure": exposure, "calibration_theta": "normal(1, 1)"}
    study, column = {"bank": POOL, "test": test, "simulees": {"n": 600}}, "max_conditional_exposure"
    column = column if "conditional" in exposure else "max_exposure"
    highest = run(study, out, set={"test.exposure_cap": 1}).summary[column].item()
    row = run(
        study, out, set={"test.exposure_cap": highest + (0.04 if "conditional" in exposure else 0.012)}
    ).summary.iloc[0]
    assert (row[column] < row["exposure_cap"], row["cap_status"][:8]) == (True, "in doubt")


def test_a_calibration_does_not_speak_for_recorded_answers(out):
    items = pd.read_csv(POOL["file"])
    random = np.random.default_rng(0)
    theta = random.normal(size=(400, 1))
    right = items["c"].to_numpy() + (1 - items["c"].to_numpy()) * stats.logistic.cdf(
        1.7 * items["a"].to_numpy() * (theta - items["b"].to_numpy())
    )
    answers = pd.DataFrame((random.random(right.shape) < right).astype(int), columns=items["id"])
    status = run({"bank": POOL, "test": CAPPED, "simulees": {"file": answers}}, out).summary["cap_status"][0]
    assert status == "in doubt: it was calibrated on the model, and the answers are recorded"


def test_a_cap_must_hold_in_every_draw(out):
    results = run({"bank": POOL | {"draw": [1, 2]}, "test": CAPPED, "simulees": {"n": 600}}, out)
    assert "its cap of 0.3 holds" in page(results, "max_exposure<=0.3")
    results.summary.loc[1, "cap_status"] = "missed: the bank has too few items"
    assert not sweep.choose(results, ["max_exposure<=0.3"]).table["meets"].any()


def test_counts_alone_can_show_that_a_cap_holds(out):
    test = CAPPED | {"selector": "random", "calibration_theta": "normal(1, 1)"}
    assert run({"bank": POOL, "test": test, "simulees": {"n": 600}}, out).summary["cap_status"][0] == "holds"


@pytest.mark.parametrize(("n", "is_said"), [(12, False), (2000, True)])
def test_the_bank_needs_no_more_items_only_beyond_doubt(n, is_said, out):
    results = run(small(simulees={"n": n}, test={"selector": "random", "max_items": 3}), out)
    assert results.summary["max_exposure"].item() < 0.5
    assert ("needs no more items" in page(results, "max_exposure<=0.5")) == is_said


def test_a_winner_is_withdrawn_when_a_later_search_finds_none(tmp_path, out):
    study = walk_study(["error_rate<=0.15"], {"max_items": [3, 9]}, stop="fixed")
    assert "meet the limits beyond doubt" in str(tune(study, out))
    assert "It meets the limit error_rate <= 0.15" in str(sweep.export(out, tmp_path / "first"))
    assert "won a search" in page(out, design=None)
    hopeless = str(tune(study, out, set=["tune.require=error_rate<=0.01"]))
    assert ("meet the limits" in hopeless, "would confirm" in hopeless) == (False, False)
    assert "This report is out of date" in (out / "report/index.html").read_text("utf-8")
    for folder in (out, out / "tuned"):
        with pytest.raises(sweep.InputError, match="the latest sweep tune found none"):
            sweep.export(folder, tmp_path / "second")
        text = page(folder, "error_rate<=0.3", design=None)
        assert ("withdrawn" in text, "won a search" in text, "Use the" in text) == (True, False, False)
        assert "withdrawn" in str(sweep.choose(folder))
    tune(study, out)
    assert sweep.export(out, tmp_path / "third").files


def test_the_page_of_a_study_does_not_keep_naming_a_withdrawn_winner(out):
    study = walk_study(["error_rate<=0.15"], {"max_items": [3, 9]}, stop="fixed", max_items=5)
    run(study, out)
    tune(study, out)
    assert "won a search" in page(out, design=None)
    for limit in ("error_rate<=0.2", "error_rate<=0.01"):
        assert "This report is out of date" not in page(out, design=None)
        tune(study, out, set=[f"tune.require={limit}"])
        assert "This report is out of date" in (out / "report/index.html").read_text("utf-8")
    assert "won a search" not in page(out, design=None)


@pytest.mark.parametrize("draws", [1, [1, 2, 3]])
def test_a_winner_of_one_draw_by_an_earlier_release_is_not_recommended(draws, out):
    run(small(bank={"draw": draws}, reality={"calibration_n": 200}, test={"selector": "elr"}), out)
    goal = {"minimize": "mean_length", "require": ["error_rate <= 0.4"], "searched": ["alpha"]}
    record = out / "store/runs/1/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"is_tuned": True, "tuned_for": goal}))
    text = page(out, design=None)
    assert ("run sweep tune again" in text, "won a search" in text) == (True, False)


@pytest.mark.parametrize(("beta", "is_said"), [(0.055, True), (0.1, False)])
def test_a_factor_matters_most_only_if_it_clearly_leads(beta, is_said, out):
    test = {
        "selector": "elr",
        "alpha": [0.05, 0.1],
        "beta": [0.05, beta],
        "max_items": 40,
        "cut": 0,
        "delta": 0.5,
    }
    results = run(small(bank={"model": "1pl"}, test=test), out)
    assert ("matters most for length" in page(results, design=None)) == is_said


def test_an_own_selector_is_exported_after_a_level_that_is_excluded_was_taken_away(tmp_path, out):
    folder = shutil.copytree(
        FIXTURES / "release-0.2.0", tmp_path / "study", ignore=shutil.ignore_patterns("results")
    )
    study = folder / "study.toml"
    study.write_text(study.read_text("utf-8") + '\n[[exclude]]\nkind = "plain"\n', "utf-8")
    run(study, out, set=["kind=own"])
    assert "scores.csv" in sweep.export(out, tmp_path / "handoff").files


def test_every_sentence_in_the_manual_has_its_test():
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/development/checks.md").read_text("utf-8"))
    source = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert len(named) > 15
    assert [name for name in named if f"def {name}(" not in source] == []
