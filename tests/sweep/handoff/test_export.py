import json
import math
from itertools import groupby, product

import numpy as np
import pandas as pd
import pytest

import cct
import sweep
from tests.studies import ROOT, run
from tests.sweep.handoff.designs import described, design
from tests.sweep.handoff.player import Player
from tests.sweep.handoff.scoring import read_csv

TOLERANCE = 0.002  # the manual's
OWN = f"{ROOT / 'tests/own_rules.py'}:"
AREAS = {"areas": "x=0.5, y=0.4, z=0.1"}
PANEL = pd.DataFrame(
    {
        "item": range(1, 18),
        "stage": [1] * 3 + [2] * 5 + [3] * 9,
        "module": list("rrr" + "aaabb" + "cccdddeee"),
    }
)
CLOSED = PANEL.assign(next=PANEL["module"].map({"r": "a b", "a": "c d", "b": "d e"}))
FORM = pd.DataFrame({"item": [9, 3, 27, 14, 1, 22, 8, 30, 17, 5]})
RULES = """TYPE,WHAT,CONDITION,LB,UB
Number,Item,content == 'x',30%,60%
Number,Passage,,1,3
Number,Item,Per Stimulus,2,3
Order,Item,words,,
Order,Passage,-level,,
Average,Item,words,1.6,2.4
AllOrNone,Item,"id in (13, 14)",,
Enemy,Item,"id in (16, 29, 30)",,
"""
# It jumps at the cut, so reading the wrong side of scores.csv shows.
SELECTOR = """import numpy as np
def near(theta, bank, cut, delta):
    return bank.a - (bank.b - (theta + np.where(theta >= cut, -0.4, 0.4))[:, None]) ** 2
"""


DRAWING = {
    "parallel-panels": design(
        "multistage", {"size": 60}, panel="best", stages="1-2-2", panels=3, stop="fixed"
    ),
    "a-stratified": design(
        "a-stratified", AREAS, strata=3, content="proportional", exposure="randomesque", pretest_items=1
    ),
    "randomesque": design(
        "fi-ability", estimator="mle", start_items=3, start_theta=-0.5, exposure="randomesque"
    ),
    "discard": design(
        "fi-middle",
        AREAS,
        stop="ci",
        confidence=0.8,
        exposure="randomesque-discard",
        group_size=4,
        content="x=0.25, y=0.25, z=0.5",
        max_items=10,
    ),
    "sympson-hetter": design(
        "kl-estimated",
        AREAS,
        exposure="sympson-hetter",
        exposure_cap=0.4,
        content="proportional",
        first_items="7, 2",
        curtail=0.9,
        alpha=0.02,
        beta=0.1,
    ),
    "conditional": design(
        "elr", stop=OWN + "closing", exposure="conditional-sympson-hetter", exposure_cap=0.5, start_items=3
    ),
    "progressive": design(
        "kl-estimated-hybrid",
        exposure="progressive",
        pretest_items=2,
        min_items=5,
        max_items=10,
        switch_se=0.7,
        forced_decision="estimate",
    ),
    "random": design(
        "random",
        {"model": "grm", **AREAS},
        stop="se",
        target_se=0.45,
        estimator="map",
        prior="normal(0.3, 1.2)",
        content="proportional",
        exposure="sympson-hetter",
        exposure_cap=0.3,
    ),
}
FIXED = {
    "exact-curtailment": design("fi-bound", cuts=[-0.5, 0.7], curtail=1, alpha=0.1, beta=0.02),
    "glr": design("kl-bound", {"model": "4pl"}, stop="glr", curtail=0.8, cuts=[-0.6, 0.8], estimator="map"),
    "hybrid": design("fi-ability-hybrid", estimator="wle", switch_se=0.8, stop=OWN + "distance"),
    "optimal": design("posterior-elr", stop="optimal", error_cost=40),
    "posterior": design(
        "posterior-fi",
        {"model": "gpcm", "categories": 3},
        stop="posterior",
        confidence=0.85,
        cuts=[-0.7, 0.4],
        estimator="wle",
        max_items=6,
    ),
    "odds": design("posterior-kl", stop=OWN + "odds", prior="uniform(-3, 3)", cuts=[-0.4, 0.9]),
    "form": design(
        "form",
        {"model": "2pl"},
        form=FORM,
        stop="sprt",
        curtail=0.85,
        estimator="mle",
        theta_min=-4,
        theta_max=3,
    ),
    "informative-route": design("multistage", panel=PANEL, stop="fixed", max_items=9),
    "route-cuts": design("multistage", panel=PANEL, route_cuts="0.1; -0.5, 0.5", alpha=0.2),
    "closed-routes": design(
        "multistage", panel=CLOSED, route_cuts="0.1; -0.5, 0.5", stop="fixed", max_items=9
    ),
    "by-score": design(
        "multistage", {"model": "gpcm", "categories": 3}, panel=CLOSED, route_by="score", max_items=6
    ),
    "open-by-score": design("multistage", panel=PANEL, route_by="score", stop="fixed", max_items=9),
    "strata": design("a-stratified", {"model": "grm", "categories": 3}, strata=2, max_items=6),
    "own": design("own.py:near", cuts=[-0.5, 0.6], start_theta=0.6),
    "own-over-posterior": design(OWN + "mean_elr", cuts=[-0.5, 0.6], alpha=0.15),
}


def exported(study, tmp_path):
    sweep.export(run(study, tmp_path / "out"), tmp_path / "handoff")
    return tmp_path / "handoff"


def cases(folder):
    return [list(lines) for _, lines in groupby(read_csv(folder / "cases.csv"), lambda line: line["case"])]


def column(lines, name, kind=int):
    return [kind(line[name]) for line in lines]


def assert_played(player, lines, *, rows=None):
    last = lines[-1]
    test = player.play(int(last.get("key", "0"), 16), column(lines, "response"), rows)
    assert [item + 1 for item in test.items] == column(lines, "row"), lines
    assert (test.decision, test.forced) == (int(last["decision"]), last["forced"] == "1"), lines
    assert test.estimates == pytest.approx(column(lines, "estimate", float), abs=TOLERANCE), lines
    assert column(lines, "position") == list(range(1, len(lines) + 1))
    assert column(lines, "item", str) == [player.design["items"][item] for item in test.items]
    return test


def assert_cases_played(folder, *, items_given=False):
    player, every = Player(folder), cases(folder)
    for lines in every:
        test = assert_played(player, lines, rows=column(lines, "row") if items_given else None)
        assert test.standard_error == pytest.approx(float(lines[-1]["standard_error"]), rel=0.01), lines
        if "delta" in player.settings:
            assert test.llrs == pytest.approx(column(lines, "llr", float), abs=TOLERANCE), lines
        else:
            assert not any(column(lines, "llr", str))
    assert len(every) >= 10
    assert {int(lines[-1]["decision"]) for lines in every} == set(range(len(player.cuts) + 1))
    return player


@pytest.mark.parametrize("name", DRAWING)
def test_a_player_reproduces_a_test_that_draws(name, tmp_path, small_fits):
    folder = exported(DRAWING[name], tmp_path)
    assert_cases_played(folder)
    assert not (folder / "tree.csv").exists()


@pytest.mark.parametrize("name", FIXED)
def test_a_player_and_the_tree_reproduce_a_test_that_draws_nothing(name, tmp_path, small_fits, monkeypatch):
    (tmp_path / "own.py").write_text(SELECTOR)
    monkeypatch.chdir(tmp_path)
    folder = exported(FIXED[name], tmp_path)
    player = assert_cases_played(folder)
    tree = {}
    for line in read_csv(folder / "tree.csv"):
        tree.setdefault(line["node"], []).append(line)

    for lines in cases(folder):
        node = "1"
        for line in lines:
            branch = tree[node][int(line["response"])]
            assert branch["row"] == line["row"]
            node = branch["next_node"]
        assert (node, branch["decision"], branch["forced"]) == ("", line["decision"], line["forced"])

    def paths(node):
        branches = tree.pop(node)  # so a node that is reached twice fails
        assert column(branches, "response") == list(
            range(player.bank.categories[int(branches[0]["row"]) - 1])
        )
        for branch in branches:
            assert bool(branch["next_node"]) != bool(branch["decision"])
            for rest in paths(branch["next_node"]) if branch["next_node"] else [[]]:
                yield [branch, *rest]

    leaves = list(paths("1"))
    assert not tree
    for lines in leaves[:: len(leaves) // 15 + 1]:
        assert_played(player, lines)


@pytest.fixture
def with_blueprint(tmp_path):
    items = pd.DataFrame(
        {
            "id": range(1, 33),
            "a": np.linspace(1.2, 2.2, 32),
            "b": 1.5 * np.sin(np.arange(32)),
            "content": list("xy") * 16,
            "words": [3, 1, 2, 2] * 8,
            "STID": [*np.repeat(list("ABCDEF"), 4), *[None] * 8],
        }
    )
    sets = pd.DataFrame({"STID": list("ABCDEF"), "level": [2, 1, 3, 1, 2, 3]})
    (tmp_path / "rules.csv").write_text(RULES)
    study = design("elr", blueprint=str(tmp_path / "rules.csv"), min_items=4, max_items=10, stop=OWN + "wald")
    files = {"file": str(tmp_path / "items.csv"), "set_attributes": str(tmp_path / "sets.csv")}
    items.to_csv(files["file"], index=False)
    sets.to_csv(files["set_attributes"], index=False)
    return {**study, "bank": {"scaling": 1, **files}}


def meets(count, rows, sets):
    given = {"rows": rows, "sets": sets}[count["of"]]
    weights = [
        weight for member, weight in zip(count["members"], count["weights"], strict=True) if member in given
    ]
    if count["kind"] == "all or none":
        return len(weights) in (0, len(count["members"]))
    if count["kind"] == "sum if any is given" and not weights:
        return True
    lower, upper = count["lower_share"] * len(rows), count["upper_share"] * len(rows)
    if count["rounded_outward"]:
        lower, upper = math.floor(lower + 1e-9), math.ceil(upper - 1e-9)
    lower, upper = lower + count["lower"], upper + count["upper"]
    return lower - 1e-9 <= sum(weights) / (len(given) if count["kind"] == "mean" else 1) <= upper + 1e-9


def test_a_blueprints_cases_are_reproduced_and_comply(with_blueprint, tmp_path):
    folder = exported(with_blueprint, tmp_path)
    blueprint = assert_cases_played(folder, items_given=True).design["blueprint"]
    assert not (folder / "tree.csv").exists()
    assert {count["kind"] for count in blueprint["counts"]} == {
        "sum",
        "mean",
        "sum if any is given",
        "all or none",
    }
    assert blueprint["set_of_row"] == [*np.repeat(range(1, 7), 4), *[None] * 8]
    assert blueprint["rank_of_set"] == [1, 2, 0, 2, 1, 0]

    for lines in cases(folder):
        rows = column(lines, "row")
        set_of = {row: blueprint["set_of_row"][row - 1] for row in rows}
        sets = [number for number, _ in groupby(set_of.values()) if number]
        assert len(sets) == len(set(sets))
        assert all(meets(count, rows, sets) for count in blueprint["counts"]), rows
        orders = [[blueprint["rank_of_set"][number - 1] for number in sets]]
        orders += [
            [blueprint["rank_of_row"][r - 1] for r in rows if set_of[r] == each] for each in [*sets, None]
        ]
        assert all(ranks == sorted(ranks) for ranks in orders), rows

    # Bounds that were too wide would pass all of that.
    (mean,) = (count for count in blueprint["counts"] if count["kind"] == "mean")
    assert [meets(mean, rows, []) for rows in ([2, 3], [3, 4], [1, 3])] == [False, True, False]
    share = blueprint["counts"][0]
    tests = [[*range(1, 2 * x, 2), *range(2, 2 * (8 - x) + 1, 2)] for x in range(9)]
    assert [x for x, rows in enumerate(tests) if meets(share, rows, [])] == [3, 4]


def test_a_blueprint_can_force_a_decision_before_the_longest_test(with_blueprint, tmp_path):
    with_blueprint["test"] |= {"stop": "ci", "max_items": 20}
    folder = exported(with_blueprint, tmp_path)
    longest = assert_cases_played(folder, items_given=True).stopping["longest"]
    assert any(lines[-1]["forced"] == "1" and len(lines) < longest for lines in cases(folder))


@pytest.mark.parametrize("selector", ["own.py:near", OWN + "mean_elr", "form"])
def test_a_design_exports_from_its_results_folder_alone(selector, with_blueprint, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(SELECTOR)
    monkeypatch.chdir(tmp_path)
    with_blueprint["test"] |= {"selector": selector} | (
        {"form": "best", "stop": "fixed"} if selector == "form" else {}
    )
    with_blueprint["bank"]["file"] = pd.read_csv(with_blueprint["bank"]["file"])
    run(with_blueprint, tmp_path / "results")
    for file in [*tmp_path.glob("*.csv"), tmp_path / "own.py"]:
        file.unlink()
    folder = sweep.export((tmp_path / "results").rename(tmp_path / "moved"), tmp_path / "handoff").folder
    blueprint = assert_cases_played(folder, items_given=True).design["blueprint"]
    assert blueprint["is_enforced"]
    assert len(blueprint["rules"]) == len(RULES.splitlines())  # with the one that keeps a set together
    assert (folder / "scores.csv").exists() == (selector != "form")


def test_a_lost_table_of_scores_is_named_and_then_stored_again(tmp_path, out):
    study = design(OWN + "mean_elr", max_items=4)
    before = {path: path.read_bytes() for path in run(study, out).folder.glob("store/scores/*")}
    (path,) = before
    path.write_bytes(before[path][:-1])
    with pytest.raises(sweep.InputError, match="own selector is not in the folder; run the study again"):
        sweep.export(out, tmp_path / "handoff")
    run(study, out)
    assert not sweep.prune(out, yes=True).files
    assert path.read_bytes() == before[path]
    run(study | {"test": study["test"] | {"cut": 0.5}}, out)
    assert sweep.prune(out, yes=True).freed
    assert not path.exists()
    assert "scores.csv" in sweep.export(out, tmp_path / "handoff").files


def test_no_case_rests_on_a_tie_between_two_roots_of_the_wle(tmp_path):
    # The middle answer to the first item has two roots, which mirror each other.
    study = design("elr", {"model": "grm", "categories": 3}, estimator="wle", first_items="1", max_items=4)
    folder = exported(study, tmp_path)
    assert {lines[0]["response"] for lines in cases(folder)} == {"0", "2"}
    assert_cases_played(folder)


def test_the_design_names_no_path_of_this_machine(with_blueprint, tmp_path):
    text = (exported(with_blueprint, tmp_path) / "design.json").read_text(encoding="utf-8")
    assert "own_rules.py:wald" in text
    for folder, spelling in product((tmp_path, ROOT), (str, lambda path: json.dumps(str(path))[1:-1])):
        assert spelling(folder) not in text


def test_the_limits_are_walds(tmp_path):
    study = design("elr", alpha=0.1, beta=0.2, pretest_items=2, min_items=4, max_items=6)
    stopping = described(exported(study, tmp_path))["stopping"]
    assert (stopping["shortest"], stopping["longest"]) == (2, 4)
    assert stopping["upper"] == pytest.approx([math.log(8)] * 4)
    assert stopping["lower"] == pytest.approx([math.log(2 / 9)] * 4)
    assert stopping["middle"] == pytest.approx([math.log(4 / 3)] * 4)


def test_a_mixed_bank_reads_back_and_no_id_is_a_formula(tmp_path):
    items = pd.DataFrame(
        [
            {"id": "=1+1", "model": "2pl", "a": 1.1, "b": 0.1},
            {"id": "é, 2", "model": "3pl", "a": 0.9, "b": -0.4, "c": 0.15},
            {"id": "007", "model": "4pl", "a": 1.3, "b": 0.6, "c": 0.1, "upper": 0.95},
            {"id": "g", "model": "grm", "a": 0.7, "b1": -1.0, "b2": 0.3, "b3": 1.2},
            {"id": "p", "model": "gpcm", "a": 0.6, "b1": 0.5, "b2": -0.2},
        ]
    )
    folder = exported({**design("elr", max_items=5), "bank": {"file": items, "scaling": 1.7}}, tmp_path)
    assert described(folder)["items"] == list(items["id"])
    for name, heading in (("bank.csv", "id"), ("cases.csv", "item"), ("tree.csv", "item")):
        assert (folder / name).read_bytes().startswith(b"\xef\xbb\xbf")
        assert set(column(read_csv(folder / name), heading, str)) == {"'=1+1", *items["id"][1:]}

    bank, back = (
        sweep.read_bank(items, scaling=1.7).bank,
        sweep.read_bank(folder / "bank.csv", scaling=1).bank,
    )
    theta = np.linspace(-3, 3, 7)
    assert cct.probabilities(back, theta) == pytest.approx(cct.probabilities(bank, theta), abs=1e-9)
    assert Player(folder).bank.p(theta) == pytest.approx(np.moveaxis(cct.probabilities(bank, theta), 0, -1))
