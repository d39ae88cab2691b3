"""Forms, panels, starts and own stopping rules in a study: their files, their tables and their refusals."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

import cct
import sweep
from tests import own_rules
from tests.studies import assert_same_tables, command, crossed, ids, run

ITEMS = 30
FORM = ["q07", "q03", "q21", "q12", "q28"]
MODULES = {(1, "router"): range(13, 17), (2, "hard"): range(22, 27), (2, "easy"): range(3, 7)}
MODULES |= {(3, "easy"): range(8, 11), (3, "hard"): range(18, 21)}
PANEL = [(f"q{row:02}", *module) for module, rows in MODULES.items() for row in rows]
STUDY = {
    "name": "baselines",
    "simulees": {"n": 400},
    "bank": {"file": "bank.csv", "scaling": 1},
    "test": {"selector": "elr", "cut": 0.2, "delta": 0.4, "max_items": 14},
}
AS_FORM = {"test.selector": "form", "test.form": "form.csv", "test.stop": "fixed"}
AS_PANEL = {"test.selector": "multistage", "test.panel": "panel.csv", "test.stop": "fixed"}
OWN_STOP = f"{own_rules.__file__}:closing"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    passages = [f"s{row // 3}" * (row % 9 < 6) for row in range(ITEMS)]
    rows = (
        f"q{row:02},{1 + row * 7 % 10 / 8},{row / 7 - 2:.3f},{'xyz'[row % 3]},{passage}\n"
        for row, passage in enumerate(passages)
    )
    Path("bank.csv").write_text("id,a,b,content,passage\n" + "".join(rows))
    Path("form.csv").write_text("item\n" + "\n".join(FORM))
    Path("panel.csv").write_text("item,stage,module\n" + "".join(f"{a},{b},{c}\n" for a, b, c in PANEL))
    rules = "Number,Item,,4,4\nNumber,Item,content == 'x',2,3\nEnemy,Item,\"id %in% c('q15', 'q17')\",,\n"
    Path("blueprint.csv").write_text("TYPE,WHAT,CONDITION,LB,UB\n" + rules)


def items_given(results):
    return results.paths.groupby("simulee")["item"].agg(tuple)


def test_a_form_is_given_whole_on_the_answers_that_adaptive_tests_get(out):
    both = AS_FORM | {"test.selector": ["form", "elr"], "keep": "paths", "test.pretest_items": 2}
    results = run(STUDY, out, set=both)
    form, adaptive = (results.table("paths", selector=name) for name in ("form", "elr"))
    assert set(form.groupby("simulee")["item"].agg(tuple)) == {tuple(FORM)}
    shared = form.merge(adaptive, on=["simulee", "item"])
    assert len(shared) > 200
    assert (shared["response_x"] == shared["response_y"]).all()
    assert results.summary["mean_length"].tolist() == [7, 14]
    assert results.summary["forced_rate"].tolist() == [0, 0]
    assert results.lengths["length"].tolist() == [7, 14]


@pytest.mark.parametrize(
    "text",
    [
        "q07\nq03\nq21\nq12\nq28\n",
        "\ufeffForm A\r\n\r\nItem ID;Key\r\nQ07;a\r\nQ03;b\r\nQ21;c\r\nQ12;d\r\nQ28;a\r\n;\r\n",
        "id,item,position\n1,q28,10\n2,q07,1\n3,q21,3\n4,q03,2\n5,q12,9\n",
        "item,id\n1,q07\n2,q03\n3,q21\n4,q12\n5,q28\n",
        '"","form_id","item"\n"1","A","q07"\n"2","A","q03"\n"3","A","q21"\n"4","A","q12"\n"5","A","q28"\n',
    ],
)
def test_a_form_as_users_save_it_is_the_same_form(text):
    Path("saved.csv").write_text(text, "utf-8", newline="")
    assert ids(STUDY, AS_FORM | {"test.form": "saved.csv"}) == ids(STUDY, AS_FORM)


def test_a_panel_as_users_save_it_is_the_same_panel():
    rows = "".join(
        f"Stage {stage}\t{(name.upper() if id == 'q04' else name)}\t{id}\n" for id, stage, name in PANEL
    )
    Path("saved.txt").write_text("Stage\tModule\tItem name\n" + rows)
    frame = pd.DataFrame(PANEL, columns=["id", "stage", "module"])
    for saved in ("saved.txt", frame):
        assert ids(STUDY, AS_PANEL | {"test.panel": saved}) == ids(STUDY, AS_PANEL)


def test_the_items_and_their_order_count_in_an_id():
    Path("reversed.csv").write_text("\n".join(FORM[::-1]))
    Path("moved.csv").write_text(Path("panel.csv").read_text().replace("q03,2,easy", "q03,2,hard"))
    Path("staged.csv").write_text(Path("panel.csv").read_text().replace("3,hard", "4,hard"))
    assert len(ids(STUDY, AS_FORM | {"test.form": ["form.csv", "reversed.csv", "best"]})) == 3
    assert len(ids(STUDY, AS_PANEL | {"test.panel": ["panel.csv", "moved.csv", "staged.csv"]})) == 3


def test_what_leaves_a_form_no_choice_does_not_apply_to_it(out):
    others = {"test.exposure": "sympson-hetter", "test.content": "proportional", "test.first_items": "q01"}
    assert ids(STUDY, AS_FORM | others) == ids(STUDY, AS_FORM)
    assert run(STUDY, out, set=AS_FORM | others).summary["exposure"].isna().all()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("form", "item\nq01\nq99\n", "row 3: the bank has no item 'q99'"),
        ("form", "q01\nq02\nq01\n", "row 3: the item q01 repeats that of row 1"),
        ("form", "qq1\nq02\nq03\n", "'qq1', above row 2, is no item of the bank"),
        ("form", "item,id\nq01,q02\n", "the columns item and id could each hold"),
        ("form", "item,order\nq01,1\nq02,1\n", "row 3 has the order of row 2"),
        ("form", "item,key\nq01,a\n,b\n", "row 3 names no item"),
        ("form", "q01,q02,q03\n", "no column item. The headings found are: q01, q02, q03"),
        ("form", "item\n", "no rows under it"),
        ("form", "form,item\nA,q01\nB,q02\n", "several forms, such as A and B"),
        ("form", "item,position\nq01,1\nq02,last\n", "row 3: position is 'last'"),
        ("panel", "item,stage,module\nq01,1,a\nq02,3,b\n", "stage 2 has no item, yet row 3 is in stage 3"),
        ("panel", "item,stage,module\nq01,2,a\n", "stage 1 has no item"),
        ("panel", "item,stage,module\nq01,1,a\n,2,b\n", "row 3 names no item"),
        ("panel", "item,stage,module\nq01,1,a\nq01,1,a\n", "row 3: the item q01 repeats that of row 2"),
        ("panel", "item,stage,module\nq01,1,a\nq01,2,b\n", "a > b would give the item q01 twice"),
        ("panel", "item,stage,module\nq01,1,a\nq77,2,b\n", "row 3: the bank has no item 'q77'"),
        ("panel", "item,stage,module\nq01,1.5,a\n", "row 2: its stage is 1.5"),
        ("panel", "item,stage,module\nq01,1,\n", "row 2: its module needs a name"),
        ("panel", "item,stage\nq01,1\n", "no column module. The headings found are: item, stage"),
        (
            "panel",
            "item,stage,module\n" + "".join(f"q{n:02},{n // 3 + 1},{n}\n" for n in range(21)),
            "1,000 routes",
        ),
    ],
)
def test_a_faulty_file_is_refused_with_its_row(name, text, message):
    Path(f"{name}.csv").write_text(text)
    with pytest.raises(sweep.InputError, match=f"{name}.csv: .*{message}"):
        crossed(STUDY, AS_FORM if name == "form" else AS_PANEL)


BLUEPRINT = {"test.blueprint": "blueprint.csv", "test.max_items": 4}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test.selector": "form"}, "needs test.form"),
        ({"test.selector": "multistage"}, "needs test.panel"),
        (AS_FORM | {"bank.where": "id != 'q03'"}, "row 3: the item q03 is in the bank's file, but a filter"),
        (AS_FORM | {"simulees.attempts": 2, "test.repeat_items": "never"}, "a retake of a form"),
        (AS_PANEL | {"test.route_cuts": [-1, 1]}, r'does not fit stages of 1-2-2 modules.*"0; 0"'),
        (AS_PANEL | {"test.route_cuts": "1, 0"}, "give ascending numbers"),
        (AS_PANEL | {"test.stop": "sprt", "test.curtail": 0.9}, "cannot foresee a route"),
        ({"test.first_items": "q01, q55"}, "first_items, entry 2: the bank has no item 'q55'"),
        ({"test.first_items": "q01, q01"}, "repeats"),
        ({"test.first_items": "q01, q02", "test.pretest_items": 13}, "must hold the pretest_items"),
        ({"test.pretest_items": 14}, "must hold the pretest_items"),
        ({"test.stop": "optimal", "test.max_items": 1001}, "up to 1,000 items"),
        (BLUEPRINT | {"test.first_items": "q01"}, "an Include rule"),
        (BLUEPRINT | {"test.stop": "optimal"}, "must be free to stop"),
        (
            BLUEPRINT | {"test.selector": "form", "test.form": "best", "test.stop": "sprt"},
            "only a whole test meets",
        ),
        ({"test.stop": f"{own_rules.__file__}:mean_elr"}, "names no statistic"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(sweep.InputError, match=message):
        crossed(STUDY, changes)


def test_bad_input_exits_2():
    Path("rules.py").write_text(
        "import cct\n@cct.stopping_rule('distance')\ndef f(n, a, b): return -1, 0 * n / 0"
    )
    Path("study.toml").write_text(tomli_w.dumps(STUDY | {"test": STUDY["test"] | {"stop": "rules.py:f"}}))
    result = command("run", "study.toml")
    assert result.returncode == 2
    assert "stop rules.py:f: at length 1 it returned lower = -1 and upper = nan" in result.stderr


def test_an_examinee_who_did_not_take_the_form_is_named():
    answers = pd.DataFrame(np.ones((3, ITEMS)), columns=[f"q{row:02}" for row in range(ITEMS)])
    answers.iloc[0, 0], answers.loc[1, FORM] = 0, np.nan
    answers.to_csv("answers.csv", index=False)
    with pytest.raises(sweep.InputError, match="row 3 answers none of the form's items"):
        crossed(STUDY, AS_FORM | {"simulees.file": "answers.csv", "simulees.n": 3})


def test_a_form_that_max_items_cuts_short_is_pointed_out():
    assert not any("max_items ends" in note for note in crossed(STUDY, AS_FORM | {"test.max_items": 5}).notes)
    assert any(
        "max_items ends them after 4" in note
        for note in crossed(STUDY, AS_FORM | {"test.max_items": 4}).notes
    )


@pytest.mark.parametrize("stop", ["fixed", "sprt"])
def test_routes_count_the_modules_that_tests_really_had(stop, out, tmp_path):
    settings = AS_PANEL | {"keep": "paths", "test.stop": stop, "test.alpha": 0.2, "test.route_cuts": "0; 0.3"}
    results = run(STUDY, out, set=settings)
    module_of = {id: (stage, name) for id, stage, name in PANEL}
    taken = items_given(results).map(lambda items: " > ".join(dict(map(module_of.get, items)).values()))
    wrong = results.simulees.set_index("simulee").eval("decision != true_class")
    routes = results.routes.set_index("route")
    assert {"router > easy > hard", "router > hard > easy"} <= set(routes.index)
    assert ("router" in routes.index) == (stop == "sprt")
    used = routes[routes["n"] > 0]
    assert used["share"].to_dict() == pytest.approx(taken.value_counts(normalize=True).to_dict())
    assert used["error_rate"].to_dict() == pytest.approx(wrong.groupby(taken).mean().to_dict())
    assert used["error_rate_mcse"].dropna().to_dict() == pytest.approx(
        wrong.groupby(taken).sem().dropna().to_dict()
    )
    for stage, cut in ((2, 0), (3, 0.3)):
        paths = results.paths.assign(before=lambda rows: rows["theta_hat"].shift())
        firsts = paths[paths["item"].map(lambda id: module_of[id][0]) == stage].groupby("simulee").head(1)
        assert ((firsts["before"] >= cut) == firsts["item"].map(lambda id: module_of[id][1] == "hard")).all()
    run(STUDY, tmp_path / "in parts", set=settings, chunk_size=37)
    assert_same_tables(out, tmp_path / "in parts")


def test_the_best_form_is_the_best_that_meets_the_blueprint(out):
    results = run(STUDY, out, set=AS_FORM | BLUEPRINT | {"test.form": "best", "keep": "paths"})
    information = cct.information(sweep.read_bank("bank.csv", scaling=1).bank, np.array([0.2]))[0]
    allowed = (
        rows
        for rows in combinations(range(ITEMS), 4)
        if 2 <= sum(row % 3 == 0 for row in rows) <= 3 and not {15, 17} <= set(rows)
    )
    best = sorted(
        max(allowed, key=lambda rows: information[list(rows)].sum()), key=lambda row: -information[row]
    )
    assert best != np.argsort(-information)[:4].tolist()
    assert set(items_given(results)) == {tuple(f"q{row:02}" for row in best)}
    assert results.summary["blueprint_met_rate"].item() == 1


@pytest.mark.parametrize("order", ["", "Order,Item,content,,\n", "Order,Stimulus,passage,,\n"])
def test_the_best_form_keeps_its_sets_together_and_in_order(order, out):
    Path("blueprint.csv").write_text("TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,12,12\n" + order)
    sets = {"test.form": "best", "test.blueprint": "blueprint.csv", "test.set_column": "passage"}
    modes = run(STUDY, out, set=AS_FORM | sets | {"test.blueprint_mode": ["enforce", "audit"]}).summary
    assert modes["blueprint_met_rate"].tolist() == [1, 0]


@pytest.mark.parametrize("listed", [AS_FORM, AS_PANEL])
def test_listed_items_are_only_checked_against_a_blueprint(listed, out):
    summary = run(STUDY, out, set=listed | {"test.blueprint": "blueprint.csv"}).summary
    assert (summary["blueprint_mode"].item(), summary["blueprint_met_rate"].item()) == ("audit", 0)


@pytest.mark.parametrize(
    "method",
    [
        {"test.stop": "posterior", "test.confidence": 0.7},
        {"test.stop": OWN_STOP, "test.alpha": 0.4},
        {"test.selector": "posterior-kl"},
        {"test.selector": f"{own_rules.__file__}:mean_information"},
        {"test.pretest_items": 3, "test.max_items": 11},
    ],
)
def test_the_new_methods_keep_to_a_blueprint(method, out):
    summary = run(STUDY, out, set=BLUEPRINT | {"test.max_items": 8} | method).summary
    assert summary["blueprint_met_rate"].item() == 1
    assert summary["mean_length"].item() == 4 + method.get("test.pretest_items", 0)


def test_a_start_holds_under_a_blueprint(out):
    starts = BLUEPRINT | {"keep": "paths", "test.selector": "fi-ability", "test.start_items": [1, 4]}
    results = run(STUDY, out, set=starts)
    free, held = (results.table("paths", start_items=n).groupby("simulee")["item"].agg(tuple) for n in (1, 4))
    assert held.nunique() == 1 < free.nunique()


def test_the_best_form_is_assembled_on_the_estimates_that_the_programme_has(out):
    settings = AS_FORM | {
        "test.form": "best",
        "test.max_items": 6,
        "reality.calibration_n": 60,
        "bank.draw": [1, 2],
    }
    results = run(STUDY, out, set=settings)
    forms = []
    for condition, rows in results.exposure.groupby("condition"):
        bank = results.bank(condition)
        forms.append(set(bank.ids[np.argsort(-cct.information(bank, np.array([0.2]))[0])[:6]]))
        assert set(rows.loc[rows["rate"] == 1, "item"]) == forms[-1]
    assert forms[0] != forms[1]


def test_an_own_stop_counts_by_its_boundaries_and_runs_in_workers(out):
    rule = "import cct\n@cct.stopping_rule('{}')\ndef f(length, alpha, beta): return -{}, 2\n"
    found = []
    for name, statistic, lower in (
        ("a", "distance", 2),
        ("b", "distance", 2),
        ("c", "distance", 1),
        ("d", "likelihood-ratio", 2),
    ):
        Path(f"{name}.py").write_text(rule.format(statistic, lower))
        found += ids(STUDY, {"test.stop": f"{name}.py:f"})
    assert found[0] == found[1]
    assert len(set(found)) == 3
    results = run(STUDY, out, set={"test.stop": ["sprt", f"{own_rules.__file__}:wald"]}, workers=1)
    built_in, own = (
        rows[["length", "decision", "forced"]].to_numpy() for _, rows in results.simulees.groupby("stop")
    )
    assert (built_in == own).all()


@pytest.mark.usefixtures("small_fits")
@pytest.mark.parametrize(
    ("method", "vary"),
    [
        (AS_FORM | {"test.form": "best"}, {"test.max_items": [2, 30]}),
        (AS_PANEL | {"test.stop": "posterior", "test.route_cuts": 0}, {"test.confidence": [0.55, 0.99]}),
        (
            {"test.stop": "optimal", "test.first_items": "q01", "test.pretest_items": 1},
            {"test.error_cost": [5, 500]},
        ),
        (
            {"test.stop": OWN_STOP, "test.selector": own_rules.mean_elr, "reality.careless": 0.02},
            {"test.alpha": [0.01, 0.45]},
        ),
    ],
)
def test_each_can_be_tuned(method, vary, out, tmp_path, monkeypatch):
    study = STUDY | {"tune": {"require": ["error_rate<=0.15"], "vary": vary}}
    tuning = sweep.tune(study, out, set=method, workers=0, quiet=True)
    assert tuning.folder, tuning
    winner = sweep.load(tuning.folder).summary
    assert 0.12 < winner["error_rate"].item() < 0.155
    if not callable(method.get("test.selector")):
        monkeypatch.chdir(tmp_path.parent)
        assert ids(tuning.file) == set(winner["condition"])


def test_a_column_that_numbers_the_rows_is_not_taken_for_numeric_ids(out):
    Path("numbered.csv").write_text("item,id\n1,17\n2,23\n3,9\n")
    results = run(
        STUDY | {"bank": {"model": "2pl", "size": 30}}, out, set=AS_FORM | {"test.form": "numbered.csv"}
    )
    assert set(results.exposure.query("rate == 1")["item"]) == {"17", "23", "9"}


@pytest.mark.parametrize(
    ("written", "designs"),
    [
        (["q01", "q02"], {"q01, q02"}),
        ([["q01"], ["q02"]], {"q01", "q02"}),
        (["q01, q02", "q03"], {"q01, q02", "q03"}),
        (["q01", "none"], {"q01", "None"}),
    ],
)
def test_a_list_of_first_items_is_one_start_unless_it_lists_starts(written, designs):
    conditions = crossed(STUDY, {"test.first_items": written}).conditions
    assert {str(planned.condition.test.first_items) for planned in conditions} == designs


def test_own_rules_get_each_conditions_own_settings(out):
    settings = {"test.prior": ["normal(0, 1)", "uniform(-1, 2)"], "test.beta": [0.05, 0.3]}
    settings |= {
        "test.selector": ["posterior-fi", own_rules.mean_information],
        "test.stop": ["sprt", own_rules.wald],
    }
    lengths = run(STUDY, out, set=settings).summary.groupby(["prior", "beta"])["mean_length"]
    assert (lengths.nunique() == 1).all()
    assert lengths.first().nunique() == 4


@pytest.mark.parametrize("method", [AS_FORM, BLUEPRINT])
def test_an_own_rules_lengths_end_where_the_test_must(method):
    (planned,) = crossed(STUDY, method | {"test.stop": OWN_STOP, "test.max_items": 14}).conditions
    assert planned.condition.boundaries.shape == (2, 5 if method is AS_FORM else 4)


def test_a_plain_cap_settles_no_limit_on_conditional_exposure(out, small_fits):
    results = run(
        STUDY, out, set={"test.exposure": "sympson-hetter", "test.exposure_cap": 0.5, "test.max_items": 4}
    )
    meets = [
        sweep.choose(results, f"{name}<=0.5").table["meets"].item()
        for name in ("max_exposure", "max_conditional_exposure")
    ]
    assert meets == [True, False]
