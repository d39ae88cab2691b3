"""[reality], retakes and generated areas, from the study file to the tables and the answers."""

import numpy as np
import pandas as pd
import pytest

import cct
import sweep
from sweep.cli.closing import closing_text
from tests.studies import assert_same_tables, crossed, ids, run, small
from tests.sweep.direct import binned_sem

ITEMS = pd.DataFrame(
    {"id": [f"q{j}" for j in range(60)], "a": np.linspace(1, 2, 60), "b": np.arange(60) * 7 % 30 / 10 - 1.5}
).assign(year=[2020, 2024, 2024] * 20)
ANSWERS = pd.DataFrame(np.eye(60, dtype=int), columns=ITEMS["id"])
TEST = {"selector": "elr", "cut": 0.2, "delta": 0.3, "max_items": 15}


def study(reality=(), bank=(), simulees=(), test=(), **top):
    whole = small(simulees={"n": 1000, **dict(simulees)}, test=TEST | dict(test), **top)
    return whole | {"bank": {"file": ITEMS, "scaling": 1.2, **dict(bank)}, "reality": dict(reality)}


def test_a_true_file_is_matched_by_id_and_read_like_the_bank(out):
    truth = ITEMS.assign(b=ITEMS["b"] - 0.3).sample(frac=1, random_state=0)
    some = {"where": "year == 2024", "sample": 30}
    from_file, by_drift = (
        run(study(reality, some), out).arrow("simulees").drop_columns("condition")
        for reality in ({"file": truth}, {"b_error": -0.3})
    )
    assert from_file.equals(by_drift)


def test_the_tables_show_the_estimates_that_the_test_used(out):
    results = run(study({"calibration_n": ["none", 100]}, {"draw": [1, 2]}), out)
    slopes = results.exposure.pivot(index="item", columns=["reality_calibration_n", "bank_draw"], values="a")
    assert slopes.T.duplicated().sum() == 1  # the two draws of the bank itself
    assert results.summary["expected_error_rate"].notna().all()


@pytest.mark.parametrize("exposure", ["none", "sympson-hetter"])
def test_the_most_exposed_items_are_those_of_the_test_without_the_leak(exposure, out):
    reality = {"leak_share": [0, 0.1], "leak_items": "most-exposed", "b_error": 0.5}
    results = run(
        study(reality, simulees={"n": 20_000}, test={"exposure": exposure, "exposure_cap": 0.6}), out
    )
    before, after = (results.table("exposure", reality_leak_share=share) for share in (0, 0.1))
    leaked = after["leaked"].to_numpy(bool)
    assert leaked.sum() == 6
    assert before["leaked"].isna().all()
    assert before["rate"][leaked].min() > before["rate"][~leaked].max() - 4 * before["rate_mcse"].max()
    assert before["sympson_hetter"].equals(after["sympson_hetter"])


@pytest.mark.parametrize(
    ("reality", "count"),
    [({"leak_items": "Year == 2020 and b < 1"}, 18), ({"leak_items": "year == 2020", "leak_share": 0.25}, 5)],
)
def test_a_filter_says_which_items_can_leak(reality, count, out):
    results = run(study(reality, keep="paths"), out)
    leaked = results.exposure.query("leaked")["item"]
    assert len(leaked) == count == len(ITEMS.query("year == 2020 and id in @leaked"))
    paths, summary = results.paths, results.summary.iloc[0]
    assert paths["response"][paths["item"].isin(leaked)].eq(1).all()
    seen = paths["item"].isin(leaked).groupby(paths["simulee"]).sum()
    expected = seen.mean(), binned_sem(seen, results.simulees["theta"])
    assert (summary["leaked_items_seen"], summary["leaked_items_seen_mcse"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("items", "counts"),
    [
        ("random", {0.01: 1, 0.108: 6, 0.109: 7, 0.995: 60}),  # of 60 items: 0.6, 6.48, 6.54 and 59.7
        ("year == 2020", {0.22: 4, 0.225: 5, 0.23: 5}),  # of 20 items: 4.4, 4.5 and 4.6
    ],
)
def test_the_number_of_leaked_items_is_the_nearest_whole_one(items, counts, out):
    results = run(study({"leak_items": items, "leak_share": list(counts)}, simulees={"n": 50}), out)
    assert results.exposure.groupby("reality_leak_share")["leaked"].sum().to_dict() == counts


def test_a_larger_random_leak_holds_the_smaller_and_each_draw_has_its_own(out):
    rows = run(study({"leak_share": [0.1, 0.5]}, {"draw": [1, 2]}), out).exposure.query("leaked")
    items = rows.groupby(["bank_draw", "reality_leak_share"])["item"].agg(set)
    assert items[1, 0.1] < items[1, 0.5] != items[2, 0.5]


@pytest.mark.parametrize("gain", [0.3, -0.3])
def test_the_results_of_retakes_follow_from_the_attempts(gain, out):
    sittings = {"attempts": 3, "retake_gain": gain}
    results = run(study(simulees=sittings, test={"repeat_items": "never"}), out)
    summary = results.summary.iloc[0]
    first = cct.simulate(
        results.bank(summary["condition"]), 1000, seed=7, repeat_items="never", **sittings, **TEST
    )
    theta, passed = first.theta, np.array([one.decision for one in (first, *first.retakes)])
    ever, stays_below = passed.any(axis=0), np.maximum(theta, theta + 2 * gain) < 0.2
    bank = results.bank(summary["condition"])
    unchanged = cct.simulate(bank, 1000, seed=7, repeat_items="never", attempts=2, **TEST).retakes[0].decision
    assert (unchanged != passed[1]).any()
    passed[1] = unchanged  # consistency compares two attempts at one theta
    same = passed[0] == passed[1]
    p, q, false_rate = passed[0].mean(), passed[1].mean(), ever[stays_below].mean()
    chance = p * q + (1 - p) * (1 - q)
    kappa = (same.mean() - chance) / (1 - chance)
    by_chance = passed[0] * (2 * q - 1) + passed[1] * (2 * p - 1)
    for name, value, terms in (
        ("consistency", same.mean(), same),
        ("pass_rate_any", ever.mean(), ever),
        ("false_pass_rate_any", false_rate, (ever - false_rate) * stays_below / stays_below.mean()),
        ("consistency_kappa", kappa, (same - (1 - kappa) * by_chance) / (1 - chance)),
    ):
        assert (summary[name], summary[f"{name}_mcse"]) == pytest.approx((value, binned_sem(terms, theta))), (
            name
        )
    for row in results.conditional.query("n > 0").itertuples():
        inside = (row.theta_low <= theta) & (theta < row.theta_high)
        assert (row.consistency, row.pass_rate_any) == pytest.approx(
            (same[inside].mean(), ever[inside].mean())
        )


EVERYTHING = study(
    {
        "b_error": "normal(0, 0.2)",
        "calibration_n": 200,
        "leak_share": [0, 0.2],
        "leak_examinees": 0.5,
        "careless": 0.05,
    },
    simulees={"attempts": [1, 2], "theta": "mixture(0.5 * normal(-1, 1), 0.5 * skewnormal(0, 1, 2))"},
    test={"repeat_items": "never", "max_items": [8, 15]},
)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return run(EVERYTHING, tmp_path_factory.mktemp("everything"))


def test_results_do_not_depend_on_workers_or_chunks(everything, out):
    assert_same_tables(run(EVERYTHING, out, workers=1, chunk_size=333).folder, everything.folder)
    assert sweep.plan(EVERYTHING, out).conditions_left == 0


def test_answers_show_both_kinds_of_error_and_take_reality_as_given(everything, out):
    comparison = sweep.compare(everything, "reality_leak_share=0")
    rates = everything.summary.groupby("reality_leak_share")["expected_false_pass_rate"].mean()
    assert comparison.table["false_pass_rate_difference"][0] == pytest.approx(rates[0.2] - rates[0])
    assert "false_fail_rate_difference" in str(comparison)
    assert "luck of which items drifted" in str(comparison)
    for name in ("false_pass_rate", "false_fail_rate", "consistency"):
        assert f"{everything.summary[name].iloc[-1]:.4f}" in closing_text(everything)
    assert sweep.choose(everything).table["within"].value_counts().tolist() == [2] * 4
    assert "false_pass" not in closing_text(run(study({"careless": 0.1}), out))


@pytest.mark.usefixtures("no_figures")
def test_the_report_describes_them(everything):
    page = sweep.report(everything).read_text("utf-8")
    for sentence in ("calibrated on 200 examinees", "at random was 0.05", "made 1 or 2 attempts"):
        assert sentence in page


def test_a_calibrated_cap_settles_no_limit_under_a_departure(out):
    results = run(study({"careless": 0.01}, test={"exposure": "sympson-hetter", "exposure_cap": 0.5}), out)
    assert results.summary["cap_status"][0].startswith("in doubt: it was calibrated without the departure")
    table = sweep.choose(results, ["max_exposure<=0.5"]).table
    assert not table["meets"][0] or table["doubt"][0] == "max_exposure"


def test_what_changes_nothing_changes_no_id():
    nothing = {"leak_share": [0, "none"], "leak_examinees": 0.5, "b_error": [0, "none"], "careless": 0}
    assert ids(study(nothing, simulees={"retake_gain": 1}, test={"repeat_items": "never"})) == ids(study())


def test_generated_areas_have_their_shares_and_leave_the_parameters_alone():
    def bank(**settings):
        return crossed(small(bank=settings)).conditions[0].bank

    areas = "algebra=0.25, geometry=0.6, data=0.15"
    smaller, larger = bank(areas=areas), bank(areas=areas, size=101)
    assert pd.Series(smaller.content).value_counts().to_dict() == {"geometry": 36, "algebra": 15, "data": 9}
    assert (larger.content[:60] == smaller.content).all()
    assert (smaller.a == bank().a).all()
    balanced = small(
        bank={"areas": areas}, test={"content": "proportional"}, reality={"leak_items": "content == 'data'"}
    )
    assert crossed(balanced).conditions[0].condition.reality.leak_count == 9


def test_mixtures_can_be_listed_on_a_command_line():
    mixture = "mixture(0.5 * normal(0, 1), 0.5 * normal(1, 1))"
    conditions = crossed(small(), [f"simulees.theta=[{mixture}, normal(0, 1)]"]).conditions
    assert {str(planned.condition.theta) for planned in conditions} == {mixture, "normal(0, 1)"}


def test_a_filter_follows_the_items_into_a_sample_and_counts_in_the_id(out):
    filtered = {"leak_items": "year == 2020"}
    rows = run(study(filtered, {"sample": 25}), out).exposure.merge(ITEMS, left_on="item", right_on="id")
    assert rows["leaked"].tolist() == rows["year"].eq(2020).tolist()
    assert ids(study(filtered)) != ids(
        study(filtered, {"file": ITEMS.assign(year=np.roll(ITEMS["year"], 1))})
    )


def test_the_most_exposed_items_are_the_simulees_own_whatever_the_control_was_calibrated_on(out):
    test = {"selector": "fi-ability", "exposure": "sympson-hetter", "exposure_cap": 0.9, "max_items": 6}
    reality = {"leak_share": 0.1, "leak_items": "most-exposed"}
    far = study(
        reality, simulees={"theta": "normal(2, 0.1)"}, test=test | {"calibration_theta": "normal(-2, 0.1)"}
    )
    assert run(far, out).exposure.query("leaked")["b"].mean() > 0.5


def test_conditions_without_a_column_are_left_out_of_its_answers(everything):
    table = sweep.compare(everything, "max_items=8", metric="consistency").table
    assert table["consistency_difference"][0] == pytest.approx(
        table["consistency_difference"][1:].dropna().mean()
    )
    assert table["consistency_difference"][1:].isna().sum() == 2
    assert str(sweep.choose(everything, ["consistency>=0.5"])).count("consistency is null for all") == 2


def test_what_may_surprise_is_said():
    plain = ITEMS[["a", "b"]]
    notes = crossed(
        study({"file": plain}, {"file": plain}, {"attempts": 2}, {"repeat_items": "never", "max_items": 40})
    ).notes
    assert sum("matched by row number" in note or "can run out of items" in note for note in notes) == 2


CLASSED = pd.DataFrame({"theta": [0.0, 1.0], "group": [0, 1]})
UNNAMED = ITEMS.rename(columns={"id": "stem"}).assign(other=lambda items: "z" + items["stem"])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (study({"file": ITEMS[1:]}), "no row for 1 of the bank's 60 items, such as 'q0'"),
        (study({"file": ITEMS}, {"file": ITEMS[1:]}), "the bank lacks 1 of its items, such as 'q0'"),
        (
            study({"file": ITEMS.drop(columns="b").assign(model="gpcm", b1=0, b2=1)}),
            "3 categories here, and 2",
        ),
        (study({"file": UNNAMED[::-1].reset_index(drop=True)}, {"file": UNNAMED}), "reality.columns"),
        (study({"careless": 0.1}, simulees={"file": ANSWERS, "n": 60}), "these are recorded"),
        (study(simulees={"file": ANSWERS, "n": 60, "attempts": 2}), "needs fresh answers"),
        (study(simulees={"attempts": 5}, test={"repeat_items": "never"}), "can use up 60 items"),
        (
            study({"leak_items": ["most-exposed", "year == 2020"]}),
            '"most-exposed" of reality_leak_items needs',
        ),
        (
            study(simulees={"attempts": 4}, test={"repeat_items": "never", "min_items": 16, "max_items": 16}),
            "too few",
        ),
        (
            study(simulees={"file": CLASSED, "truth": "group", "n": 2, "attempts": 2, "retake_gain": 1}),
            "moves theta",
        ),
        (study(simulees={"theta": "mixture(0.5 * 0, 0.5 * normal(0, 1))"}), "narrow normal"),
        (study({"leak_items": "most-exposed"}), "needs reality.leak_share"),
        (study({"leak_items": "most exposed", "leak_share": 0.1}), 'did you mean "most-exposed"'),
        (study({"leak_items": "yaer == 2020"}), 'did you mean "year"'),
        (study({"leak_items": "year == 1999"}), "no item meets"),
        (study({"leak_share": 0.001}), "of 60 items is no item"),
        (study({"leak_share": 5}), "at most 1"),
        (study(simulees={"precision": {"consistency": 0.01}}), "without two attempts"),
        (
            study(test={"selector": "elr-true"}, simulees={"precision": {"expected_error_rate": 0.01}}),
            "use error_rate",
        ),
        (small(bank={"areas": "algebra=0.4, geometry=0.4"}), "add up to 1"),
        (small(bank={"size": 2000}, reality={"calibration_n": 10**6}), "the limit is 1,000,000,000"),
    ],
)
def test_bad_input_names_its_cause(bad, message):
    with pytest.raises(sweep.InputError, match=message):
        sweep.plan(bad)
