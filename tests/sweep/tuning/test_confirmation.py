"""What it takes to be confirmed, and on whom."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import sweep
from cct import settings
from cct.distributions import Distribution
from sweep.analysis.intervals import Sample
from sweep.analysis.limits import Limit
from sweep.design.loader import Loader
from sweep.design.study import parse_study
from sweep.design.study_file import read_study_file
from sweep.execution.evaluator import Evaluator
from sweep.execution.progress import Progress
from sweep.metrics.premises import Premises
from sweep.store.store import Store
from sweep.tuning.cells import Sizes, tuned_cells
from sweep.tuning.confirmation import Findings, Outcome, _judged, confirm
from sweep.tuning.describing import remarks
from sweep.tuning.goal import Goal, parse_goal
from sweep.tuning.trials import Estimate, Trial
from tests.studies import crossed, run, small
from tests.sweep.tuning.walks import SLOPE, exact, tune, walk_study


def trial_with(point, **estimates):
    """Each is a value and its standard error."""
    columns = {"n": 100}
    for name, (value, se) in estimates.items():
        columns |= {name: value, f"{name}_mcse": se}
    premises = Premises.of(
        settings.TestSettings(selector="elr", max_items=15),
        settings.RealitySettings(),
        Distribution.parse("normal(0, 1)"),
        60,
    )
    sample = Sample(lambda name: np.array([columns[name]], float), premises, holds_cap=False)
    return Trial(point, 100, {"": sample}, {name: Estimate(*one) for name, one in estimates.items()})


def is_cleared(limit, values):
    """Each of the values is one attempt's, and has a standard error of 1."""
    attempts = confirm(Findings([(at,) for at in range(9)], None), Goal("bias", (limit,), ()), 100)
    batch = next(attempts)
    try:
        for value in values:
            batch = attempts.send([trial_with(batch.points[0], bias=(value, 1))])
    except StopIteration as end:
        return end.value.is_winner
    pytest.fail("the attempts have no end")


@pytest.mark.parametrize("limit", ["bias<=0", "bias>0"])
def test_all_attempts_together_clear_a_design_on_the_limit_once_in_twenty(limit):
    cleared = [is_cleared(Limit.parse(limit), row) for row in np.random.default_rng(1).normal(size=(8000, 9))]
    assert np.mean(cleared) == pytest.approx(0.05, abs=4 * (0.05 * 0.95 / len(cleared)) ** 0.5)
    assert is_cleared(Limit.parse(limit), [-3 if "<" in limit else 3])


def test_held_out_simulees_have_the_same_bank_and_other_thetas_and_answers(tmp_path):
    def paths(subset, theta):
        study = small(
            simulees={"subset": subset, "theta": theta}, test={"selector": "fi-bound"}, keep="paths"
        )
        results = run(study, tmp_path)
        first = results.table("paths", position=1)["response"].to_numpy()
        return results.bank(results.summary["condition"][0]).digest, results.simulees["theta"], first

    (bank, thetas, _), (same_bank, others, _) = (paths(one, "normal(0, 1)") for one in ("search", "held-out"))
    assert bank == same_bank
    assert set(thetas).isdisjoint(others)
    answers, other_answers = (paths(one, 0.2)[2] for one in ("search", "held-out"))
    right = np.mean([answers, other_answers])
    assert np.mean(answers != other_answers) == pytest.approx(2 * right * (1 - right), abs=4 * 0.5 / 300**0.5)


def test_every_round_has_the_searchs_simulees_and_every_confirmation_has_others(out, monkeypatch):
    ask, batches = Evaluator.ask, []

    def recording(evaluator, work, on_done):
        conditions = [one.condition for one in work]
        batches.append({(one.is_held_out, one.independent) for one in conditions})
        return ask(evaluator, work, on_done)

    monkeypatch.setattr(Evaluator, "ask", recording)
    study = walk_study(["error_rate<=0.15"], {"max_items": [3, 9]}, stop="fixed")
    assert tune(study, out, set={"simulees.responses": "independent"}).table["confirmed"].all()
    *rounds, confirmation = filter(None, batches)
    assert len(rounds) > 2
    assert all(one == {(False, False)} for one in rounds)
    assert confirmation == {(True, True)}


def test_every_limit_must_be_met():
    limits = tuple(map(Limit.parse, ("bias<=0", "rmse<=1")))
    attempts = confirm(Findings([(0,)], None), Goal("bias", limits, ()), 100)
    next(attempts)
    with pytest.raises(StopIteration) as end:
        attempts.send([trial_with((0,), bias=(-9, 1), rmse=(1, 0.1))])
    assert not end.value.value.is_winner


def trial_of(study, folder, columns=("error_rate", "max_exposure")):
    conditions, store = crossed(study).conditions, Store(folder)
    with store.writing(), closing(Evaluator(store, Progress(quiet=True), workers=0)) as evaluator:
        evaluator.evaluate(conditions)
        return Trial.of(
            (), 0, columns, {"": [(one, evaluator.statistics(one)) for one in conditions]}, spans_draws=False
        )


def test_no_error_among_few_simulees_is_no_proof(out):
    trial = trial_of(small(simulees={"theta": 4, "n": 100}, test={"selector": "elr"}), out)
    assert trial.value("error_rate") == 0
    assert trial.error(Limit.parse("error_rate<=0.01")) == pytest.approx((0.01 * 0.99 / 100) ** 0.5)


def test_draws_of_the_same_examinees_are_not_more_examinees(out):
    study = recorded(400)
    once, twice = (
        trial_of(
            study | {"bank": study["bank"] | {"draw": draws}, "test": study["test"] | {"max_items": 5}}, out
        )
        for draws in ([1], [1, 2])
    )
    assert (twice.sample.simulees, twice.estimates) == (400, once.estimates)


@pytest.mark.parametrize(
    ("test", "cap"),
    [({}, 0.6), ({"calibration_theta": "normal(0, 1.01)"}, None), ({"exposure_cap": 0.01}, None)],
)
def test_a_cap_counts_only_where_it_is_known_to_hold(test, cap, out):
    control = {"selector": "fi-bound", "max_items": 3, "exposure": "sympson-hetter", "exposure_cap": 0.6}
    assert trial_of(small(test=control | test), out).is_capped(Limit.parse("max_exposure<=0.6")) == (
        cap is not None
    )


def test_each_half_keeps_its_examinees_own_true_classes(out):
    theta = np.linspace(-2, 2, 201)
    who = {"file": pd.DataFrame({"theta": theta, "group": (theta > 1).astype(int)}), "truth": "group"}
    rows = run(small() | {"simulees": who | {"subset": "held-out"}}, out).simulees
    assert (rows["true_class"] == (rows["theta"] > 1)).all()


def recorded(examinees):
    """A study of answers that are sorted by theta."""
    random = np.random.default_rng(3)
    theta = np.sort(random.normal(size=examinees))
    answers = (random.random((examinees, 40)) < expit(SLOPE * theta)[:, None]).astype(int)
    ids = [f"q{item}" for item in range(40)]
    study = walk_study(["error_rate<=0.12"], {"max_items": [1, 40]}, stop="fixed")
    study["bank"] = {"file": pd.DataFrame({"id": ids, "a": SLOPE, "b": 0.0}), "scaling": 1}
    return study | {"simulees": {"file": pd.DataFrame(answers, columns=ids).assign(theta=theta)}}


def test_a_sorted_file_is_split_at_random_and_the_winner_is_confirmed_on_the_half_held_out(out, tmp_path):
    study = recorded(3001)
    tuning = tune(study, out)
    (winner,) = tuning.table.to_dict("records")
    assert exact(100, winner["max_items"])[1] <= 0.12
    assert "expected_error_rate" not in winner
    held_out, searched = (
        run(tuning.file, tmp_path / "again", set={"keep": "simulees", "simulees.subset": subset}).simulees
        for subset in ("held-out", "search")
    )
    file = study["simulees"]["file"]
    assert sorted([*held_out["theta"], *searched["theta"]]) == pytest.approx(file["theta"].tolist())
    for thetas in (held_out["theta"], searched["theta"], searched["theta"][:400]):
        assert thetas.mean() == pytest.approx(0, abs=4 / len(thetas) ** 0.5)
    own = file.iloc[np.abs(file["theta"].to_numpy() - held_out[["theta"]].to_numpy()).argmin(axis=1)]
    lead = 2 * own.iloc[:, : winner["max_items"]].sum(axis=1).to_numpy() - winner["max_items"]
    passed = np.where(lead == 0, held_out["decision"], lead > 0)
    assert winner["error_rate"] == pytest.approx(np.mean(passed != (own["theta"] >= 0)))
    assert winner["n"] == len(held_out) == 1501


@pytest.mark.parametrize(
    ("examinees", "limit", "message"),
    [(199, 0.2, "199 examinees, and tuning needs 200"), (300, 0.01, "a faultless test would need 368")],
)
def test_too_few_examinees(examinees, limit, message, out):
    with pytest.raises(sweep.InputError, match=message):
        tune(recorded(examinees), out, set=[f"tune.require=error_rate<={limit}"])


def test_a_limit_that_no_sample_can_show_is_refused(out):
    with pytest.raises(sweep.InputError, match="no sample can show error_rate <= 0 "):
        tune(walk_study(["error_rate<=0"], {"max_items": [3, 7]}), out)


def test_a_small_file_is_used_whole_and_gives_one_answer_for_every_seed(tmp_path):
    study = recorded(700)
    tunings = [tune(study | {"seed": seed}, tmp_path / str(seed)) for seed in range(3)]
    (winner,) = pd.concat(one.table for one in tunings).drop_duplicates().to_dict("records")
    assert (winner["confirmed"], winner["n"]) == (True, 700)
    assert "never saw" not in str(tunings[0])
    grid = run(study, tmp_path / "grid", set={"test.max_items": list(range(1, 41))})
    assert winner["max_items"] == int(sweep.choose(grid, ["error_rate<=0.12"]).table["max_items"][0])
    assert stats.binomtest(round(700 * winner["error_rate"]), 700).proportion_ci().high < 0.12
    reason = sweep.export(tunings[0].folder, tmp_path / "handoff", require="error_rate<=0.3").notes[0]
    assert "% interval" in reason
    assert "95% interval" not in reason
    assert run(tunings[0].file, tmp_path / "again").summary["error_rate"].item() == winner["error_rate"]


def test_a_small_file_that_cannot_confirm_says_how_many_examinees_would(out):
    study = recorded(300)
    lowest = run(study, out / "grid", set={"test.max_items": list(range(1, 41))}).summary["error_rate"].min()
    limit = round(lowest + 0.008, 3)
    tuning = tune(study, out / "tune", set=[f"tune.require=error_rate<={limit}"])
    (row,) = tuning.table.to_dict("records")
    assert (row["confirmed"], tuning.file, row["error_rate"] <= limit) == (False, None, True)
    assert f"About {row['n_to_confirm']:,} examinees would confirm it" in str(tuning)
    # So many are split in half, and one half confirms.
    half = row["n_to_confirm"] / 2
    highs = [
        stats.beta.isf(0.025, row["error_rate"] * n + 1, (1 - row["error_rate"]) * n)
        for n in (half, 0.9 * half)
    ]
    assert highs[0] <= limit < highs[1]


def test_a_random_departure_is_searched_and_confirmed_over_other_draws(out, monkeypatch):
    ask, draws = Evaluator.ask, {False: set(), True: set()}

    def recording(evaluator, work, on_done):
        for one in work:
            draws[one.condition.is_held_out].add(one.condition.draw)
        return ask(evaluator, work, on_done)

    study = walk_study(["error_rate<=0.17"], {"max_items": [1, 30]}, stop="fixed")
    study |= {"reality": {"b_error": "normal(0, 0.8)"}}
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "ask", recording)
        (winner,) = tune(study, out).table.to_dict("records")
    assert draws[False].isdisjoint(draws[True])
    assert min(map(len, draws.values())) >= 16
    for name in ("error_rate", "expected_error_rate"):
        by_draw = sweep.load(out).summary[name]
        assert (winner[name], winner[f"{name}_se"]) == pytest.approx((by_draw.mean(), by_draw.sem()))
    others = {"test.max_items": winner["max_items"], "bank.draw": list(range(5001, 5301))}
    assert 0.14 < run(study, out.parent / "others", set=others).summary["error_rate"].mean() <= 0.17
    assert "It meets the limit" in str(sweep.export(out, out.parent / "handoff"))


def test_a_winner_over_listed_draws_is_judged_later_as_it_was_confirmed(out):
    study = small(bank={"draw": [1, 2]}, simulees={"n": 1000}, test={"selector": "elr"})
    assert tune(
        study | {"tune": {"require": ["error_rate<=0.2"], "vary": {"test.max_items": [1, 30]}}}, out
    ).file
    assert "for the mean over these very draws" in str(sweep.export(out, out.parent / "handoff"))


def test_one_cell_with_a_random_departure_gives_every_cell_fresh_draws(out):
    study = walk_study(["error_rate<=0.3"], {"max_items": [1, 3]}, stop="fixed")
    tuning = tune(study | {"reality": {"b_error": ["none", "normal(0, 0.3)"]}}, out)
    draws = sweep.load(tuning.folder).summary.groupby("winner")["bank_draw"]
    assert (draws.count().tolist(), draws.min().tolist()) == ([80, 80], [1001, 1001])


def share_trial(point, errors, *, is_recorded):
    """So many errors among 500 examinees."""
    rate = errors / 500
    trial = trial_with(
        point, mean_length=(point[0], 0.1), error_rate=(rate, (rate * (1 - rate) / 500) ** 0.5), n=(500, 0)
    )
    return replace(
        trial,
        samples={"": replace(trial.sample, premises=trial.sample.premises._replace(is_recorded=is_recorded))},
    )


@pytest.mark.parametrize(
    ("rivals", "is_recorded", "wins"),
    [
        (range(40, 56), True, False),
        ([45] * 16, False, False),
        ([45] * 16, True, True),
        ([90] * 16, False, True),
    ],
)
def test_the_margin_on_a_small_file_grows_with_each_chance_to_be_fooled(rivals, is_recorded, wins):
    assert 0.005 < stats.binom.cdf(35, 500, 0.1) < 0.025
    trials = [
        share_trial((at,), errors, is_recorded=is_recorded) for at, errors in enumerate([*rivals, 35], 1)
    ]
    assert _judged(trials, Goal("mean_length", (Limit.parse("error_rate<=0.1"),), ())).is_winner == wins


@pytest.mark.parametrize(
    ("simulees", "reality", "words"),
    [
        ({"n": 1000}, {}, "A simulees.n of about 4,[0-9]00 would"),
        ({"n": 1000, "file": 400_000}, {}, "A simulees.n of about 4,[0-9]00 would"),
        (
            {"n": 1000, "file": 100_000},
            {},
            "About 3[0-9]0,000 examinees, with a simulees.n of 4,[0-9]00, would",
        ),
        ({"n": 5000, "file": 400_000}, {}, "not beyond doubt. Loosen"),
        ({"n": 1000}, {"b_error": "normal(0, 0.2)"}, "not beyond doubt. Loosen"),
    ],
)
def test_what_would_confirm_a_design_is_what_it_lacks(simulees, reality, words):
    """Its estimate is 0.95 standard errors inside the limit, so it needs 4.3 times the simulees."""
    if "file" in simulees:
        simulees = simulees | {"file": pd.DataFrame({"theta": np.linspace(-2, 2, simulees["file"]).round(3)})}
    study = walk_study(["rmse<=1"], {"max_items": [1, 3]}) | {"simulees": simulees, "reality": reality}
    study = parse_study(read_study_file(study))
    (cell,) = tuned_cells(study, goal := parse_goal(study), Loader(study.file, 0))
    trial = trial_with((2,), rmse=(0.9905, 0.01), mean_length=(2, 0), n=(40_000, 0))
    trial = replace(trial, samples={"": replace(trial.sample, spans_draws=bool(reality))})
    said = remarks(cell, Outcome(trial, False, 0.025), goal, Sizes(cell, [cell], goal))
    assert re.search(words, " ".join(said))


def test_the_n_that_would_confirm_a_design_gives_a_confirmation_of_that_size():
    def sizes(n):
        study = walk_study(["expected_error_rate<=0.1"], {"max_items": [1, 3]}) | {"simulees": {"n": n}}
        study = parse_study(read_study_file(study))
        (cell,) = tuned_cells(study, goal := parse_goal(study), Loader(study.file, 0))
        return Sizes(cell, [cell], goal.renamed({"mean_length": "expected_mean_length"}))

    assert sizes(round(sizes(1000).n_confirming(64_000))).confirmation == 64_000


def test_draws_of_a_file_keep_its_examinees_own_error(out):
    who = {"file": pd.DataFrame({"theta": np.linspace(-3, 3, 400)})}
    results = run(small(bank={"draw": [1, 2, 3]}, test={"selector": "elr"}) | {"simulees": who}, out)
    lengths, errors = results.summary["mean_length"], results.summary["mean_length_mcse"]
    assert sweep.choose(results).table["mean_length_se"][0] == pytest.approx(
        np.hypot(lengths.sem(), errors.mean())
    )
