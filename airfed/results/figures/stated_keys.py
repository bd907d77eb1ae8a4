"""Telling runs apart by a key of their scenarios that no sweep has varied."""

from collections.abc import Sequence

from airfed.core.errors import InputError, suggest
from airfed.core.key_paths import by_path
from airfed.results.figures.groups import FOLDER, Runs, find_key, label_keys, results_of

NO_DIFFERENCE = ("seed", "description", "expect")


def with_key(runs: Runs, name: str, option: str, also: Sequence[str] = ()) -> tuple[Runs, str]:
    """The runs with a key among their labels, and its whole path.

    Single runs that differ only in that key or in their seed get the name of the first, and so make one curve.
    ``also`` are other names that the option takes, for an error to suggest.
    """
    key = find_key(label_keys(runs), name) or _stated_key(runs, name, option, also)
    first_names: dict[str, str] = {}
    labelled = []
    for labels, result in runs:
        if key not in labels:
            stated = by_path(result.scenario)
            value = stated.pop(key, stated.get(f"{key}.kind"))
            if value is None:
                raise InputError(f"{option}: {result.folder} has no {key}")
            if labels.keys() == {FOLDER}:
                rest = {path: own for path, own in stated.items() if path.partition(".")[0] not in NO_DIFFERENCE}
                labels = {FOLDER: first_names.setdefault(repr(rest), labels[FOLDER])}
            labels = labels | {key: value}
        labelled.append((labels, result))
    return labelled, key


def _stated_key(runs: Runs, name: str, option: str, also: Sequence[str]) -> str:
    paths = list(dict.fromkeys(path for result in results_of(runs) for path in by_path(result.scenario)))
    if key := find_key(paths, name) or find_key(paths, f"{name}.kind"):
        return key
    raise InputError(f"{option}: these runs have no {name}; {suggest(name, [*also, *label_keys(runs)] or paths)}")
