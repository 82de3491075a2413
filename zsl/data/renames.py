"""Keeping the log's class names and DATA's in step, by the photos that lie under each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from zsl.data.entries import Entry, name_after
from zsl.data.photo_set import PhotoSet
from zsl.data.subjects import picture_of
from zsl.names import name_key


def new_names(
    names: Sequence[str], entries: Sequence[Entry], settled: Collection[str] = (), since: str = ""
) -> dict[str, str]:
    """What `zsl rename` has made of DATA's and the sheet's names. `settled` ones had followed it by the id `since`."""
    renames = [entry for entry in entries if entry.renamed and not entry.follows_data]
    later = [entry for entry in renames if entry.id > since]
    return {name: new for name in names if (new := name_after(name, later if name in settled else renames)) != name}


def classes_before(before: PhotoSet, now: PhotoSet) -> dict[str, Counter[str]]:
    """For each of the present labels, how many of its photos had each earlier label."""
    pairs = list(zip(map(picture_of, before.keys), before.labels, strict=True))
    earlier, found = dict(pairs), defaultdict[str, Counter[str]](Counter)
    repeated = {key for key, label in pairs if earlier[key] != label}
    for key, label in zip(map(picture_of, now.keys), now.labels, strict=True):
        if key in earlier and key not in repeated:
            found[label][earlier[key]] += 1
    return found


def settled_names(
    names: Sequence[str], entries: Sequence[Entry], earlier: Collection[str], before: Mapping[str, Counter[str]]
) -> list[str]:
    """The renamed names that DATA or the sheet now uses as the model does, or for a new class. They are to stay.

    `earlier` are the last run's classes, after its renames.
    """
    renamed = new_names(names, entries)
    results, staying = {renamed.get(name, name) for name in names}, set(names) - set(renamed)
    unmerged = new_names(names, [entry for entry in entries if not entry.merges])

    def is_settled(name: str) -> bool:
        if name in before:
            return before[name].most_common(1)[0][0] == name
        is_reused = renamed[name] in staying and unmerged.get(name) == renamed[name]
        return is_reused or (name in earlier and name not in results)

    return list(filter(is_settled, renamed))


def followed_names(names: Sequence[str], before: Mapping[str, Counter[str]], sizes: Counter[str]) -> dict[str, str]:
    """The earlier classes whose photos all lie under one other name now, and whose own name is gone or passed on.

    At least half of a class's `sizes` photos must still be there.
    """
    places = defaultdict(list)
    for name, counts in before.items():
        for old in counts:
            places[old].append(name)
    moved = {old: new[0] for old, new in places.items() if len(new) == 1 and name_key(new[0]) != name_key(old)}
    moved = {old: new for old, new in moved.items() if 2 * before[new][old] >= sizes[old]}
    present = set(map(name_key, names))
    while stay := [old for old in moved if name_key(old) in present and old not in moved.values()]:
        moved = {old: new for old, new in moved.items() if old not in stay}
    return moved


def are_related(names: Collection[str], others: Collection[str]) -> bool:
    """Whether two lists of classes are of one catalogue: they share half of the shorter."""
    ours, theirs = set(map(name_key, names)), set(map(name_key, others))
    return 2 * len(ours & theirs) >= max(1, min(len(ours), len(theirs)))
