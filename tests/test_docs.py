"""The manual's examples run as they are written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cct
import sweep
from sweep.metrics.settings import ALL_KEYS
from tests.blueprints import given
from tests.studies import command, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def each_block(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def blocks(page, language):
    return "\n".join(each_block(page, language))


def not_printed(page, done):
    """The lines of a page's output with which no printed line begins."""
    printed, shown = (done.stdout + done.stderr).splitlines(), blocks(page, "text").splitlines()
    assert shown
    return [line for line in shown if not any(whole.startswith(line) for whole in printed)]


needs_bash = pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs bash")


def typed_in(page, folder, first_line=0):
    (folder / "docs").mkdir()
    shutil.copy(ROOT / "docs/example-bank.csv", folder / "docs")
    lines = blocks(page, "sh").splitlines()[first_line:]
    script = "\n".join([f'sweep() {{ "{sys.executable}" -m sweep "$@"; }}', *lines])
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done


@needs_bash
def test_the_page_on_baselines_gives_the_savings_that_its_study_finds(tmp_path):
    printed = typed_in("docs/how-to/baselines.md", tmp_path).stdout.splitlines()
    options = {"at": "error_rate=baseline", "metric": "mean_length,max_exposure"}
    table = sweep.compare(tmp_path / "results/savings", "kind=adaptive", **options).table.set_index("kind")
    page = (ROOT / "docs/how-to/baselines.md").read_text("utf-8")
    headings = re.findall(r"`(\w+)`", re.search(r"^\| `kind` .*", page, re.MULTILINE)[0])
    assert any(set(headings) <= set(line.split()) for line in printed)
    for kind in ("form", "panel"):
        cells = re.search(rf"^\| {kind} \| (.*) \|", page, re.MULTILINE)[1].split(" | ")
        found = table.query("scope == 'overall'").loc[kind, headings[1:]]
        assert cells == [
            f"{value:.{len(cell.split('.')[1])}f}" for value, cell in zip(found, cells, strict=True)
        ]


@needs_bash
def test_the_tutorial_prints_what_it_shows_and_ends_with_a_design(tmp_path):
    tutorial = "docs/start/tutorial.md"
    shutil.copy(ROOT / "docs/example-bank.csv", tmp_path)
    for name, study in zip(("licence", "shortest"), each_block(tutorial, "toml"), strict=True):
        (tmp_path / f"{name}.toml").write_text(study, "utf-8")
    done = typed_in(tutorial, tmp_path)
    assert not_printed(tutorial, done) == []
    assert done.stdout.count("designs meet the limits") == 1
    chosen = sweep.choose(tmp_path / "results/licence", ["error_rate<=0.08", "max_exposure<=0.45"]).table
    assert chosen["delta"].iloc[0] == "0.5"
    (winner,) = sweep.load(tmp_path / "results/shortest").summary.to_dict("records")
    listed = sweep.choose(tmp_path / "results/licence", ["error_rate<=0.08"]).table
    assert winner["mean_length"] < listed["mean_length"].min()
    page = tmp_path / f"results/shortest/report/design-{winner['condition']}.html"
    assert "It meets the limit error_rate &lt;= 0.08" in page.read_text("utf-8")
    assert (tmp_path / "handoff/cases.csv").is_file()


def test_the_nursing_example_complies_at_little_cost(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for kind in ("toml", "csv"):
        Path(f"nursing.{kind}").write_text(blocks("docs/how-to/blueprints.md", kind), "utf-8")
    results = run("nursing.toml", "results/nursing", set={"keep": "paths", "simulees.n": 400})
    audited, enforced = results.summary.sort_values("blueprint_mode").itertuples()
    assert (audited.blueprint_met_rate < 0.5, enforced.blueprint_met_rate) == (True, 1)
    items = results.table("exposure", blueprint_mode="enforce").set_index("item")
    least = {"management": 15, "safety": 10, "promotion": 6, "psychosocial": 6, "comfort": 6}
    least |= {"drugs": 13, "risk": 9, "adaptation": 11}
    tests = given(results)[enforced.condition]
    for test in tests:
        own = items.loc[test]
        counts = own["content"].value_counts()
        for area, percent in least.items():
            assert percent * len(test) <= 100 * counts[area] <= (percent + 6) * len(test)
        assert ((own["content"] == "drugs") & (own["b"].abs() < 0.02)).sum() <= 1
    lengths = list(map(len, tests))
    assert (min(lengths), max(lengths)) == (70, 135)
    # The areas are paced, so a settled test hardly waits.
    assert enforced.mean_length == pytest.approx(audited.mean_length, abs=3 * audited.mean_length_mcse)
    assert (
        command(*shlex.split(blocks("docs/how-to/blueprints.md", "sh").splitlines()[1])[1:]).returncode == 0
    )
    exec(blocks("docs/how-to/blueprints.md", "python"))
    assert "E3" in capsys.readouterr().out


@needs_bash
def test_the_licensure_example_does_the_whole_job(tmp_path):
    (tmp_path / "nursing.csv").write_text(blocks("docs/how-to/blueprints.md", "csv"), "utf-8")
    (tmp_path / "licensure.toml").write_text(blocks("docs/how-to/licensure.md", "toml"), "utf-8")
    done, text = (
        typed_in("docs/how-to/licensure.md", tmp_path),
        " ".join((ROOT / "docs/how-to/licensure.md").read_text("utf-8").split()),
    )
    assert "Each subgroup minus reference." in done.stdout
    assert "The winner meets the limits in each of these scenarios" in done.stdout
    (page,) = (tmp_path / "results/licensure/tuned/report").glob("design-*.html")
    assert page.read_text("utf-8").count("it meets the limit") == 3 * 3
    winner = sweep.load(tmp_path / "results/licensure/tuned").summary.iloc[0]
    assert f"at most {winner['max_items']} items in {winner['time_limit']:g} minutes" in text
    design = json.loads((tmp_path / "handoff/design.json").read_text("utf-8"))
    assert design["stopping"]["upper"][0] == pytest.approx(1.645, abs=5e-4)  # one-sided, at 95%
    assert design["accommodations"][0]["time_limit"] == pytest.approx(1.25 * winner["time_limit"])


def test_the_python_pages_run_as_a_script_with_no_main_guard(tmp_path):
    script = "\n".join(blocks(f"docs/how-to/{page}.md", "python") for page in ("python", "own-rules"))
    (tmp_path / "page.py").write_text(script, "utf-8")
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, errors="replace", encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    lengths = sweep.load(tmp_path / "results/demo").summary.groupby("selector")["mean_length"].agg(list)
    assert lengths["<my_elr>"] == lengths["elr"]
    stops = (
        sweep.load(tmp_path / "results/stops")
        .summary.groupby("stop")[["mean_length", "error_rate"]]
        .agg(list)
    )
    assert stops.loc["<my_sprt>"].equals(stops.loc["sprt"])


@needs_bash
def test_the_readme_shows_what_its_study_answers(tmp_path):
    (tmp_path / "pilot.toml").write_text(blocks("README.md", "toml"), "utf-8")
    after_install = blocks("README.md", "sh").splitlines().index("source .venv/bin/activate") + 1
    done = typed_in("README.md", tmp_path, after_install)
    assert not_printed("README.md", done) == []
    assert "9 of 9 designs meet the limits. The first row is the shortest that does so beyond" in done.stdout


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text("utf-8").partition("| part | pages |")[2]
    listed = {ROOT / path for path in re.findall(r"\]\((.+?)\)", table)}
    # The site's first page, and its copy of the changelog, say nothing of their own.
    assert set(PAGES) - listed == {
        ROOT / "README.md",
        ROOT / "docs/index.md",
        ROOT / "docs/start/changelog.md",
    }


def test_the_reference_has_the_whole_python_interface():
    named = re.findall(r"(?::: \w+\.|`)(\w+)", (ROOT / "docs/reference/python.md").read_text("utf-8"))
    assert {*sweep.__all__, *cct.__all__} - set(named) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    for path in re.findall(r"`((?:cct|sweep|tests|deploy|scripts)/[\w./-]*)`", text):
        assert (ROOT / path).exists(), path


def test_init_writes_a_study_that_runs_and_overwrites_nothing(tmp_path):
    study = sweep.init(out=tmp_path / "study.toml")
    assert all(f"\n{key.name} = " in study.read_text("utf-8").replace("\n# ", "\n") for key in ALL_KEYS)
    assert run(study, tmp_path / "out").is_complete
    study.write_text("mine", "utf-8")
    with pytest.raises(sweep.InputError, match="exists already"):
        sweep.init(out=study)
    assert study.read_text("utf-8") == "mine"
    assert sweep.plan(sweep.init("lau-wang", tmp_path / "copy.toml")).conditions == 48
