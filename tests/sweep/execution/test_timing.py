"""The time that `sweep plan` gives, on a made-up clock that only the simulation moves."""

import pandas as pd
import pytest

import sweep
from sweep.execution import timing
from tests.blueprints import random_study
from tests.studies import run, small

PER_TASK, PER_CHUNK = 0.01, 0.001
PER_SIMULEE = {"elr": 1e-5, "posterior-fi": 2e-3}


@pytest.fixture
def performed(monkeypatch):
    """The tasks are really done, and each is checked to have succeeded."""
    spent, perform = [], timing.perform

    def on_the_clock(task):
        result = perform(task)
        assert not result.failures
        each = PER_SIMULEE.get(task.jobs[0].condition.test.selector, 1e-3)
        spent.append(PER_TASK + sum(PER_CHUNK + each * (job.stop - job.first) for job in task.jobs))
        return result

    monkeypatch.setattr(timing, "perform", on_the_clock)
    monkeypatch.setattr(timing, "_clock", lambda: sum(spent))
    monkeypatch.setattr("sweep.execution.overview.usable_cores", lambda: 4)
    return spent


def test_one_costly_kind_among_many_conditions_is_found(performed, out):
    test = {"selector": list(PER_SIMULEE), "alpha": [step / 1000 for step in range(10, 50)]}
    plan = sweep.plan(small(simulees={"n": 50_000}, test=test), out)
    assert not performed
    work = 40 * sum(PER_CHUNK + 50_000 * each for each in PER_SIMULEE.values())
    assert plan.core_seconds == pytest.approx(work, rel=0.01)
    assert plan.seconds == pytest.approx(work / 4, rel=0.01)
    assert "Roughly 17 min on 4 cores" in str(plan)
    assert sum(performed) < 2 * timing.SECONDS_IN_ALL
    assert not out.exists()


def test_a_calibration_has_one_core(performed, out):
    plan = sweep.plan(
        small(simulees={"n": 100}, test={"selector": "posterior-fi", "exposure": "sympson-hetter"}), out
    )
    assert plan.seconds == pytest.approx(200_000 * PER_SIMULEE["posterior-fi"], rel=0.01)


def test_only_the_work_that_is_left_counts(performed, out):
    study = small(simulees={"n": 600}, test={"selector": "posterior-fi"})
    run(study, out)
    assert sweep.plan(study, out, set={"simulees.n": 1000}).core_seconds == pytest.approx(
        400 * PER_SIMULEE["posterior-fi"] + PER_CHUNK, rel=0.02
    )


@pytest.mark.parametrize(
    "tables",
    [
        {"test": {"stop": "optimal", "exposure": "conditional-sympson-hetter"}},
        {"test": {"selector": "form", "form": "best"}},
        {"reality": {"leak_share": 0.2, "leak_items": "most-exposed"}, "simulees": {"attempts": 2}},
        {"simulees": {"n": 3, "file": pd.DataFrame({"theta": [0.0, 1.0, -1.0]})}},
        {"simulees": {"theta": "grid(-2, 2, 0.5)"}},
    ],
)
def test_any_design_can_be_timed(tables, performed, out):
    assert sweep.plan(small(**tables), out).core_seconds > 0
    assert performed


def test_a_capped_blueprint_can_be_timed(performed, tmp_path, out):
    study = random_study(tmp_path, 1, exposure="conditional-sympson-hetter")
    assert sweep.plan(study, out).core_seconds == pytest.approx(60, rel=0.02)
