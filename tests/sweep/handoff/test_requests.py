"""Which design an export takes, where it may write, and what it refuses."""

import shutil

import pytest

import sweep
from tests.studies import RELEASED, command, run
from tests.sweep.handoff.designs import described, design


@pytest.fixture(scope="module")
def two_designs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two") / "out"
    run(design(["fi-bound", "elr"], max_items=4), folder)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_design_is_named_by_its_levels_or_its_id(two_designs, tmp_path):
    results = sweep.load(two_designs)
    for selector, condition in zip(results.summary["selector"], results.summary["condition"], strict=True):
        sweep.export(results, tmp_path / selector, design=f"selector={selector}")
        sweep.export(results, tmp_path / condition, design=condition)
        assert described(tmp_path / condition)["settings"]["selector"] == selector
        assert contents(tmp_path / condition) == contents(tmp_path / selector)


def test_an_earlier_export_is_kept(two_designs, out):
    results = sweep.load(two_designs)
    sweep.export(results, out, design="selector=elr")
    before = contents(out)
    sweep.export(results, out, design="selector=elr")
    with pytest.raises(sweep.InputError, match="--out"):
        sweep.export(results, out, design="selector=fi-bound")
    assert contents(out) == before


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ((), "2 designs could be meant"),
        ("selector=random", "unknown level"),
        ("colour=red", "unknown factor"),
        ("0123456789abcdef", "no finished design"),
    ],
)
def test_an_ambiguous_or_unknown_design_is_refused(named, message, two_designs, out):
    with pytest.raises(sweep.InputError, match=message):
        sweep.export(sweep.load(two_designs), out, design=named)
    assert not out.exists()


def test_the_command_exits_with_2_on_a_refusal(two_designs, out):
    done = command("export", two_designs, "--out", out)
    assert done.returncode == 2
    assert "--design" in done.stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("study", "word"),
    [
        (design("elr-true"), "elr-true"),
        ({**design("elr"), "reality": {"calibration_n": 500}}, "calibration_n"),
    ],
)
def test_a_test_that_cannot_be_given_is_refused(study, word, tmp_path):
    results = run(study, tmp_path / "out")
    with pytest.raises(sweep.InputError, match=word):
        sweep.export(results, tmp_path / "handoff")
    assert not (tmp_path / "handoff").exists()


def test_a_folder_of_format_1_is_refused(tmp_path, out):
    results = sweep.load(shutil.copytree(RELEASED, out))
    with pytest.raises(sweep.InputError, match="run the study again"):
        sweep.export(results, tmp_path / "handoff", design=results.summary["condition"][0])
