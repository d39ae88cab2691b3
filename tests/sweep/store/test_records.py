"""A stored condition gives back what the simulator was given, also after an upgrade."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sweep
from cct.arrays import LEAKED
from sweep.store.conditions import Conditions
from sweep.store.index import Index
from tests.studies import ROOT, crossed, run, small

OWN = f"{ROOT / 'tests/own_rules.py'}:"
BANK = pd.DataFrame(
    {
        "id": [f"Q{row}, part a" for row in range(40)],
        "a": np.linspace(0.8, 2, 40),
        "b": np.sin(np.arange(40)),
        "content": list("xy") * 20,
        "passage": np.repeat(np.arange(10), 4),
    }
)
RULES = pd.DataFrame(
    [["Number", "Item", "content == 'x'", "20%", "80%"]], columns=["TYPE", "WHAT", "CONDITION", "LB", "UB"]
)
PANEL = pd.DataFrame({"item": BANK["id"][:6], "stage": [1, 1, 2, 2, 2, 2], "module": list("rraabb")})
LEVELS = {
    "plain": {},
    "commas": {"test.first_items": list(BANK["id"][:2]), "test.content": "x=0.3, y=0.7", "test.min_items": 8},
    "cuts": {
        "test.cut": "none",
        "test.cuts": [-0.1, 1 / 3],
        "test.stop": "ci",
        "test.prior": "uniform(-3, 3)",
    },
    "capped": {
        "test.exposure": "sympson-hetter",
        "test.exposure_cap": 0.9,
        "test.calibration_theta": "normal(1, 1)",
        "test.reserve_items": 2,
    },
    "leak": {"reality.leak_share": 0.1, "reality.leak_correct": 0.8, "reality.b_error": "normal(0, 0.1)"},
    "audited": {"test.blueprint": RULES, "test.blueprint_mode": "audit", "test.set_column": "passage"},
    "best": {"test.selector": "form", "test.form": "best", "test.blueprint": RULES},
    "listed": {"test.selector": "form", "test.form": PANEL[["item"]], "test.blueprint": RULES},
    "routed": {"test.selector": "multistage", "test.panel": PANEL, "test.route_cuts": [0.25]},
    "own": {"test.selector": OWN + "mean_elr", "test.stop": OWN + "wald"},
}
# The factor's labels take the place of the setting `form` in the tables.
STUDY = small(
    simulees={"n": 20}, test={"selector": "elr", "max_items": 8}, factor={"form": LEVELS}, keep="summary"
)
STUDY["bank"] = {"file": BANK, "scaling": 1}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(STUDY, tmp_path_factory.mktemp("records"))


@pytest.fixture(scope="module")
def pairs(results):
    conditions = crossed(STUDY).conditions
    assert len(conditions) == len(results.summary) == len(LEVELS)
    return [(planned, results.conditions[planned.condition.id]) for planned in conditions]


def test_a_record_gives_back_the_settings_and_what_follows_from_them(pairs):
    for planned, record in pairs:
        assert replace(record.test, own=planned.condition.test.own) == planned.condition.test
        assert record.reality == planned.reality_settings
        assert (record.premises, record.size_rule) == (planned.premises, planned.size_rule)
        assert record.needs_fitting == planned.condition.needs_fitting


def test_a_record_gives_back_the_blueprint_and_the_own_selector(results, pairs):
    index = Index(results.run.store, results.record.results_version)
    for planned, record in pairs:
        found, given = record.delivered(7, index.fitted(record.id)).condition, planned.condition
        assert (found.test, found.panels) == (given.test, given.panels)
        assert found.own_rule == (planned.own_rule and planned.own_rule.selector())
        if planned.own_rule:
            assert np.array_equal(found.own_rule.criterion.formula.scores, planned.own_rule.table().scores)
        assert (found.blueprint is None) == (given.blueprint is None)
        for name, value in vars(replace(given.blueprint, group_names=())).items() if given.blueprint else ():
            for ours, theirs in zip(
                *(_arrays(one) for one in (getattr(found.blueprint, name), value)), strict=True
            ):
                np.testing.assert_array_equal(ours, theirs, strict=True)


def _arrays(value):
    return list(value) if hasattr(value, "_fields") else [value]


def test_an_upgrade_works_out_what_an_earlier_release_did_not_store(results, pairs):
    stored = results.run.conditions
    older = stored.table.drop_columns([name for name in stored.table.column_names if name.startswith("_")])
    upgraded = Conditions(older, stored.store, stored.simulator, stored.labels)
    for planned, _ in pairs:
        record = upgraded[planned.condition.id]
        assert (record.premises, record.needs_fitting) == (planned.premises, planned.condition.needs_fitting)
        if planned.own_rule or planned.condition.blueprint:
            with pytest.raises(sweep.InputError, match="is not in the folder"):
                record.delivered(7, {})


def test_a_delivered_test_has_no_leak_and_needs_what_was_fitted(results):
    records = results.conditions.values()
    leaky = next(record for record in records if record.reality.has_leak)
    fitted = Index(results.run.store, results.record.results_version).fitted(leaky.id)
    assert LEAKED in fitted
    assert LEAKED not in leaky.delivered(7, fitted).fitted
    with pytest.raises(sweep.InputError, match="what was fitted for this design is not in the folder"):
        next(record for record in records if record.has_cap).delivered(7, {})


def test_each_draw_gives_back_its_own_table_of_scores(out):
    def steepest(theta, bank, cut, delta):
        return bank.a + 0 * theta[:, None]

    study = small(simulees={"n": 20}, bank={"draw": [1, 2]}, test={"selector": steepest})
    records = run(study, out).conditions
    for planned in crossed(study).conditions:
        found = records[planned.condition.id].delivered(7, {}).condition
        assert found.own_rule.criterion.is_constant
        assert (found.draw, found.own_rule) == (planned.condition.draw, planned.own_rule.selector())


def test_a_label_in_the_column_of_a_file_is_not_taken_for_that_file(out):
    study = STUDY | {"factor": {"blueprint": {"off": {}, "on": {"test.blueprint": RULES}}}}
    results = run(study, out)
    labels = results.summary.set_index("condition")["blueprint"]
    assert {labels[id]: record.premises.is_enforced for id, record in results.conditions.items()} == {
        "off": False,
        "on": True,
    }
    assert sweep.export(results, out.parent / "handoff", design="blueprint=off").files
