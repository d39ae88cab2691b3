"""The study's page: its findings first, then the cautions, the evidence, and last the provenance."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sweep.analysis.choosing import Choice, choose
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.limits import Limit, limits_text
from sweep.analysis.lookup import winners_beside
from sweep.reporting import extras, findings, sections
from sweep.reporting.blocks import Section, Table
from sweep.reporting.explorer import explorer_section
from sweep.reporting.methods import methods_section, provenance_section
from sweep.reporting.notices import care_section, cautions
from sweep.reporting.page import drawn, write_page
from sweep.reporting.roles import FigureRoles
from sweep.reporting.shown import ShownResults
from sweep.store.report_files import NAMES_WINNERS, PAGE, ReportFiles
from sweep.store.runs import TUNED_FOLDER

SectionMaker = Callable[[ResultsByDesign], Section]

LARGE = 40  # designs; with fewer, the figures take less time than starting processes


def write_study_page(
    designs: ResultsByDesign, roles: FigureRoles, require: Sequence[str], others: Sequence[SectionMaker] = ()
) -> Path:
    """`others` makes the sections that only some studies have, such as a paper's."""
    ReportFiles(designs.results.folder).check_free([PAGE, "tables/conditions.csv"])  # before the slow part
    choice = choose(designs, require) if require else None
    limits = designs.limits(require)
    parts, images = drawn(
        designs, _sections(designs, roles, limits, choice, others), is_large=len(designs) >= LARGE
    )
    answers = [
        *(findings.on_choice(designs, choice, limits_text(limits)) if choice else ()),
        *_on_winners(designs),
    ]
    first = findings.findings_section(
        designs, [*answers, *(text for part in parts for text in part.findings)]
    )
    last = provenance_section(designs)
    last.blocks.append(
        Table("conditions", "Every condition, with all its settings and results", designs.results.summary, 0)
    )
    return write_page(designs, PAGE, designs.results.name, [first, *parts, last], images)


def _sections(
    designs: ResultsByDesign,
    roles: FigureRoles,
    limits: Sequence[Limit],
    choice: Choice | None,
    others: Sequence[SectionMaker],
) -> Iterator[Section]:
    found = cautions(designs)
    yield care_section(designs, found)
    if choice:
        yield sections.choice_section(designs, choice)
    yield from (section(designs) for section in others)
    yield explorer_section(designs, roles, limits, found)
    yield sections.length_and_error_section(designs, roles, limits)
    yield sections.factor_section(designs, roles)
    yield sections.conditional_section(designs, roles)
    yield extras.by_cut_section(designs, roles)
    yield extras.content_section(designs, roles)
    yield sections.exposure_section(designs, roles)
    yield sections.bank_section(designs)
    yield sections.trajectory_section(designs, roles)
    yield methods_section(designs)


def _on_winners(designs: ResultsByDesign) -> list[str]:
    """Those that these results show, or else those of a search in the same folder."""
    if (winners := winners_beside(designs.results)) is None:
        return list(findings.on_tuning(designs))
    texts = findings.on_tuning(ResultsByDesign(ShownResults(winners)))
    return [f"{text} Its tables are in the folder {TUNED_FOLDER}, {NAMES_WINNERS}." for text in texts]
