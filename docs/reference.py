"""Prints docs/scenario.md from the scenario's models. `make docs` runs it."""

import json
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


def describe(model, title, skip=()):
    rows, nested = [], []
    for key, field in model.model_fields.items():
        if key in skip or key == "kind":
            continue
        inner = sections(field.annotation)
        path = f"{title.partition(':')[0]}.{key}".removeprefix("Top level.")
        nested += [(section, path + {"expect": ".METRIC", "nodes": ".NODE"}.get(key, "")) for section in inner]
        default = (
            "*required*"
            if field.is_required()
            else f"`{json.dumps(field.get_default(call_default_factory=True), default=dict)}`"
        )
        if inner and isinstance(field.default, Options):
            default = f"`{field.default.kind}`" if isinstance(field.default, Component) else ""
        text = " ".join((field.description or "See below.").split())
        if get_origin(field.annotation) is Literal and len(get_args(field.annotation)) > 1:
            text += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
        rows.append(f"| `{key}` | {default} | {text.replace('|', chr(92) + '|')} |")
    print(f"\n## {title}\n\n{' '.join((model.__doc__ or '').split(chr(10) * 2)[0].split())}")
    if rows:
        print("\n| Key | Default | Meaning |\n| --- | --- | --- |", *rows, sep="\n")
    for section, path in nested:
        if not issubclass(section, Component):
            if not issubclass(model, section):
                describe(section, path)
        elif not issubclass(model, section):
            describe(section, path)
            for kind, member in section.kinds.items():
                describe(member, f"{path}: {kind}", skip=section.model_fields)


if __name__ == "__main__":
    print(INTRODUCTION, end="")
    describe(Scenario, "Top level")
