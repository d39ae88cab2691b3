"""The results by route through a panel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweep.metrics.statistics import Statistics, shares


def by_route(statistics: Statistics, routes: Sequence[tuple[str, ...]]) -> dict[str, Any]:
    """The columns of `routes`. One that ends before the last stage is listed only if some test took it."""
    by_bin = statistics.tally.routes.reshape(-1, len(routes), 2)
    n, wrong = by_bin.sum(axis=(0, 2)), by_bin[:, :, 1].sum(axis=0)
    columns = {
        "route": np.array([" > ".join(route) for route in routes], object),
        "n": n,
        **dict(
            zip(("share", "share_mcse"), statistics.shares_by_kind(by_bin.sum(axis=2).ravel()), strict=True)
        ),
        **dict(zip(("error_rate", "error_rate_mcse"), shares(wrong, n), strict=True)),
    }
    is_listed = (n > 0) | (np.array(list(map(len, routes))) == len(routes[-1]))
    return {name: values[is_listed] for name, values in columns.items()}
