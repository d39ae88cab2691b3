"""Small studies, and ways to run and compare them."""

import subprocess
import sys

import pandas as pd

import sweep
from sweep.tables.schemas import COLUMNS

SWEEP = [sys.executable, "-m", "sweep"]

SMALL_TOML = """
name = "small"
seed = 7

[simulees]
n = 300

[bank]
model = "3pl"
size = 60

[test]
selector = ["fi-bound", "elr"]
cut = 0.2
delta = 0.3
max_items = 15
"""


def small(*, simulees=(), bank=(), test=(), **top):
    return {
        "name": "small",
        "seed": 7,
        "simulees": {"n": 300, **dict(simulees)},
        "bank": {"model": "3pl", "size": 60, **dict(bank)},
        "test": {"selector": ["fi-bound", "elr"], "cut": 0.2, "delta": 0.3, "max_items": 15, **dict(test)},
        **top,
    }


def run(study, out, **options):
    return sweep.run(study, out, **{"workers": 0, "quiet": True, **options})


def command(*arguments, **options):
    return subprocess.run(
        [*SWEEP, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )


def tables(folder):
    return {name: pd.read_parquet(folder / name) for name in COLUMNS if (folder / name).exists()}


def assert_same_tables(one, other):
    first, second = tables(one), tables(other)
    assert "summary" in first
    assert first.keys() == second.keys()
    for name in first:
        pd.testing.assert_frame_equal(first[name], second[name], check_exact=True, obj=name)
