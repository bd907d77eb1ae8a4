"""What the package asks for, and how its image is built. `make test-minimum` runs the minimum versions."""

import subprocess
import sys
import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.version import Version
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {requirement.name: requirement.specifier for requirement in map(Requirement, PROJECT["dependencies"])}


def pins(text):
    return dict(line.split("==") for line in text.splitlines() if not line.startswith("#"))


def test_sionna_is_capped_at_the_tested_minor_version():
    tested = Version(pins((ROOT / "requirements-dev.txt").read_text())["sionna-no-rt"])
    assert tested in REQUIRED["sionna-no-rt"]
    assert f"{tested.major}.{tested.minor + 1}.0" not in REQUIRED["sionna-no-rt"]


def test_ci_pins_every_dependency_to_its_minimum():
    pinned = pins(subprocess.check_output([sys.executable, ROOT / ".ci/minimums.py"], text=True))
    stated = {name: bound.version for name, bounds in REQUIRED.items() for bound in bounds if bound.operator == ">="}
    assert pinned == stated
    assert pinned.keys() == REQUIRED.keys()


def test_one_service_builds_the_image_and_every_other_waits_for_it():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    builders = [name for name, service in services.items() if "build" in service]
    assert len(builders) == 1
    builder = services.pop(builders[0])
    assert "profiles" not in builder
    for service in services.values():
        assert service["image"] == builder["image"]
        assert service["pull_policy"] == "never"
        assert builders[0] in service["depends_on"]
