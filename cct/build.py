"""Identifies the source code, and where its compiled form is kept."""

import hashlib
import os
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from cct.streams import digest

CACHE_VARIABLE = "CCT_SWEEP_CACHE"


@cache
def source_digest(package: Path) -> str:
    sources = sorted(package.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


@cache
def compiled_folder() -> Path:
    """Keyed on the sources, because Numba's own check misses an edit to a callee in another file."""
    package = Path(__file__).parent
    key = digest(source_digest(package), package, version("numba"), sys.version)
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("cct-sweep")) / key


def is_compiled() -> bool:
    return any(compiled_folder().glob("*/*.nbc"))
