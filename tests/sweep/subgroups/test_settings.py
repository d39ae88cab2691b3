"""How subgroups are written in a study or a file, and which conditions that makes."""

import numpy as np
import pandas as pd
import pytest

import sweep
from tests.studies import assert_same_tables, crossed, ids, run, small
from tests.sweep.subgroups.studies import ACCOMMODATED, ITEMS, TWO, examinees, on_file, one, timed
from tests.sweep.test_assurances import page

pytestmark = pytest.mark.usefixtures("no_figures")


def test_results_do_not_depend_on_chunks_or_on_the_order_of_the_tables(tmp_path):
    study = timed(1500, TWO | {"reference": {"share": 0.695}, "rare": {"share": 0.005}}) | {"keep": "paths"}
    study["simulees"]["attempts"] = 2
    run(study, tmp_path / "whole")
    run(study, tmp_path / "grown", set={"simulees.n": 200}, chunk_size=37)
    run(study, tmp_path / "grown", chunk_size=1100)
    assert_same_tables(tmp_path / "whole", tmp_path / "grown")
    assert ids(study) == ids(study | {"subgroup": dict(reversed(study["subgroup"].items()))})


def test_each_setting_of_a_subgroup_is_a_factor_with_its_own_conditions(out):
    levels = {"theta": "normal(0, 2)", "dif": 0.2, "dif_items": 0.5, "items": "a > 0.8", "time_factor": 2}
    study = timed(100)
    assert (
        len(
            set.union(
                ids(study), *(ids(study, {f"subgroup.focal.{name}": to}) for name, to in levels.items())
            )
        )
        == 6
    )
    study["subgroup"] = TWO | {"focal": TWO["focal"] | {"dif": [0, 0.5]}}
    study["factor"] = {
        "mix": {"usual": {}, "even": {"subgroup": {"focal": {"share": 0.5}}, "subgroup.reference.share": 0.5}}
    }
    results = run(
        study
        | {"exclude": [{"mix": "even", "subgroup.focal.dif": 0}], "partition_by": ["subgroup.focal.dif"]},
        out,
    )
    rows = results.table("subgroups", subgroup="focal")
    assert rows["share"].tolist() == pytest.approx([0.3, 0.3, 0.5], abs=0.03)
    assert rows["subgroup_focal_dif"].fillna("none").tolist() == ["none", "0.5", "0.5"]
    assert len(sweep.choose(results).leaders) == 3  # DIF and shares are given, and not chosen
    assert sweep.compare(results, "subgroup=focal").table["subgroup_focal_dif"][1:].tolist() == [
        "0",
        "0.5",
        "0.5",
    ]
    assert "false_fail_rate_difference" in sweep.compare(results, "subgroup.focal.dif=0").table


def test_a_factor_may_still_be_named_subgroup(out):
    study = timed(200) | {"factor": {"subgroup": {"x": {"test.cut": 0}, "y": {"test.cut": 1}}}}
    results = run(study, out)
    assert set(results.simulees["subgroup"]) == {"x", "y"}
    assert set(results.table("subgroups", subgroup="x")["subgroups_subgroup"]) == {"focal", "reference"}
    assert sweep.compare(results, "subgroup=x").table["subgroup"].tolist() == ["y", "y"]
    assert "Each subgroup's results" in page(results, design=None)


def test_subgroups_come_from_a_files_column(tmp_path, out):
    sexes = ["F", "f ", "M", "M", "Non-binary / other", "", "NA", "M"] * 50
    subgroups = {"f": {"dif": 3}, "non_binary_other": {"items": "b < 0"}}
    results = run(
        small(
            simulees=examinees(tmp_path, sexes), test={"selector": "elr"}, subgroup=subgroups, keep="paths"
        ),
        out,
    )
    assert (
        results.simulees["subgroup"].tolist()
        == ["F", "F", "M", "M", "Non-binary / other", "(missing)", "NA", "M"] * 50
    )
    table = results.subgroups.set_index("subgroup")
    assert table["n"].to_dict() == {"F": 100, "M": 150, "Non-binary / other": 50, "NA": 50, "(missing)": 50}
    assert (table["bias"] < -1).tolist() == [True, False, False, False, False]
    steps = results.paths.merge(results.simulees[["simulee", "subgroup"]]).merge(
        results.exposure[["item", "b"]]
    )
    assert (steps.groupby("subgroup")["b"].max() < 0).sum() == 1
    assert "It misses the limit" in page(results, "error_rate[F]<=0.1")


def test_one_row_of_a_long_file_can_give_an_examinees_subgroup(tmp_path, out):
    rows = pd.DataFrame(
        [(id, item, (id + item) % 2) for id in range(6) for item in range(1, 9)],
        columns=["id", "item", "response"],
    )
    rows["sex"] = np.where(rows["item"] == 3, rows["id"] // 4 + 1, np.nan)
    rows.to_csv(tmp_path / "long.csv", index=False)
    study = small(
        simulees={"file": str(tmp_path / "long.csv"), "columns": {"subgroup": "sex"}, "n": 6},
        test={"selector": "elr"},
        keep="paths",
    )
    results = run(study | {"subgroup": {"2": {"items": "id in (1, 2)"}}}, out)
    assert results.subgroups["n"].tolist() == [4, 2]
    assert results.simulees["length"].tolist()[4:] == [2, 2]
    with pytest.raises(sweep.InputError, match="answers none of those items"):
        crossed(study | {"subgroup": {"2": {"items": "id in (11, 12)"}}})
    with pytest.raises(sweep.InputError, match="dif changes simulated answers, and these are recorded"):
        crossed(study | {"subgroup": {"2": {"dif": 0.3}}})


def test_times_come_from_columns_of_the_bank(tmp_path, out):
    items = ITEMS.assign(SECONDS=60 * ITEMS["MINUTES"], SPREAD=0)
    study = on_file(tmp_path / "in", ACCOMMODATED, items) | {
        "timing": {"seconds": "seconds", "item_sd": "spread", "speed_sd": 0}
    }
    results = run(study, out)
    minutes = (
        results.paths["item"].map(items.set_index("ID")["MINUTES"]).groupby(results.paths["simulee"]).sum()
    )
    assert results.simulees["minutes"].tolist() == pytest.approx(minutes.tolist())
    before = ids(study)
    on_file(tmp_path / "in", {}, items.assign(SECONDS=61))
    assert ids(study) != before
    on_file(tmp_path / "in", {}, items.assign(SECONDS=items["SECONDS"].where(items.index != 4)))
    with pytest.raises(sweep.InputError, match=r"timing.seconds: item Q4 has no number"):
        crossed(study)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"subgroup": {"a": {"share": 0.5}, "b": {"share": 0.4}}},
            r"add up to 0.9, and not to 1 \(a = 0.5, b = 0.4\)",
        ),
        ({"subgroup": {"a": {"share": 1}, "b": {"dif": 1}}}, "subgroup.b.share is missing"),
        ({"subgroup": {f"g{n}": {"share": 1 / 21} for n in range(21)}}, "21 subgroups, and the limit is 20"),
        ({"subgroup": {"a": {}}}, r"\[subgroup.a\] is empty"),
        ({"subgroup": {"share": 1}}, "a table of its own"),
        ({"subgroup": {"../a": {"share": 1}}}, "cannot name a subgroup"),
        (one(dif=1, dif_items="b > 99"), 'subgroup.a.dif_items: no item meets "b > 99"'),
        (one(dif=1, dif_items=0.001), "0.001 of 60 items is no item"),
        (one(items="b > 99"), 'subgroup.a.items: no item meets "b > 99"'),
        (
            one(items="id in (1, 2)") | {"test": {"min_items": 3}},
            "it leaves 2 of the bank's items, and the test needs 3",
        ),
        (
            one(items="b > 0") | {"test": {"selector": "form", "form": "best"}},
            "the pool must hold all its items",
        ),
        (
            one(items="content == 'x'")
            | {"bank": {"areas": "x=0.5, y=0.5"}, "test": {"content": "proportional"}},
            "no item of the content area y",
        ),
        (one(shares=1), "did you mean"),
        (
            {
                "subgroup": {"a": {"share": 0.5}, "b": {"share": 0.5, "theta": "normal(0, 1)"}},
                "simulees": {"theta": 1},
            },
            "cannot be mixed",
        ),
        ({"test": {"time_limit": 20}}, r"time_limit needs response times; add \[timing\]"),
        ({"timing": {"item_sd": 0.4}}, "timing.item_sd needs timing.seconds"),
    ],
)
def test_subgroups_and_times_that_make_no_sense_are_refused(changes, message):
    with pytest.raises(sweep.InputError, match=message):
        crossed(small(**changes))


@pytest.mark.parametrize(
    ("sexes", "subgroups", "message"),
    [
        (list(range(21)), {}, "gives 21 subgroups, and the limit is 20"),
        (["F", "M"], {"X": {"dif": 1}}, "subgroup of the file"),
        (["F", "M"], {"F": {"share": 0.5}}, "gives its share and its thetas"),
        (["<65", "65+"], {"65": {"dif": 1}}, "it could mean"),
    ],
)
def test_tables_that_do_not_suit_a_files_subgroups_are_refused(sexes, subgroups, message, tmp_path):
    with pytest.raises(sweep.InputError, match=message):
        crossed(small(simulees=examinees(tmp_path, sexes), subgroup=subgroups))


@pytest.mark.parametrize("settings", [{"items": "DOK < 3"}, {"dif": 0.3, "dif_items": "DOK < 3"}])
def test_other_items_behind_the_same_filter_are_another_condition(settings, tmp_path):
    def ids_with(**columns):
        return ids(on_file(tmp_path / "in", {"a": {"share": 1, **settings}}, ITEMS.assign(**columns)))

    assert ids_with() == ids_with(WORDS=1) != ids_with(DOK=4 - ITEMS["DOK"])


def test_examinees_who_swap_subgroups_are_another_condition(tmp_path):
    first, second = (ids(small(simulees=examinees(tmp_path, list(sexes)))) for sexes in ("FFMM", "FMFM"))
    assert not first & second
