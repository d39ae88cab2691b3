"""Tunes memory allocation, in the processes that are ours alone: the command's and its workers'."""

import gc
import os


def reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse.

    Otherwise each temporary array is mapped afresh, and the page faults cost more than the arithmetic.
    """
    bytes(30 * 2**20)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own pool gives freed pages back


def collect_garbage_seldom() -> None:
    """Imports and large designs make many small objects that all survive, so there is little to look for."""
    gc.set_threshold(500_000, 50)
