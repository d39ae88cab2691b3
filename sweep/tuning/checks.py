"""What a goal needs of a study's cells, checked before any work."""

import math

from cct.errors import InputError, located
from cct.settings.simulees import ALL, SEARCH
from sweep.analysis.intervals import TAIL
from sweep.analysis.limits import BLUEPRINT
from sweep.metrics.summary import METRICS
from sweep.tuning.cells import TunedCell
from sweep.tuning.goal import Goal
from sweep.tuning.sizes import FEWEST_TO_SPLIT

FEWEST_EXAMINEES = 200


def check_cell(cell: TunedCell, goal: Goal) -> None:
    condition = cell.example(SEARCH).condition
    for name in goal.columns:
        if METRICS[name].needs_one_cut and condition.test.cuts:
            raise InputError(f"[tune]: {name} needs a test with one cut; with several, use error_rate")
        with located("[tune]"):
            METRICS[name].check_applies(condition)
    if cell.has_file:
        with located(cell.example(SEARCH).simulee_settings.file):
            _check_examinees(cell.example(ALL).n, goal)


def _check_examinees(examinees: int, goal: Goal) -> None:
    if examinees < FEWEST_EXAMINEES:
        raise InputError(f"it has {examinees} examinees, and tuning needs {FEWEST_EXAMINEES} or more")
    for limit in goal.limits:
        room = limit.bound if limit.is_upper else 1 - limit.bound
        if METRICS[limit.metric].share_of and 0 < room < 1 and limit.metric != BLUEPRINT.metric:
            needed = math.ceil(math.log(TAIL) / math.log1p(-room))
            if max(needed, examinees) >= FEWEST_TO_SPLIT:  # and so half are held out
                needed *= 2
            if examinees < needed:
                raise InputError(
                    f"it has {examinees:,} examinees, and even a faultless test would need {needed:,} "
                    f"to show {limit.text}; loosen the limit, or simulate the examinees"
                )
