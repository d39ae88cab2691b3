"""Brings a run's tables up to date with its store. Workers reduce and check; the driver only links."""

import uuid
from collections.abc import Callable, Mapping

from sweep.metrics.tables import TABLES, kept_tables
from sweep.store.checks import Checker, Errands
from sweep.store.completion import PrecisionCheck, completions
from sweep.store.index import Index
from sweep.store.runs import Description, Run
from sweep.store.storage import Storage
from sweep.store.store import Store, file_name
from sweep.tables.layout import Folders, Shard, lay_out
from sweep.tables.manifest import Manifest, TableFiles

SET_ASIDE = "set-aside"


def check_room(store: Store, description: Description) -> None:
    """Raises InputError if something of a user's sits where a table's file will go."""
    conditions = description.records(store)
    folders, names = Folders(conditions, description.cells, description.partition_by), set()
    for table in kept_tables(description.keep):
        one_of_each = {
            folders.of[record.id]: record.id for record in filter(TABLES[table].only_for, conditions)
        }
        names |= {folders.name(table, id) for id in one_of_each.values()}
    TableFiles(store.storage).check_free(names)


def publish(
    run: Run,
    index: Index,
    precision: PrecisionCheck,
    checker: Checker,
    errands: Errands,
    say: Callable[[str], None],
) -> int:
    """Writes the files of the tables that have changed, and returns the number of conditions in them."""
    storage = run.store.storage
    complete = [completion for completion in completions(run, index, precision) if completion.is_complete]
    earlier = (present := TableFiles(storage)).manifest
    listed = {
        entry: checksum for name, entry in present.ours.items() if (checksum := earlier.checksums.get(name))
    }
    damaged = checker.damaged(listed)
    sound = {entry.name: checksum for entry, checksum in listed.items() if entry.name not in damaged}
    layout = lay_out(
        run, index, complete, (shard for shard in earlier.shards if all(map(sound.get, shard.files)))
    )

    coming = Manifest(run.design_key, len(complete), {}, {}, list(layout.kept))
    sources = {}  # where each file that may be new is now
    for name in (name for shard in layout.kept for name in shard.files):
        coming.sizes[name], coming.checksums[name] = earlier.sizes[name], sound[name]
    for name, rows in layout.links.items():
        coming.sizes[name], coming.checksums[name], sources[name] = (
            rows.size,
            rows.name,
            file_name("rows", rows.name),
        )
    is_unchanged = not layout.to_reduce and coming.checksums == sound == earlier.checksums
    is_unchanged &= present.ours.keys() == sound.keys()
    if is_unchanged and (earlier.design, earlier.conditions) == (coming.design, coming.conditions):
        return len(complete)

    say("Writing the tables.")
    reduced = errands([reduction for _, reduction in layout.to_reduce])
    for (key, reduction), drafts in zip(layout.to_reduce, reduced, strict=True):
        coming.shards.append(Shard(key, list(reduction.work), list(drafts)))
        for name, draft in drafts.items():
            sources[name], coming.sizes[name], coming.checksums[name] = draft
    untouched = _make_way(storage, coming, present, say)
    new = [name for name in sources if name not in untouched or sound.get(name) != coming.checksums[name]]
    storage.each(lambda name: storage.link(sources[name], name), new)
    coming.stamps.update(_stamps(run.store, coming, set(new), checker, index))
    coming.write(storage)
    return len(complete)


def _make_way(storage: Storage, coming: Manifest, before: TableFiles, say: Callable[[str], None]) -> set[str]:
    """Deletes the files that go, one by one, since a user's may be among them.

    Returns the names of those that have not changed since `before`.
    """
    present = TableFiles(storage)  # again, as the reduction may have taken long
    present.check_free(name.rpartition("/")[0] for name in coming.sizes)
    if doubtful := [
        name for name in present.unclaimed if storage.checksum(name) != coming.checksums.get(name)
    ]:
        folder = f"{SET_ASIDE}-{uuid.uuid4().hex[:8]}"
        for name in doubtful:
            storage.link(name, f"{folder}/{name}")
            storage.delete(name)
        say(f"Some table files may not be ours, so they were moved to {storage.address(folder)}.")
    present.withdraw(coming)
    stale = (present.ours.keys() | present.manifest.sizes.keys()) - coming.sizes.keys()
    # A kill may have left the empty folder of one that is gone.
    storage.each(
        storage.delete, [name for name in stale if name in present.ours or not storage.obstacle(name)]
    )
    return {name for name, entry in present.ours.items() if before.ours.get(name) == entry}


def _stamps(
    store: Store, manifest: Manifest, new: set[str], checker: Checker, index: Index
) -> Mapping[str, str]:
    """Of the files that are known to be sound, so that no later command need fetch them to check."""
    if store.storage.can_decay:
        return {}
    tables = {name.partition("/")[0] for name in manifest.checksums}
    entries = (entry for table in tables for entry in store.storage.list(table))
    stamps = {
        entry.stamp: checksum
        for entry in entries
        if (checksum := manifest.checksums.get(entry.name))
        and (
            checker.knows(entry, checksum) or (entry.name in new and entry.size == manifest.sizes[entry.name])
        )
    }
    rows = store.files("rows").items()
    return stamps | {
        entry.stamp: name for name, entry in rows if name in index.written or checker.knows(entry, name)
    }
