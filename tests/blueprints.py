"""Studies with blueprints, and the tests that they gave."""

import numpy as np
import pandas as pd

from tests.reference.blueprint import Blueprint

HEADER = ["CONSTRAINT_ID", "TYPE", "WHAT", "CONDITION", "LB", "UB"]
# Each tries another part of the plan's revision.
DESIGNS = [
    {"selector": "fi-ability"},
    {"selector": "elr", "exposure": "randomesque", "group_size": 3},
    {"selector": "fi-bound", "exposure": "sympson-hetter", "exposure_cap": 0.4},
    {"selector": "kl-estimated-hybrid", "exposure": "progressive", "estimator": "mle"},
    {"selector": "posterior-elr", "exposure": "randomesque-discard", "group_size": 2},
    {"selector": "random", "stop": "ci", "confidence": 0.8},
    {"selector": "elr-true", "curtail": 0.9},
    {"selector": "fi-middle", "stop": "glr", "estimator": "wle"},
    {"selector": "fi-ability-hybrid", "stop": "se", "target_se": 0.5},
    {"selector": "elr", "exposure": "conditional-sympson-hetter", "exposure_cap": 0.5},
]


def random_items(rng, size, *, has_sets):
    items = pd.DataFrame(
        {
            "ID": [f"Q{number}" for number in range(size)],
            "a": rng.uniform(0.6, 2.2, size).round(3),
            "b": rng.normal(size=size).round(3),
            "AREA": rng.choice(list("pqrs"), size),
            "DOK": rng.integers(1, 4, size),
            "WORDS": rng.integers(20, 90, size),
            "MINUTES": rng.integers(4, 17, size) / 8,
            "FAMILY": rng.integers(size // 2, size=size),
        }
    )
    if has_sets:  # a fifth of the items stand alone
        items["STID"] = [
            f"S{number // 6}" if number < 0.8 * size else None for number in rng.permutation(size)
        ]
    return items


def written(folder, items, rules, *, sets=None, **test):
    """Writes the files, and returns a study of them. A rule is its TYPE, WHAT, CONDITION, LB and UB."""
    folder.mkdir(exist_ok=True)
    items.to_csv(folder / "bank.csv", index=False)
    rows = [[f"C{number}", *rule, "", ""][:6] for number, rule in enumerate(rules, 1)]
    pd.DataFrame(rows, columns=HEADER).to_csv(folder / "blueprint.csv", index=False)
    bank = {"file": str(folder / "bank.csv"), "scaling": 1}
    if sets is not None:
        sets.to_csv(folder / "sets.csv", index=False)
        bank["set_attributes"] = str(folder / "sets.csv")
        test = {"set_column": "STID", **test}
    usual = {"selector": "fi-ability", "cut": 0, "max_items": 12, "blueprint": str(folder / "blueprint.csv")}
    return {"keep": "paths", "simulees": {"n": 60}, "bank": bank, "test": usual | test}


def reference_of(study):
    bank, test = study["bank"], study["test"]
    is_proportional = test.get("blueprint_counts") == "proportional"
    attributes = bank.get("attributes", bank["file"])
    return Blueprint(test["blueprint"], attributes, bank.get("set_attributes"), is_proportional)


def given(results):
    """For each condition, the ids of each test's items."""
    paths = results.table("paths").sort_values(["condition", "simulee", "position"])
    return {
        condition: [
            list(items)
            for items in np.split(own["item"].to_numpy(), np.flatnonzero(np.diff(own["simulee"])) + 1)
        ]
        for condition, own in paths.groupby("condition", observed=True)
    }


def random_study(folder, seed, **test):
    """A blueprint that is drawn tightly around one random form, so that some test can meet it."""
    rng = np.random.default_rng(seed)
    has_sets, length = seed % 2 == 1, int(rng.integers(10, 19))
    items = random_items(rng, 150, has_sets=has_sets)
    shuffled = items.iloc[rng.permutation(len(items))].drop_duplicates("FAMILY")
    if has_sets:
        names = rng.permutation(items["STID"].dropna().unique())[:5]
        shuffled = pd.concat(
            [*(shuffled[shuffled["STID"] == name][:3] for name in names), shuffled[shuffled["STID"].isna()]]
        )
    form = shuffled[:length]
    inside, outside = list(form["ID"]), list(items["ID"].drop(form.index))

    def around(value, slack=1):
        return max(value - slack * rng.integers(2), 0), value + slack * rng.integers(2)

    def among(ids):
        return "ID %in% c({})".format(", ".join(f'"{id}"' for id in ids))

    areas, share = [(form["AREA"] == area).sum() for area in "pqrs"], 100 * (form["DOK"] == 1).mean()
    rules = [
        *(
            ("Number", "Item", f'AREA == "{area}"', *around(count))
            for area, count in zip("pq", areas, strict=False)
        ),
        ("Number", "Item", "AREA", min(areas), max(areas)),
        ("Number", "Item", "DOK == 1", f"{share // 1:g}%", f"{min(share // 1 + 5, 100):g}%"),
        (
            "Number",
            "Item",
            'AREA %in% c("p", "r") & DOK >= 2',
            *around(len(form.query("AREA in ['p', 'r'] and DOK >= 2"))),
        ),
        ("Sum", "Item", "WORDS", form["WORDS"].sum() - 30, form["WORDS"].sum() + 30),
        ("Sum", "Item", "MINUTES, DOK == 3", *around(form.query("DOK == 3")["MINUTES"].sum(), 0.75)),
        ("Average", "Item", "MINUTES", round(form["MINUTES"].mean() - 0.1, 2), ""),
        ("Average", "Item", "WORDS, DOK == 2", "", form.query("DOK == 2")["WORDS"].sum() // len(form) + 2),
        ("Enemy", "Item", "FAMILY"),
        *(("Enemy", "Item", among([inside[0], other])) for other in outside[:5]),
        ("Include", "Item", among([inside[1], inside[-1]])),
        ("Exclude", "Item", among(outside[5:15])),
        ("AllOrNone", "Item", among(inside[2:4])),
        ("AllOrNone", "Item", among(outside[15:18])),
        ("Order", "Item", "DOK"),
    ]
    sets = None
    if has_sets:
        sets = pd.DataFrame({"STID": sorted(set(items["STID"].dropna()))})
        sets["GENRE"], sets["LINES"] = rng.integers(2, size=len(sets)), rng.integers(10, 40, len(sets))
        used, sizes = sets[sets["STID"].isin(form["STID"])], form["STID"].value_counts()
        unused = sets["STID"].drop(used.index)
        rules += [
            ("Number", "Stimulus", "", *around(len(used))),
            ("Number", "Item", "Per Stimulus", sizes.min(), sizes.max() + 1),
            ("Number", "Stimulus", "GENRE == 1", *around(used["GENRE"].sum())),
            ("Sum", "Stimulus", "LINES", "", used["LINES"].sum() + 10),
            ("Enemy", "Stimulus", f'STID %in% c("{used["STID"].iloc[0]}", "{unused.iloc[0]}")'),
            ("Exclude", "Stimulus", f'STID == "{unused.iloc[1]}"'),
            ("Order", "Stimulus", "GENRE"),
        ]
    rules = [rule for rule in rules if rng.random() < 0.7]
    if seed % 3:
        rules.insert(0, ("Number", "Item", "", len(form), len(form)))
    lengths = [
        {"min_items": 3, "max_items": len(form) + 4},
        {"max_items": len(form)},
        {"min_items": 5, "max_items": len(form) + 8, "blueprint_counts": "proportional"},
    ][seed % 3]
    return written(folder, items, rules, sets=sets, delta=0.5, **lengths, **test)
