"""Identifies the source code, and where its compiled form is kept."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path


@cache
def source_digest(package: Path) -> str:
    sources = sorted(package.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


@cache
def compiled_folder() -> Path:
    """Keyed on the sources, because Numba's own check misses an edit to a callee in another file."""
    package = Path(__file__).parent
    shared = [(package / name).read_bytes() for name in ("layout.py", "streams.py", "bank.py", "criteria.py")]
    versions = f"{source_digest(package / 'kernel')} {package} {version('numba')} {sys.version}"
    return (
        user_cache_path("cct-sweep") / hashlib.sha256(b"".join([*shared, versions.encode()])).hexdigest()[:16]
    )


def is_compiled() -> bool:
    return any(compiled_folder().glob("*/*.nbc"))
