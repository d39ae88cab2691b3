"""The figures of a report, as Altair charts."""

import json
import re
from collections.abc import Sequence

import altair

from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.lookup import Named, design_named, texts_of
from sweep.papers.replication import replication_section
from sweep.reporting import design_page, study_page
from sweep.reporting.blocks import Chart
from sweep.reporting.drawing import Spec
from sweep.reporting.images import finished
from sweep.reporting.roles import choose_roles
from sweep.results import Results


def figures_of(
    results: Results, design: Named | None, require: Sequence[str], robust: bool, roles: Sequence[str | None]
) -> dict[str, altair.FacetChart]:
    """Those of the study's page, or else of one design's, by the names of their files."""
    shown, limits = ResultsByDesign(study_page.ShownResults(results), robust=robust), texts_of(require)
    if design is None:
        sections = study_page.sections_of(shown, choose_roles(shown, *roles), limits, [replication_section])
    else:
        chosen = design_named(ResultsByDesign(results, robust=robust), design, limits)
        sections = design_page.sections_of(shown, chosen, shown.limits(limits))
    charts = {block.name: block for part in sections for block in part.blocks if isinstance(block, Chart)}
    return {name: _chart(finished(chart, shown.wording.scale)) for name, chart in charts.items()}


def _chart(spec: Spec) -> altair.FacetChart:
    """Its rows are added last, as Altair would check each of them."""
    # Altair pastes a chart into a script as it is, so an unseen character keeps a label from ending that.
    spec = json.loads(re.sub("<(?=[/!])", "<\N{WORD JOINER}", json.dumps(spec)))
    chart: altair.FacetChart = altair.FacetChart.from_dict(spec | {"data": {"values": []}}, validate=False)
    chart.data = spec["data"]
    return chart
