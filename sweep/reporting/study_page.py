"""The study's page: its answer first, then findings and cautions, and the evidence folded away.

`ShownResults` keeps the folders of the user's files off this page and a design's.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeGuard

import pandas as pd

from cct.methods.combination import OWN_METHODS
from cct.settings.declare import PATH_SETTINGS
from sweep.analysis.choosing import Leader, choose
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit
from sweep.analysis.lookup import winners_beside
from sweep.analysis.verdicts import Verdict
from sweep.reporting import findings, sections, subgroups
from sweep.reporting.blocks import Answer, Block, Chart, Section, Table
from sweep.reporting.explorer import explorer_section
from sweep.reporting.frontier import frontier
from sweep.reporting.methods import methods_section, provenance_section
from sweep.reporting.notices import Caution, care_section, cautions
from sweep.reporting.page import write_page
from sweep.reporting.roles import FigureRoles
from sweep.reporting.words import source_text, verdict_table
from sweep.results import Results
from sweep.store.report_files import NAMES_WINNERS, PAGE, ReportFiles
from sweep.store.runs import TUNED_FOLDER, RunRecord
from sweep.store.storage import Location
from sweep.text.paths import shortened

LARGE = 40  # designs; with fewer, the figures take less time than starting processes
NOT_ROBUST = "Each scenario has its own answer here. Add --robust to look for one design that holds in all."

SectionMaker = Callable[[ResultsByDesign], Section]


def write_study_page(
    designs: ResultsByDesign, roles: FigureRoles, require: Sequence[str], others: Sequence[SectionMaker] = ()
) -> Location:
    """Writes the study's page with its figures and tables, and returns its path.

    With limits in `require`, the page also chooses a design. `others` makes the sections that only some
    studies have, such as a paper's.
    """
    ReportFiles(designs.results.run.store.storage).check_free(
        [PAGE, "tables/conditions.csv"]
    )  # before the slow part
    return write_page(
        designs,
        PAGE,
        designs.results.name,
        sections_of(designs, roles, require, others),
        len(designs) >= LARGE,
    )


def sections_of(
    designs: ResultsByDesign, roles: FigureRoles, require: Sequence[str], others: Sequence[SectionMaker] = ()
) -> Iterator[Section]:
    """Yields the page's sections. Those that are open come first on the page, though they are made last."""
    choice = choose(designs, require) if require else None
    limits, found, parts = designs.limits(require), cautions(designs), []
    leaders = {} if choice is None or designs.results.record.is_withdrawn else findings.worst_first(choice)
    marked = {
        design: "chosen" if leader.is_sure else "nearest"
        for leader in leaders.values()
        for design in findings.hardest_first(designs, leader.design, leader.verdicts)
    }
    figure, efficient = frontier(designs, roles, limits, marked)
    papers = [section(designs) for section in others]
    head = [*([sections.choice_section(designs, choice)] if choice else []), *papers]
    head.append(Section("The efficient designs", efficient if len(designs) > 1 else []))
    for part in chain(head, _sections(designs, roles, limits, found)):
        parts.append(part)
        yield part
    remarks = [text for part in parts for text in part.findings]
    answers = list(findings.on_choice(designs, choice, limits)) if choice else []
    if not (answers and designs.results.record.tuned_for):  # whose own limits may have been others
        answers += _on_winners(designs)
    blocks_of_papers = (block for paper in papers for block in paper.blocks)
    if not answers and any(isinstance(block, Table) and block.name == "claims" for block in blocks_of_papers):
        answers.append(remarks.pop(0))
    if len(designs) == 1:
        figure = next((block for part in parts for block in part.blocks if _is_curve(block)), figure)
    blocks: list[Block] = [
        Answer(answers or [findings.overall(designs)]),
        figure,
        *verdict_table(_verdicts(designs, leaders, limits), designs.wording),
    ]
    studied = [findings.what_was_studied(designs)]
    if answers and len(designs) > 1:
        studied.append(findings.overall(designs))
    studied.append(source_text(designs))
    if leaders and designs.departure_factors and not designs.is_robust:
        blocks.append(NOT_ROBUST)
    yield Section("The answer", [*blocks, " ".join(studied)], is_open=True)
    yield findings.findings_section(designs, remarks)
    yield care_section(designs, found)
    last = provenance_section(designs)
    last.blocks.append(
        Table("conditions", "Every condition, with all its settings and results", designs.results.summary, 0)
    )
    yield last


def _verdicts(
    designs: ResultsByDesign, leaders: Mapping[str, Leader], limits: Sequence[Limit]
) -> list[tuple[str, Verdict]]:
    """Those of the designs that the first answers name: the chosen ones, or else a search's winners."""
    record = designs.results.record
    if leaders or record.is_withdrawn or not record.tuned_for:
        named = [(within, leader.verdicts) for within, leader in leaders.items()]
    else:
        winners = designs.one_of_each_test(range(len(designs)))
        named = [
            (designs.label(design, designs.factors), designs.verdicts(design, limits)) for design in winners
        ]
    return [
        (name if len(named) > 1 else "", verdict)
        for name, found in named[: Answer.shown]
        for verdict in found
    ]


def _is_curve(block: Block) -> TypeGuard[Chart]:
    return isinstance(block, Chart) and block.name == "theta-error"


def _sections(
    designs: ResultsByDesign, roles: FigureRoles, limits: Sequence[Limit], found: Sequence[Caution]
) -> Iterator[Section]:
    yield explorer_section(designs, roles, limits, found)
    yield sections.length_and_error_section(designs, roles)
    yield sections.factor_section(designs, roles)
    yield sections.conditional_section(designs, roles)
    yield sections.by_cut_section(designs, roles)
    yield subgroups.study_section(designs, roles)
    yield sections.precision_and_time_section(designs)
    yield sections.attempt_section(designs, roles)
    yield sections.content_section(designs, roles)
    yield sections.exposure_section(designs, roles)
    yield sections.bank_section(designs)
    yield sections.trajectory_section(designs, roles)
    yield methods_section(designs, subgroups.in_words(designs.results.conditions.values()))


def _on_winners(designs: ResultsByDesign) -> list[str]:
    """Those that these results show, or else those of a search in the same folder."""
    if (winners := winners_beside(designs.results)) is None:
        return list(findings.on_tuning(designs))
    texts = findings.on_tuning(ResultsByDesign(ShownResults(winners)))
    return [f"{text} Its tables are in the folder {TUNED_FOLDER}, {NAMES_WINNERS}." for text in texts]


class ShownResults(Results):
    """Results as a page shows them. It may be sent anywhere, so it names files without their folders.

    A path keeps only the last parts that tell it from the study's other paths.
    """

    def __init__(self, results: Results) -> None:
        vars(self).update(
            {name: value for name, value in vars(results).items() if not hasattr(Results, name)}
        )
        self._results = results
        self._short = shortened(_paths(results.record.study))
        longest_first = sorted(self._short, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @cached_property
    def record(self) -> RunRecord:
        return RunRecord.of(self._shown(self._results.record.plain()))

    @property
    def overrides(self) -> list[str]:
        # A list's backslashes were doubled, as in JSON.
        return [self._shown(text.replace("\\\\", "\\")) for text in self._results.overrides]

    @cached_property
    def cells(self) -> pd.DataFrame:
        cells = self._results.cells
        return cells.assign(**{name: cells[name].cat.rename_categories(self._shown) for name in self.factors})

    @cached_property
    def summary(self) -> pd.DataFrame:
        summary = self._results.summary
        texts: Any = (
            summary.select_dtypes(exclude=["number", "bool"]).dropna(axis=1, how="all") if self._short else {}
        )
        return summary.assign(**{str(name): summary[name].map(self._shown) for name in texts})

    def _shown(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._shown(key): self._shown(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return list(map(self._shown, value))
        return (
            self._pattern.sub(lambda path: self._short[path[0]], value) if isinstance(value, str) else value
        )


def _paths(value: Any, is_path: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, entry in value.items():
            yield from _paths(entry, is_path or key.rpartition(".")[2] in (*PATH_SETTINGS, *OWN_METHODS))
    elif isinstance(value, list):
        yield from (path for entry in value for path in _paths(entry, is_path))
    elif is_path and isinstance(value, str):
        yield value
