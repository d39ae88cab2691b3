"""Runs crossed factorial studies of computerized classification tests."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep.api import (
        BankReport,
        Choice,
        Comparison,
        InputError,
        Plan,
        Results,
        Status,
        Unused,
        choose,
        compare,
        init,
        load,
        plan,
        prune,
        read_bank,
        report,
        run,
        status,
    )

__all__ = [
    "BankReport",
    "Choice",
    "Comparison",
    "InputError",
    "Plan",
    "Results",
    "Status",
    "Unused",
    "choose",
    "compare",
    "init",
    "load",
    "plan",
    "prune",
    "read_bank",
    "report",
    "run",
    "status",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `sweep --help` and the workers do not import what they never need.
    if name in __all__:
        from sweep import api

        return getattr(api, name)
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")
