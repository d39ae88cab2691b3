"""Percentages hold as written, proportional counts keep their one item, and names must exist."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import sweep
from tests.blueprints import given, random_items, written
from tests.studies import crossed, run

ITEMS = random_items(np.random.default_rng(1), 120, has_sets=False)
AREA = ITEMS.set_index("ID")["AREA"]


def counts_of(results):
    """A row for each test, and a column for each area."""
    (tests,) = given(results).values()
    return pd.DataFrame([AREA[test].value_counts() for test in tests]).fillna(0).astype(int)


def test_a_test_stops_only_at_a_length_where_its_percentages_hold(tmp_path, out):
    study = written(tmp_path, ITEMS, [("Number", "Item", "AREA", "22%", "28%")], max_items=21, delta=0.5)
    counts = counts_of(run(study | {"simulees": {"n": 300}}, out))
    lengths = counts.sum(axis=1)
    shares = counts.div(lengths, axis=0)
    assert ((shares >= 0.22) & (shares <= 0.28)).all(axis=None)
    # Four counts within those shares add up to no other length.
    assert set(lengths) == {4, 8, 12, 16, 18, 20}


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_the_audit_holds_a_percentage_as_written(mode, tmp_path, out):
    rule = ("Number", "Item", 'AREA == "p"', "15%", "21%")
    results = run(written(tmp_path, ITEMS, [rule], max_items=70, stop="fixed", blueprint_mode=mode), out)
    assert results.blueprint[["lower", "upper"]].to_numpy().tolist() == [[11, 14]]
    is_met = counts_of(results)["p"].between(11, 14)
    assert results.summary["blueprint_met_rate"].item() == is_met.mean()
    assert is_met.all() == (mode == "enforce")


@pytest.mark.parametrize(
    ("bounds", "lengths", "is_possible"),
    [
        (("15%", "19%"), (7, 10), False),
        (("15%", "19%"), (7, 11), True),
        (("33%", "33.333333%"), (30, 30), False),
        (("33%", "33.34%"), (30, 30), True),
    ],
)
def test_a_blueprint_that_no_allowed_length_can_meet_is_refused(bounds, lengths, is_possible, tmp_path):
    rules = [("Number", "Item", 'AREA == "p"', *bounds)]
    study = written(tmp_path, ITEMS, rules, min_items=lengths[0], max_items=lengths[1])
    if is_possible:
        assert len(crossed(study).conditions[0].condition.form) == lengths[1]
    else:
        with pytest.raises(sweep.InputError, match="can meet this rule"):
            crossed(study)


PROPORTIONAL = [
    ("Number", "Item", "", 20, 20),
    ("Number", "Item", 'AREA == "p"', 1, 1),
    ("Number", "Item", 'AREA == "q"', 7, "40%"),
    ("Number", "Item", 'AREA == "r"', 0, 3),
]


def test_a_proportional_count_of_at_least_one_always_asks_for_one(tmp_path, out):
    study = written(tmp_path, ITEMS, PROPORTIONAL, blueprint_counts="proportional", max_items=30, delta=0.6)
    results = run(study | {"simulees": {"n": 300}}, out)
    counts = counts_of(results)
    length = counts.sum(axis=1)
    assert (length.min(), results.summary["blueprint_met_rate"].item()) == (3, 1)
    assert counts["p"].between(1, np.ceil(length / 20)).all()
    assert counts["q"].between(np.maximum(7 * length // 20, 1), 2 * length // 5).all()
    assert (counts["q"] < 7 * length / 20).any()
    assert counts["r"].min() == 0


def test_no_length_too_short_for_the_required_items_is_allowed(tmp_path):
    study = written(tmp_path, ITEMS, [*PROPORTIONAL[:2], ("Number", "Item", "AREA", 1, 9)], max_items=3)
    with pytest.raises(sweep.InputError, match="no test of 1 to 3 items"):
        crossed(study, {"test.blueprint_counts": "proportional"})


def test_proportional_counts_that_contradict_each_other_are_refused(tmp_path):
    rules = [
        PROPORTIONAL[0],
        ("Number", "Item", 'AREA == "p"', 14, 14),
        ("Number", "Item", 'AREA == "q"', 7, 7),
    ]
    with pytest.raises(sweep.InputError, match="at its own length: no test of 20 items"):
        crossed(written(tmp_path, ITEMS, rules, blueprint_counts="proportional", max_items=15))


def test_an_export_gives_the_same_bounds_at_every_length(tmp_path, out):
    run(written(tmp_path, ITEMS, PROPORTIONAL, blueprint_counts="proportional", max_items=30), out)
    design = json.loads((sweep.export(out, tmp_path / "handoff").folder / "design.json").read_text("utf-8"))

    def allowed(rule, length):
        found = set(range(length + 1))
        for count in (count for count in design["blueprint"]["counts"] if count["rule"] == rule):
            low, high = (Fraction(str(count[f"{side}_share"])) * length for side in ("lower", "upper"))
            low, high = (low // 1, -(-high // 1)) if count["rounded_outward"] else (low, high)
            found = {one for one in found if count["lower"] + low <= one <= count["upper"] + high}
        return found

    assert [allowed("C2", length) for length in (5, 20, 21)] == [{1}, {1}, {1, 2}]
    assert [allowed("C3", length) for length in (2, 9, 22)] == [set(), {3}, {7, 8}]


@pytest.mark.parametrize("where", [None, "ID != 'Q7'"])
@pytest.mark.parametrize(
    "rule",
    [
        ("Include", "Item", "ID in ('Q1', 'Q1000')"),
        ("Enemy", "Item", "ID in ('Q1', 'Q2', 'Q1000')"),
        ("Enemy", "Item", "ID == 'Q1' or ID == 'Q2' or 'Q1000' == ID"),
        ("Exclude", "Item", "ID == 'Q1000'"),
        ("AllOrNone", "Item", "ID in ('Q1', 'Q2', 'Q1000')"),
        ("Number", "Item", "AREA in ('p', 'Q1000')", 1, 5),
        ("Sum", "Item", "WORDS, AREA != 'Q1000'", 1, 5000),
    ],
)
def test_a_mistyped_name_is_refused(rule, where, tmp_path):
    study = written(tmp_path, ITEMS, [rule])
    with pytest.raises(sweep.InputError, match=r"row 2 \(C1\): no item .*'Q1000'"):
        crossed(study, {"bank.where": where or "none"})


@pytest.mark.parametrize("type", ["Include", "Enemy", "Exclude"])
def test_an_item_that_a_filter_left_out_only_gets_a_note(type, tmp_path):
    study = written(tmp_path, ITEMS, [(type, "Item", "ID in ('Q1', 'Q2', 'Q7')")])
    notes = crossed(study, {"bank.where": "ID != 'Q7'"}).notes
    assert any("names 'Q7', which was left out" in note for note in notes)


def test_a_number_must_exist_only_where_it_is_an_id(tmp_path):
    items = ITEMS.assign(ID=range(1, 121))
    with pytest.raises(sweep.InputError, match="no item has 204 as its ID"):
        crossed(written(tmp_path, items, [("Enemy", "Item", "ID in (1, 2, 204)")]))
    notes = crossed(written(tmp_path, items, [("Number", "Item", "DOK in (3, 4)", 1, 5)])).notes
    assert any("names 4, which no item has" in note for note in notes)


def test_the_numbers_of_sets_are_ids(tmp_path):
    study = written(
        tmp_path,
        ITEMS.assign(ST=np.arange(120) // 6),
        [("Exclude", "Item", "st in (1, 22)")],
        set_column="ST",
    )
    with pytest.raises(sweep.InputError, match="no item has 22 as its st"):
        crossed(study)


def test_a_set_must_exist_unless_a_filter_left_it_out(tmp_path):
    items = random_items(np.random.default_rng(1), 120, has_sets=True)
    study = written(tmp_path, items, [("Enemy", "Stimulus", "STID in ('S1', 'S2', 'S3')")])
    assert crossed(study, {"bank.where": "STID != 'S3'"}).conditions
    study = written(tmp_path, items, [("Enemy", "Stimulus", "STID in ('S1', 'S2', 'S99')")])
    with pytest.raises(sweep.InputError, match="no set has 'S99'"):
        crossed(study, {"bank.where": "STID != 'S3'"})
