"""The report's section that sets a built-in study beside its paper.

It has the verdicts on the paper's claims, its printed tables beside ours, and its figures redrawn from our
results. The `*.paper.toml` file that ships with the study lists them all.
"""

import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.effects import deviances
from sweep.design.crossing import cross
from sweep.design.describe import describe
from sweep.design.study import parse_study
from sweep.design.study_file import read_study_file
from sweep.metrics.settings import ALL_KEYS
from sweep.papers.catalogue import BUILT_IN_FOLDER
from sweep.papers.claims import DRAWS, Evidence, claims_table
from sweep.reporting import figures
from sweep.reporting.blocks import Block, Chart, Notice, Section, Table
from sweep.reporting.drawing import Spec, series_chart
from sweep.reporting.figures import trajectory_chart
from sweep.reporting.sections import DEVIANCE, LENGTH, error_title, exposure_shares
from sweep.text.quantities import counted

TABLE_OF_FIGURE = {"conditional": "conditional", "trajectory": "trajectories"}
# A design may differ from the built-in study in these, and still count as one of the paper's.
FREE_SETTINGS = ("simulees_n", "simulees_max_n", "simulees_precision", "simulees_responses", "bank_draw")


def replication_section(designs: ResultsByDesign) -> Section:
    """Makes the report's section that compares these results with a paper.

    It is empty unless a paper lists the study's name in its `reported_in`.
    """
    papers = (tomllib.loads(path.read_text("utf-8")) for path in sorted(BUILT_IN_FOLDER.glob("*.paper.toml")))
    paper = next((paper for paper in papers if designs.results.name in paper["reported_in"]), None)
    if paper is None:
        return Section("Replication", [])
    is_trajectories = designs.results.name.removesuffix(DRAWS) == paper.get("trajectories")
    ours, wanted = _papers_designs(designs, paper["trajectories" if is_trajectories else "study"])
    title = f"Replication of {paper['paper']}"
    if ours.empty:
        return Section(
            title, ["No finished condition has the paper's settings, so there is nothing to compare."]
        )
    blocks: list[Block] = list(paper["notes"])
    if len(ours) < wanted:
        blocks.append(
            Notice(
                f"Only {len(ours):,} of the paper's {wanted:,} conditions finished here, and no other counts."
            )
        )
    if "trajectories" in paper and not is_trajectories:
        blocks.append(
            f"The paper's figures of single tests, and its claims about them, are in the report of the "
            f"built-in study {paper['trajectories']}."
        )
    evidence = Evidence(designs, ours, is_trajectories=is_trajectories)
    claims, (agreement, tables) = claims_table(paper, evidence), printed_tables(paper, evidence)
    blocks += [*claims, *agreement, *tables, *redrawn_figures(paper, evidence)]
    return Section(title, blocks, findings=[*(table.caption for table in claims), *agreement])


def _papers_designs(designs: ResultsByDesign, study: str) -> tuple[pd.DataFrame, int]:
    """Our designs that have the built-in study's settings, and how many it has. Its sampling may differ."""
    source = read_study_file(BUILT_IN_FOLDER / f"{study}.toml")
    theirs = describe(cross(parse_study(source))).conditions.to_pandas()
    # A setting that is newer than the results is null in them, and was then at its default.
    known = (
        key for key in ALL_KEYS if key.setting.default is None or designs.settings[key.column].notna().any()
    )
    keys = [key.column for key in known if key.column not in FREE_SETTINGS]
    labels: dict[Any, str] = {name: name.split("_")[1] for name in theirs if name.endswith("_label")}
    ours = designs.settings.iloc[designs.all_distinct].reset_index(names="design")
    return ours.merge(theirs[[*keys, *labels]].rename(columns=labels), on=keys), len(theirs)


def printed_tables(paper: dict[str, Any], evidence: Evidence) -> tuple[list[str], list[Table]]:
    """Sets a paper's printed tables beside ours, and gives sentences on them and then the tables.

    The sentences say how far we are from the paper: where nothing was fitted, and where something was.
    """
    if "table" not in paper:
        return [], []
    ours, blocks = _in_papers_terms(paper, evidence), []
    unfitted, fitted, shares = list[pd.DataFrame](), list[pd.DataFrame](), []
    for entry in paper["table"]:
        theirs = pd.read_csv(
            BUILT_IN_FOLDER / entry["file"], dtype=dict.fromkeys([*paper["factors"], "level"], str)
        )
        measures = [name for name in theirs.columns if name in paper["measures"]]
        if "table" in theirs:
            keys = list(paper["factors"])
            (fitted if entry.get("lengths_fitted") else unfitted).append(
                table := _beside(theirs[theirs["table"] == entry["number"]], ours, keys, measures)
            )
        else:
            means = {name: ours.groupby(name)[measures].mean() for name in paper["factors"]}
            keys = ["factor", "level"]
            table = _beside(theirs, pd.concat(means, names=keys).reset_index(), keys, measures)
            shares += [table.filter(like=" difference").stack()] if entry.get("shares_fitted", False) else []
        caption = f"Table {entry['number']}: {entry['title']}. Each difference is ours minus the paper's."
        blocks.append(Table(f"paper-table-{entry['number']}", caption, table))
    return list(_agreement(pd.concat(unfitted), pd.concat(fitted), pd.concat(shares).dropna())), blocks


def _in_papers_terms(paper: dict[str, Any], evidence: Evidence) -> pd.DataFrame:
    summary = evidence.summary
    shares = exposure_shares(evidence.designs).to_numpy()[summary["design"]]
    columns = {
        name: summary[factor["column"]].map({value: level for level, value in factor["levels"].items()})
        for name, factor in paper["factors"].items()
    }
    for name, source in paper["measures"].items():
        columns[name] = (
            summary[source] if isinstance(source, str) else shares[:, source[0] : source[1] + 1].sum(axis=1)
        )
    return pd.DataFrame(columns)


def _beside(theirs: pd.DataFrame, ours: pd.DataFrame, keys: list[str], measures: list[str]) -> pd.DataFrame:
    both = theirs.merge(ours, on=keys, suffixes=(" paper", " ours"))
    for name in measures:
        both[f"{name} difference"] = both[f"{name} ours"] - both[f"{name} paper"]
    return both[[*keys, *(f"{name} {part}" for name in measures for part in ("paper", "ours", "difference"))]]


def _agreement(unfitted: pd.DataFrame, fitted: pd.DataFrame, shares: Any) -> Iterator[str]:
    def lengths(rows: pd.DataFrame) -> str:
        gap = (rows["test_length difference"] / rows["test_length paper"]).abs().mean()
        return f"are {gap:.1%} from the paper's on average, over {counted(len(rows), 'condition')}"

    if len(unfitted):
        yield f"Not fitted, and so a real test: our lengths in Tables 1 and 2 {lengths(unfitted)}."
    rows = pd.concat([unfitted, fitted])
    first, second, total = (
        np.sqrt((rows[f"{name} difference"] ** 2).mean()) for name in ("type1", "type2", "total_error")
    )
    yield (
        "Fitted, and so no evidence: "
        + (f"our lengths in Table 3 {lengths(fitted)}; " if len(fitted) else "")
        + f"the shares in Table 5 differ by {shares.abs().max():.3f} at most; and the root mean square "
        f"differences in type I, type II and total error are {first:.4f}, {second:.4f} and {total:.4f}, as "
        "shares of all simulees."
    )


def redrawn_figures(paper: dict[str, Any], evidence: Evidence) -> list[Block]:
    """Redraws from our results each of a paper's figures that belongs in this report and has any rows."""
    charts: list[Block] = []
    for entry in paper.get("figure", ()):
        kind = entry["kind"]
        if not evidence.has(table := TABLE_OF_FIGURE.get(kind, "summary")):
            continue
        rows = evidence.rows(table, entry["where"])
        rows = rows[rows["selector"].isin(entry.get("selectors", rows["selector"]))]
        if len(rows):
            what, draw = {"conditional": _by_theta, "trajectory": _trajectories}.get(kind, _by_cut)(
                kind, rows, evidence
            )
            caption = f"Figure {entry['number']}, redrawn: {entry['title']}. {what}"
            charts.append(Chart(f"paper-figure-{entry['number']:02}", caption, draw))
    return charts


def _by_cut(kind: str, rows: pd.DataFrame, evidence: Evidence) -> tuple[str, Callable[[], Spec]]:
    designs = evidence.designs
    if kind == "deviance":
        contrasts = deviances(designs, [at_cut["design"].tolist() for _, at_cut in rows.groupby("cut")])
    else:
        contrasts = {design: [(design, 1.0)] for design in rows["design"]}
    metric = "error_rate" if kind == "error" else "mean_length"
    estimates = pd.DataFrame([designs.average([contrasts[design]], metric) for design in rows["design"]])
    frame = estimates.assign(cut=rows["cut"].to_numpy(), selector=rows["selector"].to_numpy())
    title = {"length": LENGTH, "deviance": DEVIANCE, "error": error_title(designs)}[kind]
    roles: dict[str, Any] = {"x": "cut", "color": "selector", "panel": None, "styles": evidence.styles}
    return f"{title}.", partial(series_chart, frame, **roles, y_title=title, is_deviance=kind == "deviance")


def _by_theta(kind: str, rows: pd.DataFrame, evidence: Evidence) -> tuple[str, Callable[[], Spec]]:
    rows = rows.assign(bank=rows["bank_size"].astype(str) + " items, b " + rows["b"] + ", c " + rows["c"])
    value = rows["mean_length"] - rows.groupby(["bank", "theta"])["mean_length"].transform("median")
    frame = rows.assign(value=value, low=value, high=value)
    roles: dict[str, Any] = {"x": "theta", "color": "selector", "panel": "bank", "styles": evidence.styles}
    marks = dict.fromkeys(frame["bank"], (0.0,))
    draw = partial(
        series_chart, frame, **roles, y_title=DEVIANCE, marks=marks, is_deviance=True, panel_title="{level}"
    )
    return f"{DEVIANCE}, by true theta; the outer points pool the tails.", draw


def _trajectories(kind: str, rows: pd.DataFrame, evidence: Evidence) -> tuple[str, Callable[[], Spec]]:
    paths = {
        str(name): (path, evidence.styles[str(name)]) for name, path in rows.groupby("selector", sort=False)
    }
    return figures.KEY, partial(trajectory_chart, paths)
