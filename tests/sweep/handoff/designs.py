"""Small designs to export."""

import json

from tests.studies import small


def design(selector, bank=(), **test):
    cut = {} if "cuts" in test else {"cut": 0.2}
    return {
        **small(simulees={"n": 20}, bank={"size": 30, "a": "lognormal(0.5, 0.25)", **dict(bank)}),
        "test": {"selector": selector, "delta": 0.4, "max_items": 8, **cut, **test},
    }


def described(folder):
    return json.loads((folder / "design.json").read_text(encoding="utf-8"))
