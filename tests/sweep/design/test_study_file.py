"""Study files: what they expand to, and how bad ones are refused."""

from pathlib import Path

import pytest

import sweep
from cct import InputError
from tests.studies import SMALL_TOML, command, crossed, ids, run, small


@pytest.mark.parametrize(
    ("name", "conditions"),
    [
        ("nydick", 1008),
        ("lau-wang", 48),
        ("beyond", 1160),
        ("robustness", 24_300),
        ("lau-wang-72", 72),
        ("nydick-trajectories", 16),
    ],
)
def test_built_in_studies_have_their_papers_conditions(name, conditions):
    assert len(ids(name)) == conditions


def test_an_id_is_what_a_condition_is():
    usual = ids(small())
    assert ids(small(test={"selector": {"b": "elr", "a": "fi-bound"}}, name="other", keep="paths")) == usual
    assert ids(small(simulees={"n": 5, "theta": "Normal(0.0,1.0)"}, bank={"scaling": 1})) == usual
    assert ids(small(test={"max_items": 15.0, "beta": 0.05, "exposure_cap": 0.9})) == usual
    for other in (small(seed=8), small(test={"beta": 0.1}), small(bank={"draw": 2}), small(bank={"c": 0.1})):
        assert not ids(other) & usual


def test_cells_that_differ_only_in_an_unused_setting_are_one_condition(tmp_path):
    test = {"selector": "elr", "exposure": ["none", "randomesque"], "group_size": {"two": 2, "five": 5}}
    results = run(small(test=test), tmp_path)
    assert len(results.cells) == 4
    assert results.summary["group_size"].fillna(0).tolist() == [0, 2, 5]
    assert results.summary["group_size_label"].fillna("").tolist() == ["", "two", "five"]


def test_joint_factors_and_exclusions(tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        SMALL_TOML.replace("cut = 0.2", "cut = [-1, 0, 1]")
        + """
        [factor.form]
        short = { test.min_items = 3, test.max_items = 5 }
        long = { "test.min_items" = 6 }

        [[exclude]]
        test.selector = "elr"
        test.cut = [-1, 1.0]

        [[exclude]]
        form = "short"
        test.cut = 1

        [[exclude]]
        test.delta = 0.5
        """
    )
    summary = run(study, tmp_path / "out").summary
    assert set(summary[["form", "min_items", "max_items"]].itertuples(index=False)) == {
        ("short", 3, 5),
        ("long", 6, 15),
    }
    assert summary.groupby("selector")["cut"].agg(sorted).to_dict() == {
        "elr": [0, 0],
        "fi-bound": [-1, -1, 0, 0, 1],
    }


def with_exclusion(**planned):
    return small(
        bank={"b": {"flat": "uniform(-4, 4)", "peaked": "normal(0, 0.7)"}},
        test={"selector": "elr", "cut": [-2, 0, 2]},
        factor={"form": {"short": {"test.min_items": 3}, "long": {"test.min_items": 5}}},
        exclude=[{"test.cut": [-2, 2], "bank.b": "peaked", "form": "short", "test.delta": 0.3} | planned],
    )


@pytest.mark.parametrize(
    ("override", "conditions"),
    [
        ("seed=1", 12 - 2),
        ("form=long", 6),
        ("form=short", 6 - 2),
        ("factor={}", 6),
        ("test.cut=[0, 1]", 8),
        ("test.cut=[0, 2]", 8 - 1),
        ("test.cut=2", 4 - 1),
        ("bank.b=normal(0, 1)", 6),
        ("bank.b=[normal(0, 1), normal(0, 2)]", 12),
        ("test.delta=[0.1, 0.2]", 24),
    ],
)
def test_an_exclusion_of_a_level_that_set_took_away_matches_nothing(override, conditions):
    assert len(ids(with_exclusion(), [override])) == conditions


@pytest.mark.parametrize(
    ("planned", "override"),
    [
        ({"form": "shrot"}, "form=long"),
        ({"bank.b": "peeked"}, "bank.b=normal(0, 1)"),
        ({"test.cut": 3}, "test.cut=[0, 1]"),
        ({"test.cut": 3}, "test.cut=0"),
        ({}, "form=lnog"),
    ],
)
def test_a_mistyped_level_is_an_error_with_set_too(planned, override):
    with pytest.raises(InputError, match="unknown level"):
        crossed(with_exclusion(**planned), [override])


def test_init_writes_into_a_folder_that_it_is_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert sweep.init(out=".") == Path("study.toml")
    assert len(ids(sweep.init("lau-wang", "."))) == 48


@pytest.mark.parametrize(
    ("override", "test"),
    [
        ("test.selector=elr", {"selector": "elr"}),
        ('test.selector=["elr", "kl-bound"]', {"selector": ["elr", "kl-bound"]}),
        ("test.prior=[normal(0, 2), normal(1,1)]", {"prior": ["normal(0, 2)", "normal(1, 1)"]}),
        ("test.cut = -1", {"cut": -1}),
    ],
)
def test_set_takes_a_toml_value_or_a_bare_word(override, test):
    assert ids(small(), [override]) == ids(small(test=test))


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (small(tset={}), 'did you mean "test"'),
        (small(test={"max_item": 3}), 'did you mean "max_items"'),
        (small(test={"size": 3}), 'did you mean "bank.size"'),
        (small(test={"seed": 3}), "top of the file"),
        (small(test={"selector": ["elr", "fi_bound"]}), 'test.selector: .*did you mean "fi-bound"'),
        (small(test={"max_items": "30"}), "test.max_items: '30' is not allowed; give a whole number"),
        (small(test={"max_items": True}), "test.max_items"),
        (small(test={"min_items": [1, 16]}), r"min_items \(16\) is above max_items \(15\)"),
        (small(test={"cut": 7}), "outside the theta range"),
        (small(test={"cut": float("nan")}), "test.cut: nan"),
        (small(test={"cut": [1, 1.0]}), "are equal"),
        (small(test={"cut": []}), "no levels"),
        (small(test={"alpha": 0.5}), "must be below 1"),
        (small(test={"prior": "normal(0, -1)"}), "standard deviation above 0"),
        (small(simulees={"n": [10, 20]}), "simulees.n"),
        (small(simulees={"theta": "normel(0, 1)"}), 'did you mean "normal"'),
        (small(simulees={"theta": "nan"}), "finite"),
        (small(simulees={"theta": 1}, test={"exposure": "sympson-hetter"}), "calibration_theta"),
        (small(simulees={"theta": "grid(-3, 3, 0.01)"}), "shared among the 601 points"),
        (small(test={"cuts": [0, 1]}), "either cut or cuts"),
        (small(test={"cut": "none", "cuts": [1, 0]}), "ascending"),
        (small(test={"stop": "se"}), "needs target_se"),
        (small(test={"stop": "ci", "curtail": 0.9}), "applies only when stop is sprt or glr"),
        (small(test={"stop": "glr", "curtail": 1}), "exact only for the sprt"),
        (small(test={"curtail": 1, "forced_decision": "estimate"}), "likelihood-ratio"),
        (small(test={"selector": "random", "exposure": "progressive"}), "has none"),
        (small(test={"content": "proportional"}), "needs an area for every item"),
        (small(test={"content": "a=0.5, b=0.3"}), "add up to 1"),
        (small(bank={"a": "normal(0, 1)"}), "slope .* must be positive"),
        (small(bank={"c": 1.2}), "0 <= c < upper"),
        (small(bank={"sample": 61}), "the bank has 60"),
        (small(bank={"file": "absent.csv"}), "absent.csv: cannot read"),
        (small(name="../up"), "cannot name a folder"),
        (small(exclude=[{"test": {"selector": "kl-bound"}}]), "unknown level of test.selector"),
        (small(exclude=[{"test": {"cut": 0.2}}]), "drops every cell"),
        (small(factor={"rule": {"one": {"test": {"selector": "elr"}}}}), "varies in both"),
        (small(factor={"n": {"one": {"test": {"cut": 1}}}}), "name is taken"),
        (
            {"bank": {"model": "2pl", "size": 9}, "test": {"cut": 0, "max_items": 3}},
            "test.selector is missing",
        ),
    ],
)
def test_bad_input_names_the_key_and_writes_nothing(study, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_exits_2_with_a_message_that_names_the_file(tmp_path):
    (tmp_path / "bank.csv").write_text("id,model,a,b\nx,2pl,1,0\ny,2pl,NaN,1\n")
    (tmp_path / "study.toml").write_text(
        SMALL_TOML.replace('model = "3pl"', 'file = "bank.csv"\nscaling = 1')
    )
    done = command("run", "study.toml", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("error: study.toml: bank.csv: 1 of its 2 rows cannot be used.\n  row 3")
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "results").exists()
