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
    if key := find_key(label_keys(runs), name):
        return runs, key
    scenarios = [by_path(result.scenario) for result in results_of(runs)]
    paths = list(dict.fromkeys(path for scenario in scenarios for path in scenario))
    key = find_key(paths, name) or find_key(paths, f"{name}.kind")
    if key is None:
        raise InputError(f"{option}: these runs have no {name}; {suggest(name, [*also, *label_keys(runs)] or paths)}")

    first_names: dict[str, str] = {}
    labelled = []
    for (labels, result), scenario in zip(runs, scenarios, strict=True):
        if scenario.get(key) is None:
            raise InputError(f"{option}: {result.folder} has no {key}")
        if labels.keys() == {FOLDER}:
            rest = {path: value for path, value in scenario.items() if _matters(path) and path != key}
            labels = {FOLDER: first_names.setdefault(repr(rest), labels[FOLDER])}
        labelled.append((labels | {key: scenario[key]}, result))
    return labelled, key


def _matters(path: str) -> bool:
    return path.partition(".")[0] not in NO_DIFFERENCE
