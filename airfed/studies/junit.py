"""The results of ``airfed check`` as JUnit XML, which CI services show."""

from pathlib import Path
from xml.etree import ElementTree

from airfed.studies.checking import Checked


def write_junit(path: Path, results: list[Checked]) -> None:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        tests=str(len(results)),
        failures=str(sum(not result.passed for result in results)),
        errors="0",
        time=str(sum(result.seconds for result in results)),
        name="airfed",
    )
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname="airfed", name=_printable(result.name), time=f"{result.seconds:.3f}"
        )
        if not result.passed:
            ElementTree.SubElement(case, "failure", message=_printable("; ".join(result.failures)))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
