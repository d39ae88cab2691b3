"""A result column or a setting is declared once, and the rest follows."""

import shutil

import pyarrow as pa
import pytest

import sweep
from sweep.metrics.column import Metric
from sweep.metrics.settings import SETTING_TYPES
from sweep.metrics.summary import EVERYONE, METRICS, PRECISION_METRICS
from sweep.metrics.tables import TABLES
from tests.studies import RELEASED, run, small


@pytest.fixture
def accuracy(monkeypatch):
    metric = Metric("accuracy", "Right.", formula=lambda s: s.share(~s.is_wrong), share_of=EVERYONE)
    summary = (*TABLES["summary"].columns, metric)
    monkeypatch.setitem(TABLES, "summary", TABLES["summary"]._replace(columns=summary))
    for metrics in (METRICS, PRECISION_METRICS):
        monkeypatch.setitem(metrics, metric.name, metric)


@pytest.mark.usefixtures("accuracy")
def test_a_new_column_is_published_run_to_a_precision_and_limited(out):
    results = run(small(simulees={"precision": {"accuracy": 0.01}}), out)
    summary = results.summary
    assert summary["accuracy"].tolist() == pytest.approx((1 - summary["error_rate"]).tolist())
    assert summary["accuracy_mcse"].between(0.008, 0.01).all()
    limit = summary["accuracy"].mean()
    assert sweep.choose(results, [f"accuracy>={limit}"]).table["accuracy"].tolist() == [
        summary["accuracy"].max()
    ]


@pytest.mark.usefixtures("accuracy")
def test_a_released_folder_gives_a_new_column_and_null_for_a_new_setting(out, monkeypatch):
    monkeypatch.setitem(SETTING_TYPES, "sittings", pa.int64())
    summary = sweep.load(shutil.copytree(RELEASED, out)).summary
    assert summary["accuracy"].tolist() == pytest.approx((1 - summary["error_rate"]).tolist())
    assert summary["sittings"].isna().all()


@pytest.mark.parametrize("name", ["max_exposure", "utilization", "length"])
def test_a_precision_needs_a_column_that_can_have_one(name, out):
    with pytest.raises(sweep.InputError, match=f'simulees.precision: unknown column "{name}"'):
        run(small(simulees={"precision": {name: 0.01}}), out)
