"""Prints docs/python.md from the docstrings of the public names. `make docs` runs it."""

import sys
from pathlib import Path

import griffe

import airfed

INTRODUCTION = """# Python reference

<!-- Written by `make docs`. Edit the docstrings instead. -->

Every name that `import airfed` gives. The package is typed, so editors and mypy know them too. Arrays are PyTorch
tensors unless NumPy's are named. Fields that are keys of a scenario are in the [scenario reference](scenario.md).
"""
TOPICS = {
    "Running": ["run", "Listen", "sweep", "check", "replay", "report", "SymbolLink", "InputError", "RunError"],
    "Your own training loop": ["Testbed"],
    "Results": ["Result", "Sweep", "plot", "compare", "explain", "Explanation"],
    "Writing a scheme": [
        *("Scheme", "Inversion", "DeviceView", "ServerView", "Truth", "Setup", "File"),
        *("ToAll", "Private", "NextExchange", "pack", "unpack", "power_of", "rms_of", "Whitening"),
    ],
    "Making a scheme fast in batches": ["paired", "conjugate_times", "reduced", "holds_for_all"],
    "Writing an attack": ["Attack", "AttackView"],
    "Writing a partition": ["Partition"],
    "Writing an algorithm": ["Algorithm", "FedAvg", "LocalView", "GlobalView", "RoundView", "Learner", "Optimizer"],
    "Writing a task": ["Task", "Workload", "Aggregator", "Worker", "Cohort"],
    "Types for annotations": ["Csi", "Report", "Plan", "Tables", "State", "Progress"],
    "Writing a channel": ["Channel", "TapChannel", "Paths", "GridChannel"],
    "Writing a radio": [
        *("LiveFrontEnd", "LiveRadio", "Emulated", "EmulatedRadio"),
        *("FrontEnd", "Radio", "Status", "Window"),
    ],
}
RECORDS = [
    "results.records.RoundRecord",
    "results.records.Verdict",
    "results.sweep.Point",
    "results.comparison.sheets.Comparison",
    "results.comparison.sheet.Sheet",
    "studies.checking.Checked",
    "phy.setup.Prior",
]
"""Users get these from the public names, and never make one."""


def prose(text):
    return " ".join(text.split()).replace("``", "`")


def cell(text):
    return prose(text).replace("|", "\\|")


def call(function):
    """Its name and parameters, as they are written in a call."""
    words = []
    starred = False
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.var_positional:
            words.append(f"*{parameter.name}")
            starred = True
        elif parameter.kind is griffe.ParameterKind.var_keyword:
            words.append(f"**{parameter.name}")
        elif parameter.name not in ("self", "cls"):
            if parameter.kind is griffe.ParameterKind.keyword_only and not starred:
                words.append("*")
                starred = True
            words.append(parameter.name if parameter.default is None else f"{parameter.name}={parameter.default}")
    return f"{function.name}({', '.join(words)})"


def print_docstring(thing):
    if not thing.docstring:
        sys.exit(f"{thing.path} is public and has no docstring")
    for section in thing.docstring.parse("google", warnings=False):
        if section.kind is griffe.DocstringSectionKind.text:
            for paragraph in section.value.split("\n\n"):
                print(f"\n{prose(paragraph)}")
        elif section.kind is griffe.DocstringSectionKind.parameters:
            print("\n| Argument | Meaning |\n| --- | --- |")
            for parameter in section.value:
                print(f"| `{parameter.name}` | {cell(parameter.description)} |")
        elif section.kind is griffe.DocstringSectionKind.raises:
            print()
            for error in section.value:
                print(f"- Raises `{error.annotation}`: {prose(error.description)}")


def print_members(kind):
    """Those with a docstring. The others override a member of a base class, or are no user's concern."""
    # A view's setup is read by schemes, so its keys stand here too.
    keys = {} if kind.name == "Setup" else getattr(getattr(airfed, kind.name, None), "model_fields", {})
    rows = []
    for name, member in kind.members.items():
        if name.startswith("_") or name in keys or member.is_alias or not member.docstring:
            continue
        annotation = member.returns if member.is_function else member.annotation
        shown = call(member) if member.is_function else name
        kind_of_value = f"`{cell(str(annotation))}`" if annotation else ""
        rows.append(f"| `{shown}` | {kind_of_value} | {cell(member.docstring.value)} |")
    if rows:
        print("\n| Member | Type | Meaning |\n| --- | --- | --- |", *rows, sep="\n")


def describe(thing):
    print(f"\n### {thing.name}")
    if thing.is_attribute:
        print(f"\n`{thing.value}`")
    if thing.is_function:
        print(f"\n`{call(thing)} -> {thing.returns}`")
    print_docstring(thing)
    if thing.is_class:
        if bases := [f"`{base}`" for base in thing.bases if str(base) in airfed.__all__]:
            print(f"\nA subclass of {', '.join(bases)}.")
        print_members(thing)


def main():
    package = griffe.load("airfed", search_paths=[Path(__file__).parents[1]])
    listed = {name for names in TOPICS.values() for name in names}
    if unlisted := listed ^ set(airfed.__all__):
        sys.exit(f"TOPICS and airfed.__all__ differ in {sorted(unlisted)}")
    print(INTRODUCTION, end="")
    for topic, names in TOPICS.items():
        print(f"\n## {topic}")
        for name in names:
            describe(package[name].final_target)
    print("\n## Records that airfed hands out")
    for path in RECORDS:
        describe(package[path])


if __name__ == "__main__":
    main()
