"""Conditions with one id have the same results, however their settings were written."""

from collections import defaultdict
from dataclasses import MISSING, dataclass

import pytest

import sweep
from cct import Bank, Item
from cct.settings import BankSettings, SimuleeSettings, TestSettings
from cct.settings.declare import integer, setting
from sweep.design import identity
from sweep.metrics.settings import ALL_KEYS
from tests.studies import ids, run

# For every setting, values other than its default. The default is tried too, written out and left out.
OTHER_VALUES = {
    "simulees.n": [],
    "simulees.precision": [{"mean_length": 50}],
    "simulees.max_n": [500],
    "simulees.theta": ["normal(0, 2)"],
    "simulees.responses": ["independent"],
    "simulees.file": ["answers.csv", "other-answers.csv"],
    "simulees.truth": ["theta", "full-bank", "class"],
    "simulees.first_score": [0],
    "simulees.sheet": [],  # only a workbook takes one
    "simulees.encoding": ["cp1251"],
    "simulees.columns": [{"theta": "theta"}, {"theta": "none"}],
    "simulees.where": ["class == 1", "class < 2"],
    "simulees.subset": ["search", "held-out"],
    "simulees.attempts": [2],
    "simulees.retake_gain": [0.5],
    "bank.file": ["bank.csv", "other-bank.csv"],
    "bank.scaling": [1, 1.7],
    "bank.model": ["1pl", "2pl", "3pl", "4pl", "pcm", "grm"],
    "bank.size": [13],
    "bank.a": [1],
    "bank.b": ["normal(1, 1)"],
    "bank.c": [0],
    "bank.upper": [1],
    "bank.categories": [2],
    "bank.steps": ["normal(0, 2)"],
    "bank.areas": ["x=0.5, y=0.5"],
    "bank.attributes": ["attributes.csv"],
    "bank.set_attributes": ["sets.csv"],
    "bank.sheet": [],  # only a workbook takes one
    "bank.encoding": ["cp1251"],
    "bank.layout": ["steps"],
    "bank.columns": [{"id": "id"}, {"content": "strand"}],
    "bank.where": ["a > 0", "a > 1.2"],
    "bank.step_file": [],  # only a Winsteps file takes one
    "bank.sample": [8, 12],
    "bank.draw": [2],
    "reality.file": ["bank.csv", "other-bank.csv"],
    "reality.b_error": [0, 0.5],
    "reality.calibration_n": [50],
    "reality.leak_share": [0, 0.5],
    "reality.leak_items": ["b > 0", "not b <= 0", "b < 0"],
    "reality.leak_examinees": [0.5],
    "reality.leak_correct": [0.5],
    "reality.careless": [0.5],
    "reality.testlet_sd": [1],
    "reality.scaling": [2],
    "reality.model": ["2pl"],
    "reality.sheet": [],  # only a workbook takes one
    "reality.encoding": ["cp1251"],
    "reality.layout": ["steps"],
    "reality.columns": [{"id": "id"}],
    "reality.where": ["a > 0"],
    "reality.step_file": [],
    "timing.seconds": [60, "lognormal(4, 0.3)"],
    "timing.item_sd": [0.2],
    "timing.speed_sd": [0.1],
    "timing.speed_correlation": [0.5],
    "test.selector": ["fi-bound", "posterior-elr", "random", "a-stratified"],
    "test.cut": [0.5],
    "test.cuts": [[0], [0, 1]],
    "test.max_items": [7],
    "test.pretest_items": [2],
    "test.form": ["best"],
    "test.panel": ["panel.csv", "best"],
    "test.stages": ["1-2", "1-2-2"],
    "test.panels": [2],
    "test.route_by": ["score"],
    "test.route_cuts": [0.5],
    "test.strata": [2],
    "test.first_items": ["q3", "3"],
    "test.stop": ["glr", "fixed"],
    "test.min_items": [5],
    "test.delta": [0.4],
    "test.alpha": [0.3],
    "test.beta": [0.05, 0.3],
    "test.forced_decision": ["estimate"],
    "test.confidence": [0.5],
    "test.error_cost": [20],
    "test.target_se": [0.7],
    "test.curtail": [0.7],
    "test.estimator": ["map", "mle"],
    "test.prior": ["uniform(-2, 2)", "normal(1, 1)"],
    "test.start_theta": [-2],
    "test.start_items": [0, 3],
    "test.theta_min": [-1],
    "test.theta_max": [2],
    "test.switch_se": [0.9],
    "test.exposure": ["randomesque"],
    "test.exposure_cap": [0.9],
    "test.reserve_items": [3],
    "test.calibration_theta": ["normal(2, 1)"],
    "test.group_size": [2],
    "test.content": ["proportional"],
    "test.content_column": ["content", "strand"],
    "test.blueprint": ["blueprint.csv", "other-blueprint.csv"],
    "test.blueprint_counts": ["proportional"],
    "test.blueprint_mode": ["audit"],
    "test.set_column": ["content", "strand"],
    "test.repeat_items": ["never"],
    "test.time_limit": [3],
    "test.out_of_time": ["wrong"],
}
USUAL = {"simulees": {"n": 40}, "test": {"selector": "elr", "cut": 0, "max_items": 6}}
BASES = {
    "generated": {"bank.model": "gpcm", "bank.size": 12},
    "few settings apply": {"bank.model": "1pl", "bank.size": 12, "test.selector": "fi-bound"}
    | {"test.stop": "ci", "test.estimator": "wle"},
    "departures": {"bank.file": "bank.csv", "bank.scaling": 1, "simulees.attempts": 2}
    | {"reality.file": "other-bank.csv", "reality.leak_share": 0.25},
    "timed": {"bank.model": "2pl", "bank.size": 12, "test.time_limit": 5}
    | {"timing.seconds": 50, "timing.item_sd": 0.4, "timing.speed_sd": 0.3},
    "files": {"bank.file": "bank.csv", "bank.scaling": 1, "simulees.file": "answers.csv"}
    | {"test.content": "proportional", "test.selector": "fi-ability-hybrid"},
    "panel": {
        "bank.file": "bank.csv",
        "bank.scaling": 1,
        "test.selector": "multistage",
        "test.panel": "panel.csv",
    }
    | {"test.stop": "posterior"},
    "assembled": {"bank.model": "2pl", "bank.size": 30, "test.selector": "multistage", "test.panel": "best"},
    "strata": {"bank.model": "2pl", "bank.size": 12, "test.selector": "a-stratified"},
    "blueprint": {"bank.file": "bank.csv", "bank.scaling": 1, "test.set_column": "strand"}
    | {"test.blueprint": "blueprint.csv", "test.delta": 1},
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shift in (("", 0), ("other-", 1)):
        items = (f"q{j},{1 + j / 10},{j / 4 - 1 + shift},{'xy'[j % 2]},{'uv'[j // 6]}\n" for j in range(12))
        (tmp_path / f"{name}bank.csv").write_text("id,a,b,content,strand\n" + "".join(items))
        rules = f"Number,Item,,6,6\nNumber,Item,content == 'x',{1 + 3 * shift},{2 + 3 * shift}\n"
        (tmp_path / f"{name}blueprint.csv").write_text("TYPE,WHAT,CONDITION,LB,UB\n" + rules)
        rows = (
            f"{i / 10 - 2},{i % 2}," + ",".join(str((i * 7 + shift) % (j + 2) % 2) for j in range(12)) + "\n"
            for i in range(40)
        )
        header = "theta,class," + ",".join(f"q{j}" for j in range(12)) + "\n"
        (tmp_path / f"{name}answers.csv").write_text(header + "".join(rows))
    (tmp_path / "panel.csv").write_text("item,stage,module\nq5,1,a\nq1,2,a\nq2,2,a\nq9,2,b\n")
    (tmp_path / "sets.csv").write_text("strand,lines\nu,10\nv,20\n")
    (tmp_path / "attributes.csv").write_text("id,strand\n" + "".join(f"q{j},{j % 3}\n" for j in range(12)))


def test_every_setting_is_tried():
    assert list(OTHER_VALUES) == list(map(str, ALL_KEYS))


@pytest.mark.usefixtures("files", "small_fits")
@pytest.mark.parametrize("base", BASES)
def test_equal_ids_give_equal_results(base, tmp_path):
    changes, written_out = [{}], []
    for key in ALL_KEYS:
        default = key.setting.default
        spelled = [] if default is MISSING else ["none" if default is None else default]
        written_out += [{str(key): value} for value in spelled]
        changes += [{str(key): value} for value in (*spelled, *OTHER_VALUES[str(key)])]
    changes += [{"test.cut": "none", "test.cuts": cuts} for cuts in OTHER_VALUES["test.cuts"]]
    by_id = defaultdict(list)
    for number, change in enumerate(changes):
        try:
            (only,) = ids(USUAL, BASES[base] | change)
        except sweep.InputError:
            continue
        by_id[only].append((number, change))
    shared = [group for group in by_id.values() if len(group) > 1]
    assert len(by_id) > 15
    assert sum(map(len, shared)) > 40
    for group in shared:
        # Defaults that are merely written out go into one run, to save time.
        if not group[0][1]:
            defaults = [one for one in group if one[1] in written_out]
            together = {key: value for _, change in defaults for key, value in change.items()}
            group = [(len(changes), together), *(one for one in group if one not in defaults)]
        rows = [
            run(USUAL, tmp_path / str(n), set=BASES[base] | change).arrow("simulees") for n, change in group
        ]
        for (_, change), own in zip(group, rows, strict=True):
            assert own[:40].equals(rows[0][:40]), change


# As release 0.1.0 gave them.
FIRST_IDS = {
    "generated": "ad67a5a9d489bfb6",
    "few settings apply": "da394297bd480680",
    "files": "f28f5ba7c9f931d2",
}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("base", FIRST_IDS)
def test_no_declared_setting_changes_an_id_while_it_is_at_its_default(base):
    written = {f"{table}.{name}" for table in USUAL for name in USUAL[table]} | BASES[base].keys()
    for key in (key for key in ALL_KEYS if str(key) not in written):
        default = "none" if key.setting.default is None else key.setting.default
        assert ids(USUAL, BASES[base] | {str(key): default}) == {FIRST_IDS[base]}, key


@pytest.mark.parametrize(
    ("table", "written", "part"),
    [
        (TestSettings, USUAL["test"], identity.test_part),
        (SimuleeSettings, {}, lambda settings: identity.simulees_part(settings, None)),
        (BankSettings, {"model": "2pl", "size": 1}, lambda settings: identity.bank_part(settings, None)),
        (BankSettings, {"file": "a"}, lambda settings: identity.bank_part(settings, Bank.of([Item("2pl")]))),
    ],
)
def test_a_new_setting_counts_in_an_id_only_away_from_its_default(table, written, part):
    @dataclass(frozen=True, kw_only=True)
    class Later(table):
        sittings: int = setting(integer(1, 5), 1, "Sittings.")

    before = part(table.parse(written))
    assert part(Later.parse(written)) == part(Later.parse(written | {"sittings": 1})) == before
    assert len({before, *(part(Later.parse(written | {"sittings": n})) for n in (2, 3))}) == 3
