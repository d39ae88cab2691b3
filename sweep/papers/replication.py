"""A built-in study beside its paper, driven by the `*.paper.toml` file that ships with it."""

import tomllib
from typing import Any

import pandas as pd

from sweep.analysis.designs import ResultsByDesign
from sweep.design.crossing import cross
from sweep.design.describe import describe
from sweep.design.study import ALL_KEYS, parse_study
from sweep.design.study_file import read_study_file
from sweep.papers.catalogue import BUILT_IN_FOLDER
from sweep.papers.claims import DRAWS, claims_table
from sweep.papers.evidence import Evidence
from sweep.papers.printed import printed_tables
from sweep.papers.redrawn import redrawn_figures
from sweep.reporting.blocks import Block, Notice, Section

FREE_SETTINGS = ("simulees_n", "simulees_max_n", "simulees_precision", "simulees_responses", "bank_draw")


def replication_section(designs: ResultsByDesign) -> Section:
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
