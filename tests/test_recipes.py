"""Follows the recipes of docs/development/recipes.md in a copy of the source, and runs each command on it."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pandas as pd
import pytest

from tests.studies import ROOT

STUDY = """
keep = "paths"
[simulees]
n = 400
[bank]
model = "2pl"
size = 80
[test]
selector = ["fi-quarter", "fi-bound"]
stop = "margin"
margin = [0.4, 0.8, 1.6]
cut = 0.2
min_items = 3
max_items = 12
"""
RULE = """
        StoppingRule(
            "margin",
            MARGIN,
            "an estimate that was far from the cut",
            needs=Needs.ESTIMATE,
            settings=("min_items", "margin"),
            statistic="gap",
            strictness=("margin",),
            limits=lambda test: (-test.margin, test.margin),
        ),
"""
BRANCH = """    elif stopping.rule == MARGIN:
        for cut in range(len(statistics)):
            statistics[cut] = test.estimate - stopping.cuts[cut]
"""
SETTING = (
    '    margin: float = setting(number(gt=0), 1, "How far from the cut a test stops.", _if_used("margin"))\n'
)
COLUMN = """
    Metric("fail_rate", "The share who fail.", formula=lambda s: s.share(~s.passed), share_of=EVERYONE),
"""


def extend(source):
    """Makes each edit that the recipes ask for. The selector's code is the manual's own."""
    manual = (ROOT / "docs/development/recipes.md").read_text("utf-8")
    formula, record = map(textwrap.dedent, re.findall(r"```python\n(.*?) *```", manual, re.DOTALL)[:2])
    for name, anchor, before in (
        ("cct/methods/selectors.py", "def fi_bound", f"{formula}\n\n"),
        ("cct/methods/selectors.py", '        selector(\n            "fi-middle"', f"{record},\n"),
        ("cct/methods/stopping.py", "RATIO = ", "MARGIN = LOG_ODDS + 1\n"),
        ("cct/methods/stopping.py", '        StoppingRule(\n            "glr"', RULE),
        ("cct/kernel/stop.py", "from cct.methods.stopping", "from cct.methods.stopping import MARGIN\n"),
        ("cct/kernel/stop.py", "    elif stopping.rule == SE:", BRANCH),
        ("cct/settings/test.py", "    target_se: float", SETTING),
        ("sweep/metrics/summary.py", '    Metric(\n        "mean_length",', COLUMN),
    ):
        head, found, tail = (source / name).read_text("utf-8").partition(anchor)
        assert found, f"{name} has no {anchor!r}"
        (source / name).write_text(head + before + found + tail, "utf-8")


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a command of the extended copy, in a folder that holds the study's results."""
    folder = tmp_path_factory.mktemp("extended")
    for package in ("cct", "sweep"):
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    extend(folder)
    (folder / "study.toml").write_text(STUDY, "utf-8")
    environment = os.environ | {"PYTHONPATH": str(folder), "CCT_SWEEP_CACHE": str(folder / "cache")}

    def command(*arguments):
        line = [sys.executable, "-m", "sweep", *arguments]
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    command("run", "study.toml", "--out", "results", "--workers", "0")
    return folder, command


def test_the_recipes_give_methods_that_run_compare_report_and_export(extended):
    folder, command = extended
    summary, simulees = (pd.read_parquet(folder / "results" / name) for name in ("summary", "simulees"))
    margin = simulees["condition"].map(summary.set_index("condition")["margin"]).astype(float)
    is_far = (simulees["theta_hat"] - 0.2).abs() >= margin
    assert is_far.tolist() == (~simulees["forced"]).tolist()
    assert 0 < is_far.mean() < 1
    assert summary["fail_rate"].to_numpy() == pytest.approx(1 - summary["pass_rate"].to_numpy())

    # The rule's own record says that its curves run along `margin`.
    errors = summary.groupby("selector")["expected_error_rate"]
    error = (errors.min().max() + errors.max().min()) / 2
    compared = command("compare", "results", "--baseline", "selector=fi-bound", "--at", f"error_rate={error}")
    assert "read off curves along margin" in compared
    assert "out_of_reach" not in compared

    command("report", "results")
    page = (folder / "results/report/index.html").read_text("utf-8")
    assert "an estimate that was far from the cut" in page
    assert "a quarter of the way from the cut" in page

    command(
        "export", "results", "--design", "selector=fi-quarter", "--design", "margin=0.8", "--out", "handoff"
    )
    stopping = json.loads((folder / "handoff/design.json").read_text("utf-8"))["stopping"]
    assert (stopping["statistic"], stopping["lower"][-1], stopping["upper"][-1]) == ("gap", -0.8, 0.8)
