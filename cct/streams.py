"""Counter-based random draws: each is a pure function of a key and a counter."""

import hashlib
import json
from typing import Any

import numpy as np

from cct.arrays import Floats, Ints

_canonical = json.JSONEncoder(sort_keys=True, default=str, check_circular=False).encode


def digest(*parts: object) -> str:
    """Sixteen hex digits that identify JSON-like values."""
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()[:16]


def stream_key(*parts: object) -> np.uint64:
    return np.uint64(int(digest(*parts), 16))


def mix(key: Any, counter: Any) -> Any:
    """Output number `counter` of SplitMix64 (Steele, Lea & Flood 2014) seeded with `key`; all uint64."""
    z = key + (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def to_unit(bits: Any) -> Any:
    """Maps 64 random bits into the open interval (0, 1)."""
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52


def uniforms(key: np.uint64, counters: Ints) -> Floats:
    return np.asarray(to_unit(mix(key, counters.astype(np.uint64))))
