"""Prints docs/scenario.md from the scenario's models. `make docs` runs it."""

import json
from functools import cache
from typing import Literal, get_args, get_origin

from airfed.core.components import Component
from airfed.core.options import Options
from airfed.orchestrator.scenario import Scenario

INTRODUCTION = """# Scenario reference

<!-- Written by `make docs`. Edit the models' docstrings instead. -->

A scenario is a YAML or JSON file of the keys below. All have defaults unless marked *required*.

- `extends: NAME_OR_FILE` starts from another scenario. `--set key.path=value` changes a key last.
- A section with a `kind` may be just that name: `scheme: blind`. Changing the kind keeps the keys that still apply.
- Paths start at the file that names them, and in `--set` at the current folder.
- Letter case does not matter in keys and names. A key that is unknown or given twice is refused.
- A built-in scenario that is changed with `--set` loses its `expect`. In a file, `expect: {}` drops what it inherits.
- A `vectors` file sets `devices`, and `rounds` if it has that axis. A real radio sets `csi: estimated`.
"""


def sections(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return [annotation]
    return [found for argument in get_args(annotation) for found in sections(argument)]


def default_of(field):
    if field.is_required():
        return "*required*"
    if isinstance(field.default, Component):
        return f"`{field.default.kind}`"
    if isinstance(field.default, Options):
        return ""
    return f"`{json.dumps(field.get_default(call_default_factory=True), default=dict)}`"


def meaning_of(field):
    text = " ".join((field.description or "See below.").split())
    choices = get_args(field.annotation)
    if get_origin(field.annotation) is Literal and len(choices) > 1:
        text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    return text.replace("|", "\\|")


def describe(model, title, skip=()):
    fields = {key: field for key, field in model.model_fields.items() if key not in skip and key != "kind"}
    summary = (model.__doc__ or "").partition("\n\n")[0]
    print(f"\n## {title}\n\n{' '.join(summary.split())}")
    if fields:
        print("\n| Key | Default | Meaning |\n| --- | --- | --- |")
    for key, field in fields.items():
        print(f"| `{key}` | {default_of(field)} | {meaning_of(field)} |")
    for key, field in fields.items():
        path = f"{title.partition(':')[0]}.{key}".removeprefix("Top level.")
        path += {"expect": ".METRIC", "nodes": ".NODE"}.get(key, "")
        for section in sections(field.annotation):
            if not issubclass(model, section):
                describe_section(section, path)


@cache  # The kinds of one family may share a section, which is described once.
def describe_section(section, path):
    describe(section, path)
    if issubclass(section, Component):
        for kind, member in section.kinds.items():
            describe(member, f"{path}: {kind}", skip=section.model_fields)


if __name__ == "__main__":
    print(INTRODUCTION, end="")
    describe(Scenario, "Top level")
