"""Conditions are reduced in batches, and none of their results may depend on that."""

import shutil

import numpy as np
import pandas as pd
import pytest

from sweep.metrics.statistics import Statistics
from sweep.tables import reduce
from tests.blueprints import random_study
from tests.studies import ROOT, assert_same_tables, run, small

TOPICS = pd.DataFrame({"a": 1.5, "b": np.linspace(-2, 2, 60), "topic": ["x", "y", "z"] * 20})
ALPHAS = {"selector": "elr", "alpha": [0.02, 0.1, 0.3]}
CAPS = {"exposure": ["none", "sympson-hetter", "conditional-sympson-hetter"], "exposure_cap": [0.5, 0.05]}


def several_cuts(_, theta="normal(0, 1)"):
    cuts = [[-1, -0.5, 0, 0.6, 1.3], [-0.9, -0.2, 0.1, 0.7, 3.9], [-0.3], [0.4], [3.9]]
    return small(simulees={"theta": theta, "attempts": 2}, test={"cut": "none", "cuts": cuts})


def on_a_grid(_):
    return several_cuts(_, "grid(-2, 2, 0.5)")


def two_populations(_):
    return small(simulees={"theta": ["grid(-2, 2, 0.5)", "grid(-1, 3, 0.5)"]}, test=ALPHAS)


def unequal_sizes(_):
    simulees = {"n": 5, "max_n": 2000, "precision": {"mean_length": 0.2}}
    return small(simulees=simulees, test=ALPHAS | {"max_items": [2, 9, 30]})


def controls(_):
    return small(test={"selector": "elr", "max_items": 3} | CAPS)


def leaks(_):
    return small(reality={"leak_share": [0.1, 0.3]})


def content(_):
    targets = {"content": ["x=70%, y=25%, z=5%", "x=5%, y=25%, z=70%"], "content_column": "topic"}
    return small(test=targets | ALPHAS | {"delta": 0.8}) | {"bank": {"file": TOPICS, "scaling": 1}}


def blueprint(folder):
    return random_study(folder, 101, blueprint_mode="audit", selector=["elr", "random", "fi-bound"])


def panel(_):
    test = ALPHAS | {"selector": "multistage", "panel": str(ROOT / "docs/example-panel.csv"), "delta": 0.6}
    return small(test=test | {"stop": "sprt"}) | {
        "bank": {"file": str(ROOT / "docs/example-bank.csv"), "scaling": 1}
    }


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes = []

    def counted(conditions, items):
        sizes.append(len(conditions))
        return Statistics(conditions, items)

    monkeypatch.setattr(reduce, "Statistics", counted)
    return sizes


@pytest.mark.parametrize(
    "study_in",
    [several_cuts, on_a_grid, two_populations, unequal_sizes, controls, leaks, content, blueprint, panel],
)
def test_a_condition_has_the_same_results_alone_as_among_others(
    study_in, batch_sizes, monkeypatch, tmp_path, out
):
    study = study_in(tmp_path) | {"keep": "summary"}
    assert not run(study, out).failures
    assert max(batch_sizes) > 2
    for size in (1, 2):
        batch_sizes.clear()
        monkeypatch.setattr(reduce, "MAX_CONDITIONS", size)
        shutil.copytree(out / "store", (again := tmp_path / str(size)) / "store")
        run(study, again)
        assert max(batch_sizes) == size
        assert_same_tables(out, again)


def test_banks_of_one_size_in_one_partition_keep_their_own_items(out):
    results = run(small(simulees={"n": 5}, bank={"draw": list(range(1, 19))}, test={"selector": "elr"}), out)
    for condition, exposure in results.exposure.groupby("condition"):
        np.testing.assert_array_equal(exposure["a"], results.bank(condition).a)


def test_each_file_of_examinees_gives_its_own_ids(tmp_path, out):
    for name, theta in (("a", 0.5), ("b", 0.6)):
        (tmp_path / f"{name}.csv").write_text(f"id,theta\n{name}1,-1\n{name}2,{theta}\n")
    study = small(test={"selector": "elr"}) | {
        "simulees": {"file": {one: str(tmp_path / f"{one}.csv") for one in "ab"}}
    }
    assert run(study, out).simulees["examinee"].tolist() == ["a1", "a2", "b1", "b2"]


def test_a_large_bank_makes_for_smaller_batches(batch_sizes, out):
    run(small(simulees={"n": 5}, bank={"size": 20_000}, test=ALPHAS | {"selector": "fi-bound"}), out)
    assert batch_sizes == [2, 1]
