"""Response times and the time limit, against the reference simulator and the model's own moments."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy import stats

import cct
from cct.arrays import THRESHOLDS
from cct.settings import BankSettings
from tests.random_banks import generator, product_bank, random_bank, random_settings, with_methods
from tests.reference import Design
from tests.reference.clock import Sitting, mix, speed_of
from tests.reference.selectors import HYBRIDS, OVER_POSTERIOR, POINT_SELECTORS
from tests.reference.stopping import STOPPING_RULES
from tests.reference.walk import Path, Walker

TIMING = {"seconds": "lognormal(4.1, 0.4)", "item_sd": 0.45, "speed_sd": 0.3, "speed_correlation": 0.4}
BANK = BankSettings.parse({"model": "2pl", "size": 200}).generate(1)
SELECTORS = [*POINT_SELECTORS, *HYBRIDS, *OVER_POSTERIOR]
# The compiled normal quantile is within 3e-5, and a population's SD is found to within 2e-5.
TIME_TOLERANCE = 5e-5


def simulated(bank, n, **settings):
    with patch("cct.api.run_attempts", wraps=cct.api.run_attempts) as running:
        out = cct.simulate(bank, n, paths=True, **settings)
    return out, running.call_args.args[1], running.call_args.kwargs["fitted"]


def path_of(out, simulee):
    paths = out.paths
    theirs = paths.simulee == simulee
    steps = (column[theirs].tolist() for column in (paths.item, paths.response, paths.theta_hat, paths.llr))
    ending = (out.theta_hat, out.theta_se, out.decision, out.forced)
    return Path(*steps, *(column[simulee] for column in ending))


def walk_against_the_clock(bank, settings, out_of_time, n=24):
    """The limit is the median time, so half run out of it."""
    ours, pretests = product_bank(bank), settings.get("pretest_items", 0)
    free, condition, fitted = simulated(ours, n, timing=TIMING, **settings)
    limit = float(np.median(free.minutes))
    timed = cct.simulate(
        ours, n, paths=True, timing=TIMING, time_limit=limit, out_of_time=out_of_time, **settings
    )
    thresholds = np.reshape(fitted.get(THRESHOLDS, ()), (-1, len(settings.get("cuts", [0])) + 1))
    walker = Walker(bank, Design.of(**settings, thresholds=thresholds))
    seconds, answer_key = np.exp(condition.timing.items[:, 0]), int(condition.keys(ours, "test")[0])
    for simulee, theta in enumerate(free.theta):
        whole, path = path_of(free, simulee), path_of(timed, simulee)
        speed = speed_of(theta, int(condition.speed_key("test")), simulee, 0.3, 0.4)
        sitting = Sitting.of(seconds, 0.45, speed, mix(answer_key, simulee), whole.rows, pretests)
        assert free.minutes[simulee] == pytest.approx(sitting.ends[-1], rel=TIME_TOLERANCE)
        finished = sitting.finished_by(limit)
        is_late, answered = finished < len(sitting.ends), max(0, finished - pretests)
        assert timed.timed_out[simulee] == is_late
        assert timed.minutes[simulee] == pytest.approx(min(limit, free.minutes[simulee]), rel=1e-12)
        assert (path.rows[:answered], path.responses[:answered]) == (
            whole.rows[:answered],
            whole.responses[:answered],
        )
        assert not any(path.responses[answered:])
        is_cut_off = is_late and out_of_time == "estimate"
        assert timed.length[simulee] == (finished if is_cut_off else len(path.rows) + pretests)
        assert len(path.rows) == answered if is_cut_off or not is_late else len(path.rows) > answered
        if path.rows:
            walker.walk(path, range(len(bank)), theta, is_cut_off=is_cut_off)
    assert timed.timed_out.sum() == n // 2
    assert not free.timed_out.any()


@pytest.mark.parametrize("out_of_time", ["estimate", "wrong"])
@pytest.mark.parametrize("number", range(len(SELECTORS)), ids=SELECTORS)
def test_the_reference_walks_timed_tests_of_every_selector_and_stopping_rule(number, out_of_time):
    stops = [stop for stop in STOPPING_RULES if stop != "optimal"]
    rng = generator("timed", number, out_of_time)
    bank = random_bank(rng, ["3pl", "gpcm", "grm"][number % 3])
    settings = random_settings(rng, SELECTORS[number], ["eap", "mle"][number % 2])
    settings = with_methods(rng, settings, stops[number % len(stops)], cuts=1 + (number % 4 == 3))
    pretests = number % 3
    for name in {"min_items", "max_items"} & settings.keys():
        settings[name] += pretests
    walk_against_the_clock(bank, settings | {"pretest_items": pretests}, out_of_time)


@pytest.mark.parametrize("out_of_time", ["estimate", "wrong"])
@pytest.mark.parametrize(
    "test",
    [
        {"selector": "form", "form": list(range(3, 13)), "stop": "fixed"},
        {
            "selector": "multistage",
            "panel": [(item, 1 + (item > 4), "abc"[(item - 1) // 4]) for item in range(1, 13)],
            "stop": "fixed",
        },
        {"selector": "fi-bound", "stop": "optimal", "error_cost": 60},
        {"selector": "fi-bound", "exposure": "randomesque", "min_items": 6, "delta": 0.3},
    ],
    ids=["form", "panel", "optimal", "randomesque"],
)
def test_the_reference_walks_timed_forms_panels_and_fitted_rules(test, out_of_time):
    walk_against_the_clock(
        random_bank(generator("listed"), "2pl"), test | {"cut": 0.1, "max_items": 10}, out_of_time
    )


def test_sharing_first_steps_changes_no_timed_test():
    """A group of one, picked at random, is the best item; but such tests share nothing."""
    test = {
        "selector": "fi-bound",
        "cut": 0,
        "max_items": 12,
        "delta": 0.4,
        "timing": TIMING,
        "time_limit": 8,
    }
    for out_of_time in ("estimate", "wrong"):
        shared, alone = (
            cct.simulate(BANK, 20_000, out_of_time=out_of_time, **test, **exposure)
            for exposure in ({}, {"exposure": "randomesque", "group_size": 1})
        )
        assert 0.2 < shared.timed_out.mean() < 0.9
        for name in ("length", "decision", "theta_hat", "theta_se", "minutes", "timed_out", "p_wrong"):
            np.testing.assert_allclose(getattr(shared, name), getattr(alone, name), atol=1e-9, err_msg=name)


@pytest.mark.parametrize("pretest_items", [0, 6])
def test_a_forms_total_time_has_the_models_moments(pretest_items):
    n, length, (item_sd, speed_sd, correlation) = 200_000, 20, (0.45, 0.3, 0.4)
    form = {"selector": "form", "form": range(1, length + 1), "cut": 0, "pretest_items": pretest_items}
    with patch("cct.api.run_attempts", wraps=cct.api.run_attempts) as running:
        out = cct.simulate(
            BANK, n, theta="normal(1, 2)", timing=TIMING, max_items=length + pretest_items, **form
        )
    medians = np.exp(running.call_args.args[1].timing.items[:, 0]) / 60
    assert (np.log(60 * medians).mean(), np.log(medians).std()) == pytest.approx(
        (4.1, 0.4), abs=3 * 0.4 / 200**0.5
    )
    means, squares = medians * np.exp(item_sd**2 / 2), medians**2 * np.exp(2 * item_sd**2)
    mean = means[:length].sum() + pretest_items * means.mean()
    variance = (squares - means**2)[:length].sum() + pretest_items * (squares.mean() - means.mean() ** 2)
    first, second = mean * np.exp(speed_sd**2 / 2), (variance + mean**2) * np.exp(2 * speed_sd**2)
    # By Stein's lemma, for theta as a standard score.
    with_theta = -correlation * speed_sd * first
    for values, expected in (
        (out.minutes, first),
        (out.minutes**2, second),
        ((out.minutes - first) * (out.theta - 1) / 2, with_theta),
    ):
        assert values.mean() == pytest.approx(expected, abs=4 * values.std() / n**0.5)


def test_times_without_a_limit_change_nothing_else():
    test = {"selector": "elr", "cut": 0, "max_items": 20, "exposure": "randomesque"}
    plain, timed = (cct.simulate(BANK, 2000, timing=timing, **test) for timing in (None, TIMING))
    assert plain.minutes is None
    for name in ("length", "decision", "theta_hat", "theta_se", "p_wrong", "exposure"):
        assert np.array_equal(getattr(plain, name), getattr(timed, name))


@pytest.mark.parametrize("out_of_time", ["estimate", "wrong"])
@pytest.mark.parametrize("correlation", [-0.9, 0, 0.8])
def test_the_expected_columns_hold_under_a_time_limit(correlation, out_of_time):
    timing, n = TIMING | {"speed_correlation": correlation, "speed_sd": 0.6}, 300_000
    test = {
        "selector": "fi-bound",
        "cut": 0.3,
        "delta": 0.3,
        "min_items": 8,
        "max_items": 16,
        "pretest_items": 2,
    }
    out = cct.simulate(BANK, n, timing=timing, time_limit=12, out_of_time=out_of_time, **test)
    assert 0.3 < out.timed_out.mean() < 0.8
    is_wrong = out.decision != out.true_class
    for counted, expected in ((is_wrong, out.expected_error_rate), (out.length, out.expected_mean_length)):
        assert expected.value == pytest.approx(counted.mean(), abs=4 * counted.std() / n**0.5)
    assert out.expected_error_rate.se < is_wrong.std() / n**0.5 / 2
    for some in (out.timed_out, ~out.timed_out):
        gaps = (out.p_wrong - is_wrong)[some]
        assert gaps.mean() == pytest.approx(0, abs=4 * gaps.std() / len(gaps) ** 0.5)


def test_a_test_with_no_answer_in_time_has_the_first_estimate_and_the_lowest_class():
    timing = {"seconds": 60, "item_sd": 0, "speed_sd": 0}
    test = {"selector": "fi-ability", "cut": -1, "max_items": 9, "pretest_items": 3, "start_theta": 0.5}
    for limit, length in ((0.5, 0), (2.5, 2), (3.5, 3)):
        out = cct.simulate(BANK, 50, timing=timing, time_limit=limit, prior="normal(0, 2)", **test)
        found = zip(
            out.length, out.theta_hat, out.theta_se, out.decision, out.minutes, out.timed_out, strict=True
        )
        assert set(found) == {(length, 0.5, 2, 0, limit, True)}
        assert not out.exposure.any()


def test_a_simulee_is_as_quick_at_every_attempt():
    timing = {"seconds": 60, "item_sd": 0, "speed_sd": 0.3}
    out = cct.simulate(
        BANK, 50, timing=timing, attempts=2, selector="fi-bound", stop="fixed", cut=0, max_items=5
    )
    assert out.minutes.std() > 0.5
    assert out.retakes[0].minutes == pytest.approx(out.minutes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_limit": 30}, r"time_limit needs response times; add \[timing\]"),
        ({"timing": {"seconds": 60, "speed_sd": 0.2}}, "timing.item_sd is missing"),
        ({"timing": {"seconds": 60, "item_sd": 0.2}}, "timing.speed_sd is missing"),
        ({"timing": {"item_sd": 0.2, "speed_sd": 0.2}}, "timing.seconds is missing"),
        ({"timing": TIMING | {"seconds": "normal(30, 30)"}}, r"timing.seconds: item \d+ has -"),
        ({"timing": TIMING | {"seconds": "time"}}, "needs the columns of a bank file"),
        ({"timing": TIMING, "theta": 0.5}, "needs thetas that vary"),
    ],
)
def test_times_that_cannot_be_simulated_are_refused(settings, message):
    with pytest.raises(cct.InputError, match=message):
        cct.simulate(BANK, 10, selector="elr", cut=0, max_items=5, **settings)


def test_a_test_with_no_answer_in_time_has_the_sd_of_a_uniform_prior():
    test = {"selector": "fi-ability", "cut": 0, "max_items": 5, "prior": "uniform(-3, 2)"}
    out = cct.simulate(BANK, 5, timing={"seconds": 60, "item_sd": 0, "speed_sd": 0}, time_limit=0.5, **test)
    assert out.theta_se == pytest.approx(np.full(5, stats.uniform(-3, 5).std()))
