"""The random streams, compiled."""

import numpy as np

from cct import streams
from cct.kernel.compile import Record, step

mix = step(streams.mix)
to_unit = step(streams.to_unit)


@step
def lot(test: Record, number: int) -> float:
    """The `number`th uniform draw for choosing this simulee's next item."""
    return float(to_unit(mix(mix(test.lot_key, np.uint64(test.length)), np.uint64(number))))
