"""How far each condition of a run has come."""

from dataclasses import dataclass

from sweep.store.index import Index, StoredChunk, gaps
from sweep.store.runs import Run
from sweep.study import KEEP_LEVELS


@dataclass(frozen=True, slots=True)
class Standing:
    row: int  # in the run's table of conditions
    condition: str
    n: int
    chunks: list[StoredChunk]
    is_complete: bool

    @property
    def simulees_done(self) -> int:
        return sum(chunk.stop - chunk.first for chunk in self.chunks)


def standings(run: Run, index: Index) -> list[Standing]:
    keep = KEEP_LEVELS.index(run.record["keep"])
    wanted = run.conditions.select(["condition", "simulees_n", "exposure_cap"]).to_pydict().values()
    found = []
    for row, (id, n, cap) in enumerate(zip(*wanted, strict=True)):
        chunks = index.cover(id, n, keep)
        is_complete = not gaps(chunks, n) and (cap is None or id in index.calibrations)
        found.append(Standing(row, id, n, chunks, is_complete))
    return found
