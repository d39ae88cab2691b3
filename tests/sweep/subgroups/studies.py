"""Banks and studies with subgroups, which several tests share."""

import numpy as np
import pandas as pd
from scipy import stats

from cct.settings import BankSettings
from tests import blueprints
from tests.reference import Bank, Item
from tests.studies import small

TWO = {
    "reference": {"share": 0.7, "theta": "normal(0.3, 1)"},
    "focal": {
        "share": 0.3,
        "theta": "normal(-0.4, 0.8)",
        "dif": 0.5,
        "dif_items": "b > 0",
        "time_factor": 1.5,
    },
}

TIMING = {"seconds": "lognormal(4.1, 0.3)", "item_sd": 0.4, "speed_sd": 0.25}

BANK = BankSettings.parse({"model": "2pl", "size": 80}).generate(1)

ITEMS = blueprints.random_items(np.random.default_rng(1), 120, has_sets=False)

SETS = blueprints.random_items(np.random.default_rng(1), 180, has_sets=True)

ACCOMMODATED = {"most": {"share": 0.6}, "braille": {"share": 0.4, "items": "DOK < 3"}}


def timed(n, subgroups=TWO, **test):
    test = {"selector": "elr", "time_limit": 15} | test
    return small(simulees={"n": n}, test=test, subgroup=subgroups, timing=TIMING)


def reference_bank(items):
    return Bank([Item("2pl", a=item.a, b=item.b, content=item.AREA) for item in items.itertuples()])


def on_file(folder, subgroups, items=ITEMS, rules=(), n=60, **test):
    study = blueprints.written(folder, items, rules, **test) | {"subgroup": subgroups, "simulees": {"n": n}}
    if not rules:
        del study["test"]["blueprint"]
    return study


AREAS = [("Number", "Item", f"AREA == '{area}'", 2, 4) for area in "pqrs"]


def examinees(folder, sexes, **columns):
    theta = stats.norm.ppf((np.arange(len(sexes)) + 0.5) / len(sexes))
    pd.DataFrame({"id": range(len(sexes)), "theta": theta, "sex": sexes, **columns}).to_csv(
        folder / "people.csv", index=False
    )
    return {"file": str(folder / "people.csv"), "columns": {"subgroup": "sex"}, "n": "none"}


def one(**settings):
    return {"subgroup": {"a": {"share": 1, **settings}}}
