"""Multistage tests: closed routes, routing by score, and panels that are assembled from the bank."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cct
import sweep
from cct.blueprint import panel_assembly
from cct.blueprint.assembly import Solver
from cct.tabulation.cache import TableCache
from tests.blueprints import given, random_items, random_study, reference_of, written
from tests.reference import Bank, Item
from tests.studies import assert_same_tables, command, crossed, ids, run
from tests.sweep.blueprints.test_solver import BusyMachine

# The item 10 stands in two stages, which no route joins.
MODULES = {
    (1, "router", "easy medium hard"): (14, 15, 16, 17),
    (2, "hard", "middle top"): (24, 25, 10),
    (2, "easy", "low middle"): (4, 5, 6),
    (2, "medium", "low middle top"): (12, 13, 18),
    (3, "low", ""): (1, 2, 10),
    (3, "middle", ""): (11, 19, 20),
    (3, "top", ""): (27, 28, 29),
}
PANEL = pd.DataFrame(
    [(item, *module) for module, items in MODULES.items() for item in items],
    columns=["item", "stage", "module", "next"],
)
BANK = pd.DataFrame({"a": 1.2 + np.arange(30) * 7 % 10 / 20, "b": np.linspace(-2, 2, 30).round(3)})
STUDY = {
    "keep": "paths",
    "simulees": {"n": 600},
    "bank": {"file": BANK, "scaling": 1},
    "test": {"selector": "multistage", "panel": "panel.csv", "cut": 0, "max_items": 10},
}
BEST = {"test.selector": "multistage", "test.panel": "best", "test.stop": "fixed"}
SHORT = BEST | {"test.max_items": 6}
ALLOWED = {
    f"router > {second} > {third}"
    for (stage, second, after) in MODULES
    for third in after.split()
    if stage == 2
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PANEL.to_csv("panel.csv", index=False)


def exported_panel(results, folder="handoff"):
    sweep.export(results, folder)
    return pd.read_csv(Path(folder, "panel.csv"), dtype={"item": str})


def routes_of(table):
    """The items of every way through the stages, open or not."""
    for _, panel in table.groupby("panel") if "panel" in table else [(None, table)]:
        stages = (rows.groupby("module")["item"].agg(list) for _, rows in panel.groupby("stage"))
        yield from ([item for module in modules for item in module] for modules in product(*stages))


@pytest.mark.parametrize(
    "routing", [{}, {"test.route_cuts": "-0.4, 0.4; -0.1, 0.1"}, {"test.route_by": "score"}]
)
def test_tests_keep_to_the_open_routes(routing, out):
    results = run(STUDY, out, set=routing)
    items_of = {name: tuple(map(str, items)) for (_, name, _), items in MODULES.items()}
    named = {sum(map(items_of.get, route.split(" > ")), ()): route for route in ALLOWED}
    taken = results.paths.groupby("simulee")["item"].agg(tuple).map(named.__getitem__).value_counts()
    routes = results.routes.set_index("route")["n"]
    assert set(routes.index) == ALLOWED
    assert routes[routes > 0].to_dict() == taken.to_dict()
    assert len(taken) >= 5


def test_cuts_that_are_scores_count_all_the_answers_so_far(out):
    results = run(STUDY, out, set={"test.route_by": "score", "test.route_cuts": "2, 3; 3, 5"})
    paths = results.paths.assign(score=lambda rows: rows.groupby("simulee")["response"].cumsum())
    score, item = (
        paths.pivot(index="simulee", columns="position", values=name) for name in ("score", "item")
    )
    assert item[5].groupby(score[4]).agg(set).to_dict() == {
        0: {"4"},
        1: {"4"},
        2: {"12"},
        3: {"24"},
        4: {"24"},
    }
    third = item[8].groupby([item[5], score[7]]).agg(set)
    assert (third["12", 2], third["12", 3], third["12", 4], third["12", 5]) == ({"1"}, {"11"}, {"11"}, {"27"})
    assert third["4", 2] == {"1"}
    assert third["24", 5] == {"27"}


@pytest.mark.parametrize("route_by", ["estimate", "score"])
def test_no_right_answer_leads_to_the_easiest_module_though_the_hardest_is_flatter(route_by):
    steep, flat = [("3pl", 2.5, -1, 0.2)] * 4, [("2pl", 0.6, 1.5)] * 4
    bank = cct.Bank.of(cct.Item(*item) for item in [*[("2pl", 1, 0)] * 3, *flat, *steep])
    easy, hard = (cct.information(bank, np.array([-6.0]))[0, row] for row in (7, 3))
    assert hard > easy
    panel = [(row + 1, 1 + (row > 2), "r" if row < 3 else "hard" if row < 7 else "easy") for row in range(11)]
    settings = {"selector": "multistage", "panel": panel, "estimator": "mle", "route_by": route_by}
    answers = np.array([[0] * 11, [1] * 11])
    paths = cct.simulate(
        bank, answers=answers, theta=np.zeros(2), cut=0, max_items=7, paths=True, **settings
    ).paths
    assert paths.item[paths.position == 4].tolist() == [7, 3]


def changed(module, **values):
    return PANEL.assign(
        **{name: PANEL[name].mask(PANEL["module"] == module, new) for name, new in values.items()}
    )


@pytest.mark.parametrize(
    ("panel", "message"),
    [
        (
            changed("hard", next="low top"),
            "router > hard > low would give the item 10 twice, in hard and in low",
        ),
        (PANEL.drop(columns="next"), "router > hard > low would give the item 10 twice"),
        (PANEL.replace({"item": {27: 14}}), "> top would give the item 14 twice, in router and in top"),
        (changed("easy", next=""), "the route router > easy is a dead end"),
        (changed("router", next="easy hard"), "no route leads to the module medium"),
        (
            changed("easy", next="low Midle"),
            "row 9: next names 'Midle', which is no module of the next stage",
        ),
        (changed("easy", next="hard"), "next names 'hard'"),
        (changed("top", next="low"), "its stage is the last"),
        (
            PANEL.assign(next=["easy", *PANEL["next"][1:]]),
            "rows? [23] and row [23] differ on what may follow router",
        ),
        (
            pd.concat([PANEL.assign(panel="A"), PANEL[:4].assign(panel="B", next="")]),
            "panel B is 1; give each shape",
        ),
        (
            pd.concat([PANEL.assign(panel="A"), changed("easy", next="").assign(panel="B")]),
            "panel B: router > easy is a dead",
        ),
    ],
)
def test_a_faulty_panel_is_refused_with_its_route(panel, message):
    panel.to_csv("panel.csv", index=False)
    with pytest.raises(sweep.InputError, match=f"panel.csv: (?!None).*{message}"):
        crossed(STUDY)


def test_a_dead_end_exits_2():
    BANK.to_csv("bank.csv", index=False)
    changed("easy", next="").to_csv("panel.csv", index=False)
    Path("study.toml").write_text(
        'bank = {file = "bank.csv", scaling = 1}\n'
        'test = {selector = "multistage", panel = "panel.csv", cut = 0, max_items = 10}'
    )
    done = command("run", "study.toml")
    assert (done.returncode, "router > easy is a dead end" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "saved",
    [
        PANEL.assign(next=PANEL["next"].str.replace(" ", ", ").str.upper()),
        PANEL.assign(next=PANEL["next"].mask(PANEL["module"].duplicated(), "")),
        PANEL.assign(next=PANEL["next"].replace("", "NA"), panel=["A"] + [""] * 21),
        PANEL.assign(
            **{
                name: PANEL[name].str.replace(r"(\w+)", r"Module \1", regex=True)
                for name in ("module", "next")
            }
        ),
    ],
)
def test_next_as_users_type_it_is_the_same_panel(saved):
    saved.to_csv("saved.csv", index=False)
    assert ids(STUDY, {"test.panel": "saved.csv"}) == ids(STUDY)


def test_the_open_routes_count_in_an_id():
    changed("medium", next="low middle").to_csv("closed.csv", index=False)
    assert len(ids(STUDY, {"test.panel": ["panel.csv", "closed.csv"]})) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test.route_by": "score", "test.route_cuts": [2, 3]}, "1-3-3 .* a list of its own"),
        ({"test.route_by": "score", "test.route_cuts": "2, 5; 3, 5"}, "has 5.*before stage 2.*up to 4"),
        ({"test.route_by": "score", "test.route_cuts": "-0.5, 0.5; 3, 5"}, "has -0.5.*summed scores"),
        ({"test.route_cuts": "2, 3; 4, 7"}, 'say route_by = "score"'),
        (BEST | {"test.route_cuts": [0]}, "does not fit stages of 1-3-3"),
        (
            BEST | {"subgroup": {"a": {"share": 0.5, "items": "b < 1.9"}, "b": {"share": 0.5}}},
            "the pool must hold all its items",
        ),
        (BEST | {"test.stages": "2-3"}, "one in the first"),
        (BEST | {"test.max_items": 2}, "a scored item in each stage"),
        (BEST | {"test.panels": 2}, "takes 48 items, and the bank has 30"),
        (BEST | {"test.stages": "1-9-9-9-9", "test.max_items": 5}, "takes 37 items"),
        (BEST | {"simulees.theta": "grid(-2, 2, 5)"}, "needs a population to aim at"),
        ({"test.selector": "a-stratified", "test.strata": 11}, "above the scored items"),
        ({"test.selector": "a-stratified", "test.exposure": "progressive"}, "any stratum"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(sweep.InputError, match=message):
        crossed(STUDY, changes)


@pytest.mark.parametrize("seed", [2, 4, 7, 8, 29, 43])  # quick ones; the second panel of 7 is made piecemeal
def test_every_route_of_an_assembled_panel_passes_the_audit(seed, tmp_path, out):
    study = random_study(tmp_path, seed, selector="multistage", panel="best", stop="fixed")
    del study["test"]["delta"]
    study["test"].pop("min_items", None)
    study["test"] |= {"stages": ["1-3-3", "1-2", "1-2-2-2"][seed // 4 % 3], "panels": 1 + (seed % 4 > 1)}
    results = run(study, out)
    routes = list(routes_of(exported_panel(results)))
    assert len(routes) == [9, 2, 8][seed // 4 % 3] * study["test"]["panels"]
    assert list(map(reference_of(study).broken, routes)) == [[]] * len(routes)
    (tests,) = given(results).values()
    assert set(map(tuple, tests)) <= set(map(tuple, routes))
    assert results.summary["blueprint_met_rate"].item() == 1
    assert len(set(map(frozenset, routes))) == len(routes)


def test_a_scaled_sum_reaches_the_solver_as_whole_numbers(tmp_path):
    """A bound of 1466.00005 is within its tolerance of 1,466."""
    items = random_items(np.random.default_rng(1), 60, has_sets=False)
    rules = [("Number", "Item", "", 16, 16), ("Sum", "Item", "WORDS", 979, 1037)]
    (planned,) = crossed(
        written(tmp_path, items, rules, max_items=24, blueprint_counts="proportional")
    ).conditions
    solver = Solver(planned.condition.blueprint, 24, 24)
    (row,) = np.flatnonzero(solver.records.most == items["WORDS"].sum())
    assert [least[row] - 24 * matrix[row, -1] for matrix, least in solver.sides[:2]] == [1468, -1556]


@pytest.mark.parametrize("mean", [0, 1])
@pytest.mark.parametrize("rules", [[], [("Number", "Item", 'AREA == "p"', 2, 2)]])
def test_a_small_panel_is_within_a_hundredth_of_the_best_of_all(rules, mean, tmp_path, out):
    items = random_items(np.random.default_rng(1), 12, has_sets=False).assign(AREA=list("pqq" * 4))
    study = written(tmp_path, items, [("Number", "Item", "", 4, 4), *rules], max_items=4, stages="1-2")
    table = exported_panel(run(study, out, set=BEST | {"simulees.theta": f"normal({mean}, 1)"}))
    bank = Bank(Item("2pl", a, b) for a, b in zip(items["a"], items["b"], strict=True))
    low, high = np.split(bank.information(stats.norm(mean).ppf((np.arange(2000) + 0.5) / 2000)), 2)
    worth = [(low + high).mean(axis=0) / 2, low.mean(axis=0) / 2, high.mean(axis=0) / 2]

    def total(modules):
        return sum(values[list(rows)].sum() for values, rows in zip(worth, modules, strict=True))

    def is_allowed(first, *others):
        counts = {sum(row % 3 == 0 for row in first + other) for other in others}
        return len({*first, *others[0], *others[1]}) == 6 and (counts == {2} or not rules)

    best = max(total(panel) for panel in product(combinations(range(12), 2), repeat=3) if is_allowed(*panel))
    found = table["item"].str[1:].astype(int).groupby(table["module"]).agg(tuple).tolist()
    assert is_allowed(*found)
    assert 0.99 * best <= total(found) <= best * (1 + 1e-12)


def test_parallel_panels_share_no_item_and_are_alike_and_equally_likely(out):
    study = STUDY | {"bank": {"model": "3pl", "size": 400}, "simulees": {"n": 6000}}
    results = run(study, out, set=BEST | {"test.panels": 4, "test.max_items": 18})
    table = exported_panel(results)
    assert table["item"].is_unique
    assert table.groupby(["panel", "module"]).size().tolist() == [6] * 28
    rates = results.exposure.set_index("item")["rate"]
    assert rates[table.query("stage == 1")["item"]].tolist() == pytest.approx(
        [0.25] * 24, abs=4 * (3 / 16 / 6000) ** 0.5
    )
    shares = results.routes.groupby(lambda at: results.routes["route"][at].split(":")[0])["share"].sum()
    firsts = table.groupby("panel")["item"].first()
    assert shares.to_dict() == pytest.approx(
        {f"panel {panel}": rates[item] for panel, item in firsts.items()}
    )
    panel_of = results.paths.query("position == 1").set_index("simulee")["item"]
    errors = results.simulees.set_index("simulee")["theta_se"].groupby(panel_of).mean()
    assert errors.max() < 1.05 * errors.min()
    assert (
        stats.f_oneway(*results.simulees.set_index("simulee")["theta"].groupby(panel_of).agg(list)).pvalue
        > 1e-4
    )


def test_parallel_panels_share_only_the_item_that_a_rule_forces(tmp_path, out):
    items = random_items(np.random.default_rng(2), 80, has_sets=False)
    study = written(tmp_path, items, [("Include", "Item", 'ID == "Q5"')], max_items=6, panels=3)
    counts = exported_panel(run(study, out, set=BEST))["item"].value_counts()
    assert counts[counts > 1].to_dict() == {"Q5": 3}


@pytest.mark.parametrize(
    "routing", [{}, SHORT, SHORT | {"test.route_by": "score"}, SHORT | {"test.panels": 2}]
)
def test_an_exported_panel_gives_the_same_tests_when_it_is_read_back(routing, out, tmp_path):
    results = run(STUDY, out, set=routing)
    exported_panel(results)
    assert ("stages" in json.loads(Path("handoff/design.json").read_text())["selection"]) == (
        routing == SHORT
    )
    listed = {"test.panel": "handoff/panel.csv", "test.route_by": routing.get("test.route_by", "estimate")}
    again = run(STUDY, tmp_path / "again", set=listed)
    for name, columns in {"paths": ["simulee", "item", "theta_hat"], "routes": ["route", "n"]}.items():
        pd.testing.assert_frame_equal(results.table(name)[columns], again.table(name)[columns])


def test_a_stored_panel_is_not_assembled_again(out, monkeypatch):
    study = STUDY | {"keep": "summary"}
    before = exported_panel(run(study, out, set=BEST))
    monkeypatch.setattr("cct.simulation.forms.CACHE", TableCache())
    monkeypatch.setattr("cct.simulation.forms.best_panels", lambda *_: pytest.fail("it is assembled again"))
    pd.testing.assert_frame_equal(
        before, exported_panel(run(study, out, set=BEST | {"simulees.n": 900}), "later")
    )


def test_a_starved_solver_assembles_the_same_panel(tmp_path, monkeypatch):
    study = random_study(tmp_path, 4, selector="multistage", panel="best", stop="fixed", panels=2)
    run(study, tmp_path / "free")
    monkeypatch.setattr("cct.simulation.forms.CACHE", TableCache())
    machine = BusyMachine(monkeypatch, share=0.01, seconds_needed=8)
    run(study, tmp_path / "starved")
    assert machine.cpu > 50
    assert_same_tables(tmp_path / "free", tmp_path / "starved")


def test_a_solver_that_runs_out_of_time_gives_no_panel(out, monkeypatch):
    monkeypatch.setattr("cct.simulation.forms.CACHE", TableCache())
    monkeypatch.setattr(panel_assembly, "form_in_stages", lambda *_: np.split(np.arange(10), [3, 7]))
    BusyMachine(monkeypatch, share=1, seconds_needed=1e9)
    (failure,) = run(STUDY, out, set=BEST).failures.values()
    assert "test.panel: in 600 seconds of CPU time" in failure


def test_leaving_out_the_weakest_items_of_a_large_bank_loses_nothing(monkeypatch, tmp_path):
    items = random_items(np.random.default_rng(3), 900, has_sets=False)
    rules = [("Number", "Item", "AREA", 1, 2)]
    study = written(tmp_path, items, rules, max_items=6, stages="1-2")
    monkeypatch.setattr(panel_assembly, "GAP", 0)
    monkeypatch.setattr(panel_assembly, "NODES", 10_000)
    usual = exported_panel(run(study, tmp_path / "usual", set=BEST))
    monkeypatch.setattr("cct.simulation.forms.CACHE", TableCache())
    monkeypatch.setattr(panel_assembly, "_candidates", lambda *_: np.arange(900))
    pd.testing.assert_frame_equal(usual, exported_panel(run(study, tmp_path / "all", set=BEST), "all items"))


def test_a_column_that_is_not_read_is_named():
    PANEL[PANEL["item"] != 10].rename(columns={"next": "routes_to"}).to_csv("other.csv", index=False)
    assert "not used: routes_to. Every route is allowed" in str(
        sweep.plan(STUDY, set={"test.panel": "other.csv"})
    )
    assert "not used" not in str(sweep.plan(STUDY))


@pytest.mark.parametrize("panel", ["best", "panel.csv"])
def test_a_search_over_a_panel_gives_a_study_that_runs(panel, out, capsys):
    study = STUDY | {"tune": {"vary": {"test.max_items": [3, 9]}, "require": ["error_rate<=0.2"]}}
    tuning = sweep.tune(study, out, set={"test.panel": panel}, workers=0)
    length = tuning.table["max_items"].item()
    assert run(tuning.file, "again").summary["mean_length"].item() == length
    assert (f"max_items ends them after {length} of those" in str(tuning)) == (panel != "best")
    assert "ends them after" not in capsys.readouterr().err
    with pytest.raises(sweep.InputError, match="only one design; write --design chosen"):
        sweep.report(tuning.folder, design="selector=multistage")


def test_the_best_items_of_each_rank_stay_candidates(tmp_path):
    items = random_items(np.random.default_rng(3), 90, has_sets=False)
    (planned,) = crossed(written(tmp_path, items, [("Order", "Item", "DOK")])).conditions
    kept = panel_assembly._candidates(planned.condition.blueprint, items[["a"]].T.to_numpy(), 2)
    assert set(kept) == set(items.sort_values("a").groupby("DOK").tail(2).index)


def with_sets(folder, sets, rules, **test):
    """The first set has the best items."""
    items = random_items(np.random.default_rng(0), 120, has_sets=False).assign(STID=pd.Series(sets))
    items.loc[items["STID"] == sets[0], ["a", "b"]] = 2.5, 0
    return written(folder, items, rules or [("Number", "Item", "", 12, 12)], set_column="STID", **test)


@pytest.mark.parametrize(
    ("sets", "rules", "sizes"),
    [
        ([f"S{at // 10}" for at in range(120)], [("Number", "Item", "Per Stimulus", 4, 10)], [4, 4, 4]),
        (["S"] * 12, [], [4, 4, 4]),
        (["S"] * 10, [("Include", "Item", 'STID == "S"')], [10, 1, 1]),
    ],
)
def test_long_sets_leave_stages_as_equal_as_they_can_be(sets, rules, sizes, tmp_path, out):
    table = exported_panel(run(with_sets(tmp_path, sets, rules), out, set=BEST))
    assert table.groupby("module").size()[["1A", "2B", "3C"]].tolist() == sizes


def test_every_stage_keeps_a_part_though_the_last_is_long():
    assert panel_assembly._stage_ends(np.array([0, 1, *[2] * 10]), 3).tolist() == [1, 2]


def test_a_test_of_one_set_has_no_stages(tmp_path):
    with pytest.raises(sweep.InputError, match="too few items or sets for 3 stages"):
        crossed(with_sets(tmp_path, ["S"] * 12, [("Include", "Item", 'STID == "S"')]), BEST)


def test_score_cuts_must_fit_the_stages_that_sets_make(tmp_path, out):
    study = with_sets(
        tmp_path, ["S"] * 8, [("Include", "Item", 'STID == "S"')], stages="1-2", route_by="score"
    )
    results = run(study, out, set=BEST | {"test.route_cuts": ["8", "9"]})
    (failure,) = results.failures.values()
    assert ("has 9" in failure, "up to 8" in failure, len(results.summary)) == (True, True, 1)


def test_a_cut_can_be_the_top_score_that_a_panel_may_come_to_have():
    assert len(ids(STUDY, {"test.route_by": "score", "test.route_cuts": "2, 4; 3, 7"})) == 1
    bank = cct.Bank.of([cct.Item("2pl", 0.1, 0)] * 6 + [cct.Item("gpcm", 1, steps=[-1, 1])] * 6)
    settings = {"selector": "multistage", "panel": "best", "stages": "1-2", "route_by": "score"}
    assert set(cct.simulate(bank, 200, cut=0, max_items=4, route_cuts=[4], **settings).route) == {1, 2}


def test_parallel_panels_leave_each_other_their_share_of_a_scarce_area(tmp_path, out):
    items = random_items(np.random.default_rng(0), 48, has_sets=False).assign(AREA=["p"] * 6 + ["q"] * 42)
    items.loc[:5, "a"] = 2.5
    study = written(tmp_path, items, [("Number", "Item", 'AREA == "p"', 2, 4)], stages="1-2", panels=3)
    assert exported_panel(run(study, out, set=SHORT))["item"].is_unique


def test_a_blueprint_can_make_the_routes_and_the_strata_shorter(tmp_path, out):
    items = random_items(np.random.default_rng(0), 80, has_sets=False)
    study = written(tmp_path, items, [("Number", "Item", "", 8, 8)], max_items=16, panel="best")
    paths = run(study, out, set={"test.selector": ["multistage", "a-stratified"]}).paths
    assert paths.groupby(["condition", "simulee"]).size().unique().tolist() == [8]
    paths = paths.query("selector == 'a-stratified'")
    stratum = pd.qcut(items.set_index("ID")["a"], 4, labels=False)
    assert (paths["item"].map(stratum) == (paths["position"] - 1) // 2).all()


def test_a_panel_aims_at_the_calibration_population(out, tmp_path):
    def panel(name, changes):
        return exported_panel(run(STUDY, tmp_path / name, set=SHORT | changes), f"{name} handoff")

    aimed = panel("aimed", {"test.calibration_theta": "normal(1, 1)"})
    assert aimed.equals(panel("able", {"simulees.theta": "normal(1, 1)"}))
    assert not aimed.equals(panel("usual", {}))
    results = run(STUDY, out, set=SHORT | {"simulees.theta": ["normal(0, 1)", "normal(1, 1)"]})
    with pytest.raises(sweep.InputError, match="calibration_theta"):
        sweep.choose(results, robust=True)


def test_routing_by_score_and_by_estimate_share_no_table(out):
    routes = run(STUDY, out, set={"test.route_by": ["estimate", "score"], "simulees.n": 300}).routes
    by_estimate, by_score = routes.groupby("route_by")["n"].agg(list)
    assert by_estimate != by_score


def test_an_examinee_needs_an_answer_in_every_panels_first_module():
    bank = cct.Bank.of([cct.Item("2pl", 1, 0)] * 4)
    panel = [(row + 1, 1 + row % 2, "m", np.nan, "AB"[row // 2]) for row in range(4)]
    settings = {"selector": "multistage", "panel": panel, "theta": np.zeros(1), "cut": 0, "max_items": 2}
    with pytest.raises(cct.InputError, match="holds none to the form or first module"):
        cct.simulate(bank, answers=np.array([[1, 1, -1, 1]]), **settings)
