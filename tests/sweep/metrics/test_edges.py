"""Results where a class is empty, a spread is nil, or a verdict is close."""

import numpy as np
import pytest
from scipy import optimize, stats

from cct.arrays import BAND_ACCEPTANCE
from cct.simulation.engine import run_tests
from cct.simulation.tally import Tally
from sweep.metrics.cap import FALSE_ALARM, caps_met
from sweep.metrics.statistics import Facts, Statistics
from tests.studies import crossed, run, small


def test_an_expected_rate_is_null_where_its_class_has_no_simulee(out):
    summary = run(small(simulees={"n": 20}, test={"selector": "elr", "cut": [3.5, 0]}), out).summary
    assert summary["base_rate"].tolist() == [0, 0.5]
    assert summary["expected_false_fail_rate"].isna().tolist() == [True, False]
    assert summary["expected_false_pass_rate"].notna().all()


@pytest.mark.parametrize("theta", [0, "normal(0, 1)"])
def test_a_long_fixed_length_has_no_spread_and_no_error(theta, out):
    test = {"selector": "fi-bound", "stop": "fixed", "max_items": 1999}
    summary = run(small(simulees={"n": 5001, "theta": theta}, bank={"size": 2000}, test=test), out).summary
    assert summary[["sd_length", "sd_length_mcse"]].to_numpy().tolist() == [[0, 0]]


@pytest.mark.parametrize(("nudge", "is_met"), [(-1e-4, False), (1e-4, True)])
def test_a_conditional_cap_allows_for_luck_in_each_item_and_band(nudge, is_met):
    (planned,) = crossed(small(test={"selector": "random"})).conditions
    condition, items = planned.condition, len(planned.bank)
    tally = Tally.of(run_tests(planned.bank, condition, condition.drawn(0, 500), fitted={}), condition.test)
    fitted = {BAND_ACCEPTANCE: np.full(items, 0.5), "exposure_rate": np.zeros(items)}
    facts = Facts(tally, planned.size_rule.population, fitted=fitted)
    most, sizes = (np.trim_zeros(bands[0]) for bands in Statistics([facts], items).exposure_by_band)
    assert sizes.sum() == 500

    def luck_to_spare(rate):
        return stats.binom.sf(most - 1, sizes, rate).min() - FALSE_ALARM / (items * len(sizes))

    cap = optimize.brentq(luck_to_spare, 0.01, 0.9) / 1.004 + nudge
    assert caps_met(Statistics([facts._replace(premises=planned.premises._replace(cap=cap))], items)) == [
        is_met
    ]
