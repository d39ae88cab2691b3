"""From R, and in a notebook's real kernel."""

import os
import re
import subprocess
import sys

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import sweep
from sweep.metrics.tables import Keep, kept_tables
from tests.studies import run, small
from tests.test_docs import blocks

RSCRIPT = os.environ.get("RSCRIPT")
LABEL = "<b>$x$ &amp;"
CHECKS = """
write.csv(results$summary, "summary.csv", row.names = FALSE)
whole <- function(rows) stopifnot(is.data.frame(rows), sapply(rows, is.atomic), lengths(rows) == nrow(rows))
other <- cct_sweep$load("other")
for (name in c("cells", TABLES)) whole(other[[name]])
stopifnot(identical(other$summary$cap_met, c(NA, TRUE)), is.ordered(other$cells$exposure))
whole(cct_sweep$compare(results, "selector=elr", at = "error_rate=0.11", metric = "mean_length")$table)
whole(cct_sweep$choose(other, "max_exposure<=0.9")$table)
whole(cct_sweep$read_bank(items, scaling = 1)$table)
study$test$alpha <- NULL
invisible(cct_sweep$run(study, "chunked", workers = 0, chunk_size = 500, quiet = TRUE))
study$tune <- list(vary = list(test.max_items = c(5, 8)), require = "error_rate<=0.17")
tuning <- cct_sweep$tune(study, "tuned", workers = 0, quiet = TRUE)
whole(tuning$table)
cat(cct_sweep$report(other, design = "exposure=none")$name)
"""


def printed_by_r(script, folder):
    (folder / "page.R").write_text(script)
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    done = subprocess.run([RSCRIPT, "page.R"], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ".0 local workers" not in done.stderr
    return done.stdout


@pytest.mark.skipif(not RSCRIPT, reason="RSCRIPT names no R with reticulate, ggplot2, arrow and dplyr")
def test_the_page_on_r_runs_and_every_table_arrives_whole(tmp_path):
    capped = {"selector": "elr", "cut": 0, "exposure": ["none", "sympson-hetter"], "exposure_cap": 0.8}
    run(small(keep="paths", test=capped), tmp_path / "other")
    tables = ", ".join(f'"{name}"' for name in kept_tables(Keep.PATHS))
    with_python, *without = blocks("docs/how-to/r.md", "r").partition("library(arrow)")
    assert printed_by_r(with_python + CHECKS.replace("TABLES", tables), tmp_path).endswith(".html")
    forced = sweep.load(tmp_path / "results/pilot").table("simulees", selector="elr", alpha=0.02, forced=True)
    assert re.search(rf"elr +0.02 +{len(forced)}\n", printed_by_r("".join(without), tmp_path))
    assert (tmp_path / "trade-off.png").stat().st_size > 10_000
    summary, in_r = sweep.load(tmp_path / "results/pilot").summary, pd.read_csv(tmp_path / "summary.csv")
    assert list(in_r) == list(summary)
    shown = ["selector", "alpha", "n", "expected_error_rate"]
    pd.testing.assert_frame_equal(in_r[shown], summary[shown])


def test_a_notebook_shows_tables_and_one_bar(tmp_path):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    study = small(name="a &lt", test={"selector": {LABEL: "elr", "plain": "fi-bound"}, "cut": 0})
    sources = [
        # However quick the run is, it shows its bar.
        "import sweep, sweep.execution.progress as progress\nprogress.SECONDS_BETWEEN_FRAMES = 1000\n"
        f"results = sweep.run({study!r}, 'out', workers=0)",
        "results",
        f"sweep.compare(results, 'selector={LABEL}')",
        "sweep.choose(results, 'error_rate<=0.5')",
        "results.figures()['frontier']",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client, frames = nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}), []
    process = client.process_message

    def record(message, *others):
        frames.append(message["content"].get("data", {}).get("text/html", ""))
        return process(message, *others)

    client.process_message = record
    client.execute(env=os.environ | {"JUPYTER_RUNTIME_DIR": str(tmp_path), "IPYTHONDIR": str(tmp_path)})
    assert [len(cell.outputs) for cell in notebook.cells] == [1] * 5
    assert "vegaEmbed" in notebook.cells.pop().outputs[0].data["text/html"]
    progress, *answers = (
        BeautifulSoup(cell.outputs[0].data["text/html"], "html.parser") for cell in notebook.cells
    )
    assert max(frame.count("<progress") for frame in frames) == 1
    for share, percent in re.findall(r'<progress value="(.+?)"></progress> (\d+)%', "".join(frames)):
        assert 100 * float(share) == pytest.approx(int(percent), abs=0.6)
    assert "a &lt: 2 conditions" in progress.text
    assert f"selector = {LABEL}" in answers[1].text
    assert progress.progress is None
    for answer in answers:
        assert ("plain" if answer is answers[1] else LABEL) in [cell.text for cell in answer.table("td")]
    lengths = sweep.load(tmp_path / "out").summary["mean_length"]
    at = [heading.text for heading in answers[0].table("th")].index("mean_length")
    assert [float(row("td")[at].text) for row in answers[0].tbody("tr")] == pytest.approx(
        lengths.tolist(), abs=0.005
    )
