"""Prints each of pyproject.toml's dependencies at its stated minimum, as constraints for pip."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    stated = re.match(r"([\w.-]+)>=([\d.]+)", requirement)
    if stated is None:
        sys.exit(f"pyproject.toml: {requirement} has no minimum to test; write it as name>=version")
    print(f"{stated[1]}=={stated[2]}")
