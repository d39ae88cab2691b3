"""The exposure controls. Their code is in cct.kernel.exposure."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from cct.methods.method import EVERY_FAST_PATH, PATHS_BESIDE_SELECTION, Method, Needs, Test

NO_CONTROL, RANDOMESQUE, RANDOMESQUE_DISCARD, SYMPSON_HETTER, PROGRESSIVE = range(5)
ESTIMATE_BANDS = tuple(step / 2 for step in range(-6, 7))  # where one ends and the next starts


@dataclass(frozen=True)
class ExposureControl(Method):
    """The record of a way to limit how often items are given."""

    # How many items a test usually takes or puts out. Too low a guess costs time, and changes no result.
    items_used: Callable[[Test], int] = lambda test: test.longest


def _used_under_cap(test: Test) -> int:
    return int(math.ceil(test.longest / test.exposure_cap) + 16)


EXPOSURE_CONTROLS = {
    control.name: control
    for control in (
        ExposureControl("none", NO_CONTROL, "the best item is always given", fast_paths=EVERY_FAST_PATH),
        ExposureControl(
            "randomesque",
            RANDOMESQUE,
            "one of the best few items, at random",
            needs=Needs.CRITERION | Needs.RANDOM_DRAWS,
            settings=("group_size",),
            fast_paths=PATHS_BESIDE_SELECTION,
            items_used=lambda test: test.longest + test.group_size,
        ),
        ExposureControl(
            "randomesque-discard",
            RANDOMESQUE_DISCARD,
            "one of the best few items at random, with the others discarded",
            needs=Needs.CRITERION | Needs.RANDOM_DRAWS,
            settings=("group_size",),
            fast_paths=PATHS_BESIDE_SELECTION,
            items_used=lambda test: test.longest * test.group_size,
        ),
        ExposureControl(
            "sympson-hetter",
            SYMPSON_HETTER,
            "each item is open to a simulee with a calibrated probability",
            needs=Needs.RANDOM_DRAWS | Needs.CALIBRATION,
            settings=("exposure_cap", "reserve_items", "calibration_theta"),
            fast_paths=PATHS_BESIDE_SELECTION,
            items_used=_used_under_cap,
        ),
        ExposureControl(
            "conditional-sympson-hetter",
            SYMPSON_HETTER,
            "each item is open to a simulee with a calibrated probability for each band of the estimate",
            needs=Needs.ESTIMATE | Needs.RANDOM_DRAWS | Needs.CALIBRATION,
            settings=("exposure_cap", "calibration_theta"),
            fast_paths=PATHS_BESIDE_SELECTION,
            items_used=_used_under_cap,
        ),
        ExposureControl(
            "progressive",
            PROGRESSIVE,
            "a random part of the criterion, which fades as the test goes on",
            needs=Needs.CRITERION | Needs.ALL_SCORES | Needs.RANDOM_DRAWS,
            fast_paths=PATHS_BESIDE_SELECTION,
        ),
    )
}
