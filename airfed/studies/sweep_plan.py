"""What a sweep runs: named cases crossed with varied keys, from a file or from arguments."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from airfed.core.errors import InputError
from airfed.core.key_paths import by_path
from airfed.core.yaml_text import parse, whole_characters
from airfed.orchestrator import loading
from airfed.orchestrator.layering import merge, nested, tidy
from airfed.orchestrator.loading import SWEEP_KEYS
from airfed.results.figures.groups import CASE

MOST_POINTS = 100_000


class Value(NamedTuple):
    """One of those that a varied key takes."""

    label: Any
    """As the user wrote it."""
    setting: Any
    """With any path in it made independent of the file that it stands in."""


class GridPoint(NamedTuple):
    labels: dict[str, Any]
    scenario: loading.Source
    changes: dict[str, Any]


@dataclass
class Plan:
    scenario: loading.Source
    cases: dict[str, dict[str, Any]]
    """The sections of keys that each sets."""
    vary: dict[str, list[Value]]
    seeds: int
    reach: Any

    def grid(self, overrides: Mapping[str, Any]) -> Iterator[GridPoint]:
        for combination in itertools.product(*self.vary.values()):
            labels = {key: value.label for key, value in zip(self.vary, combination, strict=True)}
            settings = {key: value.setting for key, value in zip(self.vary, combination, strict=True)}
            yield GridPoint(labels, self.scenario, {**overrides, **settings})

    def points(self, overrides: Mapping[str, Any]) -> Iterator[GridPoint]:
        """A case is laid over the scenario and its overrides, as a file is over the one that it extends."""
        if not self.cases:
            yield from self.grid(overrides)
            return
        base = loading.stated_keys(self.scenario, overrides)
        for (name, case), point in itertools.product(self.cases.items(), self.grid({})):
            varied = nested(point.changes)
            for path in by_path(case).keys() & by_path(varied).keys():
                raise InputError(f"{path} is both varied and set by the case {name}; keep one of the two")
            yield GridPoint({CASE: name} | point.labels, base, merge(case, varied, replacing=False))


def plan_of(source: loading.Source, cases: Any, vary: Any, seeds: int | None, reach: Any) -> Plan:
    """The arguments take the place of any that the source states. Cases and varied keys do so one by one."""
    scenario, stated, folder = _split(source)
    plan = Plan(
        scenario,
        cases=_cases(stated.get("cases"), folder) | _cases(cases, Path()),
        vary=_vary(stated.get("vary"), folder) | _vary(vary, None),
        seeds=stated.get("seeds", 1) if seeds is None else seeds,
        reach=stated.get("reach", ()) if reach is None else reach,
    )
    if isinstance(plan.seeds, bool) or not isinstance(_plain(plan.seeds), int):
        raise InputError(f"seeds: {plan.seeds!r} cannot be used; give how many, and the first as seed")
    if not 1 <= plan.seeds * max(len(plan.cases), 1) * math.prod(map(len, plan.vary.values())) <= MOST_POINTS:
        raise InputError(f"a sweep takes from 1 to {MOST_POINTS:,} runs; change --vary or --seeds")
    return plan


def _split(source: loading.Source) -> tuple[loading.Source, dict[str, Any], Path]:
    """The scenario, the sweep's own keys as they were written, and the folder at which their paths start."""
    keys = loading.keys_of(source)
    if keys.keys().isdisjoint(SWEEP_KEYS):
        return source, {}, Path()
    written: Any = source
    folder = Path()
    if not isinstance(source, Mapping):  # `keys_of` has lowered the cases' names, so the file is read again.
        path = loading.find(str(source))
        written = parse(path.read_bytes().replace(b"\t", b" "), str(path))
        folder = path.parent
    stated = {name: value for key, value in written.items() if (name := str(key).lower()) in SWEEP_KEYS}
    for inherited in keys.keys() & SWEEP_KEYS - stated.keys():
        raise InputError(f"extends: it names a sweep, whose {inherited} cannot be inherited; extend a scenario")
    return {key: value for key, value in keys.items() if key not in SWEEP_KEYS}, stated, folder


def _cases(given: Any, folder: Path) -> dict[str, dict[str, Any]]:
    if not isinstance(given, Mapping | None):
        raise InputError("cases: give each name its keys, as in {Noncoherent: {scheme: reed}}")
    cases = {}
    for name, keys in (given or {}).items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"cases: the name {name!r} is not text; put it in quotes")
        if not isinstance(keys, Mapping | None):
            raise InputError(f"cases: {name} needs keys, as in {{scheme: {keys}}}")
        case = nested({str(path): _anchored(str(path), value, folder) for path, value in (keys or {}).items()})
        if "seed" in case:
            raise InputError(f"cases: {name} sets the seed, but all cases get the same ones; set it for the scenario")
        cases[whole_characters(name)] = case
    return cases


def _vary(given: Any, folder: Path | None) -> dict[str, list[Value]]:
    """``folder`` is that of the file that states them, if one does."""
    if not isinstance(given, Mapping | None):
        raise InputError("vary: give each key its values, as in {channel.snr_db: [0, 10]}")
    vary = {}
    for written, values in (given or {}).items():
        key = str(written).lower()
        if key in vary:
            raise InputError("vary: a key is given twice, in different letter case; put all its values in one list")
        if key == "seed":
            raise InputError("--vary seed: use --seeds, which gives every point the same ones")
        if isinstance(values, str | Mapping) or not hasattr(values, "__iter__"):
            raise InputError(f"vary: {key} needs a list of values, as in [0, 10]")
        labels = [_plain(value) for value in values]
        if not labels or any(first == second for first, second in itertools.combinations(labels, 2)):
            raise InputError(f"--vary {key}: give one or more values, each only once")
        vary[key] = [Value(label, _anchored(key, label, folder) if folder else label) for label in labels]
    return vary


def _anchored(path: str, value: Any, folder: Path) -> Any:
    """A key's value with any paths in it made absolute."""
    (anchored,) = tidy({path.rpartition(".")[2]: value}, folder).values()
    return anchored


def _plain(value: Any) -> Any:
    """Python's number or list in place of NumPy's number or array."""
    return value.tolist() if hasattr(value, "tolist") else value
